"""Lets a service wait for the simulator without holding up the node's other work."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.task import Future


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
