"""A whole mission without ROS: a Simulation in which a controller drives each robot's route."""

import itertools
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robo_sim.core.control.custom_follower import Controller, CustomFollower
from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Waypoint, distance_between, wait_time
from robo_sim.core.parameters import Parameters, has_lidar, merge_layers, override_parameters
from robo_sim.core.timing import steps_per_period
from robo_sim.files.parameter_stack import load_parameters
from robo_sim.files.routes import (
    DEFAULT_ROUTE,
    Route,
    check_route_size,
    load_route,
    read_route,
    to_waypoint,
)
from robo_sim.simulation.recording import Record, Snapshot
from robo_sim.simulation.resolve import resolve_arguments
from robo_sim.simulation.result import MissionResult
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import MAX_STEPS, Simulation

Routes = Mapping[str, Route]
ControllerFactory = Callable[[], Controller | None]  # None stands for the built-in controller

# How long a user's controller may drive without `within`: at least, and in the route's own times.
_MIN_DEADLINE, _DEADLINE_FACTOR = 120.0, 4.0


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
        parameters = override_parameters(parameters, merge_layers({"route": DEFAULT_ROUTE}))
    scenario = resolve_arguments(parameters)
    if route is None:
        routes = read_routes(scenario)
    elif isinstance(route, str | Path):
        from_file = read_route(str(route), scenario.parameters.route_columns)
        routes = dict.fromkeys(scenario.robots, from_file)
    else:
        waypoints = [to_waypoint(item, "a waypoint") for item in route]
        routes = dict.fromkeys(scenario.robots, Route(waypoints, "given", "points"))
    for note in dict.fromkeys(note for item in routes.values() for note in item.warnings):
        logging.getLogger("robo_sim").warning(note)
    return Mission(scenario, routes).run(lambda: controller)


def read_routes(scenario: Scenario) -> dict[str, Route]:
    """Read one lap of each robot's route."""
    return {name: load_route(parameters) for name, parameters in scenario.robots.items()}


@dataclass(frozen=True)
class Mission:
    """A scenario whose robots drive these routes, `laps` times."""

    scenario: Scenario
    routes: Routes
    max_steps: int = MAX_STEPS

    def __post_init__(self) -> None:
        for name, parameters in self.scenario.robots.items():
            steps_per_period(parameters, "control_rate")
            check_route_size(self.routes[name].waypoints, parameters.laps)
            self._check_duration(name)
        longest = self.max_steps / self.scenario.parameters.physics_rate
        if any((item.within or 0.0) > longest for item in self.scenario.expectations):
            raise InputError(f"within is past the limit of {longest:,g} s")
        self.scenario.require_judgeable(has_ros=True)

    def waypoints(self, robot: str) -> list[Waypoint]:
        """Return the robot's waypoints over all laps."""
        laps = self.scenario.robots[robot].laps
        return [] if self.is_parked(robot) else self.routes[robot].waypoints * laps

    def is_parked(self, robot: str) -> bool:
        """Whether the robot drives no route, as one without autostart in a scenario."""
        parameters = self.scenario.robots[robot]
        return bool(parameters.scenario_file) and not parameters.autostart

    def deadline(self, robot: str) -> float:
        """Return the time at which to stop a user's controller that has no `within`."""
        length, waiting = self._length_and_waiting(robot)
        speed = self.scenario.robots[robot].max_linear_speed
        return max(_MIN_DEADLINE, math.ceil(_DEADLINE_FACTOR * length / speed + waiting))

    def run(
        self,
        new_controller: ControllerFactory,
        record: Record = Record.MISSION,
        *,
        for_page: bool = False,
        on_reading: Callable[[Snapshot], None] | None = None,
    ) -> MissionResult:
        """Simulate and record the mission; `for_page`, with its scans and covariances too.

        `on_reading` gets a snapshot of each reading, with all of that. A bag is written from them
        as they come, since they would fill the memory.
        """
        self.scenario.require_judgeable(has_ros=False)
        is_detailed = for_page or bool(on_reading)
        simulation = Simulation(self.scenario, record, with_covariance=is_detailed)
        if is_detailed and has_lidar(self.scenario.parameters):
            simulation.enable_lidars(self.scenario.robots)

        def on_period() -> None:
            assert on_reading
            snapshot = simulation.snapshot()
            for name, state in snapshot.robots.items():
                state.twist = simulation.robots[name].body.twist
            on_reading(snapshot)

        self.drive(simulation, new_controller, on_period if on_reading else None)
        return conclude_mission(simulation)

    def drive(
        self,
        simulation: Simulation,
        new_controller: ControllerFactory,
        on_period: Callable[[], None] | None = None,
    ) -> None:
        """Give each robot a follower, and run until the verdict. Raise past `max_steps`."""
        followers = Followers(self, simulation, {n: new_controller() for n in self.scenario.robots})
        simulation.read_sensors()
        judge = simulation.judge
        can_end = bool(judge.goals or judge.deadlines or self.scenario.events)  # before any route
        while simulation.clock.steps <= self.max_steps:
            can_end |= followers.update()
            simulation.observe()
            if on_period:
                on_period()
            if can_end and simulation.update_verdict() is not None:
                return
            simulation.step()
        raise InputError(f"the mission runs past the limit of {self.max_steps:,} physics steps")

    def _length_and_waiting(self, robot: str) -> tuple[float, float]:
        """Return the route's meters from initial_pose, and its seconds of waiting."""
        waypoints = self.waypoints(robot)
        points = [Waypoint(*self.scenario.robots[robot].initial_pose), *waypoints]
        length = sum(itertools.starmap(distance_between, itertools.pairwise(points)))
        return length, sum(map(wait_time, waypoints))

    def _check_duration(self, robot: str) -> None:
        """Refuse at once a route that can't be driven within `max_steps`."""
        parameters, (length, waiting) = self.scenario.robots[robot], self._length_and_waiting(robot)
        speed = parameters.max_linear_speed
        if (length / speed + waiting) * parameters.physics_rate > self.max_steps:
            raise InputError(
                f"the route is {length:,.0f} m long from initial_pose, which at {speed:g} m/s and "
                f"with {waiting:,.0f} s of waiting is past the limit of {self.max_steps:,} "
                "physics steps"
            )


class Followers:
    """Drives some of a mission's robots on their own odometry, by a user's controller or ours."""

    def __init__(
        self, mission: Mission, simulation: Simulation, controllers: Mapping[str, Controller | None]
    ) -> None:
        self._mission, self._simulation = mission, simulation
        custom = [name for name, controller in controllers.items() if controller is not None]
        # A controller that is never called would pass for one that drives well.
        unparked = custom[:1] if all(map(mission.is_parked, custom)) else []
        self._robots = []
        for name, controller in controllers.items():
            onboard, parameters = simulation.onboard[name], mission.scenario.robots[name]
            if controller is not None and (name in unparked or not mission.is_parked(name)):
                onboard.follower = self._custom_follower(name, controller)
            else:
                onboard.follower = RouteFollower(mission.waypoints(name), parameters)
                onboard.follower.progress.finished = mission.is_parked(name)
            record = simulation.recording.robots[name]
            self._robots.append((onboard, onboard.follower.progress, record))

    def update(self) -> bool:
        """Let each answer the latest reading. Record the routes that have ended; True if any."""
        has_ended = False
        for onboard, progress, record in self._robots:
            onboard.run_controller()
            if progress.finished and onboard.has_reading:
                record.first_missed, has_ended = progress.first_missed, True
        return has_ended

    def _custom_follower(self, name: str, controller: Controller) -> CustomFollower:
        """Make a follower that `expect` judges as it would a node, unless the route is the task."""
        mission, judge = self._mission, self._simulation.judge
        parameters, expected = mission.scenario.robots[name], mission.scenario.expected_of(name)
        goals = [item.reach for item in expected if item.reach]
        has_route = parameters.route or parameters.waypoints
        route = mission.routes[name].waypoints * parameters.laps
        route = mission.waypoints(name) or (route if has_route or not goals else goals)
        follower = CustomFollower(route, parameters, controller)
        if goals or (expected and not has_route):
            follower.stuck_timeout, judge.deadlines[name] = math.inf, mission.deadline(name)
            follower.must_continue = lambda: bool(judge.next_goal(name))
        self._simulation.enable_lidars([name] if follower.wants_scans else [])
        return follower


def conclude_mission(simulation: Simulation) -> MissionResult:
    """End the run and return its result. A route still under way is missed, unless by a goal."""
    judge = simulation.judge
    for name, record in simulation.recording.robots.items():
        # A route that `reach` or `within` has cut short is no failure.
        if not (record.progress.driving and (judge.goals or judge.has_route_ended(name))):
            record.first_missed = record.progress.first_missed
    simulation.verdict = judge.verdict()
    return MissionResult(simulation.finish_recording(), simulation.verdict)
