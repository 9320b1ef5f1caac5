"""Continuous collision detection against walls, obstacles and other robots.

It uses conservative advancement: no point of the body can reach a shape by moving less than the gap
between the two. So a move is taken in parts no longer than the gap, and never tunnels.
"""

import cmath
import heapq
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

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
STANDING_SPEED = 0.01  # m/s; a body stands if no point of its outline is faster
STANDING_TIME = 0.02  # s for which it must, so that a step in which both wheels slip isn't enough


class Collision(NamedTuple):
    """The start of a contact; or, if not `is_touch`, a mover's forced stop just short of one."""

    time: float
    pose: Pose
    other: str  # the name of what was hit
    speed: float  # the body's, or its outline's if it turns faster than it drives
    is_touch: bool = True


class Clearance(NamedTuple):
    """The gap from a body to the nearest thing, `other`, at one time."""

    gap: float = math.inf
    time: float = 0.0
    other: str = ""


class DistanceQuery:
    """Finds the gap from `owner` to the nearest of `others`, with a cache of nearby shapes.

    A gap shrinks no faster than its two sides move, so a cached gap minus all motion since is a
    lower bound. The cache is valid as long as nothing is teleported or changed.
    """

    def __init__(self, owner: Solid, others: Walls | Solids, clock: SimClock) -> None:
        self._owner, self.others, self._clock = owner, others, clock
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
            + self.others.max_step * (self._clock.steps - steps)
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
        nearby = self.others.within_reach(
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
        self._body, self._surroundings, self._clock = body, surroundings, surroundings.clock
        self.touching = False
        self.motors: Any = None  # whose speeds tell turning on the spot from driving
        self.reset()
        self.invalidate_cache()

    def reset(self) -> None:
        """Forget the collisions and the minimum clearance."""
        self.collisions: list[Collision] = []
        self.touches, self.min_gap = 0, math.inf
        self.min_clearance = Clearance()  # as `min_gap`, but without movers while the body stands
        self.cut_off: set[Any] = set()  # waiting movers whose collision is counted already
        self._last_move = (-math.inf, 0.0, 0.0)  # the step, distance and turn before it stood

    def invalidate_cache(self) -> None:
        """Rebuild the distance queries, after anything was added, removed, moved or changed."""
        world = self._surroundings
        groups: list[Walls | Solids] = [world.walls] if world.walls else []
        groups += world.collidable_solids(self._body.height)
        self.queries = [DistanceQuery(self._body, group, world.clock) for group in groups]
        self._queries_without_movers: list[DistanceQuery] | None = None
        self._corner_radius = self._body.shape.max_corner_distance
        self._others_step = max((group.max_step for group in groups), default=0.0)
        self._free_distance = 0.0  # m that may be driven without another query
        self._gap_bound = 0.0  # the gap is at least this
        self._last_gap: tuple[Pose, float] | None = None
        self._nearest: Any = None  # at the latest gap under its limit
        self._contact: tuple[Shape, Shape | Solid] | None = None  # body side, other shape
        # The clock may be ahead, since a lone robot takes many steps at once.
        self._step, self._standing_sweep = self._clock.steps, STANDING_SPEED / self._clock.rate

    @property
    def is_standing(self) -> bool:
        """Whether it is at rest; or is round and turns on the spot, which only slip shifts."""
        left, right = self.motors.left_speed, self.motors.right_speed
        is_spinning = 0.5 * abs(left + right) <= STANDING_SPEED < abs(left)
        is_at_rest = self._step - self._last_move[0] >= self._clock.steps_in(STANDING_TIME)
        return is_at_rest or (is_spinning and not self._corner_radius)

    def blocker_at(self, pose: Pose) -> str:
        """Return the name of what the body would overlap at `pose`, or an empty string."""
        # One point suffices: if no edge crosses the body, all of it is in a wall or none is.
        walls, point = self._surroundings.walls, self._body.shape.at(pose).corners[0]
        if walls and walls.contains(*walls.grid.to_local(point.real, point.imag)):
            return WALL
        for query in self.queries:
            if other := query.find_overlap(pose, MIN_PLACEMENT_GAP):
                return _name_of(other)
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
        self._step += 1
        self._gap_bound -= max_approach
        self._free_distance -= max_approach
        if self._free_distance >= 0.0:
            if sweep > self._standing_sweep:
                self._last_move = (self._step, distance, turn)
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
                    self._begin_contact(reached, distance, turn)
                break
            fraction, gap, reached = next_fraction, next_gap, trial
        if fraction * sweep > self._standing_sweep:
            self._last_move = (self._step, distance, turn)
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

    def update_min_clearance(self, below: float = MAX_CLEARANCE) -> None:
        """Measure the gap, if it may be the least so far and under `below`."""
        if (threshold := min(self.min_clearance.gap, below)) <= max(self._gap_bound, 0.0):
            return
        pose = self._body.pose
        gap = self._gap_bound = self._gap(pose, threshold + _LOOK_AHEAD)
        if gap < min(threshold, self.min_gap):
            self.min_gap = gap
        if gap < threshold and self._surroundings.obstacles.max_step and self.is_standing:
            gap = self._gap(pose, threshold, self._without_movers())
        if gap < threshold:
            self.min_clearance = Clearance(gap, self._clock.time, _name_of(self._nearest))

    def on_mover_stopped(self, mover: Solid, velocity: complex) -> None:
        """Count a collision for a mover that must stop for this body, if that is the body's fault.

        It isn't if the body stands, or if the mover has caught up with it from behind.
        """
        if self.is_standing or (self.touching and self.collisions[-1].other == mover.name):
            return
        (_, distance, turn), pose = self._last_move, self._body.pose
        # From here on, x points the way that the body travels, which may be backwards.
        heading = cmath.rect(math.copysign(1.0, distance), pose.yaw)
        offset, velocity = (mover.origin - self._body.origin) / heading, velocity / heading
        is_faster = velocity.real > max(abs(velocity.imag), abs(distance) * self._clock.rate)
        if not (offset.real < 0.0 and is_faster):
            speed = self._speed(distance, turn)
            self.collisions.append(Collision(self._clock.time, pose, mover.name, speed, False))
            self.cut_off.add(mover)

    def _begin_contact(self, pose: Pose, distance: float, turn: float) -> None:
        """Record a touch, which is a new collision unless it is with a mover that was cut off."""
        assert self._contact
        time = (self._step - self._clock.first_step) / self._clock.rate
        self.touching, self.touches, other = True, self.touches + 1, self._contact[1]
        if other not in self.cut_off:
            self.collisions.append(
                Collision(time, pose, _name_of(other), self._speed(distance, turn))
            )
        self.cut_off.discard(other)
        if self.min_clearance.gap:
            self.min_gap, self.min_clearance = 0.0, Clearance(0.0, time, _name_of(other))

    def _speed(self, distance: float, turn: float) -> float:
        return max(abs(distance), self._corner_radius * abs(turn)) * self._clock.rate

    def _without_movers(self) -> list[DistanceQuery]:
        """Return the queries with one of only the stationary obstacles in place of all."""
        if self._queries_without_movers is None:
            obstacles = self._surroundings.obstacles
            queries = [query for query in self.queries if query.others is not obstacles]
            if stationary := [solid for solid in obstacles.members if not solid.max_step]:
                queries += [DistanceQuery(self._body, Solids(self._clock, stationary), self._clock)]
            self._queries_without_movers = queries
        return self._queries_without_movers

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

    def _gap(
        self, pose: Pose, limit: float, queries: Sequence[DistanceQuery] | None = None
    ) -> float:
        """Return the smallest gap of these queries, or of all, at `pose`; at most `limit`."""
        world_shape = self._body.shape.at(pose)
        for query in self.queries if queries is None else queries:
            if (gap := query.gap(pose, world_shape, limit)) < limit:
                limit, self._nearest = gap, query.nearest
        return limit


def _name_of(other: Shape | Solid) -> str:
    return str(getattr(other, "name", WALL))
