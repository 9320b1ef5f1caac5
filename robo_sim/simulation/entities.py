"""Robots and obstacles as the simulation services report them: 3D pose, bounds and velocity."""

import enum
import math
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.physics.models import volumes
from robo_sim.physics.models.model import Model
from robo_sim.physics.models.triangles import box_corners, transform_points
from robo_sim.physics.shapes import Shape, robot_shape

_EPSILON = 1e-9  # m; bounds that touch still overlap after rounding


class EntityKind(enum.Enum):
    """An entity's category. Each value is the description that the services give."""

    ROBOT = "robot"
    MOVING_OBSTACLE = "obstacle that follows a path"
    STATIC_OBSTACLE = "obstacle that stands"


class Entity(NamedTuple):
    """A robot or an obstacle at one instant. `frame` is its 4 x 4 transform in the world."""

    name: str
    kind: EntityKind
    frame: Floats
    shape: Shape | Model
    height: float  # of a 2D shape, which has none of its own
    velocity: complex = 0j  # along the world's x and y
    turn_rate: float = 0.0

    @property
    def bounds(self) -> Floats | None:
        """The bounding box in the entity's own frame, or None if it has no volume."""
        if isinstance(self.shape, Model):
            return self.shape.bounds
        return volumes.Prism(self.shape, 0.0, self.height).bounds

    def overlaps_sphere(self, center: Floats, radius: float) -> bool:
        """Whether the entity's bounding box overlaps a sphere."""
        local = (center - self.frame[:3, 3]) @ self.frame[:3, :3]
        return math.dist(local, np.clip(local, *self._bounds_or_origin())) <= radius + _EPSILON

    def overlaps_box(self, corners: Floats) -> bool:
        """Whether its bounding box overlaps the world-aligned box between two opposite corners."""
        entity_corners = transform_points(box_corners(self._bounds_or_origin()), self.frame)
        world_axes, local_axes = np.eye(3), self.frame[:3, :3].T
        crossed = np.cross(world_axes[:, None], local_axes).reshape(-1, 3)
        # The separating axis test: disjoint boxes have disjoint projections on one of these axes.
        axes = np.vstack((world_axes, local_axes, crossed)).T
        one, other = entity_corners @ axes, box_corners(corners) @ axes
        gaps = np.maximum(one.min(axis=0) - other.max(axis=0), other.min(axis=0) - one.max(axis=0))
        return bool(gaps.max() <= _EPSILON)

    def _bounds_or_origin(self) -> Floats:
        """The bounding box, or the origin for an entity without volume."""
        return np.zeros((2, 3)) if (bounds := self.bounds) is None else bounds


def robot_bounds(parameters: Parameters) -> Floats:
    """The bounding box of a robot's body up to its lidar, in its base frame."""
    return volumes.Prism(robot_shape(parameters), 0.0, parameters.scan_height).bounds


def quaternion_from_matrix(transform: Floats) -> tuple[float, float, float, float]:
    """The x, y, z and w of a transform's rotation. Importing SciPy would stall the simulator."""
    rotation = transform[:3, :3]
    trace, skew = np.trace(rotation), rotation - rotation.T
    # Row i is the quaternion times 4 q[i], so the row with the largest q[i] is the most accurate.
    products = np.empty((4, 4))
    products[:3, :3] = rotation + rotation.T + (1.0 - trace) * np.eye(3)
    products[3] = products[:, 3] = (skew[2, 1], skew[0, 2], skew[1, 0], 1.0 + trace)
    row = products[products.diagonal().argmax()]
    x, y, z, w = (row / math.copysign(float(np.linalg.norm(row)), row[3])).tolist()
    return x, y, z, w
