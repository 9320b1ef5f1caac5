"""Who publishes and subscribes to what, as DDS has discovered it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rclpy.node import Node

from robo_sim.testing.commands import CLOCK_TOPIC, OUR_CONTROLLER

_OF_EVERY_NODE = ("/rosout", "/parameter_events", "/clock")
_NAV2_MANAGER = "nav2_msgs/srv/ManageLifecycleNodes"


class Endpoint(NamedTuple):
    """A publisher or a subscription."""

    node: str
    type: str
    qos: Any


Endpoints = dict[str, list[Endpoint]]  # by topic


@dataclass
class Side:
    """Some of the nodes. What every node has, and hidden topics, are left out."""

    publishers: Endpoints = field(default_factory=lambda: defaultdict(list))
    subscriptions: Endpoints = field(default_factory=lambda: defaultdict(list))


class Graph:
    """At one moment: the `bench` has the nodes `ours`, and all other processes are `theirs`."""

    def __init__(self, ours: Sequence[Node]) -> None:
        node = ours[0]
        self.bench, self.theirs = Side(), Side()
        self.topics = [name for name, _ in node.get_topic_names_and_types()]
        self.clocks = [name for name in self.topics if CLOCK_TOPIC.fullmatch(name)]
        self.node_count = len(node.get_node_names()) - len(ours)
        self.has_nav2 = any(
            _NAV2_MANAGER in types for _, types in node.get_service_names_and_types()
        )
        for kind, look_up in (
            ("publishers", node.get_publishers_info_by_topic),
            ("subscriptions", node.get_subscriptions_info_by_topic),
        ):
            # Counted, since a user's node may have the name of one of ours.
            own = Counter((n.get_name(), e.topic_name) for n in ours for e in getattr(n, kind))
            for topic in self.topics:
                if topic in _OF_EVERY_NODE or "/_" in topic:
                    continue
                for info in look_up(topic):
                    own[info.node_name, topic] -= 1
                    side = self.bench if own[info.node_name, topic] >= 0 else self.theirs
                    endpoint = Endpoint(info.node_name, info.topic_type, info.qos_profile)
                    getattr(side, kind)[topic].append(endpoint)

    @property
    def outline(self) -> object:
        """It differs between two graphs if anything has come or gone."""
        counts = [
            {topic: len(items) for topic, items in endpoints.items() if items}
            for endpoints in (self.theirs.publishers, self.theirs.subscriptions)
        ]
        return self.topics, self.node_count, counts

    @property
    def users_topics(self) -> list[str]:
        """Those that another node than our controller publishes."""
        return [
            topic
            for topic, publishers in self.theirs.publishers.items()
            if any(publisher.node != OUR_CONTROLLER for publisher in publishers)
        ]
