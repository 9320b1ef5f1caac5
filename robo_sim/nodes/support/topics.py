"""QoS profiles, a robot's names, and the publishers and subscriptions that the nodes share.

TF is sent and read as plain TFMessage. Without tf2_msgs the nodes warn once and run without it.
"""

import importlib
import posixpath
from collections import deque
from collections.abc import Iterator, Sequence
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
from robo_sim.nodes.support.messages import fill_transform, planar_pose, pose_stamped

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

# Internal, from the controller to the simulator, as an Int64MultiArray: the stamp at which the
# robot was at rest after its route, and the waypoint that it missed or 0.
ROUTE_ENDED = "_route_ended"

# Reliable publishers and best-effort subscriptions match every peer.
RELIABLE = QoSProfile(depth=10)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_TF_DEPTH = 100

_MAX_PATH_POSES = 500
_STRAIGHT_SPACING, _CURVE_SPACING, _CURVE_ANGLE = 0.1, 0.01, 0.05  # m, m, rad


def best_effort(depth: int = 10) -> QoSProfile:
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


def message_class(type_name: str) -> Any:
    """Return the class of a type such as nav_msgs/msg/Odometry; None if it can't be imported."""
    package, _, name = type_name.rpartition("/")
    try:
        return getattr(importlib.import_module(package.replace("/", ".")), name, None)
    except ImportError:
        return None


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

    def create_publisher(self, message_type: Any, name: str, qos: QoSProfile = RELIABLE) -> Any:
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


class PathPublisher:
    """Publishes a driven path, thinned and bounded: a full one at 50 Hz would take a whole core."""

    def __init__(self, scope: Scope, topic: str, frame: str) -> None:
        self._publisher, self._frame = scope.create_publisher(Path, topic), frame
        self._poses: deque[PoseStamped] = deque(maxlen=_MAX_PATH_POSES - 1)
        self._kept: Pose | None = None
        self._latest: tuple[int, Pose] | None = None

    def add(self, stamp: int, pose: Pose) -> None:
        """Append the pose if it is far enough from the last one kept."""
        self._latest = (stamp, pose)
        if self._kept:
            is_curve = abs(pose.yaw - self._kept.yaw) > _CURVE_ANGLE
            spacing = _CURVE_SPACING if is_curve else _STRAIGHT_SPACING
            if distance_between(self._kept, pose) < spacing:
                return
        self._kept = pose
        self._poses.append(pose_stamped(self._frame, stamp, pose))

    def clear(self) -> None:
        self._poses.clear()
        self._kept = None

    def publish(self) -> None:
        """Publish the path up to the latest pose, if it has a subscriber."""
        if self._latest and self._publisher.get_subscription_count():
            head = pose_stamped(self._frame, *self._latest)
            self._publisher.publish(Path(header=head.header, poses=[*self._poses.copy(), head]))


def _has_tf(node: Node) -> bool:
    """Whether tf2_msgs is installed. If not, warn once."""
    if TFMessage is None:
        node.get_logger().warning("tf2_msgs is not installed: running without TF", once=True)
    return TFMessage is not None


class TfBroadcaster:
    """Publishes a fixed set of `transforms`, one for each pair of parent and child frames."""

    def __init__(
        self, scope: Scope, frames: Sequence[tuple[str, str]], *, static: bool = False
    ) -> None:
        self._messages = [TransformStamped(child_frame_id=child) for _, child in frames]
        for message, (parent, _) in zip(self._messages, frames, strict=True):
            message.header.frame_id = parent
        self.transforms = [message.transform for message in self._messages]
        self._static, self._publisher = static, None
        self._sent: tuple[Time, Pose | None] | None = None
        if _has_tf(scope.node):
            topic, qos = ("tf_static", LATCHED) if static else ("tf", QoSProfile(depth=_TF_DEPTH))
            self._publisher = scope.create_publisher(TFMessage, topic, qos)
            self._bundle = TFMessage(transforms=self._messages)

    def send(self, stamp: Time, pose: Pose | None) -> None:
        """Publish all, any `pose` as the first; but no repeat, and on tf only to a subscriber."""
        previous, self._sent = self._sent, (stamp, pose)
        if not self._publisher or self._sent == previous:
            return
        if self._static or self._publisher.get_subscription_count():
            if pose:
                fill_transform(self.transforms[0], pose)
            for message in self._messages:
                message.header.stamp = stamp
            self._publisher.publish(self._bundle)


class TfListener:
    """A polled subscription to tf or tf_static, whoever publishes there."""

    def __init__(self, scope: Scope, *, static: bool = False) -> None:
        self._node, self._messages = scope.node, None
        if _has_tf(scope.node):
            latched = QoSProfile(depth=_TF_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            name, qos = ("tf_static", latched) if static else ("tf", best_effort(_TF_DEPTH))
            topic = scope.topic(name)
            self._messages = PolledSubscription(scope.node, TFMessage, topic, qos, raw=True)

    def take(self, parent: str, child: str = "") -> Iterator[tuple[TransformStamped, Pose]]:
        """Yield the new transforms from `parent` to `child` or to any frame, and drop the rest."""
        names = [name.encode() + b"\0" for name in (parent, child)]
        for raw in self._messages or ():
            # Nearly all of TF is about other frames, and not worth deserializing.
            if all(name in raw for name in names):
                for item in deserialize_message(raw, TFMessage).transforms:
                    if item.header.frame_id != parent or child not in ("", item.child_frame_id):
                        continue
                    if pose := planar_pose(item.transform.translation, item.transform.rotation):
                        yield item, pose

    def destroy(self) -> None:
        if self._messages:
            self._node.destroy_subscription(self._messages.subscription)


class MapListener:
    """Keeps the latest transforms from the map to its child frames."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._tf_static = scope, TfListener(scope, static=True)
        self._tf: TfListener | None = None
        self._static: dict[str, Pose] = {}
        self._dynamic: dict[str, Pose] = {}

    def lookup(self, frame: str) -> Pose:
        """Poll TF, and return the pose of `frame` in the map; the identity if it is unknown."""
        for transform, pose in self._tf_static.take(MAP_FRAME):
            self._static[transform.child_frame_id] = pose
        # A frame has one parent, so a static transform makes the busy /tf needless.
        if frame == MAP_FRAME or frame in self._static:
            if self._tf:
                self._tf.destroy()
            self._tf = None
        else:
            self._tf = self._tf or TfListener(self._scope)
            for _, pose in self._tf.take(MAP_FRAME, frame):
                self._dynamic[frame] = pose
        return self._static.get(frame) or self._dynamic.get(frame, Pose())
