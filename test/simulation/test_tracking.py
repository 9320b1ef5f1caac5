"""A robot drives along x at 0.2 m/s, and is read ten times a second."""

import math

import pytest
from pytest import approx

from robo_sim.core.geometry import Pose
from robo_sim.simulation.tracking import PublishedPosition, TrackingError

from helpers import ns


def tracked(fixes_at, speed=0.2):
    tracking = TrackingError()
    for time in (tick / 10 for tick in range(51)):
        tracking.add(time, ns(1 + time), Pose(speed * time), fixes_at(time))
    return tracking


def test_a_late_pose_is_held_against_the_truth_at_its_stamp():
    tracking = tracked(
        lambda t: [PublishedPosition(ns(0.5 + t), 0.2 * (t - 0.5), 0.03)] * (t >= 0.5)
    )
    assert (tracking.error, tracking.was_stale) == (approx(0.03), False)


@pytest.mark.parametrize("stamp", [0, ns(1), ns(1.8e9)], ids=["none", "old", "wall clock"])
def test_a_stamp_is_no_excuse_for_staying_at_the_start(stamp):
    tracking = tracked(lambda _: [PublishedPosition(stamp, 0, 0)])
    assert (tracking.error, tracking.worst_at) == (approx(1), 5)


def test_silence_counts_only_while_the_robot_moves():
    def once(time):
        return [PublishedPosition(0, 0, 0)] * (time == 0)

    assert (tracked(once).error, tracked(once).was_stale) == (approx(1), True)
    assert tracked(once, speed=0).error == 0


def test_a_late_start_counts_and_so_does_a_nan():
    assert tracked(lambda t: [PublishedPosition(0, 0.2 * t, 0)] * (t > 3)).error == approx(0.6)
    assert (
        tracked(lambda t: [PublishedPosition(0, 0.2 * t, math.nan if t == 2 else 0)]).error
        == math.inf
    )
