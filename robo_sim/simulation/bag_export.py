"""Writes the bag that a recorder beside the nodes would have made of a drive."""

import contextlib
import math
import os
import posixpath
import re
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME, PLANAR_DIAGONAL, PLANAR_INDICES
from robo_sim.core.geometry import OdometryEstimate, Twist, compose, inverse
from robo_sim.core.kinematics import EncoderReading
from robo_sim.core.parameters import Parameters, frame_name
from robo_sim.files.access import check_outputs
from robo_sim.files.bags.reader import SqlitePath, require_rosbags
from robo_sim.files.urdf import TfLink, ghost_urdf, robot_urdf, simulator_links, wheel_links
from robo_sim.physics.readings import NOISELESS_VARIANCE, ImuReading, imu_covariances
from robo_sim.simulation.recording import RobotState, Snapshot
from robo_sim.simulation.scenario import Scenario

_START = 10**9  # ns; a stamp of zero would mean none
_PACKAGES = ("builtin_interfaces", "geometry_msgs", "nav_msgs", "sensor_msgs", "std_msgs", "tf2")

Messages = Iterator[tuple[str, Any]]  # each with its topic


class RobotMessages:
    """Builds one robot's messages. `types` has rosbags' classes, by their short names."""

    def __init__(self, types: dict[str, Any], parameters: Parameters, namespace: str) -> None:
        self._types, self._parameters = types, parameters
        self._root = posixpath.join("/", namespace, "")
        self.tf = f"{self._root if parameters.namespaced_tf else '/'}tf"
        self._moving, self._fixed = simulator_links(parameters)
        self._wheels = wheel_links(parameters)
        self._imu_covariances = imu_covariances(parameters, parameters.control_rate)

    def descriptions(self) -> Messages:
        """Yield the URDF messages, which are sent once."""
        string = self._types["String"]
        if self._parameters.publish_description:
            yield f"{self._root}robot_description", string(robot_urdf(self._parameters))
        yield f"{self._root}truth_description", string(ghost_urdf(self._parameters))

    def fixed_transforms(self, stamp: int) -> list[Any]:
        """Return the transforms for tf_static."""
        return [self._transform_message(stamp, link) for link in self._fixed]

    def control_pass(self, stamp: int, state: RobotState) -> Messages:
        """Yield the messages of one control pass, less those that a failed sensor prevents."""
        assert state.twist
        parameters, sensor_data, root = self._parameters, state.sensor_data, self._root
        exact = OdometryEstimate(
            NOISELESS_VARIANCE * np.eye(3), state.twist, (NOISELESS_VARIANCE,) * 3
        )
        truth = self._moving[0]._replace(pose=state.truth)
        yield f"{root}ground_truth", self._odometry_message(stamp, truth, exact)
        transforms = [self._transform_message(stamp, truth)]
        if sensor_data.gyro_rate is not None:
            yield (
                f"{root}imu",
                self._imu_message(stamp, sensor_data.gyro_rate, sensor_data.inertial),
            )
        if sensor_data.reading:
            assert state.estimate
            angles = self._wheel_angles(sensor_data.reading)
            belief = TfLink(parameters.odom_frame_id, parameters.base_frame_id, state.belief)
            yield f"{root}joint_states", self._joint_state_message(stamp, angles)
            yield f"{root}odom", self._odometry_message(stamp, belief, state.estimate)
            yield f"{root}cmd_vel", self._cmd_vel_message(stamp, state.command or Twist())
            for wheel, angle in zip(self._moving[1:], angles, strict=False):
                transforms.append(self._transform_message(stamp, wheel, angle))
            if parameters.enable_odom_tf:
                transforms.append(self._transform_message(stamp, belief))
            if parameters.map_to_odom == "truth":
                correction = compose(state.truth, inverse(state.belief))
                transforms.append(
                    self._transform_message(stamp, TfLink(MAP_FRAME, belief.parent, correction))
                )
        yield self.tf, self._types["TFMessage"](transforms)
        if scan := sensor_data.scan:
            header = self._header_message(scan.stamp(stamp), parameters.scan_frame_id)
            ranges, intensities = scan.ranges.astype(np.float32), np.empty(0, np.float32)
            yield f"{root}scan", self._types["LaserScan"](header, *scan.layout, ranges, intensities)

    def _wheel_angles(self, reading: EncoderReading) -> list[float]:
        counts = (reading.right if wheel.pose.y < 0.0 else reading.left for wheel in self._wheels)
        return [count * math.tau / self._parameters.ticks_per_revolution for count in counts]

    def _joint_state_message(self, stamp: int, angles: list[float]) -> Any:
        names, none = [wheel.joint for wheel in self._wheels], np.empty(0)
        return self._types["JointState"](
            self._header_message(stamp), names, np.array(angles), none, none
        )

    def _odometry_message(self, stamp: int, link: TfLink, estimate: OdometryEstimate) -> Any:
        types, (x, y, yaw) = self._types, link.pose
        pose_covariance, twist_covariance = np.zeros(36), np.zeros(36)
        pose_covariance[PLANAR_INDICES] = estimate.covariance.ravel()
        twist_covariance[PLANAR_DIAGONAL] = estimate.twist_variances
        pose = types["Pose"](types["Point"](x, y, 0.0), self._quaternion_message(yaw))
        return types["Odometry"](
            self._header_message(stamp, link.parent),
            frame_name(self._parameters, link.name),
            types["PoseWithCovariance"](pose, pose_covariance),
            types["TwistWithCovariance"](self._twist_message(estimate.twist), twist_covariance),
        )

    def _imu_message(self, stamp: int, rate: float, inertial: ImuReading | None) -> Any:
        parameters, vector = self._parameters, self._types["Vector3"]
        orientation_covariance, gyro_covariance, acceleration_covariance = self._imu_covariances
        return self._types["Imu"](
            self._header_message(stamp, parameters.imu_frame_id or parameters.base_frame_id),
            self._quaternion_message(inertial.yaw if inertial else 0.0),
            orientation_covariance,
            vector(0.0, 0.0, rate),
            gyro_covariance,
            vector(*inertial.acceleration) if inertial else vector(0.0, 0.0, 0.0),
            acceleration_covariance,
        )

    def _cmd_vel_message(self, stamp: int, command: Twist) -> Any:
        if not self._parameters.enable_stamped_cmd_vel:
            return self._twist_message(command)
        header = self._header_message(stamp, self._parameters.base_frame_id)
        return self._types["TwistStamped"](header, self._twist_message(command))

    def _transform_message(self, stamp: int, link: TfLink, wheel_angle: float | None = None) -> Any:
        types, (x, y, yaw) = self._types, link.pose
        rotation = self._quaternion_message(yaw)
        if wheel_angle is not None:
            rotation.y, rotation.w = math.sin(0.5 * wheel_angle), math.cos(0.5 * wheel_angle)
        return types["TransformStamped"](
            self._header_message(stamp, link.parent),
            frame_name(self._parameters, link.name),
            types["Transform"](types["Vector3"](x, y, link.height), rotation),
        )

    def _twist_message(self, twist: Twist) -> Any:
        vector = self._types["Vector3"]
        return self._types["Twist"](vector(twist.speed, 0, 0), vector(0, 0, twist.turn_rate))

    def _quaternion_message(self, yaw: float) -> Any:
        return self._types["Quaternion"](0.0, 0.0, math.sin(0.5 * yaw), math.cos(0.5 * yaw))

    def _header_message(self, stamp: int, frame: str = "") -> Any:
        time = self._types["Time"](*divmod(stamp, 10**9))
        return self._types["Header"](time, frame and frame_name(self._parameters, frame))


def check_new_bag(path: Path, others: Iterable[Path | None]) -> None:
    """Raise InputError if rosbags is missing, or the path exists or is among the `others`."""
    require_rosbags(path)
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already, and a bag is never replaced")
    check_outputs([path, *others])


@contextlib.contextmanager
def open_bag(path: Path, scenario: Scenario) -> Iterator[Callable[[Snapshot], None]]:
    """Yield a function that writes one reading. Each of several robots has its own namespace."""
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_HUMBLE)
    types = {
        name.split("/")[-1]: store.types[name] for name in store.types if name.startswith(_PACKAGES)
    }
    robots = {
        name: RobotMessages(types, parameters, scenario.namespace_of(name))
        for name, parameters in scenario.robots.items()
    }
    connections: dict[str, Any] = {}

    def add(topic: str, message: Any, stamp: int, *, is_latched: bool = False) -> None:
        kind = message.__msgtype__
        if topic not in connections:
            connections[topic] = writer.add_connection(
                topic, kind, typestore=store, offered_qos_profiles=[_qos(is_latched)]
            )
        writer.write(connections[topic], stamp, store.serialize_cdr(message, kind))

    def write_reading(snapshot: Snapshot) -> None:
        stamp = _START + round(snapshot.time * 1e9)
        for name, state in snapshot.robots.items():
            for topic, message in robots[name].control_pass(stamp, state):
                add(topic, message, stamp)

    with _new_bag(path) as writer:
        # One message for all robots, since a late listener gets only a topic's last.
        fixed: dict[str, list[Any]] = defaultdict(list)
        for robot in robots.values():
            fixed[f"{robot.tf}_static"] += robot.fixed_transforms(_START)
            for topic, message in robot.descriptions():
                add(topic, message, _START, is_latched=True)
        for topic, transforms in fixed.items():
            add(topic, types["TFMessage"](transforms), _START, is_latched=True)
        yield write_reading


def _qos(is_latched: bool) -> Any:
    """Return the QoS with which a player will publish a topic."""
    from rosbags import interfaces as qos

    unlimited = qos.QosTime(0, 0)
    return qos.Qos(
        qos.QosHistory.KEEP_LAST,
        1 if is_latched else 100,
        qos.QosReliability.RELIABLE,
        qos.QosDurability.TRANSIENT_LOCAL if is_latched else qos.QosDurability.VOLATILE,
        deadline=unlimited,
        lifespan=unlimited,
        liveliness=qos.QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unlimited,
        avoid_ros_namespace_conventions=False,
    )


@contextlib.contextmanager
def _new_bag(path: Path) -> Iterator[Any]:
    """Yield rosbags' writer. The bag gets its name only once it is complete."""
    from rosbags.rosbag2 import StoragePlugin, Writer

    storage = StoragePlugin.MCAP if path.suffix.lower() == ".mcap" else StoragePlugin.SQLITE3
    # The database is named after the folder, and other readers stumble over odd names too.
    plain_name = re.sub(r"[^\w-]", "_", path.name, flags=re.ASCII)[:100]
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
            draft = Path(folder, plain_name)
            writer = Writer(draft, version=8, storage_plugin=storage)
            writer.path = SqlitePath(writer.path)
            with writer:
                yield writer
            # An MCAP file needs no folder, but readers know it only by an ending in lower case.
            (next(draft.glob("*.mcap")) if path.suffix == ".mcap" else draft).rename(path)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: can't be written: {cause}") from None
