"""Explains why a user's node doesn't drive the robot."""

import math
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from rclpy.qos import QoSCompatibility, qos_check_compatible

from robo_sim.files.access import MEGABYTE
from robo_sim.simulation.simulation import Simulation
from robo_sim.testing.commands import BUILTIN_CONTROLLER
from robo_sim.testing.processes import NodeError, last_error
from robo_sim.testing.topics import COMMAND_TYPES, GraphSnapshot
from robo_sim.testing.user_nodes import UserNodes

_MAX_LISTED = 8
_WALL_CLOCK = re.compile(r"^[^#\n]*?\b(time\.time|time\.monotonic|datetime\.now)\(", re.MULTILINE)
_SENSOR_TOPICS = ("/odom", "/scan", "/imu", "/encoder_ticks")


class Diagnosis:
    """Finds a failure's causes in the processes, the ROS graph and the commands."""

    def __init__(self, nodes: UserNodes, simulation: Simulation, scored_topics: Collection[str]):
        self._nodes, self._listener = nodes, nodes.listener
        self._simulation, self._scored_topics = simulation, scored_topics
        self._launch_crash: NodeError | None = None
        self._outputs_at_crash = 0
        self._timeout_cause, self._command_counts = "", dict(nodes.listener.command_counts)

    def causes(self) -> Iterator[str]:
        """Yield the possible causes of a failure, the likeliest first."""
        graph, processes, listener = self._nodes.graph, self._nodes.processes, self._listener
        self.note_launch_crash()
        crashes = (process.crash(is_alone=len(processes) == 1) for process in processes)
        if crash := self._launch_crash or next(filter(None, crashes), None):
            yield str(crash)
            return
        for process in processes:
            if process.poll() == 0:
                yield f"{process.title} has ended: {last_error(process.tail())}"
            elif error := process.last_exception():  # as from a thread
                yield f"{process.title} has raised {error}"
        missing = [topic for topic in self._scored_topics if topic not in graph.user_topics]
        missing += [] if listener.connected_robots else listener.user_robots
        if processes and missing:
            yield _describe_missing_publishers(graph, missing)
            return
        yield from _incompatible_subscriptions(graph)
        if listener.connected_robots and not self._output_count:
            yield "the node advertises cmd_vel, but no command has come"
        buffered = listener.buffers.keys() & graph.user_topics
        if not all(listener.buffers[name].count for name in buffered) or self._never_moved:
            yield from _unconnected_subscriptions(graph)
        for topic in graph.user_topics:
            if topic.endswith(_SENSOR_TOPICS) and topic in graph.local.publishers:
                yield f"the node publishes {topic}, as the simulator does"
        if not all(math.isfinite(sum(command)) for command in listener.last_commands.values()):
            yield "its last command was not finite, and so was dropped"
        elif self._timeout_cause:
            yield self._timeout_cause
        for process in processes if self._nodes.pacer.waits_for_idle else ():
            if clock := _find_wall_clock_call(process.source):
                name = os.path.basename(process.source)
                yield f"{name} reads {clock}: if it steers by that, set lockstep to false"

    def raise_if_broken(self) -> None:
        """Raise NodeError if the nodes are unable to drive, rather than choosing not to."""
        graph = self._nodes.graph
        self.note_launch_crash()
        # A launch file may have a node that isn't needed, such as RViz without a display.
        if self._launch_crash and self._output_count == self._outputs_at_crash:
            raise self._launch_crash
        is_early = self._nodes.has_new_processes or graph.has_nav2  # its servers start one by one
        if is_early or not self._nodes.running or not self._never_moved or self._output_count:
            return
        is_filter = graph.user_topics and not any(
            topic.endswith("/cmd_vel") or publisher.topic_type in COMMAND_TYPES
            for topic in graph.user_topics
            for publisher in graph.remote.publishers[topic]
        )
        is_connected = self._listener.connected_robots or is_filter
        if not is_connected or any(_incompatible_subscriptions(graph)):
            raise NodeError("; ".join(self.causes()))

    def note_launch_crash(self) -> None:
        """Remember the first crash among the nodes of launch files."""
        for process in self._nodes.processes:
            if process.is_launch and not self._launch_crash:
                self._launch_crash = process.crash_under_launch()
                self._outputs_at_crash = self._output_count

    def note_cmd_vel_timeout(self) -> None:
        """Remember the first stop by cmd_vel_timeout, which nodes for Gazebo often don't expect."""
        before, self._command_counts = self._command_counts, dict(self._listener.command_counts)
        for name, command in self._listener.last_commands.items():
            robot = self._simulation.robots[name]
            is_unpowered = not (robot.motors.left_duty or robot.motors.right_duty or robot.failed)
            timeout = robot.parameters.cmd_vel_timeout
            is_stale = before[name] == self._command_counts[name]
            if timeout and any(command) and is_unpowered and is_stale:
                self._timeout_cause = self._timeout_cause or (
                    f"the robot stopped at {self._simulation.clock.time:.1f} s, since no command "
                    f"came within cmd_vel_timeout ({timeout:g} s; 0 lets a command last)"
                )

    @property
    def _output_count(self) -> int:
        """The number of commands and scored poses that the user's nodes have sent."""
        listener, buffers = self._listener, self._listener.buffers
        commands = sum(listener.command_counts[name] for name in listener.user_robots.values())
        return commands + sum(buffers[t].count for t in self._scored_topics if t in buffers)

    @property
    def _never_moved(self) -> bool:
        """Whether the user has robots to steer, and none of them has moved."""
        robots = [self._simulation.robots[name] for name in self._listener.user_robots.values()]
        return bool(robots) and not any(robot.body.travelled for robot in robots)


def _describe_missing_publishers(graph: GraphSnapshot, topics: Sequence[str]) -> str:
    wanted = " or ".join(topics[:3])
    published = {topic: graph.remote.publishers[topic] for topic in graph.user_topics}
    if not graph.node_count:
        return f"no node advertised {wanted}: none has appeared on ROS"
    for topic in published.keys() & topics:
        sent = _format_topics({topic: published[topic]})
        return f"the node publishes {sent}, but it must be a Twist or a TwistStamped"
    parts = [f"it publishes {_format_topics(published) or 'nothing'}"]
    parts += [*_unconnected_subscriptions(graph), *_incompatible_subscriptions(graph)]
    return f"the node never advertised {wanted}: {'; '.join(parts)}"


def _unconnected_subscriptions(graph: GraphSnapshot) -> Iterator[str]:
    """Yield a sentence on the user's subscriptions that have no publisher, if there are any."""
    topics = {
        topic: subscriptions
        for topic, subscriptions in graph.remote.subscriptions.items()
        if any(item.node_name != BUILTIN_CONTROLLER for item in subscriptions)
        and not (graph.local.publishers.get(topic) or graph.remote.publishers.get(topic))
    }
    if topics:
        wants_scans = any(topic.endswith("/scan") for topic in topics)
        has_scans = any(topic.endswith("/scan") for topic in graph.local.publishers)
        hint = " (there are scans only with a map or a scenario)" * (wants_scans and not has_scans)
        yield f"it subscribes to {_format_topics(topics)}, which nobody sends{hint}"


def _incompatible_subscriptions(graph: GraphSnapshot) -> Iterator[str]:
    """Yield a sentence on each subscription whose type or QoS doesn't match the simulator's."""
    for topic, subscriptions in graph.remote.subscriptions.items():
        for publisher in graph.local.publishers.get(topic, [])[:1]:
            for subscription in subscriptions:
                expected, actual = subscription.topic_type, publisher.topic_type
                fit, why = qos_check_compatible(publisher.qos_profile, subscription.qos_profile)
                if expected != actual:
                    yield f"the node takes {topic} for a {expected}, but it is a {actual}"
                elif fit == QoSCompatibility.ERROR:
                    why = why.replace("ERROR: ", "").replace(";", ",").strip(", ").lower()
                    yield f"the node's subscription to {topic} can't match our QoS: {why}"


def _find_wall_clock_call(source: str) -> str:
    """Search a Python file for a read of the wall clock, which can't be detected at run time."""
    if not os.path.isfile(source):
        return ""
    with open(source, errors="replace") as file:
        match = _WALL_CLOCK.search(file.read(MEGABYTE))
    return match[1] if match else ""


def _format_topics(endpoints: Mapping[str, list[Any]]) -> str:
    """List topics with their types, velocity commands first."""
    names = [f"{t} ({items[0].topic_type.rpartition('/')[2]})" for t, items in endpoints.items()]
    names.sort(key=lambda name: ("Twist" not in name, name))
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more
