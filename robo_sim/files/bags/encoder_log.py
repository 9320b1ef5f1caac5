"""Reads a bag as an encoder log: the wheels, with any gyro, ground truth, scans and TF poses."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError, Warn
from robo_sim.core.geometry import Floats, Pose, compose
from robo_sim.core.kinematics import EncoderReading, WheelGeometry
from robo_sim.core.odometry.readings import GyroSynchronizer
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import wrap_angle
from robo_sim.files.bags.reader import TF_TYPES, Bag, open_bag, stamp_ns
from robo_sim.files.bags.wheels import (
    WheelReader,
    WheelSource,
    find_odom_topic,
    find_wheels,
    planar_pose,
)
from robo_sim.files.encoder_log import EncoderLog, RecordedScan, assemble_log, unit_warnings
from robo_sim.files.robots.frames import FrameTree, is_upside_down

_POSE_TYPES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped")
_ENOUGH_DISTANCE, _ENOUGH_TURN = 5.0, 6.0  # m and rad, to identify an odometry's radii and track


class ClockError(InputError):
    """One reference is on another clock than the wheels. The bag's others may still be usable."""

    def __init__(self, message: str, reference: str) -> None:
        super().__init__(message)
        self.reference = reference


class Topics(NamedTuple):
    """The values of the --*-topic options; empty for the default."""

    ticks: str = ""
    truth: str = ""
    imu: str = ""
    scan: str = ""


def read_bag(
    path: Path,
    parameters: Parameters,
    requested: Topics,
    references: Sequence[str] | None = None,
    *,
    with_scans: bool = False,
    with_odom: bool = False,
) -> EncoderLog:
    """Read wheels, ground truth and gyro; for a calibration, the first of `references` present.

    `with_scans` reads any scans beside the ground truth, and `with_odom` the recorded odometry.
    """
    with open_bag(path) as bag:
        wheels = find_wheels(bag, parameters, requested.ticks, requested.truth)
        geometry, topics = WheelGeometry.from_parameters(parameters), {}
        if references is None:
            roles = {"pose": True, "gyro": parameters.use_gyro, "scan": with_scans}
            for role, is_used in roles.items():
                topics[role] = find_sensor_topic(bag, role, requested) if is_used else ""
            if requested.imu and not parameters.use_gyro:
                bag.warn("--imu-topic is not used, because use_gyro is false")
            # Without multipliers, so that replaying with a calibration shows its effect.
            radius = parameters.wheel_radius
            geometry = WheelGeometry(radius, radius, parameters.wheel_separation)
        else:
            for reference in references:
                topics[reference] = find_sensor_topic(bag, reference, requested)
                if topics[reference] and reference != "tf":  # which may lack map -> odom
                    break
            if with_scans and topics.get("pose"):
                with contextlib.suppress(InputError):  # several lidars; the scans are optional
                    topics["scan"] = find_sensor_topic(bag, "scan", requested)
        topics["odom"] = find_odom_topic(bag, wheels, requested.truth) if with_odom else ""
        return _read_log(bag, parameters, geometry, wheels, topics)


def read_wheels_and_odom(path: Path, parameters: Parameters, requested: Topics) -> EncoderLog:
    """Read wheels and odom until the robot has driven and turned enough. Both must exist."""
    with open_bag(path) as bag:
        wheels = find_wheels(bag, parameters, requested.ticks, requested.truth)
        if not (odom := find_odom_topic(bag, wheels, requested.truth)):
            raise InputError(f"{path}: has no odom beside its wheels")
        geometry = WheelGeometry.from_parameters(parameters)
        return _read_log(bag, parameters, geometry, wheels, {"odom": odom}, stop_early=True)


def find_sensor_topic(bag: Bag, role: str, requested: Topics) -> str:
    """Return the topic for "pose", "scan", "gyro" or "tf", or "" if the bag has none."""
    types, topic, default_names, option = {
        "pose": (_POSE_TYPES, requested.truth, ["ground_truth"], "--truth-topic"),
        "scan": (("LaserScan",), requested.scan, ["scan"], "--scan-topic"),
        "gyro": (("Imu",), requested.imu, ["imu", "imu/data", "imu/data_raw"], "--imu-topic"),
        "tf": (TF_TYPES, "", ["tf"], "a filtered copy"),
    }[role]
    return bag.find_topic(types, topic, default_names, option, any_name=role in ("scan", "gyro"))


def _read_log(
    bag: Bag,
    parameters: Parameters,
    geometry: WheelGeometry,
    wheels: WheelSource,
    topics: dict[str, str],
    *,
    stop_early: bool = False,
) -> EncoderLog:
    """Read the wheels and `topics`, which are keyed by role, in one pass through the bag.

    With `stop_early`, reading ends once the odometry has driven and turned far enough.
    """
    name, wheel_topics = bag.name, " and ".join(wheels.topics)
    truth, tf, odom = topics.get("pose", ""), topics.get("tf"), topics.get("odom")
    imu, lidar = topics.get("gyro"), topics.get("scan")
    reader = WheelReader(bag, wheels, parameters, geometry)
    pairing = GyroSynchronizer(bag.warn_once)
    map_poses, static_frames = _MapPoses(parameters), FrameTree()
    static_topics = bag.topics_named("tf_static", *TF_TYPES) if lidar else []
    map_topics = [tf, *bag.topics_named("odom", "Odometry")] if tf else []
    readings, scans = list[EncoderReading](), list[RecordedScan]()
    poses, odometry = list[tuple[float, ...]](), list[tuple[float, ...]]()
    driven = turned = 0.0
    truth_is_odometry = "odom" in truth.rpartition("/")[2]
    origin = None  # subtracted while the stamps are still exact integers
    other_topics = (*topics.values(), *static_topics, *map_topics)
    for topic, stamp, message in bag.stamped_messages(wheels.topics, *other_topics):
        if topic in map_topics:
            map_poses.update(message)
        elif topic in static_topics:
            static_frames.add_tf_message(message)
        if bag.types[topic] in TF_TYPES:
            if topic != odom or not (message := next(filter(_is_odom, message.transforms), None)):
                continue
            stamp = stamp_ns(message.header)
        origin = stamp if origin is None else origin
        stamp -= origin
        if topic in wheels.topics and (reading := reader.update(topic, stamp, message)):
            readings += pairing.add_ticks(reading) if imu else [reading]
        if topic == odom and math.isfinite(sum(pose := planar_pose(message))):
            previous = odometry[-1][1:] if odometry else pose
            driven += math.dist(pose[:2], previous[:2])
            turned += abs(turn := wrap_angle(pose.yaw - previous[2]))
            odometry.append((stamp * 1e-9, pose.x, pose.y, previous[2] + turn))
            if stop_early and driven > _ENOUGH_DISTANCE and turned > _ENOUGH_TURN:
                break
        if topic == truth:
            poses.append((stamp * 1e-9, *planar_pose(message)))
            truth_is_odometry |= message.header.frame_id.endswith("odom")
        elif topic == imu:
            readings += pairing.add_imu(stamp, message)
        elif topic == lidar:
            scans.append(_convert_scan(stamp * 1e-9, message))
    if wheels.is_odometry:
        bag.warn_once(
            f"the wheels are worked out from {wheel_topics}, so multipliers correct that odometry; "
            "if its heading comes from a gyro, as a TurtleBot3's does, they say nothing of the "
            "real track"
        )
    readings += pairing.flush()
    if not readings:
        fallback = f"{name}: {wheel_topics} never has both wheels"
        raise InputError(next(iter(bag.message_faults.values()), fallback))
    if len(readings) > 1 and readings[0].stamp == readings[-1].stamp:
        raise InputError(f"{name}: the messages on {wheel_topics} all carry the same stamp")

    in_map = map_poses.trajectory(origin or 0, bag.warn_once)
    table: Floats = np.array(readings, dtype=float)
    time, counts, warnings = table[:, 0] * 1e-9, table[:, 1:3], bag.all_warnings()
    if not wheels.in_radians:
        warnings += unit_warnings(name, counts, parameters)
    for reference, rows in (("pose", poses), ("scan", scans), ("tf", in_map.tolist())):
        stamps = [row[0] for row in rows]
        if stamps and (min(stamps) > time.max() or max(stamps) < time.min()):
            cause = (
                f"{name}: the stamps on {topics[reference]} are {stamps[0] - time[0]:.4g} s from "
                f"those on {wheel_topics}, so the two never overlap; they must share a clock"
            )
            if not (reference == "scan" and poses):  # beside ground truth, scans are optional
                raise ClockError(cause, reference)
            warnings.append(f"the scans are left out: {cause}")
            scans = []
    if scans and is_upside_down(static_frames.transform_in_root(scans[0].frame)):
        scans = [scan.mirrored() for scan in scans]
    true_poses, gyro = np.array(poses) if poses else None, table[:, 3] if imu else None
    return replace(
        assemble_log(name, time, counts, true_poses, gyro, warnings=warnings),
        localized_poses=in_map - (time[0], 0.0, 0.0, 0.0),
        odometry=np.reshape(sorted(odometry), (-1, 4)) - (time[0], 0.0, 0.0, 0.0),
        scans=[scan._replace(time=scan.time - time[0]) for scan in scans],
        in_radians=wheels.in_radians,
        poses_are_odometry=truth_is_odometry,
        from_odometry=wheels.is_odometry,
    )


def _is_odom(transform: Any) -> bool:
    """Whether a transform goes from an unprefixed odom to a frame with "base" in its name."""
    return transform.header.frame_id.lstrip("/") == "odom" and "base" in transform.child_frame_id


def _convert_scan(time: float, message: Any) -> RecordedScan:
    """Convert a LaserScan. A beam with no return (sent as 0, inf or range_max) becomes NaN."""
    ranges = np.asarray(message.ranges, dtype=np.float32)
    returned = (ranges > max(message.range_min, 0.01)) & (ranges < (message.range_max or math.inf))
    is_timed = 0.0 < message.time_increment * len(ranges) < 1.0
    period = message.scan_time if 0.0 < message.scan_time < 1.0 else 0.0
    return RecordedScan(
        time,
        message.angle_min,
        message.angle_increment,
        message.time_increment if is_timed else period * abs(message.angle_increment) / math.tau,
        np.where(returned, ranges, np.float32("nan")),
        message.header.frame_id,
        is_timed,
    )


class _MapPoses:
    """Collects the robot's poses in the map frame, one for each change of map -> odom.

    Localizers post-date that transform, so a pose gets the stamp of the latest odometry instead.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._odom = parameters.frame_prefix + parameters.odom_frame_id
        self._base = parameters.frame_prefix + parameters.base_frame_id
        self._map_to_odom: dict[str, Pose] = {}
        # Keyed by the odom frame, and then by its child frame and whether TF is the source.
        self._odom_poses: dict[str, dict[tuple[str, bool], tuple[int, Pose]]] = defaultdict(dict)
        self._map_poses: dict[str, dict[tuple[str, bool], dict[int, Pose]]] = defaultdict(dict)

    def update(self, message: Any) -> None:
        """Record odom -> base from TF or an Odometry, and a map pose when map -> odom changes."""
        in_tf = hasattr(message, "transforms")
        for transform in message.transforms if in_tf else [message]:
            parent = transform.header.frame_id.lstrip("/")
            child = transform.child_frame_id.lstrip("/")
            is_relevant = self._is_odom_frame(parent) or self._is_odom_frame(child)
            if not (is_relevant and math.isfinite(sum(pose := planar_pose(transform)))):
                continue
            if not self._is_odom_frame(child):
                self._odom_poses[parent][child, in_tf] = (stamp_ns(transform.header), pose)
            elif pose != self._map_to_odom.get(child):
                self._map_to_odom[child] = pose
                for key, (stamp, odom_pose) in self._odom_poses[child].items():
                    self._map_poses[child].setdefault(key, {})[stamp] = compose(pose, odom_pose)

    def trajectory(self, origin: int, warn: Warn) -> Floats:
        """Return rows of seconds since `origin`, x, y and unwrapped yaw."""
        frames = [self._odom] if self._odom in self._map_poses else list(self._map_poses)
        if len(frames) > 1:
            warn(f"TF has {' and '.join(frames)}; choose one with frame_prefix and odom_frame_id")
        if len(frames) != 1:
            return np.empty((0, 4))
        children = self._map_poses[frames[0]]
        best = max(children, key=lambda key: ("base" in key[0] or key[0] == self._base, key[1]))
        poses = sorted(children[best].items())
        rows = np.array([((stamp - origin) * 1e-9, *pose) for stamp, pose in poses])
        rows[:, 3] = np.unwrap(rows[:, 3])
        return rows

    def _is_odom_frame(self, frame: str) -> bool:
        return frame == self._odom or "odom" in frame.rpartition("/")[2]
