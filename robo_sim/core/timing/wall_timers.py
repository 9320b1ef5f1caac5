"""When to hold the clock, to find out whether a node's output goes by it or by the wall."""

PATIENCE = 2.5  # s; a slower wall timer may pass for a quiet node
_MARGIN = 0.03  # s


class WallTimerWatch:
    """For one topic. A node that sends on it while the clock is held is on a wall timer.

    Until its first messages have come, time passes no faster than real time, so that a wall timer
    misses nothing. Those may fall on a tick by chance. So now and then the clock is also held for
    longer than the last two lay apart.
    """

    def __init__(self, time: float) -> None:
        self._messages, self._next_probe = 0, 2
        self._heard_at, self._heard_at_wall = time, 0.0

    def hold(self, has_sent: bool, time: float, wall_time: float, rest_of_period: float) -> float:
        """After each tick: for how many wall seconds the clock should stand."""
        if not has_sent:
            is_new = self._messages < 2 and time - self._heard_at < PATIENCE
            return rest_of_period if is_new else 0.0
        gap = wall_time - self._heard_at_wall
        self._messages += 1
        self._heard_at, self._heard_at_wall = time, wall_time
        if self._messages < self._next_probe:
            return 0.0
        self._next_probe *= 16
        return min(1.3 * gap + _MARGIN, PATIENCE)
