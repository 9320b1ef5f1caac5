"""2D circles and polygons, their distances and overlaps. A point is a complex number, x + iy."""

import cmath
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters

Points = Sequence[complex]

_CIRCLE_CORNERS = 48


class Shape(NamedTuple):
    """A circle (one corner and a radius), a line segment (two corners), or a polygon."""

    corners: tuple[complex, ...]
    radius: float = 0.0

    @property
    def max_corner_distance(self) -> float:
        """The furthest corner's distance from the origin: how far the outline moves per radian."""
        return max(map(abs, self.corners))

    @property
    def bounding_radius(self) -> float:
        """The radius of the circle about the origin that contains the shape."""
        return self.max_corner_distance + self.radius

    @property
    def world_shape(self) -> "Shape":
        """The shape itself, so that a wall's edge can be queried like a Solid."""
        return self

    def at(self, pose: tuple[float, float, float]) -> "Shape":
        """The same shape with its origin at `pose`."""
        x, y, yaw = pose
        origin = complex(x, y)
        if self.radius and not self.corners[0]:
            return Shape((origin,), self.radius)
        heading = cmath.rect(1.0, yaw)
        return Shape(tuple([origin + corner * heading for corner in self.corners]), self.radius)

    def edges(self) -> list["Shape"]:
        """Each edge as a shape of its own, or a circle whole."""
        edges = [Shape(edge[::-1]) for edge in polygon_edges(self.corners)]
        return [self] if self.radius else edges

    def outline(self) -> list[complex]:
        """The corners to draw it with, which for a circle are those of a regular polygon."""
        if not self.radius:
            return list(self.corners)
        angles = (math.tau * index / _CIRCLE_CORNERS for index in range(_CIRCLE_CORNERS))
        return [self.corners[0] + cmath.rect(self.radius, angle) for angle in angles]


@dataclass(frozen=True, eq=False)
class Slice:
    """A 3D model reduced to 2D shapes for one lidar height.

    `visible` is its cross-section at that height. `collidable` is the projection of everything up
    to that height.
    """

    visible: tuple[Shape, ...] = ()
    collidable: tuple[Shape, ...] = ()


class PosedShape(NamedTuple):
    shape: Shape | Slice
    pose: Pose

    def parts(self) -> tuple[Shape, ...]:
        """The shapes that a robot collides with, relative to the pose."""
        return self.shape.collidable if isinstance(self.shape, Slice) else (self.shape,)


def circle(radius: float) -> Shape:
    return Shape((0j,), radius)


def box(length: float, width: float) -> Shape:
    """A rectangle centered on the origin, with its length along x."""
    x, y = 0.5 * length, 0.5 * width
    return polygon((x, y, -x, y, -x, -y, x, -y))


def polygon(coordinates: Sequence[float]) -> Shape:
    """A polygon from x, y, x, y, ... A corner that is given twice counts once."""
    return Shape(tuple(dict.fromkeys(to_points(coordinates))))


def to_points(coordinates: Sequence[float]) -> tuple[complex, ...]:
    """Convert x, y, x, y, ... to complex points."""
    return tuple(map(complex, coordinates[::2], coordinates[1::2]))


def robot_shape(parameters: Parameters) -> Shape:
    """The robot's collision shape in the base frame: its footprint, or else a circle."""
    if parameters.footprint:
        return polygon(parameters.footprint)
    return circle(parameters.robot_radius or 0.6 * parameters.wheel_separation)


def shape_distance(one: Shape, other: Shape) -> float:
    """The distance between two shapes that don't overlap."""
    # Two outlines are closest at a corner of one of them.
    first, second = one.corners, other.corners
    if len(first) == 1 == len(second):
        nearest = abs(first[0] - second[0])
    elif len(second) == 1:
        nearest = _distance_to_outline(second, first)
    elif len(first) == 1:
        nearest = _distance_to_outline(first, second)
    elif len(second) == 2 and (beside := _distance_beside_segment(first, *second)):
        nearest = beside
    else:
        nearest = min(_distance_to_outline(first, second), _distance_to_outline(second, first))
    return nearest - one.radius - other.radius


def shapes_overlap(one: Shape, other: Shape) -> bool:
    """Whether two outlines cross or one lies inside the other, which `shape_distance` misses."""
    return (
        contains_point(one.corners, other.corners[0])
        or contains_point(other.corners, one.corners[0])
        or any(
            _segments_cross(*a, *b)
            for a in polygon_edges(one.corners)
            for b in polygon_edges(other.corners)
        )
    )


def closer_than(one: Shape, other: Shape, gap: float) -> bool:
    """Whether two shapes overlap or are less than `gap` apart."""
    return shape_distance(one, other) < gap or shapes_overlap(one, other)


def is_self_intersecting(shape: Shape) -> bool:
    """Whether two of a polygon's edges cross, as they do if its corners are out of order."""
    edges = polygon_edges(shape.corners)
    return any(_segments_cross(*a, *b) for index, a in enumerate(edges) for b in edges[:index])


def polygon_edges(corners: Points) -> list[tuple[complex, complex]]:
    return list(zip(corners, (*corners[1:], corners[0]), strict=True))


def signed_area(corners: Points) -> float:
    """A polygon's area, which is negative if its corners go clockwise."""
    return 0.5 * sum(_cross(corners[0], *edge) for edge in itertools.pairwise(corners[1:]))


def counter_clockwise(corners: Points) -> Points:
    return corners[::-1] if signed_area(corners) < 0.0 else corners


def _distance_to_outline(points: Points, corners: Points) -> float:
    """The least distance from any of the points to the outline through `corners`."""
    nearest, start = math.inf, corners[-1]
    for end in corners if len(corners) > 2 else corners[:1]:
        edge = end - start
        for point in points:
            offset = point - start
            along = (offset / edge).real if edge else 0.0
            if along > 0.0:
                offset -= edge if along > 1.0 else along * edge
            if (distance := abs(offset)) < nearest:
                nearest = distance
        start = end
    return nearest


def _distance_beside_segment(points: Points, start: complex, end: complex) -> float | None:
    """The least distance from points to a segment, or None if one lies beyond its ends.

    This is the fast path for a robot beside a wall.
    """
    edge, nearest = end - start, math.inf
    for point in points:
        offset = (point - start) / edge
        if not 0.0 <= offset.real <= 1.0:
            return None
        if -nearest < offset.imag < nearest:
            nearest = abs(offset.imag)
    return nearest * abs(edge)


def contains_point(corners: Points, point: complex) -> bool:
    if len(corners) < 3:
        return False
    turns = ((end - point) * (start - point).conjugate() for start, end in polygon_edges(corners))
    return abs(sum(map(cmath.phase, turns))) > math.pi


def _segments_cross(a: complex, b: complex, c: complex, d: complex) -> bool:
    """Whether the segments ab and cd cross. Touching does not count."""
    return _cross(a, b, c) * _cross(a, b, d) < 0.0 > _cross(c, d, a) * _cross(c, d, b)


def _cross(start: complex, end: complex, point: complex) -> float:
    """The cross product that is positive if the point lies left of the line from start to end."""
    return ((point - start) * (end - start).conjugate()).imag
