"""The simulator, the users' processes, and the tick that joins them.

A tick sends each reading and then each node's clock, and after each of those waits until all
are idle. So every message has had its effect before the next is sent, however slow the machine.
"""

import itertools
import math
import time
from collections.abc import Sequence
from pathlib import Path

from robo_sim.nodes.support.base import STATUS_RATE
from robo_sim.nodes.support.messages import call_triggers
from robo_sim.simulation.scenario import Scenario
from robo_sim.testing.bench.diagnosis import Causes
from robo_sim.testing.bench.inbox import Inbox
from robo_sim.testing.bench.local_nodes import Rig
from robo_sim.testing.bench.rules import Rules
from robo_sim.testing.bench.user_nodes import Peers
from robo_sim.testing.commands import is_launch, on_the_bench, source_of
from robo_sim.testing.network import Domain
from robo_sim.testing.processes import NodeError, NodeProcess

_FIRST_VERDICT = 5.0  # simulated seconds, by which a node with publishers has shown what it does
_LOG_NUMBERS = itertools.count()


class Bench:
    """One seed's run. Its methods raise NodeError when it can't go on."""

    def __init__(self, scenario: Scenario, folder: Path, domain: Domain, rules: Rules) -> None:
        own = {"lockstep": True, "lockstep_timeout": 0, "exit_when_done": False}
        scenario = scenario.with_values(own | {"publish_clock": True})
        self._scenario, self._folder, self._domain, self._rules = scenario, folder, domain, rules
        self.rig = rig = Rig(scenario, domain.id, rules.is_sealed)
        self.simulation, self.lock = rig.simulator.simulation, rig.simulator.lock
        robots = {
            robot.scope.full_name("cmd_vel"): name for name, robot in rig.simulator.robots.items()
        }
        self.inbox = Inbox(rig.simulator, robots, rules.reserved)
        self.peers = Peers(rig, self.inbox, rules)
        self.causes = Causes(self.peers, self.inbox, self.simulation, rules.scored)
        self.pace = self.peers.pace
        rig.await_idle = self.pace.await_idle
        if rules.is_real_time:
            self.pace.run_in_real_time("lockstep is false")
        self._begin()

    def launch(self, words: Sequence[str], title: str, remaps: Sequence[str] = ()) -> None:
        """Start a node. Time stands until it is up."""
        self.peers.processes.append(self.prepare(words, title, len(self.peers.processes), remaps))

    def prepare(
        self, words: Sequence[str], title: str, number: int, remaps: Sequence[str] = ()
    ) -> NodeProcess:
        """The process that will be the bench's `number`th."""
        command = on_the_bench(words, number, self._scenario, self._folder, remaps)
        log = self._folder / f"node{next(_LOG_NUMBERS)}.log"
        return NodeProcess(
            command,
            title,
            log,
            [self._domain.lock],
            is_launch=is_launch(words),
            source=source_of(words),
        )

    def catch_up(self) -> None:
        """The test may have sent something of its own."""
        if not self.peers.has_newcomers:
            self.pace.await_idle()

    def next_period(self) -> None:
        """Obey the commands, run the physics for a control period, and let the nodes answer."""
        self.peers.await_newcomers()
        if self.rig.simulator.must_restart:
            self.restart()
        if is_first := not self._has_set_off:
            self._lead_in()
        began, before = time.monotonic(), self.simulation.clock.time
        self._run_physics(is_first=is_first)
        after = self.simulation.clock.time
        if is_chore_time := _housekeepings(after) > _housekeepings(before):
            self.rig.serve_if_asked()
            self.peers.look_for_topics()
            self.causes.look_for_crashes()
            self.causes.look_for_stalls()
        self.rig.send_readings()
        self.rig.observe()  # while the nodes work on those
        if is_chore_time:
            self.rig.housekeep()
        if not self._tick(began):
            self.pace.timeouts += 1
            self.pace.run_in_real_time("its nodes can't be seen idle, and a period had no command")
        if before < _FIRST_VERDICT <= after and self.peers.graph.users_topics:
            self.causes.insist()

    def restart(self) -> None:
        """Begin the scenario again, with the same processes."""
        self.peers.await_newcomers()
        self.rig.operations.reset()
        self.rig.send_readings()  # so that nothing of the old run is left for the odometries
        self.rig.await_listeners()
        for odometry in self.rig.odometries.values():
            odometry.restart()
        replies = call_triggers(robot.restart_route for robot in self.rig.simulator.robots.values())
        end = time.monotonic() + self._rules.patience
        while not all(reply.done() for reply in replies):
            if time.monotonic() > end:
                raise NodeError("a node serves restart_route, but doesn't answer it")
            self.peers.check()
            time.sleep(0.001)
            self.rig.serve()
        self.pace.await_idle()
        self.inbox.clear()
        self.rig.simulator.reset_world()
        self.rig.simulator.must_restart = False
        self._begin()

    def close(self) -> None:
        """End everything."""
        self.peers.interrupt()  # so that they end while our own nodes do
        try:
            self.rig.close()
        finally:
            self.peers.stop()

    def _begin(self) -> None:
        self.rig.read_unheard()
        self._has_set_off = False
        self.rig.observe()

    def _run_physics(self, *, is_first: bool) -> None:
        simulator, clock = self.rig.simulator, self.simulation.clock
        end = simulator.begin_period(self.inbox.take_commands(), is_first=is_first)
        if self._rules.clock_rate and self.pace.is_exact:
            stride = clock.steps_in(1.0 / self._rules.clock_rate)
            for step in range(clock.steps + stride, end, stride):
                self.simulation.advance_to(step)
                self.rig.send_clocks()
                simulator.apply_commands(self.inbox.take_commands())
        self.simulation.advance_to(end)

    def _tick(self, began: float) -> bool:
        """After the readings. False if commands are counted, and one is missing."""
        self.rig.send_clocks()
        self.peers.check()
        self.peers.look_for_commanders()
        is_answered = True
        if self.pace.counts_commands and self.peers.running:
            is_answered = self.pace.await_commands(
                self.inbox.offered or list(self.simulation.robots)
            )
        self.pace.after_tick(self.rig.simulator.stamp * 1e-9, began)
        return is_answered

    def _lead_in(self) -> None:
        """Only the clock moves, so that a node's first command acts from time zero."""
        self.rig.simulator.restart_lidars()  # the test may have changed the world since
        earlier, self._has_set_off = self.inbox.take_commands(), True
        end = time.monotonic() + self._rules.patience
        for periods in itertools.count():
            began = time.monotonic()
            self.rig.send_readings()
            if not self._tick(began):
                if time.monotonic() > end:
                    raise self.causes.no_answer()
            elif any(self.inbox.commands.values()) or periods >= self._longest_lead_in():
                break
            self.rig.simulator.skip_period()
        for robot, commands in self.inbox.commands.items():
            commands[:] = (earlier[robot] + commands)[-1:]

    def _longest_lead_in(self) -> float:
        if self.pace.why_real_time or not (self._rules.lead_in and self.peers.running):
            return 0
        if self.inbox.offered:
            return self._rules.lead_in
        # It would fail the test by publishing nothing, but may create its publisher later.
        is_mute = self.peers.graph.node_count and not self.peers.graph.users_topics
        return _FIRST_VERDICT * self.simulation.scenario.parameters.control_rate if is_mute else 0


def _housekeepings(seconds: float) -> int:
    return math.floor(seconds * STATUS_RATE + 1e-6)
