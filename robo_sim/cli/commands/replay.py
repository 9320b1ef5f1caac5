"""Run the odometry node's own odometry over a log: robo_sim's CSV, any table, or a ROS 2 bag."""

import argparse
import math
from pathlib import Path

import numpy as np

from robo_sim.cli import log_options, missions, options
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, wrapped_pose
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.files.bags.reader import is_bag
from robo_sim.files.maps import scene_warnings
from robo_sim.files.tables import write_tum
from robo_sim.studies.log_replay import FROM_BAG, FROM_ODOM, SCAN_DRIFT_HINT, plot_replay, replay
from robo_sim.view.terminal import format_pose, print_json, print_table, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", type=Path, metavar="LOG", help="a table, or a bag")
    log_options.add_arguments(parser)
    options.add_output(parser, animated=(options.HTML_SUFFIX,))
    missions.add_tum(parser)


def execute(args: argparse.Namespace) -> int:
    robot = log_options.load_logged_robot([args.log], args)
    parameters = robot.parameters
    has_page = any(map(options.is_html, args.plots))  # only an HTML page shows the map
    warnings = scene_warnings(parameters) if has_page else []
    options.check_files(args, inputs=[args.log])
    print_warnings(warnings)
    try:
        log = log_options.read_log(args.log, args, parameters, with_scans=has_page)
    except InputError as error:
        if not (has_page and is_bag(args.log)):
            raise
        log = log_options.read_log(args.log, args, parameters)
        log.warnings.append(f"the scans are left out: {error}")
    result = replay(log, parameters)
    pose, errors = wrapped_pose(Pose(*result.path[-1].tolist())), result.error_statistics()

    for path, poses in zip(args.tum, (log.truth, result.path), strict=False):
        if np.isfinite(poses).any():
            write_tum(path, log.time, np.column_stack((poses[:, :2], np.nan_to_num(poses[:, 2]))))
    title = f"Replay of {args.log.name}"
    for path in args.plots:
        if options.is_html(path):
            from robo_sim.studies.log_page import replay_page

            replay_page(result, parameters, title).save(path)
        else:
            plot_replay(result, title, path)
    if args.json:
        summary = {"readings": len(log.time), "odom_pose": list(pose), **errors}
        print_json({**summary, "warnings": result.warnings})
    else:
        rows = [
            ("readings", f"{len(log.time):,} over {np.ptp(log.time):.1f} s"),
            ("odometry ends at", format_pose(pose)),
        ]
        if robot.sources.get("wheel_separation") in (FROM_BAG, FROM_ODOM):
            left, right, track = 1e3 * np.abs(WheelGeometry.from_parameters(parameters))
            geometry = f"radius {0.5 * (left + right):.4g} mm, track {track:.4g} mm, from the bag"
            rows.insert(1, ("wheels", geometry))
        if errors:
            turn = errors["end_heading_error"]
            heading = "" if turn is None else f", {math.degrees(turn):.2f} deg"
            rms, worst = errors["rms_error"] * 1e3, errors["max_error"] * 1e3
            rows += [
                ("end error", f"{errors['end_error'] * 1e3:.1f} mm{heading}"),
                ("along the path", f"rms {rms:.1f} mm, at most {worst:.1f} mm"),
            ]
        else:
            rows.append(("errors", "unknown: the log has no ground truth"))
            rows += [("scans", SCAN_DRIFT_HINT)] * bool(log.scans)
        print_table(rows)
    print_warnings(result.warnings)
    return 0
