import copy
import math
import pickle
import random

import numpy as np
import pytest
from pytest import approx

from robo_sim import InputError, Parameters, Pose, Robot, Waypoint, run_mission
from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.planar import wrap_angle
from robo_sim.files.access import list_shipped
from robo_sim.files.routes import Route
from robo_sim.simulation.mission import Mission

from helpers import FIELD_ROBOT
from worlds import headless


def assert_visits_each_waypoint(result, tolerance=0.02):
    """Judged from the path itself, not from the controller's count."""
    assert result.reached == result.total
    row = 0
    for x, y, _ in result.waypoints:
        near = np.hypot(*(result.odom_path[row:, :2] - (x, y)).T) <= tolerance + 0.001
        assert near.any(), (x, y)
        row += near.argmax()


def speeds(result):
    return result.columns()["cmd_speed_mps"]


@pytest.mark.parametrize("name", list_shipped("routes"))
def test_shipped_routes_are_driven(name):
    assert_visits_each_waypoint(run_mission(name))


def test_a_dict_of_parameters_counts_with_a_route_too():
    results = (
        run_mission([(0.3, 0)], values) for values in ({"seed": 2}, Parameters(seed=2), None)
    )
    as_dict, as_parameters, usual = (result.true_pose for result in results)
    assert as_dict == as_parameters != usual


@pytest.mark.long
@pytest.mark.parametrize("first_seed", range(0, 1000, 250))
def test_random_routes_with_waypoints_behind_beside_and_on_top(first_seed):
    for seed in range(first_seed, first_seed + 250):
        draw = random.Random(seed)
        x, y, heading = 0.0, 0.0, draw.uniform(-math.pi, math.pi)
        parameters, route = Parameters(seed=seed, initial_pose=(x, y, heading)), []
        for _ in range(draw.randint(1, 4)):
            heading += draw.choice([0, math.pi, math.pi / 2, -math.pi / 2, draw.uniform(-3, 3)])
            reach = draw.choice([0.0, draw.uniform(0, 0.05), draw.uniform(0.05, 0.5)])
            x, y = x + reach * math.cos(heading), y + reach * math.sin(heading)
            route.append((x, y, draw.choice([None, None, draw.uniform(-3, 3)])))
        assert_visits_each_waypoint(run_mission(route, parameters))


def test_on_the_square_the_odometry_holds_the_line_and_the_truth_drifts():
    result = run_mission()
    x, y = result.odom_path[:, :2].T
    off_the_square = np.abs(np.maximum(np.abs(x - 0.5), np.abs(y - 0.5)) - 0.5).max()
    assert off_the_square < 0.02
    assert result.cross_track_max == approx(off_the_square, abs=0.002)
    assert result.end_error > 0.05


def test_commands_keep_their_limits_and_end_at_zero():
    columns = run_mission("zigzag").columns()
    for name, most, steepest in (("cmd_speed_mps", 0.2, 0.5), ("cmd_turn_rate_radps", 2.0, 8.0)):
        assert np.abs(columns[name]).max() <= most
        assert np.abs(np.diff(columns[name])).max() <= steepest * 0.02 + 1e-12
        assert columns[name][-1] == 0


@pytest.mark.parametrize(("second", "stops"), [((2, 0.3), False), ((1, 1), True)])
def test_it_stops_at_sharp_corners_only(second, stops):
    result = run_mission([(1, 0), second])
    at_corner = np.hypot(*(result.odom_path[:, :2] - (1, 0)).T) < 0.05
    assert speeds(result)[at_corner].min() == 0 if stops else speeds(result)[at_corner].min() > 0.1


def test_a_waypoints_yaw_is_honoured_on_the_way_and_at_the_end():
    result = run_mission([(0.5, 0, -2.0), (1, 0, 3.0)])
    assert result.odom_path[:, 2].min() == approx(-2.0, abs=0.05)
    assert result.odom_pose.yaw == approx(3.0, abs=0.03)


def test_a_dense_route_is_driven_smoothly_at_speed():
    angles = np.arange(0.02, math.tau, 0.02)
    result = run_mission(np.column_stack((np.sin(angles), 1 - np.cos(angles))))
    assert_visits_each_waypoint(result)
    cruise = (result.time > 1) & (result.time < result.duration - 3)
    assert speeds(result)[cruise].min() > 0.19
    assert np.ptp(result.columns()["cmd_turn_rate_radps"][cruise]) < 0.15


def test_laps_repeat_the_route():
    result = run_mission("square", Parameters(laps=3))
    assert result.total == 12
    assert_visits_each_waypoint(result)


def test_a_goal_inside_the_turning_circle_is_not_orbited():
    parameters = Parameters(**FIELD_ROBOT, max_linear_speed=0.5, max_angular_speed=1.0)
    result = run_mission([(0, 0.15)], parameters)
    assert_visits_each_waypoint(result)
    assert np.abs(np.diff(result.odom_path[:, 2])).sum() < math.tau


def driven(waypoints, parameters):
    world, robot = headless(parameters)
    mission = Mission(world.scenario, {"robot": Route(waypoints, "given", "points")})
    mission.drive(world, lambda: None)
    return robot, robot.follower


def test_a_small_goal_is_not_skipped_and_stays_done():
    parameters = Parameters(**FIELD_ROBOT, max_linear_speed=0.5, control_rate=10,
                            goal_tolerance=0.01)  # fmt: skip
    robot, follower = driven([Waypoint(1, 0), Waypoint(2, 0.2)], parameters)
    x, y, yaw = robot.odometry.pose
    assert math.hypot(x - 2, y - 0.2) < 0.01
    assert follower.update(Pose(x + 0.05, y, yaw), 0.1) == (0, 0)
    assert (follower.progress.reached, follower.progress.finished) == (2, True)


def test_a_closed_route_with_a_doubled_waypoint_is_driven_whole():
    result = run_mission([(0, 0), (1, 0), (1, 0), (1, 1), (0, 0)], Parameters(**FIELD_ROBOT))
    assert_visits_each_waypoint(result)


def test_a_goal_straight_behind_is_turned_to():
    result = run_mission([(-1, 0)], Parameters(**FIELD_ROBOT))
    assert_visits_each_waypoint(result)
    assert abs(result.odom_pose.yaw) == approx(math.pi, abs=0.05)


def test_wheels_that_never_move_miss_the_waypoint():
    result = run_mission("square", Parameters(max_wheel_speed=1e-6))
    assert result.reached == 0
    assert result.duration < 25


def test_no_time_passing_changes_no_command():
    follower = RouteFollower([Waypoint(1, 0.05)], Parameters())
    command = [follower.update(Pose(), 0.02) for _ in range(5)][-1]
    assert {follower.update(Pose(), 0.0) for _ in range(1000)} == {command}


def test_with_the_gyro_it_first_stands_for_two_seconds():
    result = run_mission("square", Parameters(use_gyro=True))
    assert result.time[speeds(result).nonzero()[0][0]] == approx(2.0, abs=0.05)
    assert abs(wrap_angle(result.true_pose.yaw - result.odom_pose.yaw)) < math.radians(1)


def test_a_users_controller_steers_the_mission():
    def steer(pose, goal, dt):
        assert dt == approx(0.02)
        error = wrap_angle(math.atan2(goal.y - pose.y, goal.x - pose.x) - pose.yaw)
        return 0.1 * max(math.cos(error), 0), 3 * error

    assert_visits_each_waypoint(run_mission("square", controller=steer))
    assert run_mission("square", controller=lambda *_: (0, 0)).reached == 0
    with pytest.raises(InputError, match="two finite numbers"):
        run_mission("square", controller=lambda *_: (math.nan, 0))


@pytest.mark.parametrize(
    "call",
    [
        lambda: run_mission([(1, math.inf)]),
        lambda: run_mission([(1e6, 0)]),
        lambda: Robot().drive(2, 0, 1),
        lambda: Robot().drive(0, 0, -1),
    ],
)
def test_bad_arguments_raise_input_error(call):
    with pytest.raises(InputError):
        call()


def test_the_bare_robot_and_a_mission_both_refuse_wheels_too_fast_for_the_odometry():
    parameters = Parameters(max_wheel_speed=6, max_linear_speed=6, max_linear_acceleration=50)
    for call in (
        lambda: Robot(parameters).drive(1, 1, 2),
        lambda: run_mission([(20, 0)], parameters),
    ):
        with pytest.raises(InputError, match="max_plausible_wheel_speed"):
            call()


def test_the_drawn_covariance_is_the_odometrys_own():
    parameters = Parameters(use_gyro=True)
    route = [Waypoint(0.5, 0), Waypoint(0.5, 0.5)]
    robot, _ = driven(route, parameters)
    result = run_mission(route, parameters)
    (drawn,) = result.recording.first.estimates([result.duration])
    assert drawn.covariance == approx(robot.odometry.pose_covariance(), rel=1e-9)


@pytest.mark.parametrize(
    "answer",
    ["12", b"12", {0.1: 1, 0.2: 2}, {0.1, 0.2}, ("1", "2"), (10**400, 0), (10**5000, 0), (1j, 0)],
    ids=type,
)
def test_an_answer_that_only_looks_like_two_numbers_is_refused(answer):
    with pytest.raises(InputError, match=r"returned .{2,70}, but must return two finite numbers"):
        run_mission([(1, 0)], controller=lambda *_: answer)


@pytest.mark.parametrize("kind", [list, np.array, iter, lambda pair: map(np.float32, pair)])
def test_two_numbers_may_come_in_any_sequence(kind):
    assert run_mission([(0.2, 0)], controller=lambda *_: kind((0.25, 0))).reached == 1


@pytest.mark.parametrize("item", ["12", {1: 0, 2: 0}, {1, 2}, (10**400, 0)], ids=type)
def test_a_waypoint_that_only_looks_like_two_numbers_is_refused(item):
    with pytest.raises(InputError, match="a waypoint is"):
        run_mission([item])


def test_a_waypoint_keeps_its_wait_when_it_is_moved_or_copied(write):
    waited = run_mission(write("a.csv", "x,y,wait\n0.1,0,3\n"))
    (stop,) = waited.waypoints
    moved = pickle.loads(pickle.dumps(copy.copy(stop._replace(x=0.2))))
    assert (moved, moved.wait, stop._replace(wait=1).wait) == ((0.2, 0, None), 3, 1)
    assert run_mission([moved]).duration > run_mission([(0.2, 0)]).duration + 1.9
    with pytest.raises(InputError, match="a waypoint is"):
        run_mission([stop._replace(x=math.nan)])
