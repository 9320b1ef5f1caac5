"""The height of the floor, where a world has a slab or a ground mesh for the robot to drive on."""

import math
from collections.abc import Sequence

import numpy as np

from robo_sim.core.geometry import Flags, Floats
from robo_sim.files.sdf.surfaces import LEVEL, bounds_of
from robo_sim.physics.models.volumes import FLOOR

STEP = 0.3  # m; a slab is seldom thicker, and so buries no more of what stands in it
SMALLEST_SLAB = 4.0  # square metres; a pallet or a step is smaller
_FILLED = 0.4  # of the box round a slab; low walls or scattered pallets fill less
_MOST = 0.5  # of the world's shapes stand on its floor; a platform carries fewer
_SOLID = 0.8  # of the points midway between two of a slab's lie on it; less on the tops of walls
_SAMPLES = 100  # of such points, and of the shapes that may stand on a slab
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
    for level, slab in _slabs(faces[faces[:, 0, 2] > ground]):
        is_low = level <= max(ground, 0.0) + STEP
        # A higher one may be a table, a stage or an upper storey, unless it carries everything.
        if _share_carried(bounds, level, slab) >= (_MOST if is_low else 1.0):
            height = level
    return height if abs(height) > FLOOR else 0.0


def _facing_up(triangles: Floats) -> Floats:
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    return np.asarray(triangles[normals[:, 2] > LEVEL * np.linalg.norm(normals, axis=1)])


def _slabs(faces: Floats) -> list[tuple[float, Floats]]:
    """From the lowest up, their heights and triangles. Tiles at about one height are one slab."""
    areas, heights = _areas(faces), faces[:, :, 2].max(axis=1)
    levels = np.unique(np.round(heights / FLOOR), return_inverse=True)[1]
    slabs = []
    for level in np.flatnonzero((sums := np.bincount(levels, areas)) >= SMALLEST_SLAB):
        own = levels == level
        if sums[level] >= _FILLED * np.ptp(bounds_of(faces[own])[:, :2], axis=0).prod():
            slabs.append((float(heights[np.argmax(areas * own)]), faces[own]))
    return slabs


def _areas(faces: Floats) -> Floats:
    return np.asarray(0.5 * np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])[:, 2])


def _share_carried(bounds: Floats, level: float, slab: Floats) -> float:
    """The share of the shapes that stand on a slab. With no others, a robot at the origin counts.

    A robot that starts beside a slab, in a room or in one of its gaps, stands on the ground. A slab
    with gaps may be the tops of low walls. So it carries only what touches its triangles, and its
    own pieces count against what is sunk in it.
    """
    extent, others = bounds_of(slab)[:, :2], bounds[np.abs(bounds[:, 1, 2] - level) > FLOOR]
    low, high = others[:, 0], others[:, 1]
    is_over = (low[:, :2] >= extent[0] - _OVERHANG) & (high[:, :2] <= extent[1] + _OVERHANG)
    is_carried = is_over.all(axis=1) & (low[:, 2] >= level - STEP) & (high[:, 2] > level)
    holds_origin = _covers(slab, np.zeros((1, 2))).item()
    around = others[~is_carried & (low[:, 2] < level - FLOOR), :, :2].reshape(-1, 2)
    points = np.vstack((extent, (0.0, 0.0)))
    is_surrounded = (
        len(around) and (around.min(axis=0) < points).all() and (points < around.max(axis=0)).all()
    )
    if is_surrounded and not holds_origin:
        return 0.0
    if _is_solid(slab):
        return float(np.mean(is_carried)) if len(others) else _MOST * holds_origin
    if not is_carried.any() or (not holds_origin and (extent[0] * extent[1] < 0.0).all()):
        return 0.0
    carried = others[is_carried][:: is_carried.sum() // _SAMPLES + 1, :, :2]
    middles, reach = carried.mean(axis=1), 0.5 * np.ptp(carried, axis=1).min(axis=1)[:, None]
    ways = np.vstack((np.eye(2), -np.eye(2)))
    touches = np.any([_covers(slab, middles + (reach + FLOOR) * way) for way in ways], axis=0)
    rests = (low[is_carried, 2] >= level - FLOOR).all()
    return float(touches.mean() * is_carried.sum() / (len(others) if rests else len(bounds) + 1))


def _is_solid(slab: Floats) -> bool:
    random, areas = np.random.default_rng(0), _areas(slab)
    faces = slab[random.choice(len(slab), (2, _SAMPLES), p=areas / areas.sum())]
    points = np.sum(faces * random.dirichlet(np.ones(3), (2, _SAMPLES))[..., None], axis=2)
    return bool(_covers(slab, points.mean(axis=0)[:, :2]).mean() >= _SOLID)


def _covers(slab: Floats, points: Floats) -> Flags:
    """Which points lie in one of these anticlockwise triangles, as seen from above."""
    corners = slab[:, :, 0] + 1j * slab[:, :, 1]
    sides = (np.roll(corners, -1, axis=1) - corners).conj()
    lefts = ((sides * (complex(x, y) - corners)).imag >= -1e-9 for x, y in points)
    return np.array([left.all(axis=1).any() for left in lefts])
