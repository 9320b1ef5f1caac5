"""Everything that a robot can hit or see."""

from collections.abc import Mapping
from typing import NamedTuple

from robo_sim.core.timing import SimClock
from robo_sim.physics.grid import Grid, Walls
from robo_sim.physics.models.model import ObstacleSpec, StaticModels
from robo_sim.physics.solids import Solids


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
        self.models = StaticModels(clock)
        self.set_scene(scene)

    def set_scene(self, scene: Scene) -> None:
        self.walls, self.floor = scene.walls, scene.floor

    def visible_solids(self, height: float) -> list[Solids]:
        """Return the groups of solids that a lidar at this height can see."""
        return self._groups(self.models.seen(height))

    def collidable_solids(self, height: float) -> list[Solids]:
        """Return the groups of solids that a body of this height can hit."""
        return self._groups(self.models.solid(height))

    def _groups(self, parts: list[Solids]) -> list[Solids]:
        """Return the non-empty groups, with the bodies only if there are several robots."""
        groups = [group for group in (*parts, self.obstacles) if group.members]
        return [*groups, self.bodies] if len(self.bodies.members) > 1 else groups
