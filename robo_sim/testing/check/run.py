"""What one run of a check is given."""

from dataclasses import dataclass
from pathlib import Path

from robo_sim.simulation.scenario import Scenario
from robo_sim.testing.bench.rules import PATIENCE
from robo_sim.testing.check.result import Result, printable
from robo_sim.view.timeline import Film


@dataclass(frozen=True)
class Run:
    """One node with one seed, which the scenario has. `folder` is its own, for any files."""

    node: str
    scenario: Scenario
    folder: Path
    companions: tuple[str, ...] = ()  # commands that run beside it
    is_real_time: bool = False
    replay: Path | None = None
    patience: float = PATIENCE

    def new_result(self) -> Result:
        """With no figures yet."""
        return Result(self.node, self.scenario.parameters.seed)

    def save_replay(self, film: Film, result: Result) -> None:
        """If one is wanted."""
        from robo_sim.view.replay import ReplayPage  # slow to load

        if self.replay:
            verdict = "passed" if result.passed else f"failed: {result.reason}"
            verdict += "; in real time, so it may not repeat" * bool(result.why_real_time)
            title = f"{printable(self.node)}, seed {result.seed}"
            ReplayPage(film, title, printable(verdict)).save(self.replay)
