"""Find both wheel radii and the track from a bag or log: by a pose, scans, TF or a gyro."""

import argparse
import itertools
import math
import os
import shlex
import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.cli import log_options
from robo_sim.cli import options as shared
from robo_sim.cli.progress import progress_bar
from robo_sim.cli.report import print_json, print_table, print_warnings
from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.files.logs.end_points import holds_end_points, read_end_points
from robo_sim.files.logs.log import Scan
from robo_sim.files.robots.parameter_files import write_parameter_file
from robo_sim.studies.calibration.calibration import calibrate
from robo_sim.studies.calibration.ends.calibration import calibrate_by_ends
from robo_sim.studies.calibration.ends.stretches import stretch_to, stretches_of
from robo_sim.studies.calibration.outcome import Calibration, amcl_alphas, twist_variances
from robo_sim.studies.calibration.references.samples import REFERENCES, offered

_VALUES = ("left_wheel_radius", "right_wheel_radius", "wheel_separation")  # in Factors' order
_NOTICEABLE = math.radians(0.1)  # scatter in heading after one metre
_SOME_SLIP = 1e-6  # m^2/m
_VERDICTS = {
    "use": "the new values do better than yours on data that was left out of the fit",
    "keep": "your values do as well as the fit's on data that was left out of it",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The runs, the method and the output."""
    add = parser.add_argument
    add("logs", type=Path, nargs="+", metavar="LOG", help="bags, tables, or tables of end points")
    add(
        "--reference",
        choices=REFERENCES,
        help="what to hold the wheels against (the best there is)",
    )
    add(
        "--method",
        choices=("fit", "umbmark"),
        default="fit",
        help="least squares (fit), or UMBmark",
    )
    add("--side", type=shared.ranged(0.01, 50.0, "m"), metavar="M", help="of the squares driven")
    add("--output", type=Path, metavar="FILE", help="write the result as a parameter file")
    log_options.add_arguments(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    """Calibrate, and report. The status is 1 if the data can't tell."""
    parameters = shared.parameters_from(options)
    if options.method == "umbmark" and options.side is None:
        raise InputError("--method umbmark needs --side, the length of the square's side")
    if len({os.path.realpath(path) for path in options.logs}) < len(options.logs):
        raise InputError("a log is named twice, which would make the intervals too narrow")
    shared.check_files(options, [options.output], options.logs)
    if options.method == "umbmark" or any(map(holds_end_points, options.logs)):
        result, why, scan = _by_ends(options, parameters), "", None
    else:
        result, why, scan = _by_motions(options, parameters)
    figures = {"method": options.method, **_figures(result, parameters)}

    reliable = result.verdict != "unreliable"
    if options.output and reliable:
        values = {**figures["multipliers"], "wheel_variance": _safe_variance(result, parameters)}
        write_parameter_file(
            options.output, {key: RULES[key].check(key, values[key]) for key in values}
        )
    if options.plot and reliable:
        from robo_sim.plots.logs import plot_calibration

        plot_calibration(result, options.plot)
    if options.json:
        print_json(figures)
    else:
        print(f"{result.verdict}: {result.reason or _VERDICTS[result.verdict]}.")
        if why:
            print(f"Reference: {result.reference}, {why}.")
        if reliable:
            _print_values(figures, result, parameters)
            _print_settings(figures, result, parameters, scan)
    print_warnings(figures["warnings"])
    return int(not reliable)


def _by_motions(
    options: argparse.Namespace, parameters: Parameters
) -> tuple[Calibration, str, Scan | None]:
    """Also why that reference was taken, and a scan if there is one."""
    named = {"pose": options.truth_topic, "scan": options.scan_topic, "gyro": options.imu_topic}
    asked = options.reference or next((name for name, topic in named.items() if topic), None)
    wanted = [asked] if asked else list(REFERENCES)
    logs = []
    for path in options.logs:
        logs.append(log_options.read_log(path, options, parameters, wanted))
        wanted = [name for name in wanted if name in offered(logs[-1])][:1]
        if not wanted:
            raise InputError(
                f"{path}: has no ground truth or other reference to calibrate against"
                f"{f' of the kind {asked}' if asked else ''}: it needs the columns x and y, or "
                f"gyro; or in a bag ground_truth (or --truth-topic), scans, TF's map -> odom, or "
                f"an IMU"
            )
    (reference,) = wanted
    better = list(itertools.takewhile(reference.__ne__, REFERENCES))
    lacking = f" without {' or '.join(better)}" if better else ""
    why = f"the best there is{lacking}: {REFERENCES[reference]}"
    with progress_bar(None, "pair") as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        result = calibrate(logs, parameters, reference, show)
    return result, "as asked" if asked else why, next(iter(logs[0].scans), None)


def _by_ends(options: argparse.Namespace, parameters: Parameters) -> Calibration:
    if options.reference not in (None, "pose") or options.scan_topic:
        raise InputError("UMBmark and end points take no other reference than a pose")
    runs, warnings = [], []
    for path in options.logs:
        if holds_end_points(path):
            if options.side is None:
                raise InputError(f"{path}: end points need --side, the length of a side driven")
            ends = read_end_points(path, options.columns)
            if options.method == "umbmark" and not all(end.turn for end in ends):
                warnings.append(f"{path}: UMBmark uses only the squares, not the straights")
                ends = [end for end in ends if end.turn] or ends
            runs += [stretch_to(end, options.side, parameters) for end in ends]
        else:
            stretches, notes = stretches_of(
                log_options.read_log(path, options, parameters, ["pose"]), parameters
            )
            runs += stretches
            warnings += notes
    result = calibrate_by_ends(
        runs, parameters, options.side if options.method == "umbmark" else None
    )
    return replace(result, warnings=warnings + result.warnings)


def _figures(result: Calibration, parameters: Parameters) -> dict[str, Any]:
    figures: dict[str, Any] = {
        "verdict": result.verdict,
        "reference": result.reference,
        "intervals": {},
        "multipliers": {},
    }
    sizes = np.abs(WheelGeometry.of(parameters)).tolist()
    for name, before, factor, margin in zip(
        _VALUES, sizes, result.factors, result.margins, strict=True
    ):
        figures[name] = before * factor
        figures["intervals"][name] = (
            None if margin is None else [before * (factor - margin), before * (factor + margin)]
        )
        multiplier, advised = f"{name}_multiplier", factor if result.verdict == "use" else 1.0
        figures["multipliers"][multiplier] = round(getattr(parameters, multiplier) * advised, 8)
    held_out = None
    if result.held_out:
        before, after = map(statistics.fmean, zip(*result.held_out, strict=True))
        held_out = {"count": len(result.held_out), "before": before, "after": after}
    reliable = result.verdict != "unreliable"
    return figures | {
        "wheel_variance": float(f"{result.wheel_variance:.3g}") if reliable else None,
        "held_out": held_out,
        "reference_pose": result.mount,
        "reference_lag": result.lag,
        "amcl": amcl_alphas(result, figures["wheel_separation"]) if reliable else None,
        "twist_covariance_diagonal": twist_variances(result, parameters) if reliable else None,
        "warnings": result.warnings,
        "reason": result.reason or None,
    }


def _safe_variance(result: Calibration, parameters: Parameters) -> float:
    """Slip that couldn't be seen is not absent: the user's value is lowered only on evidence."""
    unseen = min(result.hidden_variance, parameters.wheel_variance)
    return float(f"{max(result.wheel_variance, unseen):.3g}")


def _print_values(figures: dict[str, Any], result: Calibration, parameters: Parameters) -> None:
    rows = [("", "before (mm)", "after (mm)", "95% interval")]
    for name, before in zip(_VALUES, np.abs(WheelGeometry.of(parameters)), strict=True):
        interval = figures["intervals"][name]
        margin = f"+/- {(interval[1] - interval[0]) * 500:.3f}" if interval else "-"
        rows.append((name, f"{before * 1e3:.3f}", f"{figures[name] * 1e3:.3f}", margin))
    print()
    print_table(rows, numbers_right=True)
    print()
    if result.mount and result.lag is not None:
        x, y, yaw = result.mount
        turned = "" if yaw is None else f", turned {round(math.degrees(yaw), 2) + 0.0:.2f} deg"
        x, y, lag = (round(1e3 * value, 1) + 0.0 for value in (x, y, result.lag))
        print(
            f"The reference sits at x {x:.1f} mm, y {y:.1f} mm{turned}, and lags by {lag:.0f} ms."
        )
    if held_out := figures["held_out"]:
        factor, unit = (math.degrees(1.0), "deg") if result.reference == "gyro" else (1e3, "mm")
        print(
            f"Mean end error in {held_out['count']} {result.pieces}, each left out of the fit: "
            f"{held_out['before'] * factor:.1f} {unit} before, {held_out['after'] * factor:.1f} "
            f"{unit} after."
        )
    scatter = math.sqrt(2.0 * figures["wheel_variance"]) / figures["wheel_separation"]
    print(f"wheel_variance: {figures['wheel_variance']:.3g} m^2/m.", end=" ")
    if (safe := _safe_variance(result, parameters)) > max(2.0 * result.wheel_variance, _SOME_SLIP):
        print(f"The reference's noise could hide more, so --output writes {safe:.3g}.")
    elif scatter > _NOTICEABLE:
        print(
            "Calibration removes the mean error, but this scatter stays:\n"
            f"{math.degrees(scatter):.2f} deg of heading after 1 m, growing with the root of the "
            "distance. A gyro reduces it."
        )
    else:
        print("Hardly any scatter is left.")


def _print_settings(
    figures: dict[str, Any], result: Calibration, parameters: Parameters, scan: Scan | None
) -> None:
    print("\nFor odometry_node, and under the same names for diff_drive_controller:")
    for name, value in figures["multipliers"].items():
        print(f"  {name}: {value:.6f}")
    print("For robot_localization, which takes its variances from diff_drive_controller's odom:")
    print(
        f"  twist_covariance_diagonal: "
        f"[{', '.join(map(_as_double, figures['twist_covariance_diagonal']))}]"
    )
    print("For AMCL, once the odometry has these multipliers:")
    for name, value in figures["amcl"].items():
        print(f"  {name}: {_as_double(value)}")
    if scan and result.reference == "scan" and result.mount and result.margins[2] is not None:
        x, y, yaw = (f"{round(value or 0.0, 4) + 0.0:.4f}" for value in result.mount)
        frames = [
            "--frame-id",
            parameters.frame_prefix + parameters.base_frame_id,
            "--child-frame-id",
            scan.frame or parameters.scan_frame_id,
        ]
        roll = " --roll 3.1416" if scan.upside_down else ""
        print("The lidar's transform; add its height as --z:")
        print(
            f"  ros2 run tf2_ros static_transform_publisher --x {x} --y {y} --yaw {yaw}{roll}"
            f" \\\n    {shlex.join(frames)}"
        )


def _as_double(value: float) -> str:
    """ROS and YAML take 1e-05 for text, and 0 for an integer."""
    return np.format_float_positional(value, trim="0")
