"""Bags as they come. The wheels drive 1 m straight in 2 s."""

import contextlib
import os
import shlex
import sqlite3
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from bag_writing import WHEELS, BagWriter
from helpers import FIELD_ROBOT, sets
from worlds import EVENTFUL

TIMES = (np.arange(101) * 0.02).tolist()


def record(
    path, each=lambda bag, t: bag.joints(t, [10 * t] * 2), storage="MCAP", times=TIMES, stamped=True
):
    with BagWriter(Path(path), storage) as bag:
        bag.stamped = stamped
        for seconds in times:
            each(bag, seconds)
    return path


def replayed(cli, *words):
    figures = cli.json("replay", *words, *sets(**FIELD_ROBOT))
    return figures["odom_pose"], " ".join(figures["warnings"])


ONE_METRE = approx((1, 0, 0), abs=1e-6)


def test_a_ros_1_bag(cli):
    assert replayed(cli, record("old.bag", storage="ROS1")) == (ONE_METRE, "")


def test_velocities_only(cli):
    assert replayed(cli, record("bag", lambda bag, t: bag.joints(t, (), [10, 10]))) == (
        ONE_METRE,
        "",
    )


def test_one_wheel_a_message(cli):
    bag = record("bag", lambda bag, t: [bag.joints(t, [10 * t], names=[name]) for name in WHEELS])
    assert replayed(cli, bag) == (ONE_METRE, "")


def test_without_stamps_the_recorders_times_count(cli):
    pose, said = replayed(
        cli, record("bag", lambda bag, t: bag.joints(t, (), [10, 10]), stamped=False)
    )
    assert (pose, "recorder's times" in said) == (ONE_METRE, True)


@pytest.mark.parametrize(("storage", "suffix"), [("MCAP", "mcap"), ("SQLITE3", "db3")])
def test_a_split_bag_without_metadata_is_read_whole_and_one_part_says_so(cli, storage, suffix):
    Path("bag").mkdir()
    for part, times in ((9, TIMES[:51]), (10, TIMES[51:])):
        record(f"part{part}", storage=storage, times=times)
        next(Path(f"part{part}").glob(f"*.{suffix}")).rename(f"bag/run_{part}.{suffix}")
    assert replayed(cli, "bag")[0] == ONE_METRE
    pose, said = replayed(cli, f"bag/run_9.{suffix}")
    assert (pose[0], "one of 2 files of a split bag" in said) == (approx(0.5), True)


@pytest.mark.parametrize(("storage", "suffix"), [("SQLITE3", "db3"), ("MCAP", "mcap")])
def test_a_bag_whose_file_was_renamed_is_read(cli, storage, suffix):
    next(Path(record("bag", storage=storage)).glob(f"*.{suffix}")).rename(f"bag/lap two.{suffix}")
    assert replayed(cli, "bag") == (ONE_METRE, "")


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3", "ROS1"])
def test_a_bag_cut_off_in_mid_write_says_so(cli, storage):
    bag = Path(record("a.bag" if storage == "ROS1" else "bag", storage=storage))
    data = max(bag.glob("*"), key=lambda file: file.stat().st_size) if bag.is_dir() else bag
    data.write_bytes(data.read_bytes()[: data.stat().st_size * 2 // 3])
    assert "cut off" in cli.refusal("replay", bag)


def turning(*topics, variance=0.0):
    def each(bag, seconds):
        for number, topic in enumerate(topics, 1):
            bag.imu(seconds, 0.1 * number, topic, variance)
        bag.joints(seconds, [10 * seconds] * 2)

    return each


GYRO = sets(use_gyro=True, gyro_bias_std=0)


@pytest.mark.parametrize("topic", ["/imu/data_raw", "/camera/gyro"])
def test_the_gyro_is_found_under_another_name(cli, topic):
    assert replayed(cli, record("bag", turning(topic)), *GYRO)[0][2] == approx(0.2, abs=0.005)


def test_one_of_several_gyros_must_be_chosen(cli):
    assert "--imu-topic" in cli.refusal("replay", record("bag", turning("/a", "/b")), *GYRO)
    assert replayed(cli, "bag", *GYRO, "--imu-topic", "b")[0][2] == approx(0.4, abs=0.01)


def test_an_imu_that_says_it_has_no_gyro_is_not_used(cli):
    pose, said = replayed(cli, record("bag", turning("/imu", variance=-1.0)), *GYRO)
    assert (pose, "has no gyro" in said) == (ONE_METRE, True)


def test_a_truth_with_zero_quaternions_has_no_heading(cli):
    bag = record(
        "bag", lambda bag, t: (bag.joints(t, [10 * t] * 2), bag.pose(t, 3.0, 0.45 * t, None))
    )
    figures = cli.json("replay", bag, *sets(**FIELD_ROBOT), "--plot", "replay.png", "--tum", "out")
    assert (figures["end_error"], figures["end_heading_error"]) == (approx(0.1), None)
    assert "no heading" in figures["warnings"][0]


def test_no_file_of_a_bag_is_overwritten(cli):
    (data,) = Path(record("bag")).glob("*.mcap")
    for named, output in ((data, "bag/metadata.yaml"), ("bag/metadata.yaml", data), ("bag", data)):
        assert "is an input" in cli.refusal("calibrate", named, "--output", output)


@pytest.mark.parametrize(
    ("in_venv", "managed", "flags"),
    [(True, True, ""), (False, False, " --user"), (False, True, " --user --break-system-packages")],
)
def test_an_old_rosbags_gets_a_command_for_this_very_python(
    cli, monkeypatch, tmp_path, in_venv, managed, flags
):
    record("bag")
    monkeypatch.setattr(metadata, "version", lambda _: "0.9.23")
    monkeypatch.setattr(sys, "base_prefix", "/elsewhere" if in_venv else sys.prefix)
    monkeypatch.setattr(sysconfig, "get_path", lambda _: tmp_path)
    Path("EXTERNALLY-MANAGED" if managed else "other").touch()
    said = cli.refusal("replay", "bag")
    assert "has 0.9.23" in said
    assert said.endswith(f"{shlex.quote(sys.executable)} -m pip install 'rosbags>=0.11'{flags}\n")


def with_another_topic(storage, kind, definition):
    def each(bag, seconds):
        bag.joints(seconds, [10 * seconds] * 2)
        bag.foreign("/other", seconds, kind, definition)

    return record("bag", each, storage)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize(
    ("kind", "definition"),
    [
        ("std_msgs/msg/Char", "char data"),  # whose hash rosbags works out differently from ROS
        ("my/srv/Ask_Event", "=" * 80 + "\nSRV: my/srv/Ask\nint32 a\n---\nint32 b"),
        ("my/msg/Outer", "my/Missing inner"),
    ],
    ids=["hash", "service", "incomplete"],
)
def test_a_topic_that_is_not_needed_is_not_parsed(cli, storage, kind, definition):
    assert replayed(cli, with_another_topic(storage, kind, definition)) == (ONE_METRE, "")


def test_a_topic_without_a_definition_is_named_as_the_cause(cli):
    (database,) = Path(with_another_topic("SQLITE3", "my/action/Go", "")).glob("*.db3")
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(
            "UPDATE message_definitions SET encoding='unknown' WHERE topic_type='my/action/Go'"
        )
    said = cli.refusal("replay", "bag")
    assert ("without its type's definition" in said, "reindex" in said) == (True, False)


def test_a_needed_topic_that_cannot_be_parsed_gets_a_short_line(cli):
    each = lambda bag, t: bag.foreign("/joint_states", t, "my/msg/JointState", "?! " * 2000)  # noqa: E731
    assert len(cli.refusal("replay", record("bag", each))) < 400


ODD_NAMES = ["run#1", "what?", "50%25", "C#/run", "a b: c", "y.bag", "z.db3", "Büro"]


@pytest.mark.parametrize("name", [*ODD_NAMES, pytest.param(os.fsdecode(b"B\xfcro"), id="Latin-1")])
def test_a_bag_of_any_name_is_written_and_read(cli, name):
    pytest.importorskip("rosbags")
    Path("C#").mkdir()
    driven = cli.json("run", "--bag", name, *sets(waypoints="0.2,0.1"))["odom_pose"]
    assert {*os.listdir(), *os.listdir("C#")} == {"C#", Path(name).name}
    (database,) = Path(name).glob("*.db3")
    for named in (name, database, Path(name, "metadata.yaml")):
        assert cli.json("replay", named)["odom_pose"] == approx(driven)


@pytest.mark.parametrize("name", ["run #1.mcap", "RUN.MCAP"])
def test_a_name_that_ends_in_mcap_gives_mcap(cli, name):
    pytest.importorskip("rosbags")
    driven = cli.json("run", "--bag", name, *sets(waypoints="0.2,0.1"))
    (file,) = (path for path in Path().rglob("*.mcap"))
    assert (os.listdir(), file.read_bytes()[:5]) == ([name], b"\x89MCAP")
    replayed = cli.json("replay", name)
    for key in ("odom_pose", "end_error"):
        assert replayed[key] == approx(driven[key])


@pytest.mark.parametrize("namespaced_tf", [False, True])
def test_a_bag_has_each_robots_topics_and_latches_what_is_sent_once(cli, write, namespaced_tf):
    rosbag2 = pytest.importorskip("rosbags.rosbag2")
    scenario = write("s.yaml", EVENTFUL.replace("within: 12", "within: 3"))
    cli("run", "--scenario", scenario, "--bag", "bag", *sets(namespaced_tf=namespaced_tf))
    with rosbag2.Reader("bag") as reader:
        counts = {item.topic: item.msgcount for item in reader.connections}
        durability = {
            item.topic: item.ext.offered_qos_profiles[0].durability.name
            for item in reader.connections
        }
    # Of 31 passes, failures take some.
    expected = {"/tf": 62, "/tf_static": 1} if not namespaced_tf else {}
    for robot, with_gyro, with_encoders in (("first", 27, 31), ("second", 31, 28)):
        own = dict.fromkeys(("joint_states", "odom", "cmd_vel"), with_encoders)
        own |= {"imu": with_gyro, "scan": 26, "ground_truth": 31}
        own |= {"robot_description": 1, "truth_description": 1}
        own |= {"tf": 31, "tf_static": 1} if namespaced_tf else {}
        expected |= {f"/{robot}/{topic}": count for topic, count in own.items()}
    assert counts == expected
    assert durability == {
        topic: "VOLATILE" if count > 1 else "TRANSIENT_LOCAL" for topic, count in counts.items()
    }


@pytest.mark.parametrize("name", ["run#1", "what?", "50%25"])
def test_a_recorders_database_with_an_odd_name_is_read(cli, name):
    Path(record("bag", storage="SQLITE3"), "bag.db3").rename(f"bag/{name}_0.db3")
    listing = Path("bag/metadata.yaml")
    listing.write_text(listing.read_text().replace("bag.db3", f"'{name}_0.db3'"))
    assert replayed(cli, "bag") == (ONE_METRE, "")


@pytest.mark.parametrize(
    "values",
    [
        {"left_wheel_names": "a,b"},
        {"left_wheel_names": "a,b,c", "right_wheel_names": "d,e", "encoder_modulus": 256},
        {"robot": "turtlebot4", "frame_prefix": "one/", "map": "room"},
    ],
    ids=str,
)
def test_replay_reads_what_run_wrote(cli, values):
    pytest.importorskip("rosbags")
    words = sets(waypoints="0.5,0.3", **values)
    driven = cli.json("run", "--bag", "bag", *words)["odom_pose"]
    assert cli.json("replay", "bag", *words)["odom_pose"] == approx(driven)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nowhere/bag"], "No such file"),
        (["x" * 300], "too long"),
        (["out", "--log", "out"], "two outputs"),
    ],
)
def test_a_bag_that_cannot_be_written_is_refused_before_the_drive(cli, write, words, cause):
    pytest.importorskip("rosbags")
    write("mine.py", "def steer(*_): raise SystemExit")
    assert cause in cli.refusal("run", "--controller", "mine.py:steer", "--bag", *words)
