"""Finds a bag's wheel data (joint states, two counters or an odometry), and reads it."""

import math
import posixpath
import re
from dataclasses import replace
from typing import Any, NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, yaw_from_quaternion
from robo_sim.core.kinematics import EncoderReading, WheelGeometry
from robo_sim.core.odometry.readings import JointStateReader
from robo_sim.core.parameters import Parameters, wheel_joints
from robo_sim.core.planar import arc_displacement, wheel_motion, wrap_angle
from robo_sim.files.bags.reader import (
    COUNTER_TYPES,
    HEAD_MESSAGES,
    TF_TYPES,
    AmbiguousSourceError,
    Bag,
)
from robo_sim.files.robots.frames import WheelNames, match_wheel_names

_OPTION = "--ticks-topic"
_DEFAULT_JOINT_TOPICS = ("encoder_ticks", "joint_states")
_COUNTER_NAME = re.compile(r"(?i)tick|enc|count|pulse|(wheel|wheel_[lr]\w*|/left|/right)$")
# Commands and speeds come as left and right integers too.
_NON_COUNTER_NAME = re.compile(
    r"(?i)(pwm|cmd|command|target|vel|speed|rpm|rate|per_s)[^/]*(/\w+)?$"
)
_COMMAND_NAME = re.compile(r"(?i)cmd|command|target|desired|goal|setpoint")
_GROUND_TRUTH_NAME = re.compile(r"(?i)truth|mocap|vicon|optitrack|gps|gnss")
_MIN_MOTION = 0.01  # in meters or quaternion components; an odometry at rest drifts less
_JOINT_PARAMETERS = "the parameters left_wheel_joint and right_wheel_joint, or the *_wheel_names"


class WheelSource(NamedTuple):
    """Where the wheel data is: one topic, or two counters whose topics serve as joint names."""

    topics: list[str]
    names: WheelNames
    in_radians: bool
    is_odometry: bool = False


class _JointSurvey:
    """The joints on one JointState topic, read until all wheels have moved."""

    def __init__(self, bag: Bag, topic: str, expected: WheelNames) -> None:
        self.topic, self.expected = topic, expected
        self.first_positions: dict[str, float] = {}
        self.all_integers = True  # as counts are, and angles are not
        self._moved: set[str] = set()
        for count, (_, _, message) in enumerate(bag.stamped_messages([topic]), 1):
            for index, name in enumerate(message.name):
                position, velocity = (
                    float(row[index]) if index < len(row) and math.isfinite(row[index]) else 0.0
                    for row in (message.position, message.velocity)
                )
                first = self.first_positions.setdefault(name, position)
                # As in the odometry, velocity counts only without a position.
                if position != first or (velocity and not position):
                    self._moved.add(name)
                    self.all_integers &= (position or velocity).is_integer()
            wheels = self.wheel_candidates(moving=False) if count % HEAD_MESSAGES == 0 else []
            if wheels and all(self._moved.issuperset(left + right) for left, right in wheels):
                break

    def wheel_candidates(self, *, moving: bool) -> list[WheelNames]:
        """Return the sets of joints that could be the wheels; with `moving`, only axles that move.

        An axle without encoders stays at zero, and would halve a skid-steer's mean.
        """
        left, right = self.expected
        is_present = self.first_positions.keys() >= {*left, *right}
        use_expected = is_present and (not moving or not self._moved.isdisjoint(left + right))
        if use_expected and len(left) != len(right):
            return [self.expected]
        candidates = []
        for wheels in [self.expected] if use_expected else match_wheel_names(self.first_positions):
            axles = zip(*wheels, strict=True)
            if kept := [axle for axle in axles if not moving or self._moved & {*axle}]:
                candidates.append(WheelNames(*zip(*kept, strict=True)))
        return candidates


def find_wheels(bag: Bag, parameters: Parameters, requested: str, truth_topic: str) -> WheelSource:
    """Choose the requested topic, else moving joints, two counters, or an odometry, in that order.

    A choice of other joints than the parameters name adds a warning to the bag.
    """
    expected = WheelNames(*wheel_joints(parameters))
    if "," in requested:
        names, types = requested.split(",", 1), tuple(COUNTER_TYPES)
        return _counter_source(*(bag.find_topic(types, n.strip(), (), _OPTION) for n in names))
    if requested:
        topic = bag.find_topic(("JointState", "Odometry"), requested, (), _OPTION)
        if bag.types[topic] == "Odometry":
            return WheelSource([topic], expected, in_radians=True, is_odometry=True)
        surveys = [_JointSurvey(bag, topic, expected)]
        source = _joint_source(bag, surveys, moving=True) or _idle_joint_source(bag, surveys)
        return source._replace(in_radians=topic.endswith("joint_states"))

    integers = bag.topics_of_type(*COUNTER_TYPES)
    counters = [t for t in integers if _COUNTER_NAME.search(t) and not _NON_COUNTER_NAME.search(t)]
    left = [topic for topic in counters if re.search(r"(?i)left|[/_]l(wheel|_|$)", topic)]
    right = [topic for topic in counters if re.search(r"(?i)right|[/_]r(wheel|_|$)", topic)]
    surveys, has_counters = [], len(left) == len(right) == 1
    for topics in joint_topic_groups(bag):
        if has_counters and not topics[0].endswith(_DEFAULT_JOINT_TOPICS):
            break
        surveys += [_JointSurvey(bag, topic, expected) for topic in topics]
        if moving_joints := _joint_source(bag, surveys, moving=True):
            return moving_joints
    odom = "" if left or right else bag.single_topic(_odom_topics(bag, truth_topic), _OPTION)
    if has_counters:
        source = _counter_source(*left, *right)
    elif odom and (not surveys or _odom_moves(bag, odom)):
        source = WheelSource([odom], expected, in_radians=True, is_odometry=True)
    elif surveys:
        return _idle_joint_source(bag, surveys)
    else:
        raise (AmbiguousSourceError if left and right else InputError)(
            f"{bag.name}: which topics hold the wheels is unclear (it has "
            f"{', '.join(bag.types) or 'none'}); name a JointState or an Odometry with {_OPTION}, "
            f"or two integer topics as {_OPTION} LEFT,RIGHT"
        )
    for survey in surveys:
        has_wheels = survey.wheel_candidates(moving=False)
        fault = "never move" if has_wheels else "hold no left and right wheel"
        chosen = " and ".join(source.topics)
        bag.warn(f"the joint states on {survey.topic} {fault}, so it takes {chosen}")
    return source


def joint_topic_groups(bag: Bag) -> list[list[str]]:
    """Group the JointState topics by preference: each default name, then all but commands."""
    groups = [bag.topics_named(name, "JointState") for name in _DEFAULT_JOINT_TOPICS]
    grouped = {topic for group in groups for topic in group}
    others = (topic for topic in bag.topics_of_type("JointState") if topic not in grouped)
    groups.append([topic for topic in others if not _COMMAND_NAME.search(topic)])
    return list(filter(None, groups))


def _joint_source(bag: Bag, surveys: list[_JointSurvey], *, moving: bool) -> WheelSource | None:
    """Choose the expected wheel joints, else with a warning the only candidates, else None."""
    candidates = [(s, names) for s in surveys for names in s.wheel_candidates(moving=moving)]
    candidates = [(s, names) for s, names in candidates if names == s.expected] or candidates
    if not (topic := bag.single_topic((survey.topic for survey, _ in candidates), _OPTION)):
        return None
    if len(candidates) > 1:
        choices = ", or ".join(str(names) for _, names in candidates)
        raise AmbiguousSourceError(
            f"{bag.name}: the wheels on {topic} could be {choices}; choose with {_JOINT_PARAMETERS}"
        )
    survey, names = candidates[0]
    is_default = topic.endswith(_DEFAULT_JOINT_TOPICS)
    if names != survey.expected or not is_default:
        bag.warn(f"takes {names} on {topic} for the left and right wheels")
    in_radians = topic.endswith("joint_states") or not (is_default or survey.all_integers)
    return WheelSource([topic], names, in_radians)


def _idle_joint_source(bag: Bag, surveys: list[_JointSurvey]) -> WheelSource:
    """Choose wheel joints that never move, as a last resort. Raises InputError without any."""
    if source := _joint_source(bag, surveys, moving=False):
        return source
    names = dict.fromkeys(name for survey in surveys for name in survey.first_positions)
    raise InputError(
        f"{bag.name}: {' and '.join(survey.topic for survey in surveys)} has neither "
        f"{surveys[0].expected} nor another left and right wheel, only "
        f"{', '.join(names) or 'nothing'}; name them with {_JOINT_PARAMETERS}"
    )


def _counter_source(left_topic: str, right_topic: str) -> WheelSource:
    names = WheelNames((left_topic,), (right_topic,))
    return WheelSource([left_topic, right_topic], names, in_radians=False)


def find_odom_topic(bag: Bag, wheels: WheelSource, truth_topic: str) -> str:
    """Return the topic with these wheels' odometry (a controller's, a filter's or TF), or ""."""
    if wheels.is_odometry:
        return ""
    namespace = posixpath.join(posixpath.dirname(wheels.topics[0]), "")
    topics = _odom_topics(bag, truth_topic) or bag.topics_named("tf", *TF_TYPES)
    topics = [topic for topic in topics if topic.startswith(namespace)] or topics
    deepest = [t for t in topics if t.count("/") == max(other.count("/") for other in topics)]
    return deepest[0] if len(deepest) == 1 else ""


def _odom_topics(bag: Bag, truth_topic: str) -> list[str]:
    """Return the Odometry topics named odom, else after wheels, else all; never ground truth."""
    topics = [
        topic
        for topic in bag.topics_of_type("Odometry")
        if topic.strip("/") != truth_topic.strip("/") and not _GROUND_TRUTH_NAME.search(topic)
    ]
    return (
        [topic for topic in topics if topic.rpartition("/")[2] == "odom"]
        or [topic for topic in topics if re.search("wheel|encoder|raw|unfiltered", topic)]
        or topics
    )


def _odom_moves(bag: Bag, topic: str) -> bool:
    poses = (message.pose.pose for _, _, message in bag.stamped_messages([topic]))
    points = ((pose.position.x, pose.position.y, pose.orientation.z) for pose in poses)
    finite = (point for point in points if math.isfinite(sum(point)))
    first = next(finite, ())
    return any(math.dist(point, first) > _MIN_MOTION for point in finite)


class WheelReader:
    """Turns a WheelSource's messages into readings. An odometry is inverted with `geometry`."""

    def __init__(
        self, bag: Bag, source: WheelSource, parameters: Parameters, geometry: WheelGeometry
    ) -> None:
        self._types, self._geometry = bag.types, geometry
        left, right = source.names
        self._joints = JointStateReader(
            replace(parameters, left_wheel_names=left, right_wheel_names=right), bag.warn_once
        )
        self._counts: dict[str, int] = {}  # by topic, unwrapped
        self._pose: Pose | None = None
        self._left_angle = self._right_angle = 0.0

    def update(self, topic: str, stamp: int, message: Any) -> EncoderReading | None:
        """Consume a joint, odometry or counter message; return the reading it completes, if any."""
        msgtype = self._types[topic]
        if msgtype == "JointState":
            return self._joints.add(stamp, message.name, message.position, message.velocity)
        if msgtype == "Odometry":
            return self._invert_odometry(stamp, planar_pose(message))
        count, modulus = int(message.data), COUNTER_TYPES[msgtype]
        total = self._counts.get(topic, count)
        self._counts[topic] = total + (count - total + modulus // 2) % modulus - modulus // 2
        return self._joints.add(stamp, [topic], [self._counts[topic]], [])

    def _invert_odometry(self, stamp: int, pose: Pose) -> EncoderReading | None:
        """Advance the wheel angles by the arc from the previous pose to this, and return them."""
        if not math.isfinite(sum(pose)):
            return None
        previous, self._pose = self._pose or pose, pose
        turn = wrap_angle(pose.yaw - previous.yaw)
        chord_x, chord_y = arc_displacement(previous.yaw, 1.0, turn)
        projection = (pose.x - previous.x) * chord_x + (pose.y - previous.y) * chord_y
        left_radius, right_radius, track = self._geometry
        left, right = wheel_motion(projection / (chord_x**2 + chord_y**2), turn, track)
        self._left_angle += left / left_radius
        self._right_angle += right / right_radius
        return EncoderReading(stamp, self._left_angle, self._right_angle)


def planar_pose(message: Any) -> Pose:
    """Return x, y and yaw of a pose or transform message. An all-zero quaternion gives NaN yaw."""
    if hasattr(message, "transform"):
        position, rotation = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        position, rotation = pose.position, pose.orientation
    quaternion = (rotation.x, rotation.y, rotation.z, rotation.w)
    yaw = yaw_from_quaternion(*quaternion) if any(quaternion) else math.nan
    return Pose(position.x, position.y, yaw)
