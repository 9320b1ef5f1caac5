"""Encoder logs from bags, read as the odometry node would have heard them."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError, Warn
from robo_sim.core.geometry import Floats, Pose, compose, wrap
from robo_sim.core.kinematics import Reading, WheelGeometry
from robo_sim.core.odometry.gyro_pairing import GyroPairing
from robo_sim.core.parameters import Parameters, wheel_joints
from robo_sim.files.bags.reader import Bag, open_bag, stamp_in
from robo_sim.files.bags.wheels import (
    TF_TYPES,
    BagWheels,
    WheelSource,
    find_wheels,
    odom_beside,
    pose_in,
)
from robo_sim.files.logs.encoder_log import Log, Scan, assemble_log, doubts_about_unit
from robo_sim.files.robots.frame_tree import FrameTree, is_upside_down
from robo_sim.files.robots.wheel_names import WheelNames


def odometry_link(message: Any) -> Any:
    """A TFMessage's link from odom to the base, or None. A robot's prefix rules it out."""
    for link in message.transforms:
        if link.header.frame_id.lstrip("/") == "odom" and "base" in link.child_frame_id:
            return link
    return None


class Localiser:
    """Poses in the map, from the moments at which map -> odom changed: only those carry news.

    Its own stamps are post-dated, so each gets that of the odometry last heard before it.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._odom = parameters.frame_prefix + parameters.odom_frame_id
        self._base = parameters.frame_prefix + parameters.base_frame_id
        self._corrections: dict[str, Pose] = {}
        # By the odometry's frame, and then by its child and whether that link is in TF.
        self._believed: dict[str, dict[tuple[str, bool], tuple[int, Pose]]] = defaultdict(dict)
        self._found: dict[str, dict[tuple[str, bool], dict[int, Pose]]] = defaultdict(dict)

    def take(self, message: Any) -> None:
        """A TFMessage, or an Odometry in case TF lacks that link."""
        in_tf = hasattr(message, "transforms")
        for link in message.transforms if in_tf else [message]:
            parent, child = link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/")
            if not (self._is_odom(parent) or self._is_odom(child)):
                continue
            pose = Pose(*pose_in(link))
            if not math.isfinite(sum(pose)):
                continue
            if not self._is_odom(child):
                self._believed[parent][child, in_tf] = (stamp_in(link.header), pose)
            elif pose != self._corrections.get(child):
                self._corrections[child] = pose
                for key, (stamp, belief) in self._believed[child].items():
                    self._found[child].setdefault(key, {})[stamp] = compose(pose, belief)

    def rows(self, origin: int, warn: Warn) -> Floats:
        """Time since `origin`, x, y and unwrapped yaw."""
        frames = [self._odom] if self._odom in self._found else list(self._found)
        found: dict[int, Pose] = {}
        if len(frames) > 1:
            warn(f"TF has {' and '.join(frames)}; choose one with frame_prefix and odom_frame_id")
        elif frames:
            links = self._found[frames[0]]
            found = links[
                max(links, key=lambda key: ("base" in key[0] or key[0] == self._base, key[1]))
            ]
        rows = np.reshape(
            [((stamp - origin) * 1e-9, *pose) for stamp, pose in sorted(found.items())], (-1, 4)
        )
        rows[:, 3] = np.unwrap(rows[:, 3])
        return rows

    def _is_odom(self, frame: str) -> bool:
        return frame == self._odom or "odom" in frame.rpartition("/")[2]


IMU_NAMES = ("imu", "imu/data", "imu/data_raw")
_ENOUGH_ODOM = (5.0, 6.0)  # m and rad, which show its sizes well
_POSES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped")


class ClockError(InputError):
    """One reference is on another clock than the wheels. The bag's others may still serve."""

    def __init__(self, message: str, reference: str) -> None:
        super().__init__(message)
        self.reference = reference


class Topics(NamedTuple):
    """What the user chose; empty for the usual ones."""

    ticks: str = ""
    truth: str = ""
    imu: str = ""
    scan: str = ""


def read_bag(
    path: Path,
    parameters: Parameters,
    chosen: Topics,
    references: Sequence[str] | None = None,
    *,
    with_scans: bool = False,
    with_odom: bool = False,
) -> Log:
    """Read wheels, truth and gyro; for a calibration, the first of `references` that it has.

    `with_scans` adds any scans to the truth.
    """
    with open_bag(path) as bag:
        wheels = find_wheels(bag, chosen.ticks, WheelNames(*wheel_joints(parameters)), chosen.truth)
        finders = {
            "pose": lambda: bag.topic(_POSES, chosen.truth, ("ground_truth",), "--truth-topic"),
            "scan": lambda: bag.topic(
                ("LaserScan",), chosen.scan, ("scan",), "--scan-topic", or_only=True
            ),
            "tf": lambda: bag.topic(TF_TYPES, "", ("tf",), "a filtered copy"),
            "gyro": lambda: bag.topic(("Imu",), chosen.imu, IMU_NAMES, "--imu-topic", or_only=True),
        }
        geometry = WheelGeometry.of(parameters)
        if references is None:
            topics = {
                "pose": finders["pose"](),
                "gyro": finders["gyro"]() if parameters.use_gyro else "",
                "scan": finders["scan"]() if with_scans else "",
            }
            if chosen.imu and not parameters.use_gyro:
                bag.notes.append(f"{path}: --imu-topic is not used, because use_gyro is false")
            # So that replaying with a calibration shows what it would have done.
            geometry = WheelGeometry(
                parameters.wheel_radius, parameters.wheel_radius, parameters.wheel_separation
            )
        else:
            topics = {}
            for reference in references:
                topics[reference] = finders[reference]()
                if topics[reference] and reference != "tf":  # which may not hold map -> odom
                    break
            if with_scans and topics.get("pose"):
                with contextlib.suppress(InputError):  # which of several lidars is unclear
                    topics["scan"] = finders["scan"]()
        topics["odom"] = odom_beside(bag, wheels, chosen.truth) if with_odom else ""
        return _read(bag, parameters, geometry, wheels, topics)


def read_wheels_and_odom(path: Path, parameters: Parameters, chosen: Topics) -> Log:
    """Only until the robot has driven and turned enough. Raises InputError if it lacks either."""
    with open_bag(path) as bag:
        wheels = find_wheels(bag, chosen.ticks, WheelNames(*wheel_joints(parameters)), chosen.truth)
        if not (odom := odom_beside(bag, wheels, chosen.truth)):
            raise InputError(f"{path}: has no odom beside its wheels")
        geometry = WheelGeometry.of(parameters)
        return _read(bag, parameters, geometry, wheels, {"odom": odom}, _ENOUGH_ODOM)


def _read(
    bag: Bag,
    parameters: Parameters,
    geometry: WheelGeometry,
    wheels: WheelSource,
    topics: dict[str, str],
    enough: tuple[float, float] = (math.inf, math.inf),
) -> Log:
    name, ticks = bag.name, " and ".join(wheels.topics)
    truth, imu = topics.get("pose", ""), topics.get("gyro", "")
    faults: dict[str, str] = {}  # the first of each kind

    def note(warning: str) -> None:
        faults.setdefault(warning[:30], f"{name}: {warning}")

    source, pairing = BagWheels(bag, wheels, parameters, geometry, note), GyroPairing(note)
    localiser, mounts = Localiser(parameters), FrameTree()
    statics = bag.named(TF_TYPES, "tf_static") if topics.get("scan") else []
    located = [topics["tf"], *bag.named(("Odometry",), "odom")] if topics.get("tf") else []
    readings: list[Reading] = []
    poses: list[tuple[float, ...]] = []
    scans: list[Scan] = []
    odometry: list[tuple[float, ...]] = []
    driven = turned = 0.0
    is_odometry = "odom" in truth.rpartition("/")[2]
    origin = None  # subtracted while the stamps are still exact integers
    for topic, stamp, message in bag.messages(wheels.topics, *topics.values(), *statics, *located):
        if topic in located:
            localiser.take(message)
        elif topic in statics:
            mounts.take(message)
        if bag.types[topic] in TF_TYPES:
            if topic != topics.get("odom") or not (message := odometry_link(message)):
                continue
            stamp = stamp_in(message.header)
        origin = stamp if origin is None else origin
        if topic in wheels.topics and (reading := source.take(topic, stamp - origin, message)):
            readings += pairing.add_ticks(reading) if imu else [reading]
        if topic == topics.get("odom") and math.isfinite(sum(pose := pose_in(message))):
            before = odometry[-1][1:] if odometry else pose
            driven += math.dist(pose[:2], before[:2])
            turned += abs(turn := wrap(pose[2] - before[2]))
            odometry.append(((stamp - origin) * 1e-9, *pose[:2], before[2] + turn))
            if driven > enough[0] and turned > enough[1]:
                break
        if topic == truth:
            poses.append(((stamp - origin) * 1e-9, *pose_in(message)))
            is_odometry |= message.header.frame_id.endswith("odom")
        elif topic == imu:
            readings += pairing.add_imu(stamp - origin, message)
        elif topic == topics.get("scan"):
            scans.append(_scan((stamp - origin) * 1e-9, message))
    if source.is_odometry:
        note(
            f"the wheels are worked out from {ticks}, so multipliers correct that odometry; if its "
            "heading comes from a gyro, as a TurtleBot3's does, they say nothing of the real track"
        )
    readings += pairing.flush()
    if not readings:
        raise InputError(next(iter(faults.values()), f"{name}: {ticks} never has both wheels"))
    if len(readings) > 1 and readings[0].stamp == readings[-1].stamp:
        raise InputError(f"{name}: the messages on {ticks} all carry the same stamp")
    localised = localiser.rows(origin or 0, note)
    notes = [*dict.fromkeys(bag.notes), *faults.values()]
    table: Floats = np.array(readings, dtype=float)
    if not wheels.in_radians:
        notes += doubts_about_unit(name, table[:, 1:3], parameters)
    time = table[:, 0] * 1e-9
    for reference, rows in (("pose", poses), ("scan", scans), ("tf", localised.tolist())):
        stamps = [row[0] for row in rows]
        if stamps and (min(stamps) > time.max() or max(stamps) < time.min()):
            cause = (
                f"{name}: the stamps on {topics[reference]} are {stamps[0] - time[0]:.4g} s from "
                f"those on {ticks}, so the two never overlap; they must share a clock"
            )
            if not (reference == "scan" and poses):  # beside a truth, scans are only an extra
                raise ClockError(cause, reference)
            notes.append(f"the scans are left out: {cause}")
            scans = []
    if scans and is_upside_down(mounts.in_root(scans[0].frame)):
        scans = [scan.mirrored() for scan in scans]
    log = assemble_log(
        name,
        time,
        table[:, 1:3],
        np.array(poses) if poses else None,
        table[:, 3] if imu else None,
        notes=notes,
        in_radians=wheels.in_radians,
    )
    return replace(
        log,
        localised=localised - (time[0], 0.0, 0.0, 0.0),
        odometry=np.reshape(sorted(odometry), (-1, 4)) - (time[0], 0.0, 0.0, 0.0),
        scans=[scan._replace(time=scan.time - time[0]) for scan in scans],
        poses_are_odometry=is_odometry,
        from_odometry=source.is_odometry,
    )


def _scan(time: float, message: Any) -> Scan:
    """Drivers write 0, NaN, inf or range_max where nothing came back."""
    ranges = np.asarray(message.ranges, dtype=np.float32)
    returned = (ranges > max(message.range_min, 0.01)) & (ranges < (message.range_max or math.inf))
    sweeps = 0.0 < message.time_increment * len(ranges) < 1.0
    turn_time = message.scan_time if 0.0 < message.scan_time < 1.0 else 0.0
    return Scan(
        time,
        message.angle_min,
        message.angle_increment,
        message.time_increment if sweeps else turn_time * abs(message.angle_increment) / math.tau,
        np.where(returned, ranges, np.float32("nan")),
        message.header.frame_id,
        sweeps,
    )
