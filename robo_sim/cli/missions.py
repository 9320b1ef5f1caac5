"""What run and live share: their options, their files and their summary."""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robo_sim.cli import options
from robo_sim.core.parameters import has_lidar
from robo_sim.core.timing import latency_warnings
from robo_sim.files.access import expand_user
from robo_sim.files.tables import write_csv, write_tum
from robo_sim.simulation.mission import Mission, Routes, read_routes
from robo_sim.simulation.result import MissionResult, summarize
from robo_sim.simulation.scenario import Scenario
from robo_sim.view.terminal import (
    format_cm,
    format_pose,
    print_json,
    print_table,
    print_warnings,
    verdict_rows,
)

_SHOWN_MISSES = _SHOWN_EVENTS = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_route(parser)
    options.add_parameters(parser)
    options.add_output(parser, animated=(".gif", options.HTML_SUFFIX))
    parser.add_argument("--log", type=Path, metavar="FILE", help="write each control pass as CSV")
    add_tum(parser)


def add_tum(parser: argparse.ArgumentParser) -> None:
    """Add --tum, whose value is the paths of the truth's file and the odometry's."""
    parser.add_argument(
        "--tum",
        type=lambda name: [Path(f"{name.removesuffix('.tum')}.{k}.tum") for k in ("truth", "odom")],
        default=[],
        metavar="NAME",
        help="write the trajectories NAME.truth.tum and NAME.odom.tum",
    )


def load_mission(args: argparse.Namespace) -> Mission:
    """Build the mission from the options, and check its output paths."""
    scenario = options.load_scenario(args)
    mission = Mission(scenario, read_routes(scenario))
    logs = [expand_user(robot.timing_log) for robot in scenario.robots.values() if robot.timing_log]
    options.check_files(args, [args.log, *logs])
    return mission


def mission_title(scenario: Scenario, routes: Routes) -> str:
    return scenario.files[0].name if scenario.files else next(iter(routes.values())).title


def report_mission(
    args: argparse.Namespace,
    mission: Mission,
    result: MissionResult,
    extra_json: dict[str, Any] | None = None,
    extra_rows: list[tuple[str, str]] | None = None,
    *,
    interrupted: bool = False,
) -> int:
    """Write the files, print the summary with any extras, and return the exit status."""
    if args.log:
        write_csv(args.log, result.columns())
    for path, poses in zip(args.tum, (result.true_path, result.odom_path), strict=False):
        write_tum(path, result.time, poses)
    title = mission_title(mission.scenario, mission.routes)
    for path in args.plots:  # the imports are slow, so they wait until they are needed
        if options.is_html(path):
            from robo_sim.view.replay import mission_replay

            mission_replay(result, title).save(path)
        else:
            from robo_sim.view.figures.mission import plot_mission

            heading = f"{title}: the odometry ends {format_cm(result.end_error)} off"
            plot_mission(result, title if result.failed else heading, path)

    if args.json:
        print_json(summarize(result) | (extra_json or {}))
    else:
        rows = []
        for name, robot in result.robots.items():
            rows += [("robot", name)] if len(result.robots) > 1 else []
            route = mission.routes[name].name if robot.total else "none"
            rows += [("route", route), *_robot_rows(robot, interrupted)]
        print_table(rows + list(_scenario_rows(result, interrupted)) + (extra_rows or []))
    print_warnings([] if interrupted else result.verdict.warnings)
    if args.json and result.failed:
        print_warnings(["; ".join(result.verdict.reasons)])
    return int(result.failed)


def _robot_rows(result: MissionResult, interrupted: bool) -> Iterator[tuple[str, str]]:
    misses = ", ".join(f"{miss * 100:.1f}" for miss in result.true_misses)
    each = f" ({misses})" if 1 < result.reached <= _SHOWN_MISSES else ""
    if result.reached == result.total > 0 or interrupted or not _is_cut_short(result):
        yield "reached", _format_reached(result, interrupted)
    else:  # the verdict says how far it came
        passed = f", past {result.reached} of {result.total} waypoints" if result.reached else ""
        yield "time", f"{result.duration:.1f} s{passed}"
    yield "odometry says", format_pose(result.odom_pose)
    yield "truth", format_pose(result.true_pose)
    yield "end error", format_cm(result.end_error)
    if result.reached:
        yield "true miss", f"at most {format_cm(result.true_miss_max)} at a waypoint{each}"
    by_odometry, in_truth = map(format_cm, (result.cross_track_max, result.true_cross_track_max))
    yield "cross-track", f"at most {by_odometry} by odometry, {in_truth} in truth"
    parameters = result.recording.scenario.parameters
    if has_lidar(parameters):
        yield "collisions", str(result.collisions)
    if parameters.scenario_file and result.clearance < math.inf:
        yield "clearance", f"at least {format_cm(result.clearance)}"


def _is_cut_short(result: MissionResult) -> bool:
    """Whether `expect` has ended the run, and not the robot's route."""
    return not result.recording.robots[result.robot].first_missed


def _scenario_rows(result: MissionResult, interrupted: bool) -> Iterator[tuple[str, str]]:
    """Yield the table rows of the first events and of any verdict; none if interrupted."""
    if not result.has_verdict or interrupted:
        return
    events = [entry for entry in result.recording.event_log if not entry.was_refused]
    for entry in events[:_SHOWN_EVENTS]:
        yield f"at {entry.time:g} s", entry.text
    if len(events) > _SHOWN_EVENTS:
        yield "", f"and {len(events) - _SHOWN_EVENTS} more"
    yield from verdict_rows(result.verdict)


def _format_reached(result: MissionResult, interrupted: bool) -> str:
    """Say how many waypoints were reached, in what time, and why not all."""
    line = f"{result.reached} of {result.total} in {result.duration:.1f} s"
    # The wheels turn on, so the odometry may arrive all the same.
    if not result.clearance:
        what = "something" if result.recording.scenario.files else "a wall"
        line += f" by odometry, but {what} stopped it"
        line += f": up to {format_cm(result.true_miss_max)} short" if result.reached else ""
    elif "reach" in result.unmet:
        line += " by odometry"
    return f"{line}; interrupted" if interrupted else line


def warnings_without_ros(scenario: Scenario, routes: Routes) -> Iterator[str]:
    """Yield warnings of ignored route fields, of latency, and of settings that need the nodes."""
    for name, parameters in scenario.robots.items():
        yield from (*routes[name].warnings, *latency_warnings(parameters))
        if parameters.timing_log:
            yield "timing_log is not written: only the nodes, as in 'live', have a loop"
        if parameters.web_view:
            yield "web_view is for 'live' and 'sim'; to watch this run, use --plot run.html"
        if not (parameters.autostart or parameters.scenario_file):
            yield "autostart is false, but the route is driven: only the nodes can wait for a goal"
