"""Gets parameters through rcl unharmed, so that the nodes read them as the command line does.

rcl refuses a list such as [0, 0, 1.57], and keeps an earlier 1 over a later 1.02 because their
types differ. So each value is passed as text, under a name that carries its place on the command
line. rcl still decides which sections apply to a node, and the node picks the latest value.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from robo_sim.core.errors import Warn
from robo_sim.core.parameters import RULES
from robo_sim.files.access import read_text
from robo_sim.files.parameter_files import files_in_order, read_ros_yaml, with_preset
from robo_sim.files.shipped import is_file_or_shipped
from robo_sim.files.yaml_tree import MAX_BYTES

_PLACE = "__place"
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
                argument = f"{name}{_PLACE}{place}:={value}"
        is_first &= flag not in ("--params-file", "-p", "--param")
        yield argument


def latest(given: Mapping[str, Any], warn: Warn) -> dict[str, Any]:
    """The values under their own names again. Later places win; the defaults have place 0."""
    layers: dict[int, dict[str, Any]] = {0: {}}
    for key, value in given.items():
        name, _, place = key.partition(_PLACE)
        layers.setdefault(int(place or 1), {})[name] = value
    # In a file, the name may be meant for someone else's node.
    if "robot" in given and not is_file_or_shipped("robot", str(given["robot"])):
        warn(f"robot is {layers[1].pop('robot')}, which is no preset or file, so it is ignored")
    return with_preset(*(layers[place] for place in sorted(layers)))


def _mark(node: yaml.Node, place: int, *, in_section: bool = False) -> None:
    for index, (key, value) in enumerate(node.value if isinstance(node, yaml.MappingNode) else []):
        if in_section and key.value in RULES:
            name = yaml.ScalarNode(_TEXT, f"{key.value}{_PLACE}{place}")
            node.value[index] = (name, yaml.ScalarNode(_TEXT, _text(value), style='"'))
        elif not in_section:
            _mark(value, place, in_section=key.value == "ros__parameters")


def _text(node: yaml.Node) -> str:
    if isinstance(node, yaml.ScalarNode):
        return str(node.value)
    if isinstance(node, yaml.SequenceNode):
        return f"[{', '.join(map(_text, node.value))}]"
    return "{...}"
