"""Prints results as JSON or as aligned tables, and formats quantities for people."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from robo_sim.simulation.verdict import Verdict

WIDTH = 100  # columns of a terminal


def print_json(result: Mapping[str, Any]) -> None:
    """Print one JSON object, which should be all that a command writes to standard output."""
    print(json.dumps(result, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]], *, numbers_right: bool = False) -> None:
    """Print rows in aligned columns. `numbers_right` right-aligns all but the first."""
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(max(map(len, rows)))]
    for row in rows:
        cells = [
            cell.rjust(width) if i and numbers_right else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=False))
        ]
        print("  ".join(cells).rstrip())


def print_warnings(warnings: Iterable[str]) -> None:
    """Print warnings to standard error, which keeps them apart from JSON output."""
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def verdict_rows(verdict: Verdict) -> Iterator[tuple[str, str]]:
    """Yield a table's row for each finding, failures last, and one for the verdict."""
    for line in verdict.met_lines:
        yield "met", line.removeprefix("met ")
    for reason in verdict.reasons:
        yield "failed", reason
    yield "verdict", "passed" if verdict.passed else "failed"


def format_cm(meters: float) -> str:
    """Format a length in centimeters, without a negative zero."""
    return f"{round(meters * 100, 1) + 0.0:.1f} cm"


def format_ms(seconds: float) -> str:
    return f"{seconds * 1e3:.3f} ms"


def format_pose(pose: Sequence[float]) -> str:
    """Format x and y in meters, and yaw in degrees."""
    return f"x {pose[0]:.3f} m, y {pose[1]:.3f} m, yaw {math.degrees(pose[2]):.1f} deg"
