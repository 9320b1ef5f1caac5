"""Detects nodes on wall timers, for lock-step and for the test bench."""

MAX_TIMER_PERIOD = 2.5  # wall seconds; a slower wall timer may pass for a silent node
_MARGIN = 0.03  # wall seconds


class WallTimerProbe:
    """Detects a node on a wall timer, whose messages could pass for answers to the ticks.

    Ever more rarely the clock is held for `hold_factor` times the interval between the last two
    answers. A wall timer fires again meanwhile.
    """

    def __init__(self, hold_factor: float = 3.5) -> None:
        self.answers, self.holds_until = 0, 0.0
        self._hold_factor, self._next_probe = hold_factor, 2
        self._answered_at = self._late_from = 0.0
        self._late = 0  # messages in this hold

    def on_answer(self, now: float) -> None:
        """Note a tick's first message, and start a hold if one is due."""
        gap, self._answered_at = now - self._answered_at, now
        self.answers += 1
        if self.answers == self._next_probe:
            self._next_probe *= 32
            self.holds_until = now + self._hold_factor * min(gap + _MARGIN, MAX_TIMER_PERIOD)
            self._late_from, self._late = now + 0.5 * gap + _MARGIN, 0

    def is_unsolicited(self, now: float) -> bool:
        """Note a message, and return whether it is at least the second late one in this hold."""
        self._late += self._late_from < now < self.holds_until
        return self._late > 1


class WallTimerDetector:
    """Detects a wall timer on one topic, where the nodes can be seen to be idle.

    Until the first messages have come, time passes no faster than real time, so that a wall timer
    shows itself before it has missed anything.
    """

    def __init__(self, time: float) -> None:
        self._probe, self._received_at = WallTimerProbe(1.2), time

    def restart_wait(self, time: float) -> None:
        """Restart the wait for the first messages, at this simulated time."""
        self._received_at = time

    def hold_time(self, has_sent: bool, time: float, now: float, rest_of_period: float) -> float:
        """Note whether the topic had a message; return the wall seconds to hold the clock."""
        if has_sent:
            self._received_at = time
            self._probe.on_answer(now)
        elif self._probe.answers < 2 and time - self._received_at < MAX_TIMER_PERIOD:
            return rest_of_period
        return self._probe.holds_until - now
