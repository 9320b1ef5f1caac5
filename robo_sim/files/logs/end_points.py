"""Tape-measured end points of test drives, for calibration without motion capture."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.files.tables.columns import METRES, PLAIN, Vocabulary
from robo_sim.files.tables.table import Table

MAX_END_POINTS = 1000
_TURNS = {
    **dict.fromkeys(("cw", "clockwise"), -1),
    **dict.fromkeys(("ccw", "counterclockwise", "anticlockwise"), 1),
    "straight": 0,
}
_VOCABULARY = Vocabulary(
    units={"direction": PLAIN, "x": METRES, "y": METRES},
    aliases={"direction": "dir", "x": "forward ahead"},
    fillers=frozenset("end true measured pos position".split()),
    example="direction,x,y",
)
_DIRECTION = re.compile(r"\b(c?cw|(counter|anti)?-?clockwise|straight)\b", re.IGNORECASE)


class EndPoint(NamedTuple):
    """Where a drive really ended, seen from its start: x ahead and y to the left."""

    name: str
    turn: int  # -1 for a clockwise square, 1 for a counter-clockwise one, 0 for one straight side
    x: float
    y: float


def holds_end_points(path: Path) -> bool:
    """Whether a file is a table of end points rather than a log: its rows name directions."""
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            lines = file.read(20_000).splitlines()
    except OSError:
        return False
    with_numbers = [line for line in lines if len(re.findall(r"\d+", line)) > 1]
    named = sum(bool(_DIRECTION.search(line)) for line in with_numbers)
    # A log may name directions too, but it is long, and has time, two counts and a pose in a row.
    like_a_log = len(lines) > 250 and len(re.findall(r"[\d.]+", lines[-2])) >= 6
    return 2 * named >= len(with_numbers) > 0 and not like_a_log


def read_end_points(path: Path, columns: str = "") -> list[EndPoint]:
    """Read rows of direction (cw, ccw or straight), x and y."""
    table = Table(path, _VOCABULARY, columns, max_rows=MAX_END_POINTS)
    table.require("direction", "x", "y")
    values = table.numbers(["x", "y"])
    rows = dict(table.rows())
    position = table.columns["direction"].position
    points = []
    for row, line in enumerate(table.line_numbers):
        text = rows[line][position] if position < len(rows[line]) else ""
        turn = _TURNS.get(re.sub(r"[\s_-]", "", text.lower()))
        if turn is None:
            raise table.error_at(row, f"direction is '{text}', but must be cw, ccw or straight")
        x, y = float(values["x"][row]), float(values["y"][row])
        if not np.isfinite(x + y):
            raise table.error_at(row, "x and y must both be numbers")
        points.append(EndPoint(f"{path}, line {line}", turn, x, y))
    if not points:
        raise InputError(f"{path}: has no end points")
    return points
