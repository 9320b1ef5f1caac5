"""Drive a straight by odometry, or a route, many times, and compare the drift with theory."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path

from robo_sim.cli import options
from robo_sim.cli.missions import mission_title, warnings_without_ros
from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES
from robo_sim.simulation.mission import read_routes
from robo_sim.studies.drift.experiment import Experiment
from robo_sim.studies.drift.report import print_report, summarize_study, write_end_poses
from robo_sim.studies.drift.study import MAX_RUNS, study_drift
from robo_sim.view.terminal import print_json, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--runs", type=options.number_in(1, MAX_RUNS), default=200, help="how many runs (200)")
    add(
        "--distance",
        type=options.number_in(0.001, 1e5, "m"),
        metavar="M",
        help="of the straight (3)",
    )
    add("--duty", type=options.number_in(0.001, 1.0), help="on the straight (0.5)")
    options.add_route(parser)
    options.add_parameters(parser)
    options.add_output(parser)
    add("--output", type=Path, metavar="FILE", help="write each run's end poses as CSV")
    options.add_controller(parser)
    options.add_jobs(parser)


def execute(args: argparse.Namespace) -> int:
    """Run and report the study. Status 1 if a scenario fails, or the baseline doesn't finish."""
    scenario = options.load_scenario(args)
    parameters = scenario.parameters
    RULES["seed"].check("the last run's seed", parameters.seed + args.runs - 1)
    straight = {name: value for name in ("distance", "duty") if (value := getattr(args, name))}
    on_route = bool(args.route or args.controller) or (
        not straight and bool(parameters.route or parameters.waypoints or scenario.files)
    )
    if on_route and straight:
        raise InputError(
            "--distance and --duty are for the straight, and can't go with --route or --controller"
        )
    if not scenario.is_judged:  # then a study gives no verdict
        scenario = replace(scenario, missing_models="")
    routes = read_routes(scenario) if on_route else {}
    experiment = Experiment(scenario, routes or None, controller=args.controller, **straight)
    options.check_files(args, [args.output])

    with options.progress_bar(args.runs, "run") as bar:
        study = study_drift(experiment, args.runs, args.jobs, bar.update)
    summary = summarize_study(study)
    summary["warnings"] += scenario.warnings
    summary["warnings"] += dict.fromkeys(warnings_without_ros(scenario, routes) if routes else ())
    if failed := study.failed if scenario.files else 0:
        summary["warnings"].append(
            f"{failed:,} of {args.runs:,} runs failed the scenario; 'robo_sim run' says why"
        )
    summary["worst"]["command"] = _rerun_command(args, on_route, summary["worst"]["seed"])
    what = mission_title(scenario, routes) if routes else f"{experiment.distance:g} m straight"
    seeds = f"seeds {summary['first_seed']} to {summary['last_seed']}"
    title = f"{what}, {args.runs:,} runs, {seeds}"

    if args.output:
        write_end_poses(args.output, study)
    if args.plot:
        from robo_sim.studies.drift.figure import plot_drift

        plot_drift(study, title, args.plot)
    if args.json:
        print_json(summary)
    else:
        print_report(study, summary, title)
    print_warnings(summary["warnings"])
    return int(bool(failed) if scenario.files else not study.finished)


def _rerun_command(args: argparse.Namespace, on_route: bool, seed: int) -> str:
    words = ["robo_sim", "run"] if on_route else ["robo_sim", "drift", "--runs", "1"]
    for flag in ("robot", "map", "scenario", "controller", "route", "columns", "distance", "duty"):
        if (value := getattr(args, flag)) is not None:
            words += [f"--{flag}", str(value)]
    for path in args.params:
        words += ["--params", str(path)]
    for setting in args.set:
        words += [] if setting.startswith("seed=") else ["--set", setting]
    return shlex.join([*words, "--set", f"seed={seed}"])
