"""The bench's side of the simulated time that node_site/sitecustomize.py gives Python nodes."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import re
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from robo_sim.testing.node_site import sitecustomize
from robo_sim.testing.node_site.sitecustomize import CLOCK_VARIABLE, Shared

_RCL_FOLDER = re.compile(r"(/.*)/librcl[.-]")


class ProcessClock:
    """One run's time, in a file that its processes map. It locks the bytes of the future."""

    def __init__(self, folder: Path) -> None:
        self._file, self._path = tempfile.mkstemp(prefix="clock", dir=folder)
        os.write(self._file, bytes(size := ctypes.sizeof(Shared)))
        self.shared = Shared.from_buffer(mmap.mmap(self._file, size))
        # A whole second, so that the nodes' floats are rounded alike in every run.
        self.shared.now, self.shared.is_starting = int(time.time()) * 10**9, True
        self._woken_until, self._offset = self.shared.now, 0
        fcntl.lockf(self._file, fcntl.LOCK_EX, 0, self.shared.now // 1000 + 1)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that give a process this clock. PYTHONPATH is to go before the rest."""
        return {CLOCK_VARIABLE: self._path, "PYTHONPATH": os.path.dirname(sitecustomize.__file__)}

    @property
    def sleep_left(self) -> float:
        """The simulated seconds until the last sleeper wakes."""
        return float(max(self.shared.last_wake_up - self.shared.now, 0) * 1e-9)

    def set(self, stamp: int) -> None:
        """Advance to this stamp of ROS's clock. The first one stands for the time so far."""
        self._offset = self._offset or self.shared.now - stamp
        self.shared.now = stamp + self._offset

    def skip_sleeps(self) -> None:
        """Let the sleepers' time pass, but not that of ROS."""
        skipped = max(self.shared.last_wake_up - self.shared.now, 0)
        self._offset += skipped if self._offset else 0
        self.shared.now += skipped
        self.wake_sleepers()

    def wake_sleepers(self) -> bool:
        """Release those whose time has come, and return whether there may be any."""
        before, self._woken_until = self._woken_until, self.shared.now
        fcntl.lockf(self._file, fcntl.LOCK_UN, self.shared.now // 1000 + 1, 0)
        return bool(self.shared.last_wake_up > before)

    def is_followed_by(self, pids: Iterable[int]) -> bool:
        """Whether there are ROS nodes among these processes, and all have this clock or are ROS's.

        ROS's own programs keep to /clock. Any other may read the wall clock, which leaves no trace.
        """
        followers = []
        for pid in pids:
            with contextlib.suppress(OSError):  # it has ended
                maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
                if rcl := _RCL_FOLDER.search(maps):
                    is_ros_own = os.readlink(f"/proc/{pid}/exe").startswith(rcl[1])
                    followers.append(is_ros_own or os.path.basename(self._path) in maps)
        return bool(followers) and all(followers)

    def close(self) -> None:
        """Release all sleepers, whose processes then go on by the wall clock."""
        if self._file >= 0:
            os.close(self._file)
            self._file = -1
