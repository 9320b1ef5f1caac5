"""Everything that a robot can hit or see."""

from robo_sim.core.schedule import Clock
from robo_sim.physics.models.standing import Models
from robo_sim.physics.solids import Solids
from robo_sim.physics.walls import Scene


class Surroundings:
    """The walls, floor, models, obstacles and robot bodies. Robots only read it."""

    def __init__(self, scene: Scene, clock: Clock) -> None:
        self.clock = clock
        self.obstacles, self.bodies = Solids(clock), Solids(clock)
        self.models = Models(clock)
        self.lay_out(scene)

    def lay_out(self, scene: Scene) -> None:
        """Use this scene's walls and floor."""
        self.walls, self.floor = scene.walls, scene.floor

    def seen(self, height: float) -> list[Solids]:
        """Return the groups of solids that a lidar at this height can see."""
        return self._groups(self.models.seen(height))

    def solid(self, height: float) -> list[Solids]:
        """Return the groups of solids that a body of this height can hit."""
        return self._groups(self.models.solid(height))

    def _groups(self, parts: list[Solids]) -> list[Solids]:
        """Return the non-empty groups, with the bodies only if there are several robots."""
        groups = [group for group in (*parts, self.obstacles) if group.members]
        return [*groups, self.bodies] if len(self.bodies.members) > 1 else groups
