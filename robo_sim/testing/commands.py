"""Builds the command lines that start a user's node on the bench's simulated time."""

import inspect
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import CONTROLLER, RULES
from robo_sim.nodes.support.arguments import LAUNCH_ARGUMENTS
from robo_sim.simulation.scenario import Scenario

NodeSpec = type | str | os.PathLike[str] | Sequence[Any]  # a Node class, a file or a command

# Each node has a clock topic under its own name, so that their timers fire in turn.
CLOCK_TOPIC = re.compile(r"(?P<node>.*)/_clock/run(?P<run>\d+)(/pid(?P<pid>\d+))?")
BUILTIN_CONTROLLER = CONTROLLER[0]

_LAUNCH_FILE = re.compile(r"[._]launch\.(py|xml|yaml)$")
_HOST = [sys.executable, "-m", "robo_sim.testing.host"]
_RUN_CONTROLLER = f"import robo_sim.nodes.main as nodes; exit(nodes.{BUILTIN_CONTROLLER}())"


class Command(NamedTuple):
    """How to start one process."""

    argv: list[str]
    title: str  # as the user gave it, for messages
    is_class: bool = False

    @property
    def is_launch(self) -> bool:
        return "launch" in self.argv[1:2]


def parse_command(node: NodeSpec) -> Command:
    """Return the command that starts a Node class, a Python or launch file, or a command line."""
    if isinstance(node, type):
        if "<locals>" in node.__qualname__:
            raise InputError(
                f"{node.__name__} runs in a process of its own, so define it outside any function"
            )
        file = inspect.getfile(node)
        argv = [*_HOST, "class", file, node.__module__, node.__qualname__]
        return Command(argv, node.__name__, is_class=True)
    if isinstance(node, str | os.PathLike):
        title = str(node)
        try:
            argv = [title] if os.path.isfile(node) else shlex.split(title)
        except ValueError as error:
            raise InputError(f"{node} is no file, and no command either: {error}") from None
    else:
        argv = [str(argument) for argument in node]
        title = shlex.join(argv)
    if not argv:
        raise InputError("the command is empty")
    program = shutil.which(argv[0])
    if os.path.isdir(argv[0]) and not program:
        raise InputError(f"{argv[0]} is a folder: name the node's file in it")
    if _LAUNCH_FILE.search(argv[0]):
        return Command(["ros2", "launch", *argv], title)
    if is_script(argv[0]) and not (program and Path(program).read_bytes().startswith(b"#!")):
        return script_command(argv, title)
    return Command(argv, title)


def is_script(name: str) -> bool:
    """Whether this names a Python file other than a launch file."""
    return name.lower().endswith(".py") and not _LAUNCH_FILE.search(name)


def script_command(argv: list[str], title: str) -> Command:
    """Return the command that runs a Python file, whatever its permissions and its shebang."""
    return Command([*_HOST, "script", *argv], title)


def add_ros_arguments(
    command: Command, index: int, scenario: Scenario, folder: Path, remaps: Sequence[str]
) -> list[str]:
    """Return the argv of the `index`th process, with use_sim_time and its private clock topics.

    The built-in controller also gets the scenario's parameters, through a file in `folder`.
    """
    argv, added = command.argv, ["--ros-args", "-p", "use_sim_time:=true"]
    for rule in (*remaps, f"/clock:=~/_clock/run{index}"):
        added += ["-r", rule]
    if command.is_launch:
        # launch gives --ros-args to each node, and to no other program. $$ is its process id.
        for_nodes = f'set -- "$@" {shlex.join(added)}/pid$$'
        script = f'case " $* " in *" --ros-args "*) {for_nodes};; esac; exec "$@"'
        prefix = shlex.join(["sh", "-c", script, "sh"])
        return [*argv[:2], "--launch-prefix", prefix, *argv[2:], "use_sim_time:=true"]
    for name in ([BUILTIN_CONTROLLER], ["ros2", "run", "robo_sim", BUILTIN_CONTROLLER]):
        if [os.path.basename(argv[0]), *argv[1 : len(name)]] == name:
            _write_controller_parameters(file := folder / f"controller{index}.yaml", scenario)
            first = ["--ros-args", "--params-file", str(file), "--"]
            argv = [sys.executable, "-c", _RUN_CONTROLLER, *first, *argv[len(name) :]]
    return [*argv, *added]


def _write_controller_parameters(path: Path, scenario: Scenario) -> None:
    names = [name for name, rule in RULES.items() if BUILTIN_CONTROLLER in rule.nodes]
    if len(scenario.robots) > 1:  # the controller puts its robot's name into these by itself
        names = [name for name in names if name not in ("frame_prefix", "timing_log")]
    sections = {}
    for robot, parameters in scenario.robots.items():
        values = {name: getattr(parameters, name) for name in names}
        texts = {k: str(list(v) if isinstance(v, tuple) else v) for k, v in values.items()}
        heading = f"/{robot}/**" if scenario.namespace_of(robot) else "/**"
        # As launch arguments, which override a scenario as the test's own values do.
        sections[heading] = {"ros__parameters": {LAUNCH_ARGUMENTS: True, **texts}}
    if len(scenario.robots) > 1:  # so that the controller can report a missing namespace
        sections["/**"] = {"ros__parameters": {"scenario_file": scenario.parameters.scenario_file}}
    path.write_text(yaml.safe_dump(sections), encoding="utf-8")
