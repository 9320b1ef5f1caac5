"""The obstacles and Gazebo models of a running simulation, by name."""

import heapq
import itertools
import math
from collections.abc import Iterable, Mapping

from robo_sim.core.errors import InputError
from robo_sim.physics.body import Body
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.obstacles import Obstacle
from robo_sim.physics.shapes import Shape
from robo_sim.physics.surroundings import StaticModel, Surroundings


class ObstacleSet(dict[str, Obstacle | StaticModel]):
    """All that is solid beside walls and robots. Call `invalidate_caches` after any change."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings

    def __missing__(self, name: str) -> Obstacle:
        raise InputError(f"there is no obstacle {name}")

    def place(self, specs: Mapping[str, ObstacleSpec], robots: Iterable[Body] = ()) -> None:
        """Add or replace these obstacles. Raise InputError if one would be on one of the robots."""
        new = {
            name: Obstacle(name, spec, self._surroundings)
            if isinstance(spec.shape, Shape)
            else StaticModel(name, spec)
            for name, spec in specs.items()
        }
        for (name, obstacle), body in itertools.product(new.items(), robots):
            if body.bumper.overlaps_any(obstacle.collidable_solids(body.height)):
                x, y, _ = obstacle.pose
                raise InputError(f"at x {x:g}, y {y:g} {name} would be on {body.name}")
        self.update(new)

    def invalidate_caches(self, scan_height: float) -> None:
        """Rebuild `movers`, `static` and `specs`, and the collision and ray-casting sets."""
        surroundings, steps = self._surroundings, self._surroundings.clock.steps
        surroundings.obstacles.set_members(
            flat := [o for o in self.values() if isinstance(o, Obstacle)]
        )
        surroundings.set_models(o for o in self.values() if isinstance(o, StaticModel))
        self.movers = [obstacle for obstacle in flat if obstacle.max_step]
        # Snapshots share these two, so a change makes new ones.
        self.static = {o.name: o.posed_shape(scan_height) for o in self.values() if not o.max_step}
        self.specs = {name: obstacle.spec for name, obstacle in self.items()}
        # Until this physics step no mover can meet a robot, so none needs stepping.
        self.movers_free_until = steps if self.movers else math.inf
        self._queue = [(steps, number) for number in range(len(self.movers))]
        for mover in self.movers:
            mover.invalidate_cache()

    def step_movers(self) -> None:
        """Step the movers that may be near a robot. The others' poses follow from the time."""
        queue = self._queue
        while queue[0][0] < self._surroundings.clock.steps:
            mover = self.movers[number := queue[0][1]]
            mover.step_avoiding_robots()
            heapq.heapreplace(queue, (mover.free_until, number))
        self.movers_free_until = queue[0][0]
