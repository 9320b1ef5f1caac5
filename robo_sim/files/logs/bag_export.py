"""Writes the bag that a recorder beside the nodes would have made of a drive."""

import contextlib
import os
import re
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.core.scenario.scenario import Scenario
from robo_sim.core.world.snapshot import Snapshot
from robo_sim.files.access import check_outputs
from robo_sim.files.logs.bag_messages import RobotMessages
from robo_sim.files.logs.bag_reader import SqlitePath, require_rosbags

_START = 10**9  # ns; a stamp of zero would mean none
_PACKAGES = (
    "builtin_interfaces",
    "geometry_msgs",
    "nav_msgs",
    "sensor_msgs",
    "std_msgs",
    "tf2_msgs",
)


def check_new_bag(path: Path, others: Iterable[Path | None]) -> None:
    """Before the work: a bag is new, and none of the `others` outputs takes its name."""
    require_rosbags(path)
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already, and a bag is never replaced")
    check_outputs([path, *others])


def write_bag(path: Path, scenario: Scenario, snapshots: Iterable[Snapshot]) -> None:
    """Each of several robots has its topics in its namespace."""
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

    with _new_bag(path) as writer:
        # One message for all robots, since a late listener gets only a topic's last.
        fixed: dict[str, list[Any]] = defaultdict(list)
        for robot in robots.values():
            fixed[f"{robot.tf}_static"] += robot.fixed_transforms(_START)
            for topic, message in robot.descriptions():
                add(topic, message, _START, is_latched=True)
        for topic, transforms in fixed.items():
            add(topic, types["TFMessage"](transforms), _START, is_latched=True)
        for snapshot in snapshots:
            stamp = _START + round(snapshot.time * 1e9)
            for name, state in snapshot.robots.items():
                for topic, message in robots[name].of(stamp, state):
                    add(topic, message, stamp)


def _qos(is_latched: bool) -> Any:
    """A player publishes with this, and RViz hears a description only if it is latched."""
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
    """Yields rosbags' writer. The bag gets its name only once it is whole."""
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
