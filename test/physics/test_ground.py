"""Slip by length, slippery floors, traction and the dead band."""

import math

import numpy as np
import pytest
from pytest import approx

from robo_sim import Parameters, Pose, Robot, load_parameters, run_mission
from robo_sim.compiled import library
from robo_sim.core.geometry import compose
from robo_sim.core.kinematics import inverse_kinematics
from robo_sim.files.access import list_shipped
from robo_sim.files.urdf import fixed_links

from helpers import sets
from maps import write_map
from worlds import Alone


@pytest.mark.parametrize("robot", list_shipped("robots"))
@pytest.mark.parametrize(("duty", "rate"), [(0.3, 50), (0.3, 500), (1, 50), (1, 500)])
@pytest.mark.skipif(not library(), reason="uncompiled, so many stepped runs take minutes")
def test_a_presets_bounds_hold_at_any_speed_and_rate(cli, robot, duty, rate):
    figures = cli.json(
        "drift",
        "--robot",
        robot,
        "--duty",
        duty,
        "--runs",
        500,
        "--jobs",
        1,
        *sets(physics_rate=rate),
    )
    assert min(figures["coverage"].values()) >= 0.9
    assert figures["heading_std"] == approx(figures["theory"]["heading_std"], rel=0.1)
    assert figures["warnings"] == []


def test_a_millimetre_equals_the_default_robot_in_theory(cli):
    by_step, by_length = (
        cli.json("drift", *sets(slip_length=length))["theory"] for length in (0, 0.001)
    )
    assert by_length.pop("method") == by_step.pop("method") == "closed form"
    assert by_length == approx(by_step, rel=0.01)


def test_theory_holds_along_a_route_with_slip_by_length(cli):
    figures = cli.json(
        "drift", "--route", "square", "--runs", 1500, *sets(slip_length=0.004, physics_rate=50)
    )
    for key in ("distance_ratio", "heading_mean", "heading_std", "lateral_rms"):
        assert figures[key] == approx(figures["theory"][key], rel=0.06)


@pytest.mark.parametrize("length", [0, 0.001])
def test_a_floors_darkness_is_the_slip_probability_of_the_wheel_on_it(tmp_path, length):
    def lost(grey, **values):
        """The left wheel is on the grey, and the right one on white."""
        floor = write_map(tmp_path / "floor.yaml", [[grey], [255]], 100.0, (-50, -100, 0))
        robot = Robot(Parameters(floor=floor, slip_length=length, wheel_separation=10, **values))
        robot.drive(0.5, 0.5, 20)
        left, right = inverse_kinematics(robot.true_pose.x, robot.true_pose.yaw, 10)
        return 1 - np.array((left, right)) / robot.odom_pose.x

    assert lost(102) == approx((0.6 * 0.5, 0.05 * 0.5), abs=0.012)
    assert lost(250).tolist() == lost(255).tolist()


@pytest.mark.parametrize("length", [0, 0.001])
@pytest.mark.parametrize("yaw", [0.7, math.pi / 2, -math.pi / 2, 3])
def test_at_any_heading_it_is_the_wheel_on_the_dark_side_that_slips(tmp_path, length, yaw):
    """The floor is turned with the robot, so that its black half is under the left wheel."""
    corner = compose(Pose(0, 0, yaw), Pose(-5, -10, 0))
    floor = write_map(tmp_path / "floor.yaml", [[0], [255]], 10.0, corner)
    values = {"slip_length": length, "slip_probability": 0, "wheel_separation": 1}
    robot = Robot(Parameters(floor=floor, initial_pose=(0, 0, yaw), **values))
    robot.drive(0.5, 0.5, 1)
    assert robot.true_pose.yaw - yaw == approx(0.5 * 0.18, abs=0.002)


def test_a_robot_that_is_put_down_does_not_skid_on():
    simulator = Alone(Parameters(max_traction=0.5))
    simulator.set_duty(1, 1)
    simulator.advance_to(400)
    simulator.place(Pose(5, 5, 1))
    simulator.advance_to(600)
    assert simulator.body.pose == (5, 5, 1)


def test_a_white_floor_changes_no_run_and_a_puddle_turns_the_robot(cli, tmp_path):
    white = write_map(tmp_path / "floor.yaml", [[255]], 10.0, (-5, -5, 0))
    assert cli.json("run", *sets(floor=white)) == cli.json("run")
    figures = cli.json(
        "drift", "--runs", 8, "--distance", 1, *sets(floor="puddle"), "--plot", "a.png"
    )
    assert (figures["heading_mean"] < -0.1, figures["theory"]["method"]) == (True, None)


def test_hard_starts_spin_and_hard_stops_skid():
    robot = Robot(Parameters(max_traction=0.5, motor_time_constant=0, slip_probability=0))
    robot.drive(1, 1, 2)
    assert robot.odom_pose.x - robot.true_pose.x == approx(0.4**2 / (2 * 0.5), abs=0.002)
    believed, real = robot.odom_pose.x, robot.true_pose.x
    robot.drive(0, 0, 2)
    assert (robot.odom_pose.x - believed, robot.true_pose.x - real) == approx((0, 0.16), abs=0.002)


def test_a_duty_in_the_dead_band_turns_no_wheel():
    robot = Robot(Parameters(motor_deadband=0.2))
    robot.drive(0.19, -0.21, 1)
    assert (robot.ticks[0], robot.ticks[1] < -400) == (0, True)
    assert run_mission("square", Parameters(motor_deadband=0.075)).reached == 4


@pytest.mark.parametrize(
    ("robot", "sizes", "speed", "frames"),
    [
        (
            "turtlebot3_burger",
            (0.033, 0.16, 4096),
            0.22,
            {"base_footprint": "base_link", "base_link": "base_scan"},
        ),
        (
            "turtlebot3_waffle",
            (0.033, 0.287, 4096),
            0.26,
            {"base_footprint": "base_link", "base_link": "base_scan"},
        ),
        ("turtlebot3_burger_measured", (0.033, 0.16, 4096), 0.22, {"base_link": "base_scan"}),
        ("turtlebot4", (0.03575, 0.233, 508.8), 0.306, {"base_link": "rplidar_link"}),
    ],
)
def test_presets_have_the_makers_figures_and_drive_the_square(robot, sizes, speed, frames, write):
    own = write("own.yaml", "/**: {ros__parameters: {map: room, scan_beams: 90}}")
    parameters = load_parameters(own, robot=robot)
    assert (
        parameters.wheel_radius,
        parameters.wheel_separation,
        parameters.ticks_per_revolution,
    ) == sizes
    assert (parameters.max_wheel_speed, parameters.scan_beams) == (speed, 90)
    assert set(frames.items()) <= {link[:2] for link in fixed_links(parameters)}
    result = run_mission(None, parameters)
    assert (result.reached, result.collisions) == (4, 0)
    assert load_parameters(robot=robot, robot_radius=0.3).footprint == ()
