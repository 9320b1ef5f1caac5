"""One run of `robo_sim check`: its inputs, its result, and how a FILE:FUNCTION is run.

A function needs no ROS, but gets a process of its own so that it can crash or hang without harm.
That process runs this module, with the folder through which the run and the result are passed.
"""

import faulthandler
import math
import os
import pickle
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from robo_sim.core.errors import ControllerError, InputError
from robo_sim.core.geometry import wrapped_pose
from robo_sim.core.parameters import has_lidar
from robo_sim.files.access import atomic_write
from robo_sim.simulation.controller_file import load_controller
from robo_sim.simulation.mission import Mission, read_routes
from robo_sim.simulation.recording import Record
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.verdict import Verdict
from robo_sim.testing.processes import DEFAULT_PATIENCE, NodeError, Process, last_error

_MAX_SLOWDOWN = 10  # wall seconds for each simulated one, beside the patience
_RUN_FILE, _RESULT_FILE = "run.pickle", "result.pickle"
_WATCHDOG_PERIOD = 0.1  # s; restarting its timer costs more than a control period


@dataclass
class RunResult:
    """How one node did with one seed. The figures are the first robot's, or None if unknown."""

    node: str
    seed: int
    reason: str = ""  # why it failed
    verdict: Verdict = field(default_factory=lambda: Verdict(0.0, [], [], False))
    time: float | None = None
    true_pose: list[float] | None = None
    collisions: int | None = None
    clearance: float | None = None
    track_error: float | None = None
    repeatable: bool = True
    was_busy: bool = False  # so the traceback of our Ctrl-C shows where
    last_lines: str = ""
    has_run: bool = True  # false if the check was interrupted first

    @property
    def passed(self) -> bool:
        return not self.reason

    @property
    def lines(self) -> list[str]:
        """Why it failed, each expectation that it met, and the warnings."""
        warnings = [f"warning: {text}" for text in self.verdict.warnings]
        return [*filter(None, [self.reason]), *self.verdict.met_lines, *warnings]

    def add_warnings(self, warnings: Iterable[str]) -> None:
        """Add those that the reason doesn't have already."""
        new = (text for text in warnings if text not in self.reason)
        self.verdict = replace(self.verdict, warnings=[*self.verdict.warnings, *new])

    def to_json(self) -> dict[str, Any]:
        names = "node seed passed reason time true_pose collisions clearance track_error repeatable"
        return {name: getattr(self, name) for name in names.split()} | self.verdict.to_json()


@dataclass(frozen=True)
class CheckRun:
    """One node in a scenario, with the scenario's seed."""

    node: str
    scenario: Scenario
    folder: Path  # for temporary files
    companions: tuple[str, ...] = ()  # the commands of --with
    lockstep: bool | None = None  # if the command line sets it
    replay: Path | None = None
    patience: float = DEFAULT_PATIENCE

    def evaluate(
        self, simulation: Simulation, causes: Sequence[str] = (), *, is_cut_short: bool = False
    ) -> RunResult:
        """Return the run's figures and its verdict. Any of the node's `causes` fail it too."""
        verdict, record = simulation.judge.verdict(), simulation.recording.first
        # What a crash has left no time for is no reason.
        failures = verdict.broken if is_cut_short else verdict.failures
        tracks = [item.value for item in verdict.expectations if item.key == "track"]
        errors = [error for error in tracks if error is not None]
        return RunResult(
            self.node,
            self.scenario.parameters.seed,
            reason="; ".join([*causes, *map(verdict.describe, failures)]),
            verdict=verdict.with_failure("; ".join(causes)) if causes else verdict,
            time=round(verdict.time, 9),
            true_pose=list(wrapped_pose(record.true_pose)),
            collisions=len(record.collisions),
            clearance=record.min_gap if math.isfinite(record.min_gap) else None,
            track_error=max(errors) if errors and errors == tracks else None,
        )

    def save_replay(self, simulation: Simulation, result: RunResult) -> None:
        """Write the replay page, with the verdict, if the run has a path for one."""
        if self.replay:
            from robo_sim.view.replay import ReplayPage  # slow to load

            title = f"{printable(self.node)}, seed {result.seed}"
            ReplayPage(simulation.finish_recording(), title, "", result.verdict).save(self.replay)


def does_node_drive(scenario: Scenario) -> bool:
    """Whether the checked node drives the first robot. Raise InputError if that is unclear."""
    expected, file = scenario.expected_of(next(iter(scenario.robots))), scenario.files[0]
    has_track, has_goal = any(e.track for e in expected), any(e.reach for e in expected)
    if has_track and has_goal and not scenario.driver:
        raise InputError(
            f"{file}: has both track and a goal, so say who drives: 'driver: node' or "
            "'driver: robo_sim'"
        )
    if scenario.driver == "robo_sim" and not has_track:
        raise InputError(f"{file}: robo_sim drives and there is no track, so any node would pass")
    if scenario.driver == "node" and has_track and not has_goal:
        raise InputError(f"{file}: a node that stands still would pass track: add a reach")
    return scenario.driver == "node" or not has_track


class WallTimeLimit:
    """Keeps one slow node from holding up a check for hours. It counts from the first `enforce`."""

    def __init__(self, patience: float) -> None:
        self._patience, self._started_at = patience, 0.0

    def enforce(self, sim_time: float) -> None:
        """Raise NodeError if the wall time so far is too long for this much simulated time."""
        self._started_at = self._started_at or time.monotonic()
        taken = time.monotonic() - self._started_at
        if taken > self._patience + _MAX_SLOWDOWN * sim_time:
            raise NodeError(f"the node is too slow: {sim_time:g} simulated s took {taken:.0f} s")


def printable(text: str) -> str:
    """Escape line breaks, and anything that a terminal would interpret or XML can't hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def run_function(run: CheckRun) -> tuple[RunResult, list[Process]]:
    """Run a FILE:FUNCTION controller in a new process. A crash or a hang gives a failed result."""
    (run.folder / _RUN_FILE).write_bytes(pickle.dumps(run))
    command = [sys.executable, "-m", __name__, str(run.folder)]
    process = Process(command, run.node, run.folder / "function.log")
    try:
        while process.poll(0.1) is None:
            process.raise_if_failed()
        if (run.folder / _RESULT_FILE).exists():
            outcome = pickle.loads((run.folder / _RESULT_FILE).read_bytes())
            if isinstance(outcome, InputError):
                raise outcome
            return outcome, [process]
        if "Timeout (" in process.tail():  # how faulthandler begins its report
            raise NodeError(f"the controller is still busy after {run.patience:g} s")
        process.raise_if_failed()
        raise NodeError("the controller has ended its process")
    except NodeError as error:
        return RunResult(run.node, run.scenario.parameters.seed, str(error)), [process]
    finally:
        process.stop()


def _drive_with_function(run: CheckRun) -> RunResult:
    """Run the mission under a watchdog, with the function on the first robot; save any replay."""
    scenario, time_limit = run.scenario, WallTimeLimit(run.patience)
    record = Record.MISSION if run.replay else Record.CLEARANCE
    mission, simulation = Mission(scenario, read_routes(scenario)), Simulation(scenario, record)
    if run.replay and has_lidar(scenario.parameters):
        simulation.enable_lidars(scenario.robots)
    reset_at, parent = -math.inf, os.getppid()

    def reset_watchdog() -> None:
        """Restart the timer that ends this process with a traceback, even if the GIL is held."""
        nonlocal reset_at
        if time.monotonic() > reset_at + _WATCHDOG_PERIOD:
            if os.getppid() != parent:
                os._exit(1)  # the check was killed
            reset_at = time.monotonic()
            faulthandler.dump_traceback_later(run.patience, exit=True)

    def on_period() -> None:
        reset_watchdog()
        time_limit.enforce(simulation.clock.time)

    try:
        reset_watchdog()
        controllers = [load_controller(run.node)]
        mission.drive(simulation, lambda: controllers.pop() if controllers else None, on_period)
        result = run.evaluate(simulation)
    except (ControllerError, InputError, NodeError) as error:
        print(failure := str(error), file=sys.stderr)
        if isinstance(error, ControllerError):
            failure = f"the controller crashed: {last_error(failure)}"
        simulation.observe()
        result = run.evaluate(simulation, [failure], is_cut_short=True)
    faulthandler.cancel_dump_traceback_later()
    run.save_replay(simulation, result)
    return result


def _main(folder: Path) -> None:
    """Load the pickled run from the folder, run it, and write its pickled result there."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to the whole console
    # This imports the module under its real name, so its result can be unpickled by the parent.
    run = pickle.loads((folder / _RUN_FILE).read_bytes())
    try:
        outcome: RunResult | InputError = _drive_with_function(run)
    except InputError as error:  # the replay can't be written, which is not the function's fault
        outcome = error
    with atomic_write(folder / _RESULT_FILE) as draft:
        draft.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _main(Path(sys.argv.pop()))
