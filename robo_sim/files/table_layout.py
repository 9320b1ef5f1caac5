"""Detects a text table's layout: its separator, header, column roles (x, time...) and units.

It also splits lines into cells, parses numbers, and converts serial monitor output.
"""

import csv
import itertools
import math
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from robo_sim.core.errors import InputError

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

SAMPLE_LINES = 200  # the layout is detected from this many lines
# On a tie the earlier one wins: "1,5 2,5" is two numbers, not three cells.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces", ",": "commas"}

_COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])|%|//)+")  # #N/A and #REF! are cells
_TRAILING_COMMENT = re.compile(r"(?<=\d)\s+#.*")
# The quotes must enclose a whole cell, which rules out inch marks and quotes in comments.
_QUOTED_CELL = re.compile(r'(?:^|(?<=[,;|\t])) *"[^"]*(?:""[^"]*)*" *(?=[,;|\t]|$)', re.M)
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?:\s+[(\[][^)\]]*[)\]])?')
_NUMBER = re.compile(r"[-+\u2212]?(?:\d+(?:[.,]\d+)?|\d+\.|[.,]\d+)(?:[eE][-+]?\d+)?")
_NUMBER_OR_TYPO = re.compile(r"[-+\u2212(\[]*[.,]?\d[\w.,+-]*[)\]]*(?<![a-zA-Z]{2})")
_CLOCK_TIME = re.compile(
    r"(?:\d+[-/.]\d+[-/.]\d+[T ]+)?(?:(\d\d?):|(?=\d+:\d\d[.,]))(\d\d?):(\d\d(?:[.,]\d+)?)"
    r" ?(?:([AP])M|Z|UTC|[-+]\d\d:?\d\d)?",
    re.IGNORECASE,
)
_LOG_PREFIX = re.compile(
    r"\[?(?P<clock>\d\d:\d\d:\d\d[.:]\d+)(?:] | ?-> ?| > )"  # a serial monitor
    r"|[\d-]{10} (?P<logged>[\d:]{8},\d{3}) .*?(?:DEBUG|INFO|WARNING)[]:\s-]+"  # Python's logging
    r"|(?:\[\S+] )?\[ ?[A-Z]+] \[(?P<stamp>\d+\.\d+)](?: \[\S+])?: "  # a ROS log
)
_KEY_VALUE = re.compile(
    r"\b([^\W\d][\w ()\[\]/]{0,30}?) *[=:] *([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?![:\d])"
    r"(?: ?(ms|us|s|mm|cm|m|rad|deg|ticks)\b(?! *[=:]))?"
)
_MISSING_VALUES = {"", "-", "~", "null", "none", "na", "n/a", "#n/a"}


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
            return trim_row(split_row(line, separator)), number, number + 1
        mark = _COMMENT.match(line)
        row = trim_row(split_row(line[mark.end() if mark else 0 :], separator))
        (comments if mark else rows).append((number, row))
    numeric = [(number, row) for number, row in rows if any(map(looks_numeric, row))]
    first_line, first_row = numeric[0] if numeric else (sys.maxsize, [])

    def count_roles(row: Row) -> int:
        if any(map(is_number, row[1])):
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
        if number < header_line and len(row) >= len(labels) and all(map(is_number, row)):
            cause = f"numbers above the header in line {header_line}"
            raise InputError(f"{path}, line {number}: {cause}")

    next_line, next_row = next((row for row in rows if row[0] > header_line), (0, []))
    units = [cell.strip("()[]").lower() for cell in next_row]
    if any(map(schema.is_unit, units)) and not any(map(is_number, next_row)):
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


def split_lines(text: str) -> list[str]:
    """Split text into lines, joining those that a quoted cell spans.

    Empty lines follow a joined one, so that line numbers stay those of the file.
    """
    if '"' not in text:
        return text.split("\n")
    lines = []
    for row in _QUOTED_CELL.sub(_mask_line_breaks, text).split("\n"):
        lines += [row.replace("\0", " "), *[""] * row.count("\0")]
    return lines


def _mask_line_breaks(cell: re.Match[str]) -> str:
    """Replace a quoted cell's line breaks with NUL, unless its quotes are in two complete rows."""
    if "\n" not in cell[0]:
        return cell[0]
    text = cell.string
    start, end = text.rfind("\n", 0, cell.start()) + 1, text.find("\n", cell.end())
    lines = text[start : end if end > 0 else None].split("\n")
    first, last = re.split(r"[,;|\t]", lines[0]), re.split(r"[,;|\t]", lines[-1])
    if len(first) == len(last) and all(sum(map(is_number, row)) > 1 for row in (first, last)):
        return cell[0]  # ditto marks or stray quotes
    return cell[0].replace("\n", "\0")


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def split_row(line: str, separator: str, width: int = 0) -> list[str]:
    """Split a line into unquoted cells, and drop a trailing comment.

    `width` is the table's number of columns, if it is known.
    """
    row = _split_cells(line, separator)
    if "#" not in line:
        return row
    before_comment = _split_cells(_TRAILING_COMMENT.sub("", line), separator)
    # In "1,0,bay 2 #left,90" the mark is part of a cell, since the row isn't over yet.
    row_continues = any(map(is_number, row[len(before_comment) : width]))
    return row if row_continues and (separator != " " or len(row) == width) else before_comment


def _split_cells(line: str, separator: str) -> list[str]:
    """Split at the separator, except within quotes or before a bracketed unit, as in "x (m)"."""
    if separator == " ":
        if '"' in line or "(" in line or "[" in line:
            return [cell.strip('"') for cell in _SPACED_CELL.findall(line)]
        return line.split()
    if '"' in line and len(line) < csv.field_size_limit():
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def trim_row(row: Sequence[str]) -> list[str]:
    """Strip each cell, and drop the empty ones that spreadsheets leave at the end."""
    stripped = [cell.strip() for cell in row]
    while stripped and not stripped[-1]:
        stripped.pop()
    return stripped


def detect_separator(lines: Sequence[str]) -> str:
    """Choose the separator that yields the most numbers and clock times in most lines."""

    def count_values(line: str, separator: str) -> int:
        row = split_row(line, separator)
        return sum(is_number(cell) or parse_time_of_day(cell) is not None for cell in row)

    counts = [{mark: count_values(line, mark) for mark in SEPARATORS} for line in lines]
    # A title with a number in it gets no vote, unless the table has only one column.
    voters = [count for count in counts if max(count.values()) > 1]
    voters = voters or [count for count in counts if any(count.values())]
    votes = {
        separator: sum(count[separator] == max(count.values()) for count in voters)
        for separator in SEPARATORS
        if any(separator in line for line in lines)
    }
    if not voters:
        return next((separator for separator in "\t;|," if separator in votes), " ")
    if all(max(count.values()) == 1 == count["\t"] for count in voters):
        return "\t"  # one column: a space in its name separates nothing
    majority = (separator for separator in votes if 2 * votes[separator] >= len(voters))
    return next(majority, max(votes, key=votes.__getitem__, default=","))


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number, a clock time, or a mistyped number that is not a title."""
    cell = cell.strip()
    return (
        _NUMBER_OR_TYPO.fullmatch(cell) is not None
        or cell.lower() in ("nan", "inf", "-inf")
        or parse_time_of_day(cell) is not None
    )


def parse_number(cell: str, decimal_mark: str = ".") -> float:
    """Return a cell's number, or NaN for a missing value. Raises ValueError for anything else."""
    text = cell.strip().replace("\u2212", "-")
    if text.lower() in _MISSING_VALUES:
        return math.nan
    if decimal_mark == "," and "." in text:
        raise ValueError(text)
    return float(text.replace(decimal_mark, "."))


def parse_time_of_day(cell: str) -> float | None:
    """Return a clock time as seconds since midnight, ignoring any date; None for other cells."""
    if not (match := _CLOCK_TIME.fullmatch(cell.strip())):
        return None
    hours, minutes, seconds, am_pm = match.groups("0")
    hour = int(hours) if am_pm == "0" else int(hours) % 12 + 12 * (am_pm.upper() == "P")
    return 3600.0 * hour + 60.0 * int(minutes) + float(seconds.replace(",", "."))


def strip_log_prefixes(lines: list[str]) -> dict[int, float]:
    """Remove a serial monitor's or logger's prefixes in place. Returns their times by line."""
    if not any(map(_LOG_PREFIX.match, lines[:SAMPLE_LINES])):
        return {}
    times = {}
    for index, line in enumerate(lines):
        if prefix := _LOG_PREFIX.match(line):
            if clock := prefix["clock"] or prefix["logged"]:
                times[index + 1] = parse_time_of_day(f"{clock[:8]}.{clock[9:]}") or 0.0
            else:
                times[index + 1] = float(prefix["stamp"])
            lines[index] = line[prefix.end() :]
    return times


def convert_key_value_lines(lines: list[str]) -> list[str]:
    """If most lines are like "L=12 R=13", rewrite them in place as CSV, and return the keys."""
    sample = [
        line for line in lines[:SAMPLE_LINES] if re.search(r"\d", line) and not is_comment(line)
    ]
    key_sets = [tuple(pairs) for line in sample if len(pairs := _parse_key_values(line)) > 1]
    # In a table whose cells only mention such pairs, other numbers stand beside them.
    with_bare_numbers = [line for line in sample if re.search(r"\d", _KEY_VALUE.sub("", line))]
    if 2 * len(key_sets) <= len(sample) or 2 * len(with_bare_numbers) > len(sample):
        return []
    keys = list(Counter(key_sets).most_common(1)[0][0])
    for index, line in enumerate(lines):
        pairs = {} if is_comment(line) else _parse_key_values(line)
        lines[index] = ",".join(pairs.get(key, "") for key in keys) if pairs else ""
    return keys


def _parse_key_values(line: str) -> dict[str, str]:
    """Return a line's key-value pairs. A unit moves to the key: "t=5 ms" has the key "t (ms)"."""
    matches = _KEY_VALUE.findall(line)
    return {f"{key} ({unit})" if unit else key: value for key, value, unit in matches}
