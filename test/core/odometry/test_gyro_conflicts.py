"""Robots that are handled, wheels that spin, and gyros that are mounted wrongly."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from robo_sim import Parameters
from robo_sim.core.kinematics import EncoderReading, inverse_kinematics
from robo_sim.core.odometry.odometry import Odometry

from helpers import FIELD_ROBOT, TICK, ns


def drive(*phases, bias=0.004, factor=1.0, **values):
    """Phases of seconds, the wheels' speed and turn rate, and the body's real turn rate."""
    odometry, draw = Odometry(Parameters(**FIELD_ROBOT, use_gyro=True, **values)), random.Random(0)
    rolled, row, said = np.zeros(2), 0, []
    odometry.update(EncoderReading(0, 0, 0, bias))
    for seconds, speed, wheel_rate, real_rate in phases:
        for _ in range(round(seconds * 50)):
            row, rolled = (
                row + 1,
                rolled + 0.02 * np.array(inverse_kinematics(speed, wheel_rate, 0.3)),
            )
            rate = factor * (real_rate + bias + draw.gauss(0, 0.00124))
            odometry.update(EncoderReading(ns(0.02 * row), *np.round(rolled / TICK).tolist(), rate))
            said += odometry.diagnostics()
    return odometry, " ".join(dict.fromkeys(said))


def stand(seconds, turned_at=0.0):
    return seconds, 0.0, 0.0, turned_at


AHEAD = (25, 0.2, 0.0, 0.0)


@pytest.mark.parametrize("rate", [2.0, -0.5, 0.1])
def test_a_turn_by_hand_is_followed_and_not_learnt(rate):
    calm, _ = drive(stand(5), AHEAD)
    odometry, said = drive(stand(3), stand(1 / abs(rate), rate), stand(1), AHEAD)
    side = math.copysign(1, rate)
    assert odometry.pose == approx((5 * math.cos(1), 5 * side * math.sin(1), side), abs=0.03)
    assert odometry.fusion.bias == approx(0.004, abs=3e-4)
    assert "turned by hand" in said
    assert odometry.pose_covariance()[2, 2] > 10 * calm.pose_covariance()[2, 2]


@pytest.mark.parametrize(("rate", "seconds"), [(0.03, 1), (-0.02, 1), (0.2, 0.4), (0.2, 2), (1, 2)])
def test_a_nudge_at_the_start_is_not_the_bias(rate, seconds):
    odometry, said = drive(stand(seconds, rate), stand(2), AHEAD)
    assert odometry.fusion.bias == approx(0.004, abs=4e-4)
    error = abs(odometry.pose.yaw - rate * seconds)
    assert error < min(0.04, 3 * math.sqrt(odometry.pose_covariance()[2, 2]))
    assert said


@pytest.mark.parametrize("bias", [0.15, -0.3])
def test_a_bias_far_beyond_gyro_bias_std_is_still_learnt(bias):
    odometry, said = drive(stand(2), AHEAD, bias=bias)
    assert (odometry.pose.yaw, "gyro_bias_std" in said) == (approx(0, abs=0.01), True)


@pytest.mark.parametrize("real_rate", [0.0, -0.5])
def test_spinning_wheels_lose_to_the_gyro(real_rate):
    odometry, said = drive(stand(2), (2, 0.1, 0.5, 0.5), (4, 0.2, 0.5, real_rate), stand(1))
    assert odometry.pose.yaw == approx(1 + 4 * real_rate, abs=0.01)
    assert "lifted, blocked or slipping" in said
    assert "gyro_scale" not in said
    assert math.sqrt(odometry.pose_covariance()[0, 0]) > 0.3


@pytest.mark.parametrize(("factor", "setting"), [(-1, "-1"), (180 / math.pi, "0.0174533")])
def test_a_gyro_that_is_set_up_wrongly_loses_to_the_wheels_until_its_setting_is_made(
    factor, setting
):
    turn = (stand(2), (3, 0.0, 0.5, 0.5))
    odometry, said = drive(*turn, factor=factor, bias=0.0)
    assert (odometry.pose.yaw, f"set gyro_scale to {setting};" in said) == (
        approx(1.5, abs=0.05),
        True,
    )
    odometry, said = drive(*turn, factor=factor, gyro_scale=float(setting))
    assert (odometry.pose.yaw, said) == (approx(1.5, abs=0.005), "")


def test_a_wrong_track_is_not_learnt_as_bias_when_the_robot_never_stood():
    odometry, _ = drive((10, 0.0, 0.66, 0.6), bias=0.0)
    assert odometry.pose.yaw == approx(6.0, abs=0.01)


@given(st.lists(st.tuples(st.floats(0, 1), *[st.sampled_from([0, 0.05, -1, 3])] * 3), max_size=5))
def test_the_covariance_stays_valid_for_any_drive(phases):
    odometry, _ = drive(*phases)
    assert np.isfinite(odometry.pose).all()
    assert np.linalg.eigvalsh(odometry.pose_covariance()).min() > 0
