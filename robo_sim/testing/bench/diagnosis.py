"""What keeps a node from driving, in words."""

import math
import os
import re
from collections.abc import Collection, Iterable, Iterator

from rclpy.qos import QoSCompatibility, qos_check_compatible

from robo_sim.files.access import MEGABYTE
from robo_sim.simulation.simulation import Simulation
from robo_sim.testing.bench.graph import Endpoint, Graph
from robo_sim.testing.bench.inbox import COMMAND_TYPES, Inbox
from robo_sim.testing.bench.user_nodes import Peers
from robo_sim.testing.commands import OUR_CONTROLLER
from robo_sim.testing.processes import NodeError, last_error

_MOST_NAMED = 8
_WALL_CLOCK = re.compile(r"^[^#\n]*?\b(time\.time|time\.monotonic|datetime\.now)\(", re.MULTILINE)
_SENSED = ("/odom", "/scan", "/imu", "/encoder_ticks")


class Causes:
    """Iterate over it for what may be why a run has failed, the likeliest first."""

    def __init__(
        self, peers: Peers, inbox: Inbox, world: Simulation, scored: Collection[str]
    ) -> None:
        self._peers, self._inbox, self._world, self._scored = peers, inbox, world, scored
        self._crash: NodeError | None = None  # of a node that launch has started
        self._outputs_by_then = 0
        self._stall, self._commanded = "", dict(inbox.commanded)

    def __iter__(self) -> Iterator[str]:
        graph, processes, inbox = self._peers.graph, self._peers.processes, self._inbox
        self.look_for_crashes()
        crashes = (process.crash(is_alone=len(processes) == 1) for process in processes)
        if crash := self._crash or next(filter(None, crashes), None):
            yield str(crash)
            return
        for process in processes:
            if process.poll() == 0:
                yield f"{process.title} has ended: {last_error(process.tail())}"
            elif error := process.last_traceback():  # as from a thread
                yield f"{process.title} has raised {error}"
        missing = [topic for topic in self._scored if topic not in graph.users_topics]
        if processes and (missing := missing if inbox.offered else [*missing, *inbox.steered]):
            yield _never_offered(graph, missing)
            return
        yield from _mismatches(graph)
        if inbox.offered and not self._outputs:
            yield "the node offers cmd_vel, but no command has come"
        listened = inbox.topics.keys() & graph.users_topics
        if not all(inbox.topics[name].count for name in listened) or self._has_stood:
            yield from _unfed(graph)
        for topic in graph.users_topics:
            if topic.endswith(_SENSED) and topic in graph.bench.publishers:
                yield f"the node publishes {topic}, as the simulator does"
        if not all(math.isfinite(sum(command)) for command in inbox.latest.values()):
            yield "its last command was not finite, and so was dropped"
        elif self._stall:
            yield self._stall
        for process in processes if self._peers.pace.is_exact else ():
            if clock := _wall_clock_in(process.source):
                name = os.path.basename(process.source)
                yield f"{name} reads {clock}: if it steers by that, set lockstep to false"

    def insist(self) -> None:
        """Raise NodeError if the nodes can't drive, rather than choose not to."""
        graph = self._peers.graph
        self.look_for_crashes()
        # A launch file may have a node that isn't needed, such as RViz without a display.
        if self._crash and self._outputs == self._outputs_by_then:
            raise self._crash
        is_early = self._peers.has_newcomers or graph.has_nav2  # whose servers come up one by one
        if is_early or not self._peers.running or not self._has_stood or self._outputs:
            return
        if any(_mismatches(graph)) or not (self._inbox.offered or _may_be_a_filter(graph)):
            raise NodeError("; ".join(self))

    def look_for_crashes(self) -> None:
        """Among the nodes of launch files."""
        for process in self._peers.processes:
            if process.is_launch and not self._crash:
                self._crash, self._outputs_by_then = process.crash_under_launch(), self._outputs

    def look_for_stalls(self) -> None:
        """A few times a second. Nodes written for Gazebo often rely on a command to last."""
        before, self._commanded = self._commanded, dict(self._inbox.commanded)
        for name, command in self._inbox.latest.items():
            robot = self._world.robots[name]
            is_unpowered = not (robot.motors.left_duty or robot.motors.right_duty or robot.failed)
            timeout = robot.parameters.cmd_vel_timeout
            if timeout and any(command) and is_unpowered and before[name] == self._commanded[name]:
                self._stall = self._stall or (
                    f"the robot stopped at {self._world.clock.time:.1f} s, since no command came "
                    f"within cmd_vel_timeout ({timeout:g} s; 0 lets a command last)"
                )

    def no_answer(self) -> NodeError:
        """For when commands are counted, and none has come."""
        pace = self._peers.pace
        return pace.still_busy() if pace.activity else NodeError("; ".join(self))

    @property
    def _outputs(self) -> int:
        """How many commands and scored poses have come from the users' nodes."""
        topics = self._inbox.topics
        commands = sum(self._inbox.commanded[name] for name in self._inbox.steered.values())
        return commands + sum(topics[name].count for name in self._scored if name in topics)

    @property
    def _has_stood(self) -> bool:
        """Whether there are robots for the users to steer, and none has moved."""
        robots = [self._world.robots[name] for name in self._inbox.steered.values()]
        return bool(robots) and not any(robot.body.travelled for robot in robots)


def _never_offered(graph: Graph, topics: Collection[str]) -> str:
    """With what it publishes instead, and what it waits for."""
    if not graph.node_count:
        return f"no node offered {' or '.join(list(topics)[:3])}: none has appeared on ROS"
    for topic in set(topics) & set(graph.users_topics):
        sent = _typed(topic, graph.theirs.publishers[topic])
        return f"the node publishes {sent}, but it must be a Twist or a TwistStamped"
    offered = [_typed(topic, graph.theirs.publishers[topic]) for topic in graph.users_topics]
    parts = [f"it publishes {_listed(offered) or 'nothing'}", *_unfed(graph), *_mismatches(graph)]
    return f"the node never offered {' or '.join(list(topics)[:3])}: {'; '.join(parts)}"


def _may_be_a_filter(graph: Graph) -> bool:
    """It publishes something, and nothing that looks like a command."""
    return bool(graph.users_topics) and not any(
        topic.endswith("/cmd_vel") or publisher.type in COMMAND_TYPES
        for topic in graph.users_topics
        for publisher in graph.theirs.publishers[topic]
    )


def _unfed(graph: Graph) -> Iterator[str]:
    """Its subscriptions that no one sends to, if any."""
    topics = {
        topic: subscriptions
        for topic, subscriptions in graph.theirs.subscriptions.items()
        if any(item.node != OUR_CONTROLLER for item in subscriptions)
        and not (graph.bench.publishers.get(topic) or graph.theirs.publishers.get(topic))
    }
    if topics:
        names = [_typed(topic, subscriptions) for topic, subscriptions in topics.items()]
        wants_scans = any(topic.endswith("/scan") for topic in topics)
        has_scans = any(topic.endswith("/scan") for topic in graph.bench.publishers)
        hint = " (there are scans only with a map or a scenario)" * (wants_scans and not has_scans)
        yield f"it subscribes to {_listed(names)}, which nobody sends{hint}"


def _mismatches(graph: Graph) -> Iterator[str]:
    """Each of its subscriptions that can't take what the simulator sends on that topic."""
    for topic, subscriptions in graph.theirs.subscriptions.items():
        for ours in graph.bench.publishers.get(topic, [])[:1]:
            for theirs in subscriptions:
                fit, why = qos_check_compatible(ours.qos, theirs.qos)
                if theirs.type != ours.type:
                    yield f"the node takes {topic} for a {theirs.type}, but it is a {ours.type}"
                elif fit == QoSCompatibility.ERROR:
                    why = why.replace("ERROR: ", "").replace(";", ",").strip(", ").lower()
                    yield f"the node's subscription to {topic} can't match our QoS: {why}"


def _wall_clock_in(source: str) -> str:
    """Nothing at run time tells of a node that merely reads it."""
    if not os.path.isfile(source):
        return ""
    with open(source, errors="replace") as file:
        found = _WALL_CLOCK.search(file.read(MEGABYTE))
    return found[1] if found else ""


def _typed(topic: str, endpoints: list[Endpoint]) -> str:
    return f"{topic} ({endpoints[0].type.rpartition('/')[2]})"


def _listed(names: Iterable[str]) -> str:
    names = sorted(names, key=lambda name: ("Twist" not in name, name))
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
