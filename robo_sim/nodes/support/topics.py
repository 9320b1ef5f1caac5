"""Quality of service, and cheap ways to send and receive."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

# Hidden, between our own nodes: odom with this stamp has gone out, to this many subscribers.
ODOMETRY_SENT = "_odom_sent"
# Likewise: at this stamp the robot was at rest after its route; the waypoint that it missed, or 0.
ROUTE_ENDED = "_route_ended"

# Reliable out and best-effort in match every peer.
RELIABLE = QoSProfile(depth=10)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def incoming(reliable: bool = False, depth: int = 10) -> QoSProfile:
    """For a subscription. Only lock-step, which can't lose a message, asks for reliability."""
    policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
    return QoSProfile(depth=depth, reliability=policy)


class _NeverRun(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> Any:
        return False


class Mailbox:
    """A subscription that its owner empties, instead of one that wakes the executor.

    Waking rclpy's executor costs several times as much as handling a message. A loop that runs
    at a fixed rate anyway saves that, and its jitter, by looking for new messages on each pass.
    """

    def __init__(
        self, node: Node, message_type: Any, topic: str, qos: QoSProfile, *, raw: bool = False
    ) -> None:
        self._group = _NeverRun()
        self._info: Any = None
        self.subscription = node.create_subscription(
            message_type, topic, lambda _: None, qos, callback_group=self._group, raw=raw
        )

    def __iter__(self) -> Iterator[Any]:
        """The messages that came since the last look, oldest first."""
        subscription = self.subscription
        with subscription.handle:
            take = subscription.handle.take_message
            while (taken := take(subscription.msg_type, subscription.raw)) is not None:
                self._info = taken[1]
                yield taken[0]

    @property
    def sent_at(self) -> float:
        """When the latest message was published, in seconds on its sender's wall clock."""
        return float(self._info["source_timestamp"] * 1e-9)


Delivery = tuple[Mailbox, Callable[[Any], None]]


class MailboxWaiter:
    """Waits on a few mailboxes alone. The executor looks at all of a node's services, timers and
    topics for each message, which would take most of a lock-step period."""

    def __init__(self, deliveries: Sequence[Delivery], context: Any) -> None:
        self._deliveries = deliveries
        self._wait_set = rclpy_implementation.WaitSet(
            len(deliveries), 0, 0, 0, 0, 0, context.handle
        )

    def deliver(self, timeout: float) -> None:
        """Wait for messages, and hand them to their callbacks."""
        self._wait_set.clear_entities()
        for mailbox, _ in self._deliveries:
            self._wait_set.add_subscription(mailbox.subscription.handle)
        self._wait_set.wait(round(timeout * 1e9))
        for mailbox, callback in self._deliveries:
            for message in list(mailbox):
                callback(message)
