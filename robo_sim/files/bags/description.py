"""Reads a robot's parameters from a bag's robot_description, TF, joint names and frame ids.

Only each topic's first messages are read, so a long bag takes no longer than a short one.
"""

from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError, one_line
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters, override_parameters, wheel_joints
from robo_sim.files.bags.encoder_log import Topics, find_sensor_topic
from robo_sim.files.bags.reader import TF_TYPES, Bag, open_bag
from robo_sim.files.bags.wheels import joint_topic_groups
from robo_sim.files.robots.frames import (
    FrameTree,
    WheelNames,
    find_base_frame,
    match_wheel_names,
    split_words,
)
from robo_sim.files.robots.robot_values import (
    ImportedParameters,
    ParameterCollector,
    round_measurement,
)
from robo_sim.files.robots.urdf_parameters import add_lidar_mount, collect_urdf_parameters
from robo_sim.files.xml_text import needs_xacro, parse_robot
from robo_sim.physics.volumes import translation

_FRAME_PARAMETERS = ("base_frame_id", "odom_frame_id", "scan_frame_id", "imu_frame_id")
_TOLERANCE = 1e-3  # m or rad


def read_bag_description(path: Path, requested: Topics | None = None) -> ImportedParameters:
    """Read the robot's parameters from a bag. Unusable content is a warning, not an error."""
    with open_bag(path) as bag:
        robot = ParameterCollector(bag.name)
        link_poses = _add_urdf(robot, bag)
        _add_wheel_joints(robot, bag)
        odom, imu, scan = (
            _first_message(bag, role, requested or Topics()) for role in ("odom", "gyro", "scan")
        )
        base = odom.child_frame_id.lstrip("/") if odom else ""
        robot.add(
            base_frame_id=base or None, odom_frame_id=_frame_id(odom), imu_frame_id=_frame_id(imu)
        )
        _add_tf(robot, bag, link_poses, _frame_id(scan))
    # The prefix of robot1/base_link moves from the frames to frame_prefix.
    namespace, slash, _ = robot.values.get("base_frame_id", "").rpartition("/")
    if prefix := namespace + slash:
        names = [name for name in _FRAME_PARAMETERS if name in robot.values]
        robot.add(frame_prefix=prefix, **{n: robot.values[n].removeprefix(prefix) for n in names})
    return robot.result()


def _first_message(bag: Bag, role: str, requested: Topics) -> Any:
    """Return the first "odom", "gyro" or "scan" message; None unless exactly one topic fits."""
    try:
        if role == "odom":
            topic = bag.find_topic(["Odometry"], "", ["odom"], "")
        else:
            topic = find_sensor_topic(bag, role, requested)
    except InputError:  # reported when the topic's data is read
        return None
    return next(bag.head([topic], 1), None)


def _frame_id(message: Any) -> str | None:
    return str(message.header.frame_id.lstrip("/")) or None if message else None


def _add_urdf(robot: ParameterCollector, bag: Bag) -> dict[str, Floats]:
    """Add the values from robot_description, and return its links' poses relative to the axle.

    A bag's text is never run through xacro, and no file that it names is read.
    """
    topics = bag.topics_named("robot_description", "String")
    texts = {message.data for message in bag.head(topics, 1)}
    if len(texts) > 1:
        robot.warn(f"has several descriptions, on {' and '.join(topics)}, so none is used")
    if len(texts) != 1:
        return {}
    urdf = ParameterCollector(f"{bag.name}: {topics[0]}")
    try:
        root = parse_robot(texts.pop(), urdf.source)
        if needs_xacro(root):
            raise InputError(f"{urdf.source}: is xacro that was never expanded")
        link_poses = collect_urdf_parameters(urdf, root, None)
    except InputError as error:
        robot.warnings.append(one_line(f"{error}; it is not used"))
        return {}
    robot.values, robot.warnings = urdf.result()
    return link_poses


def _add_wheel_joints(robot: ParameterCollector, bag: Bag) -> None:
    """Add the URDF's wheel joints if the joint states have them, else the only pair there."""
    topics = [topic for group in joint_topic_groups(bag) for topic in group]
    names = {name for message in bag.head(topics) for name in message.name}
    left, right = wheel_joints(override_parameters(Parameters(), robot.values))
    candidates = [WheelNames(left, right)] if names >= {*left, *right} else match_wheel_names(names)
    if len(candidates) == 1:
        robot.values.pop("left_wheel_names", None)
        robot.values.pop("right_wheel_names", None)
        robot.add(**candidates[0].as_parameters())


def _add_tf(
    robot: ParameterCollector, bag: Bag, link_poses: dict[str, Floats], lidar: str | None
) -> None:
    """Add base frame, lidar mount and any missing track from TF, whose mount beats the URDF's."""
    tree, lidar_poses = FrameTree(), []
    # Only static transforms are sure to hold, but wheels and ROS 1's fixed joints come on /tf.
    for message in bag.head(bag.topics_named("tf", *TF_TYPES)):
        tree.add_tf_message(message)
    for message in bag.head(bag.topics_named("tf_static", *TF_TYPES)):
        tree.add_tf_message(message)
        children = (transform.child_frame_id.lstrip("/") for transform in message.transforms)
        if lidar in tree.links and lidar in children:
            lidar_poses.append(tree.links[lidar][1])
    if not np.allclose(lidar_poses, lidar_poses[-1:], atol=_TOLERANCE):
        robot.warn(f"tf_static has conflicting transforms for {lidar}; as in TF, the last one wins")

    chain = tree.path_to_root(lidar) if lidar else []
    base = robot.values.get("base_frame_id", "")
    if base not in chain:
        base = find_base_frame(tree, chain) or base
    if base and "base_frame_id" not in robot.values:
        robot.add(base_frame_id=base)
    # robot_state_publisher may prefix the URDF's link names.
    urdf_poses = {frame: link_poses.get(frame.rpartition("/")[2]) for frame in chain} | link_poses
    base_pose = urdf_poses.get(base)
    if base_pose is None or "wheel_separation" not in robot.values:
        base_pose = _add_axle_from_tf(robot, tree, base)
    if lidar and base in chain:
        add_lidar_mount(robot, lidar, base_pose @ tree.lookup_transform(lidar, base))
    elif lidar and (pose := urdf_poses.get(lidar)) is not None:
        add_lidar_mount(robot, lidar, pose)
    elif lidar:
        robot.values.pop("scan_pose", None)  # they belong to another frame
        robot.values.pop("scan_height", None)
        robot.add(scan_frame_id=lidar)


def _add_axle_from_tf(robot: ParameterCollector, tree: FrameTree, base: str) -> Floats:
    """Add wheel_separation from TF's wheel frames; return the base's pose relative to the axle."""
    frames = [f for f in tree.links if "wheel" in split_words(f) and base in tree.path_to_root(f)]
    candidates = match_wheel_names(frames)
    if len(candidates) == 1:
        left, right = (
            np.mean([tree.lookup_transform(frame, base)[:3, 3] for frame in side], axis=0)
            for side in candidates[0]
        )
        if left[1] - right[1] > _TOLERANCE:
            robot.add(wheel_separation=round_measurement(left[1] - right[1]))
            x, y, _ = -0.5 * (left + right)
            return translation(x, y, 0.0)
    return np.eye(4)
