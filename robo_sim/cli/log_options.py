"""How replay and calibrate read their logs."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from robo_sim.cli import options as shared
from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import MULTIPLIERS
from robo_sim.core.parameters import Parameters, changed
from robo_sim.files.bags.description import described_in
from robo_sim.files.bags.encoder_log import Topics, read_bag
from robo_sim.files.bags.reader import is_bag
from robo_sim.files.logs.encoder_log import Log, read_table_log
from robo_sim.files.parameter_files import read_layers, with_preset

_DISAGREES = 0.02  # relative
_FROM_BAGS = {
    *("wheel_radius", "wheel_separation", "left_wheel_joint", "right_wheel_joint"),
    *("scan_pose", "base_frame_id", "frame_prefix"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options for tables and for bags."""
    add = parser.add_argument
    add(
        "--columns",
        default="",
        metavar="C",
        help="a table's columns in order: time,x,y,yaw,right,left",
    )
    add(
        "--ticks", choices=("cumulative", "incremental"), help="running totals (default) or per row"
    )
    add(
        "--ticks-topic",
        default="",
        metavar="TOPIC",
        help="in a bag (encoder_ticks, joint_states, two counters as LEFT,RIGHT, or odom)",
    )
    add("--truth-topic", default="", metavar="TOPIC", help="in a bag (ground_truth)")
    add("--imu-topic", default="", metavar="TOPIC", help="in a bag (imu, or its only Imu)")
    add("--scan-topic", default="", metavar="TOPIC", help="in a bag (scan, or its only LaserScan)")
    add(
        "--rate", type=shared.ranged(1e-3, 1e6, "Hz"), metavar="HZ", help="of a table without times"
    )
    shared.add_parameters(parser)


class LoggedRobot(NamedTuple):
    """The robot that drove, by the options and else by what its bags say."""

    parameters: Parameters
    by_options: Parameters
    sources: dict[str, str]  # of the values that anything told
    warnings: list[str]
    has_aided_odom: bool  # a bag's odom doesn't come from the wheels alone

    @property
    def has_sizes(self) -> bool:
        """Whether its wheel radius is told. Many a bag's TF tells the track alone."""
        return "wheel_radius" in self.sources


def robot_of(paths: Sequence[Path], options: argparse.Namespace) -> LoggedRobot:
    """The first bag to tell a value counts. The sizes that its odom used win over its URDF's."""
    by_options = shared.parameters_from(options)
    given = with_preset({}, *read_layers(options.params)[1:], *shared.given_values(options))
    sources, values, warnings = dict.fromkeys(given, "the options"), {}, []
    is_told = not given.keys().isdisjoint((*MULTIPLIERS, "wheel_radius", "wheel_separation"))
    is_aided = False
    for path in filter(is_bag, paths):
        from robo_sim.studies.recorded_odometry import recorded_odometry  # SciPy is slow to load

        described = described_in(path, _topics(options))
        warnings += described.notes
        for name in _FROM_BAGS & described.values.keys() - sources.keys():
            sources[name], values[name] = "the bag", described.values[name]
        if "the bag's odom" in sources.values():
            continue
        if odom := recorded_odometry(path, changed(by_options, values), _topics(options)):
            is_aided |= odom.is_aided
            for name, value in odom.values.items():
                # The options, or beside an aided odom any stated size, leave it only the gaps.
                if (is_told or odom.is_aided) and (name in sources or name in MULTIPLIERS):
                    continue
                if name not in MULTIPLIERS:
                    value /= _multiplier_of(name, by_options)
                if name in values and not math.isclose(value, values[name], rel_tol=_DISAGREES):
                    warnings.append(
                        f"{path}: its odom used a {name} of {value:g}, and its description has "
                        f"{values[name]:g}; it takes the first"
                    )
                if value != values.get(name):
                    sources[name], values[name] = "the bag's odom", value
    return LoggedRobot(changed(by_options, values), by_options, sources, warnings, is_aided)


def _multiplier_of(size: str, parameters: Parameters) -> float:
    left, right, track = (abs(getattr(parameters, name)) for name in MULTIPLIERS)
    return float(track if size == "wheel_separation" else 0.5 * (left + right))


def _topics(options: argparse.Namespace) -> Topics:
    return Topics(options.ticks_topic, options.truth_topic, options.imu_topic, options.scan_topic)


def read_log(
    path: Path,
    options: argparse.Namespace,
    parameters: Parameters,
    references: Sequence[str] | None = None,
    *,
    with_scans: bool = False,
    with_odom: bool = False,
) -> Log:
    """A table or a bag. For a calibration, `references` are those that may serve, best first."""
    if not is_bag(path):
        return read_table_log(path, parameters, options.columns, options.ticks, options.rate)
    if options.ticks == "incremental":
        raise InputError(f"{path}: a bag's positions are cumulative; leave out --ticks incremental")
    return read_bag(
        path, parameters, _topics(options), references, with_scans=with_scans, with_odom=with_odom
    )
