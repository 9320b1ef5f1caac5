"""What all episodes share, and the draw of each one's start, goal, seed and parameters."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Waypoint, distance_between
from robo_sim.core.parameters import Parameters, Sources, changed, layered
from robo_sim.files.parameter_files import read_defaults
from robo_sim.files.parameter_stack import SEED_SPACING
from robo_sim.files.routes import load_route
from robo_sim.learning.randomizing import Ranges, refuse_controller_setting
from robo_sim.learning.starts_and_goals import StartGoalSampler
from robo_sim.simulation.mission import Mission, read_routes
from robo_sim.simulation.resolve import resolve
from robo_sim.simulation.scenario import Expectation, Scenario
from robo_sim.simulation.simulation import Simulation

STEP_RATE = 10.0  # Hz, unless control_rate is given
TIME_LIMIT = 60.0  # s, unless the scenario has a `within`
_START_AND_GOALS = ("initial_pose", "waypoints", "route")


class Task:
    """The scenario's first robot learns. The others drive their `routes`."""

    def __init__(self, name: str | Path | None, randomize: Any, values: Mapping[str, Any]) -> None:
        values = {**values, "scenario_file": str(name)} if name else dict(values)
        fixed = {key: values.pop(key) for key in _START_AND_GOALS if key in values}
        defaults = {"control_rate": STEP_RATE, "map": "" if values.get("scenario_file") else "room"}
        scenario = resolve(Sources({**read_defaults(), **defaults}, given=[values]))
        self._robot, *others = scenario.robots
        for key in () if others else values:
            refuse_controller_setting(key)
        mission = Mission(scenario, read_routes(scenario))
        self.routes = {other: mission.waypoints(other) for other in others}

        # These replace the scenario's route, also where they are empty.
        own = changed(scenario.parameters, layered({"waypoints": (), "route": ""}, fixed))
        self.parameters, self._ranges = own, Ranges(randomize, own)
        self.scenario = replace(
            scenario, robots={**scenario.robots, self._robot: own}, start_locations={}
        )
        self._start = Waypoint(*own.initial_pose) if "initial_pose" in fixed else None
        self._goals = load_route(own).waypoints if own.waypoints or own.route else []
        self._expected = _expectation_of(self._robot, scenario)
        self._sampler = StartGoalSampler(
            self.scenario, scenario.scene, self.routes, self._ranges.extremes, self._expected
        )
        self._check_that_every_episode_can_start()

    def draw(
        self, random: np.random.Generator, start: Waypoint | None, goal: Waypoint | None
    ) -> tuple[Scenario, dict[str, Any]]:
        """An episode, whose one expectation holds its goal; and the parameters that were drawn."""
        start = start or self._start
        if not goal and self._goals:
            goals = self._goals_away_from(start) if start else self._goals
            goal = goals[random.integers(len(goals))]
        start, goal = self._sampler.draw(random, start, goal)
        yaw = random.uniform(-math.pi, math.pi) if start.yaw is None else start.yaw
        seed = int(random.integers(SEED_SPACING))
        drawn = {**self._ranges.draw(random), "seed": seed, "initial_pose": (start.x, start.y, yaw)}
        others = self.scenario.with_seed(seed).robots if self.routes else {}
        robots = {**others, self._robot: self._ranges.applied(drawn)}
        expected = self._expected._replace(reach=Waypoint(goal.x, goal.y))
        return replace(self.scenario, robots=robots, expectations=(expected,)), drawn

    def _goals_away_from(self, start: Waypoint) -> list[Waypoint]:
        """A round trip's last waypoint would be a success without driving."""
        tolerance = self._expected.tolerance
        if goals := [goal for goal in self._goals if distance_between(start, goal) > tolerance]:
            return goals
        raise InputError(f"every goal is within the tolerance of {tolerance:g} m of the start")

    def _check_that_every_episode_can_start(self) -> None:
        """Otherwise training would fail half way."""
        for parameters in self._ranges.extremes:
            _check_timeout(parameters)
            if self._start:  # a world refuses a start inside something
                robots = {**self.scenario.robots, self._robot: parameters}
                Simulation(replace(self.scenario, robots=robots))
        for goal in () if self._start else dict.fromkeys(self._goals):
            self._sampler.other_ends(goal)


def _check_timeout(parameters: Parameters) -> None:
    if 0.0 < parameters.cmd_vel_timeout < 1.0 / parameters.control_rate:
        raise InputError(
            f"a step lasts {1.0 / parameters.control_rate:g} s, but cmd_vel_timeout would stop the "
            f"robot after {parameters.cmd_vel_timeout:g} s: raise it or control_rate"
        )


def _expectation_of(robot: str, scenario: Scenario) -> Expectation:
    """The tolerance and the time limit of the robot's first `reach`, or else its first `within`."""
    own = [item for item in scenario.expectations if item.robot == robot]
    entries = [item for item in own if item.reach] or [item for item in own if item.within]
    first = entries[0] if entries else Expectation(robot)
    return Expectation(robot, tolerance=first.tolerance, within=first.within or TIME_LIMIT)
