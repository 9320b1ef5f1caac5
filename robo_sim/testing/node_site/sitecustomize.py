"""Gives a Python node the bench's simulated time, where it would read the wall clock or sleep.

Python imports this as it starts, so it acts on any Python program, however that was started. It
needs only the standard library, which keeps the real clock, as ROS's own libraries do. The bench's
side is process_clock.py. They share a file: `Shared` lies at its start, and a sleeper waits for a
lock on the byte whose number is its time to wake, in microseconds.
"""

import ctypes
import datetime
import fcntl
import functools
import importlib
import linecache
import mmap
import os
import re
import site
import sys
import threading
import time
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

CLOCK_VARIABLE = "ROBO_SIM_CLOCK"  # names the shared file

_STANDARD_LIBRARY = getattr(sys, "stdlib_module_names", ())  # an older Python runs no ROS node
_ROS_LIBRARIES = "rclpy launch launch_ros ros2cli ros2launch ros2run tf2_ros robo_sim".split()
_KEEP_REAL_TIME = {*_STANDARD_LIBRARY, *_ROS_LIBRARIES} - {"sched"}
# A date that is only formatted steers nothing, and ROS's own now() follows a call or a clock.
_READS_DATE = re.compile(r"(?<!\))(?<![cC]lock)\.(utc)?now\((?!.*\)\.(strftime|isoformat))")
# A loop waits for a frozen clock if it reads that over so many times, for over so many seconds.
_BUSY_LOOPS = ((200, 0.1), (8, 3.0))
_CPU_CLOCKS = {time.CLOCK_PROCESS_CPUTIME_ID, time.CLOCK_THREAD_CPUTIME_ID}
_READ_NS = 1000  # that each read takes, so that no difference of two is zero
_CONNECT_TIME = 2.0  # s for which a first command waits for the bench's subscription
_sleep, _monotonic_ns = time.sleep, time.monotonic_ns


class Shared(ctypes.Structure):
    """The bench writes the first three fields, and the nodes the rest. Times are in ns."""

    _fields_ = (
        ("now", ctypes.c_int64),
        ("ros_time", ctypes.c_int64),  # of the last tick that has been sent to all nodes
        ("is_starting", ctypes.c_bool),
        ("last_wake_up", ctypes.c_int64),
        ("shortest_timer", ctypes.c_int64),
        ("lost_command_topic", ctypes.c_char * 256),
        ("wall_clock_use", ctypes.c_char * 200),  # why the run must go on in real time
    )


class NodeClock:
    """The time of one process: simulated, until it does something that only real time serves."""

    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_RDWR)
        self.shared = Shared.from_buffer(mmap.mmap(self._file, ctypes.sizeof(Shared)))
        self.has_node = self.has_spun_or_driven = False
        self._set_up_ns = self._last = self._tick = self._reads = self._first_read = 0
        self._skew: int | None = None  # from the wall clock, once it follows that
        self._thread = threading.local()

    def now(self) -> int:
        if self._skew is not None:
            return _monotonic_ns() + self._skew
        if (tick := self.shared.now + self._set_up_ns) != self._tick:
            self._tick, self._reads, self._first_read = tick, 0, _monotonic_ns()
        self._last, self._reads = max(tick, self._last + _READ_NS), self._reads + 1
        frozen = (_monotonic_ns() - self._first_read) * 1e-9
        if any(self._reads > reads and frozen > seconds for reads, seconds in _BUSY_LOOPS):
            self.use_wall_clock("waits for the time in a loop")
        return self._last

    def sleep(self, seconds: float) -> None:
        """Sleep in simulated time; but in real time during the set-up, for which the run waits."""
        shared = self.shared
        if self._skew is not None or not seconds > 0 or not _is_simulated(sys._getframe(2)):
            return _sleep(seconds)
        if self._is_setting_up():
            self._set_up_ns += round(seconds * 1e9)
            return _sleep(seconds)
        # A thread wakes at the first tick after its time, and makes up for that in its next sleep.
        tick, due = getattr(self._thread, "woke", (0, 0))
        due = (due if tick == shared.now else shared.now) + round(min(seconds, 1e9) * 1e9)
        shared.last_wake_up = max(shared.last_wake_up, due)
        fcntl.lockf(self._file, fcntl.LOCK_SH, 1, due // 1000)
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, due // 1000)
        self._thread.woke = (shared.now, due)
        if shared.now // 1000 < due // 1000:  # the run is over
            self.use_wall_clock("")
        return None

    def _is_setting_up(self) -> bool:
        """Whether the caller is the main thread, and no thread may be running a node yet."""
        may_spin = self.has_spun_or_driven or (self.has_node and threading.active_count() > 1)
        is_main = threading.current_thread() is threading.main_thread()
        return bool(self.shared.is_starting) and is_main and not may_spin

    def use_wall_clock(self, why: str) -> None:
        if self._skew is None:
            self._skew = max(self._last, self.shared.now + self._set_up_ns) - _monotonic_ns()
            self.shared.wall_clock_use = self.shared.wall_clock_use or why.encode()[:199]


class _TimeFunction:
    """Stands for a function of `time`. Like a built-in one, it is no method in a class."""

    def __init__(self, real: Any, call: Callable[..., Any]) -> None:
        functools.update_wrapper(self, real)
        self._call = call

    def __call__(self, *arguments: Any) -> Any:
        return self._call(*arguments)

    def __reduce__(self) -> str:
        return str(vars(self)["__name__"])


def _is_simulated(frame: Any) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _KEEP_REAL_TIME


def _is_users_own(frame: Any) -> bool:
    """Whether the nearest caller outside the standard library is not an installed library."""
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _STANDARD_LIBRARY:
        frame = frame.f_back
    if not (frame and _is_simulated(frame)):
        return False
    file, libraries = (
        frame.f_code.co_filename,
        (*site.getsitepackages(), site.getusersitepackages()),
    )
    return not (file.startswith(libraries) or re.match(r"/opt/ros/\w+/(local/)?lib/", file))


def _wrap(owner: Any, name: str) -> Callable[[Any], None]:
    """Replace a method by the decorated function, which gets the original as its first argument."""

    def replace(wrapper: Any) -> None:
        real = getattr(owner, name)
        setattr(owner, name, functools.wraps(real)(lambda *a, **k: wrapper(real, *a, **k)))

    return replace


def _patch_time(clock: NodeClock) -> None:
    def read(real: Callable[..., float], is_ns: bool, *clock_id: int) -> float:
        if not _is_simulated(sys._getframe(2)) or set(clock_id) & _CPU_CLOCKS:
            return real(*clock_id)
        return clock.now() if is_ns else clock.now() / 1e9

    for name in ("time", "monotonic", "perf_counter", "clock_gettime"):
        for suffix in ("", "_ns"):
            real = getattr(time, name + suffix)
            simulated = functools.partial(read, real, bool(suffix))
            setattr(time, name + suffix, _TimeFunction(real, simulated))
    time.sleep = _TimeFunction(_sleep, clock.sleep)

    # These can't be given simulated time, so their use switches the run to real time.
    @_wrap(threading.Condition, "wait")
    def wait(real: Any, self: Any, timeout: float | None = None) -> Any:
        if timeout and _is_users_own(sys._getframe(2)):
            clock.use_wall_clock("waits with a timeout on the wall clock")
        return real(self, timeout)

    @_wrap(threading.Timer, "start")
    def start(real: Any, self: Any) -> Any:
        if _is_users_own(sys._getframe(2)):
            clock.use_wall_clock("starts a threading.Timer")
        return real(self)

    def get_datetime(name: str, real: type = vars(datetime).pop("datetime")) -> type:  # noqa: B008
        if name != "datetime":
            raise AttributeError(f"module 'datetime' has no attribute '{name}'")
        if _is_simulated(frame := sys._getframe(1)) and _is_users_own(frame):
            source = "".join(linecache.getlines(frame.f_code.co_filename))
            if _READS_DATE.search(re.sub("#.*", "", source)):
                clock.use_wall_clock("reads datetime.now")
        return real

    vars(datetime)["__getattr__"] = get_datetime


def _patch_asyncio(clock: NodeClock) -> None:
    @_wrap(sys.modules["asyncio"].BaseEventLoop, "call_later")
    def call_later(real: Any, *arguments: Any, **options: Any) -> Any:
        if _is_users_own(sys._getframe(2)):
            clock.use_wall_clock("waits on asyncio's clock")
        return real(*arguments, **options)


def _patch_rclpy(clock: NodeClock) -> None:
    from rclpy.clock import Clock, ClockType  # type: ignore[attr-defined]
    from rclpy.executors import Executor
    from rclpy.node import Node

    shared = clock.shared

    @_wrap(Clock, "now")
    def now(real: Any, self: Any) -> Any:
        stamp = real(self)
        is_ros_time = self.clock_type == ClockType.ROS_TIME and self.ros_time_is_active
        # ROS time stands still in a node that doesn't spin, which on a real robot it wouldn't.
        is_current = is_ros_time and stamp.nanoseconds >= shared.ros_time
        if is_current or not _is_simulated(sys._getframe(2)):
            return stamp
        nanoseconds = shared.ros_time if is_ros_time else clock.now()
        return type(stamp)(nanoseconds=nanoseconds, clock_type=self.clock_type)

    @_wrap(Executor, "add_node")
    def add_node(real: Any, *arguments: Any, **options: Any) -> Any:
        clock.has_spun_or_driven = True
        return real(*arguments, **options)

    @_wrap(Node, "create_timer")
    def create_timer(real: Any, self: Any, *arguments: Any, **options: Any) -> Any:
        timer = real(self, *arguments, **options)
        if timer.clock is self.get_clock() and (period := timer.timer_period_ns):
            shared.shortest_timer = min(shared.shortest_timer or period, period)
        return timer

    @_wrap(Node, "create_publisher")
    def create_publisher(real: Any, *arguments: Any, **options: Any) -> Any:
        publisher, clock.has_node = real(*arguments, **options), True  # each node has some
        if publisher.topic_name.endswith("/cmd_vel") and _is_simulated(sys._getframe(2)):
            publisher.publish = functools.partial(publish_first, publisher, publisher.publish)
        return publisher

    def publish_first(publisher: Any, publish: Any, msg: Any) -> None:
        """Hold the first command that would move the robot until DDS can deliver it."""
        twist = getattr(msg, "twist", msg)
        if hasattr(twist, "linear") and (twist.linear.x or twist.angular.z):
            publisher.publish, end = publish, _monotonic_ns() + _CONNECT_TIME * 1e9
            while shared.is_starting and _monotonic_ns() < end:
                if publisher.get_subscription_count():
                    break
                _sleep(0.005)
            clock.has_spun_or_driven = True
            if not publisher.get_subscription_count():
                shared.lost_command_topic = publisher.topic_name.encode()
        publish(msg)


class _PatchingFinder:
    """An import hook that patches rclpy and asyncio once a program has loaded them."""

    def __init__(self, clock: NodeClock) -> None:
        self._clock, self._patches = clock, {"rclpy": _patch_rclpy, "asyncio": _patch_asyncio}

    def find_spec(self, name: str, path: Any = None, _target: Any = None) -> Any:
        if spec := name in self._patches and PathFinder.find_spec(name, path):

            @_wrap(spec.loader, "exec_module")
            def exec_module(real: Any, module: Any) -> None:
                real(module)
                self._patches[name](self._clock)

        return spec or None


def _install() -> None:
    """Run any sitecustomize that this one hides, and then patch, if the bench's file is there."""
    ours = sys.modules.pop(__name__)
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    try:
        importlib.import_module(__name__)
    except ImportError:
        sys.modules[__name__] = ours
    if _STANDARD_LIBRARY and os.path.exists(path := os.environ.get(CLOCK_VARIABLE, "")):
        _patch_time(clock := NodeClock(path))
        sys.meta_path.insert(0, _PatchingFinder(clock))


if __name__ == "sitecustomize":
    _install()
