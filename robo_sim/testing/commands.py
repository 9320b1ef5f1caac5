"""What starts a user's node on the bench's time."""

import inspect
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import CONTROLLER, RULES
from robo_sim.nodes.support.arguments import LAUNCH_ARGUMENTS
from robo_sim.simulation.scenario import Scenario

# Each node has a clock topic under its own name, so that their timers fire in turn.
CLOCK_TOPIC = re.compile(r"(?P<node>.*)/_clock/run(?P<run>\d+)(/pid(?P<pid>\d+))?")
OUR_CONTROLLER = CONTROLLER[0]

_LAUNCH_FILE = re.compile(r"[._]launch\.(py|xml|yaml)$")
_HOST = [sys.executable, "-m", "robo_sim.testing.host"]
_RUN_OUR_CONTROLLER = f"import robo_sim.nodes.main as nodes; exit(nodes.{OUR_CONTROLLER}())"


def command_for(node: type | str | os.PathLike[str] | Sequence[Any]) -> list[str]:
    """The words for a class, a Python file or a command."""
    if isinstance(node, type):
        if "<locals>" in node.__qualname__:
            raise InputError(
                f"{node.__name__} runs in a process of its own, so define it outside any function"
            )
        return [*_HOST, "class", inspect.getfile(node), node.__module__, node.__qualname__]
    if isinstance(node, str | os.PathLike):
        try:
            words = [str(node)] if os.path.isfile(node) else shlex.split(str(node))
        except ValueError as error:
            raise InputError(f"{node} is no file, and no command either: {error}") from None
    else:
        words = [str(word) for word in node]
    if not words:
        raise InputError("the command is empty")
    if os.path.isdir(words[0]) and not shutil.which(words[0]):
        raise InputError(f"{words[0]} is a folder: name the node's file in it")
    if _LAUNCH_FILE.search(words[0]):
        return ["ros2", "launch", *words]
    is_program = shutil.which(words[0]) and not _lacks_interpreter(words[0])
    return script_command(*words) if is_script(words[0]) and not is_program else words


def is_class(words: Sequence[str]) -> bool:
    """Whether these words start a class, and so can take the host's GATE."""
    return list(words[: len(_HOST) + 1]) == [*_HOST, "class"]


def source_of(words: Sequence[str]) -> str:
    """The Python file of a class or a script; otherwise empty."""
    return words[len(_HOST) + 1] if list(words[: len(_HOST)]) == _HOST else ""


def is_script(name: str) -> bool:
    """Whether this names a Python file that is no launch file."""
    return name.lower().endswith(".py") and not _LAUNCH_FILE.search(name)


def script_command(file: str, *arguments: str) -> list[str]:
    """For a Python file, whatever its permissions and its first line."""
    return [*_HOST, "script", file, *arguments]


def _lacks_interpreter(program: str) -> bool:
    with open(shutil.which(program) or program, "rb") as file:
        return file.read(2) != b"#!"


def is_launch(words: Sequence[str]) -> bool:
    """Whether this is `ros2 launch`."""
    return "launch" in words[1:2]


def on_the_bench(
    words: Sequence[str], number: int, scenario: Scenario, folder: Path, remaps: Sequence[str] = ()
) -> list[str]:
    """With simulated time and clock topics of its own. Our controller gets its parameters too."""
    added = ["--ros-args", "-p", "use_sim_time:=true"]
    added += [word for rule in remaps for word in ("-r", rule)]
    added += ["-r", f"/clock:=~/_clock/run{number}"]
    if is_launch(words):
        # launch gives --ros-args to each node, and to no other program. $$ is its process id.
        for_nodes = f'set -- "$@" {shlex.join(added)}/pid$$'
        prefix = f'case " $* " in *" --ros-args "*) {for_nodes};; esac; exec "$@"'
        return [*words[:2], "--launch-prefix", shlex.join(["sh", "-c", prefix, "sh"]), *words[2:],
                "use_sim_time:=true"]  # fmt: skip
    for name in ([OUR_CONTROLLER], ["ros2", "run", "robo_sim", OUR_CONTROLLER]):
        if [os.path.basename(words[0]), *words[1 : len(name)]] == name:
            _write_controller_parameters(file := folder / f"controller{number}.yaml", scenario)
            first = ["--ros-args", "--params-file", str(file), "--"]
            words = [sys.executable, "-c", _RUN_OUR_CONTROLLER, *first, *words[len(name) :]]
    return [*words, *added]


def _write_controller_parameters(path: Path, scenario: Scenario) -> None:
    names = [name for name, rule in RULES.items() if OUR_CONTROLLER in rule.nodes]
    if len(scenario.robots) > 1:  # the controller puts its robot's name into these by itself
        names = [name for name in names if name not in ("frame_prefix", "timing_log")]
    sections = {}
    for robot, parameters in scenario.robots.items():
        values = {name: getattr(parameters, name) for name in names}
        texts = {k: str(list(v) if isinstance(v, tuple) else v) for k, v in values.items()}
        heading = f"/{robot}/**" if scenario.namespace_of(robot) else "/**"
        # As launch arguments, which lie over a scenario as the test's own values do.
        sections[heading] = {"ros__parameters": {LAUNCH_ARGUMENTS: True, **texts}}
    if len(scenario.robots) > 1:  # so that it can say that it needs a namespace
        sections["/**"] = {"ros__parameters": {"scenario_file": scenario.parameters.scenario_file}}
    path.write_text(yaml.safe_dump(sections), encoding="utf-8")
