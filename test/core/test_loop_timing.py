import numpy as np
from pytest import approx

from robo_sim.core.timing import Deadlines, LoopStatistics, RecentJitter


def summary_of(periods, rate):
    statistics = LoopStatistics(rate)
    for period in periods:
        statistics.add(period, work=0.002)
    return statistics.summary()


def test_the_published_eight_periods():
    timing = summary_of(1e-3 * np.array([10.1, 9.9, 10.0, 10.3, 14.2, 9.8, 10.1, 9.9]), 100)
    assert timing.mean == approx(10.5375e-3)
    assert timing.std == approx(1.488e-3, abs=5e-7)
    assert (timing.max, timing.max_jitter, timing.p99_jitter) == approx((14.2e-3, 4.2e-3, 4.2e-3))
    assert timing.rate == approx(94.9, abs=0.05)
    assert (timing.count, timing.missed, timing.utilization) == (8, 0, approx(0.2))


def test_p99_agrees_with_sorting():
    periods = 0.02 + np.random.default_rng(0).laplace(0, 3e-4, 20_000)
    exact = np.sort(np.abs(periods - 0.02))[19_799]
    assert summary_of(periods, 50).p99_jitter == approx(exact, rel=0.003)


def test_a_deadline_is_missed_only_beyond_one_and_a_half_periods():
    assert summary_of([0.01, 0.015, 0.0151, 0.05], 100).missed == 2


def test_late_steps_are_made_up_so_that_time_is_kept():
    deadlines = Deadlines(0.005, now=100.0, max_lag=0.5)
    wakes = 100.0 + np.cumsum(np.random.default_rng(0).uniform(0.001, 0.03, 5000))
    assert sum(map(deadlines.steps_due, wakes)) == int((wakes[-1] - 100.0) / 0.005)


def test_a_long_stall_is_dropped_and_not_replayed():
    deadlines = Deadlines(0.005, now=0.0, max_lag=0.5)
    assert (deadlines.steps_due(60.0), deadlines.next) == (1, approx(60.005))


def test_recent_jitter_is_the_worst_since_the_last_call_and_ignores_pauses():
    jitter = RecentJitter()
    for time in (0, 0.02, 0.04, 0.063, 0.083):
        jitter.add(time)
    assert (jitter.pop_max(), jitter.pop_max()) == (approx(0.003), None)
    for time in (5, 5.02):
        jitter.add(time)
    assert jitter.pop_max() == approx(0)
