import math

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from robo_sim import Pose
from robo_sim.core.kinematics import forward_kinematics, inverse_kinematics
from robo_sim.core.odometry.dead_reckoning import next_pose

small = st.floats(-10, 10)


@given(small, small, st.floats(0.01, 2))
def test_wheels_and_body_convert_back_and_forth(distance, turn, track):
    assert forward_kinematics(*inverse_kinematics(distance, turn, track), track) == approx(
        (distance, turn), abs=1e-9
    )


def test_a_faster_right_wheel_turns_to_the_left():
    assert next_pose(Pose(), 0.0, math.pi, 2.0) == approx((1, 1, math.pi / 2))
