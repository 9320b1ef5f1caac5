import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from robo_sim import Parameters, run_mission
from robo_sim.core.geometry import wrapped_pose
from robo_sim.core.kinematics import EncoderReading
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.files.encoder_log import EncoderLog
from robo_sim.studies.log_replay import replay

from helpers import ns, sets

MISSION = run_mission("zigzag", Parameters(initial_pose=(1, -1, 0.5)))
TIME, TRUTH = MISSION.time, MISSION.true_path
TICKS = np.column_stack([MISSION.columns()[f"{side}_ticks"] for side in ("left", "right")])


def write_log(*columns, header="time,left,right,x,y,yaw", **options):
    np.savetxt("log.csv", np.column_stack(columns), header=header, comments="", **options)
    return "log.csv"


def assert_matches_mission(summary, tolerance=1e-9):
    assert summary["odom_pose"] == approx(MISSION.odom_pose, abs=tolerance)
    assert summary["end_error"] == approx(MISSION.end_error, abs=tolerance)


@pytest.mark.parametrize("gyro", [False, True])
def test_our_own_log_replays_to_the_same_pose_and_is_left_unchanged(cli, tmp_path, gyro):
    run = cli.json("run", "--log", "run.csv", *sets(use_gyro=gyro))
    before = (tmp_path / "run.csv").read_bytes()
    summary = cli.json("replay", "run.csv", *sets(use_gyro=gyro))
    assert summary["odom_pose"] == approx(run["odom_pose"], abs=1e-9)
    assert summary["end_error"] == approx(run["end_error"], abs=1e-9)
    assert 0 < summary["rms_error"] < summary["max_error"]
    assert (summary["warnings"], (tmp_path / "run.csv").read_bytes()) == ([], before)


def test_a_counter_reset_and_a_clock_going_back_replay_as_in_the_node(cli):
    time, ticks = TIME.copy(), TICKS.copy()
    time[500:] -= 5.0
    ticks[800:] -= ticks[800]
    odometry = Odometry(Parameters())
    for seconds, (left, right) in zip(time, ticks, strict=True):
        odometry.update(EncoderReading(ns(seconds), left, right))
    summary = cli.json("replay", write_log(time, ticks, header="time left right"))
    assert summary["odom_pose"] == approx(wrapped_pose(odometry.pose), abs=1e-9)
    assert len(summary["warnings"]) == 2


@given(
    st.lists(st.tuples(*[st.integers(-400, 400)] * 2, st.integers(-1, 3)), min_size=2, max_size=4)
)
def test_the_vectorized_replay_matches_the_odometry(changes):
    parameters = Parameters(initial_pose=(1, 2, 3), left_wheel_radius_multiplier=1.1,
                            wheel_separation_multiplier=0.9, encoder_modulus=1024)  # fmt: skip
    left, right, periods = np.cumsum(changes, axis=0).T
    log = EncoderLog(
        "log", 0.02 * periods, left % 1024, right % 1024, np.full((len(left), 3), np.nan)
    )
    odometry, poses = Odometry(parameters), []
    for seconds, *counts in zip(log.time, log.left, log.right, strict=True):
        odometry.update(EncoderReading(ns(seconds), *counts))
        poses.append(odometry.pose)
    assert replay(log, parameters).path == approx(np.array(poses), abs=1e-9)


def test_a_headerless_log_of_ticks_per_row(cli):
    per_row = np.diff(TICKS, axis=0, prepend=0)[:, ::-1]
    log = write_log(TIME + 1.7e9, TRUTH, per_row, header="")
    assert "--columns" in cli.refusal("replay", log)
    arguments = ("replay", log, "--columns", "time,x,y,yaw,right,left")
    assert "--ticks incremental" in cli.refusal(*arguments)
    assert_matches_mission(cli.json(*arguments, "--ticks", "incremental"))


def test_other_units_and_a_wrapping_counter(cli):
    truth = TRUTH * (1000, 1000, 180 / math.pi)
    header = "Time [ms];Left Ticks;Right Ticks;X (mm);Y (mm);Heading (deg)"
    log = write_log(TIME * 1000, TICKS % 4096, truth, header=header, delimiter=";")
    assert_matches_mission(cli.json("replay", log, *sets(encoder_modulus=4096)))


@pytest.mark.parametrize("lowest", [0, -math.pi])
def test_angles_that_wrap_at_each_turn(cli, lowest):
    angles = (TICKS * math.tau / 1440 - lowest) % math.tau + lowest
    # At this rate a whole turn in one reading is a plausible speed.
    log = write_log(TIME * 3, angles, TRUTH, header="time left_rad right_rad x y yaw")
    assert "set encoder_modulus to 6.283185307" in cli("replay", log).err
    assert_matches_mission(cli.json("replay", log, *sets(encoder_modulus=6.283185307)), 1e-6)


def test_angles_without_a_unit_give_a_warning(cli):
    log = write_log(TIME, TICKS * math.tau / 1440, TRUTH, delimiter=",")
    assert "if they are radians" in cli.json("replay", log)["warnings"][0]
    assert cli.json("replay", log, *sets(ticks_per_revolution=6.283185307))["warnings"] == []


@pytest.mark.parametrize("factor", [-1, 180 / math.pi])
def test_a_gyro_upside_down_or_in_degrees_is_reported(cli, factor):
    rates = factor * np.diff(TRUTH[:, 2], prepend=TRUTH[0, 2]) / 0.02
    log = write_log(TIME, TICKS, rates, header="time left right gyro")
    assert "as far as the wheels" in cli.json("replay", log, *sets(use_gyro=True))["warnings"][0]


def test_an_inverted_gyro_is_reported_where_it_shows_and_not_at_an_earlier_fault(cli):
    time = np.arange(400) * 0.02
    ticks = np.outer((time - 5.0).clip(min=0.0), (-500, 500)).round()
    turn_rate = 1000 * math.tau / 1440 * Parameters().wheel_radius / Parameters().wheel_separation
    by_hand = (time > 2.0) & (time < 3.0)
    log = write_log(time, ticks, by_hand - turn_rate * (time > 5.0), header="time left right gyro")
    warnings = cli.json("replay", log, *sets(use_gyro=True, ticks_per_revolution=1440))["warnings"]
    assert re.match(r"log.csv, at [56]\.\d+ s: .* upside down", warnings[0])


@pytest.mark.parametrize(
    ("time", "yaw", "cause"), [(1000, 1, "time_ms"), (1, 180 / math.pi, "yaw_deg")]
)
def test_unnamed_units_that_cannot_be_si_are_refused(cli, time, yaw, cause):
    assert cause in cli.refusal(
        "replay", write_log(TIME * time, TICKS, TRUTH * (1, 1, yaw), delimiter=",")
    )


def test_without_truth_it_starts_at_the_initial_pose(cli):
    log = write_log(TIME, TICKS, header="t l r")
    summary = cli.json("replay", log, *sets(initial_pose="1,-1,0.5"))
    assert summary["odom_pose"] == approx(MISSION.odom_pose, abs=1e-9)
    assert "end_error" not in summary


def test_nan_in_the_truth_a_gap_and_a_cut_off_line_only_give_warnings(cli):
    truth, kept = TRUTH.copy(), np.ones(len(TIME), dtype=bool)
    truth[300:320], kept[60:90] = np.nan, False
    log = write_log(TIME[kept], TICKS[kept], truth[kept], delimiter=",")
    with open(log, "a") as file:
        file.write("99.0,12")
    summary = cli.json("replay", log)
    assert_matches_mission(summary, 2e-3)
    assert len(summary["warnings"]) == 3
    for fault in ("cut off", "gap", "NaN"):
        assert fault in " ".join(summary["warnings"])
    assert len(cli.json("calibrate", log)["warnings"]) >= 3


def write_bag(path, storage, topic, wheels, truth_ahead=0):
    """Write a bag with the joints reordered, a caster, and the truth at a third of their rate."""
    rosbag2 = pytest.importorskip("rosbags.rosbag2", reason="the optional rosbags is not installed")
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_HUMBLE)

    def make(name, *fields):
        return store.types[name.replace("/", "/msg/")](*fields)

    with rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage]) as bag:
        joints = bag.add_connection(topic, "sensor_msgs/msg/JointState", typestore=store)
        poses = bag.add_connection(
            "/ground_truth", "geometry_msgs/msg/PoseStamped", typestore=store
        )
        for row, ((left, right), (x, y, yaw)) in enumerate(zip(wheels, TRUTH, strict=True)):
            stamp = 1_700_000_000 * 10**9 + row * 20_000_000
            time = make("builtin_interfaces/Time", *divmod(stamp, 10**9))
            header = make("std_msgs/Header", time, "")
            names, none = ["right_wheel_joint", "caster", "left_wheel_joint"], np.empty(0)
            positions = np.array([right, 0.0, left])
            state = make("sensor_msgs/JointState", header, names, positions, none, none)
            bag.write(joints, stamp, store.serialize_cdr(state, joints.msgtype))
            if row % 3 == 0 or row == len(TRUTH) - 1:
                turn = make("geometry_msgs/Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
                pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", x, y, 0), turn)
                time.sec += truth_ahead
                stamped = make("geometry_msgs/PoseStamped", header, pose)
                bag.write(poses, stamp, store.serialize_cdr(stamped, poses.msgtype))


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
@pytest.mark.parametrize(
    ("topic", "unit"), [("/encoder_ticks", 1.0), ("/robot/joint_states", math.tau / 1440)]
)
def test_a_bag_replays_to_the_same_pose_in_each_storage_and_unit(
    cli, tmp_path, storage, topic, unit
):
    write_bag(tmp_path / "bag", storage, topic, TICKS * unit)
    assert_matches_mission(cli.json("replay", "bag"))
    (data,) = (file for file in (tmp_path / "bag").iterdir() if file.suffix != ".yaml")
    assert_matches_mission(cli.json("replay", data))
    assert "takes left_wheel_joint" in cli("replay", "bag", *sets(left_wheel_joint="port")).err
    data.write_bytes(data.read_bytes()[:100])
    assert "not a readable" in cli.refusal("replay", "bag")


def test_a_bags_truth_on_another_clock_is_refused(cli, tmp_path):
    write_bag(tmp_path / "bag", "MCAP", "/encoder_ticks", TICKS, truth_ahead=3600)
    assert "3600 s from those on /encoder_ticks" in cli.refusal("replay", "bag")


def test_a_jump_of_centuries_in_time_is_an_outage_and_many_are_refused(cli, write):
    def log(*jumps):
        times = [0.02 * n + 1e10 * sum(n > jump for jump in jumps) for n in range(300)]
        rows = [f"{time:.2f},{10 * n + 5},{10 * n + 5}" for n, time in enumerate(times)]
        return write("log.csv", "\n".join(["time_s,left_ticks,right_ticks", *rows]))

    assert cli.json("replay", log(150))["odom_pose"] == cli.json("replay", log())["odom_pose"]
    assert "check the unit of time" in cli.refusal("replay", log(*range(0, 300, 5)))
