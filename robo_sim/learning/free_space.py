"""Where a robot has room, and which of those places it can drive between."""

import cmath
import math

import numpy as np
from scipy import ndimage

from robo_sim.core.geometry import Bools, Complexes
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid

EXTENT = 50.0  # m round the middle; the rest of a larger map is left out
_SPACING = 0.1  # m between places, or the radius of a smaller robot
_SPARE = 1.25  # a start or a goal is this many radii from everything
_NEIGHBOURS = np.ones((3, 3), bool)


class FreeSpace:
    """A lattice of places. A circle of this `radius` can go straight from each to its neighbours.

    All places can be driven through. The methods return only those with room to spare.
    """

    def __init__(self, grid: Grid, middle: complex, radius: float) -> None:
        grid = grid.cropped(middle.real, middle.imag, EXTENT)
        if grid.cells.size:  # cells much smaller than the robot would only cost time
            grid = grid.max_pooled(math.floor(radius / 4.0 / grid.resolution) or 1)
        stride = round(min(radius, _SPACING) / grid.resolution) or 1
        self._spacing = stride * grid.resolution
        self._heading = cmath.rect(1.0, grid.origin.yaw)
        self._first = complex(*grid.origin[:2]) + (0.5 + 0.5j) * grid.resolution * self._heading

        # These distances are between the middles of cells, but a wall fills its cell's corners.
        cells = ndimage.distance_transform_edt(np.pad(grid.cells != OCCUPIED, 1))[1:-1, 1:-1]
        gaps = (cells[::stride, ::stride] - math.sqrt(0.5)) * grid.resolution
        is_unknown = ndimage.maximum_filter(grid.cells == UNKNOWN, stride)[::stride, ::stride]
        # Half way to a diagonal neighbour, a corner can be nearer than it is to either place.
        self.least_gap = math.hypot(radius, math.sqrt(0.5) * self._spacing)
        self._is_place: Bools = (gaps >= self.least_gap) & ~is_unknown
        self._is_roomy: Bools = self._is_place & (gaps >= _SPARE * radius)

    def nearest_area(self, point: complex, least_width: float) -> Complexes:
        """Connected places. An area that is too small, such as a hollow pillar, is passed over."""
        if not self._is_roomy.any():
            return np.empty(0, complex)
        areas = ndimage.label(self._is_place, _NEIGHBOURS)[0] * self._is_roomy
        is_wide = np.zeros(areas.max() + 1, bool)
        for number, box in enumerate(ndimage.find_objects(areas), 1):
            width = max(side.stop - side.start - 1 for side in box) if box else 0
            is_wide[number] = width * self._spacing >= least_width
        rows, columns = np.nonzero(is_wide[areas])
        places, numbers = self._in_map(columns + 1j * rows), areas[rows, columns]
        if len(places):
            places = places[numbers == numbers[np.abs(places - point).argmin()]]
        return places

    def reachable_from(self, point: complex, distance: float) -> Complexes:
        """The places to which a path leads that is no longer than about `distance`."""
        at = (point - self._first) / (self._heading * self._spacing)
        moves = math.ceil(distance / (math.sqrt(2.0) * self._spacing))
        left, bottom = (max(round(along) - moves, 0) for along in (at.real, at.imag))
        right, top = (max(round(along) + moves + 1, 0) for along in (at.real, at.imag))
        window, corner = np.s_[bottom:top, left:right], complex(left, bottom)
        is_place = self._is_place[window]
        # No wall can lie between the point and a place that is nearer to it than to any wall.
        rows, columns = np.nonzero(is_place)
        is_beside = np.abs(corner + columns + 1j * rows - at) * self._spacing <= self.least_gap
        reached = np.zeros_like(is_place)
        reached[rows[is_beside], columns[is_beside]] = True
        if is_beside.any():
            reached = ndimage.binary_dilation(reached, _NEIGHBOURS, moves, is_place)
        rows, columns = np.nonzero(reached & self._is_roomy[window])
        return self._in_map(corner + columns + 1j * rows)

    def _in_map(self, columns_and_rows: Complexes) -> Complexes:
        return self._first + columns_and_rows * (self._heading * self._spacing)
