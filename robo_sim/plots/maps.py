"""Maps and floors, alone or under a robot's paths."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.core.world.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.files.maps import scene_of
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


def _draw(axes: Any, grid: Grid, *, is_floor: bool, around: Floats | None = None) -> Floats:
    """Draws without moving the view. Returns the corners."""
    low, high = np.zeros(2, dtype=int), np.array(grid.cells.shape[::-1])
    if around is not None:  # only the part that can be in view, which keeps its detail
        middle = 0.5 * (around[:, :2].min(axis=0) + around[:, :2].max(axis=0))
        reach = 1.5 * np.ptp(around[:, :2], axis=0).max() + 4.0
        cells = (np.array(grid.local(*middle)) + np.array([[-reach], [reach]])) / grid.resolution
        low, high = np.clip(cells, 0, high).astype(int)
    part = grid.cells[low[1] : high[1], low[0] : high[0]]
    if not part.size:
        return np.empty((0, 2))
    # By each square's highest value, so that no thin wall is lost.
    step = max(part.shape) // _MOST_PIXELS + 1
    for axis in (1, 0):
        part = np.maximum.reduceat(part, np.arange(0, part.shape[axis], step), axis=axis)
    colours = np.zeros((*part.shape, 4))
    if is_floor:
        colours[..., :3], colours[..., 3] = _PATCH, 0.8 * part / 255
    else:
        colours[part == OCCUPIED], colours[part == UNKNOWN] = _WALL, _UNSEEN

    (left, bottom), (right, top) = grid.resolution * np.array(
        (low, low + step * np.array(part.shape[::-1]))
    )
    placed = Affine2D().rotate(grid.origin.yaw).translate(*grid.origin[:2])
    image = AxesImage(
        axes,
        origin="lower",
        extent=(left, right, bottom, top),
        zorder=0,
        transform=placed + axes.transData,
    )
    image.set_data(colours)
    axes.add_image(image)
    image.set_clip_path(axes.patch)
    corners: Floats = placed.transform([(x, y) for x in (left, right) for y in (bottom, top)])
    return corners
