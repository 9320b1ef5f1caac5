import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from robo_sim.core import geometry, planar
from robo_sim.core.geometry import Pose, Waypoint

small = st.floats(-10, 10)
poses = st.builds(Pose, small, small, small)


def test_a_quarter_circle_is_exact():
    assert planar.arc_displacement(0.0, math.pi / 2, math.pi / 2) == approx((1.0, 1.0), abs=1e-12)


@given(small, small, small, st.floats(0, 1))
def test_an_arc_in_two_parts_ends_where_the_whole_does(yaw, distance, turn, share):
    first = planar.arc_displacement(yaw, share * distance, share * turn)
    second = planar.arc_displacement(yaw + share * turn, (1 - share) * distance, (1 - share) * turn)
    assert np.add(first, second) == approx(planar.arc_displacement(yaw, distance, turn), abs=1e-9)


@given(poses, st.lists(st.tuples(small, small), min_size=1, max_size=8))
def test_chained_arcs_equal_single_ones(start, moves):
    x, y, yaw = start
    for distance, turn in moves:
        dx, dy = planar.arc_displacement(yaw, distance, turn)
        x, y, yaw = x + dx, y + dy, yaw + turn
    assert geometry.integrate_arcs(start, *np.array(moves).T)[-1] == approx((x, y, yaw), abs=1e-9)


@given(st.floats(-1e4, 1e4))
def test_wrap_keeps_the_direction(angle):
    for wrapped in (planar.wrap_angle(angle), geometry.wrap_angles(np.array([angle]))[0]):
        assert abs(wrapped) <= math.pi + 1e-9
        assert (math.cos(wrapped), math.sin(wrapped)) == approx(
            (math.cos(angle), math.sin(angle)), abs=1e-9
        )


@given(poses, poses)
def test_inverse_undoes_compose(frame, local):
    there = geometry.compose(frame, local)
    assert geometry.compose(geometry.inverse(frame), there) == approx(local, abs=1e-9)


@given(st.floats(-3.1, 3.1), st.floats(0.1, 10))
def test_a_quaternion_of_any_length_gives_its_yaw(yaw, length):
    z, w = length * math.sin(yaw / 2), length * math.cos(yaw / 2)
    assert geometry.yaw_from_quaternion(0, 0, z, w) == approx(yaw, abs=1e-9)


def test_closest_approach_counts_the_whole_move_but_no_more():
    start, end = Pose(0, 0), Pose(2, 0)
    assert geometry.closest_approach(start, end, Waypoint(1, 0.5)) == approx(0.5)
    assert geometry.closest_approach(start, end, Waypoint(5, 4)) == approx(5.0)
