"""The grid of all that stands in a world, against the shapes themselves."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import ndimage

from robo_sim import InputError, Parameters
from robo_sim.core.geometry import Pose, Waypoint
from robo_sim.physics import volumes
from robo_sim.physics.distance import DistanceQuery
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.models import Model, ObstacleSpec, drawing_layers
from robo_sim.physics.occupancy import MARGIN, MAX_CELLS, resolution_warnings
from robo_sim.physics.shapes import (
    Shape,
    Slice,
    box,
    circle,
    polygon,
    polygon_edges,
)
from robo_sim.physics.solids import fixed_solid
from robo_sim.physics.surroundings import Scene
from robo_sim.physics.walls import Walls
from robo_sim.simulation.scenario import Expectation, Scenario, occupancy_grid

HOOK = polygon((0, 0, 0.6, 0, 0.6, 0.1, 0.1, 0.1, 0.1, 0.4, 0.5, 0.4, 0.5, 0.6, 0, 0.6))


def grid_of(*specs, walls=None, expectations=(), **values):
    obstacles = {f"o{number}": spec for number, spec in enumerate(specs)}
    scenario = Scenario({"robot": Parameters(**values)}, obstacles, (), expectations)
    return occupancy_grid(Scene(walls and Walls(walls)), scenario)


def value_at(grid, x, y):
    return np.uint8(grid.value_at(x, y)).view(np.int8)


def extent_of(grid):
    return [*grid.origin[:2], *(grid.origin[:2] + grid.resolution * np.flip(grid.cells.shape))]


def touches(shape, grid, row, column, shrunk_by):
    x, y = grid.origin[:2] + grid.resolution * np.array((column + 0.5, row + 0.5))
    cell = box(*[grid.resolution - 2 * shrunk_by] * 2)
    return DistanceQuery(cell, fixed_solid("it", shape)).find_overlap(x, y, 0, 1e-12) == "it"


@pytest.mark.parametrize(
    "shape",
    [circle(0.002), circle(0.23), box(0.7, 0.001), box(0.4, 0.3), HOOK, Shape(HOOK.corners[::-1]),
     Shape((0j, 0.8 + 0j))],
)  # fmt: skip
def test_a_cell_is_occupied_if_and_only_if_the_shape_reaches_into_it(shape):
    for pose in np.random.default_rng(1).uniform(-3, 3, (3, 3)).tolist():
        grid, placed = grid_of(ObstacleSpec(shape, Pose(*pose))), shape.at(pose)
        occupied = grid.cells == OCCUPIED
        assert occupied.any()
        for cell in np.argwhere(ndimage.binary_dilation(occupied, iterations=2)):
            if occupied[tuple(cell)]:
                assert touches(placed, grid, *cell, shrunk_by=-0.001)
            else:
                assert not touches(placed, grid, *cell, shrunk_by=0.001)


@pytest.mark.parametrize("yaw", [0, 1.5708, math.pi, -1.57079])
def test_a_wall_between_cell_borders_takes_those_cells_and_no_more(yaw):
    assert (grid_of(ObstacleSpec(box(6, 0.1), Pose(1, 2, yaw))).cells == OCCUPIED).sum() == 120 * 2


@pytest.mark.parametrize(
    "walls",
    [
        [ObstacleSpec(Shape(side), Pose()) for side in polygon_edges((1, 1j, -1, -1j))],
        [ObstacleSpec(Shape(side), Pose()) for side in polygon_edges(box(2, 2).corners)],
        [ObstacleSpec(Shape(side), Pose()) for side in polygon_edges(circle(1).outline())],
        [
            ObstacleSpec(box(3, 1e-4), Pose(x, y, x * y * -math.pi))
            for x in (-0.5, 0.5)
            for y in (-0.5, 0.5)
        ],
        [ObstacleSpec(box(2, 0.1), Pose(0, y)) for y in (-1.05, 1.05)]
        + [ObstacleSpec(box(0.1, 2), Pose(x, 0)) for x in (-1.05, 1.05)],
    ],
    ids=["through cell corners", "on cell borders", "round", "thin", "corner to corner"],
)
def test_no_diagonal_step_leaves_a_closed_room(walls):
    grid = grid_of(*walls)
    rooms = Grid(ndimage.label(grid.cells == 0, np.ones((3, 3)))[0], grid.resolution, grid.origin)
    assert 0 != value_at(rooms, 0, 0) != value_at(rooms, 3, 3) != 0


def test_a_bulky_shape_is_an_outline_round_unknown_cells():
    grid = grid_of(ObstacleSpec(box(2, 2), Pose(0, 0)), ObstacleSpec(box(1, 1), Pose(3, 0)))
    counts = [np.count_nonzero(grid.cells == kind) for kind in (OCCUPIED, UNKNOWN)]
    assert counts == [40**2 - 38**2 + 20**2, 38**2]
    grid = grid_of(ObstacleSpec(circle(1), Pose(0, 0)))
    assert set(grid.cells[ndimage.binary_dilation(grid.cells == UNKNOWN, np.ones((3, 3)))]) == {
        UNKNOWN,
        OCCUPIED,
    }


def test_what_the_body_hits_is_occupied_and_what_it_passes_under_or_over_is_not():
    def slab(x, low, high):
        frame = np.eye(4)
        frame[:3, 3] = x, 0, 0.5 * (low + high)
        return volumes.box((0.2, 0.2, high - low), frame)

    model = Model([slab(0, 0, 0.005), slab(1, 0, 0.08), slab(2, 0, 1), slab(3, 0.5, 1)], np.eye(4))
    scene = Scene(models={"a": ObstacleSpec(model, Pose(0, 1, math.pi / 2))})
    for height, expected in ((0.2, [0, 100, 100, 0]), (0.6, [0, 100, 100, 100])):
        grid = occupancy_grid(scene, Scenario.of(Parameters(scan_height=height)))
        assert [value_at(grid, 0, 1 + y) for y in range(4)] == expected


def test_an_open_world_has_a_margin_round_its_things_starts_goals_and_movers():
    mover = ObstacleSpec(circle(0.3), Pose(0, 9), (9j, 10j), 1.0)
    goal = Expectation("robot", Waypoint(20, 0))
    values = {"initial_pose": (-7, 0, 0), "waypoints": (0, -5), "expectations": (goal,)}
    grid = grid_of(ObstacleSpec(box(0.1, 0.1), Pose(1, 1)), mover, **values)
    assert extent_of(grid) == approx([-7 - MARGIN, -5 - MARGIN, 20 + MARGIN, 10 + MARGIN])
    assert np.count_nonzero(grid.cells) == 4


def test_a_map_keeps_its_own_cells_and_grows_only_towards_what_lies_outside():
    cells = np.full((20, 30), UNKNOWN, np.int8)
    cells[0], cells[1] = OCCUPIED, 40
    walls = Grid(cells, 0.1, Pose(1, -1, math.pi / 2))
    assert grid_of(walls=walls, initial_pose=(50, 0, 0)) is walls
    grid = grid_of(ObstacleSpec(box(0.2, 0.4), Pose(0, 1)), walls=walls)
    assert (grid.origin, grid.resolution) == (walls.origin, 0.1)
    assert np.argwhere(grid.cells != cells).tolist() == [
        [row, column] for row in (9, 10) for column in range(18, 22)
    ]
    grid = grid_of(ObstacleSpec(circle(0.1), Pose(0, -3)), walls=walls)
    values = [value_at(grid, *at) for at in ((0, -3), (0, -2), (0.95, 0), (0.85, 0), (0, 0))]
    assert (values, grid.cells.shape[1]) == ([100, 0, 100, 40, -1], 30 + 21 + 10 * MARGIN)


def test_a_mazes_characters_are_split_into_small_cells():
    maze = Grid(np.array([[100, 0, 100]], np.int8), 0.35, Pose(-0.525, -0.175), is_maze=True)
    grid = grid_of(walls=maze)
    assert (grid.resolution, grid.origin) == (0.05, maze.origin)
    assert grid.cells.tolist() == [[100] * 7 + [0] * 7 + [100] * 7] * 7


def test_a_long_wall_keeps_small_cells_a_vast_world_gets_larger_ones_and_then_is_refused():
    assert grid_of(ObstacleSpec(box(1000, 0.1), Pose(0, 1))).resolution == 0.05
    grid = grid_of(ObstacleSpec(box(300, 0.01), Pose(0, 1, math.pi / 4)))
    assert (grid.resolution, grid.cells.size <= MAX_CELLS) == (0.1, True)
    assert value_at(grid, 100.03, 101.03) == OCCUPIED
    assert "cells of 0.1 m, not 0.05 m" in resolution_warnings(grid, Scene())[0]
    with pytest.raises(InputError, match="spans 5,009 x 3,009 m"):
        grid_of(ObstacleSpec(circle(1), Pose(5000, 3000)))


def test_an_edge_under_a_seen_outline_is_not_shown_as_low():
    seen = (Shape((0j, 3 + 1j)), Shape((3 + 1j, 6 + 2j)), Shape((5j, 1 + 5j)))
    under, between = Shape((6 + 2j, 0j)), Shape((6 + 2j, 5j))
    assert drawing_layers(Slice(seen, (*seen, under, between))) == {"low": (between,), "seen": seen}
