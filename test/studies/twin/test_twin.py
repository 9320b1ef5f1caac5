"""Twins of simulated robots, from bags as a recorder beside a real robot would make them."""

import itertools
import math
import random
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from robo_sim import Parameters, Robot, load_parameters
from robo_sim.files.bags.encoder_log import Topics
from robo_sim.studies.twin.drive import read_bag_data, synchronize
from robo_sim.studies.twin.motors import MotorModel, split_drives
from robo_sim.studies.twin.validation import replay_commands

from bag_writing import BagWriter
from helpers import sets

SLOW_MOTORS = {"command_latency": 0.12, "motor_time_constant": 0.22, "motor_gain": 0.9}
PERIOD = 0.05
URDF = """<robot name="cart"><link name="base_link"/>{}</robot>""".format(
    "".join(
        f"""<link name="{side}"><collision><geometry><cylinder radius="0.048" length="0.02"/>
        </geometry></collision></link><joint name="{side}_wheel" type="continuous">
        <parent link="base_link"/><child link="{side}"/><origin xyz="0 {y} 0" rpy="-1.5708 0 0"/>
        <axis xyz="0 0 1"/></joint>"""
        for side, y in (("port", 0.13), ("starboard", -0.13))
    )
)
CONTROLLER = """base:
  ros__parameters:
    left_wheel_names: [port_wheel]
    right_wheel_names: [starboard_wheel]
    wheel_separation: 0.27
    wheel_radius: 0.048
"""


def teleop(seconds=24, top=0.25, seed=0):
    """Return a command for each period: a new one every two seconds, after two at rest."""
    rng = random.Random(seed)
    twists = [(rng.uniform(-0.3, 1) * top, rng.uniform(-1, 1)) for _ in range(seconds // 2 - 1)]
    return [twist for twist in [(0.0, 0.0), *twists] for _ in range(round(2 / PERIOD))]


def record(
    name,
    commands=None,
    topics="cmd joints",
    *,
    distort=None,
    setup=None,
    joints=BagWriter.joints,
    **true,
):
    """Record a simulated drive. None in `commands` sends nothing; `distort` alters a command."""
    parameters = Parameters(**{"slip_probability": 0.0, "control_rate": 1 / PERIOD, **true})
    robot = Robot(parameters)
    with BagWriter(Path(name), "SQLITE3") as bag:
        vars(bag).update(setup or {})
        for command in commands or teleop():
            now = robot.time
            if "joints" in topics:
                joints(bag, now, np.array(robot.ticks) * math.tau / parameters.ticks_per_revolution)
            if "odom" in topics:
                bag.odom(now, *robot.odom_pose)
            if "truth" in topics:
                bag.pose(now, *robot.true_pose)
            if "imu" in topics:
                bag.imu(now, robot.gyro)
            if command:
                robot.command(*(distort(*command) if distort else command))
                if "cmd" in topics:
                    bag.command(now, *command, stamped="stamped" in topics)
            robot.world.step(PERIOD)
    return name


def twin_parameters(cli, *arguments):
    return cli.json("twin", *arguments)["parameters"]


def assert_slow_motors(values, seconds=0.01):
    assert values["command_latency"] == pytest.approx(0.12, abs=seconds)
    assert values["motor_time_constant"] == pytest.approx(0.22, abs=seconds)
    assert values["motor_gain"] == pytest.approx(0.9, abs=0.005)


def test_a_bag_gives_a_file_that_drives_as_the_robot_did(cli):
    true = {**SLOW_MOTORS, "ticks_per_revolution": 4096, "gyro_noise_density": 1e-3}
    true |= {"left_wheel_scale": 0.97, "right_wheel_scale": 0.98, "separation_scale": 1.05}
    record("bag", topics="cmd stamped joints truth imu", **true)
    report = cli.json("twin", "bag", "--output", "twin.yaml", "--plot", "twin.png")
    twin = load_parameters("twin.yaml")
    assert twin == Parameters(**report["parameters"])
    assert_slow_motors(report["parameters"])
    assert (twin.ticks_per_revolution, twin.publish_rate) == (4096, 20)
    assert twin.enable_stamped_cmd_vel
    assert twin.gyro_noise_density == pytest.approx(1e-3, rel=0.15)
    assert twin.gyro_bias_std == pytest.approx(abs(Robot(Parameters()).gyro), abs=2e-3)
    assert twin.separation_scale == pytest.approx(1.05, abs=0.003)
    assert twin.wheel_separation_multiplier == twin.left_wheel_radius_multiplier == 1.0
    assert not {"max_wheel_speed", "max_wheel_acceleration"} & report["parameters"].keys()
    for error in ("speed_rms", "turn_rate_rms"):
        assert report["match"]["after"][error] < 0.1 * report["match"]["before"][error]

    robots = [Robot(twin), Robot(Parameters(**true, slip_probability=0.0))]
    for robot in robots:
        for command in teleop(10, seed=1):
            robot.command(*command)
            robot.world.step(PERIOD)
    assert robots[0].true_pose == pytest.approx(robots[1].true_pose, abs=0.02)
    assert robots[0].odom_pose == pytest.approx(robots[1].odom_pose, abs=0.01)
    lines = Path("twin.yaml").read_text().splitlines()[2:]
    assert [line.partition("  # ")[2] for line in lines] == [*report["sources"].values()]
    assert Path("twin.png").stat().st_size > 20_000


@pytest.mark.parametrize(
    "setup",
    [
        {"clock": lambda t: 1.001 * t + 0.8},
        {"clock": lambda t: t - 60 * (t > 9)},
        {"arrival": lambda t: math.ceil(t / 0.2 - 1e-6) * 0.2},
        dict.fromkeys(("clock", "arrival"), lambda t: math.ceil(t / 0.2 - 1e-6) * 0.2),
        {"stamped": False},
    ],
    ids=["off and drifting", "set back", "bursts", "stamped on arrival", "no stamps"],
)
def test_the_latency_is_independent_of_the_robots_clock(cli, setup):
    assert_slow_motors(
        twin_parameters(cli, record("bag", setup=setup, **SLOW_MOTORS)), seconds=0.02
    )


def test_limits_are_found_where_the_drive_reaches_them(cli):
    limits = {"max_wheel_speed": 0.5, "max_wheel_acceleration": 0.6}
    values = twin_parameters(cli, record("bag", teleop(32, top=0.9), **limits, **SLOW_MOTORS))
    assert_slow_motors(values)
    assert {name: values[name] for name in limits} == pytest.approx(limits, rel=0.02)


@pytest.mark.parametrize(
    ("name", "limit", "unlimited"),
    [("max_wheel_acceleration", 0.2, 0.0), ("cmd_vel_max_velocity", "0.1,0.2", [0, 0])],
)
def test_a_given_limit_that_the_robot_exceeds_is_lifted(cli, name, limit, unlimited):
    values = twin_parameters(cli, record("bag", **SLOW_MOTORS), *sets(**{name: limit}))
    assert values[name] == unlimited
    assert_slow_motors(values)


def test_a_month_long_pause_does_not_affect_the_fit(cli):
    setup = dict.fromkeys(("clock", "arrival"), lambda t: t + 3e6 * (t > 23.9))
    assert_slow_motors(twin_parameters(cli, record("bag", setup=setup, **SLOW_MOTORS)))


@pytest.mark.parametrize("topics", ["cmd joints", "joints"])
def test_a_twin_is_never_slower_than_its_robot_drove(cli, topics):
    commands = [(0.0, 0.0)] * 20 + ([(0.7, 0.0)] * 50 + [(0.2, 1.0)] * 30) * 3
    values = twin_parameters(cli, record("bag", commands, topics, max_wheel_speed=2.0))
    assert 0.7 <= values["max_wheel_speed"] < 0.72
    assert "motor_gain" not in values


def test_speed_and_turning_each_get_their_gain(cli):
    values = twin_parameters(cli, record("bag", distort=lambda speed, turn: (0.9 * speed, turn)))
    assert (values["motor_gain"], values["motor_turn_gain"]) == pytest.approx((0.9, 1.11), abs=0.01)


@pytest.mark.parametrize("timeout", [0.25, 0.0])
def test_gaps_in_the_commands_reveal_the_timeout(cli, timeout):
    commands = [twist if row % 40 < 8 else None for row, twist in enumerate(teleop())]
    values = twin_parameters(cli, record("bag", commands, cmd_vel_timeout=timeout, **SLOW_MOTORS))
    assert values["cmd_vel_timeout"] == pytest.approx(timeout, abs=0.02)
    assert_slow_motors(values)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "no other values do better"),
        ({"commands": [(0.0, 0.0)] * 200}, "too little driving"),
        ({"topics": "joints"}, "no bag has both"),
    ],
)
def test_unchanged_motor_parameters_get_a_warning_with_the_cause(cli, options, cause):
    report = cli.json("twin", record("bag", **options))
    assert not SLOW_MOTORS.keys() & report["parameters"].keys()
    assert any(cause in warning for warning in report["warnings"])
    assert "command_latency, motor_time_constant, motor_gain" in report["warnings"][-1]


def record_altered(name, change):
    """Record a drive whose joint states are written by `change(add, bag, seconds, angles)`."""
    return record(
        name, topics="cmd joints truth", joints=partial(change, BagWriter.joints), **SLOW_MOTORS
    )


def surging(count, speed, turn_rate):
    return speed * (1.4, 0.6)[next(count) // 10 % 2], turn_rate


def two_robots(joints, bag, seconds, angles):
    for robot in "ab":
        joints(bag, seconds, angles, topic=f"/{robot}/joint_states")


UNRELIABLE = {
    "don't explain": lambda: record("bag", distort=lambda speed, turn: (-speed, -turn)),
    "or reversed": lambda: record("bag", joints=lambda bag, t, at: bag.joints(t, at * (-1, 1))),
    "choose one with --ticks-topic": lambda: record_altered("bag", two_robots),
    "a unit is wrong": lambda: record_altered(
        "bag", lambda add, bag, t, at: add(bag, t, 0.033 * at)
    ),
    "no better than before": lambda: record("bag", distort=partial(surging, itertools.count())),
}


@pytest.mark.parametrize("cause", UNRELIABLE)
def test_an_unreliable_twin_says_so_first_and_replaces_no_file(cli, write, cause):
    old = write("twin.yaml", "mine")
    outcome = cli("twin", UNRELIABLE[cause](), "--output", old)
    verdict = outcome.out.partition("\n")[0]
    assert (outcome.status, verdict.split()[0], cause in verdict) == (1, "unreliable:", True)
    assert (old.read_text(), "the wheels' speeds" in outcome.out) == ("mine", False)


def test_readings_that_were_recorded_twice_keep_their_rate_and_sources_are_short(cli, tmp_path):
    bag = record_altered(tmp_path / "drive", lambda add, *given: (add(*given), add(*given)))
    report = cli.json("twin", bag)
    assert (report["verdict"], report["parameters"]["publish_rate"]) == ("use", 20)
    assert report["sources"]["motor_gain"] == "drive: the wheels' speeds"


def test_slip_that_an_odom_could_hide_keeps_its_default(cli):
    assert "slip_probability" not in twin_parameters(cli, record("bag", topics="odom truth"))


def test_a_calibrated_robots_bag_gives_its_controller_and_a_twin_that_drives_straight(cli):
    true = {"left_wheel_scale": 1.04, "left_wheel_radius_multiplier": 1.04}
    values = twin_parameters(
        cli, record("bag", topics="cmd joints odom", left_motor_gain=1 / 1.04, **true)
    )
    twin = Robot(Parameters(**values, slip_probability=0, cmd_vel_timeout=0))
    twin.command(0.2, 0)
    twin.world.step(10)
    assert twin.true_pose == pytest.approx((1.98, 0, 0), abs=0.02)
    assert twin.odom_pose == pytest.approx(twin.true_pose, abs=0.005)


def test_a_constant_command_reveals_the_gain_but_no_latency(cli):
    commands = [(0.2, 0.5)] * 400
    bag = record("bag", commands, motor_gain=0.9)
    values = twin_parameters(cli, bag)
    assert values["motor_gain"] * min(values.get("max_wheel_speed", 1), 0.2375) == pytest.approx(
        0.9 * 0.2375, rel=0.01
    )
    assert not {"command_latency", "motor_time_constant"} & values.keys()


def test_slip_is_not_counted_twice(cli):
    slip = {"slip_probability": 0.05, "slip_length": 0.002, "right_wheel_scale": 1.02}
    twin = Parameters(**twin_parameters(cli, record("bag", teleop(60), "joints truth", **slip)))
    p, loss = twin.slip_probability, twin.slip_loss
    assert twin.left_wheel_scale * (1 - p * loss) == pytest.approx(0.975, abs=0.006)
    assert twin.right_wheel_scale * (1 - p * loss) == pytest.approx(1.02 * 0.975, abs=0.006)
    variance = twin.slip_length * loss**2 * p * (1 - p)
    assert variance == pytest.approx(twin.wheel_variance, rel=0.02)
    assert variance == pytest.approx(0.002 * 0.25 * 0.05 * 0.95, rel=0.5)


@pytest.mark.long
def test_sizes_come_from_odom_beside_joint_states_but_not_from_odom_alone(cli):
    sizes = {"wheel_radius": 0.05, "wheel_separation": 0.3}
    values = twin_parameters(cli, record("both", topics="cmd joints odom", **sizes, **SLOW_MOTORS))
    assert {name: values[name] for name in sizes} == sizes
    assert_slow_motors(values)
    report = cli.json("twin", record("alone", topics="cmd odom", **sizes, **SLOW_MOTORS))
    assert not {*sizes, "ticks_per_revolution"} & report["parameters"].keys()
    assert any("odom gives no wheel sizes" in warning for warning in report["warnings"])
    assert_slow_motors(report["parameters"])


@pytest.mark.long
def test_odom_with_other_sizes_than_the_given_ones_gets_a_warning(cli):
    bag = record("bag", topics="joints odom", wheel_separation_multiplier=1.1)
    warnings = cli.json("twin", bag, *sets(wheel_radius=0.033, wheel_separation=0.15))["warnings"]
    assert any("with a wheel_separation of 0.165" in warning for warning in warnings)


def test_bags_combine_in_any_order_and_a_duplicate_is_ignored(cli):
    record("motors", **SLOW_MOTORS)
    record("gyro", [(0.0, 0.0)] * 500, "joints imu", gyro_noise_density=2e-3, control_rate=20)
    shutil.copytree("motors", "motors_again")
    report = cli.json("twin", "motors", "gyro", "motors_again")
    assert report == cli.json("twin", "motors_again", "gyro", "motors")
    assert_slow_motors(report["parameters"])
    assert report["parameters"]["gyro_noise_density"] == pytest.approx(2e-3, rel=0.1)
    assert "motors_again: is ignored, as a duplicate of motors" in report["warnings"]


def test_a_gyro_that_mostly_sends_zeros_at_rest_still_has_its_noise(cli):
    rng = random.Random(0)
    with BagWriter(Path("bag")) as bag:
        for row in range(600):
            resting = {0: 0.004, 25: 0.005}.get(row % 50, 0.0)
            bag.joints(row * PERIOD, [1.0 + 0.1 * max(row - 300, 0)] * 2)
            bag.imu(row * PERIOD, rng.gauss(0.0, 0.02) if row >= 300 else resting)
    deviation = 0.0045 * math.sqrt(0.04 * 0.96)
    values = twin_parameters(cli, "bag")["gyro_noise_density"]
    assert values == pytest.approx(deviation * math.sqrt(PERIOD), rel=0.1)


def test_slip_is_not_taken_for_the_gyros_noise(cli):
    commands = [(0.3, 0.5)] * 200 + [(0.3, -0.5)] * 200
    slip = {"slip_probability": 0.05, "slip_length": 0.0002}
    assert "gyro_noise_density" not in twin_parameters(
        cli, record("bag", commands, "joints imu truth", **slip)
    )


def test_only_the_first_minutes_of_driving_are_read_however_late_they_begin(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        for second in range(600):
            bag.command(second, 0.1 * (second >= 300), 0.0)
    data = read_bag_data(tmp_path / "bag", Parameters(), Topics())
    assert data.commands[-1, 0] == pytest.approx(480)


def test_the_motor_model_matches_the_simulator(cli):
    limited = Parameters(**SLOW_MOTORS, max_wheel_speed=0.2, max_wheel_acceleration=0.4)
    limited = replace(limited, slip_probability=0.0, cmd_vel_timeout=0.3, encoder_latency=0.04)
    commands = [twist if row % 40 < 25 else None for row, twist in enumerate(teleop(120))]
    drive = synchronize(read_bag_data(Path(record("bag", commands)), limited, Topics()), limited)
    (sample,) = split_drives([drive]).validation
    left, right = MotorModel(sample).wheel_speeds(limited)
    speed, turn_rate = sample.windows.rates(drive.time, replay_commands(drive, limited))
    assert 0.5 * (left + right) == pytest.approx(speed, abs=3e-4)
    assert (right - left) / 0.15 == pytest.approx(turn_rate, abs=4e-3)


def test_file_precedence_is_independent_of_argument_order(cli, write):
    files = [write("z.urdf", URDF).name, write("a.yaml", CONTROLLER).name]
    start = ["--robot", "turtlebot3_burger", "--set", "wheel_radius=0.05"]
    report = cli.json("twin", *files, *start, "--output", "twin.yaml")
    assert report == cli.json("twin", *reversed(files), *start)
    twin = load_parameters("twin.yaml")
    assert (twin.wheel_radius, twin.wheel_separation, twin.scan_rate) == (0.05, 0.27, 5.0)
    assert twin.left_wheel_joint == "port_wheel"
    sources = [
        report["sources"][name] for name in ("wheel_radius", "wheel_separation", "scan_rate")
    ]
    assert sources == ["--set", "a.yaml", "the preset turtlebot3_burger"]
    assert report["match"] is None
    assert (
        "sources disagree on wheel_separation: it takes 0.27 (a.yaml), not 0.26 (z.urdf) or 0.16 "
        "(the preset turtlebot3_burger)"
    ) in report["warnings"]


def test_a_later_source_clears_mutually_exclusive_parameters(cli, write):
    write("a.yaml", "left_wheel_names: [a, b]\nright_wheel_names: [c, d]")
    write("b.yaml", "robot_radius: 0.2\nleft_wheel_joint: l\nright_wheel_joint: r")
    values = twin_parameters(cli, "b.yaml", "a.yaml", "--robot", "turtlebot3_burger")
    assert (values["robot_radius"], values["left_wheel_joint"]) == (0.2, "l")
    assert not {"footprint", "left_wheel_names"} & values.keys()


def test_an_estimate_overrides_a_given_value_with_a_warning(cli):
    outcome = cli("twin", record("bag", **SLOW_MOTORS), *sets(command_latency=0.3))
    assert (
        "command_latency: it takes 0.12 (bag: the wheels' speeds), not 0.3 (--set)" in outcome.err
    )
    assert "Still at their defaults: wheel_radius" in outcome.out
    assert "worst heading (deg)" in outcome.out


def test_bad_input_is_rejected_without_touching_files(cli, write):
    write("a.yaml", CONTROLLER)
    assert "is an input too" in cli.refusal("twin", "a.yaml", "--output", "./a.yaml")
    assert "No such file" in cli.refusal("twin", "a.yaml", "b.urdf", "--output", "twin.yaml")
    assert Path("a.yaml").read_text() == CONTROLLER
    assert not Path("twin.yaml").exists()
    outcome = cli("twin", "a.yaml", "--plot", "twin.png")
    assert (outcome.status, "twin.png: is not drawn" in outcome.err) == (0, True)

    with BagWriter(Path("bag")) as bag:
        bag.count(0.0, "/battery", 3)
    assert "nothing here describes a robot" in cli.refusal("twin", "bag")
    assert "is an input too" in cli.refusal("twin", "bag", "--output", "bag/metadata.yaml")


@pytest.mark.long
def test_scans_reveal_the_lidar_pose_and_an_unreported_sweep_time(cli):
    lidar = {"scan_pose": (0.06, 0.0, 0.2), "scan_sweep_time": 0.2, "scan_noise_std": 0.005}
    robot = Robot(Parameters(map="room", slip_probability=0.0, scan_rate=5, **lidar))
    with BagWriter(Path("bag")) as bag:
        for row in range(360):
            robot.command(0.15 * math.cos(row / 25), 1.2 * math.sin(row / 15))
            robot.world.step(PERIOD)
            bag.joints(robot.time, np.array(robot.ticks) * math.tau / 1440)
            if row % 4 == 3:
                bag.scan(robot.time - 0.2, robot.scan(), 0.2, has_time_increment=False)
    values = twin_parameters(cli, "bag")
    assert values["scan_pose"] == pytest.approx(lidar["scan_pose"], abs=0.005)
    assert values["scan_sweep_time"] == 0.2
    assert twin_parameters(cli, "bag", *sets(scan_pose="0.05,0,0"))["scan_pose"] == pytest.approx(
        (0.05, 0.0, 0.2), abs=0.004
    )


@pytest.mark.long
@pytest.mark.parametrize("seed", range(10))
def test_a_plain_mission_gives_the_true_values(cli, seed):
    pytest.importorskip("rosbags", reason="the optional rosbags is not installed")
    rng = random.Random(seed).uniform
    true = {
        "command_latency": pytest.approx(rng(0.0, 0.12), abs=0.02),
        "motor_time_constant": pytest.approx(rng(0.03, 0.2), abs=0.02),
        "motor_gain": pytest.approx(rng(0.85, 1.15), rel=0.02),
        "scan_dropout": pytest.approx(rng(0.0, 0.15), abs=0.01),
        "scan_noise_std": pytest.approx(rng(0.005, 0.03), rel=0.2),
        "gyro_noise_density": pytest.approx(rng(1e-4, 1e-3), rel=0.2),
    }
    settings = sets(
        seed=seed, scan_rate=2, scan_beams=180, **{name: true[name].expected for name in true}
    )
    cli("run", "--map", "room", "--route", "figure_eight", "--bag", "bag", *settings)
    twin = Parameters(**twin_parameters(cli, "bag"))
    assert {name: getattr(twin, name) for name in true} == true
    assert (twin.scan_sweep_time, twin.scan_pose) == (0.0, (0.0, 0.0, 0.0))
