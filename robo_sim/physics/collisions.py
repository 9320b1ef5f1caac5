"""Continuous collision detection against walls, obstacles and other robots.

It uses conservative advancement: no point of the body can reach a shape by moving less than the gap
between the two. So a move is taken in parts no longer than the gap, and never tunnels.
"""

import heapq
import itertools
import math
from collections.abc import Iterable
from typing import Any, Protocol

from robo_sim.core.geometry import Pose, arc_displacement
from robo_sim.core.timing import SimClock
from robo_sim.physics.grid import Walls
from robo_sim.physics.shapes import Shape, closer_than, shape_distance
from robo_sim.physics.surroundings import Solid, Solids, Surroundings

SKIN = 2e-4  # m; the gap at which the body counts as touching
MIN_PLACEMENT_GAP = 0.6 * SKIN  # m; nothing can be placed nearer to a body
WALL = "a wall"
MAX_CLEARANCE = 10.0  # m; with nothing nearer, the clearance is infinite
_RELEASE_GAP = 2e-3  # m; beyond this gap, the next contact is a new collision
_LOOK_AHEAD = 0.5  # m
_MARGIN = 0.5  # m beyond the nearest shape within which the others are cached


class DistanceQuery:
    """Finds the gap from `owner` to the nearest of `others`, with a cache of nearby shapes.

    A gap shrinks no faster than its two sides move, so a cached gap minus all motion since is a
    lower bound. The cache is valid as long as nothing is teleported or changed.
    """

    def __init__(self, owner: Solid, others: Walls | Solids, clock: SimClock) -> None:
        self._owner, self._others, self._clock = owner, others, clock
        self._corner_radius, self._reach = (
            owner.shape.max_corner_distance,
            owner.shape.bounding_radius,
        )
        # Within a step, some have moved already and some have not.
        self._step_margin = 2.0 * others.max_step
        self._cache: list[tuple[float, int, Any]] = []  # a heap, by last gap plus `_moved`
        self._horizon = -math.inf  # the same bound for all shapes outside the heap
        self._moved = 0.0
        self.nearest: Any = None  # the shape or solid of the latest gap under its limit
        self._last = (Pose(), clock.steps)

    def gap(self, pose: Pose, world_shape: Shape, limit: float) -> float:
        """Return the owner's gap at `pose`, at most `limit`; update `nearest` and the cache."""
        (x, y, yaw), steps = self._last
        self._last = (pose, self._clock.steps)
        self._moved += (
            math.hypot(pose.x - x, pose.y - y)
            + self._corner_radius * abs(pose.yaw - yaw)
            + self._others.max_step * (self._clock.steps - steps)
        )
        gap, radius = (
            self._measure_cached(world_shape, limit),
            max(0.5 * self._horizon - _MARGIN, 0.0),
        )
        while gap > self._horizon - self._moved - self._step_margin:
            radius = min(gap, 2.0 * radius + _MARGIN) + self._step_margin + _MARGIN
            self._fill_cache(pose, radius)
            gap = self._measure_cached(world_shape, limit)
        return gap

    def find_overlap(self, pose: Pose, min_gap: float) -> Any:
        """Return what would be within `min_gap` of the owner at `pose`, or None."""
        world_shape = self._owner.shape.at(pose)
        self._fill_cache(pose, min_gap)
        for _, _, other in self._cache:
            if closer_than(world_shape, other.world_shape, min_gap):
                return other
        return None

    def _fill_cache(self, pose: Pose, radius: float) -> None:
        """Refill the cache with the shapes within `radius` of the owner at `pose`."""
        nearby = self._others.within_reach(
            complex(pose.x, pose.y), self._reach + radius, self._owner
        )
        self._cache = sorted((bound - self._reach, index, other) for bound, index, other in nearby)
        self._horizon, self._moved, self._last = radius, 0.0, (pose, self._clock.steps)

    def _measure_cached(self, world_shape: Shape, gap: float) -> float:
        """Measure the cached shapes that may be nearer than `gap`, and return the smallest gap."""
        nearby, moved, measured = self._cache, self._moved, []
        while nearby and nearby[0][0] - moved - self._step_margin < gap:
            _, index, other = heapq.heappop(nearby)
            distance = shape_distance(world_shape, other.world_shape)
            measured.append((distance + moved, index, other))
            if distance < gap:
                gap, self.nearest = distance, other
        for entry in measured:
            heapq.heappush(nearby, entry)
        return gap


class SolidWithHeight(Solid, Protocol):
    """A solid with a height: a robot's body, which passes under anything above its lidar."""

    height: float


class Bumper:
    """Stops a body at obstacles, and records its collisions and its minimum clearance."""

    def __init__(self, body: SolidWithHeight, surroundings: Surroundings) -> None:
        self.touching = False
        self.collisions: list[Pose] = []  # the pose at the start of each contact
        self.min_clearance = math.inf
        self._body, self._surroundings = body, surroundings
        self.invalidate_cache()

    def invalidate_cache(self) -> None:
        """Rebuild the distance queries, after anything was added, removed, moved or changed."""
        world = self._surroundings
        groups: list[Walls | Solids] = [world.walls] if world.walls else []
        groups += world.collidable_solids(self._body.height)
        self.queries = [DistanceQuery(self._body, group, world.clock) for group in groups]
        self._corner_radius = self._body.shape.max_corner_distance
        self._others_step = max((group.max_step for group in groups), default=0.0)
        self._free_distance = 0.0  # m that may be driven without another query
        self._clearance_slack = 0.0  # m before the clearance can reach a new minimum
        self._last_gap: tuple[Pose, float] | None = None
        self._contact: tuple[Shape, Shape | Solid] | None = None  # body side, other shape

    def blocker_at(self, pose: Pose) -> str:
        """Return the name of what the body would overlap at `pose`, or an empty string."""
        # One point suffices: if no edge crosses the body, all of it is in a wall or none is.
        walls, point = self._surroundings.walls, self._body.shape.at(pose).corners[0]
        if walls and walls.contains(*walls.grid.to_local(point.real, point.imag)):
            return WALL
        for query in self.queries:
            if other := query.find_overlap(pose, MIN_PLACEMENT_GAP):
                return str(getattr(other, "name", WALL))
        return ""

    def overlaps_any(self, solids: Iterable[Solid]) -> bool:
        """Whether any of these solids, which are not yet in the world, would overlap the body."""
        body = self._body
        origin, reach = body.origin, body.shape.bounding_radius + MIN_PLACEMENT_GAP
        nearby = (s for s in solids if abs(s.origin - origin) <= reach + s.shape.bounding_radius)
        return any(closer_than(body.world_shape, s.world_shape, MIN_PLACEMENT_GAP) for s in nearby)

    def time_of_impact(self, distance: float, turn: float) -> float:
        """Return the collision-free fraction of a step's arc; record any contact and collision."""
        sweep = abs(distance) + self._corner_radius * abs(turn)
        max_approach = sweep + self._others_step
        self._clearance_slack -= max_approach
        self._free_distance -= max_approach
        if self._free_distance >= 0.0:
            return 1.0
        reached = pose = self._body.pose
        last, fraction = self._last_gap, 0.0
        gap = last[1] if last and last[0] == pose else self._gap(pose, _LOOK_AHEAD)
        while sweep and fraction < 1.0:
            next_fraction = min(fraction + max(gap - SKIN, 0.5 * SKIN) / sweep, 1.0)
            dx, dy = arc_displacement(pose.yaw, next_fraction * distance, next_fraction * turn)
            trial = Pose(pose.x + dx, pose.y + dy, pose.yaw + next_fraction * turn)
            threshold = min(0.9 * SKIN, gap - 1e-12)
            if (next_gap := self._trial_gap(threshold, trial)) < threshold:
                if not self.touching:
                    self.collisions.append(reached)
                self.touching, self.min_clearance = True, 0.0
                break
            fraction, gap, reached = next_fraction, next_gap, trial
        self.touching &= gap < _RELEASE_GAP
        self._free_distance = max(gap - SKIN - self._others_step, 0.0)
        # While it pushes, it tries the smallest move next, and that is safe whatever else moves.
        is_reusable = not self._others_step or (sweep and gap <= 1.5 * SKIN)
        self._last_gap = (reached, gap) if is_reusable else None
        return fraction if sweep else 1.0

    def clearance(self) -> float:
        """Return the gap to the nearest wall, obstacle or robot; inf beyond MAX_CLEARANCE."""
        gap = self._gap(self._body.pose, MAX_CLEARANCE)
        return gap if gap < MAX_CLEARANCE else math.inf

    def update_min_clearance(self) -> None:
        if self._clearance_slack <= 0.0 < self.min_clearance:
            threshold = min(self.min_clearance, MAX_CLEARANCE)
            gap = self._gap(self._body.pose, threshold + _LOOK_AHEAD)
            if gap < threshold:
                self.min_clearance = gap
            self._clearance_slack = gap - threshold

    def _trial_gap(self, threshold: float, pose: Pose) -> float:
        """Return the gap at `pose`. Under `threshold`, cache the contact to test first later."""
        if self.touching and self._contact:
            piece, other = self._contact
            if (gap := shape_distance(piece.at(pose), other.world_shape)) < threshold:
                return gap
        if (gap := self._gap(pose, _LOOK_AHEAD)) < threshold:
            candidates = [query.nearest for query in self.queries if query.nearest]
            self._contact = min(
                itertools.product(self._body.shape.edges(), candidates),
                key=lambda pair: shape_distance(pair[0].at(pose), pair[1].world_shape),
            )
        return gap

    def _gap(self, pose: Pose, limit: float) -> float:
        """Return the smallest gap of all queries with the body at `pose`, at most `limit`."""
        world_shape = self._body.shape.at(pose)
        for query in self.queries:
            limit = query.gap(pose, world_shape, limit)
        return limit
