"""Finds the height of a world's floor, which may be a plane, or a slab among its shapes."""

import math
from collections.abc import Sequence

import numpy as np

from robo_sim.core.geometry import Bools, Floats
from robo_sim.physics.volumes import MAX_STEP_HEIGHT, bounding_box

HORIZONTAL_COSINE = math.cos(math.radians(1.0))  # allows for 1.57 as a quarter turn
MIN_SLAB_AREA = 4.0  # m^2; a pallet or a step is smaller
_MAX_THICKNESS = 0.3  # m; a slab is seldom thicker, and so buries no more of what stands in it
_MIN_FILL = 0.4  # of a slab's bounding box; low walls or scattered pallets fill less
_MIN_SUPPORTED = 0.5  # of the world's shapes stand on its floor; a platform supports fewer
_MIN_CONVEXITY = 0.8  # the tops of walls have less
_MAX_OVERHANG = 0.5  # m by which a wall may stand beside the slab's edge
_SAMPLES = 100  # of points on a slab, and of the shapes that may stand on it


def find_floor_height(surfaces: Sequence[Floats], planes: Sequence[float]) -> float:
    """The z of the highest slab on which the world stands, or else of the ground.

    `surfaces` are the triangles of each shape, and `planes` the heights of the horizontal planes.
    """
    bounds = np.array([bounding_box(triangles) for triangles in surfaces]).reshape(-1, 2, 3)
    # A plane with most shapes under it is a ceiling.
    grounds = [z for z in planes if 2 * np.count_nonzero(bounds[:, 1, 2] > z) >= len(bounds)]
    grounds = [z for z in grounds or planes if z <= min(grounds, default=0.0) + _MAX_THICKNESS]
    ground = max(grounds, default=-math.inf)
    faces = np.concatenate([np.zeros((0, 3, 3)), *map(_upward_faces, surfaces)])
    height = max(grounds, default=0.0)
    for level, slab in _find_slabs(faces[faces[:, 0, 2] > ground]):
        is_low = level <= max(ground, 0.0) + _MAX_THICKNESS
        # A higher one may be a table, a stage or an upper storey, unless it supports everything.
        if _supported_fraction(bounds, level, slab) >= (_MIN_SUPPORTED if is_low else 1.0):
            height = level
    return height if abs(height) > MAX_STEP_HEIGHT else 0.0


def top_view_area(points: Floats) -> float:
    """The area of the bounding box of points or triangles, as seen from above."""
    return float(np.ptp(bounding_box(points)[:, :2], axis=0).prod())


def _normals(faces: Floats) -> Floats:
    """Each triangle's outward normal, whose length is its area."""
    return np.asarray(0.5 * np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0]))


def _upward_faces(faces: Floats) -> Floats:
    normals = _normals(faces)
    return np.asarray(faces[normals[:, 2] > HORIZONTAL_COSINE * np.linalg.norm(normals, axis=1)])


def _find_slabs(faces: Floats) -> list[tuple[float, Floats]]:
    """Group upward faces by height, and return each large slab's z and faces, lowest first."""
    areas, heights = _normals(faces)[:, 2], faces[:, :, 2].max(axis=1)
    levels = np.unique(np.round(heights / MAX_STEP_HEIGHT), return_inverse=True)[1]
    slabs = []
    for level in np.flatnonzero((totals := np.bincount(levels, areas)) >= MIN_SLAB_AREA):
        members = levels == level
        if totals[level] >= _MIN_FILL * top_view_area(faces[members]):
            slabs.append((float(heights[np.argmax(areas * members)]), faces[members]))
    return slabs


def _supported_fraction(bounds: Floats, level: float, slab: Floats) -> float:
    """The fraction of the shapes that stand on a slab. With none, a robot at the origin counts.

    A robot that starts beside a slab, in a room or in one of its gaps, stands on the ground. A slab
    with gaps may be the tops of low walls, so it supports only what touches its triangles, and its
    own pieces count against what is sunk in it.
    """
    extent = bounding_box(slab)[:, :2]
    others = bounds[np.abs(bounds[:, 1, 2] - level) > MAX_STEP_HEIGHT]
    low, high = others[:, 0], others[:, 1]
    is_over = (low[:, :2] >= extent[0] - _MAX_OVERHANG) & (high[:, :2] <= extent[1] + _MAX_OVERHANG)
    is_on = is_over.all(axis=1) & (low[:, 2] >= level - _MAX_THICKNESS) & (high[:, 2] > level)
    covers_origin = _covers_points(slab, np.zeros((1, 2))).item()
    around = others[~is_on & (low[:, 2] < level - MAX_STEP_HEIGHT), :, :2].reshape(-1, 2)
    points = np.vstack((extent, (0.0, 0.0)))
    is_surrounded = (
        len(around) and (around.min(axis=0) < points).all() and (points < around.max(axis=0)).all()
    )
    if is_surrounded and not covers_origin:
        return 0.0
    if _convexity(slab) >= _MIN_CONVEXITY:
        return float(np.mean(is_on)) if len(others) else _MIN_SUPPORTED * covers_origin
    if not is_on.any() or (not covers_origin and (extent[0] * extent[1] < 0.0).all()):
        return 0.0
    sample = others[is_on][:: is_on.sum() // _SAMPLES + 1, :, :2]
    centers = sample.mean(axis=1)
    radii = 0.5 * np.ptp(sample, axis=1).min(axis=1)[:, None] + MAX_STEP_HEIGHT
    directions = np.vstack((np.eye(2), -np.eye(2)))
    touches = np.any([_covers_points(slab, centers + radii * step) for step in directions], axis=0)
    is_any_sunk = (low[is_on, 2] < level - MAX_STEP_HEIGHT).any()
    return float(touches.mean() * is_on.sum() / (len(bounds) + 1 if is_any_sunk else len(others)))


def _convexity(slab: Floats) -> float:
    """The fraction of random pairs of points on a slab whose midpoint lies on it too."""
    random, areas = np.random.default_rng(0), _normals(slab)[:, 2]
    faces = slab[random.choice(len(slab), (2, _SAMPLES), p=areas / areas.sum())]
    points = np.sum(faces * random.dirichlet(np.ones(3), (2, _SAMPLES))[..., None], axis=2)
    return float(_covers_points(slab, points.mean(axis=0)[:, :2]).mean())


def _covers_points(slab: Floats, points: Floats) -> Bools:
    """For each x, y, whether it lies in or on one of these counter-clockwise triangles."""
    corners = slab[:, :, 0] + 1j * slab[:, :, 1]
    edges = (np.roll(corners, -1, axis=1) - corners).conj()
    is_left = ((edges * (complex(x, y) - corners)).imag >= -1e-9 for x, y in points)
    return np.array([flags.all(axis=1).any() for flags in is_left])
