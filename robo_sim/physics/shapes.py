"""2D circles and polygons, as values. A point is a complex number, x + iy."""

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

    def at(self, pose: tuple[float, float, float]) -> "Shape":
        """The same shape with its origin at `pose`."""
        x, y, yaw = pose
        origin = complex(x, y)
        if self.radius and not self.corners[0]:
            return Shape((origin,), self.radius)
        heading = cmath.rect(1.0, yaw)
        return Shape(tuple([origin + corner * heading for corner in self.corners]), self.radius)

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


def polygon_edges(corners: Points) -> list[tuple[complex, complex]]:
    return list(zip(corners, (*corners[1:], corners[0]), strict=True))


def signed_area(corners: Points) -> float:
    """A polygon's area, which is negative if its corners go clockwise."""
    return 0.5 * sum(_cross(corners[0], *edge) for edge in itertools.pairwise(corners[1:]))


def counter_clockwise(corners: Points) -> Points:
    return corners[::-1] if signed_area(corners) < 0.0 else corners


def _cross(start: complex, end: complex, point: complex) -> float:
    """The cross product that is positive if the point lies left of the line from start to end."""
    return ((point - start) * (end - start).conjugate()).imag
