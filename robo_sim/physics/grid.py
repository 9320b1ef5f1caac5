"""A picture laid on the ground: the walls of a map, or the slippery patches of a floor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Pose, compose

OCCUPIED, UNKNOWN = 100, -1


@dataclass(frozen=True, eq=False)
class Grid:
    """Row 0 of `cells` is the lowest y. `origin` is the outer corner of its first cell."""

    cells: NDArray[Any]
    resolution: float
    origin: Pose
    is_maze: bool = False  # then a cell is a typed character, too coarse for a planner

    def __deepcopy__(self, _memo: Any) -> "Grid":
        return self  # it never changes

    def local(self, x: float, y: float) -> tuple[float, float]:
        """A point of the map's frame, in metres along the grid's own axes."""
        left, bottom, yaw = self.origin
        cos, sin = math.cos(yaw), math.sin(yaw)
        return cos * (x - left) + sin * (y - bottom), cos * (y - bottom) - sin * (x - left)

    def value_at(self, x: float, y: float) -> int:
        """The cell at a point on the grid's own axes; 0 outside it."""
        row, column = math.floor(y / self.resolution), math.floor(x / self.resolution)
        height, width = self.cells.shape
        return int(self.cells[row, column]) if 0 <= row < height and 0 <= column < width else 0

    def around(self, x: float, y: float, reach: float) -> "Grid":
        """The part within reach of a point of the map's frame. It may be empty."""
        corners = (np.array(self.local(x, y)) + np.array([[-reach], [reach]])) / self.resolution
        (left, bottom), (right, top) = np.clip(corners, 0, self.cells.shape[::-1]).astype(int)
        corner = Pose(float(left * self.resolution), float(bottom * self.resolution))
        return Grid(
            self.cells[bottom:top, left:right], self.resolution, compose(self.origin, corner)
        )

    def coarsened(self, most: int) -> "Grid":
        """At most so many cells a side."""
        return self.merged(math.ceil(max(self.cells.shape) / most))

    def merged(self, step: int) -> "Grid":
        """Each square of `step` cells a side becomes its highest, so no thin wall is lost."""
        cells = self.cells
        for axis in (1, 0) if step > 1 else ():
            cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis=axis)
        return Grid(cells, step * self.resolution, self.origin)

    def darkness_at(self, x: float, y: float) -> float:
        """On a floor, from 0 to 1 at a point of the map's frame."""
        return self.value_at(*self.local(x, y)) / 255.0
