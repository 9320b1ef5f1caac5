"""Splits a node's command line into the sources of its parameters and what is left for rcl.

rcl can't be left to read the parameters: it refuses a list such as [0, 0, 1.57], keeps an earlier 1
over a later 1.02 because their types differ, and doesn't say which values came from a file, which a
scenario overrides.
"""

import contextlib
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES, Parameters, Sources, Values, describe_unknown_parameter
from robo_sim.files.parameter_files import defaults_file, read_node_section, select_parameters

# A key that marks a parameter file as holding launch arguments, which override a scenario.
LAUNCH_ARGUMENTS = "_launch_arguments"

_ROS_PARAMETERS = ("start_type_description_service", "qos_overrides")
_KNOWN = {*RULES, "robot"}


class NodeArguments(NamedTuple):
    """A node's parsed command line."""

    for_rcl: list[str]
    sources: Sources
    namespace: str
    warnings: list[str]

    def choose_robot(self, robots: Mapping[str, Parameters]) -> Parameters:
        """Return the parameters of the only robot, or of the one that the namespace names."""
        first, name = next(iter(robots)), self.namespace.rpartition("/")[2]
        if len(robots) > 1 and name not in robots:
            raise InputError(
                f"the scenario has several robots, so this node needs one's name as its "
                f"namespace, as in -r __ns:=/{first}"
            )
        return robots[name if len(robots) > 1 else first]


def parse_arguments(executable: str, words: Sequence[str]) -> NodeArguments:
    """Read the --params-file and -p options that apply to this executable's node."""
    options = list(itertools.pairwise(words))
    remaps = [value for flag, value in options if flag in ("-r", "--remap")]
    name = _find_remap(remaps, executable, "__node|__name") or executable
    namespace = _find_remap(remaps, name, "__ns")
    for_rcl, warnings = [*words[:1]], list[str]()
    defaults: Values = {}
    layers: list[tuple[Values, bool]] = []  # each with whether it was given, and not in a file
    for flag, word in options:
        for_rcl.append(word)
        if flag == "--params-file":
            del for_rcl[-2:]
            values = read_node_section(Path(word), f"{namespace}/{name}", warnings.append)
            is_given = bool(values.pop(LAUNCH_ARGUMENTS, False))
            for key in values.keys() & _ROS_PARAMETERS[:1]:
                for_rcl += ["-p", f"{key}:={values[key]}"]
        elif flag in ("-p", "--param") and (values := _parse_assignment(word, name)):
            is_given = True
            if values.keys() <= _KNOWN:
                del for_rcl[-2:]
        else:
            continue
        unknown = (key for key in values if key not in _KNOWN)
        warnings += [
            describe_unknown_parameter(key)
            for key in unknown
            if not key.startswith(_ROS_PARAMETERS)
        ]
        if not (layers or defaults) and Path(word).resolve() == defaults_file().resolve():
            defaults = select_parameters(values, executable)
        else:
            layers.append((select_parameters(values, executable), is_given))
    # Without a scenario the order on the command line decides alone, as ROS has it.
    has_scenario = any(item.get("scenario_file") for item in (defaults, *(v for v, _ in layers)))
    files = [values for values, is_given in layers if not (is_given and has_scenario)]
    given = [values for values, is_given in layers if is_given and has_scenario]
    return NodeArguments(
        for_rcl, Sources(defaults, files, given), namespace, [*dict.fromkeys(warnings)]
    )


def _find_remap(remaps: Sequence[str], node: str, keys: str) -> str:
    """Return the value of the first rule [NODE:]KEY:=VALUE that applies to this node."""
    matches = (re.fullmatch(rf"(?:{re.escape(node)}:)?(?:{keys}):=(.*)", rule) for rule in remaps)
    return next((match[1] for match in matches if match), "")


def _parse_assignment(word: str, node: str) -> dict[str, Any]:
    """Read [NODE:]NAME:=VALUE. The result is empty if that is for another node, or has no value."""
    name, _, text = word.partition(":=")
    target, _, name = name.rpartition(":")
    value: Any = text
    with contextlib.suppress(yaml.YAMLError):
        value = yaml.load(text, yaml.BaseLoader)  # all text: the parameter's rule converts it
    return {name: value} if text and target in ("", node) else {}
