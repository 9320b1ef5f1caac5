"""A Gazebo world and a scenario's obstacles, as RViz gets them."""

import numpy as np
from nav_msgs.msg import OccupancyGrid
from pytest import approx
from visualization_msgs.msg import Marker, MarkerArray

from robo_sim import Pose
from robo_sim.nodes.sim.visualization import (
    MAX_EDGES,
    MAX_NAMED_MODELS,
    OTHER_MODELS,
    edge_fraction,
    merge_older_models,
    obstacle_markers,
)
from robo_sim.physics.shapes import PosedShape, Shape, Slice, circle, polygon_edges

from graph import LATCHED, SIM
from maps import write_world
from worlds import write_scenario


def test_the_map_and_the_markers_hold_a_worlds_models_and_the_obstacles(graph, tmp_path):
    boxes = {"wall": (2, 0, 0.5, 0.1, 4, 1), "step": (0, 2, 0.025, 1, 1, 0.05)}
    obstacles = {
        "crate": {"box": [0.2, 0.2], "pose": [-1, 0]},
        "walker": {"circle": 0.2, "path": [[1, -1], [1, 1]], "speed": 0.1},
    }
    world = write_world(tmp_path / "a.world", **boxes)
    file = write_scenario(tmp_path / "s.yaml", map=world, obstacles=obstacles)
    maps = graph.listen(OccupancyGrid, "map", LATCHED)
    shown = graph.listen(MarkerArray, "obstacles", LATCHED)
    sim = graph.start(SIM, scenario_file=str(file))
    graph.until(lambda: maps and shown)
    origin, cells = maps[0].info.origin.position, np.reshape(maps[0].data, (-1, maps[0].info.width))
    rows, columns = np.nonzero(cells)
    assert len(rows) == 2 * 80 + 20 * 20 + 4 * 4
    assert origin.x + 0.05 * np.array((columns.min(), columns.max() + 1)) == approx([-1.1, 2.05])
    assert origin.y + 0.05 * np.array((rows.min(), rows.max() + 1)) == approx([-2, 2.5])
    _, wall, step, *others = shown[0].markers
    assert [marker.ns for marker in (wall, step, *others)] == [*boxes, *obstacles]
    assert (wall.type, wall.pose.position.x, len(wall.points)) == (Marker.LINE_LIST, 2, 8)
    assert [marker.color.r for marker in (wall, step)] == approx([0.45, 0.85])
    assert sim.warnings == []


def test_a_fine_mesh_is_one_marker_of_few_points_near_its_outline():
    ring = 5 * np.exp(1j * np.linspace(0, 6.283, 10_000))
    edges = tuple(map(Shape, polygon_edges(ring.tolist())))
    cut = Slice(edges, edges)
    (marker,) = obstacle_markers(
        "ring", cut, False, edge_fraction({"ring": PosedShape(cut, Pose())})
    )
    points = np.array([complex(point.x, point.y) for point in marker.points])
    assert 0.5 * MAX_EDGES < len(points) / 2 <= MAX_EDGES
    assert np.abs(points) == approx(5, abs=0.02)
    assert np.diff(np.sort(np.angle(points))).max() < 0.01


def test_of_many_models_only_the_latest_have_markers_of_their_own():
    post = Slice((circle(0.1),), (circle(0.1),))
    merged = merge_older_models({f"post{n}": PosedShape(post, Pose(n, 1)) for n in range(200)})
    assert list(merged) == [OTHER_MODELS, *(f"post{n}" for n in range(200 - MAX_NAMED_MODELS, 200))]
    assert merged[OTHER_MODELS].parts()[7] == Shape((7 + 1j,), 0.1)
