"""Make a simulator of your robot from its URDF or xacro, controller file, Nav2 file and bags."""

import argparse
import re
import textwrap
from pathlib import Path

from robo_sim.cli import log_options, options
from robo_sim.core.errors import InputError
from robo_sim.core.parameters import Sources, merge_layers
from robo_sim.files.bags.encoder_log import Topics
from robo_sim.files.parameter_files import read_parameter_file, write_parameter_file
from robo_sim.files.parameter_stack import merge_values
from robo_sim.studies.twin.sources import Layers, format_value
from robo_sim.studies.twin.twin import Twin, make_twin
from robo_sim.studies.twin.validation import plot_validation
from robo_sim.view.terminal import WIDTH, print_json, print_table, print_warnings

_MAX_LIST_WIDTH = 24  # characters in the table; the file has a footprint in full


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="in any order; also NAME:=VALUE, for xacro")
    add("--output", type=Path, metavar="FILE", help="write the twin as a parameter file")
    for name in Topics._fields:
        add(f"--{name}-topic", default="", metavar="TOPIC", help="in the bags, as for calibrate")
    options.add_parameters(parser)
    options.add_output(parser)


def execute(args: argparse.Namespace) -> int:
    """Build and report the twin. If it is unreliable, --output is skipped and the status is 1."""
    base, overrides = _starting_values(args)
    xacro_args = [word for word in args.files if re.match(r"\w+:=", word)]
    paths = [Path(word) for word in args.files if word not in xacro_args]
    if xacro_args and not any(path.suffix.lower() in (".xacro", ".urdf", ".xml") for path in paths):
        raise InputError(
            f"{xacro_args[0]} is for a xacro file; set a parameter with --set NAME=VALUE"
        )
    options.check_files(args, [args.output], paths)
    twin = make_twin(paths, base, overrides, log_options.bag_topics(args), xacro_args)
    warnings = list(twin.warnings)
    if args.output and not twin.failure:
        write_parameter_file(args.output, twin.values, twin.sources)
    if args.plot and twin.validation:
        plot_validation(twin.validation, args.plot)
    elif args.plot:
        warnings.append(f"{args.plot}: is not drawn, since that needs a drive under commands")
    defaults = f"still at their defaults: {', '.join(twin.defaults)}" if twin.defaults else ""
    if args.json:
        _print_json(twin, [*warnings, defaults] if defaults else warnings)
    else:
        _print_text(twin, defaults)
    print_warnings(warnings)
    return int(bool(twin.failure))


def _starting_values(args: argparse.Namespace) -> tuple[Layers, Layers]:
    """Return the layers that the files override (the preset, --params), and those of --set."""
    files = [(str(path), read_parameter_file(path)) for path in args.params]
    given = merge_layers(*options.given_values(args))
    robot = merge_layers(*(values for _, values in files), given).get("robot")
    options.load_parameters(args)  # rejects invalid values, as other commands do
    for values in (given, *(values for _, values in files)):
        values.pop("robot", None)
    preset = (f"the preset {robot}", merge_values(Sources(given=[{"robot": robot}])))
    return [preset, *files], [("--set", given)]


def _print_json(twin: Twin, warnings: list[str]) -> None:
    match = twin.validation and {
        when: {"speed_rms": errors.speed_rms, "turn_rate_rms": errors.turn_rate_rms}
        for when, errors in (("before", twin.validation.before), ("after", twin.validation.after))
    }
    verdict = {"verdict": "unreliable" if twin.failure else "use", "reason": twin.failure or None}
    values = {"parameters": twin.values, "sources": twin.sources}
    print_json({**verdict, **values, "match": match, "warnings": warnings})


def _print_text(twin: Twin, defaults: str) -> None:
    """Print the verdict, each value and its source, the defaults left, and the validation."""
    validation = twin.validation
    basis = (
        "the proof is below" if validation else "no drive under commands has checked these values"
    )
    print(f"unreliable: {twin.failure}. No file is written." if twin.failure else f"use: {basis}.")
    rows = [["", "value", "source"]]
    for name, value in twin.values.items():
        text = format_value(value)
        if isinstance(value, tuple):
            text = textwrap.shorten(text, _MAX_LIST_WIDTH, placeholder=" ...")
        rows.append([name, text, twin.sources[name]])
    print_table(rows)
    if defaults:
        print(f"\n{textwrap.fill(defaults.capitalize(), WIDTH)}.")
    if validation:
        print("\nThe simulator against the real robot, on commands that were left out of the fit:")
        rows = [["", "speed (mm/s rms)", "turn rate (deg/s rms)", "worst heading (deg)"]]
        rows += [
            ["before", *validation.before.formatted()],
            ["the twin", *validation.after.formatted()],
        ]
        print_table(rows, numbers_right=True)
