"""Reads routes from tables, YAML and JSON, into waypoints."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.control.progress import MAX_VISITS, MAX_WAYPOINTS
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Stop, Waypoint, yaw_from_quaternion
from robo_sim.core.parameter_rules import abbreviate, require_sequence
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.access import find_file_or_shipped
from robo_sim.files.table_layout import (
    ANGLE_UNITS,
    DIMENSIONLESS,
    LENGTH_UNITS,
    TIME_UNITS,
    Column,
    Schema,
    parse_number,
)
from robo_sim.files.tables import Table
from robo_sim.files.yaml_tree import MAX_BYTES, Scalar, read_yaml

DEFAULT_ROUTE = "square"
_QUATERNION = ("qx", "qy", "qz", "qw")
_QUATERNION_PREFIXES = ("o", "quat", "quaternion", "rot", "rotation", "orientation")
_SCHEMA = Schema(
    units={
        "x": LENGTH_UNITS,
        "y": LENGTH_UNITS,
        "yaw": ANGLE_UNITS,
        "wait": {**TIME_UNITS, "min": 60.0},
        **dict.fromkeys(_QUATERNION, DIMENSIONLESS),
    },
    aliases={
        "x": "xs px",
        "y": "ys py",
        "wait": "waittime pause dwell dwelltime",
        "yaw": "theta θ th heading angle orientation orientationyaw rotation rotationyaw",
        **{f"q{a}": " ".join(prefix + a for prefix in _QUATERNION_PREFIXES) for a in "xyzw"},
    },
    ignored_words="pose pos position translation point waypoint waypoints wp goal target field "
    "coord coordinate".split(),
    example="x,y,yaw or _,x,y",
)
_GEOGRAPHIC = re.compile(r"(?<![a-z])(lat|latitude|lon|lng|longitude)(?![a-z])", re.IGNORECASE)
_HEADING_KEY = re.compile("orientation|rotation|quaternion|yaw|theta|heading", re.IGNORECASE)
_ROUTE_KEYS = {"waypoints", "poses", "points", "route", "path", "goals"}
_UNIT_KEYS = {"unit", "units"}
_SI_UNITS = {"m", "meter", "meters", "metre", "metres", "rad", "radians", "si"}
_MAX_FIELDS = 200
_NAMED_FIELDS = "named fields"

_Record = dict[str, Scalar]  # one waypoint of a YAML file, by label


@dataclass(frozen=True)
class Route:
    """One lap of waypoints, with their source and a description of how it was read."""

    waypoints: list[Waypoint]
    name: str
    layout: str
    path: Path | None = None
    warnings: tuple[str, ...] = ()  # about what in the file is ignored

    @property
    def title(self) -> str:
        return Path(self.name).name if self.path else "the given waypoints"

    def __str__(self) -> str:
        return f"route {self.name}: {len(self.waypoints)} waypoints, read as {self.layout}"


def load_route(parameters: Parameters) -> Route:
    """Return the route of the `waypoints` parameter, or else read the one that `route` names."""
    if flat := parameters.waypoints:
        points = [Waypoint(x, y) for x, y in zip(flat[::2], flat[1::2], strict=True)]
        route = Route(points, "from the waypoints parameter", "x, y pairs")
    else:
        route = read_route(parameters.route or DEFAULT_ROUTE, parameters.route_columns)
    check_route_size(route.waypoints, parameters.laps)
    return route


def read_route(name: str, columns: str = "") -> Route:
    """Read a route file, or the shipped route of that name. `columns` is as for --columns."""
    path = find_file_or_shipped("route", name)
    read = _read_yaml_route if path.suffix.lower() in (".yaml", ".yml", ".json") else _read_table
    waypoints, layout, warnings = read(path, columns)
    check_route_size(waypoints, 1)
    return Route(waypoints, name, layout, path, tuple(warnings))


def to_waypoint(item: Any, what: str) -> Waypoint:
    """Validate a caller's (x, y) or (x, y, yaw) as a waypoint. `what` names it in the error."""
    try:
        x, y, yaw = item if len(require_sequence(item)) == 3 else (*item, None)
        point = Waypoint(float(x), float(y), None if yaw is None else float(yaw))  # type: ignore[arg-type]
        if math.hypot(point.x, point.y, point.yaw or 0.0) <= 2.0 * MAX_COORDINATE:
            return item._replace(**point._asdict()) if isinstance(item, Stop) else point
    except (TypeError, ValueError, OverflowError):
        pass
    form = f"(x, y) or (x, y, yaw), all finite and within {MAX_COORDINATE:,.0f} of 0"
    raise InputError(f"{what} is {abbreviate(item)}, but must be {form}")


def check_route_size(waypoints: Sequence[Waypoint], laps: int) -> None:
    if len(waypoints) > MAX_WAYPOINTS or len(waypoints) * laps > MAX_VISITS:
        raise InputError(
            f"the route has {len(waypoints):,} waypoints and laps is {laps}, but the limits are "
            f"{MAX_WAYPOINTS:,} in a lap and {MAX_VISITS:,} in all"
        )


def _read_table(path: Path, override: str) -> tuple[list[Waypoint], str, list[str]]:
    """Read a text table into waypoints, a description of its layout, and warnings."""
    table = Table(path, _SCHEMA, override, MAX_BYTES, MAX_WAYPOINTS)
    if not override and not table.labels and len(positions := table.numeric_positions()) == 2:
        table.columns |= {"x": Column(positions[0], "x"), "y": Column(positions[1], "y")}
    _reject_geographic(path, table.labels, table.columns)
    table.require("x", "y")
    waypoints = _build_waypoints(table.read_values(_SCHEMA.units), table.columns, table.error_at)
    layout, warnings = _describe_columns(path, table.columns, table.labels)
    return waypoints, f"a table ({table.describe()}); {layout}", table.warnings + warnings


def _read_yaml_route(path: Path, override: str) -> tuple[list[Waypoint], str, list[str]]:
    """Read YAML or JSON into waypoints, a description of its layout, and warnings."""
    tree = read_yaml(path, MAX_WAYPOINTS)
    lists = list(_find_lists(path, tree, ""))
    lists = [item for item in lists if _ROUTE_KEYS & set(item[0].lower().split("/"))] or lists
    if len(lists) > 1:
        names = ", ".join(key_path.strip("/") for key_path, _ in lists[:6])
        raise InputError(f"{path}: has several lists ({names}); keep one route in a file")
    if not lists:
        raise InputError(f"{path}: has no waypoints; write them as 'waypoints: [[x, y], ...]'")
    key_path, entries = lists[0]
    form, labels, records = _to_records(path, entries, override)
    if form == _NAMED_FIELDS and len(labels) < len(override.split(",")):
        override = ""
    columns = _SCHEMA.match_columns(path, labels, override)
    _reject_geographic(path, labels, columns)
    if not {"x", "y"} <= columns.keys():
        raise InputError(f"{path}: waypoints need x and y, but have {', '.join(labels[:12])}")

    def error_at(row: int, cause: str) -> InputError:
        line = min((scalar.line for scalar in records[row].values()), default=0)
        return InputError(f"{path}, {f'line {line}' if line else f'waypoint {row + 1}'}: {cause}")

    def parse_field(record: _Record, role: str) -> float:
        scalar = record.get(labels[columns[role].position], Scalar())
        try:
            return parse_number(scalar)
        except ValueError:
            cause = f"{scalar[:40]!r} for {role} is not a number"
            raise InputError(f"{path}, line {scalar.line}: {cause}") from None

    values = {
        role: np.array([parse_field(record, role) for record in records]) * column.factor
        for role, column in columns.items()
    }
    layout, warnings = _describe_columns(path, columns, labels, list(_sibling_keys(tree, key_path)))
    return _build_waypoints(values, columns, error_at), f"YAML ({form}); {layout}", warnings


def _reject_geographic(path: Path, labels: Sequence[str], columns: dict[str, Column]) -> None:
    """Raise InputError if the coordinates are labeled as latitude or longitude."""
    positions = [columns[role].position for role in "xy" if role in columns]
    used = [label for position, label in enumerate(labels) if position in positions]
    if any(map(_GEOGRAPHIC.search, used or labels)):
        raise InputError(f"{path}: latitude and longitude are not metres; convert them to x and y")


def _build_waypoints(
    values: dict[str, Floats],
    columns: dict[str, Column],
    error_at: Callable[[int, str], InputError],
) -> list[Waypoint]:
    """Validate the values of each role, and combine them. `error_at` makes the error for a row."""
    for role, column in values.items():
        # A waypoint may go without a heading, but not without a position.
        invalid = ~(np.abs(column) <= MAX_COORDINATE) & (role in ("x", "y") or ~np.isnan(column))
        if invalid.any():
            row = int(invalid.argmax())
            text = "missing" if np.isnan(column[row]) else f"{column[row]:g}"
            raise error_at(row, f"{role} is {text}, but must be within ±{MAX_COORDINATE:g}")

    yaws = values.get("yaw", np.full(len(values["x"]), np.nan))
    exceeds_full_turn = np.abs(yaws) > 1.001 * math.tau
    if exceeds_full_turn.any() and not columns["yaw"].unit:
        row = int(exceeds_full_turn.argmax())
        advice = "call it yaw_deg or yaw_rad, in the file or in --columns"
        raise error_at(row, f"yaw is {yaws[row]:g}, which could be degrees; {advice}")
    if "yaw" not in columns and {"qz", "qw"} <= columns.keys():
        parts = [np.nan_to_num(values.get(role, 0.0 * values["x"])) for role in _QUATERNION]
        quaternions = np.column_stack(parts).tolist()
        yaws = np.array([yaw_from_quaternion(*q) if any(q) else math.nan for q in quaternions])
    waypoints = [
        Waypoint(x, y, None if math.isnan(yaw) else yaw)
        for x, y, yaw in np.column_stack((values["x"], values["y"], yaws)).tolist()
    ]
    for row in np.flatnonzero(np.nan_to_num(values.get("wait", 0.0))).tolist():
        waypoints[row] = stop = Stop(*waypoints[row])
        stop.wait = float(values["wait"][row])
        if stop.wait < 0.0:
            raise error_at(row, f"wait is {stop.wait:g}, but can't be negative")
    return waypoints


def _describe_columns(
    path: Path, columns: dict[str, Column], labels: Sequence[str], other_keys: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """Describe where each value came from, and warn of ignored columns and `other_keys`."""
    parts = [
        f"{role} from column {column.position + 1} in {column.unit or default_unit}"
        for role, default_unit in (("x", "m"), ("y", "m"), ("yaw", "rad"), ("wait", "s"))
        if (column := columns.get(role))
    ]
    if uses_quaternion := "yaw" not in columns and {"qz", "qw"} <= columns.keys():
        parts.append("yaw from the quaternion")
    used = {c.position for role, c in columns.items() if uses_quaternion or role not in _QUATERNION}
    ignored = [label for position, label in enumerate(labels) if label and position not in used]
    layout = ", ".join(parts) + (f"; ignored: {', '.join(ignored[:12])}" if ignored else "")
    unused = ", ".join([*ignored, *other_keys][:40])
    warning = f"{path}: ignored: {unused}; only x, y, the heading and wait are driven"
    return layout, [warning] if unused else []


def _find_lists(path: Path, tree: Any, key_path: str) -> Iterator[tuple[str, Any]]:
    """Yield each list, or mapping of like entries, that could be a route, with its key path."""
    if isinstance(tree, list) and tree:
        yield key_path, tree
    if not isinstance(tree, dict) or not tree:
        return
    for key in tree:
        if key.lower() in _UNIT_KEYS and str(tree[key]).lower() not in _SI_UNITS:
            raise InputError(
                f"{path}, line {key.line}: {key} is not applied; remove it and put the unit "
                "in the field names (x_mm, yaw_deg) or in --columns"
            )
    could_be_route = key_path.rpartition("/")[2].lower() in _ROUTE_KEYS or len(tree) > 1
    if not could_be_route or _ROUTE_KEYS & tree.keys() or not all(map(_is_waypoint, tree.values())):
        for key, value in tree.items():
            yield from _find_lists(path, value, f"{key_path}/{key}")
        return
    axes = {word for key in tree for word in key.lower().split("_")} & {"x", "y", "xs", "ys"}
    columns = list(tree.values())
    if len(axes) > 1 and all(map(_is_flat_list, columns)) and len(set(map(len, columns))) == 1:
        # As in x: [...], y: [...], rather than named waypoints.
        tree = [dict(zip(tree, row, strict=True)) for row in zip(*columns, strict=True)]
    yield key_path, tree


def _sibling_keys(tree: Any, key_path: str) -> Iterator[str]:
    """Yield the other keys of each mapping on the way down to `key_path`, except unit keys."""
    for key, value in tree.items() if key_path and isinstance(tree, dict) else ():
        if f"{key_path}/".startswith(f"/{key}/"):
            yield from _sibling_keys(value, key_path[len(key) + 1 :])
        elif key.lower() not in _UNIT_KEYS:
            yield key


def _is_waypoint(value: Any) -> bool:
    """Whether a YAML value could be one waypoint: a flat list, or a mapping without a route."""
    if isinstance(value, dict):
        return not (_ROUTE_KEYS | {"ros__parameters"}) & value.keys()
    return _is_flat_list(value)


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, Scalar) for item in value)


def _convert_nav2_waypoint(key: str, entry: Any) -> dict[str, Any] | None:
    """Name the numbers of an entry that Nav2's RViz panel saved; None for any other entry."""
    if not key.startswith("waypoint") or not isinstance(entry, dict):
        return None
    fields = entry.get("pose", ""), entry.get("orientation", "")
    if not all(map(_is_flat_list, fields)) or list(map(len, fields)) != [3, 4]:
        return None
    names = ["x", "y", "z", "qw", "qx", "qy", "qz"]  # the panel writes w first
    return entry | {"pose": dict(zip(names, fields[0] + fields[1], strict=True)), "orientation": {}}


def _to_records(path: Path, entries: Any, override: str) -> tuple[str, list[str], list[_Record]]:
    """Tabulate YAML waypoints. Returns the name of their form, the labels and the records."""
    if isinstance(entries, dict):
        converted = [_convert_nav2_waypoint(key, entry) for key, entry in entries.items()]
        if all(converted):
            return "a file from Nav2's RViz panel", *_tabulate_mappings(path, converted)
        entries = list(entries.values())
    if _is_flat_list(entries):
        groups = _group_numbers(path, entries, override)
        return "a flat list", *_tabulate_lists(path, groups, override)
    if all(map(_is_flat_list, entries)):
        return "lists of numbers", *_tabulate_lists(path, entries, override)
    return _NAMED_FIELDS, *_tabulate_mappings(path, entries)


def _group_numbers(path: Path, numbers: list[Scalar], override: str) -> list[list[Scalar]]:
    """Split a flat list into pairs or triples, whichever fits, or as --columns says."""
    sizes = [len(override.split(","))] if override else [2, 3]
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


def _tabulate_lists(
    path: Path, entries: list[list[Scalar]], override: str
) -> tuple[list[str], list[_Record]]:
    """Return labels (x, y, yaw, or as many as --columns has) and a record for each list."""
    longest = max(entries, key=len)
    if override:
        labels = [f"number {i + 1}" for i in range(len(override.split(",")))]
    elif len(longest) <= 3:
        labels = ["x", "y", "yaw"][: max(len(longest), 2)]
    else:
        raise InputError(
            f"{path}, line {longest[0].line}: which of {len(longest)} numbers are x, y and yaw "
            "is unclear; name them in order with --columns (such as x,y,_,yaw)"
        )
    return labels, [dict(zip(labels, entry, strict=False)) for entry in entries]


def _tabulate_mappings(path: Path, entries: list[Any]) -> tuple[list[str], list[_Record]]:
    """Flatten each waypoint to a record, and return all field names and the records."""
    spellings: dict[str, str] = {}  # X in one waypoint and x in the next are one field
    records: list[_Record] = [{} for _ in entries]
    for record, entry in zip(records, entries, strict=True):
        for name, scalar in _flatten_fields(path, entry, ""):
            label = spellings.setdefault(name.lower(), name)
            if label in record:
                raise InputError(f"{path}, line {scalar.line}: {name} is given twice")
            record[label] = scalar
    return list(spellings.values()), records


def _flatten_fields(path: Path, value: Any, name: str) -> Iterator[tuple[str, Scalar]]:
    """Yield a waypoint's nested fields under dotted names, such as position.x."""
    if isinstance(value, Scalar):
        yield name, value
    elif len(value) > _MAX_FIELDS or name.count(".") > 4:
        raise InputError(f"{path}: '{name}' is too large or too deep for a field of a waypoint")
    elif isinstance(value, dict):
        has_heading = any(map(_HEADING_KEY.match, value))
        for key, item in value.items():
            if has_heading and key.lower() == "pose" and _is_flat_list(item):
                key = "position"  # the heading has its own field, so a third number is z
            # A waypoint may be wrapped in its own name: "- dock: {x: 0, y: 0}".
            is_wrapper = not name and len(value) == 1 and not isinstance(item, Scalar)
            inner = "pose" if is_wrapper and key.lower() != "position" else key
            yield from _flatten_fields(path, item, f"{name}.{inner}" if name else inner)
    else:
        key, is_flat = name.rpartition(".")[2].lower(), _is_flat_list(value)
        if is_flat and value and key in ("orientation", "rotation", "quaternion"):
            raise InputError(
                f"{path}, line {value[0].line}: the order of the numbers in {key} is unclear; "
                "name them x, y, z and w, or give yaw"
            )
        if is_flat and len(value) <= 3 and key in ("", "pose", "position", "pos", "point", "xy"):
            yield from zip(("x", "y", "yaw" if key in ("", "pose") else "z"), value, strict=False)
        else:
            yield name, Scalar("[...]")  # so that it is named among the ignored fields
