"""Splits a line of a table into cells, and reads the number in a cell."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence

# On a tie the earlier one wins: "1,5 2,5" is two numbers, not three cells.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces", ",": "commas"}

_COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])|%|//)+")  # #N/A and #REF! are cells
_TRAILING_COMMENT = re.compile(r"(?<=\d)\s+#.*")
# It fills a cell, unlike an inch mark or a quote in a comment.
_QUOTED_CELL = re.compile(r'(?:^|(?<=[,;|\t])) *"[^"]*(?:""[^"]*)*" *(?=[,;|\t]|$)', re.M)
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?:\s+[(\[][^)\]]*[)\]])?')
_NUMBER = re.compile(r"[-+\u2212]?(?:\d+(?:[.,]\d+)?|\d+\.|[.,]\d+)(?:[eE][-+]?\d+)?")
_NUMBER_OR_TYPO = re.compile(r"[-+\u2212(\[]*[.,]?\d[\w.,+-]*[)\]]*(?<![a-zA-Z]{2})")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(
    r"(?:\d+[-/.]\d+[-/.]\d+[T ]+)?(?:(\d\d?):|(?=\d+:\d\d[.,]))(\d\d?):(\d\d(?:[.,]\d+)?)"
    r" ?(?:([AP])M|Z|UTC|[-+]\d\d:?\d\d)?",
    re.IGNORECASE,
)
_EMPTY = {"", "-", "~", "null", "none", "na", "n/a", "#n/a"}


def lines_of(text: str) -> list[str]:
    """A row whose quoted cells hold line breaks becomes one line, and empty ones keep the count."""
    if '"' not in text:
        return text.split("\n")
    lines = []
    for row in _QUOTED_CELL.sub(_unbroken, text).split("\n"):
        lines += [row.replace("\0", " "), *[""] * row.count("\0")]
    return lines


def _unbroken(cell: re.Match[str]) -> str:
    """With NUL for each line break, unless the quotes are ditto marks or strays in whole rows."""
    if "\n" not in cell[0]:
        return cell[0]
    text = cell.string
    start, end = text.rfind("\n", 0, cell.start()) + 1, text.find("\n", cell.end())
    first, *others = (
        re.split(r"[,;|\t]", line) for line in text[start : end if end > 0 else None].split("\n")
    )
    are_rows = all(
        len(row) == len(first) and sum(map(is_number, row)) > 1 for row in (first, others[-1])
    )
    return cell[0] if are_rows else cell[0].replace("\n", "\0")


def comment_in(line: str) -> str | None:
    """The text of a comment line; None for any other line."""
    mark = _COMMENT.match(line)
    return line[mark.end() :] if mark else None


def split(line: str, separator: str, width: int = 0) -> list[str]:
    """The cells of a line, unquoted but not stripped. `width` is the table's, if it is known."""
    whole = _split(line, separator)
    if "#" not in line:
        return whole
    before_comment = _split(_TRAILING_COMMENT.sub("", line), separator)
    # In "1,0,bay 2 #left,90" the mark is part of a cell, since the row isn't over yet.
    goes_on = any(map(is_number, whole[len(before_comment) : width]))
    return whole if goes_on and (separator != " " or len(whole) == width) else before_comment


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        if '"' in line or "(" in line or "[" in line:
            return [cell.strip('"') for cell in _SPACED_CELL.findall(line)]
        return line.split()
    if '"' in line and len(line) < csv.field_size_limit():
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def trimmed(cells: Sequence[str]) -> list[str]:
    """Stripped cells, without the empty ones that spreadsheets leave at the end."""
    stripped = [cell.strip() for cell in cells]
    while stripped and not stripped[-1]:
        stripped.pop()
    return stripped


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_meant_as_number(cell: str) -> bool:
    """Whether a cell is a number or a mistyped one, which must not pass for a title."""
    cell = cell.strip()
    return (
        _NUMBER_OR_TYPO.fullmatch(cell) is not None
        or cell.lower() in ("nan", "inf", "-inf")
        or time_of_day(cell) is not None
    )


def could_be_thousands(cell: str) -> bool:
    """Whether the mark in a cell like 1,234 or 1.234 may group thousands."""
    return _THOUSANDS.fullmatch(cell.strip()) is not None


def to_number(cell: str, decimal_mark: str) -> float:
    """The value of a cell, or NaN for an empty one. Raises ValueError for anything else."""
    text = cell.strip().replace("\u2212", "-")
    if text.lower() in _EMPTY:
        return math.nan
    if decimal_mark == "," and "." in text:
        raise ValueError(text)
    return float(text.replace(decimal_mark, "."))


def time_of_day(cell: str) -> float | None:
    """The seconds since midnight of a clock time, with or without a date; None for other cells."""
    if not (found := _CLOCK.fullmatch(cell.strip())):
        return None
    hours, minutes, seconds, half = found.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half.upper() == "P")
    return 3600.0 * hour + 60.0 * int(minutes) + float(seconds.replace(",", "."))


def find_separator(lines: Sequence[str]) -> str:
    """The separator that uncovers the most numbers in most lines."""
    counts = [
        {separator: sum(map(_is_value, split(line, separator))) for separator in SEPARATORS}
        for line in lines
    ]
    # A title with a number in it gets no vote, unless the table has only one column.
    voters = [count for count in counts if max(count.values()) > 1] or [
        count for count in counts if any(count.values())
    ]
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


def _is_value(cell: str) -> bool:
    return is_number(cell) or time_of_day(cell) is not None


_RECEIVED = re.compile(
    r"\[?(?P<clock>\d\d:\d\d:\d\d[.:]\d+)(?:] | ?-> ?| > )"  # a serial monitor
    r"|[\d-]{10} (?P<logged>[\d:]{8},\d{3}) .*?(?:DEBUG|INFO|WARNING)[]:\s-]+"  # Python's logging
    r"|(?:\[\S+] )?\[ ?[A-Z]+] \[(?P<stamp>\d+\.\d+)](?: \[\S+])?: "  # a ROS log
)
_LABELLED = re.compile(
    r"\b([^\W\d][\w ()\[\]/]{0,30}?) *[=:] *([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?![:\d])"
    r"(?: ?(ms|us|s|mm|cm|m|rad|deg|ticks)\b(?! *[=:]))?"
)
_SAMPLE = 200


def take_arrival_times(lines: list[str]) -> dict[int, float]:
    """Cut a monitor's or a logger's times off the lines. Returns them by line number."""
    if not any(map(_RECEIVED.match, lines[:_SAMPLE])):
        return {}
    times = {}
    for index, line in enumerate(lines):
        if found := _RECEIVED.match(line):
            if clock := found["clock"] or found["logged"]:
                times[index + 1] = time_of_day(f"{clock[:8]}.{clock[9:]}") or 0.0
            else:
                times[index + 1] = float(found["stamp"])
            lines[index] = line[found.end() :]
    return times


def take_labels(lines: list[str]) -> list[str]:
    """Turn lines like "L=12 R=13" into cells between commas. Returns the labels, if it did."""
    sample = [
        line for line in lines[:_SAMPLE] if re.search(r"\d", line) and comment_in(line) is None
    ]
    labelled = [pairs for line in sample if len(pairs := _pairs(line)) > 1]
    # In a table whose cells only mention such pairs, other numbers stand beside them.
    bare = [line for line in sample if re.search(r"\d", _LABELLED.sub("", line))]
    if 2 * len(labelled) <= len(sample) or 2 * len(bare) > len(sample):
        return []
    labels = list(Counter(tuple(pairs) for pairs in labelled).most_common(1)[0][0])
    for index, line in enumerate(lines):
        pairs = _pairs(line) if comment_in(line) is None else {}
        lines[index] = ",".join(pairs.get(label, "") for label in labels) if pairs else ""
    return labels


def _pairs(line: str) -> dict[str, str]:
    found = _LABELLED.findall(line)
    return {f"{name} ({unit})" if unit else name: value for name, value, unit in found}


def ros_labels(
    labels: Sequence[str], rows: Sequence[Sequence[str]], joints: Sequence[str]
) -> list[str]:
    """Plain names for the columns of `rostopic echo -p` and of PlotJuggler."""
    if not labels or labels[0] not in ("%time", "__time"):
        return list(labels)
    first = dict(zip(labels, rows[0], strict=False))
    renamed = {"%time": "time_ns", "__time": "time_s"}
    if first.get("field.header.stamp", "0").strip("0."):
        renamed = {"%time": "received", "field.header.stamp": "time_ns"}
    wheels = {
        position: side
        for position, label in enumerate(labels)
        for side, joint in zip(("left", "right"), joints, strict=False)
        if label.endswith(f"/{joint}/position")
        or (
            label.startswith("field.position")
            and first.get(label.replace("position", "name")) == joint
        )
    }
    # Whole numbers throughout are counts, as on encoder_ticks.
    values = [row[position] for row in rows for position in wheels if position < len(row)]
    whole = all(re.fullmatch(r"(-?\d+(\.0*)?)?", value) for value in values)
    for position, side in wheels.items():
        in_counts = whole and "joint_states" not in labels[position]
        renamed[labels[position]] = f"{side}_ticks" if in_counts else f"{side}_rad"
    return [renamed.get(label, label) for label in labels]
