"""The users' processes, and our connections to them."""

import math
import time

from robo_sim.core.geometry import Twist
from robo_sim.testing.bench.activity import State
from robo_sim.testing.bench.graph import Graph
from robo_sim.testing.bench.inbox import Inbox
from robo_sim.testing.bench.local_nodes import Rig
from robo_sim.testing.bench.pace import Pace
from robo_sim.testing.bench.rules import Rules
from robo_sim.testing.commands import CLOCK_TOPIC
from robo_sim.testing.processes import NodeError, NodeProcess

# Wall seconds for which the graph must be idle and unchanged before time starts. DDS retries what
# was missed on timers of its own, and between two other processes we can't see that.
_QUIET_ALONE, _QUIET_TOGETHER, _QUIET_WITHOUT_COMMANDER = 0.1, 0.45, 2.0
_LOOK, _SURVEY = 0.01, 0.03  # s between two looks at the processes, and at the graph
_PID_RANGE = 2**22


class Peers:
    """`graph` is the latest that was surveyed."""

    def __init__(self, rig: Rig, inbox: Inbox, rules: Rules) -> None:
        self.processes: list[NodeProcess] = []
        self.graph = Graph(rig.nodes)
        self.is_leaving = False
        self.pace = Pace(inbox, 1.0 / rig.simulator.params.control_rate, rules, self.check)
        self._rig, self._inbox, self._rules = rig, inbox, rules
        self._awaited = 0  # of the processes
        self._is_awaiting = False

    @property
    def running(self) -> list[NodeProcess]:
        """Those that haven't ended."""
        return [process for process in self.processes if process.poll() is None]

    @property
    def has_newcomers(self) -> bool:
        """Whether a process has been added since the last were awaited."""
        return self._awaited < len(self.processes)

    def check(self) -> None:
        """Raise NodeError if one has crashed."""
        if self.is_leaving:
            raise NodeError("the run is over")
        for process in self.processes:
            process.check(is_alone=len(self.processes) == 1)

    def await_newcomers(self) -> None:
        """Until all have connected, and have nothing left to do."""
        if not self.has_newcomers:
            return
        pace, patience = self.pace, self._rules.patience
        began = changed_at = surveyed_at = time.monotonic()
        quiet, is_idle, strays = 0.0, False, _Strays(self._inbox)
        pace.watch_for_wall_timers((), 0.0)  # so that each topic is watched anew
        while True:
            if self.has_newcomers:
                self._awaited, quiet = len(self.processes), 0.0
                self._watch(is_starting=True)
            time.sleep(_LOOK)
            self.check()
            if strays.have_come(to_idle_nodes=is_idle and bool(pace.activity)):
                quiet = 0.0
            if strays.count > 1:
                pace.run_in_real_time("a node sends cmd_vel on a wall timer, or in a loop")
            state = pace.activity.state() if pace.activity else State.IDLE
            if state is State.ASLEEP and strays.moved_at and not pace.why_real_time:
                pace.note_nap(time.monotonic() - strays.moved_at)
            is_idle = state is State.IDLE
            # A node that polls is seen idle now and then, but too seldom to wait for.
            quiet, now = max(quiet + (_LOOK if is_idle else -_LOOK), 0.0), time.monotonic()
            if quiet >= self._quiet_needed() or now > surveyed_at + _SURVEY:
                outline, surveyed_at = self.graph.outline, now
                self.survey()
                if self.graph.outline != outline:
                    quiet, changed_at = 0.0, now
            can_drive = self._inbox.offered or not self._inbox.steered or self.graph.has_nav2
            if pace.why_real_time and can_drive and self._have_joined():
                break
            if is_idle and quiet >= self._quiet_needed():
                break
            if now > min(changed_at + patience / 3.0, began + patience):
                pace.counts_commands |= quiet < _QUIET_ALONE
                break
        self._watch(is_starting=False)
        self._inbox.arrivals.clear()

    def look_for_commanders(self) -> None:
        """A node may create its publisher only once it has something to say."""
        count, known = self._rig.simulator.count_publishers, self.graph.theirs.publishers
        for topic in self._inbox.robots.keys() - self._inbox.topics.keys():
            if count(topic) > len(known.get(topic, ())):
                self.survey()
                self.pace.await_idle()

    def look_for_topics(self) -> None:
        """Likewise for any other, which takes longer."""
        names = {name for name, _ in self._rig.simulator.get_topic_names_and_types()}
        if names - set(self.graph.topics):
            self.survey()
            self.pace.await_idle()

    def survey(self) -> None:
        """Connect to what is in the graph now."""
        graph, inbox, rules = Graph(self._rig.nodes), self._inbox, self._rules
        if self.graph.node_count and not graph.node_count:
            return  # all have ended, and the graph that they left says more
        is_expected = self._is_awaiting or self.has_newcomers
        if _processes_of(graph.clocks) - _processes_of(self.graph.clocks) and not is_expected:
            self.pace.run_in_real_time("a process has started late")
        self.graph, theirs = graph, graph.theirs
        self._rig.keep_clocks(sorted(graph.clocks, key=self._place_in_turn))
        # These can change the run, so a wall timer behind them matters.
        watched = [
            topic
            for topic in graph.users_topics
            if topic in (*inbox.robots, *rules.scored) or theirs.subscriptions.get(topic)
        ]
        if not (rules.is_sealed or inbox.robots.keys() & graph.users_topics):
            watched = graph.users_topics  # what a filter publishes is all that it does
        for topic in (*inbox.robots, *(watched if rules.is_sealed else theirs.publishers)):
            inbox.listen(topic, theirs.publishers.get(topic, []))
        for topic in rules.asked:
            inbox.listen(topic, graph.bench.publishers.get(topic, []))
        self._rig.count_own_subscriptions()
        self.pace.watch_for_wall_timers(watched, self._rig.simulator.stamp * 1e-9)
        if graph.has_nav2:
            self.pace.run_in_real_time("Nav2 goes by the wall clock")

    def stop(self) -> None:
        """End them, with all that they have started."""
        self.interrupt()
        for process in self.processes:
            process.stop()
        if self.pace.activity:
            self.pace.activity.close()

    def interrupt(self) -> None:
        """Begin to end them."""
        for process in self.processes:
            process.interrupt()

    def _watch(self, *, is_starting: bool) -> None:
        self._is_awaiting = is_starting
        if self.pace.activity:
            roots = [process.root for process in self.processes]
            self.pace.activity.watch(roots, is_starting=is_starting)

    def _quiet_needed(self) -> float:
        if not (running := self.running):
            return 0.0
        if not self._have_joined():
            return math.inf  # but not every process is a node
        has_launch = any(process.is_launch for process in running)  # which may delay a node
        if self._inbox.steered and not self._inbox.offered:
            return _QUIET_WITHOUT_COMMANDER if self.pace.activity and not has_launch else math.inf
        is_alone = len(running) == 1 and not (has_launch or self._rig.has_sent)
        return _QUIET_ALONE if is_alone and self.pace.activity else _QUIET_TOGETHER

    def _have_joined(self) -> bool:
        return self.graph.node_count >= len(self.running)

    def _place_in_turn(self, clock: str) -> tuple[int, int, str]:
        """As the processes were started, whose ids wrap round; within one, by name."""
        parts = CLOCK_TOPIC.fullmatch(clock)
        assert parts
        run, pid = int(parts["run"]), int(parts["pid"] or 0)
        root = self.processes[run].root if run < len(self.processes) else 0
        return run, (pid - root) % _PID_RANGE, parts["node"]


class _Strays:
    """Commands before the clock has started. Any node may send one, or some stops as it sets up."""

    def __init__(self, inbox: Inbox) -> None:
        self.count, self._inbox = 0, inbox
        self.moved_at = 0.0  # the wall time of the latest, if that was no stop
        inbox.collect()
        self._commanded = dict(inbox.commanded)

    def have_come(self, *, to_idle_nodes: bool) -> bool:
        """Since the last call."""
        inbox, before = self._inbox, self._commanded
        inbox.collect()
        self._commanded = dict(inbox.commanded)
        sent = [inbox.latest[name] for name in before if inbox.commanded[name] > before[name]]
        is_moving = any(command != Twist() for command in sent)
        have_come = bool(sent) and (to_idle_nodes or is_moving)
        self.count += have_come
        if sent:
            self.moved_at = time.monotonic() if is_moving else 0.0
        return have_come


def _processes_of(clocks: list[str]) -> set[str]:
    return {clock.rpartition("/_clock/")[2] for clock in clocks}
