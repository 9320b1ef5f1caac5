"""Routes as people keep them, read into waypoints."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.control.progress import MAX_VISITS, MAX_WAYPOINTS
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Stop, Waypoint, yaw_of_quaternion
from robo_sim.core.parameter_rules import in_order, shown
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.access import file_or_shipped
from robo_sim.files.routes.yaml_records import read_records
from robo_sim.files.tables import cells
from robo_sim.files.tables.columns import (
    METRES,
    PLAIN,
    RADIANS,
    SECONDS,
    Column,
    Vocabulary,
    identify,
)
from robo_sim.files.tables.table import Table
from robo_sim.files.yaml_tree import MAX_BYTES

DEFAULT_ROUTE = "square"
_QUATERNION = ("qx", "qy", "qz", "qw")
_WAITS = {**SECONDS, "min": 60.0}
_GEOGRAPHIC = re.compile(r"(?<![a-z])(lat|latitude|lon|lng|longitude)(?![a-z])", re.IGNORECASE)
_VOCABULARY = Vocabulary(
    units={
        "x": METRES,
        "y": METRES,
        "yaw": RADIANS,
        "wait": _WAITS,
        **dict.fromkeys(_QUATERNION, PLAIN),
    },
    aliases={
        "x": "xs px",
        "y": "ys py",
        "wait": "waittime pause dwell dwelltime",
        "yaw": "theta θ th heading angle orientation orientationyaw rotation rotationyaw",
        **{
            f"q{a}": f"o{a} quat{a} quaternion{a} rot{a} rotation{a} orientation{a}" for a in "xyzw"
        },
    },
    fillers=frozenset(
        "pose pos position translation point waypoint waypoints wp goal target field coord "
        "coordinate".split()
    ),
    example="x,y,yaw or _,x,y",
)

ErrorAt = Callable[[int, str], InputError]


@dataclass(frozen=True)
class Route:
    """Waypoints, where they came from, and how that was read."""

    waypoints: list[Waypoint]
    name: str
    how: str
    path: Path | None = None
    notes: tuple[str, ...] = ()  # what in the file is not driven

    @property
    def title(self) -> str:
        """A short name, for figures."""
        return Path(self.name).name if self.path else "the given waypoints"

    def __str__(self) -> str:
        return f"route {self.name}: {len(self.waypoints)} waypoints, read as {self.how}"


def route_of(parameters: Parameters) -> Route:
    """The route that the parameters ask for: one lap of it."""
    if parameters.waypoints:
        flat = parameters.waypoints
        points = [Waypoint(x, y) for x, y in zip(flat[::2], flat[1::2], strict=True)]
        route = Route(points, "from the waypoints parameter", "x, y pairs")
    else:
        route = read_route(parameters.route or DEFAULT_ROUTE, parameters.route_columns)
    check_size(route.waypoints, parameters.laps)
    return route


def waypoint_from(item: Any, what: str) -> Waypoint:
    """From the two or three numbers that a program gives."""
    try:
        x, y, yaw = item if len(in_order(item)) == 3 else (*item, None)
        point = Waypoint(float(x), float(y), None if yaw is None else float(yaw))  # type: ignore[arg-type]
        if math.hypot(point.x, point.y, point.yaw or 0.0) <= 2.0 * MAX_COORDINATE:
            return item._replace(**point._asdict()) if isinstance(item, Stop) else point
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} is {shown(item)}, but must be (x, y) or (x, y, yaw), all finite")


def check_size(waypoints: Sequence[Waypoint], laps: int) -> None:
    """Refuse a route beyond the limits."""
    if len(waypoints) > MAX_WAYPOINTS or len(waypoints) * laps > MAX_VISITS:
        raise InputError(
            f"the route has {len(waypoints):,} waypoints and laps is {laps}, but the limits are "
            f"{MAX_WAYPOINTS:,} in a lap and {MAX_VISITS:,} in all"
        )


def read_route(name: str, columns: str = "") -> Route:
    """Read a route file, or the shipped route of that name."""
    path = file_or_shipped("route", name)
    is_yaml = path.suffix.lower() in (".yaml", ".yml", ".json")
    waypoints, how, notes = (_from_yaml if is_yaml else _from_table)(path, columns)
    check_size(waypoints, 1)
    return Route(waypoints, name, how, path, tuple(notes))


def _from_table(path: Path, given: str) -> tuple[list[Waypoint], str, list[str]]:
    table = Table(path, _VOCABULARY, given, MAX_BYTES, MAX_WAYPOINTS)
    if not given and not table.labels and len(positions := table.numeric_positions()) == 2:
        for role, position in zip("xy", positions, strict=True):
            table.columns[role] = Column(position, role, "", 1.0)
    _refuse_geographic(path, table.labels, table.columns)
    table.require("x", "y")
    values = table.numbers(list(_VOCABULARY.units))
    waypoints = _waypoints(values, table.columns, table.error_at)
    how, notes = _describe(path, table.columns, table.labels)
    return waypoints, f"a table ({table.describe()}); {how}", table.notes + notes


def _from_yaml(path: Path, given: str) -> tuple[list[Waypoint], str, list[str]]:
    form, labels, rows, beside = read_records(path, given)
    positional = form != "named fields" or len(labels) >= len(given.split(","))
    columns = identify(str(path), labels, given if positional else "", _VOCABULARY)
    _refuse_geographic(path, labels, columns)
    if not {"x", "y"} <= columns.keys():
        raise InputError(f"{path}: waypoints need x and y, but have {', '.join(labels[:12])}")

    def error_at(row: int, cause: str) -> InputError:
        line = min((scalar.line for scalar in rows[row].values()), default=0)
        return InputError(f"{path}, {f'line {line}' if line else f'waypoint {row + 1}'}: {cause}")

    def number(row: int, role: str) -> float:
        scalar = rows[row].get(labels[columns[role].position])
        try:
            return math.nan if scalar is None else cells.to_number(scalar, ".")
        except ValueError:
            assert scalar is not None
            cause = f"{scalar[:40]!r} for {role} is not a number"
            raise InputError(f"{path}, line {scalar.line}: {cause}") from None

    values = {
        role: np.array([number(row, role) for row in range(len(rows))]) * column.factor
        for role, column in columns.items()
    }
    how, notes = _describe(path, columns, labels, beside)
    return _waypoints(values, columns, error_at), f"YAML ({form}); {how}", notes


def _refuse_geographic(path: Path, labels: Sequence[str], columns: dict[str, Column]) -> None:
    used = [labels[columns[role].position] for role in "xy" if role in columns and labels]
    if any(map(_GEOGRAPHIC.search, used or labels)):
        raise InputError(f"{path}: latitude and longitude are not metres; convert them to x and y")


def _waypoints(
    values: dict[str, Floats], columns: dict[str, Column], error_at: ErrorAt
) -> list[Waypoint]:
    for role, column in values.items():
        # A waypoint may go without a heading, but not without a position.
        bad = ~(np.abs(column) <= MAX_COORDINATE) & (role in ("x", "y") or ~np.isnan(column))
        if bad.any():
            row = int(bad.argmax())
            found = "missing" if np.isnan(column[row]) else f"{column[row]:g}"
            raise error_at(row, f"{role} is {found}, but must be within ±{MAX_COORDINATE:g}")

    yaws = values.get("yaw", np.full(len(values["x"]), np.nan))
    beyond_a_turn = np.abs(yaws) > 1.001 * math.tau
    if beyond_a_turn.any() and not columns["yaw"].unit:
        row = int(beyond_a_turn.argmax())
        raise error_at(
            row,
            f"yaw is {yaws[row]:g}, which could be degrees; call it yaw_deg or yaw_rad, in the "
            "file or in --columns",
        )
    if "yaw" not in values and {"qz", "qw"} <= values.keys():
        parts = [np.nan_to_num(values.get(role, 0.0 * values["x"])) for role in _QUATERNION]
        quaternions = np.column_stack(parts).tolist()
        yaws = np.array([yaw_of_quaternion(*q) if any(q) else math.nan for q in quaternions])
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


def _describe(
    path: Path, columns: dict[str, Column], labels: Sequence[str], beside: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """Where the values came from, and a warning about what was not used."""
    turned = "yaw" not in columns and {"qz", "qw"} <= columns.keys()
    used = {role: c for role, c in columns.items() if turned or role not in _QUATERNION}
    parts = [
        f"{role} from column {column.position + 1} in {column.unit or usual}"
        for role, usual in (("x", "m"), ("y", "m"), ("yaw", "rad"), ("wait", "s"))
        if (column := used.get(role))
    ]
    if turned:
        parts.append("yaw from the quaternion")
    positions = {column.position for column in used.values()}
    ignored = [label for i, label in enumerate(labels) if label and i not in positions]
    how = ", ".join(parts) + (f"; ignored: {', '.join(ignored[:12])}" if ignored else "")
    unused = ", ".join([*ignored, *beside][:40])
    note = f"{path}: ignored: {unused}; only x, y, the heading and wait are driven"
    return how, [note] if unused else []
