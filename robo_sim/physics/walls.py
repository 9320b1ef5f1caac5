"""The walls of a map as a tree of edges, in which a long wall is one edge and not many cells.

The tree grows where a robot looks, so neither time nor memory depends on the size of the map.
"""

import math
from typing import Any

import numpy as np

from robo_sim.core.geometry import Bools
from robo_sim.physics.grid import OCCUPIED, Grid
from robo_sim.physics.solids import Circle, Edge, Node, build_tree

WALL = "a wall"
BLOCK = 256  # cells a side, at most, whose edges are extracted together
BLOCK_CORNERS = 250  # a block with more is halved, since in clutter most of it is never seen
MAX_EDGES = 1_000_000  # 130 MB; with more, as in a speckled map, the tree starts anew


class Walls(Node):
    """The occupied cells of a grid."""

    def __init__(self, grid: Grid) -> None:
        super().__init__(WALL, 0.0, 0.0, math.inf)
        self.grid, self._occupied = grid, OCCUPIED
        self.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Walls, (self.grid,)

    def __deepcopy__(self, _memo: Any) -> "Walls":
        return self  # it never changes

    def clear(self) -> None:
        """Drop all edges that were extracted."""
        height, width = self.grid.cells.shape
        self.children, self.edge_count = [_Region(self, 0, 0, width, height)], 0

    def count_edges(self, count: int) -> None:
        """Note that so many more edges were extracted."""
        self.edge_count += count
        if self.edge_count > MAX_EDGES:
            self.clear()

    def contains(self, x: float, y: float) -> bool:
        return self.grid.value_at(x, y) == self._occupied


class _Region(Node):
    """A rectangle of cells. On the first visit it is halved or, if simple, gets its edges."""

    def __init__(self, walls: Walls, left: int, bottom: int, right: int, top: int) -> None:
        x, y = walls.grid.to_map(0.5 * (left + right), 0.5 * (bottom + top))
        radius = 0.5 * math.hypot(right - left + 1, top - bottom + 1) * walls.grid.resolution
        super().__init__(WALL, x, y, radius)
        self._walls, self._bounds, self.is_stale = walls, (left, bottom, right, top), True

    def refresh(self) -> None:
        walls, (left, bottom, right, top) = self._walls, self._bounds
        is_small = max(right - left, top - bottom) <= BLOCK
        wall = _occupied_cells(walls.grid, left, bottom, right, top) if is_small else None
        if wall is not None and _count_corners(wall) <= BLOCK_CORNERS:
            edges = _extract_edges(walls.grid, wall, left, bottom)
            self.children = [build_tree(edges, WALL)] if edges else []
            walls.count_edges(len(edges))
        else:
            self.is_wide = right - left > top - bottom
            if self.is_wide:
                middle = (left + right) // 2
                halves = (left, bottom, middle, top), (middle, bottom, right, top)
            else:
                middle = (bottom + top) // 2
                halves = (left, bottom, right, middle), (left, middle, right, top)
            self.children = [_Region(walls, *half) for half in halves]
        self.is_stale = False


def _occupied_cells(grid: Grid, left: int, bottom: int, right: int, top: int) -> Bools:
    """Return a rectangle's mask, with one more cell all round to see where a wall goes on."""
    wall = np.zeros((top - bottom + 2, right - left + 2), bool)
    cells = grid.cells[max(bottom - 1, 0) : top + 1, max(left - 1, 0) : right + 1]
    wall[int(not bottom) :, int(not left) :][: len(cells), : cells.shape[1]] = cells == OCCUPIED
    return wall


def _count_corners(wall: Bools) -> int:
    """Count an outline's corners, which are about as many as its edges."""
    steps = wall[1:].view(np.int8) - wall[:-1]
    return int(np.count_nonzero(steps[:, 1:] != steps[:, :-1]))


def _extract_edges(grid: Grid, wall: Bools, left: int, bottom: int) -> list[Circle]:
    """Return the outline of these `_occupied_cells`, with straight runs whole."""
    inner, edges = wall[1:-1, 1:-1], []

    def add(a_column: int, a_row: int, b_column: int, b_row: int) -> None:
        ax, ay = grid.to_map(left + a_column, bottom + a_row)
        bx, by = grid.to_map(left + b_column, bottom + b_row)
        edges.append(Edge(ax, ay, bx, by))

    if inner.any():  # each edge has the wall on its left
        for row, start, end in _find_runs(inner & ~wall[:-2, 1:-1]):
            add(start, row, end, row)
        for row, start, end in _find_runs(inner & ~wall[2:, 1:-1]):
            add(end, row + 1, start, row + 1)
        for column, start, end in _find_runs((inner & ~wall[1:-1, :-2]).T):
            add(column, end, column, start)
        for column, start, end in _find_runs((inner & ~wall[1:-1, 2:]).T):
            add(column + 1, start, column + 1, end)
    return list(edges)


def _find_runs(mask: Bools) -> Any:
    """Run-length encode a mask: return each run's row, first column and end column (exclusive)."""
    padded = np.zeros((len(mask), mask.shape[1] + 2), bool)
    padded[:, 1:-1] = mask
    changes = np.flatnonzero(padded[:, 1:] != padded[:, :-1])
    rows, columns = np.divmod(changes, mask.shape[1] + 1)
    return np.column_stack((rows[::2], columns[::2], columns[1::2])).tolist()
