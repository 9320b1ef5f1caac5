"""The models that stand in a world, taken apart into flat solids for each lidar's height."""

from collections.abc import Iterable
from dataclasses import dataclass

from robo_sim.core.geometry import Pose
from robo_sim.core.schedule import Clock
from robo_sim.physics.models.model import Model, Plan
from robo_sim.physics.shapes import Cut, Placed, Shape
from robo_sim.physics.solids import Solids


class Part:
    """One shape of a model, as a solid whose origin is the shape's own middle."""

    fastest = 0.0

    def __init__(self, name: str, placed: Shape) -> None:
        self.name, self.placed = name, placed
        self.origin = sum(placed.corners) / len(placed.corners)
        self.pose = Pose(self.origin.real, self.origin.imag)
        self.shape = Shape(tuple([at - self.origin for at in placed.corners]), placed.radius)


@dataclass(frozen=True)
class StandingModel:
    """To move it, a new one is put down."""

    name: str
    plan: Plan
    fastest = 0.0

    @property
    def pose(self) -> Pose:
        """Where it is."""
        return self.plan.pose

    def shown(self, height: float) -> Placed:
        """For a snapshot."""
        return Placed(self._cut(height), self.pose)

    def seen(self, height: float) -> list[Part]:
        """What a lidar at this height sees of it."""
        return [Part(self.name, shape.at(self.pose)) for shape in self._cut(height).seen]

    def solid(self, height: float) -> list[Part]:
        """What a body of this height hits."""
        return [Part(self.name, shape.at(self.pose)) for shape in self._cut(height).solid]

    def _cut(self, height: float) -> Cut:
        assert isinstance(self.plan.shape, Model)
        return self.plan.shape.cut(height)


class _Group:
    """The parts for a height are worked out when a robot first needs them."""

    def __init__(self, members: list[StandingModel], clock: Clock) -> None:
        self.members, self._clock = members, clock
        self._layers: dict[float, tuple[Solids, Solids]] = {}

    def layer(self, height: float) -> tuple[Solids, Solids]:
        """The parts that are seen, and those that are solid."""
        if height not in self._layers:
            seen = [part for model in self.members for part in model.seen(height)]
            solid = [part for model in self.members for part in model.solid(height)]
            self._layers[height] = Solids(self._clock, seen), Solids(self._clock, solid)
        return self._layers[height]


class Models:
    """Newcomers are kept apart, so that moving one box again and again doesn't cost a house."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._groups = [_Group([], clock), _Group([], clock)]

    def arrange(self, members: Iterable[StandingModel]) -> None:
        """Take these as the members."""
        members, before = list(members), set(self._groups[0].members)
        old = [model for model in members if model in before]
        new = [model for model in members if model not in before]
        self._groups = [
            group if group.members == now else _Group(now, self._clock)
            for group, now in zip(self._groups, (old, new) if old else (new, old), strict=True)
        ]

    def seen(self, height: float) -> list[Solids]:
        """What a lidar at this height sees."""
        return [group.layer(height)[0] for group in self._groups if group.members]

    def solid(self, height: float) -> list[Solids]:
        """What a body of this height hits."""
        return [group.layer(height)[1] for group in self._groups if group.members]
