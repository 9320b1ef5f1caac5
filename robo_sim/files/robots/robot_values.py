"""Collects and checks the values of robo_sim's parameters that a robot's own files give."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from robo_sim.core.errors import InputError, one_line
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.parameters import RULES, Parameters, override_parameters

# In WheelGeometry's order.
SCALE_PARAMETERS = ("left_wheel_scale", "right_wheel_scale", "separation_scale")


class ImportedParameters(NamedTuple):
    """The checked values that a file gives, by parameter name, and its warnings for the user."""

    values: dict[str, Any]
    warnings: list[str]


class ParameterCollector:
    """Collects parameter values from one source. An invalid one becomes a warning."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.values: dict[str, Any] = {}
        self.warnings: list[str] = []

    def warn(self, text: str) -> None:
        """Add a warning, as one line that starts with the source's name."""
        self.warnings.append(one_line(f"{self.source}: {text}"))

    def add(self, **values: Any) -> None:
        """Validate and set values. None is skipped; an invalid one only gets a warning."""
        given = {name: value for name, value in values.items() if value is not None}
        try:
            override_parameters(Parameters(), self.values | given)
        except InputError as error:
            if len(given) == 1:
                self.warn(f"{error}; it is left out")
            else:
                for name, value in given.items():
                    self.add(**{name: value})
        else:
            self.values |= {name: RULES[name].check(name, value) for name, value in given.items()}

    def add_limits(self, limits: Mapping[str, float | None]) -> None:
        """Add a drive's max_linear_* and max_angular_* limits, and the limits that follow.

        A drive limits speed and turn rate separately, so its wheels must manage both at once.
        """
        self.add(**limits)
        for quantity, suffix in (("speed", "velocity"), ("acceleration", "acceleration")):
            pair = [limits.get(f"max_{axis}_{quantity}") or 0.0 for axis in ("linear", "angular")]
            self.add(**{f"cmd_vel_max_{suffix}": pair if any(pair) else None})
        robot = override_parameters(Parameters(), self.values)
        if speed := robot.cmd_vel_max_velocity[0]:
            lever = 0.5 * robot.wheel_separation * robot.motor_turn_gain
            self.add(max_wheel_speed=round_measurement(speed + lever * robot.max_angular_speed))

    def result(self) -> ImportedParameters:
        return ImportedParameters(self.values, list(dict.fromkeys(self.warnings)))


def scale_parameters(true: WheelGeometry, nominal: Mapping[str, Any]) -> dict[str, float]:
    """The *_scale parameters that turn the nominal wheel radii and track into these true ones."""
    radius, track = nominal.get("wheel_radius"), nominal.get("wheel_separation")
    # A skid-steer turns as if its track were wider than it is, which a drive's value allows for.
    is_effective = nominal.get("left_wheel_names") and (track or 0.0) > true.track
    nominal_geometry = (radius, radius, None if is_effective else track)
    rows = zip(SCALE_PARAMETERS, true, nominal_geometry, strict=True)
    return {name: round(size / base, 4) for name, size, base in rows if size and base}


def round_measurement(value: float) -> float:
    """Round a computed length or angle to six decimals, which drops the error of transforms."""
    return round(float(value), 6) + 0.0


def positive_limit(value: float | None) -> float | None:
    """A limit's value, or None for 0, NaN, infinity or a negative number, which mean no limit."""
    return value if value and 0.0 < value < math.inf else None
