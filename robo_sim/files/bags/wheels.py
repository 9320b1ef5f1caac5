"""Which topics and joints of a bag hold its wheels."""

import math
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from robo_sim.core.errors import InputError, Warn
from robo_sim.core.geometry import Pose, arc, wrap, yaw_of_quaternion
from robo_sim.core.kinematics import Reading, WheelGeometry, wheel_motion
from robo_sim.core.odometry.joints import JointReader
from robo_sim.core.parameters import Parameters
from robo_sim.files.bags.reader import COUNTERS, Bag
from robo_sim.files.robots.wheel_names import WheelNames, wheels_among

TF_TYPES = ("TFMessage", "tfMessage")
_FLAG = "--ticks-topic"
_USUAL_JOINTS = ("encoder_ticks", "joint_states")
# Commands, speeds and range finders come as left and right integers too.
_A_COUNT = re.compile(r"tick|enc|count|pulse|(wheel|wheel_[lr]\w*|/left|/right)$", re.IGNORECASE)
_NO_COUNT = re.compile(
    r"(pwm|cmd|command|target|vel|speed|rpm|rate|per_s)[^/]*(/\w+)?$", re.IGNORECASE
)
_A_COMMAND = re.compile(r"cmd|command|target|desired|goal|setpoint", re.IGNORECASE)
_A_TRUTH = re.compile(r"truth|mocap|vicon|optitrack|gps|gnss", re.IGNORECASE)
ENOUGH_MESSAGES = 200  # to have heard each publisher on a topic, even a slow one beside a fast one
_LEAST_MOTION = 0.01  # in metres, or in a quaternion's parts; a standing odometry drifts less


class SeveralWheelsError(InputError):
    """The bag has more than one drive, and the user must choose."""


class WheelSource(NamedTuple):
    """One topic, or the left counter's and the right one's. A counter's name is its topic."""

    topics: list[str]
    names: WheelNames
    in_radians: bool


class HeardJoints:
    """The joints on one topic, and those of them that have moved so far."""

    def __init__(self, topic: str, expected: WheelNames) -> None:
        self.topic, self._expected = topic, expected
        self.first: dict[str, float] = {}  # each joint's position
        self.moved: set[str] = set()
        self.are_whole = True  # as counts are, and angles are not

    def take(
        self, names: Sequence[str], positions: Sequence[float], velocities: Sequence[float]
    ) -> None:
        """One message. As for the odometry, a velocity counts only where no position does."""
        for index, name in enumerate(names):
            position, velocity = (
                float(values[index])
                if index < len(values) and math.isfinite(values[index])
                else 0.0
                for values in (positions, velocities)
            )
            if position != self.first.setdefault(name, position) or (velocity and not position):
                self.moved.add(name)
                self.are_whole &= (position or velocity).is_integer()

    def wheels(self, *, moving: bool) -> list[WheelNames]:
        """The candidates. An axle without encoders stays at zero, and would halve the mean."""
        left, right = self._expected
        is_heard = self.first.keys() >= {*left, *right}
        is_expected = is_heard and (not moving or not self.moved.isdisjoint(left + right))
        if is_expected and len(left) != len(right):
            return [self._expected]
        found = []
        for wheels in [self._expected] if is_expected else wheels_among(self.first):
            axles = [
                pair for pair in zip(*wheels, strict=True) if not moving or self.moved & {*pair}
            ]
            found += [WheelNames(*zip(*axles, strict=True))] if axles else []
        return found


def find_wheels(bag: Bag, given: str, expected: WheelNames, truth: str = "") -> WheelSource:
    """What `given` names; else joints that move, two counters, or an odometry that isn't `truth`.

    `expected` are the joints that the parameters name. A choice of others goes into the notes.
    """
    if "," in given:
        topics = [
            bag.topic(tuple(COUNTERS), name.strip(), (), _FLAG) for name in given.split(",", 1)
        ]
        return _counter_source(topics)
    if given:
        topic = bag.topic(("JointState", "Odometry"), given, (), _FLAG)
        if bag.types[topic] == "Odometry":
            return WheelSource([topic], expected, in_radians=True)
        heard = [_listen(bag, topic, expected)]
        source = _joint_source(bag, heard, expected, moving=True) or _idle(bag, heard, expected)
        return source._replace(in_radians=topic.endswith("joint_states"))

    heard, (left, right) = [], _counters(bag)
    for topics in joint_topics(bag):
        if len(left) == len(right) == 1 and not topics[0].endswith(_USUAL_JOINTS):
            break
        heard += [_listen(bag, topic, expected) for topic in topics]
        if found := _joint_source(bag, heard, expected, moving=True):
            return found
    if len(left) == len(right) == 1:
        source = _counter_source(left + right)
    elif not (left or right) and (odometry := _odometry(bag, truth)):
        source = WheelSource([odometry], expected, in_radians=True)
        if heard and not _moves(bag, odometry):
            return _idle(bag, heard, expected)
    elif heard:
        return _idle(bag, heard, expected)
    else:
        raise (SeveralWheelsError if left and right else InputError)(
            f"{bag.name}: which topics hold the wheels is unclear (it has "
            f"{', '.join(bag.types) or 'none'}); name a JointState or an Odometry with {_FLAG}, or "
            f"two integer topics as {_FLAG} LEFT,RIGHT"
        )
    for joints in heard:
        fault = "never move" if joints.wheels(moving=False) else "hold no left and right wheel"
        bag.notes.append(
            f"{bag.name}: the joint states on {joints.topic} {fault}, so it takes "
            f"{' and '.join(source.topics)}"
        )
    return source


def joint_topics(bag: Bag) -> list[list[str]]:
    """The JointState topics in groups: those of each usual name, and then the others."""
    topics = [topic for topic, kind in bag.types.items() if kind == "JointState"]
    groups = [bag.named(("JointState",), name) for name in _USUAL_JOINTS]
    usual = {topic for group in groups for topic in group}
    groups.append([name for name in topics if name not in usual and not _A_COMMAND.search(name)])
    return list(filter(None, groups))


def _listen(bag: Bag, topic: str, expected: WheelNames) -> HeardJoints:
    """Only until all wheels have moved, which in most bags is soon."""
    joints = HeardJoints(topic, expected)
    for count, (_, _, message) in enumerate(bag.messages([topic]), 1):
        joints.take(message.name, message.position, message.velocity)
        wheels = joints.wheels(moving=False) if count % ENOUGH_MESSAGES == 0 else []
        if wheels and all(joints.moved.issuperset(left + right) for left, right in wheels):
            break
    return joints


def _joint_source(
    bag: Bag, heard: list[HeardJoints], expected: WheelNames, *, moving: bool
) -> WheelSource | None:
    found = [(joints, names) for joints in heard for names in joints.wheels(moving=moving)]
    found = [(joints, names) for joints, names in found if names == expected] or found
    if not found:
        return None
    if len(topics := dict.fromkeys(joints.topic for joints, _ in found)) > 1:
        raise SeveralWheelsError(
            f"{bag.name}: has several topics: {', '.join(topics)}; choose one with {_FLAG}"
        )
    joints, names = found[0]
    if len(found) > 1:
        raise SeveralWheelsError(
            f"{bag.name}: the wheels on {joints.topic} could be "
            f"{', or '.join(str(names) for _, names in found)}; choose with the parameters "
            "left_wheel_joint and right_wheel_joint, or the *_wheel_names"
        )
    is_usual = joints.topic.endswith(_USUAL_JOINTS)
    if names != expected or not is_usual:
        bag.notes.append(
            f"{bag.name}: takes {names} on {joints.topic} for the left and right wheels"
        )
    in_radians = joints.topic.endswith("joint_states") or not (is_usual or joints.are_whole)
    return WheelSource([joints.topic], names, in_radians)


def _idle(bag: Bag, heard: list[HeardJoints], expected: WheelNames) -> WheelSource:
    """Wheels that stand are still wheels, where nothing else moves."""
    if source := _joint_source(bag, heard, expected, moving=False):
        return source
    names = list(dict.fromkeys(name for joints in heard for name in joints.first))
    raise InputError(
        f"{bag.name}: {' and '.join(joints.topic for joints in heard)} has neither {expected} nor "
        f"another left and right wheel, only {', '.join(names) or 'nothing'}; name them with the "
        "parameters left_wheel_joint and right_wheel_joint, or the *_wheel_names"
    )


def _counters(bag: Bag) -> tuple[list[str], list[str]]:
    """The integer topics that are named like a left wheel's count, and like a right one's."""
    counters = [
        topic
        for topic, kind in bag.types.items()
        if kind in COUNTERS and _A_COUNT.search(topic) and not _NO_COUNT.search(topic)
    ]
    left, right = (
        [topic for topic in counters if re.search(pattern, topic.lower())]
        for pattern in (r"left|[/_]l(wheel|_|$)", r"right|[/_]r(wheel|_|$)")
    )
    return left, right


def _counter_source(topics: list[str]) -> WheelSource:
    return WheelSource(topics, WheelNames((topics[0],), (topics[1],)), in_radians=False)


def odom_beside(bag: Bag, wheels: WheelSource, truth: str) -> str:
    """The topic with the drive's own odometry: a controller's before a filter's, or else TF."""
    if bag.types[wheels.topics[0]] == "Odometry":
        return ""
    namespace = posixpath.join(posixpath.dirname(wheels.topics[0]), "")
    topics = _odometries(bag, truth) or bag.named(TF_TYPES, "tf")
    topics = [topic for topic in topics if topic.startswith(namespace)] or topics
    deepest = [t for t in topics if t.count("/") == max(other.count("/") for other in topics)]
    return deepest[0] if len(deepest) == 1 else ""


def _odometry(bag: Bag, truth: str) -> str:
    if len(topics := _odometries(bag, truth)) > 1:
        raise SeveralWheelsError(
            f"{bag.name}: has several topics: {', '.join(topics)}; choose one with {_FLAG}"
        )
    return topics[0] if topics else ""


def _odometries(bag: Bag, truth: str) -> list[str]:
    """Those named odom, else those named after the wheels, else all that are no truth."""
    topics = [
        topic
        for topic, kind in bag.types.items()
        if kind == "Odometry"
        and topic.strip("/") != truth.strip("/")
        and not _A_TRUTH.search(topic)
    ]
    return (
        [topic for topic in topics if topic.rpartition("/")[2] == "odom"]
        or [topic for topic in topics if re.search("wheel|encoder|raw|unfiltered", topic)]
        or topics
    )


def _moves(bag: Bag, odometry: str) -> bool:
    poses = (message.pose.pose for _, _, message in bag.messages([odometry]))
    places = ((pose.position.x, pose.position.y, pose.orientation.z) for pose in poses)
    finite = (place for place in places if math.isfinite(sum(place)))
    first = next(finite, ())
    return any(math.dist(place, first) > _LEAST_MOTION for place in finite)


class BagWheels:
    """`geometry` is what an odometry in the bag is taken to have used."""

    def __init__(
        self,
        bag: Bag,
        source: WheelSource,
        parameters: Parameters,
        geometry: WheelGeometry,
        warn: Warn,
    ) -> None:
        self._bag, self._geometry = bag, geometry
        self.is_odometry = bag.types[source.topics[0]] == "Odometry"
        left, right = source.names
        self._joints = JointReader(
            replace(parameters, left_wheel_names=left, right_wheel_names=right), warn
        )
        self._counts: dict[str, tuple[int, int]] = {}  # the last as sent, and without its wraps
        self._pose: Pose | None = None
        self._angles = (0.0, 0.0)

    def take(self, topic: str, stamp: int, message: Any) -> Reading | None:
        """A reading, if this message completes one."""
        kind = self._bag.types[topic]
        if kind == "JointState":
            return self._joints.take(stamp, message.name, message.position, message.velocity)
        if kind == "Odometry":
            return self._from_odometry(stamp, Pose(*pose_in(message)))
        sent, modulus = int(message.data), COUNTERS[kind]
        before, total = self._counts.get(topic, (sent, sent))
        total += (sent - before + modulus // 2) % modulus - modulus // 2
        self._counts[topic] = (sent, total)
        return self._joints.take(stamp, [topic], [total], [])

    def _from_odometry(self, stamp: int, pose: Pose) -> Reading | None:
        """The wheels' angles that would give its motion."""
        if not math.isfinite(sum(pose)):
            return None
        before, self._pose = self._pose or pose, pose
        turn = wrap(pose.yaw - before.yaw)
        chord_x, chord_y = arc(before.yaw, 1.0, turn)
        distance = ((pose.x - before.x) * chord_x + (pose.y - before.y) * chord_y) / (
            chord_x**2 + chord_y**2
        )
        left_radius, right_radius, track = self._geometry
        left, right = wheel_motion(distance, turn, track)
        self._angles = (
            self._angles[0] + left / left_radius,
            self._angles[1] + right / right_radius,
        )
        return Reading(stamp, *self._angles)


def pose_in(message: Any) -> tuple[float, float, float]:
    """Of any pose or transform message. A quaternion of zeros has no heading: NaN."""
    if hasattr(message, "transform"):
        position, turn = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        position, turn = pose.position, pose.orientation
    parts = (turn.x, turn.y, turn.z, turn.w)
    return position.x, position.y, yaw_of_quaternion(*parts) if any(parts) else math.nan
