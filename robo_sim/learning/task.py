"""What all episodes share, and the draw of each one's start, goal, seed and parameters."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Waypoint, distance_between
from robo_sim.core.parameter_rules import in_order, shown
from robo_sim.core.parameters import (
    CONTROLLER,
    RULES,
    Parameters,
    Sources,
    changed,
    layered,
    unknown_name,
)
from robo_sim.files.parameter_files import read_defaults
from robo_sim.files.parameter_stack import SEED_SPACING, SHARED
from robo_sim.files.routes import load_route
from robo_sim.learning.sampling import StartGoalSampler
from robo_sim.simulation.mission import Mission, read_routes
from robo_sim.simulation.resolve import resolve
from robo_sim.simulation.scenario import Expectation, Scenario
from robo_sim.simulation.simulation import Simulation

_DRAWN_ANYWAY = ("seed", "initial_pose", "waypoints")
_OF_THE_WORLD = (*SHARED, "scan_height")  # the height decides which of a world's models count
_OF_THE_POLICY_TOO = ("max_linear_speed", "max_angular_speed", "route_columns")
_INSTEAD = {
    "goal_tolerance": "give the scenario's expect a tolerance",
    "max_linear_acceleration": "set max_wheel_acceleration",
    "max_angular_acceleration": "set max_wheel_acceleration",
}
_JUST_ABOVE_LOW = 1e-9  # of a range; slip_length may be 0, but not just above


class Ranges:
    """They override the robot's `parameters`. A bad range is refused now, and not in training."""

    def __init__(self, ranges: Any, parameters: Parameters) -> None:
        if not isinstance(ranges, Mapping):
            raise InputError(f"randomize is {shown(ranges)}, but must map names to (low, high)")
        self._parameters = parameters
        # Sorted, so that a seed draws the same in whatever order they were typed.
        self._ranges = {name: _range_of(name, ranges[name]) for name in sorted(ranges, key=str)}
        self.extremes = [self.applied(self._at(dict.fromkeys(ranges, end))) for end in (0.0, 1.0)]
        self._check_combinations()

    def draw(self, random: np.random.Generator) -> dict[str, Any]:
        """One value for each."""
        shapes = {name: np.shape(low) for name, (low, _) in self._ranges.items()}
        return self._at({name: random.random(shape) for name, shape in shapes.items()})

    def applied(self, values: Mapping[str, Any]) -> Parameters:
        """The robot's parameters with these values."""
        try:
            return changed(self._parameters, layered(values))
        except InputError as error:
            raise InputError(f"randomize: {error}") from None

    def _check_combinations(self) -> None:
        """One parameter may limit another, so try each at one end with the rest at the other."""
        for name in self._ranges:
            for own, others in ((_JUST_ABOVE_LOW, 1.0), (1.0, 0.0)):
                self.applied(self._at(dict.fromkeys(self._ranges, others) | {name: own}))

    def _at(self, shares: Mapping[str, Any]) -> dict[str, Any]:
        """A share is 0 at the low end of its range, and 1 at the high end."""
        values = {}
        for name, (low, high) in self._ranges.items():
            if isinstance(low, int):
                values[name] = min(low + int(shares[name] * (high - low + 1)), high)
            else:
                value = np.minimum(low + shares[name] * np.subtract(high, low), high).tolist()
                values[name] = tuple(value) if isinstance(low, tuple) else value
        return values


def refuse_controller_setting(name: str) -> None:
    """The policy takes the built-in controller's place, so its settings would do nothing."""
    if name in RULES and RULES[name].nodes == CONTROLLER and name not in _OF_THE_POLICY_TOO:
        advice = f": {_INSTEAD[name]}" if name in _INSTEAD else ""
        raise InputError(f"{name} is a setting of the controller that the policy replaces{advice}")


def _range_of(name: Any, ends: Any) -> tuple[Any, Any]:
    if name not in RULES:
        raise InputError(f"randomize: {unknown_name(str(name))}")
    rule = RULES[name]
    if name in _DRAWN_ANYWAY:
        raise InputError(f"randomize: leave {name} out, since each episode draws its own")
    if type(rule.default) not in (int, float) and name != "scan_pose":
        raise InputError(f"randomize: {name} can't be drawn, since it is not a number")
    if name in _OF_THE_WORLD:
        raise InputError(f"randomize: {name} can't be drawn, since all episodes share it")
    refuse_controller_setting(name)
    try:
        low, high = in_order(ends)
    except (TypeError, ValueError):
        raise InputError(f"randomize: {name} is {shown(ends)}, but must be (low, high)") from None
    low, high = (rule.check(f"randomize: {name}", end) for end in (low, high))
    if np.any(np.greater(low, high)):
        raise InputError(f"randomize: {name} is {shown(ends)}, but low must not be above high")
    if rule.signed and low < 0.0 < high:
        raise InputError(f"randomize: {name} is {shown(ends)}, but can't pass through 0")
    return low, high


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
