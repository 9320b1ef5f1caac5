"""The height of the floor, where a world has a slab or a ground mesh for the robot to drive on."""

import math
from collections.abc import Sequence

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.world.models.volumes import FLOOR
from robo_sim.files.worlds.sdf.shapes.surfaces import LEVEL

HIGHEST_SLAB = 0.3  # m; what is higher is furniture
_SMALLEST_SLAB = 4.0  # square metres; a pallet or a step is smaller


def floor_height(surfaces: Sequence[Floats], planes: Sequence[float]) -> float:
    """The highest ground plane, or slab that lies under the origin or under half of the world.

    `surfaces` are the triangles of each shape, and `planes` the heights of the level planes.
    """
    ground = max(planes, default=-math.inf)
    slab = _highest_slab(np.concatenate(surfaces), ground) if surfaces else None
    height = max(planes, default=0.0) if slab is None else slab
    return height if abs(height) > FLOOR else 0.0


def _highest_slab(triangles: Floats, ground: float) -> float | None:
    highest = max(ground, 0.0) + HIGHEST_SLAB
    corners = triangles.reshape(-1, 3)
    extent = np.maximum(corners.max(axis=0), 0.0) - np.minimum(corners.min(axis=0), 0.0)
    # With nothing to stand on it, a slab that is all of the world is a platform.
    half_world = 0.5 * extent[0] * extent[1] if corners[:, 2].max() > highest else math.inf
    tops = triangles[:, :, 2].max(axis=1)
    low = triangles[(ground < tops) & (tops <= highest)]
    normals = np.cross(low[:, 1] - low[:, 0], low[:, 2] - low[:, 0])
    faces_up = normals[:, 2] > LEVEL * np.linalg.norm(normals, axis=1)
    faces, areas = low[faces_up], 0.5 * normals[faces_up, 2]
    heights, at_origin = faces[:, :, 2].max(axis=1), _covers_origin(faces)
    # Faces at about one height are one slab, as tiles are.
    levels = np.unique(np.round(heights / FLOOR), return_inverse=True)[1]
    area, is_under_origin = np.bincount(levels, areas), np.bincount(levels, at_origin) > 0
    slabs = np.flatnonzero((area >= _SMALLEST_SLAB) & (is_under_origin | (area >= half_world)))
    if not slabs.size:
        return None
    return float(heights[np.argmax(areas * (levels == slabs[-1]))])


def _covers_origin(faces: Floats) -> Floats:
    """The origin is on the left of each side of a triangle that goes counter-clockwise round it."""
    ends = np.roll(faces, -1, axis=1)
    turns = faces[:, :, 0] * ends[:, :, 1] - faces[:, :, 1] * ends[:, :, 0]
    return np.asarray((turns >= 0.0).all(axis=1))
