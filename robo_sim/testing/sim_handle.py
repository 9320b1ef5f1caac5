"""What the fixture gives a test. Time passes only while the test waits, so it can look in peace."""

import contextlib
import os
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import pytest

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.parameters import RULES
from robo_sim.files.parameter_stack import read_sources
from robo_sim.simulation.resolve import resolve
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.world import Robot, World
from robo_sim.testing.background import Background
from robo_sim.testing.bench.bench import Bench
from robo_sim.testing.bench.rules import Rules
from robo_sim.testing.commands import command_for
from robo_sim.testing.failure_report import may_not_repeat, report_failure
from robo_sim.testing.network import Domain
from robo_sim.testing.processes import BusyError, NodeError
from robo_sim.testing.standby import Standby

_LOCKSTEP_RATE = 20.0  # Hz
_LEAD_IN = 4  # periods: enough for a filter before a controller that skips its first reading


class Controls:
    """Simulator and odometry run in the test's process, and the user's nodes in their own."""

    def __init__(self, folder: Path, domain: Domain) -> None:
        self._folder, self._domain, self._rules = folder, domain, Rules()
        self._commands: list[tuple[list[str], str]] = []
        self._started: Bench | None = None
        self._background: Background | None = None
        self._standby = Standby(folder / "gate")
        self._cause: NodeError | None = None  # with which the bench has failed the test

    @property
    def patience(self) -> float:
        """Wall seconds for which a node may be busy with one message."""
        return self._rules.patience

    @patience.setter
    def patience(self, seconds: float) -> None:
        self._rules.patience = seconds

    def start(self, *files: str | Path, **values: Any) -> None:
        """Takes what `load_parameters` does: files, `robot`, and any parameter."""
        if self._started:
            raise InputError("the simulator has been started already; use reset")
        sources = read_sources(files, [values])
        # Only here does it count: a parameter file may have it as a mere copy of the default.
        rules = self._rules
        rules.is_real_time = not RULES["lockstep"].check("lockstep", values.get("lockstep", True))
        rate = {} if rules.is_real_time else {"control_rate": _LOCKSTEP_RATE}
        scenario = resolve(replace(sources, defaults={**sources.defaults, **rate}))
        timeout = scenario.parameters.lockstep_timeout
        rules.answer_timeout = timeout or rules.answer_timeout
        rules.longest_nap = rules.answer_timeout
        rules.lead_in = max(self.patience / timeout if timeout else 0, _LEAD_IN)
        self._open(scenario)
        self._world = World(_runner=self)

    def run(self, node: type | str | os.PathLike[str] | Sequence[Any]) -> None:
        """Start a node on simulated time: a command, a Python file, or a class of Node."""
        if not self._started:
            self.start()
        words = command_for(node)
        if isinstance(node, type):
            title = node.__name__
        else:
            title = str(node) if isinstance(node, str | os.PathLike) else shlex.join(map(str, node))
        self._commands.append((words, title))
        self._bench.launch(words, title)

    def wait(self, seconds: float) -> None:
        """Let this much simulated time pass."""
        __tracebackhide__ = True
        end = self.time + seconds - 1e-9
        with self._failing():
            self._bench.catch_up()
            while self.time < end:
                self._next_period()
            self._insist()

    def wait_until(self, condition: Callable[[], object], timeout: float = 60.0) -> None:
        """Go on until the condition holds; fail after `timeout` simulated seconds."""
        __tracebackhide__ = True
        end = self.time + timeout - 1e-9
        with self._failing():
            while not condition():
                if self.time >= end:
                    self._insist()
                    late = f"the condition did not come true within {timeout:g} s"
                    raise NodeError("; ".join([*self._causes(), late]))
                self._bench.catch_up()
                self._next_period()

    def reset(self, seed: int | None = None) -> None:
        """Put the robot back at its start, with this seed. No process restarts."""
        __tracebackhide__ = True
        with self._failing(), self._bench.lock:
            if seed is not None:
                self._bench.rig.simulator.on_parameters_changed({"seed": seed})
            self._bench.restart()

    def seeds(self, seeds: int | Iterable[int]) -> Iterator[int]:
        """For each seed all starts anew, the clock too, so that nothing remembers the last run."""
        if not self._started:
            self.start()
        commands = self._commands.copy()
        seeds = range(seeds) if isinstance(seeds, int) else seeds
        for count, seed in enumerate(seeds, 1):
            scenario = self._bench.simulation.scenario.with_seed(seed)
            self._close_bench()
            self._commands = commands.copy()
            self._open(scenario)
            if not isinstance(seeds, Sized) or count < len(seeds):
                self._standby.prepare(self._bench, commands)
            yield seed

    def messages(self, topic: str) -> list[Any]:
        """What the nodes have published on it since the start or the last reset, oldest first."""
        bench = self._bench
        name = bench.rig.simulator.resolve_topic_name(topic)
        with bench.lock:
            if (
                name not in bench.inbox.topics
                and name in bench.peers.graph.bench.publishers
                and self.time
            ):
                raise InputError(
                    f"{topic} is the simulator's, and is kept only if you ask before time starts"
                )
            if name not in self._rules.asked:
                self._rules.asked.add(name)
                bench.peers.survey()
            return bench.inbox.messages(name)

    @property
    def repeatable(self) -> bool:
        """False once the run goes in real time."""
        return not self._bench.pace.why_real_time

    @property
    def time(self) -> float:
        """Simulated seconds since the start or the last reset."""
        return self._bench.simulation.clock.time

    @property
    def world(self) -> World:
        """The robots and the obstacles, to look at and to change."""
        if not self._started:
            self.start()
        return self._world

    @property
    def true_pose(self) -> Pose:
        """Where the robot is; of several, the first."""
        return self._first_robot.true_pose

    @property
    def odom_pose(self) -> Pose:
        """Where its odometry says it is."""
        return self._first_robot.odom_pose

    @property
    def true_path(self) -> Floats:
        """Rows of x, y and yaw, one for each control period."""
        with self.lock:
            return self.simulation.recording.first.true_path

    @property
    def collisions(self) -> int:
        """How often it has run into something."""
        return self._first_robot.collisions

    @property
    def timeouts(self) -> int:
        """Where commands have to be counted: the periods that went on without one."""
        return self._bench.pace.timeouts

    def describe_failure(self, title: str) -> str:
        """The likely cause; and where the run is, as a CSV, a picture and a replay."""
        if not self._started:
            return "the simulator did not start"
        self._stop_time()
        causes = [str(self._cause)] if self._cause else self._causes()
        return report_failure(
            self._bench,
            self._folder,
            title=title,
            causes=causes,
            was_busy=isinstance(self._cause, BusyError),
        )

    def close(self) -> None:
        """End all that was started."""
        with contextlib.closing(self._standby):
            self._close_bench()

    @property
    def simulation(self) -> Simulation:
        """The simulation behind `world`, which is a new one for each seed."""
        return self._bench.simulation

    @property
    def lock(self) -> contextlib.AbstractContextManager[Any]:
        """Guards the simulation, which in real time steps in another thread."""
        return self._bench.lock

    @property
    def _bench(self) -> Bench:
        if not self._started:
            raise InputError("call start or run first")
        return self._started

    @property
    def _first_robot(self) -> Robot:
        return self._world.robots[next(iter(self._bench.simulation.robots))]

    @property
    def _seed(self) -> int:
        return self._bench.simulation.scenario.parameters.seed

    def _open(self, scenario: Scenario) -> None:
        self._started, self._background, self._cause = None, None, None
        self._standby.open_gate()
        self._started = bench = Bench(scenario, self._folder, self._domain, self._rules)
        self._standby.launch(bench, self._commands)
        if self._rules.asked:
            bench.peers.survey()
        if self._rules.is_real_time:
            self._background = Background(self._run_period)

    def _close_bench(self) -> None:
        if self._started:
            self._stop_time()
            self._started.close()

    def _next_period(self) -> None:
        if self._background:
            self._background.await_step()
            return
        self._run_period()
        if not self.repeatable:  # its nodes go on while the test does, and so must the world
            self._background = Background(self._run_period)
            warnings.warn(may_not_repeat(self._bench), stacklevel=3)

    def _run_period(self) -> None:
        bench = self._bench
        bench.pace.await_deadline()
        with bench.lock:
            bench.next_period()
        for entry in bench.simulation.event_log:
            if entry.was_refused:
                raise NodeError(entry.text)
        if bench.rig.simulator.exit_status:
            raise NodeError("the odometry's error is past max_odometry_error")

    def _stop_time(self) -> None:
        if self._background:
            self._bench.peers.is_leaving = True
            self._background.stop()

    def _insist(self) -> None:
        with self._bench.lock:
            self._bench.causes.insist()

    def _causes(self) -> list[str]:
        with self._bench.lock:
            return list(self._bench.causes)

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except NodeError as error:
            self._fail(error)

    def _fail(self, error: NodeError) -> NoReturn:
        __tracebackhide__ = True
        self._cause = error
        self._stop_time()
        self._bench.peers.stop()
        message = f"seed {self._seed}: {error}\n{error.last_lines}".rstrip()
        raise pytest.fail.Exception(message) from None
