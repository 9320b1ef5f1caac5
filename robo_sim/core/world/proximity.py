"""The gap from one solid to the nearest of many, at the cost of measuring only a few.

A gap shrinks no faster than its two sides move. So what was far at the last look, less all the
moving since, is still at least that far, and needs no new look while something else is nearer.
"""

import heapq
import math
from typing import Any

from robo_sim.core.geometry import Pose
from robo_sim.core.timing.schedule import Clock
from robo_sim.core.world.shapes import Shape, gap_between, within
from robo_sim.core.world.solids import Solid, Solids
from robo_sim.core.world.walls import Walls

_MARGIN = 0.5  # m beyond the nearest within which the others are remembered


class Feeler:
    """Feels for `others` on behalf of `owner`, as long as neither is changed or jumps."""

    def __init__(self, owner: Solid, others: Walls | Solids, clock: Clock) -> None:
        self._owner, self._others, self._clock = owner, others, clock
        self._swing, self._reach = owner.shape.swing, owner.shape.reach
        # Within a step, some have moved already and some have not.
        self._doubt = 2.0 * others.fastest
        self._near: list[tuple[float, int, Any]] = []  # a heap, by the least gap plus `_moved`
        self._horizon = -math.inf  # the same for all that are not in it
        self._moved = 0.0
        self.nearest: Any = None  # what gave the latest gap that was under its limit
        self._last = (Pose(), clock.steps)

    def gap(self, pose: Pose, placed: Shape, limit: float) -> float:
        """With the owner at `pose`, where its shape is `placed`; at most `limit`."""
        (x, y, yaw), steps = self._last
        self._last = (pose, self._clock.steps)
        self._moved += (
            math.hypot(pose.x - x, pose.y - y)
            + self._swing * abs(pose.yaw - yaw)
            + self._others.fastest * (self._clock.steps - steps)
        )
        gap, radius = self._nearest(placed, limit), max(0.5 * self._horizon - _MARGIN, 0.0)
        while gap > self._horizon - self._moved - self._doubt:
            radius = min(gap, 2.0 * radius + _MARGIN) + self._doubt + _MARGIN
            self._gather(pose, radius)
            gap = self._nearest(placed, limit)
        return gap

    def hit(self, pose: Pose, least_gap: float) -> Any:
        """What the owner would overlap if it were put down at `pose`; None if nothing."""
        placed = self._owner.shape.at(pose)
        self._gather(pose, least_gap)
        for _, _, thing in self._near:
            if within(placed, thing.placed, least_gap):
                return thing
        return None

    def _gather(self, pose: Pose, radius: float) -> None:
        found = self._others.around(complex(pose.x, pose.y), self._reach + radius, self._owner)
        self._near = sorted((far - self._reach, number, thing) for far, number, thing in found)
        self._horizon, self._moved, self._last = radius, 0.0, (pose, self._clock.steps)

    def _nearest(self, placed: Shape, gap: float) -> float:
        near, moved, measured = self._near, self._moved, []
        while near and near[0][0] - moved - self._doubt < gap:
            _, number, thing = heapq.heappop(near)
            found = gap_between(placed, thing.placed)
            measured.append((found + moved, number, thing))
            if found < gap:
                gap, self.nearest = found, thing
        for entry in measured:
            heapq.heappush(near, entry)
        return gap
