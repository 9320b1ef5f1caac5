"""All that a service, the page or a topic can ask of the running simulator."""

import enum
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rclpy.node import Node
from rclpy.task import Future

from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP
from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.parameter_rules import shown
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.robots.frame_tree import from_quaternion
from robo_sim.nodes.services.refusal import RefusalError
from robo_sim.nodes.services.robots import RobotWiring
from robo_sim.nodes.sim.bridge import SimBridge, State
from robo_sim.nodes.sim.pacing import Pacing
from robo_sim.nodes.sim.robot_link import RobotLink
from robo_sim.nodes.support.base import RoboNode
from robo_sim.physics.models.model import Plan, planar
from robo_sim.physics.walls import Scene
from robo_sim.simulation.changing_world import upright_pose
from robo_sim.simulation.entities import Entity
from robo_sim.simulation.scenario import SEED_SPACING, SHARED, later_seed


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


WORLD = "world"  # the standard's name for our frame `map`
MAX_STEPS = 1_000_000  # over an hour at the usual physics_rate; more is a mistake
LONGEST_NAME = 200  # characters
_ROUNDING = 0.05  # of a quaternion's length, so that (0, 0, 0.7, 0.7) passes
# A spawned robot joins the graph in the way that the first robot does.
_AS_THE_FIRST = (*SHARED, "scenario_file", "enable_stamped_cmd_vel", "map_to_odom")


class Reset(enum.Flag):
    """What a reset puts back. The values are those of simulation_interfaces."""

    TIME = 1  # the stamps, where the simulator owns them
    STATE = 2  # poses, velocities, odometries and routes, and the scenario
    SPAWNED = 4  # what was spawned is deleted
    ALL = 7


class Operations:
    """Each takes the bridge's lock. One that raises InputError has changed nothing."""

    def __init__(self, node: RoboNode, bridge: SimBridge, pacing: Pacing) -> None:
        self._node, self._bridge, self._pacing, self.world = node, bridge, pacing, bridge.world
        self.wiring = RobotWiring(node, bridge, pacing, self.move)
        self.waiting = Waiting(node)
        bridge.on_step = self.waiting.wake
        self.stand_ins: dict[str, str] = {}  # a scenario's robot, by a name that it was given since
        self._is_stepping = self._was_interrupted = False

    @property
    def state(self) -> State:
        """While steps are taken it is PAUSED."""
        return self._bridge.state

    @property
    def parameters(self) -> Parameters:
        """The first robot's, whose `map` is the world that is loaded."""
        return self.world.scenario.parameters

    @property
    def can_reset_time(self) -> bool:
        """Whether Reset.TIME has any effect."""
        return self._pacing.can_rewind

    def pause(self) -> None:
        """Stop the physics."""
        if self.state is not State.PAUSED:
            self._need_world()
            self._enter(State.PAUSED)

    def resume(self) -> None:
        """Let the physics go on."""
        self._need_world()
        self._enter(State.PLAYING)

    def stop(self) -> None:
        """Reset all, and stand still."""
        with self._bridge.lock:
            self.reset(Reset.ALL)
            self._enter(State.STOPPED)

    def quit(self) -> None:
        """End the node."""
        self._enter(State.QUITTING)
        self._node.exit_status = self._node.exit_status or 0

    def reset(self, scope: Reset = Reset.STATE | Reset.SPAWNED) -> None:
        """What stays spawned goes back to where it was spawned."""
        with self._bridge.lock:
            self._need_world()
            if Reset.SPAWNED in scope:
                self.world.despawn()
            elif Reset.STATE in scope:
                self.world.check_reset()
            self._restart(scope)

    async def until_restarted(self) -> None:
        """In lock-step a reset takes a while, and undoes what is changed meanwhile."""
        await self.waiting.until(lambda: not self._pacing.is_restarting)

    async def step(self, steps: int, go_on: Callable[[int], bool] = lambda done: True) -> None:
        """Take physics steps, or in lock-step control periods. `go_on` hears how many are done."""
        if self.state is not State.PAUSED:
            raise InputError(f"the simulation is {self.state.value}, but must be paused to step")
        if self._is_stepping:
            raise InputError("an earlier call is still stepping")
        if steps > MAX_STEPS:
            raise InputError(f"{steps:,} steps are past the limit of {MAX_STEPS:,}")

        def is_over() -> bool:
            left = self._bridge.steps_left
            if not (self._was_interrupted or go_on(steps - left)):
                self._enter(State.PAUSED)
            return self._was_interrupted or not left

        self._bridge.steps_left, self._is_stepping, self._was_interrupted = steps, True, False
        await self.waiting.until(is_over)
        self._is_stepping = False
        if self._was_interrupted:
            raise InputError("another call ended the steps early")

    def entities(self) -> tuple[int, list[Entity]]:
        """All of one moment, and its stamp."""
        with self._bridge.lock:
            self._need_world()
            return self._bridge.stamp, list(map(self._as_known, self.world.names))

    def entity(self, name: str) -> tuple[int, Entity]:
        """One, and the stamp of the moment."""
        with self._bridge.lock:
            return self._bridge.stamp, self._as_known(self._own(name))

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
        return self.origin_of(reference) @ from_quaternion(position, quaternion)

    def origin_of(self, reference: str) -> Floats:
        """The frame of this name, with heights that count from the floor."""
        self._need_world()
        if reference.lstrip("/") in ("", WORLD, MAP):
            return _raised(planar(Pose()), -self.world.scene.floor_z)
        reference = self.stand_ins.get(reference, reference)
        with self._bridge.lock:
            if reference not in self.world:
                raise RefusalError(
                    "INVALID_POSE", f"the frame {shown(reference)} is neither world nor an entity"
                )
            return self.world.entity(reference).frame

    def move(self, name: str, frame: Floats | None, velocity: Floats | None = None) -> None:
        """As ChangingWorld.put. An odometry whose frame is fixed to the map is told."""
        with self._bridge.lock:
            name = self._own(name)
            self.world.put(name, frame, velocity)
            if frame is not None and (link := self._bridge.robots.get(name)):
                is_fixed = link.scope.settings.map_to_odom == "fixed"
                self._announce_move(link, link.robot.body.pose if is_fixed else None)

    def stand_in(self, robot: str, name: str, start: Pose) -> None:
        """One of the scenario's robots takes another name, and starts elsewhere from now on."""
        with self._bridge.lock:
            self.world.put(robot, planar(start))
            self.world.start_at(robot, start)
            self.stand_ins[name] = robot
            self._announce_move(self._bridge.robots[robot], start)

    def is_taken(self, name: str) -> bool:
        """Whether an entity has this name."""
        return name in self.world or name in self.stand_ins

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

    def spawn_model(self, name: str, plan: Plan) -> None:
        """An obstacle."""
        with self._bridge.lock:
            self._need_world()
            self.world.spawn_obstacle(self.free_name(name), plan)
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
        seeds = (later_seed(first.seed, number * SEED_SPACING) for number in itertools.count(1))
        taken = {robot.parameters.seed for robot in self.world.robots.values()}
        parameters = replace(
            preset,
            **{key: getattr(first, key) for key in _AS_THE_FIRST},
            initial_pose=tuple(upright_pose(frame)),
            frame_prefix="" if first.namespaced_tf else f"{namespace.lstrip('/')}/",
            seed=next(seed for seed in seeds if seed not in taken),
        )
        with self._bridge.lock:
            self.world.spawn_robot(name, parameters)
            self._switch_on_lidars()
            self.wiring.connect(name, namespace)

    def delete(self, name: str) -> None:
        """An obstacle, or a robot that was spawned."""
        with self._bridge.lock:
            self.world.delete(self._own(name))
            self.wiring.disconnect_deleted()

    def load(self, scene: Scene, map_name: str) -> list[str]:
        """Stand still at the start of another world. Returns warnings."""
        with self._bridge.lock:
            warnings = self.world.load(scene, map_name)
            self._switch_on_lidars()
            self._restart(Reset.ALL)
            self._enter(State.STOPPED)
            self.stand_ins = {
                name: robot for name, robot in self.stand_ins.items() if name not in scene.models
            }
            return warnings + self._bridge.outputs.show_map()

    def unload(self) -> None:
        """Stand still until a world is loaded."""
        self.load(Scene(floor=self.world.scene.floor), "")
        self._enter(State.NO_WORLD)

    def _need_world(self) -> None:
        if self.state is State.NO_WORLD:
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
        entity = self.world.entity(own)
        return entity._replace(name=name, frame=_raised(entity.frame, self.world.scene.floor_z))

    def _enter(self, state: State) -> None:
        """Any steps that are left are dropped."""
        with self._bridge.lock:
            self._was_interrupted |= bool(self._bridge.steps_left)
            self._bridge.state, self._bridge.steps_left = state, 0
        self.waiting.wake()

    def _restart(self, scope: Reset) -> None:
        bridge = self._bridge
        self.wiring.disconnect_deleted()
        # The time goes first, so that no transform has a stamp from the future.
        if rewinds := Reset.TIME in scope and self.can_reset_time:
            bridge.rewind()
            self._pacing.send_clock()
        if Reset.STATE in scope:
            self._enter(self.state)
            bridge.reset()
            for name, start in self.world.starting_robots().items():
                link = bridge.robots[name]
                self._announce_move(link, Pose(*start.initial_pose))
                if link.localiser:
                    link.localiser.restart(bridge.stamp)
            self._pacing.restart()
        elif rewinds:
            bridge.publish()

    def _switch_on_lidars(self) -> None:
        for link in self._bridge.robots.values():
            link.outputs.switch_on_lidar()

    def _announce_move(self, link: RobotLink, odometry_pose: Pose | None) -> None:
        self._pacing.drop_commands(link)
        link.announce_move(self._bridge.stamp, odometry_pose)


def _raised(frame: Floats, by: float) -> Floats:
    raised = frame.copy()
    raised[2, 3] += by
    return raised
