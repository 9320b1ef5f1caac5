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
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.parameter_rules import shown
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.parameter_stack import SEED_SPACING, SHARED, shift_seed
from robo_sim.files.robots.frame_tree import transform_from_quaternion
from robo_sim.nodes.odometry_node import OdometryNode
from robo_sim.nodes.sim.robot_topics import RobotTopics
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.topics import best_effort
from robo_sim.physics.models.model import ObstacleSpec, pose_to_transform
from robo_sim.physics.surroundings import Scene
from robo_sim.simulation.editor import Editor, upright_pose
from robo_sim.simulation.entities import Entity
from robo_sim.simulation.simulation import RunState

_PART = r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*_?"
_NAMESPACE = re.compile(rf"/?{_PART}(/{_PART})*")
_LONGEST_NAMESPACE = 150  # characters; DDS takes 255, with the longest service's name
_GLOBAL_TOPICS = ("/tf", "/tf_static", "/clock", "/diagnostics")

WORLD = "world"  # the standard's name for our frame `map`
MAX_STEPS = 1_000_000  # over an hour at the usual physics_rate; more is a mistake
LONGEST_NAME = 200  # characters
_ROUNDING = 0.05  # of a quaternion's length, so that (0, 0, 0.7, 0.7) passes
# A spawned robot joins the graph in the way that the first robot does.
_AS_THE_FIRST = (*SHARED, "scenario_file", "enable_stamped_cmd_vel", "map_to_odom")


class RefusalError(InputError):
    """`code` names a result of simulation_interfaces. Any other InputError is OPERATION_FAILED."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class RobotWiring:
    """`move` puts a robot down at the frame that came on its initialpose."""

    def __init__(self, node: SimNode, move: Callable[[str, Floats], None]) -> None:
        self._node, self._move = node, move
        self._spawned: dict[str, tuple[OdometryNode, list[Callable[[], object]]]] = {}
        for link in node.robots.values():
            self._hear_initialpose(link)

    def check_namespace(self, namespace: str, code: str) -> None:
        """Refuse with `code` one that ROS can't take."""
        if len(self._full(namespace)) > _LONGEST_NAMESPACE or not _NAMESPACE.fullmatch(namespace):
            raise RefusalError(
                code,
                f"{shown(namespace)} can't be a robot's namespace: ROS needs a letter and then "
                f"letters, digits or single underscores, up to {_LONGEST_NAMESPACE} in all",
            )

    def owner_of(self, namespace: str) -> str:
        """The robot that has it already, if any."""
        owners = {
            self._full(link.scope.topic("")): name for name, link in self._node.robots.items()
        }
        return owners.get(self._full(namespace), "")

    def connect(self, name: str, namespace: str) -> None:
        """Give a spawned robot its topics, and an odometry node in this process."""
        node, before = self._node, self._endpoints()
        node.add_robot(name, namespace)
        node.subscribe_to_cmd_vel(name)
        link = node.robots[name]
        link.enable_lidar()
        self._hear_initialpose(link)
        own: list[Callable[[], object]] = [
            functools.partial(destroy, item)
            for item, destroy in self._endpoints().items()
            if item not in before
        ]
        # The process's own arguments are not for it, but it shares the global topics.
        remaps = (("-r", f"{topic}:={node.resolve_topic_name(topic)}") for topic in _GLOBAL_TOPICS)
        odometry = OdometryNode(
            link.scope.params,
            context=node.context,
            namespace=self._full(namespace),
            cli_args=["--ros-args", *itertools.chain(*remaps)],
            use_global_arguments=False,
        )
        self._spawned[name] = (odometry, own)
        assert node.executor
        node.executor.add_node(odometry)
        odometry.start()

    def disconnect_deleted(self) -> None:
        """Take down what belongs to robots that have left the world."""
        for name in self._spawned.keys() - self._node.simulation.robots.keys():
            del self._node.robots[name], self._node.cmd_vel[name]
            odometry, own = self._spawned.pop(name)
            for destroy in own:
                destroy()
            assert self._node.executor
            self._node.executor.remove_node(odometry)
            odometry.destroy_node()

    def close(self) -> None:
        """The simulator ends."""
        for odometry, _ in self._spawned.values():
            odometry.destroy_node()

    def _full(self, namespace: str) -> str:
        return posixpath.join(self._node.get_namespace(), namespace).rstrip("/")

    def _endpoints(self) -> dict[Any, Callable[[Any], object]]:
        node = self._node
        return {
            **dict.fromkeys(node.publishers, node.destroy_publisher),
            **dict.fromkeys(node.subscriptions, node.destroy_subscription),
            **dict.fromkeys(node.clients, node.destroy_client),
        }

    def _hear_initialpose(self, link: RobotTopics) -> None:
        if link.scope.params.teleport_on_initialpose:
            topic = link.scope.topic("initialpose")
            on_pose = functools.partial(self._on_initialpose, link)
            self._node.create_subscription(PoseWithCovarianceStamped, topic, on_pose, best_effort())

    def _on_initialpose(self, link: RobotTopics, message: Any) -> None:
        if (localization := link.odometry_monitor.localization) and localization.has_sent(message):
            return
        is_fixed = link.scope.params.map_to_odom == "fixed"
        frames = [MAP_FRAME, link.scope.odom_frame] if is_fixed else [MAP_FRAME]
        pose = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
        if message.header.frame_id not in frames:
            self._node.get_logger().warning(
                f"refused initialpose in frame '{message.header.frame_id}': it must be in "
                + " or ".join(frames)
            )
        elif pose is None:
            self._node.warn("dropped an initialpose that is not finite")
        else:
            try:
                self._move(link.onboard.robot.name, pose_to_transform(pose))
            except InputError as error:
                self._node.get_logger().warning(f"refused initialpose: {error}")


class Waiting:
    """A service that waits needs a callback group of its own."""

    def __init__(self, node: Node) -> None:
        self._futures: list[Future[Any]] = []
        self._guard = node.create_guard_condition(self._look_again)
        self._waiters = 0

    def wake(self) -> None:
        """Something has happened that a service may wait for. Any thread can call this."""
        if self._waiters:
            self._guard.trigger()

    async def until(self, condition: Callable[[], bool]) -> None:
        """The condition is asked at once, and again after each `wake`."""
        self._waiters += 1
        while not condition():
            future: Future[Any] = Future()
            self._futures.append(future)
            await future
        self._waiters -= 1

    def _look_again(self) -> None:
        futures, self._futures = self._futures, []
        for future in futures:
            future.set_result(None)


class Reset(enum.Flag):
    """What a reset puts back. The values are those of simulation_interfaces."""

    TIME = 1  # the stamps, where the simulator owns them
    STATE = 2  # poses, velocities, odometries and routes, and the scenario
    SPAWNED = 4  # what was spawned is deleted
    ALL = 7


class Operations:
    """Each takes the node's lock. One that raises InputError has changed nothing."""

    def __init__(self, node: SimNode) -> None:
        self._node, self.simulation, self.editor = node, node.simulation, Editor(node.simulation)
        self.wiring = RobotWiring(node, self.move)
        self.waiting = Waiting(node)
        node.hooks.progress.append(self.waiting.wake)
        node.hooks.shutdown.append(self.wiring.close)
        self.stand_ins: dict[str, str] = {}  # a scenario's robot, by a name that it was given since
        self._is_stepping = self._was_interrupted = False

    @property
    def state(self) -> RunState:
        """While steps are taken it is PAUSED."""
        return self.simulation.run_state

    @property
    def parameters(self) -> Parameters:
        """The first robot's, whose `map` is the world that is loaded."""
        return self.simulation.scenario.parameters

    @property
    def can_reset_time(self) -> bool:
        """Whether Reset.TIME has any effect."""
        return self._node.can_rewind

    def pause(self) -> None:
        """Stop the physics."""
        if self.state is not RunState.PAUSED:
            self._need_world()
            self._enter(RunState.PAUSED)

    def resume(self) -> None:
        """Let the physics go on."""
        self._need_world()
        self._enter(RunState.PLAYING)

    def stop(self) -> None:
        """Reset all, and stand still."""
        with self._node.lock:
            self.reset(Reset.ALL)
            self._enter(RunState.STOPPED)

    def quit(self) -> None:
        """End the node."""
        self._enter(RunState.QUITTING)
        self._node.exit_status = self._node.exit_status or 0

    def reset(self, scope: Reset = Reset.STATE | Reset.SPAWNED) -> None:
        """What stays spawned goes back to where it was spawned."""
        with self._node.lock:
            self._need_world()
            if Reset.SPAWNED in scope:
                self.editor.delete_spawned()
            elif Reset.STATE in scope:
                self.editor.check_reset()
            self._restart(scope)

    async def until_restarted(self) -> None:
        """In lock-step a reset takes a while, and undoes what is changed meanwhile."""
        await self.waiting.until(lambda: not self._node.is_restarting)

    async def step(self, steps: int, go_on: Callable[[int], bool] = lambda done: True) -> None:
        """Take physics steps, or in lock-step control periods. `go_on` hears how many are done."""
        if self.state is not RunState.PAUSED:
            raise InputError(f"the simulation is {self.state.value}, but must be paused to step")
        if self._is_stepping:
            raise InputError("an earlier call is still stepping")
        if steps > MAX_STEPS:
            raise InputError(f"{steps:,} steps are past the limit of {MAX_STEPS:,}")

        def is_over() -> bool:
            left = self.simulation.steps_left
            if not (self._was_interrupted or go_on(steps - left)):
                self._enter(RunState.PAUSED)
            return self._was_interrupted or not left

        self.simulation.steps_left, self._is_stepping, self._was_interrupted = steps, True, False
        await self.waiting.until(is_over)
        self._is_stepping = False
        if self._was_interrupted:
            raise InputError("another call ended the steps early")

    def entities(self) -> tuple[int, list[Entity]]:
        """All of one moment, and its stamp."""
        with self._node.lock:
            self._need_world()
            return self._node.stamp, list(
                map(self._as_known, [*self.simulation.robots, *self.simulation.obstacles])
            )

    def entity(self, name: str) -> tuple[int, Entity]:
        """One, and the stamp of the moment."""
        with self._node.lock:
            return self._node.stamp, self._as_known(self._own(name))

    def frame_of(self, pose: Any, reference: str) -> Floats:
        """A Pose message in the frame of an entity, or of the world, as a 4 x 4 on the floor."""
        position = [getattr(pose.position, axis) for axis in "xyz"]
        quaternion = [getattr(pose.orientation, axis) for axis in "xyzw"]
        if not abs((length := math.hypot(*quaternion)) - 1.0) <= _ROUNDING:
            raise RefusalError("INVALID_POSE", f"the quaternion's length is {length:g}, and not 1")
        if not all(abs(value) <= MAX_COORDINATE for value in position):
            raise RefusalError(
                "INVALID_POSE", f"the position must be finite, and within {MAX_COORDINATE:g} m"
            )
        return self.origin_of(reference) @ transform_from_quaternion(position, quaternion)

    def origin_of(self, reference: str) -> Floats:
        """The frame of this name, with heights that count from the floor."""
        self._need_world()
        if reference.lstrip("/") in ("", WORLD, MAP_FRAME):
            return _raised(pose_to_transform(Pose()), -self.simulation.scenario.scene.floor_z)
        reference = self.stand_ins.get(reference, reference)
        with self._node.lock:
            if reference not in self.simulation:
                raise RefusalError(
                    "INVALID_POSE", f"the frame {shown(reference)} is neither world nor an entity"
                )
            return self.editor.entity(reference).frame

    def move(self, name: str, frame: Floats | None, velocity: Floats | None = None) -> None:
        """As Editor.set_state. An odometry whose frame is fixed to the map is told."""
        with self._node.lock:
            name = self._own(name)
            self.editor.set_state(name, frame, velocity)
            if frame is not None and (robot := self._node.robots.get(name)):
                is_fixed = robot.scope.params.map_to_odom == "fixed"
                self._node.announce_teleport(
                    name, self.simulation.pose_of(name) if is_fixed else None
                )

    def stand_in(self, robot: str, name: str, start: Pose) -> None:
        """One of the scenario's robots takes another name, and starts elsewhere from now on."""
        with self._node.lock:
            self.editor.set_state(robot, pose_to_transform(start))
            self.editor.set_initial_pose(robot, start)
            self.stand_ins[name] = robot
            self._node.announce_teleport(robot, start)

    def is_taken(self, name: str) -> bool:
        """Whether an entity has this name."""
        return name in self.simulation or name in self.stand_ins

    def free_name(self, wanted: str, *, may_rename: bool = False) -> str:
        """A name for something new."""
        if not (wanted or may_rename) or len(wanted) > LONGEST_NAME or not wanted.isprintable():
            raise RefusalError(
                "NAME_INVALID", f"a name needs 1 to {LONGEST_NAME} printable characters"
            )
        if self.is_taken(wanted) and not may_rename:
            raise RefusalError("NAME_NOT_UNIQUE", f"{wanted} is there already")
        wanted = wanted or "entity"
        names = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(1)))
        return next(name for name in names if not self.is_taken(name))

    def spawn_model(self, name: str, plan: ObstacleSpec) -> None:
        """An obstacle."""
        with self._node.lock:
            self._need_world()
            self.editor.spawn_obstacle(self.free_name(name), plan)
            self._switch_on_lidars()

    def spawn_robot(
        self, name: str, preset: Parameters, frame: Floats, namespace: str = ""
    ) -> None:
        """A further robot with its odometry. Without a namespace, its name is that."""
        self._need_world()
        first, name = self.parameters, self.free_name(name)
        if first.lockstep:
            raise InputError("no robot can join a run in lock-step: name it in a scenario")
        self.wiring.check_namespace(
            namespace or name, "NAMESPACE_INVALID" if namespace else "NAME_INVALID"
        )
        if owner := self.wiring.owner_of(namespace := namespace or name):
            raise RefusalError("NAMESPACE_INVALID", f"{owner} has the namespace {namespace}")
        seeds = (shift_seed(first.seed, number * SEED_SPACING) for number in itertools.count(1))
        taken = {robot.parameters.seed for robot in self.simulation.robots.values()}
        parameters = replace(
            preset,
            **{key: getattr(first, key) for key in _AS_THE_FIRST},
            initial_pose=tuple(upright_pose(frame)),
            frame_prefix="" if first.namespaced_tf else f"{namespace.lstrip('/')}/",
            seed=next(seed for seed in seeds if seed not in taken),
        )
        with self._node.lock:
            self.editor.spawn_robot(name, parameters)
            self._switch_on_lidars()
            self.wiring.connect(name, namespace)

    def delete(self, name: str) -> None:
        """An obstacle, or a robot that was spawned."""
        with self._node.lock:
            self.editor.delete(self._own(name))
            self.wiring.disconnect_deleted()

    def load(self, scene: Scene, map_name: str) -> list[str]:
        """Stand still at the start of another world. Returns warnings."""
        with self._node.lock:
            warnings = self.editor.load_scene(scene, map_name)
            self._switch_on_lidars()
            self._restart(Reset.ALL)
            self._enter(RunState.STOPPED)
            self.stand_ins = {
                name: robot for name, robot in self.stand_ins.items() if name not in scene.models
            }
            return warnings + self._node.world_topics.publish_map()

    def unload(self) -> None:
        """Stand still until a world is loaded."""
        self.load(Scene(floor=self.simulation.scenario.scene.floor), "")
        self._enter(RunState.NO_WORLD)

    def _need_world(self) -> None:
        if self.state is RunState.NO_WORLD:
            raise RefusalError("INCORRECT_STATE", "no world is loaded")

    def _own(self, name: str) -> str:
        """The world's name for it."""
        self._need_world()
        if not self.is_taken(name):
            raise RefusalError("NOT_FOUND", f"there is no entity {shown(name)}")
        return self.stand_ins.get(name, name)

    def _as_known(self, own: str) -> Entity:
        """Under the name that callers gave it, and at the height that their world's file has."""
        name = next((name for name, robot in self.stand_ins.items() if robot == own), own)
        entity = self.editor.entity(own)
        return entity._replace(
            name=name, frame=_raised(entity.frame, self.simulation.scenario.scene.floor_z)
        )

    def _enter(self, state: RunState) -> None:
        """Any steps that are left are dropped."""
        with self._node.lock:
            self._was_interrupted |= bool(self.simulation.steps_left)
            self.simulation.set_run_state(state)
        self.waiting.wake()

    def _restart(self, scope: Reset) -> None:
        self.wiring.disconnect_deleted()
        # The time goes first, so that no transform has a stamp from the future.
        if rewinds := Reset.TIME in scope and self.can_reset_time:
            self._node.rewind()
        if Reset.STATE in scope:
            self._enter(self.state)
            self._node.reset()
        elif rewinds:
            self._node.publish_readings()

    def _switch_on_lidars(self) -> None:
        for robot in self._node.robots.values():
            robot.enable_lidar()


def _raised(frame: Floats, by: float) -> Floats:
    raised = frame.copy()
    raised[2, 3] += by
    return raised


def offer_triggers(node: Node, operations: Operations) -> None:
    """Also under the node's name, since robot_localization has a /reset of another type."""
    for name, operation, success in (
        ("pause", operations.pause, "paused"),
        ("resume", operations.resume, "running"),
        ("reset", operations.reset, "back at initial_pose"),
    ):
        for scope in ("", "~/"):
            node.create_service(
                Trigger, scope + name, functools.partial(_serve, operation, success)
            )


def _serve(operation: Callable[[], None], success: str, _request: Any, reply: Any) -> Any:
    try:
        operation()
        reply.success, reply.message = True, success
    except InputError as error:
        reply.message = str(error)
    return reply
