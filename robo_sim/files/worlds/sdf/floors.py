"""The height of the floor, where a world has a slab or a ground mesh for the robot to drive on."""

import math
from collections.abc import Sequence

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.world.models.volumes import FLOOR
from robo_sim.files.worlds.sdf.shapes.surfaces import LEVEL, bounds_of

STEP = 0.3  # m; a slab is seldom thicker, and so buries no more of what stands in it
SMALLEST_SLAB = 4.0  # square metres; a pallet or a step is smaller
_FILLED = 0.4  # of the box round a slab; low walls or scattered pallets fill less
_MOST = 0.5  # of the world's shapes stand on its floor; a platform carries fewer
_OVERHANG = 0.5  # m by which a wall may stand beside the slab's edge


def floor_height(surfaces: Sequence[Floats], planes: Sequence[float]) -> float:
    """That of the highest slab on which the world stands, or else the ground's.

    `surfaces` are the triangles of each shape, and `planes` the heights of the level planes.
    """
    bounds = np.array([bounds_of(triangles) for triangles in surfaces]).reshape(-1, 2, 3)
    # A plane with most things under it is a ceiling.
    grounds = [z for z in planes if 2 * np.count_nonzero(bounds[:, 1, 2] > z) >= len(bounds)]
    grounds = [z for z in grounds or planes if z <= min(grounds, default=0.0) + STEP]
    ground = max(grounds, default=-math.inf)
    faces = np.concatenate([np.zeros((0, 3, 3)), *map(_facing_up, surfaces)])
    height = max(grounds, default=0.0)
    for level, extent in _slabs(faces[faces[:, 0, 2] > ground]):
        is_low = level <= max(ground, 0.0) + STEP
        # A higher one may be a table, a stage or an upper storey, unless it carries everything.
        if _share_carried(bounds, level, extent) >= (_MOST if is_low else 1.0):
            height = level
    return height if abs(height) > FLOOR else 0.0


def _facing_up(triangles: Floats) -> Floats:
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    return np.asarray(triangles[normals[:, 2] > LEVEL * np.linalg.norm(normals, axis=1)])


def _slabs(faces: Floats) -> list[tuple[float, Floats]]:
    """From the lowest up, each one's height and bounds. Tiles at about one height are one slab."""
    areas = 0.5 * np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])[:, 2]
    heights = faces[:, :, 2].max(axis=1)
    levels = np.unique(np.round(heights / FLOOR), return_inverse=True)[1]
    slabs = []
    for level in np.flatnonzero((sums := np.bincount(levels, areas)) >= SMALLEST_SLAB):
        extent = bounds_of(faces[levels == level])[:, :2]
        if sums[level] >= _FILLED * np.ptp(extent, axis=0).prod():
            slabs.append((float(heights[np.argmax(areas * (levels == level))]), extent))
    return slabs


def _share_carried(bounds: Floats, level: float, extent: Floats) -> float:
    """The share of the other shapes that stand on it. Alone, it counts if it holds the origin."""
    others = bounds[np.abs(bounds[:, 1, 2] - level) > FLOOR]
    if not len(others):
        return _MOST * float((extent[0] <= 0.0).all() and (extent[1] >= 0.0).all())
    low, high = others[:, 0], others[:, 1]
    is_over = (low[:, :2] >= extent[0] - _OVERHANG) & (high[:, :2] <= extent[1] + _OVERHANG)
    return float(np.mean(is_over.all(axis=1) & (low[:, 2] >= level - STEP) & (high[:, 2] > level)))
