import copy
import math
import pickle

import numpy as np
import pytest
from pytest import approx

from robo_sim import InputError, Parameters, Robot
from robo_sim.core.geometry import Pose

from maps import write_box
from worlds import headless

ARTIFACTS = {
    "scan_noise_std": 0.01,
    "scan_dropout": 0.1,
    "scan_no_return": "nan",
    "scan_beams_spread": 3,
    "scan_sweep_time": 0.1,
}


def same(first, second):
    return np.array_equal(first, second, equal_nan=True)


def test_beams_drop_out_at_random_and_leave_the_others_noise_alone():
    whole, holed = (
        Robot(Parameters(map="room", scan_noise_std=0.01, scan_dropout=share)) for share in (0, 0.2)
    )
    whole, holed = (np.array([robot.scan() for _ in range(30)]) for robot in (whole, holed))
    lost = holed == math.inf
    assert lost.mean() == approx(0.2, abs=0.01)
    assert (lost[1:] & lost[:-1]).mean() == approx(0.04, abs=0.01)
    assert same(holed[~lost], whole[~lost])


@pytest.mark.parametrize(
    ("written", "far", "near"),
    [
        *((text, math.inf, -math.inf) for text in ("inf", ".inf", math.inf)),
        *((text, math.nan, math.nan) for text in ("NaN", ".NaN", math.nan)),
        *((text, 0.0, 0.0) for text in ("zero", "0", 0, 0.0)),
    ],
)
def test_no_return_reads_as_asked_however_yaml_or_ros_passed_it_on(tmp_path, written, far, near):
    values = {"map": write_box(tmp_path / "box.yaml"), "scan_beams": 4, "scan_no_return": written}
    robot = Robot(Parameters(**values, scan_range_min=1.5, scan_range_max=1.9))
    assert same(robot.scan(), [far, far, near, near])
    robot.set(scan_range_min=0, scan_range_max=3, scan_dropout=1)
    assert same(robot.scan(), [far] * 4)


@pytest.mark.parametrize("view", [math.tau, 2.0])
def test_a_changing_count_comes_with_the_angles_that_fit_it(view):
    values = {"map": "room", "scan_field_of_view": view, "scan_angle_min": -1.0}
    _, robot = headless(Parameters(**values, scan_beams=40, scan_beams_spread=2))
    scans = {len(scan.ranges): scan for scan in (robot.robot.lidar.sweep() for _ in range(50))}
    assert sorted(scans) == [38, 39, 40, 41, 42]
    for count, scan in scans.items():
        layout, ranges = scan.layout, scan.ranges
        assert layout.angle_increment == approx(view / (count - (view < 6)))
        assert layout.angle_max == approx(-1.0 + (count - 1) * layout.angle_increment)
        assert ranges == approx(Robot(Parameters(**values, scan_beams=count)).scan())
    with pytest.raises(InputError, match="scan_beams_spread must be below scan_beams"):
        Parameters(scan_beams=4, scan_beams_spread=4)


def test_each_beam_is_cast_from_the_pose_at_its_own_time():
    values = {"map": "room", "scan_beams": 20, "scan_pose": (-0.05, 0.02, 0.4)}
    robot = Robot(Parameters(**values, scan_sweep_time=0.1))
    robot.world.add("ball", circle=0.2, pose=(0.7, 0.3))
    robot.world.add("crate", box=(0.3, 0.5), pose=(-0.6, -0.2, 1.0))
    robot.drive(0.2, 1.0, 0.15)
    expected = []
    for beam in range(20):  # one for each physics step
        expected.append(robot.scan(robot.true_pose)[beam])
        robot.world.step(0.005)
    assert robot.scan() == approx(expected, abs=1e-9)
    assert robot.scan() != approx(robot.scan(robot.true_pose), abs=0.05)


def test_a_sweep_is_blind_inside_a_wall_and_restarts_after_a_teleport():
    robot = Robot(Parameters(map="room", scan_sweep_time=0.2))
    robot.drive(1, 0.5, 0.3)
    robot.world.move("robot", (1, 0, 2))
    assert robot.scan() == approx(robot.scan(Pose(1, 0, 2)))
    robot.world.add("post", circle=0.1, pose=(1, 0.5))
    robot.set(scan_pose=(0.5 * math.sin(2), 0.5 * math.cos(2), 0))
    assert (robot.scan() == -math.inf).all()


def test_artifacts_survive_a_copy_and_a_reset_and_a_scan_from_a_pose_has_none():
    def drive(robot):
        robot.drive(0.3, 0.8, 0.05)
        return np.concatenate([robot.scan() for _ in range(3)])

    robot = Robot(Parameters(map="room", **ARTIFACTS))
    first = drive(robot)
    copies = copy.deepcopy(robot), pickle.loads(pickle.dumps(robot))
    assert same(robot.scan((1, 0, 0)), Robot(Parameters(map="room")).scan((1, 0, 0)))
    second = drive(robot)
    assert all(same(drive(twin), second) for twin in copies)
    robot.world.reset()
    assert same(drive(robot), first)

    later = Robot(Parameters(map="room"))
    later.set(**ARTIFACTS)
    assert same(drive(later), first)
