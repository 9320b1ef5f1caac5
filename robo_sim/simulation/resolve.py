"""Scenario files. One lies over the parameter files, and under the values that are given."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.core.frames import ONLY_ROBOT
from robo_sim.core.geometry import Waypoint
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import RULES, Parameters, changed, layered, unknown_name
from robo_sim.files.access import file_or_shipped, shipped_file, user_path
from robo_sim.files.maps import goal_of, scene_of
from robo_sim.files.mazes import is_maze
from robo_sim.files.parameter_files import read_layers, read_parameter_file, with_preset
from robo_sim.files.sdf.worlds import is_world
from robo_sim.files.yaml_tree import read_yaml
from robo_sim.physics.obstacles import MAX_OBSTACLES, MAX_POINTS
from robo_sim.physics.shapes import Shape
from robo_sim.simulation.scenario import (
    MAX_EVENTS,
    MAX_ROBOTS,
    SEED_SPACING,
    SHARED,
    Expectation,
    Scenario,
    later_seed,
)
from robo_sim.simulation.scenario_file import Entry, event_of, expectations_of, hint, plan_of

Layers = Sequence[Mapping[str, Any]]

_SECTIONS = ("robots", "obstacles", "events", "expect")
_ROS_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,49}")
_TEXT = Rule("", (), "")


@dataclasses.dataclass(frozen=True)
class _Loaded(Parameters):
    """These remember where their values came from, since a scenario lies between the sources."""

    sources: tuple[Layers, Layers] = dataclasses.field(default=((), ()), repr=False, compare=False)


def load_parameters(*files: str | Path, **values: Any) -> Parameters:
    """The defaults, the preset `robot`, each parameter file, then `values`: later ones win."""
    return _loaded(read_layers(files), [values])


def _loaded(below: Layers, above: Layers) -> Parameters:
    if not (name := layered(*below, *above).get("scenario_file")):
        return changed(Parameters(), with_preset(*below, *above))
    shared = _layers_of(_top_of(file_or_shipped("scenario", str(name))), _SECTIONS)[0]
    return changed(_Loaded(sources=(below, above)), with_preset(*below, *shared, *above))


def scenario_of(
    parameters: Parameters | Mapping[str, Any], name: str | Path | None = None
) -> Scenario:
    """For Python programs. What has changed in a `Parameters` since it was made lies on top."""
    named = {"scenario_file": str(name)} if name else {}
    if not isinstance(parameters, Parameters):
        return resolve([{}], [parameters, named])
    if not (name := name or parameters.scenario_file):
        return _alone(parameters)
    before: Parameters = Parameters()
    below: Layers = [{}]
    above: Layers = []
    if isinstance(parameters, _Loaded):
        below, above = parameters.sources
        before = _loaded(below, above)
    values = {key: getattr(parameters, key) for key in RULES}
    since = {key: value for key, value in values.items() if value != getattr(before, key)}
    return resolve(below, [*above, since | {"scenario_file": str(name)}])


def resolve(below: Layers, above: Layers) -> Scenario:
    """The defaults and the parameter files are `below`. Any layer may name a scenario_file."""
    name = layered(*below, *above).get("scenario_file")
    if not name:
        return _alone(changed(Parameters(), with_preset(*below, *above)))
    top = _top_of(path := file_or_shipped("scenario", str(name)))
    shared, files = _layers_of(top, _SECTIONS)
    entries = top.named("robots", MAX_ROBOTS) or {ONLY_ROBOT: Entry({}, ONLY_ROBOT, top.file)}
    changed(Parameters(), with_preset({}, *above))  # what is wrong there is not the file's fault
    robots: dict[str, Parameters] = {}
    for number, (robot, entry) in enumerate(entries.items()):
        if not _ROS_NAME.fullmatch(robot):
            raise entry.error(
                f"a robot is named {entry.what}, but ROS needs a letter and then up to 49 letters, "
                "digits or underscores"
            )
        own, own_files = _layers_of(entry)
        files += own_files
        with entry.blaming():
            parameters = changed(Parameters(), with_preset(*below, *shared, *own, *above))
            if len(entries) > 1:
                has_seed = "seed" in layered(*own) and "seed" not in layered(*above)
                parameters = _one_of_several(parameters, robot, 0 if has_seed else number)
        robots[robot] = parameters
        _check_shared(entry, parameters, next(iter(robots.values())))
    places = {robot: entry.place("initial_pose") for robot, entry in entries.items()}
    if "robots" not in top:
        places[ONLY_ROBOT] = top.place("initial_pose")
    return _with_parts(top, Scenario(robots, places=places, files=(path, *files)))


def _top_of(path: Path) -> Entry:
    if is_maze(path):
        raise InputError(f"{path}: a maze is a map, and no scenario: give it as the map")
    top = Entry(read_yaml(path, 2 * MAX_POINTS), "a scenario", str(path))
    if not top.values:
        raise top.error("is empty")
    return top


def _layers_of(
    entry: Entry, sections: Sequence[str] = ()
) -> tuple[list[Mapping[str, Any]], list[Path]]:
    """The values of the files under `params` and then its own; and those files."""
    values: dict[str, Any] = {}
    for key in entry.values:
        if key in ("robot", "map", "floor", "route") and entry.values[key]:
            values[key] = str(_beside(entry, key, entry.get(key, _TEXT)))
        elif key == "timing_log" and entry.values[key]:
            values[key] = str(Path(entry.file).parent / user_path(entry.get(key, _TEXT)))
        elif key in RULES and key != "scenario_file":
            values[key] = entry.get(key, RULES[key])
        elif key not in (*sections, "params", "robot"):
            raise entry.error(_unknown_key(key, [*sections, "params"]), key)
    names = entry.get("params", Rule((), (), "", names=True), ())
    files = [_beside(entry, "params", name) for name in names]
    presets = [Path(values["robot"])] if "robot" in values else []
    return [*map(read_parameter_file, files), values], files + presets


def _unknown_key(key: str, sections: Sequence[str]) -> str:
    if key == "scenario_file":
        return "a scenario can't name another"
    if key.startswith("/") or key == "ros__parameters":
        return "this is a parameter file's heading; a scenario has none"
    guess = hint(key, sections)
    return f"unknown key {key}; {guess}" if guess.endswith("?") else unknown_name(key)


def _beside(entry: Entry, key: str, name: str) -> Path:
    """A file's name starts at the scenario's own folder."""
    path = Path(entry.file).parent / user_path(name)
    if os.path.isfile(path):
        return path
    if key == "params":
        raise entry.error(f"there is no file {path}", key)
    with entry.blaming(key):
        return shipped_file(key, name)


def _one_of_several(parameters: Parameters, name: str, number: int) -> Parameters:
    prefix = parameters.frame_prefix + ("" if parameters.namespaced_tf else f"{name}/")
    seed = later_seed(parameters.seed, number * SEED_SPACING)
    log = Path(parameters.timing_log)
    timing_log = str(log.parent / f"{log.stem}.{name}{log.suffix}") if parameters.timing_log else ""
    return dataclasses.replace(parameters, frame_prefix=prefix, seed=seed, timing_log=timing_log)


def _check_shared(entry: Entry, parameters: Parameters, first: Parameters) -> None:
    for key in SHARED:
        if getattr(parameters, key) != getattr(first, key):
            raise entry.error(f"{key} must be the same for all robots: set it at the top", key)


def _with_parts(top: Entry, scenario: Scenario) -> Scenario:
    robots = list(scenario.robots)
    entries = top.named("obstacles", MAX_OBSTACLES)
    listed = top.listed("events", "an event", MAX_EVENTS)
    every = list(entries.items())
    every += [item for event in listed for item in event.named("add", MAX_OBSTACLES).items()]
    if len(every) > MAX_OBSTACLES:
        raise top.error(f"has {len(every):,} obstacles, past the limit of {MAX_OBSTACLES:,}")
    points = 0
    for name, entry in every:
        if name in robots:
            raise entry.error(f"{name} is the name of a robot too")
        plan = plan_of(entry)
        assert isinstance(plan.shape, Shape)
        if (points := points + len(plan.shape.corners) + len(plan.path)) > MAX_POINTS:
            raise entry.error(f"this is past the limit of {MAX_POINTS:,} corners and points")

    names = [*dict(every), *_model_names(top, scenario.parameters)]
    goal = goal_of(scenario.parameters)
    expectations = [
        expectation
        for entry in top.listed("expect", "expect", MAX_ROBOTS)
        for expectation in expectations_of(entry, robots, has_goal=bool(goal))
    ]
    scenario = dataclasses.replace(
        scenario,
        obstacles={name: plan_of(entry) for name, entry in entries.items()},
        events=tuple(event_of(entry, robots, names) for entry in listed),
        expectations=tuple(expectations),
    )
    return _with_goals(scenario, goal)


def _model_names(top: Entry, parameters: Parameters) -> list[str]:
    """Those of a Gazebo world, which events can move and remove as they do obstacles."""
    models = scene_of(parameters).models if is_world(parameters.map) else {}
    for section, most in (("robots", MAX_ROBOTS), ("obstacles", MAX_OBSTACLES)):
        for name, entry in top.named(section, most).items():
            if name in models:
                raise entry.error(f"{name} is the name of a model in {parameters.map} too")
    return list(models)


def _alone(parameters: Parameters) -> Scenario:
    return _with_goals(Scenario.of(parameters), goal_of(parameters))


def _with_goals(scenario: Scenario, maze_goal: Waypoint | None) -> Scenario:
    """A robot with no route drives to where it is expected, which in a maze is G."""
    robots, expectations = dict(scenario.robots), []
    for name, parameters in scenario.robots.items():
        own = [item for item in scenario.expectations if item.robot == name]
        is_routeless = parameters.autostart and not (parameters.route or parameters.waypoints)
        if maze_goal and parameters.autostart and not any(item.reach for item in own):
            usual = Expectation(name).tolerance
            tolerance = next((item.tolerance for item in own if item.tolerance != usual), usual)
            own += [Expectation(name, maze_goal, tolerance)] if own or is_routeless else []
        goals = [value for item in own if item.reach for value in item.reach[:2]]
        if goals and is_routeless:
            robots[name] = changed(parameters, {"waypoints": goals})
        expectations += _with_deadlines(own) if goals else own
    return dataclasses.replace(scenario, robots=robots, expectations=tuple(expectations))


def _with_deadlines(own: list[Expectation]) -> list[Expectation]:
    """A `within` in an entry of its own is meant for each `reach` that has none."""
    deadline = min((item.within for item in own if item.within and not item.reach), default=None)
    return [item._replace(within=(item.within or deadline) if item.reach else None) for item in own]
