"""The services and the action of ROS's simulation_interfaces."""

import functools
import inspect
import math
import re
import signal
import string
import traceback
import warnings
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Quaternion, Vector3
from rclpy.action.server import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from simulation_interfaces import srv
from simulation_interfaces.action import SimulateSteps
from simulation_interfaces.msg import (
    Bounds,
    EntityCategory,
    EntityState,
    Result,
    SimulationState,
    SimulatorFeatures,
    Spawnable,
)

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import shown
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.access import list_shipped
from robo_sim.files.parameter_stack import load_parameters
from robo_sim.nodes.services.operations import WORLD, Operations, RefusalError, Reset
from robo_sim.nodes.services.resources import FROM_TEXT, check_omissions, spawnable_in, world_in
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.messages import time_message
from robo_sim.simulation.editor import TiltError
from robo_sim.simulation.entities import Entity, EntityKind, quaternion_from_matrix, robot_bounds
from robo_sim.simulation.simulation import RunState

CATEGORIES = {
    EntityKind.ROBOT: EntityCategory.CATEGORY_ROBOT,
    EntityKind.MOVING_OBSTACLE: EntityCategory.CATEGORY_DYNAMIC_OBJECT,
    EntityKind.STATIC_OBSTACLE: EntityCategory.CATEGORY_STATIC_OBJECT,
}
_LONGEST_PATTERN = 10_000  # characters; a list of some hundred names fits
_LONGEST_MATCHING = 0.25  # s of CPU time, since a pattern such as (a*)*b can take years

# Python reads POSIX's extended expressions, but for these.
_POSIX_CLASSES = {
    "alnum": "A-Za-z0-9", "alpha": "A-Za-z", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~", "space": r"\s",
    "punct": re.escape(string.punctuation), "upper": "A-Z", "xdigit": "0-9A-Fa-f",
}  # fmt: skip

_ABSURD = 1e12  # as a velocity or an acceleration; sums of smaller ones never overflow

_FEATURES = (
    "SPAWNING", "SPAWNING_RESOURCE_STRING", "SPAWNABLES", "DELETING",
    "ENTITY_BOUNDS", "ENTITY_BOUNDS_BOX", "ENTITY_CATEGORIES",
    "ENTITY_STATE_GETTING", "ENTITY_STATE_SETTING", "ENTITY_INFO_GETTING",
    "SIMULATION_RESET", "SIMULATION_RESET_STATE", "SIMULATION_RESET_SPAWNED",
    "SIMULATION_STATE_GETTING", "SIMULATION_STATE_SETTING", "SIMULATION_STATE_PAUSE",
    "STEP_SIMULATION_SINGLE", "STEP_SIMULATION_MULTIPLE", "STEP_SIMULATION_ACTION",
    "WORLD_LOADING", "WORLD_RESOURCE_STRING", "WORLD_UNLOADING", "WORLD_INFO_GETTING",
)  # fmt: skip

_CLASSIC = ("reset_simulation", "spawn_entity", "delete_entity")  # Gazebo's have other types
_LONGEST_MESSAGE = 10_000  # characters; an error may quote a request

Handler = Callable[[Any, Any], Any]  # takes a request and its response


def filtered(entities: list[Entity], filters: Any) -> list[Entity]:
    """Those that pass all of the filters."""
    if filters.tags.tags:
        raise RefusalError("FEATURE_UNSUPPORTED", "entities have no tags")
    if categories := {item.category for item in filters.categories}:
        entities = [entity for entity in entities if CATEGORIES[entity.kind] in categories]
    if filters.filter:
        entities = _matching(entities, filters.filter)
    if filters.bounds.type != Bounds.TYPE_EMPTY:
        entities = _overlapping(entities, filters.bounds)
    return entities


def _matching(entities: list[Entity], pattern: str) -> list[Entity]:
    """As POSIX's regexec, it looks for the pattern anywhere in a name."""
    if len(pattern) > _LONGEST_PATTERN:
        raise InputError(f"the filter is past the limit of {_LONGEST_PATTERN:,} characters")
    for name, characters in _POSIX_CLASSES.items():
        pattern = pattern.replace(f"[:{name}:]", characters)
    # Only a signal can end a match.
    earlier = signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _LONGEST_MATCHING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of what later Pythons may read otherwise
            compiled = re.compile(pattern)
        return [entity for entity in entities if compiled.search(entity.name)]
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"the filter is no regular expression: {error}") from None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.0)
        signal.signal(signal.SIGVTALRM, earlier)


def _give_up(*_: object) -> None:
    raise InputError("the filter takes too long to match; avoid a repeat inside a repeat")


def _overlapping(entities: list[Entity], bounds: Any) -> list[Entity]:
    if bounds.type not in (Bounds.TYPE_BOX, Bounds.TYPE_SPHERE):
        raise RefusalError("FEATURE_UNSUPPORTED", "the bounds must be a box or a sphere")
    numbers = [getattr(point, axis) for point in bounds.points for axis in "xyz"]
    if len(bounds.points) != 2 or any(map(math.isnan, numbers)):
        raise InputError("the bounds need two points, with no NaN")
    points = np.clip(numbers, -4.0 * MAX_COORDINATE, 4.0 * MAX_COORDINATE).reshape(2, 3)
    if bounds.type == Bounds.TYPE_BOX:
        return [entity for entity in entities if entity.overlaps_box(points)]
    if (radius := points[1, 0]) < 0.0:
        raise InputError("the sphere's radius is negative")
    return [entity for entity in entities if entity.overlaps_sphere(points[0], radius)]


class EntityServices:
    """A method has its service's name. What it returns is told to the caller and the log."""

    def __init__(self, operations: Operations) -> None:
        self._operations = operations

    def get_entities(self, request: Any, response: Any) -> None:
        """The robots come first."""
        _, entities = self._operations.entities()
        response.entities = [entity.name for entity in filtered(entities, request.filters)]

    def get_entities_states(self, request: Any, response: Any) -> None:
        """All are of one moment."""
        stamp, entities = self._operations.entities()
        entities = filtered(entities, request.filters)
        response.entities = [entity.name for entity in entities]
        response.states = [_state_of(stamp, entity) for entity in entities]

    def get_entity_state(self, request: Any, response: Any) -> None:
        """In the world's frame."""
        response.state = _state_of(*self._operations.entity(request.entity))

    def get_entity_info(self, request: Any, response: Any) -> None:
        """There are no tags."""
        _, entity = self._operations.entity(request.entity)
        response.info.category.category = CATEGORIES[entity.kind]
        response.info.description = entity.kind.value

    def get_entity_bounds(self, request: Any, response: Any) -> None:
        """In the entity's own frame."""
        response.bounds = _box(self._operations.entity(request.entity)[1].bounds)

    def set_entity_state(self, request: Any, _response: Any) -> None:
        """The first generation has no flags, and sets all. A robot's acceleration is ignored."""
        operations, state = self._operations, request.state
        _, entity = operations.entity(request.entity)
        frame = velocity = None
        if getattr(request, "set_pose", True):
            frame = operations.frame_of(state.pose, state.header.frame_id)
        if getattr(request, "set_twist", True):
            velocity = _vectors(state.twist) @ operations.origin_of(state.header.frame_id)[:3, :3].T
        is_pushed = (
            getattr(request, "set_acceleration", True) and _vectors(state.acceleration).any()
        )
        if is_pushed and entity.kind is not EntityKind.ROBOT:
            raise InputError(f"{entity.name} is no robot, so it can't be given an acceleration")
        operations.move(entity.name, frame, velocity)

    def spawn_entity(self, request: Any, response: Any) -> str:
        """A robot from a preset, or an obstacle from SDF."""
        operations, pose = self._operations, request.initial_pose
        frame = operations.frame_of(pose.pose, pose.header.frame_id)
        resource = getattr(request, "entity_resource", request)
        own_name, found = spawnable_in(resource.uri, resource.resource_string, frame)
        name = operations.free_name(request.name or own_name, may_rename=request.allow_renaming)
        if isinstance(found, Parameters):
            operations.spawn_robot(name, found, frame, request.entity_namespace)
        else:
            operations.spawn_model(name, found.plan)
        response.entity_name = name
        return "" if isinstance(found, Parameters) else "; ".join(found.warnings)

    def delete_entity(self, request: Any, _response: Any) -> None:
        """Any but a robot that the simulator was started with."""
        self._operations.delete(request.entity)

    def get_spawnables(self, request: Any, response: Any) -> str:
        """The presets."""
        for name in list_shipped("robots"):
            bounds = _box(robot_bounds(load_parameters(robot=name)))
            spawnable = Spawnable(description=f"the robot {name}", spawn_bounds=bounds)
            getattr(spawnable, "entity_resource", spawnable).uri = name
            response.spawnables.append(spawnable)
        return f"not searched: {shown(', '.join(request.sources))}" if request.sources else ""


def _state_of(stamp: int, entity: Entity) -> EntityState:
    state = EntityState()
    state.header.frame_id, state.header.stamp = WORLD, time_message(stamp)
    state.pose.position = Point(**dict(zip("xyz", entity.frame[:3, 3].tolist(), strict=True)))
    turn = quaternion_from_matrix(entity.frame)
    state.pose.orientation = Quaternion(**dict(zip("xyzw", turn, strict=True)))
    state.twist.linear.x, state.twist.linear.y = entity.velocity.real, entity.velocity.imag
    state.twist.angular.z = entity.turn_rate
    return state


def _vectors(message: Any) -> Floats:
    """The linear and the angular row of a Twist or an Accel."""
    rows = np.array([(part.x, part.y, part.z) for part in (message.linear, message.angular)])
    if not (np.abs(rows) < _ABSURD).all():
        raise InputError("a velocity or an acceleration is not finite, or out of all range")
    return rows


def _box(bounds: Floats | None) -> Bounds:
    """The standard has the upper corner first."""
    if bounds is None:
        return Bounds(type=Bounds.TYPE_EMPTY)
    corners = [Vector3(x=x, y=y, z=z) for x, y, z in bounds[::-1].tolist()]
    return Bounds(type=Bounds.TYPE_BOX, points=corners)


class SimulationServices:
    """A method has its service's name. What it returns is told to the caller and the log."""

    def __init__(self, operations: Operations) -> None:
        self._operations = operations

    def get_simulator_features(self, _request: Any, response: Any) -> None:
        """Version 1.0 of the standard knows nothing of worlds."""
        names = [*_FEATURES, *["SIMULATION_RESET_TIME"] * self._operations.can_reset_time]
        known = (name for name in names if hasattr(SimulatorFeatures, name))
        response.features.features = sorted(getattr(SimulatorFeatures, name) for name in known)
        response.features.spawn_formats = ["sdf"]
        response.features.custom_info = "robo_sim, in 2D. get_spawnables lists the robots."

    def reset_simulation(self, request: Any, _response: Any) -> None:
        """SCOPE_ALL resets all that can be, but SCOPE_TIME by name must have its effect."""
        if request.scope in (request.SCOPE_DEFAULT, request.SCOPE_ALL):
            scope = Reset.ALL
        elif request.scope > Reset.ALL.value:
            raise RefusalError("FEATURE_UNSUPPORTED", f"{request.scope} has an unknown scope")
        elif Reset.TIME in (scope := Reset(request.scope)) and not self._operations.can_reset_time:
            raise RefusalError(
                "FEATURE_UNSUPPORTED",
                "the time goes back only with use_sim_time and publish_clock, without lockstep",
            )
        self._operations.reset(scope)

    def get_simulation_state(self, _request: Any, response: Any) -> None:
        """A world is loaded within one call, so no caller meets STATE_LOADING_WORLD."""
        response.state.state = _code_of(self._operations.state)

    def set_simulation_state(self, request: Any, _response: Any) -> None:
        """A stopped simulation can be paused, and then stepped from its start."""
        operations, target = self._operations, request.state.state
        transitions = {_code_of(RunState.QUITTING): operations.quit}
        if operations.state is not RunState.NO_WORLD:
            transitions[_code_of(RunState.PLAYING)] = operations.resume
            transitions[_code_of(RunState.PAUSED)] = operations.pause
            transitions[_code_of(RunState.STOPPED)] = operations.stop
        now = f"the simulation is {operations.state.value}"
        if target == _code_of(operations.state):
            raise RefusalError("ALREADY_IN_TARGET_STATE", f"{now} already")
        if target not in transitions:
            raise RefusalError("INCORRECT_TRANSITION", f"{now}, and can't be set to state {target}")
        transitions[target]()

    async def step_simulation(self, request: Any, _response: Any) -> None:
        """It answers after the last step."""
        await self._operations.step(request.steps)

    def load_world(self, request: Any, response: Any) -> str:
        """The old world stays unless the new one can be used."""
        operations, resource = self._operations, getattr(request, "world_resource", request)
        world = world_in(resource.uri, resource.resource_string, operations.parameters)
        check_omissions(
            world.omissions,
            assets=not request.ignore_missing_or_unsupported_assets,
            elements=request.fail_on_unsupported_element,
        )
        warnings = operations.load(world.scene, world.name)
        self.get_current_world(request, response)
        return "; ".join([*warnings, *world.warnings])

    def get_current_world(self, _request: Any, response: Any) -> None:
        """The empty plane is a world too."""
        self._need_world()
        name = self._operations.parameters.map
        response.world.name = PurePath(name).stem or "empty"
        response.world.world_resource.uri = "" if name == FROM_TEXT else name

    def unload_world(self, _request: Any, _response: Any) -> None:
        """The robots that the simulator was started with come back with the next world."""
        self._need_world()
        self._operations.unload()

    def _need_world(self) -> None:
        if self._operations.state is RunState.NO_WORLD:
            raise RefusalError("NO_WORLD_LOADED", "no world is loaded")


def _code_of(state: RunState) -> int:
    return int(getattr(SimulationState, f"STATE_{state.name}"))


class StandardServices:
    """Each is at the root and under the node's name."""

    def __init__(self, node: BaseNode, operations: Operations) -> None:
        self._node, self._operations = node, operations
        group = ReentrantCallbackGroup()  # one may wait for steps while the others are served
        for services in (SimulationServices(operations), EntityServices(operations)):
            for name, handler in inspect.getmembers(services, inspect.ismethod):
                kind = getattr(srv, name.title().replace("_", ""), None)
                if kind and not name.startswith("_"):
                    is_taken = node.params.gazebo_services and name in _CLASSIC
                    serve = functools.partial(self._serve, handler)
                    for scope in ("~/",) if is_taken else ("", "~/"):
                        node.create_service(kind, scope + name, serve, callback_group=group)
        self._actions: list[Any] = [
            ActionServer(
                node,
                SimulateSteps,
                f"{scope}simulate_steps",
                self._simulate_steps,
                cancel_callback=lambda _: CancelResponse.ACCEPT,
                callback_group=group,
            )
            for scope in ("", "~/")
        ]

    def close(self) -> None:
        """An action server would keep DDS open."""
        for action in self._actions:
            action.destroy()

    async def _serve(self, handler: Handler, request: Any, response: Any) -> Any:
        try:
            await self._operations.until_restarted()
            remark = handler(request, response)
            remark = await remark if inspect.isawaitable(remark) else remark
            await self._operations.until_restarted()
            code = "OK"
            if remark:
                self._node.warn(remark)
        except RefusalError as error:
            code, remark = error.code, str(error)
        except TiltError as error:
            code, remark = "INVALID_POSE", str(error)
        except (InputError, OSError) as error:
            code, remark = "OPERATION_FAILED", str(error)
        except Exception as error:  # a fault of ours must not end everybody's simulation
            self._node.get_logger().error(traceback.format_exc())
            code, remark = "OPERATION_FAILED", repr(error)
        if hasattr(response, "result"):
            # Older versions lack some of a service's own codes.
            general = getattr(Result, f"RESULT_{code}", Result.RESULT_OPERATION_FAILED)
            response.result.result = getattr(response, code, general)
            response.result.error_message = (remark or "")[:_LONGEST_MESSAGE]
        return response

    async def _simulate_steps(self, goal: Any) -> Any:
        steps, told = goal.request.steps, 0

        def go_on(done: int) -> bool:
            nonlocal told
            if done > told:
                told = done
                goal.publish_feedback(
                    SimulateSteps.Feedback(completed_steps=done, remaining_steps=steps - done)
                )
            return not goal.is_cancel_requested

        result = await self._serve(
            lambda *_: self._operations.step(steps, go_on), goal.request, SimulateSteps.Result()
        )
        if goal.is_cancel_requested:
            goal.canceled()
        elif result.result.result == Result.RESULT_OK:
            goal.succeed()
        else:
            goal.abort()
        return result
