"""Make a simulator of your robot from its URDF or xacro, controller file, Nav2 file and bags."""

import argparse
import re
from pathlib import Path

from robo_sim.cli import options as shared
from robo_sim.core.errors import InputError
from robo_sim.core.parameters import Sources, layered
from robo_sim.files.bags.encoder_log import Topics
from robo_sim.files.parameter_files import read_parameter_file, write_parameter_file
from robo_sim.files.parameter_stack import merge_values
from robo_sim.studies.twin.report import plot_proof, print_twin, twin_to_json
from robo_sim.studies.twin.sources import Layers
from robo_sim.studies.twin.twin import make_twin
from robo_sim.view.terminal import print_json, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options: the robot's files, the starting values and the output."""
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="in any order; also NAME:=VALUE, for xacro")
    add("--output", type=Path, metavar="FILE", help="write the twin as a parameter file")
    for name in Topics._fields:
        add(f"--{name}-topic", default="", metavar="TOPIC", help="in the bags, as for calibrate")
    shared.add_parameters(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    """Build, write and report the twin. Returns exit status 1 if it is unreliable."""
    base, overrides = _starting_values(options)
    xacro_args = [word for word in options.files if re.match(r"\w+:=", word)]
    paths = [Path(word) for word in options.files if word not in xacro_args]
    if xacro_args and not any(path.suffix.lower() in (".xacro", ".urdf", ".xml") for path in paths):
        raise InputError(
            f"{xacro_args[0]} is for a xacro file; set a parameter with --set NAME=VALUE"
        )
    shared.check_files(options, [options.output], paths)
    topics = Topics(*(getattr(options, f"{name}_topic") for name in Topics._fields))
    twin = make_twin(paths, base, overrides, topics, xacro_args)
    warnings = list(twin.warnings)
    if options.output and not twin.failure:
        write_parameter_file(options.output, twin.values, twin.sources)
    if options.plot and twin.proof:
        plot_proof(twin.proof, options.plot)
    elif options.plot:
        warnings.append(f"{options.plot}: is not drawn, since that needs a drive under commands")
    defaults = f"still at their defaults: {', '.join(twin.defaults)}" if twin.defaults else ""
    if options.json:
        print_json(twin_to_json(twin, [*warnings, defaults] if defaults else warnings))
    else:
        print_twin(twin, defaults)
    print_warnings(warnings)
    return int(bool(twin.failure))


def _starting_values(options: argparse.Namespace) -> tuple[Layers, Layers]:
    """Return the layers that the files override (the preset, --params), and those of --set."""
    files = [(str(path), read_parameter_file(path)) for path in options.params]
    given = layered(*shared.given_values(options))
    robot = layered(*(values for _, values in files), given).get("robot")
    shared.parameters_from(options)  # rejects invalid values, as other commands do
    for values in (given, *(values for _, values in files)):
        values.pop("robot", None)
    return [(f"the preset {robot}", merge_values(Sources(given=[{"robot": robot}]))), *files], [
        ("--set", given)
    ]
