"""Explains why a user's node doesn't drive the robot."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rclpy.qos import QoSCompatibility, qos_check_compatible

from robo_sim.core.geometry import distance_between
from robo_sim.simulation.simulation import Simulation
from robo_sim.testing.commands import BUILTIN_CONTROLLER
from robo_sim.testing.processes import NodeError, last_error
from robo_sim.testing.topics import COMMAND_TYPES, GraphSnapshot
from robo_sim.testing.user_nodes import UserNodes

_MAX_LISTED = 8
_FEW_COMMANDS = 10  # a node that sends more repeats them, and can afford to lose one
_LONG_SLEEP = 5.0  # simulated seconds
_HIDDEN_TOPICS = ("/ground_truth", "/true_path", "/obstacles", "/floor", "/model_states")
_SENSOR_TOPICS = ("/odom", "/scan", "/imu", "/encoder_ticks")


class Diagnosis:
    """Finds a failure's causes in the processes, the ROS graph and the commands."""

    def __init__(self, nodes: UserNodes, simulation: Simulation, is_restricted: bool) -> None:
        self._nodes, self._listener, self._simulation = nodes, nodes.listener, simulation
        self._is_restricted = is_restricted
        # In a test, the node that publishes them may be started later.
        self._scored_topics = nodes.scored_topics if is_restricted else []
        self._timeout_cause, self._command_counts = "", dict(nodes.listener.command_counts)

    def causes(self) -> Iterator[str]:
        """Yield the possible causes of a failure, the likeliest first."""
        graph, processes, listener = self._nodes.graph, self._nodes.processes, self._listener
        crashes = (process.crash(is_alone=len(processes) == 1) for process in processes)
        if crash := self._launch_crash() or next(filter(None, crashes), None):
            yield str(crash)
            return
        for process in processes:
            if process.poll() == 0:
                last_line = f": {last_error(output)}" if (output := process.tail().strip()) else ""
                yield f"{process.title} has ended{last_line}"
            elif error := process.last_exception():  # as from a thread
                yield f"{process.title} has raised {error}"
        yield from self._hidden_subscriptions()
        missing = [topic for topic in self._scored_topics if topic not in graph.user_topics]
        missing += [] if listener.connected_robots else listener.robots
        if processes and missing:
            yield _describe_missing_publishers(graph, missing, self._unconnected_subscriptions())
            return
        yield from _incompatible_subscriptions(graph)
        if listener.connected_robots and not self._output_count:
            yield "the node advertises cmd_vel, but no command has come"
        buffered = listener.buffers.keys() & graph.user_topics
        if not all(listener.buffers[name].count for name in buffered) or self._never_moved:
            yield from self._unconnected_subscriptions()
        for topic in graph.user_topics:
            if topic.endswith(_SENSOR_TOPICS) and topic in graph.local.publishers:
                yield f"the node publishes {topic}, as the simulator does"
        if not all(math.isfinite(sum(command)) for command in listener.last_commands.values()):
            yield "its last command was not finite, and so was dropped"
        elif self._timeout_cause:
            yield self._timeout_cause
        is_lost = self._nodes.clock.shared.lost_command_topic.decode() in listener.robots
        if is_lost and self._output_count <= _FEW_COMMANDS:
            yield "its first command was lost, since it was sent as soon as its publisher existed"
        if (seconds := self._nodes.clock.sleep_left) > _LONG_SLEEP:
            yield f"it is in time.sleep, with {seconds:.0f} s to go"
        yield from self._false_arrivals()

    def warnings(self) -> Iterator[str]:
        """Yield what a node does in vain under `check`, and why the run may not repeat."""
        yield from self._hidden_subscriptions()
        graph = self._nodes.graph
        for topic in graph.user_topics if self._is_restricted else ():
            if topic.endswith("/cmd_vel") and topic in graph.local.publishers:
                yield f"the node's {topic} is ignored, since robo_sim drives that robot"
        inputs = graph.remote.subscriptions.keys() & graph.local.publishers.keys()
        if self._is_restricted and graph.node_count and not any(map(_is_sensor, inputs)):
            yield "the node subscribes to no sensor"
        yield from filter(None, [self._nodes.pacer.why_unrepeatable])

    def raise_if_broken(self) -> None:
        """Raise NodeError if the nodes are unable to drive, rather than choosing not to."""
        graph = self._nodes.graph
        self.raise_if_launch_crashed()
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

    def raise_if_launch_crashed(self) -> None:
        if crash := self._launch_crash():
            raise crash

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

    def _launch_crash(self) -> NodeError | None:
        launches = (process for process in self._nodes.processes if process.is_launch)
        return next(filter(None, (process.crash_under_launch() for process in launches)), None)

    def _false_arrivals(self) -> Iterator[str]:
        """Yield a sentence on each goal that a robot has reached only by its odometry."""
        for goal in self._simulation.judge.goals:
            robot, reach, tolerance, *_ = goal.expected
            if reach and not goal.is_reached() and robot in self._listener.robots.values():
                belief = self._simulation.onboard[robot].belief
                if distance_between(belief, reach) <= tolerance < goal.distance():
                    drift = distance_between(belief, self._simulation.pose_of(robot))
                    yield f"it is at its goal by odom, which is {drift:.2f} m off"

    def _hidden_subscriptions(self) -> Iterator[str]:
        if hidden := [topic for topic in self._without_publisher() if self._is_hidden(topic)]:
            yield f"the node subscribes to {', '.join(hidden)}, but check hides the truth"

    def _unconnected_subscriptions(self) -> Iterator[str]:
        """Yield a sentence on the user's other subscriptions that have no publisher, if any."""
        topics = {k: v for k, v in self._without_publisher().items() if not self._is_hidden(k)}
        if topics:
            wants_scans = any(topic.endswith("/scan") for topic in topics)
            has_scans = any(topic.endswith("/scan") for topic in self._nodes.graph.local.publishers)
            hint = " (there are scans only with a map or a scenario)"
            hint *= wants_scans and not has_scans
            yield f"it subscribes to {_format_topics(topics)}, which nobody sends{hint}"

    def _without_publisher(self) -> dict[str, list[Any]]:
        """Return the user's subscriptions on each topic that nobody publishes."""
        graph = self._nodes.graph
        return {
            topic: subscriptions
            for topic, subscriptions in graph.remote.subscriptions.items()
            if any(item.node_name != BUILTIN_CONTROLLER for item in subscriptions)
            and not (graph.local.publishers.get(topic) or graph.remote.publishers.get(topic))
        }

    def _is_hidden(self, topic: str) -> bool:
        return self._is_restricted and topic.endswith(_HIDDEN_TOPICS)

    @property
    def _output_count(self) -> int:
        """The number of commands and scored poses that the user's nodes have sent."""
        listener, buffers = self._listener, self._listener.buffers
        commands = sum(listener.command_counts.values())
        return commands + sum(buffers[t].count for t in self._scored_topics if t in buffers)

    @property
    def _never_moved(self) -> bool:
        """Whether the user has robots to steer, and none of them has moved."""
        robots = [self._simulation.robots[name] for name in self._listener.robots.values()]
        return bool(robots) and not any(robot.body.travelled for robot in robots)


def _is_sensor(topic: str) -> bool:
    return topic.endswith((*_SENSOR_TOPICS, "/joint_states", "/bumper", "/tf"))


def _describe_missing_publishers(
    graph: GraphSnapshot, topics: Sequence[str], notes: Iterable[str]
) -> str:
    wanted = " or ".join(topics[:3])
    published = {topic: graph.remote.publishers[topic] for topic in graph.user_topics}
    if not graph.node_count:
        return f"no node advertised {wanted}: none has appeared on ROS"
    for topic in published.keys() & topics:
        sent = _format_topics({topic: published[topic]})
        return f"the node publishes {sent}, but it must be a Twist or a TwistStamped"
    parts = [f"it publishes {_format_topics(published) or 'nothing'}"]
    parts += [*notes, *_incompatible_subscriptions(graph)]
    return f"the node never advertised {wanted}: {'; '.join(parts)}"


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


def _format_topics(endpoints: Mapping[str, list[Any]]) -> str:
    """List topics with their types, velocity commands first."""
    names = [f"{t} ({items[0].topic_type.rpartition('/')[2]})" for t, items in endpoints.items()]
    names.sort(key=lambda name: ("Twist" not in name, name))
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more
