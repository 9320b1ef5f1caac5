"""Find both wheel radii and the track, from logs with ground truth or from measured end points."""

import argparse
import math
import os
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.cli import log_options
from robo_sim.cli import options as shared
from robo_sim.cli.report import print_json, print_table, print_warnings
from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.files.logs.end_points import holds_end_points, read_end_points
from robo_sim.files.parameter_files import write_parameter_file
from robo_sim.studies.calibration.calibration import Calibration, calibrate
from robo_sim.studies.calibration.stretches import Factors, Stretch, stretch_to, stretches_of

_VALUES = ("left_wheel_radius", "right_wheel_radius", "wheel_separation")  # in Factors' order
_NOTICEABLE = math.radians(0.1)  # scatter in heading after one metre


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The runs, the method and the output."""
    add = parser.add_argument
    add("logs", type=Path, nargs="+", metavar="LOG", help="tables, bags, or tables of end points")
    add(
        "--method",
        choices=("fit", "umbmark"),
        default="fit",
        help="least squares (fit), or UMBmark",
    )
    add("--side", type=shared.ranged(0.01, 50.0, "m"), metavar="M", help="of the squares driven")
    add("--output", type=Path, metavar="FILE", help="write the result as a parameter file")
    log_options.add_arguments(parser)


def execute(options: argparse.Namespace) -> int:
    """Calibrate, and report."""
    parameters = shared.parameters_from(options)
    by_umbmark = options.method == "umbmark"
    if by_umbmark and options.side is None:
        raise InputError("--method umbmark needs --side, the length of the square's side")
    shared.check_files(options, [options.output], options.logs)
    runs, warnings = _read_runs(options, parameters)
    result = calibrate(runs, parameters, options.side if by_umbmark else None)
    figures = {"method": options.method, **_figures(result, parameters)}
    figures["warnings"] = warnings + result.warnings

    if options.output:
        values = {**figures["multipliers"], "wheel_variance": figures["wheel_variance"]}
        write_parameter_file(
            options.output, {key: RULES[key].check(key, values[key]) for key in values}
        )
    if options.plot:
        from robo_sim.plots.logs import plot_calibration

        plot_calibration(result, runs, options.plot)
    if options.json:
        print_json(figures)
    else:
        _print(figures, parameters, "segments" if result.segmented else "runs")
    print_warnings(figures["warnings"])
    return 0


def _read_runs(
    options: argparse.Namespace, parameters: Parameters
) -> tuple[list[Stretch], list[str]]:
    runs, warnings = [], []
    if len({os.path.realpath(path) for path in options.logs}) < len(options.logs):
        raise InputError("a log is named twice, which would make the intervals too narrow")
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
                log_options.read_log(path, options, parameters), parameters
            )
            runs += stretches
            warnings += notes
    return runs, warnings


def _figures(result: Calibration, parameters: Parameters) -> dict[str, Any]:
    figures: dict[str, Any] = {"intervals": {}, "multipliers": {}}
    for name, before, factor, margin in zip(
        _VALUES,
        np.abs(WheelGeometry.of(parameters)).tolist(),
        result.factors,
        result.margins,
        strict=True,
    ):
        figures[name] = before * factor
        interval = (
            None if margin is None else [before * (factor - margin), before * (factor + margin)]
        )
        figures["intervals"][name] = interval
        multiplier = f"{name}_multiplier"
        figures["multipliers"][multiplier] = round(getattr(parameters, multiplier) * factor, 8)
    figures["wheel_variance"] = float(f"{result.wheel_variance:.3g}")
    figures["held_out"] = None
    if result.held_out:
        figures["held_out"] = {
            "count": len(result.held_out),
            "before": statistics.fmean(
                result.stretches[i].end_error(Factors()) for i in result.held_out
            ),
            "after": statistics.fmean(result.held_out.values()),
        }
    return figures


def _print(figures: dict[str, Any], parameters: Parameters, pieces: str) -> None:
    rows = [("", "before (mm)", "after (mm)", "95% interval")]
    for name, before in zip(_VALUES, np.abs(WheelGeometry.of(parameters)).tolist(), strict=True):
        interval = figures["intervals"][name]
        margin = f"+/- {(interval[1] - interval[0]) * 500:.3f}" if interval else "-"
        rows.append((name, f"{before * 1e3:.3f}", f"{figures[name] * 1e3:.3f}", margin))
    print_table(rows, numbers_right=True)

    print()
    if held_out := figures["held_out"]:
        print(
            f"Mean end error of {held_out['count']} {pieces}, each left out of the fit: "
            f"{held_out['before'] * 1e3:.1f} mm before, {held_out['after'] * 1e3:.1f} mm after."
        )
    scatter = math.sqrt(2.0 * figures["wheel_variance"]) / figures["wheel_separation"]
    print(f"wheel_variance: {figures['wheel_variance']:.3g} m^2/m.", end=" ")
    if scatter > _NOTICEABLE:
        print(
            "Calibration removes the mean error, but this scatter stays:\n"
            f"{math.degrees(scatter):.2f} deg of heading after 1 m, growing with the root of the "
            "distance. A gyro reduces it."
        )
    else:
        print("Hardly any scatter is left.")
    print("\nFor odometry_node, and under the same names for diff_drive_controller:")
    for name, value in figures["multipliers"].items():
        print(f"  {name}: {value:.6f}")
