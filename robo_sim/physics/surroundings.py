"""Everything that a robot can hit or see: walls, and groups of solids stored as arrays."""

import cmath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Bools, Complexes, Floats, Pose
from robo_sim.core.timing import SimClock
from robo_sim.physics.grid import Grid, Walls
from robo_sim.physics.models import Model, ObstacleSpec
from robo_sim.physics.shapes import PosedShape, Shape, Slice, counter_clockwise, polygon_edges


class Solid(Protocol):
    """An object that collides. `max_step` is the most that any point of it moves in a step."""

    name: str
    shape: Shape
    max_step: float

    @property
    def pose(self) -> Pose:
        """The pose in the map frame."""

    @property
    def origin(self) -> complex:
        """The position as x + iy, which is cheaper to get than the pose."""

    @property
    def world_shape(self) -> Shape:
        """The shape in the map frame."""


class Solids:
    """A group of solids, with vectorized queries."""

    def __init__(self, clock: SimClock, members: Iterable[Solid] = ()) -> None:
        self._clock = clock
        self.set_members(members)

    def set_members(self, members: Iterable[Solid]) -> None:
        """Set the members. Call it whenever one is added, removed, teleported or changed."""
        self.members = sorted(members, key=lambda solid: solid.max_step > 0.0)
        self.max_step = max((solid.max_step for solid in self.members), default=0.0)
        self._moving = [solid for solid in self.members if solid.max_step]
        self._indices = {solid.name: index for index, solid in enumerate(self.members)}
        shapes = [solid.shape for solid in self.members]
        self._bounding_radii: Floats = np.array([shape.bounding_radius for shape in shapes])
        radii = np.array([shape.radius for shape in shapes])
        self._circle_indices, self._radii = radii.nonzero()[0], radii[radii > 0.0]
        polygons = {i: counter_clockwise(s.corners) for i, s in enumerate(shapes) if not s.radius}
        sides = [(index, side) for index in polygons for side in polygon_edges(polygons[index])]
        self._owners = np.array([index for index, _ in sides], dtype=np.intp)
        self._local_ends = np.array([side for _, side in sides], complex).reshape(-1, 2).T.copy()
        self._origins, self._headings = np.zeros((2, len(shapes)), dtype=complex)
        self._cache_poses(self.members)

    def sides(self, chosen: Bools) -> tuple[NDArray[np.intp], Complexes]:
        """Return the chosen members' sides: each one's owner, and a row of starts and of ends.

        They go counter-clockwise round each polygon, so a bare edge appears in both directions.
        """
        self._refresh_stale_poses()
        indices = chosen[self._owners].nonzero()[0]
        return self._owners[indices], self._ends.take(indices, axis=1)

    def circles(self, chosen: Bools) -> tuple[Complexes, Floats]:
        """Return the centers and radii of those chosen members that are circles."""
        self._refresh_stale_poses()
        mask = chosen[self._circle_indices]
        return self._origins[self._circle_indices[mask]], self._radii[mask]

    def distances(self, point: complex, exclude: Solid | None) -> Floats:
        """Return a lower bound on each member's distance from a point; inf for `exclude`."""
        self._refresh_stale_poses()
        distances: Floats = np.abs(self._origins - point) - self._bounding_radii
        if exclude and self.members[index := self._indices.get(exclude.name, 0)] is exclude:
            distances[index] = np.inf
        return distances

    def within_reach(
        self, point: complex, reach: float, exclude: Solid
    ) -> list[tuple[float, int, Solid]]:
        """Return distance bound, index and member for each that may be in reach of a point."""
        distances = self.distances(point, exclude)
        indices = np.flatnonzero(distances <= reach)
        pairs = zip(distances[indices].tolist(), indices.tolist(), strict=True)
        return [(distance, index, self.members[index]) for distance, index in pairs]

    def invalidate_poses(self) -> None:
        """Mark the cached poses as stale, after members have moved within a step."""
        self._cached_step = -1

    def _refresh_stale_poses(self) -> None:
        if self._moving and self._cached_step != self._clock.steps:
            self._cache_poses(self._moving)

    def _cache_poses(self, last_members: list[Solid]) -> None:
        """Cache the poses and sides of these members, which must be the last in the list."""
        first, owners = len(self.members) - len(last_members), self._owners
        self._origins[first:] = [solid.origin for solid in last_members]
        self._ends: Complexes = self._local_ends
        if len(owners):
            self._headings[first:] = [cmath.rect(1.0, solid.pose.yaw) for solid in last_members]
            self._ends = self._origins[owners] + self._local_ends * self._headings[owners]
        self._cached_step = self._clock.steps


class ModelPart:
    """One shape of a model's slice, as a Solid whose origin is the mean of its corners."""

    max_step = 0.0

    def __init__(self, name: str, world_shape: Shape) -> None:
        self.name, self.world_shape = name, world_shape
        self.origin = sum(world_shape.corners) / len(world_shape.corners)
        self.pose = Pose(self.origin.real, self.origin.imag)
        corners = tuple([point - self.origin for point in world_shape.corners])
        self.shape = Shape(corners, world_shape.radius)


@dataclass(frozen=True)
class StaticModel:
    """A named model at a fixed pose. Moving it means replacing it with a new one."""

    name: str
    spec: ObstacleSpec
    max_step = 0.0

    @property
    def pose(self) -> Pose:
        return self.spec.pose

    def posed_shape(self, height: float) -> PosedShape:
        """Its slice at this height and its pose, for a snapshot."""
        return PosedShape(self._slice(height), self.pose)

    def visible_solids(self, height: float) -> list[ModelPart]:
        return [ModelPart(self.name, part.at(self.pose)) for part in self._slice(height).visible]

    def collidable_solids(self, height: float) -> list[ModelPart]:
        return [ModelPart(self.name, part.at(self.pose)) for part in self._slice(height).collidable]

    def _slice(self, height: float) -> Slice:
        assert isinstance(self.spec.shape, Model)
        return self.spec.shape.slice_at(height)


class _ModelGroup:
    """Models whose solids are built for a height when a robot first needs them."""

    def __init__(self, members: list[StaticModel], clock: SimClock) -> None:
        self.members, self._clock = members, clock
        self._cache: dict[float, tuple[Solids, Solids]] = {}

    def solids_at(self, height: float) -> tuple[Solids, Solids]:
        """Return the visible solids, and the collidable ones."""
        if height not in self._cache:
            visible = [part for model in self.members for part in model.visible_solids(height)]
            hit = [part for model in self.members for part in model.collidable_solids(height)]
            self._cache[height] = Solids(self._clock, visible), Solids(self._clock, hit)
        return self._cache[height]


class Scene(NamedTuple):
    """The static world: walls, floor and models."""

    walls: Walls | None = None
    floor: Grid | None = None
    models: Mapping[str, ObstacleSpec] = {}  # those of a Gazebo world
    floor_z: float = 0.0  # the floor's height in that world's file; other heights count from it


EMPTY_PLANE = Scene()


class Surroundings:
    """The walls, floor, models, obstacles and robot bodies. Robots only read it."""

    def __init__(self, scene: Scene, clock: SimClock) -> None:
        self.clock = clock
        self.obstacles, self.bodies = Solids(clock), Solids(clock)
        self._model_groups = [_ModelGroup([], clock), _ModelGroup([], clock)]
        self.set_scene(scene)

    def set_scene(self, scene: Scene) -> None:
        """Take a scene's walls and floor, but not its models."""
        self.walls, self.floor = scene.walls, scene.floor

    def set_models(self, models: Iterable[StaticModel]) -> None:
        """Replace the static models, keeping the cache of a group that is unchanged.

        Recent additions have a group of their own, so that moving one box again and again does not
        rebuild a whole house.
        """
        models, groups = list(models), self._model_groups
        before = set(groups[0].members)
        old = [model for model in models if model in before]
        new = [model for model in models if model not in before]
        self._model_groups = [
            group if group.members == wanted else _ModelGroup(wanted, self.clock)
            for group, wanted in zip(groups, (old, new) if old else (new, old), strict=True)
        ]

    def visible_solids(self, height: float) -> list[Solids]:
        """Return the groups of solids that a lidar at this height can see."""
        return self._groups(height, 0)

    def collidable_solids(self, height: float) -> list[Solids]:
        """Return the groups of solids that a body of this height can hit."""
        return self._groups(height, 1)

    def _groups(self, height: float, layer: int) -> list[Solids]:
        """Return the non-empty groups, with the bodies only if there are several robots."""
        groups = [self.obstacles] if self.obstacles.members else []
        for models in reversed(self._model_groups):
            if models.members and (parts := models.solids_at(height)[layer]).members:
                groups.insert(0, parts)
        return [*groups, self.bodies] if len(self.bodies.members) > 1 else groups
