"""Obstacles, events and expectations, as a scenario file or a Python call gives them."""

import contextlib
import difflib
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, Waypoint
from robo_sim.core.parameter_rules import Rule, shown
from robo_sim.core.parameters import MAX_COORDINATE, RULES, unknown_name
from robo_sim.physics import shapes
from robo_sim.physics.models.model import Plan
from robo_sim.physics.obstacles import MAX_CORNERS, MAX_OBSTACLES, MAX_POINTS
from robo_sim.physics.robot import PARTS, PHYSICAL
from robo_sim.simulation import events
from robo_sim.simulation.events import Action, Event
from robo_sim.simulation.scenario import Expectation, Tracked

COORDINATES = Rule((), (), "", "", -MAX_COORDINATE, MAX_COORDINATE)
_MOST_NAMED = 12


class Entry:
    """One mapping, whose keys may be in any letter case. From Python it has no `file`."""

    def __init__(self, tree: Any, what: str, file: str = "", line: int = 0) -> None:
        self.what, self.file, self._line = what, file, line or line_of(tree)
        self.values: dict[str, Any] = {}
        self._lines: dict[str, int] = {}
        if tree != "" and not isinstance(tree, Mapping):
            raise self.error(f"{what} is {shown(tree, str)}, but must hold 'key: value'")
        for key, value in (tree or {}).items():
            is_repeated = key.lower() in self.values
            self.values[key.lower()], self._lines[key.lower()] = (
                value if file else _plain(value),
                line_of(key),
            )
            if is_repeated:
                raise self.error(f"{key} is given twice", key.lower())

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def place(self, key: str = "") -> str:
        """The file and the line of this key, or of the entry."""
        line = self._lines.get(key, self._line)
        return f"{self.file}, line {line}" if line else self.file

    def error(self, cause: str, key: str = "") -> InputError:
        """To be raised."""
        return InputError(f"{self.place(key)}: {cause}" if self.file else cause)

    @contextlib.contextmanager
    def blaming(self, key: str = "") -> Iterator[None]:
        """Adds the place to an InputError."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error), key) from None

    def allow(self, *keys: str) -> None:
        """Refuse any other."""
        for key in self.values:
            if key not in keys:
                raise self.error(
                    f"{self.what} has no key {shown(key, str)}; {hint(key, keys)}", key
                )

    def one_of(self, *keys: str) -> str:
        """The one of these that it has."""
        found = [key for key in keys if key in self]
        if len(found) != 1:
            has = f"has {' and '.join(found)}, but " if found else ""
            raise self.error(f"{self.what} {has}needs exactly one of {', '.join(keys)}")
        return found[0]

    def only_with(self, key: str, *partners: str) -> None:
        """Refuse `key` where it would do nothing."""
        if key in self and not any(partner in self for partner in partners):
            raise self.error(f"in {self.what}, {key} needs {' or '.join(partners)}", key)

    def get(self, key: str, rule: Rule, default: Any = None) -> Any:
        """The checked value."""
        with self.blaming(key):
            return rule.check(key, self.values[key]) if key in self else default

    def point(self, key: str, *, with_yaw: bool = False) -> Waypoint | None:
        """[x, y], or if allowed [x, y, yaw]."""
        if key not in self:
            return None
        for count in (2, 3) if with_yaw else (2,):
            rule = Rule((0.0,) * count, (), "", "", -MAX_COORDINATE, MAX_COORDINATE)
            with contextlib.suppress(InputError):
                return Waypoint(*self.get(key, rule))
        wanted = "[x, y] or [x, y, yaw]" if with_yaw else "[x, y]"
        raise self.error(f"{key} is {shown(self.values[key], str)}, but must be {wanted}", key)

    def name(self, key: str, known: Collection[str], kind: str) -> str:
        """One of the `known` names."""
        name: str = self.get(key, Rule("", (), ""))
        if name not in known:
            raise self.error(f"there is no {kind} {shown(name, str)}; {hint(name, known)}", key)
        return name

    def under(self, key: str) -> "Entry":
        """The mapping that is this key's value."""
        return Entry(self.values[key], key, self.file, self._lines[key])

    def named(self, key: str, most: int) -> dict[str, "Entry"]:
        """The mappings under `key`, each by its name."""
        tree = self.values.get(key) or {}
        if not isinstance(tree, Mapping):
            raise self.error(f"{key} must hold lines of 'name: {{key: value, ...}}'", key)
        self._limit(key, len(tree), most)
        return {
            str(name): Entry(item, shown(name, str), self.file, line_of(name))
            for name, item in tree.items()
        }

    def listed(self, key: str, what: str, most: int) -> list["Entry"]:
        """The mappings in the list under `key`. One alone needs no list."""
        tree = self.values.get(key) or []
        items = tree if isinstance(tree, list) else [tree]
        self._limit(key, len(items), most)
        return [Entry(item, what, self.file) for item in items if item]

    def _limit(self, key: str, count: int, most: int) -> None:
        if count > most:
            raise self.error(f"{key} has {count:,} entries, past the limit of {most:,}", key)


def line_of(tree: Any) -> int:
    """Where a part of a YAML file begins; 0 if it isn't known."""
    while isinstance(tree, dict | list) and tree:
        tree = next(iter(tree))
    return int(getattr(tree, "line", 0))


def hint(name: str, known: Collection[str]) -> str:
    """The likeliest right name, or else some of them."""
    by_lower_case = {item.lower(): item for item in known}
    if guesses := difflib.get_close_matches(name.lower()[:100], by_lower_case, n=1):
        return f"did you mean {by_lower_case[guesses[0]]}?"
    more = ", ..." if len(known) > _MOST_NAMED else ""
    return f"there are {', '.join(list(known)[:_MOST_NAMED]) or 'none'}{more}"


def _plain(value: Any) -> Any:
    """A program's arrays and waypoints, as the lists that a file would have."""
    if isinstance(value, Waypoint) and value.yaw is None:
        return [value.x, value.y]
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


SECONDS = Rule(0.0, (), "", "s", 0, 1e6)
_SIZE = Rule(0.0, (), "", "m", 0.001, 1000)
_SIDES = Rule((0.0, 0.0), (), "", "m", 0.001, 1000)
_SPEED = Rule(0.0, (), "", "m/s", 0, 100)
_TOPIC = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_ACTIONS = ("fail", "set", "add", "remove", "move")
_TRUE_VALUES = {"wheel_radius": "left_wheel_scale", "wheel_separation": "separation_scale"}


def plan_of(entry: Entry) -> Plan:
    """An obstacle."""
    entry.allow("circle", "box", "polygon", "pose", "path", "speed", "repeat")
    for key, partner in (("speed", "path"), ("repeat", "path"), ("path", "speed")):
        entry.only_with(key, partner)
    shape = _shape_of(entry)
    # A polygon's corners may say by themselves where it is.
    if ("polygon" not in entry or "path" in entry) and entry.one_of("pose", "path") == "path":
        path = shapes.points_of(entry.get("path", COORDINATES))
        if not 2 <= len(path) <= MAX_POINTS or _has_triples(entry.values["path"]):
            raise entry.error(f"path must be 2 to {MAX_POINTS:,} points, each [x, y]", "path")
        repeat = entry.get("repeat", Rule("", (), "", choices=("once", "loop")), "")
        start = Pose(path[0].real, path[0].imag)
        return Plan(shape, start, path, entry.get("speed", _SPEED), repeat)
    x, y, yaw = entry.point("pose", with_yaw=True) or Waypoint(0.0, 0.0)
    return Plan(shape, Pose(x, y, yaw or 0.0))


def _shape_of(entry: Entry) -> shapes.Shape:
    kind = entry.one_of("circle", "box", "polygon")
    if kind == "circle":
        return shapes.circle(entry.get(kind, _SIZE))
    if kind == "box":
        return shapes.box(*entry.get(kind, _SIDES))
    shape = shapes.polygon(entry.get(kind, COORDINATES))
    if not 3 <= len(shape.corners) <= MAX_CORNERS or _has_triples(entry.values[kind]):
        raise entry.error(f"polygon must be 3 to {MAX_CORNERS} corners, each x, y", kind)
    if shapes.crosses_itself(shape):
        raise entry.error("polygon crosses itself: give the corners in order round it", kind)
    return shape


def _has_triples(points: Any) -> bool:
    """Two points of x, y and yaw would pass for three of x and y."""
    return any(
        len(point) != 2
        for point in points
        if hasattr(point, "__len__") and not isinstance(point, str)
    )


def failure_of(entry: Entry) -> events.Fail:
    """One part, or a list of them."""
    part = Rule("", (), "", choices=PARTS)
    with entry.blaming("fail"):
        names = Rule((), (), "", names=True).check("fail", entry.values["fail"]) or [""]
        return events.Fail(tuple(part.check("fail", name) for name in names))


def setting_of(entry: Entry) -> events.Set:
    """Values of physical parameters."""
    for name in entry.values:
        if name not in RULES:
            raise entry.error(unknown_name(name), name)
        if name not in PHYSICAL:
            instead = f"; set {_TRUE_VALUES[name]}" if name in _TRUE_VALUES else ""
            raise entry.error(f"{name} is no physical parameter of the true robot{instead}", name)
    if not entry.values:
        raise entry.error("set needs a parameter and its value")
    return events.Set({name: entry.get(name, RULES[name]) for name in entry.values})


def event_of(entry: Entry, robots: Sequence[str], obstacles: Collection[str]) -> Event:
    """`obstacles` has those that other events add, too."""
    entry.allow("at", "near", "radius", "robot", "for", "to", *_ACTIONS)
    entry.one_of("at", "near")
    action = entry.one_of(*_ACTIONS)
    for key, *partners in (
        ("radius", "near"), ("for", "fail", "set"), ("robot", "near", "fail", "set"),
        ("to", "move"), ("move", "to"),
    ):  # fmt: skip
        entry.only_with(key, *partners)
    return Event(
        _action_of(entry, action, robots, obstacles),
        _robots_of(entry, robots),
        entry.get("for", SECONDS, math.inf),
        entry.get("at", SECONDS, 0.0),
        entry.point("near"),
        entry.get("radius", _SIZE, Event._field_defaults["radius"]),
        entry.place(),
    )


def _action_of(entry: Entry, key: str, robots: Sequence[str], obstacles: Collection[str]) -> Action:
    if key == "fail":
        return failure_of(entry)
    if key == "set":
        return setting_of(entry.under(key))
    if key == "add":
        added = entry.named(key, MAX_OBSTACLES)
        if not added:
            raise entry.error("add needs an obstacle's name, and under it its keys", key)
        return events.Add({name: plan_of(item) for name, item in added.items()})
    if key == "remove":
        return events.Remove(entry.name(key, obstacles, "obstacle"))
    name = entry.name(key, [*robots, *obstacles], "robot or obstacle")
    to = entry.point("to", with_yaw=True)
    assert to
    return events.Move(name, to)


def expectations_of(entry: Entry, robots: Sequence[str], *, has_goal: bool) -> list[Expectation]:
    """One for each robot that is meant. `has_goal` in a maze with a G."""
    entry.allow(*Expectation._fields)
    if not has_goal:
        entry.only_with("tolerance", "reach")
    values = (
        entry.point("reach"),
        entry.get("tolerance", _SIZE, Expectation._field_defaults["tolerance"]),
        entry.get("within", Rule(0.0, (), "", "s", 0.001, SECONDS.high)),
        entry.get("collisions", Rule(0, (), "", "", 0, 1e6)),
        entry.get("clearance", Rule(0.0, (), "", "m", 0, 10)),
        _tracked(entry.under("track")) if "track" in entry else None,
    )
    return [Expectation(robot, *values) for robot in _robots_of(entry, robots)]


def _tracked(entry: Entry) -> Tracked:
    entry.allow(*Tracked._fields)
    topic = entry.get("topic", Rule("", (), ""), "")
    if not _TOPIC.fullmatch(topic):
        raise entry.error("track needs a topic's name, as in {topic: my_pose}", "topic")
    return Tracked(topic, entry.get("tolerance", _SIZE, Tracked._field_defaults["tolerance"]))


def _robots_of(entry: Entry, robots: Sequence[str]) -> tuple[str, ...]:
    return (entry.name("robot", robots, "robot"),) if "robot" in entry else tuple(robots)
