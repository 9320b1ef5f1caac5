"""The robots' ends of the graph, which come and go with a spawned robot."""

import functools
import posixpath
import re
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped

from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import shown
from robo_sim.core.parameters import Parameters
from robo_sim.nodes.odometry_node import OdometryNode
from robo_sim.nodes.services.refusal import RefusalError
from robo_sim.nodes.sim.bridge import SimBridge
from robo_sim.nodes.sim.pacing import Pacing
from robo_sim.nodes.sim.robot_link import RobotLink
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.topics import incoming
from robo_sim.physics.models.model import planar
from robo_sim.simulation.scenario import Scenario

_PART = r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*_?"
_NAMESPACE = re.compile(rf"/?{_PART}(/{_PART})*")
_LONGEST_NAMESPACE = 150  # characters; DDS takes 255, with the longest service's name
_GLOBAL_TOPICS = ("/tf", "/tf_static", "/clock", "/diagnostics")


class _SpawnedOdometry(OdometryNode):
    def __init__(self, parameters: Parameters, simulator: RoboNode, namespace: str) -> None:
        self.own_namespace = namespace
        self.own_remaps = tuple(
            f"{topic}:={simulator.resolve_topic_name(topic)}" for topic in _GLOBAL_TOPICS
        )
        super().__init__(Scenario.of(parameters), simulator.context)


class RobotWiring:
    """`move` puts a robot down at the frame that came on its initialpose."""

    def __init__(
        self,
        node: RoboNode,
        bridge: SimBridge,
        pacing: Pacing,
        move: Callable[[str, Floats], None],
    ) -> None:
        self._node, self._bridge, self._pacing, self._move = node, bridge, pacing, move
        self._spawned: dict[str, tuple[OdometryNode, list[Callable[[], object]]]] = {}
        for link in bridge.robots.values():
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
            self._full(link.scope.topic("")): name for name, link in self._bridge.robots.items()
        }
        return owners.get(self._full(namespace), "")

    def connect(self, name: str, namespace: str) -> None:
        """Give a spawned robot its topics, and an odometry node in this process."""
        node, before = self._node, self._endpoints()
        link = self._bridge.link(name, namespace)
        link.outputs.switch_on_lidar()
        self._pacing.add_robot(link)
        self._hear_initialpose(link)
        own: list[Callable[[], object]] = [
            functools.partial(destroy, item)
            for item, destroy in self._endpoints().items()
            if item not in before
        ]
        odometry = _SpawnedOdometry(link.scope.settings, node, self._full(namespace))
        self._spawned[name] = (odometry, own)
        assert node.executor
        node.executor.add_node(odometry)
        odometry.start()

    def disconnect_deleted(self) -> None:
        """Take down what belongs to robots that have left the world."""
        for name in self._spawned.keys() - self._bridge.world.robots.keys():
            self._pacing.remove_robot(self._bridge.robots.pop(name))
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

    def _hear_initialpose(self, link: RobotLink) -> None:
        if link.scope.settings.teleport_on_initialpose:
            topic = link.scope.topic("initialpose")
            on_pose = functools.partial(self._on_initialpose, link)
            self._node.create_subscription(PoseWithCovarianceStamped, topic, on_pose, incoming())

    def _on_initialpose(self, link: RobotLink, message: Any) -> None:
        if link.localiser and link.localiser.was_told(message):
            return
        is_fixed = link.scope.settings.map_to_odom == "fixed"
        frames = [MAP, link.scope.odom_frame] if is_fixed else [MAP]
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
                self._move(link.robot.name, planar(pose))
            except InputError as error:
                self._node.get_logger().warning(f"refused initialpose: {error}")
