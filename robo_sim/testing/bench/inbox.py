"""What the users' nodes publish: their commands, and their other messages."""

import importlib
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from geometry_msgs.msg import TwistStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Twist
from robo_sim.files.access import MEGABYTE
from robo_sim.nodes.lockstep.protocol import ANSWER
from robo_sim.nodes.support.messages import read_twist
from robo_sim.nodes.support.topics import PolledSubscription, best_effort
from robo_sim.testing.bench.graph import Endpoint
from robo_sim.testing.commands import OUR_CONTROLLER

COMMAND_TYPES = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")
MAX_KEPT = 50 * MEGABYTE  # of each topic
_DEPTH = 1000


class Topic:
    """Its messages stay packed until someone asks for them."""

    def __init__(self, node: Node, name: str, type_name: str, qos: QoSProfile) -> None:
        package, _, kind = type_name.rpartition("/")
        self.type_name = type_name
        self.type = getattr(importlib.import_module(package.replace("/", ".")), kind)
        self.mailbox = PolledSubscription(node, self.type, name, qos, raw=True)
        self.count = 0  # of all its messages
        self.clear()

    def clear(self) -> None:
        """Forget what has come."""
        self._messages: deque[Any] = deque()
        self._sizes: deque[int] = deque()
        self._size = self._packed = 0

    def keep(self, raw: bytes) -> None:
        """Past the limit, in place of the oldest."""
        self.count += 1
        self._messages.append(raw)
        self._sizes.append(len(raw))
        self._size, self._packed = self._size + len(raw), self._packed + 1
        while self._size > MAX_KEPT and len(self._sizes) > 1:
            self._messages.popleft()
            self._size -= self._sizes.popleft()

    def messages(self) -> list[Any]:
        """Oldest first."""
        packed = [self._messages.pop() for _ in range(min(self._packed, len(self._messages)))]
        self._messages.extend(deserialize_message(raw, self.type) for raw in reversed(packed))
        self._packed = 0
        return list(self._messages)


class Inbox:
    """`robots` has each one's name under its cmd_vel. The `reserved` obey only our controller,
    and the others are `steered` by the users' nodes."""

    def __init__(self, node: Node, robots: Mapping[str, str], reserved: Collection[str]) -> None:
        self.robots, self.topics = robots, dict[str, Topic]()
        self.commands: dict[str, list[Twist]] = {name: [] for name in robots.values()}
        self.commanded: dict[str, int] = dict.fromkeys(robots.values(), 0)  # how often
        self.latest: dict[str, Twist] = {}
        self.arrivals: set[str] = set()  # the topics on which a user's node has sent; to be cleared
        self.unreadable: dict[str, str] = {}  # why, by topic
        self.steered = {topic: name for topic, name in robots.items() if name not in reserved}
        self._node, self._reserved = node, reserved
        self._answers = {  # of our controller, which comes before its command on cmd_vel
            topic: PolledSubscription(
                node, TwistStamped, topic.removesuffix("cmd_vel") + ANSWER, QoSProfile(depth=_DEPTH)
            )
            for topic in robots
        }
        self._latest_answers: dict[str, Twist] = {}

    @property
    def offered(self) -> list[str]:
        """Those of the `steered` for which a node has offered cmd_vel."""
        return [robot for topic, robot in self.steered.items() if topic in self.topics]

    def listen(self, topic: str, publishers: Sequence[Endpoint]) -> None:
        """From now on, with their type and a QoS that suits them all."""
        if topic in self.robots:
            publishers = [item for item in publishers if item.type in COMMAND_TYPES]
            if self.robots[topic] in self._reserved:
                publishers = [item for item in publishers if item.node == OUR_CONTROLLER]
        if topic in self.topics or topic in self.unreadable or not publishers:
            return
        offers = [publisher.qos for publisher in publishers]
        is_reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        # Any later publisher of commands must match too.
        qos = (
            QoSProfile(depth=_DEPTH)
            if is_reliable and topic not in self.robots
            else best_effort(_DEPTH)
        )
        if all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        type_name = publishers[0].type
        try:
            self.topics[topic] = Topic(self._node, topic, type_name, qos)
        except (ImportError, AttributeError):
            self.unreadable[topic] = f"{topic} is a {type_name}, which Python can't import here"
        except RuntimeError:  # DDS allows one process only one type for a topic
            self.unreadable[topic] = f"{topic} is a {type_name}, unlike the simulator's own"

    def collect(self) -> None:
        """Take in all that has come."""
        for name, topic in self.topics.items():
            robot = self.robots.get(name)
            for answer in self._answers[name] if robot else ():
                command = self._latest_answers[name] = read_twist(answer)
                if robot and robot in self._reserved:
                    self._add_command(robot, command)
            for raw in topic.mailbox:
                topic.keep(raw)
                if not robot:
                    self.arrivals.add(name)
                elif robot not in self._reserved:
                    self._add_command(
                        robot, command := read_twist(deserialize_message(raw, topic.type))
                    )
                    if command != self._latest_answers.get(name):
                        self.arrivals.add(name)

    def take_commands(self) -> dict[str, list[Twist]]:
        """Each robot's since the last call, oldest first."""
        self.collect()
        taken, self.commands = self.commands, {name: [] for name in self.commands}
        return taken

    def clear(self) -> None:
        """Forget all that has come."""
        self.take_commands()
        self.latest.clear()
        for topic in self.topics.values():
            topic.clear()

    def messages(self, topic: str) -> list[Any]:
        """Those that have been collected."""
        if topic in self.unreadable:
            raise InputError(self.unreadable[topic])
        return self.topics[topic].messages() if topic in self.topics else []

    def _add_command(self, robot: str, command: Twist) -> None:
        self.latest[robot] = command
        self.commands[robot].append(command)
        self.commanded[robot] += 1
