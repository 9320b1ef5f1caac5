"""A 3D model, which is a rigid group of volumes, and how the simulation holds the static ones."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.timing import SimClock
from robo_sim.physics.models.triangles import bounding_box, box_corners, translation
from robo_sim.physics.models.volumes import Volume
from robo_sim.physics.shapes import PlacedShape, Shape, Slice
from robo_sim.physics.solids import Solids

_DUPLICATE_DECIMALS = 4  # shapes whose corners are equal to so many decimals count once


class Model:
    """An immutable group of volumes, given relative to the model's 2D pose on the floor.

    `lift` is the model's own frame relative to that pose: its height, roll and pitch.
    """

    def __init__(
        self, volumes: Iterable[Volume], lift: Floats, *, rests_on_floor: bool = False
    ) -> None:
        self.volumes, self.lift, self.rests_on_floor = tuple(volumes), lift, rests_on_floor
        self._slices: dict[float, Slice] = {}

    def __deepcopy__(self, _memo: Any) -> "Model":
        return self

    @property
    def bounds(self) -> Floats | None:
        """The bounding box in the model's own frame, or None if it has no volumes."""
        if not self.volumes:
            return None
        corners = np.concatenate([box_corners(volume.bounds) for volume in self.volumes])
        return bounding_box((corners - self.lift[:3, 3]) @ self.lift[:3, :3])

    def slice_at(self, height: float) -> Slice:
        if height not in self._slices:
            slices = [volume.slice_at(height) for volume in self._resting_volumes()]
            self._slices[height] = Slice(
                _deduplicate(shape for item in slices for shape in item.seen),
                _deduplicate(shape for item in slices for shape in item.solid),
            )
        return self._slices[height]

    def with_lift(self, lift: Floats) -> "Model":
        """The same model at another height, roll or pitch."""
        if np.allclose(lift, self.lift, rtol=0.0, atol=1e-9):
            return self  # which has its slices cached
        change = lift @ np.linalg.inv(self.lift)
        moved = [volume.transformed(change) for volume in self.volumes]
        return Model(moved, lift, rests_on_floor=self.rests_on_floor)

    def _resting_volumes(self) -> Iterable[Volume]:
        """The volumes, pushed out of the floor if a non-static model is partly sunk into it."""
        volumes = self.volumes if self.rests_on_floor else ()
        heights = [float(z) for volume in volumes for z in volume.bounds[:, 2]]
        if not (heights and min(heights) < 0.0 < max(heights)):
            return self.volumes
        return [volume.transformed(translation(0.0, 0.0, -min(heights))) for volume in volumes]


class ObstacleSpec(NamedTuple):
    """An obstacle's shape, pose and motion. With a path, it starts at the path's first point.

    A Model never has a path.
    """

    shape: Shape | Model
    pose: Pose
    path: tuple[complex, ...] = ()
    speed: float = 0.0
    repeat: str = ""  # once, loop, or empty for back and forth


def pose_to_transform(pose: Pose) -> Floats:
    cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
    return np.array(((cos, -sin, 0, pose.x), (sin, cos, 0, pose.y), (0, 0, 1, 0), (0, 0, 0, 1.0)))


def split_transform(transform: Floats) -> tuple[Pose, Floats]:
    """Split a transform into a 2D pose on the floor, and the lift relative to that pose."""
    x, y = transform[:2, 3].tolist()
    pose = Pose(x, y, math.atan2(transform[1, 0], transform[0, 0]))
    return pose, np.linalg.inv(pose_to_transform(pose)) @ transform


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


class ModelPart:
    """One shape of a model's slice, as a Solid whose origin is the mean of its corners."""

    max_step = 0.0

    def __init__(self, name: str, world_shape: Shape) -> None:
        self.name, self.world_shape = name, world_shape
        self.origin = sum(world_shape.corners) / len(world_shape.corners)
        self.pose = Pose(self.origin.real, self.origin.imag)
        self.shape = Shape(
            tuple([point - self.origin for point in world_shape.corners]), world_shape.radius
        )


@dataclass(frozen=True)
class StaticModel:
    """A named model at a fixed pose. Moving it means replacing it with a new one."""

    name: str
    plan: ObstacleSpec
    max_step = 0.0

    @property
    def pose(self) -> Pose:
        return self.plan.pose

    def shown(self, height: float) -> PlacedShape:
        """Its slice at this height and its pose, for a snapshot."""
        return PlacedShape(self._slice(height), self.pose)

    def seen(self, height: float) -> list[ModelPart]:
        return [ModelPart(self.name, shape.at(self.pose)) for shape in self._slice(height).seen]

    def solid(self, height: float) -> list[ModelPart]:
        return [ModelPart(self.name, shape.at(self.pose)) for shape in self._slice(height).solid]

    def _slice(self, height: float) -> Slice:
        assert isinstance(self.plan.shape, Model)
        return self.plan.shape.slice_at(height)


class StaticModels:
    """All static models of a simulation.

    Recent additions are cached apart from the rest, so that moving one box again and again does
    not rebuild a whole house.
    """

    def __init__(self, clock: SimClock) -> None:
        self._clock = clock
        self._groups = [_ModelGroup([], clock), _ModelGroup([], clock)]

    def arrange(self, members: Iterable[StaticModel]) -> None:
        """Replace the set of models, keeping the cache of a group that is unchanged."""
        members, before = list(members), set(self._groups[0].members)
        old = [model for model in members if model in before]
        new = [model for model in members if model not in before]
        self._groups = [
            group if group.members == wanted else _ModelGroup(wanted, self._clock)
            for group, wanted in zip(self._groups, (old, new) if old else (new, old), strict=True)
        ]

    def seen(self, height: float) -> list[Solids]:
        return [group.solids_at(height)[0] for group in self._groups if group.members]

    def solid(self, height: float) -> list[Solids]:
        return [group.solids_at(height)[1] for group in self._groups if group.members]


class _ModelGroup:
    """Models whose solids are built for a height when a robot first needs them."""

    def __init__(self, members: list[StaticModel], clock: SimClock) -> None:
        self.members, self._clock = members, clock
        self._cache: dict[float, tuple[Solids, Solids]] = {}

    def solids_at(self, height: float) -> tuple[Solids, Solids]:
        """The solids for ray casting, and those for collisions."""
        if height not in self._cache:
            seen = [part for model in self.members for part in model.seen(height)]
            solid = [part for model in self.members for part in model.solid(height)]
            self._cache[height] = Solids(self._clock, seen), Solids(self._clock, solid)
        return self._cache[height]
