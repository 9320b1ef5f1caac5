"""The user's topics: a snapshot of the ROS graph, and subscriptions to what the nodes publish."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from std_msgs.msg import Float64MultiArray

from robo_sim.core.geometry import Twist
from robo_sim.files.access import MEGABYTE
from robo_sim.nodes.lockstep.protocol import ANSWER_TOPIC
from robo_sim.nodes.support.messages import read_twist
from robo_sim.nodes.support.topics import PolledSubscription, best_effort, message_class
from robo_sim.testing.commands import BUILTIN_CONTROLLER, CLOCK_TOPIC

COMMAND_TYPES = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")
_MAX_BUFFER = 50 * MEGABYTE  # for each topic
_QUEUE_DEPTH = 1000
_MAX_COMMANDS = 10  # of those that come at once; the last replaces the others anyway


class Endpoints(NamedTuple):
    """Lists of rclpy's TopicEndpointInfo by topic, without hidden topics or every node's own."""

    publishers: dict[str, list[Any]]
    subscriptions: dict[str, list[Any]]


class GraphSnapshot:
    """The ROS graph as DDS has discovered it, split into `local` and `remote` endpoints."""

    def __init__(self, local_nodes: Sequence[Node]) -> None:
        node = local_nodes[0]
        self.local = Endpoints(defaultdict(list), defaultdict(list))
        self.remote = Endpoints(defaultdict(list), defaultdict(list))
        self.topics = [name for name, _ in node.get_topic_names_and_types()]
        self.clocks = [name for name in self.topics if CLOCK_TOPIC.fullmatch(name)]
        self.node_count = len(node.get_node_names()) - len(local_nodes)
        services = [name for _, types in node.get_service_names_and_types() for name in types]
        self.has_nav2 = "nav2_msgs/srv/ManageLifecycleNodes" in services
        self.endpoint_count = 2 * len(services)  # each has a request and a reply topic
        for kind in Endpoints._fields:
            # Counted, since a user's node may have the name of a local one.
            local = Counter(
                (n.get_name(), e.topic_name) for n in local_nodes for e in getattr(n, kind)
            )
            for topic in self.topics:
                if topic in ("/rosout", "/parameter_events", "/clock") or "/_" in topic:
                    continue
                for info in getattr(node, f"get_{kind}_info_by_topic")(topic):
                    self.endpoint_count += 1
                    local[info.node_name, topic] -= 1
                    side = self.local if local[info.node_name, topic] >= 0 else self.remote
                    getattr(side, kind)[topic].append(info)

    @property
    def fingerprint(self) -> object:
        """A value that changes when a topic, a node or an endpoint comes or goes."""
        counts = [
            {topic: len(items) for topic, items in endpoints.items() if items}
            for endpoints in self.remote
        ]
        return self.topics, self.node_count, counts

    @property
    def lacks_subscriptions(self) -> bool:
        """Whether a node's publishers are known but no subscription, not even that to its clock."""
        publishing, subscribing = (
            {PurePosixPath(i.node_namespace, i.node_name) for infos in side.values() for i in infos}
            for side in self.remote
        )
        with_clock = {PurePosixPath(clock.partition("/_clock/")[0]) for clock in self.clocks}
        return bool(publishing - subscribing - with_clock)

    @property
    def user_topics(self) -> list[str]:
        """The topics that a remote node other than the built-in controller publishes."""
        return [
            topic
            for topic, publishers in self.remote.publishers.items()
            if any(publisher.node_name != BUILTIN_CONTROLLER for publisher in publishers)
        ]


class MessageBuffer:
    """A topic's latest messages, which stay serialized until they are asked for."""

    def __init__(self, node: Node, name: str, type_name: str, qos: QoSProfile) -> None:
        self.type = message_class(type_name)
        self.subscription = PolledSubscription(node, self.type, name, qos, raw=True)
        self.count = 0  # of all messages ever
        self.clear()

    def clear(self) -> None:
        self._messages: deque[Any] = deque()
        self._sizes: deque[int] = deque()
        self._size = 0

    def append(self, raw: bytes) -> None:
        """Add a serialized message, and drop the oldest ones past _MAX_BUFFER."""
        self.count += 1
        self._messages.append(raw)
        self._sizes.append(len(raw))
        self._size += len(raw)
        while self._size > _MAX_BUFFER and len(self._sizes) > 1:
            self._messages.popleft()
            self._size -= self._sizes.popleft()

    def messages(self) -> list[Any]:
        newest = []
        while self._messages and isinstance(self._messages[-1], bytes):
            newest.append(self._messages.pop())
        self._messages.extend(deserialize_message(raw, self.type) for raw in reversed(newest))
        return list(self._messages)


class TopicListener:
    """Collects the velocity commands and the other messages that the nodes publish.

    `robots` maps the cmd_vel topic of each robot that the nodes may drive to its name.
    """

    def __init__(self, node: Node, robots: Mapping[str, str]) -> None:
        self._node, self.robots = node, robots
        self.buffers: dict[str, MessageBuffer] = {}
        self.errors: dict[str, str] = {}  # why a topic can't be read
        self.commands: dict[str, list[Twist]] = {name: [] for name in robots.values()}
        self.command_counts: dict[str, int] = dict.fromkeys(robots.values(), 0)
        self.last_commands: dict[str, Twist] = {}
        self.active_topics: set[str] = set()  # on which a user's node has sent; the reader clears
        qos = QoSProfile(depth=_QUEUE_DEPTH)
        # The built-in controller sends each command here before it does on cmd_vel.
        self._answers = {
            topic: PolledSubscription(
                node, Float64MultiArray, topic.removesuffix("cmd_vel") + ANSWER_TOPIC, qos
            )
            for topic in robots
        }
        self._last_answers: dict[str, Twist] = {}

    @property
    def connected_robots(self) -> list[str]:
        """The `robots` whose cmd_vel a node has advertised."""
        return [robot for topic, robot in self.robots.items() if topic in self.buffers]

    def subscribe(self, topic: str, publishers: Sequence[Any]) -> None:
        """Subscribe once, with the publishers' type and a QoS that matches them all."""
        if topic in self.robots:
            publishers = [item for item in publishers if item.topic_type in COMMAND_TYPES]
        if topic in self.buffers or topic in self.errors or not publishers:
            return
        offers, qos = [item.qos_profile for item in publishers], best_effort(_QUEUE_DEPTH)
        is_reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        if is_reliable and topic not in self.robots:  # cmd_vel must match later publishers too
            qos.reliability = ReliabilityPolicy.RELIABLE
        if all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        type_name = publishers[0].topic_type
        if not message_class(type_name):
            self.errors[topic] = f"{topic} is a {type_name}, which Python can't import here"
            return
        try:
            self.buffers[topic] = MessageBuffer(self._node, topic, type_name, qos)
        except RuntimeError:  # DDS allows one process only one type for a topic
            self.errors[topic] = f"{topic} is a {type_name}, unlike the simulator's own"

    def poll(self) -> None:
        """Buffer all messages that have arrived, queue the commands, and note the active topics."""
        for topic, buffer in self.buffers.items():
            for answer in self._answers.get(topic, ()):
                self._last_answers[topic] = Twist(*answer.data[1:])
            # A node that publishes in a tight loop must not keep the bench from its own work.
            taken = list(itertools.islice(buffer.subscription, _QUEUE_DEPTH))
            for raw in taken:
                buffer.append(raw)
            if taken and topic not in self.robots:
                self.active_topics.add(topic)
            for raw in taken[-_MAX_COMMANDS:] if topic in self.robots else ():
                command = read_twist(deserialize_message(raw, buffer.type))
                self._add_command(self.robots[topic], command)
                if command != self._last_answers.get(topic):
                    self.active_topics.add(topic)

    def take_commands(self) -> dict[str, list[Twist]]:
        """Return each robot's commands since the last call, oldest first."""
        self.poll()
        taken, self.commands = self.commands, {name: [] for name in self.commands}
        return taken

    def clear(self) -> None:
        self.take_commands()
        self.last_commands.clear()
        for buffer in self.buffers.values():
            buffer.clear()

    def _add_command(self, robot: str, command: Twist) -> None:
        self.last_commands[robot] = command
        self.commands[robot].append(command)
        self.command_counts[robot] += 1
