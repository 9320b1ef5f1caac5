"""A named thing of a Gazebo world: any number of volumes, which move as one."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, Pose
from robo_sim.physics.models.volumes import Volume
from robo_sim.physics.shapes import Cut, Shape

_ALIKE = 4  # decimals; shapes whose corners round alike count once


class Model:
    """Its volumes are about its pose on the floor. `lift` is its own frame there: z and tilt."""

    def __init__(self, volumes: Iterable[Volume], lift: Floats, *, is_loose: bool = False) -> None:
        self.volumes, self.lift, self.is_loose = tuple(volumes), lift, is_loose
        self._cuts: dict[float, Cut] = {}

    def __deepcopy__(self, _memo: Any) -> "Model":
        return self  # it never changes

    @property
    def bounds(self) -> Floats | None:
        """The least and greatest x, y and z in its own frame; None if it has no volume."""
        boxes = (itertools.product(*volume.bounds.T) for volume in self.volumes)
        if not (corners := list(itertools.chain(*boxes))):
            return None
        points = (np.array(corners) - self.lift[:3, 3]) @ self.lift[:3, :3]
        return np.array((points.min(axis=0), points.max(axis=0)))

    def cut(self, height: float) -> Cut:
        """For a lidar at this height."""
        if height not in self._cuts:
            cuts = [volume.cut(height) for volume in self._resting()]
            self._cuts[height] = Cut(
                _distinct(shape for cut in cuts for shape in cut.seen),
                _distinct(shape for cut in cuts for shape in cut.solid),
            )
        return self._cuts[height]

    def _resting(self) -> Iterable[Volume]:
        """The floor pushes out a loose thing that is partly in it, as a box put at z = 0 is."""
        loose = self.volumes if self.is_loose else ()
        heights = [float(z) for volume in loose for z in volume.bounds[:, 2]]
        if not (heights and min(heights) < 0.0 < max(heights)):
            return self.volumes
        return [volume.raised(-min(heights)) for volume in self.volumes]


def planar(pose: Pose) -> Floats:
    """The frame of a pose on the floor."""
    cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
    return np.array(((cos, -sin, 0, pose.x), (sin, cos, 0, pose.y), (0, 0, 1, 0), (0, 0, 0, 1.0)))


def split_frame(frame: Floats) -> tuple[Pose, Floats]:
    """A pose on the floor and a lift, such that the frame is `planar(pose) @ lift`."""
    pose = Pose(float(frame[0, 3]), float(frame[1, 3]), math.atan2(frame[1, 0], frame[0, 0]))
    return pose, np.linalg.inv(planar(pose)) @ frame


def _distinct(shapes: Iterable[Shape]) -> tuple[Shape, ...]:
    found: dict[tuple[frozenset[tuple[float, float]], float], Shape] = {}
    for shape in shapes:
        corners = ((round(at.real, _ALIKE), round(at.imag, _ALIKE)) for at in shape.corners)
        found.setdefault((frozenset(corners), shape.radius), shape)
    return tuple(found.values())


class Plan(NamedTuple):
    """One with a path starts at the path's first point. A model has none."""

    shape: Shape | Model
    pose: Pose
    path: tuple[complex, ...] = ()
    speed: float = 0.0
    repeat: str = ""  # once, loop, or empty for there and back
