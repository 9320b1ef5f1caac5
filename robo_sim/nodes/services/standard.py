"""Offers ROS's simulation_interfaces, and turns what the services raise into result codes."""

import functools
import inspect
import traceback
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from rclpy.action.server import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from simulation_interfaces import srv
from simulation_interfaces.action import SimulateSteps
from simulation_interfaces.msg import Result, SimulationState, SimulatorFeatures

from robo_sim.core.errors import InputError
from robo_sim.nodes.services.entities import EntityServices
from robo_sim.nodes.services.operations import Operations, Reset
from robo_sim.nodes.services.refusal import RefusalError
from robo_sim.nodes.services.resources import FROM_TEXT, check_omissions, world_in
from robo_sim.nodes.support.base import BaseNode
from robo_sim.simulation.editor import TiltError
from robo_sim.simulation.simulation import RunState

_FEATURES = (
    "SPAWNING", "SPAWNING_RESOURCE_STRING", "SPAWNABLES", "DELETING",
    "ENTITY_BOUNDS", "ENTITY_BOUNDS_BOX", "ENTITY_CATEGORIES",
    "ENTITY_STATE_GETTING", "ENTITY_STATE_SETTING", "ENTITY_INFO_GETTING",
    "SIMULATION_RESET", "SIMULATION_RESET_STATE", "SIMULATION_RESET_SPAWNED",
    "SIMULATION_STATE_GETTING", "SIMULATION_STATE_SETTING", "SIMULATION_STATE_PAUSE",
    "STEP_SIMULATION_SINGLE", "STEP_SIMULATION_MULTIPLE", "STEP_SIMULATION_ACTION",
    "WORLD_LOADING", "WORLD_RESOURCE_STRING", "WORLD_UNLOADING", "WORLD_INFO_GETTING",
)  # fmt: skip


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


_CLASSIC = ("reset_simulation", "spawn_entity", "delete_entity")  # Gazebo's have other types
_LONGEST_MESSAGE = 10_000  # characters; an error may quote a request

Handler = Callable[[Any, Any], Any]  # takes a request and its response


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
