"""What calibrate takes from a bag by itself, and what it tells the user to paste."""

import math
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from robo_sim import Parameters, Pose, load_parameters
from robo_sim.core.geometry import compose
from robo_sim.core.kinematics import WheelGeometry

from bag_writing import BagWriter
from drives import log_of, mission
from helpers import sets
from viewer import replay_in

pytest.importorskip("rosbags", reason="the optional rosbags is not installed")
WIDE = {"separation_scale": 1.1}


def write_drive_bag(drive, *, size=1.0, odom_only=False, scans_at=None, name="bag"):
    """Write a bag with a true pose or, given `scans_at`, a gyro and empty scans that late."""
    log, rates = log_of(drive, "pose", noise=0.001), log_of(drive, "gyro").gyro
    with BagWriter(Path(name)) as bag:
        for row, time in enumerate(log.time[:-1]):
            if odom_only:
                bag.odom(time, *drive.odom_path[5 * row])
            else:
                bag.joints(time, (log.left[row], log.right[row]), names=["wheel_l", "wheel_r"])
            if scans_at is None:
                bag.pose(*log.poses[row] * (1, size, size, 1))
            else:
                bag.imu(time, rates[row])
                bag.scan(time + scans_at, np.full(4, math.inf), 0.0)
    return name


@pytest.mark.long
def test_the_sizes_and_the_lidars_mount_come_from_the_bag(cli):
    robot = ("--robot", "turtlebot4", "--map", "room", "--route", "figure_eight")
    cli("run", *robot, "--bag", "bag", *sets(**WIDE, slip_probability=0))
    text, preset = (
        cli("calibrate", "bag", "--output", "out.yaml").out,
        load_parameters(robot="turtlebot4"),
    )
    assert "a track of 233 mm from the bag" in text
    assert "Scans give the lidar's mount" in text
    assert [line.split()[3] for line in text.splitlines() if "lidar x" in line] == ["-40.00"]
    stored = load_parameters("out.yaml")
    assert (stored.wheel_radius, stored.wheel_separation) == (preset.wheel_radius, 0.233)
    assert stored.wheel_separation_multiplier == approx(1.1, abs=0.005)
    stated = cli.json("calibrate", "bag", *sets(wheel_separation=0.25))
    assert stated["multipliers"]["wheel_separation_multiplier"] == approx(1.025, abs=0.005)
    assert stated["scan_pose"] == approx(preset.scan_pose, abs=0.003)


def test_without_stated_sizes_the_fitted_ones_become_nominal(cli):
    text = cli("calibrate", write_drive_bag(mission(), size=2.4), "--output", "out.yaml").out
    stored = load_parameters("out.yaml")
    assert (stored.wheel_radius, stored.wheel_separation) == (0.0792, 0.36)
    assert stored.wheel_separation_multiplier == approx(1, abs=0.002)
    assert "from this fit" in text
    stated = cli.json("calibrate", "bag", *sets(wheel_radius=0.033))
    assert stated["multipliers"]["wheel_separation_multiplier"] == approx(2.4, abs=0.005)
    assert "over 25%" in stated["warnings"][-1]


def test_the_report_has_turtlebot3_settings_and_held_out_errors(cli):
    text = cli("calibrate", write_drive_bag(mission(**WIDE))).out
    lines = dict(line.strip().split(": ", 1) for line in text.splitlines() if ": " in line)
    assert float(lines["wheels.separation"]) == approx(0.165, abs=0.0003)
    assert float(lines["wheels.radius"]) == approx(0.033, abs=0.0001)
    assert "ros2_control's diff_drive_controller" in text
    held_out = cli.json("calibrate", "bag")["held_out"]
    assert held_out["distance"] > 2.5
    assert held_out["after"] < 0.01 < 0.1 < held_out["before"]
    assert f"ends {100 * held_out['before']:.1f} cm off" in text


def test_odom_alone_gives_multipliers_and_no_sizes(cli):
    text = cli("calibrate", write_drive_bag(mission(**WIDE), odom_only=True)).out
    (row,) = (line.split() for line in text.splitlines() if line.startswith("wheel_separation"))
    assert (row[0], float(row[2])) == ("wheel_separation_multiplier", approx(1.1, abs=0.002))
    assert "wheel_radius:" not in text
    assert "wheels.radius" not in text


@pytest.mark.parametrize(("offset", "cause"), [(0, "scans are empty"), (900, "share a clock")])
def test_unusable_scans_are_reported_and_the_gyro_is_used(cli, offset, cause):
    summary = cli.json(
        "calibrate", write_drive_bag(mission(**WIDE), scans_at=offset), "--plot", "gyro.png"
    )
    assert (summary["reference"], summary["wheel_separation"]) == ("gyro", approx(0.165, rel=0.002))
    assert cause in summary["warnings"][0]
    assert "The scale is the gyro's own" in summary["notes"][-1]
    asked = cli("calibrate", "bag", "--reference", "scan")
    assert asked.status
    assert cause in asked.out + asked.err


def bag_with_odom(drive, reference, name="bag", heading=None, odom=BagWriter.odom):
    """Write a bag with joint states, the drive's odom, and a pose or a gyro, but no URDF."""
    log, path = log_of(drive, reference), drive.odom_path if heading is None else heading
    with BagWriter(Path(name)) as bag:
        for row, time in enumerate(log.time[:-1]):
            bag.joints(time, (log.left[row], log.right[row]))
            odom(bag, time + 0.02, *path[5 * row + 2])
            bag.pose(*log.poses[row]) if reference == "pose" else bag.imu(time, log.gyro[row])
    return name


BIG = {"wheel_radius": 0.045, "wheel_separation": 0.24}
CALIBRATED = {"left_wheel_scale": 0.99, "left_wheel_radius_multiplier": 0.99}


@pytest.mark.parametrize("reference", ["pose", "gyro"])
@pytest.mark.parametrize("multipliers", [{}, CALIBRATED], ids=["plain", "calibrated"])
def test_the_nominal_sizes_are_those_that_the_bags_odom_used(cli, reference, multipliers):
    drive = mission(**BIG, **multipliers)
    text = cli("calibrate", bag_with_odom(drive, reference), "--output", "out.yaml").out
    assert (text[:5], "a track of 240 mm from the bag's odom" in text) == ("keep:", True)
    used = WheelGeometry.from_parameters(load_parameters("out.yaml"))
    assert used == approx(WheelGeometry.from_parameters(Parameters(**BIG, **multipliers)), rel=2e-4)
    assert cli.json("replay", "bag")["odom_pose"] == approx(drive.odom_pose, abs=0.01)


@pytest.mark.parametrize(
    "odom",
    [
        lambda bag, *row: bag.odom(*row, topic="/odometry/wheel"),
        lambda bag, time, *pose: bag.tf(time, "odom", "base_footprint", *pose),
    ],
    ids=["another name", "only in TF"],
)
def test_the_odometry_is_found_on_another_topic_or_in_tf(cli, odom):
    summary = cli.json("calibrate", bag_with_odom(mission(**BIG), "gyro", odom=odom))
    assert (summary["verdict"], summary["wheel_separation"]) == ("keep", approx(0.24, rel=0.005))


def test_a_given_multiplier_is_not_applied_twice(cli):
    bag = bag_with_odom(mission(**BIG, **WIDE, wheel_separation_multiplier=1.1), "pose")
    text = cli("calibrate", bag, *sets(wheel_separation_multiplier=1.1)).out
    assert (text[:5], "a track of 240 mm" in text) == ("keep:", True)


@pytest.mark.parametrize(
    "later", [lambda pose: [compose(Pose(2, 1, 1), Pose(*pose))], lambda pose: []]
)
def test_an_odom_that_is_reset_or_stops_is_evaluated_on_the_rest(cli, later):
    def odom(bag, time, *pose):
        for each in later(pose) if time > 40 else [pose]:
            bag.odom(time, *each)

    drive = mission(slip=0.05)
    summary = cli.json(
        "calibrate", bag_with_odom(drive, "pose", heading=drive.true_path, odom=odom)
    )
    assert (summary["verdict"], summary["held_out"]["before"] < 0.05) == ("keep", True)


@pytest.mark.long
def test_with_recorded_odom_intervals_cover_the_truth_and_correct_values_are_kept(cli):
    covered, changed = [], 0
    for seed in range(20):
        drive, reference = (
            mission(slip=0.05 * (seed % 2), seed=seed, **BIG),
            ("pose", "gyro")[seed // 10],
        )
        summary = cli.json("calibrate", bag_with_odom(drive, reference, f"bag{seed}"))
        changed += summary["verdict"] != "keep"
        true = (0.045, 0.045, 0.24)
        covered += [
            low < t < high
            for (low, high), t in zip(summary["intervals"].values(), true, strict=True)
        ]
    assert (np.mean(covered) >= 0.85, changed <= 2) == (True, True)


def test_a_gyro_aided_odom_is_the_baseline_for_the_errors(cli):
    drive = mission(slip=0.05, **WIDE)
    longer = drive.true_path * (1.06, 1.06, 1)
    arguments = (
        "calibrate",
        bag_with_odom(drive, "pose", heading=longer),
        *sets(wheel_separation=0.15),
    )
    summary, text = cli.json(*arguments), " ".join(cli(*arguments).out.split())
    assert summary["wheel_separation"] == approx(0.165, rel=0.01)
    assert 0.03 < summary["held_out"]["before"] < 0.1  # the wheels alone would end over 20 cm off
    assert "would change only its distances, by -5." in text


def test_the_truth_gives_the_wheels_and_the_scans_the_mount(cli):
    larger = dict.fromkeys(("left_wheel_scale", "right_wheel_scale", "separation_scale"), 1.02)
    lidar = {"scan_pose": "0.04,0.01,0.05", "scan_rate": 3, "scan_beams": 180}
    cli(
        "run",
        "--map=room",
        "--bag=bag",
        *sets(**larger, **lidar, slip_probability=0, control_rate=20),
    )
    summary = cli.json("calibrate", "bag", *sets(scan_pose="0.06,0.01,0.05"))
    assert (summary["verdict"], summary["reference"]) == ("use", "pose")
    assert list(summary["multipliers"].values()) == approx([1.02] * 3, abs=0.001)
    assert summary["scan_pose"] == approx((0.04, 0.01, 0.05), abs=0.003)
    assert "contradict the lidar's mount from the options: x (mm)" in summary["warnings"][-1]
    assert cli.json("twin", "bag")["parameters"]["separation_scale"] == approx(1.02, abs=0.001)


def test_a_replay_takes_the_bags_lidar_and_explains_turning_walls(cli):
    drive = mission(**BIG)
    log = log_of(drive, "pose")
    with BagWriter(Path("bag")) as bag:
        bag.transform("/tf_static", 0, "base_link", "laser", bag.vector(0.07), bag.quaternion(0.5))
        for row, time in enumerate(log.time[:40]):
            bag.joints(time, (log.left[row], log.right[row]))
            bag.scan(time, np.ones(8), 0.0)
    cli("replay", "bag", "--plot", "bag.html")
    cli("replay", "bag", "--plot", "stated.html", *sets(scan_pose="0.07,0,0.5"))
    cli("replay", "bag", "--plot", "other.html", *sets(scan_pose="0,0,0"))
    page, stated, other = (replay_in(Path(f"{name}.html")) for name in ("bag", "stated", "other"))
    assert page["tracks"]["scans"] == stated["tracks"]["scans"] != other["tracks"]["scans"]
    assert "walls that turn or slide show the odometry's drift" in page["note"]


def test_a_bag_that_is_named_twice_is_refused(cli):
    with BagWriter(Path("bag")) as bag:
        bag.joints(0, (0, 0))
    for file in Path("bag").iterdir():
        assert "named twice" in cli.refusal("calibrate", "bag", file)
