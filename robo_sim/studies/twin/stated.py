"""What a robot's files state, in an order of precedence that their own order can't change."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from robo_sim.files.logs.bag_reader import is_bag
from robo_sim.files.logs.bags import Topics
from robo_sim.files.robots.bag_description import described_in
from robo_sim.files.robots.robot_files import read_robot_file
from robo_sim.studies.twin.sources import Sources

Layers = Sequence[tuple[str, Mapping[str, Any]]]  # each source's name, with its values

# A later kind wins. A file is newer than a bag's copy of it, and a controller's sizes are those
# that the odometry really uses.
_BAG, _DESCRIPTION, _OTHER_PARAMETERS, _CONTROLLER = range(4)


def state_files(sources: Sources, paths: Sequence[Path], topics: Topics) -> list[str]:
    """Of two files of one kind, the later in the alphabet wins. Returns the readers' notes."""
    distinct = {os.path.realpath(path): path for path in sorted(paths)}.values()
    read = {
        path: described_in(path, topics) if is_bag(path) else read_robot_file(path)
        for path in distinct
    }
    notes = []
    for kind, path in sorted((_kind_of(path, read[path].values), path) for path in read):
        source = f"{path}: its description, TF and frames" if kind == _BAG else str(path)
        sources.state(source, read[path].values)
        notes += read[path].notes
    return notes


def _kind_of(path: Path, values: Mapping[str, Any]) -> int:
    if is_bag(path):
        return _BAG
    if path.suffix.lower() not in (".yaml", ".yml"):
        return _DESCRIPTION
    return _CONTROLLER if "wheel_separation" in values else _OTHER_PARAMETERS
