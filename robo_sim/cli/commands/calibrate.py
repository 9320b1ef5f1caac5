"""Find both wheel radii and the track from a bag or log: by a pose, scans, TF or a gyro."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from robo_sim.cli import log_options
from robo_sim.cli import options as shared
from robo_sim.cli.options import progress_bar
from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.files.bags.reader import is_bag
from robo_sim.files.logs.encoder_log import Log
from robo_sim.files.logs.end_points import holds_end_points, read_end_points
from robo_sim.files.parameter_files import write_parameter_file
from robo_sim.studies.calibration.calibration import METHODS, calibrate
from robo_sim.studies.calibration.kinds import REFERENCES
from robo_sim.studies.calibration.report import Report
from robo_sim.studies.calibration.tape import taped_log
from robo_sim.view.terminal import print_json, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The runs, the method and the output."""
    add = parser.add_argument
    add("logs", type=Path, nargs="+", metavar="LOG", help="bags, tables, or tables of end points")
    add("--reference", choices=REFERENCES, help="what to hold the wheels against (the best)")
    add(
        "--method", choices=METHODS, default="fit", help="of motions (fit), whole paths, or UMBmark"
    )
    add("--side", type=shared.ranged(0.01, 50.0, "m"), metavar="M", help="of the squares driven")
    add("--output", type=Path, metavar="FILE", help="write the result as a parameter file")
    log_options.add_arguments(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    """Calibrate, and report. The status is 1 if the data can't tell."""
    if options.method == "umbmark" and options.side is None:
        raise InputError("--method umbmark needs --side, the length of the square's side")
    _refuse_repeats(options.logs)
    references, robot = _references(options), log_options.robot_of(options.logs, options)
    shared.check_files(options, [options.output], options.logs)

    def read(wanted: list[str]) -> list[Log]:
        return [log for path in options.logs for log in _read(path, options, robot, wanted)]

    with progress_bar(None, "scan") as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        result = calibrate(
            read,
            robot.parameters,
            references,
            method=options.method,
            side=options.side,
            on_progress=show,
        )
    report = Report(result, robot, options.method, was_asked=bool(_asked(options)))
    is_reliable = result.verdict != "unreliable"
    if options.output and is_reliable:
        write_parameter_file(options.output, report.stored())
    if options.plot and is_reliable:
        from robo_sim.studies.calibration.figure import plot_calibration

        plot_calibration(result, options.plot)
    if options.json:
        print_json(report.figures)
    else:
        report.show()
    print_warnings(report.figures["warnings"])
    return int(not is_reliable)


def _refuse_repeats(paths: list[Path]) -> None:
    """A bag's folder stands for the files in it."""
    places = [Path(os.path.realpath(path)) for path in paths]
    places = [place.parent if place.name == "metadata.yaml" else place for place in places]
    for path, place in zip(paths, places, strict=True):
        if places.count(place) > 1 or (
            is_bag(place) and place.is_file() and place.parent in places
        ):
            raise InputError(f"{path}: is named twice, which would make the intervals too narrow")


def _asked(options: argparse.Namespace) -> str | None:
    named = {"pose": options.truth_topic, "scan": options.scan_topic, "gyro": options.imu_topic}
    return options.reference or next((name for name, topic in named.items() if topic), None)


def _references(options: argparse.Namespace) -> list[str]:
    """Those that the options and the method allow."""
    asked = _asked(options)
    if options.method != "fit" or any(map(holds_end_points, options.logs)):
        if asked not in (None, "pose"):
            raise InputError(
                "whole paths, UMBmark and end points take no other reference than a pose"
            )
        return ["pose"]
    return [asked] if asked else list(REFERENCES)


def _read(
    path: Path, options: argparse.Namespace, robot: log_options.LoggedRobot, references: list[str]
) -> list[Log]:
    """Each end point is a log of its own."""
    if not holds_end_points(path):
        extras = {"with_odom": robot.has_aided_odom}
        extras["with_scans"] = options.method == "fit" and not options.reference
        return [log_options.read_log(path, options, robot.parameters, references, **extras)]
    if options.side is None:
        raise InputError(f"{path}: end points need --side, the length of a side driven")
    ends, notes = read_end_points(path, options.columns), []
    if options.method == "umbmark" and not all(end.turn for end in ends):
        notes.append(f"{path}: UMBmark uses only the squares, not the straights")
        ends = [end for end in ends if end.turn] or ends
    first, *others = (
        taped_log(end, options.side, WheelGeometry.of(robot.parameters)) for end in ends
    )
    return [replace(first, notes=notes), *others]
