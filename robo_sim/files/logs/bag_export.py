"""Writes what a real robot would have recorded of a drive: its joint states and its scans."""

import contextlib
import math
import os
import posixpath
import re
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import Reading
from robo_sim.core.parameters import Parameters, wheel_joints
from robo_sim.core.scenario.scenario import Scenario
from robo_sim.core.sim.lidar import Scan
from robo_sim.core.world.snapshot import Snapshot
from robo_sim.files.access import check_outputs
from robo_sim.files.logs.bag_reader import SqlitePath, require_rosbags

_START = 10**9  # ns; a stamp of zero would mean none


def check_new_bag(path: Path, others: Iterable[Path | None]) -> None:
    """Before the work: a bag is a new folder, and none of the `others` outputs takes its name."""
    require_rosbags(path)
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already, and a bag is never replaced")
    check_outputs([path, *others])


def write_bag(path: Path, scenario: Scenario, snapshots: Iterable[Snapshot]) -> None:
    """Each of several robots has its topics in its namespace."""
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_HUMBLE)
    types: dict[str, Any] = store.types
    connections: dict[str, Any] = {}

    def add(topic: str, kind: str, stamp: int, frame: str, *fields: object) -> None:
        kind = f"sensor_msgs/msg/{kind}"
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, kind, typestore=store)
        time = types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
        message = types[kind](types["std_msgs/msg/Header"](time, frame), *fields)
        writer.write(connections[topic], stamp, store.serialize_cdr(message, kind))

    with _new_bag(path) as writer:
        for snapshot in snapshots:
            stamp = _START + round(snapshot.time * 1e9)
            for name, state in snapshot.robots.items():
                parameters = scenario.robots[name]
                root = posixpath.join("/", scenario.namespace_of(name), "")
                if reading := state.sensed.reading:
                    fields = _joint_fields(parameters, reading)
                    add(f"{root}joint_states", "JointState", stamp, "", *fields)
                if scan := state.sensed.scan:
                    lidar = parameters.frame_prefix + parameters.scan_frame_id
                    add(f"{root}scan", "LaserScan", stamp, lidar, *_scan_fields(scan))


def _joint_fields(parameters: Parameters, reading: Reading) -> tuple[object, ...]:
    left, right = wheel_joints(parameters)
    turned = np.array(reading[1:3]) * math.tau / parameters.ticks_per_revolution
    return [*left, *right], np.repeat(turned, (len(left), len(right))), np.empty(0), np.empty(0)


def _scan_fields(scan: Scan) -> tuple[object, ...]:
    return *scan.layout, scan.ranges.astype(np.float32), np.empty(0, np.float32)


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
