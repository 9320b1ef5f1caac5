"""Marks the cells that circles, polygons and edges reach into, row by row.

Points are in cells, as column + i row. Each shape gives runs: a row, and a span of x in it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.core.world.grid import OCCUPIED
from robo_sim.core.world.shapes import Shape, area_of, sides_of

Indices = NDArray[np.intp]
Runs = tuple[Indices, Floats, Floats]  # the row, the least x and the greatest

# Of a cell. A face this near a cell's border stays on its own side, so that a wall which is
# turned by 1.5708 is no thicker than one turned by a right angle.
_GRAZE = 0.01
_STRIP = 32  # rows at once, which bounds the memory


class Parts(NamedTuple):
    """Shapes as arrays. `edges` and `sides` are a row of starts and a row of ends."""

    centres: Complexes
    radii: Floats
    edges: Complexes
    sides: Complexes  # of the polygons, each with the inside on its left
    owners: Indices  # each side's polygon

    @classmethod
    def of(cls, shapes: Sequence[Shape]) -> "Parts":
        """Polygons may go round either way."""
        circles = [shape for shape in shapes if shape.radius]
        lines = [shape.corners for shape in shapes if not shape.radius]
        edges = [(corners[0], corners[-1]) for corners in lines if len(corners) < 3]
        polygons = [_counter_clockwise(corners) for corners in lines if len(corners) > 2]
        sides = [side for corners in polygons for side in sides_of(corners)]
        return cls(
            np.array([shape.corners[0] for shape in circles], complex),
            np.array([shape.radius for shape in circles], float),
            np.array(edges, complex).reshape(-1, 2).T,
            np.array(sides, complex).reshape(-1, 2).T,
            np.repeat(np.arange(len(polygons)), np.array([len(p) for p in polygons], np.intp)),
        )

    def extremes(self) -> Complexes:
        """Points whose bounds hold all the shapes, along any axes."""
        squares = self.centres + self.radii * np.array([[1 + 1j], [1 - 1j], [-1 + 1j], [-1 - 1j]])
        return np.concatenate((squares.ravel(), self.edges.ravel(), self.sides[0]))

    def moved(self, move: Callable[[Complexes], Complexes], scale: float) -> "Parts":
        """In another frame, whose unit is 1 / `scale`."""
        centres, edges, sides = map(move, (self.centres, self.edges, self.sides))
        return Parts(centres, scale * self.radii, edges, sides, self.owners)


def paint(cells: NDArray[np.int8], parts: Parts) -> None:
    """The cells of an outline share sides, and not only corners, so no path slips between them."""
    # An edge that lies on a border takes the cells after it, whatever its rounding errors.
    lines = np.hstack((parts.edges + _GRAZE * (1 + 1j), _inset(parts.sides)))
    radii = np.maximum(parts.radii - _GRAZE, 0.0)
    for bottom in range(0, len(cells), _STRIP):
        rows = range(bottom, min(bottom + _STRIP, len(cells)))
        runs = zip(
            _under_lines(lines, rows),
            _inside_polygons(parts.sides, parts.owners, rows),
            _inside_circles(parts.centres, radii, rows),
            strict=True,
        )
        row, low, high = map(np.concatenate, runs)
        if len(row):
            _fill(cells[bottom : rows.stop], row - bottom, low, high)
    _join_at(cells, parts.sides[0])


def _counter_clockwise(corners: tuple[complex, ...]) -> tuple[complex, ...]:
    return corners if area_of(corners) >= 0.0 else corners[::-1]


def _inset(sides: Complexes) -> Complexes:
    """Each side a little shorter, and a little further in."""
    start, end = sides
    ahead = np.exp(1j * np.angle(end - start))
    shorter, inward = ahead * np.minimum(_GRAZE, 0.5 * np.abs(end - start)), 1j * ahead * _GRAZE
    return np.array((start + shorter + inward, end - shorter + inward))


def _each_row(first: Floats, last: Floats, rows: range) -> tuple[Indices, Indices]:
    """For things that span these rows: a thing's number and a row, for each of them in `rows`."""
    first = np.maximum(np.floor(first), rows.start)
    counts = np.maximum(np.minimum(np.floor(last) + 1, rows.stop) - first, 0).astype(np.intp)
    numbers = np.repeat(np.arange(len(counts)), counts)
    offsets = first.astype(np.intp) - (np.cumsum(counts) - counts)
    return numbers, np.arange(len(numbers)) + offsets[numbers]


def _x_at(lines: Complexes, y: NDArray[Any], if_level: float = 0.0) -> Floats:
    """Where each line is at this y, or its nearer end."""
    start, way = lines[0], lines[1] - lines[0]
    share = np.divide(y - start.imag, way.imag, out=np.full(len(y), if_level), where=way.imag != 0)
    x: Floats = start.real + np.clip(share, 0.0, 1.0) * way.real
    return x


def _under_lines(lines: Complexes, rows: range) -> Runs:
    """A row's run ends at the x where the next row's begins."""
    numbers, row = _each_row(lines.imag.min(axis=0), lines.imag.max(axis=0), rows)
    below, above = _x_at(lines[:, numbers], row), _x_at(lines[:, numbers], row + 1, if_level=1.0)
    return row, np.minimum(below, above), np.maximum(below, above)


def _inside_polygons(sides: Complexes, owners: Indices, rows: range) -> Runs:
    """The cells whose middles are inside: along a row's middle, sides come in pairs, in and out."""
    low, high = sides.imag.min(axis=0), sides.imag.max(axis=0)
    numbers, row = _each_row(np.ceil(low - 0.5), np.ceil(high - 0.5) - 1, rows)
    x = _x_at(sides[:, numbers], row + 0.5)
    order = np.lexsort((x, row, owners[numbers]))
    enters, leaves = order[::2], order[1::2]
    first, last = np.ceil(x[enters] - 0.5), np.floor(x[leaves] - 0.5)
    return row[enters][first <= last], first[first <= last], last[first <= last]


def _inside_circles(centres: Complexes, radii: Floats, rows: range) -> Runs:
    numbers, row = _each_row(centres.imag - radii, centres.imag + radii, rows)
    x, y = centres.real[numbers], centres.imag[numbers]
    half_chord = np.sqrt(np.maximum(radii[numbers] ** 2 - (np.clip(y, row, row + 1) - y) ** 2, 0))
    return row, x - half_chord, x + half_chord


def _fill(
    cells: NDArray[np.int8], row: NDArray[Any], low: NDArray[Any], high: NDArray[Any]
) -> None:
    """Along a row, count the runs that have begun and not yet ended."""
    height, width = cells.shape
    places = (row * (width + 1) + np.clip(x, 0, width).astype(np.intp) for x in (low, high + 1))
    begun, ended = (np.bincount(place, minlength=height * (width + 1)) for place in places)
    cells[np.cumsum((begun - ended).reshape(height, -1), axis=1)[:, :-1] > 0] = OCCUPIED


def _join_at(cells: NDArray[np.int8], corners: Complexes) -> None:
    """Where two walls meet corner to corner, one more cell closes the diagonal."""
    height, width = cells.shape
    if min(height, width) < 2:
        return
    row = np.clip(np.rint(corners.imag), 1, height - 1).astype(np.intp)
    column = np.clip(np.rint(corners.real), 1, width - 1).astype(np.intp)
    for here, there in ((column, column - 1), (column - 1, column)):
        is_wall = cells[[row, row - 1, row, row - 1], [here, there, there, here]] == OCCUPIED
        leaks = is_wall[0] & is_wall[1] & ~is_wall[2] & ~is_wall[3]
        cells[row[leaks], there[leaks]] = OCCUPIED
