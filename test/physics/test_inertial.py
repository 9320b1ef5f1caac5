import math
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from robo_sim import Parameters, Pose
from robo_sim.files.maps import load_scene

from helpers import sets
from maps import write_box
from worlds import Alone

PERIOD = 0.02  # s; four physics steps


def robot_with(**values):
    parameters = Parameters(
        **{"imu_orientation": True, "slip_probability": 0, "cmd_vel_timeout": 0} | values
    )
    return Alone(parameters, load_scene(parameters))


def sense(robot, seconds, steps=(4,)):
    """The readings of so many seconds, these numbers of steps apart."""
    readings = []
    for _ in range(round(seconds * 200 / sum(steps))):
        for count in steps:
            robot.advance_to(robot.clock.steps + count)
            readings.append(robot.sense())
    return readings


def imu_rows(*arguments):
    """Rows of the yaw, the forward acceleration and the leftward one."""
    return np.array([sensor_data.inertial for sensor_data in sense(*arguments)])


def test_at_rest_it_reads_the_yaw_in_the_map_and_gravity_alone():
    inertial = robot_with(initial_pose=(1, 2, 2.5)).sense().inertial
    assert (inertial.yaw, inertial.acceleration) == (2.5, (0, 0, 9.80665))


@pytest.mark.parametrize("steps", [(4,), (1, 3, 6)])
@pytest.mark.parametrize("speed", [0.3, -0.3])
def test_a_steady_start_reads_as_forward_acceleration_however_the_readings_are_spaced(speed, steps):
    robot = robot_with(initial_pose=(5, 5, 2), motor_time_constant=0, max_wheel_acceleration=0.5)
    robot.command(speed, 0)
    for row in imu_rows(robot, 0.5, steps)[1:]:
        assert row == approx((2, math.copysign(0.5, speed), 0), abs=1e-9)


@pytest.mark.parametrize(("speed", "turn_rate"), [(0.2, 1.5), (0.2, -1.5), (-0.2, 1.5), (0, 2)])
def test_a_circle_reads_as_acceleration_towards_its_centre(speed, turn_rate):
    robot = robot_with(motor_time_constant=0)
    robot.command(speed, turn_rate)
    assert imu_rows(robot, 3)[-1] == approx((3 * turn_rate, 0, speed * turn_rate), abs=1e-4)


def test_a_collision_is_a_short_jolt_that_adds_up_to_the_speed_lost(tmp_path):
    robot = robot_with(map=write_box(tmp_path / "box.yaml"), initial_pose=(1.3, 0, 0))
    robot.command(0.3, 0)
    assert imu_rows(robot, 1.5)[:, 1].sum() * PERIOD == approx(0.3, abs=1e-4)
    forward = imu_rows(robot, 1.5)[:, 1]
    assert forward.sum() * PERIOD == approx(-0.3, abs=1e-4)
    assert 1 <= np.count_nonzero(abs(forward) > 1) <= 2


@pytest.mark.parametrize("latency", [0, 0.1])
@pytest.mark.parametrize(
    ("move", "yaw"),
    [(lambda robot: robot.reset(), 0.5), (lambda robot: robot.place(Pose(40, -7, -2)), -2)],
)
def test_a_teleported_robot_reads_its_new_yaw_and_no_jolt(move, yaw, latency):
    robot = robot_with(initial_pose=(0, 0, 0.5), encoder_latency=latency)
    robot.command(0.2, 1)
    sense(robot, 1)
    move(robot)
    rows = [robot.sense().inertial, *imu_rows(robot, 0.2)]
    assert np.array(rows) == approx(np.tile((yaw, 0, 0), (11, 1)))


def test_it_is_as_late_as_the_gyro():
    prompt, late = robot_with(), robot_with(encoder_latency=5 * PERIOD)
    for robot in (prompt, late):
        robot.command(0.2, 1)
    assert imu_rows(late, 1)[5:] == approx(imu_rows(prompt, 1)[:-5])


def test_it_changes_no_other_reading():
    runs = []
    for is_on in (False, True):
        robot = robot_with(imu_orientation=is_on, slip_probability=0.2, seed=3)
        robot.command(0.2, 1)
        runs.append(sense(robot, 1))
    assert [sensor_data.reading for sensor_data in runs[0]] == [
        sensor_data.reading for sensor_data in runs[1]
    ]
    assert {sensor_data.inertial for sensor_data in runs[0]} == {None}


def recorded_imu(cli, **values):
    highlevel = pytest.importorskip("rosbags.highlevel")
    driven = cli.json("run", "--bag", "bag", *sets(waypoints="0.1,0.2", **values))
    with highlevel.AnyReader([Path("bag")]) as reader:
        return driven["true_pose"], [
            reader.deserialize(data, connection.msgtype)
            for connection, _, data in reader.messages()
            if connection.topic == "/imu"
        ]


def test_a_presets_bag_has_the_orientation_and_accelerations_that_add_up_to_the_speed(cli):
    end, messages = recorded_imu(cli, robot="turtlebot3_burger", slip_probability=0)
    last = messages[-1]
    assert 2 * math.atan2(last.orientation.z, last.orientation.w) == approx(end[2], abs=0.01)
    speeds = np.cumsum([message.linear_acceleration.x for message in messages]) * PERIOD
    assert 0.1 < speeds.max() < 0.2
    assert max(message.linear_acceleration.y for message in messages) > 0.02
    assert last.linear_acceleration.z == approx(9.81, abs=0.01)
    for covariance in (last.orientation_covariance, last.linear_acceleration_covariance):
        assert covariance.reshape(3, 3).tolist() == (1e-9 * np.eye(3)).tolist()


def test_by_default_a_bag_says_that_neither_is_measured(cli):
    last = recorded_imu(cli)[1][-1]
    assert (last.orientation.w, last.linear_acceleration.z) == (1, 0)
    assert last.orientation_covariance[0] == last.linear_acceleration_covariance[0] == -1
