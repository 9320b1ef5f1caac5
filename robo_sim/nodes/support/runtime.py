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
    with contextlib.closing(Spinner(nodes)) as spinner:
        while not stop.made and all(node.exit_status is None for node in nodes):
            spinner.turn()
    return max(node.exit_status or 0 for node in nodes)


class Spinner:
    """Starts nodes, and lets them work a little at a time."""

    def __init__(self, nodes: Sequence[RoboNode]) -> None:
        self._nodes, self._executors_turn = nodes, 0.0
        self._executor = SingleThreadedExecutor(context=nodes[0].context)
        for node in nodes:
            self._executor.add_node(node)
            node.start()
        deliveries = [delivery for node in nodes for delivery in node.lockstep_inputs]
        self._waiter = MailboxWaiter(deliveries, nodes[0].context) if deliveries else None

    def turn(self) -> None:
        """Wait for something to do, and do it."""
        if self._waiter is None:
            self._executor.spin_once()  # every node's housekeeping timer ends this wait
        elif time.monotonic() < self._executors_turn:
            self._waiter.deliver(_EXECUTOR_PERIOD)
            for node in self._nodes:
                node.after_delivery()
        else:
            self._executor.spin_once(timeout_sec=0.0)
            self._executors_turn = time.monotonic() + _EXECUTOR_PERIOD

    def close(self) -> None:
        """Left to the garbage collector, this can end in a traceback."""
        self._executor.shutdown()
