"""Telling an idle process from one that works or sleeps."""

import subprocess
import sys

import pytest

from robo_sim.testing.bench.activity import Activity, State, can_tell

from helpers import until

pytestmark = pytest.mark.skipif(not can_tell(), reason="only Linux tells who is idle")

OBEYS = "import sys, time, threading, subprocess\nprint()\nfor line in sys.stdin: exec(line)"


@pytest.fixture
def order():
    """Gives a line to a watched Python process, and returns the activity."""
    activity, words = Activity(), [sys.executable, "-uc", OBEYS]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        activity.watch([process.pid], is_starting=False)

        def give(line):
            process.stdin.write(line.encode() + b"\n"), process.stdin.flush()
            return activity

        until(lambda: activity.state() is State.IDLE)
        yield give
        process.kill()
    activity.close()


def settle(activity):
    while (state := activity.state()) is not State.IDLE:
        yield state


@pytest.mark.parametrize(
    "work",
    [
        "{}",
        "time.sleep(0.05); {}",
        "threading.Thread(target=lambda: exec({!r})).start()",
        "subprocess.Popen([sys.executable, '-c', {!r}])",
    ],
    ids=["itself", "after a sleep", "a new thread", "a child"],
)
def test_it_is_idle_only_once_the_work_is_done(order, tmp_path, work):
    for number in range(5):
        done = tmp_path / str(number)
        list(settle(order(work.format(f"sum(range(300_000)); open({str(done)!r}, 'w')"))))
        assert done.exists()


def test_a_sleep_is_told_from_work(order):
    activity = order("time.sleep(1000)")
    until(lambda: activity.state() is State.ASLEEP)
    assert 900 < activity.sleep_left < 1001
    activity.let_sleep()
    until(lambda: activity.state() is State.IDLE)


@pytest.mark.parametrize(
    "line",
    ["threading.Thread(target=time.sleep, args=[1000]).start()", "while True: time.sleep(0.05)"],
)
def test_a_thread_that_only_ever_sleeps_is_idle(order, line):
    activity = order(line)
    assert until(lambda: activity.state() is State.IDLE)
