"""Obstacles that follow a path. They pass through walls and each other, but not through robots."""

import itertools
import math
from typing import Any

from robo_sim.core.clock import SimClock
from robo_sim.core.planar import clamp
from robo_sim.physics.distance import DistanceQuery
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.shapes import Shape
from robo_sim.physics.solids import Solid
from robo_sim.physics.surroundings import Surroundings

_STANDOFF = 0.05  # m; a mover waits this far short of a robot
_RELEASE_GAP = 0.1  # m from all robots, after which its next stop is a new encounter
_MIN_ADVANCE = 1e-3  # m; its smallest move while it is that near a robot
_LOOK_AHEAD = 2.0  # m
_ON_PATH = 1e-6  # m


def is_moving(spec: ObstacleSpec) -> bool:
    return bool(spec.speed) and len(set(spec.path)) > 1


class _Leg:
    """A straight part of a path, which begins `distance` metres along it."""

    def __init__(self, start: complex, direction: complex, distance: float) -> None:
        self.x, self.y, self.distance = start.real, start.imag, distance
        self.cos, self.sin = direction.real, direction.imag


class Mover(Solid):
    """A shape that follows a path at a constant speed, without turning."""

    def __init__(self, name: str, spec: ObstacleSpec, clock: SimClock) -> None:
        assert isinstance(spec.shape, Shape)
        super().__init__(name, spec.shape, spec.path[0].real, spec.path[0].imag, spec.pose.yaw)
        self.spec, self._clock = spec, clock
        return_path = {"once": (), "loop": spec.path[:1], "": spec.path[-2::-1]}[spec.repeat]
        points = [point for point, _ in itertools.groupby((*spec.path, *return_path))]
        self._legs: list[_Leg] = []
        self._length = 0.0
        for start, end in itertools.pairwise(points):
            self._legs.append(_Leg(start, (end - start) / abs(end - start), self._length))
            self._length += abs(end - start)
        self._legs.append(_Leg(points[-1], 0j, self._length))  # past the end it is at rest
        self._repeats, self.max_step = spec.repeat != "once", spec.speed / self._clock.rate
        # Its place follows from the time since it last had to wait, so no rounding adds up.
        self._distance, self._distance_step = 0.0, self._clock.steps
        self._stopped_by: list[Any] = []  # the bodies, since it was last clear of them all

    def invalidate_cache(self, surroundings: Surroundings) -> None:
        """Rebuild the distance query, after a robot was teleported or changed."""
        self._query = DistanceQuery(self.shape, surroundings.bodies)
        self._bodies = surroundings.bodies_by_name
        self._blocker: Solid | None = None  # the robot that it waits for
        self._blocking_pose = (0.0, 0.0, 0.0)
        self._closing_step = self.max_step + surroundings.max_body_step
        self._free_until: float = self._clock.steps  # the last step in which no robot is in its way

    def step(self) -> None:
        """Advance by the present physics step."""
        if self._clock.steps > self._free_until:
            self._avoid_robots()
        x, y = self._point_at(self._distance_at(self._clock.steps))
        self.move_to(x, y, self.yaw)

    def _avoid_robots(self) -> None:
        """Hold the mover back if a robot is in the way of this step."""
        steps, blocker = self._clock.steps, self._blocker
        if blocker is not None and self._is_at_blocking_pose(blocker):
            self._distance_step = steps
            return
        self._blocker = None
        distance, remaining = self._distance_at(steps - 1), self.max_step
        gap = self._gap_at(distance, _LOOK_AHEAD)
        if gap > _RELEASE_GAP and len(self._stopped_by):
            self._end_encounters()
        while remaining > 0.0:
            creep = clamp(0.5 * gap, 0.01 * _MIN_ADVANCE, _MIN_ADVANCE)
            advance = min(max(gap - _STANDOFF, creep), remaining)
            next_gap = self._gap_at(distance + advance, _LOOK_AHEAD)
            if next_gap < min(_STANDOFF, gap) - 1e-12:
                self._wait_at(distance)
                break
            distance, remaining, gap = distance + advance, remaining - advance, next_gap
        self._free_until = steps + math.floor((gap - _STANDOFF) / self._closing_step)

    def _is_at_blocking_pose(self, body: Solid) -> bool:
        x, y, yaw = self._blocking_pose
        return body.x == x and body.y == y and body.yaw == yaw

    def _wait_at(self, distance: float) -> None:
        """Stop for the nearest robot, and tell its bumper the first time."""
        self._distance, self._distance_step = distance, self._clock.steps
        body: Any = self._bodies[self._query.nearest]
        self._blocker, self._blocking_pose = body, (body.x, body.y, body.yaw)
        if body not in self._stopped_by:
            self._stopped_by.append(body)
            x, y = self._point_at(distance)
            self.move_to(x, y, self.yaw)
            ahead = complex(*self._point_at(distance + _MIN_ADVANCE)) - complex(x, y)
            body.bumper.on_mover_stopped(self, self.spec.speed * ahead / _MIN_ADVANCE)

    def _end_encounters(self) -> None:
        while self._stopped_by:
            self._stopped_by.pop().bumper.cut_off.discard(self)

    @property
    def velocity(self) -> complex:
        """The velocity of the next step, which is zero if a robot is in the way."""
        ahead = self._distance_at(self._clock.steps + 1)
        if self._gap_at(ahead, _STANDOFF) < _STANDOFF:
            return 0j
        return (complex(*self._point_at(ahead)) - complex(self.x, self.y)) * self._clock.rate

    def resume_at(self, point: complex, velocity: complex) -> bool:
        """Continue from `point` if the path passes it in that direction and no robot is there.

        Returns whether it did.
        """
        if not velocity:
            return abs(point - complex(self.x, self.y)) < _ON_PATH and not self.velocity
        for leg in self._legs:
            offset, direction = point - complex(leg.x, leg.y), complex(leg.cos, leg.sin)
            distance = leg.distance + abs(offset)
            is_aligned = (velocity * direction.conjugate()).real > 0.0
            is_on_leg = abs(abs(offset) * direction - offset) < _ON_PATH
            x, y = self._point_at(distance)
            if is_aligned and is_on_leg and abs(complex(x, y) - point) < _ON_PATH:
                if self._gap_at(distance, _LOOK_AHEAD) <= 0.0:
                    return False
                self._distance, self._distance_step = distance, self._clock.steps
                self.move_to(x, y, self.yaw)
                return True
        return False

    def _distance_at(self, step: int) -> float:
        """Return how far along the path it is after this step, if nothing holds it back."""
        return self._distance + (step - self._distance_step) * self.max_step

    def _gap_at(self, distance: float, limit: float) -> float:
        """Return the gap to the nearest robot at this distance along the path."""
        x, y = self._point_at(distance)
        return self._query.gap(x, y, self.yaw, limit)

    def _point_at(self, distance: float) -> tuple[float, float]:
        """Return the position at this distance along the path."""
        if self._repeats:
            distance %= self._length
        low, high = 0, len(self._legs)
        while high - low > 1:  # a binary search
            middle = (low + high) // 2
            leg = self._legs[middle]
            low, high = (middle, high) if leg.distance <= distance else (low, middle)
        leg = self._legs[low]
        along = distance - leg.distance
        return leg.x + along * leg.cos, leg.y + along * leg.sin
