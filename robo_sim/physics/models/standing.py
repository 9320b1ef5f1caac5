"""The static models of a simulation, as 2D solids for each lidar height."""

from collections.abc import Iterable
from dataclasses import dataclass

from robo_sim.core.geometry import Pose
from robo_sim.core.schedule import Clock
from robo_sim.physics.models.model import Model, Plan
from robo_sim.physics.shapes import Cut, Placed, Shape
from robo_sim.physics.solids import Solids


class ModelPart:
    """One shape of a model's slice, as a Solid whose origin is the mean of its corners."""

    fastest = 0.0

    def __init__(self, name: str, placed: Shape) -> None:
        self.name, self.placed = name, placed
        self.origin = sum(placed.corners) / len(placed.corners)
        self.pose = Pose(self.origin.real, self.origin.imag)
        self.shape = Shape(tuple([point - self.origin for point in placed.corners]), placed.radius)


@dataclass(frozen=True)
class StandingModel:
    """A named model at a fixed pose. Moving it means replacing it with a new one."""

    name: str
    plan: Plan
    fastest = 0.0

    @property
    def pose(self) -> Pose:
        return self.plan.pose

    def shown(self, height: float) -> Placed:
        """Its slice at this height and its pose, for a snapshot."""
        return Placed(self._slice(height), self.pose)

    def seen(self, height: float) -> list[ModelPart]:
        """The parts that a lidar at this height sees."""
        return [ModelPart(self.name, shape.at(self.pose)) for shape in self._slice(height).seen]

    def solid(self, height: float) -> list[ModelPart]:
        """The parts that a robot of this height collides with."""
        return [ModelPart(self.name, shape.at(self.pose)) for shape in self._slice(height).solid]

    def _slice(self, height: float) -> Cut:
        assert isinstance(self.plan.shape, Model)
        return self.plan.shape.cut(height)


class Models:
    """All static models of a simulation.

    Recent additions are cached apart from the rest, so that moving one box again and again does
    not rebuild a whole house.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._groups = [_ModelGroup([], clock), _ModelGroup([], clock)]

    def arrange(self, members: Iterable[StandingModel]) -> None:
        """Replace the set of models, keeping the cache of a group that is unchanged."""
        members, before = list(members), set(self._groups[0].members)
        old = [model for model in members if model in before]
        new = [model for model in members if model not in before]
        self._groups = [
            group if group.members == wanted else _ModelGroup(wanted, self._clock)
            for group, wanted in zip(self._groups, (old, new) if old else (new, old), strict=True)
        ]

    def seen(self, height: float) -> list[Solids]:
        """The solids that a lidar at this height sees."""
        return [group.solids_at(height)[0] for group in self._groups if group.members]

    def solid(self, height: float) -> list[Solids]:
        """The solids that a robot of this height collides with."""
        return [group.solids_at(height)[1] for group in self._groups if group.members]


class _ModelGroup:
    """Models whose solids are built for a height when a robot first needs them."""

    def __init__(self, members: list[StandingModel], clock: Clock) -> None:
        self.members, self._clock = members, clock
        self._cache: dict[float, tuple[Solids, Solids]] = {}

    def solids_at(self, height: float) -> tuple[Solids, Solids]:
        """The solids for ray casting, and those for collisions."""
        if height not in self._cache:
            seen = [part for model in self.members for part in model.seen(height)]
            solid = [part for model in self.members for part in model.solid(height)]
            self._cache[height] = Solids(self._clock, seen), Solids(self._clock, solid)
        return self._cache[height]
