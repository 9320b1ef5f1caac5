"""How one node did with one seed."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

from robo_sim.core.geometry import wrapped_pose
from robo_sim.simulation.simulation import Simulation
from robo_sim.testing.processes import NodeError

SLOWEST = 10  # times its simulated time that a run may take, beside the patience


@dataclass
class Result:
    """The figures are the first robot's, and None if the run left none."""

    node: str
    seed: int
    reason: str = ""  # why it failed
    unmet: list[str] = field(default_factory=list)
    time: float | None = None
    true_pose: list[float] | None = None
    collisions: int | None = None
    clearance: float | None = None
    track_error: float | None = None
    why_real_time: str = ""
    warnings: list[str] = field(default_factory=list)
    last_lines: str = ""
    has_run: bool = True  # false for one that an interrupted check never finished

    @property
    def passed(self) -> bool:
        """Whether there is no reason to fail it."""
        return not self.reason

    def figures(self) -> dict[str, Any]:
        """For JSON."""
        names = "node seed passed unmet reason time true_pose collisions clearance track_error"
        return {name: getattr(self, name) for name in names.split()} | {
            "repeatable": not self.why_real_time
        }

    def take_from(self, simulation: Simulation, *, is_over: bool) -> None:
        """Take the figures so far. What is unmet is a reason only if the run is over."""
        judge, record = simulation.judge, simulation.recording.first
        verdict = judge.verdict()
        self.time, self.unmet = round(verdict.time, 9), verdict.unmet
        self.true_pose, self.collisions = (
            list(wrapped_pose(record.true_pose)),
            len(record.collisions),
        )
        self.clearance = _finite(record.clearance)
        errors = [item.error if item.fixes else math.inf for item in judge.trackings.values()]
        self.track_error = _finite(max(errors, default=math.inf))
        if is_over:
            self.reason, self.warnings = "; ".join(verdict.reasons), verdict.warnings


class Stopwatch:
    """So that one slow node doesn't hold up the rest for hours."""

    def __init__(self, patience: float) -> None:
        self._patience, self._began = patience, 0.0

    def check(self, simulated: float) -> None:
        """After each period. The first call starts it."""
        self._began = self._began or time.monotonic()
        if (taken := time.monotonic() - self._began) > self._patience + SLOWEST * simulated:
            raise NodeError(f"the node is too slow: {simulated:g} simulated s took {taken:.0f} s")


def printable(text: str) -> str:
    """One line, without anything that a terminal would obey, or that XML can't hold."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
