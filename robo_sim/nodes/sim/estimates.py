"""Subscribes to the topics that `track` names, and scores their poses for the Recording."""

import posixpath
from collections.abc import Iterator
from typing import Any

from rclpy.node import Node

from robo_sim.nodes.support.messages import read_stamp
from robo_sim.nodes.support.topics import PolledSubscription, best_effort, message_class
from robo_sim.simulation.simulation import Simulation
from robo_sim.simulation.tracking import PublishedPosition

_POSITION_FIELDS = ("pose", "position", "point", "transform", "translation")
_QUEUE_DEPTH = 1000


class EstimateListener:
    """Takes poses of any type. A topic's name is relative to its robot's namespace."""

    def __init__(self, node: Node, simulation: Simulation) -> None:
        self._node, self._simulation, scenario = node, simulation, simulation.scenario
        self.topics = {  # the full name, by robot and name in the scenario
            (item.robot, item.track.topic): node.resolve_topic_name(
                posixpath.join(scenario.namespace_of(item.robot), item.track.topic)
            )
            for item in scenario.expectations
            if item.track
        }
        self._subscriptions: dict[str, PolledSubscription] = {}
        self._problems: dict[str, str] = {}

    def connect(self) -> None:
        """Subscribe to each topic that has got a publisher, with that one's type."""
        for topic in {*self.topics.values()} - self._subscriptions.keys() - self._problems.keys():
            for publisher in self._node.get_publishers_info_by_topic(topic)[:1]:
                name, qos = publisher.topic_type, best_effort(_QUEUE_DEPTH)
                qos.durability = publisher.qos_profile.durability
                qos.reliability = publisher.qos_profile.reliability
                if (kind := message_class(name)) and _find_position(kind()):
                    self._subscriptions[topic] = PolledSubscription(self._node, kind, topic, qos)
                else:
                    why = "holds no pose" if kind else "Python can't import here"
                    self._problems[topic] = f"it is a {name}, which {why}"

    def score(self, stamp: int) -> None:
        """Compare the new poses with the truth. Call it after each reading, with its stamp."""
        fixes = {topic: list(_positions(item)) for topic, item in self._subscriptions.items()}
        simulation = self._simulation
        for (robot, name), topic in self.topics.items():
            if record := simulation.recording.robots.get(robot):
                tracking, truth = record.trackings[name], simulation.pose_of(robot)
                tracking.problem = self._problems.get(topic, "")
                tracking.add(simulation.clock.time, stamp, truth, fixes.get(topic, ()))


def _positions(subscription: PolledSubscription) -> Iterator[PublishedPosition]:
    for message in subscription:
        point = _find_position(message)
        stamp = read_stamp(message) if hasattr(message, "header") else 0
        yield PublishedPosition(stamp, point.x, point.y)


def _find_position(message: Any) -> Any:
    """Return the part of a message that has its x and y, or None."""
    while inner := next((name for name in _POSITION_FIELDS if hasattr(message, name)), None):
        message = getattr(message, inner)
    return message if hasattr(message, "x") and hasattr(message, "y") else None
