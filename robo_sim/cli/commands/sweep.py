"""Drive missions for each value of a parameter, or of two, and compare them."""

import argparse
import contextlib
import itertools
import math
from collections.abc import Iterator

import numpy as np

from robo_sim.cli import options
from robo_sim.cli.missions import mission_title, warnings_without_ros
from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES
from robo_sim.simulation.mission import Mission, read_routes
from robo_sim.studies import sweep
from robo_sim.view.terminal import print_json, print_warnings

MAX_VALUES, MAX_SIDE_BY_SIDE, MAX_MISSIONS = 1000, 24, 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, options.number_in(1, MAX_MISSIONS)
    add("name", metavar="NAME", help="any parameter, or robot")
    add("values", nargs="+", metavar="VALUE", help="its values")
    add("--by", nargs="+", default=[], metavar=("NAME", "VALUE"), help="a second one, for a grid")
    add("--seeds", type=count, metavar="N", help="average and rank by N seeds")
    options.add_route(parser)
    options.add_parameters(parser)
    options.add_controller(parser)
    options.add_jobs(parser)
    options.add_output(parser)


def execute(args: argparse.Namespace) -> int:
    """Validate all values, run the sweep, and print its ranking. Status 1 if a mission failed."""
    seeds = args.seeds or 1
    side_by_side = bool(args.plot) and not (args.by or args.seeds)
    grid = _parse_parameter_grid(args, MAX_SIDE_BY_SIDE if side_by_side else MAX_VALUES)
    settings = [dict(zip(grid, texts, strict=True)) for texts in itertools.product(*grid.values())]
    scenarios = [options.load_scenario(args, setting) for setting in settings]
    missions = [Mission(scenario, read_routes(scenario)) for scenario in scenarios]
    for scenario in scenarios:
        scenario.require_judgeable(has_ros=False)
        RULES["seed"].check("the last seed", scenario.parameters.seed + seeds - 1)
    options.check_files(args)

    outcomes = sweep.run_sweep(missions, seeds, args.controller, args.jobs, keep=side_by_side)
    results, costs, plotted = [], [], {}
    with (
        contextlib.closing(outcomes),
        options.progress_bar(len(settings) * seeds, "mission") as bar,
    ):
        for setting, scenario in zip(settings, scenarios, strict=True):
            runs = []
            for metrics, result in itertools.islice(outcomes, seeds):
                runs.append(metrics)
                bar.update()
                if result:
                    plotted[f"{args.name} = {setting[args.name]}"] = result
            values = [getattr(scenario.parameters, name, text) for name, text in setting.items()]
            named = dict(zip(("value", "by_value"), values, strict=False))
            results.append(named | (sweep.average(runs) if args.seeds else runs[0]))
            costs.append([sweep.costs(run) for run in runs])
    order = sorted(range(len(results)), key=lambda index: sweep.costs(results[index]))
    ranks = sweep.significant_ranks(np.array(costs, dtype=float), order)

    title = f"The effect of {' and '.join(grid)}"
    if not {"route", "waypoints"} & set(grid):
        title += f" on {mission_title(scenarios[0], missions[0].routes)}"
    title += f", over {seeds} seeds" if args.seeds else ""
    if side_by_side:
        sweep.plot_side_by_side(plotted, title, args.plot)
    elif args.plot and args.by:
        sweep.plot_heat_maps(results, ranks, grid, title, args.plot)
    elif args.plot:
        sweep.plot_means(results, grid, title, args.plot)
    if args.json:
        names = {"name": args.name, "by": args.by[0] if args.by else None}
        print_json({**names, "results": results, "ranking": order, "ranks": ranks})
    else:
        sweep.print_sweep(settings, results, ranks, is_judged=any(s.is_judged for s in scenarios))
    print_warnings(dict.fromkeys(_sweep_warnings(args, missions, results)))
    return int(any(item["failed"] for item in results))


def _parse_parameter_grid(args: argparse.Namespace, limit: int) -> sweep.Grid:
    grid = {args.name: args.values}
    if args.by:
        if len(args.by) < 2 or args.by[0] == args.name:
            raise InputError("--by needs another parameter's name, and then its values")
        grid[args.by[0]] = args.by[1:]
    if (count := math.prod(map(len, grid.values()))) > limit:
        raise InputError(f"{count} values are past the limit of {limit}")
    if count * (args.seeds or 1) > MAX_MISSIONS:
        raise InputError(
            f"{count} values times --seeds is past the limit of {MAX_MISSIONS:,} missions"
        )
    return grid


def _sweep_warnings(
    args: argparse.Namespace, missions: list[Mission], results: list[sweep.Metrics]
) -> Iterator[str]:
    for mission in missions:
        yield from warnings_without_ros(mission.scenario, mission.routes)
    for mission, result in zip(missions, results, strict=True):
        yield from result["warnings"]
        if mission.scenario.files and result["failed"] and not result["unmet"]:
            yield "a run failed with nothing unmet; 'robo_sim run' with the same values says why"
    if len(set(args.values)) > 1 and len({str(item | {"value": 0}) for item in results}) == 1:
        yield f"these values of {args.name} make no difference to a mission without ROS"
