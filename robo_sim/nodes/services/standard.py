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
from geometry_msgs.msg import Vector3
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
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.access import list_shipped
from robo_sim.files.parameter_stack import load_parameters
from robo_sim.nodes.services import resources
from robo_sim.nodes.services.operations import WORLD_FRAME, Operations, ResetScope, ServiceError
from robo_sim.nodes.support.messages import time_message
from robo_sim.simulation.entities import (
    Entity,
    EntityKind,
    TiltError,
    quaternion_from_matrix,
    robot_bounds,
)
from robo_sim.simulation.simulation import RunState

_FEATURES = """
    SPAWNING SPAWNING_RESOURCE_STRING SPAWNABLES DELETING
    ENTITY_BOUNDS ENTITY_BOUNDS_BOX ENTITY_CATEGORIES
    ENTITY_STATE_GETTING ENTITY_STATE_SETTING ENTITY_INFO_GETTING
    SIMULATION_RESET SIMULATION_RESET_STATE SIMULATION_RESET_SPAWNED
    SIMULATION_STATE_GETTING SIMULATION_STATE_SETTING SIMULATION_STATE_PAUSE
    STEP_SIMULATION_SINGLE STEP_SIMULATION_MULTIPLE STEP_SIMULATION_ACTION
    WORLD_LOADING WORLD_RESOURCE_STRING WORLD_UNLOADING WORLD_INFO_GETTING
""".split()
_CATEGORIES = {
    EntityKind.ROBOT: EntityCategory.CATEGORY_ROBOT,
    EntityKind.MOVING_OBSTACLE: EntityCategory.CATEGORY_DYNAMIC_OBJECT,
    EntityKind.STATIC_OBSTACLE: EntityCategory.CATEGORY_STATIC_OBJECT,
}
_GAZEBO_NAMES = ("reset_simulation", "spawn_entity", "delete_entity")  # with other types there
_MAX_MESSAGE_LENGTH = 10_000  # an error may quote a request
_MAX_PATTERN_LENGTH = 10_000  # a list of some hundred names fits
_MAX_MATCH_TIME = 0.25  # s of CPU time, since a pattern such as (a*)*b can take years
_MAX_VELOCITY = 1e12  # or acceleration; sums of smaller ones never overflow

# Python reads POSIX's extended expressions, except for these.
_POSIX_CLASSES = {
    "alnum": "A-Za-z0-9", "alpha": "A-Za-z", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~", "space": r"\s",
    "punct": re.escape(string.punctuation), "upper": "A-Z", "xdigit": "0-9A-Fa-f",
}  # fmt: skip


class StandardServices:
    """Offers each public method as the service of its name, at the root and under the node's name.

    A method fills in the response or raises InputError. Text that it returns is a warning.
    """

    def __init__(self, operations: Operations) -> None:
        node = self._node = operations.node
        self._operations, self._simulation = operations, operations.simulation
        group = ReentrantCallbackGroup()  # one may wait for steps while the others are served
        for name, handler in inspect.getmembers(self, inspect.ismethod):
            service_type = getattr(srv, name.title().replace("_", ""), None)
            if service_type and not name.startswith("_"):
                is_taken = node.params.gazebo_services and name in _GAZEBO_NAMES
                serve = functools.partial(self._serve, handler)
                for prefix in ("~/",) if is_taken else ("", "~/"):
                    node.create_service(service_type, prefix + name, serve, callback_group=group)
        for prefix in ("", "~/"):
            server: Any = ActionServer(
                node,
                SimulateSteps,
                f"{prefix}simulate_steps",
                self._simulate_steps,
                cancel_callback=lambda _: CancelResponse.ACCEPT,
                callback_group=group,
            )
            node.hooks.shutdown.append(server.destroy)  # or it would keep DDS open

    async def _serve(self, handler: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        """Call a handler, waiting out any reset, and put its outcome into the response's result."""
        try:
            await self._operations.wait_for_reset()
            message = handler(request, response)
            message = await message if inspect.isawaitable(message) else message
            await self._operations.wait_for_reset()
            code = "OK"
            if message:
                self._node.warn(message)
        except ServiceError as error:
            code, message = error.code, str(error)
        except TiltError as error:
            code, message = "INVALID_POSE", str(error)
        except (InputError, OSError) as error:
            code, message = "OPERATION_FAILED", str(error)
        except Exception as error:  # a bug in a handler must not end everybody's simulation
            self._node.get_logger().error(traceback.format_exc())
            code, message = "OPERATION_FAILED", repr(error)
        if hasattr(response, "result"):
            # Older versions lack some of a service's own codes.
            general = getattr(Result, f"RESULT_{code}", Result.RESULT_OPERATION_FAILED)
            response.result.result = getattr(response, code, general)
            response.result.error_message = (message or "")[:_MAX_MESSAGE_LENGTH]
        return response

    # The simulation

    def get_simulator_features(self, _request: Any, response: Any) -> None:
        names = [*_FEATURES, "SIMULATION_RESET_TIME"] if self._node.can_rewind else _FEATURES
        known = (name for name in names if hasattr(SimulatorFeatures, name))  # 1.0 has no worlds
        response.features.features = sorted(getattr(SimulatorFeatures, name) for name in known)
        response.features.spawn_formats = ["sdf"]
        response.features.custom_info = "robo_sim, in 2D. get_spawnables lists the robots."

    def reset_simulation(self, request: Any, _response: Any) -> None:
        # SCOPE_ALL resets all that can be, but an explicit SCOPE_TIME must have its effect.
        if request.scope in (request.SCOPE_DEFAULT, request.SCOPE_ALL):
            scope = ResetScope.ALL
        elif request.scope > ResetScope.ALL.value:
            raise ServiceError("FEATURE_UNSUPPORTED", f"{request.scope} has an unknown scope")
        elif ResetScope.TIME in (scope := ResetScope(request.scope)) and not self._node.can_rewind:
            raise ServiceError(
                "FEATURE_UNSUPPORTED",
                "the time goes back only with use_sim_time and publish_clock, without lockstep",
            )
        self._operations.reset(scope)

    def get_simulation_state(self, _request: Any, response: Any) -> None:
        response.state.state = _state_code(self._simulation.run_state)

    def set_simulation_state(self, request: Any, _response: Any) -> None:
        operations, state, code = self._operations, self._simulation.run_state, request.state.state
        transitions = {_state_code(RunState.QUITTING): operations.quit}
        if state is not RunState.NO_WORLD:
            transitions[_state_code(RunState.PLAYING)] = operations.resume
            transitions[_state_code(RunState.PAUSED)] = operations.pause
            transitions[_state_code(RunState.STOPPED)] = operations.stop
        now = f"the simulation is {state.value}"
        if code == _state_code(state):
            raise ServiceError("ALREADY_IN_TARGET_STATE", f"{now} already")
        if code not in transitions:
            raise ServiceError("INCORRECT_TRANSITION", f"{now}, and can't be set to state {code}")
        transitions[code]()

    async def step_simulation(self, request: Any, _response: Any) -> None:
        await self._operations.step(request.steps)

    async def _simulate_steps(self, goal: Any) -> Any:
        """Execute a SimulateSteps goal: step the paused simulation, with feedback."""
        steps, reported = goal.request.steps, 0

        def on_progress(done: int) -> bool:
            nonlocal reported
            if done > reported:
                reported = done
                goal.publish_feedback(
                    SimulateSteps.Feedback(completed_steps=done, remaining_steps=steps - done)
                )
            return not goal.is_cancel_requested

        result = SimulateSteps.Result()
        await self._serve(lambda *_: self._operations.step(steps, on_progress), None, result)
        if goal.is_cancel_requested:
            goal.canceled()
        elif result.result.result == Result.RESULT_OK:
            goal.succeed()
        else:
            goal.abort()
        return result

    # Worlds

    def load_world(self, request: Any, response: Any) -> str:
        resource = getattr(request, "world_resource", request)
        world = resources.load_world_resource(resource, self._simulation.scenario.parameters)
        resources.check_omissions(
            world.omissions,
            assets=not request.ignore_missing_or_unsupported_assets,
            elements=request.fail_on_unsupported_element,
        )
        warnings = self._operations.load_world(world.scene, world.name)
        self.get_current_world(request, response)
        return "; ".join([*warnings, *world.warnings])

    def get_current_world(self, _request: Any, response: Any) -> None:
        self._operations.require_world("NO_WORLD_LOADED")
        name = self._simulation.scenario.parameters.map
        response.world.name = PurePath(name).stem or "empty"
        response.world.world_resource.uri = "" if name == resources.FROM_TEXT else name

    def unload_world(self, _request: Any, _response: Any) -> None:
        self._operations.require_world("NO_WORLD_LOADED")
        self._operations.unload_world()

    # Entities

    def get_entities(self, request: Any, response: Any) -> None:
        _, entities = self._operations.get_entities()
        response.entities = [entity.name for entity in _apply_filters(entities, request.filters)]

    def get_entities_states(self, request: Any, response: Any) -> None:
        stamp, entities = self._operations.get_entities()
        entities = _apply_filters(entities, request.filters)
        response.entities = [entity.name for entity in entities]
        response.states = [_state_message(stamp, entity) for entity in entities]

    def get_entity_state(self, request: Any, response: Any) -> None:
        response.state = _state_message(*self._operations.get_entity(request.entity))

    def get_entity_info(self, request: Any, response: Any) -> None:
        _, entity = self._operations.get_entity(request.entity)
        response.info.category.category = _CATEGORIES[entity.kind]
        response.info.description = entity.kind.value

    def get_entity_bounds(self, request: Any, response: Any) -> None:
        response.bounds = _bounds_message(self._operations.get_entity(request.entity)[1].bounds)

    def set_entity_state(self, request: Any, _response: Any) -> None:
        operations, state = self._operations, request.state
        _, entity = operations.get_entity(request.entity)
        reference, frame, velocity = state.header.frame_id, None, None
        # Version 1 of the interface has no flags, and sets everything.
        if getattr(request, "set_pose", True):
            frame = operations.resolve_pose(state.pose, reference)
        if getattr(request, "set_twist", True):
            velocity = _read_vectors(state.twist) @ operations.lookup_frame(reference)[:3, :3].T
        sets_acceleration = getattr(request, "set_acceleration", True)
        accelerates = sets_acceleration and _read_vectors(state.acceleration).any()
        if accelerates and entity.kind is not EntityKind.ROBOT:  # a robot's is ignored
            raise InputError(f"{entity.name} is no robot, so it can't be given an acceleration")
        operations.move(entity.name, frame, velocity)

    def spawn_entity(self, request: Any, response: Any) -> str:
        operations, pose = self._operations, request.initial_pose
        frame = operations.resolve_pose(pose.pose, pose.header.frame_id)
        resource = getattr(request, "entity_resource", request)
        name, spawnable = resources.load_spawnable(resource, frame)
        name = operations.unique_name(request.name or name, allow_renaming=request.allow_renaming)
        if isinstance(spawnable, Parameters):
            operations.spawn_robot(name, spawnable, frame, request.entity_namespace)
        else:
            operations.spawn_obstacle(name, spawnable.spec)
        response.entity_name = name
        return "" if isinstance(spawnable, Parameters) else "; ".join(spawnable.warnings)

    def delete_entity(self, request: Any, _response: Any) -> None:
        self._operations.delete(request.entity)

    def get_spawnables(self, request: Any, response: Any) -> str:
        """List the shipped robot presets. Return a warning if `sources` asks for others."""
        for name in list_shipped("robots"):
            bounds = _bounds_message(robot_bounds(load_parameters(robot=name)))
            spawnable = Spawnable(description=f"the robot {name}", spawn_bounds=bounds)
            getattr(spawnable, "entity_resource", spawnable).uri = name
            response.spawnables.append(spawnable)
        return f"not searched: {abbreviate(', '.join(request.sources))}" if request.sources else ""


def _state_code(state: RunState) -> int:
    return int(getattr(SimulationState, f"STATE_{state.name}"))


def _state_message(stamp: int, entity: Entity) -> EntityState:
    state = EntityState()
    state.header.frame_id, state.header.stamp = WORLD_FRAME, time_message(stamp)
    position, turn = state.pose.position, state.pose.orientation
    position.x, position.y, position.z = entity.frame[:3, 3].tolist()
    turn.x, turn.y, turn.z, turn.w = quaternion_from_matrix(entity.frame)
    state.twist.linear.x, state.twist.linear.y = entity.velocity.real, entity.velocity.imag
    state.twist.angular.z = entity.turn_rate
    return state


def _bounds_message(bounds: Floats | None) -> Bounds:
    if bounds is None:
        return Bounds(type=Bounds.TYPE_EMPTY)
    corners = [Vector3(x=x, y=y, z=z) for x, y, z in bounds[::-1].tolist()]  # the upper one first
    return Bounds(type=Bounds.TYPE_BOX, points=corners)


def _read_vectors(message: Any) -> Floats:
    """Return the linear and the angular part of a Twist or an Accel, as two rows."""
    rows = np.array([(part.x, part.y, part.z) for part in (message.linear, message.angular)])
    if not (np.abs(rows) < _MAX_VELOCITY).all():
        raise InputError("a velocity or an acceleration is not finite, or out of all range")
    return rows


def _apply_filters(entities: list[Entity], filters: Any) -> list[Entity]:
    if filters.tags.tags:
        raise ServiceError("FEATURE_UNSUPPORTED", "entities have no tags")
    if categories := {item.category for item in filters.categories}:
        entities = [entity for entity in entities if _CATEGORIES[entity.kind] in categories]
    if filters.filter:
        entities = _filter_by_name(entities, filters.filter)
    if filters.bounds.type != Bounds.TYPE_EMPTY:
        entities = _filter_by_bounds(entities, filters.bounds)
    return entities


def _filter_by_name(entities: list[Entity], pattern: str) -> list[Entity]:
    """Keep those with a match anywhere in their name, as POSIX's regexec finds it."""

    def time_out(*_: object) -> None:
        raise InputError("the filter takes too long to match; avoid a repeat inside a repeat")

    if len(pattern) > _MAX_PATTERN_LENGTH:
        raise InputError(f"the filter is past the limit of {_MAX_PATTERN_LENGTH:,} characters")
    for name, characters in _POSIX_CLASSES.items():
        pattern = pattern.replace(f"[:{name}:]", characters)
    previous = signal.signal(signal.SIGVTALRM, time_out)  # only a signal can interrupt a match
    signal.setitimer(signal.ITIMER_VIRTUAL, _MAX_MATCH_TIME)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of syntax that later Pythons may read otherwise
            compiled = re.compile(pattern)
        return [entity for entity in entities if compiled.search(entity.name)]
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"the filter is no regular expression: {error}") from None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.0)
        signal.signal(signal.SIGVTALRM, previous)


def _filter_by_bounds(entities: list[Entity], bounds: Any) -> list[Entity]:
    if bounds.type not in (Bounds.TYPE_BOX, Bounds.TYPE_SPHERE):
        raise ServiceError("FEATURE_UNSUPPORTED", "the bounds must be a box or a sphere")
    numbers = [getattr(point, axis) for point in bounds.points for axis in "xyz"]
    if len(bounds.points) != 2 or any(map(math.isnan, numbers)):
        raise InputError("the bounds need two points, with no NaN")
    points = np.clip(numbers, -4.0 * MAX_COORDINATE, 4.0 * MAX_COORDINATE).reshape(2, 3)
    if bounds.type == Bounds.TYPE_BOX:
        return [entity for entity in entities if entity.overlaps_box(points)]
    if (radius := points[1, 0]) < 0.0:
        raise InputError("the sphere's radius is negative")
    return [entity for entity in entities if entity.overlaps_sphere(points[0], radius)]
