"""Whether some processes have anything left to do, as Linux's /proc tells it.

A message on its way keeps a thread runnable: the sender's, one of DDS's, or the receiver's. So all
is done once every thread is blocked, and none has run while the others were being looked at.
"""

import enum
import math
import os
import platform
import struct
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from robo_sim.studies.workers import available_cores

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


_BLOCKED_OR_ENDED = b"SZX"
_LOOP_WAKES, _LOOP_SECONDS = 3, 1.0  # a thread that only ever sleeps on is in a loop of its own
_LOADS = 12  # that are remembered, since one may count threads that have just blocked
_MOST_OPEN_FILES = 300  # a process may have 1024, and Nav2 has hundreds of threads
_PROCESS_CLOCK, _THREAD_CLOCK = 2, 6  # the low bits of the id of a CPU clock
_ENDED = (FileNotFoundError, ProcessLookupError)


class State(enum.Enum):
    """Of all the threads together."""

    IDLE = "each waits for something to come"
    BUSY = "one is running, or wants to"
    ASLEEP = "one sleeps in the middle of its work"


@dataclass(slots=True)
class _Thread:
    folder: str
    is_users: bool
    is_main: bool = False
    work: bytes = b""  # its schedstat when last seen blocked, which changes whenever it runs
    asleep_since: float | None = None
    wakes_at: float = 0.0
    wakes: int = 0  # since it fell asleep
    may_sleep: bool = False  # sleeping is what it does when it has no work


def can_tell() -> bool:
    """Whether this system shows what is needed."""
    folder = Path(f"/proc/self/task/{threading.get_native_id()}")
    if not all((folder / name).exists() for name in ("schedstat", "children", "syscall")):
        return False
    return (folder / "schedstat").read_text().split() != ["0", "0", "0"]


class Activity:
    """Watches whole process trees, and the threads of this process's own DDS."""

    def __init__(self) -> None:
        self._roots: Sequence[int] = ()
        self._threads: dict[str, _Thread] = {}
        self._cpu_clocks: list[int] = []  # of the other processes
        self._python_clocks: list[int] = []  # of this process's threads that aren't watched
        self._cores = available_cores()
        self._loads: deque[int] = deque([self._cores], maxlen=_LOADS)
        self._newest_pid = b""
        self._files: dict[str, int] = {}
        self._last_busy: _Thread | None = None
        self._is_starting = True

    def watch(self, roots: Sequence[int], *, is_starting: bool) -> None:
        """Any sleep is work while they start. Later, one isn't if the thread began by sleeping."""
        self._roots, self._is_starting, self._newest_pid = roots, is_starting, b""

    def state(self, *, with_own_dds: bool = True) -> State:
        """As of now."""
        try:
            return self._look(with_own_dds)
        except OSError:  # a thread or a process has ended
            self._newest_pid, self._last_busy = b"", None
            self.close()
            return State.BUSY

    @property
    def has_spare_core(self) -> bool:
        """Whether a node has one to run on while this process keeps another."""
        return min(self._loads) < self._cores

    @property
    def has_sleeper(self) -> bool:
        """Whether a thread was last seen asleep in the middle of its work."""
        return any(item.asleep_since and not item.may_sleep for item in self._threads.values())

    @property
    def sleep_left(self) -> float:
        """Roughly the seconds until the last of those wakes."""
        ends = (
            item.wakes_at
            for item in self._threads.values()
            if item.asleep_since and not item.may_sleep
        )
        return max(ends, default=0.0) - time.monotonic()

    def main_threads_work(self) -> list[bytes]:
        """It changes whenever a process's first thread has run, which is where most nodes spin."""
        try:
            return [self._read(t.folder + "schedstat") for t in self._threads.values() if t.is_main]
        except OSError:
            return []

    def let_sleep(self) -> None:
        """Those that sleep now are not in the middle of their work."""
        for thread in self._threads.values():
            thread.may_sleep = thread.asleep_since is not None

    def close(self) -> None:
        """Let go of the files."""
        while self._files:
            os.close(self._files.popitem()[1])

    def _look(self, with_own_dds: bool) -> State:
        if self._last_busy and self._is_busy(self._last_busy):  # which saves looking at them all
            return State.BUSY
        if (newest := self._read_newest_pid()) != self._newest_pid:
            self._list_threads()
            self._newest_pid = newest
        theirs = _cpu_time(self._cpu_clocks)
        python, ours = _cpu_time(self._python_clocks), time.process_time_ns()
        threads = (item for item in self._threads.values() if item.is_users or with_own_dds)
        if any(map(self._is_busy, threads)):
            return State.BUSY
        has_dds_run = time.process_time_ns() - ours > _cpu_time(self._python_clocks) - python
        if (
            has_dds_run
            or theirs != _cpu_time(self._cpu_clocks)
            or newest != self._read_newest_pid()
        ):
            return State.BUSY
        return State.ASLEEP if self.has_sleeper else State.IDLE

    def _read_newest_pid(self) -> bytes:
        """It changes with each new process or thread."""
        *_, runnable, newest = self._read("/proc/loadavg").split()
        self._loads.append(int(runnable.partition(b"/")[0]))
        return newest

    def _is_busy(self, thread: _Thread) -> bool:
        # Only stat tells of a thread that is being woken on another core.
        stat = self._read(thread.folder + "stat")
        is_blocked = stat[stat.rindex(b")") + 2] in _BLOCKED_OR_ENDED  # its name may hold anything
        if is_blocked and (not thread.is_users or self._note_any_sleep(thread)):
            return False
        self._last_busy = thread
        return True

    def _note_any_sleep(self, thread: _Thread) -> bool:
        """False if it is running again."""
        if (work := self._read(thread.folder + "schedstat")) == thread.work:
            return True
        try:
            call = self._read(thread.folder + "syscall")
        except PermissionError:  # it has ended, or we may not trace it
            call = b""
        if call == b"running\n":
            return False
        if (seconds := sleep_in(thread.folder, call)) is not None:
            thread.wakes_at = time.monotonic() + seconds
            thread.asleep_since = thread.asleep_since or time.monotonic()
            thread.wakes += 1
            is_long = time.monotonic() - thread.asleep_since > _LOOP_SECONDS
            thread.may_sleep |= is_long and thread.wakes > _LOOP_WAKES
            thread.may_sleep |= not (thread.work or self._is_starting)
        else:
            thread.asleep_since, thread.wakes, thread.may_sleep = None, 0, False
        thread.work = work
        return True

    def _list_threads(self) -> None:
        python = {threading.get_native_id(), *(item.native_id for item in threading.enumerate())}
        own = set(map(int, os.listdir("/proc/self/task")))
        found = [_Thread(f"/proc/self/task/{number}/", False) for number in sorted(own - python)]
        processes, cpu_clocks = list(self._roots), []
        for process in processes:  # which grows by the children that are found
            try:
                for number in os.listdir(f"/proc/{process}/task"):
                    folder = f"/proc/{process}/task/{number}/"
                    found.append(_Thread(folder, True, number == str(process)))
                    processes += map(int, self._read(folder + "children").split())
            except _ENDED:
                if process not in self._roots:
                    raise
                continue
            cpu_clocks.append(~process << 3 | _PROCESS_CLOCK)
        known, self._threads = (
            self._threads,
            {t.folder: self._threads.get(t.folder, t) for t in found},
        )
        if known.keys() - self._threads.keys():
            self.close()
        self._python_clocks = [~number << 3 | _THREAD_CLOCK for number in own & python]
        self._cpu_clocks = cpu_clocks

    def _read(self, path: str) -> bytes:
        if (file := self._files.get(path)) is not None:
            return os.pread(file, 4096, 0)
        file = os.open(path, os.O_RDONLY)
        if len(self._files) < _MOST_OPEN_FILES:
            self._files[path] = file
            return os.pread(file, 4096, 0)
        try:
            return os.read(file, 4096)
        finally:
            os.close(file)


def _cpu_time(clocks: Sequence[int]) -> int:
    return sum(map(time.clock_gettime_ns, clocks))
