"""When to hold the clock, to find out whether a node's output goes by it or by the wall."""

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
