"""Groups of solid objects, such as all obstacles or all robot bodies, stored as arrays."""

import cmath
from collections.abc import Iterable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Bools, Complexes, Floats, Pose
from robo_sim.core.timing import SimClock
from robo_sim.physics.shapes import Shape, counter_clockwise, polygon_edges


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
        self._reaches: Floats = np.array([shape.bounding_radius for shape in shapes])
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
        self._refresh_stale_poses()
        mask = chosen[self._circle_indices]
        return self._origins[self._circle_indices[mask]], self._radii[mask]

    def distances(self, point: complex, exclude: Solid | None) -> Floats:
        """Return a lower bound on each member's distance from a point; inf for `exclude`."""
        self._refresh_stale_poses()
        distances: Floats = np.abs(self._origins - point) - self._reaches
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
