"""Lock-step: the world advances one control period once each robot's reading has its answer.

A node on a timer waits for the clock while the simulator waits for its command. lockstep_timeout
breaks that deadlock, and two rules keep such a run repeatable: until the first command only the
clock moves, and the clock goes out only after the odometry of that moment.
"""

import enum
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from robo_sim.core.geometry import Twist
from robo_sim.nodes.lockstep.wall_timers import WallTimerProbe

# All in wall seconds.
RESEND_AFTER = 0.2  # without an answer
WARN_AFTER = 3.0
CONNECT_TIME = 0.25  # for a new node's other topics to connect, and for late answers to arrive
DISCOVERY_TIME = 7.0  # DDS may find a node two announcements later for the odometry than for us
RESTART_TIMEOUT = 10.0
FIRST_FAULT_TIMEOUT, LATER_FAULT_TIMEOUT = 1.0, 0.05  # for a node whose sensor has failed

WALL_TIMER_WARNING = (
    "a node sends cmd_vel while the clock stands: it is on a wall timer, such as C++'s "
    "create_wall_timer, or lacks use_sim_time. Each command is taken for one period's answer, so "
    "this run is slow and won't repeat: run it without lockstep"
)


class Phase(enum.Enum):
    """The machine's state. Without lockstep_timeout, a run begins in RUNNING."""

    CONNECTING = "nodes are still connecting, so the clock is held back"
    CLOCK_ONLY = "only the clock moves, until a timer fires"
    STARTING = "a first command has come, and later ones may yet replace it"
    RUNNING = "each period is answered, and then run"
    DRAINING = "a reset waits for the answers that are on their way"
    RESTARTING = "a reset waits for the odometries and the controllers"


class PeerCounts(NamedTuple):
    """How many other nodes have been found on each kind of topic."""

    clock: int
    cmd_vel_publishers: int
    odometry: int
    scan: int


class LockstepHost(Protocol):
    """The simulator that the machine drives."""

    def is_paused(self) -> bool: ...
    def failed_sensors(self, robot: str) -> Collection[str]: ...
    def cmd_vel_publishers(self, robot: str) -> int: ...
    def publish_readings(self, names: Iterable[str]) -> None: ...
    def publish_clock(self) -> None: ...
    def warn(self, message: str) -> None: ...
    def warn_of_missing_command(self, robot: str) -> None: ...

    def peer_counts(self) -> PeerCounts | None:
        """Count the other nodes on each kind of topic; None if we don't publish /clock."""

    def run_period(self, commands: Mapping[str, list[Twist]], *, is_first: bool) -> None:
        """Apply the commands and run the physics. `is_first` if only the clock has moved before."""

    def skip_period(self) -> None:
        """Move the stamps on, but not the world."""

    def request_restart(self) -> None:
        """Ask the odometries and the controllers to restart."""

    def is_restart_done(self) -> bool: ...
    def reset_world(self) -> None: ...


@dataclass
class RobotSyncState:
    """What is known of one robot's odometry and controller."""

    commands: list[Twist] = field(default_factory=list)  # answers to the present reading
    answered_at: float = math.inf  # when the first of them came, from a user's node
    is_our_controller: bool = False  # sent the last answer; it needs odom, but no clock
    has_answered: bool = False  # ever
    was_silent: bool = False  # in the last period
    is_driven: bool = True  # false if the run has started without it
    is_odom_sent: bool = False
    odom_subscribers: int | None = None  # only our own odometry reports this
    probe: WallTimerProbe = field(default_factory=WallTimerProbe)


class LockstepMachine:
    """Decides when to step. Pass it what arrives, and `poll` it often; `now` is the wall clock."""

    def __init__(
        self, host: LockstepHost, robots: Iterable[str], timeout: float, now: Callable[[], float]
    ) -> None:
        self.phase = self._first_phase = Phase.CLOCK_ONLY if timeout else Phase.RUNNING
        self.timeouts = 0  # periods that went on without their answer
        self._host, self._timeout, self._now = host, timeout, now
        self._publishers = host.cmd_vel_publishers
        self._robots = {robot: RobotSyncState() for robot in robots}
        self._peers: PeerCounts | None = None
        self._peers_changed_at = self._connected_at = 0.0
        self._is_clock_sent = False
        self._opened_at = self._waiting_since = now()

    @property
    def is_restarting(self) -> bool:
        return self.phase in (Phase.DRAINING, Phase.RESTARTING)

    def on_answer(self, robot: str, command: Twist, *, is_our_controller: bool) -> None:
        """Take a command, and run the period if it was the last one missing."""
        state, now = self._robots[robot], self._now()
        if state.is_our_controller and not is_our_controller:
            self._warn_inexact("a command on cmd_vel came from another node than the controller")
        if not is_our_controller:
            if not state.commands:
                state.answered_at = now
                if self.phase is Phase.RUNNING:
                    state.probe.on_answer(now)
            if state.probe.is_unsolicited(now):
                self._host.warn(WALL_TIMER_WARNING)
        state.commands.append(command)
        state.is_our_controller, state.has_answered, state.is_driven = is_our_controller, True, True
        if self.is_restarting:
            self._continue_restart()
            return
        if all(other.is_our_controller and other.commands for other in self._robots.values()):
            self.phase = Phase.RUNNING  # our own controller needs no clock
        if self.phase is not Phase.RUNNING:
            self.phase = Phase.STARTING if self.phase is Phase.CLOCK_ONLY else self.phase
            if now - state.answered_at < WARN_AFTER:  # a wall timer never stops
                self._waiting_since = now
        elif not (self._awaited_robots() or self._host.is_paused() or self._is_probing()):
            self.advance()

    def on_odom(self, robot: str, *, is_current: bool, subscribers: int | None = None) -> None:
        """Note an odom message, and release the clock once every robot's current one is out."""
        state = self._robots[robot]
        if subscribers is not None:
            state.odom_subscribers = subscribers
        if is_current and (subscribers is not None or state.odom_subscribers is None):
            state.is_odom_sent = True
            self._release_clock_after_odom()

    def poll(self) -> None:
        """Act on any expired timeout: finish connecting or a reset, or run the next period."""
        waited, is_connecting = self._now() - self._waiting_since, self._are_peers_connecting()
        if self.is_restarting:
            self._continue_restart()
        elif self._host.is_paused():
            self._waiting_since = self._now()
        elif is_connecting or self.phase is Phase.CONNECTING:
            self._update_connecting(is_connecting)
        elif self.phase is Phase.STARTING:
            if waited > self._start_delay():
                self._start_running()
        elif self.phase is Phase.RUNNING and not self._awaited_robots():
            if not self._is_probing():
                self.advance()
        elif waited > max(map(self._answer_timeout, self._awaited_robots()), default=0.0):
            self._on_timeout()

    def resend_unanswered(self) -> None:
        """Repeat what has no answer, since DDS may have lost it. Call it a few times a second."""
        waited = self._now() - self._opened_at
        is_held = self.phase in (Phase.STARTING, Phase.RESTARTING) or self._is_probing()
        if self.phase is Phase.DRAINING:
            self._resend()
        elif is_held or self._host.is_paused():
            self._opened_at = self._now()
        elif waited > RESEND_AFTER:
            self._resend()
            for robot in self._awaited_robots() if waited > WARN_AFTER else ():
                self._host.warn_of_missing_command(robot)
        answered = (robot for robot, state in self._robots.items() if state.has_answered)
        if self.phase is Phase.RUNNING and any(self._publishers(robot) > 1 for robot in answered):
            cause = "cmd_vel has a second publisher, whose commands are taken as answers"
            self._warn_inexact(cause)

    def advance(self, *, is_first: bool = False) -> None:
        """Run one control period, and publish its readings."""
        if not self._is_clock_sent:
            self._release_clock()
        commands = {robot: state.commands for robot, state in self._robots.items()}
        self._host.run_period(commands, is_first=is_first)
        self._open_period()

    def restart(self) -> None:
        """Begin a reset. It first drains the answers in flight, which would join the new run."""
        is_running = self.phase in (Phase.RUNNING, Phase.DRAINING)
        self.phase, self._waiting_since = Phase.DRAINING, self._now()
        if not is_running:
            self._request_restart()
        self._continue_restart()

    def _continue_restart(self) -> None:
        """Move a reset on: drain the answers, restart the other nodes, then reset the world."""
        waited = self._now() - self._waiting_since
        pending = [self._robots[name] for name in self._awaited_robots() if self._publishers(name)]
        awaits_ours = any(state.is_our_controller for state in pending)
        if self.phase is Phase.DRAINING:
            awaits_users = any(not state.is_our_controller for state in pending)
            if awaits_ours and waited < RESTART_TIMEOUT:
                return
            if awaits_users and waited < (self._timeout or WARN_AFTER):
                return
            self._request_restart()
        if not self._host.is_restart_done() and waited < 2.0 * RESTART_TIMEOUT:
            return
        if not self._host.is_restart_done() or awaits_ours:
            self._warn_inexact("not all nodes took part in the reset; call it again")
        self._host.reset_world()
        self.phase = self._first_phase  # late answers may still come, so begin as at the start
        for state in self._robots.values():
            state.is_driven = True
        self._open_period()

    def _request_restart(self) -> None:
        self.phase = Phase.RESTARTING
        self._host.request_restart()

    def _is_probing(self) -> bool:
        """Whether the clock is being held to detect a wall timer."""
        now = self._now()
        return any(now < state.probe.holds_until for state in self._robots.values())

    def _awaited_robots(self) -> list[str]:
        """Return the robots whose answer is missing, and can come."""
        return [
            robot
            for robot, state in self._robots.items()
            if state.is_driven
            and not state.commands
            and not (state.is_our_controller and "encoders" in self._host.failed_sensors(robot))
        ]

    def _has_sensor_fault(self, robot: str) -> bool:
        """Whether a user's node may be silent because a sensor that triggers it has failed."""
        return not self._robots[robot].is_our_controller and bool(self._host.failed_sensors(robot))

    def _answer_timeout(self, robot: str) -> float:
        """Return the wall seconds to wait for this robot's command, which may be inf."""
        state = self._robots[robot]
        if self.phase is not Phase.RUNNING or not self._has_sensor_fault(robot):
            return self._timeout or math.inf
        if state.was_silent and self._is_clock_sent:
            return min(LATER_FAULT_TIMEOUT, self._timeout or math.inf)
        if state.has_answered:
            return self._timeout or FIRST_FAULT_TIMEOUT
        return DISCOVERY_TIME if self._publishers(robot) else math.inf

    def _on_timeout(self) -> None:
        """Go on without the missing answers: release the clock, or run or skip a period."""
        if not self._is_clock_sent:  # the odometry may be waiting for it too
            self._release_clock()
        elif self.phase is Phase.RUNNING:
            if not all(map(self._has_sensor_fault, self._awaited_robots())):
                self.timeouts += 1
                self._host.warn(
                    f"lock-step got no command within lockstep_timeout, {self.timeouts} time(s) so "
                    f"far, so this run may not repeat; control_rate should be the rate of the "
                    f"controller's timer"
                )
            silent = self._awaited_robots()
            self.advance()
            for robot in silent:
                self._robots[robot].was_silent = True
        elif all(
            self._has_sensor_fault(robot) and self._publishers(robot) for robot in self._robots
        ):
            self._start_running()  # no first command will come until the fault is over
        else:
            self._host.skip_period()
            self._open_period()

    def _update_connecting(self, is_connecting: bool) -> None:
        """Enter or leave CONNECTING, and on a change resend the readings if none is answered."""
        has_commands = any(state.commands for state in self._robots.values())
        was_connecting = self.phase is Phase.CONNECTING
        connected_phase = Phase.STARTING if has_commands else Phase.CLOCK_ONLY
        self.phase = Phase.CONNECTING if is_connecting else connected_phase
        if is_connecting != was_connecting and not has_commands:
            self._publish_readings()  # to learn odom's subscribers; and then for the first tick
        self._waiting_since = self._now()

    def _start_delay(self) -> float:
        """Return how long to wait for more first commands: longer if another robot's is likely."""
        has_our_controller = any(state.is_our_controller for state in self._robots.values())
        if any(has_our_controller or self._publishers(robot) for robot in self._awaited_robots()):
            return DISCOVERY_TIME
        return min(self._timeout, CONNECT_TIME)

    def _start_running(self) -> None:
        """Enter RUNNING, and run the first period with each robot's latest command."""
        self.phase = Phase.RUNNING
        for robot, state in self._robots.items():
            state.is_driven = bool(state.commands or self._publishers(robot))
            del state.commands[:-1]
        self.advance(is_first=True)

    def _open_period(self) -> None:
        """Forget the answers, and publish the new readings."""
        for state in self._robots.values():
            state.commands, state.was_silent, state.is_odom_sent = [], False, False
        self._is_clock_sent = False
        self._publish_readings()
        self._opened_at = self._waiting_since = self._now()

    def _resend(self) -> None:
        if self._timeout and self._is_clock_sent and self.phase in (Phase.RUNNING, Phase.DRAINING):
            # Copies of odom would queue up in a slow node, whose timer would then see a stale one.
            self._host.publish_clock()
        else:
            self._publish_readings()

    def _publish_readings(self) -> None:
        """Publish the unanswered robots' readings, and the clock unless it must follow odom."""
        unanswered = (robot for robot, state in self._robots.items() if not state.commands)
        self._host.publish_readings(unanswered)
        if self._timeout:
            self._release_clock_after_odom(only_without_encoders=True)
        else:
            self._is_clock_sent = True
            self._host.publish_clock()

    def _release_clock_after_odom(self, *, only_without_encoders: bool = False) -> None:
        failed = self._host.failed_sensors
        states = [state for robot, state in self._robots.items() if "encoders" not in failed(robot)]
        if not states or (
            not only_without_encoders and all(state.is_odom_sent for state in states)
        ):
            self._release_clock()

    def _release_clock(self) -> None:
        """Mark this period's clock as sent, and publish it unless nodes are still connecting."""
        if not self._is_clock_sent:
            self._is_clock_sent, self._waiting_since = True, self._now()
        # CONNECTING ends only in a poll, which first resends the readings for the new node.
        if not self._are_peers_connecting() and self.phase is not Phase.CONNECTING:
            self._host.publish_clock()

    def _are_peers_connecting(self) -> bool:
        """Whether a new node may still be connecting, and so get a tick without its data."""
        if self.phase not in (Phase.CONNECTING, Phase.CLOCK_ONLY, Phase.STARTING):
            return False
        if (peers := self._host.peer_counts()) is None:
            return False
        now = self._now()
        if peers != self._peers:
            self._peers, self._peers_changed_at, self._connected_at = peers, now, now + CONNECT_TIME
        matched = sum(state.odom_subscribers or math.inf for state in self._robots.values())
        is_incomplete = matched < peers.odometry or (peers.clock and not peers.cmd_vel_publishers)
        if is_incomplete and now < self._peers_changed_at + DISCOVERY_TIME:
            self._connected_at = now + CONNECT_TIME
        return now < self._connected_at

    def _warn_inexact(self, cause: str) -> None:
        """Warn that the run may no longer be repeatable."""
        self._host.warn(f"lock-step is no longer exact: {cause}")
