"""Reading and writing bags, also damaged ones. The robot drives 1 m straight in 2 s."""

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
    path,
    write_step=lambda bag, t: bag.joints(t, [10 * t] * 2),
    storage="MCAP",
    times=TIMES,
    stamped=True,
):
    with BagWriter(Path(path), storage) as bag:
        bag.stamped = stamped
        for seconds in times:
            write_step(bag, seconds)
    return path


def replay(cli, *arguments):
    report = cli.json("replay", *arguments, *sets(**FIELD_ROBOT))
    return report["odom_pose"], " ".join(report["warnings"])


ONE_METER = approx((1, 0, 0), abs=1e-6)


def test_a_ros_1_bag(cli):
    assert replay(cli, record("old.bag", storage="ROS1")) == (ONE_METER, "")


def test_velocities_only(cli):
    assert replay(cli, record("bag", lambda bag, t: bag.joints(t, (), [10, 10]))) == (
        ONE_METER,
        "",
    )


def test_one_wheel_a_message(cli):
    bag = record("bag", lambda bag, t: [bag.joints(t, [10 * t], names=[name]) for name in WHEELS])
    assert replay(cli, bag) == (ONE_METER, "")


def test_receive_times_replace_missing_stamps(cli):
    pose, text = replay(
        cli, record("bag", lambda bag, t: bag.joints(t, (), [10, 10]), stamped=False)
    )
    assert (pose, "recorder's times" in text) == (ONE_METER, True)


@pytest.mark.parametrize(("storage", "suffix"), [("MCAP", "mcap"), ("SQLITE3", "db3")])
def test_a_split_bag_without_metadata_is_read_whole_and_one_file_warns(cli, storage, suffix):
    Path("bag").mkdir()
    for part, times in ((9, TIMES[:51]), (10, TIMES[51:])):
        record(f"part{part}", storage=storage, times=times)
        next(Path(f"part{part}").glob(f"*.{suffix}")).rename(f"bag/run_{part}.{suffix}")
    assert replay(cli, "bag")[0] == ONE_METER
    pose, text = replay(cli, f"bag/run_9.{suffix}")
    assert (pose[0], "one of 2 files of a split bag" in text) == (approx(0.5), True)


@pytest.mark.parametrize(("storage", "suffix"), [("SQLITE3", "db3"), ("MCAP", "mcap")])
def test_a_bag_whose_file_was_renamed_is_read(cli, storage, suffix):
    next(Path(record("bag", storage=storage)).glob(f"*.{suffix}")).rename(f"bag/lap two.{suffix}")
    assert replay(cli, "bag") == (ONE_METER, "")


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3", "ROS1"])
def test_a_truncated_bag_is_reported(cli, storage):
    bag = Path(record("a.bag" if storage == "ROS1" else "bag", storage=storage))
    data = max(bag.glob("*"), key=lambda file: file.stat().st_size) if bag.is_dir() else bag
    data.write_bytes(data.read_bytes()[: data.stat().st_size * 2 // 3])
    assert "cut off" in cli.refusal("replay", bag)


def gyro_writer(*topics, variance=0.0):
    def write_step(bag, seconds):
        for number, topic in enumerate(topics, 1):
            bag.imu(seconds, 0.1 * number, topic, variance)
        bag.joints(seconds, [10 * seconds] * 2)

    return write_step


GYRO = sets(use_gyro=True, gyro_bias_std=0)


@pytest.mark.parametrize("topic", ["/imu/data_raw", "/camera/gyro"])
def test_the_gyro_is_found_under_another_name(cli, topic):
    assert replay(cli, record("bag", gyro_writer(topic)), *GYRO)[0][2] == approx(0.2, abs=0.005)


def test_one_of_several_gyros_must_be_chosen(cli):
    assert "--imu-topic" in cli.refusal("replay", record("bag", gyro_writer("/a", "/b")), *GYRO)
    assert replay(cli, "bag", *GYRO, "--imu-topic", "b")[0][2] == approx(0.4, abs=0.01)


def test_an_imu_that_says_it_has_no_gyro_is_not_used(cli):
    pose, text = replay(cli, record("bag", gyro_writer("/imu", variance=-1.0)), *GYRO)
    assert (pose, "has no gyro" in text) == (ONE_METER, True)


def test_a_truth_with_zero_quaternions_has_no_heading(cli):
    bag = record(
        "bag", lambda bag, t: (bag.joints(t, [10 * t] * 2), bag.pose(t, 3.0, 0.45 * t, None))
    )
    report = cli.json("replay", bag, *sets(**FIELD_ROBOT), "--plot", "replay.png", "--tum", "out")
    assert (report["end_error"], report["end_heading_error"]) == (approx(0.1), None)
    assert "no heading" in report["warnings"][0]


def test_no_file_of_a_bag_is_overwritten(cli):
    (data,) = Path(record("bag")).glob("*.mcap")
    for named, output in ((data, "bag/metadata.yaml"), ("bag/metadata.yaml", data), ("bag", data)):
        assert "is an input" in cli.refusal("calibrate", named, "--output", output)


@pytest.mark.parametrize(
    ("in_venv", "managed", "flags"),
    [(True, True, ""), (False, False, " --user"), (False, True, " --user --break-system-packages")],
)
def test_the_error_for_an_old_rosbags_has_this_pythons_pip_command(
    cli, monkeypatch, tmp_path, in_venv, managed, flags
):
    record("bag")
    monkeypatch.setattr(metadata, "version", lambda _: "0.9.23")
    monkeypatch.setattr(sys, "base_prefix", "/elsewhere" if in_venv else sys.prefix)
    monkeypatch.setattr(sysconfig, "get_path", lambda _: tmp_path)
    Path("EXTERNALLY-MANAGED" if managed else "other").touch()
    text = cli.refusal("replay", "bag")
    assert "has 0.9.23" in text
    assert text.endswith(f"{shlex.quote(sys.executable)} -m pip install 'rosbags>=0.11'{flags}\n")


def with_another_topic(storage, msgtype, definition):
    def write_step(bag, seconds):
        bag.joints(seconds, [10 * seconds] * 2)
        bag.add_custom("/other", seconds, msgtype, definition)

    return record("bag", write_step, storage)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize(
    ("msgtype", "definition"),
    [
        ("std_msgs/msg/Char", "char data"),  # whose hash rosbags works out differently from ROS
        ("my/srv/Ask_Event", "=" * 80 + "\nSRV: my/srv/Ask\nint32 a\n---\nint32 b"),
        ("my/msg/Outer", "my/Missing inner"),
    ],
    ids=["hash", "service", "incomplete"],
)
def test_a_topic_that_is_not_needed_is_not_parsed(cli, storage, msgtype, definition):
    assert replay(cli, with_another_topic(storage, msgtype, definition)) == (ONE_METER, "")


def test_a_topic_without_a_definition_is_named_as_the_cause(cli):
    (database,) = Path(with_another_topic("SQLITE3", "my/action/Go", "")).glob("*.db3")
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(
            "UPDATE message_definitions SET encoding='unknown' WHERE topic_type='my/action/Go'"
        )
    text = cli.refusal("replay", "bag")
    assert ("without its type's definition" in text, "reindex" in text) == (True, False)


def test_the_error_for_an_unparsable_topic_is_short(cli):
    def write_step(bag, seconds):
        bag.add_custom("/joint_states", seconds, "my/msg/JointState", "?! " * 2000)

    assert len(cli.refusal("replay", record("bag", write_step))) < 400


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
    report = cli.json("replay", name)
    for key in ("odom_pose", "end_error"):
        assert report[key] == approx(driven[key])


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
        topics = dict.fromkeys(("joint_states", "odom", "cmd_vel"), with_encoders)
        topics |= {"imu": with_gyro, "scan": 26, "ground_truth": 31}
        topics |= {"robot_description": 1, "truth_description": 1}
        topics |= {"tf": 31, "tf_static": 1} if namespaced_tf else {}
        expected |= {f"/{robot}/{topic}": count for topic, count in topics.items()}
    assert counts == expected
    assert durability == {
        topic: "VOLATILE" if count > 1 else "TRANSIENT_LOCAL" for topic, count in counts.items()
    }


@pytest.mark.parametrize("name", ["run#1", "what?", "50%25"])
def test_a_recorders_database_with_an_odd_name_is_read(cli, name):
    Path(record("bag", storage="SQLITE3"), "bag.db3").rename(f"bag/{name}_0.db3")
    listing = Path("bag/metadata.yaml")
    listing.write_text(listing.read_text().replace("bag.db3", f"'{name}_0.db3'"))
    assert replay(cli, "bag") == (ONE_METER, "")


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
    arguments = sets(waypoints="0.5,0.3", **values)
    driven = cli.json("run", "--bag", "bag", *arguments)["odom_pose"]
    assert cli.json("replay", "bag", *arguments)["odom_pose"] == approx(driven)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere/bag"], "No such file"),
        (["x" * 300], "too long"),
        (["out", "--log", "out"], "two outputs"),
    ],
)
def test_a_bag_that_cannot_be_written_is_refused_before_the_drive(cli, write, arguments, cause):
    pytest.importorskip("rosbags")
    write("mine.py", "def steer(*_): raise SystemExit")
    assert cause in cli.refusal("run", "--controller", "mine.py:steer", "--bag", *arguments)
