import math
import random
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from robo_sim import Parameters, Pose, Robot
from robo_sim.physics.motors import Motors
from robo_sim.physics.slip import SlipSequence
from robo_sim.simulation.scenario import Scenario
from robo_sim.studies.drift.experiment import Experiment

from worlds import Alone


@pytest.mark.long
def test_the_published_slip_table():
    class Drawn(SlipSequence):
        def __init__(self, seed):
            self.draw = random.Random(seed).random

        def next_trial(self):
            return self.draw() < 0.05

    experiment, truths, beliefs = Experiment(Scenario.of(Parameters())), [], []
    for run in range(200):
        world = experiment.simulation(run)
        onboard = world.first
        onboard.robot.traction.slips = Drawn(run)
        experiment.drive(world)
        truths.append(onboard.robot.body.pose)
        beliefs.append(onboard.odometry.pose)
    truth, belief = np.array(truths), np.array(beliefs)
    true_distance, odom_distance = (np.hypot(*ends[:, :2].T).mean() for ends in (truth, belief))
    heading = np.degrees(truth[:, 2] - belief[:, 2])

    for measured, published, last_digit in (
        (odom_distance, 3.020, 0.001),
        (true_distance, 2.944, 0.001),
        (true_distance / odom_distance, 0.9750, 0.0001),
        (heading.mean(), -0.02, 0.01),
        (heading.std(ddof=1), 3.17, 0.01),
        (math.sqrt(np.mean((truth[:, 1] - belief[:, 1]) ** 2)), 0.092, 0.001),
    ):
        assert abs(round(measured / last_digit) - round(published / last_digit)) <= 1, measured


def test_a_wheel_one_percent_larger_gives_the_published_curve():
    scenario = Scenario.of(Parameters(slip_probability=0, right_wheel_scale=1.01))
    truth, belief = Experiment(scenario).paths(0)
    assert math.degrees(truth[-1, 2]) == approx(11.5, abs=0.05)
    assert truth[-1, 1] == approx(0.30, abs=0.005)
    assert belief[-1, 1:] == approx((0, 0))


def test_saturation_keeps_the_curvature():
    twist_to_duty = Motors(Parameters()).twist_to_duty
    left, right = twist_to_duty(1.0, 4.0)
    assert right == approx(1.0)
    assert (right - left) / 0.15 / (0.5 * (left + right)) == approx(4.0)
    assert twist_to_duty(0.2, 0.0) == approx((0.5, 0.5))
    assert twist_to_duty(1.7e308, 0.0) == approx((1.0, 1.0))


def test_a_motor_makes_63_percent_of_a_change_in_one_time_constant():
    simulator = Alone(Parameters())
    simulator.set_duty(1.0, 1.0)
    simulator.advance_to(20)
    assert simulator.motors.left_speed == approx(0.4 * (1 - math.exp(-1)))


def test_encoders_count_the_turn_and_not_the_ground():
    gripping, slipping = (Robot(Parameters(slip_probability=p)) for p in (0, 1))
    for robot in (gripping, slipping):
        robot.drive(0.5, 0.5, 2.0)
    assert slipping.ticks == gripping.ticks
    assert gripping.ticks[0] == round(gripping.true_pose.x / (math.tau * 0.033) * 1440)
    assert slipping.true_pose.x == approx(0.5 * gripping.true_pose.x)


def test_a_wider_track_turns_less():
    robot = Robot(Parameters(slip_probability=0, separation_scale=1.25))
    robot.drive(-0.2, 0.2, 2.0)
    assert robot.true_pose.yaw == approx(robot.odom_pose.yaw / 1.25, abs=0.002)


@pytest.mark.parametrize("probability", [0.0, 0.05, 0.5, 1.0])
def test_wheels_slip_independently_with_their_probability(probability):
    source = SlipSequence(3, probability)
    slips = np.reshape([source.next_trial() for _ in range(200_000)], (-1, 2))
    assert slips.mean(axis=0) == approx(probability, abs=0.005)
    assert slips.all(axis=1).mean() == approx(probability**2, abs=0.005)
    assert (slips[1:, 0] & slips[:-1, 0]).mean() == approx(probability**2, abs=0.005)


def test_waiting_and_resetting_leave_a_seeds_slips_alone():
    def drive(simulator):
        simulator.set_duty(0.5, 0.6)
        simulator.advance_to(simulator.clock.steps + 500)
        return simulator.body.pose

    waited = Alone(Parameters())
    waited.advance_to(333)
    assert drive(waited) == drive(Alone(Parameters())) != drive(Alone(Parameters(seed=1)))
    waited.reset()
    assert drive(waited) == drive(Alone(Parameters()))


@pytest.mark.parametrize(("timeout", "distance"), [(0.5, 0.1), (0.0, 0.6)])
def test_a_command_holds_until_its_timeout(timeout, distance):
    simulator = Alone(
        Parameters(cmd_vel_timeout=timeout, slip_probability=0, motor_time_constant=0)
    )
    simulator.command(0.2, 0.0)
    simulator.advance_to(600)
    assert simulator.body.pose.x == approx(distance)


def test_latencies_delay_the_motion_and_the_reading():
    def after(seconds, **latency):
        robot = Robot(Parameters(**latency))
        robot.drive(0.5, 0.7, seconds)
        return robot

    earlier, now = after(0.9), after(1.0)
    late_command, late_reading = after(1.0, command_latency=0.1), after(1.0, encoder_latency=0.1)
    assert late_command.true_pose == earlier.true_pose
    assert (late_reading.true_pose, late_reading.ticks) == (now.true_pose, earlier.ticks)


def test_the_gyro_has_its_noise_and_bias_and_leaves_slip_alone():
    def rates(**values):
        simulator = Alone(Parameters(**values))
        simulator.set_duty(0.3, 0.5)
        found = []
        for step in range(4, 4001, 4):
            simulator.advance_to(step)
            found.append(simulator.read().gyro_rate)
        return np.array(found), simulator.body.pose

    exact, pose = rates(gyro_noise_density=0, gyro_bias_std=0)
    noisy, same_pose = rates()
    assert pose == same_pose
    assert exact.sum() * 0.02 == approx(pose.yaw)
    assert np.std(noisy - exact) == approx(1.75e-4 * math.sqrt(50), rel=0.1)
    biases = [Alone(Parameters(seed=seed)).read().gyro_rate for seed in range(300)]
    assert np.std(biases) == approx(0.01, rel=0.15)


def test_a_placed_robot_stands_and_keeps_its_counts():
    simulator = Alone(Parameters())
    simulator.set_duty(1.0, 1.0)
    simulator.advance_to(100)
    counts = simulator.read()[1:3]
    simulator.place(Pose(2.0, 3.0, 1.0))
    simulator.advance_to(200)
    assert (simulator.body.pose, simulator.read()[1:3]) == ((2.0, 3.0, 1.0), counts)


@pytest.mark.parametrize(
    ("change", "speed"), [({"slip_loss": 0.25}, 0.15), ({"slip_probability": 0}, 0.2)]
)
def test_slip_can_be_changed_while_running(change, speed):
    parameters = Parameters(slip_probability=1, motor_time_constant=0)
    simulator = Alone(parameters)
    simulator.set_duty(0.5, 0.5)
    simulator.advance_to(10)
    assert simulator.body.twist.speed == approx(0.1)
    simulator.reconfigure(replace(parameters, **change))
    simulator.advance_to(11)
    assert simulator.body.twist.speed == approx(speed)


def test_placing_the_robot_drops_a_command_that_is_on_its_way():
    simulator = Alone(Parameters(command_latency=0.1))
    simulator.command(0.2, 0.0)
    simulator.place(Pose())
    simulator.advance_to(100)
    assert simulator.body.pose == (0, 0, 0)


def test_the_wheels_reach_motor_gain_times_the_command():
    robot = Alone(Parameters(motor_gain=0.9, motor_time_constant=0, slip_probability=0))
    robot.command(0.2, 1.0)
    robot.advance_to(1)
    assert robot.body.twist == approx((0.18, 0.9))


def test_a_skid_steer_turns_as_commanded_if_its_turn_gain_matches_its_true_track():
    values = {"separation_scale": 1.45, "motor_turn_gain": 1.45, "slip_probability": 0}
    robot = Alone(Parameters(**values, motor_time_constant=0))
    robot.command(0.2, 1.0)
    robot.advance_to(1)
    assert robot.body.twist == approx((0.2, 1.0))


def test_max_wheel_acceleration_ramps_each_wheel_up_and_down():
    robot = Alone(Parameters(max_wheel_acceleration=0.5, motor_time_constant=0))
    robot.set_duty(1.0, -0.25)
    robot.advance_to(100)
    assert (robot.motors.left_speed, robot.motors.right_speed) == approx((0.25, -0.1))
    robot.set_duty(0.0, 0.0)
    robot.advance_to(120)
    assert (robot.motors.left_speed, robot.motors.right_speed) == approx((0.2, -0.05))
