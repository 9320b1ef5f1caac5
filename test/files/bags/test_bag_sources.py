"""Finding a bag's wheel data without options. The robot drives 1 m straight in 2 s."""

import math
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import Parameters
from robo_sim.files.bags.encoder_log import Topics, read_bag
from robo_sim.files.robots.frames import match_wheel_names

from bag_writing import WHEELS, BagWriter
from helpers import FIELD_ROBOT


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*writers, ticks="", rows=21, **values):
    with BagWriter(Path("bag")) as bag:
        for seconds in np.linspace(0, 2, rows).tolist():
            for write in writers:
                write(bag, seconds)
    return read_bag(Path("bag"), Parameters(**FIELD_ROBOT | values), Topics(ticks))


def joints(rates, topic="/joint_states"):
    """Return a writer of joint states. `rates` maps joint names to their speeds."""
    return lambda bag, t: bag.joints(t, [r * t for r in rates.values()], (), list(rates), topic)


def odom(topic="/odom", speed=0.5):
    return lambda bag, t: bag.odom(t, speed * t, 0.0, 0.0, topic)


def final_counts(log):
    return log.left[-1], log.right[-1]


IDLE, ROLLING = dict.fromkeys(WHEELS, 0.0), dict.fromkeys(WHEELS, 10.1)


@pytest.mark.parametrize(
    ("left", "right", "others"),
    [
        ("wheel_left_joint", "wheel_right_joint", "wheel_drop_left_joint wheel_drop_right_joint"),
        ("LeftWheel", "RightWheel", "leftFinger rightFinger"),
        ("WHEEL_L", "WHEEL_R", "ARM_L ARM_R"),
        ("lwheel", "rwheel", "left_caster_wheel right_caster_wheel"),
        ("base_to_leftwheel", "base_to_rightwheel", "left_j1 right_j1"),
        ("left", "right", "head_pan"),
        ("motor_l", "motor_r", "left_steering_motor right_steering_motor"),
        ("port_wheel", "starboard_wheel", ""),
        ("front_left_wheel rear_left_wheel", "front_right_wheel rear_right_wheel", ""),
        ("fl_wheel rl_wheel", "fr_wheel rr_wheel", "fl_steer fr_steer"),
        ("wheel_lf wheel_lr", "wheel_rf wheel_rr", ""),
        ("wheel_f_l wheel_r_l", "wheel_f_r wheel_r_r", ""),
        ("r2/left_wheel_1 r2/left_wheel_2", "r2/right_wheel_1 r2/right_wheel_2", ""),
    ],
)
def test_wheels_are_recognized_in_any_naming_style(left, right, others):
    names = f"{others} {right} {left}".split()
    assert match_wheel_names(names) == [(tuple(left.split()), tuple(right.split()))]


@pytest.mark.parametrize(
    "names", ["gripper_left gripper_right", "left_j1 left_j2 right_j1 right_j2", "left_wheel"]
)
def test_other_joints_are_not_wheels(names):
    assert match_wheel_names(names.split()) == []


def test_the_only_pair_of_wheels_is_used_with_a_warning():
    log = read(joints({"R_wheel": 11.0, "lift": 1.0, "L_wheel": 10.0}), odom())
    assert (final_counts(log), log.from_odometry) == ((20, 22), False)
    assert log.warnings == [
        "bag: takes L_wheel and R_wheel on /joint_states for the left and right wheels"
    ]


def test_the_parameters_names_win():
    rates = ROLLING | {"a": 1.0, "b": 2.0}
    log = read(joints(rates), left_wheel_joint="a", right_wheel_joint="b")
    assert (final_counts(log), log.warnings) == ((2, 4), [])


@pytest.mark.parametrize(("rear", "mean"), [(12.0, 22), (0.0, 20)])
@pytest.mark.parametrize(
    "names",
    [{}, {"left_wheel_names": "fl_wheel,rl_wheel", "right_wheel_names": "fr_wheel,rr_wheel"}],
)
def test_a_skid_steers_axles_are_averaged_unless_one_has_no_encoders(rear, mean, names):
    rates = {"fl_wheel": 10.0, "fr_wheel": 10.0, "rl_wheel": rear, "rr_wheel": rear}
    assert final_counts(read(joints(rates), **names)) == (mean, mean)


def test_the_error_for_two_robots_lists_both_pairs_of_wheels():
    rates = {f"robot{n}/{side}_wheel": 10.0 for n in (1, 2) for side in ("left", "right")}
    both = "robot1/left_wheel and robot1/right_wheel, or robot2/left_wheel and robot2/right_wheel"
    with pytest.raises(InputError, match=both):
        read(joints(rates), odom())


def test_the_error_for_missing_wheels_lists_the_joints():
    with pytest.raises(InputError, match="only elbow, wrist; name them with"):
        read(joints({"elbow": 1.0, "wrist": 1.0}))


@pytest.mark.parametrize("topic", ["/one/joint_states", "/wheel_states"])
def test_the_topic_with_wheels_that_move_is_taken(topic):
    arm, commands = joints({"elbow": 1.0}, "/arm/joint_states"), joints(ROLLING, "/joint_commands")
    log = read(joints(IDLE), arm, commands, joints(ROLLING, topic), odom())
    assert (final_counts(log), log.in_radians) == ((20.2, 20.2), True)


def test_whole_numbers_under_another_name_are_counts():
    assert not read(joints(dict.fromkeys(WHEELS, 1000), "/motors"), rows=3).in_radians


@pytest.mark.parametrize(
    ("rates", "fault"),
    [
        (IDLE, "never move"),
        (dict.fromkeys(WHEELS, math.nan), "never move"),
        ({"gripper_left": 1.0, "gripper_right": 1.0}, "hold no left and right wheel"),
    ],
)
def test_odom_replaces_unusable_joint_states(rates, fault):
    log = read(joints(rates), odom())
    assert (final_counts(log), log.from_odometry) == (approx((20, 20)), True)
    assert log.warnings[0] == f"bag: the joint states on /joint_states {fault}, so it takes /odom"


def test_wheels_that_start_late_are_not_idle():
    log = read(lambda bag, t: bag.joints(t, [max(t - 1.5, 0.0)] * 2), odom(), rows=301)
    assert (final_counts(log), log.warnings) == ((0.5, 0.5), [])


@pytest.mark.parametrize(("ticks", "speed"), [("joint_states", 0.5), ("", 0.0)])
def test_idle_joints_stay_if_asked_for_or_if_nothing_moves(ticks, speed):
    log = read(joints(IDLE), odom(speed=speed), ticks=ticks)
    assert (log.from_odometry, "never change" in log.warnings[0]) == (False, True)


@pytest.mark.parametrize(
    ("topic", "other"),
    [
        ("/diff_cont/odom", "/odometry/filtered"),
        ("/odometry/wheel", "/odometry/filtered"),
        ("/base/odometry", "/ground_truth"),
    ],
)
def test_odometry_is_found_under_another_name(topic, other):
    log = read(odom(topic), odom(other, speed=0.4))
    assert (final_counts(log), f"worked out from {topic}," in log.warnings[0]) == (
        approx((20, 20)),
        True,
    )


def test_the_truth_is_never_taken_for_the_wheels():
    with pytest.raises(InputError, match="which topics hold the wheels is unclear"):
        read(odom("/ground_truth"))
