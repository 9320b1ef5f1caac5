"""Parameters that are drawn anew for each episode, uniformly between a low and a high value."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import in_order, shown
from robo_sim.core.parameters import CONTROLLER, RULES, Parameters, changed, layered, unknown_name
from robo_sim.files.parameter_stack import SHARED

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
