"""Drive a route with the three real ROS nodes in one process, until it ends."""

import argparse
import dataclasses

from robo_sim.cli import missions
from robo_sim.cli.main import INTERRUPTED
from robo_sim.core.errors import InputError
from robo_sim.nodes.main import require_ros
from robo_sim.nodes.support.stop import StopRequest

add_arguments = missions.add_arguments


def execute(options: argparse.Namespace) -> int:
    """Drive, and report; after Ctrl-C, on the part that was driven."""
    mission = missions.prepare(options)
    if not (mission.scenario.parameters.autostart or mission.scenario.files):
        raise InputError(
            "autostart is false, but live drives its route and ends; to wait for goals, use "
            "'ros2 launch robo_sim waypoints.launch.py autostart:=false'"
        )
    stop = StopRequest()
    require_ros()
    from robo_sim.nodes.live import run_live

    run = run_live(mission.scenario, stop)
    if not len(run.result.time):
        raise KeyboardInterrupt
    timing = {"timing": {**dataclasses.asdict(run.timing), "clock": run.clock}}
    row = (f"loop ({run.clock})", str(run.timing))
    status = missions.conclude(options, mission, run.result, timing, [row], interrupted=stop.made)
    return INTERRUPTED if stop.made else status
