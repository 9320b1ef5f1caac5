"""The wheels in a bag, from whatever was recorded: joint states, two counters, or only odom."""

import math
from dataclasses import replace
from typing import Any

from robo_sim.core.errors import Warn
from robo_sim.core.geometry import Pose, arc, wrap, yaw_of_quaternion
from robo_sim.core.kinematics import Reading, WheelGeometry, wheel_motion
from robo_sim.core.odometry.joints import JointReader
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.bag_file import COUNTERS, Bag
from robo_sim.files.logs.bag_sources import WheelSource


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
