"""Detects through Linux's /proc whether a set of processes is idle.

A message on its way keeps a thread runnable: the sender's, one of DDS's, or the receiver's. So all
is done once every thread is blocked, and none has run while the others were being inspected.
"""

import contextlib
import enum
import functools
import math
import os
import platform
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from robo_sim.studies.workers import available_cores

# For each system call that sleeps, by number: the argument that points at its timespec.
_NANOSLEEP, _CLOCK_NANOSLEEP, _SELECT = 0, 2, 4
_SLEEP_SYSCALLS = {
    "x86_64": {35: _NANOSLEEP, 230: _CLOCK_NANOSLEEP, 23: _SELECT, 270: _SELECT},
    "aarch64": {101: _NANOSLEEP, 115: _CLOCK_NANOSLEEP, 72: _SELECT},
}.get(platform.machine(), {})
_TIMER_ABSTIME = 1
_SECONDS = struct.Struct("q")
_BLOCKED_OR_ENDED = b"SZX"
_LOOP_WAKES, _LOOP_SECONDS = 3, 1.0  # after which a thread that keeps sleeping is a polling loop
_TRIAL_TIME = 30  # s
_LOAD_SAMPLES = 12  # that are kept, since one may count threads that have just blocked
_MAX_OPEN_FILES = 300  # a process may have 1024, and Nav2 has hundreds of threads
_PROCESS_CLOCK, _THREAD_CLOCK = 2, 6  # the low bits of the id of a CPU clock


class Activity(enum.Enum):
    """The state of all watched threads together."""

    IDLE = "all are blocked, waiting for an event"
    BUSY = "one is runnable"
    ASLEEP = "one sleeps in the middle of its work"


@dataclass(slots=True)
class _Thread:
    folder: str
    is_remote: bool
    is_main: bool = False
    schedstat: bytes = b""  # its schedstat when last seen blocked, which changes whenever it runs
    asleep_since: float | None = None
    wakes_at: float = 0.0
    wakes: int = 0  # since it fell asleep
    may_sleep: bool = False  # its sleep counts as idle


@functools.cache
def can_detect_idle() -> bool:
    """Whether a trial shows it: a process must be seen to run, and then to sleep."""
    folder = Path(f"/proc/self/task/{threading.get_native_id()}")
    if not all((folder / name).exists() for name in ("schedstat", "children", "syscall")):
        return False
    if (folder / "schedstat").read_text().split() == ["0", "0", "0"]:
        return False
    words = [sys.executable, "-I", "-S", "-c", f"import time; time.sleep({_TRIAL_TIME})"]
    with subprocess.Popen(words) as sleeper, contextlib.closing(ActivityMonitor()) as monitor:
        monitor.watch([sleeper.pid], is_starting=True)
        while (state := monitor.state(False)) is Activity.BUSY and sleeper.poll() is None:
            time.sleep(0.002)
        sleeper.kill()
    return state is Activity.ASLEEP


class ActivityMonitor:
    """Watches whole process trees, and the DDS threads of this process."""

    def __init__(self) -> None:
        self._roots: Sequence[int] = ()
        self.pids: list[int] = []  # of the watched processes, when last sampled
        self._threads: dict[str, _Thread] = {}
        self._cpu_clocks: list[int] = []  # of the other processes
        self._python_clocks: list[int] = []  # of this process's threads that aren't watched
        self._cores = available_cores()
        self._loads: deque[int] = deque([self._cores], maxlen=_LOAD_SAMPLES)
        self._newest_pid = b""
        self._files: dict[str, int] = {}
        self._last_busy: _Thread | None = None
        self._is_starting = True

    def watch(self, roots: Sequence[int], *, is_starting: bool) -> None:
        """Watch these pids and their descendants.

        During start-up any sleep counts as work. Later, a thread that begins by sleeping is idle.
        """
        self._roots, self._is_starting, self._newest_pid = roots, is_starting, b""

    def state(self, include_local_dds: bool = True) -> Activity:
        """Sample the watched threads. One that has just ended counts as BUSY."""
        try:
            return self._sample_state(include_local_dds)
        except OSError:  # a thread or a process has ended
            self._newest_pid, self._last_busy = b"", None
            self.close()
            return Activity.BUSY

    @property
    def has_spare_core(self) -> bool:
        """Whether a node has a core to run on while this process busy-waits."""
        return min(self._loads) < self._cores

    @property
    def sleepers(self) -> list[_Thread]:
        """The threads that were last seen asleep in the middle of their work."""
        return [item for item in self._threads.values() if item.asleep_since and not item.may_sleep]

    @property
    def sleep_left(self) -> float:
        """Roughly the seconds until the last of the `sleepers` wakes."""
        return max((item.wakes_at for item in self.sleepers), default=0.0) - time.monotonic()

    def main_thread_schedstats(self) -> list[bytes]:
        """Return values that change whenever a main thread runs, which is where most nodes spin."""
        try:
            return [self._read(t.folder + "schedstat") for t in self._threads.values() if t.is_main]
        except OSError:
            return []

    def treat_sleepers_as_idle(self) -> None:
        for thread in self._threads.values():
            thread.may_sleep = thread.asleep_since is not None

    def close(self) -> None:
        """Close the cached /proc files. Later reads open them again."""
        while self._files:
            os.close(self._files.popitem()[1])

    def _sample_state(self, include_local_dds: bool) -> Activity:
        if self._last_busy and self._is_busy(self._last_busy):  # which saves inspecting them all
            return Activity.BUSY
        if (newest := self._read_newest_pid()) != self._newest_pid:
            self._find_threads()
            self._newest_pid = newest
        remote = _cpu_time(self._cpu_clocks)
        python, local = _cpu_time(self._python_clocks), time.process_time_ns()
        threads = (item for item in self._threads.values() if item.is_remote or include_local_dds)
        if any(map(self._is_busy, threads)):
            return Activity.BUSY
        has_dds_run = time.process_time_ns() - local > _cpu_time(self._python_clocks) - python
        has_node_run = remote != _cpu_time(self._cpu_clocks)
        if has_dds_run or has_node_run or newest != self._read_newest_pid():
            return Activity.BUSY
        return Activity.ASLEEP if self.sleepers else Activity.IDLE

    def _read_newest_pid(self) -> bytes:
        """Return the pid of the system's newest process or thread, and note the load."""
        *_, runnable, newest = self._read("/proc/loadavg").split()
        self._loads.append(int(runnable.partition(b"/")[0]))
        return newest

    def _is_busy(self, thread: _Thread) -> bool:
        """Whether a thread is runnable. It also notes a remote thread's sleep, and who was busy."""
        # Only stat shows a thread that is being woken on another core.
        stat = self._read(thread.folder + "stat")
        is_blocked = stat[stat.rindex(b")") + 2] in _BLOCKED_OR_ENDED  # its name may hold anything
        if is_blocked and (not thread.is_remote or self._update_sleep_state(thread)):
            return False
        self._last_busy = thread
        return True

    def _update_sleep_state(self, thread: _Thread) -> bool:
        """Note whether a blocked thread is in a sleep. Return False if it is running again."""
        if (schedstat := self._read(thread.folder + "schedstat")) == thread.schedstat:
            return True
        try:
            call = self._read(thread.folder + "syscall")
        except PermissionError:  # it has ended, or we may not trace it
            call = b""
        if call == b"running\n":
            return False
        if (seconds := _remaining_sleep(thread.folder, call)) is not None:
            thread.wakes_at = time.monotonic() + seconds
            thread.asleep_since = thread.asleep_since or time.monotonic()
            thread.wakes += 1
            is_long = time.monotonic() - thread.asleep_since > _LOOP_SECONDS
            thread.may_sleep |= is_long and thread.wakes > _LOOP_WAKES
            thread.may_sleep |= not (thread.schedstat or self._is_starting)
        else:
            thread.asleep_since, thread.wakes, thread.may_sleep = None, 0, False
        thread.schedstat = schedstat
        return True

    def _find_threads(self) -> None:
        """Rebuild the lists of watched threads and CPU clocks from /proc."""
        python = {threading.get_native_id(), *(item.native_id for item in threading.enumerate())}
        local = set(map(int, os.listdir("/proc/self/task")))
        threads = [
            _Thread(f"/proc/self/task/{number}/", False) for number in sorted(local - python)
        ]
        processes, cpu_clocks = list(self._roots), []
        for process in processes:  # which grows by the children that are found
            try:
                for number in os.listdir(f"/proc/{process}/task"):
                    folder = f"/proc/{process}/task/{number}/"
                    threads.append(_Thread(folder, True, number == str(process)))
                    processes += map(int, self._read(folder + "children").split())
            except (FileNotFoundError, ProcessLookupError):
                if process not in self._roots:
                    raise
                continue
            cpu_clocks.append(~process << 3 | _PROCESS_CLOCK)
        known = self._threads
        self._threads = {thread.folder: known.get(thread.folder, thread) for thread in threads}
        if known.keys() - self._threads.keys():
            self.close()
        self._python_clocks = [~number << 3 | _THREAD_CLOCK for number in local & python]
        self._cpu_clocks, self.pids = cpu_clocks, processes

    def _read(self, path: str) -> bytes:
        """Read a /proc file, and keep it open for the next time."""
        if (file := self._files.get(path)) is not None:
            return os.pread(file, 4096, 0)
        file = os.open(path, os.O_RDONLY)
        if len(self._files) < _MAX_OPEN_FILES:
            self._files[path] = file
            return os.pread(file, 4096, 0)
        try:
            return os.read(file, 4096)
        finally:
            os.close(file)


def _cpu_time(clocks: Sequence[int]) -> int:
    return sum(map(time.clock_gettime_ns, clocks))


def _remaining_sleep(folder: str, syscall: bytes) -> float | None:
    """Return roughly the seconds left of a thread's sleep, or None if `syscall` is no sleep."""
    number, *arguments = (int(word, 0) for word in syscall.split() or [b"-1"])
    kind = _SLEEP_SYSCALLS.get(number)
    if kind is None or (kind == _SELECT and arguments[0]):  # Python 3.10 sleeps in an empty select
        return None
    try:
        with open(folder + "mem", "rb", buffering=0) as memory:
            (seconds,) = _SECONDS.unpack(os.pread(memory.fileno(), _SECONDS.size, arguments[kind]))
        is_deadline = kind == _CLOCK_NANOSLEEP and arguments[1] & _TIMER_ABSTIME
        return float(seconds - time.clock_gettime(arguments[0]) if is_deadline else seconds)
    except (OSError, OverflowError, struct.error):  # it has no timeout, or has just woken
        return math.inf
