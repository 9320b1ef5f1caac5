"""A robot's parameters from a bag's robot_description, TF and joint names."""

import pytest

from robo_sim.files.bags.description import read_bag_description

from bag_writing import BagWriter
from descriptions import LIDAR, WHEELS, axle, robot
from helpers import sets


@pytest.fixture
def describe(tmp_path):
    """Write and read a bag. `links` go on /tf_static, `moving` on /tf: parent, child, xyz, yaw."""

    def write_and_read(text=None, links=(), moving=(), joints=("a1", "a2"), storage="MCAP"):
        with BagWriter(path := tmp_path / "a.bag", storage) as bag:
            if text is not None:
                bag.add("/robot_description", 0, bag.make("std_msgs/String", text))
            for topic, rows in (("/tf_static", links), ("/tf", moving)):
                for parent, child, *xyz, yaw in rows:
                    bag.transform(topic, 0, parent, child, bag.vector(*xyz), bag.quaternion(yaw))
            bag.joints(0, [0.0] * len(joints), names=list(joints))
            bag.scan(0, [1.0] * 4, 0.1)
        return read_bag_description(path)

    return write_and_read


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3", "ROS1"])
def test_the_description_gives_wheels_and_lidar(describe, storage):
    values = {"wheel_radius": 0.05, "wheel_separation": 0.3, "base_frame_id": "base_link"}
    values |= {"left_wheel_joint": "a1", "right_wheel_joint": "a2", "scan_frame_id": "laser"}
    values |= {"scan_pose": (0.2, 0.01, 1.5), "scan_height": 0.15}
    assert describe(robot(WHEELS, LIDAR), storage=storage) == (values, [])


def test_tf_wins_over_the_description_and_is_measured_from_its_axle(describe):
    values, _ = describe(robot(axle("a", x=0.1), LIDAR), [("base_link", "laser", 0.4, 0, 0.2, 1)])
    assert (values["scan_pose"], values["scan_height"]) == ((0.3, 0, 1), 0.25)


def test_tf_alone_gives_the_lidar_through_a_chain_and_the_track(describe):
    links = [("/base_link", "/top", 0.1, 0, 0.1, 1.5707963), ("top", "laser", 0.2, 0, 0.1, 0.5)]
    wheels = [("base_link", f"wheel_{s}", 0.05, y, 0, 0) for s, y in (("l", 0.2), ("r", -0.2))]
    assert describe(links=links, moving=[("odom", "base_link", 5, 5, 0, 1), *wheels]).values == {
        "base_frame_id": "base_link",
        "wheel_separation": 0.4,
        "scan_frame_id": "laser",
        "scan_pose": (0.05, 0.2, 2.070796),
        "scan_height": 0.2,
    }


def test_the_last_of_two_lidar_transforms_wins_with_a_warning(describe):
    values, warnings = describe(links=[("base_link", "laser", x, 0, 0, 0) for x in (0.1, 0.2)])
    assert (values["scan_pose"], "conflicting transforms" in warnings[0]) == ((0.2, 0, 0), True)


def test_a_lidar_without_a_transform_to_the_base_has_no_pose(describe):
    links = [("top", "laser", 0.1, 0, 0, 0), ("laser", "top", 0.1, 0, 0, 0)]
    assert describe(links=links) == ({"scan_frame_id": "laser"}, [])


def test_the_joint_states_names_win_over_a_description_that_lacks_them(describe):
    values, _ = describe(robot(WHEELS), joints=("motorR", "motorL"))
    assert (values["left_wheel_joint"], values["right_wheel_joint"]) == ("motorL", "motorR")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "<robot>",
        robot(WHEELS.replace("0.15", "${y}")),
        robot(WHEELS, LIDAR.replace("0.2", "x")),
    ],
    ids=["empty", "broken", "xacro", "late fault"],
)
def test_an_unusable_description_is_a_warning(describe, text):
    values, warnings = describe(text, [("base_link", "laser", 0.1, 0, 0, 0)])
    assert (values["scan_pose"], "wheel_radius" in values) == ((0.1, 0, 0), False)
    assert [note.endswith("; it is not used") for note in warnings] == [True]


@pytest.mark.parametrize(
    "values",
    [
        {"base_frame_id": "base_footprint", "imu_frame_id": "board", "left_wheel_joint": "port"},
        {"base_frame_id": "body", "frame_prefix": "one/", "left_wheel_names": ("p", "q")}
        | {"right_wheel_names": ("r", "s")},
    ],
    ids=["plain", "prefixed"],
)
def test_what_run_wrote_is_read_back(cli, tmp_path, values):
    pytest.importorskip("rosbags")
    values = values | {"wheel_radius": 0.04, "wheel_separation": 0.2, "scan_frame_id": "eye"}
    values |= {"scan_pose": (0.05, -0.02, 1.0), "scan_height": 0.3, "odom_frame_id": "start"}
    cli("run", "--bag", "bag", *sets(map="room", waypoints="0.05,0", **values))
    actual, warnings = read_bag_description(tmp_path / "bag")
    assert ({name: actual.get(name) for name in values}, warnings) == (values, [])
