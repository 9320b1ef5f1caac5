"""What calibrate takes from a bag by itself, and what it tells the user to paste."""

import math
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from robo_sim import load_parameters

from bag_writing import BagWriter
from drives import log_of, mission
from helpers import sets

pytest.importorskip("rosbags", reason="the optional rosbags is not installed")
WIDE = {"separation_scale": 1.1}


def bag_of(drive, *, size=1.0, odom_only=False, scans_at=None, name="bag"):
    """With a true pose; or with a gyro and empty scans, if their clock's offset is given."""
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
def test_the_sizes_and_the_lidars_place_come_from_the_bag(cli):
    robot = ("--robot", "turtlebot4", "--map", "room", "--route", "figure_eight")
    cli("run", *robot, "--bag", "bag", *sets(**WIDE, slip_probability=0))
    text, preset = (
        cli("calibrate", "bag", "--output", "out.yaml").out,
        load_parameters(robot="turtlebot4"),
    )
    assert "a track of 233 mm from the bag" in text
    assert "The scale is the lidar's own" in text
    assert [line.split()[3] for line in text.splitlines() if "lidar x" in line] == ["-40.00"]
    stored = load_parameters("out.yaml")
    assert (stored.wheel_radius, stored.wheel_separation) == (preset.wheel_radius, 0.233)
    assert stored.wheel_separation_multiplier == approx(1.1, abs=0.005)
    told = cli.json("calibrate", "bag", *sets(wheel_separation=0.25))
    assert told["multipliers"]["wheel_separation_multiplier"] == approx(1.025, abs=0.005)
    assert told["reference_pose"] == approx(preset.scan_pose, abs=0.003)


def test_where_nothing_tells_the_sizes_the_found_ones_become_nominal(cli):
    text = cli("calibrate", bag_of(mission(), size=2.4), "--output", "out.yaml").out
    stored = load_parameters("out.yaml")
    assert (stored.wheel_radius, stored.wheel_separation) == (0.0792, 0.36)
    assert stored.wheel_separation_multiplier == approx(1, abs=0.002)
    assert "from this fit" in text
    told = cli.json("calibrate", "bag", *sets(wheel_radius=0.033))
    assert told["multipliers"]["wheel_separation_multiplier"] == approx(2.4, abs=0.005)
    assert "over 25%" in told["warnings"][-1]


def test_a_turtlebots_owner_gets_sizes_and_an_error_over_metres(cli):
    text = cli("calibrate", bag_of(mission(**WIDE))).out
    lines = dict(line.strip().split(": ", 1) for line in text.splitlines() if ": " in line)
    assert float(lines["wheels.separation"]) == approx(0.165, abs=0.0003)
    assert float(lines["wheels.radius"]) == approx(0.033, abs=0.0001)
    assert "ros2_control's diff_drive_controller" in text
    held_out = cli.json("calibrate", "bag")["held_out"]
    assert held_out["distance"] > 2.5
    assert held_out["after"] < 0.01 < 0.1 < held_out["before"]
    assert f"ends {100 * held_out['before']:.1f} cm off" in text


def test_odom_alone_gives_multipliers_and_no_sizes(cli):
    text = cli("calibrate", bag_of(mission(**WIDE), odom_only=True)).out
    (row,) = (line.split() for line in text.splitlines() if line.startswith("wheel_separation"))
    assert (row[0], float(row[2])) == ("wheel_separation_multiplier", approx(1.1, abs=0.002))
    assert "wheel_radius:" not in text
    assert "wheels.radius" not in text


@pytest.mark.parametrize(("offset", "cause"), [(0, "scans are empty"), (900, "share a clock")])
def test_useless_scans_are_named_and_the_gyro_serves(cli, offset, cause):
    figures = cli.json("calibrate", bag_of(mission(**WIDE), scans_at=offset), "--plot", "gyro.png")
    assert (figures["reference"], figures["wheel_separation"]) == ("gyro", approx(0.165, rel=0.002))
    assert cause in figures["warnings"][0]
    assert "The scale is the gyro's own" in figures["notes"][-1]
    asked = cli("calibrate", "bag", "--reference", "scan")
    assert asked.status
    assert cause in asked.out + asked.err


def test_a_bag_that_is_named_twice_is_refused(cli):
    with BagWriter(Path("bag")) as bag:
        bag.joints(0, (0, 0))
    for file in Path("bag").iterdir():
        assert "named twice" in cli.refusal("calibrate", "bag", file)
