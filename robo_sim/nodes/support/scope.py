"""One robot's topics and frames, as a node sees them."""

import posixpath
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile

from robo_sim.core.parameters import Parameters
from robo_sim.files.urdf.writer import frame_name
from robo_sim.nodes.support.topics import RELIABLE


class Scope:
    """`namespace` lies below the node's own: only a simulator of several robots needs one."""

    def __init__(self, node: Node, settings: Parameters, namespace: str = "") -> None:
        self.node, self.settings, self._namespace = node, settings, namespace
        self.odom_frame = self.frame(settings.odom_frame_id)
        self.base_frame = self.frame(settings.base_frame_id)

    def frame(self, name: str) -> str:
        """The name of one of the robot's frames."""
        return frame_name(self.settings, name)

    def topic(self, name: str) -> str:
        """The name of one of its topics or services."""
        is_global = name in ("tf", "tf_static") and not self.settings.namespaced_tf
        return posixpath.join("/" if is_global else self._namespace, name)

    def publisher(self, message_type: Any, name: str, qos: QoSProfile = RELIABLE) -> Any:
        """For one of its topics."""
        return self.node.create_publisher(message_type, self.topic(name), qos)
