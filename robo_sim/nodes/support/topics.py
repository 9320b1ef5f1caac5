"""QoS profiles, a robot's names, and the publishers and subscriptions that the nodes share.

TF is sent and read as plain TFMessage. Without tf2_msgs the nodes warn once and run without it.
"""

import posixpath
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped, TransformStamped
from nav_msgs.msg import Path
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Pose, distance_between
from robo_sim.core.parameters import Parameters, frame_name
from robo_sim.nodes.support.messages import fill_pose, read_pose, time_message

# Internal, from the controller to the simulator, as an Int64MultiArray: the stamp at which the
# robot was at rest after its route, and the waypoint that it missed or 0.
ROUTE_ENDED = "_route_ended"

# Reliable publishers and best-effort subscriptions match every peer.
RELIABLE = QoSProfile(depth=10)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

_DEPTH = 100

MAX_POSES = 500
_LONGEST_STEP, _SHORTEST_STEP, _BEND = 0.1, 0.01, 0.05  # m, m, rad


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


def _available(node: Node) -> bool:
    if TFMessage is None:
        node.get_logger().warning("tf2_msgs is not installed: running without TF", once=True)
    return TFMessage is not None


class TransformSender:
    """Sends a fixed set of (parent, child) transforms. `send` moves the first of them."""

    def __init__(
        self, scope: Scope, links: Sequence[tuple[str, str]], *, static: bool = False
    ) -> None:
        self._messages = [TransformStamped(child_frame_id=child) for _, child in links]
        for message, (parent, _) in zip(self._messages, links, strict=True):
            message.header.frame_id = parent
        self.transforms = [message.transform for message in self._messages]
        self._static = static
        self._sent: tuple[Time, Pose | None] | None = None
        self._publisher = None
        if _available(scope.node):
            topic, qos = ("tf_static", LATCHED) if static else ("tf", QoSProfile(depth=_DEPTH))
            self._publisher = scope.publisher(TFMessage, topic, qos)
            self._bundle = TFMessage(transforms=self._messages)

    def send(self, stamp: Time, pose: Pose | None) -> None:
        """Publish, with any `pose` as the first. TF warns about a repeat, but takes a new value."""
        repeated, self._sent = (stamp, pose) == self._sent, (stamp, pose)
        if (
            self._publisher
            and not repeated
            and (self._static or self._publisher.get_subscription_count())
        ):
            if pose:
                fill_pose(self.transforms[0].translation, self.transforms[0].rotation, pose)
            for message in self._messages:
                message.header.stamp = stamp
            self._publisher.publish(self._bundle)


class MapListener:
    """Keeps the latest map -> `frame` from TF."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._fixed: dict[str, Pose] = {}
        self._moving: dict[str, Pose] = {}
        self._static: PolledSubscription | None = None
        self._stream: PolledSubscription | None = None
        if _available(scope.node):
            latched = QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self._static = PolledSubscription(
                scope.node, TFMessage, scope.topic("tf_static"), latched, raw=True
            )

    def poll(self, frame: str) -> None:
        """Look through what has come."""
        if self._static is None:
            return
        self._fixed.update(_children_of_map(self._static, MAP_FRAME))
        # A frame has one parent, so a static link makes the busy /tf needless.
        if frame == MAP_FRAME or frame in self._fixed:
            if self._stream:
                self._scope.node.destroy_subscription(self._stream.subscription)
            self._stream = None
        elif self._stream is None:
            self._stream = _stream(self._scope)
        else:
            self._moving.update(_children_of_map(self._stream, frame))

    def origin_of(self, frame: str) -> Pose:
        """Where `frame` lies in the map; the identity if TF has not said."""
        self.poll(frame)
        return self._fixed.get(frame) or self._moving.get(frame, Pose())


class LinkListener:
    """Hears one link of the tree, whoever sends it."""

    def __init__(self, scope: Scope, parent: str, child: str) -> None:
        self._parent, self._child = parent, child
        self._mailbox = _stream(scope) if _available(scope.node) else None

    def __iter__(self) -> Iterator[tuple[Any, Pose]]:
        """Each TransformStamped since the last look, and its pose."""
        for link, pose in _links(self._mailbox or (), self._parent, self._child):
            if link.child_frame_id == self._child:
                yield link, pose


def _stream(scope: Scope) -> PolledSubscription:
    return PolledSubscription(
        scope.node, TFMessage, scope.topic("tf"), best_effort(depth=_DEPTH), raw=True
    )


def _children_of_map(mailbox: PolledSubscription, mentioning: str) -> Iterator[tuple[str, Pose]]:
    return ((link.child_frame_id, pose) for link, pose in _links(mailbox, MAP_FRAME, mentioning))


def _links(mailbox: Iterable[bytes], parent: str, mentioning: str) -> Iterator[tuple[Any, Pose]]:
    names = [name.encode() + b"\0" for name in (parent, mentioning)]
    for raw in mailbox:
        # Nearly all of TF is about other frames, and not worth unpacking.
        if all(name in raw for name in names):
            for link in deserialize_message(raw, TFMessage).transforms:
                pose = read_pose(link.transform.translation, link.transform.rotation)
                if pose and link.header.frame_id == parent:
                    yield link, pose


class Trail:
    """Collects poses at any rate, and publishes them when asked."""

    def __init__(self, node: Node, topic: str, frame: str) -> None:
        self._publisher = node.create_publisher(Path, topic, RELIABLE)
        self._frame = frame
        self._poses: deque[PoseStamped] = deque(maxlen=MAX_POSES - 1)
        self._kept: Pose | None = None
        self._latest: tuple[int, Pose] | None = None

    def add(self, stamp: int, pose: Pose) -> None:
        """Keep the pose if the path has gone on or bent enough."""
        self._latest = (stamp, pose)
        if self._kept:
            bent = abs(pose.yaw - self._kept.yaw) > _BEND
            if distance_between(self._kept, pose) < (_SHORTEST_STEP if bent else _LONGEST_STEP):
                return
        self._kept = pose
        self._poses.append(self._message(stamp, pose))

    def clear(self) -> None:
        """Start a new path."""
        self._poses.clear()
        self._kept = None

    def publish(self) -> None:
        """Send the path up to the latest pose, if anyone listens."""
        if self._latest and self._publisher.get_subscription_count():
            head = self._message(*self._latest)
            self._publisher.publish(Path(header=head.header, poses=[*self._poses.copy(), head]))

    def _message(self, stamp: int, pose: Pose) -> PoseStamped:
        message = PoseStamped()
        message.header.frame_id, message.header.stamp = self._frame, time_message(stamp)
        fill_pose(message.pose.position, message.pose.orientation, pose)
        return message
