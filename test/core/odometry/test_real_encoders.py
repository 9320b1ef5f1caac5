"""Wrapping counters, reversed wheels and irregular JointState messages."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from robo_sim import InputError, Parameters, Robot
from robo_sim.core.kinematics import EncoderReading
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.odometry.readings import JointStateReader

from helpers import FIELD_ROBOT, TICK, ns

LEFT, RIGHT = "left_wheel_joint", "right_wheel_joint"
STEADY = np.round(np.arange(300) * 12.7)


def run_odometry(left, right, **values):
    said = []
    odometry = Odometry(Parameters(**FIELD_ROBOT, **values), said.append)
    speeds = []
    for row, counts in enumerate(zip(left.tolist(), right.tolist(), strict=True)):
        odometry.update(EncoderReading(ns(0.02 * row), *counts))
        speeds.append(odometry.twist.speed)
    return odometry.pose, " ".join(said + odometry.diagnostics()), speeds


@pytest.mark.parametrize(("left", "right"), [(-1, 1), (1, -1), (-1, -1)])
def test_reversed_wheels_are_diagnosed_with_the_setting_that_fixes_them(left, right):
    counts = (2 * left * STEADY, 2 * right * STEADY)
    signs = {"left_wheel_radius_multiplier": left, "right_wheel_radius_multiplier": right}
    said = run_odometry(*counts)[1]
    assert [name in said for name in signs] == [left < 0, right < 0]
    assert run_odometry(*counts, **signs)[:2] == (approx((2 * STEADY[-1] * TICK, 0, 0)), "")


@pytest.mark.parametrize(("modulus", "lowest", "way"), [(256, 0, 1), (256, -128, -1), (300, 0, 1)])
def test_a_wrapping_counter_is_diagnosed_and_its_modulus_fixes_it(modulus, lowest, way):
    counts = (way * STEADY - lowest) % modulus + lowest
    assert f"set encoder_modulus to {modulus}" in run_odometry(counts, counts)[1]
    pose, said, _ = run_odometry(counts, counts, encoder_modulus=modulus)
    assert (pose.x, said) == (approx(way * STEADY[-1] * TICK), "")


def test_a_counter_that_wraps_too_fast_is_diagnosed():
    counts = 11 * STEADY % 256
    assert "too fast to tell" in run_odometry(counts, counts, encoder_modulus=256)[1]
    with pytest.raises(InputError, match="too fast to tell"):
        Robot(Parameters(encoder_modulus=256, control_rate=10)).drive(0.5, 0.5, 2)
    Robot(Parameters(encoder_modulus=256, control_rate=25)).drive(1, 1, 2)


@given(st.sets(st.integers(5, 298), min_size=1, max_size=150), st.sampled_from([0, 20_000]))
def test_a_second_publishers_zeros_are_left_out(rows, start):
    counts = STEADY + start
    counts[list(rows)] = 0
    pose, said, speeds = run_odometry(counts, counts)
    assert (pose, "second publisher" in said) == (approx((STEADY[-1] * TICK, 0, 0)), True)
    assert speeds[1:] == approx([0.2] * 299, abs=TICK / 0.02)


def test_zeros_that_last_are_a_reset():
    counts = np.concatenate((STEADY, np.zeros(100), STEADY))
    pose, said, speeds = run_odometry(counts, counts)
    assert (pose.x, speeds[399]) == approx((2 * STEADY[-1] * TICK, 0))
    assert ("counter reset" in said, "publisher" in said) == (True, False)


@pytest.mark.parametrize("position", [[], [0.0, 0.0], [math.nan] * 2])
def test_velocities_stand_in_for_positions(position):
    joints = JointStateReader(Parameters(), pytest.fail)
    readings = [
        joints.add(ns(0.1 * row), [RIGHT, LEFT], position, [4.0, -2.0]) for row in range(11)
    ]
    assert readings[-1][1:3] == approx((-2, 4))


def test_wheels_may_come_one_a_message_between_other_joints():
    joints = JointStateReader(Parameters(), pytest.fail)
    names = [LEFT, RIGHT, "elbow", LEFT, LEFT, RIGHT]
    readings = [joints.add(row, [name], [10.0 * row], []) for row, name in enumerate(names)]
    assert [reading[:3] for reading in readings if reading] == [(1, 0, 10), (5, 40, 50)]


@pytest.mark.parametrize("modulus", [0, 100])
def test_a_sides_wheels_are_averaged(modulus):
    values = {"left_wheel_names": "[a, b]", "right_wheel_names": ["c"], "encoder_modulus": modulus}
    joints = JointStateReader(Parameters(**values), pytest.fail)
    counts = [np.array((90 + 10 * row, 20 * row, 5 * row)) % (modulus or 1e9) for row in range(4)]
    readings = [joints.add(row, ["a", "b", "c"], counts[row], []) for row in range(4)]
    assert np.diff([reading[1:3] for reading in readings], axis=0).tolist() == [[15, 5]] * 3
