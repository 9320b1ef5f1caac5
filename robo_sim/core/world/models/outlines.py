"""Joins the many short segments of a mesh's section into a few shapes."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Complexes
from robo_sim.core.world.shapes import Shape, area_of, encloses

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
