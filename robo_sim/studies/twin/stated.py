"""What a robot's files state, in an order of precedence that their own order can't change."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.kinematics import MULTIPLIERS, WheelGeometry
from robo_sim.core.parameters import RULES
from robo_sim.files.bags.description import described_in
from robo_sim.files.bags.encoder_log import Topics
from robo_sim.files.bags.reader import is_bag
from robo_sim.files.robots.robot_files import read_robot_file
from robo_sim.files.robots.robot_values import SCALES, true_scales
from robo_sim.studies.twin.sources import Sources

Layers = Sequence[tuple[str, Mapping[str, Any]]]  # each source's name, with its values

# A later kind wins. A file is newer than a bag's copy of it, and a controller's sizes are those
# that the odometry really uses.
_BAG, _DESCRIPTION, _OTHER_PARAMETERS, _CONTROLLER, _GIVEN = range(5)


def state_files(
    sources: Sources,
    paths: Sequence[Path],
    topics: Topics,
    given: Layers,
    xacro_arguments: Sequence[str],
) -> tuple[list[str], bool]:
    """State the files, and over them what is `given`. Of one kind, the later in the alphabet wins.

    Returns the readers' notes, and whether a controller's file or an option gave the sizes.
    """
    distinct = {os.path.realpath(path): path for path in sorted(paths)}.values()
    read = {
        path: described_in(path, topics) if is_bag(path) else read_robot_file(path, xacro_arguments)
        for path in distinct
    }
    stated, links, scaled, has_controller = [], None, set[str](), False
    joint_limit = math.inf
    for kind, path in sorted((_kind_of(path, read[path].values), path) for path in read):
        source = f"{path}: its description, TF and frames" if kind == _BAG else str(path)
        stated.append((kind, source, read[path].values))
    for kind, source, values in (*stated, *((_GIVEN, *layer) for layer in given)):
        if kind <= _DESCRIPTION and "wheel_separation" in values:
            sizes = (values.get("wheel_radius", 0.0),) * 2 + (values["wheel_separation"],)
            links = WheelGeometry(*np.multiply(sizes, [values.get(name, 1.0) for name in SCALES]))
        if kind <= _DESCRIPTION:
            joint_limit = values.get("max_wheel_speed", joint_limit)
        elif kind == _CONTROLLER and "cmd_vel_max_velocity" in values:
            # What the controller's limits need of a wheel doesn't lift its joint's own.
            values = {n: v for n, v in values.items() if n != "max_wheel_speed" or v < joint_limit}
        has_controller |= kind >= _CONTROLLER and bool(_sizes_in(values))
        if any(values.get(name, 1.0) != 1.0 for name in MULTIPLIERS):
            links = None  # a calibrated controller knows the robot better than its drawing does
            sources.state(source, dict.fromkeys(scaled - values.keys(), 1.0))
            scaled.clear()
        elif links and (nominal := _sizes_in(values)):
            # The links stay the true wheels. A size from --set is meant to be the true one too.
            scales = true_scales(links, sources.values | dict(values) | nominal)
            scaled |= {name for name in scales if scales[name] != 1.0 and kind != _GIVEN}
            changes = {name: scales[name] for name in scaled & scales.keys() - values.keys()}
            sources.state(f"the links, over the sizes of {source}", changes)
        sources.state(source, values)
    return [note for path in read for note in read[path].notes], has_controller


def _sizes_in(values: Mapping[str, Any]) -> dict[str, float]:
    """The nominal ones. Those from --set are still text."""
    names = values.keys() & {"wheel_radius", "wheel_separation"}
    return {name: RULES[name].check(name, values[name]) for name in names}


def _kind_of(path: Path, values: Mapping[str, Any]) -> int:
    if is_bag(path):
        return _BAG
    if path.suffix.lower() not in (".yaml", ".yml"):
        return _DESCRIPTION
    return _CONTROLLER if "wheel_separation" in values else _OTHER_PARAMETERS
