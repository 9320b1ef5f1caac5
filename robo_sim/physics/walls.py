"""The borders of a map's occupied cells, as straight edges.

A long wall is one edge and not hundreds of cells. Edges are worked out block by block when the
robot first comes near, so neither time nor memory depends on how large the map is.
"""

import cmath
import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.physics.grid import OCCUPIED, Grid
from robo_sim.physics.models.model import Plan
from robo_sim.physics.shapes import Shape

MAX_BYTES = 48_000_000  # a count of squares would not do: a speckled one has a million edges
_BYTES_PER_ENTRY = 500  # so that empty squares count too


class SquareCache:
    """`work_out(i, j)` gives a square's array. The least recently used goes first."""

    def __init__(self, work_out: Callable[[int, int], Floats]) -> None:
        self._work_out = work_out
        self._arrays: OrderedDict[tuple[int, ...], Floats] = OrderedDict()
        self._bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle starts empty."""
        return SquareCache, (self._work_out,)

    def __call__(self, *square: int) -> Floats:
        arrays = self._arrays
        if square in arrays:
            arrays.move_to_end(square)
            return arrays[square]
        array = arrays[square] = self._work_out(*square)
        self._bytes += array.nbytes + _BYTES_PER_ENTRY
        while self._bytes > MAX_BYTES and len(arrays) > 1:
            self._bytes -= arrays.popitem(last=False)[1].nbytes + _BYTES_PER_ENTRY
        return array


BLOCK = 512  # cells a side

# An edge is a column of these. `SIDE` is the way into the wall, in quarter turns from +x.
LOW_X, LOW_Y, HIGH_X, HIGH_Y, SIDE = range(5)


class Walls:
    """All in metres along the grid's own axes, except where the map's frame is named."""

    fastest = 0.0

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._block = SquareCache(self._edges_of_block)

    def __deepcopy__(self, _memo: Any) -> "Walls":
        return self  # it never changes

    def around(self, point: complex, reach: float, _but: object) -> list[tuple[float, int, Shape]]:
        """In the map's frame, the edges within reach of a point: distance, number and shape."""
        x, y = self.grid.local(point.real, point.imag)
        edges = self.near(x, y, reach)
        shapes = map(Shape, zip(*self.ends_in_map(edges).tolist(), strict=True))
        return list(zip(distances_to(edges, x, y).tolist(), itertools.count(), shapes))

    def ends_in_map(self, edges: Floats) -> Complexes:
        """A row of these edges' starts and a row of their ends, in the map's frame."""
        left, bottom, yaw = self.grid.origin
        ends: Complexes = (edges[LOW_X:SIDE:2] + 1j * edges[LOW_Y:SIDE:2]) * cmath.rect(1.0, yaw)
        return ends + complex(left, bottom)

    def contains(self, x: float, y: float) -> bool:
        """Whether a point is inside a wall."""
        return self.grid.value_at(x, y) == OCCUPIED

    def near(self, x: float, y: float, reach: float) -> Floats:
        """The edges that come within `reach` of a point."""
        size = BLOCK * self.grid.resolution
        rows, columns = (
            range(
                max(math.floor((middle - reach) / size), 0),
                min(math.floor((middle + reach) / size), (cells - 1) // BLOCK) + 1,
            )
            for middle, cells in zip((y, x), self.grid.cells.shape, strict=True)
        )
        blocks = (self._block(row, column) for row in rows for column in columns)
        nearby = [edges[:, distances_to(edges, x, y) <= reach] for edges in blocks]
        return np.hstack([np.empty((5, 0)), *nearby])

    def _edges_of_block(self, row: int, column: int) -> Floats:
        bottom, left = row * BLOCK, column * BLOCK
        # With one more cell all round, to see where a wall goes on in the next block.
        part = self.grid.cells[
            max(bottom - 1, 0) : bottom + BLOCK + 1, max(left - 1, 0) : left + BLOCK + 1
        ]
        wall = np.pad(part == OCCUPIED, ((int(not row), 1), (int(not column), 1)))[
            : BLOCK + 2, : BLOCK + 2
        ]
        inner, found = wall[1:-1, 1:-1], []
        for side, neighbour in enumerate(
            (wall[1:-1, :-2], wall[:-2, 1:-1], wall[1:-1, 2:], wall[2:, 1:-1])
        ):
            faces, upright = inner & ~neighbour, side % 2 == 0
            line, start, end = _runs(faces.T if upright else faces)
            line += side // 2
            corners = (line, start, line, end) if upright else (start, line, end, line)
            metres = (np.array(corners) + [[left], [bottom]] * 2) * self.grid.resolution
            found.append(np.vstack((metres, np.full(len(line), side))))
        return np.hstack(found)


def distances_to(edges: Floats, x: float, y: float) -> Floats:
    """From a point to each edge."""
    across = np.maximum(np.maximum(edges[LOW_X] - x, x - edges[HIGH_X]), 0.0)
    along = np.maximum(np.maximum(edges[LOW_Y] - y, y - edges[HIGH_Y]), 0.0)
    distances: Floats = np.hypot(across, along)
    return distances


def _runs(flags: NDArray[np.bool_]) -> tuple[NDArray[np.intp], ...]:
    """For each unbroken run in a row: that row, its first column, and the one after its last."""
    padded = np.pad(flags, ((0, 0), (1, 1)))
    rows, columns = np.nonzero(padded[:, 1:] != padded[:, :-1])
    return rows[::2], columns[::2], columns[1::2]


class Scene(NamedTuple):
    """All that is round the robot."""

    walls: Walls | None = None
    floor: Grid | None = None
    models: Mapping[str, Plan] = {}  # those of a Gazebo world
    floor_z: float = 0.0  # in that world's file; our heights count from there


EMPTY_PLANE = Scene()
