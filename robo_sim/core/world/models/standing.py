"""The models that stand in a world, taken apart into flat solids for each lidar's height."""

from collections.abc import Iterable
from typing import NamedTuple

from robo_sim.core.geometry import Pose
from robo_sim.core.timing.schedule import Clock
from robo_sim.core.world.models.model import Model
from robo_sim.core.world.plan import Plan
from robo_sim.core.world.shapes import Placed, Shape
from robo_sim.core.world.solids import Solids


class Part:
    """One shape of a model, as a solid whose origin is the shape's own middle."""

    fastest = 0.0

    def __init__(self, name: str, placed: Shape) -> None:
        self.name, self.placed = name, placed
        self.origin = sum(placed.corners) / len(placed.corners)
        self.pose = Pose(self.origin.real, self.origin.imag)
        self.shape = Shape(tuple([at - self.origin for at in placed.corners]), placed.radius)


class StandingModel:
    """To move it, a new one is put down."""

    fastest = 0.0

    def __init__(self, name: str, plan: Plan) -> None:
        assert isinstance(plan.shape, Model)
        self.name, self.plan, self.pose, self._model = name, plan, plan.pose, plan.shape
        self._parts: dict[Shape, Part] = {}

    def shown(self, height: float) -> Placed:
        """For a snapshot."""
        return Placed(self._model.cut(height), self.pose)

    def seen(self, height: float) -> list[Part]:
        """What a lidar at this height sees of it."""
        return list(map(self._part, self._model.cut(height).seen))

    def solid(self, height: float) -> list[Part]:
        """What a body of this height hits."""
        return list(map(self._part, self._model.cut(height).solid))

    def _part(self, shape: Shape) -> Part:
        if shape not in self._parts:
            self._parts[shape] = Part(self.name, shape.at(self.pose))
        return self._parts[shape]


class Layer(NamedTuple):
    """All the models' parts, for the robots of one height."""

    seen: Solids
    solid: Solids


class Models:
    """A layer is worked out when a robot first needs it, and kept until a model changes."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.members: list[StandingModel] = []
        self._layers: dict[float, Layer] = {}

    def arrange(self, members: Iterable[StandingModel]) -> None:
        """Take these as the members."""
        if (members := list(members)) != self.members:
            self.members, self._layers = members, {}

    def layer(self, height: float) -> Layer:
        """For the robots whose lidar is at this height."""
        if height not in self._layers:
            seen = [part for model in self.members for part in model.seen(height)]
            solid = [part for model in self.members for part in model.solid(height)]
            self._layers[height] = Layer(Solids(self._clock, seen), Solids(self._clock, solid))
        return self._layers[height]
