"""The simulator and the odometries, in this process. They do nothing until they are called."""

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
from robo_sim.nodes.lockstep.protocol import deliver
from robo_sim.nodes.lockstep.simulator import PeriodSimNode
from robo_sim.nodes.sim.attachments import attach_interfaces
from robo_sim.nodes.sim_node import SimNode
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.messages import time_message
from robo_sim.nodes.support.topics import RELIABLE
from robo_sim.simulation.recording import Record
from robo_sim.simulation.scenario import Scenario

Send = Callable[[Any, Callable[[Any], None], Any], None]  # a publisher, its publish, a message

_UNLOGGED = ["--ros-args", *(f"--disable-{to}-logs" for to in ("stdout", "rosout", "external-lib"))]
_RESENDS, _LOOKS_PER_RESEND = 50, 200  # of a reading that our own odometry hasn't got


class _SendingThrough(BaseNode):
    """All that it publishes goes through `send`."""

    def __init__(
        self, configuration: Any, send: Send, publishes_truth: bool, **options: Any
    ) -> None:
        self._send, self.publishes_truth = send, publishes_truth
        super().__init__(configuration, **options)

    def create_publisher(self, *arguments: Any, **named: Any) -> Any:
        publisher: Any = super().create_publisher(*arguments, **named)
        publisher.publish = functools.partial(self._send, publisher, publisher.publish)
        return publisher


class BenchSimNode(_SendingThrough, PeriodSimNode):
    """Leaves it to the bench when to record, and when to finish a reset."""

    must_restart = False

    def restart_peers(self) -> None:
        """Only note the reset, since it may come in the middle of a tick."""
        self.must_restart = True

    def observe(self) -> None:
        """Do nothing: a reading may be sent several times, and its odometry comes later."""


class _Odometry(_SendingThrough, LockstepOdometryNode):
    pass


class Rig:
    """`await_idle` is called between any two messages that others hear, so that a node takes them
    in one order. If `is_sealed`, others neither hear the truth nor change the world."""

    def __init__(self, scenario: Scenario, domain: int, is_sealed: bool) -> None:
        self.await_idle: Callable[[bool], None] = lambda with_own_dds: None
        self._is_heard = False  # a message, since the last wait
        self.has_sent = False  # any readings
        self._is_muted, self._is_sealed = False, is_sealed
        self._own_subscriptions: Counter[str] = Counter()
        self._topics: dict[Any, str] = {}
        self._clocks: dict[str, Any] = {}
        self._clock = Clock()
        # Then our DDS's threads hold only answers, which can wait until the end of the tick.
        self._sends_at_once = "fastrtps" in get_rmw_implementation_identifier() and not (
            {"RMW_FASTRTPS_PUBLICATION_MODE", "RMW_FASTRTPS_USE_QOS_FROM_XML"} & os.environ.keys()
        )
        with contextlib.ExitStack() as tidy_up:
            self._open(scenario, domain, tidy_up)
            self.close = tidy_up.pop_all().close

    def _open(self, scenario: Scenario, domain: int, tidy_up: contextlib.ExitStack) -> None:
        context = rclpy.context.Context()
        rclpy.init(
            args=_UNLOGGED if self._is_sealed else [],
            context=context,
            domain_id=domain,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        tidy_up.callback(context.try_shutdown)
        options: dict[str, Any] = {
            "send": self._send,
            "publishes_truth": not self._is_sealed,
            "context": context,
        }
        self.simulator = BenchSimNode(scenario, record=Record.MISSION, **options)
        tidy_up.callback(self.simulator.destroy_node)
        # No standard services: the time and the world are the test's, through `sim.world`.
        self.operations = attach_interfaces(self.simulator, with_standard=False)
        for hook in self.simulator.hooks.shutdown:
            tidy_up.callback(hook)
        self.odometries = {}
        for name, params in scenario.robots.items():
            self.odometries[name] = _Odometry(
                params, namespace=scenario.namespace_of(name), **options
            )
            tidy_up.callback(self.odometries[name].destroy_node)
        self.nodes: list[BaseNode] = [self.simulator, *self.odometries.values()]
        self._executor = SingleThreadedExecutor(context=context)
        tidy_up.callback(self._executor.shutdown)
        for node in self.nodes:
            self._executor.add_node(node)
            for service in list(node.services) if self._is_sealed else ():
                node.destroy_service(service)
        self.simulator.skip_period()  # a clock at zero means that there is none
        for robot in self.simulator.simulation.robots.values():
            robot.restart_noise()

    def read_unheard(self) -> None:
        """Read the sensors at the start, for the test to look at. The first tick repeats it."""
        self._is_muted = True
        self.simulator.publish_readings()
        self._is_muted = False

    def keep_clocks(self, topics: list[str]) -> None:
        """These are ticked in this order, and /clock after them."""
        create = functools.partial(self.simulator.create_publisher, Clock, qos_profile=RELIABLE)
        self._clocks = {topic: self._clocks.get(topic) or create(topic) for topic in topics}

    def count_own_subscriptions(self) -> None:
        """After any change to them."""
        subscriptions = (item for node in self.nodes for item in node.subscriptions)
        self._own_subscriptions = Counter(item.topic_name for item in subscriptions)

    def send_readings(self) -> None:
        """Those of the present moment, and then the odometry's answers."""
        self.has_sent = True
        for _ in range(_RESENDS):
            self.simulator.publish_readings()
            for _ in range(_LOOKS_PER_RESEND):
                if self._feed_odometries():
                    return
                time.sleep(0.001)
        raise JobError("DDS delivers nothing, not even within this process")

    def send_clocks(self) -> None:
        """The present moment, to each node in turn. Afterwards all are idle."""
        self._clock.clock = time_message(self.simulator.stamp)
        for publisher in self._clocks.values():
            publisher.publish(self._clock)
        self.simulator.publish_clock()
        self.await_listeners()

    def await_listeners(self, *, with_own_dds: bool = True) -> None:
        """Until they are done with the last message."""
        if self._is_heard:
            self._is_heard = False
            self.await_idle(with_own_dds)

    def housekeep(self) -> None:
        """What the nodes would do on the wall clock, a few times a second."""
        for node in self.nodes:
            node.on_status_timer()
        self.count_own_subscriptions()

    def serve_if_asked(self) -> None:
        """Quicker than `serve` when there is nothing to do."""
        if self._is_asked():
            self.serve()
            self.await_idle(True)

    def serve(self) -> None:
        """Answer what others have asked of our nodes."""
        with contextlib.suppress(TimeoutException):
            while not self._is_sealed:
                task = self._executor.wait_for_ready_callbacks(timeout_sec=0.0)[0]
                task()
                task.result()

    def observe(self) -> None:
        """Record the latest reading, with the odometries' answers to it."""
        for name, node in self.odometries.items():
            self.simulator.simulation.onboard[name].external_odometry = node.odometry
        SimNode.observe(self.simulator)

    def _is_asked(self) -> bool:
        services = [service for node in self.nodes for service in node.services]
        subscriptions = [
            item
            for node in self.nodes
            for item in node.subscriptions
            if item.callback_group.can_execute(item)
        ]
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
        return is_ready or self.simulator.params.web_view  # whose orders come by a guard condition

    def _feed_odometries(self) -> bool:
        stamp, are_fed = self.simulator.stamp, True
        for name, odometry in self.odometries.items():
            deliver(odometry.inputs)
            has_answered = odometry.reading_count > 0 and odometry.stamp == stamp
            are_fed &= has_answered or not self.simulator.simulation.onboard[name].sensed.reading
        return are_fed

    def _send(self, publisher: Any, publish: Callable[[Any], None], message: Any) -> None:
        if self._is_muted and publisher.qos_profile.durability == RELIABLE.durability:
            return
        if publisher not in self._topics:
            self._topics[publisher] = publisher.topic_name  # which is slow to ask for
        if publisher.get_subscription_count() > self._own_subscriptions[self._topics[publisher]]:
            self.await_listeners(with_own_dds=not self._sends_at_once)
            self._is_heard = True
        publish(message)
