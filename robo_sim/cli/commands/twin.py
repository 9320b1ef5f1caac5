"""Make a simulator of your robot from its URDF or xacro, controller file, Nav2 file and bags."""

import argparse
import re
from pathlib import Path

from robo_sim.cli import options as shared
from robo_sim.core.errors import InputError
from robo_sim.core.parameters import layered
from robo_sim.files.bags.encoder_log import Topics
from robo_sim.files.parameter_files import (
    read_parameter_file,
    with_preset,
    write_parameter_file,
)
from robo_sim.studies.twin.report import figures_of, print_twin
from robo_sim.studies.twin.stated import Layers
from robo_sim.studies.twin.twin import make_twin
from robo_sim.view.terminal import print_json, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The robot's files, the starting values and the output."""
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="in any order; also NAME:=VALUE, for xacro")
    add("--output", type=Path, metavar="FILE", help="write the twin as a parameter file")
    for name in Topics._fields:
        add(f"--{name}-topic", default="", metavar="TOPIC", help="in the bags, as for calibrate")
    shared.add_parameters(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    """Gather, fit, prove and report. The status is 1 if the bags give no twin to rely on."""
    below, above = _starting_values(options)
    arguments = [word for word in options.files if re.match(r"\w+:=", word)]
    paths = [Path(word) for word in options.files if word not in arguments]
    if arguments and not any(path.suffix.lower() in (".xacro", ".urdf", ".xml") for path in paths):
        raise InputError(
            f"{arguments[0]} is for a xacro file; set a parameter with --set NAME=VALUE"
        )
    shared.check_files(options, [options.output], paths)
    topics = Topics(*(getattr(options, f"{name}_topic") for name in Topics._fields))
    twin = make_twin(paths, below, above, topics, arguments)
    warnings = list(twin.warnings)
    if options.output and not twin.reason:
        write_parameter_file(options.output, twin.values, twin.sources)
    if options.plot and twin.proof:
        from robo_sim.studies.twin.figure import plot_twin

        plot_twin(twin.proof, options.plot)
    elif options.plot:
        warnings.append(f"{options.plot}: is not drawn, since that needs a drive under commands")
    defaults = f"still at their defaults: {', '.join(twin.defaults)}" if twin.defaults else ""
    if options.json:
        print_json(figures_of(twin, [*warnings, defaults] if defaults else warnings))
    else:
        print_twin(twin, defaults)
    print_warnings(warnings)
    return int(bool(twin.reason))


def _starting_values(options: argparse.Namespace) -> tuple[Layers, Layers]:
    """The preset and --params lie under what the files state, and --set over it."""
    files = [(str(path), read_parameter_file(path)) for path in options.params]
    given = layered(*shared.given_values(options))
    robot = layered(*(values for _, values in files), given).get("robot")
    shared.parameters_from(options)  # to refuse what any other command would
    for values in (given, *(values for _, values in files)):
        values.pop("robot", None)
    return [(f"the preset {robot}", with_preset({}, {"robot": robot})), *files], [("--set", given)]
