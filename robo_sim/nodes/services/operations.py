"""The operations on a running simulator that its services, topics and page have in common."""

import enum
import functools
import itertools
import math
import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.task import Future
from std_srvs.srv import Trigger

from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.parameter_stack import SEED_SPACING, SHARED, shift_seed
from robo_sim.files.robots.frames import transform_from_quaternion
from robo_sim.nodes.odometry_node import OdometryNode
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.support.messages import read_pose
from robo_sim.nodes.support.topics import best_effort
from robo_sim.physics.models import ObstacleSpec, pose_to_transform
from robo_sim.physics.surroundings import Scene
from robo_sim.simulation.entities import Editor, Entity, upright_pose
from robo_sim.simulation.simulation import RunState

WORLD_FRAME = "world"  # simulation_interfaces' name for our frame `map`
_MAX_STEPS = 1_000_000  # over an hour at the usual physics_rate; more is a mistake
_MAX_NAME_LENGTH = 200
_MAX_NAMESPACE_LENGTH = 150  # DDS takes 255, with the longest service's name
_TOKEN = r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*_?"
_NAMESPACE = re.compile(rf"/?{_TOKEN}(/{_TOKEN})*")
_QUATERNION_TOLERANCE = 0.05  # of its length, so that (0, 0, 0.7, 0.7) passes
_GLOBAL_TOPICS = ("/tf", "/tf_static", "/clock", "/diagnostics")
# The parameters that a spawned robot takes from the first, to join the graph in the same way.
_INHERITED = (*SHARED, "scenario_file", "enable_stamped_cmd_vel", "map_to_odom")


class ServiceError(InputError):
    """`code` names a result of simulation_interfaces. Any other InputError is OPERATION_FAILED."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class ResetScope(enum.Flag):
    """What a reset puts back. The values are those of simulation_interfaces."""

    TIME = 1  # the stamps, where the simulator owns them
    STATE = 2  # poses, velocities, odometries and routes, and the scenario
    SPAWNED = 4  # what was spawned is deleted
    ALL = 7


class Operations:
    """Changes a sim_node's simulation under its lock. What raises InputError changes nothing.

    A service that awaits one of the coroutines needs a reentrant callback group.
    """

    def __init__(self, node: SimNode) -> None:
        self.node, self.simulation, self.editor = node, node.simulation, Editor(node.simulation)
        self.aliases: dict[str, str] = {}  # a scenario's robot, by the name it was spawned under
        # Each spawned robot's odometry, and the calls that destroy its topics.
        self._spawned: dict[str, tuple[OdometryNode, list[Callable[[], object]]]] = {}
        self._is_stepping = self._was_interrupted = False
        self._waiters = 0
        self._futures: list[Future[Any]] = []
        self._guard = node.create_guard_condition(self._resume_waiters)
        node.hooks.progress.append(self._notify_waiters)
        node.hooks.shutdown.append(self._destroy_spawned_odometry_nodes)
        for name in node.robots:
            self._subscribe_to_initialpose(name)

    def create_trigger_services(self) -> None:
        """Offer pause, resume and reset; also under ~/, as robot_localization has a /reset too."""

        def serve(operation: Callable[[], None], success: str, _: Any, response: Any) -> Any:
            try:
                operation()
                response.success, response.message = True, success
            except InputError as error:
                response.message = str(error)
            return response

        for name, operation, success in (
            ("pause", self.pause, "paused"),
            ("resume", self.resume, "running"),
            ("reset", self.reset, "back at initial_pose"),
        ):
            callback = functools.partial(serve, operation, success)
            for prefix in ("", "~/"):
                self.node.create_service(Trigger, prefix + name, callback)

    # Run state

    def pause(self) -> None:
        if self.simulation.run_state is not RunState.PAUSED:
            self.require_world()
            self._set_state(RunState.PAUSED)

    def resume(self) -> None:
        self.require_world()
        self._set_state(RunState.PLAYING)

    def stop(self) -> None:
        """Reset everything, and stay paused at the start."""
        with self.node.lock:
            self.reset(ResetScope.ALL)
            self._set_state(RunState.STOPPED)

    def quit(self) -> None:
        """Enter the state QUITTING, and have the node exit."""
        self._set_state(RunState.QUITTING)
        self.node.exit_status = self.node.exit_status or 0

    def reset(self, scope: ResetScope = ResetScope.STATE | ResetScope.SPAWNED) -> None:
        """Begin again. Spawned entities that are kept go back to where they were spawned."""
        with self.node.lock:
            self.require_world()
            if ResetScope.SPAWNED in scope:
                self.editor.delete_spawned()
            elif ResetScope.STATE in scope:
                self.editor.check_reset()
            self._reset_node(scope)

    async def wait_for_reset(self) -> None:
        """Wait until a lock-step reset is over, since it undoes what is changed meanwhile."""
        await self._wait_until(lambda: not self.node.is_restarting)

    async def step(self, steps: int, on_progress: Callable[[int], bool] = lambda _: True) -> None:
        """Take physics steps, or in lock-step control periods, while `on_progress(done)` agrees."""
        if (state := self.simulation.run_state) is not RunState.PAUSED:
            raise InputError(f"the simulation is {state.value}, but must be paused to step")
        if self._is_stepping:
            raise InputError("an earlier call is still stepping")
        if steps > _MAX_STEPS:
            raise InputError(f"{steps:,} steps are past the limit of {_MAX_STEPS:,}")

        def is_over() -> bool:
            left = self.simulation.steps_left
            if not (self._was_interrupted or on_progress(steps - left)):
                self._set_state(RunState.PAUSED)
            return self._was_interrupted or not left

        self.simulation.steps_left, self._is_stepping, self._was_interrupted = steps, True, False
        await self._wait_until(is_over)
        self._is_stepping = False
        if self._was_interrupted:
            raise InputError("another call ended the steps early")

    def _set_state(self, state: RunState) -> None:
        """Set the run state, which interrupts any single steps, and wake the waiting services."""
        with self.node.lock:
            self._was_interrupted |= bool(self.simulation.steps_left)
            self.simulation.set_run_state(state)
        self._notify_waiters()

    def _reset_node(self, scope: ResetScope) -> None:
        """Drop deleted robots' topics, then rewind the stamps and reset the state, by `scope`."""
        self._disconnect_deleted_robots()
        # The time goes first, so that no transform has a stamp from the future.
        if rewinds := ResetScope.TIME in scope and self.node.can_rewind:
            self.node.rewind()
        if ResetScope.STATE in scope:
            self._set_state(self.simulation.run_state)  # drops any steps that are left
            self.node.reset()
        elif rewinds:
            self.node.publish_readings()

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        self._waiters += 1
        while not condition():
            self._futures.append(Future())
            await self._futures[-1]
        self._waiters -= 1

    def _notify_waiters(self) -> None:
        """Have the executor check the awaited conditions again. Any thread may call this."""
        if self._waiters:
            self._guard.trigger()

    def _resume_waiters(self) -> None:
        futures, self._futures = self._futures, []
        for future in futures:
            future.set_result(None)

    # Worlds

    def require_world(self, code: str = "INCORRECT_STATE") -> None:
        if self.simulation.run_state is RunState.NO_WORLD:
            raise ServiceError(code, "no world is loaded")

    def load_world(self, scene: Scene, map_name: str) -> list[str]:
        """Load another world, reset all, stop at its start and publish its map. Return warnings."""
        with self.node.lock:
            warnings = self.editor.load_scene(scene, map_name)
            self._enable_lidars()
            self._reset_node(ResetScope.ALL)
            self._set_state(RunState.STOPPED)
            for name in scene.models:
                self.aliases.pop(name, None)
            return warnings + self.node.world_publisher.publish_map()

    def unload_world(self) -> None:
        self.load_world(Scene(floor=self.simulation.scenario.scene.floor), "")
        self._set_state(RunState.NO_WORLD)

    def _enable_lidars(self) -> None:
        for robot in self.node.robots.values():
            robot.enable_lidar()

    # Entities

    def get_entities(self) -> tuple[int, list[Entity]]:
        """Return the present stamp and all entities, robots first."""
        with self.node.lock:
            self.require_world()
            names = [*self.simulation.robots, *self.simulation.obstacles]
            return self.node.stamp, [self._export_entity(name) for name in names]

    def get_entity(self, name: str) -> tuple[int, Entity]:
        """Return the present stamp and one entity."""
        with self.node.lock:
            return self.node.stamp, self._export_entity(self._resolve_name(name))

    def resolve_pose(self, pose: Any, reference: str) -> Floats:
        """Convert a Pose message in the `reference` frame to a 4 x 4 transform in the map."""
        position = [getattr(pose.position, axis) for axis in "xyz"]
        quaternion = [getattr(pose.orientation, axis) for axis in "xyzw"]
        if not abs((length := math.hypot(*quaternion)) - 1.0) <= _QUATERNION_TOLERANCE:
            raise ServiceError("INVALID_POSE", f"the quaternion's length is {length:g}, and not 1")
        if not all(abs(value) <= MAX_COORDINATE for value in position):
            problem = f"the position must be finite, and within {MAX_COORDINATE:g} m"
            raise ServiceError("INVALID_POSE", problem)
        return self.lookup_frame(reference) @ transform_from_quaternion(position, quaternion)

    def lookup_frame(self, reference: str) -> Floats:
        """Return the transform of the world or of an entity, with heights from the floor."""
        self.require_world()
        if reference.lstrip("/") in ("", WORLD_FRAME, MAP_FRAME):
            return _shift_z(pose_to_transform(Pose()), -self.simulation.scenario.scene.floor_z)
        reference = self.aliases.get(reference, reference)
        with self.node.lock:
            if reference not in self.simulation:
                problem = f"the frame {abbreviate(reference)} is neither world nor an entity"
                raise ServiceError("INVALID_POSE", problem)
            return self.editor.entity(reference).frame

    def move(self, name: str, frame: Floats | None, velocity: Floats | None = None) -> None:
        """Set an entity's pose or velocity. An odometry that is fixed to the map moves along."""
        with self.node.lock:
            name = self._resolve_name(name)
            self.editor.set_state(name, frame, velocity)
            if frame is not None and (robot := self.node.robots.get(name)):
                is_fixed = robot.scope.params.map_to_odom == "fixed"
                pose = self.simulation.pose_of(name) if is_fixed else None
                self.node.announce_teleport(name, pose)

    def alias_robot(self, robot: str, alias: str, start: Pose) -> None:
        """Give one of the scenario's robots another name and start pose, and put it there."""
        with self.node.lock:
            self.editor.set_state(robot, pose_to_transform(start))
            self.editor.set_initial_pose(robot, start)
            self.aliases[alias] = robot
            self.node.announce_teleport(robot, start)

    def unique_name(self, name: str, *, allow_renaming: bool = False) -> str:
        """Check a new entity's name and return it, numbered if taken and `allow_renaming`."""
        if not (name or allow_renaming) or len(name) > _MAX_NAME_LENGTH or not name.isprintable():
            problem = f"a name needs 1 to {_MAX_NAME_LENGTH} printable characters"
            raise ServiceError("NAME_INVALID", problem)
        if self._entity_exists(name) and not allow_renaming:
            raise ServiceError("NAME_NOT_UNIQUE", f"{name} is there already")
        name = name or "entity"
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
        return next(itertools.filterfalse(self._entity_exists, names))

    def spawn_obstacle(self, name: str, spec: ObstacleSpec) -> None:
        with self.node.lock:
            self.editor.spawn_obstacle(self.unique_name(name), spec)
            self._enable_lidars()

    def delete(self, name: str) -> None:
        """Delete an obstacle, or a robot that was spawned."""
        with self.node.lock:
            self.editor.delete(self._resolve_name(name))
            self._disconnect_deleted_robots()

    def _entity_exists(self, name: str) -> bool:
        return name in self.simulation or name in self.aliases

    def _resolve_name(self, name: str) -> str:
        """Return the simulation's name for an entity, which a client may know by an alias."""
        self.require_world()
        if not self._entity_exists(name):
            raise ServiceError("NOT_FOUND", f"there is no entity {abbreviate(name)}")
        return self.aliases.get(name, name)

    def _export_entity(self, name: str) -> Entity:
        """Return an entity as clients know it: by its alias, and at its world file's height."""
        entity, floor_z = self.editor.entity(name), self.simulation.scenario.scene.floor_z
        alias = next((alias for alias, robot in self.aliases.items() if robot == name), name)
        return entity._replace(name=alias, frame=_shift_z(entity.frame, floor_z))

    # Robots and their topics

    def spawn_robot(self, name: str, preset: Parameters, frame: Floats, namespace: str) -> None:
        """Add a robot with its topics and its odometry. An empty namespace stands for its name."""
        first = self.simulation.scenario.parameters
        if first.lockstep:
            raise InputError("no robot can join a run in lock-step: name it in a scenario")
        code, namespace = "NAMESPACE_INVALID" if namespace else "NAME_INVALID", namespace or name
        is_too_long = len(self._absolute_namespace(namespace)) > _MAX_NAMESPACE_LENGTH
        if is_too_long or not _NAMESPACE.fullmatch(namespace):
            raise ServiceError(
                code,
                f"{abbreviate(namespace)} can't be a robot's namespace: ROS needs a letter and "
                f"then letters, digits or single underscores, up to {_MAX_NAMESPACE_LENGTH} in all",
            )
        if owner := self.robot_in_namespace(namespace):
            raise ServiceError("NAMESPACE_INVALID", f"{owner} has the namespace {namespace}")
        seeds = (shift_seed(first.seed, number * SEED_SPACING) for number in itertools.count(1))
        taken = {robot.parameters.seed for robot in self.simulation.robots.values()}
        parameters = replace(
            preset,
            **{key: getattr(first, key) for key in _INHERITED},
            initial_pose=tuple(upright_pose(frame)),
            frame_prefix="" if first.namespaced_tf else f"{namespace.lstrip('/')}/",
            seed=next(seed for seed in seeds if seed not in taken),
        )
        with self.node.lock:
            self.editor.spawn_robot(name, parameters)
            self._connect_robot(name, namespace)

    def robot_in_namespace(self, namespace: str) -> str:
        """Return the name of the robot whose topics are there; empty if there is none."""
        robots = self.node.robots.items()
        owners = {self._absolute_namespace(robot.scope.topic("")): name for name, robot in robots}
        return owners.get(self._absolute_namespace(namespace), "")

    def _absolute_namespace(self, namespace: str) -> str:
        return posixpath.join(self.node.get_namespace(), namespace).rstrip("/")

    def _connect_robot(self, name: str, namespace: str) -> None:
        """Give a spawned robot its topics, and an odometry node in this process."""
        self._enable_lidars()
        node, before = self.node, self._endpoint_destructors()
        node.add_robot(name, namespace)
        node.subscribe_to_cmd_vel(name)
        node.robots[name].enable_lidar()
        self._subscribe_to_initialpose(name)
        added = [call for item, call in self._endpoint_destructors().items() if item not in before]
        # The process's own arguments are not for the odometry, but it shares the global topics.
        remaps = (("-r", f"{topic}:={node.resolve_topic_name(topic)}") for topic in _GLOBAL_TOPICS)
        odometry = OdometryNode(
            node.robots[name].scope.params,
            context=node.context,
            namespace=self._absolute_namespace(namespace),
            cli_args=["--ros-args", *itertools.chain(*remaps)],
            use_global_arguments=False,
        )
        self._spawned[name] = (odometry, added)
        assert node.executor
        node.executor.add_node(odometry)
        odometry.start()

    def _endpoint_destructors(self) -> dict[Any, Callable[[], object]]:
        """Map each of the node's publishers, subscriptions and clients to a call to destroy it."""
        node = self.node
        groups: list[tuple[Any, Any]] = [
            (node.publishers, node.destroy_publisher),
            (node.subscriptions, node.destroy_subscription),
            (node.clients, node.destroy_client),
        ]
        return {item: functools.partial(call, item) for items, call in groups for item in items}

    def _disconnect_deleted_robots(self) -> None:
        """Destroy the topics and the odometry node of each spawned robot that is gone."""
        for name in self._spawned.keys() - self.simulation.robots.keys():
            del self.node.robots[name], self.node.cmd_vel[name]
            odometry, destructors = self._spawned.pop(name)
            for destroy in destructors:
                destroy()
            assert self.node.executor
            self.node.executor.remove_node(odometry)
            odometry.destroy_node()

    def _destroy_spawned_odometry_nodes(self) -> None:
        for odometry, _ in self._spawned.values():
            odometry.destroy_node()

    def _subscribe_to_initialpose(self, name: str) -> None:
        scope = self.node.robots[name].scope
        if scope.params.teleport_on_initialpose:
            topic, callback = (
                scope.topic("initialpose"),
                functools.partial(self._on_initialpose, name),
            )
            self.node.create_subscription(PoseWithCovarianceStamped, topic, callback, best_effort())

    def _on_initialpose(self, name: str, message: PoseWithCovarianceStamped) -> None:
        """Teleport the robot to a valid initialpose, unless the simulator itself sent it."""
        robot, logger = self.node.robots[name], self.node.get_logger()
        if (localization := robot.odometry_monitor.localization) and message in localization.sent:
            return
        is_fixed = robot.scope.params.map_to_odom == "fixed"
        frames = [MAP_FRAME, robot.scope.odom_frame] if is_fixed else [MAP_FRAME]
        if (frame := message.header.frame_id) not in frames:
            allowed = " or ".join(frames)
            logger.warning(f"refused initialpose in frame '{frame}': it must be in {allowed}")
        elif (pose := read_pose(message)) is None:
            self.node.warn("dropped an initialpose that is not finite")
        else:
            try:
                self.move(name, pose_to_transform(pose))
            except InputError as error:
                logger.warning(f"refused initialpose: {error}")


def _shift_z(frame: Floats, height: float) -> Floats:
    shifted = frame.copy()
    shifted[2, 3] += height
    return shifted
