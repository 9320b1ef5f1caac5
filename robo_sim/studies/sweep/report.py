"""A sweep's results as a table that fits a terminal."""

import math
from collections.abc import Iterator, Mapping, Sequence

from robo_sim.studies.sweep.sweep import FEWEST_RANKED_SEEDS, Figures
from robo_sim.view.terminal import WIDTH, print_table

Column = list[str]  # the lines of its heading, and then its cells

_HEADING_LINES, _LONGEST_VALUE = 3, 30
_FIGURES = (  # key, heading, factor to the shown unit, decimals
    ("duration", "time (s)", 1.0, 1),
    ("cross_track_max", "cross- track (cm)", 100.0, 2),
    ("overshoot", "over- shoot (deg)", math.degrees(1.0), 1),
    ("weaving", "weaving", 1.0, 0),
    ("end_error", "end error (cm)", 100.0, 1),
    ("true_miss_max", "true miss (cm)", 100.0, 1),
    ("true_cross_track_max", "true cross-track (cm)", 100.0, 1),
)


def print_sweep(
    cells: Sequence[Mapping[str, str]],
    results: Sequence[Figures],
    ranks: Sequence[int] | None,
    *,
    of_scenario: bool,
) -> None:
    """One row for each of the `cells`, best first. Columns that don't fit go in a second table."""
    order = sorted(range(len(cells)), key=lambda index: ranks[index] if ranks else 0)
    rows = [results[index] for index in order]
    settings = [
        _column([name], [_shortened(cells[index][name]) for index in order]) for name in cells[0]
    ]
    figures = [_column(["rank"], [str(ranks[index]) for index in order])] if ranks else []
    figures += _figure_columns(rows, of_scenario)

    tables = [list(settings)]
    for column in figures:
        if sum(max(map(len, item)) + 2 for item in (*tables[-1], column)) > WIDTH + 2:
            tables.append(list(settings))
        tables[-1].append(column)
    for number, table in enumerate(tables):
        if number:
            print()
        print_table([row for row in zip(*table, strict=True) if any(row)], numbers_right=True)

    if len(cells) > 1 and not ranks:
        print(
            f"Luck may decide small differences; --seeds {FEWEST_RANKED_SEEDS} or more ranks them."
        )
    elif ranks and len(set(ranks)) < len(ranks):
        print("Settings share a rank where these seeds can't tell them apart.")


def _figure_columns(rows: Sequence[Figures], of_scenario: bool) -> Iterator[Column]:
    if of_scenario:  # which may end, and pass, before the route does
        yield _column(["verdict"], list(map(_verdict, rows)))
    else:
        yield _column(["reached"], list(map(_reached, rows)))
    figures = list(_FIGURES)
    if any(row["collisions"] for row in rows):
        figures.append(("collisions", "collisions", 1.0, 1 if "std" in rows[0] else 0))
    for key, heading, factor, decimals in figures:
        cells = []
        for row in rows:
            spread = row.get("std", {}).get(key) if key.startswith("true") else None
            cells.append(f"{row[key] * factor:.{decimals}f}")
            cells[-1] += "" if spread is None else f" +/- {spread * factor:.{decimals}f}"
        yield _column(heading.split(), cells)


def _reached(row: Figures) -> str:
    return f"{round(row['reached'], 2):.10g} of {row['total']}{', failed' if row['failed'] else ''}"


def _verdict(row: Figures) -> str:
    if not row["failed"]:
        return "passed"
    count = f"{row['failed']} of {row['seeds']} " if "seeds" in row else ""
    return f"{count}failed" + (f": {', '.join(row['unmet'])}" if row["unmet"] else "")


def _column(heading: list[str], cells: list[str]) -> Column:
    return [""] * (_HEADING_LINES - len(heading)) + heading + cells


def _shortened(value: str) -> str:
    """File names and lists differ at either end."""
    kept = (_LONGEST_VALUE - 3) // 2
    return value if len(value) <= _LONGEST_VALUE else f"{value[:kept]}...{value[-kept:]}"
