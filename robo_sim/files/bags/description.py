"""What a bag says of its robot, by its robot_description, its TF and its joints' names."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters, changed, wheel_joints
from robo_sim.files.bags.encoder_log import IMU_NAMES, Topics
from robo_sim.files.bags.reader import Bag, BagReader, reading_bag
from robo_sim.files.bags.wheels import ENOUGH_MESSAGES, TF_TYPES, joint_topics
from robo_sim.files.robots.frame_tree import FrameTree, base_among, from_rpy
from robo_sim.files.robots.robot_values import Gathered, RobotFile, one_line, rounded
from robo_sim.files.robots.wheel_names import WheelNames, wheels_among, words_of
from robo_sim.files.urdf.description import add_description
from robo_sim.files.urdf.sensors import add_lidar_place
from robo_sim.files.xml_text import needs_xacro, parse_robot

_FRAMES = ("base_frame_id", "odom_frame_id", "scan_frame_id", "imu_frame_id")
_SAME_PLACE = 1e-3  # in metres and radians


class _Start:
    """A bag's first messages on each topic, so that a long bag takes no longer than a short one."""

    def __init__(self, name: str, reader: BagReader) -> None:
        self.bag, self._reader = Bag(name, reader, []), reader

    def messages(self, topics: Sequence[str], most: int = ENOUGH_MESSAGES) -> Iterator[Any]:
        """Asking for one more than a topic has would search the bag to its end."""
        for topic in topics:
            count = sum(item.msgcount for item in self._reader.connections if item.topic == topic)
            for *_, message in itertools.islice(self._reader.messages([topic]), min(count, most)):
                yield message

    def first(self, kind: str, given: str, usual: Sequence[str]) -> Any:
        """None if there is no such topic, or several: whoever reads the data says that."""
        with contextlib.suppress(InputError):
            if topic := self.bag.topic((kind,), given, usual, "", or_only=kind != "Odometry"):
                return next(self.messages([topic], 1), None)
        return None


def described_in(path: Path, chosen: Topics | None = None) -> RobotFile:
    """Only a bag that can't be read raises InputError. What is unusable in it becomes a note."""
    chosen = chosen or Topics()
    with reading_bag(path) as (reader, _):
        start = _Start(str(path), reader)
        found, places = _description(start)
        _add_joints(found, start)
        odometry = start.first("Odometry", "", ("odom",))
        imu, scan = (
            start.first("Imu", chosen.imu, IMU_NAMES),
            start.first("LaserScan", chosen.scan, ("scan",)),
        )
        base = odometry.child_frame_id.lstrip("/") if odometry else ""
        found.add(
            base_frame_id=base or None,
            odom_frame_id=_frame_of(odometry),
            imu_frame_id=_frame_of(imu),
        )
        _add_from_tf(found, start, places, _frame_of(scan))
    _split_prefix(found)
    return found.result()


def _frame_of(message: Any) -> str | None:
    return str(message.header.frame_id.lstrip("/")) or None if message else None


def _description(start: _Start) -> tuple[Gathered, dict[str, Floats]]:
    """A bag's text is never run through xacro, and names no file that is read."""
    name = start.bag.name
    found, topics = Gathered(name), start.bag.named(("String",), "robot_description")
    texts = {message.data for message in start.messages(topics, 1)}
    if len(texts) > 1:
        found.note(f"has several descriptions, on {' and '.join(topics)}, so none is used")
    elif texts:
        described = Gathered(f"{name}: {topics[0]}")
        try:
            robot = parse_robot(texts.pop(), described.source)
            if needs_xacro(robot):
                raise InputError(f"{described.source}: is xacro that was never expanded")
            places = add_description(described, robot, None)
        except InputError as error:
            found.notes.append(one_line(f"{error}; it is not used"))
        else:
            found.values, found.notes = described.result()
            return found, places
    return found, {}


def _add_joints(found: Gathered, start: _Start) -> None:
    """The description's names stand if the joint states have them; else the only pair there."""
    topics = [topic for group in joint_topics(start.bag) for topic in group]
    heard = {name for message in start.messages(topics) for name in message.name}
    left, right = wheel_joints(changed(Parameters(), found.values))
    is_heard = heard.issuperset(left + right)
    candidates = [WheelNames(left, right)] if is_heard else wheels_among(heard)
    if len(candidates) == 1:
        found.values.pop("left_wheel_names", None)
        found.values.pop("right_wheel_names", None)
        found.add(**candidates[0].as_parameters())


def _add_from_tf(
    found: Gathered, start: _Start, places: dict[str, Floats], lidar: str | None
) -> None:
    """TF is what the robot ran with, so it wins over the description, which finds the axle."""
    tree, rivals = FrameTree(), []
    # Only static links are sure to hold, but wheels and ROS 1's fixed links come on tf.
    for message in start.messages(start.bag.named(TF_TYPES, "tf")):
        tree.take(message)
    for message in start.messages(start.bag.named(TF_TYPES, "tf_static")):
        tree.take(message)
        if lidar and lidar in (link.child_frame_id.lstrip("/") for link in message.transforms):
            rivals += [tree.links[lidar][1]] if lidar in tree.links else []
    if not np.allclose(rivals, rivals[-1:], atol=_SAME_PLACE):
        found.note(f"tf_static gives {lidar} more than one place; as in TF, the last one counts")

    chain = tree.chain(lidar) if lidar else []
    base = found.values.get("base_frame_id", "")
    if base not in chain:
        base = base_among(tree, chain) or base
    if base and "base_frame_id" not in found.values:
        found.add(base_frame_id=base)
    # robot_state_publisher may put a prefix before the description's names.
    described = {frame: places.get(frame.rpartition("/")[2]) for frame in chain} | places
    to_axle = described.get(base)
    if to_axle is None or "wheel_separation" not in found.values:
        to_axle = _axle_from_tf(found, tree, base)
    if lidar and base in chain:
        add_lidar_place(found, lidar, to_axle @ tree.place(lidar, base))
    elif lidar and (place := described.get(lidar)) is not None:
        add_lidar_place(found, lidar, place)
    elif lidar:
        found.values.pop("scan_pose", None)  # they are another frame's
        found.values.pop("scan_height", None)
        found.add(scan_frame_id=lidar)


def _axle_from_tf(found: Gathered, tree: FrameTree, base: str) -> Floats:
    """The base's place as seen from the axle, by the frames that are named as wheels."""
    frames = [f for f in tree.links if "wheel" in words_of(f) and base in tree.chain(f)]
    candidates = wheels_among(frames)
    if len(candidates) == 1:
        left, right = (
            np.mean([tree.place(frame, base)[:3, 3] for frame in side], axis=0)
            for side in candidates[0]
        )
        if left[1] - right[1] > _SAME_PLACE:
            found.add(wheel_separation=rounded(left[1] - right[1]))
            x, y, _ = -0.5 * (left + right)
            return from_rpy((x, y, 0.0), (0.0, 0.0, 0.0))
    return np.eye(4)


def _split_prefix(found: Gathered) -> None:
    """robot1/base_link is a frame_prefix and a name."""
    namespace, slash, _ = found.values.get("base_frame_id", "").rpartition("/")
    if prefix := namespace + slash:
        names = {
            key: found.values[key].removeprefix(prefix) for key in _FRAMES if key in found.values
        }
        found.add(frame_prefix=prefix, **names)
