"""The text level of a table: lines, separators, cells, numbers and serial monitor output."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence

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
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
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
    """Whether a line starts with #, % or //."""
    return _COMMENT.match(line) is not None


def uncomment(line: str) -> str:
    """Return a line without its leading comment mark, if it has one."""
    mark = _COMMENT.match(line)
    return line[mark.end() :] if mark else line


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
    """Whether a cell holds a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number, a clock time, or a mistyped number that is not a title."""
    cell = cell.strip()
    return (
        _NUMBER_OR_TYPO.fullmatch(cell) is not None
        or cell.lower() in ("nan", "inf", "-inf")
        or parse_time_of_day(cell) is not None
    )


def could_be_thousands(cell: str) -> bool:
    """Whether the mark in a cell like 1,234 or 1.234 may be a thousands separator."""
    return _THOUSANDS.fullmatch(cell.strip()) is not None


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
