"""ROS 2 parameter files, read as the nodes would get them, and written for calibrations."""

import difflib
import functools
import math
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from robo_sim.core.control.progress import MAX_WAYPOINTS
from robo_sim.core.errors import InputError, Warn, one_line
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import ALL, RULES, Values, describe_unknown_parameter
from robo_sim.files.access import atomic_write, config_folder, is_file_or_shipped, read_text
from robo_sim.files.robots.other_nodes import find_controllers, flatten_parameters, is_nav2_config
from robo_sim.files.yaml_tree import MAX_BYTES, parse_yaml

SECTION = "ros__parameters"
_KEYS = {**RULES, "robot": Rule("", ALL, "A preset.")}
_COMMON_NAMES = {"use_sim_time", "enable_stamped_cmd_vel"}  # other packages set these under /** too


class OtherFormatError(InputError):
    """The file describes a robot, but not by robo_sim's parameters."""

    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(
            f"{path}: is {kind}, not a parameter file of robo_sim; make one from it with: "
            f"robo_sim twin {shlex.quote(str(path))} --output robot.yaml"
        )


def defaults_file() -> Path:
    return config_folder() / "params.yaml"


def read_defaults() -> Values:
    """Return the values that have been edited in the shipped params.yaml."""
    return _parse_defaults(read_text(path := defaults_file(), MAX_BYTES), path)


@functools.lru_cache(maxsize=1)
def _parse_defaults(text: str, path: Path) -> Values:
    """Parse params.yaml, and return the values that differ from the table's defaults."""
    values = extract_parameters(path, parse_ros_yaml(text, path))
    return {key: value for key, value in values.items() if value != _KEYS[key].default}


def read_ros_yaml(path: Path) -> dict[Any, Any]:
    """Read YAML as ROS does: blocks of one name merge, and of two values the last wins."""
    return parse_ros_yaml(read_text(path, MAX_BYTES), path)


def is_xml(text: str) -> bool:
    """Whether the text starts as a URDF or a xacro file does."""
    return bool(re.match(r"\s*<(\?xml|!|robot[\s>])", text))


def parse_ros_yaml(text: str, path: Path) -> dict[Any, Any]:
    """Parse the text of a ROS parameter file. `path` is for error messages."""
    if is_xml(text):
        raise OtherFormatError(path, "a robot's description in XML")
    tree = parse_yaml(text, path, MAX_WAYPOINTS, may_repeat=True)
    if not isinstance(tree, dict):
        raise InputError(f"{path}: not a parameter file: expected '/**:' and '{SECTION}:'")
    return tree


def read_parameter_file(path: Path) -> dict[str, Any]:
    """Read and check the values that a file gives robo_sim's nodes, skipping other nodes'."""
    return extract_parameters(path, read_ros_yaml(path))


def extract_parameters(path: Path, tree: dict[Any, Any]) -> dict[str, Any]:
    """Return a parsed file's checked values for our nodes; raise if it is of another format."""
    try:
        return _collect_values(path, tree)
    except InputError:
        flat = flatten_parameters(tree)
        controllers = find_controllers(flat)
        for key in flat:
            node, _, name = key.rpartition(".")
            is_ours = _matching_nodes(node.rpartition(".")[2]) and node not in controllers
            if is_ours and name in _KEYS.keys() - _COMMON_NAMES:
                raise
        if controllers or is_nav2_config(flat):
            kind = "a drive controller's file" if controllers else "Nav2's parameter file"
            raise OtherFormatError(path, kind) from None
        raise


def _collect_values(path: Path, tree: dict[Any, Any]) -> dict[str, Any]:
    """Collect the values of our nodes' sections, and refuse misspelt or conflicting ones."""
    sections = list(iter_sections(path, tree)) or [("/**", tree)]
    ours = [(node, section) for node, section in sections if _matching_nodes(node)]
    if not ours:
        raise InputError(f"{path}: has no section for /** or for one of {', '.join(ALL)}")

    for selector, section in sections:
        name = selector.rpartition("/")[2]
        meant = difflib.get_close_matches(name, ALL, n=1, cutoff=0.7)
        if meant and not _matching_nodes(selector) and section and section.keys() <= _KEYS.keys():
            raise InputError(f"{path}: there is no node {name}; did you mean {meant[0]}?")

    by_node: dict[str, dict[str, Any]] = {}
    for selector, section in ours:
        for name, text in section.items():
            try:
                if name not in _KEYS:
                    raise InputError(describe_unknown_parameter(name))
                value = _KEYS[name].check(name, text)
            except InputError as error:
                raise InputError(f"{path}, line {name.line}: {error}") from None
            for node in set(_matching_nodes(selector)) & set(_KEYS[name].nodes):
                namespace = selector.rpartition("/")[0].strip("/*")
                by_node.setdefault(str(name), {})[f"{namespace}/{node}"] = value
    for selector, section in ours:
        for name in section.keys() - by_node.keys():
            raise InputError(
                f"{path}, line {name.line}: {name} is a parameter of "
                f"{' and '.join(_KEYS[name].nodes)}, not of {selector.strip('/')}"
            )
    for name, values in by_node.items():
        if len(set(values.values())) > 1:
            raise InputError(
                f"{path}: gives {name} different values for different nodes, which only ROS can "
                "do; use one value (the *_scale parameters make the true robot differ)"
            )
    return {name: next(iter(values.values())) for name, values in by_node.items()}


def read_node_section(path: Path, node: str, warn: Warn = lambda _: None) -> dict[str, Any]:
    """Return the unchecked values that ROS would hand this node, less an unknown `robot`."""
    values: dict[str, Any] = {}
    tree = read_ros_yaml(path)
    for selector, section in list(iter_sections(path, tree)) or [("/**", tree)]:
        pattern = re.escape(selector).replace(r"/\*\*", "(/[^/]+)*").replace(r"\*", "[^/]+")
        if re.fullmatch(pattern, re.sub("/+", "/", f"/{node}")):
            values |= section
    # In a file, this name may be meant for someone else's node.
    if "robot" in values and not is_file_or_shipped("robot", str(values["robot"])):
        warn(f"robot is {values.pop('robot')}, which is no preset or file, so it is ignored")
    return values


def select_parameters(values: Values, executable: str) -> dict[str, Any]:
    """Return the values that are parameters of this executable, checked."""
    return {
        str(key): _KEYS[key].check(key, value)
        for key, value in values.items()
        if key in _KEYS and executable in _KEYS[key].nodes
    }


def iter_sections(
    path: Path, tree: dict[Any, Any], prefix: str = ""
) -> Iterator[tuple[str, dict[Any, Any]]]:
    """Yield each node's name or pattern in a parsed file, with its values."""
    for key, value in tree.items():
        if key == SECTION:
            if value and not isinstance(value, dict):
                raise InputError(
                    f"{path}, line {key.line}: {SECTION} must hold lines of 'name: value'"
                )
            yield prefix or "/**", value or {}
        elif isinstance(value, dict):
            yield from iter_sections(path, value, f"{prefix}/{key.strip('/')}")
        elif prefix or any(isinstance(item, dict) for item in tree.values()):
            raise InputError(f"{path}, line {key.line}: {key} must be indented under '{SECTION}:'")


def _matching_nodes(selector: str) -> tuple[str, ...]:
    """Return those of our nodes that a section's name or wildcard applies to."""
    name = selector.rpartition("/")[2]
    return ALL if name in ("*", "**") else tuple(node for node in ALL if node == name)


def write_parameter_file(
    path: Path, values: Mapping[str, Any], comments: Mapping[str, str] | None = None
) -> None:
    """Write values for every node, in any namespace, each with its comment if it has one."""
    lines = ["/**:", f"  {SECTION}:" if values else f"  {SECTION}: {{}}"]
    for name, value in values.items():
        # A line break or a control character in a file's name must not end the comment.
        comment = one_line((comments or {}).get(name, ""))
        lines.append(f"    {name}: {_as_yaml(value)}" + (f"  # {comment}" if comment else ""))
    with atomic_write(path) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _as_yaml(value: Any) -> str:
    """Format a value. Text is quoted, because ROS would read a bare nan or 1 as a number."""
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if isinstance(value, str):
        return yaml.safe_dump(str(value), default_style='"', width=math.inf).strip()
    return yaml.safe_dump(float(value) if isinstance(value, float) else value).splitlines()[0]
