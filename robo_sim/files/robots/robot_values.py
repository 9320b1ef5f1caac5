"""Values of robo_sim's parameters, as they are gathered from a robot's own files."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.parameters import RULES, Parameters, changed

SCALES = ("left_wheel_scale", "right_wheel_scale", "separation_scale")  # in WheelGeometry's order
_DECIMALS = 6  # a micrometre; the rest is the rounding of a chain of frames


class RobotFile(NamedTuple):
    """Checked values by their parameters' names, and lines for the user about what is amiss."""

    values: dict[str, Any]
    notes: list[str]


class Gathered:
    """One unusable value becomes a note, and doesn't cost the others. `source` heads each note."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.values: dict[str, Any] = {}
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        """On one line, whatever the names in it hold."""
        self.notes.append(one_line(f"{self.source}: {text}"))

    def add(self, **values: Any) -> None:
        """None stands for a value that the file doesn't give. A later value replaces an earlier."""
        given = {name: value for name, value in values.items() if value is not None}
        try:
            changed(Parameters(), self.values | given)
        except InputError as error:
            if len(given) == 1:
                self.note(f"{error}; it is left out")
            else:
                for name, value in given.items():
                    self.add(**{name: value})
        else:
            self.values |= {name: RULES[name].check(name, value) for name, value in given.items()}

    def add_limits(self, limits: Mapping[str, float | None]) -> None:
        """A drive's limits, by the names of the four max_linear_* and max_angular_* parameters.

        A drive limits speed and turn rate each by itself, so its wheels can do both at once.
        """
        self.add(**limits)
        for ours, its in (("speed", "velocity"), ("acceleration", "acceleration")):
            pair = [limits.get(f"max_{motion}_{ours}") or 0.0 for motion in ("linear", "angular")]
            self.add(**{f"cmd_vel_max_{its}": pair if any(pair) else None})
        robot = changed(Parameters(), self.values)
        if speed := robot.cmd_vel_max_velocity[0]:
            turning = 0.5 * robot.wheel_separation * robot.motor_turn_gain * robot.max_angular_speed
            self.add(max_wheel_speed=rounded(speed + turning))

    def result(self) -> RobotFile:
        """With each note once."""
        return RobotFile(self.values, list(dict.fromkeys(self.notes)))


def true_scales(true: WheelGeometry, nominal: Mapping[str, Any]) -> dict[str, float]:
    """The *_scale parameters that give a robot of these nominal sizes these true ones."""
    radius, track = nominal.get("wheel_radius"), nominal.get("wheel_separation")
    # A skid-steer turns as if its track were wider than it is, which a drive's value allows for.
    is_effective = nominal.get("left_wheel_names") and (track or 0.0) > true.track
    sizes = zip(SCALES, true, (radius, radius, None if is_effective else track), strict=True)
    return {name: round(size / stated, 4) for name, size, stated in sizes if size and stated}


def one_line(text: str) -> str:
    """With a space for each line break or control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def rounded(value: float) -> float:
    """For a worked-out size or angle. Adding zero turns -0.0 into 0.0."""
    return round(float(value), _DECIMALS) + 0.0


def limit_of(value: float | None) -> float | None:
    """Files write 0, NaN, infinity or a negative number for no limit."""
    return value if value and 0.0 < value < math.inf else None
