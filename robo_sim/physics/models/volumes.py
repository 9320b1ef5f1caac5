"""Solids in space. At a lidar's height each has a section, and below it a shadow on the floor.

A frame is a 4 x 4 matrix that takes a shape's own points to where they are.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, clamp
from robo_sim.physics.models import sections
from robo_sim.physics.models.sections import TOLERANCE, shapes_along
from robo_sim.physics.shapes import Cut, Shape

FLOOR = 0.02  # m; wheels roll over what is no higher, such as a rug or a painted line
_ABOVE_FLOOR = FLOOR + 1e-6
_CYLINDER_SIDES = 128  # of one that leans; they are within 0.03% of its radius


class Prism(NamedTuple):
    """An upright box or cylinder."""

    base: Shape
    low: float
    high: float

    @property
    def bounds(self) -> Floats:
        """The least x, y and z, and the greatest."""
        corners, radius = np.array(self.base.corners), self.base.radius
        low = (corners.real.min() - radius, corners.imag.min() - radius, self.low)
        high = (corners.real.max() + radius, corners.imag.max() + radius, self.high)
        return np.array((low, high))

    def raised(self, by: float) -> "Prism":
        """The same, so much higher."""
        return Prism(self.base, self.low + by, self.high + by)

    def cut(self, height: float) -> Cut:
        """For a lidar at this height."""
        if self.high < _ABOVE_FLOOR or self.low > height:
            return Cut()
        return Cut((self.base,) if height <= self.high else (), (self.base,))


class Sphere(NamedTuple):
    """Its middle is `z` above the point `below`."""

    below: complex
    z: float
    radius: float

    @property
    def bounds(self) -> Floats:
        """The least x, y and z, and the greatest."""
        middle = np.array((self.below.real, self.below.imag, self.z))
        return np.array((middle - self.radius, middle + self.radius))

    def raised(self, by: float) -> "Sphere":
        """The same, so much higher."""
        return self._replace(z=self.z + by)

    def cut(self, height: float) -> Cut:
        """For a lidar at this height."""
        widest = clamp(self.z, _ABOVE_FLOOR, max(height, _ABOVE_FLOOR))
        solid = self._section(widest)
        return Cut(self._section(height) if solid else (), solid)

    def _section(self, height: float) -> tuple[Shape, ...]:
        squared = self.radius**2 - (height - self.z) ** 2
        return (Shape((self.below,), math.sqrt(squared)),) if squared > 0.0 else ()


class Mesh(NamedTuple):
    """Any other shape."""

    triangles: Floats  # N x 3 corners x 3

    @property
    def bounds(self) -> Floats:
        """The least x, y and z, and the greatest."""
        return np.array((self.triangles.min(axis=(0, 1)), self.triangles.max(axis=(0, 1))))

    def raised(self, by: float) -> "Mesh":
        """The same, so much higher."""
        return Mesh(self.triangles + np.array((0.0, 0.0, by)))

    def cut(self, height: float) -> Cut:
        """For a lidar at this height. A shadow's border is of two sections and the silhouette."""
        low, high = _ABOVE_FLOOR, max(height, _ABOVE_FLOOR)
        triangles = sections.between(self.triangles, low, high)
        seen = shapes_along(sections.section(triangles, high))
        on_floor = shapes_along(sections.section(triangles, low))
        silhouette = shapes_along(sections.silhouette(triangles, low, high), may_fill=False)
        return Cut(seen, seen + on_floor + silhouette)


Volume = Prism | Sphere | Mesh


def box(size: Sequence[float], frame: Floats) -> Volume:
    """About its middle."""
    axes, middle = frame[:3, :3].T * 0.5 * np.array(size)[:, None], frame[:3, 3]
    up = int(np.abs(frame[2, :3]).argmax())
    first, second = np.delete(axes, up, axis=0)
    if max(abs(first[2]), abs(second[2]), math.hypot(*axes[up, :2])) > TOLERANCE:
        x, y, z = 0.5 * np.array(size)
        return _extruded([x + y * 1j, -x + y * 1j, -x - y * 1j, x - y * 1j], z, frame)
    corners = (middle + a * first + b * second for a, b in ((1, 1), (-1, 1), (-1, -1), (1, -1)))
    base = Shape(tuple(complex(x, y) for x, y, _ in corners))
    return Prism(base, *_span(middle[2], axes[up, 2]))


def cylinder(radius: float, length: float, frame: Floats) -> Volume:
    """About its middle, with its length along z."""
    x, y, z = frame[:3, 3]
    if math.hypot(*frame[:2, 2]) * max(radius, 0.5 * length) > TOLERANCE:
        rim = radius * np.exp(1j * math.tau * np.arange(_CYLINDER_SIDES) / _CYLINDER_SIDES)
        return _extruded(rim.tolist(), 0.5 * length, frame)
    return Prism(Shape((complex(x, y),), radius), *_span(z, 0.5 * length))


def sphere(radius: float, frame: Floats) -> Volume:
    """About its middle."""
    x, y, z = frame[:3, 3].tolist()
    return Sphere(complex(x, y), z, radius)


def mesh(triangles: Floats, frame: Floats) -> Volume:
    """From outside, the corners of each triangle go counter-clockwise. The frame may scale it."""
    is_mirrored = np.linalg.det(frame[:3, :3]) < 0.0
    return Mesh(triangles[:, :: -1 if is_mirrored else 1] @ frame[:3, :3].T + frame[:3, 3])


def _span(middle: float, half: float) -> tuple[float, float]:
    return float(middle - abs(half)), float(middle + abs(half))


def _extruded(base: list[complex], half_length: float, frame: Floats) -> Volume:
    """A convex base round the origin, whose corners go counter-clockwise."""
    triangles = []
    for start, end in itertools.pairwise([*base, base[0]]):
        (a, b, bottom), (c, d, top) = (
            [(point.real, point.imag, z) for point in (start, end, 0j)]
            for z in (-half_length, half_length)
        )
        triangles += [(a, b, d), (a, d, c), (c, d, top), (b, a, bottom)]
    return mesh(np.array(triangles), frame)
