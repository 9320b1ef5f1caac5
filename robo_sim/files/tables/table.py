"""The one reader for tables of numbers: routes, logs, timing files and end points.

It takes them as editors and spreadsheets save them, and refuses what could mean two things.
"""

import itertools
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.files.access import MEGABYTE, TooManyLinesError, read_text
from robo_sim.files.tables import cells
from robo_sim.files.tables.cells import ros_labels, take_arrival_times, take_labels
from robo_sim.files.tables.columns import Column, Row, Vocabulary, find_header, identify

MAX_ROWS = 5_000_000
MAX_BYTES = 1000 * MEGABYTE
_SAMPLE_LINES = 200
_BLOCK = 1000  # lines
_SHOWN_NOTES = 5
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|avg|mean):?", re.IGNORECASE)


class Table:
    """A text table whose layout is known. `numbers` reads its values."""

    def __init__(
        self,
        path: Path,
        vocabulary: Vocabulary,
        given: str = "",
        max_bytes: int = MAX_BYTES,
        max_rows: int = MAX_ROWS,
        joints: Sequence[str] = (),
    ) -> None:
        self.path = path
        self.notes: list[str] = []
        self.line_numbers = array("l")
        self.decimal_mark = "."
        self._has_clock_times = False
        self.width = self._most_cells = 0
        self.columns: dict[str, Column] = {}
        self._vocabulary, self._max_rows = vocabulary, max_rows
        try:
            self._lines = cells.lines_of(read_text(path, max_bytes, MAX_ROWS + _SAMPLE_LINES))
        except TooManyLinesError:
            raise self._too_long() from None
        self.arrival_times = take_arrival_times(self._lines)
        inline_labels = take_labels(self._lines)
        self.is_labelled = bool(inline_labels)

        filled = ((n, line) for n, line in enumerate(self._lines, 1) if line.strip(' \t;,|"'))
        sample = list(itertools.islice(filled, _SAMPLE_LINES))
        plain = [(n, line) for n, line in sample if cells.comment_in(line) is None]
        self.separator = "," if inline_labels else cells.find_separator([line for _, line in plain])
        self.labels, self._header_line, self._first_line = find_header(
            path, sample, self.separator, vocabulary
        )
        if inline_labels:
            self.labels, self._header_line, self._first_line = inline_labels, 0, 1
        names = given.split(",") if given else self.labels
        body = [line.strip() for n, line in plain if n >= self._first_line]
        if len(names) == 1 and self.separator == "," and all(map(cells.is_number, body)):
            self.separator = "\t"  # under a single name, 10,1 is one number

        self.sample = [
            cells.trimmed(row) for _, row in itertools.islice(self.rows(), _SAMPLE_LINES)
        ]
        self.sample = [row for row in self.sample if row]
        if not self.sample:
            raise InputError(f"{path}: has no rows of numbers")
        usual_width = Counter(map(len, self.sample)).most_common(1)[0][0]
        self.width = len(self.labels) or max(usual_width, len(names))
        if self._header_line:  # cells may stand under the empty ones at the header's end
            header = cells.split(self._lines[self._header_line - 1], self.separator)
            self._most_cells = len(header) if not all(map(cells.is_number, self._strays())) else 0
        self._written_labels = self.labels
        self.labels = ros_labels(self.labels, self.sample + self._rows_throughout(), joints)
        self.columns = identify(str(path), self.labels, given, vocabulary)
        widest = max(self.width if self.labels else 0, *map(len, self.sample))
        if given and len(names) > widest:
            raise InputError(f"{path}: has {widest} columns, but --columns names {len(names)}")
        if given:
            self.width = max(self.width, len(names))

    def describe(self) -> str:
        """How the file was split up."""
        parts = [
            "one column" if self.width == 1 else f"{cells.SEPARATORS[self.separator]} between cells"
        ]
        if self.decimal_mark == ",":
            parts.append("decimal commas")
        parts.append(f"header in line {self._header_line}" if self._header_line else "no header")
        return ", ".join(parts)

    def numeric_positions(self) -> list[int]:
        """The positions of the columns that hold numbers rather than labels."""
        counts = Counter(
            position
            for row in self.sample
            for position, cell in enumerate(row)
            if cells.is_meant_as_number(cell)
        )
        return sorted(counts)

    def require(self, *roles: str) -> None:
        """Raise unless the table has a column for each role."""
        missing = [role for role in roles if role not in self.columns]
        if missing:
            found = f"the header has {', '.join(self.labels[:12])}" if self.labels else "no header"
            raise InputError(
                f"{self.path}: which of the columns hold {', '.join(missing)} is unclear "
                f"({found}); {self._vocabulary.advice()}"
            )

    def rows(self, first: int = 0, count: int | None = None) -> Iterator[Row]:
        """The lines below the header that are not comments, split into cells; or some of them."""
        first = first or self._first_line
        for number in range(first, len(self._lines) + 1)[:count]:
            line = self._lines[number - 1]
            if line and (line[0].isdigit() or self._is_row(number, line)):
                yield number, cells.split(line, self.separator, self.width)

    def numbers(self, roles: Sequence[str], *, may_be_cut_off: bool = False) -> dict[str, Floats]:
        """The values of those roles that the table has, in SI units. Empty cells are NaN."""
        columns = {role: self.columns[role] for role in roles if role in self.columns}
        if may_be_cut_off:
            self._drop_cut_off_line(list(columns.values()))
        try:
            values = self._read(list(columns.values()))
        except _DecimalCommaError:
            self.decimal_mark = ","
            values = self._read(list(columns.values()))
            self._refuse_thousands(list(columns.values()))
        matrix = np.array(values).reshape(-1, len(columns))
        self._refuse_totals()
        for column, values_read in zip(columns.values(), matrix.T, strict=True):
            self._refuse_grouping_points(column, values_read)
        with np.errstate(over="ignore"):
            found = {role: matrix[:, i] * columns[role].factor for i, role in enumerate(columns)}
        if self._has_clock_times:
            found["time"] = past_midnight(found["time"] / columns["time"].factor)
            self.columns["time"] = columns["time"]._replace(unit="s", factor=1.0)
        return found

    def error_at(self, row: int, cause: str) -> InputError:
        """An error that names the line of a row of `numbers`."""
        return InputError(f"{self.path}, line {self.line_numbers[row]}: {cause}")

    def _too_long(self) -> InputError:
        return InputError(f"{self.path}: more than the limit of {self._max_rows:,} rows")

    def _rows_throughout(self) -> list[list[str]]:
        """A few from all over the table: a robot may stand at zero for all of the sample."""
        lines = self._lines[self._first_line - 1 :: len(self._lines) // _SAMPLE_LINES + 1]
        return [cells.trimmed(cells.split(line, self.separator)) for line in lines]

    def _strays(self) -> list[str]:
        """Cells beyond the last name. If all are numbers, decimal commas probably made them."""
        return [cell for row in self.sample for cell in row[len(self.labels) :] if cell]

    def _is_row(self, number: int, line: str) -> bool:
        """Under a column of names, "#2 dock" is a name and no comment."""
        if cells.comment_in(line) is None:
            return True
        row = cells.trimmed(cells.split(line, self.separator, self.width))
        used = [column.position for column in self.columns.values()]
        if (
            not used
            or 0 in used
            or len(row) <= max(used)
            or not any(cells.is_number(row[i]) for i in used)
        ):
            return False
        if re.match(r"#\d", line) and not any(cells.is_number(other[0]) for other in self.sample):
            return True
        note = f"{self.path}, line {number}: taken for a comment; if it is a row, remove the mark"
        if len(self.notes) < _SHOWN_NOTES and note not in self.notes:
            self.notes.append(note)
        return False

    def _cells_of(self, row: int) -> list[str]:
        line = self._lines[self.line_numbers[row] - 1]
        return cells.trimmed(cells.split(line, self.separator, self.width))

    def _refuse_totals(self) -> None:
        for row in range(len(self.line_numbers))[-_SHOWN_NOTES:]:
            for cell in filter(_TOTAL.fullmatch, self._cells_of(row)):
                raise self.error_at(
                    row, f"'{cell}' looks like a row of totals; remove or rename it"
                )

    def _refuse_grouping_points(self, column: Column, values: Floats) -> None:
        """1.500 mm beside 500 mm is probably 1500, as much of Europe writes it."""
        rows = {
            *range(len(values))[:_SAMPLE_LINES],
            *np.flatnonzero(values != np.round(values))[:_SAMPLE_LINES].tolist(),
        }
        texts = {row: "".join(self._cells_of(row)[column.position :][:1]) for row in sorted(rows)}
        pointed = {row: text for row, text in texts.items() if "." in text}
        if not pointed or not all(map(cells.could_be_thousands, pointed.values())):
            return
        whole = [abs(values[row]) for row in texts if row not in pointed]
        if (column.unit in ("mm", "ticks") or max(whole, default=0) >= 100) and not np.any(
            np.abs(values) >= 1000
        ):
            row, text = next(iter(pointed.items()))
            raise self.error_at(
                row,
                f"the point in '{text}' could be a decimal mark or group thousands; save the "
                "numbers without grouping, or with another number of decimals",
            )

    def _drop_cut_off_line(self, columns: list[Column]) -> None:
        last = cells.split(self._lines[-1], self.separator)  # empty after a final line break
        if not cells.trimmed(last) or cells.comment_in(self._lines[-1]) is not None:
            return
        needed = [last[column.position] for column in columns if column.position < len(last)]
        if (
            len(last) < self.width
            or not all(map(cells.is_meant_as_number, needed[-1:]))
            or self._ends_in_half_a_number(last, columns)
        ):
            self.notes.append(f"{self.path}, line {len(self._lines)}: cut off, so left out")
            self._lines.pop()

    def _ends_in_half_a_number(self, last: list[str], columns: list[Column]) -> bool:
        """Whether the very last cell is shorter than the one above, and far below their trend."""
        if len(last) - 1 not in [column.position for column in columns]:
            return False
        above = self.rows(max(len(self._lines) - 10, self._first_line))
        texts = [row[-1].strip() for _, row in above if len(row) == len(last)]
        if not cells.is_number(last[-1]) or len(texts) < 3 or not all(map(cells.is_number, texts)):
            return not (cells.is_number(last[-1]) or cells.time_of_day(last[-1]))
        *earlier, value = (cells.to_number(text.replace(",", "."), ".") for text in texts)
        step = max(abs(after - before) for before, after in itertools.pairwise(earlier))
        shorter = len(texts[-1]) < len(texts[-2]) + 1 and abs(value) < 0.6 * abs(earlier[-1])
        return shorter and abs(value - earlier[-1]) > 2.0 * step

    def _read(self, columns: list[Column]) -> "array[float]":
        values = array("d")
        self.line_numbers = array("l")
        for first in range(self._first_line, len(self._lines) + 1, _BLOCK):
            try:
                block = self._read_plain(self._lines[first - 1 : first - 1 + _BLOCK], columns)
                values.frombytes(block.tobytes())
                self.line_numbers.extend(range(first, first + len(block)))
            except ValueError:
                for number, row in self.rows(first, _BLOCK):
                    if (filled := cells.trimmed(row)) and filled != self._written_labels:
                        values.fromlist(self._read_with_care(number, filled, columns))
                        self.line_numbers.append(number)
            if len(self.line_numbers) > self._max_rows:
                raise self._too_long()
        return values

    def _read_plain(self, lines: list[str], columns: list[Column]) -> Floats:
        """Full rows of plain numbers, which NumPy reads much faster; else ValueError."""
        if self.separator == " ":
            widths = set(map(len, map(str.split, lines)))
        else:
            widths = {n + 1 for n in set(map(str.count, lines, itertools.repeat(self.separator)))}
        text = "".join(lines)
        special = any(mark in text for mark in '#%/"([') or not all(map(str.strip, lines))
        if special or widths != {self.width} or self.decimal_mark != ".":
            raise ValueError
        positions = [column.position for column in columns]
        return np.loadtxt(
            lines, delimiter=self.separator.strip(" ") or None, usecols=positions, ndmin=2
        )

    def _read_with_care(self, number: int, row: list[str], columns: list[Column]) -> list[float]:
        place = f"{self.path}, line {number}"
        if len(row) > max(self.width, self._most_cells):
            hint = " (a decimal comma?)" if self.separator == "," else ""
            raise InputError(f"{place}: {len(row)} cells where the table has {self.width}{hint}")
        values = []
        for column in columns:
            cell = row[column.position] if column.position < len(row) else ""
            try:
                values.append(cells.to_number(cell, self.decimal_mark))
            except ValueError:
                seconds = cells.time_of_day(cell) if column is self.columns.get("time") else None
                if seconds is not None:
                    values.append(seconds)
                    self._has_clock_times = True
                    continue
                if not cells.is_number(cell):
                    cause = "is not a number"
                elif self.decimal_mark == ".":
                    raise _DecimalCommaError from None
                else:
                    cause = "has a point where other cells have a comma; use one decimal mark"
                raise InputError(f"{place}: '{cell[:40]}' for {column.label} {cause}") from None
        return values

    def _refuse_thousands(self, columns: list[Column]) -> None:
        """Semicolons go with decimal commas. Elsewhere a lone 1,234 could be either."""
        with_comma = (
            (number, row[column.position])
            for number, row in self.rows()
            for column in columns
            if column.position < len(row) and "," in row[column.position]
        )
        number, cell = next(with_comma)
        others = (cells.could_be_thousands(other) for _, other in with_comma)
        if self.separator != ";" and cells.could_be_thousands(cell) and all(others):
            raise InputError(
                f"{self.path}, line {number}: the comma in '{cell.strip()}' could be a decimal "
                "mark or group thousands; save the numbers with a decimal point and no grouping"
            )


class _DecimalCommaError(Exception):
    """The table must be read again, with a comma as the decimal mark."""


def past_midnight(times_of_day: Floats) -> Floats:
    """Clock times that keep rising."""
    new_day = np.diff(times_of_day, prepend=times_of_day[:1]) < -0.5 * 86_400
    return times_of_day + 86_400.0 * np.cumsum(new_day)
