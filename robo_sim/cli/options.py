"""The options that several subcommands share."""

import argparse
import functools
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import Parameters, Sources
from robo_sim.files.access import check_derived_outputs, check_outputs
from robo_sim.files.parameter_stack import read_sources
from robo_sim.simulation.controller_file import controller_path
from robo_sim.simulation.resolve import resolve, resolve_without_maps
from robo_sim.simulation.scenario import Scenario

HTML_SUFFIX = ".html"
_IMAGE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def number_in(low: float, high: float, unit: str = "") -> Callable[[str], Any]:
    """Make an argparse type for a number in a range: an integer if `low` is one."""
    rule = Rule(low, (), "", unit, low, high)

    def convert(text: str) -> Any:
        try:
            return rule.check("the value", text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def add_parameters(parser: argparse.ArgumentParser) -> None:
    """Add --robot, --params and --set."""
    parser.add_argument("--robot", metavar="NAME", help="a preset, such as turtlebot3_burger")
    add = functools.partial(parser.add_argument, action="append", default=[])
    files = "a ROS parameter file, laid over the defaults; repeatable, later wins"
    add("--params", type=Path, metavar="FILE", help=files)
    add("--set", metavar="NAME=VALUE", help="set one parameter, over the files; repeatable")


def add_route(parser: argparse.ArgumentParser) -> None:
    """Add --route and --columns, and also --map and --scenario."""
    parser.add_argument("--route", metavar="FILE", help="a route file, or a shipped route's name")
    parser.add_argument("--columns", metavar="C", help="the route's columns in order, as _,x,y")
    add_world(parser)


def add_world(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--map", metavar="FILE", help="a Nav2 map, a Gazebo world, a text maze or a shipped name"
    )
    parser.add_argument("--scenario", metavar="FILE", help="a scenario file, or a shipped name")


def add_controller(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--controller", metavar="FILE:FUNCTION", help="your own function(pose, goal, dt) steers"
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=number_in(1, 256), help="how many cores to use (all)")


def add_rate(parser: argparse.ArgumentParser) -> None:
    """Add --rate, a loop's nominal rate."""
    rate = number_in(1e-3, 1e7, "Hz")
    parser.add_argument("--rate", type=rate, required=True, metavar="HZ", help="nominal")


def add_output(parser: argparse.ArgumentParser, *, animated: Sequence[str] = ()) -> None:
    """Add --json and --plot. With `animated` file suffixes, --plot is repeatable, as `plots`."""
    suffixes = (*_IMAGE_SUFFIXES, *animated)

    def plot_path(name: str) -> Path:
        if Path(name).suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{name} must end in one of {', '.join(suffixes)}")
        return Path(name)

    parser.add_argument("--json", action="store_true", help="print one object, in SI units")
    help_text, repeatable = f"draw a figure: {' '.join(suffixes)}", dict[str, Any]()
    if animated:
        help_text += f" ({HTML_SUFFIX} is a replay to watch); repeatable"
        repeatable = {"action": "append", "dest": "plots", "default": []}
    parser.add_argument("--plot", type=plot_path, metavar="FILE", help=help_text, **repeatable)


def is_html(path: Path) -> bool:
    return path.suffix.lower() == HTML_SUFFIX


def load_parameters(args: argparse.Namespace, *last: Mapping[str, Any]) -> Parameters:
    """Resolve the first robot's parameters, for a command that simulates nothing."""
    return resolve_without_maps(load_sources(args, *last)).parameters


def load_scenario(args: argparse.Namespace, *last: Mapping[str, Any]) -> Scenario:
    return resolve(load_sources(args, *last))


def load_sources(args: argparse.Namespace, *last: Mapping[str, Any]) -> Sources:
    """Layer --params, --robot, --set, --scenario, --route, --map and `last`; later ones win."""
    return read_sources(args.params, [*given_values(args), *last])


def given_values(args: argparse.Namespace) -> list[dict[str, Any]]:
    """Return the layers of parameter values that the command line itself sets, in order."""
    layers = [{"robot": args.robot}] if args.robot else []
    for setting in args.set:
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set is {setting}, but must be NAME=VALUE")
        layers.append({name.removesuffix(":").strip(): value})
    if "scenario" in args:
        flags = {"map": args.map, "scenario_file": args.scenario}
        if "route" in args:
            flags |= {"route": args.route, "route_columns": args.columns}
        layers.append({name: value for name, value in flags.items() if value is not None})
    return layers


def check_files(
    args: argparse.Namespace, outputs: Iterable[Path | None] = (), inputs: Iterable[Path] = ()
) -> None:
    """Check before the work that --plot, --tum and `outputs` are writable and replace no input.

    Inputs are the files that have been read, and `inputs`, which are still to be.
    """
    if getattr(args, "controller", None):
        inputs = [*inputs, controller_path(args.controller)]
    plots = args.plots if "plots" in args else [args.plot]
    tum = getattr(args, "tum", ())
    check_outputs([*plots, *tum, *outputs], inputs)
    check_derived_outputs(tum)


def progress_bar(total: int | None, unit: str) -> Any:
    """Make a progress bar on standard error, shown only on a terminal and until the end."""
    from tqdm import tqdm  # which would slow the start of every command

    return tqdm(total=total, unit=unit, leave=False, disable=not sys.stderr.isatty())


def add_no_browser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def open_page(address: str, args: argparse.Namespace, stream: TextIO) -> None:
    """Print the live page's address; with a desktop and no --no-browser, also open it."""
    print(f"Watch at {address}", file=stream)
    # Without a desktop, a text browser would take over the terminal.
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    has_desktop = sys.platform != "linux" or any(map(os.environ.get, variables))
    if has_desktop and not args.no_browser:
        # In its own session, or the browser would write into our output and end with our Ctrl-C.
        command, null = [sys.executable, "-m", "webbrowser", address], subprocess.DEVNULL
        subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)
