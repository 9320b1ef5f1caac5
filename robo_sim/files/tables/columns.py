"""Finds a table's header, and maps its labels to roles (x, time, left...) and units."""

import itertools
import math
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.files.tables import cells

Units = Mapping[str, float]  # each spelling's factor to SI
Row = tuple[int, list[str]]  # line number and cells

LENGTH_UNITS: Units = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0),
    **{"cm": 0.01, "mm": 0.001, "km": 1000.0},
    **dict.fromkeys(("in", "inch", "inches"), 0.0254),
    **dict.fromkeys(("ft", "feet"), 0.3048),
}
ANGLE_UNITS: Units = {
    **dict.fromkeys(("rad", "radian", "radians"), 1.0),
    **dict.fromkeys(("deg", "degree", "degrees", "°"), math.pi / 180),
}
TIME_UNITS: Units = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "micros"), 1e-6),
    **dict.fromkeys(("ns", "nsec"), 1e-9),
}
ANGULAR_VELOCITY_UNITS: Units = {
    **dict.fromkeys(("rad/s", "radps"), 1.0),
    **dict.fromkeys(("deg/s", "°/s", "dps"), math.pi / 180),
}
DIMENSIONLESS: Units = {"-": 1.0, "1": 1.0}
TIME_ALIASES = "t stamp timestamp datetime clock"

_BRACKETED_UNIT = re.compile(r"[(\[]\s*(?:in\s+)?([^)\]]*?)\s*[)\]]")
_WORD = re.compile(r"(?:rad|deg|°)/s|[^\W_]+|[°\ufffd]")


class Column(NamedTuple):
    """A column's position and label, its unit (empty if none was given), and the factor to SI."""

    position: int
    label: str
    unit: str = ""
    factor: float = 1.0


@dataclass(frozen=True)
class Schema:
    """The columns that one kind of file may have, and the labels that name them."""

    units: Mapping[str, Units]  # by role
    aliases: Mapping[str, str]  # by role: other names, in lower case and without separators
    ignored_words: Sequence[str]  # such as the "pose" of pose_x
    example: str  # of a value for --columns

    def parse_label(self, label: str) -> tuple[str | None, str]:
        """Return the role that a label names, or None, and its unit, or an empty string."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower()
        bracket = _BRACKETED_UNIT.search(spaced)
        words = _WORD.findall(_BRACKETED_UNIT.sub(" ", spaced))
        unit, suffix = bracket.group(1).strip("-") if bracket else "", ""
        if words in (["millis"], ["micros"]):  # Arduino's clocks
            words.insert(0, "time")
        if len(words) > 1 and (self.is_unit(words[-1]) or words[-1] == "\ufffd"):
            suffix = words.pop()
            words = words[:-1] if words[-1] == "in" else words
        name = "".join(word for word in words if word not in self.ignored_words)
        for role, units in self.units.items():
            if name == role or name in self.aliases.get(role, "").split():
                if unit and suffix and units.get(unit) != units.get(suffix):
                    return role, f"{suffix} or {unit}"  # which `match_columns` rejects
                return role, unit or suffix
        return None, unit or suffix

    def is_unit(self, text: str) -> bool:
        """Whether `text` is the unit of any role."""
        return not text.isdigit() and any(text in units for units in self.units.values())

    def match_columns(self, path: Path, labels: Sequence[str], override: str) -> dict[str, Column]:
        """Return the columns by role, from `override` (--columns) or else the file's labels."""
        names = [name.strip() for name in override.split(",")] if override else labels
        columns: dict[str, Column] = {}
        for position, name in enumerate(names):
            role, unit = self.parse_label(name)
            if role is None:
                if override and name not in ("_", ""):
                    roles = ", ".join(self.units)
                    raise InputError(f"--columns has '{name}', but takes only {roles} and _")
                continue
            if role in columns:
                raise InputError(
                    f"{path}: both '{columns[role].label}' and '{name}' could be {role}; "
                    f"choose with --columns (such as {self.example})"
                )
            if not unit and position < len(labels):
                unit = self.parse_label(labels[position])[1]  # renaming "East (mm)" keeps the mm
            units = self.units[role]
            if unit and unit not in units:
                raise InputError(
                    f"{path}: the unit '{unit}' of {role} is not one of {', '.join(units)}; "
                    f"give one with --columns, as in {role}_{next(iter(units))}"
                )
            columns[role] = Column(position, name, unit, units.get(unit, 1.0))
        return columns


def find_header(
    path: Path, sample: list[tuple[int, str]], separator: str, schema: Schema
) -> tuple[list[str], int, int]:
    """Return a table's labels, the header's line (0 without one), and the first line of data.

    `sample` is the first lines that aren't empty, with their numbers.
    """
    rows: list[Row] = []
    comments: list[Row] = []
    for number, line in sample:
        if line.startswith(f"%time{separator}field"):  # rostopic's header looks like a comment
            return cells.trim_row(cells.split_row(line, separator)), number, number + 1
        row = cells.trim_row(cells.split_row(cells.uncomment(line), separator))
        (comments if cells.is_comment(line) else rows).append((number, row))
    numeric = [(number, row) for number, row in rows if any(map(cells.looks_numeric, row))]
    first_line, first_row = numeric[0] if numeric else (sys.maxsize, [])

    def count_roles(row: Row) -> int:
        if any(map(cells.is_number, row[1])):
            return 0
        return sum(schema.parse_label(cell)[0] is not None for cell in row[1])

    def covers_data(row: Row) -> bool:
        return row[0] < first_line and len(row[1]) >= len(first_row)

    header = max(rows, key=count_roles, default=(0, []))
    if not count_roles(header):
        # Fall back on a comment that names the columns, and then on a full row of unknown names.
        minimum = min(2, len(first_row))
        named = [row for row in comments if covers_data(row) and count_roles(row) >= (minimum or 1)]
        unknown = [row for row in rows if covers_data(row) and sum(map(bool, row[1])) >= minimum]
        if not named and not unknown:
            return [], 0, first_line
        header = (named or unknown)[-1]
    header_line, labels = header
    for number, row in numeric:
        if number < header_line and len(row) >= len(labels) and all(map(cells.is_number, row)):
            raise InputError(
                f"{path}, line {number}: numbers above the header in line {header_line}"
            )

    next_line, next_row = next((row for row in rows if row[0] > header_line), (0, []))
    units = [cell.strip("()[]").lower() for cell in next_row]
    if any(map(schema.is_unit, units)) and not any(map(cells.is_number, next_row)):
        pairs = itertools.zip_longest(labels, units, fillvalue="")
        labels = [f"{name} ({unit})" if unit else name for name, unit in pairs]
        return labels, header_line, next_line + 1
    return labels, header_line, header_line + 1


def translate_ros_labels(
    labels: list[str], rows: Sequence[Sequence[str]], joints: Sequence[str]
) -> list[str]:
    """Rename the time and wheel columns of `rostopic echo -p` and PlotJuggler to roles and units.

    `joints` names the left and the right wheel's joint.
    """
    if not labels or labels[0] not in ("%time", "__time"):
        return labels
    first_row = dict(zip(labels, rows[0], strict=False))
    renamed = {"%time": "time_ns", "__time": "time_s"}
    if first_row.get("field.header.stamp", "0").strip("0."):
        renamed = {"%time": "received", "field.header.stamp": "time_ns"}
    wheels = {
        position: side
        for position, label in enumerate(labels)
        for side, joint in zip(("left", "right"), joints, strict=False)
        if label.endswith(f"/{joint}/position")
        or (
            label.startswith("field.position")
            and first_row.get(label.replace("position", "name")) == joint
        )
    }
    # Whole numbers throughout are counts, as on encoder_ticks.
    values = [row[position] for row in rows for position in wheels if position < len(row)]
    are_integers = all(re.fullmatch(r"(-?\d+(\.0*)?)?", value) for value in values)
    for position, side in wheels.items():
        in_ticks = are_integers and "joint_states" not in labels[position]
        renamed[labels[position]] = f"{side}_ticks" if in_ticks else f"{side}_rad"
    return [renamed.get(label, label) for label in labels]
