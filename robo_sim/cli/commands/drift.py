"""Drive a straight by odometry, or a route, many times, and compare the drift with theory."""

import argparse
import math
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.cli import options as shared
from robo_sim.cli.missions import title_of, warnings_without_ros
from robo_sim.cli.options import progress_bar
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import wrap_angles
from robo_sim.core.parameters import RULES
from robo_sim.files.tables.table import write_csv
from robo_sim.simulation.mission import read_routes
from robo_sim.studies.drift.experiment import Experiment
from robo_sim.studies.drift.report import summarise
from robo_sim.studies.drift.study import MAX_RUNS, DriftStudy, study_drift
from robo_sim.view.terminal import format_cm, print_json, print_table, print_warnings

_ROWS = (  # key, name, factor to the shown unit, decimals
    ("odom_distance", "odometry distance (m)", 1.0, 4),
    ("true_distance", "true distance (m)", 1.0, 4),
    ("distance_ratio", "ratio", 1.0, 5),
    ("heading_mean", "heading error, mean (deg)", math.degrees(1.0), 3),
    ("heading_std", "heading error, std (deg)", math.degrees(1.0), 3),
    ("lateral_rms", "sideways error, rms (cm)", 100.0, 2),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The experiment, and how often to do it."""
    add = parser.add_argument
    add("--runs", type=shared.ranged(1, MAX_RUNS), default=200, help="how many runs (200)")
    add("--distance", type=shared.ranged(0.001, 1e5, "m"), metavar="M", help="of the straight (3)")
    add("--duty", type=shared.ranged(0.001, 1.0), help="on the straight (0.5)")
    shared.add_route(parser)
    shared.add_parameters(parser)
    shared.add_output(parser)
    add("--output", type=Path, metavar="FILE", help="write each run's end poses as CSV")
    shared.add_controller(parser)
    shared.add_jobs(parser)


def execute(options: argparse.Namespace) -> int:
    """Study, and report."""
    scenario = shared.scenario_from(options)
    parameters = scenario.parameters
    RULES["seed"].check("the last run's seed", parameters.seed + options.runs - 1)
    straight = {name: value for name in ("distance", "duty") if (value := getattr(options, name))}
    on_route = bool(options.route or options.controller) or (
        not straight and bool(parameters.route or parameters.waypoints or scenario.files)
    )
    if on_route and straight:
        raise InputError(
            "--distance and --duty are for the straight, and can't go with --route or --controller"
        )
    routes = read_routes(scenario) if on_route else {}
    experiment = Experiment(scenario, routes or None, controller=options.controller, **straight)
    shared.check_files(options, [options.output])

    with progress_bar(options.runs, "run") as bar:
        study = study_drift(experiment, options.runs, options.jobs, bar.update)
    figures = summarise(study)
    figures["warnings"] += scenario.warnings
    figures["warnings"] += dict.fromkeys(warnings_without_ros(scenario, routes) if routes else ())
    if failed := study.failed if scenario.files else 0:
        figures["warnings"].append(
            f"{failed:,} of {options.runs:,} runs failed the scenario; 'robo_sim run' says why"
        )
    figures["worst"]["command"] = _replay_command(options, on_route, figures["worst"]["seed"])
    what = title_of(scenario, routes) if routes else f"{experiment.distance:g} m straight"
    title = (
        f"{what}, {options.runs:,} runs, seeds {figures['first_seed']} to {figures['last_seed']}"
    )

    if options.output:
        _write_ends(options.output, study)
    if options.plot:
        from robo_sim.studies.drift.figure import plot_drift

        plot_drift(study, title, options.plot)
    if options.json:
        print_json(figures)
    else:
        _print(title, figures, is_even=not (study.collided or parameters.floor or scenario.events))
    print_warnings(figures["warnings"])
    return int(bool(failed) if scenario.files else not study.finished)


def _replay_command(options: argparse.Namespace, on_route: bool, seed: int) -> str:
    words = ["robo_sim", "run"] if on_route else ["robo_sim", "drift", "--runs", "1"]
    for flag in ("robot", "map", "scenario", "controller", "route", "columns", "distance", "duty"):
        if (value := getattr(options, flag)) is not None:
            words += [f"--{flag}", str(value)]
    for path in options.params:
        words += ["--params", str(path)]
    for setting in [
        *(item for item in options.set if not item.startswith("seed=")),
        f"seed={seed}",
    ]:
        words += ["--set", setting]
    return shlex.join(words)


def _write_ends(path: Path, study: DriftStudy) -> None:
    first_seed = study.experiment.parameters.seed
    columns: dict[str, Any] = {"seed": first_seed + np.arange(len(study.truth))}
    for name, ends in (("true", study.truth), ("odom", study.belief)):
        columns |= {f"{name}_x_m": ends[:, 0], f"{name}_y_m": ends[:, 1]}
        columns[f"{name}_yaw_rad"] = wrap_angles(ends[:, 2])
    write_csv(path, columns)


def _print(title: str, figures: dict[str, Any], *, is_even: bool) -> None:
    print(title)
    rows = [["", "measured", "std error", "theory"]]
    for key, name, factor, decimals in _ROWS:
        values = (figures[key], figures["standard_errors"][key], figures["theory"].get(key))
        texts = [
            "-" if v is None else f"{round(v * factor, decimals) + 0.0:.{decimals}f}"
            for v in values
        ]
        rows.append([name, *texts])
    print_table(rows, numbers_right=True)

    systematic, random, coverage = figures["systematic"], figures["random"], figures["coverage"]
    notes = [("theory", figures["theory"]["method"] or "none for these parameters")]
    if figures["runs"] > 1:
        for name, part, remedy in (
            (
                "systematic",
                systematic,
                "the mean; calibration removes it" if is_even else "the mean",
            ),
            ("random", random, "the deviation; calibration can't remove it"),
        ):
            ahead, lateral = format_cm(part["ahead"]), format_cm(part["lateral"])
            notes.append((name, f"{ahead} ahead, {lateral} to the left ({remedy})"))
    shares = ", ".join(f"{name} {share:.1%}" for name, share in coverage.items())
    worst = figures["worst"]
    notes += [
        ("coverage", f"{shares} (inside the odometry's own 95% bounds)"),
        ("worst run", f"seed {worst['seed']}, {format_cm(worst['end_error'])} off"),
        ("replay it", worst["command"]),
    ]
    print()
    print_table(notes)
