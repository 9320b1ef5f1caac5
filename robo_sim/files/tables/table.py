"""The one reader for tables of numbers: routes, logs, timing files and end points.

It takes them as editors and spreadsheets save them, and refuses what could mean two things.
"""

import itertools
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.files.access import MEGABYTE, read_text
from robo_sim.files.tables import cells
from robo_sim.files.tables.columns import Column, Vocabulary, identify

MAX_ROWS = 5_000_000
MAX_BYTES = 1000 * MEGABYTE
_SAMPLE_LINES = 200
_BLOCK = 1000  # lines

Row = tuple[int, list[str]]  # line number and cells


class Table:
    """A text table whose layout is known. `numbers` reads its values."""

    def __init__(
        self, path: Path, vocabulary: Vocabulary, given: str = "", max_bytes: int = MAX_BYTES
    ) -> None:
        self.path = path
        self.notes: list[str] = []
        self.line_numbers = array("l")
        self.decimal_mark = "."
        self._vocabulary = vocabulary
        self._lines = read_text(path, max_bytes).split("\n")

        filled = ((n, line) for n, line in enumerate(self._lines, 1) if line.strip(' \t;,|"'))
        sample = list(itertools.islice(filled, _SAMPLE_LINES))
        plain = [(n, line) for n, line in sample if cells.comment_in(line) is None]
        self.separator = cells.find_separator([line for _, line in plain])
        self._find_header(sample)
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
        parts.append(f"header in line {self._header_line}" if self.labels else "no header")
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
            if line and (line[0].isdigit() or cells.comment_in(line) is None):
                yield number, cells.split(line, self.separator)

    def numbers(
        self, roles: Sequence[str], max_rows: int = MAX_ROWS, *, may_be_cut_off: bool = False
    ) -> dict[str, Floats]:
        """The values of those roles that the table has, in SI units. Empty cells are NaN."""
        columns = {role: self.columns[role] for role in roles if role in self.columns}
        if may_be_cut_off:
            self._drop_cut_off_line(list(columns.values()))
        try:
            values = self._read(list(columns.values()), max_rows)
        except _DecimalCommaError:
            self.decimal_mark = ","
            values = self._read(list(columns.values()), max_rows)
            self._refuse_thousands(list(columns.values()))
        matrix = np.array(values).reshape(-1, len(columns))
        return {
            role: matrix[:, i] * column.factor for i, (role, column) in enumerate(columns.items())
        }

    def error_at(self, row: int, cause: str) -> InputError:
        """An error that names the line of a row of `numbers`."""
        return InputError(f"{self.path}, line {self.line_numbers[row]}: {cause}")

    def _find_header(self, sample: list[tuple[int, str]]) -> None:
        self.labels: list[str] = []
        rows: list[Row] = []
        comments: list[Row] = []
        for number, line in sample:
            comment = cells.comment_in(line)
            row = cells.trimmed(cells.split(line if comment is None else comment, self.separator))
            (rows if comment is None else comments).append((number, row))
        numeric = [(n, row) for n, row in rows if any(map(cells.is_meant_as_number, row))]
        self._first_line, first = numeric[0] if numeric else (len(self._lines) + 1, [])

        def known(row: Row) -> int:
            if any(map(cells.is_number, row[1])):
                return 0
            return sum(self._vocabulary.parse(cell)[0] is not None for cell in row[1])

        def fits(row: Row) -> bool:
            return row[0] < self._first_line and len(row[1]) >= len(first)

        enough = min(2, len(first))
        header = max(rows, key=known, default=(0, []))
        if not known(header):
            # A comment that names the columns, or else a full row of names that we don't know.
            named = [row for row in comments if fits(row) and known(row) >= max(enough, 1)]
            unknown = [row for row in rows if fits(row) and sum(map(bool, row[1])) >= enough]
            if not named and not unknown:
                return
            header = (named or unknown)[-1]
        self._header_line, self.labels = header
        self._first_line = self._header_line + 1
        self._refuse_data_above(numeric)
        self._take_units([row for row in rows if row[0] > self._header_line][:1])

    def _refuse_data_above(self, numeric: list[Row]) -> None:
        for number, row in numeric:
            whole = len(row) >= len(self.labels) and all(map(cells.is_number, row))
            if number < self._header_line and whole:
                raise InputError(
                    f"{self.path}, line {number}: numbers above the header in line "
                    f"{self._header_line}"
                )

    def _take_units(self, below_header: list[Row]) -> None:
        for number, row in below_header:
            units = [cell.strip("()[]").lower() for cell in row]
            if any(map(self._vocabulary.is_unit, units)) and not any(map(cells.is_number, row)):
                pairs = itertools.zip_longest(self.labels, units, fillvalue="")
                self.labels = [f"{name} ({unit})" if unit else name for name, unit in pairs]
                self._first_line = number + 1

    def _drop_cut_off_line(self, columns: list[Column]) -> None:
        last = cells.split(self._lines[-1], self.separator)  # empty after a final line break
        if not cells.trimmed(last) or cells.comment_in(self._lines[-1]) is not None:
            return
        needed = [last[column.position] for column in columns if column.position < len(last)]
        if len(last) < self.width or not all(map(cells.is_number, needed[-1:])):
            self.notes.append(f"{self.path}, line {len(self._lines)}: cut off, so left out")
            self._lines.pop()

    def _read(self, columns: list[Column], max_rows: int) -> "array[float]":
        values = array("d")
        self.line_numbers = array("l")
        for first in range(self._first_line, len(self._lines) + 1, _BLOCK):
            try:
                block = self._read_plain(self._lines[first - 1 : first - 1 + _BLOCK], columns)
                values.frombytes(block.tobytes())
                self.line_numbers.extend(range(first, first + len(block)))
            except ValueError:
                for number, row in self.rows(first, _BLOCK):
                    if (filled := cells.trimmed(row)) and filled != self.labels:
                        values.fromlist(self._read_with_care(number, filled, columns))
                        self.line_numbers.append(number)
            if len(self.line_numbers) > max_rows:
                raise InputError(f"{self.path}: more than the limit of {max_rows:,} rows")
        return values

    def _read_plain(self, lines: list[str], columns: list[Column]) -> Floats:
        """Full rows of plain numbers, which NumPy reads much faster; else ValueError."""
        spaced = self.separator == " "
        widths = {len(line.split()) if spaced else line.count(self.separator) + 1 for line in lines}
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
        if len(row) > self.width:
            hint = " (a decimal comma?)" if self.separator == "," else ""
            raise InputError(f"{place}: {len(row)} cells where the table has {self.width}{hint}")
        values = []
        for column in columns:
            cell = row[column.position] if column.position < len(row) else ""
            try:
                values.append(cells.to_number(cell, self.decimal_mark))
            except ValueError:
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
