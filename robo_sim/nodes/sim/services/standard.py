"""Offers ROS's simulation_interfaces, and turns what the services raise into result codes."""

import functools
import inspect
import traceback
from collections.abc import Callable
from typing import Any

from rclpy.action.server import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from simulation_interfaces import srv
from simulation_interfaces.action import SimulateSteps
from simulation_interfaces.msg import Result

from robo_sim.core.errors import InputError
from robo_sim.core.scenario.changing_world import TiltError
from robo_sim.nodes.sim.services.entity_services import EntityServices
from robo_sim.nodes.sim.services.operations import Operations
from robo_sim.nodes.sim.services.refusal import RefusalError
from robo_sim.nodes.sim.services.simulation_services import SimulationServices
from robo_sim.nodes.support.base import RoboNode

_CLASSIC = ("reset_simulation", "spawn_entity", "delete_entity")  # Gazebo's have other types
_LONGEST_MESSAGE = 10_000  # characters; an error may quote a request

Handler = Callable[[Any, Any], Any]  # takes a request and its response


class StandardServices:
    """Each is at the root and under the node's name."""

    def __init__(self, node: RoboNode, operations: Operations) -> None:
        self._node, self._operations = node, operations
        group = ReentrantCallbackGroup()  # one may wait for steps while the others are served
        for services in (SimulationServices(operations), EntityServices(operations)):
            for name, handler in inspect.getmembers(services, inspect.ismethod):
                kind = getattr(srv, name.title().replace("_", ""), None)
                if kind and not name.startswith("_"):
                    is_taken = node.settings.gazebo_services and name in _CLASSIC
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
