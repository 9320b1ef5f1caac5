"""Obstacles, events and expectations, as a scenario file or a Python call gives them."""

import dataclasses
import math
import re
from collections.abc import Collection, Sequence
from typing import Any

from robo_sim.core.geometry import Pose, Waypoint
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import (
    MAX_COORDINATE,
    RULES,
    RUNTIME_PARAMETERS,
    Parameters,
    describe_unknown_parameter,
)
from robo_sim.files.maps import is_world_file, load_scene
from robo_sim.files.parameter_stack import MAX_ROBOTS
from robo_sim.files.yaml_entry import YamlEntry
from robo_sim.physics import shapes
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.robot import FAULT_TARGETS
from robo_sim.physics.solids import is_self_intersecting
from robo_sim.physics.surroundings import MAX_CORNERS, MAX_OBSTACLES, MAX_POINTS
from robo_sim.simulation import events
from robo_sim.simulation.events import Action, Event
from robo_sim.simulation.scenario import Expectation, Scenario, TrackedTopic

COORDINATES = Rule((), (), "", "", -MAX_COORDINATE, MAX_COORDINATE)
MAX_EVENTS = 1000
SECONDS = Rule(0.0, (), "", "s", 0, 1e6)
_SIZE = Rule(0.0, (), "", "m", 0.001, 1000)
_SIDES = Rule((0.0, 0.0), (), "", "m", 0.001, 1000)
_SPEED = Rule(0.0, (), "", "m/s", 0, 100)
_TOPIC = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_ACTIONS = ("fail", "set", "add", "remove", "move")
_PHYSICAL_COUNTERPARTS = {
    "wheel_radius": "left_wheel_scale",
    "wheel_separation": "separation_scale",
}


def read_sections(document: YamlEntry, scenario: Scenario, *, has_goal: bool) -> Scenario:
    """Check and add the file's obstacles, events and expectations. `has_goal` in a maze."""
    robots = list(scenario.robots)
    entries = document.children("obstacles", MAX_OBSTACLES)
    listed = document.child_list("events", "an event", MAX_EVENTS)
    all_obstacles = list(entries.items())
    all_obstacles += [
        item for event in listed for item in event.children("add", MAX_OBSTACLES).items()
    ]
    if len(all_obstacles) > MAX_OBSTACLES:
        raise document.error(
            f"has {len(all_obstacles):,} obstacles, past the limit of {MAX_OBSTACLES:,}"
        )
    points = 0
    for name, entry in all_obstacles:
        if name in robots:
            raise entry.error(f"{name} is the name of a robot too")
        spec = parse_obstacle(entry)
        assert isinstance(spec.shape, shapes.Shape)
        if (points := points + len(spec.shape.corners) + len(spec.path)) > MAX_POINTS:
            raise entry.error(f"this is past the limit of {MAX_POINTS:,} corners and points")

    names = [*dict(all_obstacles), *_model_names(document, scenario.parameters)]
    expectations = [
        expectation
        for entry in document.child_list("expect", "expect", MAX_ROBOTS)
        for expectation in _parse_expectations(entry, robots, has_goal=has_goal)
    ]
    return dataclasses.replace(
        scenario,
        obstacles={name: parse_obstacle(entry) for name, entry in entries.items()},
        events=tuple(_parse_event(entry, robots, names) for entry in listed),
        expectations=tuple(expectations),
        driver=document.get("driver", Rule("", (), "", choices=("node", "robo_sim")), ""),
    )


def _model_names(document: YamlEntry, parameters: Parameters) -> list[str]:
    """Return the names of a Gazebo world's models, and refuse one that the scenario uses."""
    models = load_scene(parameters).models if is_world_file(parameters.map) else {}
    for section, limit in (("robots", MAX_ROBOTS), ("obstacles", MAX_OBSTACLES)):
        for name, entry in document.children(section, limit).items():
            if name in models:
                raise entry.error(f"{name} is the name of a model in {parameters.map} too")
    return list(models)


def parse_obstacle(entry: YamlEntry) -> ObstacleSpec:
    entry.check_keys("circle", "box", "polygon", "pose", "path", "speed", "repeat")
    for key, partner in (("speed", "path"), ("repeat", "path"), ("path", "speed")):
        entry.require_with(key, partner)
    shape = _parse_shape(entry)
    # A polygon's corners may say by themselves where it is.
    if ("polygon" not in entry or "path" in entry) and entry.one_of("pose", "path") == "path":
        path = shapes.to_points(entry.get("path", COORDINATES))
        if not 2 <= len(path) <= MAX_POINTS or _has_non_pairs(entry.values["path"]):
            raise entry.error(f"path must be 2 to {MAX_POINTS:,} points, each [x, y]", "path")
        repeat = entry.get("repeat", Rule("", (), "", choices=("once", "loop")), "")
        start = Pose(path[0].real, path[0].imag)
        return ObstacleSpec(shape, start, path, entry.get("speed", _SPEED), repeat)
    x, y, yaw = entry.point("pose", with_yaw=True) or Waypoint(0.0, 0.0)
    return ObstacleSpec(shape, Pose(x, y, yaw or 0.0))


def _parse_shape(entry: YamlEntry) -> shapes.Shape:
    kind = entry.one_of("circle", "box", "polygon")
    if kind == "circle":
        return shapes.circle(entry.get(kind, _SIZE))
    if kind == "box":
        return shapes.box(*entry.get(kind, _SIDES))
    shape = shapes.polygon(entry.get(kind, COORDINATES))
    if not 3 <= len(shape.corners) <= MAX_CORNERS or _has_non_pairs(entry.values[kind]):
        raise entry.error(f"polygon must be 3 to {MAX_CORNERS} corners, each x, y", kind)
    if is_self_intersecting(shape):
        raise entry.error("polygon crosses itself: give the corners in order round it", kind)
    return shape


def _has_non_pairs(points: Any) -> bool:
    """Whether any point is not a pair, since two of x, y, yaw would pass for three of x, y."""
    return any(
        len(point) != 2
        for point in points
        if hasattr(point, "__len__") and not isinstance(point, str)
    )


def parse_fail(entry: YamlEntry) -> events.Fail:
    """Read the part, or the list of parts, that `fail` names."""
    part = Rule("", (), "", choices=FAULT_TARGETS)
    with entry.locating_errors("fail"):
        names = Rule((), (), "", names=True).check("fail", entry.values["fail"]) or [""]
        return events.Fail(tuple(part.check("fail", name) for name in names))


def parse_set(entry: YamlEntry) -> events.Set:
    """Read the physical parameters that `set` changes."""
    for name in entry.values:
        if name not in RULES:
            raise entry.error(describe_unknown_parameter(name), name)
        if name not in RUNTIME_PARAMETERS:
            instead = (
                f"; set {_PHYSICAL_COUNTERPARTS[name]}" if name in _PHYSICAL_COUNTERPARTS else ""
            )
            raise entry.error(f"{name} is no physical parameter of the true robot{instead}", name)
    if not entry.values:
        raise entry.error("set needs a parameter and its value")
    return events.Set({name: entry.get(name, RULES[name]) for name in entry.values})


def _parse_event(entry: YamlEntry, robots: Sequence[str], obstacles: Collection[str]) -> Event:
    """Read an event. `obstacles` has the names of those that other events add, too."""
    entry.check_keys("at", "near", "radius", "robot", "for", "to", *_ACTIONS)
    entry.one_of("at", "near")
    action = entry.one_of(*_ACTIONS)
    for key, *partners in (
        ("radius", "near"), ("for", "fail", "set"), ("robot", "near", "fail", "set"),
        ("to", "move"), ("move", "to"),
    ):  # fmt: skip
        entry.require_with(key, *partners)
    return Event(
        _parse_action(entry, action, robots, obstacles),
        _selected_robots(entry, robots),
        entry.get("for", SECONDS, math.inf),
        entry.get("at", SECONDS, 0.0),
        entry.point("near"),
        entry.get("radius", _SIZE, Event._field_defaults["radius"]),
        entry.location(),
    )


def _parse_action(
    entry: YamlEntry, key: str, robots: Sequence[str], obstacles: Collection[str]
) -> Action:
    if key == "fail":
        return parse_fail(entry)
    if key == "set":
        return parse_set(entry.child(key))
    if key == "add":
        added = entry.children(key, MAX_OBSTACLES)
        if not added:
            raise entry.error("add needs an obstacle's name, and under it its keys", key)
        return events.Add({name: parse_obstacle(item) for name, item in added.items()})
    if key == "remove":
        return events.Remove(entry.name(key, obstacles, "obstacle"))
    name = entry.name(key, [*robots, *obstacles], "robot or obstacle")
    to = entry.point("to", with_yaw=True)
    assert to
    return events.Move(name, to)


def _parse_expectations(
    entry: YamlEntry, robots: Sequence[str], *, has_goal: bool
) -> list[Expectation]:
    """Read an entry of `expect`, for each robot that it applies to. `has_goal` in a maze."""
    entry.check_keys(*Expectation._fields)
    if not has_goal:
        entry.require_with("tolerance", "reach")
    values = (
        entry.point("reach"),
        entry.get("tolerance", _SIZE, Expectation._field_defaults["tolerance"]),
        entry.get("within", Rule(0.0, (), "", "s", 0.001, SECONDS.high)),
        entry.get("collisions", Rule(0, (), "", "", 0, 1e6)),
        entry.get("clearance", Rule(0.0, (), "", "m", 0, 10)),
        _parse_track(entry.child("track")) if "track" in entry else None,
    )
    return [Expectation(robot, *values) for robot in _selected_robots(entry, robots)]


def _parse_track(entry: YamlEntry) -> TrackedTopic:
    entry.check_keys(*TrackedTopic._fields)
    topic = entry.get("topic", Rule("", (), ""), "")
    if not _TOPIC.fullmatch(topic):
        raise entry.error("track needs a topic's name, as in {topic: my_pose}", "topic")
    return TrackedTopic(
        topic, entry.get("tolerance", _SIZE, TrackedTopic._field_defaults["tolerance"])
    )


def _selected_robots(entry: YamlEntry, robots: Sequence[str]) -> tuple[str, ...]:
    """Return the robot that the entry names, or else all."""
    return (entry.name("robot", robots, "robot"),) if "robot" in entry else tuple(robots)
