"""Telling an idle process from one that works or sleeps."""

import subprocess
import sys

import pytest

from robo_sim.testing.activity import Activity, ActivityMonitor, can_detect_idle

from helpers import until

pytestmark = pytest.mark.skipif(not can_detect_idle(), reason="only Linux tells who is idle")

INTERPRETER = "import sys, time, threading, subprocess\nprint()\nfor line in sys.stdin: exec(line)"


@pytest.fixture
def execute():
    """A function that runs a line in a watched Python process, and returns the monitor."""
    activity, words = ActivityMonitor(), [sys.executable, "-uc", INTERPRETER]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        activity.watch([process.pid], is_starting=False)

        def send_line(line):
            process.stdin.write(line.encode() + b"\n"), process.stdin.flush()
            return activity

        until(lambda: activity.state() is Activity.IDLE)
        yield send_line
        process.kill()
    activity.close()


def settle(activity):
    while (state := activity.state()) is not Activity.IDLE:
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
def test_a_process_is_idle_only_once_its_work_is_done(execute, tmp_path, work):
    for number in range(5):
        done = tmp_path / str(number)
        list(settle(execute(work.format(f"sum(range(300_000)); open({str(done)!r}, 'w')"))))
        assert done.exists()


def test_a_sleep_is_distinguished_from_work(execute):
    activity = execute("time.sleep(1000)")
    until(lambda: activity.state() is Activity.ASLEEP)
    assert 900 < activity.sleep_left < 1001
    activity.treat_sleepers_as_idle()
    until(lambda: activity.state() is Activity.IDLE)


@pytest.mark.parametrize(
    "line",
    ["threading.Thread(target=time.sleep, args=[1000]).start()", "while True: time.sleep(0.05)"],
)
def test_a_thread_that_only_ever_sleeps_is_idle(execute, line):
    activity = execute(line)
    assert until(lambda: activity.state() is Activity.IDLE)
