"""pytest waits for a node's supervisor to end, so no moment may be a bad one for SIGTERM."""

import signal
import subprocess
import sys

import pytest

from helpers import ROOT

AFTER_A_CALL = """
calls = itertools.count()

def on_call(frame, event, function):
    if event == "c_return":  # until then, SIGCHLD keeps it going round
        signal.raise_signal(signal.SIGTERM if next(calls) == {count} else signal.SIGCHLD)

def on_return(frame, event, value):
    if event == "return" and frame.f_code is subprocess.Popen.__init__.__code__:
        sys.setprofile(on_call)

sys.setprofile(on_return)
"""
# A signal that lands just before a wait doesn't interrupt it. Nor does one for another thread.
UNINTERRUPTING = """
def send(command):
    while command.returncode is None:
        time.sleep(0.01)
    time.sleep(0.2)  # if the supervisor isn't waiting yet, this is one more moment that must work
    signal.raise_signal(signal.SIGTERM)

def on_return(frame, event, value):
    if event == "return" and frame.f_code is subprocess.Popen.__init__.__code__:
        sys.setprofile(None)
        threading.Thread(target=send, args=[frame.f_locals["self"]]).start()

sys.setprofile(on_return)
"""


def status_reported(sender, command):
    """Run the supervisor with `sender` inside it, and with its standard input left open."""
    program = "\n".join(
        [
            "import itertools, signal, subprocess, sys, threading, time",
            f"sys.path.insert(0, {str(ROOT / 'robo_sim/testing')!r})",
            "import supervisor",
            sender,
            f"supervisor.supervise({command!r})",
        ]
    )
    words = [sys.executable, "-I", "-S", "-c", program]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor:
        try:
            assert supervisor.wait(timeout=30) == 0
        finally:
            supervisor.kill()
        return int(supervisor.stdout.readlines()[-1])


@pytest.mark.parametrize("count", range(10))
def test_sigterm_ends_it_and_its_command_after_any_of_its_calls(count):
    status = status_reported(AFTER_A_CALL.format(count=count), ["sleep", "60"])
    assert status in (-signal.SIGINT, -signal.SIGKILL)


def test_sigterm_ends_it_even_if_it_interrupts_no_wait():
    assert status_reported(UNINTERRUPTING, ["false"]) == 1
