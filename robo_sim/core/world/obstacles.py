"""Things that stand or follow a path. They pass through walls and each other, but not robots."""

import bisect
import itertools
import math
from typing import NamedTuple

from robo_sim.core.geometry import Pose, clamp
from robo_sim.core.world.proximity import Feeler
from robo_sim.core.world.shapes import Shape
from robo_sim.core.world.solids import Solid
from robo_sim.core.world.surroundings import Surroundings

COURTESY = 0.05  # m; a mover waits this far short of a robot
_SHUFFLE = 1e-3  # m; its smallest move while it is that near
_LOOK_AHEAD = 2.0  # m


class Plan(NamedTuple):
    """An obstacle as it is described. One with a path starts at the path's first point."""

    shape: Shape
    pose: Pose
    path: tuple[complex, ...] = ()
    speed: float = 0.0
    repeat: str = ""  # once, loop, or empty for there and back


class Obstacle:
    """Far from all robots a mover costs nothing, since its place follows from the time."""

    def __init__(self, name: str, plan: Plan, surroundings: Surroundings) -> None:
        self.name, self.shape = name, plan.shape
        self._plan, self._surroundings, self._clock = plan, surroundings, surroundings.clock
        way_back = {"once": (), "loop": plan.path[:1], "": plan.path[-2::-1]}[plan.repeat]
        self._points = [point for point, _ in itertools.groupby((*plan.path, *way_back))]
        legs = (abs(end - start) for start, end in itertools.pairwise(self._points))
        self._milestones = list(itertools.accumulate(legs, initial=0.0))
        self.fastest = plan.speed / self._clock.rate if self._milestones[-1] else 0.0
        self._walked, self._walked_at = 0.0, self._clock.steps
        self._pose, self._located_at = plan.pose, self._clock.steps
        self._placed: Shape | None = None
        self.look_anew()

    @property
    def pose(self) -> Pose:
        """Where it is. It keeps its heading."""
        if self.fastest and self._located_at != self._clock.steps:
            self._locate(self._walked + (self._clock.steps - self._walked_at) * self.fastest)
        return self._pose

    @property
    def placed(self) -> Shape:
        """Its shape, there."""
        pose = self.pose
        self._placed = self._placed or self.shape.at(pose)
        return self._placed

    def look_anew(self) -> None:
        """A robot has jumped or changed."""
        self.free_until = self._clock.steps  # the last step in which no robot can be in its way
        self.feeler = Feeler(self, self._surroundings.bodies, self._clock)
        self._waits_for: tuple[Solid, Pose] | None = None

    def step_with_care(self) -> None:
        """Make the present step, as far as the robots allow."""
        steps = self._clock.steps
        if self._waits_for and self._waits_for[0].pose == self._waits_for[1]:
            self._walked_at = self._located_at = self.free_until = steps
            return
        walked = self._walked + (steps - 1 - self._walked_at) * self.fastest
        left, gap, self._waits_for = self.fastest, self._gap_after(walked), None
        while left > 0.0:
            part = min(max(gap - COURTESY, clamp(0.5 * gap, 0.01 * _SHUFFLE, _SHUFFLE)), left)
            next_gap = self._gap_after(walked + part)
            if next_gap < min(COURTESY, gap) - 1e-12:
                self._waits_for = (self.feeler.nearest, self.feeler.nearest.pose)
                break
            walked, left, gap = walked + part, left - part, next_gap
        if left:  # otherwise the time still tells its place, whenever it happened to look
            self._walked, self._walked_at = walked, steps
            self._locate(walked)
        closing = self.fastest + self._surroundings.bodies.fastest
        self.free_until = steps + max(math.floor((gap - COURTESY) / closing), 0)

    def _locate(self, walked: float) -> None:
        self._pose, self._placed = self._pose_after(walked), None
        self._located_at = self._clock.steps

    def _gap_after(self, walked: float) -> float:
        pose = self._pose_after(walked)
        return self.feeler.gap(pose, self.shape.at(pose), _LOOK_AHEAD)

    def _pose_after(self, walked: float) -> Pose:
        milestones, points = self._milestones, self._points
        if self._plan.repeat != "once":
            walked %= milestones[-1]
        leg = bisect.bisect_right(milestones, walked)
        point = points[-1]
        if leg < len(points):
            share = (walked - milestones[leg - 1]) / (milestones[leg] - milestones[leg - 1])
            point = points[leg - 1] + share * (points[leg] - points[leg - 1])
        return Pose(point.real, point.imag, self._plan.pose.yaw)
