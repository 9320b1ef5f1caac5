"""Synchronizes the bench with the user's nodes: at their start-up, and after each message.

Normally the bench waits until their processes are idle. If it can't tell, it counts commands. If
a node depends on the wall clock, the run switches to real time; if a node may, the run goes no
faster than that. Durations are in wall seconds.
"""

import math
import os
import time
from collections.abc import Iterable

from robo_sim.core.geometry import Twist
from robo_sim.core.timing import MAX_LAG, Deadlines
from robo_sim.nodes.lockstep.wall_timers import WallTimerDetector
from robo_sim.testing.activity import Activity, ActivityMonitor, can_detect_idle
from robo_sim.testing.commands import CLOCK_TOPIC
from robo_sim.testing.local_nodes import LocalNodes
from robo_sim.testing.options import BenchOptions
from robo_sim.testing.process_clock import ProcessClock
from robo_sim.testing.processes import BusyError, NodeError, NodeProcess
from robo_sim.testing.topics import GraphSnapshot, TopicListener

# How long the graph must be idle and unchanged before time starts. DDS retries missed discovery
# on timers of its own, which can't be observed between two other processes.
_SETTLE_SINGLE, _SETTLE_SEVERAL, _SETTLE_INCOMPLETE = 0.1, 0.45, 2.0
# A new node is told of all endpoints at once. More than this many can overflow its socket on a busy
# machine, and Fast DDS offers the lost ones again only with its next heartbeat, after 1 s.
_MAX_ENDPOINT_BURST, _SETTLE_AFTER_HEARTBEAT = 128, 1.25
_STARTUP_POLL, _GRAPH_POLL = 0.01, 0.03
_MIN_POLL, _MAX_POLL = 1e-4, 0.005  # the back-off while waiting for idle processes
_BUSY_WAIT = 0.003  # before the back-off, if there is a spare core
_IDLE_POLLS = 10  # in a row, after which commands need not be counted
_MAX_SLEEP_DEBT = 0.25  # by which a node's sleeps after its commands may outlast simulated time
_MAX_COMMAND_BURST = 2.0  # of commands without an idle moment
_SLEEP_REASON = "a node times its commands by sleeping"
_COMPILED_REASON = (
    "a program that is not Python may read the wall clock, so time passed no faster than that; if "
    "yours keeps to ROS time, set lockstep to true"
)
_PID_RANGE = 2**22


class UserNodes:
    """The user's processes, and the bench's connections to their topics."""

    def __init__(self, local: LocalNodes, clock: ProcessClock, options: BenchOptions) -> None:
        self._local, self.clock, self._options = local, clock, options
        self.estimates = local.simulator.reporter.estimates
        self.scored_topics = list(self.estimates.topics.values())
        self.processes: list[NodeProcess] = []
        self.graph = GraphSnapshot(local.nodes)
        self.is_cancelled = False  # set from another thread, to abort any wait
        robots = {
            robot.scope.full_name("cmd_vel"): name
            for name, robot in local.simulator.robots.items()
            if name not in options.builtin_robots
        }
        self.listener = TopicListener(local.simulator, robots)
        self.pacer = Pacer(self, 1.0 / local.simulator.params.control_rate, options)
        self._known_count, self._is_starting = 0, False

    @property
    def running(self) -> list[NodeProcess]:
        return [process for process in self.processes if process.poll() is None]

    @property
    def has_new_processes(self) -> bool:
        return self._known_count < len(self.processes)

    def raise_if_failed(self) -> None:
        """Raise NodeError for a crash, a flooded log or a cancelled run. Note a wall clock."""
        if use := self.clock.shared.wall_clock_use:
            self.pacer.switch_to_real_time(f"a node {use.decode()}")
        if self.is_cancelled:
            raise NodeError("the run is over")
        for process in self.processes:
            process.raise_if_failed(is_alone=len(self.processes) == 1)

    def wait_for_startup(self) -> None:
        """Wait a limited time for new processes to connect and idle. May switch to real time."""
        if not self.has_new_processes:
            return
        pacer, listener, patience = self.pacer, self.listener, self._options.patience
        started_at = changed_at = updated_at = time.monotonic()
        settled, is_idle = 0.0, False
        # Any node may send one command before the clock starts, or some stops as it sets up.
        early_commands, moved_at = 0, 0.0
        listener.poll()
        counts = dict(listener.command_counts)
        pacer.watch_for_wall_timers((), 0.0)  # so that each topic is watched afresh
        while True:
            if self.has_new_processes:
                self._known_count, settled = len(self.processes), 0.0
                self._set_watched_processes(is_starting=True)
            time.sleep(_STARTUP_POLL)
            self.raise_if_failed()
            listener.poll()
            before, counts = counts, dict(listener.command_counts)
            if robots := [name for name in counts if counts[name] > before[name]]:
                is_moving = any(listener.last_commands[name] != Twist() for name in robots)
                moved_at = time.monotonic() if is_moving else 0.0
                if is_moving or (is_idle and pacer.activity):
                    early_commands, settled = early_commands + 1, 0.0
            if early_commands > 1:
                pacer.switch_to_real_time("a node sends cmd_vel on a wall timer, or in a loop")
            state = pacer.activity.state() if pacer.activity else Activity.IDLE
            if state is Activity.ASLEEP and moved_at and not pacer.real_time_reason:
                pacer.note_sleep(time.monotonic() - moved_at)
            is_idle, now = state is Activity.IDLE, time.monotonic()
            # A node that polls is seen idle now and then, but too seldom to wait for.
            settled = max(settled + (_STARTUP_POLL if is_idle else -_STARTUP_POLL), 0.0)
            if settled >= self._settling_time() or now > updated_at + _GRAPH_POLL:
                fingerprint, updated_at = self.graph.fingerprint, now
                self.update_graph()
                if self.graph.fingerprint != fingerprint:
                    settled, changed_at = 0.0, now
            can_drive = listener.connected_robots or not listener.robots or self.graph.has_nav2
            if pacer.real_time_reason and can_drive and self.graph.node_count >= len(self.running):
                break
            if is_idle and settled >= self._settling_time():
                break
            if now > min(changed_at + patience / 3.0, started_at + patience):
                pacer.counts_commands |= settled < _SETTLE_SINGLE
                break
        self._set_watched_processes(is_starting=False)
        listener.active_topics.clear()
        if pacer.activity and self.graph.node_count and self.running and not self._options.lockstep:
            pacer.may_read_wall_clock |= not self.clock.is_followed_by(pacer.activity.pids)

    def discover_cmd_vel_publishers(self) -> None:
        """Connect to a node that creates its publisher only once it has a command."""
        count, known = self._local.simulator.count_publishers, self.graph.remote.publishers
        for topic in self.listener.robots.keys() - self.listener.buffers.keys():
            if count(topic) > len(known.get(topic, ())):
                self.update_graph()
                self.pacer.wait_for_idle()

    def discover_topics(self) -> None:
        """Connect to any new topic. This is too slow for every tick."""
        names = {name for name, _ in self._local.simulator.get_topic_names_and_types()}
        if names - set(self.graph.topics):
            self.update_graph()
            self.pacer.wait_for_idle()

    def update_graph(self) -> None:
        """Refresh the ROS graph, the clock topics, the subscriptions and the wall timer watch.

        Switch the run to real time if Nav2 is there, or if a process started late.
        """
        graph, listener, options = GraphSnapshot(self._local.nodes), self.listener, self._options
        if self.graph.node_count and not graph.node_count:
            return  # all have exited, and the last graph is more use for a diagnosis
        old, new = ({c.rpartition("/_clock/")[2] for c in g.clocks} for g in (self.graph, graph))
        if new - old and not (self._is_starting or self.has_new_processes):
            self.pacer.switch_to_real_time("a process has started late")
        self.graph, remote = graph, graph.remote
        self._local.set_clock_topics(sorted(graph.clocks, key=self._clock_order))
        # These can change the run, so a wall timer behind them matters.
        inputs = (*listener.robots, *self.scored_topics)
        watched = [t for t in graph.user_topics if t in inputs or remote.subscriptions.get(t)]
        if not (options.is_restricted or listener.robots.keys() & graph.user_topics):
            watched = graph.user_topics  # what a filter publishes is all that it does
        for topic in (*listener.robots, *(watched if options.is_restricted else remote.publishers)):
            listener.subscribe(topic, remote.publishers.get(topic, []))
        for topic in options.requested_topics:
            listener.subscribe(topic, graph.local.publishers.get(topic, []))
        self.estimates.connect()
        self._local.count_local_subscriptions()
        self.pacer.watch_for_wall_timers(watched, self._local.simulator.stamp * 1e-9)
        if graph.has_nav2:
            self.pacer.switch_to_real_time("Nav2 uses the wall clock")

    def interrupt(self) -> None:
        for process in self.processes:
            process.interrupt()
        self.clock.close()

    def stop(self) -> None:
        self.interrupt()
        for process in self.processes:
            process.stop()
        if self.pacer.activity:
            self.pacer.activity.close()

    def _set_watched_processes(self, *, is_starting: bool) -> None:
        """Give the idle detector the current processes, and enter or leave start-up mode."""
        self._is_starting = self.clock.shared.is_starting = is_starting
        if self.pacer.activity:
            roots = [process.supervisor_pid for process in self.processes]
            self.pacer.activity.watch(roots, is_starting=is_starting)

    def _settling_time(self) -> float:
        """Return how long the graph must be idle and unchanged before time starts."""
        if not (running := self.running):
            return 0.0
        if self.graph.node_count < len(running):
            return math.inf  # until the timeout, since not every process is a node
        # A launch file may delay a node.
        is_observable = self.pacer.activity and not any(process.is_launch for process in running)
        listener, is_restricted = self.listener, self._options.is_restricted
        is_unscored = is_restricted and set(self.scored_topics) - set(listener.buffers)
        if is_unscored or (listener.robots and not listener.connected_robots):
            return _SETTLE_INCOMPLETE if is_observable else math.inf
        if self.graph.lacks_subscriptions:  # DDS announces those apart, and may have to again
            return _SETTLE_INCOMPLETE
        if self.graph.endpoint_count > _MAX_ENDPOINT_BURST:
            return _SETTLE_AFTER_HEARTBEAT
        is_single = len(running) == 1 and not self._local.has_published
        return _SETTLE_SINGLE if is_single and is_observable else _SETTLE_SEVERAL

    def _clock_order(self, topic: str) -> tuple[int, int, str]:
        """Sort clock topics by their process's start, whose pid may wrap, and then by node name."""
        match = CLOCK_TOPIC.fullmatch(topic)
        assert match
        index, pid = int(match["run"]), int(match["pid"] or 0)
        root = self.processes[index].supervisor_pid if index < len(self.processes) else 0
        return index, (pid - root) % _PID_RANGE, match["node"]


class Pacer:
    """Decides when the bench may continue.

    Where the system can't tell which processes are idle, or a node never is, it `counts_commands`:
    a period then ends with one command for each robot.
    """

    def __init__(self, nodes: UserNodes, period: float, options: BenchOptions) -> None:
        self.real_time_reason = "lockstep is false" if options.lockstep is False else ""
        self.may_read_wall_clock = self._has_counted_commands = False
        self.activity = ActivityMonitor() if can_detect_idle() else None
        self.counts_commands = not self.activity
        self.timeouts = 0
        self._nodes, self._listener = nodes, nodes.listener
        self._period, self._options = period, options
        self._watches: dict[str, WallTimerDetector] = {}
        self._sleep_debt, self._idle_polls = 0.0, 0
        self._deadlines: Deadlines | None = None
        self._periods_due = 0  # in real time

    @property
    def waits_for_idle(self) -> bool:
        return not (self.counts_commands or self.real_time_reason)

    @property
    def why_unrepeatable(self) -> str:
        """A sentence on why the run may not repeat; empty only if the bench could see all."""
        if self.real_time_reason:
            return f"this run went in real time, and may not repeat: {self.real_time_reason}"
        if self.may_read_wall_clock:
            return f"this run may not repeat: {_COMPILED_REASON}"
        if self._has_counted_commands:
            cause = "a node is never idle" if self.activity else "this system hides who is idle"
            return f"this run may not repeat: {cause}, so each period ended with a command"
        return ""

    def watch_for_wall_timers(self, topics: Iterable[str], sim_time: float) -> None:
        """Set the topics that are probed for wall timers. Those already probed keep their state."""
        self._watches = {t: self._watches.get(t) or WallTimerDetector(sim_time) for t in topics}

    def switch_to_real_time(self, reason: str) -> None:
        self.real_time_reason = self.real_time_reason or reason

    def wait_for_idle(self, include_local_dds: bool = True) -> None:
        """Wait until all messages have been handled, or a node shows that it needs real time."""
        if not (self.activity and self.waits_for_idle):
            return
        started_at = polled_at = time.monotonic()
        pause, commands, first_command_at = _MIN_POLL, self._command_count(), math.inf
        while True:
            # Sleeping and waking takes about as long as a small node's response.
            if self.activity.has_spare_core and polled_at - started_at < _BUSY_WAIT:
                os.sched_yield()
            else:
                time.sleep(pause := min(1.2 * pause, _MAX_POLL))
            state, now = self.activity.state(include_local_dds), time.monotonic()
            if state is Activity.IDLE:
                break
            if state is Activity.ASLEEP or pause == _MAX_POLL:
                self._nodes.raise_if_failed()
                self._listener.poll()
                if self._command_count() > commands:
                    commands, first_command_at = self._command_count(), min(first_command_at, now)
                    if now - first_command_at > _MAX_COMMAND_BURST:
                        self.switch_to_real_time("a node commands in a loop of its own")
                    elif self._sleep_debt > _MAX_SLEEP_DEBT:
                        self.switch_to_real_time(_SLEEP_REASON)
                if state is Activity.ASLEEP and first_command_at < now:
                    self._sleep_debt += now - polled_at
                    self.note_sleep(self._sleep_debt)
                if self.real_time_reason:
                    return
                if now - started_at > self._options.patience:
                    raise self.busy_error()
            polled_at = now
        if self._sleep_debt > _MAX_SLEEP_DEBT:
            self._listener.poll()
            if self._command_count() > commands:
                self.switch_to_real_time(_SLEEP_REASON)

    def note_sleep(self, seconds: float) -> None:
        """Switch to real time if a node has slept too long since its command, unless it hangs."""
        assert self.activity
        if seconds > self._options.max_sleep and self.activity.sleep_left < self._options.patience:
            self.switch_to_real_time(_SLEEP_REASON)
            self._periods_due = round(seconds / self._period)  # in which the command was to act

    def wait_for_commands(self, robots: Iterable[str]) -> bool:
        """Wait for each robot's command, or stop counting once idle. Return False on a timeout."""
        end = time.monotonic() + self._options.command_timeout
        while self.counts_commands and not self.real_time_reason:
            self._listener.poll()
            state = self.activity.state() if self.activity else Activity.BUSY
            is_answered = all(self._listener.commands[robot] for robot in robots)
            is_idle = state is Activity.IDLE or (state is Activity.ASLEEP and is_answered)
            self._idle_polls = self._idle_polls + 1 if is_idle else 0
            if self.activity and self._idle_polls > _IDLE_POLLS:  # so it was only slow to start
                self.activity.treat_sleepers_as_idle()
                self.counts_commands = False
            elif is_answered:
                self._has_counted_commands = True
                break
            elif time.monotonic() > end:
                return False
            else:
                self._nodes.raise_if_failed()
                time.sleep(2 * _MIN_POLL)
        return True

    def probe_for_wall_timers(self, sim_time: float, tick_started_at: float) -> None:
        """Hold the clock after some ticks, and switch to real time if a node still publishes."""
        listener, now = self._listener, time.monotonic()
        listener.poll()
        # One command in each period and a sleep after it is only a slow node, if that is allowed.
        is_single = all(len(commands) < 2 for commands in listener.commands.values())
        is_slow = is_single and self._options.max_sleep > _MAX_SLEEP_DEBT
        self._sleep_debt = 0.0 if is_slow else max(self._sleep_debt - self._period, 0.0)
        rest_of_period = tick_started_at + self._period - now
        holds = [
            watch.hold_time(topic in listener.active_topics, sim_time, now, rest_of_period)
            for topic, watch in self._watches.items()
        ]
        listener.active_topics.clear()
        if (hold := max(holds, default=0.0)) <= 0.0 or self.real_time_reason:
            return
        schedstats = self.activity.main_thread_schedstats if self.activity else list
        before = schedstats()
        while not self.real_time_reason and (left := now + hold - time.monotonic()) > 0.0:
            time.sleep(min(left, _MAX_POLL))
            listener.poll()
            for topic in sorted(listener.active_topics & self._watches.keys()):
                self.switch_to_real_time(f"a node sends {topic} on a wall timer")
        if schedstats() != before and not self._command_count():  # a wall timer, silent so far?
            for watch in self._watches.values():
                watch.restart_wait(sim_time)

    def wait_for_deadline(self) -> None:
        """Sleep until the next period is due, if the run must keep to the wall clock."""
        if not (self.real_time_reason or self.may_read_wall_clock):
            return
        self._deadlines = self._deadlines or Deadlines(self._period, time.monotonic(), MAX_LAG)
        while not self._periods_due:
            time.sleep(max(self._deadlines.next - time.monotonic(), 0.0))
            self._periods_due = self._deadlines.steps_due(time.monotonic())
        self._periods_due -= 1

    def busy_error(self) -> BusyError:
        is_asleep = self.activity and self.activity.sleepers
        how = "it sleeps in the middle of its work" if is_asleep else "it never became idle"
        return BusyError(f"the node is still busy after {self._options.patience:g} s: {how}")

    def _command_count(self) -> int:
        return sum(self._listener.command_counts.values())
