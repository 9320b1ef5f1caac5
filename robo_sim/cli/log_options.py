"""How replay and calibrate read their logs."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from robo_sim.cli import options as shared
from robo_sim.core.errors import InputError
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.bag_reader import is_bag
from robo_sim.files.logs.bags import Topics, read_bag
from robo_sim.files.logs.log import Log, read_table_log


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


def read_log(
    path: Path,
    options: argparse.Namespace,
    parameters: Parameters,
    references: Sequence[str] | None = None,
    *,
    with_scans: bool = False,
) -> Log:
    """A table or a bag. For a calibration, `references` are those that may serve, best first."""
    if not is_bag(path):
        return read_table_log(path, parameters, options.columns, options.ticks, options.rate)
    if options.ticks == "incremental":
        raise InputError(f"{path}: a bag's positions are cumulative; leave out --ticks incremental")
    topics = Topics(options.ticks_topic, options.truth_topic, options.imu_topic, options.scan_topic)
    return read_bag(path, parameters, topics, references, with_scans=with_scans)
