"""Robots and obstacles as the services see them, and the changes that those make to them."""

import cmath
import enum
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, Twist, Waypoint
from robo_sim.core.kinematics import true_track
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import wheel_motion
from robo_sim.files.parameter_stack import MAX_ROBOTS
from robo_sim.physics import volumes
from robo_sim.physics.models import Model, ObstacleSpec, pose_to_transform, split_transform
from robo_sim.physics.motors import top_speed
from robo_sim.physics.movers import Mover
from robo_sim.physics.robot import SimulatedRobot
from robo_sim.physics.shapes import Shape, robot_shape
from robo_sim.physics.surroundings import Scene
from robo_sim.physics.volumes import box_corners, transform_points
from robo_sim.simulation.events import Add, Event, Move, Remove
from robo_sim.simulation.onboard import Onboard
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.simulation import Simulation

_EPSILON = 1e-9  # m; bounds that touch still overlap after rounding

MAX_TILT = 0.1  # rad; a pose copied from a 3D simulator leans a little
_UNMOVED = 1e-3  # m and rad; as when a localiser is told the pose that the robot has
_SPEED_TOLERANCE = 1e-3  # m/s and rad/s; a velocity that was typed is rounded
_FLAT_HEIGHT = 0.3  # m; the bounds of a scenario's shape, which every lidar sees
_SEARCH_STEP, _SEARCH_RINGS = 0.25, 20  # m between the poses that are tried for a blocked start


class EntityKind(enum.Enum):
    """An entity's category. Each value is the description that the services give."""

    ROBOT = "robot"
    MOVING_OBSTACLE = "obstacle that follows a path"
    STATIC_OBSTACLE = "obstacle that stands"


class Entity(NamedTuple):
    """A robot or an obstacle at one instant. `frame` is its 4 x 4 transform in the world."""

    name: str
    kind: EntityKind
    frame: Floats
    shape: Shape | Model
    height: float  # of a 2D shape, which has none of its own
    velocity: complex = 0j  # along the world's x and y
    turn_rate: float = 0.0

    @property
    def bounds(self) -> Floats | None:
        """The bounding box in the entity's own frame, or None if it has no volume."""
        if isinstance(self.shape, Model):
            return self.shape.bounds
        return volumes.Prism(self.shape, 0.0, self.height).bounds

    def overlaps_sphere(self, center: Floats, radius: float) -> bool:
        """Whether the entity's bounding box overlaps a sphere."""
        local = (center - self.frame[:3, 3]) @ self.frame[:3, :3]
        return math.dist(local, np.clip(local, *self._bounds_or_origin())) <= radius + _EPSILON

    def overlaps_box(self, corners: Floats) -> bool:
        """Whether its bounding box overlaps the world-aligned box between two opposite corners."""
        entity_corners = transform_points(box_corners(self._bounds_or_origin()), self.frame)
        world_axes, local_axes = np.eye(3), self.frame[:3, :3].T
        crossed = np.cross(world_axes[:, None], local_axes).reshape(-1, 3)
        # The separating axis test: disjoint boxes have disjoint projections on one of these axes.
        axes = np.vstack((world_axes, local_axes, crossed)).T
        one, other = entity_corners @ axes, box_corners(corners) @ axes
        gaps = np.maximum(one.min(axis=0) - other.max(axis=0), other.min(axis=0) - one.max(axis=0))
        return bool(gaps.max() <= _EPSILON)

    def _bounds_or_origin(self) -> Floats:
        """The bounding box, or the origin for an entity without volume."""
        return np.zeros((2, 3)) if (bounds := self.bounds) is None else bounds


def robot_bounds(parameters: Parameters) -> Floats:
    """The bounding box of a robot's body up to its lidar, in its base frame."""
    return volumes.Prism(robot_shape(parameters), 0.0, parameters.scan_height).bounds


def quaternion_from_matrix(transform: Floats) -> tuple[float, float, float, float]:
    """The x, y, z and w of a transform's rotation. Importing SciPy would stall the simulator."""
    rotation = transform[:3, :3]
    trace, skew = np.trace(rotation), rotation - rotation.T
    # Row i is the quaternion times 4 q[i], so the row with the largest q[i] is the most accurate.
    products = np.empty((4, 4))
    products[:3, :3] = rotation + rotation.T + (1.0 - trace) * np.eye(3)
    products[3] = products[:, 3] = (skew[2, 1], skew[0, 2], skew[1, 0], 1.0 + trace)
    row = products[products.diagonal().argmax()]
    x, y, z, w = (row / math.copysign(float(np.linalg.norm(row)), row[3])).tolist()
    return x, y, z, w


class TiltError(InputError):
    """A robot or a flat shape was asked to lean."""


class Editor:
    """Reads and changes a simulation's entities. A call that raises InputError changes nothing."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        # A twist that was set is reported until the robot steps or jumps; the key says when it was.
        self._set_twists: dict[str, tuple[tuple[int, int], Twist]] = {}
        robots = simulation.scenario.robots
        self._requested_starts = {name: robot.initial_pose for name, robot in robots.items()}

    def entity(self, name: str) -> Entity:
        """Describe a robot or an obstacle as it is now."""
        simulation = self._simulation
        frame = pose_to_transform(simulation.pose_of(name))
        if robot := simulation.robots.get(name):
            body = robot.body
            key, twist = self._set_twists.get(name, (None, Twist()))
            speed, turn_rate = twist if key == self._motion_key(name) else body.twist
            velocity = cmath.rect(speed, body.yaw)
            return Entity(
                name, EntityKind.ROBOT, frame, body.shape, body.height, velocity, turn_rate
            )
        obstacle = simulation.obstacles[name]
        shape = obstacle.spec.shape
        if isinstance(obstacle, Mover):
            return Entity(
                name, EntityKind.MOVING_OBSTACLE, frame, shape, _FLAT_HEIGHT, obstacle.velocity
            )
        frame = frame @ shape.lift if isinstance(shape, Model) else frame
        return Entity(name, EntityKind.STATIC_OBSTACLE, frame, shape, _FLAT_HEIGHT)

    def spawn_obstacle(self, name: str, spec: ObstacleSpec) -> None:
        """Add an obstacle that a reset keeps."""
        self._simulation.apply_event(Event(Add({name: spec})))
        self._simulation.spawned_obstacles[name] = spec

    def spawn_robot(self, name: str, parameters: Parameters) -> None:
        """Add a robot at its initial_pose. Refuse a taken name, an overlap, or too many robots."""
        simulation = self._simulation
        if name in simulation:
            raise InputError(f"{name} is there already")
        if len(simulation.robots) >= MAX_ROBOTS:
            raise InputError(f"there would be more than the limit of {MAX_ROBOTS} robots")
        robot = simulation.robots[name] = SimulatedRobot(name, parameters, simulation.surroundings)
        simulation.onboard[name] = Onboard(robot, with_covariance=False)
        simulation.spawned_robots[name] = parameters
        simulation.invalidate_caches()
        if overlap := simulation.describe_overlap(name):
            self._remove_robot(name)
            raise InputError(overlap)
        simulation.log(f"{name} added")

    def delete(self, name: str) -> None:
        """Remove an obstacle, or a robot that was spawned."""
        simulation = self._simulation
        if name in simulation.scenario.robots:
            raise InputError(f"{name} can't be deleted, since the simulator was started with it")
        if name in simulation.spawned_robots:
            self._remove_robot(name)
            simulation.log(f"{name} removed")
        else:
            simulation.apply_event(Event(Remove(name)))
            self.note_intervention(name, "deleted")
            simulation.spawned_obstacles.pop(name, None)

    def delete_spawned(self) -> None:
        simulation = self._simulation
        for name in list(simulation.spawned_robots):
            self._remove_robot(name)
        for name in simulation.spawned_obstacles:
            simulation.obstacles.pop(name, None)  # an event may have removed it
        simulation.spawned_obstacles.clear()
        simulation.invalidate_caches()

    def remove_from_scenario(self, name: str) -> None:
        """See that no reset brings this obstacle back."""
        scenario = self._simulation.scenario
        models, obstacles = (
            {other: spec for other, spec in specs.items() if other != name}
            for specs in (scenario.scene.models, scenario.obstacles)
        )
        scene = scenario.scene._replace(models=models)
        self._simulation.scenario = replace(scenario, scene=scene, obstacles=obstacles)
        if name in scenario.obstacles or name in scenario.scene.models:
            self._keep_interventions()

    def set_initial_pose(self, name: str, pose: Pose) -> None:
        """Let one of the scenario's robots start here from the next reset on."""
        scenario, self._requested_starts[name] = self._simulation.scenario, tuple(pose)
        robot = replace(scenario.robots[name], initial_pose=tuple(pose))
        self._simulation.scenario = replace(scenario, robots={**scenario.robots, name: robot})
        self._keep_interventions()

    def set_state(self, name: str, frame: Floats | None, velocity: Floats | None = None) -> None:
        """Set a 4 x 4 pose, a velocity (a linear and an angular row, in the world) or both.

        A robot that gets only a pose is at rest there. A mover stops for good, unless it is
        given a state that it has on its path.
        """
        entity, twist = self.entity(name), None
        if velocity is not None:
            twist = self._feasible_twist(entity, entity.frame if frame is None else frame, velocity)
        if frame is not None and not self._resume_path(entity, frame, velocity):
            self._set_pose(entity, frame)
        if twist:
            motors = self._simulation.robots[name].motors
            motors.left_speed, motors.right_speed = self._wheel_speeds(name, twist)
            self._set_twists[name] = (self._motion_key(name), twist)
        is_moved = not np.allclose(self.entity(name).frame, entity.frame, rtol=0.0, atol=_UNMOVED)
        # A robot that is put where it is loses its speed, and a mover its path.
        is_changed = abs(self.entity(name).velocity - entity.velocity) > _SPEED_TOLERANCE
        if is_moved or is_changed:
            self.note_intervention(name, "moved")

    def note_intervention(self, name: str, action: str) -> None:
        """Fail the run for a change from outside to a judged robot; with `expect`, for any."""
        simulation, scenario = self._simulation, self._simulation.scenario
        is_spawned = name in simulation.spawned_robots or name in simulation.spawned_obstacles
        is_judged = scenario.is_judged if name in scenario.robots else scenario.expectations
        if is_judged and not is_spawned and not simulation.recording.interventions:
            time = simulation.clock.time
            text = f"{name} was {action} from outside the scenario at {time:g} s"
            simulation.recording.interventions.append((time, text))

    def check_reset(self) -> None:
        """Raise InputError if a reset would put a robot inside something that was spawned."""
        simulation = self._simulation
        if simulation.spawned_robots or simulation.spawned_obstacles:
            scene = Scene(simulation.scenario.scene.walls)
            start = Scenario(
                simulation.initial_robots(), simulation.initial_obstacles(), scene=scene
            )
            trial = Simulation(start, allow_overlap=True)
            for overlap in filter(None, map(trial.describe_overlap, trial.robots)):
                raise InputError(f"after a reset, {overlap}")

    def load_scene(self, scene: Scene, map_name: str) -> list[str]:
        """Reset into another scene, with only the scenario's robots. Warn of starts that moved."""
        simulation = self._simulation
        if taken := [name for name in simulation.scenario.robots if name in scene.models]:
            raise InputError(f"{taken[0]} is the name of a model there, and of a robot here")
        robots = {
            name: replace(
                robot, map=map_name, scenario_file="", initial_pose=self._requested_starts[name]
            )
            for name, robot in simulation.scenario.robots.items()
        }
        trial, warnings = Simulation(Scenario(robots, scene=scene), allow_overlap=True), []
        for name in robots:
            if overlap := trial.describe_overlap(name):
                free = _move_to_free_pose(trial, name)
                robots[name] = replace(robots[name], initial_pose=tuple(free))
                warnings.append(f"{overlap}, so it starts at x {free.x:g}, y {free.y:g}")
        self.delete_spawned()
        simulation.scenario = Scenario(robots, scene=scene)
        simulation.reset()
        return warnings

    def _keep_interventions(self) -> None:
        """Let the change that has failed this run fail those after a reset too."""
        texts = tuple(text for _, text in self._simulation.recording.interventions)
        self._simulation.scenario = replace(self._simulation.scenario, interventions=texts)

    def _motion_key(self, robot: str) -> tuple[int, int]:
        """Return the physics step, and how often the robot has been teleported."""
        return self._simulation.clock.steps, self._simulation.robots[robot].teleports

    def _remove_robot(self, name: str) -> None:
        simulation = self._simulation
        del simulation.robots[name], simulation.onboard[name], simulation.spawned_robots[name]
        self._set_twists.pop(name, None)
        simulation.invalidate_caches()

    def _set_pose(self, entity: Entity, frame: Floats) -> None:
        """Teleport an entity. Only a Gazebo model may be tilted or lifted."""
        if isinstance(entity.shape, Model):
            pose, lift = split_transform(frame)
            self._simulation.place_obstacles(
                {entity.name: ObstacleSpec(entity.shape.with_lift(lift), pose)}
            )
            self._simulation.log(f"{entity.name} moved")
        else:
            self._simulation.apply_event(Event(Move(entity.name, Waypoint(*upright_pose(frame)))))

    def _resume_path(self, entity: Entity, frame: Floats, velocity: Floats | None) -> bool:
        """If a mover has this state on its path, let it go on from there, and return True."""
        if entity.kind is not EntityKind.MOVING_OBSTACLE or velocity is None:
            return False
        mover = self._simulation.obstacles[entity.name]
        assert isinstance(mover, Mover)
        is_unturned = np.allclose(frame[:, :3], entity.frame[:, :3])
        resumes = is_unturned and mover.resume_at(complex(*frame[:2, 3]), complex(*velocity[0, :2]))
        self._simulation.invalidate_caches()
        return resumes

    def _feasible_twist(self, entity: Entity, frame: Floats, velocity: Floats) -> Twist | None:
        """Convert a velocity to a robot's twist, and refuse one that the entity can't have."""
        name = entity.name
        if entity.kind is not EntityKind.ROBOT:
            path_speed = self._simulation.obstacles[name].spec.speed
            if np.linalg.norm(velocity) > path_speed + _SPEED_TOLERANCE:
                beyond = f" beyond its path's {path_speed:g} m/s" * bool(path_speed)
                raise InputError(f"{name} is no robot, so it can't be given a velocity{beyond}")
            return None
        linear, angular = (velocity @ pose_to_transform(upright_pose(frame))[:3, :3]).tolist()
        if not np.abs([*linear[1:], *angular[:2]]).max() <= _SPEED_TOLERANCE:
            raise InputError(f"{name} can only move along its heading, and turn about z")
        twist = Twist(linear[0], angular[2])
        limit = top_speed(self._simulation.robots[name].parameters)
        if not max(map(abs, self._wheel_speeds(name, twist))) <= limit + _SPEED_TOLERANCE:
            raise InputError(f"the wheels of {name} roll at no more than {limit:g} m/s")
        return twist

    def _wheel_speeds(self, name: str, twist: Twist) -> tuple[float, float]:
        """Return the left and right motor speeds that give the true robot this twist."""
        parameters = self._simulation.robots[name].parameters
        left, right = wheel_motion(*twist, true_track(parameters))
        return left / parameters.left_wheel_scale, right / parameters.right_wheel_scale


def upright_pose(frame: Floats) -> Pose:
    """Project a 4 x 4 pose onto the floor, for a robot or a flat shape. Refuse one that leans."""
    if frame[2, 2] < math.cos(MAX_TILT):
        raise TiltError(f"robots and a scenario's shapes can't lean, but by {MAX_TILT:g} rad")
    return split_transform(frame)[0]


def _move_to_free_pose(simulation: Simulation, name: str) -> Pose:
    """Teleport the robot to the nearest pose that has some room round it, and return that."""
    body = simulation.robots[name].body
    margins = [0.5 * _SEARCH_STEP * direction for direction in (0, 1, 1j, -1, -1j)]
    for point in _points_on_rings(complex(body.x, body.y)):
        poses = [Pose(at.real, at.imag, body.yaw) for at in (point + step for step in margins)]
        if not any(simulation.describe_overlap(name, pose) for pose in poses):
            simulation.apply_event(Event(Move(name, Waypoint(*poses[0]))))
            return poses[0]
    radius = _SEARCH_STEP * _SEARCH_RINGS
    raise InputError(f"there is no room for {name} within {radius:g} m of its initial_pose")


def _points_on_rings(center: complex) -> Iterator[complex]:
    """Yield points on ever wider rings round the center, rounded to centimeters."""
    for ring in range(1, _SEARCH_RINGS + 1):
        for index in range(8 * ring):
            point = center + cmath.rect(ring * _SEARCH_STEP, math.tau * index / (8 * ring))
            yield complex(round(point.real, 2), round(point.imag, 2))
