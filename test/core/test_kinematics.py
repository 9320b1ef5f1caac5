import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from robo_sim.core import planar
from robo_sim.core.kinematics import forward_kinematics, inverse_kinematics
from robo_sim.core.odometry.dead_reckoning import DeadReckoning
from robo_sim.core.parameters import Parameters

small = st.floats(-10, 10)


@given(small, small, st.floats(0.01, 2))
def test_wheels_and_body_convert_back_and_forth(distance, turn, track):
    assert forward_kinematics(*inverse_kinematics(distance, turn, track), track) == approx(
        (distance, turn), abs=1e-9
    )


def test_floats_and_arrays_convert_alike():
    one, other = np.array([0.3]), np.array([-0.7])
    assert planar.body_motion(0.3, -0.7, 0.2) == forward_kinematics(one, other, 0.2)
    assert planar.wheel_motion(0.3, -0.7, 0.2) == inverse_kinematics(one, other, 0.2)


def test_a_faster_right_wheel_turns_to_the_left():
    robot = DeadReckoning(Parameters(wheel_separation=2.0))
    robot.move(0.0, math.pi)
    assert (robot.x, robot.y, robot.yaw) == approx((1, 1, math.pi / 2))
