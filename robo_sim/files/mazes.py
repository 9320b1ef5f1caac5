"""Mazes typed as text: # is wall, S the start and G the goal; a space or a dot is floor."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, Waypoint
from robo_sim.files.access import MEGABYTE, read_text
from robo_sim.physics.grid import OCCUPIED, Grid

MAX_SIDE = 1000  # characters
_FOREIGN = re.compile(r"[^#SG. ]", re.IGNORECASE | re.ASCII)
_WORD = re.compile(r"([^\W\d])(?!\1)[^\W\d]{2}")


class Maze(NamedTuple):
    """The middle of S is the origin, and the first line is furthest along y."""

    grid: Grid
    goal: Waypoint | None


def is_maze(name: str | Path) -> bool:
    """By its ending."""
    return Path(name).suffix.lower() == ".txt"


def read_maze(path: Path, cell: float) -> Maze:
    """A character is `cell` metres wide. What a short line lacks is floor."""
    rows = _rows(path)
    width = max(map(len, rows.values()))
    if max(width, len(rows)) > MAX_SIDE:
        raise InputError(f"{path}: is past the limit of {MAX_SIDE} by {MAX_SIDE} characters")
    characters = np.array([list(row.upper().ljust(width)) for row in reversed(rows.values())])
    starts, goals = (np.argwhere(characters == letter).tolist() for letter in "SG")
    if len(starts) != 1 or len(goals) > 1:
        raise InputError(
            f"{path}: has {len(starts)} S and {len(goals)} G, but a maze has one start, S, and at "
            "most one goal, G"
        )
    row, column = starts[0]
    origin = Pose(-(column + 0.5) * cell, -(row + 0.5) * cell)
    goal = Waypoint((goals[0][1] - column) * cell, (goals[0][0] - row) * cell) if goals else None
    cells = np.where(characters == "#", OCCUPIED, 0).astype(np.int8)
    return Maze(Grid(cells, cell, origin, is_maze=True), goal)


def _is_title(line: str) -> bool:
    """Words, and nothing that could be the top wall."""
    is_wall = "###" in line or line.endswith("#")
    return bool(_WORD.search(line) and _FOREIGN.search(line)) and not is_wall


def _rows(path: Path) -> dict[int, str]:
    """By line number, without a title above them or empty lines round them."""
    rows: dict[int, str] = {}
    for number, line in enumerate(read_text(path, 5 * MEGABYTE).splitlines(), 1):
        line = line.rstrip()
        if not line or (not rows and _is_title(line)):
            continue
        if foreign := _FOREIGN.search(line):
            name = "tab" if foreign[0] == "\t" else unicodedata.name(foreign[0], "control").lower()
            raise InputError(
                f"{path}, line {number}: character {foreign.start() + 1} is {foreign[0]!r} "
                f"({name}), but a maze has only #, S, G, and spaces or dots"
            )
        if rows and number - 1 not in rows:
            raise InputError(
                f"{path}, line {number - 1}: is empty; delete it, or type a dot if it is floor"
            )
        rows[number] = line
    if not rows:
        raise InputError(f"{path}: holds no maze of #, S, G, and spaces or dots")
    return rows
