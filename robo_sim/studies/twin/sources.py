"""Tracks each parameter's value and source, the precedence of sources, and their conflicts."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import MULTIPLIERS, NOMINAL_SIZES, WheelGeometry
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.core.parameters import RULES, Parameters, merge_layers, override_parameters
from robo_sim.files.bags.description import read_bag_description
from robo_sim.files.bags.encoder_log import Topics
from robo_sim.files.bags.reader import is_bag
from robo_sim.files.robots.robot_files import read_robot_file
from robo_sim.files.robots.robot_values import SCALE_PARAMETERS, scale_parameters

Layers = Sequence[tuple[str, Mapping[str, Any]]]  # each source's name, with its values

# In rising precedence. A file is newer than a bag's copy of it, and a controller's wheel geometry
# is what the odometry really uses.
_BAG, _URDF, _OTHER_YAML, _CONTROLLER, _OVERRIDE = range(5)
_FILE_TOLERANCE = 0.005  # relative; files round their numbers differently
_ESTIMATE_TOLERANCE = 0.05  # relative
_NOISE_TOLERANCE = 0.3  # relative; a minute's drive measures noise and slip no better
_NOISE_WORDS = ("noise", "bias", "slip", "variance", "dropout")
_POSITION_TOLERANCE = 0.001  # m or rad, in a pose or a footprint


class Estimate(NamedTuple):
    """A value measured from a bag, and how it was measured, in words for the user."""

    value: Any
    method: str


class _Entry(NamedTuple):
    value: Any
    source: str
    is_estimate: bool


class ParameterSources:
    """Every value that any source gave for each parameter. The last one added is in `values`."""

    def __init__(self) -> None:
        self._entries: dict[str, list[_Entry]] = {}
        self.values: dict[str, Any] = {}
        self.warnings: list[str] = []  # about rejected estimates

    def add(self, source: str, values: Mapping[str, Any], *, is_estimate: bool = False) -> None:
        """Validate a source's values, and let them override the earlier ones."""
        values = {name: RULES[name].check(name, value) for name, value in values.items()}
        # An earlier list of joints would otherwise win over the single joint of this source.
        cleared = {
            f"{s}_wheel_names": () for s in ("left", "right") if f"{s}_wheel_joint" in values
        }
        merged = merge_layers(self.values, cleared, values)
        for name, value in merged.items():
            # Other values may change too, as when a footprint replaces a radius.
            if name in values or value != self.values.get(name, value):
                self._entries.setdefault(name, []).append(_Entry(value, source, is_estimate))
        self.values = {name: merged[name] for name in RULES if name in self._entries}

    def add_estimates(self, bag_names: str, estimates: Mapping[str, Estimate]) -> None:
        """Add values measured from bags. One that its parameter can't hold becomes a warning."""
        for name, (value, method) in estimates.items():
            try:
                self.add(f"{bag_names}: {method}", {name: value}, is_estimate=True)
            except InputError as error:
                self.warnings.append(f"{bag_names}: by {method}, {error}; it is left out")

    def __len__(self) -> int:
        """The number of values that were added, the overridden ones included."""
        return sum(map(len, self._entries.values()))

    def source_of(self, name: str) -> str:
        return self._entries[name][-1].source

    def parameters(self) -> Parameters:
        """Build Parameters from the current values. An InputError names the sources at fault."""
        try:
            return override_parameters(Parameters(), self.values)
        except InputError as error:
            names = [name for name in self.values if name in str(error).replace(",", " ").split()]
            origins = "; ".join(f"{name} is from {self.source_of(name)}" for name in names)
            raise InputError(f"{error} ({origins})" if origins else str(error)) from None

    def conflicts(self) -> list[str]:
        """Return a warning for each parameter on which the sources clearly disagree."""
        warnings = []
        for name in self.values:
            *others, winner = self._entries[name]
            overridden = [
                f"{format_value(entry.value)} ({entry.source})"
                for entry in reversed(others)
                if _values_conflict(name, entry, winner)
            ]
            # A scale is relative to its own source's geometry, so two files' scales don't compare.
            if overridden and (winner.is_estimate or name not in SCALE_PARAMETERS):
                warnings.append(
                    f"sources disagree on {name}: it takes {format_value(winner.value)} "
                    f"({winner.source}), not {' or '.join(overridden)}"
                )
        return warnings


def _values_conflict(name: str, one: _Entry, other: _Entry) -> bool:
    """Whether two values of a parameter differ by more than rounding or measurement error."""
    first, second = one.value, other.value
    if isinstance(first, float):
        tolerance = _FILE_TOLERANCE
        if one.is_estimate or other.is_estimate:
            is_noise = any(word in name for word in _NOISE_WORDS)
            tolerance = _NOISE_TOLERANCE if is_noise else _ESTIMATE_TOLERANCE
        return not math.isclose(first, second, rel_tol=tolerance, abs_tol=1e-9)
    if isinstance(first, tuple) and len(first) == len(second) > 0 and isinstance(first[0], float):
        return not np.allclose(first, second, rtol=0.0, atol=_POSITION_TOLERANCE)
    return bool(first != second)


def add_files(
    sources: ParameterSources,
    paths: Sequence[Path],
    topics: Topics,
    overrides: Layers,
    xacro_arguments: Sequence[str],
) -> tuple[list[str], bool]:
    """Add the files' values, ordered by file type and then by name, and `overrides` last.

    Returns the readers' warnings, and whether a controller's file or an option gave the geometry.
    """
    files = {
        path: read_bag_description(path, topics)
        if is_bag(path)
        else read_robot_file(path, xacro_arguments)
        for path in {os.path.realpath(path): path for path in sorted(paths)}.values()
    }
    layers: list[tuple[int, str, Mapping[str, Any]]] = []
    for rank, path in sorted((_precedence(path, files[path].values), path) for path in files):
        source = f"{path}: its description, TF and frames" if rank == _BAG else str(path)
        layers.append((rank, source, files[path].values))
    layers += [(_OVERRIDE, source, values) for source, values in overrides]

    urdf_geometry, joint_limit, scaled, has_controller = None, math.inf, set[str](), False
    for rank, source, values in layers:
        if rank <= _URDF:
            joint_limit = values.get("max_wheel_speed", joint_limit)
            if "wheel_separation" in values:
                lengths = (values.get("wheel_radius", 0.0),) * 2 + (values["wheel_separation"],)
                factors = [values.get(name, 1.0) for name in SCALE_PARAMETERS]
                urdf_geometry = WheelGeometry(*np.multiply(lengths, factors))
        elif rank == _CONTROLLER and "cmd_vel_max_velocity" in values:
            # The wheel speed that the controller's limits imply doesn't lift the joint's own limit.
            values = {n: v for n, v in values.items() if n != "max_wheel_speed" or v < joint_limit}
        # Values from --set are still text.
        nominal = {n: RULES[n].check(n, values[n]) for n in NOMINAL_SIZES if n in values}
        has_controller |= rank >= _CONTROLLER and bool(nominal)
        if any(values.get(name, 1.0) != 1.0 for name in MULTIPLIERS):
            urdf_geometry = None  # a calibrated controller is more accurate than the URDF
            sources.add(source, dict.fromkeys(scaled - values.keys(), 1.0))
            scaled.clear()
        elif urdf_geometry and nominal:
            # The URDF's wheels stay the true ones, but a length from --set is meant as true too.
            scales = scale_parameters(urdf_geometry, sources.values | dict(values) | nominal)
            scaled |= {name for name in scales if scales[name] != 1.0 and rank != _OVERRIDE}
            changes = {name: scales[name] for name in scaled & scales.keys() - values.keys()}
            sources.add(f"the URDF's wheels, relative to the sizes of {source}", changes)
        sources.add(source, values)
    return [warning for file in files.values() for warning in file.warnings], has_controller


def _precedence(path: Path, values: Mapping[str, Any]) -> int:
    """Return a file's rank among the sources, by its type. A higher rank wins."""
    if is_bag(path):
        return _BAG
    if path.suffix.lower() not in (".yaml", ".yml"):
        return _URDF
    return _CONTROLLER if "wheel_separation" in values else _OTHER_YAML


def format_value(value: Any) -> str:
    if isinstance(value, tuple):
        return abbreviate(f"[{', '.join(map(format_value, value))}]", str)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else abbreviate(value, str) or '""'
