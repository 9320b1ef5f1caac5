"""The occupancy grid of all that stands in a world, for RViz and for a planner."""

import cmath
import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Complexes, Flags, Floats, Pose, compose
from robo_sim.core.scenario.scenario import Scenario
from robo_sim.core.world.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.core.world.models.drawing import standing_at_start
from robo_sim.core.world.occupancy.raster import Parts, paint
from robo_sim.core.world.shapes import Shape, area_of, points_of, sides_of
from robo_sim.core.world.walls import Scene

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
