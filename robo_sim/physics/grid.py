"""A raster on the ground, such as a map or a floor."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Pose, compose

OCCUPIED, UNKNOWN = 100, -1


class Grid:
    """A raster of bytes. Row 0 is the lowest y, and `origin` is the first cell's corner.

    In a maze a cell is a typed character, and too coarse for a planner.
    """

    def __init__(
        self, cells: NDArray[Any], resolution: float, origin: Pose, is_maze: bool = False
    ) -> None:
        self.cells, self.resolution, self.origin, self.is_maze = cells, resolution, origin, is_maze
        self._bytes = (cells if cells.itemsize == 1 else cells.astype(np.int8)).view(np.uint8).data
        self._height, self._width = cells.shape
        self._left, self._bottom = origin.x, origin.y
        self._cos, self._sin = math.cos(origin.yaw), math.sin(origin.yaw)

    def __reduce__(self) -> tuple[Any, ...]:
        return Grid, (self.cells, self.resolution, self.origin, self.is_maze)

    def __deepcopy__(self, _memo: Any) -> "Grid":
        return self  # it never changes

    def to_local(self, x: float, y: float) -> tuple[float, float]:
        """Convert a point from the map frame to metres along the grid's own axes."""
        x, y = x - self._left, y - self._bottom
        return self._cos * x + self._sin * y, self._cos * y - self._sin * x

    def to_map(self, column: float, row: float) -> tuple[float, float]:
        """Convert a place in cells to the map frame."""
        x, y, cos, sin = column * self.resolution, row * self.resolution, self._cos, self._sin
        return self._left + (cos * x - sin * y), self._bottom + (sin * x + cos * y)

    def value_at(self, x: float, y: float) -> int:
        """Return the cell at a point in the map frame as an unsigned byte; 0 outside the grid."""
        x, y = self.to_local(x, y)
        x, y = x / self.resolution, y / self.resolution
        if not (0.0 <= x < self._width and 0.0 <= y < self._height):
            return 0
        row, column = int(y), int(x)
        return self._bytes[row, column]

    def darkness_at(self, x: float, y: float) -> float:
        """Return a floor's darkness, from 0 to 1, at a point in the map frame."""
        return self.value_at(x, y) / 255.0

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
