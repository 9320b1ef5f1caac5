"""Things that stand or follow a path. They pass through walls and each other, but not robots."""

import bisect
import itertools
import math

from robo_sim.core.geometry import Pose, clamp
from robo_sim.physics.collisions import Feeler
from robo_sim.physics.models.model import Plan
from robo_sim.physics.shapes import Placed, Shape
from robo_sim.physics.solids import Solid
from robo_sim.physics.surroundings import Surroundings

MAX_OBSTACLES = 2000
MAX_CORNERS, MAX_POINTS = 200, 20_000  # of one polygon; and of all polygons and paths

COURTESY = 0.05  # m; a mover waits this far short of a robot
_SHUFFLE = 1e-3  # m; its smallest move while it is that near
_LOOK_AHEAD = 2.0  # m
_ON_PATH = 1e-6  # m


class Obstacle:
    """Far from all robots a mover costs nothing, since its place follows from the time."""

    def __init__(self, name: str, plan: Plan, surroundings: Surroundings) -> None:
        assert isinstance(plan.shape, Shape)
        self.name, self.plan, self.shape = name, plan, plan.shape
        self._surroundings, self._clock = surroundings, surroundings.clock
        way_back = {"once": (), "loop": plan.path[:1], "": plan.path[-2::-1]}[plan.repeat]
        self._points = [point for point, _ in itertools.groupby((*plan.path, *way_back))]
        legs = [end - start for start, end in itertools.pairwise(self._points)]
        self._milestones = list(itertools.accumulate(map(abs, legs), initial=0.0))
        self._directions = [*(leg / abs(leg) for leg in legs), 0j]  # past the end it stands
        self._goes_on = plan.repeat != "once"
        self.fastest = plan.speed / self._clock.rate if self._milestones[-1] else 0.0
        self._walked, self._walked_at = 0.0, self._clock.steps
        self._placed = (self.origin, self.shape.at(self.pose))
        self.look_anew()

    @property
    def origin(self) -> complex:
        """Where it is."""
        if not self.fastest:
            return complex(self.plan.pose.x, self.plan.pose.y)
        return self._point_after(
            self._walked + (self._clock.steps - self._walked_at) * self.fastest
        )

    @property
    def pose(self) -> Pose:
        """It keeps its heading."""
        return self._pose_at(self.origin)

    @property
    def placed(self) -> Shape:
        """Its shape, where it is."""
        if self.fastest and (origin := self.origin) != self._placed[0]:
            self._placed = (origin, self.shape.at(self._pose_at(origin)))
        return self._placed[1]

    @property
    def velocity(self) -> complex:
        """That of its next step, unless it waits for a robot."""
        if not self.fastest:
            return 0j
        steps = self._clock.steps + 1 - self._walked_at
        ahead = self._point_after(self._walked + steps * self.fastest)
        pose, feeler = self._pose_at(ahead), Feeler(self, self._surroundings.bodies, self._clock)
        if feeler.gap(pose, self.shape.at(pose), COURTESY) < COURTESY:
            return 0j
        return (ahead - self.origin) * self._clock.rate

    def resume_at(self, point: complex, velocity: complex) -> bool:
        """Go on from a point, if its path passes it in that direction and no robot is there."""
        if not velocity:
            return abs(point - self.origin) < _ON_PATH and not self.velocity
        legs = zip(self._points, self._milestones, self._directions, strict=True)
        for start, milestone, direction in legs:
            walked = milestone + abs(point - start)
            is_that_way = (velocity * direction.conjugate()).real > 0.0
            is_on_leg = abs(start + abs(point - start) * direction - point) < _ON_PATH
            if is_that_way and is_on_leg and abs(self._point_after(walked) - point) < _ON_PATH:
                if self._gap_after(walked) <= 0.0:
                    return False
                self._walked, self._walked_at = walked, self._clock.steps
                return True
        return False

    def shown(self, _height: float) -> Placed:
        """For a snapshot. It is the same at any height."""
        return Placed(self.shape, self.pose)

    def solid(self, _height: float) -> list[Solid]:
        """What a body hits."""
        return [self]

    def look_anew(self) -> None:
        """A robot has jumped or changed."""
        self.free_until = self._clock.steps  # the last step in which no robot can be in its way
        self._feeler = Feeler(self, self._surroundings.bodies, self._clock)
        self._waits_for: tuple[Solid, Pose] | None = None

    def step_with_care(self) -> None:
        """Make the present step, as far as the robots allow."""
        steps = self._clock.steps
        if self._waits_for and self._waits_for[0].pose == self._waits_for[1]:
            self._walked_at = self.free_until = steps
            return
        walked = self._walked + (steps - 1 - self._walked_at) * self.fastest
        left, gap, self._waits_for = self.fastest, self._gap_after(walked), None
        while left > 0.0:
            part = min(max(gap - COURTESY, clamp(0.5 * gap, 0.01 * _SHUFFLE, _SHUFFLE)), left)
            next_gap = self._gap_after(walked + part)
            if next_gap < min(COURTESY, gap) - 1e-12:
                self._waits_for = (self._feeler.nearest, self._feeler.nearest.pose)
                break
            walked, left, gap = walked + part, left - part, next_gap
        if left:  # otherwise the time still tells its place, whenever it happened to look
            self._walked, self._walked_at = walked, steps
        closing = self.fastest + self._surroundings.bodies.fastest
        self.free_until = steps + max(math.floor((gap - COURTESY) / closing), 0)

    def _gap_after(self, walked: float) -> float:
        pose = self._pose_at(self._point_after(walked))
        return self._feeler.gap(pose, self.shape.at(pose), _LOOK_AHEAD)

    def _pose_at(self, point: complex) -> Pose:
        return Pose(point.real, point.imag, self.plan.pose.yaw)

    def _point_after(self, walked: float) -> complex:
        milestones = self._milestones
        if self._goes_on:
            walked %= milestones[-1]
        leg = bisect.bisect_right(milestones, walked) - 1
        return self._points[leg] + (walked - milestones[leg]) * self._directions[leg]
