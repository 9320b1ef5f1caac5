"""Encoder logs from ROS 2 bags (sqlite3 or MCAP), through the optional rosbags library."""

from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError, ignore
from robo_sim.core.geometry import Floats, yaw_of_quaternion
from robo_sim.core.kinematics import Reading
from robo_sim.core.odometry.gyro_pairing import GyroPairing
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.log import Log, assemble_log, doubts_about_unit
from robo_sim.files.tables.table import MAX_ROWS

_JOINTS = ("sensor_msgs/msg/JointState",)
_IMU = ("sensor_msgs/msg/Imu",)
_POSES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
)


def is_bag(path: Path) -> bool:
    """Whether `path` names a bag's folder, or a file in one."""
    return path.is_dir() or path.suffix in (".db3", ".mcap") or path.name == "metadata.yaml"


def read_bag(
    path: Path, parameters: Parameters, ticks_topic: str = "", truth_topic: str = ""
) -> Log:
    """Read wheels, truth and gyro. A topic named joint_states holds radians, others counts."""
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise InputError(f"{path}: reading a bag needs 'pip install rosbags'") from None
    bag = path.parent if path.name == "metadata.yaml" else path
    try:
        with AnyReader([bag], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            return _read(str(path), reader, parameters, ticks_topic, truth_topic)
    except InputError:
        raise
    except Exception as error:  # each storage format fails in its own way on a damaged file
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{path}: not a readable ROS 2 bag: {cause}") from None


def _read(name: str, reader: Any, parameters: Parameters, ticks: str, truth: str) -> Log:
    ticks = _topic(name, reader, _JOINTS, ticks, ("encoder_ticks", "joint_states"), "--ticks-topic")
    if not ticks:
        offered = ", ".join(reader.topics) or "none"
        raise InputError(
            f"{name}: has no encoder_ticks or joint_states (topics: {offered}); choose a "
            "JointState topic with --ticks-topic"
        )
    truth = _topic(name, reader, _POSES, truth, ("ground_truth",), "--truth-topic")
    imu = _topic(name, reader, _IMU, "", ("imu", "imu/data"), "") if parameters.use_gyro else ""
    connections = [item for item in reader.connections if item.topic in (ticks, truth, imu)]
    if sum(item.msgcount for item in connections) > 3 * MAX_ROWS:
        raise InputError(f"{name}: more than the limit of {3 * MAX_ROWS:,} messages")

    joints = (parameters.left_wheel_joint, parameters.right_wheel_joint)
    pairing = GyroPairing(ignore)
    readings: list[Reading] = []
    poses: list[tuple[float, ...]] = []
    other_joints: set[str] = set()
    unusable = 0
    origin = None  # subtracted while the stamps are still exact integers
    for connection, _, data in reader.messages(connections):
        message = reader.deserialize(data, connection.msgtype)
        stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        origin = stamp if origin is None else origin
        stamp -= origin
        if connection.topic == truth:
            poses.append((stamp * 1e-9, *_pose(message)))
        elif connection.topic == imu:
            readings += pairing.add_gyro(stamp, message.angular_velocity.z)
        else:
            positions = dict(zip(message.name, message.position.tolist(), strict=False))
            left, right = (positions.get(joint, np.nan) for joint in joints)
            if np.isfinite(left + right):
                reading = Reading(stamp, left, right)
                readings += pairing.add_ticks(reading) if imu else [reading]
            else:
                unusable += 1
                other_joints.update(message.name)
    readings += pairing.give_up()
    if not readings:
        raise InputError(
            f"{name}: {ticks} has no positions for {' and '.join(joints)}, but names "
            f"{', '.join(sorted(other_joints)) or 'none'}; set left_wheel_joint and "
            "right_wheel_joint"
        )
    if len(readings) > 1 and readings[0].stamp == readings[-1].stamp:
        raise InputError(f"{name}: the messages on {ticks} all carry the same stamp")
    notes = [f"{name}: {unusable} message(s) on {ticks} without both wheels"] if unusable else []
    table: Floats = np.array(readings, dtype=float)
    in_radians = ticks.endswith("joint_states")
    if not in_radians:
        notes += doubts_about_unit(name, table[:, 1:3], parameters)
    time = table[:, 0] * 1e-9
    if poses and (min(poses)[0] > time.max() or max(poses)[0] < time.min()):
        raise InputError(
            f"{name}: the stamps on {truth} are {poses[0][0] - time[0]:.4g} s from those on "
            f"{ticks}, so the two never overlap; they must share a clock"
        )
    return assemble_log(
        name,
        time,
        table[:, 1:3],
        np.array(poses) if poses else None,
        table[:, 3] if imu else None,
        notes=notes,
        in_radians=in_radians,
    )


def _topic(
    name: str, reader: Any, types: tuple[str, ...], given: str, usual: tuple[str, ...], flag: str
) -> str:
    """The topic that was asked for, or the only one with a usual name, or an empty string."""
    topics = [topic for topic, info in reader.topics.items() if info.msgtype in types]
    for wanted in (given,) if given else usual:
        exact = [topic for topic in topics if given and topic.strip("/") == given.strip("/")]
        matches = exact or [topic for topic in topics if f"/{topic}".endswith(f"/{wanted}")]
        if len(matches) > 1:
            advice = f"; choose one with {flag}" if flag else ""
            raise InputError(f"{name}: has several topics: {', '.join(matches)}{advice}")
        if matches:
            return str(matches[0])
    if given:
        raise InputError(f"{name}: {flag} is {given}, but those that fit are {topics or 'none'}")
    return ""


def _pose(message: Any) -> tuple[float, float, float]:
    pose = getattr(message.pose, "pose", message.pose)
    turn = pose.orientation
    return pose.position.x, pose.position.y, yaw_of_quaternion(turn.x, turn.y, turn.z, turn.w)
