"""Drive missions for each value of a parameter, or of two, and compare them."""

import argparse
import contextlib
import itertools
import math
from collections.abc import Iterator

import numpy as np

from robo_sim.cli import options as shared
from robo_sim.cli.missions import title_of, warnings_without_ros
from robo_sim.cli.options import progress_bar
from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES
from robo_sim.simulation.mission import Mission, read_routes
from robo_sim.simulation.result import MissionResult
from robo_sim.studies.sweep.report import print_sweep
from robo_sim.studies.sweep.sweep import Figures, averaged, drive_all, faults_of, ranking, ranks
from robo_sim.view.terminal import print_json, print_warnings

MAX_VALUES, MAX_DRAWN, MAX_MISSIONS = 1000, 24, 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The parameter and its values."""
    add = parser.add_argument
    add("name", metavar="NAME", help="any parameter, or robot")
    add("values", nargs="+", metavar="VALUE", help="its values")
    add("--by", nargs="+", default=[], metavar=("NAME", "VALUE"), help="a second one, for a grid")
    add(
        "--seeds",
        type=shared.ranged(1, MAX_MISSIONS),
        metavar="N",
        help="average and rank by N seeds",
    )
    shared.add_route(parser)
    shared.add_parameters(parser)
    shared.add_controller(parser)
    shared.add_jobs(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    """Check every value first, then drive. The status is 1 if any mission failed."""
    cells, seeds = _cells(options), options.seeds or 1
    scenarios = [shared.scenario_from(options, cell) for cell in cells]
    settings = [Mission(scenario, read_routes(scenario)) for scenario in scenarios]
    for scenario in scenarios:
        RULES["seed"].check("the last seed", scenario.parameters.seed + seeds - 1)
    shared.check_files(options)

    side_by_side = bool(options.plot) and not (options.by or options.seeds)
    missions = drive_all(
        settings, seeds, options.controller, options.jobs, keep_results=side_by_side
    )
    results, faults, drawn = [], [], {}
    with contextlib.closing(missions), progress_bar(len(cells) * seeds, "mission") as bar:
        for cell, scenario in zip(cells, scenarios, strict=True):
            runs = []
            for figures, result in itertools.islice(missions, seeds):
                runs.append(figures)
                bar.update()
                if result:
                    drawn[f"{options.name} = {cell[options.name]}"] = result
            values = [getattr(scenario.parameters, name, text) for name, text in cell.items()]
            named = dict(zip(("value", "by_value"), values, strict=False))
            results.append(named | (averaged(runs) if options.seeds else runs[0]))
            faults.append([faults_of(run) for run in runs])

    order = ranking(results)
    ranked = ranks(np.array(faults, dtype=float), order)
    if options.plot:
        _plot(options, title_of(scenarios[0], settings[0].routes), results, ranked, drawn)
    if options.json:
        names = {"name": options.name, "by": options.by[0] if options.by else None}
        print_json({**names, "results": results, "ranking": order, "ranks": ranked})
    else:
        print_sweep(cells, results, ranked, of_scenario=any(item.is_judged for item in scenarios))
    print_warnings(dict.fromkeys(_warnings(options, settings, results)))
    return int(any(item["failed"] for item in results))


def _cells(options: argparse.Namespace) -> list[dict[str, str]]:
    """Each combination of values, by name."""
    axes = {options.name: options.values}
    if options.by:
        if len(options.by) < 2 or options.by[0] == options.name:
            raise InputError("--by needs another parameter's name, and then its values")
        axes[options.by[0]] = options.by[1:]
    count = math.prod(map(len, axes.values()))
    most = MAX_DRAWN if options.plot and not (options.by or options.seeds) else MAX_VALUES
    if count > most:
        raise InputError(f"{count} values are past the limit of {most}")
    if count * (options.seeds or 1) > MAX_MISSIONS:
        raise InputError(
            f"{count} values times --seeds is past the limit of {MAX_MISSIONS:,} missions"
        )
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _plot(
    options: argparse.Namespace,
    what: str,
    results: list[Figures],
    ranked: list[int] | None,
    drawn: dict[str, MissionResult],
) -> None:
    from robo_sim.studies.sweep import figure as sweep

    names = [options.name, *options.by[:1]]
    title = f"The effect of {' and '.join(names)}"
    title += "" if {"route", "waypoints"} & set(names) else f" on {what}"
    title += f", over {options.seeds} seeds" if options.seeds else ""
    if options.by:
        sweep.plot_grid(
            results,
            ranked,
            (options.name, options.values),
            (options.by[0], options.by[1:]),
            title,
            options.plot,
        )
    elif options.seeds:
        sweep.plot_means(results, options.name, options.values, title, options.plot)
    else:
        sweep.plot_side_by_side(drawn, title, options.plot)


def _warnings(
    options: argparse.Namespace,
    settings: list[Mission],
    results: list[Figures],
) -> Iterator[str]:
    for mission in settings:
        yield from mission.scenario.warnings
        yield from warnings_without_ros(mission.scenario, mission.routes)
    if any(
        m.scenario.files and r["failed"] and not r["unmet"]
        for m, r in zip(settings, results, strict=True)
    ):
        yield "a run failed with nothing unmet; 'robo_sim run' with the same values says why"
    if len(set(options.values)) > 1 and len({str(item | {"value": 0}) for item in results}) == 1:
        yield f"these values of {options.name} make no difference to a mission without ROS"
