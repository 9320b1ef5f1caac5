"""Runs a command so that none of its processes outlives the test: supervisor.py COMMAND...

It prints the command's process id, and later its exit status. All that the command prints goes to
standard error. When standard input closes, as it does however pytest ends, it ends every process
that descends from the command. It uses the standard library alone, so that it starts at once.
"""

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

_GRACE_PERIOD = 2.0  # s between Ctrl-C and SIGKILL
_CANNOT_START = 127  # as a shell has it
_PR_SET_CHILD_SUBREAPER = 36


def supervise(command: list[str]) -> None:
    """Run the command until standard input closes or SIGTERM arrives."""
    if sys.platform == "linux":  # an orphan then becomes our child, however it has detached itself
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals = _signal_pipe()
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=sys.stderr, start_new_session=True
        )
    except OSError as error:
        print(f"{command[0]} can't be started: {error.strerror}", file=sys.stderr)
        _print_numbers(os.getpid(), _CANNOT_START)
        return
    try:
        _print_numbers(process.pid)
        while sys.stdin not in select.select([sys.stdin, signals], [], [])[0]:
            if signal.SIGTERM in os.read(signals, 4096):
                break
            if process.returncode is None and (status := process.poll()) is not None:
                _print_numbers(status)
    finally:
        _terminate_tree(process)


def _signal_pipe() -> int:
    """Return a descriptor from which the number of each SIGTERM and SIGCHLD can be read.

    A handler that raised could leave Popen's lock taken, or be too late to interrupt a wait.
    Either way the supervisor would never end, and pytest waits for it.
    """
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)
    # Whoever started us may ignore SIGINT, which without a handler the command would inherit.
    for number in (signal.SIGTERM, signal.SIGCHLD, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    return reading


def _print_numbers(*numbers: int) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(1, b"".join(b"%d\n" % number for number in numbers))


def _terminate_tree(process: "subprocess.Popen[bytes]") -> None:
    """End the command and its descendants. SIGINT comes first, for a hung node's traceback."""
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_PERIOD)
    _print_numbers(process.wait())
    # Each child that is killed leaves its own children to us.
    while killed := list(filter(_kill, _child_pids())):
        for child in killed:
            os.waitpid(child, 0)


def _child_pids() -> list[int]:
    listing = Path(f"/proc/self/task/{os.getpid()}/children")
    return list(map(int, listing.read_text().split())) if listing.exists() else []


def _kill(child: int) -> bool:
    """Send SIGKILL, and return whether that was permitted."""
    try:
        os.kill(child, signal.SIGKILL)
    except PermissionError:  # it runs as another user
        return False
    return True


if __name__ == "__main__":
    supervise(sys.argv[1:])
