"""Many solid things at once, such as all obstacles or all bodies, as arrays."""

import cmath
from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats, Pose
from robo_sim.core.timing.schedule import Clock
from robo_sim.core.world.shapes import Shape, sides_of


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


class Sides(NamedTuple):
    """Those of all polygons, each about the origin of the solid that `owners` gives."""

    owners: NDArray[np.intp]
    ends: Complexes  # a row of starts and a row of ends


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
        self.radii: Floats = np.array([shape.radius for shape in shapes])
        self._reaches: Floats = np.array([shape.reach for shape in shapes])
        sides = [
            (number, side)
            for number, shape in enumerate(shapes)
            if not shape.radius
            for side in (sides_of(shape.corners) if len(shape.corners) > 2 else [shape.corners])
        ]
        self.sides = Sides(
            np.array([number for number, _ in sides], dtype=np.intp),
            np.array([side for _, side in sides], dtype=complex).reshape(-1, 2).T.copy(),
        )
        self._origins, self._headings = np.zeros((2, len(shapes)), dtype=complex)
        self._locate(self.members)

    def poses(self) -> tuple[Complexes, Complexes]:
        """Each member's origin, and its heading as a point of the unit circle."""
        if self._moving and self._located_at != self._clock.steps:
            self._locate(self._moving)
        return self._origins, self._headings

    def distances(self, point: complex, but: Solid | None) -> Floats:
        """For each member, a distance from the point that it is not nearer than."""
        distances: Floats = np.abs(self.poses()[0] - point) - self._reaches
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

    def _locate(self, last_members: list[Solid]) -> None:
        first = len(self.members) - len(last_members)
        self._origins[first:] = [solid.origin for solid in last_members]
        if len(self.sides.owners):
            self._headings[first:] = [cmath.rect(1.0, solid.pose.yaw) for solid in last_members]
        self._located_at = self._clock.steps
