"""How far the body can go before a wall, an obstacle or another robot stops it.

No point of the body can reach a thing by moving less than the gap between the two. So a move is
taken in parts no longer than the gap, and at no speed can it jump anything.
"""

import heapq
import itertools
import math
from collections.abc import Iterable
from typing import Any, Protocol

from robo_sim.core.geometry import Pose, arc
from robo_sim.core.schedule import Clock
from robo_sim.physics.shapes import Shape, gap_between, within
from robo_sim.physics.solids import Solid, Solids
from robo_sim.physics.surroundings import Surroundings
from robo_sim.physics.walls import Walls

# A gap shrinks no faster than its two sides move. So what was far at the last look, less all the
# moving since, is still at least that far, and needs no new look while something else is nearer.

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


SKIN = 2e-4  # m; the gap at which the body counts as touching
LEAST_GAP = 0.6 * SKIN  # m; nothing can be put down nearer to a body
WALL = "a wall"
FAR = 10.0  # m; with nothing nearer, the clearance is infinite
_CLEAR = 2e-3  # m; further off than this, the next contact is a new collision
_LOOK_AHEAD = 0.5  # m


class Tall(Solid, Protocol):
    """A robot's body, which passes under what is higher than its lidar."""

    height: float


class Bumper:
    """`collisions` holds the robot's pose at the start of each contact."""

    def __init__(self, body: Tall, surroundings: Surroundings) -> None:
        self.touching = False
        self.collisions: list[Pose] = []
        self.least_clearance = math.inf
        self._body, self._surroundings = body, surroundings
        self.look_anew()

    def look_anew(self) -> None:
        """Something has come, gone, jumped or changed."""
        around = self._surroundings
        groups: list[Walls | Solids] = [around.walls] if around.walls else []
        groups += around.solid(self._body.height)
        self.feelers = [Feeler(self._body, group, around.clock) for group in groups]
        self._swing = self._body.shape.swing
        self._closing = max((group.fastest for group in groups), default=0.0)
        self._free = 0.0  # what may be driven without another look
        self._spare = 0.0  # the same, before the clearance can be the least so far
        self._last_gap: tuple[Pose, float] | None = None
        self._contact: tuple[Shape, Shape | Solid] | None = None  # our piece, and what it met

    def in_the_way(self, pose: Pose) -> str:
        """What the body would be inside if it were put down there; empty if nothing."""
        walls = self._surroundings.walls
        if walls and walls.contains(*walls.grid.local(*_xy(self._body, pose))):
            return WALL
        for feeler in self.feelers:
            if thing := feeler.hit(pose, LEAST_GAP):
                return str(getattr(thing, "name", WALL))
        return ""

    def touches(self, solids: Iterable[Solid]) -> bool:
        """Whether one of these, which are not yet in the world, would be on the body."""
        body = self._body
        origin, reach = body.origin, body.shape.reach + LEAST_GAP
        near = (item for item in solids if abs(item.origin - origin) <= reach + item.shape.reach)
        return any(within(body.placed, item.placed, LEAST_GAP) for item in near)

    def share_of(self, distance: float, turn: float) -> float:
        """How much of this step's arc, from 0 to 1, the body can drive."""
        sweep = abs(distance) + self._swing * abs(turn)
        lost = sweep + self._closing
        self._spare -= lost
        self._free -= lost
        if self._free >= 0.0:
            return 1.0
        reached = pose = self._body.pose
        share, gap = 0.0, self._gap_where_it_stands(pose)
        while sweep and share < 1.0:
            further = min(share + max(gap - SKIN, 0.5 * SKIN) / sweep, 1.0)
            dx, dy = arc(pose.yaw, further * distance, further * turn)
            tried = Pose(pose.x + dx, pose.y + dy, pose.yaw + further * turn)
            least = min(0.9 * SKIN, gap - 1e-12)
            if (next_gap := self._gap_unless_under(least, tried)) < least:
                if not self.touching:
                    self.collisions.append(reached)
                self.touching, self.least_clearance = True, 0.0
                break
            share, gap, reached = further, next_gap, tried
        self.touching &= gap < _CLEAR
        self._free = max(gap - SKIN - self._closing, 0.0)
        # While it pushes, it tries the smallest move next, and that is safe whatever else moves.
        is_kept = not self._closing or (sweep and gap <= 1.5 * SKIN)
        self._last_gap = (reached, gap) if is_kept else None
        return share if sweep else 1.0

    def clearance(self) -> float:
        """The gap from the body to the nearest thing."""
        gap = self._gap(self._body.pose, FAR)
        return gap if gap < FAR else math.inf

    def note_clearance(self) -> None:
        """Keep `least_clearance`."""
        if self._spare <= 0.0 < self.least_clearance:
            least = min(self.least_clearance, FAR)
            gap = self._gap(self._body.pose, least + _LOOK_AHEAD)
            if gap < least:
                self.least_clearance = gap
            self._spare = gap - least

    def _gap_unless_under(self, least: float, pose: Pose) -> float:
        """A body that pushes on is stopped by the side that touched, with no look at the rest."""
        if self.touching and self._contact:
            piece, thing = self._contact
            if (gap := gap_between(piece.at(pose), thing.placed)) < least:
                return gap
        if (gap := self._gap(pose, _LOOK_AHEAD)) < least:
            met = [feeler.nearest for feeler in self.feelers if feeler.nearest]
            self._contact = min(
                itertools.product(self._body.shape.pieces(), met),
                key=lambda pair: gap_between(pair[0].at(pose), pair[1].placed),
            )
        return gap

    def _gap_where_it_stands(self, pose: Pose) -> float:
        if self._last_gap and self._last_gap[0] == pose:
            return self._last_gap[1]
        return self._gap(pose, _LOOK_AHEAD)

    def _gap(self, pose: Pose, limit: float) -> float:
        placed = self._body.shape.at(pose)
        for feeler in self.feelers:
            limit = feeler.gap(pose, placed, limit)
        return limit


def _xy(body: Solid, pose: Pose) -> tuple[float, float]:
    """Some point of the body: if no edge crosses it, all of it is in a wall or none."""
    point = body.shape.at(pose).corners[0]
    return point.real, point.imag
