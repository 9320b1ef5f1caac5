"""The test bench, which steps the simulator and the user's processes together.

A tick sends each sensor reading and then each node's clock, and after each of those waits until
all processes are idle. So every message has had its effect before the next is sent, however slow
the machine.
"""

import itertools
import math
import time
from collections.abc import Sequence
from pathlib import Path

from robo_sim.nodes.support.base import STATUS_RATE
from robo_sim.nodes.support.messages import call_triggers
from robo_sim.simulation.mission import Followers
from robo_sim.simulation.scenario import Scenario
from robo_sim.testing.commands import Command, add_ros_arguments
from robo_sim.testing.diagnosis import Diagnosis
from robo_sim.testing.goals import GoalSender
from robo_sim.testing.local_nodes import LocalNodes
from robo_sim.testing.network import Domain
from robo_sim.testing.options import BenchOptions
from robo_sim.testing.process_clock import ProcessClock
from robo_sim.testing.processes import NodeError, NodeProcess
from robo_sim.testing.user_nodes import UserNodes

_DIAGNOSIS_TIME = 5.0  # simulated seconds, by which a node with publishers has shown what it does
_SHORTEST_TICK_NS = 1_000_000
_LOG_NUMBERS = itertools.count()


class Bench:
    """One seed's run. Its methods raise NodeError when the run can't continue."""

    def __init__(
        self,
        scenario: Scenario,
        folder: Path,
        domain: Domain,
        options: BenchOptions,
        clock: ProcessClock | None = None,
    ) -> None:
        lockstep = {"lockstep": True, "lockstep_timeout": 0, "publish_clock": True}
        self._scenario = scenario.with_values(lockstep | {"exit_when_done": False})
        self._folder, self._domain, self._options = folder, domain, options
        self._local = LocalNodes(self._scenario, domain.id, options)
        self.simulator = self._local.simulator
        self.simulation, self.lock = self.simulator.simulation, self.simulator.lock
        self._clock = clock or ProcessClock(folder)
        self.user_nodes = UserNodes(self._local, self._clock, options)
        self.listener, self.pacer = self.user_nodes.listener, self.user_nodes.pacer
        self.diagnosis = Diagnosis(self.user_nodes, self.simulation, options.is_restricted)
        self.followers: Followers | None = None  # of the options' builtin_robots
        robots = self.listener.robots.values() if options.sends_goals else ()
        self._goals = GoalSender(self.simulator, robots)
        self._local.wait_for_idle = self.pacer.wait_for_idle
        self._local.read_initial_state()
        self._local.record()
        self._is_warmed_up = False

    def launch(self, command: Command, remaps: Sequence[str] = ()) -> None:
        """Start a process and add it to the run, whose clock holds until the node is up."""
        processes = self.user_nodes.processes
        processes.append(self.spawn(command, len(processes), remaps))

    def spawn(
        self,
        command: Command,
        index: int,
        remaps: Sequence[str] = (),
        clock: ProcessClock | None = None,
    ) -> NodeProcess:
        """Start the process that will be a run's `index`th, without adding it to this run."""
        return NodeProcess(
            add_ros_arguments(command, index, self._scenario, self._folder, remaps),
            command.title,
            self._folder / f"node{next(_LOG_NUMBERS)}.log",
            [self._domain.lock],
            {} if self._options.lockstep is False else (clock or self._clock).environment,
            is_launch=command.is_launch,
        )

    def wait_for_idle(self) -> None:
        """Let the nodes handle anything that the test itself has sent."""
        if not self.user_nodes.has_new_processes:
            self.pacer.wait_for_idle()

    def run_period(self) -> None:
        """Run a control period, after any start-up, reset or warm-up, and let nodes respond."""
        self.user_nodes.wait_for_startup()
        if self.simulator.must_restart:
            self.restart()
        if is_first := not self._is_warmed_up:
            self._warm_up()
        started_at, before = time.monotonic(), self.simulation.clock.time
        self._run_physics(is_first=is_first)
        after = self.simulation.clock.time
        if is_status_due := int(after * STATUS_RATE + 1e-6) > int(before * STATUS_RATE + 1e-6):
            self._local.spin_if_ready()
            self.user_nodes.discover_topics()
            self.diagnosis.raise_if_launch_crashed()
            self.diagnosis.note_cmd_vel_timeout()
        self._publish_readings()
        self._local.record()  # while the nodes work on the readings
        if is_status_due:
            self._local.run_status_timers()
        if not self._finish_tick(started_at):
            self.pacer.timeouts += 1
            self.pacer.switch_to_real_time(
                "idle nodes can't be detected, and a period had no command"
            )
        self.user_nodes.estimates.score(self.simulator.stamp)
        if before < _DIAGNOSIS_TIME <= after and self.user_nodes.graph.user_topics:
            self.diagnosis.raise_if_broken()

    def restart(self) -> None:
        """Begin the scenario again, with the same processes."""
        self.user_nodes.wait_for_startup()
        self._local.operations.reset()
        self._local.publish_readings()  # so that nothing of the old run is left for the odometries
        self._local.wait_for_subscribers()
        for odometry in self._local.odometries.values():
            odometry.restart()
        replies = call_triggers(robot.restart_route for robot in self.simulator.robots.values())
        end = time.monotonic() + self._options.patience
        while not all(reply.done() for reply in replies):
            if time.monotonic() > end:
                raise NodeError("a node serves restart_route, but doesn't answer it")
            self.user_nodes.raise_if_failed()
            self.pacer.wait_for_idle()
            time.sleep(0.001)
            self._local.spin_some()
            if not all(reply.done() for reply in replies):
                self._clock.skip_sleeps()  # it may answer only between two of them
        self.pacer.wait_for_idle()
        self.listener.clear()
        self.simulator.reset_world()
        self.simulator.must_restart = False
        self._local.read_initial_state()
        self._local.record()
        self._is_warmed_up = False

    def close(self) -> None:
        self.user_nodes.interrupt()  # so that they shut down while the local nodes do
        try:
            self._local.close()
        finally:
            self.user_nodes.stop()

    def _run_physics(self, *, is_first: bool) -> None:
        """Apply the commands and simulate a period, with any ticks of the clocks within it."""
        clock, stamp, began = self.simulation.clock, self.simulator.stamp, time.monotonic()
        first = clock.steps
        end = self.simulator.begin_period(self.listener.take_commands(), is_first=is_first)
        step_ns = 1e9 / clock.rate
        for tick in itertools.count(tick_ns := self._tick_ns(step_ns), tick_ns):
            if tick > (end - first) * step_ns - 1e3:
                break
            if self.pacer.real_time_reason:
                time.sleep(max(began + tick * 1e-9 - time.monotonic(), 0.0))
            self.simulation.advance_to(first + math.floor(tick / step_ns + 1e-6))
            self._publish_clocks(stamp + round(tick))
            self.simulator.apply_commands(self.listener.take_commands())
        self.simulation.advance_to(end)

    def _tick_ns(self, step_ns: float) -> float:
        """Return the time between ticks: that of any clock_rate, or of a node's faster timer."""
        tick, rate = math.inf, self._options.clock_rate
        if rate and self.pacer.waits_for_idle:
            tick = self.simulation.clock.steps_in(1.0 / rate) * step_ns
        # A timer fires at most once a tick, and a node that counts its calls would lose time.
        if (timer := self._clock.shared.shortest_timer) and not self.pacer.counts_commands:
            tick = min(tick, max(timer, _SHORTEST_TICK_NS))
        return tick

    def _publish_readings(self, *, is_new: bool = True) -> None:
        """Publish the readings, and then the commands of our robots and the goals of the nodes'."""
        self._clock.set(self.simulator.stamp)
        self._local.publish_readings()
        if self.followers and is_new:
            self.followers.update()
        self._local.publish_commands()
        if self._options.is_restricted or not self.user_nodes.graph.has_nav2:  # a test sends those
            self._goals.update(self.user_nodes.graph)

    def _publish_clocks(self, stamp: int) -> None:
        """Let the nodes' timers fire, and then their sleepers wake."""
        self._clock.set(stamp)
        self._local.publish_clocks(stamp)
        self._clock.shared.ros_time = stamp
        if self._clock.wake_sleepers():
            self.pacer.wait_for_idle()

    def _finish_tick(self, started_at: float) -> bool:
        """Send the clocks, await the nodes, probe for wall timers. False on a command timeout."""
        self._publish_clocks(self.simulator.stamp)
        self.user_nodes.raise_if_failed()
        self.user_nodes.discover_cmd_vel_publishers()
        is_answered = True
        if self.pacer.counts_commands and self.user_nodes.running:
            robots = self.listener.connected_robots or self.listener.robots.values()
            is_answered = self.pacer.wait_for_commands(robots)
            if not robots and self.pacer.counts_commands:
                self.pacer.switch_to_real_time("idle nodes can't be detected, and none drives")
        self.pacer.probe_for_wall_timers(self.simulator.stamp * 1e-9, started_at)
        return is_answered

    def _warm_up(self) -> None:
        """Tick the clock without physics, so that a node's first command acts from time zero."""
        self.simulator.restart_lidars()  # the test may have changed the world since
        self.simulator.world_publisher.resend_map()
        for robot in self.listener.robots.values():
            self.simulation.judge.deadlines.setdefault(robot, math.inf)
        earlier, self._is_warmed_up = self.listener.take_commands(), True
        end = time.monotonic() + self._options.patience
        for periods in itertools.count():
            started_at = time.monotonic()
            self._publish_readings(is_new=not periods)
            if self._finish_tick(started_at):
                if any(self.listener.commands.values()) or periods >= self._max_warmup_periods():
                    break
            elif time.monotonic() > end:
                if self.pacer.activity:
                    raise self.pacer.busy_error()
                raise NodeError("; ".join(self.diagnosis.causes()))
            self.simulator.skip_period()
        for robot, commands in self.listener.commands.items():
            commands[:] = (earlier[robot] + commands)[-1:]
        self.user_nodes.estimates.score(self.simulator.stamp)

    def _max_warmup_periods(self) -> float:
        periods, graph = self._options.warmup_periods, self.user_nodes.graph
        if self.pacer.real_time_reason or not (periods and self.user_nodes.running):
            return 0
        if self.listener.connected_robots:
            return periods
        # A node that publishes nothing would fail the test, but may create its publisher later.
        is_silent = graph.node_count and not graph.user_topics
        rate = self.simulation.scenario.parameters.control_rate
        return _DIAGNOSIS_TIME * rate if is_silent else 0
