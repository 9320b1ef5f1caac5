"""What the fixture gives a test. Time passes only while the test waits, so it can look in peace."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import pytest
import rclpy
from rclpy.signals import SignalHandlerOptions

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.scenario.judge import Judge
from robo_sim.core.scenario.scenario import Scenario
from robo_sim.core.timing.lockstep import Lockstep
from robo_sim.files.exports import write_csv
from robo_sim.files.parameter_files import read_layers
from robo_sim.files.worlds.scenarios import resolve
from robo_sim.nodes.odometry.node import OdometryNode
from robo_sim.nodes.sim.lockstep import LockstepPacing
from robo_sim.nodes.sim.node import SimNode
from robo_sim.nodes.support.runtime import Spinner
from robo_sim.studies.mission.film import Film
from robo_sim.studies.mission.recording import Recording
from robo_sim.studies.mission.result import MissionResult
from robo_sim.studies.mission.world import Robot, World
from robo_sim.testing.bench_world import BenchWorld
from robo_sim.testing.network import Domain
from robo_sim.testing.processes import NodeProcess, command_for
from robo_sim.view.replay import ReplayPage

_DEFAULTS = {"lockstep_timeout": 1.0, "control_rate": 20.0}
_MOST_TIMEOUTS = 5  # with the default timeout, more would only make the test crawl


class Bench:
    """Simulator and odometry run in the test's process, and the user's nodes in their own."""

    def __init__(self, folder: Path, domain: Domain) -> None:
        self.patience = 30.0  # wall seconds without a command before a node counts as hung
        self._folder, self._domain = folder, domain
        self._processes: list[NodeProcess] = []
        self._silence = 0.0  # wall seconds spent on timeouts since the last command
        self._tidy_up = contextlib.ExitStack()
        self._started: tuple[SimNode, dict[str, OdometryNode], Spinner] | None = None

    def start(self, *files: str | Path, **values: Any) -> None:
        """Takes what `load_parameters` does: files, `robot`, and any parameter."""
        if self._started:
            raise InputError("the simulator has been started already; use reset")
        defaults, *own = read_layers(files)

        def scenario_with(unless_set: dict[str, float]) -> Scenario:
            return resolve([{**defaults, **unless_set}, *own], [values, {"lockstep": True}])

        scenario = scenario_with(_DEFAULTS)
        is_unset = (
            scenario_with({}).parameters.lockstep_timeout != scenario.parameters.lockstep_timeout
        )
        self._most_timeouts = _MOST_TIMEOUTS if is_unset else math.inf
        self._open(scenario.with_values({"exit_when_done": False}))
        self._world = BenchWorld(lambda: self._nodes, lambda: self._film, self.wait, self.reset)

    def _open(self, scenario: Scenario) -> None:
        context = rclpy.context.Context()
        rclpy.init(
            args=[],
            context=context,
            domain_id=self._domain.id,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self._tidy_up.callback(context.try_shutdown)
        simulator = SimNode(scenario, context)
        self._tidy_up.callback(simulator.destroy_node)
        self._tidy_up.callback(simulator.close_page)
        odometries = {}
        for name in scenario.robots:
            odometries[name] = OdometryNode(scenario, context, name)
            self._tidy_up.callback(odometries[name].destroy_node)
        simulator.bridge.paused = True
        spinner = Spinner([simulator, *odometries.values()])
        self._tidy_up.enter_context(contextlib.closing(spinner))
        self._started = (simulator, odometries, spinner)
        simulator.bridge.publish()
        self._await_odometries()  # or one might take this reading for the first after the reset
        self.reset()

    def run(self, node: type | str | Sequence[Any]) -> None:
        """Start a node on simulated time: a command, or a class of Node that takes no arguments."""
        if not self._started:
            self.start()
        self._launch(command_for(node))

    def wait(self, seconds: float) -> None:
        """Let this much simulated time pass."""
        __tracebackhide__ = True
        end = self.time + seconds - 1e-9
        while self.time < end:
            self._next_period()

    def wait_until(self, condition: Callable[[], object], timeout: float = 60.0) -> None:
        """Go on until the condition holds; fail after `timeout` simulated seconds."""
        __tracebackhide__ = True
        end = self.time + timeout - 1e-9
        while not condition():
            if self.time >= end:
                self._fail(f"the condition did not come true within {timeout:g} s")
            self._next_period()

    def reset(self, seed: int | None = None) -> None:
        """Put the robot back at its start, with this seed. No process restarts."""
        simulator = self._simulator
        if seed is not None:
            simulator.retune({"seed": seed})
        simulator.reset()
        self._silence = 0.0
        self._spin_until(lambda: not self._lockstep.is_restarting)
        self._earlier_timeouts = self._lockstep.timeouts
        robots = simulator.bridge.world.scenario.robots
        self._recording = Recording({name: RouteFollower([], own) for name, own in robots.items()})
        self._film = Film(simulator.bridge.world.scenario)
        self._record()

    def seeds(self, seeds: int | Iterable[int]) -> Iterator[int]:
        """For each seed all starts anew, the clock too, so that nothing remembers the last run."""
        if not self._started:
            self.start()
        commands = [node.command for node in self._processes]
        for seed in range(seeds) if isinstance(seeds, int) else seeds:
            scenario = self._simulator.bridge.world.scenario.with_seed(seed)
            self.close()
            self._open(scenario)
            for command in commands:
                self._launch(command)
            yield seed

    @property
    def time(self) -> float:
        """Simulated seconds of driving since the start or the last reset."""
        return self._simulator.bridge.world.clock.time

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
        return self._result().true_path

    @property
    def collisions(self) -> int:
        """How often it has run into something."""
        return self._first_robot.collisions

    @property
    def timeouts(self) -> int:
        """Control periods that went on without a command, which may cost the repeatability."""
        return self._lockstep.timeouts - self._earlier_timeouts

    def describe_failure(self, title: str) -> str:
        """Write the run as a CSV, a picture and a replay, and say where they are."""
        if not self._started or not hasattr(self, "_recording"):
            return "the simulator did not start"
        from robo_sim.plots.mission import plot_mission

        seed, result = self._seed, self._result()
        table, picture, page = (
            self._folder / f"seed{seed}.{end}" for end in ("csv", "png", "html")
        )
        write_csv(table, result.columns())
        plot_mission(result, f"seed {seed}", picture)
        x, y, yaw = self.true_pose
        state = f"seed {seed}, after {self.time:g} s: truly at x {x:.3f}, y {y:.3f}, yaw {yaw:.3f}"
        counts = f"{self.collisions} collision(s), {self.timeouts} period(s) timed out"
        ReplayPage(self._film, title, f"{state}; {counts}").save(page)
        return "\n".join(
            [
                f"{state}; {counts}",
                str(table),
                str(picture),
                str(page),
                *(node.output() for node in self._processes),
            ]
        )

    def close(self) -> None:
        """End all that was started."""
        with self._tidy_up:
            self._stop_nodes()

    @property
    def _nodes(self) -> tuple[SimNode, dict[str, OdometryNode], Spinner]:
        if not self._started:
            raise InputError("call start or run first")
        return self._started

    @property
    def _simulator(self) -> SimNode:
        return self._nodes[0]

    @property
    def _lockstep(self) -> Lockstep:
        assert isinstance(self._simulator.pacing, LockstepPacing)
        return self._simulator.pacing.machine

    @property
    def _first_robot(self) -> Robot:
        name = next(iter(self._simulator.bridge.robots))
        return self._world.robots[name]

    @property
    def _seed(self) -> int:
        return self._simulator.bridge.world.scenario.parameters.seed

    def _launch(self, command: list[str]) -> None:
        log = self._folder / f"node{len(self._processes)}.log"
        self._processes.append(NodeProcess(command, log, [self._domain.lock]))

    def _stop_nodes(self) -> None:
        while self._processes:
            self._processes.pop().stop()

    def _next_period(self) -> None:
        __tracebackhide__ = True
        bridge, before = self._simulator.bridge, self.time

        def has_advanced() -> bool:
            if self.time == before and all(node.poll() == 0 for node in self._processes):
                self._lockstep.advance()  # nobody is left to wait for
            return self.time > before

        if not before:
            self._await_nodes()
        timeouts, began = self.timeouts, time.monotonic()
        self._lockstep.poll()  # while it is paused, which restarts its wait for an answer
        bridge.paused = False
        try:
            self._spin_until(has_advanced)
        finally:
            bridge.paused = True
        self._record()
        self._silence = (
            self._silence + time.monotonic() - began if self.timeouts > timeouts else 0.0
        )
        if self._silence > self.patience:
            self._fail(self._hanging)
        for happening in bridge.world.happenings:
            if happening.was_refused:
                self._fail(happening.text)
        if self._simulator.exit_status:
            self._fail("the odometry's error is past max_odometry_error")
        if self.timeouts > self._most_timeouts:
            self._fail(
                f"no command came in {self.timeouts} periods: the node hangs, or it doesn't "
                f"publish in each one (control_rate is {self._simulator.settings.control_rate:g}, "
                f"and a timer can't follow control_jitter). "
                f"If it is quiet on purpose, set a short lockstep_timeout"
            )

    def _await_nodes(self) -> None:
        """Or a controller would set off without a slow filter. Not every process is a node."""
        simulator, deadline = self._simulator, time.monotonic() + self.patience / 3.0

        assert isinstance(simulator.pacing, LockstepPacing)
        commanders = simulator.pacing.commanders

        def are_up() -> bool:
            running = sum(node.poll() is None for node in self._processes)
            return not running or (
                simulator.count_subscribers("/clock") >= running
                and any(map(commanders, simulator.bridge.robots))
            )

        self._spin_until(lambda: are_up() or time.monotonic() > deadline)

    @property
    def _hanging(self) -> str:
        scopes = [robot.scope for robot in self._simulator.bridge.robots.values()]
        topics = " or ".join(scope.topic("cmd_vel") for scope in scopes[:3])
        return f"no command came on {topics} for {self.patience:g} s (patience): the node hangs"

    def _await_odometries(self) -> None:
        simulator, odometries, _ = self._nodes
        bridge = simulator.bridge
        states = bridge.snapshot().robots
        fed = [odometries[name] for name, state in states.items() if state.sensed.reading]
        self._spin_until(lambda: all(odometry.has_read(bridge.stamp) for odometry in fed))

    def _record(self) -> None:
        self._await_odometries()
        snapshot, odometries = self._simulator.bridge.snapshot(), self._nodes[1]
        for name, state in snapshot.robots.items():
            state.belief = odometries[name].odometry.pose
            state.estimate = odometries[name].odometry.estimate()
        self._recording.add(snapshot)
        self._film.add(snapshot)

    def _result(self) -> MissionResult:
        return self._recording.copy().result(Judge(self._simulator.bridge.world))

    def _spin_until(self, condition: Callable[[], bool]) -> None:
        __tracebackhide__ = True
        deadline = time.monotonic() + self.patience
        while True:
            for node in self._processes:
                if status := node.poll():
                    self._fail(f"the node crashed with status {status}")
            if condition():
                return
            if time.monotonic() > deadline:
                self._fail(self._hanging)
            self._nodes[2].turn()

    def _fail(self, cause: str) -> NoReturn:
        __tracebackhide__ = True
        for node in self._processes:
            node.stop()
        pytest.fail(f"seed {self._seed}: {cause}")
