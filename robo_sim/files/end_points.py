"""Tables of test drives' end points, measured by tape for a calibration without motion capture."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.files.table_layout import DIMENSIONLESS, LENGTH_UNITS, Schema
from robo_sim.files.tables import Table

MAX_END_POINTS = 1000
_TURNS = {
    **dict.fromkeys(("cw", "clockwise"), -1),
    **dict.fromkeys(("ccw", "counterclockwise", "anticlockwise"), 1),
    "straight": 0,
}
_END_POINT_SCHEMA = Schema(
    units={"direction": DIMENSIONLESS, "x": LENGTH_UNITS, "y": LENGTH_UNITS},
    aliases={"direction": "dir", "x": "forward ahead"},
    ignored_words="end true measured pos position".split(),
    example="direction,x,y",
)
_DIRECTION = re.compile(r"\b(c?cw|(counter|anti)?-?clockwise|straight)\b", re.IGNORECASE)


class EndPoint(NamedTuple):
    """The measured end of a test drive in the frame of its start: x forward, y to the left."""

    name: str
    turn: int  # -1 for a clockwise square, 1 for a counter-clockwise one, 0 for one straight side
    x: float
    y: float


def is_end_point_table(path: Path) -> bool:
    """Whether a file is a table of end points rather than a log: its rows name directions."""
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            lines = file.read(20_000).splitlines()
    except OSError:
        return False
    with_numbers = [line for line in lines if len(re.findall(r"\d+", line)) > 1]
    with_direction = sum(bool(_DIRECTION.search(line)) for line in with_numbers)
    # A log may name directions too, but it is long, and has time, two counts and a pose in a row.
    looks_like_log = len(lines) > 250 and len(re.findall(r"[\d.]+", lines[-2])) >= 6
    return 2 * with_direction >= len(with_numbers) > 0 and not looks_like_log


def read_end_points(path: Path, columns: str = "") -> list[EndPoint]:
    """Read a table of direction (cw, ccw or straight), x and y."""
    table = Table(path, _END_POINT_SCHEMA, columns, max_rows=MAX_END_POINTS)
    table.require("direction", "x", "y")
    values = table.read_values(["x", "y"])
    points = []
    for row, line in enumerate(table.line_numbers):
        text = table.cell_text(row, table.columns["direction"])
        turn = _TURNS.get(re.sub(r"[\s_-]", "", text.lower()))
        if turn is None:
            raise table.error_at(row, f"direction is '{text}', but must be cw, ccw or straight")
        x, y = float(values["x"][row]), float(values["y"][row])
        if not math.isfinite(x + y):
            raise table.error_at(row, "x and y must both be numbers")
        points.append(EndPoint(f"{path}, line {line}", turn, x, y))
    if not points:
        raise InputError(f"{path}: has no end points")
    return points
