"""What a robot was told in a bag and what it sent back, with the times at which each was heard."""

import math
import posixpath
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.odometry.gyro_pairing import FASTEST_RATE
from robo_sim.core.parameters import Parameters, wheel_joints
from robo_sim.files.bags.encoder_log import Topics
from robo_sim.files.bags.reader import Bag, open_bag, stamp_in
from robo_sim.files.bags.wheels import BagWheels, SeveralWheelsError, WheelSource, find_wheels
from robo_sim.files.robots.wheel_names import WheelNames

# Others, such as cmd_vel_nav, go to a smoother or a multiplexer, and not to the base.
_TO_THE_BASE = ("cmd_vel_unstamped", "cmd_vel")
_ENOUGH_DRIVING = 180  # seconds with a command to move; more would only take time


@dataclass(frozen=True)
class Traffic:
    """A row starts with the recorder's time and the stamp, in seconds since the first message.

    A message without a stamp has the recorder's time twice. What the bag lacks has no rows.
    """

    name: str
    began: int  # ns
    duration: float
    commands: Floats  # then speed and turn rate
    wheels: Floats  # then the left and the right count
    gyro: Floats  # then the turn rate
    scans: list[tuple[float, Any]]  # the recorder's time and the message
    source: WheelSource | None
    ambiguity: str  # why there is no source, if the bag has several, as of two robots
    from_odometry: bool
    has_stamped_commands: bool
    notes: list[str]

    def is_same_as(self, other: "Traffic") -> bool:
        """As for a copy, or a bag named by its folder and by its file."""
        is_as_long = (self.began, self.duration) == (other.began, other.duration)
        return is_as_long and np.array_equal(self.wheels, other.wheels)


def read_traffic(path: Path, parameters: Parameters, chosen: Topics) -> Traffic:
    """A part that can't be found is only noted, unless the user has named its topic."""
    with open_bag(path) as bag:
        joints = WheelNames(*wheel_joints(parameters))
        try:
            source, ambiguity = find_wheels(bag, chosen.ticks, joints, chosen.truth), ""
        except InputError as error:
            if chosen.ticks:
                raise
            source, ambiguity = None, str(error) * isinstance(error, SeveralWheelsError)
            bag.notes += [] if ambiguity else [str(error)]
        wheels = source.topics if source else []
        from_odometry = any(bag.types[topic] == "Odometry" for topic in wheels)
        imu = _sensor_topic(bag, "Imu", chosen.imu, "imu", "imu/data", "imu/data_raw")
        scan = _sensor_topic(bag, "LaserScan", chosen.scan, "scan")
        command = _command_topic(bag, wheels[0] if wheels else "")

        faults: dict[str, str] = {}  # the first of each kind

        def note(warning: str) -> None:
            faults.setdefault(warning[:30], f"{bag.name}: {warning}")

        reader = source and BagWheels(bag, source, parameters, WheelGeometry.of(parameters), note)
        rows: dict[str, list[tuple[float, ...]]] = defaultdict(list)
        scans, began, times, driven = [], None, (0.0, 0.0), set[int]()
        for topic, recorded, message in bag.as_recorded([*wheels, imu, scan, command]):
            began = recorded if began is None else began
            stamp = (stamp_in(message.header) if hasattr(message, "header") else 0) or recorded
            times = ((recorded - began) * 1e-9, (stamp - began) * 1e-9)
            if topic == scan:
                scans.append((times[0], message))
            elif topic == command:
                twist = getattr(message, "twist", message)
                if math.isfinite(twist.linear.x + twist.angular.z):
                    rows["commands"].append((*times, twist.linear.x, twist.angular.z))
                if twist.linear.x or twist.angular.z:
                    driven.add(int(times[0]))
                if len(driven) > _ENOUGH_DRIVING:
                    break
            elif topic == imu:
                rate = message.angular_velocity.z
                if abs(rate) <= FASTEST_RATE and message.angular_velocity_covariance[0] != -1.0:
                    rows["gyro"].append((*times, rate))
            elif reader and (reading := reader.take(topic, stamp, message)):
                rows["wheels"].append((*times, reading.left, reading.right))
        return Traffic(
            bag.name,
            began or 0,
            times[0],
            np.reshape(rows["commands"], (-1, 4)),
            _without_repeats(np.reshape(rows["wheels"], (-1, 4))),
            _without_repeats(np.reshape(rows["gyro"], (-1, 3))),
            scans,
            source,
            ambiguity,
            from_odometry,
            bag.types.get(command) == "TwistStamped",
            [*bag.notes, *faults.values()],
        )


def _without_repeats(rows: Floats) -> Floats:
    """A message that was recorded twice has the same stamp and values."""
    if len(np.unique(rows[:, 1])) < 2:  # stamps that stand still tell nothing
        return rows
    return rows[np.sort(np.unique(rows[:, 1:], axis=0, return_index=True)[1])]


def _sensor_topic(bag: Bag, kind: str, given: str, *usual: str) -> str:
    flag = f"--{usual[0]}-topic"
    try:
        return bag.topic((kind,), given, usual, flag, or_only=True)
    except InputError as error:
        if given:
            raise
        bag.notes.append(str(error))
        return ""


def _command_topic(bag: Bag, wheels: str) -> str:
    """The one that most likely reaches the base. A Twist may also be a measured velocity."""

    def rank(topic: str) -> tuple[bool, int, int]:
        """By its name, then by the namespace shared with the wheels, then by its depth."""
        shared = posixpath.commonpath([f"/{topic}", f"/{wheels}"]).rstrip("/").count("/")
        return topic.rpartition("/")[2] in _TO_THE_BASE, shared, topic.count("/")

    topics = sorted(
        topic
        for topic, kind in bag.types.items()
        if kind in ("Twist", "TwistStamped") and ("cmd" in topic or "command" in topic)
    )
    best = max(topics, key=rank, default="")
    if len(topics) > 1:
        bag.notes.append(f"{bag.name}: of {', '.join(topics)}, it takes {best} for the commands")
    return best
