"""The error of the poses that a node publishes, which `track` sets a limit to."""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from robo_sim.core.geometry import Pose

MAX_POSE_AGE_NS = 10**9  # after this, a pose no longer counts as that of its stamp


class PublishedPosition(NamedTuple):
    """A published position. Its stamp is in nanoseconds, and 0 if it has none."""

    stamp: int
    x: float
    y: float


class TrackingError:
    """The largest error of a topic's poses, each compared with the truth at its stamp.

    Once the latest is no longer fresh, it is compared with the truth of the moment. So a node gains
    nothing by silence, and loses nothing by it while the robot is at rest.
    """

    def __init__(self) -> None:
        self.fixes = 0
        self.error, self.worst_at = 0.0, 0.0  # the largest, and its time
        self.was_stale = self.had_published = False  # at that time
        self.problem = ""  # why the topic can't be read
        self._truths: deque[tuple[int, Pose]] = deque()
        self._latest: PublishedPosition | None = None

    def add(self, time: float, stamp: int, truth: Pose, fixes: Iterable[PublishedPosition]) -> None:
        """Update the largest error from the truth at a reading, and the newly published poses."""
        self._latest = self._latest or PublishedPosition(stamp, truth.x, truth.y)
        self._truths.append((stamp, truth))
        while self._truths[0][0] < stamp - MAX_POSE_AGE_NS:
            self._truths.popleft()
        for fix in fixes:
            # Any other stamp is missing, on the wall clock, or an excuse for an old pose.
            is_usable = fix.stamp and self._truths[0][0] <= fix.stamp <= stamp
            self._latest = fix if is_usable else fix._replace(stamp=stamp)
            then = next(pose for at, pose in reversed(self._truths) if at <= self._latest.stamp)
            self.fixes += 1
            self._compare(time, fix, then, is_stale=False)
        if stamp - self._latest.stamp > MAX_POSE_AGE_NS:
            self._compare(time, self._latest, truth, is_stale=True)

    def _compare(self, time: float, fix: PublishedPosition, truth: Pose, *, is_stale: bool) -> None:
        """Keep this pose's error if it is the largest so far."""
        error = math.hypot(fix.x - truth.x, fix.y - truth.y)
        if (error := math.inf if math.isnan(error) else error) > self.error:
            self.error, self.worst_at = error, time
            self.was_stale, self.had_published = is_stale, bool(self.fixes)
