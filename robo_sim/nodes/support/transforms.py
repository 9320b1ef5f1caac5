"""TF, as plain TFMessage. Without tf2_msgs the nodes warn once and run without it."""

from collections.abc import Iterator, Sequence

from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message

from robo_sim.core.geometry import Pose
from robo_sim.nodes.support.messages import MAP, read_pose
from robo_sim.nodes.support.topics import LATCHED, Mailbox, incoming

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
    """Sends a fixed set of (parent, child) transforms. Fill `transforms`, then `send`."""

    def __init__(
        self, node: Node, links: Sequence[tuple[str, str]], *, static: bool = False
    ) -> None:
        self._messages = [TransformStamped(child_frame_id=child) for _, child in links]
        for message, (parent, _) in zip(self._messages, links, strict=True):
            message.header.frame_id = parent
        self.transforms = [message.transform for message in self._messages]
        self._static = static
        self._last_stamp: Time | None = None
        self._publisher = None
        if _available(node):
            topic, qos = ("/tf_static", LATCHED) if static else ("/tf", QoSProfile(depth=_DEPTH))
            self._publisher = node.create_publisher(TFMessage, topic, qos)
            self._bundle = TFMessage(transforms=self._messages)

    def send(self, stamp: Time) -> None:
        """Publish, unless this stamp has been sent: TF warns about repeats."""
        repeated, self._last_stamp = stamp == self._last_stamp, stamp
        if (
            self._publisher
            and not repeated
            and (self._static or self._publisher.get_subscription_count())
        ):
            for message in self._messages:
                message.header.stamp = stamp
            self._publisher.publish(self._bundle)


class MapListener:
    """Keeps the latest map -> `frame` from TF."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._fixed: dict[str, Pose] = {}
        self._moving: dict[str, Pose] = {}
        self._static: Mailbox | None = None
        self._stream: Mailbox | None = None
        if _available(node):
            latched = QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self._static = Mailbox(node, TFMessage, "/tf_static", latched, raw=True)

    def poll(self, frame: str) -> None:
        """Look through what has come."""
        if self._static is None:
            return
        self._fixed.update(_children_of_map(self._static, MAP))
        # A frame has one parent, so a static link makes the busy /tf needless.
        if frame == MAP or frame in self._fixed:
            if self._stream:
                self._node.destroy_subscription(self._stream.subscription)
            self._stream = None
        elif self._stream is None:
            self._stream = Mailbox(self._node, TFMessage, "/tf", incoming(depth=_DEPTH), raw=True)
        else:
            self._moving.update(_children_of_map(self._stream, frame))

    def origin_of(self, frame: str) -> Pose:
        """Where `frame` lies in the map; the identity if TF has not said."""
        self.poll(frame)
        return self._fixed.get(frame) or self._moving.get(frame, Pose())


def _children_of_map(mailbox: Mailbox, mentioning: str) -> Iterator[tuple[str, Pose]]:
    names = [name.encode() + b"\0" for name in (MAP, mentioning)]
    for raw in mailbox:
        # Nearly all of TF is about other frames, and not worth unpacking.
        if all(name in raw for name in names):
            for link in deserialize_message(raw, TFMessage).transforms:
                pose = read_pose(link.transform.translation, link.transform.rotation)
                if pose and link.header.frame_id == MAP:
                    yield link.child_frame_id, pose
