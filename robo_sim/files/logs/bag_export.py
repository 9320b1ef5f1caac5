"""Writes what a real robot would have recorded of a drive: its joint states and its scans."""

import contextlib
import math
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters, wheel_joints
from robo_sim.core.world.lidar import beam_spacing
from robo_sim.files.access import check_outputs
from robo_sim.files.logs.bag_reader import SqlitePath, require_rosbags

_START = 10**9  # ns; a stamp of zero would mean none


def check_new_bag(path: Path, others: Iterable[Path | None]) -> None:
    """Before the work: a bag is a new folder, and none of the `others` outputs takes its name."""
    require_rosbags(path)
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already, and a bag is never replaced")
    check_outputs([path, *others])


def write_bag(
    path: Path, parameters: Parameters, rows: Iterable[tuple[float, Floats, Floats | None]]
) -> None:
    """Each row has a time, both wheels' counts, and a scan's ranges if one is due."""
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_HUMBLE)
    types: dict[str, Any] = store.types
    left, right = wheel_joints(parameters)
    joints, wheels = [*left, *right], (len(left), len(right))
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
    with _new_bag(path) as writer:
        for time, ticks, ranges in rows:
            stamp = _START + round(time * 1e9)
            turned = np.repeat(ticks * math.tau / parameters.ticks_per_revolution, wheels)
            add("/joint_states", "JointState", stamp, "", joints, turned, none, none)
            if ranges is not None:
                arrays = (ranges.astype(np.float32), none.astype(np.float32))
                add("/scan", "LaserScan", stamp, lidar, *angles, *times, *limits, *arrays)


@contextlib.contextmanager
def _new_bag(path: Path) -> Iterator[Any]:
    """Yields rosbags' writer. The bag gets its name only once it is whole."""
    from rosbags.rosbag2 import Writer

    # The database is named after the folder, and other readers stumble over odd names too.
    plain_name = re.sub(r"[^\w-]", "_", path.name, flags=re.ASCII)[:100]
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
            writer = Writer(Path(folder, plain_name), version=8)
            writer.path = SqlitePath(writer.path)
            with writer:
                yield writer
            Path(folder, plain_name).rename(path)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: can't be written: {cause}") from None
