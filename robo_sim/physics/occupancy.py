"""The occupancy grid of all that stands in a world, for RViz and for a planner."""

import cmath
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Complexes, Flags, Floats, Pose, compose
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.models.drawing import standing_at_start
from robo_sim.physics.shapes import Shape, area_of, points_of, sides_of
from robo_sim.physics.walls import Scene
from robo_sim.simulation.scenario import Scenario

# Points are in cells, as column + i row. Each shape gives runs: a row, and a span of x in it.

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


CELL = 0.05  # m, as in Nav2's stock cost maps
MARGIN = 4.0  # m of free floor, to drive round an open world; BARN's goal is 3.5 m past its field
MAX_CELLS, MAX_SIDE = 16_000_000, 25_000  # beyond a map's own; a larger world gets larger cells
MAX_CELL = 0.5  # m; larger ones would close a door
# A thicker shape is unknown inside, as after SLAM. To AMCL, a beam that ends anywhere in a filled
# one fits the map, which in TurtleBot3's world more than doubled its error.
_THICKEST_FILLED = 1.25  # m

_NO_WALLS = Grid(np.zeros((0, 0), np.int8), CELL, Pose())


def occupancy_grid(scene: Scene, scenario: Scenario, margin: float = MARGIN) -> Grid:
    """The walls, the models and the standing obstacles at the start; no movers and no robots.

    A cell is occupied if anything that a body hits reaches into it, also below the lidar.
    """
    walls, shapes = scene.walls.grid if scene.walls else _NO_WALLS, _standing(scene, scenario)
    if walls.cells.size and not (shapes or walls.is_maze):
        return walls
    if walls.is_maze:
        walls = _finer(walls)
    parts, places = Parts.of(shapes), np.array(list(_places(scenario)))
    wanted = np.concatenate((parts.extremes(), places))

    # Outside a map there is free floor, so it grows only towards what lies there.
    own = _in_cells(walls, wanted)
    height, width = walls.cells.shape
    outside = own[(own.real < 0) | (own.real >= width) | (own.imag < 0) | (own.imag >= height)]
    beyond = margin / walls.resolution * (1 + 1j)
    corners = [0, complex(width, height)] if walls.cells.size else []
    grid = _spanning(walls, np.concatenate((corners, outside - beyond, outside + beyond)))
    to_cells = functools.partial(_in_cells, grid), 1.0 / grid.resolution
    paint(grid.cells, parts.moved(*to_cells))
    if bulky := [shape for shape in shapes if _thickness(shape) > _THICKEST_FILLED]:
        paint(covered := np.zeros_like(grid.cells), Parts.of(bulky).moved(*to_cells))
        grid.cells[1:-1, 1:-1][_surrounded(covered == OCCUPIED)] = UNKNOWN
    return grid


def coarseness(grid: Grid, scene: Scene) -> list[str]:
    """A warning, if the world was too large for the usual cells."""
    own = scene.walls.grid.resolution if scene.walls else CELL
    if grid.resolution <= own:
        return []
    return [f"the world is so large that its map has cells of {grid.resolution:g} m, not {own:g} m"]


def _standing(scene: Scene, scenario: Scenario) -> list[Shape]:
    height = max(robot.scan_height for robot in scenario.robots.values())
    things = standing_at_start({**scene.models, **scenario.obstacles}, height).values()
    return [part.at(item.pose) for item in things for part in item.parts()]


def _places(scenario: Scenario) -> Iterator[complex]:
    """Where the robots start and are to go, and where movers walk."""
    for robot in scenario.robots.values():
        yield from points_of((*robot.initial_pose[:2], *robot.waypoints))
    yield from (complex(*item.reach[:2]) for item in scenario.expectations if item.reach)
    for plan in scenario.obstacles.values():
        yield from plan.path


def _thickness(shape: Shape) -> float:
    """A circle's diameter or a square's side; of a long wall, twice its width."""
    if len(shape.corners) < 3:
        return 2.0 * shape.radius
    perimeter = sum(abs(end - start) for start, end in sides_of(shape.corners))
    return 4.0 * abs(area_of(shape.corners)) / perimeter if perimeter else 0.0


def _surrounded(flags: Flags) -> Flags:
    """For all but the outermost cells: whether it and its eight neighbours are set."""
    upright = flags[:-2] & flags[1:-1] & flags[2:]
    return upright[:, :-2] & upright[:, 1:-1] & upright[:, 2:]


def _finer(maze: Grid) -> Grid:
    """A cost map needs cells much smaller than a maze's characters."""
    most = min(math.isqrt(MAX_CELLS // maze.cells.size), MAX_SIDE // max(maze.cells.shape))
    parts = min(math.ceil(maze.resolution / CELL - 1e-9), most)
    cells = maze.cells.repeat(parts, axis=0).repeat(parts, axis=1)
    return Grid(cells, maze.resolution / parts, maze.origin)


def _in_cells(grid: Grid, points: Complexes) -> Complexes:
    """Points of the map's frame as column + i row."""
    x, y, yaw = grid.origin
    return (points - complex(x, y)) * cmath.rect(1.0 / grid.resolution, -yaw)


def _spanning(walls: Grid, points: Complexes) -> Grid:
    """A copy that holds these points, given in its cells. Past the limits its cells are merged."""
    ends: Floats = np.array([(along.min(), along.max()) for along in (points.real, points.imag)])
    for step in itertools.count(1):
        low, high = np.floor(ends[:, 0] / step + 1e-9), np.ceil(ends[:, 1] / step - 1e-9)
        size = high - low
        longest = MAX_SIDE + max(walls.cells.shape)
        if size.prod() <= MAX_CELLS + walls.cells.size and size.max() <= longest:
            break
        if (step + 1) * walls.resolution > MAX_CELL:
            width, height = np.ptp(ends, axis=1) * walls.resolution
            raise InputError(
                f"the world spans {width:,.0f} x {height:,.0f} m, too much for a map of at most "
                f"{MAX_CELLS:,} cells of {MAX_CELL:g} m, and {MAX_SIDE:,} a side"
            )
    walls = walls.merged(step)
    cells = np.zeros(size[::-1].astype(int), np.int8)
    (left, bottom), (height, width) = (-low).astype(int), walls.cells.shape
    cells[bottom : bottom + height, left : left + width] = walls.cells
    x, y, _ = compose(walls.origin, Pose(*(low * walls.resolution).tolist()))
    origin = Pose(round(x, 9), round(y, 9), walls.origin.yaw)  # as short numbers in a map's YAML
    return Grid(cells, round(walls.resolution, 12), origin)
