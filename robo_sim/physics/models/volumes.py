"""The 3D collision volumes of a model, and their 2D slices at a lidar's height.

Spheres and upright boxes and cylinders are exact, and any other shape is a triangle mesh.
`bounds` is a volume's axis-aligned bounding box: the minimum and the maximum x, y and z.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, clamp
from robo_sim.physics.models.triangles import (
    TOLERANCE,
    bounding_box,
    cross_section,
    segments_to_shapes,
    silhouette,
    transform_mesh,
    translation,
    unit_cube,
    unit_cylinder,
)
from robo_sim.physics.shapes import Shape, Slice

MAX_STEP_HEIGHT = 0.02  # m; wheels roll over what is no higher, such as a rug or a painted line
_MIN_OBSTACLE_HEIGHT = MAX_STEP_HEIGHT + 1e-6
_TILTED_CYLINDER_SIDES = 128  # within 0.03% of the radius


class Prism(NamedTuple):
    """A 2D shape extruded from z = `low` to `high`: an upright box or cylinder."""

    base: Shape
    low: float
    high: float

    @property
    def bounds(self) -> Floats:
        corners, radius = np.array(self.base.corners), self.base.radius
        low = (corners.real.min() - radius, corners.imag.min() - radius, self.low)
        high = (corners.real.max() + radius, corners.imag.max() + radius, self.high)
        return np.array((low, high))

    def transformed(self, transform: Floats) -> "Volume":
        """A copy moved by a rigid transform. It is a mesh if that tilts it."""
        local = translation(*self.bounds.mean(axis=0))
        height, corners = self.high - self.low, self.base.corners
        if len(corners) == 1:
            return cylinder(self.base.radius, height, transform @ local)
        along, across = corners[0] - corners[1], corners[1] - corners[2]
        heading = along / abs(along) if along else 1 + 0j
        local[:2, :2] = ((heading.real, -heading.imag), (heading.imag, heading.real))
        return box((abs(along), abs(across), height), transform @ local)

    def slice_at(self, height: float) -> Slice:
        if self.high < _MIN_OBSTACLE_HEIGHT or self.low > height:
            return Slice()
        return Slice((self.base,) if height <= self.high else (), (self.base,))


class Sphere(NamedTuple):
    """A sphere whose center is at the height `z` above the point `xy`."""

    xy: complex
    z: float
    radius: float

    @property
    def bounds(self) -> Floats:
        center = np.array((self.xy.real, self.xy.imag, self.z))
        return np.array((center - self.radius, center + self.radius))

    def transformed(self, transform: Floats) -> "Volume":
        return sphere(self.radius, transform @ translation(self.xy.real, self.xy.imag, self.z))

    def slice_at(self, height: float) -> Slice:
        widest = clamp(self.z, _MIN_OBSTACLE_HEIGHT, max(height, _MIN_OBSTACLE_HEIGHT))
        solid = self._cross_section(widest)
        return Slice(self._cross_section(height) if solid else (), solid)

    def _cross_section(self, height: float) -> tuple[Shape, ...]:
        squared = self.radius**2 - (height - self.z) ** 2
        return (Shape((self.xy,), math.sqrt(squared)),) if squared > 0.0 else ()


class Mesh(NamedTuple):
    """A volume given by its surface: N triangles x 3 vertices x 3 coordinates."""

    triangles: Floats

    @property
    def bounds(self) -> Floats:
        return bounding_box(self.triangles)

    def transformed(self, transform: Floats) -> "Volume":
        return mesh(self.triangles, transform)

    def slice_at(self, height: float) -> Slice:
        """The slice for a lidar at this height.

        Its solid part is bounded by the cross-sections at the floor and at the lidar, and by the
        silhouette of what lies between them.
        """
        low, high = _MIN_OBSTACLE_HEIGHT, max(height, _MIN_OBSTACLE_HEIGHT)
        heights = self.triangles[:, :, 2]
        triangles = self.triangles[(heights.max(axis=1) > low) & (heights.min(axis=1) <= high)]
        at_lidar = segments_to_shapes(cross_section(triangles, high))
        at_floor = segments_to_shapes(cross_section(triangles, low))
        between = segments_to_shapes(silhouette(triangles, low, high), may_fill=False)
        return Slice(at_lidar, at_lidar + at_floor + between)


Volume = Prism | Sphere | Mesh


def box(size: Sequence[float], transform: Floats) -> Volume:
    """A box whose center and axes are given by a 4 x 4 transform."""
    axes, center = transform[:3, :3].T * 0.5 * np.array(size)[:, None], transform[:3, 3]
    up = int(np.abs(transform[2, :3]).argmax())
    first, second = np.delete(axes, up, axis=0)
    if max(abs(first[2]), abs(second[2]), math.hypot(*axes[up, :2])) > TOLERANCE:
        return mesh(unit_cube() * size, transform)
    corners = (center + a * first + b * second for a, b in ((1, 1), (-1, 1), (-1, -1), (1, -1)))
    base = Shape(tuple(complex(x, y) for x, y, _ in corners))
    z, half_height = float(center[2]), abs(float(axes[up, 2]))
    return Prism(base, z - half_height, z + half_height)


def cylinder(radius: float, length: float, transform: Floats) -> Volume:
    """A cylinder centered on a 4 x 4 transform, along that transform's z axis."""
    x, y, z = transform[:3, 3].tolist()
    if math.hypot(*transform[:2, 2]) * max(radius, 0.5 * length) > TOLERANCE:
        return mesh(unit_cylinder(_TILTED_CYLINDER_SIDES) * (radius, radius, length), transform)
    return Prism(Shape((complex(x, y),), radius), z - 0.5 * float(length), z + 0.5 * float(length))


def sphere(radius: float, transform: Floats) -> Volume:
    x, y, z = transform[:3, 3].tolist()
    return Sphere(complex(x, y), z, radius)


def mesh(triangles: Floats, transform: Floats) -> Volume:
    """A mesh placed by a 4 x 4 transform, which may also scale or mirror it."""
    return Mesh(transform_mesh(triangles, transform))
