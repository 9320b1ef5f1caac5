"""Resolves each robot's parameters from `Sources`. Every command, node and Python call uses it."""

import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.core.frames import DEFAULT_ROBOT_NAME
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import (
    RULES,
    Parameters,
    Sources,
    Values,
    describe_unknown_parameter,
    merge_layers,
    override_parameters,
)
from robo_sim.files.access import expand_user, find_file_or_shipped, find_shipped
from robo_sim.files.parameter_files import read_defaults, read_parameter_file
from robo_sim.files.yaml_entry import YamlEntry, suggest_name
from robo_sim.files.yaml_tree import read_yaml

MAX_ROBOTS = 1000
SEED_SPACING = 10**9  # between robots, so that the runs of a study share no seed
# These belong to the world, so all robots must agree on them.
SHARED = (
    "map", "maze_cell", "floor", "publish_map", "physics_rate", "control_rate", "control_jitter",
    "publish_rate", "use_sim_time", "lockstep", "lockstep_timeout", "publish_clock",
    "real_time_factor", "exit_when_done", "namespaced_tf", "web_view", "web_port",
    "gazebo_services", "allow_missing_models",
)  # fmt: skip

_MAX_LIST_LENGTH = 40_000  # an x and a y for as many points as a scenario may have
_SECTIONS = ("robots", "obstacles", "events", "expect", "driver")
_ROS_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,49}")
_TEXT = Rule("", (), "")


class ResolvedParameters(NamedTuple):
    """Each robot's parameters by its name, and the scenario file that they came from, if any."""

    robots: dict[str, Parameters]
    document: YamlEntry | None = None
    files: tuple[Path, ...] = ()  # the scenario's, and the parameter files that it names


def read_sources(files: Iterable[str | Path] = (), given: Sequence[Values] = ()) -> Sources:
    """Read the shipped defaults and these parameter files, and stack them under `given`."""
    return Sources(
        read_defaults(), [read_parameter_file(expand_user(path)) for path in files], given
    )


def load_parameters(*files: str | Path, **values: Any) -> Parameters:
    """Merge the defaults, the preset `robot`, each parameter file and `values`. Later ones win."""
    sources = dataclasses.replace(read_sources(files, [values]), is_merged=True)
    parameters = _merge_with_scenario(sources)
    if not parameters.scenario_file:
        # Over a scenario that is named later lie only `values`, and what the files changed: a copy
        # of the shipped file would otherwise undo all that the scenario sets.
        sources = Sources(given=[{key: getattr(parameters, key) for key in values if key in RULES}])
    return dataclasses.replace(parameters, sources=sources)


def parameter_sources(parameters: Parameters) -> Sources:
    """Return the sources that `parameters` was made from, with any later change on top."""
    sources: Sources = vars(parameters)["sources"]
    original = vars(
        _merge_with_scenario(sources) if sources.is_merged else _merge_parameters(sources)
    )
    values = vars(parameters)
    changes = {key: values[key] for key in RULES if values[key] != original[key]}
    return dataclasses.replace(sources, given=[*sources.given, changes])


def resolve_parameters(sources: Sources) -> ResolvedParameters:
    """Merge the sources for each robot. Without a scenario file there is one robot."""
    if not (path := _scenario_path(sources)):
        return ResolvedParameters({DEFAULT_ROBOT_NAME: _merge_parameters(sources)})
    document = _read_document(path)
    shared, files = _read_layers(document, _SECTIONS)
    entries = document.children("robots", MAX_ROBOTS) or {
        DEFAULT_ROBOT_NAME: YamlEntry({}, DEFAULT_ROBOT_NAME, str(path))
    }
    _merge_parameters(
        Sources(given=sources.given)
    )  # so that an error there is not blamed on the file
    robots: dict[str, Parameters] = {}
    for number, (name, entry) in enumerate(entries.items()):
        if not _ROS_NAME.fullmatch(name):
            raise entry.error(
                f"a robot is named {entry.what}, but ROS needs a letter and then up to 49 letters, "
                "digits or underscores"
            )
        layers, robot_files = _read_layers(entry)
        files += robot_files
        with entry.locating_errors():
            parameters = _merge_parameters(sources, *shared, *layers)
            if len(entries) > 1:
                has_seed = "seed" in merge_layers(*layers) and "seed" not in merge_layers(
                    *sources.given
                )
                parameters = _for_robot_of_several(parameters, name, 0 if has_seed else number)
        robots[name] = parameters
        _check_shared(entry, parameters, next(iter(robots.values())))
    return ResolvedParameters(robots, document, (path, *files))


def merge_values(sources: Sources, *scenario: Values) -> dict[str, Any]:
    """Merge the defaults, the `robot` preset, the files, `scenario` and the given values.

    Later ones win. The preset is read from its file, and `robot` is left out of the result.
    """
    layers, preset = [*sources.files, *scenario, *sources.given], {}
    if robot := merge_layers(*layers).get("robot"):
        preset = read_parameter_file(path := find_file_or_shipped("robot", str(robot)))
        if "robot" in preset:
            raise InputError(f"{path}: names a robot itself, so give it as a parameter file")
    values = merge_layers(sources.defaults, preset, *layers)
    values.pop("robot", None)
    return values


def shift_seed(seed: int, shift: int) -> int:
    """Add to a seed, wrapping round at the end of the seeds' range."""
    return (seed + shift) % (int(RULES["seed"].high) + 1)


def _merge_parameters(sources: Sources, *scenario: Values) -> Parameters:
    return override_parameters(Parameters(), merge_values(sources, *scenario))


def _merge_with_scenario(sources: Sources) -> Parameters:
    """Merge the stack with what any scenario sets for all of its robots."""
    path = _scenario_path(sources)
    return _merge_parameters(
        sources, *(_read_layers(_read_document(path), _SECTIONS)[0] if path else ())
    )


def _scenario_path(sources: Sources) -> Path | None:
    name = merge_layers(sources.defaults, *sources.files, *sources.given).get("scenario_file")
    return find_file_or_shipped("scenario", str(name)) if name else None


def _read_document(path: Path) -> YamlEntry:
    """Read a scenario file's YAML, and refuse a maze or an empty file."""
    if path.suffix.lower() == ".txt":
        raise InputError(f"{path}: a maze is a map, and no scenario: give it as the map")
    document = YamlEntry(read_yaml(path, _MAX_LIST_LENGTH), "a scenario", str(path))
    if not document.values:
        raise document.error("is empty")
    return document


def _read_layers(entry: YamlEntry, sections: Sequence[str] = ()) -> tuple[list[Values], list[Path]]:
    """Read the parameter files under `params`, then the entry's own values. Also list the files."""
    values: dict[str, Any] = {}
    for key in entry.values:
        if key in ("robot", "map", "floor", "route") and entry.values[key]:
            values[key] = str(_find_file(entry, key, entry.get(key, _TEXT)))
        elif key == "timing_log" and entry.values[key]:
            values[key] = str(Path(entry.file).parent / expand_user(entry.get(key, _TEXT)))
        elif key in RULES and key != "scenario_file":
            values[key] = entry.get(key, RULES[key])
        elif key not in (*sections, "params", "robot"):
            raise entry.error(_describe_unknown_key(key, [*sections, "params"]), key)
    names = entry.get("params", Rule((), (), "", names=True), ())
    files = [_find_file(entry, "params", name) for name in names]
    presets = [Path(values["robot"])] if "robot" in values else []
    return [*map(read_parameter_file, files), values], files + presets


def _describe_unknown_key(key: str, sections: Sequence[str]) -> str:
    if key == "scenario_file":
        return "a scenario can't name another"
    if key.startswith("/") or key == "ros__parameters":
        return "this is a parameter file's heading; a scenario has none"
    guess = suggest_name(key, sections)
    return f"unknown key {key}; {guess}" if guess.endswith("?") else describe_unknown_parameter(key)


def _find_file(entry: YamlEntry, key: str, name: str) -> Path:
    """Find a file relative to the scenario's folder, or else by a shipped name."""
    path = Path(entry.file).parent / expand_user(name)
    if os.path.isfile(path):
        return path
    if key == "params":
        raise entry.error(f"there is no file {path}", key)
    with entry.locating_errors(key):
        return find_shipped(key, name)


def _for_robot_of_several(parameters: Parameters, name: str, number: int) -> Parameters:
    """Give one of several robots its own frames, seed and timing log."""
    prefix = parameters.frame_prefix + ("" if parameters.namespaced_tf else f"{name}/")
    seed = shift_seed(parameters.seed, number * SEED_SPACING)
    log = Path(parameters.timing_log)
    timing_log = str(log.parent / f"{log.stem}.{name}{log.suffix}") if parameters.timing_log else ""
    return dataclasses.replace(parameters, frame_prefix=prefix, seed=seed, timing_log=timing_log)


def _check_shared(entry: YamlEntry, parameters: Parameters, first: Parameters) -> None:
    """Refuse a robot that differs from the first in a SHARED parameter."""
    for key in SHARED:
        if getattr(parameters, key) != getattr(first, key):
            raise entry.error(f"{key} must be the same for all robots: set it at the top", key)
