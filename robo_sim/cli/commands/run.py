"""Drive a route without ROS, as fast as possible. Lock-step under ROS gives the same result."""

import argparse

from robo_sim.cli import missions
from robo_sim.cli import options as shared
from robo_sim.cli.report import print_warnings
from robo_sim.core.timing.schedule import rounded_to_steps
from robo_sim.studies.mission.controller_file import load_controller
from robo_sim.studies.mission.mission import run_mission


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """A mission's options, and who steers."""
    missions.add_arguments(parser)
    shared.add_controller(parser)


def execute(options: argparse.Namespace) -> int:
    """Drive, and report."""
    parameters, route = missions.prepare(options)
    print_warnings([*route.notes, *rounded_to_steps(parameters)])
    if parameters.timing_log:
        print_warnings(["timing_log is not written: only the nodes, as in 'live', have a loop"])
    result = run_mission(route.waypoints, parameters, load_controller(options.controller))
    return missions.conclude(options, route, result)
