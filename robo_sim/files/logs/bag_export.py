"""Writes what a real robot would have recorded of a drive: its joint states and its scans."""

import math
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.core.world.lidar import beam_spacing
from robo_sim.files.logs.bag_file import require_rosbags

_START = 10**9  # ns; a stamp of zero would mean none


def check_new_bag(path: Path) -> None:
    """Before the work: a bag is a folder, and is never replaced."""
    require_rosbags(path)
    if path.exists() or path.is_symlink():
        raise InputError(f"{path}: exists already, and a bag is never replaced")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} doesn't exist")


def write_bag(
    path: Path, parameters: Parameters, rows: Iterable[tuple[float, Floats, Floats | None]]
) -> None:
    """Each row has a time, both wheels' counts, and a scan's ranges if one is due."""
    from rosbags.rosbag2 import Writer
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_HUMBLE)
    types: dict[str, Any] = store.types
    joints = [
        (parameters.left_wheel_names or (parameters.left_wheel_joint,))[0],
        (parameters.right_wheel_names or (parameters.right_wheel_joint,))[0],
    ]
    connections: dict[str, Any] = {}

    def add(topic: str, kind: str, stamp: int, frame: str, *fields: object) -> None:
        kind = f"sensor_msgs/msg/{kind}"
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, kind, typestore=store)
        time = types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
        message = types[kind](types["std_msgs/msg/Header"](time, frame), *fields)
        writer.write(connections[topic], stamp, store.serialize_cdr(message, kind))

    first, spacing = parameters.scan_angle_min, beam_spacing(parameters)
    angles = (first, first + spacing * (parameters.scan_beams - 1), spacing)
    times = (0.0, 1.0 / (parameters.scan_rate or math.inf))
    limits = (parameters.scan_range_min, parameters.scan_range_max)
    lidar, none = parameters.frame_prefix + parameters.scan_frame_id, np.empty(0)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as draft:
            with Writer(Path(draft, path.name), version=8) as writer:
                for time, ticks, ranges in rows:
                    stamp = _START + round(time * 1e9)
                    turned = ticks * math.tau / parameters.ticks_per_revolution
                    add("/joint_states", "JointState", stamp, "", joints, turned, none, none)
                    if ranges is not None:
                        arrays = (ranges.astype(np.float32), none.astype(np.float32))
                        add("/scan", "LaserScan", stamp, lidar, *angles, *times, *limits, *arrays)
            Path(draft, path.name).rename(path)
    except OSError as error:
        raise InputError(f"{path}: can't be written ({error.strerror})") from None
