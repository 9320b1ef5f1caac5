"""What each event and fault does, and when."""

import math

import numpy as np
import pytest
from pytest import approx

from robo_sim import InputError, Parameters, Robot, World, run_mission

from worlds import write_scenario


@pytest.fixture
def world_with(tmp_path):
    def make(*events, **tree):
        tree = {"slip_probability": 0, "motor_time_constant": 0, "events": list(events), **tree}
        return World(write_scenario(tmp_path / "a.yaml", **tree))

    return make


def test_an_event_fires_in_its_own_physics_step(world_with):
    robot = world_with({"at": 1.005, "fail": ["left_motor", "right_motor"], "for": 0.5})
    robot = robot.robots["robot"]
    robot.drive(0.5, 0.5, 1.3)
    assert robot.true_pose.x == approx(0.2 * 1.005)
    robot.drive(0.5, 0.5, 0.7)
    assert robot.true_pose.x == approx(0.2 * 1.5) == approx(robot.odom_pose.x, abs=1e-3)


@pytest.mark.parametrize("speed", [0.4, 1.5])
def test_near_fires_once_when_the_named_robot_truly_gets_there(world_with, speed):
    event = {"near": [2, 0], "radius": 1, "robot": "b", "fail": ["left_motor", "right_motor"]}
    robots = {"a": {"initial_pose": [2, 0.5, 0]}, "b": {"left_wheel_radius_multiplier": 2}}
    world = world_with(event | {"for": 3}, robots=robots, max_wheel_speed=speed)
    a, b = world.robots.values()
    b.drive(1, 1, 1 / speed + 2)
    assert 1 <= b.true_pose.x <= 1 + speed / 200 + 1e-9
    a.drive(1, 1, 2)
    assert (a.true_pose.x, b.true_pose.x) == approx((2 + 2 * speed, 1 + speed), abs=0.05)


@pytest.mark.parametrize(("part", "side"), [("left_motor", 0), ("right_motor", 1)])
def test_a_failed_motors_wheel_stands(part, side):
    robot = Robot()
    robot.fail(part)
    robot.drive(0.5, 0.5, 1)
    assert (robot.ticks[side], robot.ticks[1 - side] > 1000) == (0, True)


def test_failed_sensors_send_nothing_and_the_odometry_then_catches_up():
    robot = Robot(Parameters(map="room", slip_probability=0))
    for part, seconds in (("scan", 1), ("imu", 1), ("encoders", 1), ("scan", 2)):
        robot.fail(part, seconds)
    robot.drive(0.5, 0.5, 0.9)
    assert (robot.scan(), robot.gyro, robot.ticks, robot.odom_pose.x) == (None, None, (0, 0), 0)
    robot.drive(0.5, 0.5, 0.2)
    assert (robot.scan(), abs(robot.gyro) < 0.1) == (None, True)
    assert robot.odom_pose == approx(robot.true_pose, abs=1e-3)
    robot.drive(0, 0, 1)
    assert len(robot.scan()) == 360


def test_without_cmd_vel_the_last_command_runs_into_its_timeout():
    robot = Robot(Parameters(slip_probability=0, motor_time_constant=0))
    robot.command(0.2, 0)
    robot.fail("cmd_vel")
    for _ in range(20):
        robot.command(0.4, 0)
        robot.world.step(0.1)
    assert robot.true_pose.x == approx(0.2 * 0.5)


def test_settings_that_overlap_end_each_by_itself(world_with):
    robot = world_with(
        {"at": 1, "set": {"max_wheel_speed": 0.2}, "for": 2},
        {"at": 2, "set": {"max_wheel_speed": 0.1}, "for": 2},
    ).robots["robot"]
    places = [(robot.drive(1, 1, 1), robot.true_pose.x)[1] for _ in range(5)]
    assert np.diff(places, prepend=0) == approx([0.4, 0.2, 0.1, 0.1, 0.4])


def test_a_lasting_setting_replaces_only_what_it_names():
    robot = Robot(Parameters(motor_time_constant=0))
    robot.set(max_wheel_speed=0.1, slip_probability=0)
    for speed in (0.3, 0.2):
        robot.set(max_wheel_speed=speed)
    robot.drive(1, 1, 1)
    assert robot.true_pose == approx((0.2, 0, 0))


def test_a_kidnapped_robots_odometry_is_not_told(world_with):
    robot = world_with({"at": 1, "move": "robot", "to": [3, 4, 1]}).robots["robot"]
    robot.drive(0.5, 0.5, 2)
    assert (robot.true_pose, robot.odom_pose) == ((3, 4, 1), approx((0.2, 0, 0), abs=1e-3))


def test_obstacles_come_jump_and_go(world_with):
    robot = world_with(
        {"at": 1, "add": {"ball": {"circle": 0.5, "pose": [2, 0]}}},
        {"at": 2, "move": "ball", "to": [3, 0]},
        {"at": 3, "remove": "ball"},
    ).robots["robot"]
    seen = [(robot.scan()[0], robot.world.step(1))[0] for _ in range(4)]
    assert seen == approx([math.inf, 1.5, 2.5, math.inf])


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ("move: robot, to: [2.4, 1.25]", "at x 2.4, y 1.25 the robot would be inside a wall"),
        ("move: robot, to: [0, -0.5]", "would be inside post"),
        ("move: post, to: [0, 0]", "post would be on robot"),
        ("add: {big: {box: [3, 3], pose: [0, 0]}}", "big would be on robot"),
        ("add: {post: {circle: 1, pose: [9, 9]}}", "post is there already"),
        ("set: {robot_radius: 0.45}", "would be inside post"),
        ("remove: late", "there is no obstacle late"),
    ],
)
def test_an_event_that_cannot_happen_changes_nothing_and_fails_the_run(cli, write, event, cause):
    text = "map: room\nwaypoints: [0.3, 0]\nobstacles: {post: {circle: 0.1, pose: [0, -0.5]}}\n"
    text += "events:\n  - {at: 99, add: {late: {circle: 1, pose: [9, 9]}}}\n"
    calm = run_mission(None, Parameters(scenario_file=str(write("calm.yaml", text))))
    path = write("a.yaml", f"{text}  - {{at: 0.1, {event}}}")
    outcome = cli("run", "--scenario", "a.yaml")
    assert (outcome.status, cause in outcome.out) == (1, True)
    assert "a.yaml, line 6: the event at 0.1 s can't happen" in outcome.out
    result = run_mission(None, Parameters(scenario_file=str(path)))
    assert (result.true_pose, result.failed, calm.failed) == (calm.true_pose, True, False)
    with pytest.raises(InputError, match=cause):
        World(path).step(1)
