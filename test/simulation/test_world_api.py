"""World and Robot, as a program uses them."""

import copy
import math
import pickle

import numpy as np
import pytest
from pytest import approx

from robo_sim import InputError, Parameters, Robot, Waypoint, World, load_parameters, run_mission

from worlds import EVENTFUL


def drive(world, seconds):
    """All that its robots sense and do."""
    seen = []
    for _ in range(round(seconds / 0.1)):
        for robot in world.robots.values():
            robot.command(0.15, 0.05)
        world.step(0.1)
        for robot in world.robots.values():
            scan = robot.scan()
            seen += [robot.true_pose, robot.odom_pose, robot.gyro, robot.clearance]
            seen += [robot.collisions, None if scan is None else scan.tolist()]
    return seen


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
@pytest.mark.parametrize("values", [{}, {"slip_length": 0.001, "floor": "puddle"}])
def test_a_copy_runs_on_alike_and_apart(write, twin_of, values):
    world = World(write("a.yaml", EVENTFUL), {"scan_noise_std": 0.01, **values})
    drive(world, 1.7)
    twin = twin_of(world.robots["second"]).world
    ahead = drive(twin, 7)
    assert (world.time, twin.time) == (1.7, 8.7)
    assert drive(world, 7) == ahead


def test_a_reset_repeats_a_seed_and_the_robots_stay_valid(write):
    world = World(write("a.yaml", EVENTFUL))
    robot, first = world.robots["first"], drive(world, 6)
    world.add("extra", circle=0.1, pose=[0.3, 0.4])
    world.reset()
    assert (robot.time, robot.true_pose) == (0, (0, 0, 0))
    assert drive(world, 6) == first
    world.reset(seed=6)
    assert drive(world, 6) != first


def test_each_robot_has_its_own_seed_and_the_first_that_of_a_robot_alone(write):
    robots = "robots: {a: {}, b: {initial_pose: [0, 5, 0]}, c: {initial_pose: [0, 9, 0], seed: 3}}"
    world, alone = (
        World(write("a.yaml", f"seed: 3\n{robots}")),
        Robot(Parameters(seed=3, map="room")),
    )
    for each in (world, alone.world):
        drive(each, 3)
    a, b, c = (robot.true_pose.yaw for robot in world.robots.values())
    assert a == c == alone.true_pose.yaw != b


def test_a_scan_from_a_pose_is_exact_and_uses_up_no_draw():
    parameters = Parameters(map="room", scan_noise_std=0.02)
    robot, exact = Robot(parameters), Robot(Parameters(map="room", initial_pose=(1, 0.5, 2)))
    assert robot.scan((1, 0.5, 2)).tolist() == exact.scan().tolist()
    assert robot.scan().tolist() == Robot(parameters).scan().tolist()


def test_a_controller_that_asks_for_the_scan_lets_the_person_pass():
    def careful(pose, goal, dt, scan):
        return 0.2 * (np.minimum(scan[:90], scan[-90:]).min() > 0.5), 0.0

    parameters = load_parameters(scenario_file="crossing")
    result = run_mission(None, parameters, careful)
    assert (result.failed, 0.1 < result.clearance < 0.3) == (False, True)
    assert run_mission(None, parameters, lambda pose, goal, dt: (0.2, 0.0)).collisions == 1
    with pytest.raises(InputError, match="scan"):
        run_mission("square", None, careful)


def test_before_the_first_scan_a_controller_gets_nan(write):
    path = write("a.yaml", "events: [{at: 0, fail: scan, for: 1}]\nexpect: {within: 2}")
    seen = []
    run_mission(
        None,
        load_parameters(scenario_file=path),
        lambda p, g, dt, scan: seen.append(scan) or (0, 0),
    )
    assert (np.isnan(seen[0]).all(), np.isinf(seen[-1]).all()) == (True, True)


def test_arrays_and_waypoints_serve_as_places():
    world = World()
    world.add("a", circle=0.1, pose=Waypoint(3, 3))
    world.add("b", box=np.array([1, 1]), path=[Waypoint(1, 2), np.array([5, 2])], speed=1)
    world.step(1)
    assert (world.pose_of("a"), world.pose_of("b")) == ((3, 3, 0), approx((2, 2, 0)))


def test_a_twist_is_driven_and_the_gyro_reads_it():
    robot = Robot(Parameters(slip_probability=0, cmd_vel_timeout=0, gyro_bias_std=0))
    robot.command(0.1, 0.5)
    robot.world.step(2)
    assert (robot.gyro, robot.clearance) == (approx(0.5, abs=0.01), math.inf)
    robot.set(separation_scale=2)
    robot.world.step(1)
    assert robot.gyro == approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda w, r: w.add("a", circle=0.1, pose=[0, 0]), "a would be on robot"),
        (lambda w, r: w.add("a", circel=0.1), "did you mean circle"),
        (lambda w, r: w.add("robot", circle=0.1, pose=[3, 3]), "robot is there already"),
        (lambda w, r: w.add(3, circle=0.1, pose=[3, 3]), "name"),
        (lambda w, r: w.remove("robot"), "no obstacle robot"),
        (lambda w, r: w.move("robot", [math.nan, 0]), "finite"),
        (lambda w, r: w.pose_of("nobody"), "nobody"),
        (lambda w, r: w.step(-1), "seconds"),
        (lambda w, r: w.reset(seed=-1), "seed"),
        (lambda w, r: r.fail("lidar"), "scan"),
        (lambda w, r: r.fail("scan", -1), "seconds"),
        (lambda w, r: r.set(kp=3), "no physical parameter"),
        (lambda w, r: r.set(slip_loss=3), "slip_loss"),
        (lambda w, r: r.command(math.inf, 0), "finite"),
        (lambda w, r: World(Parameters()), "parameters="),
        (lambda w, r: Robot(Parameters(scenario_file="corridor")), "use World"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(call, said):
    world, other = (World(parameters={"map": "room"}) for _ in range(2))
    with pytest.raises(InputError, match=said):
        call(world, world.robots["robot"])
    assert drive(world, 0.3) == drive(other, 0.3)
