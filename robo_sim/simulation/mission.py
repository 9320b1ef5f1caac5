"""A whole mission without ROS: a Simulation in which a controller drives each robot's route."""

import itertools
import logging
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

    def waypoints(self, robot: str) -> list[Waypoint]:
        """Return the robot's waypoints over all laps."""
        laps = self.scenario.robots[robot].laps
        return [] if self.is_parked(robot) else self.routes[robot].waypoints * laps

    def is_parked(self, robot: str) -> bool:
        """Whether the robot drives no route, as one without autostart in a scenario."""
        parameters = self.scenario.robots[robot]
        return bool(parameters.scenario_file) and not parameters.autostart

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
        robots = []
        for name, parameters in self.scenario.robots.items():
            onboard, waypoints = simulation.onboard[name], self.waypoints(name)
            if (controller := new_controller()) is None:
                onboard.follower = RouteFollower(waypoints, parameters)
            else:
                onboard.follower = CustomFollower(waypoints, parameters, controller)
                simulation.enable_lidars([name] if onboard.follower.wants_scans else [])
            onboard.follower.progress.finished = self.is_parked(name)
            robots.append((onboard, onboard.follower.progress, simulation.recording.robots[name]))
        simulation.read_sensors()
        can_end = bool(simulation.judge.goals or self.scenario.events)  # before any route has
        while simulation.clock.steps <= self.max_steps:
            for onboard, progress, record in robots:
                onboard.run_controller()
                if progress.finished and onboard.sensor_data.reading:
                    record.first_missed = progress.first_missed
                    can_end = True
            simulation.observe()
            if on_period:
                on_period()
            if can_end and simulation.update_verdict():
                return
            simulation.step()
        raise InputError(f"the mission runs past the limit of {self.max_steps:,} physics steps")

    def _check_duration(self, robot: str) -> None:
        """Refuse at once a route that can't be driven within `max_steps`."""
        parameters, waypoints = self.scenario.robots[robot], self.waypoints(robot)
        points = [Waypoint(*parameters.initial_pose), *waypoints]
        length = sum(itertools.starmap(distance_between, itertools.pairwise(points)))
        speed, waiting = parameters.max_linear_speed, sum(map(wait_time, waypoints))
        if (length / speed + waiting) * parameters.physics_rate > self.max_steps:
            raise InputError(
                f"the route is {length:,.0f} m long from initial_pose, which at {speed:g} m/s and "
                f"with {waiting:,.0f} s of waiting is past the limit of {self.max_steps:,} "
                "physics steps"
            )


def conclude_mission(simulation: Simulation) -> MissionResult:
    """End the run and return its result. A route still under way is missed, unless by a goal."""
    judge = simulation.judge
    for name, record in simulation.recording.robots.items():
        # A route that `reach` or `within` has cut short is no failure.
        if not (record.progress.driving and (judge.goals or judge.has_route_ended(name))):
            record.first_missed = record.progress.first_missed
    simulation.verdict = judge.verdict()
    return MissionResult(simulation.finish_recording(), simulation.verdict)
