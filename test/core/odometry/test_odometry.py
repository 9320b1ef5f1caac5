import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from robo_sim import Parameters, Pose, run_mission
from robo_sim.core.kinematics import EncoderReading
from robo_sim.core.odometry.dead_reckoning import DeadReckoning
from robo_sim.core.odometry.gyro_fusion import GyroFusion
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.odometry.readings import GyroSynchronizer

from helpers import FIELD_ROBOT, TICK, ns
from worlds import Alone, headless

moves = st.lists(st.tuples(st.integers(-300, 300), st.integers(-300, 300)), min_size=1, max_size=20)


def odometry_after(counts, **values):
    """An odometry that has had these counts, 20 ms apart."""
    odometry = Odometry(Parameters(**FIELD_ROBOT, **values))
    for index, (left, right) in enumerate(counts):
        odometry.update(EncoderReading(ns(0.02 * index), left, right))
    return odometry


def totals(changes):
    return np.cumsum([(0, 0), *changes], axis=0).tolist()


def test_one_long_arc_is_a_quarter_circle():
    left, right = (radius * math.pi / 2 / TICK for radius in (0.85, 1.15))
    odometry = odometry_after([(0, 0), (left, right)], max_plausible_wheel_speed=1000)
    assert odometry.pose == approx((1.0, 1.0, math.pi / 2), abs=1e-9)


def test_multipliers_scale_their_own_wheel_and_the_track():
    odometry = odometry_after([(0, 0), (100, 100)], right_wheel_radius_multiplier=1.1,
                   wheel_separation_multiplier=2)  # fmt: skip
    assert odometry.pose.yaw == approx(10 * TICK / 0.6)


@given(moves)
def test_driving_back_the_same_way_returns_to_the_start(changes):
    counts = totals(changes)
    assert odometry_after(counts + counts[::-1]).pose == approx((0, 0, 0), abs=1e-9)


@given(moves, st.integers(-70_000, 70_000))
def test_the_counters_start_and_wrapping_change_nothing(changes, offset):
    wrapped = (np.array(totals(changes)) + offset) % 65536
    assert odometry_after(wrapped, encoder_modulus=65536).pose == approx(
        odometry_after(totals(changes)).pose, abs=1e-12
    )


@given(moves, st.booleans())
def test_the_covariance_is_symmetric_and_positive(changes, use_gyro):
    odometry = odometry_after(totals(changes), use_gyro=use_gyro)
    covariance = odometry.pose_covariance()
    assert np.array_equal(covariance, covariance.T)
    assert np.linalg.eigvalsh(covariance).min() > 0
    assert min(odometry.twist_variances()) > 0


@given(st.lists(st.tuples(st.integers(0, 10**10), st.floats(), st.floats()), max_size=20))
def test_no_readings_make_the_output_non_finite(readings):
    odometry = Odometry(Parameters(encoder_modulus=4096))
    for reading in readings:
        odometry.update(EncoderReading(*reading))
        assert np.isfinite([*odometry.pose, *odometry.twist, *odometry.twist_variances()]).all()


@given(moves)
def test_without_a_gyro_the_filter_is_dead_reckoning(changes):
    plain, fusion = DeadReckoning(Parameters()), GyroFusion(Parameters())
    for left, right in changes:
        plain.move(left * TICK, right * TICK)
        fusion.fuse(left * TICK, right * TICK, 0.02, math.nan)
    assert (fusion.x, fusion.y, fusion.yaw) == approx((plain.x, plain.y, plain.yaw), abs=1e-12)
    assert fusion.covariance() == approx(plain.covariance(), abs=1e-12)


def test_the_variance_on_a_straight_has_its_closed_form_at_any_reading_rate():
    for readings in (30, 3000):
        reckoning = DeadReckoning(Parameters())
        for _ in range(readings):
            reckoning.move(3 / readings, 3 / readings)
        heading = 2 * 1.19e-5 * 3 / 0.15**2
        along = 1.19e-5 * 3 / 2 + (0.025 * 3) ** 2
        xx, _, yy, _, _, tt = reckoning.covariance()
        assert (xx, yy, tt) == approx((along, heading * 3, heading), rel=1e-3)


def test_set_pose_keeps_the_baseline_and_clears_the_covariance():
    odometry = odometry_after([(0, 0), (300, 300)])
    before = odometry.pose_covariance()[0, 0]
    odometry.set_pose(Pose(1.0, 2.0, math.pi / 2))
    odometry.update(EncoderReading(ns(0.04), 310, 310))
    assert odometry.pose == approx((1.0, 2.0 + 10 * TICK, math.pi / 2))
    assert odometry.pose_covariance()[1, 1] < before / 50


def test_a_standing_robot_learns_the_gyros_bias_and_keeps_its_heading():
    odometry = Odometry(Parameters(use_gyro=True))
    for index in range(101):
        odometry.update(EncoderReading(ns(0.02 * index), 0, 0, 0.02))
    assert odometry.fusion.bias == approx(0.02, abs=2e-4)
    assert odometry.pose.yaw == approx(0.0, abs=3e-4)


def test_a_repeated_reading_is_no_new_measurement():
    ends = []
    for repeats in (1, 3):
        odometry = Odometry(Parameters(use_gyro=True))
        for index in np.repeat(range(50), repeats).tolist():
            odometry.update(EncoderReading(ns(0.02 * index), 10 * index, 12 * index, 0.1))
        ends.append((odometry.pose, odometry.twist, odometry.pose_covariance().tolist()))
    assert ends[0] == ends[1]


@pytest.mark.parametrize("gyro_first", [True, False])
def test_pairing_averages_a_faster_gyro_whichever_comes_first(gyro_first):
    pairing, ready = GyroSynchronizer(pytest.fail), []
    for index in range(4):
        stamp = ns(0.02 * index)
        calls = [
            (pairing.add_gyro, stamp - ns(0.01), 1.0),
            (pairing.add_gyro, stamp, 3.0),
        ]
        calls.insert(2 * gyro_first, (pairing.add_ticks, EncoderReading(stamp, index, index)))
        for call, *arguments in calls:
            ready += call(*arguments)
    assert [reading.left for reading in ready] == [0, 1, 2, 3]
    assert [reading.gyro_rate for reading in ready[1:]] == approx([2.0] * 3)


def test_pairing_gives_up_on_a_silent_gyro_and_takes_it_back():
    warnings, ready = [], []
    pairing = GyroSynchronizer(warnings.append)
    for index in range(60):
        if not 10 <= index < 40:
            ready += pairing.add_gyro(ns(0.02 * index), 0.5)
        ready += pairing.add_ticks(EncoderReading(ns(0.02 * index), index, index))
    assert [reading.left for reading in ready] == list(range(60))
    assert [ready[index].gyro_rate for index in (5, 20, 55)] == [0.5, None, 0.5]
    assert len(warnings) == 1


def test_readings_that_never_get_a_new_stamp_warn_once():
    warnings = []
    odometry = Odometry(Parameters(), warnings.append)
    for count in range(100):
        odometry.update(EncoderReading(0, count, count))
    assert ["stamp doesn't" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(("count", "ticks"), [(0, 300), (3, 300), (-700, -700), (900, 900)])
def test_counts_back_at_zero_after_an_outage_are_a_restart(count, ticks):
    odometry = odometry_after([(0, 0), (150, 150), (300, 300)])
    odometry.update(EncoderReading(ns(3.0), count, count))
    assert odometry.pose.x == approx(ticks * TICK)


@pytest.mark.parametrize("event", ["pause", "placing", "lost readings"])
def test_the_gyros_heading_survives_an_event_in_mid_turn(event):
    parameters = Parameters(use_gyro=True, slip_probability=0, encoder_latency=0.2)
    simulator, odometry, paused = Alone(parameters), Odometry(parameters), 0
    for period in range(300):
        simulator.command(0.0, 1.5 * (100 < period < 180))
        if period == 150 and event == "pause":
            paused = ns(3.0)
        elif period == 150 and event == "placing":
            simulator.place(Pose())
            odometry.update(simulator.read())
            odometry.set_pose(Pose())
        simulator.advance_to(4 * (period + 1))
        reading = simulator.read(simulator.clock.stamp + paused)
        if event != "lost readings" or not 150 < period < 250:
            odometry.update(reading)
    assert odometry.pose.yaw == approx(simulator.body.yaw, abs=0.01)


def test_the_twists_variance_is_that_of_its_error():
    parameters = Parameters(wheel_scale_std=0, motor_time_constant=0)
    (world, robot), errors, claimed = headless(parameters), [], []
    robot.robot.set_duty(0.5, 0.5)
    for _ in range(3000):
        body = robot.robot.body
        before = np.array((body.travelled, body.turned))
        world.step()
        errors.append(robot.odometry.twist - ((body.travelled, body.turned) - before) / robot.dt)
        claimed.append(robot.odometry.twist_variances()[::2])
    ratios = np.mean(claimed, axis=0) / np.var(errors, axis=0)
    assert 1.0 <= ratios.min() <= ratios.max() < 1.5


def test_twists_weighted_by_their_variance_still_average_to_the_motion():
    """A filter weights them so. With variances that follow the motion, the turns come out short."""
    columns = run_mission("square").columns()
    odometry, twists, variances = Odometry(Parameters()), [], []
    for seconds, left, right in zip(*(columns[name] for name in list(columns)[:3]), strict=True):
        odometry.update(EncoderReading(ns(seconds), left, right))
        twists.append(odometry.twist)
        variances.append(odometry.twist_variances()[::2])
    weighted = np.average(twists[1:], axis=0, weights=1 / np.array(variances[1:]))
    assert weighted * columns["time_s"][-1] == approx((4.0, odometry.pose.yaw), rel=0.005)


@pytest.mark.parametrize(("late", "bound"), [(0.018, 0.04), (0.025, 0.1)])
def test_late_stamps_give_about_the_real_speed_or_a_variance_that_covers_it(late, bound):
    draw, odometry, errors = random.Random(1), Odometry(Parameters(**FIELD_ROBOT)), []
    for row in range(500):
        count = round(0.2 * 0.02 * row / TICK)
        odometry.update(
            EncoderReading(ns(0.02 * row + late * (row > 1 and draw.random() < 0.3)), count, count)
        )
        errors.append((abs(odometry.twist.speed - 0.2), math.sqrt(odometry.twist_variances()[0])))
    errors, claimed = np.array(errors[1:]).T
    assert (errors < 3 * claimed).all()
    assert errors[20:].max() < bound
    assert odometry.pose.x == approx(0.2 * 0.02 * 499, abs=TICK)


@pytest.mark.parametrize(
    ("legs", "laps"),
    [([(1, 0), (0, 1)], 120), ([(1, 0), (0, 1)], 530), ([(3, 4), (3, -4)], 20), ([(50, 0)], 200)],
    ids=["30 squares", "an hour of squares", "figure eights", "10 km straight"],
)
def test_the_bound_is_tight_and_true_at_any_length(legs, laps):
    """Each leg is metres and quarter turns. The truth is 500 robots with the modelled errors."""
    steps = [(way / 20, quarters * math.pi / 40) for way, quarters in legs for _ in range(20)]
    wheels = np.array([(way - 0.075 * turn, way + 0.075 * turn) for way, turn in steps])
    odometry, draw = Odometry(Parameters()), np.random.default_rng(0).normal
    scales, places, yaws = draw(1, 0.025, 500), np.zeros(500, complex), np.zeros((1, 500))
    for _ in range(laps):
        for left, right in wheels.tolist():
            odometry.move(0.02, left, right, math.nan)
        true = draw(wheels[..., None] * scales, np.sqrt(1.19e-5 * np.abs(wheels))[..., None])
        turns = (true[:, 1] - true[:, 0]) / 0.15
        yaws = yaws[-1] + turns.cumsum(axis=0)
        places += np.sum(true.mean(axis=1) * np.exp(1j * (yaws - turns / 2)), axis=0)
    covariance, misses = odometry.pose_covariance(), places - complex(*odometry.pose[:2])
    bound = math.sqrt(5.99 * np.linalg.eigvalsh(covariance[:2, :2]).max())
    errors = np.array((misses.real, misses.imag))
    assert bound < 2 * np.percentile(np.abs(misses), 95)
    assert (
        np.mean(np.sum(errors * np.linalg.solve(covariance[:2, :2], errors), axis=0) < 5.99) > 0.9
    )
    assert covariance[2, 2] < 3.3
