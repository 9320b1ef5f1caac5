"""The options that several subcommands share."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import Parameters, Sources
from robo_sim.files.access import check_derived_outputs, check_outputs
from robo_sim.files.parameter_stack import read_sources
from robo_sim.simulation.controller_file import controller_path
from robo_sim.simulation.resolve import resolve, resolve_without_maps
from robo_sim.simulation.scenario import Scenario

PAGE = ".html"
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def ranged(low: float, high: float, unit: str = "") -> Callable[[str], Any]:
    """An argparse type for a number in a range: a whole one if `low` is an int."""
    rule = Rule(low, (), "", unit, low, high)

    def convert(text: str) -> Any:
        try:
            return rule.check("the value", text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def add_parameters(parser: argparse.ArgumentParser) -> None:
    """--robot, --params and --set."""
    parser.add_argument("--robot", metavar="NAME", help="a preset, such as turtlebot3_burger")
    parser.add_argument(
        "--params", action="append", default=[], type=Path, metavar="FILE",
        help="a ROS parameter file, laid over the defaults; repeatable, later wins",
    )  # fmt: skip
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE",
        help="set one parameter, over the files; repeatable",
    )  # fmt: skip


def add_route(parser: argparse.ArgumentParser) -> None:
    """--route, its --columns, and the --map and the --scenario that it runs through."""
    parser.add_argument("--route", metavar="FILE", help="a route file, or a shipped route's name")
    parser.add_argument("--columns", metavar="C", help="the route's columns in order, as _,x,y")
    add_world(parser)


def add_world(parser: argparse.ArgumentParser) -> None:
    """--map and --scenario."""
    parser.add_argument(
        "--map", metavar="FILE", help="a Nav2 map, a Gazebo world, a text maze or a shipped name"
    )
    parser.add_argument("--scenario", metavar="FILE", help="a scenario file, or a shipped name")


def add_controller(parser: argparse.ArgumentParser) -> None:
    """--controller."""
    parser.add_argument(
        "--controller", metavar="FILE:FUNCTION", help="your own function(pose, goal, dt) steers"
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    """--jobs."""
    parser.add_argument("--jobs", type=ranged(1, 256), help="how many cores to use (all)")


def add_output(parser: argparse.ArgumentParser, *, moving: Sequence[str] = ()) -> None:
    """--json and --plot. A command with `moving` kinds of file takes several, as `plots`."""
    endings = (*_PICTURES, *moving)

    def picture(name: str) -> Path:
        if Path(name).suffix.lower() not in endings:
            raise argparse.ArgumentTypeError(f"{name} must end in one of {', '.join(endings)}")
        return Path(name)

    parser.add_argument("--json", action="store_true", help="print one object, in SI units")
    meaning, several = f"draw a figure: {' '.join(endings)}", dict[str, Any]()
    if moving:
        meaning += f" ({PAGE} is a replay to watch); repeatable"
        several = {"action": "append", "dest": "plots", "default": []}
    parser.add_argument("--plot", type=picture, metavar="FILE", help=meaning, **several)


def is_page(path: Path) -> bool:
    """Whether this --plot asks for a replay."""
    return path.suffix.lower() == PAGE


def parameters_from(options: argparse.Namespace, *last: Mapping[str, Any]) -> Parameters:
    """Resolve the first robot's parameters, for a command that simulates nothing."""
    return resolve_without_maps(sources_from(options, *last)).parameters


def scenario_from(options: argparse.Namespace, *last: Mapping[str, Any]) -> Scenario:
    """Resolve the scenario that the options describe."""
    return resolve(sources_from(options, *last))


def sources_from(options: argparse.Namespace, *last: Mapping[str, Any]) -> Sources:
    """Stack --params, and then as given --robot, --set, --scenario, --route, --map and `last`."""
    return read_sources(options.params, [*given_values(options), *last])


def given_values(options: argparse.Namespace) -> list[dict[str, Any]]:
    """Those on the command line itself, in order."""
    layers = [{"robot": options.robot}] if options.robot else []
    for setting in options.set:
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set is {setting}, but must be NAME=VALUE")
        layers.append({name.removesuffix(":").strip(): value})
    if "scenario" in options:
        flags = {"map": options.map, "scenario_file": options.scenario}
        if "route" in options:
            flags |= {"route": options.route, "route_columns": options.columns}
        layers.append({name: value for name, value in flags.items() if value is not None})
    return layers


def check_files(
    options: argparse.Namespace, outputs: Iterable[Path | None] = (), inputs: Iterable[Path] = ()
) -> None:
    """Before the work: --plot, --tum and `outputs` can be written, and replace no input.

    Inputs are the files that have been read, and `inputs`, which are still to be.
    """
    if getattr(options, "controller", None):
        inputs = [*inputs, controller_path(options.controller)]
    plots, tum = (
        options.plots if "plots" in options else [options.plot],
        vars(options).get("tum", ()),
    )
    check_outputs([*plots, *tum, *outputs], inputs)
    check_derived_outputs(tum)


def progress_bar(total: int | None, unit: str) -> "tqdm[Any]":
    """On standard error, if that is a terminal. It is wiped when the work ends."""
    return tqdm(total=total, unit=unit, leave=False, disable=not sys.stderr.isatty())


def add_no_browser(parser: argparse.ArgumentParser) -> None:
    """--no-browser."""
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def open_page(address: str, options: argparse.Namespace, stream: TextIO) -> None:
    """Without a desktop no browser is tried, since a text browser would take over the terminal."""
    print(f"Watch at {address}", file=stream)
    has_desktop = sys.platform != "linux" or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
    if has_desktop and not options.no_browser:
        # Apart from us, or the browser would write into our output, and end with our Ctrl-C.
        words, nowhere = [sys.executable, "-m", "webbrowser", address], subprocess.DEVNULL
        subprocess.Popen(
            words, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
        )
