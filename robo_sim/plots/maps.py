"""Maps, floors and obstacles, alone or under a robot's paths."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.core.world.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.core.world.shapes import Placed
from robo_sim.core.world.snapshot import Snapshot
from robo_sim.files.worlds.maps import scene_of
from robo_sim.plots import style

_MOST_PIXELS = 1000
_WALL, _UNSEEN, _PATCH = (0.15, 0.15, 0.15, 1.0), (0.5, 0.5, 0.5, 0.25), (0.9, 0.62, 0.0)


def plot_map(grid: Grid, title: str, path: Path) -> None:
    """The cells as the simulator takes them."""
    figure = style.new_figure(7.5, 7, title)
    axes = figure.add_subplot()
    axes.update_datalim(_draw(axes, grid, is_floor=False))
    axes.plot(0, 0, "P", color=style.BELIEF, markersize=9, label="x 0, y 0")
    axes.fill([], [], color=_WALL, label="wall")
    axes.fill([], [], color=_UNSEEN, label="unknown (no wall)")
    style.plan_view(axes)
    style.legend_below(axes)
    style.save(figure, path)


def draw_scene(axes: Any, parameters: Parameters, paths: Floats) -> None:
    """The floor and the walls, with the view widened by a metre round these rows of x and y."""
    scene = scene_of(parameters)
    if scene.floor:
        _draw(axes, scene.floor, is_floor=True, around=paths)
        axes.fill([], [], color=_PATCH, alpha=0.6, linewidth=0, label="slippery floor")
    if scene.walls:
        _draw(axes, scene.walls.grid, is_floor=False, around=paths)
        axes.update_datalim([paths[:, :2].min(axis=0) - 1.0, paths[:, :2].max(axis=0) + 1.0])


def draw_obstacles(axes: Any, moments: Sequence[Snapshot], *, with_movers: bool) -> None:
    """Each as it was at the end; as an outline where it stood earlier; and the movers' tracks.

    A film draws the obstacles itself, and so asks for them without `with_movers`.
    """
    stood: dict[Placed, str] = {}
    tracks: dict[str, list[tuple[float, float]]] = {}
    for before, moment in zip([None, *moments], moments, strict=False):
        if before is None or before.standing is not moment.standing:
            stood |= {placed: name for name, placed in moment.standing.items()}
        for name, (_, pose) in moment.moving.items():
            tracks.setdefault(name, []).append(pose[:2])
    if stood:
        axes.fill([], [], color=style.STANDING, linewidth=0, label="obstacle")
        outlines = PolyCollection(list(map(corners_of, stood)), facecolor="none", zorder=1)
        outlines.set(edgecolor=style.STANDING, linestyle=":")
        axes.add_collection(outlines)
    for number, track in enumerate(tracks.values()):
        label = None if number else "mover"
        axes.plot(*zip(*track, strict=True), ":", color=style.PALE, label=label, zorder=1)
    if moments and with_movers:
        last = moments[-1]
        for group, colour in ((last.standing, style.STANDING), (last.moving, style.PALE)):
            shapes = list(map(corners_of, group.values()))
            axes.add_collection(PolyCollection(shapes, facecolor=colour, linewidth=0, zorder=2))
        named = {name: placed for placed, name in stood.items()} | dict(last.moving)
        for name, placed in named.items() if len(named) <= style.MAX_NAMED else ():
            corners = corners_of(placed)
            style.name_at(axes, name, (corners[:, 0].mean(), corners[:, 1].min()))


def corners_of(placed: Placed) -> Floats:
    """Rows of x and y."""
    points = np.array(placed.shape.at(placed.pose).outline())
    return np.column_stack((points.real, points.imag))


def fill_shape(axes: Any, placed: Placed, **look: Any) -> None:
    """Draw one."""
    axes.fill(*corners_of(placed).T, **look)


def _draw(axes: Any, grid: Grid, *, is_floor: bool, around: Floats | None = None) -> Floats:
    """Draws without moving the view. Returns the corners."""
    if around is not None:  # only the part that can be in view, which keeps its detail
        x, y = 0.5 * (around[:, :2].min(axis=0) + around[:, :2].max(axis=0))
        grid = grid.around(x, y, 1.5 * np.ptp(around[:, :2], axis=0).max() + 4.0)
    if not grid.cells.size:
        return np.empty((0, 2))
    grid = grid.coarsened(_MOST_PIXELS)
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
