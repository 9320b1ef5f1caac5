"""The navigation task, and domain randomization: each episode's start, goal and parameters."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Waypoint, distance_between
from robo_sim.core.parameter_rules import abbreviate, require_sequence
from robo_sim.core.parameters import (
    CONTROLLER,
    RULES,
    Parameters,
    Sources,
    describe_unknown_parameter,
    merge_layers,
    override_parameters,
)
from robo_sim.files.parameter_files import read_defaults
from robo_sim.files.parameter_stack import SEED_SPACING, SHARED
from robo_sim.files.routes import load_route
from robo_sim.learning.sampling import StartGoalSampler
from robo_sim.simulation.mission import Mission, read_routes
from robo_sim.simulation.resolve import resolve
from robo_sim.simulation.scenario import Expectation, Scenario
from robo_sim.simulation.simulation import Simulation

STEP_RATE = 10.0  # Hz, unless control_rate is given
TIME_LIMIT = 60.0  # s, unless the scenario has a `within`
_ENDPOINT_PARAMETERS = ("initial_pose", "waypoints", "route")
_ALWAYS_SAMPLED = ("seed", "initial_pose", "waypoints")
_WORLD_PARAMETERS = (*SHARED, "scan_height")  # the height decides which of a world's models count
_USED_BY_POLICY = ("max_linear_speed", "max_angular_speed", "route_columns")
_ALTERNATIVES = {
    "goal_tolerance": "give the scenario's expect a tolerance",
    "max_linear_acceleration": "set max_wheel_acceleration",
    "max_angular_acceleration": "set max_wheel_acceleration",
}
_JUST_ABOVE_LOW = 1e-9  # of a range; slip_length may be 0, but not just above


class Task:
    """What all episodes share. The scenario's first robot learns; the others drive `routes`."""

    def __init__(self, name: str | Path | None, randomize: Any, values: Mapping[str, Any]) -> None:
        values = {**values, "scenario_file": str(name)} if name else dict(values)
        fixed = {key: values.pop(key) for key in list(values) if key in _ENDPOINT_PARAMETERS}
        defaults = {"control_rate": STEP_RATE, "map": "" if values.get("scenario_file") else "room"}
        scenario = resolve(Sources({**read_defaults(), **defaults}, given=[values]))
        scenario.require_judgeable(has_ros=False)
        self._robot, *others = scenario.robots
        for key in () if others else values:
            _reject_controller_setting(key)
        mission = Mission(scenario, read_routes(scenario))
        self.routes = {other: mission.waypoints(other) for other in others}

        # These replace the scenario's route, also where they are empty.
        own = override_parameters(
            scenario.parameters, merge_layers({"waypoints": (), "route": ""}, fixed)
        )
        self._ranges = ParameterRanges(randomize, own)
        robots = {**scenario.robots, self._robot: own}
        self.scenario = replace(scenario, robots=robots, start_locations={})
        self._start = Waypoint(*own.initial_pose) if "initial_pose" in fixed else None
        self._goals = load_route(own).waypoints if own.waypoints or own.route else []
        # The tolerance and time limit are those of the first `reach`, or else the first `within`.
        entries = scenario.expected_of(self._robot)
        self._limits = tuple(item._replace(reach=None, within=None) for item in entries)
        entries = [item for item in entries if item.reach] or [e for e in entries if e.within]
        first = entries[0] if entries else Expectation(self._robot)
        self._expected = Expectation(self._robot, None, first.tolerance, first.within or TIME_LIMIT)
        extremes = self._ranges.extremes
        self._sampler = StartGoalSampler(self.scenario, self.routes, extremes, self._expected)
        self._check_that_every_episode_can_start()

    def sample(
        self, rng: np.random.Generator, start: Waypoint | None, goal: Waypoint | None
    ) -> tuple[Scenario, dict[str, Any]]:
        """Return an episode's scenario, whose first expectation is its goal, and what was drawn."""
        start = start or self._start
        if not goal and self._goals:
            goals = self._goals_away_from(start) if start else self._goals
            goal = goals[rng.integers(len(goals))]
        start, goal = self._sampler.sample(rng, start, goal)
        yaw = rng.uniform(-math.pi, math.pi) if start.yaw is None else start.yaw
        seed = int(rng.integers(SEED_SPACING))
        sampled = self._ranges.sample(rng) | {"seed": seed, "initial_pose": (start.x, start.y, yaw)}
        others = self.scenario.with_seed(seed).robots if self.routes else {}
        robots = {**others, self._robot: self._ranges.apply(sampled)}
        expected = self._expected._replace(reach=Waypoint(goal.x, goal.y))
        expectations = (expected, *self._limits)
        return replace(self.scenario, robots=robots, expectations=expectations), sampled

    def _goals_away_from(self, start: Waypoint) -> list[Waypoint]:
        """Leave out goals at the start, such as a round trip's last: they need no driving."""
        tolerance = self._expected.tolerance
        if goals := [goal for goal in self._goals if distance_between(start, goal) > tolerance]:
            return goals
        raise InputError(f"every goal is within the tolerance of {tolerance:g} m of the start")

    def _check_that_every_episode_can_start(self) -> None:
        for parameters in self._ranges.extremes:
            timeout, period = parameters.cmd_vel_timeout, 1.0 / parameters.control_rate
            if 0.0 < timeout < period:
                raise InputError(
                    f"a step lasts {period:g} s, but cmd_vel_timeout would stop the robot after "
                    f"{timeout:g} s: raise it or control_rate"
                )
            if self._start:  # a Simulation refuses a start inside an obstacle
                robots = {**self.scenario.robots, self._robot: parameters}
                Simulation(replace(self.scenario, robots=robots))
        for goal in () if self._start else dict.fromkeys(self._goals):
            self._sampler.reachable_endpoints(goal)


class ParameterRanges:
    """Uniform ranges that override `parameters`. A bad one is refused here, not in training."""

    def __init__(self, ranges: Any, parameters: Parameters) -> None:
        if not isinstance(ranges, Mapping):
            raise InputError(
                f"randomize is {abbreviate(ranges)}, but must map names to (low, high)"
            )
        self._parameters = parameters
        # Sorted, so that a seed draws the same in whatever order they were typed.
        self._ranges = {name: _parse_range(name, ranges[name]) for name in sorted(ranges, key=str)}
        ends = (self._interpolate(dict.fromkeys(ranges, end)) for end in (0.0, 1.0))
        self.extremes = list(map(self.apply, ends))
        # One parameter may limit another, so try each at one end with the rest at the other.
        for name in self._ranges:
            for own, others in ((_JUST_ABOVE_LOW, 1.0), (1.0, 0.0)):
                self.apply(self._interpolate(dict.fromkeys(self._ranges, others) | {name: own}))

    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        shapes = {name: np.shape(low) for name, (low, _) in self._ranges.items()}
        return self._interpolate({name: rng.random(shape) for name, shape in shapes.items()})

    def apply(self, values: Mapping[str, Any]) -> Parameters:
        """Return the base parameters with these values overriding them, validated."""
        try:
            return override_parameters(self._parameters, merge_layers(values))
        except InputError as error:
            raise InputError(f"randomize: {error}") from None

    def _interpolate(self, fractions: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values at these fractions of their ranges, from 0 (low) to 1 (high)."""
        values = {}
        for name, (low, high) in self._ranges.items():
            if isinstance(low, int):
                values[name] = min(low + int(fractions[name] * (high - low + 1)), high)
            else:
                value = np.minimum(low + fractions[name] * np.subtract(high, low), high).tolist()
                values[name] = tuple(value) if isinstance(low, tuple) else value
        return values


def _reject_controller_setting(name: str) -> None:
    """Refuse a setting of the built-in controller, which would have no effect on a policy."""
    if name in RULES and RULES[name].nodes == CONTROLLER and name not in _USED_BY_POLICY:
        advice = f": {_ALTERNATIVES[name]}" if name in _ALTERNATIVES else ""
        raise InputError(f"{name} is a setting of the controller that the policy replaces{advice}")


def _parse_range(name: Any, ends: Any) -> tuple[Any, Any]:
    """Validate that a parameter may be randomized, and return its low and high ends."""
    if name not in RULES:
        raise InputError(f"randomize: {describe_unknown_parameter(str(name))}")
    rule = RULES[name]
    if name in _ALWAYS_SAMPLED:
        raise InputError(f"randomize: leave {name} out, since each episode draws its own")
    if type(rule.default) not in (int, float) and name != "scan_pose":
        raise InputError(f"randomize: {name} can't be drawn, since it is not a number")
    if name in _WORLD_PARAMETERS:
        raise InputError(f"randomize: {name} can't be drawn, since all episodes share it")
    _reject_controller_setting(name)
    try:
        low, high = require_sequence(ends)
    except (TypeError, ValueError):
        raise InputError(
            f"randomize: {name} is {abbreviate(ends)}, but must be (low, high)"
        ) from None
    low, high = (rule.check(f"randomize: {name}", end) for end in (low, high))
    if np.any(np.greater(low, high)):
        raise InputError(f"randomize: {name} is {abbreviate(ends)}, but low must not be above high")
    if rule.signed and low < 0.0 < high:
        raise InputError(f"randomize: {name} is {abbreviate(ends)}, but can't pass through 0")
    return low, high
