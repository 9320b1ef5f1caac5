"""ROS 2 parameter files, read as the nodes would get them, and written for calibrations."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from robo_sim.core.control.progress import MAX_WAYPOINTS
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import ALL, RULES, Parameters, changed, layered, unknown_name
from robo_sim.files.access import read_text, replacing, user_path
from robo_sim.files.shipped import config_folder, file_or_shipped
from robo_sim.files.yaml_tree import MAX_BYTES, read_yaml

_SECTION = "ros__parameters"


def load_parameters(*files: str | Path, **values: Any) -> Parameters:
    """The defaults, the preset `robot`, each parameter file, then `values`: later ones win."""
    return resolve(files, values)


def files_in_order(robot: str, files: Iterable[str | Path]) -> list[Path]:
    """The parameter files that make up a robot: the shipped one, its preset, then the user's."""
    preset = [file_or_shipped("robot", robot)] if robot else []
    return [config_folder() / "params.yaml", *preset, *map(user_path, files)]


def resolve(files: Iterable[str | Path], *values: Mapping[str, Any]) -> Parameters:
    """The defaults, the preset that the values name as `robot`, the files, then the values."""
    paths = files_in_order(str(layered(*values).get("robot") or ""), files)
    merged = layered(*map(read_parameter_file, paths), *values)
    merged.pop("robot", None)
    return changed(Parameters(), merged)


def read_parameter_file(path: Path) -> dict[str, Any]:
    """The checked values that a file gives robo_sim's nodes. Other nodes' sections are skipped."""
    tree = read_yaml(path, MAX_WAYPOINTS)
    if not isinstance(tree, dict):
        raise InputError(f"{path}: not a parameter file: expected '/**:' and '{_SECTION}:'")
    sections = list(_sections(path, tree, "")) or [("/**", tree)]
    ours = [(node, section) for node, section in sections if _nodes_of(node)]
    if not ours:
        raise InputError(f"{path}: has no section for /** or for one of {', '.join(ALL)}")

    for selector, section in sections:
        name = selector.rpartition("/")[2]
        meant = difflib.get_close_matches(name, ALL, n=1, cutoff=0.7)
        if meant and not _nodes_of(selector) and section and section.keys() <= RULES.keys():
            raise InputError(f"{path}: there is no node {name}; did you mean {meant[0]}?")

    by_node: dict[str, dict[str, Any]] = {}
    for selector, section in ours:
        for name, text in section.items():
            try:
                if name not in RULES:
                    raise InputError(unknown_name(name))
                value = RULES[name].check(name, text)
            except InputError as error:
                raise InputError(f"{path}, line {name.line}: {error}") from None
            for node in set(_nodes_of(selector)) & set(RULES[name].nodes):
                namespace = selector.rpartition("/")[0].strip("/*")
                by_node.setdefault(str(name), {})[f"{namespace}/{node}"] = value
    for selector, section in ours:
        for name in section.keys() - by_node.keys():
            raise InputError(
                f"{path}, line {name.line}: {name} is a parameter of "
                f"{' and '.join(RULES[name].nodes)}, not of {selector.strip('/')}"
            )
    for name, values in by_node.items():
        if len(set(values.values())) > 1:
            raise InputError(
                f"{path}: gives {name} different values for different nodes, which only ROS can "
                "do; use one value (the *_scale parameters make the true robot differ)"
            )
    return {name: next(iter(values.values())) for name, values in by_node.items()}


def _sections(
    path: Path, tree: dict[Any, Any], prefix: str
) -> Iterator[tuple[str, dict[Any, Any]]]:
    for key, value in tree.items():
        if key == _SECTION:
            if value and not isinstance(value, dict):
                raise InputError(
                    f"{path}, line {key.line}: {_SECTION} must hold lines of 'name: value'"
                )
            yield prefix or "/**", value or {}
        elif isinstance(value, dict):
            yield from _sections(path, value, f"{prefix}/{key.strip('/')}")
        elif prefix or any(isinstance(item, dict) for item in tree.values()):
            raise InputError(f"{path}, line {key.line}: {key} must be indented under '{_SECTION}:'")


def _nodes_of(selector: str) -> tuple[str, ...]:
    name = selector.rpartition("/")[2]
    return ALL if name in ("*", "**") else tuple(node for node in ALL if node == name)


def write_parameter_file(path: Path, values: Mapping[str, float]) -> None:
    """Write values for every node, in any namespace."""
    with replacing(path) as draft:
        draft.write_text(yaml.safe_dump({"/**": {_SECTION: dict(values)}}, sort_keys=False))


def copy_with_start(source: Path, copy: Path, start: Pose) -> bool | None:
    """Copy Nav2's parameters, with AMCL's start. Returns their enable_stamped_cmd_vel, if set."""
    read_yaml(source, MAX_WAYPOINTS)  # says what is wrong, and keeps to the limits
    tree = yaml.safe_load(read_text(source, MAX_BYTES))
    try:
        amcl = tree.setdefault("amcl", {}).setdefault(_SECTION, {})
        amcl |= {"set_initial_pose": True, "initial_pose": {**start._asdict(), "z": 0.0}}
        sender = tree.get("collision_monitor") or tree.get("controller_server") or {}
        stamped: bool | None = sender.get(_SECTION, {}).get("enable_stamped_cmd_vel")
    except (AttributeError, TypeError):
        raise InputError(f"{source}: not a parameter file for Nav2") from None
    copy.write_text(yaml.safe_dump(tree, sort_keys=False))
    return stamped
