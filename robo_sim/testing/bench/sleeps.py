"""Whether a blocked thread is in a plain sleep, and for how long, by its system call."""

import math
import os
import platform
import struct
import time

# By a call's number: which argument points at its time.
_NANOSLEEP, _CLOCK_NANOSLEEP, _SELECT = 0, 2, 4
_CALLS = {
    "x86_64": {35: _NANOSLEEP, 230: _CLOCK_NANOSLEEP, 23: _SELECT, 270: _SELECT},
    "aarch64": {101: _NANOSLEEP, 115: _CLOCK_NANOSLEEP, 72: _SELECT},
}.get(platform.machine(), {})
_TIMER_ABSTIME = 1
_SECONDS = struct.Struct("q")


def sleep_in(folder: str, syscall: bytes) -> float | None:
    """Roughly the seconds that it has left, or None. Both arguments are the thread's, in /proc."""
    number, *arguments = (int(word, 0) for word in syscall.split() or [b"-1"])
    kind = _CALLS.get(number)
    if kind is None or (kind == _SELECT and arguments[0]):  # Python 3.10 selects among no files
        return None
    try:
        memory = os.open(folder + "mem", os.O_RDONLY)
        try:
            (seconds,) = _SECONDS.unpack(os.pread(memory, _SECONDS.size, arguments[kind]))
        finally:
            os.close(memory)
        is_deadline = kind == _CLOCK_NANOSLEEP and arguments[1] & _TIMER_ABSTIME
        return float(seconds - time.clock_gettime(arguments[0]) if is_deadline else seconds)
    except (OSError, OverflowError, struct.error):  # it has no end, or has just woken
        return math.inf
