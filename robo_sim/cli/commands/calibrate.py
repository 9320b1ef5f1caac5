"""Find both wheel radii and the track from a bag or log: by a pose, scans, TF or a gyro."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from robo_sim.cli import log_options, options
from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.files.bags.reader import is_bag
from robo_sim.files.encoder_log import EncoderLog
from robo_sim.files.end_points import is_end_point_table, read_end_points
from robo_sim.files.parameter_files import write_parameter_file
from robo_sim.studies.calibration.calibration import METHODS, calibrate
from robo_sim.studies.calibration.references import REFERENCES, end_point_to_log
from robo_sim.studies.calibration.report import CalibrationReport, plot_calibration
from robo_sim.studies.log_replay import LoggedRobot
from robo_sim.view.terminal import print_json, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", type=Path, nargs="+", metavar="LOG", help="bags, tables, or tables of end points")
    add("--reference", choices=REFERENCES, help="what to calibrate against (the best)")
    add(
        "--method", choices=METHODS, default="fit", help="of motions (fit), whole paths, or UMBmark"
    )
    add(
        "--side", type=options.number_in(0.01, 50.0, "m"), metavar="M", help="of the squares driven"
    )
    add("--output", type=Path, metavar="FILE", help="write the result as a parameter file")
    log_options.add_arguments(parser)
    options.add_output(parser)


def execute(args: argparse.Namespace) -> int:
    """Calibrate and report. Only a reliable result is written or plotted; else the status is 1."""
    if args.method == "umbmark" and args.side is None:
        raise InputError("--method umbmark needs --side, the length of the square's side")
    _check_no_duplicates(args.logs)
    named = {"pose": args.truth_topic, "scan": args.scan_topic, "gyro": args.imu_topic}
    requested = args.reference or next((name for name, topic in named.items() if topic), None)
    references = [requested] if requested else list(REFERENCES)
    if args.method != "fit" or any(map(is_end_point_table, args.logs)):
        if "pose" not in references:
            raise InputError(
                "whole paths, UMBmark and end points take no other reference than a pose"
            )
        references = ["pose"]
    robot = log_options.load_logged_robot(args.logs, args)
    options.check_files(args, [args.output], args.logs)

    def read(names: list[str]) -> list[EncoderLog]:
        return [log for path in args.logs for log in _read_logs(path, args, robot, names)]

    with options.progress_bar(None, "scan") as bar:

        def on_progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        method, side = args.method, args.side
        result = calibrate(
            read, robot.parameters, references, method=method, side=side, on_progress=on_progress
        )
    report = CalibrationReport(result, robot, method, is_requested=bool(requested))
    is_reliable = result.verdict != "unreliable"
    if args.output and is_reliable:
        write_parameter_file(args.output, report.output_parameters())
    if args.plot and is_reliable:
        plot_calibration(result, args.plot)
    if args.json:
        print_json(report.summary)
    else:
        report.print_text()
    print_warnings(report.summary["warnings"])
    return int(not is_reliable)


def _check_no_duplicates(paths: list[Path]) -> None:
    """Raise InputError if a log is named twice, also as a bag's folder and a file in it."""
    resolved = [Path(os.path.realpath(path)) for path in paths]
    resolved = [real.parent if real.name == "metadata.yaml" else real for real in resolved]
    for path, real in zip(paths, resolved, strict=True):
        is_in_named_bag = is_bag(real) and real.is_file() and real.parent in resolved
        if resolved.count(real) > 1 or is_in_named_bag:
            raise InputError(f"{path}: is named twice, which would make the intervals too narrow")


def _read_logs(
    path: Path, args: argparse.Namespace, robot: LoggedRobot, references: list[str]
) -> list[EncoderLog]:
    """Read a bag or a table as one log, or a table of end points as a log for each row."""
    if not is_end_point_table(path):
        extras = {"with_odom": robot.has_aided_odom}
        extras["with_scans"] = args.method == "fit" and not args.reference
        return [log_options.read_log(path, args, robot.parameters, references, **extras)]
    if args.side is None:
        raise InputError(f"{path}: end points need --side, the length of a side driven")
    ends, notes = read_end_points(path, args.columns), []
    if args.method == "umbmark" and not all(end.turn for end in ends):
        notes.append(f"{path}: UMBmark uses only the squares, not the straights")
        ends = [end for end in ends if end.turn] or ends
    geometry = WheelGeometry.from_parameters(robot.parameters)
    first, *others = (end_point_to_log(end, args.side, geometry) for end in ends)
    return [replace(first, warnings=notes), *others]
