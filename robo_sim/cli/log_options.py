"""The options that `replay` and `calibrate` share, and reading logs according to them."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from robo_sim.cli import options
from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import MULTIPLIERS, NOMINAL_SIZES
from robo_sim.core.parameters import Parameters, override_parameters
from robo_sim.files.bags.description import read_bag_description
from robo_sim.files.bags.encoder_log import Topics, read_bag
from robo_sim.files.bags.reader import is_bag
from robo_sim.files.encoder_log import EncoderLog, read_table_log
from robo_sim.files.parameter_stack import merge_values
from robo_sim.studies.log_replay import (
    FROM_BAG,
    FROM_ODOM,
    FROM_OPTIONS,
    LoggedRobot,
    fit_recorded_odometry,
)

_SIZE_TOLERANCE = 0.02  # relative
_BAG_PARAMETERS = {
    *("wheel_radius", "wheel_separation", "left_wheel_joint", "right_wheel_joint"),
    *("scan_pose", "base_frame_id", "frame_prefix"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    example = "time,x,y,yaw,right,left"
    add("--columns", default="", metavar="C", help=f"a table's columns in order: {example}")
    add(
        "--ticks", choices=("cumulative", "incremental"), help="running totals (default) or per row"
    )
    sources = "encoder_ticks, joint_states, two counters as LEFT,RIGHT, or odom"
    add("--ticks-topic", default="", metavar="TOPIC", help=f"in a bag ({sources})")
    add("--truth-topic", default="", metavar="TOPIC", help="in a bag (ground_truth)")
    add("--imu-topic", default="", metavar="TOPIC", help="in a bag (imu, or its only Imu)")
    add("--scan-topic", default="", metavar="TOPIC", help="in a bag (scan, or its only LaserScan)")
    add(
        "--rate",
        type=options.number_in(1e-3, 1e6, "Hz"),
        metavar="HZ",
        help="of a table without times",
    )
    options.add_parameters(parser)


def load_logged_robot(paths: Sequence[Path], args: argparse.Namespace) -> LoggedRobot:
    """Resolve the robot's parameters from the options, and then from the first bag that has each.

    The wheel radii and track that a bag's odom used take precedence over those in its URDF.
    """
    from_options = options.load_parameters(args)
    given = merge_values(replace(options.load_sources(args), defaults={}))
    sources, values, warnings = dict.fromkeys(given, FROM_OPTIONS), {}, []
    has_geometry = not given.keys().isdisjoint((*MULTIPLIERS, *NOMINAL_SIZES))
    topics, is_aided = bag_topics(args), False
    for path in filter(is_bag, paths):
        description = read_bag_description(path, topics)
        warnings += description.warnings
        for name in _BAG_PARAMETERS & description.values.keys() - sources.keys():
            sources[name], values[name] = FROM_BAG, description.values[name]
        if FROM_ODOM in sources.values():
            continue
        if not (
            odom := fit_recorded_odometry(path, override_parameters(from_options, values), topics)
        ):
            continue
        is_aided |= odom.is_aided
        for name, value in odom.values.items():
            # If the options give the geometry, or the odom is aided, it only fills in the gaps.
            if (has_geometry or odom.is_aided) and (name in sources or name in MULTIPLIERS):
                continue
            if name not in MULTIPLIERS:
                left, right, track = (abs(getattr(from_options, factor)) for factor in MULTIPLIERS)
                value /= track if name == "wheel_separation" else 0.5 * (left + right)
            if name in values and not math.isclose(value, values[name], rel_tol=_SIZE_TOLERANCE):
                warnings.append(
                    f"{path}: its odom used a {name} of {value:g}, and its description has "
                    f"{values[name]:g}; the odom's is used"
                )
            if value != values.get(name):
                sources[name], values[name] = FROM_ODOM, value
    return LoggedRobot(
        override_parameters(from_options, values), from_options, sources, warnings, is_aided
    )


def bag_topics(args: argparse.Namespace) -> Topics:
    """Return the topics that the --*-topic options request."""
    return Topics(args.ticks_topic, args.truth_topic, args.imu_topic, args.scan_topic)


def read_log(
    path: Path,
    args: argparse.Namespace,
    parameters: Parameters,
    references: Sequence[str] | None = None,
    *,
    with_scans: bool = False,
    with_odom: bool = False,
) -> EncoderLog:
    """Read a table or a bag. For a calibration, `references` are the candidates, best first."""
    if not is_bag(path):
        return read_table_log(path, parameters, args.columns, args.ticks, args.rate)
    if args.ticks == "incremental":
        raise InputError(f"{path}: a bag's positions are cumulative; leave out --ticks incremental")
    topics = bag_topics(args)
    return read_bag(
        path, parameters, topics, references, with_scans=with_scans, with_odom=with_odom
    )
