"""Draws maps, floors and obstacles: alone, under a robot's paths, or as a video frame."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D
from numpy.typing import NDArray

from robo_sim.core.geometry import Floats, Pose
from robo_sim.physics import models as drawing
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.shapes import PosedShape, Shape, Slice, circle, robot_shape
from robo_sim.physics.surroundings import Scene
from robo_sim.simulation.recording import Snapshot
from robo_sim.simulation.scenario import Scenario
from robo_sim.view.figures import style

_MAX_GRID_PIXELS = 1000
_WALL_COLOR, _UNKNOWN_COLOR = (0.15, 0.15, 0.15, 1.0), (0.5, 0.5, 0.5, 0.25)
_FLOOR_COLOR = (0.9, 0.62, 0.0)
# The fill and the edge of a model's layers, as on the page.
_LAYER_COLORS = {"low": ("#d9c7a3", "#a08650"), "seen": (style.OBSTACLE, "#262626")}
_MAX_OUTLINE_EDGES = 300
_MAX_LABELED_SIZE = 2.5  # m; a larger model is walls, whose name would cover other things


def plot_map(grid: Grid, models: Mapping[str, PosedShape], title: str, path: Path) -> None:
    """Save a figure of an occupancy grid, under a Gazebo world's exact models."""
    figure = style.new_figure(7.5, 7, title)
    axes = figure.add_subplot()
    axes.update_datalim(_draw_grid(axes, grid, is_floor=False))
    axes.plot(0, 0, "P", color=style.BELIEF, markersize=9, label="x 0, y 0")
    axes.fill([], [], color=_WALL_COLOR, label="wall")
    if models:
        draw_models(axes, models.values())
        _add_below_lidar_legend_entry(axes, models.values())
    else:
        axes.fill([], [], color=_UNKNOWN_COLOR, label="unknown (no wall)")
    style.set_top_view(axes)
    style.legend_below(axes)
    style.save(figure, path)


def draw_scene(axes: Any, scene: Scene, paths: Floats) -> None:
    """Draw the floor and the walls, and widen the view by a meter round these x, y rows."""
    if scene.floor:
        _draw_grid(axes, scene.floor, is_floor=True, around=paths)
        axes.fill([], [], color=_FLOOR_COLOR, alpha=0.6, linewidth=0, label="slippery floor")
    if scene.walls:
        _draw_grid(axes, scene.walls.grid, is_floor=False, around=paths)
    if scene.walls or scene.models:
        axes.update_datalim([paths[:, :2].min(axis=0) - 1.0, paths[:, :2].max(axis=0) + 1.0])


def draw_obstacles(axes: Any, frames: Sequence[Snapshot], *, with_final_poses: bool) -> None:
    """Draw the movers' tracks, and dotted outlines at every pose of a static obstacle.

    `with_final_poses` also fills and labels each one, which an animation does by itself.
    """
    static_poses: dict[PosedShape, str] = {}
    tracks: dict[str, list[tuple[float, float]]] = {}
    for index, frame in enumerate(frames):
        if not index or frames[index - 1].static is not frame.static:
            static_poses |= {
                placed: name for name, placed in frame.static.items() if placed.parts()
            }
        for name, (_, pose) in frame.moving.items():
            tracks.setdefault(name, []).append(pose[:2])
    last = frames[-1]
    models = drawing.select_models(last.static)
    if static_poses:
        axes.fill([], [], color=style.OBSTACLE, linewidth=0, label="obstacle")
        _add_below_lidar_legend_entry(axes, models.values())
        _draw_outlines(axes, static_poses.keys() - set(models.values()))
    for number, track in enumerate(tracks.values()):
        label = None if number else "mover"
        axes.plot(*zip(*track, strict=True), ":", color=style.AMBER, label=label, zorder=1)
    if models and _span(models.values()) <= drawing.MAX_VIEW_SIZE:
        axes.update_datalim(drawing.obstacle_bounds(models.values()))
    if with_final_poses:
        draw_models(axes, models.values())
        for group, color in ((last.static, style.OBSTACLE), (last.moving, style.AMBER)):
            shapes = list(map(outline_xy, drawing.select_shapes(group).values()))
            axes.add_collection(PolyCollection(shapes, facecolor=color, linewidth=0, zorder=2))
        named = drawing.select_shapes({name: placed for placed, name in static_poses.items()})
        named |= last.moving
        if len(named) + len(models) <= style.MAX_LABELS:
            named |= {name: at for name, at in models.items() if _span([at]) <= _MAX_LABELED_SIZE}
        for name, placed in named.items() if len(named) <= style.MAX_LABELS else ():
            low, high = drawing.obstacle_bounds([placed])
            style.label_point(axes, name, (0.5 * (low[0] + high[0]), low[1]))


def draw_models(axes: Any, models: Collection[PosedShape]) -> list[Any]:
    """Draw models without moving the view. Return the artists, which are always few."""
    layered, artists = [(drawing.drawing_layers(cut), pose) for cut, pose in models], []
    for layer, (fill, edge) in _LAYER_COLORS.items():
        parts = [part.at(pose) for layers, pose in layered for part in layers[layer]]
        areas = [_to_xy(part.outline()) for part in parts if len(part.corners) != 2]
        polygons = PolyCollection(areas, facecolor=fill, edgecolor=edge, linewidth=0.5, zorder=1.5)
        artists.append(axes.add_collection(polygons, autolim=False))
        gap = complex(np.nan, np.nan)
        ends = [point for part in parts if len(part.corners) == 2 for point in (*part.corners, gap)]
        line = Line2D(*_to_xy(ends).T, color=edge, linewidth=0.8, zorder=1.5)
        artists.append(axes.add_artist(line))
    return artists


def _draw_outlines(axes: Any, shapes: Collection[PosedShape]) -> None:
    """Draw dotted outlines. A model's is rough, as it may have been in hundreds of places."""
    outlines = [outline_xy(item) for item in shapes if isinstance(item.shape, Shape)]
    for item in shapes:
        if isinstance(item.shape, Slice):
            sides = drawing.outline_edges(part.at(item.pose) for part in item.parts())
            outlines += map(_to_xy, drawing.decimate_edges(sides, _MAX_OUTLINE_EDGES).tolist())
    dotted = PolyCollection(outlines, facecolor="none", edgecolor=style.OBSTACLE, linestyle=":")
    axes.add_collection(dotted).set_zorder(1)


def _span(shapes: Collection[PosedShape]) -> float:
    """Return the longer side of the bounding box round these shapes."""
    return float(np.ptp(drawing.obstacle_bounds(shapes), axis=0).max())


def _add_below_lidar_legend_entry(axes: Any, models: Collection[PosedShape]) -> None:
    if any(drawing.drawing_layers(cut)["low"] for cut, _ in models):
        axes.fill([], [], color=_LAYER_COLORS["low"][0], linewidth=0, label="below the lidar")


def _to_xy(points: Sequence[complex]) -> Floats:
    return np.column_stack((np.real(points), np.imag(points)))


def outline_xy(placed: PosedShape) -> Floats:
    """Return a one-part shape's outline at its pose, as rows of x and y."""
    (shape,) = placed.parts()
    return _to_xy(shape.at(placed.pose).outline())


def fill_shape(axes: Any, placed: PosedShape, **properties: Any) -> None:
    axes.fill(*outline_xy(placed).T, **properties)


def _draw_grid(axes: Any, grid: Grid, *, is_floor: bool, around: Floats | None = None) -> Floats:
    """Draw a map or a floor without moving the view, and return its corners."""
    if around is not None:  # only the part that can be in view, which keeps its detail
        x, y = 0.5 * (around[:, :2].min(axis=0) + around[:, :2].max(axis=0))
        grid = grid.cropped(x, y, 1.5 * np.ptp(around[:, :2], axis=0).max() + 4.0)
    if not grid.cells.size:
        return np.empty((0, 2))
    grid = grid.downsampled(_MAX_GRID_PIXELS)
    part = grid.cells
    colors = np.zeros((*part.shape, 4))
    if is_floor:
        colors[..., :3], colors[..., 3] = _FLOOR_COLOR, 0.8 * part / 255
    else:
        colors[part == OCCUPIED], colors[part == UNKNOWN] = _WALL_COLOR, _UNKNOWN_COLOR

    top, right = grid.resolution * np.array(part.shape)
    placed = Affine2D().rotate(grid.origin.yaw).translate(*grid.origin[:2])
    image = AxesImage(axes, origin="lower", extent=(0, right, 0, top), zorder=0)
    image.set_transform(placed + axes.transData)
    image.set_data(colors)
    axes.add_image(image)
    image.set_clip_path(axes.patch)
    corners: Floats = placed.transform([(x, y) for x in (0, right) for y in (0, top)])
    return corners


def render_frame(snapshot: Snapshot, scenario: Scenario) -> NDArray[np.uint8]:
    """Render an RGB frame of the scene with the first robot's two poses, scan and goal."""
    expected, parameters = scenario.expectations[0], scenario.parameters
    assert expected.reach
    figure = Figure(figsize=(4, 4), dpi=128)  # video encoders want a multiple of 16 pixels
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    goal, robot = Pose(*expected.reach[:2]), snapshot.robots[expected.robot]
    ends = np.array([parameters.initial_pose[:2], goal[:2]])
    middle = ends.mean(axis=0)
    # The view reaches 2 m beyond the start and the goal, and at least 0.5 m beyond the robot.
    half = max(np.abs(ends - middle).max() + 2.0, np.abs(robot.truth[:2] - middle).max() + 0.5)
    view = np.array([middle - half, middle + half])

    draw_scene(axes, scenario.scene, view)
    draw_obstacles(axes, [snapshot], with_final_poses=True)
    fill_shape(axes, PosedShape(circle(expected.tolerance), goal), color=style.ACCENT, alpha=0.4)
    if scan := robot.scan:
        beams = np.flatnonzero(np.isfinite(scan.ranges) & (scan.ranges > 0.0))
        angles = scan.origin.yaw + scan.layout.angle_min + beams * scan.layout.angle_increment
        hits = complex(*scan.origin[:2]) + scan.ranges[beams] * np.exp(1j * angles)
        axes.plot(hits.real, hits.imag, ".", color=style.ALARM, markersize=3, zorder=3)
    for name, state in snapshot.robots.items():
        color = style.TRUTH if state is robot else style.GRAY
        body = PosedShape(robot_shape(scenario.robots[name]), state.truth)
        _draw_robot(axes, body, color, fill=True)
    _draw_robot(axes, PosedShape(robot_shape(parameters), robot.belief), style.BELIEF, fill=False)
    box = {"facecolor": "white", "edgecolor": "none"}
    axes.text(0.02, 0.98, f"{snapshot.time:.1f} s", transform=axes.transAxes, va="top", bbox=box)
    axes.set(xlim=view[:, 0], ylim=view[:, 1])

    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()


def _draw_robot(axes: Any, body: PosedShape, color: str, *, fill: bool) -> None:
    fill_shape(axes, body, color=color, fill=fill, linewidth=1, zorder=4)
    x, y, yaw = body.pose
    length = 2.0 * body.parts()[0].bounding_radius
    nose = (x + length * np.cos(yaw), y + length * np.sin(yaw))
    axes.plot((x, nose[0]), (y, nose[1]), color=color, linewidth=1, zorder=4)
