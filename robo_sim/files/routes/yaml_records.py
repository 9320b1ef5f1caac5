"""Finds the waypoints in a YAML or JSON file, and lays them out as named columns."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from robo_sim.core.control.progress import MAX_WAYPOINTS
from robo_sim.core.errors import InputError
from robo_sim.files.yaml_tree import Scalar, read_yaml

_USUAL_KEYS = {"waypoints", "poses", "points", "route", "path", "goals"}
_UNIT_KEYS = {"unit", "units"}
_SI_UNITS = {"m", "meter", "meters", "metre", "metres", "rad", "radians", "si"}
_HEADING = re.compile("orientation|rotation|quaternion|yaw|theta|heading", re.IGNORECASE)
_MAX_FIELDS = 200


class Records(NamedTuple):
    """Waypoints as text: each row maps a label to its scalar."""

    form: str
    labels: list[str]
    rows: list[dict[str, Scalar]]
    ignored: tuple[str, ...] = ()  # what stands beside the list


def read_records(path: Path, given: str) -> Records:
    """The one list of waypoints in the file. `given` is --columns."""
    tree = read_yaml(path, MAX_WAYPOINTS)
    found = list(_candidates(path, tree, ""))
    usual = [item for item in found if _USUAL_KEYS & set(item[0].lower().split("/"))]
    found = usual or found
    if len(found) > 1:
        names = ", ".join(name.strip("/") for name, _ in found[:6])
        raise InputError(f"{path}: has several lists ({names}); keep one route in a file")
    if not found:
        raise InputError(f"{path}: has no waypoints; write them as 'waypoints: [[x, y], ...]'")
    name, entries = found[0]
    return _records(path, entries, given)._replace(ignored=tuple(_beside(tree, name)))


def _beside(tree: Any, name: str) -> Iterator[str]:
    """The keys that are passed on the way down to the list at `name`."""
    for key, value in tree.items() if name and isinstance(tree, dict) else ():
        if f"{name}/".startswith(f"/{key}/"):
            yield from _beside(value, name[len(key) + 1 :])
        elif key.lower() not in _UNIT_KEYS:
            yield key


def _records(path: Path, entries: Any, given: str) -> Records:
    if isinstance(entries, dict):
        if all(_is_nav2(key, entry) for key, entry in entries.items()):
            return _from_nav2(path, list(entries.values()))
        entries = list(entries.values())

    if all(isinstance(entry, Scalar) for entry in entries):
        return _from_lists(path, _grouped(path, entries, given), given, "a flat list")
    if all(_is_flat_list(entry) for entry in entries):
        return _from_lists(path, entries, given, "lists of numbers")
    return _from_named_fields(path, entries)


def _candidates(path: Path, tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Every list, or mapping of like entries, that could be a route."""
    if isinstance(tree, list) and tree:
        yield name, tree
    elif isinstance(tree, dict) and tree:
        for key in tree:
            if key.lower() in _UNIT_KEYS and str(tree[key]).lower() not in _SI_UNITS:
                raise InputError(
                    f"{path}, line {key.line}: {key} is not applied; remove it and put the unit "
                    "in the field names (x_mm, yaw_deg) or in --columns"
                )
        named = name.rpartition("/")[2].lower() in _USUAL_KEYS or len(tree) > 1
        if named and not _USUAL_KEYS & tree.keys() and all(map(_is_entry, tree.values())):
            if _are_parallel(tree):
                yield (
                    name,
                    [dict(zip(tree, row, strict=True)) for row in zip(*tree.values(), strict=True)],
                )
            else:
                yield name, tree
        else:
            for key, value in tree.items():
                yield from _candidates(path, value, f"{name}/{key}")


def _are_parallel(tree: dict[str, Any]) -> bool:
    """Whether these are columns, as in x: [...], y: [...], rather than named waypoints."""
    initials = {word for key in tree for word in key.lower().split("_")} & {"x", "y", "xs", "ys"}
    return (
        len(initials) > 1
        and all(map(_is_flat_list, tree.values()))
        and (len({len(column) for column in tree.values()}) == 1)
    )


def _is_entry(value: Any) -> bool:
    if isinstance(value, dict):
        return not (_USUAL_KEYS | {"ros__parameters"}) & value.keys()
    return _is_flat_list(value)


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, Scalar) for item in value)


def _is_nav2(key: str, entry: Any) -> bool:
    return (
        key.startswith("waypoint")
        and isinstance(entry, dict)
        and all(
            _is_flat_list(entry.get(field)) and len(entry[field]) == size
            for field, size in (("pose", 3), ("orientation", 4))
        )
    )


def _from_nav2(path: Path, entries: list[Any]) -> Records:
    labels = ["x", "y", "z", "qw", "qx", "qy", "qz"]  # the panel writes w first
    named = [
        {
            **item,
            "pose": dict(zip(labels, item["pose"] + item["orientation"], strict=True)),
            "orientation": {},
        }
        for item in entries
    ]
    return _from_named_fields(path, named)._replace(form="a file from Nav2's RViz panel")


def _grouped(path: Path, numbers: list[Scalar], given: str) -> list[list[Scalar]]:
    sizes = [len(given.split(","))] if given else [2, 3]
    fitting = [size for size in sizes if len(numbers) % size == 0]
    if len(fitting) > 1:
        raise InputError(
            f"{path}: whether the {len(numbers)} numbers are pairs or triples is unclear; "
            "say --columns x,y or --columns x,y,yaw"
        )
    if not fitting:
        groups = " or ".join(map(str, sizes))
        raise InputError(f"{path}: {len(numbers)} numbers don't make whole groups of {groups}")
    return [numbers[start : start + fitting[0]] for start in range(0, len(numbers), fitting[0])]


def _from_lists(path: Path, entries: list[list[Scalar]], given: str, form: str) -> Records:
    longest = max(entries, key=len)
    if len(longest) > 3 and not given:
        raise InputError(
            f"{path}, line {longest[0].line}: which of {len(longest)} numbers are x, y and yaw "
            "is unclear; name them in order with --columns (such as x,y,_,yaw)"
        )
    if given:
        names = [f"number {i + 1}" for i in range(len(given.split(",")))]
    else:
        names = ["x", "y", "yaw"][: max(len(longest), 2)]
    return Records(form, names, [dict(zip(names, entry, strict=False)) for entry in entries])


def _from_named_fields(path: Path, entries: list[Any]) -> Records:
    spellings: dict[str, str] = {}  # X in one waypoint and x in the next are one field
    rows: list[dict[str, Scalar]] = [{} for _ in entries]
    for row, entry in zip(rows, entries, strict=True):
        for name, scalar in _fields(path, entry, ""):
            label = spellings.setdefault(name.lower(), name)
            if label in row:
                raise InputError(f"{path}, line {scalar.line}: {name} is given twice")
            row[label] = scalar
    return Records("named fields", list(spellings.values()), rows)


def _fields(path: Path, value: Any, name: str) -> Iterator[tuple[str, Scalar]]:
    """Nested fields under joined names, such as position.x."""
    if isinstance(value, Scalar):
        yield name, value
    elif len(value) > _MAX_FIELDS or name.count(".") > 4:
        raise InputError(f"{path}: '{name}' is too large or too deep for a field of a waypoint")
    elif isinstance(value, dict):
        turned = any(_HEADING.match(key) for key in value)
        for key, item in value.items():
            if turned and key.lower() == "pose" and _is_flat_list(item):
                key = Scalar("position")  # the heading has its own field, so a third number is z
            # A waypoint may be wrapped in its own name: "- dock: {x: 0, y: 0}".
            wrapper = not name and len(value) == 1 and not isinstance(item, Scalar)
            inner = "pose" if wrapper and key.lower() != "position" else key
            yield from _fields(path, item, f"{name}.{inner}" if name else inner)
    elif _is_flat_list(value):
        last = name.rpartition(".")[2].lower()
        if last in ("orientation", "rotation", "quaternion") and value:
            raise InputError(
                f"{path}, line {value[0].line}: the order of the numbers in {last} is unclear; "
                "name them x, y, z and w, or give yaw"
            )
        if last in ("", "pose", "position", "pos", "point", "xy") and len(value) <= 3:
            third = "yaw" if last in ("", "pose") else "z"
            yield from zip(("x", "y", third), value, strict=False)
        else:
            yield name, Scalar("[...]")
    else:
        yield name, Scalar("[...]")  # so that it is named among the ignored fields
