"""The height of the floor, where a world has a slab or a ground mesh for the robot to drive on."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.world.models.volumes import FLOOR
from robo_sim.files.worlds.sdf.shapes.surfaces import LEVEL, bounds_of

HIGHEST_SLAB = 0.3  # m above the ground; what is higher is furniture
SMALLEST_SLAB = 4.0  # square metres; a pallet or a step is smaller


def floor_height(surfaces: Iterable[Floats], planes: Sequence[float]) -> float:
    """That of the highest slab under the origin or under half of the world, or else the ground's.

    `surfaces` are the triangles of each shape, and `planes` the heights of the level planes.
    """
    ground = max(planes, default=-math.inf)
    highest = max(ground, 0.0) + HIGHEST_SLAB
    corners, faces = [np.zeros((1, 3))], [np.zeros((0, 3, 3))]
    for triangles in surfaces:
        corners.append(bounds_of(triangles))
        heights = triangles[:, 0, 2]
        faces.append(_facing_up(triangles[(ground < heights) & (heights <= highest)]))
    low, high = bounds_of(np.concatenate(corners))
    # With nothing to stand on it, a slab that is all of the world is a platform.
    half_world = 0.5 * (high - low)[:2].prod() if high[2] > highest else math.inf
    slab = _highest_slab(np.concatenate(faces), half_world)
    height = max(planes, default=0.0) if slab is None else slab
    return height if abs(height) > FLOOR else 0.0


def _facing_up(triangles: Floats) -> Floats:
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    return np.asarray(triangles[normals[:, 2] > LEVEL * np.linalg.norm(normals, axis=1)])


def _highest_slab(faces: Floats, half_world: float) -> float | None:
    """Faces at about one height are one slab, as tiles are."""
    # Each side makes a triangle with the origin. If a face covers that, none has a negative area.
    ends = np.roll(faces, -1, axis=1)
    wedges = 0.5 * (faces[:, :, 0] * ends[:, :, 1] - faces[:, :, 1] * ends[:, :, 0])
    areas, covers_origin = wedges.sum(axis=1), (wedges >= 0.0).all(axis=1)
    heights = faces[:, :, 2].max(axis=1)
    levels = np.unique(np.round(heights / FLOOR), return_inverse=True)[1]
    area, is_under_origin = np.bincount(levels, areas), np.bincount(levels, covers_origin) > 0
    slabs = np.flatnonzero((area >= SMALLEST_SLAB) & (is_under_origin | (area >= half_world)))
    return float(heights[np.argmax(areas * (levels == slabs[-1]))]) if slabs.size else None
