"""Line segments from triangles, which come as N x 3 corners x 3. Segments are N x 2 points."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.physics.shapes import Shape, area_of, encloses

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


TOLERANCE = 5e-4  # m; a corner that is nearer to the line between its neighbours is left out
_DECIMALS = 6  # ends that round alike are joined
_MOST_CORNERS = 32  # a gap to a polygon costs time for each, and to edges only for the nearest
_LARGEST_AREA = 4.0  # m^2; a larger loop may be a room whose walls face outwards


class _Chain(NamedTuple):
    points: list[complex]
    follows_segments: bool  # each of them from its start to its end


def shapes_along(segments: Complexes, *, may_fill: bool = True) -> tuple[Shape, ...]:
    """A polygon for each small loop that has the mesh inside it; for all else, single edges."""
    chains = [chain._replace(points=_simplified(chain.points)) for chain in _chains(segments)]
    first_points = np.array([chain.points[0] for chain in chains])
    shapes = []
    for number, (points, follows_segments) in enumerate(chains):
        is_filled = may_fill and follows_segments and _is_small_loop(points)
        if is_filled and not _encloses_any(points[1:], np.delete(first_points, number)):
            shapes.append(Shape(tuple(points[1:])))
        else:
            shapes += [Shape(ends) for ends in itertools.pairwise(points) if ends[0] != ends[1]]
    return tuple(shapes)


def _chains(segments: Complexes) -> Iterator[_Chain]:
    """Each runs on until it has no unused segment left. A loop ends with its first point."""
    onward: defaultdict[complex, dict[complex, bool]] = defaultdict(dict)
    for start, end in segments.round(_DECIMALS).tolist():
        if start != end:
            onward[start][end], onward[end][start] = True, False
    # Loose ends go first, so that no chain is cut in two. A loop begins at its leftmost corner.
    for start in sorted(onward, key=lambda at: (len(onward[at]) % 2 == 0, at.real, at.imag)):
        while onward[start]:
            points, follows_segments = [start], True
            while choices := onward[points[-1]]:
                point = max(choices, key=choices.__getitem__)
                follows_segments &= choices.pop(point)
                del onward[point][points[-1]]
                points.append(point)
            yield _Chain(points, follows_segments)


def _simplified(points: list[complex]) -> list[complex]:
    """Douglas and Peucker's way: keep the point furthest from the chord, then do both halves."""
    if len(points) == 2:
        return points
    array, kept, spans = np.array(points), [0], [(0, len(points) - 1)]
    while spans:
        first, last = spans.pop()
        if last > first + 1:
            offsets, chord = array[first:last] - points[first], points[last] - points[first]
            shares = (offsets / chord).real.clip(0.0, 1.0) if chord else 0.0
            distances = np.abs(offsets - shares * chord)
            if distances[furthest := int(distances.argmax())] > TOLERANCE:
                spans += [(first + furthest, last), (first, first + furthest)]
                continue
        kept.append(last)
    return [points[number] for number in kept]


def _is_small_loop(points: list[complex]) -> bool:
    """Counter-clockwise, and through no corner twice."""
    corners = points[1:]
    if points[0] != points[-1] or not 3 <= len(set(corners)) == len(corners) <= _MOST_CORNERS:
        return False
    return 0.0 < area_of(corners) <= _LARGEST_AREA


def _encloses_any(corners: list[complex], points: Complexes) -> bool:
    reach = max(abs(corner - corners[0]) for corner in corners)
    near = points[np.abs(points - corners[0]) < reach]
    return any(encloses(corners, point) for point in near.tolist())
