"""A driven path for RViz: thinned and bounded, because a full one at 50 Hz would eat a core."""

from collections import deque

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from rclpy.node import Node

from robo_sim.core.geometry import Pose, distance_between
from robo_sim.nodes.support.messages import fill_pose, time_message
from robo_sim.nodes.support.topics import RELIABLE

MAX_POSES = 500
_LONGEST_STEP, _SHORTEST_STEP, _BEND = 0.1, 0.01, 0.05  # m, m, rad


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
