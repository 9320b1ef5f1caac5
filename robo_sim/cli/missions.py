"""What run and live share: their options, their files and their summary."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robo_sim.cli import options as shared
from robo_sim.cli.report import centimetres, pose_text, print_json, print_table, print_warnings
from robo_sim.core.parameters import Parameters
from robo_sim.files.access import user_path
from robo_sim.files.exports import write_csv, write_tum
from robo_sim.files.maps import scene_files, scene_warnings
from robo_sim.files.routes.route import Route, route_of
from robo_sim.studies.mission.result import MissionResult, failure, summary

_SHOWN_MISSES = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of one mission."""
    shared.add_route(parser)
    shared.add_parameters(parser)
    shared.add_output(parser, animated=True)
    parser.add_argument("--log", type=Path, metavar="FILE", help="write each control pass as CSV")
    add_tum(parser)


def add_tum(parser: argparse.ArgumentParser) -> None:
    """--tum, which gives the paths of the truth's and the odometry's file."""
    parser.add_argument(
        "--tum",
        type=lambda name: [
            Path(f"{name.removesuffix('.tum')}.{of}.tum") for of in ("truth", "odom")
        ],
        default=[],
        metavar="NAME",
        help="write the trajectories NAME.truth.tum and NAME.odom.tum",
    )


def prepare(options: argparse.Namespace) -> tuple[Parameters, Route]:
    """Read and check everything before the robot moves."""
    parameters = shared.parameters_from(options)
    route = route_of(parameters)
    timing_log = user_path(parameters.timing_log) if parameters.timing_log else None
    shared.check_files(
        options, [options.log, *options.tum, timing_log], [route.path, *scene_files(parameters)]
    )
    print_warnings(scene_warnings(parameters))
    return parameters, route


def conclude(
    options: argparse.Namespace,
    route: Route,
    result: MissionResult,
    more: dict[str, Any] | None = None,
    more_rows: list[tuple[str, str]] | None = None,
    *,
    interrupted: bool = False,
) -> int:
    """Write the files and the summary. Returns the exit status."""
    if options.log:
        write_csv(options.log, result.columns())
    for path, poses in zip(options.tum, (result.true_path, result.odom_path), strict=False):
        write_tum(path, result.time, poses)
    if options.plot:
        from robo_sim.plots.mission import plot_mission

        title = f"{route.title}: the odometry ends {centimetres(result.end_error)} off"
        plot_mission(result, title, options.plot)

    if options.json:
        print_json(summary(result) | (more or {}))
    else:
        misses = ", ".join(f"{miss * 100:.1f}" for miss in result.true_misses)
        each = f" ({misses})" if 1 < result.reached <= _SHOWN_MISSES else ""
        rows = [
            ("route", route.name),
            ("reached", _reached(result, interrupted)),
            ("odometry says", pose_text(result.odom_pose)),
            ("truth", pose_text(result.true_pose)),
            ("end error", centimetres(result.end_error)),
            ("true miss", f"at most {centimetres(result.true_miss_max)} at a waypoint{each}"),
            (
                "cross-track",
                f"at most {centimetres(result.cross_track_max)} by odometry, "
                f"{centimetres(result.true_cross_track_max)} in truth",
            ),
        ]
        if result._parameters.map:
            rows.append(("collisions", str(result.collisions)))
        print_table(rows + (more_rows or []))
    return int(result.failed)


def _reached(result: MissionResult, interrupted: bool) -> str:
    line = f"{result.reached} of {result.total} in {result.duration:.1f} s"
    if result.collisions:  # the wheels turn on, so the odometry may arrive all the same
        line += " by odometry, but a wall stopped it"
        line += f": up to {centimetres(result.true_miss_max)} short" if result.reached else ""
    why = "interrupted" if interrupted else failure(result)
    return f"{line}; {why}" if why else line


def unused_without_ros(parameters: Parameters) -> Iterator[str]:
    """A warning for each setting that only the nodes can honour."""
    if parameters.timing_log:
        yield "timing_log is not written: only the nodes, as in 'live', have a loop"
    if not parameters.autostart:
        yield "autostart is false, but the route is driven: only the nodes can wait for a goal"
