"""Robots and obstacles as other programs ask for them: in space, with bounds and a velocity."""

import enum
import itertools
import math
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.physics.models import volumes
from robo_sim.physics.models.model import Model
from robo_sim.physics.shapes import Shape, body_of

_TOUCHING = 1e-9  # m; so that rounding doesn't part two bounds that touch


class Kind(enum.Enum):
    """What an entity is."""

    ROBOT = "robot"
    MOVER = "obstacle that follows a path"
    STANDING = "obstacle that stands"


class Entity(NamedTuple):
    """`frame` is its pose in the world, as a 4 x 4 matrix."""

    name: str
    kind: Kind
    frame: Floats
    shape: Shape | Model
    height: float  # of a flat shape, which has none of its own
    velocity: complex = 0j  # along the world's x and y
    turn_rate: float = 0.0

    @property
    def bounds(self) -> Floats | None:
        """The least x, y and z in its own frame, and the greatest; None if it has no volume."""
        if isinstance(self.shape, Model):
            return self.shape.bounds
        return volumes.Prism(self.shape, 0.0, self.height).bounds

    def overlaps_sphere(self, middle: Floats, radius: float) -> bool:
        """By its bounds."""
        own = (middle - self.frame[:3, 3]) @ self.frame[:3, :3]
        return math.dist(own, np.clip(own, *self._box())) <= radius + _TOUCHING

    def overlaps_box(self, corners: Floats) -> bool:
        """By its bounds. The box lies along the world's axes, between two opposite corners."""
        ours = _corners_of(self._box()) @ self.frame[:3, :3].T + self.frame[:3, 3]
        world_axes, own_axes = np.eye(3), self.frame[:3, :3].T
        crossed = np.cross(world_axes[:, None], own_axes).reshape(-1, 3)
        # Two boxes are apart only if their shadows on one of these axes are.
        axes = np.vstack((world_axes, own_axes, crossed)).T
        one, other = ours @ axes, _corners_of(corners) @ axes
        gaps = np.maximum(one.min(axis=0) - other.max(axis=0), other.min(axis=0) - one.max(axis=0))
        return bool(gaps.max() <= _TOUCHING)

    def _box(self) -> Floats:
        """What has no volume is a point."""
        return np.zeros((2, 3)) if (bounds := self.bounds) is None else bounds


def robot_bounds(parameters: Parameters) -> Floats:
    """Its body up to its lidar, in its base frame."""
    return volumes.Prism(body_of(parameters), 0.0, parameters.scan_height).bounds


def quaternion_of(frame: Floats) -> tuple[float, float, float, float]:
    """The x, y, z and w of a frame's rotation."""
    turn = frame[:3, :3]
    trace, skew = np.trace(turn), turn - turn.T
    # Each row is the quaternion times four times one of its parts, so the largest is the surest.
    products = np.empty((4, 4))
    products[:3, :3] = turn + turn.T + (1.0 - trace) * np.eye(3)
    products[3] = products[:, 3] = (skew[2, 1], skew[0, 2], skew[1, 0], 1.0 + trace)
    row = products[products.diagonal().argmax()]
    x, y, z, w = (row / math.copysign(float(np.linalg.norm(row)), row[3])).tolist()
    return x, y, z, w


def with_lift(model: Model, lift: Floats) -> Model:
    """The same model at another height or tilt."""
    if np.allclose(lift, model.lift, rtol=0.0, atol=_TOUCHING):
        return model  # which remembers its cuts
    change = lift @ np.linalg.inv(model.lift)
    return Model([_moved(item, change) for item in model.volumes], lift, is_loose=model.is_loose)


def _moved(volume: volumes.Volume, change: Floats) -> volumes.Volume:
    if isinstance(volume, volumes.Mesh):
        return volumes.mesh(volume.triangles, change)
    own = np.eye(4)
    own[:3, 3] = volume.bounds.mean(axis=0)
    if isinstance(volume, volumes.Sphere):
        return volumes.sphere(volume.radius, change @ own)
    height, corners = volume.high - volume.low, volume.base.corners
    if volume.base.radius:
        return volumes.cylinder(volume.base.radius, height, change @ own)
    along, across = corners[0] - corners[1], corners[1] - corners[2]
    heading = along / abs(along) if along else 1 + 0j
    own[:2, :2] = ((heading.real, -heading.imag), (heading.imag, heading.real))
    return volumes.box((abs(along), abs(across), height), change @ own)


def _corners_of(box: Floats) -> Floats:
    return np.array(list(itertools.product(*box.T)))
