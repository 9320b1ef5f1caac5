"""Finds a table's header among titles, comments and a row of units."""

import itertools
import sys
from pathlib import Path
from typing import NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.files.tables import cells
from robo_sim.files.tables.columns import Vocabulary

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
