"""The object that the `sim` fixture gives a test."""

import contextlib
import fcntl
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.parameters import RULES
from robo_sim.files.parameter_stack import read_sources
from robo_sim.files.tables import write_csv
from robo_sim.simulation.resolve import resolve
from robo_sim.simulation.result import MissionResult
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.verdict import Verdict
from robo_sim.simulation.world import Robot, World
from robo_sim.testing.bench import Bench
from robo_sim.testing.commands import Command, NodeSpec, parse_command
from robo_sim.testing.network import Domain
from robo_sim.testing.options import BenchOptions
from robo_sim.testing.process_clock import ProcessClock
from robo_sim.testing.processes import BusyError, NodeError, NodeProcess
from robo_sim.view.replay import ReplayPage

_LOCKSTEP_RATE = 20.0  # Hz
_WARMUP_PERIODS = 4  # enough for a filter before a controller that skips its first reading


class SimHandle:
    """Controls a simulator in the test's process, and the user's nodes in their own.

    In lock-step, time passes only while the test waits.
    """

    def __init__(self, folder: Path, domain: Domain) -> None:
        self._folder, self._domain, self._options = folder, domain, BenchOptions()
        self._commands: list[Command] = []
        self._started: Bench | None = None
        self._thread: _StepThread | None = None
        self._failure: NodeError | None = None
        # The next seed's processes, by index, and the file lock that holds them back.
        self._preloaded: dict[int, NodeProcess] = {}
        self._start_lock = contextlib.ExitStack()
        self._preload_count = 0
        self._next_clock: ProcessClock | None = None
        self._judges, self._warning = True, ""  # the last that was given, on why it may not repeat

    @property
    def patience(self) -> float:
        """Wall seconds for which a node may be busy with one message."""
        return self._options.patience

    @patience.setter
    def patience(self, seconds: float) -> None:
        self._options.patience = seconds

    def start(self, *files: str | Path, judge: bool = True, **values: Any) -> None:
        """Start the simulator. Like `load_parameters`, it takes files, `robot` and parameters.

        A collision or a broken expectation fails the test at once, unless `judge` is false.
        """
        if self._started:
            raise InputError("the simulator has been started already; use reset")
        sources, options = read_sources(files, [values]), self._options
        # Only the keyword counts: a parameter file may hold a mere copy of the default.
        if "lockstep" in values:
            options.lockstep = RULES["lockstep"].check("lockstep", values["lockstep"])
        rate = {} if options.lockstep is False else {"control_rate": _LOCKSTEP_RATE}
        scenario = resolve(replace(sources, defaults={**sources.defaults, **rate}))
        self._judges = options.sends_goals = judge
        if judge:
            scenario.require_judgeable(has_ros=True)
        timeout = scenario.parameters.lockstep_timeout
        options.max_sleep = options.command_timeout = timeout or options.command_timeout
        options.warmup_periods = max(self.patience / timeout if timeout else 0, _WARMUP_PERIODS)
        self._open_bench(scenario)
        self._world = World(_runner=self)

    def run(self, node: NodeSpec) -> None:
        """Start a node on simulated time: a command, a Python or launch file, or a Node class."""
        if not self._started:
            self.start()
        self._commands.append(parse_command(node))
        self._bench.launch(self._commands[-1])

    def wait(self, seconds: float) -> None:
        """Let this much simulated time pass, and fail the test if a node is broken."""
        __tracebackhide__ = True
        end = self.time + seconds - 1e-9
        with self._fail_on_node_error():
            self._bench.wait_for_idle()
            while self.time < end:
                self._next_period()
            with self.lock:
                self._bench.diagnosis.raise_if_broken()

    def wait_until(self, condition: Callable[[], object], timeout: float = 60.0) -> None:
        """Run until the condition holds, and fail the test after `timeout` simulated seconds."""
        __tracebackhide__ = True
        end = self.time + timeout - 1e-9
        with self._fail_on_node_error():
            while not condition():
                if self.time >= end:
                    late = f"the condition did not come true within {timeout:g} s"
                    with self.lock:
                        self._bench.diagnosis.raise_if_broken()
                        raise NodeError("; ".join([*self._bench.diagnosis.causes(), late]))
                self._bench.wait_for_idle()
                self._next_period()

    def reset(self, seed: int | None = None) -> None:
        """Restart the robots and the scenario, but no process."""
        __tracebackhide__ = True
        with self._fail_on_node_error(), self.lock:
            if seed is not None:
                self._bench.simulator.on_parameters_changed({"seed": seed})
            self._bench.restart()

    def seeds(self, seeds: int | Iterable[int]) -> Iterator[int]:
        """Yield each seed, after restarting the simulator, the clock and the nodes with it."""
        if not self._started:
            self.start()
        commands = self._commands.copy()
        seeds = range(seeds) if isinstance(seeds, int) else seeds
        for count, seed in enumerate(seeds, 1):
            scenario = self.simulation.scenario.with_seed(seed)
            self._close_bench()
            self._commands = commands.copy()
            self._open_bench(scenario)
            if not isinstance(seeds, Sized) or count < len(seeds):
                self._preload_classes()
            yield seed
            self.finish()

    def verdict(self) -> Verdict:
        """Judge the run so far. A `reach` that is still to come is unmet."""
        return self.world.verdict()

    def finish(self) -> None:
        """Fail for what has broken since the last wait, as it can in real time; give warnings."""
        __tracebackhide__ = True
        if self._started and self._judges and not self._failure:
            with self._fail_on_node_error():
                self._raise_if_broken()
            for text in self.verdict().warnings if self.time else ():
                warnings.warn(text, stacklevel=2)

    def messages(self, topic: str) -> list[Any]:
        """Return the topic's messages since the start or the last reset, oldest first."""
        bench = self._bench
        name = bench.simulator.resolve_topic_name(topic)
        with bench.lock:
            is_local = name in bench.user_nodes.graph.local.publishers
            if is_local and self.time and name not in bench.listener.buffers:
                raise InputError(
                    f"{topic} is the simulator's, and is kept only if you ask before time starts"
                )
            if name not in self._options.requested_topics:
                self._options.requested_topics.add(name)
                bench.user_nodes.update_graph()
            if name in bench.listener.errors:
                raise InputError(bench.listener.errors[name])
            return bench.listener.buffers[name].messages() if name in bench.listener.buffers else []

    @property
    def repeatable(self) -> bool:
        """False once the run has switched to real time, or if the bench can't see all nodes."""
        return not self._bench.pacer.why_unrepeatable

    @property
    def time(self) -> float:
        """Simulated seconds since the start or the last reset."""
        return self.simulation.clock.time

    @property
    def world(self) -> World:
        """The robots and the obstacles, to inspect and to change."""
        if not self._started:
            self.start()
        return self._world

    @property
    def true_pose(self) -> Pose:
        """The first robot's ground-truth pose."""
        return self._first_robot.true_pose

    @property
    def odom_pose(self) -> Pose:
        """The first robot's pose according to its odometry."""
        return self._first_robot.odom_pose

    @property
    def true_path(self) -> Floats:
        """The first robot's x, y and yaw, in one row for each control period."""
        with self.lock:
            return self.simulation.recording.first.true_path

    @property
    def collisions(self) -> int:
        """The first robot's number of collisions so far."""
        return self._first_robot.collisions

    @property
    def timeouts(self) -> int:
        """The number of periods that lacked a command, where the bench counts commands."""
        return self._bench.pacer.timeouts

    def describe_failure(self, title: str) -> str:
        """Stop stepping, save a CSV, a plot and a replay, and return the failure report's text."""
        from robo_sim.view.figures.mission import plot_mission

        if not self._started:
            return "the simulator did not start"
        self._stop_thread()
        bench, simulation = self._bench, self.simulation
        causes = [str(self._failure)] if self._failure else list(bench.diagnosis.causes())
        if not len(simulation.recording.first.samples):  # a reset has failed
            simulation.observe()
        recording, seed = simulation.finish_recording(), simulation.scenario.parameters.seed
        verdict = self.verdict()
        verdict = replace(verdict, warnings=[*verdict.warnings, *bench.diagnosis.warnings()])
        findings = map(verdict.describe, verdict.findings)
        lines = [*causes, *(text for text in findings if text not in "".join(causes))]
        if not (self._judges and verdict.broken):
            verdict = verdict.with_failure("; ".join(causes) or "the test failed")
        table, plot, page = (self._folder / f"seed{seed}.{end}" for end in ("csv", "png", "html"))
        write_csv(table, (result := MissionResult(recording, verdict)).columns())
        plot_mission(result, f"seed {seed}", plot)
        ReplayPage(recording, title, f"seed {seed}", verdict).save(page)
        x, y, yaw = self.true_pose
        lines.append(
            f"seed {seed}, after {self.time:g} s: truly at x {x:.3f}, y {y:.3f}, yaw {yaw:.3f}; "
            f"{self.collisions} collision(s)"
        )
        lines += [f"warning: {text}" for text in verdict.warnings]
        was_busy = isinstance(self._failure, BusyError)
        outputs = [item.output(with_traceback=was_busy) for item in bench.user_nodes.processes]
        return "\n".join([*lines, str(table), str(plot), str(page), *outputs])

    def close(self) -> None:
        """Stop the simulator and all processes."""
        with self._start_lock, contextlib.ExitStack() as cleanup:
            for process in self._preloaded.values():
                cleanup.callback(process.stop)
            if self._next_clock:
                cleanup.callback(self._next_clock.close)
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
        return self._world.robots[next(iter(self.simulation.robots))]

    def _open_bench(self, scenario: Scenario) -> None:
        """Create a bench, start all the nodes so far on it, and in real time a stepping thread."""
        self._started, self._thread, self._failure = None, None, None
        self._start_lock.close()
        clock, self._next_clock = self._next_clock, None
        self._started = bench = Bench(scenario, self._folder, self._domain, self._options, clock)
        for index, command in enumerate(self._commands):
            process = self._preloaded.pop(index, None) or bench.spawn(command, index)
            bench.user_nodes.processes.append(process)
        if self._options.requested_topics:
            bench.user_nodes.update_graph()
        if self._options.lockstep is False:
            self._thread = _StepThread(self._run_period)

    def _preload_classes(self) -> None:
        """Start the next seed's Node classes, which do their imports and then wait for a lock."""
        self._preload_count += 1  # a new file, since this seed's nodes may not have passed theirs
        path = self._folder / f"start{self._preload_count}.lock"
        file = self._start_lock.enter_context(path.open("w"))
        fcntl.flock(file, fcntl.LOCK_EX)
        self._start_lock.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a fork may hold it open
        self._next_clock = ProcessClock(self._folder)
        for index, command in enumerate(self._commands):
            if command.is_class:
                waiting = command._replace(argv=[*command.argv, str(path)])
                self._preloaded[index] = self._bench.spawn(waiting, index, clock=self._next_clock)

    def _close_bench(self) -> None:
        if self._started:
            self._stop_thread()
            self._started.close()

    def _next_period(self) -> None:
        """Run a period, or await the thread's. Start that for real time, and warn once."""
        if self._thread:
            self._thread.wait_for_step()
            return
        self._run_period()
        if self._bench.pacer.real_time_reason:
            # The nodes keep running between the test's waits, so the world must too.
            self._thread = _StepThread(self._run_period)
        if (text := self._bench.pacer.why_unrepeatable) not in ("", self._warning):
            self._warning = text
            warnings.warn(text, stacklevel=3)

    def _run_period(self) -> None:
        """Run a period when it is due. Raise NodeError for whatever fails the run."""
        bench = self._bench
        bench.pacer.wait_for_deadline()
        with bench.lock:
            bench.run_period()
        for entry in bench.simulation.event_log:
            if entry.was_refused:
                raise NodeError(entry.text)
        if bench.simulator.exit_status:
            raise NodeError("the odometry's error is past max_odometry_error")
        self._raise_if_broken()

    def _raise_if_broken(self) -> None:
        with self.lock:
            if self._judges and (verdict := self.simulation.judge.verdict()).broken:
                reasons = map(verdict.describe, verdict.broken)
                raise NodeError("; ".join([*reasons, *self._bench.diagnosis.causes()]))

    def _stop_thread(self) -> None:
        if self._thread:
            self._bench.user_nodes.is_cancelled = True  # which makes the thread's step raise
            self._thread.join()

    def _fail_on_node_error(self) -> "_OnNodeError":
        return _OnNodeError(self._fail)

    def _fail(self, error: NodeError) -> None:
        """Fail the test, after stopping the stepping and the nodes."""
        __tracebackhide__ = True
        self._failure = error
        self._stop_thread()
        self._bench.user_nodes.stop()
        message = f"seed {self.simulation.scenario.parameters.seed}: {error}"
        raise pytest.fail.Exception(f"{message}\n{error.last_lines}".rstrip()) from None


class _OnNodeError(contextlib.AbstractContextManager[None]):
    """Passes a NodeError to `handle`. Unlike contextlib's decorator, it hides its frame."""

    def __init__(self, handle: Callable[[NodeError], None]) -> None:
        self._handle = handle

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        __tracebackhide__ = True
        if isinstance(error, NodeError):
            self._handle(error)


class _StepThread(threading.Thread):
    """Calls `step` repeatedly in the background, until it raises."""

    def __init__(self, step: Callable[[], None]) -> None:
        super().__init__(name="robo_sim", daemon=True)
        self._step, self._stepped = step, threading.Condition()
        self._error: Exception | None = None
        self.start()

    def wait_for_step(self) -> None:
        """Block until the next step is done, and re-raise the exception of any step."""
        with self._stepped:
            if not self._error:
                self._stepped.wait()
        if self._error:
            raise self._error

    def run(self) -> None:
        while not self._error:
            try:
                self._step()
            except Exception as error:
                self._error = error
            with self._stepped:
                self._stepped.notify_all()
