"""The obstacles and Gazebo models of a running simulation, by name."""

import itertools
from collections.abc import Iterable, Mapping

from robo_sim.core.errors import InputError
from robo_sim.physics.body import Body
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.movers import Mover, is_moving
from robo_sim.physics.surroundings import StaticObstacle, Surroundings


class ObstacleSet(dict[str, Mover | StaticObstacle]):
    """All that is solid beside walls and robots. Call `invalidate_caches` after any change."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings

    def __missing__(self, name: str) -> Mover:
        raise InputError(f"there is no obstacle {name}")

    def place(self, specs: Mapping[str, ObstacleSpec], robots: Iterable[Body] = ()) -> None:
        """Add or replace these obstacles. Raise InputError if one would be on one of the robots."""
        clock = self._surroundings.clock
        new = {
            name: Mover(name, spec, clock) if is_moving(spec) else StaticObstacle(name, spec)
            for name, spec in specs.items()
        }
        for (name, obstacle), body in itertools.product(new.items(), robots):
            tree = obstacle if isinstance(obstacle, Mover) else obstacle.tree(body.height)
            if body.bumper.blocker_at(body.pose, tree):
                x, y, _ = obstacle.pose
                raise InputError(f"at x {x:g}, y {y:g} {name} would be on {body.name}")
        self.update(new)

    def invalidate_caches(self, bodies: list[Body], scan_height: float) -> None:
        """Rebuild `movers`, `static` and `specs`, and the trees for collisions and scans."""
        self.movers = [item for item in self.values() if isinstance(item, Mover)]
        static = [item for item in self.values() if isinstance(item, StaticObstacle)]
        self._surroundings.set_members(static, self.movers, bodies)
        # Snapshots share these two, so a change makes new ones.
        self.static = {item.name: item.posed_shape(scan_height) for item in static}
        self.specs = {name: obstacle.spec for name, obstacle in self.items()}
        for mover in self.movers:
            mover.invalidate_cache(self._surroundings)
