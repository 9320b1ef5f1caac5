"""The robots' ends of the graph, which come and go with a spawned robot."""

import functools
import itertools
import posixpath
import re
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped

from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import shown
from robo_sim.nodes.odometry_node import OdometryNode
from robo_sim.nodes.services.refusal import RefusalError
from robo_sim.nodes.sim.robot_topics import RobotTopics
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.topics import best_effort
from robo_sim.physics.models.model import pose_to_transform

_PART = r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*_?"
_NAMESPACE = re.compile(rf"/?{_PART}(/{_PART})*")
_LONGEST_NAMESPACE = 150  # characters; DDS takes 255, with the longest service's name
_GLOBAL_TOPICS = ("/tf", "/tf_static", "/clock", "/diagnostics")


class RobotWiring:
    """`move` puts a robot down at the frame that came on its initialpose."""

    def __init__(self, node: SimNode, move: Callable[[str, Floats], None]) -> None:
        self._node, self._move = node, move
        self._spawned: dict[str, tuple[OdometryNode, list[Callable[[], object]]]] = {}
        for link in node.robots.values():
            self._hear_initialpose(link)

    def check_namespace(self, namespace: str, code: str) -> None:
        """Refuse with `code` one that ROS can't take."""
        if len(self._full(namespace)) > _LONGEST_NAMESPACE or not _NAMESPACE.fullmatch(namespace):
            raise RefusalError(
                code,
                f"{shown(namespace)} can't be a robot's namespace: ROS needs a letter and then "
                f"letters, digits or single underscores, up to {_LONGEST_NAMESPACE} in all",
            )

    def owner_of(self, namespace: str) -> str:
        """The robot that has it already, if any."""
        owners = {
            self._full(link.scope.topic("")): name for name, link in self._node.robots.items()
        }
        return owners.get(self._full(namespace), "")

    def connect(self, name: str, namespace: str) -> None:
        """Give a spawned robot its topics, and an odometry node in this process."""
        node, before = self._node, self._endpoints()
        node.add_robot(name, namespace)
        node.subscribe_to_cmd_vel(name)
        link = node.robots[name]
        link.enable_lidar()
        self._hear_initialpose(link)
        own: list[Callable[[], object]] = [
            functools.partial(destroy, item)
            for item, destroy in self._endpoints().items()
            if item not in before
        ]
        # The process's own arguments are not for it, but it shares the global topics.
        remaps = (("-r", f"{topic}:={node.resolve_topic_name(topic)}") for topic in _GLOBAL_TOPICS)
        odometry = OdometryNode(
            link.scope.params,
            context=node.context,
            namespace=self._full(namespace),
            cli_args=["--ros-args", *itertools.chain(*remaps)],
            use_global_arguments=False,
        )
        self._spawned[name] = (odometry, own)
        assert node.executor
        node.executor.add_node(odometry)
        odometry.start()

    def disconnect_deleted(self) -> None:
        """Take down what belongs to robots that have left the world."""
        for name in self._spawned.keys() - self._node.simulation.robots.keys():
            del self._node.robots[name], self._node.cmd_vel[name]
            odometry, own = self._spawned.pop(name)
            for destroy in own:
                destroy()
            assert self._node.executor
            self._node.executor.remove_node(odometry)
            odometry.destroy_node()

    def close(self) -> None:
        """The simulator ends."""
        for odometry, _ in self._spawned.values():
            odometry.destroy_node()

    def _full(self, namespace: str) -> str:
        return posixpath.join(self._node.get_namespace(), namespace).rstrip("/")

    def _endpoints(self) -> dict[Any, Callable[[Any], object]]:
        node = self._node
        return {
            **dict.fromkeys(node.publishers, node.destroy_publisher),
            **dict.fromkeys(node.subscriptions, node.destroy_subscription),
            **dict.fromkeys(node.clients, node.destroy_client),
        }

    def _hear_initialpose(self, link: RobotTopics) -> None:
        if link.scope.params.teleport_on_initialpose:
            topic = link.scope.topic("initialpose")
            on_pose = functools.partial(self._on_initialpose, link)
            self._node.create_subscription(PoseWithCovarianceStamped, topic, on_pose, best_effort())

    def _on_initialpose(self, link: RobotTopics, message: Any) -> None:
        if (localization := link.odometry_monitor.localization) and localization.has_sent(message):
            return
        is_fixed = link.scope.params.map_to_odom == "fixed"
        frames = [MAP_FRAME, link.scope.odom_frame] if is_fixed else [MAP_FRAME]
        pose = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
        if message.header.frame_id not in frames:
            self._node.get_logger().warning(
                f"refused initialpose in frame '{message.header.frame_id}': it must be in "
                + " or ".join(frames)
            )
        elif pose is None:
            self._node.warn("dropped an initialpose that is not finite")
        else:
            try:
                self._move(link.onboard.robot.name, pose_to_transform(pose))
            except InputError as error:
                self._node.get_logger().warning(f"refused initialpose: {error}")
