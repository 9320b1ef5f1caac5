"""TF, as plain TFMessage. Without tf2_msgs the nodes warn once and run without it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message

from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Pose
from robo_sim.nodes.support.messages import fill_pose, read_pose
from robo_sim.nodes.support.topics import LATCHED, PolledSubscription, Scope, best_effort

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

_DEPTH = 100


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
