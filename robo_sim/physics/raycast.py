# No divisor here can be zero, and checking that would keep the loops from being vectorized.
# cython: cdivision=True
"""Exact ray casting for a fan of beams, without following any ray through a grid.

Each edge that faces the lidar covers a span of beams, and is painted over them as in a depth
buffer. The buffer holds nearness, 1 / range, which along an edge is linear in the beam's direction.
The tree is walked from near to far, and a node that lies behind what is painted is skipped.
"""

import functools
import math
from array import array
from typing import Any

import numpy as np

from robo_sim.physics.solids import Edge, Node

_OVERLAP = 1e-11  # about rad; spans reach this much further, so no beam slips through a corner
_EDGE_ON = 1e-9  # m; from nearer to its line than this, an edge covers nothing
_BUCKETS_PER_BEAM = 4


class RayCaster:
    """Casts `count` beams that are `spacing` apart. In its own frame the first points along x."""

    def __init__(self, count: int, spacing: float) -> None:
        self.count, self.spacing = count, spacing
        self._beam_x, self._beam_y, self._angles, self._first_in_bucket = _fan(count, spacing)
        self._last_angle = self._angles[self.count - 1]
        self._buckets_per_angle = _BUCKETS_PER_BEAM * count / (self._last_angle or 1.0)
        # One buffer under three names: during a cast, after it, and for NumPy.
        buffer = array("d", bytes(8 * count))
        self._nearness, self.ranges, self.array = buffer, buffer, np.frombuffer(buffer)
        self._reserve_spans(100)

    def __reduce__(self) -> tuple[Any, ...]:
        return RayCaster, (self.count, self.spacing)

    def cast(
        self, tree: Node, owner: Node, x: float, y: float, first_beam: float, reach: float
    ) -> None:
        """Cast from a point at all in the tree except `owner`, and update `ranges`.

        A beam that hits nothing within `reach` reads inf. From inside a solid, all read -inf.
        """
        self._owner, self._x, self._y, self._reach = owner, x, y, reach
        self._cos, self._sin = math.cos(first_beam), math.sin(first_beam)
        self.is_inside, no_hit, buffer = False, 1.0 / reach, self._nearness
        for beam in range(len(buffer)):
            buffer[beam] = no_hit
        self._visit(tree)
        otherwise = math.inf
        if self.is_inside:
            no_hit, otherwise = math.inf, -math.inf
        for beam in range(len(buffer)):
            buffer[beam] = 1.0 / buffer[beam] if buffer[beam] > no_hit else otherwise

    def _visit(self, node: Node) -> None:
        """Paint all in this node that may be seen."""
        x, y, radius = node.x - self._x, node.y - self._y, node.radius
        square = x * x + y * y
        if square > (self._reach + radius) * (self._reach + radius) or node is self._owner:
            return
        if square > radius * radius:
            length = math.sqrt(square - radius * radius)  # of the tangents from the lidar
            ahead_x, ahead_y, aside_x, aside_y = length * x, length * y, -radius * y, radius * x
            if not self._find_span(
                ahead_x - aside_x, ahead_y - aside_y, ahead_x + aside_x, ahead_y + aside_y
            ):
                return
            if node.is_disc:
                self._paint_disc(x, y, radius)
            if node.is_disc or self._is_hidden(math.sqrt(square) - radius):
                return
        elif self.is_inside or node.is_disc or node.contains(self._x, self._y):
            self.is_inside = True
            return
        if node.is_stale:
            node.refresh()
        if node.edges:
            self._paint_edges(node.edges)
        children, is_reversed = node.children, node.is_last_nearer(self._x, self._y)
        for index in range(len(children)):
            self._visit(children[-1 - index if is_reversed else index])

    def _is_hidden(self, distance: float) -> bool:
        """Whether each beam of the span has already met something within this distance."""
        for beam in range(self._first, self._last):
            if self._nearness[beam] * distance < 1.0:
                return False
        return True

    def _paint_edges(self, edges: list[Edge]) -> None:
        """List the edges that face a beam, and then paint those."""
        if 3 * len(edges) > len(self._spans):
            self._reserve_spans(len(edges))
        x, y, end = self._x, self._y, 0
        for index in range(len(edges)):
            edge = edges[index]
            depth = (edge.ax - x) * edge.normal_x + (edge.ay - y) * edge.normal_y
            if _EDGE_ON < depth < self._reach:  # or it is seen from behind, edge on, or too far off
                has_beams = self._find_span(edge.bx - x, edge.by - y, edge.ax - x, edge.ay - y)
                self._spans[end], self._spans[end + 1] = self._first, self._last
                self._spans[end + 2] = index
                end += 3 * has_beams  # a branch here could not be predicted, and would be slow
        for at in range(0, end, 3):
            edge = edges[self._spans[at + 2]]
            depth = (edge.ax - x) * edge.normal_x + (edge.ay - y) * edge.normal_y
            slope_x = (self._cos * edge.normal_x + self._sin * edge.normal_y) / depth
            slope_y = (self._cos * edge.normal_y - self._sin * edge.normal_x) / depth
            for beam in range(self._spans[at], self._spans[at + 1]):
                nearness = slope_x * self._beam_x[beam] + slope_y * self._beam_y[beam]
                self._nearness[beam] = max(self._nearness[beam], nearness)

    def _reserve_spans(self, count: int) -> None:
        """Make room for the first beam, the last beam and the index of so many edges."""
        self._spans = array("q", bytes(24 * count))

    def _paint_disc(self, x: float, y: float, radius: float) -> None:
        x, y = self._cos * x + self._sin * y, self._cos * y - self._sin * x
        for beam in range(self._first, self._last):
            along = x * self._beam_x[beam] + y * self._beam_y[beam]
            aside = y * self._beam_x[beam] - x * self._beam_y[beam]
            if abs(aside) <= radius:  # the span is a hair wider than the disc
                half_chord = math.sqrt(radius * radius - aside * aside)
                nearness = 1.0 / max(along - half_chord, _EDGE_ON)
                self._nearness[beam] = max(self._nearness[beam], nearness)

    def _find_span(self, from_x: float, from_y: float, to_x: float, to_y: float) -> bool:
        """Find the beams from one direction counter-clockwise to another; say if there are any.

        If the span holds the first beam's direction, it begins with negative indices.
        """
        cos, sin = self._cos, self._sin
        start = _pseudo_angle(cos * from_x + sin * from_y, cos * from_y - sin * from_x) - _OVERLAP
        end = _pseudo_angle(cos * to_x + sin * to_y, cos * to_y - sin * to_x) + _OVERLAP
        start, end = start + 4.0 if start < 0.0 else start, end - 4.0 if end > 4.0 else end
        self._first = self._first_beam_from(start) - (self.count if start > end else 0)
        self._last = self._first_beam_from(end)
        return self._first < self._last

    def _first_beam_from(self, angle: float) -> int:
        """Return the first beam at or after this pseudo-angle, or `count` if there is none."""
        if not angle <= self._last_angle:
            return self.count
        bucket = int(angle * self._buckets_per_angle)
        beam: int = self._first_in_bucket[bucket]
        return beam + (1 if self._angles[beam] < angle else 0)  # no bucket holds two beams


def _pseudo_angle(x: float, y: float) -> float:
    """Return a number from 0 to 4 that rises with a vector's angle. It is far faster than atan2."""
    return 2.0 - math.copysign(1.0 + x / (abs(x) + abs(y) + 1e-300), y)


@functools.lru_cache(maxsize=64)
def _fan(count: int, spacing: float) -> tuple["array[Any]", ...]:
    """Return the beams' x, y and pseudo-angles, and the first beam in each bucket of those."""
    xs = array("d", [math.cos(beam * spacing) for beam in range(count)])
    ys = array("d", [math.sin(beam * spacing) for beam in range(count)])
    angles = array("d", [_pseudo_angle(xs[beam], ys[beam]) for beam in range(count)])
    buckets = np.linspace(0.0, angles[-1], _BUCKETS_PER_BEAM * count + 1)
    return xs, ys, angles, array("i", np.searchsorted(angles, buckets).tolist())
