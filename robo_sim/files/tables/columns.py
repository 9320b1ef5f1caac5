"""What a column's name says: its role and its unit."""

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

Units = Mapping[str, float]


def _units(factors: Mapping[str, float]) -> Units:
    return {name: factor for names, factor in factors.items() for name in names.split()}


METRES = _units(
    {
        "m meter meters metre metres": 1.0,
        "cm": 0.01,
        "mm": 0.001,
        "km": 1000.0,
        "in inch inches": 0.0254,
        "ft feet": 0.3048,
    }
)
RADIANS = _units({"rad radian radians": 1.0, "deg degree degrees °": math.pi / 180})
SECONDS = _units(
    {
        "s sec secs seconds": 1.0,
        "ms msec millis": 1e-3,
        "us µs μs usec micros": 1e-6,
        "ns nsec": 1e-9,
    }
)
TIME_NAMES = "t stamp timestamp datetime clock"
TURN_RATES = _units({"rad/s radps": 1.0, "deg/s °/s dps": math.pi / 180})
PLAIN = _units({"- 1": 1.0})

_BRACKETS = re.compile(r"[(\[]\s*(?:in\s+)?([^)\]]*?)\s*[)\]]")
_WORDS = re.compile(r"(?:rad|deg|°)/s|[^\W_]+|[°\ufffd]")


class Column(NamedTuple):
    """Where a role's values are, and the factor to SI. Its unit is empty if none was given."""

    position: int
    label: str
    unit: str
    factor: float


@dataclass(frozen=True)
class Vocabulary:
    """The columns that one kind of file may have."""

    units: Mapping[str, Units]  # by role
    aliases: Mapping[str, str]  # by role: other names, in lower case and without separators
    fillers: frozenset[str]  # words that say nothing, as in pose_x
    example: str  # of a value for --columns

    def parse(self, label: str) -> tuple[str | None, str]:
        """The role that a label names, if any, and the unit that it gives."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower()
        bracket = _BRACKETS.search(spaced)
        words = _WORDS.findall(_BRACKETS.sub(" ", spaced))
        unit, suffix = bracket.group(1).strip("-") if bracket else "", ""
        if words in (["millis"], ["micros"]):  # Arduino's clocks
            words.insert(0, "time")
        if len(words) > 1 and (self.is_unit(words[-1]) or words[-1] == "\ufffd"):
            suffix = words.pop()
            words = words[:-1] if words[-1] == "in" else words
        name = "".join(word for word in words if word not in self.fillers)
        for role, units in self.units.items():
            if name == role or name in self.aliases.get(role, "").split():
                if unit and suffix and units.get(unit) != units.get(suffix):
                    return role, f"{suffix} or {unit}"
                return role, unit or suffix
        return None, unit or suffix

    def is_unit(self, text: str) -> bool:
        """Whether `text` is the unit of any role."""
        return not text.isdigit() and any(text in units for units in self.units.values())

    def advice(self) -> str:
        """How to settle what a file leaves unclear."""
        return f"name the columns in a header, or in order with --columns (such as {self.example})"


def identify(
    source: str, labels: Sequence[str], given: str, vocabulary: Vocabulary
) -> dict[str, Column]:
    """The columns by role, from `given` (--columns) or else from the file's own labels."""
    names = [name.strip() for name in given.split(",")] if given else labels
    columns: dict[str, Column] = {}
    for position, name in enumerate(names):
        role, unit = vocabulary.parse(name)
        if role is None:
            if given and name not in ("_", ""):
                known = ", ".join(vocabulary.units)
                raise InputError(f"--columns has '{name}', but takes only {known} and _")
            continue
        if role in columns:
            raise InputError(
                f"{source}: both '{columns[role].label}' and '{name}' could be {role}; "
                f"choose with --columns (such as {vocabulary.example})"
            )
        if not unit and position < len(labels):
            unit = vocabulary.parse(labels[position])[1]  # renaming "East (mm)" keeps the mm
        units = vocabulary.units[role]
        if unit and unit not in units:
            raise InputError(
                f"{source}: the unit '{unit}' of {role} is not one of {', '.join(units)}; "
                f"give one with --columns, as in {role}_{next(iter(units))}"
            )
        columns[role] = Column(position, name, unit, units.get(unit, 1.0))
    return columns


Row = tuple[int, list[str]]  # line number and cells


class Header(NamedTuple):
    """Without a header there are no labels, and its line is 0."""

    labels: list[str]
    line: int
    first_data_line: int


def find_header(
    path: Path, sample: list[tuple[int, str]], separator: str, vocabulary: Vocabulary
) -> Header:
    """`sample` is the first lines that aren't empty, with their numbers."""
    rows: list[Row] = []
    comments: list[Row] = []
    for number, line in sample:
        if line.startswith(f"%time{separator}field"):  # rostopic's header looks like a comment
            return Header(cells.trimmed(cells.split(line, separator)), number, number + 1)
        comment = cells.comment_in(line)
        row = cells.trimmed(cells.split(line if comment is None else comment, separator))
        (rows if comment is None else comments).append((number, row))
    numeric = [(n, row) for n, row in rows if any(map(cells.is_meant_as_number, row))]
    first_line, first = numeric[0] if numeric else (sys.maxsize, [])

    def known(row: Row) -> int:
        if any(map(cells.is_number, row[1])):
            return 0
        return sum(vocabulary.parse(cell)[0] is not None for cell in row[1])

    def fits(row: Row) -> bool:
        return row[0] < first_line and len(row[1]) >= len(first)

    enough = min(2, len(first))
    header = max(rows, key=known, default=(0, []))
    if not known(header):
        # A comment that names the columns, or else a full row of names that we don't know.
        named = [row for row in comments if fits(row) and known(row) >= max(enough, 1)]
        unknown = [row for row in rows if fits(row) and sum(map(bool, row[1])) >= enough]
        if not named and not unknown:
            return Header([], 0, first_line)
        header = (named or unknown)[-1]
    header_line, labels = header
    for number, row in numeric:
        if number < header_line and len(row) >= len(labels) and all(map(cells.is_number, row)):
            raise InputError(
                f"{path}, line {number}: numbers above the header in line {header_line}"
            )

    for number, row in [row for row in rows if row[0] > header_line][:1]:
        units = [cell.strip("()[]").lower() for cell in row]
        if any(map(vocabulary.is_unit, units)) and not any(map(cells.is_number, row)):
            pairs = itertools.zip_longest(labels, units, fillvalue="")
            labels = [f"{name} ({unit})" if unit else name for name, unit in pairs]
            return Header(labels, header_line, number + 1)
    return Header(labels, header_line, header_line + 1)
