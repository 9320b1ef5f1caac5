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

PATIENCE = 2.5  # s; a slower wall timer may pass for a quiet node
_MARGIN = 0.03  # s


class WallTimerProbe:
    """A wall timer's messages may pass for answers to the ticks. So now and then the clock is held
    for `gaps` times as long as the last two lay apart, in which a wall timer fires again."""

    def __init__(self, gaps: float = 3.5) -> None:
        self.answers, self.holds_until = 0, 0.0
        self._gaps, self._next_probe = gaps, 2
        self._answered_at = self._late_from = 0.0
        self._late = 0  # messages in this hold

    def on_answer(self, now: float) -> None:
        """A tick has had its first message."""
        gap, self._answered_at = now - self._answered_at, now
        self.answers += 1
        if self.answers == self._next_probe:
            self._next_probe *= 32
            self.holds_until = now + self._gaps * min(gap + _MARGIN, PATIENCE)
            self._late_from, self._late = now + 0.5 * gap + _MARGIN, 0

    def is_unprompted(self, now: float) -> bool:
        """For one who can't see the node idle, and so must forgive it one late message."""
        self._late += self._late_from < now < self.holds_until
        return self._late > 1


class WallTimerWatch:
    """For one topic of nodes that can be seen idle.

    Until its first messages have come, time passes no faster than real time, so that a wall timer
    shows itself before it has missed anything.
    """

    def __init__(self, time: float) -> None:
        self._probe, self._heard_at = WallTimerProbe(1.2), time

    def keep_waiting(self, time: float) -> None:
        """The patience for its first messages begins anew."""
        self._heard_at = time

    def hold(self, has_sent: bool, time: float, now: float, rest_of_period: float) -> float:
        """After each tick: for how many wall seconds the clock should stand."""
        if has_sent:
            self._heard_at = time
            self._probe.on_answer(now)
        elif self._probe.answers < 2 and time - self._heard_at < PATIENCE:
            return rest_of_period
        return self._probe.holds_until - now


# All in wall seconds.
RESEND_AFTER = 0.2  # without an answer
COMPLAIN_AFTER = 3.0
SETTLING = 0.25  # for a new node's other topics to connect, and for late answers to arrive
DISCOVERY = 7.0  # DDS may find a node two announcements later for the odometry than for us
RESTART_PATIENCE = 10.0
FIRST_SILENCE, LATER_SILENCE = 1.0, 0.05  # for a node whose sensor has failed
WALL_TIMER = (
    "a node sends cmd_vel while the clock stands: it is on a wall timer, such as C++'s "
    "create_wall_timer, or lacks use_sim_time. Each command is taken for one period's answer, so "
    "this run is slow and won't repeat: run it without lockstep"
)


class State(enum.Enum):
    """Without lockstep_timeout, a run begins in RUNNING."""

    SETTLING = "nodes are still connecting, so the clock is held back"
    WAKING = "only the clock moves, until a timer fires"
    STARTING = "a first command has come, and later ones may yet replace it"
    RUNNING = "each period is answered, and then run"
    DRAINING = "a reset waits for the answers that are on their way"
    RESTARTING = "a reset waits for the odometries and the controllers"


class Peers(NamedTuple):
    """How many other nodes have been found on each kind of topic."""

    clock: int
    commanders: int
    odometry: int
    scan: int


class Link(Protocol):
    """The world and its wires."""

    def is_paused(self) -> bool:
        """Whether time must stand."""

    def failed_sensors(self, robot: str) -> Collection[str]:
        """Those that send nothing now."""

    def commanders(self, robot: str) -> int:
        """How many nodes can command it."""

    def peers(self) -> Peers | None:
        """None if the clock is not ours to hold back."""

    def publish_readings(self, names: Iterable[str]) -> None:
        """Those of the present moment, perhaps once more."""

    def publish_clock(self) -> None:
        """The present moment."""

    def run_period(self, commands: Mapping[str, list[Twist]], *, is_first: bool) -> None:
        """Obey these, and run the physics. `is_first` if only the clock has moved before."""

    def skip_period(self) -> None:
        """Move the stamps on, but not the world."""

    def ask_to_restart(self) -> None:
        """Ask the odometries and the controllers."""

    def have_restarted(self) -> bool:
        """Whether all of those have replied."""

    def reset_world(self) -> None:
        """Begin the scenario again, under a new stamp."""

    def warn(self, message: str) -> None:
        """Tell the user."""

    def say_why_it_waits(self, robot: str) -> None:
        """Tell the user what is missing."""


@dataclass
class _Seat:
    """What is known of one robot's nodes."""

    commands: list[Twist] = field(default_factory=list)  # answers to the present reading
    answered_at: float = math.inf  # when the first of a user's came
    is_marked: bool = False  # the last answer was our own controller's, which follows the odometry
    has_answered: bool = False  # ever
    was_silent: bool = False  # in the last period
    is_driven: bool = True  # false if the run has set off without it
    odometry_is_out: bool = False
    odometry_reaches: int | None = None  # subscribers; only our own odometry tells
    probe: WallTimerProbe = field(default_factory=WallTimerProbe)


class Lockstep:
    """Tell it what comes in, and `poll` it often. `now` gives wall seconds."""

    def __init__(
        self, link: Link, robots: Iterable[str], timeout: float, now: Callable[[], float]
    ) -> None:
        self.state = self._first_state = State.WAKING if timeout else State.RUNNING
        self.timeouts = 0  # periods that went on without their answer
        self._link, self._timeout, self._now = link, timeout, now
        self._seats = {robot: _Seat() for robot in robots}
        self._newcomers = _Newcomers()
        self._clock_is_out = False
        self._offered_at = self._waiting_since = now()

    @property
    def is_restarting(self) -> bool:
        """Whether a reset is still under way."""
        return self.state in (State.DRAINING, State.RESTARTING)

    def on_answer(self, robot: str, command: Twist, *, is_marked: bool) -> None:
        """A command has come."""
        seat = self._seats[robot]
        if seat.is_marked and not is_marked:
            self._say_inexact("a command on cmd_vel came from another node than the controller")
        if not is_marked and self._is_unprompted(seat):
            self._link.warn(WALL_TIMER)
        seat.commands.append(command)
        seat.is_marked, seat.has_answered, seat.is_driven = is_marked, True, True
        if self.is_restarting:
            self._go_on_restarting()
            return
        if all(other.is_marked and other.commands for other in self._seats.values()):
            self.state = State.RUNNING  # our own controller needs no clock
        if self.state is not State.RUNNING:
            self.state = State.STARTING if self.state is State.WAKING else self.state
            if self._now() - seat.answered_at < COMPLAIN_AFTER:  # a wall timer never stops
                self._waiting_since = self._now()
        elif not (self._awaited() or self._link.is_paused() or self._is_probing()):
            self.advance()

    def on_odometry(self, robot: str, *, is_current: bool, reaches: int | None = None) -> None:
        """Ours says when odom has gone out to all and to how many, since we may hear it first."""
        seat = self._seats[robot]
        if reaches is not None:
            seat.odometry_reaches = reaches
        if is_current and (reaches is not None or seat.odometry_reaches is None):
            seat.odometry_is_out = True
            self._send_clock_after_odometry()

    def poll(self) -> None:
        """Act on the time that has passed."""
        waited, is_settling = self._now() - self._waiting_since, self._is_settling()
        if self.is_restarting:
            self._go_on_restarting()
        elif self._link.is_paused():
            self._waiting_since = self._now()
        elif is_settling or self.state is State.SETTLING:
            self._settle(is_settling)
        elif self.state is State.STARTING:
            if waited > self._time_for_stragglers():
                self._set_off()
        elif self.state is State.RUNNING and not self._awaited():
            if not self._is_probing():
                self.advance()
        elif waited > max(map(self._patience, self._awaited()), default=0.0):
            self._time_out()

    def remind(self) -> None:
        """A few times a second: repeat what has no answer yet, since DDS may have lost it."""
        waited = self._now() - self._offered_at
        if self.state is State.DRAINING:
            self._repeat()
        elif (
            self._link.is_paused()
            or self._is_probing()
            or self.state in (State.STARTING, State.RESTARTING)
        ):
            self._offered_at = self._now()
        elif waited > RESEND_AFTER:
            self._repeat()
            for robot in self._awaited() if waited > COMPLAIN_AFTER else ():
                self._link.say_why_it_waits(robot)
        if self.state is State.RUNNING and any(
            seat.has_answered and self._link.commanders(robot) > 1
            for robot, seat in self._seats.items()
        ):
            self._say_inexact("cmd_vel has a second publisher, whose commands are taken as answers")

    def advance(self, *, is_first: bool = False) -> None:
        """Run one control period, and offer its readings."""
        if not self._clock_is_out:
            self._send_clock()
        commands = {robot: seat.commands for robot, seat in self._seats.items()}
        self._link.run_period(commands, is_first=is_first)
        self._offer()

    def restart(self) -> None:
        """Nothing may be on its way when the others start anew, or it would join the new run."""
        is_under_way = self.state in (State.RUNNING, State.DRAINING)
        self.state, self._waiting_since = State.DRAINING, self._now()
        if not is_under_way:
            self._ask_to_restart()
        self._go_on_restarting()

    def _go_on_restarting(self) -> None:
        waited = self._now() - self._waiting_since
        owed = [self._seats[robot] for robot in self._awaited() if self._link.commanders(robot)]
        if self.state is State.DRAINING:
            others = self._timeout or COMPLAIN_AFTER
            if any(waited < (RESTART_PATIENCE if seat.is_marked else others) for seat in owed):
                return
            self._ask_to_restart()
        if not self._link.have_restarted() and waited < 2.0 * RESTART_PATIENCE:
            return
        if not self._link.have_restarted() or any(seat.is_marked for seat in owed):
            self._say_inexact("not all nodes took part in the reset; call it again")
        self._link.reset_world()
        self.state = self._first_state  # late answers may still come, so begin as at the start
        for seat in self._seats.values():
            seat.is_driven = True
        self._offer()

    def _ask_to_restart(self) -> None:
        self.state = State.RESTARTING
        self._link.ask_to_restart()

    def _is_unprompted(self, seat: _Seat) -> bool:
        """Note a user's command. True if it shows a wall timer."""
        now = self._now()
        if not seat.commands:
            seat.answered_at = now
            if self.state is State.RUNNING:
                seat.probe.on_answer(now)
        return seat.probe.is_unprompted(now)

    def _is_probing(self) -> bool:
        now = self._now()
        return any(now < seat.probe.holds_until for seat in self._seats.values())

    def _awaited(self) -> list[str]:
        """The robots whose answer is missing, and can come."""
        return [
            robot
            for robot, seat in self._seats.items()
            if seat.is_driven
            and not seat.commands
            and not (seat.is_marked and "encoders" in self._link.failed_sensors(robot))
        ]

    def _is_excused(self, robot: str) -> bool:
        """A node that answers a sensor's messages falls silent with that sensor."""
        return not self._seats[robot].is_marked and bool(self._link.failed_sensors(robot))

    def _patience(self, robot: str) -> float:
        seat = self._seats[robot]
        if self.state is not State.RUNNING or not self._is_excused(robot):
            return self._timeout or math.inf
        if seat.was_silent and self._clock_is_out:
            return min(LATER_SILENCE, self._timeout or math.inf)
        if seat.has_answered:
            return self._timeout or FIRST_SILENCE
        return DISCOVERY if self._link.commanders(robot) else math.inf

    def _time_out(self) -> None:
        if not self._clock_is_out:  # the odometry may be waiting for it too
            self._send_clock()
        elif self.state is State.RUNNING:
            if not all(map(self._is_excused, self._awaited())):
                self.timeouts += 1
                self._link.warn(
                    f"lock-step got no command within lockstep_timeout, {self.timeouts} time(s) so "
                    f"far, so this run may not repeat; control_rate should be the rate of the "
                    f"controller's timer"
                )
            silent = self._awaited()
            self.advance()
            for robot in silent:
                self._seats[robot].was_silent = True
        elif all(self._is_excused(robot) and self._link.commanders(robot) for robot in self._seats):
            self._set_off()  # no first command will come until the fault is over
        else:
            self._link.skip_period()
            self._offer()

    def _settle(self, is_settling: bool) -> None:
        has_commands = any(seat.commands for seat in self._seats.values())
        was_settling = self.state is State.SETTLING
        self.state = (
            State.SETTLING if is_settling else State.STARTING if has_commands else State.WAKING
        )
        if is_settling != was_settling and not has_commands:
            self._send()  # to hear whom the odometry reaches; and then for the first tick
        self._waiting_since = self._now()

    def _time_for_stragglers(self) -> float:
        """Longer if another robot's first command is likely to come."""
        is_launched = any(seat.is_marked for seat in self._seats.values())
        if any(is_launched or self._link.commanders(robot) for robot in self._awaited()):
            return DISCOVERY
        return min(self._timeout, SETTLING)

    def _set_off(self) -> None:
        self.state = State.RUNNING
        for robot, seat in self._seats.items():
            seat.is_driven = bool(seat.commands or self._link.commanders(robot))
            del seat.commands[:-1]
        self.advance(is_first=True)

    def _offer(self) -> None:
        for seat in self._seats.values():
            seat.commands, seat.was_silent, seat.odometry_is_out = [], False, False
        self._clock_is_out = False
        self._send()
        self._offered_at = self._waiting_since = self._now()

    def _repeat(self) -> None:
        if self._timeout and self._clock_is_out and self.state in (State.RUNNING, State.DRAINING):
            # Copies of odom would queue up in a slow node, whose timer would then see a stale one.
            self._link.publish_clock()
        else:
            self._send()

    def _send(self) -> None:
        self._link.publish_readings(name for name, seat in self._seats.items() if not seat.commands)
        if self._timeout:
            self._send_clock_after_odometry(if_none_can_come=True)
        else:
            self._clock_is_out = True
            self._link.publish_clock()

    def _send_clock_after_odometry(self, *, if_none_can_come: bool = False) -> None:
        failed = self._link.failed_sensors
        seats = [seat for robot, seat in self._seats.items() if "encoders" not in failed(robot)]
        if not seats or (not if_none_can_come and all(seat.odometry_is_out for seat in seats)):
            self._send_clock()

    def _send_clock(self) -> None:
        if not self._clock_is_out:
            self._clock_is_out, self._waiting_since = True, self._now()
        if not self._is_settling():
            self._link.publish_clock()

    def _is_settling(self) -> bool:
        if self.state not in (State.SETTLING, State.WAKING, State.STARTING):
            return False
        reached = sum(seat.odometry_reaches or math.inf for seat in self._seats.values())
        return self._newcomers.are_connecting(self._link.peers(), reached, self._now())

    def _say_inexact(self, cause: str) -> None:
        self._link.warn(f"lock-step is no longer exact: {cause}")


class _Newcomers:
    """A node that is still setting up might get a tick without the data before it."""

    def __init__(self) -> None:
        self._peers: Peers | None = None
        self._joined_at = self._settled_at = 0.0

    def are_connecting(self, peers: Peers | None, odometry_reaches: float, now: float) -> bool:
        if peers is None:
            return False
        if peers != self._peers:
            self._peers, self._joined_at, self._settled_at = peers, now, now + SETTLING
        is_incomplete = odometry_reaches < peers.odometry or (peers.clock and not peers.commanders)
        if is_incomplete and now < self._joined_at + DISCOVERY:
            self._settled_at = now + SETTLING
        return now < self._settled_at
