"""Drive a route without ROS, as fast as possible. Lock-step under ROS gives the same result."""

import argparse
from pathlib import Path

from robo_sim.cli import missions
from robo_sim.cli import options as shared
from robo_sim.simulation.bag_export import check_new_bag, write_bag
from robo_sim.simulation.controller_file import load_controller
from robo_sim.view.terminal import print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """A mission's options, and who steers."""
    missions.add_arguments(parser)
    shared.add_controller(parser)
    parser.add_argument(
        "--bag", type=Path, metavar="NAME", help="record a bag: a folder, or a .mcap file"
    )


def execute(options: argparse.Namespace) -> int:
    """Drive, and report."""
    mission = missions.prepare(options)
    print_warnings(dict.fromkeys(missions.warnings_without_ros(mission.scenario, mission.routes)))
    if options.bag:
        check_new_bag(options.bag, [*options.plots, options.log, *options.tum])
    for_page, for_bag = any(map(shared.is_page, options.plots)), bool(options.bag)
    result = mission.run(
        lambda: load_controller(options.controller), for_page=for_page, for_bag=for_bag
    )
    if options.bag:
        write_bag(options.bag, result.recording)
    return missions.conclude(options, mission, result)
