"""Gets parameters through rcl unharmed, so that the nodes read them as the command line does.

rcl refuses a list such as [0, 0, 1.57], and keeps an earlier 1 over a later 1.02 because their
types differ. So each value is passed as text, under a name that carries its place on the command
line. rcl still decides which sections apply to a node, and the node picks the latest value.
The name also says whether it came from a parameter file, since a scenario lies over those alone.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from robo_sim.core.errors import Warn
from robo_sim.core.parameters import RULES
from robo_sim.files.access import is_file_or_shipped, read_text
from robo_sim.files.parameter_files import files_in_order, read_ros_yaml
from robo_sim.files.yaml_tree import MAX_BYTES

_PLACE, _GIVEN = "__place", "given"
ARGUMENTS = "_launch_arguments"  # a key in the file in which launch passes them on
Layers = list[dict[str, Any]]
_TEXT = "tag:yaml.org,2002:str"


def with_places(arguments: Sequence[str], folder: Path) -> Iterator[str]:
    """The arguments for rcl. Changed copies of the parameter files go into `folder`."""
    is_first = True
    for place, (flag, argument) in enumerate(zip(["", *arguments], arguments, strict=False), 1):
        if flag == "--params-file":
            path = Path(argument)
            read_ros_yaml(path)  # says what is wrong better than rcl does
            are_defaults = is_first and path.resolve() == files_in_order("", [])[0].resolve()
            documents = list(yaml.compose_all(read_text(path, MAX_BYTES), Loader=yaml.SafeLoader))
            for document in documents:
                _mark(document, 0 if are_defaults else place)
            copy = folder / f"{place}-{path.name}"
            copy.write_text(yaml.serialize_all(documents), encoding="utf-8")
            argument = str(copy)
        elif flag in ("-p", "--param"):
            name, _, value = argument.partition(":=")
            if name.rpartition(":")[2] in (*RULES, "robot") and value:
                value = f"'{value}'" if re.fullmatch(r"\[[^']*]", value) else value
                argument = f"{name}{_PLACE}{place}{_GIVEN}:={value}"
        is_first &= flag not in ("--params-file", "-p", "--param")
        yield argument


def layers_in(given: Mapping[str, Any], warn: Warn) -> tuple[Layers, Layers]:
    """The values under their own names again, in order: those under a scenario, and those over."""
    layers: dict[int, dict[str, Any]] = {0: {}}  # the defaults have place 0
    over_scenario = set()
    for key, value in given.items():
        name, _, place = key.partition(_PLACE)
        number = int(place.removesuffix(_GIVEN) or 1)
        layers.setdefault(number, {})[name] = value
        if place.endswith(_GIVEN):
            over_scenario.add(number)
    # In a file, the name may be meant for someone else's node.
    if "robot" in given and not is_file_or_shipped("robot", str(given["robot"])):
        warn(f"robot is {layers[1].pop('robot')}, which is no preset or file, so it is ignored")
    if not any(layer.get("scenario_file") for layer in layers.values()):
        over_scenario.clear()  # so that the order on the command line decides, as ROS has it
    below = [layers[place] for place in sorted(layers.keys() - over_scenario)]
    return below, [layers[place] for place in sorted(over_scenario)]


def _mark(node: yaml.Node, place: int) -> None:
    for key, value in node.value if isinstance(node, yaml.MappingNode) else []:
        if key.value != "ros__parameters":
            _mark(value, place)
        elif isinstance(value, yaml.MappingNode):
            _mark_section(value, place)


def _mark_section(section: yaml.MappingNode, place: int) -> None:
    pairs = [(key, value) for key, value in section.value if key.value != ARGUMENTS]
    are_arguments, section.value = len(pairs) < len(section.value), pairs
    suffix = f"{_PLACE}{place}{_GIVEN if are_arguments else ''}"
    for index, (key, value) in enumerate(pairs):
        if key.value in RULES or (are_arguments and key.value == "robot"):
            name = yaml.ScalarNode(_TEXT, f"{key.value}{suffix}")
            pairs[index] = (name, yaml.ScalarNode(_TEXT, _text(value), style='"'))


def _text(node: yaml.Node) -> str:
    if isinstance(node, yaml.ScalarNode):
        return str(node.value)
    if isinstance(node, yaml.SequenceNode):
        return f"[{', '.join(map(_text, node.value))}]"
    return "{...}"
