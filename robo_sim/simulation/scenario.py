"""The frozen description of a run: robots, maps, obstacles, events, and what is expected."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.core.frames import DEFAULT_ROBOT_NAME
from robo_sim.core.geometry import Waypoint
from robo_sim.core.parameters import RULES, Parameters, Values, override_parameters
from robo_sim.files.parameter_stack import shift_seed
from robo_sim.physics.grid import Grid
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.occupancy import MARGIN, rasterize_scene
from robo_sim.physics.shapes import to_points
from robo_sim.physics.surroundings import EMPTY_PLANE, Scene
from robo_sim.simulation.events import Event


class TrackedTopic(NamedTuple):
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
    track: TrackedTopic | None = None


@dataclass(frozen=True)
class Scenario:
    """All that a Simulation starts from. Without a file it is one robot, and has no events."""

    robots: Mapping[str, Parameters]
    obstacles: Mapping[str, ObstacleSpec] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    expectations: tuple[Expectation, ...] = ()
    scene: Scene = EMPTY_PLANE
    warnings: tuple[str, ...] = ()  # about the scene's files
    missing_models: str = ""  # why the scene can't be judged, if so
    driver: str = ""  # who drives the first robot under `check`: node or robo_sim
    interventions: tuple[str, ...] = ()  # changes from outside that a reset keeps
    files: tuple[Path, ...] = ()  # that it was read from
    start_locations: Mapping[str, str] = field(default_factory=dict)  # each initial_pose's line

    @classmethod
    def of(cls, parameters: Parameters) -> "Scenario":
        """Make the scenario of one robot on an empty plane."""
        return cls({DEFAULT_ROBOT_NAME: parameters})

    @property
    def parameters(self) -> Parameters:
        """The first robot's parameters, which include those that all robots share."""
        return next(iter(self.robots.values()))

    @property
    def is_judged(self) -> bool:
        """Whether a run ends with a verdict: with a scenario file, or in a maze with a goal."""
        return bool(self.files or self.expectations)

    def expected_of(self, robot: str) -> list[Expectation]:
        return [item for item in self.expectations if item.robot == robot]

    def require_judgeable(self, *, has_ros: bool) -> None:
        """Raise InputError if models are missing, or if `track` would have no topic to read."""
        if self.missing_models:
            raise InputError(self.missing_models)
        if not has_ros and any(item.track for item in self.expectations):
            raise InputError(
                f"{self.files[0]}: track scores a node's topic, and this run has no nodes: use "
                "'robo_sim check' with a node, or take track out"
            )

    def namespace_of(self, robot: str) -> str:
        """Return the robot's ROS namespace, which is empty if it is the only robot."""
        return robot if len(self.robots) > 1 else ""

    def with_values(self, values: Values) -> "Scenario":
        """Return a copy in which all robots have these parameters, but each a seed of its own."""
        others = dict(values)
        scenario = self.with_seed(others.pop("seed", self.parameters.seed))
        robots = {
            name: override_parameters(robot, others) for name, robot in scenario.robots.items()
        }
        return replace(self, robots=robots)

    def with_seed(self, seed: int) -> "Scenario":
        """Return a copy in which the first robot has this seed, and the others' shift alike."""
        shift = RULES["seed"].check("seed", seed) - self.parameters.seed
        robots = {
            name: override_parameters(parameters, {"seed": shift_seed(parameters.seed, shift)})
            for name, parameters in self.robots.items()
        }
        return replace(self, robots=robots)


def occupancy_grid(scene: Scene, scenario: Scenario, margin: float = MARGIN) -> Grid:
    """Return the occupancy grid of a scenario's start, large enough for its routes and goals."""
    robots = scenario.robots.values()
    points = [p for robot in robots for p in to_points((*robot.initial_pose[:2], *robot.waypoints))]
    points += [complex(*item.reach[:2]) for item in scenario.expectations if item.reach]
    height = max(robot.scan_height for robot in robots)
    return rasterize_scene(scene, scenario.obstacles, height, points, margin)
