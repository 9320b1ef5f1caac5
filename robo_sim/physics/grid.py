"""Rasters on the ground, such as a map or a floor, and the edges of a map's walls."""

import cmath
import itertools
import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats, Pose, compose
from robo_sim.physics.shapes import Shape

OCCUPIED, UNKNOWN = 100, -1

BLOCK = 512  # cells a side

# The rows of an array of edges. `SIDE` is the direction into the wall, in quarter turns from +x.
LOW_X, LOW_Y, HIGH_X, HIGH_Y, SIDE = range(5)

MAX_CACHE_BYTES = 48_000_000  # in bytes and not in tiles: a speckled tile has a million edges
_BYTES_PER_ENTRY = 500  # so that empty tiles count too


@dataclass(frozen=True, eq=False)
class Grid:
    """A raster in the map frame. Row 0 is the lowest y; `origin` is the first cell's corner."""

    cells: NDArray[Any]
    resolution: float
    origin: Pose
    is_maze: bool = False  # then a cell is a typed character, too coarse for a planner

    def __deepcopy__(self, _memo: Any) -> "Grid":
        return self  # it never changes

    def to_local(self, x: float, y: float) -> tuple[float, float]:
        """Convert a point from the map frame to metres along the grid's own axes."""
        left, bottom, yaw = self.origin
        cos, sin = math.cos(yaw), math.sin(yaw)
        return cos * (x - left) + sin * (y - bottom), cos * (y - bottom) - sin * (x - left)

    def value_at(self, x: float, y: float) -> int:
        """Return the cell at a point on the grid's own axes, or 0 outside the grid."""
        row, column = math.floor(y / self.resolution), math.floor(x / self.resolution)
        height, width = self.cells.shape
        return int(self.cells[row, column]) if 0 <= row < height and 0 <= column < width else 0

    def cropped(self, x: float, y: float, reach: float) -> "Grid":
        """Return the part within `reach` of a point in the map frame. It may be empty."""
        corners = (np.array(self.to_local(x, y)) + np.array([[-reach], [reach]])) / self.resolution
        (left, bottom), (right, top) = np.clip(corners, 0, self.cells.shape[::-1]).astype(int)
        corner = Pose(float(left * self.resolution), float(bottom * self.resolution))
        cells = self.cells[bottom:top, left:right]
        return Grid(cells, self.resolution, compose(self.origin, corner))

    def downsampled(self, max_cells: int) -> "Grid":
        """Return a max-pooled copy with at most `max_cells` cells a side."""
        return self.max_pooled(math.ceil(max(self.cells.shape) / max_cells))

    def max_pooled(self, step: int) -> "Grid":
        """Reduce each square of `step` cells a side to its maximum, so no thin wall is lost."""
        cells = self.cells
        for axis in (1, 0) if step > 1 else ():
            cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis=axis)
        return Grid(cells, step * self.resolution, self.origin)

    def darkness_at(self, x: float, y: float) -> float:
        """Return a floor's darkness, from 0 to 1, at a point in the map frame."""
        return self.value_at(*self.to_local(x, y)) / 255.0


class Walls:
    """The edges of a grid's occupied cells, in metres along its own axes unless stated otherwise.

    A long wall is one edge and not hundreds of cells. Edges are extracted block by block when a
    robot first comes near, so neither time nor memory depends on the size of the map.
    """

    max_step = 0.0

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._block = TileCache(self._extract_edges)

    def __deepcopy__(self, _memo: Any) -> "Walls":
        return self  # it never changes

    def within_reach(
        self, point: complex, reach: float, _exclude: object
    ) -> list[tuple[float, int, Shape]]:
        """Return distance, index and shape of each edge near a point, all in the map frame."""
        x, y = self.grid.to_local(point.real, point.imag)
        edges = self.near(x, y, reach)
        shapes = map(Shape, zip(*self.ends_in_map(edges).tolist(), strict=True))
        return list(zip(_edge_distances(edges, x, y).tolist(), itertools.count(), shapes))

    def ends_in_map(self, edges: Floats) -> Complexes:
        """Return a row of these edges' starts and a row of their ends, in the map frame."""
        left, bottom, yaw = self.grid.origin
        ends: Complexes = (edges[LOW_X:SIDE:2] + 1j * edges[LOW_Y:SIDE:2]) * cmath.rect(1.0, yaw)
        return ends + complex(left, bottom)

    def contains(self, x: float, y: float) -> bool:
        """Whether a point on the grid's own axes lies in an occupied cell."""
        return self.grid.value_at(x, y) == OCCUPIED

    def near(self, x: float, y: float, reach: float) -> Floats:
        """Return the edges that come within `reach` of a point."""
        size = BLOCK * self.grid.resolution
        rows, columns = (
            range(
                max(math.floor((center - reach) / size), 0),
                min(math.floor((center + reach) / size), (cells - 1) // BLOCK) + 1,
            )
            for center, cells in zip((y, x), self.grid.cells.shape, strict=True)
        )
        blocks = (self._block(row, column) for row in rows for column in columns)
        nearby = [edges[:, _edge_distances(edges, x, y) <= reach] for edges in blocks]
        return np.hstack([np.empty((5, 0)), *nearby])

    def _extract_edges(self, row: int, column: int) -> Floats:
        """Return the wall edges of one block of cells, with collinear cell faces merged."""
        bottom, left = row * BLOCK, column * BLOCK
        # With one more cell all round, to see where a wall goes on in the next block.
        rows, columns = (slice(max(first - 1, 0), first + BLOCK + 1) for first in (bottom, left))
        padding = ((int(not row), 1), (int(not column), 1))
        wall = np.pad(self.grid.cells[rows, columns] == OCCUPIED, padding)[: BLOCK + 2, : BLOCK + 2]
        inner, edges_by_side = wall[1:-1, 1:-1], []
        neighbors = (wall[1:-1, :-2], wall[:-2, 1:-1], wall[1:-1, 2:], wall[2:, 1:-1])
        for side, neighbor in enumerate(neighbors):
            faces, vertical = inner & ~neighbor, side % 2 == 0
            line, start, end = _find_runs(faces.T if vertical else faces)
            line += side // 2
            corners = (line, start, line, end) if vertical else (start, line, end, line)
            meters = (np.array(corners) + [[left], [bottom]] * 2) * self.grid.resolution
            edges_by_side.append(np.vstack((meters, np.full(len(line), side))))
        return np.hstack(edges_by_side)


def _edge_distances(edges: Floats, x: float, y: float) -> Floats:
    """Return the distance from a point to each axis-aligned edge."""
    across = np.maximum(np.maximum(edges[LOW_X] - x, x - edges[HIGH_X]), 0.0)
    along = np.maximum(np.maximum(edges[LOW_Y] - y, y - edges[HIGH_Y]), 0.0)
    return np.asarray(np.hypot(across, along))


def _find_runs(mask: NDArray[np.bool_]) -> tuple[NDArray[np.intp], ...]:
    """Run-length encode a mask: return each run's row, first column and end column (exclusive)."""
    padded = np.pad(mask, ((0, 0), (1, 1)))
    rows, columns = np.nonzero(padded[:, 1:] != padded[:, :-1])
    return rows[::2], columns[::2], columns[1::2]


class TileCache:
    """An LRU cache of `compute(i, j)`, one array for each tile, limited by total size."""

    def __init__(self, compute: Callable[[int, int], Floats]) -> None:
        self._compute = compute
        self._arrays: OrderedDict[tuple[int, ...], Floats] = OrderedDict()
        self._bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Make copies and pickles start empty."""
        return TileCache, (self._compute,)

    def __call__(self, *tile: int) -> Floats:
        arrays = self._arrays
        if tile in arrays:
            arrays.move_to_end(tile)
            return arrays[tile]
        array = arrays[tile] = self._compute(*tile)
        self._bytes += array.nbytes + _BYTES_PER_ENTRY
        while self._bytes > MAX_CACHE_BYTES and len(arrays) > 1:
            self._bytes -= arrays.popitem(last=False)[1].nbytes + _BYTES_PER_ENTRY
        return array
