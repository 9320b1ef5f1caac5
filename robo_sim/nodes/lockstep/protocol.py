"""Lock-step's internal topics, and the adapter that hands a node its messages directly.

The public topics are the same as in free-running time. What our own nodes must tell each other
beside them goes over these, in each robot's namespace.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.executors import Executor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.qos import QoSProfile

from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.topics import PolledSubscription

# Float64MultiArray: a reading's stamp, and the speed and turn rate with which our controller
# answers it. A Twist has no stamp, and a repeat that passed for a new answer would spoil the run.
ANSWER_TOPIC = "_lockstep/answer"
# Int64MultiArray: a reading's stamp, and whether the odometry should wait for a gyro sample for it.
GYRO_NOTICE_TOPIC = "_lockstep/gyro"
# Int64MultiArray: the stamp of an odom that has gone out, and to how many subscribers.
ODOM_SENT_TOPIC = "_lockstep/odom_sent"

_EXECUTOR_PERIOD = 0.02  # s; how often lock-step makes way for services and timers

Input = tuple[PolledSubscription, Callable[[Any], None]]


class LockstepNode(BaseNode):
    """A node whose `inputs` come reliably, and bypass the executor."""

    inputs: Sequence[Input] = ()

    def add_input(
        self, message_type: Any, topic: str, callback: Callable[[Any], None], depth: int = 10
    ) -> None:
        """Subscribe to a topic of the control cycle. Inputs are delivered in this order."""
        subscription = PolledSubscription(self, message_type, topic, QoSProfile(depth=depth))
        self.inputs = [*self.inputs, (subscription, callback)]

    def after_inputs(self) -> None:
        """Do nothing. Subclasses act here after each poll of the inputs, at 50 Hz or more."""


class LockstepSpinner:
    """Waits on the nodes' `inputs` alone, and only now and then lets the executor run.

    The executor looks at all of a node's services, timers and topics for each message, which would
    take most of a lock-step period.
    """

    def __init__(self, nodes: Sequence[BaseNode], executor: Executor) -> None:
        self._nodes = [node for node in nodes if isinstance(node, LockstepNode)]
        self._inputs = [item for node in self._nodes for item in node.inputs]
        self._executor, self._executor_due = executor, 0.0
        context: Any = nodes[0].context
        self._wait_set = rclpy_implementation.WaitSet(
            len(self._inputs), 0, 0, 0, 0, 0, context.handle
        )

    def spin_once(self) -> None:
        """Wait for messages, and deliver them; or run one of the executor's callbacks."""
        if time.monotonic() >= self._executor_due:
            self._executor.spin_once(timeout_sec=0.0)
            self._executor_due = time.monotonic() + _EXECUTOR_PERIOD
            return
        self._wait_set.clear_entities()
        for polled, _ in self._inputs:
            self._wait_set.add_subscription(polled.subscription.handle)
        self._wait_set.wait(round(_EXECUTOR_PERIOD * 1e9))
        dispatch_inputs(self._inputs)
        for node in self._nodes:
            node.after_inputs()


def dispatch_inputs(inputs: Sequence[Input]) -> None:
    """Hand the messages that have come to their callbacks."""
    for subscription, callback in inputs:
        for message in list(subscription):
            callback(message)
