"""Starts ROS, spins nodes, and shuts both down in order."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from robo_sim.core.errors import InputError
from robo_sim.nodes.support.base import BaseNode


@contextlib.contextmanager
def ros_session(arguments: Sequence[str]) -> Iterator[list[BaseNode]]:
    """Start ROS, and yield a list for the caller's nodes. They are shut down, last first."""
    try:
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        cause = re.sub(r", at \S+:\d+", "", " ".join(str(error).split()))
        raise InputError(f"ROS can't start with these arguments: {cause}") from None
    nodes: list[BaseNode] = []
    try:
        yield nodes
    finally:
        for node in reversed(nodes):
            node.on_shutdown()
        for node in nodes:
            node.destroy_node()
        rclpy.shutdown()


def spin(nodes: Sequence[BaseNode], should_stop: Callable[[], bool]) -> int:
    """Run the nodes until one wants to exit, or `should_stop`. Return the exit status."""
    executor = SingleThreadedExecutor(context=nodes[0].context)
    try:
        for node in nodes:
            executor.add_node(node)
            node.start()
        spin_once: Callable[[], None] = executor.spin_once  # the status timer ends its wait
        if nodes[0].params.lockstep:
            from robo_sim.nodes.lockstep.protocol import LockstepSpinner

            spin_once = LockstepSpinner(nodes, executor).spin_once
        while not should_stop() and all(node.exit_status is None for node in nodes):
            spin_once()
    finally:
        executor.shutdown()  # left to the garbage collector, this can end in a traceback
    return max(node.exit_status or 0 for node in nodes)
