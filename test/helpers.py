"""What several test modules need."""

import contextlib
import fcntl
import math
import os
import pty
import select
import struct
import subprocess
import termios
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# A larger robot with round numbers: one tick is 0.31416 mm.
FIELD_ROBOT = {
    "wheel_radius": 0.05,
    "wheel_separation": 0.3,
    "ticks_per_revolution": 1000.0,
    "max_wheel_speed": 1.0,
}
TICK = math.tau * 0.05 / 1000


def ns(seconds):
    return round(seconds * 1e9)


def sets(**values):
    """Parameters as command-line words."""
    return [word for name, value in values.items() for word in ("--set", f"{name}={value}")]


def until(condition, patience=60):
    """Its value, once that is true."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_running(pid):
    """A process that has ended may wait for a parent to notice."""
    words = ["ps", "-o", "stat=", "-p", str(pid)]
    state = subprocess.run(words, capture_output=True, text=True, timeout=60).stdout.strip()
    return bool(state) and not state.startswith("Z")


@contextlib.contextmanager
def terminal():
    """A descriptor for a child to write to, and a function that waits for what it has written."""
    screen, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))

    def read():
        until(lambda: select.select([screen], [], [], 0)[0])
        return os.read(screen, 65536).decode(errors="replace")

    try:
        yield device, read
    finally:
        os.close(screen), os.close(device)
