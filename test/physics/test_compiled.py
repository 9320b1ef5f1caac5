"""Compiled or not, it is one program: the same bits, the same copies, and exceptions for misuse."""

import copy
import json
import math
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from robo_sim import InputError, Parameters, Robot, World, compiled
from robo_sim.physics.distance import DistanceQuery
from robo_sim.physics.shapes import box
from robo_sim.physics.solids import Solid

from helpers import ROOT
from worlds import EVENTFUL

FLAWS = {
    "scan_noise_std": 0.01, "scan_sweep_time": 0.05, "scan_beams": 24, "encoder_latency": 0.02,
    "command_latency": 0.03, "floor": "puddle", "max_traction": 2.0, "imu_orientation": True,
}  # fmt: skip
TRACE = f"""
import contextlib, json, sys
from robo_sim import InputError, World
world, rows = World(sys.argv[1], {FLAWS}), []
for _ in range(80):
    for robot in world.robots.values():
        robot.command(0.3, 0.2)
        scan = robot.scan()
        rows += [*robot.true_pose, *robot.odom_pose, robot.collisions, robot.clearance, robot.gyro]
        rows += [] if scan is None else scan.tolist()
    with contextlib.suppress(InputError):  # an event that a robot is in the way of
        world.step(0.1)
print(json.dumps([bool(sys.modules["robo_sim.compiled"].library()), rows]))
"""


def test_it_is_compiled_where_a_compiler_is_required():
    is_required = os.environ.get("ROBO_SIM_NEEDS_COMPILER") and not os.environ.get(compiled.SWITCH)
    assert compiled.library() or not is_required
    assert sys.modules[Solid.__module__].__file__.endswith(".py") == (not compiled.library())


@pytest.mark.skipif(not compiled.library(), reason="there is no compiled build to compare with")
def test_a_run_is_the_same_to_the_last_bit_compiled_and_uncompiled(write):
    words = [sys.executable, "-c", TRACE, write("a.yaml", EVENTFUL)]
    (was_compiled, one), (was_too, other) = (
        json.loads(subprocess.check_output(words, cwd=ROOT, env=os.environ | more, timeout=120))
        for more in ({}, {compiled.SWITCH: "1"})
    )
    assert (was_compiled, was_too, len(one) > 4000) == (True, False, True)
    assert one == other


def test_copies_of_a_world_full_of_flaws_and_events_run_on_alike(write):
    def drive(world):
        for robot in world.robots.values():
            robot.command(0.3, 0.2)
        world.step(0.45)
        scans = [robot.scan() for robot in world.robots.values()]
        poses = [(robot.true_pose, robot.odom_pose) for robot in world.robots.values()]
        return poses, [scan is None or scan.tolist() for scan in scans]

    world = World(write("a.yaml", EVENTFUL), FLAWS, record=True)
    for _ in range(8):
        copies = copy.deepcopy(world), pickle.loads(pickle.dumps(world))
        expected = drive(world)
        assert [drive(twin) for twin in copies] == [expected] * 2


def test_a_row_of_touching_robots_is_copied_without_deep_recursion(write):
    rows = [f"  r{n}: {{initial_pose: [{0.181 * n}, 0, 0]}}" for n in range(400)]
    world = World(write("a.yaml", "\n".join(["robots:", *rows])))
    for robot in world.robots.values():
        robot.command(0.2, 0)
    world.step(0.1)
    for twin in (copy.deepcopy(world), pickle.loads(pickle.dumps(world))):
        assert twin.robots["r7"].true_pose == world.robots["r7"].true_pose


def test_a_scan_for_each_of_many_poses_equals_one_at_a_time():
    robot = Robot(Parameters(map="office", scan_beams=50, scan_noise_std=0.1))
    poses = np.random.default_rng(0).uniform(-3, 3, (40, 3))
    expected = [robot.scan(pose).tolist() for pose in poses]
    for given in (poses, np.asfortranarray(poses), poses.tolist(), list(map(tuple, poses))):
        assert robot.scan(given).tolist() == expected
    assert robot.scan(np.zeros((2, 3), np.int32)).tolist() == [robot.scan((0, 0)).tolist()] * 2
    assert robot.scan(np.empty((0, 3))).shape == (0, 50)


def test_threads_that_share_a_robot_each_get_their_own_scan():
    robot, poses = Robot(Parameters(map="office")), np.random.default_rng(0).uniform(-3, 3, (99, 3))
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(robot.scan, poses)), robot.scan(poses))


@pytest.mark.parametrize(
    ("poses", "said"),
    [
        ([[0, 0, 0], [1.5e6, 0, 0], [0, math.nan, 0]], "pose [12] is"),
        ([[0, 0, math.inf]], "pose 0 is"),
        (np.zeros((3, 2)), "must be N x 3"),
        (np.zeros((2, 3, 3)), "must be N x 3"),
        ([[0, 0, 0], [1, 1]], "rows of three numbers"),
        ([["a", 0, 0]], "rows of three numbers"),
        (np.broadcast_to(0.0, (10**7, 3)), "past the limit"),
    ],
)
def test_bad_poses_are_refused(poses, said):
    with pytest.raises(InputError, match=said):
        Robot(Parameters(map="room")).scan(poses)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 1e308, -1e308, 5e-324])
def test_no_number_takes_a_scan_or_a_gap_outside_its_buffers(bad):
    world = World(parameters={"map": "room", "scan_beams": 7})
    world.add("ball", circle=0.2, pose=(1, 1))
    robot = world.robots["robot"]._robot
    for pose in ((bad, 0, 0), (0, bad, 0), (bad, bad, 1), (0, 0, 0 if math.isinf(bad) else bad)):
        assert len(robot.lidar.scan(*pose)) == 7
    assert robot.lidar.scan(0, 0, 0).tolist() == world.robots["robot"].scan().tolist()


def test_a_missing_part_or_a_bad_index_raises_an_exception():
    with pytest.raises((AttributeError, TypeError)):
        DistanceQuery(box(1, 1), None).gap(0, 0, 0, 1)
    solid = Solid("crate", box(1, 1))
    solid.edges = [*solid.edges, None]
    with pytest.raises(IndexError):
        solid.contains(0, 0)


def test_numpys_narrow_floats_drive_as_plain_ones_do():
    narrow, plain = Robot(), Robot()
    narrow.drive(np.float16(0.25), np.float32(0.75), 2)
    plain.drive(0.25, 0.75, 2)
    assert narrow.true_pose == plain.true_pose


LONG_STEPS = {"physics_rate": 1, "control_rate": 1, "max_wheel_speed": 100, "motor_gain": 10}
LONG_STEPS |= {"max_plausible_wheel_speed": 1e9, "slip_length": 1e-4, "left_wheel_scale": 10}
GIANT = {"wheel_separation": 0.001, "footprint": [20, 20, -20, 20, -20, -20, 20, -20]}


@pytest.mark.skipif(os.name == "nt", reason="needs a timer signal")
@pytest.mark.parametrize(
    ("values", "call"),
    [
        (LONG_STEPS, "drive(1, 1, 2e7)"),
        (LONG_STEPS | GIANT, "drive(-1, 1, 2e7)"),
        ({"scan_beams": 200, "scan_range_max": 99}, "scan(numpy.full((10**6, 3), 28.0))"),
    ],
    ids=["between steps", "within a step", "between scans"],
)
def test_a_signal_soon_interrupts_a_call_that_would_take_many_minutes(values, call):
    program = f"""
import cmath, numpy, signal
from robo_sim import Parameters, Robot
robot = Robot(Parameters(**{values}))
corners = [xy for n in range(200) for xy in (cmath.cos(n / 32).real, cmath.sin(n / 32).real)]
for n in range(99 if "scan" in {call!r} else 1):
    robot.world.add(f"post{{n}}", polygon=corners, pose=(30, 30))
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.5)
try:
    robot.{call}
finally:
    print(robot.time)
"""
    words = [sys.executable, "-c", program]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert done.stderr.endswith("KeyboardInterrupt\n")
    assert float(done.stdout) < 50  # steps
