"""A loop's rate, statistics, budget and deadlines."""

import math
import statistics
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import Parameters

MISSED_FACTOR = 1.5  # a period longer than this many nominal ones missed its deadline
MAX_LAG = 0.5  # s; a simulator skips a longer stall instead of catching up

# Jitter is counted in bins 0.2% wide, from 1 ns to over a minute, so memory never grows.
_BINS_PER_E = 500
_BINS = 25 * _BINS_PER_E
_SMALLEST_JITTER = 1e-9
_PAUSE = 1.0  # s; a longer gap is a pause and not a period


def steps_per_period(parameters: Parameters, rate_name: str, *, whole: bool = False) -> float:
    """Return the physics steps, maybe fractional, in a period of the parameter `rate_name`.

    Raises InputError if they are fewer than one or, with `whole`, not an integer.
    """
    rate: float = getattr(parameters, rate_name)
    steps = parameters.physics_rate / rate
    if steps < 1.0 or (whole and not math.isclose(steps, round(steps))):
        requirement = "in lock-step it must divide" if whole else "must be at most"
        raise InputError(
            f"{rate_name} is {rate:g}, but {requirement} physics_rate ({parameters.physics_rate:g})"
        )
    return steps


def latency_warnings(parameters: Parameters) -> Iterator[str]:
    """Yield a warning for each latency that is not a whole number of physics steps."""
    for name in ("command_latency", "encoder_latency"):
        steps = getattr(parameters, name) * parameters.physics_rate
        if abs(steps - round(steps)) > 1e-6:
            yield (
                f"{name} {getattr(parameters, name):g} is rounded to whole physics steps, "
                f"{round(steps) / parameters.physics_rate:g} s; raise physics_rate for finer ones"
            )


@dataclass(frozen=True)
class TimingSummary:
    """A loop's statistics, in seconds. Jitter is |period - nominal|; `rate` is the measured one."""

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
        self._mean = self._sum_of_squares = self._max_period = self._max_jitter = 0.0
        self._missed = self._work_count = 0
        self._total_work = self._max_work = 0.0
        self._bins = [0] * _BINS

    def add(self, period: float, work: float | None = None, dt: float | None = None) -> None:
        """Record one iteration. Deadlines are checked against `dt`, if another clock gave one."""
        self.count += 1
        deviation = period - self._mean  # Welford's method
        self._mean += deviation / self.count
        self._sum_of_squares += deviation * (period - self._mean)
        self._max_period = max(self._max_period, period)
        self._missed += (period if dt is None else dt) > MISSED_FACTOR * self._nominal * (1 + 1e-9)

        jitter = abs(period - self._nominal)
        self._max_jitter = max(self._max_jitter, jitter)
        size = math.log(max(jitter / _SMALLEST_JITTER, 1.0))
        self._bins[int(min(size * _BINS_PER_E, _BINS - 1))] += 1
        if work is not None:
            self._work_count += 1
            self._total_work += work
            self._max_work = max(self._max_work, work)

    def summary(self) -> TimingSummary:
        work = self._total_work / self._work_count if self._work_count else None
        return TimingSummary(
            count=self.count,
            mean=self._mean,
            std=math.sqrt(self._sum_of_squares / (self.count - 1)) if self.count > 1 else 0.0,
            max=self._max_period,
            max_jitter=self._max_jitter,
            p99_jitter=self._p99_jitter(),
            rate=1.0 / self._mean if self._mean else 0.0,
            missed=self._missed,
            work_mean=work,
            work_max=None if work is None else self._max_work,
            utilization=None if work is None else work / self._nominal,
        )

    def _p99_jitter(self) -> float:
        allowed_above = self.count // 100
        top = _BINS
        # A coarse search first: this runs inside the loop that it measures.
        for width in (100, 1):
            while top > 0 and (inside := sum(self._bins[top - width : top])) <= allowed_above:
                allowed_above -= inside
                top -= width
        return min(_SMALLEST_JITTER * math.exp(top / _BINS_PER_E), self._max_jitter)


class RecentJitter:
    """Measures a loop's recent jitter against its median period, so it needs no nominal rate."""

    def __init__(self) -> None:
        self._periods: deque[float] = deque(maxlen=25)
        self._last, self._unreported = -math.inf, 0

    def add(self, time: float) -> None:
        """Record an iteration at `time`. A pause or a jump back does not count as a period."""
        period, self._last = time - self._last, time
        if 0.0 <= period < _PAUSE:
            self._periods.append(period)
            self._unreported += 1

    def pop_max(self) -> float | None:
        """Return the worst jitter since the last call, or None if there was no iteration."""
        unreported, self._unreported = self._unreported, 0
        if not unreported:
            return None
        median = statistics.median(self._periods)
        return max(abs(period - median) for period in list(self._periods)[-unreported:])


@dataclass(frozen=True)
class LoopBudget:
    """A loop's time budget. The naive loop does its work and then sleeps for a whole period."""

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
) -> LoopBudget:
    """Compute the budget for `work` seconds an iteration, and `delays` in sensor and actuator."""
    period = 1.0 / rate
    naive_passes = math.floor(duration / (period + work) + 1e-9)
    # At worst, an event comes just after a reading and waits a whole period for the next.
    latency = delays + period + work
    return LoopBudget(
        utilization=work * rate,
        headroom=period - work,
        max_rate=1.0 / work,
        rate_at_target=target / work,
        naive_passes=naive_passes,
        naive_time_lost=duration - naive_passes * period,
        latency=latency,
        reaction_distance=speed * latency,
    )


class Deadlines:
    """Paces a loop by absolute deadlines, so that lateness never accumulates."""

    def __init__(self, period: float, now: float, max_lag: float) -> None:
        self._period, self._max_lag = period, max(max_lag, 2.0 * period)
        self.restart(now)

    @property
    def next(self) -> float:
        """The time at which the next step is due."""
        return self._start + (self._done + 1) * self._period

    def restart(self, now: float) -> None:
        self._start, self._done = now, 0

    def steps_due(self, now: float) -> int:
        """Return how many steps to run now, and count them as done. A long backlog is dropped."""
        if not -self._max_lag <= now - self.next <= self._max_lag:
            self.restart(now - self._period)
        steps = max(math.floor((now - self._start) / self._period + 1e-6) - self._done, 0)
        self._done += steps
        return steps
