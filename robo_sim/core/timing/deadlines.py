"""How a loop stays punctual."""

import math

MAX_LAG = 0.5  # s; a simulator skips a longer stall instead of making it up in a rush


class Deadlines:
    """Absolute deadlines: lateness in one step is made up, so it never accumulates."""

    def __init__(self, period: float, now: float, max_lag: float) -> None:
        self._period, self._max_lag = period, max(max_lag, 2.0 * period)
        self.restart(now)

    @property
    def next(self) -> float:
        """When the next step is due."""
        return self._start + (self._done + 1) * self._period

    def restart(self, now: float) -> None:
        """Count from `now`."""
        self._start, self._done = now, 0

    def due(self, now: float) -> int:
        """How many steps to run now. After a long stall the backlog is dropped, not replayed."""
        if not -self._max_lag <= now - self.next <= self._max_lag:
            self.restart(now - self._period)
        steps = max(math.floor((now - self._start) / self._period + 1e-6) - self._done, 0)
        self._done += steps
        return steps
