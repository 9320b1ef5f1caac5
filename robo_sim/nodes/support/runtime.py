"""Starts ROS, spins nodes, and shuts both down in order."""

import contextlib
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from robo_sim.core.errors import InputError
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.overrides import with_places
from robo_sim.nodes.support.stop import StopRequest
from robo_sim.nodes.support.topics import MailboxWaiter

_EXECUTOR_PERIOD = 0.02  # s; how often lock-step makes way for services and timers


@contextlib.contextmanager
def ros_session(arguments: Sequence[str]) -> Iterator[list[RoboNode]]:
    """Yields a list for the caller's nodes. They are finished, last first, on the way out."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = list(with_places(arguments, Path(folder)))
        try:
            rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            cause = re.sub(r", at \S+:\d+", "", " ".join(str(error).split()))
            raise InputError(f"ROS can't start with these arguments: {cause}") from None
    nodes: list[RoboNode] = []
    try:
        yield nodes
    finally:
        for node in reversed(nodes):
            node.finish()
        for node in nodes:
            node.destroy_node()
        rclpy.shutdown()


def spin(nodes: Sequence[RoboNode], stop: StopRequest) -> int:
    """Run until a node wants to exit, or a signal comes. Returns the exit status."""
    executor = SingleThreadedExecutor()
    try:
        for node in nodes:
            executor.add_node(node)
            node.start()
        _serve(executor, nodes, stop)
    finally:
        executor.shutdown()  # left to the garbage collector, it can end in a traceback
    return max(node.exit_status or 0 for node in nodes)


def _serve(executor: SingleThreadedExecutor, nodes: Sequence[RoboNode], stop: StopRequest) -> None:
    deliveries = [delivery for node in nodes for delivery in node.lockstep_inputs]
    waiter = MailboxWaiter(deliveries, executor.context) if deliveries else None
    executors_turn = 0.0
    while not stop.made and all(node.exit_status is None for node in nodes):
        if waiter is None:
            executor.spin_once()  # every node's housekeeping timer ends this wait
        elif time.monotonic() < executors_turn:
            waiter.deliver(_EXECUTOR_PERIOD)
        else:
            executor.spin_once(timeout_sec=0.0)
            executors_turn = time.monotonic() + _EXECUTOR_PERIOD
