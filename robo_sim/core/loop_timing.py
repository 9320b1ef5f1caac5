"""How punctual a loop is."""

import math
import statistics
from collections import deque
from dataclasses import dataclass

MISSED_FACTOR = 1.5  # a period longer than this many nominal ones missed its deadline

# Jitter is counted in bins 0.2% wide, from 1 ns to over a minute, so memory never grows.
_BINS_PER_E = 500
_BINS = 25 * _BINS_PER_E
_SMALLEST_JITTER = 1e-9
_USUAL_OF, _PAUSE = 25, 1.0  # periods; s, after which a loop counts as begun anew


@dataclass(frozen=True)
class TimingSummary:
    """Seconds throughout. Jitter is |period - nominal period|; `rate` is the effective one."""

    count: int
    mean: float
    std: float
    max: float
    max_jitter: float
    p99_jitter: float
    rate: float
    missed: int
    work_mean: float | None
    work_max: float | None
    utilization: float | None

    def __str__(self) -> str:
        text = (
            f"{self.count} periods, mean {self.mean * 1e3:.3f} ms, std {self.std * 1e3:.3f} ms, "
            f"longest {self.max * 1e3:.3f} ms, jitter worst {self.max_jitter * 1e3:.3f} ms and "
            f"p99 {self.p99_jitter * 1e3:.3f} ms, {self.rate:.2f} Hz, {self.missed} missed"
        )
        if self.work_mean is not None:
            text += f", work {self.work_mean * 1e3:.3f} ms, utilisation {self.utilization:.1%}"
        return text


class LoopStatistics:
    """Running statistics of a loop's periods, in constant memory."""

    def __init__(self, rate: float) -> None:
        self.count = 0
        self._nominal = 1.0 / rate
        self._mean = self._squares = self._longest = self._worst = 0.0
        self._missed = self._worked_passes = 0
        self._total_work = self._longest_work = 0.0
        self._bins = [0] * _BINS

    def add(self, period: float, work: float | None = None, dt: float | None = None) -> None:
        """Count one pass. Deadlines are judged by `dt`, where another clock measured one."""
        self.count += 1
        deviation = period - self._mean  # Welford's method
        self._mean += deviation / self.count
        self._squares += deviation * (period - self._mean)
        self._longest = max(self._longest, period)
        self._missed += (period if dt is None else dt) > MISSED_FACTOR * self._nominal * (1 + 1e-9)

        jitter = abs(period - self._nominal)
        self._worst = max(self._worst, jitter)
        size = math.log(max(jitter / _SMALLEST_JITTER, 1.0))
        self._bins[int(min(size * _BINS_PER_E, _BINS - 1))] += 1
        if work is not None:
            self._worked_passes += 1
            self._total_work += work
            self._longest_work = max(self._longest_work, work)

    def summary(self) -> TimingSummary:
        """The statistics so far."""
        work = self._total_work / self._worked_passes if self._worked_passes else None
        return TimingSummary(
            count=self.count,
            mean=self._mean,
            std=math.sqrt(self._squares / (self.count - 1)) if self.count > 1 else 0.0,
            max=self._longest,
            max_jitter=self._worst,
            p99_jitter=self._p99_jitter(),
            rate=1.0 / self._mean if self._mean else 0.0,
            missed=self._missed,
            work_mean=work,
            work_max=None if work is None else self._longest_work,
            utilization=None if work is None else work / self._nominal,
        )

    def _p99_jitter(self) -> float:
        """The smallest jitter that 99% of passes stay within."""
        allowed_above = self.count // 100
        top = _BINS
        # A coarse search first: this runs inside the loop that it measures.
        for width in (100, 1):
            while top > 0 and (inside := sum(self._bins[top - width : top])) <= allowed_above:
                allowed_above -= inside
                top -= width
        return min(_SMALLEST_JITTER * math.exp(top / _BINS_PER_E), self._worst)


class RecentJitter:
    """For a chart of any loop, also one whose rate nobody has stated: that is its median's."""

    def __init__(self) -> None:
        self._periods: deque[float] = deque(maxlen=_USUAL_OF)
        self._last, self._unseen = -math.inf, 0

    def note(self, time: float) -> None:
        """The loop made a pass."""
        period, self._last = time - self._last, time
        if 0.0 <= period < _PAUSE:
            self._periods.append(period)
            self._unseen += 1

    def take(self) -> float | None:
        """The worst since this was last asked; None if the loop has made no pass."""
        unseen, self._unseen = self._unseen, 0
        if not unseen:
            return None
        usual = statistics.median(self._periods)
        return max(abs(period - usual) for period in list(self._periods)[-unseen:])


@dataclass(frozen=True)
class Budget:
    """What a loop can afford. The naive loop works, then sleeps a whole period."""

    utilization: float
    headroom: float
    max_rate: float
    rate_at_target: float
    naive_passes: int
    naive_time_lost: float
    latency: float
    reaction_distance: float


def loop_budget(
    rate: float, work: float, delays: float, speed: float, duration: float, target: float
) -> Budget:
    """The budget of a loop with `work` seconds a pass and `delays` in sensor and actuator."""
    period = 1.0 / rate
    naive_passes = math.floor(duration / (period + work) + 1e-9)
    # At worst, an event comes just after a reading and waits a whole period for the next.
    latency = delays + period + work
    return Budget(
        utilization=work * rate,
        headroom=period - work,
        max_rate=1.0 / work,
        rate_at_target=target / work,
        naive_passes=naive_passes,
        naive_time_lost=duration - naive_passes * period,
        latency=latency,
        reaction_distance=speed * latency,
    )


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
