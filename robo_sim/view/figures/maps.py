"""Maps, floors and obstacles, alone or under a robot's paths."""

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
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.lidar import LidarScan
from robo_sim.physics.models.drawing import (
    MAX_VIEW_SIZE,
    decimate_edges,
    drawing_layers,
    obstacle_bounds,
    outline_edges,
    select_models,
    select_shapes,
)
from robo_sim.physics.shapes import PlacedShape, Shape, Slice, circle, robot_shape
from robo_sim.physics.surroundings import Scene
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.snapshot import Snapshot
from robo_sim.view.figures import style

_MOST_PIXELS = 1000
_WALL, _UNSEEN, _PATCH = (0.15, 0.15, 0.15, 1.0), (0.5, 0.5, 0.5, 0.25), (0.9, 0.62, 0.0)
# The fill and the edge of a model's layers, as on the page.
_LAYERS = {"low": ("#d9c7a3", "#a08650"), "seen": (style.OBSTACLE, "#262626")}
_MOST_DOTTED_SIDES = 300
_LARGEST_NAMED = 2.5  # m; a larger model is walls, whose name would lie on other things


def plot_map(grid: Grid, models: Mapping[str, PlacedShape], title: str, path: Path) -> None:
    """The cells as the simulator takes them, under a world's exact models."""
    figure = style.new_figure(7.5, 7, title)
    axes = figure.add_subplot()
    axes.update_datalim(_draw(axes, grid, is_floor=False))
    axes.plot(0, 0, "P", color=style.BELIEF, markersize=9, label="x 0, y 0")
    axes.fill([], [], color=_WALL, label="wall")
    if models:
        draw_models(axes, models.values())
        _explain_low(axes, models.values())
    else:
        axes.fill([], [], color=_UNSEEN, label="unknown (no wall)")
    style.set_top_view(axes)
    style.legend_below(axes)
    style.save(figure, path)


def draw_scene(axes: Any, scene: Scene, paths: Floats) -> None:
    """The floor and the walls, with the view widened by a metre round these rows of x and y."""
    if scene.floor:
        _draw(axes, scene.floor, is_floor=True, around=paths)
        axes.fill([], [], color=_PATCH, alpha=0.6, linewidth=0, label="slippery floor")
    if scene.walls:
        _draw(axes, scene.walls.grid, is_floor=False, around=paths)
    if scene.walls or scene.models:
        axes.update_datalim([paths[:, :2].min(axis=0) - 1.0, paths[:, :2].max(axis=0) + 1.0])


def draw_obstacles(axes: Any, moments: Sequence[Snapshot], *, with_movers: bool) -> None:
    """Each as it was at the end; as an outline where it stood earlier; and the movers' tracks.

    A film draws the obstacles itself, and so asks for them without `with_movers`.
    """
    stood: dict[PlacedShape, str] = {}
    tracks: dict[str, list[tuple[float, float]]] = {}
    for before, moment in zip([None, *moments], moments, strict=False):
        if before is None or before.standing is not moment.standing:
            stood |= {placed: name for name, placed in moment.standing.items() if placed.parts()}
        for name, (_, pose) in moment.moving.items():
            tracks.setdefault(name, []).append(pose[:2])
    last = moments[-1] if moments else None
    models = select_models(last.standing) if last else {}
    if stood:
        axes.fill([], [], color=style.OBSTACLE, linewidth=0, label="obstacle")
        _explain_low(axes, models.values())
        _draw_earlier(axes, stood.keys() - set(models.values()))
    for number, track in enumerate(tracks.values()):
        label = None if number else "mover"
        axes.plot(*zip(*track, strict=True), ":", color=style.AMBER, label=label, zorder=1)
    if models and _span(models.values()) <= MAX_VIEW_SIZE:
        axes.update_datalim(obstacle_bounds(models.values()))
    if last and with_movers:
        draw_models(axes, models.values())
        for group, colour in ((last.standing, style.OBSTACLE), (last.moving, style.AMBER)):
            shapes = list(map(corners_of, select_shapes(group).values()))
            axes.add_collection(PolyCollection(shapes, facecolor=colour, linewidth=0, zorder=2))
        named = select_shapes({name: placed for placed, name in stood.items()}) | dict(last.moving)
        if len(named) + len(models) <= style.MAX_LABELS:
            named |= {
                name: item for name, item in models.items() if _span([item]) <= _LARGEST_NAMED
            }
        for name, placed in named.items() if len(named) <= style.MAX_LABELS else ():
            low, high = obstacle_bounds([placed])
            style.label_point(axes, name, (0.5 * (low[0] + high[0]), low[1]))


def draw_models(axes: Any, models: Collection[PlacedShape]) -> list[Any]:
    """Draws without moving the view. Returns the artists, which are few for any number of parts."""
    layered, artists = [(drawing_layers(cut), pose) for cut, pose in models], []
    for layer, (fill, edge) in _LAYERS.items():
        parts = [part.at(pose) for layers, pose in layered for part in layers[layer]]
        areas = [_rows(part.outline()) for part in parts if not _is_edge(part)]
        look: dict[str, Any] = {
            "facecolor": fill,
            "edgecolor": edge,
            "linewidth": 0.5,
            "zorder": 1.5,
        }
        artists.append(axes.add_collection(PolyCollection(areas, **look), autolim=False))
        gap = complex(np.nan, np.nan)
        ends = [point for part in parts if _is_edge(part) for point in (*part.corners, gap)]
        line = Line2D(*_rows(ends).T, color=edge, linewidth=0.8, zorder=1.5)
        artists.append(axes.add_artist(line))
    return artists


def _draw_earlier(axes: Any, things: Collection[PlacedShape]) -> None:
    """Dotted outlines. A model's is rough, since it may have stood in hundreds of places."""
    outlines = [corners_of(item) for item in things if isinstance(item.shape, Shape)]
    for item in things:
        if isinstance(item.shape, Slice):
            sides = outline_edges(part.at(item.pose) for part in item.parts())
            outlines += map(_rows, decimate_edges(sides, _MOST_DOTTED_SIDES).tolist())
    look: dict[str, Any] = {"facecolor": "none", "edgecolor": style.OBSTACLE, "linestyle": ":"}
    axes.add_collection(PolyCollection(outlines, zorder=1, **look))


def _span(things: Collection[PlacedShape]) -> float:
    return float(np.ptp(obstacle_bounds(things), axis=0).max())


def _explain_low(axes: Any, models: Collection[PlacedShape]) -> None:
    if any(drawing_layers(cut)["low"] for cut, _ in models):
        axes.fill([], [], color=_LAYERS["low"][0], linewidth=0, label="below the lidar")


def _is_edge(part: Shape) -> bool:
    return len(part.corners) == 2


def _rows(points: Sequence[complex]) -> Floats:
    return np.column_stack((np.real(points), np.imag(points)))


def corners_of(placed: PlacedShape) -> Floats:
    """Rows of x and y, for a plain shape."""
    (shape,) = placed.parts()
    return _rows(shape.at(placed.pose).outline())


def fill_shape(axes: Any, placed: PlacedShape, **look: Any) -> None:
    """Draw one."""
    axes.fill(*corners_of(placed).T, **look)


def _draw(axes: Any, grid: Grid, *, is_floor: bool, around: Floats | None = None) -> Floats:
    """Draws without moving the view. Returns the corners."""
    if around is not None:  # only the part that can be in view, which keeps its detail
        x, y = 0.5 * (around[:, :2].min(axis=0) + around[:, :2].max(axis=0))
        grid = grid.cropped(x, y, 1.5 * np.ptp(around[:, :2], axis=0).max() + 4.0)
    if not grid.cells.size:
        return np.empty((0, 2))
    grid = grid.downsampled(_MOST_PIXELS)
    part = grid.cells
    colours = np.zeros((*part.shape, 4))
    if is_floor:
        colours[..., :3], colours[..., 3] = _PATCH, 0.8 * part / 255
    else:
        colours[part == OCCUPIED], colours[part == UNKNOWN] = _WALL, _UNSEEN

    top, right = grid.resolution * np.array(part.shape)
    placed = Affine2D().rotate(grid.origin.yaw).translate(*grid.origin[:2])
    image = AxesImage(
        axes,
        origin="lower",
        extent=(0, right, 0, top),
        zorder=0,
        transform=placed + axes.transData,
    )
    image.set_data(colours)
    axes.add_image(image)
    image.set_clip_path(axes.patch)
    corners: Floats = placed.transform([(x, y) for x in (0, right) for y in (0, top)])
    return corners


_PIXELS, _DPI = 512, 128  # video encoders want a multiple of 16
_MARGIN = 2.0  # m in view beyond the start and the goal
_EDGE = 0.5  # m; the view widens to keep the robot this far inside


def picture_of(snapshot: Snapshot, scenario: Scenario) -> NDArray[np.uint8]:
    """The first robot's true and believed pose, its latest scan and its goal, among all else."""
    (expected,), parameters = scenario.expectations, scenario.parameters
    assert expected.reach
    figure = Figure(figsize=(_PIXELS / _DPI,) * 2, dpi=_DPI)
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    goal, own = Pose(*expected.reach[:2]), snapshot.robots[expected.robot]
    ends = np.array([parameters.initial_pose[:2], goal[:2]])
    middle = ends.mean(axis=0)
    half = max(np.abs(ends - middle).max() + _MARGIN, np.abs(own.truth[:2] - middle).max() + _EDGE)
    view = np.array([middle - half, middle + half])

    draw_scene(axes, scenario.scene, view)
    draw_obstacles(axes, [snapshot], with_movers=True)
    fill_shape(axes, PlacedShape(circle(expected.tolerance), goal), color=style.ACCENT, alpha=0.4)
    if own.scan:
        _draw_scan(axes, own.scan)
    for name, state in snapshot.robots.items():
        colour = style.TRUTH if state is own else style.GRAY
        _draw_robot(
            axes, PlacedShape(robot_shape(scenario.robots[name]), state.truth), colour, fill=True
        )
    _draw_robot(axes, PlacedShape(robot_shape(parameters), own.belief), style.BELIEF, fill=False)
    box = {"facecolor": "white", "edgecolor": "none"}
    axes.text(0.02, 0.98, f"{snapshot.time:.1f} s", transform=axes.transAxes, va="top", bbox=box)
    axes.set(xlim=view[:, 0], ylim=view[:, 1])

    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()


def _draw_scan(axes: Any, scan: LidarScan) -> None:
    beams = np.flatnonzero(np.isfinite(scan.ranges) & (scan.ranges > 0.0))
    angles = scan.origin.yaw + scan.layout.angle_min + beams * scan.layout.angle_increment
    points = complex(*scan.origin[:2]) + scan.ranges[beams] * np.exp(1j * angles)
    axes.plot(points.real, points.imag, ".", color=style.ALARM, markersize=3, zorder=3)


def _draw_robot(axes: Any, body: PlacedShape, colour: str, *, fill: bool) -> None:
    """With a line that shows its heading."""
    fill_shape(axes, body, color=colour, fill=fill, linewidth=1, zorder=4)
    x, y, yaw = body.pose
    length = 2.0 * body.parts()[0].bounding_radius
    nose = (x + length * np.cos(yaw), y + length * np.sin(yaw))
    axes.plot((x, nose[0]), (y, nose[1]), color=colour, linewidth=1, zorder=4)
