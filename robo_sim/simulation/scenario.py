"""A world as it is described, before it runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from robo_sim.core.frames import ONLY_ROBOT
from robo_sim.core.geometry import Waypoint
from robo_sim.core.parameters import RULES, Parameters, changed
from robo_sim.physics.models.model import Plan
from robo_sim.simulation.events import Event

MAX_ROBOTS, MAX_EVENTS = 200, 1000
SEED_SPACING = 10**9  # between robots, so that the runs of a study share no seed

# One world has one of each of these.
SHARED = (
    "map", "maze_cell", "floor", "publish_map", "physics_rate", "control_rate", "control_jitter",
    "publish_rate", "use_sim_time", "lockstep", "lockstep_timeout", "publish_clock",
    "real_time_factor", "exit_when_done", "namespaced_tf", "web_view", "web_port",
    "gazebo_services",
)  # fmt: skip


class Tracked(NamedTuple):
    """A topic whose poses must stay this near the truth."""

    topic: str
    tolerance: float = 0.2


class Expectation(NamedTuple):
    """What one robot must truly do. The fields are the keys of `expect`."""

    robot: str
    reach: Waypoint | None = None
    tolerance: float = 0.2
    within: float | None = None
    collisions: int | None = None  # at most
    clearance: float | None = None  # at least
    track: Tracked | None = None


@dataclass(frozen=True)
class Scenario:
    """Every run has one. Without a file it is one robot, to which nothing happens."""

    robots: Mapping[str, Parameters]
    obstacles: Mapping[str, Plan] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    expectations: tuple[Expectation, ...] = ()
    places: Mapping[str, str] = field(default_factory=dict)  # of the robots, in the file
    files: tuple[Path, ...] = ()  # that it was read from

    @classmethod
    def of(cls, parameters: Parameters) -> "Scenario":
        """One robot alone."""
        return cls({ONLY_ROBOT: parameters})

    @property
    def parameters(self) -> Parameters:
        """The first robot's, which also hold the SHARED ones."""
        return next(iter(self.robots.values()))

    @property
    def is_judged(self) -> bool:
        """Whether a run ends with a verdict: with a scenario file, or in a maze with a goal."""
        return bool(self.files or self.expectations)

    def namespace_of(self, robot: str) -> str:
        """A robot that is alone has none."""
        return robot if len(self.robots) > 1 else ""

    def with_values(self, values: Mapping[str, Any]) -> "Scenario":
        """All robots get these parameters; of a seed, each its own."""
        others = dict(values)
        scenario = self.with_seed(others.pop("seed", self.parameters.seed))
        robots = {name: changed(own, others) for name, own in scenario.robots.items()}
        return replace(self, robots=robots)

    def with_seed(self, seed: int) -> "Scenario":
        """The first robot gets this seed, and the others' seeds move along with it."""
        shift = RULES["seed"].check("seed", seed) - self.parameters.seed
        robots = {
            name: replace(parameters, seed=later_seed(parameters.seed, shift))
            for name, parameters in self.robots.items()
        }
        return replace(self, robots=robots)


def later_seed(seed: int, shift: int) -> int:
    """It wraps round at the end of the seeds' range."""
    return (seed + shift) % (int(RULES["seed"].high) + 1)
