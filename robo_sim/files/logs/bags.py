"""Encoder logs from bags, read as the odometry node would have heard them."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, yaw_of_quaternion
from robo_sim.core.kinematics import Reading
from robo_sim.core.odometry.gyro_pairing import GyroPairing
from robo_sim.core.odometry.joints import JointReader
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.bag_file import Bag, open_bag
from robo_sim.files.logs.log import Log, assemble_log, doubts_about_unit

_POSES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped")


def read_bag(
    path: Path,
    parameters: Parameters,
    ticks_topic: str = "",
    truth_topic: str = "",
    imu_topic: str = "",
) -> Log:
    """Read wheels, truth and gyro. A topic named joint_states holds radians, others counts."""
    with open_bag(path) as bag:
        ticks = bag.topic(
            ("JointState",), ticks_topic, ("encoder_ticks", "joint_states"), "--ticks-topic"
        )
        if not ticks:
            offered = ", ".join(bag.types) or "none"
            raise InputError(
                f"{path}: has no encoder_ticks or joint_states (topics: {offered}); choose a "
                "JointState topic with --ticks-topic"
            )
        truth = bag.topic(_POSES, truth_topic, ("ground_truth",), "--truth-topic")
        imu = ""
        if parameters.use_gyro:
            imu = bag.topic(
                ("Imu",),
                imu_topic,
                ("imu", "imu/data", "imu/data_raw"),
                "--imu-topic",
                or_only=True,
            )
        elif imu_topic:
            bag.notes.append(f"{path}: --imu-topic is not used, because use_gyro is false")
        return _read(bag, parameters, ticks, truth, imu)


def _read(bag: Bag, parameters: Parameters, ticks: str, truth: str, imu: str) -> Log:
    name = bag.name
    faults: dict[str, str] = {}  # the first of each kind

    def note(warning: str) -> None:
        faults.setdefault(warning[:30], f"{name}: {warning}")

    joints, pairing = JointReader(parameters, note), GyroPairing(note)
    readings: list[Reading] = []
    poses: list[tuple[float, ...]] = []
    origin = None  # subtracted while the stamps are still exact integers
    for topic, stamp, message in bag.messages(ticks, truth, imu):
        origin = stamp if origin is None else origin
        stamp -= origin
        if topic == truth:
            poses.append((stamp * 1e-9, *_pose(message)))
        elif topic == imu:
            readings += pairing.add_imu(stamp, message)
        elif reading := joints.take(stamp, message.name, message.position, message.velocity):
            readings += pairing.add_ticks(reading) if imu else [reading]
    readings += pairing.flush()
    if not readings:
        raise InputError(next(iter(faults.values()), f"{name}: {ticks} never has both wheels"))
    if len(readings) > 1 and readings[0].stamp == readings[-1].stamp:
        raise InputError(f"{name}: the messages on {ticks} all carry the same stamp")
    notes = [*bag.notes, *faults.values()]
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


def _pose(message: Any) -> tuple[float, float, float]:
    pose = getattr(message.pose, "pose", message.pose)
    turn = (pose.orientation.x, pose.orientation.y, pose.orientation.z, pose.orientation.w)
    return pose.position.x, pose.position.y, yaw_of_quaternion(*turn) if any(turn) else math.nan
