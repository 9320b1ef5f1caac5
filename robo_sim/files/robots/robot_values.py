"""Values of robo_sim's parameters, as they are gathered from a robot's own files."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES, Parameters, changed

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

    def add_limits(self, limits: Mapping[str, float | None], track: float) -> None:
        """A drive's limits on the body, which also bound the simulated wheels.

        They are by the names of the four max_linear_* and max_angular_* parameters.
        """
        self.add(**limits)
        for amount in ("speed", "acceleration"):
            if linear := limits.get(f"max_linear_{amount}"):
                on_the_spot = 0.5 * track * (limits.get(f"max_angular_{amount}") or 0.0)
                self.add(**{f"max_wheel_{amount}": rounded(max(linear, on_the_spot))})

    def result(self) -> RobotFile:
        """With each note once."""
        return RobotFile(self.values, list(dict.fromkeys(self.notes)))


def one_line(text: str) -> str:
    """With a space for each line break or control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def rounded(value: float) -> float:
    """For a worked-out size or angle. Adding zero turns -0.0 into 0.0."""
    return round(float(value), _DECIMALS) + 0.0


def limit_of(value: float | None) -> float | None:
    """Files write 0, NaN, infinity or a negative number for no limit."""
    return value if value and 0.0 < value < math.inf else None
