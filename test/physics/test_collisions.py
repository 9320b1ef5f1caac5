import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from robo_sim import InputError, Parameters, Pose, Robot, load_parameters
from robo_sim.core.geometry import compose
from robo_sim.physics.grid import OCCUPIED, Grid
from robo_sim.physics.shapes import robot_shape
from robo_sim.physics.surroundings import Scene
from robo_sim.physics.walls import Walls

from helpers import sets
from maps import write_box, write_map
from worlds import Alone

SQUARE = {"footprint": "[[0.1, 0.15], [-0.2, 0.15], [-0.2, -0.15], [0.1, -0.15]]"}
NOTCHED = {"footprint": [0.2, 0.15, -0.15, 0.15, -0.15, -0.15, 0.2, -0.15, 0.0, 0.0]}
ROUND = {"robot_radius": 0.1}
FAST = {"max_plausible_wheel_speed": 1000, "motor_time_constant": 0}


@pytest.mark.parametrize("body", [ROUND, SQUARE])
@pytest.mark.parametrize(("speed", "rate"), [(0.4, 200), (90, 50), (5, 1)])
def test_a_thin_wall_stops_it_at_any_speed_while_the_wheels_turn_on(tmp_path, body, speed, rate):
    values = {
        "max_wheel_speed": speed,
        "physics_rate": rate,
        "control_rate": 1,
        "slip_probability": 0,
    }
    robot = Robot(Parameters(map=write_box(tmp_path / "box.yaml"), **body, **FAST, **values))
    robot.drive(1, 1, 8)
    assert robot.true_pose == approx((1.9, 0, 0), abs=1e-3)
    assert (robot.odom_pose.x, robot.collisions) == (approx(8 * speed, abs=1e-3), 1)
    robot.drive(-0.2 / speed, -0.2 / speed, 1)
    assert robot.true_pose.x == approx(1.7, abs=1e-3)
    robot.drive(1, 1, 1)
    assert robot.collisions == 2


def test_a_round_body_turns_against_a_wall_and_a_square_one_does_not(tmp_path):
    for body, turn in ((ROUND, 1.07), (SQUARE, 0.0)):
        robot = Robot(
            Parameters(map=write_box(tmp_path / "box.yaml"), slip_probability=0, **body, **FAST)
        )
        robot.drive(1, 1, 5)
        robot.drive(-0.2, 0.2, 1)
        assert robot.true_pose.yaw == approx(turn, abs=0.01)


@settings(max_examples=30)
@given(
    st.integers(0, 10**6), st.sampled_from([ROUND, SQUARE, NOTCHED]), st.sampled_from([0.4, 3, 30])
)
def test_no_drive_ends_in_a_wall_or_beyond_one_and_it_can_always_back_off(seed, body, speed):
    draw = np.random.default_rng(seed)
    flags = np.pad(draw.random((50, 50)) < 0.01, 1, constant_values=True)
    flags[18:34, 18:34] = False
    grid = Grid(np.where(flags, OCCUPIED, 0), 0.04, Pose(*draw.uniform(-3, 3, 3)))
    start = compose(grid.origin, Pose(1.04, 1.04, draw.uniform(-3, 3)))
    parameters = Parameters(
        **body,
        **FAST,
        max_wheel_speed=speed,
        initial_pose=start,
        physics_rate=50,
        slip_probability=0,
    )
    simulator = Alone(parameters, Scene(Walls(grid)))
    corners = [(point.real, point.imag) for point in robot_shape(parameters).outline()]
    points = np.linspace(corners, np.roll(corners, 1, axis=0), 20).reshape(-1, 2).tolist()

    def drive(duties, steps):
        before = np.array(simulator.body.pose)
        simulator.set_duty(*duties)
        simulator.advance_to(simulator.clock.steps + steps)
        return np.abs(simulator.body.pose - before).max()

    for _ in range(8):
        duties = draw.uniform(0.3, 1, 2) * draw.choice([-1, 1], 2, p=(0.2, 0.8))
        moved = drive(duties, int(150 / speed))
        for point in points:
            place = compose(simulator.body.pose, Pose(*point))[:2]
            x, y = grid.to_local(*place)
            assert 0 < x < 2.08
            assert 0 < y < 2.08
            assert grid.value_at(*place) == 0
        if simulator.body.bumper.touching and moved > 0.01:
            assert drive(-0.1 * duties / speed, 1) > 0
    # No straight line in the box is as long as this.
    drive((1, 1), int(150 / speed) + 1)
    assert simulator.body.bumper.touching
    assert simulator.body.collisions
    assert simulator.body.travelled > 0.05


@pytest.mark.parametrize("body", [ROUND, SQUARE])
@pytest.mark.parametrize(
    ("wall", "x"),
    [(np.s_[:, 20:], 1.5), (np.s_[:, 20:], 0.95), (np.s_[20, 20], 1.05), (np.s_[:, 20], 1.07)],
)
def test_a_start_in_a_wall_is_refused(tmp_path, body, wall, x):
    pixels = np.full((41, 41), 254)
    pixels[wall] = 0
    parameters = Parameters(
        map=write_map(tmp_path / "a.yaml", pixels, 0.05), initial_pose=(x, 1.02, 0), **body
    )
    with pytest.raises(
        InputError, match=r"inside a wall of .*a\.yaml: choose another initial_pose"
    ):
        Robot(parameters)


@pytest.mark.parametrize(
    ("robot", "wheel", "height"),
    [("turtlebot3_burger", 0.089, 0.182), ("turtlebot3_waffle", 0.153, 0.132)],
)
@pytest.mark.parametrize("wall", [-1, 2])
def test_a_turtlebots_wheels_keep_out_of_the_wall(tmp_path, robot, wheel, height, wall):
    def beside_it(gap):
        pose = (0.5, wall - math.copysign(wheel + gap, wall), 0)
        return load_parameters(robot=robot, map=write_box(tmp_path / "box.yaml"), initial_pose=pose)

    assert (Robot(beside_it(0.001)).collisions, beside_it(0).scan_height) == (0, height)
    with pytest.raises(InputError, match="inside a wall"):
        Robot(beside_it(-0.001))


def test_a_mission_into_a_wall_counts_and_draws_its_collision(cli):
    words = ("run", "--map", "room", *sets(waypoints="2.4,0,2.4,2.5"))
    figures = json.loads(cli(*words, "--json", "--plot", "run.png").out)
    assert (figures["collisions"], figures["true_pose"][1] < 1.12 < figures["odom_pose"][1]) == (
        1,
        True,
    )
    in_the_room, on_the_plane = cli.json("run", "--map", "room"), cli.json("run")
    assert (figures["clearance"], on_the_plane["clearance"]) == (0, None)
    assert [item["key"] for item in in_the_room["expectations"]] == ["collisions"]
    in_the_room["expectations"] = []
    assert in_the_room == on_the_plane | {"clearance": approx(0.93, abs=0.01)}
