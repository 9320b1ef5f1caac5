"""Drive one mission for each value of a parameter, and compare them."""

import argparse
import math

from robo_sim.cli import options as shared
from robo_sim.cli.report import print_json, print_table, print_warnings
from robo_sim.core.errors import InputError
from robo_sim.core.timing.schedule import rounded_to_steps, steps_per_reading
from robo_sim.files.maps import scene_files
from robo_sim.files.routes.route import route_of
from robo_sim.studies.mission.mission import check_length, run_mission
from robo_sim.studies.mission.result import summary

MAX_VALUES, MAX_DRAWN = 1000, 24
_HEADINGS = (
    "reached", "time (s)", "cross-track (cm)", "overshoot (deg)", "weaving", "end error (cm)",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The parameter and its values."""
    parser.add_argument("name", metavar="NAME", help="any parameter")
    parser.add_argument("values", nargs="+", metavar="VALUE", help="its values")
    shared.add_route(parser)
    shared.add_parameters(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    """Check every value first, then drive. The status is 1 if any mission missed a waypoint."""
    name, most = options.name, MAX_DRAWN if options.plot else MAX_VALUES
    if len(options.values) > most:
        raise InputError(f"{len(options.values)} values are past the limit of {most}")
    settings = [shared.parameters_from(options, {name: v}) for v in options.values]
    routes = [route_of(parameters) for parameters in settings]
    for parameters, route in zip(settings, routes, strict=True):
        steps_per_reading(parameters, "control_rate")
        check_length(route.waypoints * parameters.laps, parameters)
    shared.check_files(
        options,
        [],
        [
            *(route.path for route in routes),
            *(file for item in settings for file in scene_files(item)),
        ],
    )

    figures, drawn = [], {}
    for text, parameters, route in zip(options.values, settings, routes, strict=True):
        result = run_mission(route.waypoints, parameters)
        figures.append({"value": getattr(parameters, name, text), **summary(result)})
        if options.plot:
            drawn[f"{name} = {text}"] = result
    if options.plot:
        from robo_sim.plots.mission import plot_sweep

        where = "" if name in ("route", "waypoints") else f" on {routes[0].title}"
        plot_sweep(drawn, f"The effect of {name}{where}", options.plot)

    if options.json:
        print_json({"name": name, "results": figures})
    else:
        rows = [
            (
                text,
                f"{item['reached']} of {item['total']}",
                f"{item['duration']:.1f}",
                f"{item['cross_track_max'] * 100:.2f}",
                f"{math.degrees(item['overshoot']):.1f}",
                str(item["weaving"]),
                f"{item['end_error'] * 100:.1f}",
            )
            for text, item in zip(options.values, figures, strict=True)
        ]
        print_table([(name, *_HEADINGS), *rows], numbers_right=True)
    warnings = [note for route in routes for note in route.notes]
    warnings += [note for parameters in settings for note in rounded_to_steps(parameters)]
    if len(set(options.values)) > 1 and len({str(item | {"value": 0}) for item in figures}) == 1:
        warnings.append(f"these values of {name} make no difference to a mission without ROS")
    print_warnings(dict.fromkeys(warnings))
    return int(any(item["reached"] < item["total"] for item in figures))
