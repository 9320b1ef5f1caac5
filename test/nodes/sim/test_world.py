"""Maps, scans, frames and the bumper, over DDS."""

import bisect
import math
from xml.etree import ElementTree

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped, Twist
from nav_msgs.msg import OccupancyGrid, Odometry
from pytest import approx
from sensor_msgs.msg import Imu, JointState, LaserScan
from std_msgs.msg import Bool, String
from tf2_msgs.msg import TFMessage

from robo_sim import Pose
from robo_sim.core.geometry import compose
from robo_sim.files.access import list_shipped
from robo_sim.nodes.support.messages import planar_pose

from graph import CONTROLLER, LATCHED, ODOMETRY, SIM, pose_of, seconds_of
from maps import write_box


def tree_at(stamp, moving, static):
    """By child: its parent and its pose there."""
    links = [link for message in static for link in message.transforms]
    links += [
        link for message in moving for link in message.transforms if link.header.stamp == stamp
    ]
    return {
        link.child_frame_id: (
            link.header.frame_id,
            planar_pose(link.transform.translation, link.transform.rotation),
        )
        for link in links
    }


def in_map(tree, frame):
    return Pose() if frame == "map" else compose(in_map(tree, tree[frame][0]), tree[frame][1])


@pytest.mark.parametrize("time", [{}, {"use_sim_time": True}, {"lockstep": True}])
@pytest.mark.parametrize("view", [math.tau, 4.0])
def test_a_scan_placed_by_tf_at_its_stamp_lies_on_the_walls(graph, tmp_path, time, view):
    lidar = {"scan_pose": [0.05, -0.03, 1.0], "scan_field_of_view": view, "scan_angle_min": -2.0}
    lidar |= {"scan_beams": 181, "scan_rate": 5.5, "scan_range_min": 1.0, "scan_range_max": 2.2}
    frames = {
        "base_frame_id": "base_footprint",
        "odom_frame_id": "wheels",
        "scan_frame_id": "laser",
    }
    scans, moving = graph.listen(LaserScan, "scan"), graph.listen(TFMessage, "/tf")
    static = graph.listen(TFMessage, "/tf_static", LATCHED)
    values = {"map": write_box(tmp_path / "box.yaml"), "slip_probability": 0, "laps": 1000}
    graph.start_all(**values, **lidar, **frames, **time, initial_pose=[0.0, 0.0, 0.5])

    def placed():
        """A scan that TF has too. A slow listener misses some of both, and lags more on TF."""
        for link in (link for message in moving[-20:] for link in message.transforms):
            at = bisect.bisect_left(scans, seconds_of(link), key=seconds_of)
            if link.child_frame_id == "base_footprint" and 12 <= at < len(scans):
                since = seconds_of(link) - seconds_of(scans[at - 2])
                if scans[at].header.stamp == link.header.stamp and abs(since - 2 / 5.5) < 0.03:
                    return scans[at]
        return None

    graph.until(lambda: static)
    scan = graph.until(placed)
    tree = tree_at(scan.header.stamp, moving, static)
    assert [tree[name][0] for name in ("laser", "base_link", "base_footprint")] == [
        "base_link",
        "base_footprint",
        "wheels",
    ]

    assert scan.angle_max == approx(scan.angle_min + 180 * scan.angle_increment, abs=1e-5)
    assert scan.angle_increment == approx(min(view / 180, math.tau / 181))
    assert (len(scan.ranges), scan.time_increment, scan.scan_time) == (181, 0, approx(1 / 5.5))
    ranges, (x, y, yaw) = np.array(scan.ranges), in_map(tree, scan.header.frame_id)
    rays = np.exp(1j * (yaw + scan.angle_min + scan.angle_increment * np.arange(181)))
    to_walls = np.array(
        [
            np.maximum((2 - at) / way, (-1 - at) / way)
            for at, way in ((x, rays.real), (y, rays.imag))
        ]
    ).min(axis=0)
    clear = np.minimum(np.abs(to_walls - 1.0), np.abs(to_walls - 2.2)) > 0.01
    expected = np.select((to_walls < 1.0, to_walls > 2.2), (-np.inf, np.inf), to_walls)
    assert ranges[clear] == approx(expected[clear], abs=0.01)


@pytest.mark.parametrize(
    "time", [{"lockstep": True}, pytest.param({"use_sim_time": True}, marks=pytest.mark.long)]
)
def test_a_sweep_is_stamped_at_its_start_and_each_beam_fits_the_truth_at_its_time(
    graph, tmp_path, time
):
    scans, truths = graph.listen(LaserScan, "scan"), graph.listen(Odometry, "ground_truth")
    lidar = {"scan_sweep_time": 0.093, "scan_beams_spread": 5, "scan_dropout": 0.2}
    values = {"map": write_box(tmp_path / "box.yaml"), "slip_probability": 0, "laps": 1000}
    graph.start_all(**values, **lidar, **time, scan_no_return="nan", waypoints=[-0.1, 0, 0, 0])

    def covered():
        """A scan during a turn, with all of its truths. A slow listener misses some."""
        for scan in scans[-30:]:
            during = [t for t in truths[-300:] if -0.02 < seconds_of(t) - seconds_of(scan) < 0.1]
            if len(during) == 6 and abs(during[0].twist.twist.angular.z) > 1:
                return scan, during
        return None

    scan, during = graph.until(covered)
    beams = np.arange(len(scan.ranges))
    assert len(beams) * scan.time_increment == approx(0.093)
    assert len(beams) * scan.angle_increment == approx(math.tau)
    times = seconds_of(scan) + beams * scan.time_increment
    x, y, yaw = (
        np.interp(times, [*map(seconds_of, during)], np.unwrap(values))
        for values in np.array([*map(pose_of, during)]).T
    )
    hits = x + 1j * y + scan.ranges * np.exp(1j * (yaw + beams * scan.angle_increment))
    assert np.isnan(hits).mean() == approx(0.2, abs=0.1)
    hits = hits[~np.isnan(hits)] - (0.5 + 0.5j)
    assert np.maximum(np.abs(hits.real), np.abs(hits.imag)) == approx(1.5, abs=0.005)


def test_the_map_the_bumper_and_a_pose_inside_a_wall(graph, tmp_path):
    sim = graph.start(
        SIM, map=write_box(tmp_path / "box.yaml"), initial_pose=[1.8, 0, 0], floor="puddle"
    )
    bumper = graph.listen(Bool, "bumper")
    talker, command, reports = graph.talker(Twist, "cmd_vel"), Twist(), graph.diagnostics()[SIM]
    for command.linear.x in (0.2, -0.2):
        graph.repeat_until(
            lambda: talker.publish(command),
            lambda: bumper and bumper[-1].data == (command.linear.x > 0),
        )
    graph.until(lambda: reports and reports[-1]["collisions"] == "1")

    late, floor = (graph.listen(OccupancyGrid, topic, LATCHED) for topic in ("map", "floor"))
    (grid,) = graph.until(lambda: floor and late)
    assert (grid.header.frame_id, grid.info.width, grid.info.origin.position.x) == (
        "map",
        62,
        -1.05,
    )
    assert (grid.data[0], grid.data[63], 30 < max(floor[0].data) < 50) == (100, 0, True)

    message, poses = (
        PoseWithCovarianceStamped(),
        graph.talker(PoseWithCovarianceStamped, "initialpose"),
    )
    message.header.frame_id, message.pose.pose.position.y = "map", 1.98
    graph.repeat_until(lambda: poses.publish(message), lambda: "inside a wall" in sim.log)
    assert graph.pose_now("ground_truth").y < 0.5


def test_outputs_that_other_nodes_provide_can_be_turned_off(graph):
    names = {"left_wheel_names": ["lf", "lr"], "right_wheel_names": ["rf", "rr"]}
    switches = dict.fromkeys(
        ("publish_map", "publish_description", "teleport_on_initialpose"), False
    )
    graph.start(SIM, map="room", map_to_odom="none", imu_frame_id="gyro", **switches, **names)
    graph.start(ODOMETRY, **names), graph.start(CONTROLLER, **names)
    joints, imu = graph.listen(JointState, "joint_states"), graph.listen(Imu, "imu")
    moving, odometry = graph.listen(TFMessage, "/tf"), graph.listen(Odometry, "odom")
    graph.until(lambda: joints and imu and odometry and pose_of(odometry[-1]).x > 0.1)
    assert (list(joints[-1].name), imu[-1].header.frame_id) == (["lf", "lr", "rf", "rr"], "gyro")
    frames = lambda: {link.child_frame_id for item in moving for link in item.transforms}  # noqa: E731
    graph.until(lambda: len(frames()) > 1)
    assert frames() == {"base_link", "base_link_truth"}
    node = graph.node
    assert [
        node.count_publishers(topic) for topic in ("map", "robot_description", "/tf_static", "scan")
    ] == [0, 0, 0, 1]
    assert node.count_subscribers("initialpose") == 0


def test_the_urdf_has_the_frames_that_tf_has(graph):
    graph.start(
        SIM, "--params-file", list_shipped("robots")["turtlebot4"], map="room", frame_prefix="a/"
    )
    urdf, static = (
        graph.listen(String, "robot_description", LATCHED),
        graph.listen(TFMessage, "/tf_static", LATCHED),
    )
    moving = graph.listen(TFMessage, "/tf")
    graph.until(lambda: urdf and static and moving)
    tree = tree_at(moving[-1].transforms[0].header.stamp, moving, static)
    joints = ElementTree.fromstring(urdf[0].data).findall("joint")
    described = {
        joint.find("child").get("link"): joint.find("parent").get("link") for joint in joints
    }
    assert described == {child: parent for child, (parent, _) in tree.items() if parent != "map"}
    assert tree["a/rplidar_link"] == ("a/base_link", approx((-0.04, 0, math.pi / 2)))
    assert "a/base_footprint" in described


def test_a_late_subscriber_with_the_default_qos_gets_the_map(graph):
    graph.start(SIM, map="room")
    graph.until(graph.listen(OccupancyGrid, "map", LATCHED).__len__)
    assert graph.until(graph.listen(OccupancyGrid, "map").copy)[0].info.width
