"""Line segments from triangles, which come as N x 3 corners x 3. Segments are N x 2 points."""

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats

_WELD = 1e-5  # m; corners that round alike to this are one
_UPRIGHT = 1e-4  # m; a triangle whose shadow is narrower stands upright


def between(triangles: Floats, low: float, high: float) -> Floats:
    """Those that reach into this range of heights."""
    heights = triangles[:, :, 2]
    inside: Floats = triangles[(heights.max(axis=1) > low) & (heights.min(axis=1) <= high)]
    return inside


def section(triangles: Floats, height: float) -> Complexes:
    """Where they cross a level plane. The inside of the mesh is to the left of each segment."""
    is_above = triangles[:, :, 2] > height
    next_is_above, following = np.roll(is_above, -1, axis=1), np.roll(triangles, -1, axis=1)
    # A triangle that crosses has one side that goes down through the plane, and one that goes up.
    down, up = is_above & ~next_is_above, ~is_above & next_is_above
    starts = _at_height(following[down], triangles[down], height)
    return np.column_stack((starts, _at_height(triangles[up], following[up], height)))


def silhouette(triangles: Floats, low: float, high: float) -> Complexes:
    """Seen from above, the edges that have the mesh on one side only, within these heights."""
    corners, faces = _welded(triangles)
    # With each face's corners in rising order, an edge runs one way in all the faces that share it.
    start, end, opposite = (
        faces[:, columns].ravel() for columns in ([0, 0, 1], [1, 2, 2], [2, 1, 0])
    )
    points = _on_floor(corners)
    along = points[end] - points[start]
    leftness = ((points[opposite] - points[start]) * along.conj()).imag
    edges, edge_of, uses = np.unique(
        start * len(corners) + end, return_inverse=True, return_counts=True
    )
    has_left, has_right = (
        np.bincount(edge_of, sign * leftness > _UPRIGHT * np.abs(along), len(edges)) > 0
        for sign in (1.0, -1.0)
    )
    borders = edges[(has_left != has_right) | (uses == 1)]
    return _clipped(corners[borders // len(corners)], corners[borders % len(corners)], low, high)


def _welded(triangles: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Each corner once, and each face once as the numbers of its corners, in rising order."""
    corners = triangles.reshape(-1, 3)
    firsts, numbers = _distinct(np.rint(corners / _WELD))
    faces = np.sort(numbers.reshape(-1, 3), axis=1)
    return corners[firsts], faces[_distinct(faces)[0]]


def _distinct(rows: Floats | NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """One row of each kind, and each row's kind. np.unique takes five times as long for this."""
    order = np.lexsort(rows.T)
    is_new = np.ones(len(rows), dtype=bool)
    is_new[1:] = np.diff(rows[order], axis=0).any(axis=1)
    kinds = np.empty(len(rows), dtype=np.intp)
    kinds[order] = is_new.cumsum() - 1
    return order[is_new], kinds


def _clipped(starts: Floats, ends: Floats, low: float, high: float) -> Complexes:
    rises = (starts[:, 2] <= ends[:, 2])[:, None]
    lower, upper = np.where(rises, starts, ends), np.where(rises, ends, starts)
    inside = (upper[:, 2] > low) & (lower[:, 2] <= high)
    lower, upper = lower[inside], upper[inside]
    bottoms, tops = _on_floor(lower), _on_floor(upper)
    for points, is_cut, height in (
        (bottoms, lower[:, 2] < low, low),
        (tops, upper[:, 2] > high, high),
    ):
        points[is_cut] = _at_height(lower[is_cut], upper[is_cut], height)
    return np.column_stack((bottoms, tops))


def _at_height(lower: Floats, upper: Floats, height: float) -> Complexes:
    share = (height - lower[:, 2]) / (upper[:, 2] - lower[:, 2])
    return _on_floor(lower + share[:, None] * (upper - lower))


def _on_floor(points: Floats) -> Complexes:
    flat: Complexes = points[:, 0] + 1j * points[:, 1]
    return flat
