"""A world that other programs change while it runs: things are spawned, and scenes loaded."""

import cmath
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, Twist, Waypoint
from robo_sim.core.kinematics import true_track, wheel_motion
from robo_sim.core.parameters import Parameters
from robo_sim.physics.models.model import Model, Plan, planar, split_frame
from robo_sim.physics.motors import top_speed
from robo_sim.physics.obstacles import Obstacle
from robo_sim.physics.robot import TrueRobot
from robo_sim.physics.shapes import Placed
from robo_sim.physics.walls import EMPTY_PLANE, Scene
from robo_sim.simulation.entities import Entity, Kind, with_lift
from robo_sim.simulation.events import Add, Event, Happening, Move, Remove
from robo_sim.simulation.scenario import MAX_ROBOTS, Scenario
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.snapshot import RobotState, Snapshot

MAX_TILT = 0.1  # rad; a pose copied from a 3D simulator leans a little
_SLACK = 1e-3  # m/s and rad/s; a velocity that was typed is rounded
_FLAT_HEIGHT = 0.3  # m; the bounds of a scenario's shape, which every lidar sees
_SEARCH_STEP, _SEARCH_RINGS = 0.25, 20  # m between the places that are tried for a blocked start


class TiltError(InputError):
    """What lives in the plane was asked to lean."""


class ChangingWorld(Simulation):
    """A call that raises InputError has changed nothing. `reset` keeps what was spawned."""

    def __init__(self, scenario: Scenario, scene: Scene = EMPTY_PLANE) -> None:
        self.spawned_robots: dict[str, Parameters] = {}
        self._spawned_plans: dict[str, Plan] = {}
        self._given_twists: dict[str, tuple[int, Twist]] = {}  # with the step of each
        self._wanted_starts = {name: own.initial_pose for name, own in scenario.robots.items()}
        super().__init__(scenario, scene)

    @property
    def names(self) -> list[str]:
        """Those of all entities, the robots first."""
        return [*self.robots, *self._obstacles]

    def __contains__(self, name: str) -> bool:
        return name in self.robots or name in self._obstacles

    def entity(self, name: str) -> Entity:
        """As it is now."""
        frame = planar(self.pose_of(name))
        if robot := self.robots.get(name):
            body = robot.body
            step, given = self._given_twists.get(name, (-1, Twist()))
            speed, turn_rate = given if step == self.clock.steps else body.twist
            velocity = cmath.rect(speed, body.yaw)
            return Entity(name, Kind.ROBOT, frame, body.shape, body.height, velocity, turn_rate)
        obstacle, shape = self._obstacle(name), self.plan_of(name).shape
        if isinstance(obstacle, Obstacle) and obstacle.fastest:
            return Entity(name, Kind.MOVER, frame, shape, _FLAT_HEIGHT, obstacle.velocity)
        frame = frame @ shape.lift if isinstance(shape, Model) else frame
        return Entity(name, Kind.STANDING, frame, shape, _FLAT_HEIGHT)

    def snapshot(self, robots: Mapping[str, RobotState]) -> Snapshot:
        """A spawned robot is among the movers, since films know only the scenario's robots."""
        snapshot = super().snapshot(robots)
        bodies = (self.robots[name].body for name in self.spawned_robots)
        guests = {body.name: Placed(body.shape, body.pose) for body in bodies}
        snapshot.moving = {**snapshot.moving, **guests}
        return snapshot

    def spawn_obstacle(self, name: str, plan: Plan) -> None:
        """It can't be put on a robot."""
        self.make_happen(Event(Add({name: plan}), ()))
        self._spawned_plans[name] = plan

    def spawn_robot(self, name: str, parameters: Parameters) -> None:
        """At its initial_pose."""
        if name in self:
            raise InputError(f"{name} is there already")
        if len(self.robots) >= MAX_ROBOTS:
            raise InputError(f"there would be more than the limit of {MAX_ROBOTS} robots")
        robot = self.robots[name] = TrueRobot(name, parameters, self.surroundings)
        self._rearrange()
        if thing := robot.body.bumper.in_the_way(robot.body.pose):
            error = InputError(self._inside(name, robot.body.pose, thing))
            del self.robots[name]
            self._rearrange()
            raise error
        self.spawned_robots[name] = parameters
        self.happenings.append(Happening(self.clock.time, f"{name} added"))

    def delete(self, name: str) -> None:
        """An obstacle, or a robot that was spawned."""
        if name in self.scenario.robots:
            raise InputError(f"{name} can't be deleted, since the simulator was started with it")
        if self.spawned_robots.pop(name, None):
            del self.robots[name]
            self._given_twists.pop(name, None)
            self._rearrange()
            self.happenings.append(Happening(self.clock.time, f"{name} removed"))
        else:
            self.make_happen(Event(Remove(name), ()))
            self._spawned_plans.pop(name, None)

    def forget(self, name: str) -> None:
        """No reset brings this obstacle back."""
        self.scene = self.scene._replace(models=_without(self.scene.models, name))
        self.scenario = replace(self.scenario, obstacles=_without(self.scenario.obstacles, name))

    def start_at(self, name: str, pose: Pose) -> None:
        """From the next reset on, this is the start of one of the scenario's robots."""
        self._wanted_starts[name] = tuple(pose)
        start = replace(self.scenario.robots[name], initial_pose=tuple(pose))
        self.scenario = replace(self.scenario, robots={**self.scenario.robots, name: start})

    def despawn(self) -> None:
        """Delete all that was spawned."""
        for name in self.spawned_robots:
            del self.robots[name]
        for name in self._spawned_plans:
            self._obstacles.pop(name, None)  # an event may have removed it
        self.spawned_robots, self._spawned_plans = {}, {}
        self._rearrange()

    def put(self, name: str, frame: Floats | None, velocity: Floats | None = None) -> None:
        """Give it a pose, a velocity or both. That is linear and angular, in the world's frame.

        A robot that gets only a pose is at rest there. A mover stands from then on, unless it is
        given a state that it has on its path.
        """
        entity = self.entity(name)
        twist = None
        if velocity is not None:
            twist = self._twist_for(entity, entity.frame if frame is None else frame, velocity)
        if frame is not None and not self._resumes_path(entity, frame, velocity):
            self._put_at(entity, frame)
            self._given_twists.pop(name, None)
        if twist:
            motors = self.robots[name].motors
            motors.left_speed, motors.right_speed = self._wheel_speeds(name, twist)
            self._given_twists[name] = (self.clock.steps, twist)

    def check_reset(self) -> None:
        """Raise InputError if something that was spawned would be in a robot's way after one."""
        if not (self.spawned_robots or self._spawned_plans):
            return
        scenario = Scenario(self.starting_robots(), self._starting_plans())
        for name, robot in _Trial(scenario, Scene(self.scene.walls)).robots.items():
            if thing := robot.body.bumper.in_the_way(robot.body.pose):
                raise InputError(f"after a reset, {self._inside(name, robot.body.pose, thing)}")

    def load(self, scene: Scene, map_name: str) -> list[str]:
        """Begin anew in another scene, with only the scenario's robots. Returns warnings."""
        if taken := [name for name in self.scenario.robots if name in scene.models]:
            raise InputError(f"{taken[0]} is the name of a model there, and of a robot here")
        robots = {
            name: replace(
                own, map=map_name, scenario_file="", initial_pose=self._wanted_starts[name]
            )
            for name, own in self.scenario.robots.items()
        }
        trial, warnings = _Trial(Scenario(robots), scene), []
        for name, robot in trial.robots.items():
            if thing := robot.body.bumper.in_the_way(start := robot.body.pose):
                free = trial.move_to_free_place(name)
                robots[name] = replace(robots[name], initial_pose=tuple(free))
                inside = self._inside(name, start, thing)
                warnings.append(f"{inside}, so it starts at x {free.x:g}, y {free.y:g}")
        self.despawn()
        self.scenario, self.scene = Scenario(robots), scene
        self.surroundings.lay_out(scene)
        self.reset()
        return warnings

    def starting_robots(self) -> Mapping[str, Parameters]:
        return {**self.scenario.robots, **self.spawned_robots}

    def _starting_plans(self) -> Mapping[str, Plan]:
        """What was spawned under the name of something deleted keeps that name."""
        plans = {**super()._starting_plans(), **self._spawned_plans}
        return {name: plan for name, plan in plans.items() if name not in self.spawned_robots}

    def _set_out(self) -> None:
        self._given_twists = {}
        super()._set_out()

    def _put_at(self, entity: Entity, frame: Floats) -> None:
        if isinstance(entity.shape, Model):
            pose, lift = split_frame(frame)
            self._put_down({entity.name: Plan(with_lift(entity.shape, lift), pose)})
            self.happenings.append(Happening(self.clock.time, f"{entity.name} moved"))
        else:
            self.make_happen(Event(Move(entity.name, Waypoint(*upright_pose(frame))), ()))

    def _resumes_path(self, entity: Entity, frame: Floats, velocity: Floats | None) -> bool:
        """Whether this is a state that a mover has on its path, which it then goes on from."""
        if entity.kind is not Kind.MOVER or velocity is None:
            return False
        mover, is_unturned = (
            self._obstacle(entity.name),
            np.allclose(frame[:, :3], entity.frame[:, :3]),
        )
        assert isinstance(mover, Obstacle)
        resumes = is_unturned and mover.resume_at(complex(*frame[:2, 3]), complex(*velocity[0, :2]))
        self._rearrange()
        return resumes

    def _twist_for(self, entity: Entity, frame: Floats, velocity: Floats) -> Twist | None:
        if entity.kind is not Kind.ROBOT:
            if np.linalg.norm(velocity) > (own := self.plan_of(entity.name).speed) + _SLACK:
                beyond = f" beyond its path's {own:g} m/s" * bool(own)
                raise InputError(
                    f"{entity.name} is no robot, so it can't be given a velocity{beyond}"
                )
            return None
        (speed, *others), (*rolling, turn_rate) = (
            velocity @ planar(upright_pose(frame))[:3, :3]
        ).tolist()
        if not np.abs([*others, *rolling]).max() <= _SLACK:
            raise InputError(f"{entity.name} can only move along its heading, and turn about z")
        twist = Twist(speed, turn_rate)
        most = top_speed(self.robots[entity.name].parameters)
        if not all(abs(wheel) <= most + _SLACK for wheel in self._wheel_speeds(entity.name, twist)):
            raise InputError(f"the wheels of {entity.name} roll at no more than {most:g} m/s")
        return twist

    def _wheel_speeds(self, name: str, twist: Twist) -> tuple[float, float]:
        own = self.robots[name].parameters
        left, right = wheel_motion(*twist, true_track(own))
        return left / own.left_wheel_scale, right / own.right_wheel_scale


class _Trial(Simulation):
    """A world whose robots may start inside things, to find out whether they do."""

    def _check_start(self, name: str, robot: TrueRobot) -> None:
        pass

    def move_to_free_place(self, name: str) -> Pose:
        """The nearest one that has some room round it."""
        body = self.robots[name].body
        room = [0.5 * _SEARCH_STEP * way for way in (0, 1, 1j, -1, -1j)]
        for point in _rings_round(body.origin):
            poses = [Pose(at.real, at.imag, body.yaw) for at in (point + way for way in room)]
            if not any(map(body.bumper.in_the_way, poses)):
                self._move(name, poses[0])
                return poses[0]
        reach = _SEARCH_STEP * _SEARCH_RINGS
        raise InputError(f"there is no room for {name} within {reach:g} m of its initial_pose")


def upright_pose(frame: Floats) -> Pose:
    """For a robot or a flat shape, which drops to the floor from any height."""
    if frame[2, 2] < math.cos(MAX_TILT):
        raise TiltError(f"robots and a scenario's shapes can't lean, but by {MAX_TILT:g} rad")
    return split_frame(frame)[0]


def _without(plans: Mapping[str, Plan], name: str) -> dict[str, Plan]:
    return {other: plan for other, plan in plans.items() if other != name}


def _rings_round(middle: complex) -> Iterator[complex]:
    for ring in range(1, _SEARCH_RINGS + 1):
        for index in range(8 * ring):
            point = middle + cmath.rect(ring * _SEARCH_STEP, math.tau * index / (8 * ring))
            yield complex(round(point.real, 2), round(point.imag, 2))
