"""Static and moving obstacles. They pass through walls and each other, but not through robots."""

import bisect
import itertools
import math
from typing import Any

from robo_sim.core.geometry import Pose, clamp
from robo_sim.physics.collisions import DistanceQuery
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.shapes import PosedShape, Shape
from robo_sim.physics.surroundings import Solid, Surroundings

MAX_OBSTACLES = 2000
MAX_CORNERS, MAX_POINTS = 200, 20_000  # of one polygon; and of all polygons and paths

ROBOT_STANDOFF = 0.05  # m; a mover waits this far short of a robot
_RELEASE_GAP = 0.1  # m from all robots, after which its next stop is a new encounter
_MIN_ADVANCE = 1e-3  # m; its smallest move while it is that near a robot
_LOOK_AHEAD = 2.0  # m
_ON_PATH = 1e-6  # m


class Obstacle:
    """A shape that is stationary, or follows a path at a constant speed without turning.

    Far from all robots a moving one needs no stepping, since its position follows from the time.
    """

    def __init__(self, name: str, spec: ObstacleSpec, surroundings: Surroundings) -> None:
        assert isinstance(spec.shape, Shape)
        self.name, self.spec, self.shape = name, spec, spec.shape
        self._surroundings, self._clock = surroundings, surroundings.clock
        return_path = {"once": (), "loop": spec.path[:1], "": spec.path[-2::-1]}[spec.repeat]
        self._points = [point for point, _ in itertools.groupby((*spec.path, *return_path))]
        legs = [end - start for start, end in itertools.pairwise(self._points)]
        self._arc_lengths = list(itertools.accumulate(map(abs, legs), initial=0.0))
        self._directions = [*(leg / abs(leg) for leg in legs), 0j]  # past the end it is at rest
        self._repeats = spec.repeat != "once"
        self.max_step = spec.speed / self._clock.rate if self._arc_lengths[-1] else 0.0
        self._distance, self._distance_step = 0.0, self._clock.steps
        self._world_shape = (self.origin, self.shape.at(self.pose))
        self._stopped_by: list[Any] = []  # the bodies, since it was last clear of them all
        self.invalidate_cache()

    @property
    def origin(self) -> complex:
        if not self.max_step:
            return complex(self.spec.pose.x, self.spec.pose.y)
        steps = self._clock.steps - self._distance_step
        return self._point_at(self._distance + steps * self.max_step)

    @property
    def pose(self) -> Pose:
        return self._pose_at(self.origin)

    @property
    def world_shape(self) -> Shape:
        if self.max_step and (origin := self.origin) != self._world_shape[0]:
            self._world_shape = (origin, self.shape.at(self._pose_at(origin)))
        return self._world_shape[1]

    @property
    def velocity(self) -> complex:
        """The velocity of the next step, which is zero if a robot is in the way."""
        if not self.max_step:
            return 0j
        steps = self._clock.steps + 1 - self._distance_step
        ahead = self._point_at(self._distance + steps * self.max_step)
        pose = self._pose_at(ahead)
        query = DistanceQuery(self, self._surroundings.bodies, self._clock)
        if query.gap(pose, self.shape.at(pose), ROBOT_STANDOFF) < ROBOT_STANDOFF:
            return 0j
        return (ahead - self.origin) * self._clock.rate

    def resume_at(self, point: complex, velocity: complex) -> bool:
        """Continue from `point` if the path passes it in that direction and no robot is there.

        Returns whether it did.
        """
        if not velocity:
            return abs(point - self.origin) < _ON_PATH and not self.velocity
        legs = zip(self._points, self._arc_lengths, self._directions, strict=True)
        for start, arc_length, direction in legs:
            distance = arc_length + abs(point - start)
            is_aligned = (velocity * direction.conjugate()).real > 0.0
            is_on_leg = abs(start + abs(point - start) * direction - point) < _ON_PATH
            if is_aligned and is_on_leg and abs(self._point_at(distance) - point) < _ON_PATH:
                if self._gap_at(distance) <= 0.0:
                    return False
                self._distance, self._distance_step = distance, self._clock.steps
                return True
        return False

    def posed_shape(self, _height: float) -> PosedShape:
        """Return the shape and pose for a snapshot. They are the same at any height."""
        return PosedShape(self.shape, self.pose)

    def collidable_solids(self, _height: float) -> list[Solid]:
        """Return the solids that a body can hit: the obstacle itself, at any height."""
        return [self]

    def invalidate_cache(self) -> None:
        """Rebuild the distance query, after a robot was teleported or changed."""
        self.free_until = self._clock.steps  # the last step in which no robot can be in its way
        self._query = DistanceQuery(self, self._surroundings.bodies, self._clock)
        self._blocked_by: tuple[Solid, Pose] | None = None

    def step_avoiding_robots(self) -> None:
        """Advance by the present physics step. Stop short of any robot, and tell its bumper."""
        steps = self._clock.steps
        if self._blocked_by and self._blocked_by[0].pose == self._blocked_by[1]:
            self._distance_step = self.free_until = steps
            return
        distance = self._distance + (steps - 1 - self._distance_step) * self.max_step
        remaining, gap, self._blocked_by = self.max_step, self._gap_at(distance), None
        while gap > _RELEASE_GAP and self._stopped_by:
            self._stopped_by.pop().bumper.cut_off.discard(self)
        while remaining > 0.0:
            creep = clamp(0.5 * gap, 0.01 * _MIN_ADVANCE, _MIN_ADVANCE)
            advance = min(max(gap - ROBOT_STANDOFF, creep), remaining)
            next_gap = self._gap_at(distance + advance)
            if next_gap < min(ROBOT_STANDOFF, gap) - 1e-12:
                self._blocked_by = (self._query.nearest, self._query.nearest.pose)
                break
            distance, remaining, gap = distance + advance, remaining - advance, next_gap
        if remaining:  # otherwise its position still follows from the time alone
            self._distance, self._distance_step = distance, steps
            if (body := self._query.nearest) not in self._stopped_by:
                self._stopped_by.append(body)
                ahead = self._point_at(distance + _MIN_ADVANCE) - self.origin
                body.bumper.on_mover_stopped(self, self.spec.speed * ahead / _MIN_ADVANCE)
        closing = self.max_step + self._surroundings.bodies.max_step
        self.free_until = steps + max(math.floor((gap - ROBOT_STANDOFF) / closing), 0)

    def _gap_at(self, distance: float) -> float:
        """Return the gap to the nearest robot at this distance along the path."""
        pose = self._pose_at(self._point_at(distance))
        return self._query.gap(pose, self.shape.at(pose), _LOOK_AHEAD)

    def _pose_at(self, point: complex) -> Pose:
        return Pose(point.real, point.imag, self.spec.pose.yaw)

    def _point_at(self, distance: float) -> complex:
        """Return the position at this distance along the path."""
        arc_lengths = self._arc_lengths
        if self._repeats:
            distance %= arc_lengths[-1]
        leg = bisect.bisect_right(arc_lengths, distance) - 1
        return self._points[leg] + (distance - arc_lengths[leg]) * self._directions[leg]
