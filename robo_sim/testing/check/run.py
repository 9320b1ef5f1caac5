"""What one run of a check is given."""

from dataclasses import dataclass
from pathlib import Path

from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.testing.bench.rules import PATIENCE
from robo_sim.testing.check.result import Result, printable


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

    def save_replay(self, simulation: Simulation, result: Result) -> None:
        """Write the run's replay, if one is wanted."""
        from robo_sim.view.replay import ReplayPage  # slow to load

        if self.replay:
            verdict = "passed" if result.passed else f"failed: {result.reason}"
            verdict += "; in real time, so it may not repeat" * bool(result.why_real_time)
            title = f"{printable(self.node)}, seed {result.seed}"
            ReplayPage(simulation.finish_recording(), title, printable(verdict)).save(self.replay)
