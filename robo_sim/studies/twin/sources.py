"""Who says what about a robot, who wins, and where they disagree."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import shown
from robo_sim.core.parameters import RULES, Parameters, changed, layered
from robo_sim.files.robots.robot_values import SCALES

_SAME_STATED = 0.005  # relative; files round their numbers differently
_SAME_MEASURED = 0.05  # relative; a measurement never hits the stated value
_SAME_SCATTER = 0.3  # relative; a minute's drive tells noise and slip no better
_SCATTERS = ("noise", "bias", "slip", "variance", "dropout")
_SIDES = ("left", "right")
_SAME_PLACE = 0.001  # m or rad, in a pose or an outline


class Finding(NamedTuple):
    """A measured value, and what it was measured by."""

    value: Any
    how: str


class Claim(NamedTuple):
    """A value and its source."""

    value: Any
    source: str
    is_measured: bool = False


class Sources:
    """Claims in rising order of precedence: the last about a parameter holds."""

    def __init__(self) -> None:
        self._claims: dict[str, list[Claim]] = {}
        self.values: dict[str, Any] = {}
        self.left_out: list[str] = []  # why, for each measurement that no parameter can hold

    def state(self, source: str, values: Mapping[str, Any]) -> None:
        """What a file or an option says."""
        self._add({name: Claim(value, source) for name, value in values.items()})

    def measure(self, bags: str, findings: Mapping[str, Finding]) -> None:
        """What these bags show."""
        for name, (value, how) in findings.items():
            try:
                self._add({name: Claim(value, f"{bags}: {how}", is_measured=True)})
            except InputError as error:
                self.left_out.append(f"{bags}: by {how}, {error}; it is left out")

    def _add(self, claims: Mapping[str, Claim]) -> None:
        values = {name: RULES[name].check(name, claim.value) for name, claim in claims.items()}
        # A list of joints would replace the single joint that a later source names.
        lists = {f"{side}_wheel_names": () for side in _SIDES if f"{side}_wheel_joint" in values}
        merged = layered(self.values, lists, values)
        for name, value in merged.items():
            if name in claims:
                self._claims.setdefault(name, []).append(claims[name]._replace(value=value))
            elif value != self.values.get(name, value):  # as when a footprint replaces a radius
                replacing = next(iter(claims.values()))
                self._claims[name].append(replacing._replace(value=value))
        self.values = {name: merged[name] for name in RULES if name in self._claims}

    def __len__(self) -> int:
        return sum(map(len, self._claims.values()))

    def source_of(self, name: str) -> str:
        """Of the value that holds."""
        return self._claims[name][-1].source

    def parameters(self) -> Parameters:
        """The robot so far."""
        try:
            return changed(Parameters(), self.values)
        except InputError as error:
            named = [name for name in self.values if name in str(error).replace(",", " ").split()]
            origins = "; ".join(f"{name} is from {self.source_of(name)}" for name in named)
            raise InputError(f"{error} ({origins})" if origins else str(error)) from None

    def disagreements(self) -> list[str]:
        """One line for each parameter."""
        lines = []
        for name in self.values:
            *others, winner = self._claims[name]
            losers = [
                f"{as_text(claim.value)} ({claim.source})"
                for claim in reversed(others)
                if _differ(name, claim, winner)
            ]
            # A scale is relative to its own source's size, so two stated ones don't compare.
            if losers and (winner.is_measured or name not in SCALES):
                lines.append(
                    f"sources disagree on {name}: it takes {as_text(winner.value)} "
                    f"({winner.source}), not {' or '.join(losers)}"
                )
        return lines


def _differ(name: str, one: Claim, other: Claim) -> bool:
    first, second = one.value, other.value
    if isinstance(first, float):
        tolerance = _SAME_STATED
        if one.is_measured or other.is_measured:
            tolerance = _SAME_SCATTER if any(word in name for word in _SCATTERS) else _SAME_MEASURED
        return not math.isclose(first, second, rel_tol=tolerance, abs_tol=1e-9)
    if isinstance(first, tuple) and len(first) == len(second) > 0 and isinstance(first[0], float):
        return not np.allclose(first, second, rtol=0.0, atol=_SAME_PLACE)
    return bool(first != second)


def rounded(value: float, digits: int = 3) -> float:
    """To the significant digits that a measurement is good for."""
    return float(f"{value:.{digits}g}")


def as_text(value: Any) -> str:
    """A parameter's value, short and on one line."""
    if isinstance(value, tuple):
        return shown(f"[{', '.join(map(as_text, value))}]", str)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else shown(value, str) or '""'
