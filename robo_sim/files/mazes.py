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

MAX_MAZE_SIDE = 1000  # characters
_NOT_MAZE_CHARACTER = re.compile(r"[^#SG. ]", re.IGNORECASE | re.ASCII)
_WORD = re.compile(r"([^\W\d])(?!\1)[^\W\d]{2}")


class Maze(NamedTuple):
    """A text maze's grid and goal. The center of S is the origin; the first line has the top y."""

    grid: Grid
    goal: Waypoint | None


def is_maze(name: str | Path) -> bool:
    """Whether a file name is that of a text maze, which ends in .txt."""
    return Path(name).suffix.lower() == ".txt"


def read_maze(path: Path, cell: float) -> Maze:
    """Read a text maze whose characters are `cell` meters wide.

    # is wall, S the start and G the goal. Spaces, dots and what a short line lacks are floor.
    """
    rows = _read_maze_rows(path)
    width = max(map(len, rows.values()))
    if max(width, len(rows)) > MAX_MAZE_SIDE:
        raise InputError(
            f"{path}: is past the limit of {MAX_MAZE_SIDE} by {MAX_MAZE_SIDE} characters"
        )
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


def _is_maze_title(line: str) -> bool:
    """Whether a line above a maze is a title: it has words, and can't be the top wall."""
    is_wall = "###" in line or line.endswith("#")
    return bool(_WORD.search(line) and _NOT_MAZE_CHARACTER.search(line)) and not is_wall


def _read_maze_rows(path: Path) -> dict[int, str]:
    """Read a maze's rows by line number, without a title above them or empty lines round them."""
    rows: dict[int, str] = {}
    for number, line in enumerate(read_text(path, 5 * MEGABYTE).splitlines(), 1):
        line = line.rstrip()
        if not line or (not rows and _is_maze_title(line)):
            continue
        if invalid := _NOT_MAZE_CHARACTER.search(line):
            name = "tab" if invalid[0] == "\t" else unicodedata.name(invalid[0], "control").lower()
            raise InputError(
                f"{path}, line {number}: character {invalid.start() + 1} is {invalid[0]!r} "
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
