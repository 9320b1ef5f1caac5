"""What a robot drives among."""

from robo_sim.core.schedule import Clock
from robo_sim.physics.models.standing import Models
from robo_sim.physics.solids import Solids
from robo_sim.physics.walls import Scene


class Surroundings:
    """The World fills it and moves it on. Robots only look at it."""

    def __init__(self, scene: Scene, clock: Clock) -> None:
        self.clock = clock
        self.obstacles, self.bodies = Solids(clock), Solids(clock)
        self.models = Models(clock)
        self.lay_out(scene)

    def lay_out(self, scene: Scene) -> None:
        """Take its walls and its floor."""
        self.walls, self.floor = scene.walls, scene.floor

    def seen(self, height: float) -> list[Solids]:
        """The groups in which a lidar at this height can see something."""
        return self._groups(self.models.seen(height))

    def solid(self, height: float) -> list[Solids]:
        """The groups in which a body of this height can meet something other than itself."""
        return self._groups(self.models.solid(height))

    def _groups(self, parts: list[Solids]) -> list[Solids]:
        groups = [group for group in (*parts, self.obstacles) if group.members]
        return [*groups, self.bodies] if len(self.bodies.members) > 1 else groups
