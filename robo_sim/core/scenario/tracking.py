"""How far the poses that a node publishes lie from the truth."""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from robo_sim.core.geometry import Pose

FRESH = 10**9  # ns for which a pose counts as that of its stamp


class Fix(NamedTuple):
    """A published position. Its stamp is in nanoseconds, and 0 if it has none."""

    stamp: int
    x: float
    y: float


class Tracking:
    """Each pose is held against the truth at its stamp.

    Once the latest is no longer fresh, it is held against the truth of the moment. So a node gains
    nothing by silence, and loses nothing by it while the robot stands.
    """

    def __init__(self) -> None:
        self.fixes = 0
        self.error, self.worst_at = 0.0, 0.0  # the largest, and its time
        self.was_stale = False  # at that time
        self._truths: deque[tuple[int, Pose]] = deque()
        self._latest: Fix | None = None

    def add(self, time: float, stamp: int, truth: Pose, fixes: Iterable[Fix]) -> None:
        """At each reading, with what has been published since the last."""
        self._latest = self._latest or Fix(stamp, truth.x, truth.y)
        self._truths.append((stamp, truth))
        while self._truths[0][0] < stamp - FRESH:
            self._truths.popleft()
        for fix in fixes:
            # Any other stamp is missing, on the wall clock, or an excuse for an old pose.
            is_usable = fix.stamp and self._truths[0][0] <= fix.stamp <= stamp
            self._latest = fix if is_usable else fix._replace(stamp=stamp)
            then = next(pose for at, pose in reversed(self._truths) if at <= self._latest.stamp)
            self.fixes += 1
            self._compare(time, fix, then, is_stale=False)
        if stamp - self._latest.stamp > FRESH:
            self._compare(time, self._latest, truth, is_stale=True)

    def _compare(self, time: float, fix: Fix, truth: Pose, *, is_stale: bool) -> None:
        error = math.hypot(fix.x - truth.x, fix.y - truth.y)
        if (error := math.inf if math.isnan(error) else error) > self.error:
            self.error, self.worst_at, self.was_stale = error, time, is_stale
