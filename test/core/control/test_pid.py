import math

from pytest import approx

from robo_sim.core.control.pid import HeadingPid, heading_error


def test_p_alone():
    assert HeadingPid(2, 0, 0).update(0.25, 0.0, 0.02, 10) == approx(0.5)


def test_i_alone_uses_the_measured_time():
    pid = HeadingPid(0, 2, 0)
    outputs = [pid.update(0.5, 0.0, dt, 10) for dt in (0.1, 0.3, 0.0, -1.0)]
    assert outputs == approx([0.1, 0.4, 0.4, 0.4])


def test_d_alone_opposes_turning_through_a_filter():
    pid = HeadingPid(0, 0, 1)
    outputs = [pid.update(0.0, 0.01 * step, 0.02, 10) for step in range(50)]
    assert outputs[0] == 0
    assert -0.25 < outputs[1] < 0
    assert outputs[-1] == approx(-0.5)


def test_a_new_target_gives_no_derivative_kick():
    pid = HeadingPid(0, 0, 1)
    assert [pid.update(error, 0.3, 0.02, 10) for error in (0.0, 1.5)] == [0, 0]


def test_angles_wrap_in_the_error_and_in_the_derivative():
    assert math.degrees(heading_error(math.radians(-179), math.radians(179))) == approx(2)
    pid = HeadingPid(0, 0, 1)
    pid.update(0.0, math.radians(179.9), 0.02, 1000)
    assert -0.2 < pid.update(0.0, math.radians(-179.9), 0.02, 1000) < 0


def test_no_windup():
    pid = HeadingPid(0, 1, 0)
    for _ in range(1500):
        saturated = pid.update(1.0, 0.0, 0.02, 1.0)
    assert saturated == 1.0
    assert pid.update(-0.1, 0.0, 0.02, 1.0) < 1.0


def test_a_new_integral_gain_causes_no_bump():
    pid = HeadingPid(0, 1, 0)
    before = pid.update(1.0, 0.0, 0.5, 10)
    pid.ki = 8
    assert pid.update(0.0, 0.0, 0.02, 10) == before


def test_the_integral_does_not_grow_while_the_proportional_term_saturates():
    pid = HeadingPid(4, 1, 0)
    for _ in range(100):
        pid.update(1.0, 0.0, 0.02, 2.0)
    assert pid.update(0.0, 0.0, 0.02, 2.0) == 0
