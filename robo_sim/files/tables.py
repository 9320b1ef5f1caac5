"""Reads the tables of routes, logs, timing files and end points, and writes CSV and TUM files.

The reader accepts tables as editors and spreadsheets save them, and rejects what is ambiguous.
"""

import itertools
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.files import table_layout as layout
from robo_sim.files.access import MEGABYTE, SIGNATURE, TooManyLinesError, atomic_write, read_text
from robo_sim.files.table_layout import (
    SAMPLE_LINES,
    Column,
    Row,
    Schema,
    find_header,
    translate_ros_labels,
)

MAX_ROWS = 5_000_000
_BLOCK_LINES = 1000
_MAX_WARNINGS = 5
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # the mark may group thousands
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|avg|mean):?", re.IGNORECASE)


class _DecimalCommaError(Exception):
    """The table must be parsed again, with a comma as the decimal mark."""


class Table:
    """A text table. The constructor detects its layout, and `read_values` parses its numbers.

    `override` is the value of --columns. `joints` names the wheel joints in an export from ROS.
    """

    def __init__(
        self,
        path: Path,
        schema: Schema,
        override: str = "",
        max_bytes: int = 1000 * MEGABYTE,
        max_rows: int = MAX_ROWS,
        joints: Sequence[str] = (),
    ) -> None:
        self.path, self._schema, self._max_rows = path, schema, max_rows
        self.warnings: list[str] = []
        self.columns: dict[str, Column] = {}  # by role
        self.line_numbers = array("l")  # of the rows that `read_values` returned
        self._decimal_mark = "."
        self._has_clock_times = False
        self._width = 0
        self._too_long = InputError(f"{path}: more than the limit of {max_rows:,} rows")
        try:
            self._lines = layout.split_lines(read_text(path, max_bytes, MAX_ROWS + SAMPLE_LINES))
        except TooManyLinesError:
            raise self._too_long from None
        self.arrival_times = layout.strip_log_prefixes(self._lines)
        names = override.split(",") if override else []
        self._detect_layout(names)

        first_rows = itertools.islice(self._rows(), SAMPLE_LINES)
        self._sample = [trimmed for _, row in first_rows if (trimmed := layout.trim_row(row))]
        if not self._sample:
            raise InputError(f"{path}: has no rows of numbers")
        widths = Counter(map(len, self._sample))
        self._width = max(len(self._header) or widths.most_common(1)[0][0], len(names))
        # Rows from all over the file, since a robot may be stationary at first.
        lines = self._lines[self._first_line - 1 :: len(self._lines) // SAMPLE_LINES + 1]
        spread = [layout.trim_row(layout.split_row(line, self._separator)) for line in lines]
        self.labels = translate_ros_labels(self._header, self._sample + spread, joints)
        self.columns = schema.match_columns(path, self.labels, override)
        if len(names) > (widest := max(len(self._header), *widths)):
            raise InputError(f"{path}: has {widest} columns, but --columns names {len(names)}")
        # Text may stand under a header's empty last cells; surplus numbers suggest decimal commas.
        self._max_cells = self._width
        surplus = [cell for row in self._sample for cell in row[len(self._header) :] if cell]
        if self._header_line and not all(map(layout.is_number, surplus)):
            padded_header = layout.split_row(self._lines[self._header_line - 1], self._separator)
            self._max_cells = max(self._width, len(padded_header))

    def describe(self) -> str:
        """Describe the detected layout in words: separator, decimal mark and header line."""
        separator = f"{layout.SEPARATORS[self._separator]} between cells"
        parts = ["one column" if self._width == 1 else separator]
        if self._decimal_mark == ",":
            parts.append("decimal commas")
        parts.append(f"header in line {self._header_line}" if self._header_line else "no header")
        return ", ".join(parts)

    def numeric_positions(self) -> list[int]:
        """Return the indices of the columns that have a number in the first rows."""
        pairs = (pair for row in self._sample for pair in enumerate(row))
        return sorted({position for position, cell in pairs if layout.looks_numeric(cell)})

    def require(self, *roles: str) -> None:
        """Raise InputError unless each of these roles has a column."""
        if missing := [role for role in roles if role not in self.columns]:
            header = f"the header has {', '.join(self.labels[:12])}" if self.labels else "no header"
            raise InputError(
                f"{self.path}: which of the columns hold {', '.join(missing)} is unclear "
                f"({header}); name the columns in a header, or in order with --columns "
                f"(such as {self._schema.example})"
            )

    def read_values(self, roles: Iterable[str], *, is_log: bool = False) -> dict[str, Floats]:
        """Parse the columns of those roles that the table has, in SI units. Empty cells are NaN.

        A log's last line may have been cut off, and is then skipped with a warning.
        """
        present = [role for role in roles if role in self.columns]
        columns = [self.columns[role] for role in present]
        if is_log and self._is_last_line_truncated(columns):
            self.warnings.append(f"{self.path}, line {len(self._lines)}: cut off, so left out")
            self._lines.pop()
        try:
            matrix = self._parse_rows(columns)
        except _DecimalCommaError:
            self._decimal_mark = ","
            matrix = self._parse_rows(columns)
            self._reject_thousands_commas(columns)
        for row in range(len(self.line_numbers))[-5:]:
            for cell in filter(_TOTAL.fullmatch, self._row_cells(row)):
                cause = f"'{cell}' looks like a row of totals; remove or rename it"
                raise self.error_at(row, cause)
        values = {}
        for role, column, numbers in zip(present, columns, matrix.T, strict=True):
            self._reject_thousands_points(column, numbers)
            with np.errstate(over="ignore"):
                values[role] = numbers * column.factor
        if self._has_clock_times:
            values["time"] = unwrap_midnight(values["time"] / self.columns["time"].factor)
            self.columns["time"] = self.columns["time"]._replace(unit="s", factor=1.0)
        return values

    def cell_text(self, row: int, column: Column) -> str:
        """Return the text of a cell in a row of `read_values`; empty if the row is too short."""
        return _cell_at(self._row_cells(row), column)

    def error_at(self, row: int, cause: str) -> InputError:
        """Build an error that names the line of a row of `read_values`."""
        return InputError(f"{self.path}, line {self.line_numbers[row]}: {cause}")

    def _detect_layout(self, names: list[str]) -> None:
        """Find the separator, header and first data line, rewriting key=value lines as CSV."""
        keys = layout.convert_key_value_lines(self._lines)
        self.has_key_value_lines = bool(keys)
        filled = ((n, line) for n, line in enumerate(self._lines, 1) if line.strip(' \t;,|"'))
        sample = list(itertools.islice(filled, SAMPLE_LINES))
        content = {n: line for n, line in sample if not layout.is_comment(line)}
        self._separator = "," if keys else layout.detect_separator(list(content.values()))
        self._header, self._header_line, self._first_line = (
            (keys, 0, 1) if keys else find_header(self.path, sample, self._separator, self._schema)
        )
        data = [line for n, line in content.items() if n >= self._first_line]
        is_one_column = len(names or self._header) == 1 and all(map(layout.is_number, data))
        if is_one_column and self._separator == ",":
            self._separator = "\t"  # under a single name, 10,1 is one number

    def _rows(self, first: int = 0, count: int | None = None) -> Iterator[Row]:
        """Yield the data rows among `count` lines from line `first`; by default, all of them."""
        for number in range(first or self._first_line, len(self._lines) + 1)[:count]:
            line = self._lines[number - 1]
            if line and (line[0].isdigit() or self._is_data_line(number, line)):
                yield number, layout.split_row(line, self._separator, self._width)

    def _row_cells(self, row: int) -> list[str]:
        line = self._lines[self.line_numbers[row] - 1]
        return layout.trim_row(layout.split_row(line, self._separator, self._width))

    def _is_data_line(self, number: int, line: str) -> bool:
        """Tell data from comments, and warn of a comment that could be data.

        In a column of names, "#2 dock" is a name and not a comment.
        """
        if not layout.is_comment(line):
            return True
        row = layout.trim_row(layout.split_row(line, self._separator, self._width))
        used = [column.position for column in self.columns.values()]
        has_all_columns = bool(used) and 0 not in used and max(used) < len(row)
        if not has_all_columns or not any(layout.is_number(row[i]) for i in used):
            return False
        if re.match(r"#\d", line) and not any(layout.is_number(other[0]) for other in self._sample):
            return True
        text = f"{self.path}, line {number}: taken for a comment; if it is a row, remove the mark"
        if len(self.warnings) < _MAX_WARNINGS and text not in self.warnings:
            self.warnings.append(text)
        return False

    def _is_last_line_truncated(self, columns: list[Column]) -> bool:
        """Whether the file ends in an incomplete row, or in the middle of a number."""
        last = layout.split_row(self._lines[-1], self._separator)  # empty after a final line break
        if not layout.trim_row(last) or layout.is_comment(self._lines[-1]):
            return False
        needed = [last[column.position] for column in columns if column.position < len(last)]
        if len(last) < self._width or not all(map(layout.looks_numeric, needed[-1:])):
            return True
        if len(last) - 1 not in [column.position for column in columns]:
            return False
        recent = self._rows(max(len(self._lines) - 10, self._first_line))
        texts = [row[-1].strip() for _, row in recent if len(row) == len(last)]
        if (
            not layout.is_number(last[-1])
            or len(texts) < 3
            or not all(map(layout.is_number, texts))
        ):
            return not (layout.is_number(last[-1]) or layout.parse_time_of_day(last[-1]))
        # A number that lost digits is no longer than the one above it, and far below the trend.
        *earlier, value = (layout.parse_number(text.replace(",", ".")) for text in texts)
        step = max(abs(after - before) for before, after in itertools.pairwise(earlier))
        is_shorter = len(texts[-1]) <= len(texts[-2]) and abs(value) < 0.6 * abs(earlier[-1])
        return is_shorter and abs(value - earlier[-1]) > 2.0 * step

    def _parse_rows(self, columns: list[Column]) -> Floats:
        """Parse all data rows into a matrix in the file's units, and record their line numbers."""
        values = array("d")
        self.line_numbers = array("l")
        for first in range(self._first_line, len(self._lines) + 1, _BLOCK_LINES):
            try:
                block = self._parse_plain_block(first, columns)
                values.frombytes(block.tobytes())
                self.line_numbers.extend(range(first, first + len(block)))
            except ValueError:
                for number, cells in self._rows(first, _BLOCK_LINES):
                    if not (row := layout.trim_row(cells)) or row == self._header:
                        continue
                    self.line_numbers.append(number)
                    if len(row) > self._max_cells:
                        cause = f"{len(row)} cells where the table has {self._width}"
                        hint = " (a decimal comma?)" if self._separator == "," else ""
                        raise self.error_at(-1, cause + hint) from None
                    values.fromlist([self._parse_cell(_cell_at(row, c), c) for c in columns])
            if len(self.line_numbers) > self._max_rows:
                raise self._too_long
        return np.array(values).reshape(-1, len(columns))

    def _parse_plain_block(self, first: int, columns: list[Column]) -> Floats:
        """Parse the block from line `first` quickly, with NumPy.

        Raises ValueError unless each of its lines is a full row of plain numbers.
        """
        lines = self._lines[first - 1 : first - 1 + _BLOCK_LINES]
        if self._separator == " ":
            widths = set(map(len, map(str.split, lines)))
        else:
            widths = {n + 1 for n in set(map(str.count, lines, itertools.repeat(self._separator)))}
        text = "".join(lines)
        is_irregular = any(mark in text for mark in '#%/"([') or not all(map(str.strip, lines))
        if is_irregular or widths != {self._width} or self._decimal_mark != ".":
            raise ValueError
        positions = [column.position for column in columns]
        delimiter = self._separator.strip(" ") or None
        return np.loadtxt(lines, delimiter=delimiter, usecols=positions, ndmin=2)

    def _parse_cell(self, cell: str, column: Column) -> float:
        """Parse a number or a clock time. A decimal comma raises _DecimalCommaError to retry."""
        try:
            return layout.parse_number(cell, self._decimal_mark)
        except ValueError:
            seconds = layout.parse_time_of_day(cell) if column is self.columns.get("time") else None
        if seconds is not None:
            self._has_clock_times = True
            return seconds
        if not layout.is_number(cell):
            cause = "is not a number"
        elif self._decimal_mark == ".":
            raise _DecimalCommaError
        else:
            cause = "has a point where other cells have a comma; use one decimal mark"
        raise self.error_at(-1, f"'{cell[:40]}' for {column.label} {cause}")

    def _reject_thousands_commas(self, columns: list[Column]) -> None:
        """Raise InputError if every comma could group thousands, as in 1,234.

        Tables with semicolons are exempt, since those go with decimal commas.
        """
        with_comma = (
            (number, cell)
            for number, row in self._rows()
            for column in columns
            if "," in (cell := _cell_at(row, column))
        )
        number, first = next(with_comma)
        others = (_THOUSANDS.fullmatch(other.strip()) for _, other in with_comma)
        if self._separator != ";" and _THOUSANDS.fullmatch(first.strip()) and all(others):
            raise InputError(
                f"{self.path}, line {number}: the comma in '{first.strip()}' could be a decimal "
                "mark or group thousands; save the numbers with a decimal point and no grouping"
            )

    def _reject_thousands_points(self, column: Column, values: Floats) -> None:
        """Raise InputError if a column's points probably group thousands: 1.500 beside 500 mm."""
        fractional = np.flatnonzero(values != np.round(values))[:SAMPLE_LINES].tolist()
        rows = sorted({*range(len(values))[:SAMPLE_LINES], *fractional})
        with_point = {row: text for row in rows if "." in (text := self.cell_text(row, column))}
        if not with_point or not all(map(_THOUSANDS.fullmatch, with_point.values())):
            return
        largest_integer = max((abs(values[r]) for r in rows if r not in with_point), default=0)
        expects_large_values = column.unit in ("mm", "ticks") or largest_integer >= 100
        if expects_large_values and not np.any(np.abs(values) >= 1000):
            row, text = next(iter(with_point.items()))
            raise self.error_at(
                row,
                f"the point in '{text}' could be a decimal mark or group thousands; save the "
                "numbers without grouping, or with another number of decimals",
            )


def _cell_at(row: list[str], column: Column) -> str:
    return row[column.position] if column.position < len(row) else ""


def unwrap_midnight(times_of_day: Floats) -> Floats:
    """Add a day wherever times of day pass midnight, so that they keep increasing."""
    new_day = np.diff(times_of_day, prepend=times_of_day[:1]) < -0.5 * 86_400
    return times_of_day + 86_400.0 * np.cumsum(new_day)


def write_csv(path: Path, columns: Mapping[str, NDArray[Any]]) -> None:
    """Write equally long columns under their names. Every number reads back exactly."""
    with atomic_write(path) as draft, draft.open("w") as file:
        file.write(",".join(columns) + "\n")
        for start in range(0, len(next(iter(columns.values()))), _BLOCK_LINES):
            block = (column[start : start + _BLOCK_LINES].tolist() for column in columns.values())
            file.writelines(",".join(map(repr, row)) + "\n" for row in zip(*block, strict=True))


def write_tum(path: Path, time: Floats, poses: Floats) -> None:
    """Write rows of x, y, yaw as a TUM trajectory: time, position, quaternion with w last."""
    rows = np.zeros((len(time), 8))
    rows[:, 0], rows[:, 1:3] = time, poses[:, :2]
    rows[:, 6], rows[:, 7] = np.sin(0.5 * poses[:, 2]), np.cos(0.5 * poses[:, 2])
    finite = rows[np.isfinite(rows).all(axis=1)]
    with atomic_write(path) as draft, draft.open("w") as file:
        np.savetxt(file, finite, fmt="%.9f", header=SIGNATURE, comments="")
