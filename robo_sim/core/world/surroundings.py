"""What a robot drives among."""

from robo_sim.core.timing.schedule import Clock
from robo_sim.core.world.solids import Solids
from robo_sim.core.world.wall_rays import Beams, WallRays
from robo_sim.core.world.walls import Scene


class Surroundings:
    """The World fills it and moves it on. Robots only look at it."""

    def __init__(self, scene: Scene, clock: Clock) -> None:
        self.walls, self.floor = scene
        self.clock = clock
        self.obstacles, self.bodies = Solids(clock), Solids(clock)
        self._wall_rays: dict[Beams, WallRays] = {}

    @property
    def solids(self) -> list[Solids]:
        """The groups in which a robot can meet something other than itself."""
        groups = [self.obstacles] if self.obstacles.members else []
        return [*groups, self.bodies] if len(self.bodies.members) > 1 else groups

    def wall_rays(self, beams: Beams) -> WallRays | None:
        """Lidars with the same beams share one, and so what it remembers of the map."""
        if self.walls and beams not in self._wall_rays:
            self._wall_rays[beams] = WallRays(self.walls, beams)
        return self._wall_rays.get(beams)
