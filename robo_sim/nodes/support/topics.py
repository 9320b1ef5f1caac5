"""Quality of service, a robot's topic and frame names, and subscriptions that are polled."""

import posixpath
from collections.abc import Iterator
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from robo_sim.core.parameters import Parameters, frame_name

# Internal, from the controller to the simulator, as an Int64MultiArray: the stamp at which the
# robot was at rest after its route, and the waypoint that it missed or 0.
ROUTE_ENDED = "_route_ended"

# Reliable publishers and best-effort subscriptions match every peer.
RELIABLE = QoSProfile(depth=10)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def best_effort(depth: int = 10) -> QoSProfile:
    """Return the QoS for a subscription that may lose a message."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


class Scope:
    """One robot's topics and frames. Only a simulator of several robots needs a `namespace`."""

    def __init__(self, node: Node, params: Parameters, namespace: str = "") -> None:
        self.node, self.params, self._namespace = node, params, namespace
        self.odom_frame = self.frame(params.odom_frame_id)
        self.base_frame = self.frame(params.base_frame_id)

    def frame(self, name: str) -> str:
        """Return the name of one of the robot's frames, with its prefix."""
        return frame_name(self.params, name)

    def topic(self, name: str) -> str:
        """Return the name of one of the robot's topics or services, relative to the node."""
        is_global = name in ("tf", "tf_static") and not self.params.namespaced_tf
        return posixpath.join("/" if is_global else self._namespace, name)

    def full_name(self, name: str) -> str:
        """Return the absolute name of one of the robot's topics, after any remapping."""
        return self.node.resolve_topic_name(self.topic(name))

    def publisher(self, message_type: Any, name: str, qos: QoSProfile = RELIABLE) -> Any:
        """Create a publisher for one of the robot's topics."""
        return self.node.create_publisher(message_type, self.topic(name), qos)


class _NeverExecuted(ReentrantCallbackGroup):
    """Keeps the executor from waiting for a subscription."""

    def can_execute(self, entity: Any) -> Any:
        return False


class PolledSubscription:
    """A subscription whose owner takes the messages, as rclcpp's `Subscription::take` allows.

    Waking rclpy's executor costs several times as much as handling a message. A loop that runs at a
    fixed rate anyway saves that, and its jitter, by polling on each pass.
    """

    def __init__(
        self, node: Node, message_type: Any, topic: str, qos: QoSProfile, *, raw: bool = False
    ) -> None:
        self._info: Any = None
        self.subscription = node.create_subscription(
            message_type, topic, lambda _: None, qos, callback_group=_NeverExecuted(), raw=raw
        )

    def __iter__(self) -> Iterator[Any]:
        """Take the messages that have come, oldest first."""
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
