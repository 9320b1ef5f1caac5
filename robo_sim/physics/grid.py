"""A raster on the ground: the occupancy grid of a map, or the slip map of a floor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Pose, compose

OCCUPIED, UNKNOWN = 100, -1


@dataclass(frozen=True, eq=False)
class Grid:
    """A raster in the map frame. Row 0 is the lowest y; `origin` is the first cell's corner."""

    cells: NDArray[Any]
    resolution: float
    origin: Pose
    is_maze: bool = False  # then a cell is a typed character, too coarse for a planner

    def __deepcopy__(self, _memo: Any) -> "Grid":
        return self  # it never changes

    def local(self, x: float, y: float) -> tuple[float, float]:
        """Convert a point from the map frame to metres along the grid's own axes."""
        left, bottom, yaw = self.origin
        cos, sin = math.cos(yaw), math.sin(yaw)
        return cos * (x - left) + sin * (y - bottom), cos * (y - bottom) - sin * (x - left)

    def value_at(self, x: float, y: float) -> int:
        """Return the cell at a point on the grid's own axes, or 0 outside the grid."""
        row, column = math.floor(y / self.resolution), math.floor(x / self.resolution)
        height, width = self.cells.shape
        return int(self.cells[row, column]) if 0 <= row < height and 0 <= column < width else 0

    def around(self, x: float, y: float, reach: float) -> "Grid":
        """Return the part within `reach` of a point in the map frame. It may be empty."""
        corners = (np.array(self.local(x, y)) + np.array([[-reach], [reach]])) / self.resolution
        (left, bottom), (right, top) = np.clip(corners, 0, self.cells.shape[::-1]).astype(int)
        corner = Pose(float(left * self.resolution), float(bottom * self.resolution))
        return Grid(
            self.cells[bottom:top, left:right], self.resolution, compose(self.origin, corner)
        )

    def coarsened(self, max_cells: int) -> "Grid":
        """Return a max-pooled copy with at most `max_cells` cells a side."""
        return self.merged(math.ceil(max(self.cells.shape) / max_cells))

    def merged(self, step: int) -> "Grid":
        """Reduce each square of `step` cells a side to its maximum, so no thin wall is lost."""
        cells = self.cells
        for axis in (1, 0) if step > 1 else ():
            cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis=axis)
        return Grid(cells, step * self.resolution, self.origin)

    def darkness_at(self, x: float, y: float) -> float:
        """Return a floor's darkness, from 0 to 1, at a point in the map frame."""
        return self.value_at(*self.local(x, y)) / 255.0
