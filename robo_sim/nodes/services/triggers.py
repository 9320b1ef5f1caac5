"""pause, resume and reset, which need no package beyond std_srvs."""

import functools
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from std_srvs.srv import Trigger

from robo_sim.core.errors import InputError
from robo_sim.nodes.services.operations import Operations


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
