"""The one function that makes an observation, for the environment and for a node."""

import array
import math

import numpy as np
import pytest
from pytest import approx

from robo_sim import Parameters, Robot

pytest.importorskip("gymnasium")
from robo_sim.learning import observe


def beams_of(ranges, **values):
    return observe(Parameters(**values), ranges, (0, 0, 0), (1, 0), (0, 0))[:-5].tolist()


def test_the_goal_is_seen_from_the_robot():
    observation = observe(Parameters(scan_beams=1), [0.5], (1, 2, math.pi), (1, 3.5), (0.25, -1))
    assert observation.dtype == np.float32
    assert observation == approx([0.5, 0.25, 0, -1, 0.25, -1], abs=1e-7)


def test_no_return_reads_alike_however_a_lidar_says_it():
    ranges = array.array("f", [1.5, -math.inf, math.inf, math.nan, 0.0, 3.6])  # as in a LaserScan
    assert beams_of(ranges, scan_beams=6, scan_range_max=3.5) == [0.25, 1, 0, 0, 0, 0]
    assert beams_of(None, scan_beams=2) == beams_of([], scan_beams=2) == [0, 0]


@pytest.mark.parametrize(("view", "trained", "real"), [(math.tau, 36, 360), (3.0, 11, 101)])
def test_of_a_finer_scan_the_beams_at_the_trained_angles_count(view, trained, real):
    coarse, fine = (
        Robot(Parameters(map="room", scan_field_of_view=view, scan_beams=beams)).scan()
        for beams in (trained, real)
    )
    values = {"scan_field_of_view": view, "scan_beams": trained}
    assert beams_of(fine, **values) == approx(beams_of(coarse, **values))


def test_a_coarser_scan_is_spread_round_the_turn():
    assert beams_of([0.5, 1.5], scan_beams=5) == [0.5, 0.5, 0.25, 0.25, 0.5]
