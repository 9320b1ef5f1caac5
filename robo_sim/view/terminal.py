"""Printing: one JSON object for programs, or a short table in handy units for people."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

WIDTH = 100  # columns of a terminal


def print_json(figures: Mapping[str, Any]) -> None:
    """The only thing on standard output."""
    print(json.dumps(figures, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]], *, numbers_right: bool = False) -> None:
    """Aligned columns."""
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(max(map(len, rows)))]
    for row in rows:
        cells = [
            cell.rjust(width) if i and numbers_right else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=False))
        ]
        print("  ".join(cells).rstrip())


def print_warnings(warnings: Iterable[str]) -> None:
    """On standard error, so that they also show beside JSON."""
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def centimetres(metres: float) -> str:
    """A short length."""
    return f"{round(metres * 100, 1) + 0.0:.1f} cm"


def milliseconds(seconds: float) -> str:
    """A short time."""
    return f"{seconds * 1e3:.3f} ms"


def pose_text(pose: Sequence[float]) -> str:
    """x, y and yaw."""
    return f"x {pose[0]:.3f} m, y {pose[1]:.3f} m, yaw {math.degrees(pose[2]):.1f} deg"
