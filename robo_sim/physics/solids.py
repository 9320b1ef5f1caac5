"""Many solid things at once, such as all obstacles or all bodies, as arrays."""

import cmath
from collections.abc import Iterable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Flags, Floats, Pose
from robo_sim.core.schedule import Clock
from robo_sim.physics.shapes import Shape, area_of, sides_of


class Solid(Protocol):
    """`fastest` is the most that any point of it moves in a physics step."""

    name: str
    shape: Shape
    fastest: float

    @property
    def pose(self) -> Pose:
        """Where it is."""

    @property
    def origin(self) -> complex:
        """The same without the yaw, which is quicker."""

    @property
    def placed(self) -> Shape:
        """Its shape, there."""


class Solids:
    """Call `arrange` whenever one comes, goes, jumps, or changes its shape or top speed."""

    def __init__(self, clock: Clock, members: Iterable[Solid] = ()) -> None:
        self._clock = clock
        self.arrange(members)

    def arrange(self, members: Iterable[Solid]) -> None:
        """Take these as the members."""
        self.members = sorted(members, key=lambda solid: solid.fastest > 0.0)
        self.fastest = max((solid.fastest for solid in self.members), default=0.0)
        self._moving = [solid for solid in self.members if solid.fastest]
        self._numbers = {solid.name: number for number, solid in enumerate(self.members)}
        shapes = [solid.shape for solid in self.members]
        self._reaches: Floats = np.array([shape.reach for shape in shapes])
        radii = np.array([shape.radius for shape in shapes])
        self._round, self._radii = radii.nonzero()[0], radii[radii > 0.0]
        sides = [
            (number, side)
            for number, shape in enumerate(shapes)
            if not shape.radius
            for side in sides_of(shape.corners[:: -1 if area_of(shape.corners) < 0.0 else 1])
        ]
        self._owners = np.array([number for number, _ in sides], dtype=np.intp)
        self._own_ends = (
            np.array([side for _, side in sides], dtype=complex).reshape(-1, 2).T.copy()
        )
        self._origins, self._headings = np.zeros((2, len(shapes)), dtype=complex)
        self._locate(self.members)

    def sides(self, chosen: Flags) -> tuple[NDArray[np.intp], Complexes]:
        """Those of the chosen members: whose each is, and a row of starts over a row of ends.

        They go counter-clockwise round each polygon, so an edge is there in both directions.
        """
        self._catch_up()
        numbers = chosen[self._owners].nonzero()[0]
        return self._owners[numbers], self._ends.take(numbers, axis=1)

    def circles(self, chosen: Flags) -> tuple[Complexes, Floats]:
        """The middles and radii of those of the chosen members that are round."""
        self._catch_up()
        flags = chosen[self._round]
        return self._origins[self._round[flags]], self._radii[flags]

    def distances(self, point: complex, but: Solid | None) -> Floats:
        """For each member, a distance from the point that it is not nearer than."""
        self._catch_up()
        distances: Floats = np.abs(self._origins - point) - self._reaches
        if but and self.members[number := self._numbers.get(but.name, 0)] is but:
            distances[number] = np.inf
        return distances

    def around(self, point: complex, reach: float, but: Solid) -> list[tuple[float, int, Solid]]:
        """Those that may be within reach of the point: their `distances`, numbers and selves."""
        distances = self.distances(point, but)
        numbers = np.flatnonzero(distances <= reach)
        pairs = zip(distances[numbers].tolist(), numbers.tolist(), strict=True)
        return [(distance, number, self.members[number]) for distance, number in pairs]

    def moved(self) -> None:
        """Members have moved since this step's poses were looked up."""
        self._located_at = -1

    def _catch_up(self) -> None:
        if self._moving and self._located_at != self._clock.steps:
            self._locate(self._moving)

    def _locate(self, last_members: list[Solid]) -> None:
        first, owners = len(self.members) - len(last_members), self._owners
        self._origins[first:] = [solid.origin for solid in last_members]
        self._ends: Complexes = self._own_ends
        if len(owners):
            self._headings[first:] = [cmath.rect(1.0, solid.pose.yaw) for solid in last_members]
            self._ends = self._origins[owners] + self._own_ends * self._headings[owners]
        self._located_at = self._clock.steps
