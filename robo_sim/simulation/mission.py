"""A whole mission without ROS: physics steps, reading, odometry, controller, command."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robo_sim.core.control.custom_follower import Controller, CustomFollower
from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import Course
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Twist, Waypoint, distance_between, wait_at
from robo_sim.core.parameters import Parameters, changed, layered
from robo_sim.core.schedule import steps_per_reading
from robo_sim.files.routes.route import (
    DEFAULT_ROUTE,
    Route,
    check_size,
    read_route,
    route_of,
    waypoint_from,
)
from robo_sim.physics.lidar import has_lidar
from robo_sim.simulation.headless import MAX_STEPS, HeadlessWorld
from robo_sim.simulation.judge import Judge
from robo_sim.simulation.recording import Followers, Recording
from robo_sim.simulation.resolve import load_parameters, scenario_of
from robo_sim.simulation.result import SAMPLE_FIELDS, MissionResult
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.snapshot import Snapshot

Routes = Mapping[str, Route]


def run_mission(
    route: str | Path | Iterable[Sequence[float | None]] | None = None,
    parameters: Parameters | Mapping[str, Any] | None = None,
    controller: Controller | None = None,
) -> MissionResult:
    """Drive a route as fast as the computer can.

    `route` is a file, a shipped name or (x, y) and (x, y, yaw) items; without it, the parameters'
    route is driven. `controller(pose, goal, dt)` returns speed and turn rate, and replaces the
    built-in one. If it has an argument named `scan`, that is given the lidar's latest ranges.
    """
    if isinstance(parameters, Mapping):
        parameters = load_parameters(**parameters)
    if route is not None and parameters:  # a route of its own keeps a maze's goal away
        parameters = changed(parameters, layered({"route": DEFAULT_ROUTE}))
    scenario = scenario_of(parameters or Parameters())
    if route is None:
        routes = routes_of(scenario)
    elif isinstance(route, str | Path):
        read = read_route(str(route), scenario.parameters.route_columns)
        routes = dict.fromkeys(scenario.robots, read)
    else:
        waypoints = [waypoint_from(item, "a waypoint") for item in route]
        routes = dict.fromkeys(scenario.robots, Route(waypoints, "given", "points"))
    for note in dict.fromkeys(note for item in routes.values() for note in item.notes):
        logging.getLogger("robo_sim").warning(note)
    return Mission(scenario, routes).run(lambda: controller)


def routes_of(scenario: Scenario) -> dict[str, Route]:
    """One lap for each robot."""
    return {name: route_of(parameters) for name, parameters in scenario.robots.items()}


@dataclass(frozen=True)
class Mission:
    """A scenario whose robots drive these routes, `laps` times."""

    scenario: Scenario
    routes: Routes
    max_steps: int = MAX_STEPS

    def __post_init__(self) -> None:
        for name, parameters in self.scenario.robots.items():
            steps_per_reading(parameters, "control_rate")
            check_size(self.routes[name].waypoints, parameters.laps)
            check_length(self.waypoints(name), parameters, self.max_steps)
        longest = self.max_steps / self.scenario.parameters.physics_rate
        if any((item.within or 0.0) > longest for item in self.scenario.expectations):
            raise InputError(f"within is past the limit of {longest:,g} s")

    def waypoints(self, robot: str) -> list[Waypoint]:
        """Those of all laps."""
        laps = self.scenario.robots[robot].laps
        return [] if self.stands(robot) else self.routes[robot].waypoints * laps

    def stands(self, robot: str) -> bool:
        """In a scenario, a robot without autostart does."""
        parameters = self.scenario.robots[robot]
        return bool(parameters.scenario_file) and not parameters.autostart

    def run(self, new_controller: Callable[[], Controller | None]) -> MissionResult:
        """Each robot is steered by a controller of the user's, or with None by the built-in one."""
        followers = self.followers(new_controller)
        recording = Recording(followers)
        world = HeadlessWorld(self.scenario, with_covariance=False)
        return recording.result(self.follow(world, followers, recording.add))

    def followers(self, new_controller: Callable[[], Controller | None]) -> Followers:
        """One for each robot."""
        found: dict[str, RouteFollower | CustomFollower] = {}
        for name, parameters in self.scenario.robots.items():
            if (controller := new_controller()) is None:
                found[name] = RouteFollower(self.waypoints(name), parameters)
            else:
                found[name] = CustomFollower(self.waypoints(name), parameters, controller)
            found[name].progress.finished = self.stands(name)
        return found

    def follow(
        self,
        world: HeadlessWorld,
        followers: Followers,
        watch: Callable[[Snapshot], None] | None = None,
    ) -> Judge:
        """The control cycle, to the run's end. As in lock-step, each reading gets an answer."""
        judge = Judge(world.true)
        custom = {n: item for n, item in followers.items() if isinstance(item, CustomFollower)}
        world.scan_for(name for name, follower in custom.items() if follower.wants_scans)
        crew = [(name, world.robots[name], follower) for name, follower in followers.items()]
        while world.clock.steps <= self.max_steps:
            for name, robot, follower in crew:
                if robot.sensed.reading:
                    if name in custom and robot.scan is not None:
                        custom[name].scan = robot.scan.ranges
                    command = robot.command = follower.update(robot.odometry.pose, robot.dt)
                    robot.true.command(command.speed, command.turn_rate)
                    if follower.progress.finished:
                        judge.end_route(name, follower.progress.first_missed)
            if watch:
                watch(world.snapshot())
            if judge.is_over():
                return judge
            world.next_period()
        raise InputError(f"the mission runs past the limit of {self.max_steps:,} physics steps")


def snapshots_of(result: MissionResult) -> Iterator[Snapshot]:
    """A headless mission once more, with its scans. The same commands give the same run."""
    scenario = result._scenario
    world = HeadlessWorld(scenario)
    world.scan_for(scenario.robots if has_lidar(scenario.parameters) else ())
    for row in range(len(result.time)):
        snapshot = world.snapshot(in_full=True)
        for name, state in snapshot.robots.items():
            samples, waypoints = result._drives[name]
            sample = dict(zip(SAMPLE_FIELDS, samples[row].tolist(), strict=True))
            state.command = Twist(sample["cmd_speed_mps"], sample["cmd_turn_rate_radps"])
            if state.sensed.reading:
                world.robots[name].true.command(*state.command)
            reached = int(sample["waypoints_reached"])
            state.course = Course(waypoints, *waypoints[reached : reached + 1])
        yield snapshot
        world.next_period()


def check_length(
    waypoints: Sequence[Waypoint], parameters: Parameters, max_steps: int = MAX_STEPS
) -> None:
    """Refuse at once a route that can't be driven within the limit."""
    points = [Waypoint(*parameters.initial_pose), *waypoints]
    length = sum(itertools.starmap(distance_between, itertools.pairwise(points)))
    speed = parameters.max_linear_speed
    waiting = sum(map(wait_at, waypoints))
    if (length / speed + waiting) * parameters.physics_rate > max_steps:
        raise InputError(
            f"the route is {length:,.0f} m long from initial_pose, which at {speed:g} m/s and "
            f"with {waiting:,.0f} s of waiting is past the limit of {max_steps:,} physics steps"
        )
