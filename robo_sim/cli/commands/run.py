"""Drive a route without ROS, as fast as possible. Lock-step under ROS gives the same result."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from robo_sim.cli import missions, options
from robo_sim.simulation.controller_file import load_controller
from robo_sim.simulation.recording import Record
from robo_sim.view.terminal import print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    missions.add_arguments(parser)
    options.add_controller(parser)
    parser.add_argument(
        "--bag", type=Path, metavar="NAME", help="record a bag: a folder, or a .mcap file"
    )


def execute(args: argparse.Namespace) -> int:
    mission = missions.load_mission(args)
    mission.scenario.require_judgeable(has_ros=False)
    print_warnings(dict.fromkeys(missions.warnings_without_ros(mission.scenario, mission.routes)))
    if args.bag:
        from robo_sim.simulation.bag_export import check_new_bag, open_bag  # it loads SQLite

        check_new_bag(args.bag, [*args.plots, args.log, *args.tum])
    with open_bag(args.bag, mission.scenario) if args.bag else nullcontext() as write_reading:
        result = mission.run(
            lambda: load_controller(args.controller),
            Record.MISSION if args.plots else Record.NUMBERS,
            for_page=any(map(options.is_html, args.plots)),
            on_reading=write_reading,
        )
    return missions.report_mission(args, mission, result)
