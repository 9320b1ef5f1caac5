"""Drive a route with the three real ROS nodes in one process, until it ends."""

import argparse
import dataclasses
import functools
import sys

from robo_sim.cli import missions, options
from robo_sim.cli.main import INTERRUPTED
from robo_sim.core.errors import InputError
from robo_sim.nodes.main import StopRequest, require_ros


def add_arguments(parser: argparse.ArgumentParser) -> None:
    missions.add_arguments(parser)
    parser.add_argument("--view", action="store_true", help="watch it in a browser")
    options.add_no_browser(parser)


def execute(args: argparse.Namespace) -> int:
    """Drive the route and report; after Ctrl-C, on the part that was driven."""
    mission = missions.load_mission(args)
    if not (mission.scenario.parameters.autostart or mission.scenario.files):
        raise InputError(
            "autostart is false, but live drives its route and ends; to wait for goals, use "
            "'ros2 launch robo_sim waypoints.launch.py autostart:=false'"
        )
    stop = StopRequest()
    require_ros()
    from robo_sim.nodes.live import run_live

    scenario, announce = mission.scenario, None
    if args.view:
        scenario = scenario.with_values({"web_view": True})
        announce = functools.partial(options.open_page, args=args, stream=sys.stderr)
    run = run_live(scenario, stop, announce)
    if not len(run.result.time):
        raise KeyboardInterrupt
    timing = {"timing": {**dataclasses.asdict(run.timing), "clock": run.clock}}
    row = (f"loop ({run.clock})", str(run.timing))
    status = missions.report_mission(args, mission, run.result, timing, [row], interrupted=stop())
    return INTERRUPTED if stop() else status
