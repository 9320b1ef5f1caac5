"""The simulator and odometry nodes in the bench's own process, which run only when called."""

import contextlib
import functools
import os
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import get_rmw_implementation_identifier
from rosgraph_msgs.msg import Clock

from robo_sim.core.errors import JobError
from robo_sim.nodes.lockstep.odometry import LockstepOdometryNode
from robo_sim.nodes.lockstep.protocol import dispatch_inputs
from robo_sim.nodes.lockstep.simulator import PeriodSimNode
from robo_sim.nodes.main import attach_interfaces
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.messages import cmd_vel_type, fill_cmd_vel, time_message
from robo_sim.nodes.support.topics import RELIABLE
from robo_sim.simulation.recording import Record
from robo_sim.simulation.scenario import Scenario
from robo_sim.testing.options import BenchOptions

Send = Callable[[Any, Callable[[Any], None], Any], None]  # a publisher, its publish, a message

_NO_LOGS = ["--ros-args", *(f"--disable-{to}-logs" for to in ("stdout", "rosout", "external-lib"))]
_RESENDS, _POLLS_PER_RESEND = 50, 200  # of a reading that the local odometry has missed


class _InterceptedNode(BaseNode):
    """A node that routes everything that it publishes through `send`."""

    def __init__(
        self, configuration: Any, send: Send, publishes_truth: bool, **options: Any
    ) -> None:
        self._send, self.publishes_truth = send, publishes_truth
        super().__init__(configuration, **options)

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        publisher: Any = super().create_publisher(*arguments, **options)
        publisher.publish = functools.partial(self._send, publisher, publisher.publish)
        return publisher


class BenchSimNode(_InterceptedNode, PeriodSimNode):
    """A simulator that leaves it to the bench when to record, and when to finish a reset."""

    must_restart = False

    def restart_peers(self) -> None:
        """Only note the reset, since it may come in the middle of a tick."""
        self.must_restart = True

    def observe(self) -> None:
        """Do nothing: a reading may be sent several times, and its odometry comes later."""


class _BenchOdometryNode(_InterceptedNode, LockstepOdometryNode):
    pass


class LocalNodes:
    """Owns the nodes and their ROS context, and publishes their messages one at a time.

    `wait_for_idle` is called between any two messages that have remote subscribers, so that a node
    takes them in a fixed order. With `is_restricted` the simulator gives no ground truth, and takes
    nothing from the graph. The `builtin_robots` have an odometry that is not on the graph either.
    """

    def __init__(self, scenario: Scenario, domain: int, options: BenchOptions) -> None:
        self._builtin_robots, self._is_restricted = options.builtin_robots, options.is_restricted
        self.wait_for_idle: Callable[[bool], None] = lambda include_local_dds: None
        self._has_pending = False  # a message to a remote subscriber, since the last wait
        self.has_published = False  # any readings
        self._is_muted = False
        self._local_subscriptions: Counter[str] = Counter()
        self._topic_names: dict[Any, str] = {}
        self._clocks: dict[str, Any] = {}
        self._clock = Clock()
        # Then the local DDS threads hold only replies, which can wait until the end of the tick.
        self._is_synchronous = "fastrtps" in get_rmw_implementation_identifier() and not (
            {"RMW_FASTRTPS_PUBLICATION_MODE", "RMW_FASTRTPS_USE_QOS_FROM_XML"} & os.environ.keys()
        )
        with contextlib.ExitStack() as cleanup:
            self._create_nodes(scenario, domain, cleanup)
            self.close = cleanup.pop_all().close

    def _create_nodes(self, scenario: Scenario, domain: int, cleanup: contextlib.ExitStack) -> None:
        """Start a ROS context with the simulator, the odometries and an executor for them."""
        context = rclpy.context.Context()
        rclpy.init(
            args=_NO_LOGS if self._is_restricted else [],
            context=context,
            domain_id=domain,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        cleanup.callback(context.try_shutdown)
        options: dict[str, Any] = {
            "send": self._send,
            "publishes_truth": not self._is_restricted,
            "context": context,
        }
        self.simulator = BenchSimNode(scenario, record=Record.MISSION, **options)
        cleanup.callback(self.simulator.destroy_node)
        if not self._is_restricted:
            # No standard services: the time and the world are the test's, through `sim.world`.
            self.operations = attach_interfaces(self.simulator, with_standard=False)
        for hook in self.simulator.hooks.shutdown:
            cleanup.callback(hook)
        self.odometries = {}
        for name, params in scenario.robots.items():
            self.odometries[name] = _BenchOdometryNode(
                params, namespace=scenario.namespace_of(name), **options
            )
            cleanup.callback(self.odometries[name].destroy_node)
        self.nodes: list[BaseNode] = [self.simulator, *self.odometries.values()]
        self._executor = SingleThreadedExecutor(context=context)
        cleanup.callback(self._executor.shutdown)
        for node in self.nodes:
            self._executor.add_node(node)
            for service in list(node.services) if self._is_restricted else ():
                node.destroy_service(service)
        self.simulator.skip_period()  # a clock at zero means that there is none
        self._commands = {}  # a publisher and its message
        for name, onboard in self.simulator.simulation.onboard.items():
            onboard.robot.restart_noise()
            onboard.robot.sensors.hides_true_yaw = self._is_restricted
            if name in self._builtin_robots:
                scope, onboard.external_odometry = self.simulator.robots[name].scope, None
                kind = cmd_vel_type(scope.params)
                self._commands[name] = (scope.create_publisher(kind, "cmd_vel"), kind())

    def read_initial_state(self) -> None:
        """Read the sensors, but publish only latched topics."""
        self._is_muted = True
        self.simulator.publish_readings()
        self._is_muted = False

    def set_clock_topics(self, topics: list[str]) -> None:
        """Set the nodes' clock topics, which are published in this order and before /clock."""
        create = functools.partial(self.simulator.create_publisher, Clock, qos_profile=RELIABLE)
        self._clocks = {topic: self._clocks.get(topic) or create(topic) for topic in topics}

    def count_local_subscriptions(self) -> None:
        """Recount the local nodes' subscriptions by topic, to tell remote subscribers from them."""
        subscriptions = (item for node in self.nodes for item in node.subscriptions)
        self._local_subscriptions = Counter(item.topic_name for item in subscriptions)

    def publish_readings(self) -> None:
        """Publish the current sensor readings, and then the odometry for them."""
        self.has_published = True
        for _ in range(_RESENDS):
            self.simulator.publish_readings()
            for _ in range(_POLLS_PER_RESEND):
                if self._update_odometries():
                    return
                time.sleep(0.001)
        raise JobError("DDS delivers nothing, not even within this process")

    def publish_commands(self) -> None:
        """Publish what the `builtin_robots` were told, which an estimator may use."""
        for name, (publisher, message) in self._commands.items():
            robot = self.simulator.robots[name]
            if robot.onboard.has_reading and publisher.get_subscription_count():
                command, frame = robot.onboard.command, robot.scope.base_frame
                fill_cmd_vel(message, command, self.simulator.stamp, frame)
                publisher.publish(message)

    def publish_clocks(self, stamp: int) -> None:
        """Send this time to each node in turn, and wait until all are idle."""
        self._clock.clock = time_message(stamp)
        for publisher in filter(None, (*self._clocks.values(), self.simulator.clock_publisher)):
            publisher.publish(self._clock)
        self.wait_for_subscribers()

    def wait_for_subscribers(self, include_local_dds: bool = True) -> None:
        """Wait until the remote subscribers have handled the last message."""
        if self._has_pending:
            self._has_pending = False
            self.wait_for_idle(include_local_dds)

    def run_status_timers(self) -> None:
        for node in self.nodes:
            node.on_status_timer()
        self.count_local_subscriptions()

    def spin_if_ready(self) -> None:
        """If the local nodes have pending callbacks, run them and wait until all nodes are idle."""
        if not self._is_restricted and self._has_ready_callbacks():
            self.spin_some()
            self.wait_for_idle(True)

    def spin_some(self) -> None:
        """Run the local nodes' pending callbacks, such as services."""
        with contextlib.suppress(TimeoutException):
            while True:
                task = self._executor.wait_for_ready_callbacks(timeout_sec=0.0)[0]
                task()
                task.result()

    def record(self) -> None:
        """Record the latest reading, with the odometry for it."""
        for name, node in self.odometries.items():
            if name not in self._builtin_robots:
                self.simulator.simulation.onboard[name].external_odometry = node.odometry
        SimNode.observe(self.simulator)

    def _has_ready_callbacks(self) -> bool:
        services = [service for node in self.nodes for service in node.services]
        subscriptions = [item for node in self.nodes for item in node.subscriptions]
        subscriptions = [item for item in subscriptions if item.callback_group.can_execute(item)]
        context: Any = self.simulator.context
        wait_set: Any = rclpy_implementation.WaitSet(
            len(subscriptions), 0, 0, 0, len(services), 0, context.handle
        )
        for subscription in subscriptions:
            wait_set.add_subscription(subscription.handle)
        for service in services:
            wait_set.add_service(service.handle)
        wait_set.wait(0)
        is_ready = any(map(wait_set.get_ready_entities, ("subscription", "service")))
        return (
            is_ready or self.simulator.params.web_view
        )  # whose requests come by a guard condition

    def _update_odometries(self) -> bool:
        """Deliver the odometry nodes' inputs, and return whether all have the latest reading."""
        stamp, are_current = self.simulator.stamp, True
        for name, odometry in self.odometries.items():
            dispatch_inputs(odometry.inputs)
            odometry.after_inputs()
            has_answered = odometry.reading_count > 0 and odometry.stamp == stamp
            are_current &= has_answered or not self.simulator.simulation.onboard[name].has_reading
        return are_current

    def _send(self, publisher: Any, publish: Callable[[Any], None], message: Any) -> None:
        """Publish, first letting remote subscribers handle the last message. Muting may drop it."""
        if self._is_muted and publisher.qos_profile.durability == RELIABLE.durability:
            return
        if publisher not in self._topic_names:
            self._topic_names[publisher] = publisher.topic_name  # which is slow to ask for
        if (
            publisher.get_subscription_count()
            > self._local_subscriptions[self._topic_names[publisher]]
        ):
            self.wait_for_subscribers(include_local_dds=not self._is_synchronous)
            self._has_pending = True
        publish(message)
