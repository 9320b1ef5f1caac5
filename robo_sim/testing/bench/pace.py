"""When the bench may go on: once the users' processes are idle, or else in real time."""

import math
import os
import time
from collections.abc import Callable, Iterable

from robo_sim.core.timing import MAX_LAG, Deadlines
from robo_sim.nodes.lockstep.machine import WallTimerWatch
from robo_sim.testing.bench.activity import Activity, State, can_tell
from robo_sim.testing.bench.inbox import Inbox
from robo_sim.testing.bench.rules import Rules
from robo_sim.testing.processes import BusyError, NodeError

_SLEEPS = "a node times its commands by sleeping"
_RESTS = 10  # looks in a row
# All in wall seconds.
_FIRST_LOOK, _SLOWEST_LOOK = 1e-4, 0.005
_EAGER = 0.003  # for which it looks without a pause, if that takes no core from anyone
_OVERSLEPT = 0.25  # by which a node's sleeps after its commands may outlast the world's time
_STREAM = 2.0  # of commands, without a rest between them


class Pace:
    """`check` raises NodeError if a process has crashed.

    Where the system doesn't tell who is idle, or a node never is, it `counts_commands`: a period
    then ends with one command for each robot.
    """

    def __init__(self, inbox: Inbox, period: float, rules: Rules, check: Callable[[], None]):
        self.why_real_time = ""
        self.activity = Activity() if can_tell() else None
        self.counts_commands = not self.activity
        self.timeouts = 0
        self._inbox, self._period, self._rules, self._check = inbox, period, rules, check
        self._watches: dict[str, WallTimerWatch] = {}
        self._overslept, self._rests = 0.0, 0
        self._deadlines: Deadlines | None = None
        self._owed = 0  # periods that are due in real time

    @property
    def is_exact(self) -> bool:
        """Whether it waits until the nodes are idle."""
        return not (self.counts_commands or self.why_real_time)

    def watch_for_wall_timers(self, topics: Iterable[str], now: float) -> None:
        """On these topics alone. `now` is the simulated time."""
        self._watches = {name: self._watches.get(name) or WallTimerWatch(now) for name in topics}

    def run_in_real_time(self, why: str) -> None:
        """From now on."""
        self.why_real_time = self.why_real_time or why

    def await_idle(self, with_own_dds: bool = True) -> None:
        """Until all that has been sent has had all its effects, on us or only on the others."""
        if not (self.activity and self.is_exact):
            return
        began = looked_at = time.monotonic()
        pause, commands = _FIRST_LOOK, self._commands()
        first_command_at = math.inf
        while True:
            # Falling asleep and waking takes about as long as a small node's answer.
            if self.activity.has_spare_core and looked_at - began < _EAGER:
                os.sched_yield()
            else:
                time.sleep(pause := min(1.2 * pause, _SLOWEST_LOOK))
            state, now = self.activity.state(with_own_dds=with_own_dds), time.monotonic()
            if state is State.IDLE:
                break
            if state is State.ASLEEP or pause == _SLOWEST_LOOK:
                self._check()
                self._inbox.collect()
                if self._commands() > commands:
                    commands, first_command_at = self._commands(), min(first_command_at, now)
                    if now - first_command_at > _STREAM:
                        self.run_in_real_time("a node commands in a loop of its own")
                    elif self._overslept > _OVERSLEPT:
                        self.run_in_real_time(_SLEEPS)
                if state is State.ASLEEP and first_command_at < now:
                    self._overslept += now - looked_at
                    self.note_nap(self._overslept)
                if self.why_real_time:
                    return
                if now - began > self._rules.patience:
                    raise self.still_busy()
            looked_at = now
        if self._overslept > _OVERSLEPT:
            self._inbox.collect()
            if self._commands() > commands:
                self.run_in_real_time(_SLEEPS)

    def note_nap(self, seconds: float) -> None:
        """A node has slept this long since its command. One that sleeps past the patience hangs."""
        assert self.activity
        if seconds > self._rules.longest_nap and self.activity.sleep_left < self._rules.patience:
            self.run_in_real_time(_SLEEPS)
            self._owed = round(seconds / self._period)  # the command was meant to act meanwhile

    def await_commands(self, robots: Iterable[str]) -> bool:
        """If they are counted: until each of these robots has one. False if that takes too long."""
        end = time.monotonic() + self._rules.answer_timeout
        while self.counts_commands and not self.why_real_time:
            self._inbox.collect()
            state = self.activity.state() if self.activity else State.BUSY
            is_answered = all(self._inbox.commands[robot] for robot in robots)
            is_resting = state is State.IDLE or (state is State.ASLEEP and is_answered)
            self._rests = self._rests + 1 if is_resting else 0
            if self.activity and self._rests > _RESTS:  # so it was only slow to start
                self.activity.let_sleep()
                self.counts_commands = False
            elif is_answered:
                break
            elif time.monotonic() > end:
                return False
            else:
                self._check()
                time.sleep(2 * _FIRST_LOOK)
        return True

    def after_tick(self, now: float, began_at: float) -> None:
        """Hold the clock, if that may show a wall timer. The tick `began_at` this wall time."""
        inbox, wall = self._inbox, time.monotonic()
        inbox.collect()
        # One command in each period and a nap after it is only a slow node, if that is allowed.
        is_slow = self._rules.longest_nap > _OVERSLEPT and all(
            len(c) < 2 for c in inbox.commands.values()
        )
        self._overslept = 0.0 if is_slow else max(self._overslept - self._period, 0.0)
        rest = began_at + self._period - wall
        holds = [
            watch.hold(topic in inbox.arrivals, now, wall, rest)
            for topic, watch in self._watches.items()
        ]
        inbox.arrivals.clear()
        if (hold := max(holds, default=0.0)) > 0.0 and not self.why_real_time:
            self._hold_clock(wall + hold, now)

    def _hold_clock(self, end: float, now: float) -> None:
        inbox, work = self._inbox, self.activity.main_threads_work if self.activity else list
        before = work()
        while not self.why_real_time and (left := end - time.monotonic()) > 0.0:
            time.sleep(min(left, _SLOWEST_LOOK))
            inbox.collect()
            for topic in sorted(inbox.arrivals & self._watches.keys()):
                self.run_in_real_time(f"a node sends {topic} on a wall timer")
        if work() != before and not self._commands():  # as a wall timer that has nothing to say yet
            for watch in self._watches.values():
                watch.keep_waiting(now)

    def await_deadline(self) -> None:
        """In real time: until the next period is due."""
        if not self.why_real_time:
            return
        self._deadlines = self._deadlines or Deadlines(self._period, time.monotonic(), MAX_LAG)
        while not self._owed:
            time.sleep(max(self._deadlines.next - time.monotonic(), 0.0))
            self._owed = self._deadlines.steps_due(time.monotonic())
        self._owed -= 1

    def still_busy(self) -> NodeError:
        """To be raised once the patience is over."""
        is_asleep = self.activity and self.activity.has_sleeper
        how = "it sleeps in the middle of its work" if is_asleep else "it never rests"
        return BusyError(f"the node is still busy after {self._rules.patience:g} s: {how}")

    def _commands(self) -> int:
        return sum(self._inbox.commanded.values())
