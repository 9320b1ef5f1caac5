"""Rasterizes a world into an occupancy grid, for RViz and for a planner.

Below the entry points, a point is in cells, as column + i row.
"""

import cmath
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Complexes, Floats, Pose, compose
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.models import ObstacleSpec, initial_static_obstacles
from robo_sim.physics.shapes import Shape, counter_clockwise, polygon_edges, signed_area
from robo_sim.physics.surroundings import Scene

DEFAULT_RESOLUTION = 0.05  # m, as in Nav2's stock cost maps
MARGIN = 4.0  # m of free floor, to drive round an open world; BARN's goal is 3.5 m past its field
MAX_CELLS, MAX_SIDE = 16_000_000, 25_000  # beyond a map's own; a larger world gets larger cells
MAX_CELL_SIZE = 0.5  # m; larger ones would close a door
# A thicker shape is unknown inside, as after SLAM. To AMCL, a beam that ends anywhere in a filled
# one fits the map, which in TurtleBot3's world more than doubled its error.
_MAX_FILLED_THICKNESS = 1.25  # m
# In cells. A face this near a cell's border stays on its own side, so that a wall which is
# turned by 1.5708 is no thicker than one turned by a right angle.
_BORDER_TOLERANCE = 0.01
_STRIP = 32  # rows at once, which bounds the memory

_NO_WALLS = Grid(np.zeros((0, 0), np.int8), DEFAULT_RESOLUTION, Pose())

Indices = NDArray[np.intp]
Runs = tuple[Indices, Floats, Floats]  # scanline spans: the row, the least x and the greatest


def rasterize_scene(
    scene: Scene,
    obstacles: Mapping[str, ObstacleSpec],
    robot_height: float,
    points: Sequence[complex],
    margin: float,
) -> Grid:
    """Return a grid of the walls, models and static obstacles, without movers and robots.

    A cell is occupied if anything that a body can hit reaches into it, even below the lidar. The
    grid covers the shapes, the movers' paths and `points`, with `margin` round those off the map.
    """
    walls = scene.walls.grid if scene.walls else _NO_WALLS
    static = initial_static_obstacles({**scene.models, **obstacles}, robot_height).values()
    shapes = [part.at(item.pose) for item in static for part in item.parts()]
    if walls.cells.size and not (shapes or walls.is_maze):
        return walls
    if walls.is_maze:
        walls = _subdivide(walls)
    parts = ShapeArrays.from_shapes(shapes)
    paths = [point for item in obstacles.values() for point in item.path]
    wanted = np.concatenate((parts.bounding_points(), [*points, *paths]))

    # Outside a map there is free floor, so it grows only towards what lies there.
    in_cells = _to_cells(walls, wanted)
    height, width = walls.cells.shape
    x, y = in_cells.real, in_cells.imag
    outside = in_cells[(x < 0) | (x >= width) | (y < 0) | (y >= height)]
    beyond = margin / walls.resolution * (1 + 1j)
    corners = [0, complex(width, height)] if walls.cells.size else []
    grid = _grow_to_cover(walls, np.concatenate((corners, outside - beyond, outside + beyond)))
    _rasterize(grid.cells, parts.in_cells(grid))
    if bulky := [shape for shape in shapes if _thickness(shape) > _MAX_FILLED_THICKNESS]:
        covered = np.zeros_like(grid.cells)
        _rasterize(covered, ShapeArrays.from_shapes(bulky).in_cells(grid))
        eroded = covered[:-2] & covered[1:-1] & covered[2:]  # by one cell, in all eight directions
        eroded = eroded[:, :-2] & eroded[:, 1:-1] & eroded[:, 2:]
        grid.cells[1:-1, 1:-1][eroded == OCCUPIED] = UNKNOWN
    return grid


def resolution_warnings(grid: Grid, scene: Scene) -> list[str]:
    """Return a warning if the world's size forced the grid to have coarser cells."""
    usual = scene.walls.grid.resolution if scene.walls else DEFAULT_RESOLUTION
    text = f"the world is so large that its map has cells of {grid.resolution:g} m, not {usual:g} m"
    return [text] if grid.resolution > usual else []


def _thickness(shape: Shape) -> float:
    """Return 4 x area / perimeter: a circle's diameter, a square's side, twice a wall's width."""
    if len(shape.corners) < 3:
        return 2.0 * shape.radius
    perimeter = sum(abs(end - start) for start, end in polygon_edges(shape.corners))
    return 4.0 * abs(signed_area(shape.corners)) / perimeter if perimeter else 0.0


def _subdivide(maze: Grid) -> Grid:
    """Subdivide a maze's cells, since a cost map needs much smaller ones."""
    max_parts = min(math.isqrt(MAX_CELLS // maze.cells.size), MAX_SIDE // max(maze.cells.shape))
    parts = min(math.ceil(maze.resolution / DEFAULT_RESOLUTION - 1e-9), max_parts)
    cells = maze.cells.repeat(parts, axis=0).repeat(parts, axis=1)
    return Grid(cells, maze.resolution / parts, maze.origin)


def _to_cells(grid: Grid, points: Complexes) -> Complexes:
    """Convert points from the map frame to column + i row."""
    x, y, yaw = grid.origin
    return (points - complex(x, y)) * cmath.rect(1.0 / grid.resolution, -yaw)


def _grow_to_cover(walls: Grid, points: Complexes) -> Grid:
    """Return a copy of the grid that covers these points, in its cells; coarser if too large."""
    ends: Floats = np.array([(along.min(), along.max()) for along in (points.real, points.imag)])
    for step in itertools.count(1):
        low, high = np.floor(ends[:, 0] / step + 1e-9), np.ceil(ends[:, 1] / step - 1e-9)
        size = high - low
        longest = MAX_SIDE + max(walls.cells.shape)
        if size.prod() <= MAX_CELLS + walls.cells.size and size.max() <= longest:
            break
        if (step + 1) * walls.resolution > MAX_CELL_SIZE:
            width, height = np.ptp(ends, axis=1) * walls.resolution
            raise InputError(
                f"the world spans {width:,.0f} x {height:,.0f} m, too much for a map of at most "
                f"{MAX_CELLS:,} cells of {MAX_CELL_SIZE:g} m, and {MAX_SIDE:,} a side"
            )
    walls = walls.max_pooled(step)
    cells = np.zeros(size[::-1].astype(int), np.int8)
    (left, bottom), (height, width) = (-low).astype(int), walls.cells.shape
    cells[bottom : bottom + height, left : left + width] = walls.cells
    x, y, _ = compose(walls.origin, Pose(*(low * walls.resolution).tolist()))
    origin = Pose(round(x, 9), round(y, 9), walls.origin.yaw)  # as short numbers in a map's YAML
    return Grid(cells, round(walls.resolution, 12), origin)


class ShapeArrays(NamedTuple):
    """Shapes as arrays. `edges` and `sides` are a row of starts and a row of ends."""

    centers: Complexes
    radii: Floats
    edges: Complexes
    sides: Complexes  # of the polygons, each with the inside on its left
    owners: Indices  # each side's polygon

    @classmethod
    def from_shapes(cls, shapes: Sequence[Shape]) -> "ShapeArrays":
        """Sort shapes into circles, edges and polygons, which may have either winding."""
        circles = [shape for shape in shapes if shape.radius]
        lines = [shape.corners for shape in shapes if not shape.radius]
        edges = [(corners[0], corners[-1]) for corners in lines if len(corners) < 3]
        polygons = [counter_clockwise(corners) for corners in lines if len(corners) > 2]
        sides = [side for corners in polygons for side in polygon_edges(corners)]
        return cls(
            np.array([shape.corners[0] for shape in circles], complex),
            np.array([shape.radius for shape in circles], float),
            np.array(edges, complex).reshape(-1, 2).T,
            np.array(sides, complex).reshape(-1, 2).T,
            np.repeat(np.arange(len(polygons)), np.array([len(p) for p in polygons], np.intp)),
        )

    def bounding_points(self) -> Complexes:
        """Return points whose bounding box holds all the shapes, along any axes."""
        squares = self.centers + self.radii * np.array([[1 + 1j], [1 - 1j], [-1 + 1j], [-1 - 1j]])
        return np.concatenate((squares.ravel(), self.edges.ravel(), self.sides[0]))

    def in_cells(self, grid: Grid) -> "ShapeArrays":
        centers, edges, sides = (_to_cells(grid, p) for p in (self.centers, self.edges, self.sides))
        return ShapeArrays(centers, 1.0 / grid.resolution * self.radii, edges, sides, self.owners)


def _rasterize(cells: NDArray[np.int8], parts: ShapeArrays) -> None:
    """Mark the cells that the shapes touch. Outlines are 4-connected, so no path slips through."""
    # An edge that lies on a border takes the cells after it, whatever its rounding errors.
    lines = np.hstack((parts.edges + _BORDER_TOLERANCE * (1 + 1j), _inset(parts.sides)))
    radii = np.maximum(parts.radii - _BORDER_TOLERANCE, 0.0)
    for bottom in range(0, len(cells), _STRIP):
        rows = range(bottom, min(bottom + _STRIP, len(cells)))
        runs = zip(
            _line_runs(lines, rows),
            _polygon_runs(parts.sides, parts.owners, rows),
            _circle_runs(parts.centers, radii, rows),
            strict=True,
        )
        row, low, high = map(np.concatenate, runs)
        if len(row):
            _fill_runs(cells[bottom : rows.stop], row - bottom, low, high)
    _close_diagonals(cells, parts.sides[0])


def _inset(sides: Complexes) -> Complexes:
    """Shorten each side and shift it inwards, by the border tolerance."""
    start, end = sides
    ahead = np.exp(1j * np.angle(end - start))
    shorter = ahead * np.minimum(_BORDER_TOLERANCE, 0.5 * np.abs(end - start))
    inward = 1j * ahead * _BORDER_TOLERANCE
    return np.array((start + shorter + inward, end - shorter + inward))


def _expand_rows(first: Floats, last: Floats, rows: range) -> tuple[Indices, Indices]:
    """Return an item index and a row, for each of `rows` between each item's first and last."""
    first = np.maximum(np.floor(first), rows.start)
    counts = np.maximum(np.minimum(np.floor(last) + 1, rows.stop) - first, 0).astype(np.intp)
    indices = np.repeat(np.arange(len(counts)), counts)
    offsets = first.astype(np.intp) - (np.cumsum(counts) - counts)
    return indices, np.arange(len(indices)) + offsets[indices]


def _x_at(lines: Complexes, y: NDArray[Any], if_horizontal: float = 0.0) -> Floats:
    """Return each segment's x at this y, or that of its nearer end."""
    start, direction = lines[0], lines[1] - lines[0]
    fraction = np.full(len(y), if_horizontal)
    np.divide(y - start.imag, direction.imag, out=fraction, where=direction.imag != 0)
    return np.asarray(start.real + np.clip(fraction, 0.0, 1.0) * direction.real)


def _line_runs(lines: Complexes, rows: range) -> Runs:
    """Return the runs that line segments cross. A row's run ends where the next row's begins."""
    indices, row = _expand_rows(lines.imag.min(axis=0), lines.imag.max(axis=0), rows)
    below = _x_at(lines[:, indices], row)
    above = _x_at(lines[:, indices], row + 1, if_horizontal=1.0)
    return row, np.minimum(below, above), np.maximum(below, above)


def _polygon_runs(sides: Complexes, owners: Indices, rows: range) -> Runs:
    """Return the runs of cells whose centres are inside polygons, by the even-odd rule."""
    low, high = sides.imag.min(axis=0), sides.imag.max(axis=0)
    indices, row = _expand_rows(np.ceil(low - 0.5), np.ceil(high - 0.5) - 1, rows)
    x = _x_at(sides[:, indices], row + 0.5)
    order = np.lexsort((x, row, owners[indices]))
    enters, leaves = order[::2], order[1::2]
    first, last = np.ceil(x[enters] - 0.5), np.floor(x[leaves] - 0.5)
    return row[enters][first <= last], first[first <= last], last[first <= last]


def _circle_runs(centers: Complexes, radii: Floats, rows: range) -> Runs:
    """Return the span of x that each circle covers in each of these rows."""
    indices, row = _expand_rows(centers.imag - radii, centers.imag + radii, rows)
    x, y = centers.real[indices], centers.imag[indices]
    half_chord = np.sqrt(np.maximum(radii[indices] ** 2 - (np.clip(y, row, row + 1) - y) ** 2, 0))
    return row, x - half_chord, x + half_chord


def _fill_runs(
    cells: NDArray[np.int8], row: NDArray[Any], low: NDArray[Any], high: NDArray[Any]
) -> None:
    """Mark the cells of these runs as occupied, by a cumulative sum of their starts and ends."""
    height, width = cells.shape
    places = (row * (width + 1) + np.clip(x, 0, width).astype(np.intp) for x in (low, high + 1))
    begun, ended = (np.bincount(place, minlength=height * (width + 1)) for place in places)
    cells[np.cumsum((begun - ended).reshape(height, -1), axis=1)[:, :-1] > 0] = OCCUPIED


def _close_diagonals(cells: NDArray[np.int8], corners: Complexes) -> None:
    """Occupy one more cell wherever two walls meet only diagonally at one of these corners."""
    height, width = cells.shape
    if min(height, width) < 2:
        return
    row = np.clip(np.rint(corners.imag), 1, height - 1).astype(np.intp)
    column = np.clip(np.rint(corners.real), 1, width - 1).astype(np.intp)
    for here, there in ((column, column - 1), (column - 1, column)):
        is_wall = cells[[row, row - 1, row, row - 1], [here, there, there, here]] == OCCUPIED
        leaks = is_wall[0] & is_wall[1] & ~is_wall[2] & ~is_wall[3]
        cells[row[leaks], there[leaks]] = OCCUPIED
