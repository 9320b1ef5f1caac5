"""Where a robot has room, and which of those places it can drive between."""

import cmath
import math

import numpy as np
from scipy import ndimage

from robo_sim.core.geometry import Complexes, Flags
from robo_sim.core.world.grid import OCCUPIED, UNKNOWN, Grid

EXTENT = 50.0  # m round the robot's start; the rest of a larger map is left out
_SPARE = 1.25  # a place has this many times the room that the body needs to turn on the spot
_NEIGHBOURS = np.ones((3, 3), bool)


class FreeSpace:
    """A lattice of places. A body of this `radius` can drive straight to each one's neighbours."""

    def __init__(self, grid: Grid, middle: complex, radius: float) -> None:
        grid = grid.around(middle.real, middle.imag, EXTENT)
        if grid.cells.size:  # cells much smaller than the body would only cost time
            grid = grid.merged(math.floor(radius / 4.0 / grid.resolution) or 1)
        stride = round(radius / grid.resolution) or 1
        self._spacing = stride * grid.resolution
        # Half way to a diagonal neighbour, a corner can be nearer than it is to either place.
        self._room = math.hypot(_SPARE * radius, math.sqrt(0.5) * self._spacing)
        open_cells = np.pad(grid.cells != OCCUPIED, 1)
        # Distances are between the middles of cells, and a wall fills its cell to the corners.
        gaps = (ndimage.distance_transform_edt(open_cells)[1:-1, 1:-1] - 0.5**0.5) * grid.resolution
        has_room = (gaps >= self._room) & (grid.cells != UNKNOWN)
        self._is_place: Flags = has_room[::stride, ::stride].copy()
        self._heading = cmath.rect(1.0, grid.origin.yaw)
        self._first = complex(*grid.origin[:2]) + (0.5 + 0.5j) * grid.resolution * self._heading

    def area_round(self, point: complex, least_width: float) -> Complexes:
        """The nearest group of connected places that is this wide, and so no pillar's inside."""
        areas = ndimage.label(self._is_place, _NEIGHBOURS)[0]
        sides = [
            max(rows.stop - rows.start, columns.stop - columns.start) - 1
            for rows, columns in (ndimage.find_objects(areas) if areas.size else ())
        ]
        is_wide = np.array([False, *(side * self._spacing >= least_width for side in sides)])
        rows, columns = np.nonzero(is_wide[areas])
        places = self._in_map(columns + 1j * rows)
        if not len(places):
            return places
        numbers = areas[rows, columns]
        area: Complexes = places[numbers == numbers[np.abs(places - point).argmin()]]
        return area

    def reachable_from(self, point: complex, distance: float) -> Complexes:
        """The places to which a way leads that is no longer than about `distance`."""
        at = (point - self._first) / (self._heading * self._spacing)
        moves = math.ceil(distance / (math.sqrt(2.0) * self._spacing))
        left, bottom = (max(round(along) - moves, 0) for along in (at.real, at.imag))
        right, top = (max(round(along) + moves + 1, 0) for along in (at.real, at.imag))
        is_place, corner = self._is_place[bottom:top, left:right], complex(left, bottom)
        # No wall can lie between the point and a place that is nearer than that place's room.
        rows, columns = np.nonzero(is_place)
        is_beside = np.abs(corner + columns + 1j * rows - at) * self._spacing <= self._room
        reached = np.zeros_like(is_place)
        reached[rows[is_beside], columns[is_beside]] = True
        if is_beside.any():
            reached = ndimage.binary_dilation(reached, _NEIGHBOURS, moves, is_place)
        rows, columns = np.nonzero(reached)
        return self._in_map(corner + columns + 1j * rows)

    def _in_map(self, columns_and_rows: Complexes) -> Complexes:
        return self._first + columns_and_rows * (self._heading * self._spacing)
