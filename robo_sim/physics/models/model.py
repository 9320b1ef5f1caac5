"""A 3D model, which is a rigid group of volumes, and the specification of an obstacle."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, Pose
from robo_sim.physics.models.triangles import bounding_box, box_corners, translation
from robo_sim.physics.models.volumes import Volume
from robo_sim.physics.shapes import Cut, Shape

_DUPLICATE_DECIMALS = 4  # shapes whose corners are equal to so many decimals count once


class Model:
    """An immutable group of volumes, given relative to the model's 2D pose on the floor.

    `lift` is the model's own frame relative to that pose: its height, roll and pitch.
    """

    def __init__(
        self, volumes: Iterable[Volume], lift: Floats, *, rests_on_floor: bool = False
    ) -> None:
        self.volumes, self.lift, self.rests_on_floor = tuple(volumes), lift, rests_on_floor
        self._slices: dict[float, Cut] = {}

    def __deepcopy__(self, _memo: Any) -> "Model":
        return self

    @property
    def bounds(self) -> Floats | None:
        """The bounding box in the model's own frame, or None if it has no volumes."""
        if not self.volumes:
            return None
        corners = np.concatenate([box_corners(volume.bounds) for volume in self.volumes])
        return bounding_box((corners - self.lift[:3, 3]) @ self.lift[:3, :3])

    def cut(self, height: float) -> Cut:
        """The slice for a lidar at this height, which is cached."""
        if height not in self._slices:
            slices = [volume.cut(height) for volume in self._resting_volumes()]
            self._slices[height] = Cut(
                _deduplicate(shape for item in slices for shape in item.seen),
                _deduplicate(shape for item in slices for shape in item.solid),
            )
        return self._slices[height]

    def _resting_volumes(self) -> Iterable[Volume]:
        """The volumes, pushed out of the floor if a non-static model is partly sunk into it."""
        volumes = self.volumes if self.rests_on_floor else ()
        heights = [float(z) for volume in volumes for z in volume.bounds[:, 2]]
        if not (heights and min(heights) < 0.0 < max(heights)):
            return self.volumes
        return [volume.transformed(translation(0.0, 0.0, -min(heights))) for volume in volumes]


class Plan(NamedTuple):
    """An obstacle's shape, pose and motion. With a path, it starts at the path's first point.

    A Model never has a path.
    """

    shape: Shape | Model
    pose: Pose
    path: tuple[complex, ...] = ()
    speed: float = 0.0
    repeat: str = ""  # once, loop, or empty for back and forth


def planar(pose: Pose) -> Floats:
    """The 4 x 4 transform of a 2D pose on the floor."""
    cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
    return np.array(((cos, -sin, 0, pose.x), (sin, cos, 0, pose.y), (0, 0, 1, 0), (0, 0, 0, 1.0)))


def split_frame(transform: Floats) -> tuple[Pose, Floats]:
    """Split a transform into a 2D pose on the floor, and the lift relative to that pose."""
    x, y = transform[:2, 3].tolist()
    pose = Pose(x, y, math.atan2(transform[1, 0], transform[0, 0]))
    return pose, np.linalg.inv(planar(pose)) @ transform


def _deduplicate(shapes: Iterable[Shape]) -> tuple[Shape, ...]:
    """The first of each set of shapes that have the same corners and radius."""
    unique: dict[tuple[frozenset[tuple[float, float]], float], Shape] = {}
    for shape in shapes:
        corners = frozenset(
            (round(corner.real, _DUPLICATE_DECIMALS), round(corner.imag, _DUPLICATE_DECIMALS))
            for corner in shape.corners
        )
        unique.setdefault((corners, shape.radius), shape)
    return tuple(unique.values())
