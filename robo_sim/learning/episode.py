"""One drive towards a goal. It keeps its commands, so it can be driven again for a replay."""

import math
from collections.abc import Iterator

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import Course
from robo_sim.core.geometry import Twist, clamp
from robo_sim.learning.task import Task
from robo_sim.simulation.headless import HeadlessWorld
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.snapshot import Snapshot


class Episode:
    """`distance` is the true one to the goal. `collided` and `progress` are of the latest step."""

    def __init__(self, task: Task, scenario: Scenario, *, with_covariance: bool = False) -> None:
        self._task, self.scenario = task, scenario
        self.world = HeadlessWorld(scenario, with_covariance=with_covariance, scene=task.scene)
        self.robot, (expected,) = self.world.first, scenario.expectations
        self.world.scan_for([expected.robot])
        assert expected.reach
        assert expected.within
        self.goal, self._tolerance = expected.reach, expected.tolerance
        self._last_step = self.world.clock.steps_in(expected.within)
        self._others = [
            (self.world.robots[name], RouteFollower(route, scenario.robots[name]))
            for name, route in task.routes.items()
        ]
        self.commands: list[Twist] = []
        self.collided, self.progress, self.distance = False, 0.0, self._distance()

    @property
    def is_success(self) -> bool:
        """Whether the robot is truly at its goal, and has run into nothing."""
        return self.distance <= self._tolerance and not self.robot.true.body.collisions

    @property
    def is_out_of_time(self) -> bool:
        """Whether the time limit is reached."""
        return self.world.clock.steps >= self._last_step

    def step(self, command: Twist) -> None:
        """Hold this command for a control period."""
        self.commands.append(command)
        self.robot.true.command(*command)
        for other, follower in self._others:
            if other.sensed.reading:
                other.true.command(*follower.update(other.odometry.pose, other.dt))
        body = self.robot.true.body
        collisions, travelled, distance = len(body.collisions), body.travelled, self.distance
        self.world.next_period()
        self.collided, self.distance = len(body.collisions) > collisions, self._distance()
        # Being carried off by an event is no progress.
        driven = body.travelled - travelled
        self.progress = clamp(distance - self.distance, -driven, driven)

    def snapshot(self, *, in_full: bool = False) -> Snapshot:
        """The present moment. `in_full` needs the covariance."""
        snapshot = self.world.snapshot(in_full=in_full)
        snapshot.robots[self.robot.true.name].course = Course((), self.goal)
        return snapshot

    def snapshots(self) -> Iterator[Snapshot]:
        """Each moment so far. The same commands give the same run."""
        again = Episode(self._task, self.scenario, with_covariance=True)
        yield again.snapshot(in_full=True)
        for command in self.commands:
            again.step(command)
            yield again.snapshot(in_full=True)

    def _distance(self) -> float:
        body = self.robot.true.body
        return math.hypot(self.goal.x - body.x, self.goal.y - body.y)
