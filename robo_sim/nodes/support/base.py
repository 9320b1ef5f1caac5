"""What the three nodes share: parameters from the table, warnings and diagnostics."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType  # type: ignore[attr-defined]
from rclpy.node import Node
from rclpy.parameter import Parameter

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES, SIM, Parameters, changed, unknown_name
from robo_sim.nodes.support.overrides import layers_in
from robo_sim.nodes.support.scope import Scope
from robo_sim.nodes.support.topics import RELIABLE, Delivery, Mailbox, incoming
from robo_sim.simulation.resolve import resolve
from robo_sim.simulation.scenario import Scenario

HOUSEKEEPING_RATE = 4  # Hz, on the wall clock
_WARNING_PAUSE = 30.0  # s between two warnings of one kind
_DECLARED_BY_ROS = re.compile(r"use_sim_time|start_type_description_service|qos_overrides\..*")

Report = tuple[bool, str, Mapping[str, object]]  # all is well, a summary, the figures


class RoboNode(Node):
    """A node whose `settings` are its robot's parameters, checked; for a simulator, the first's.

    They come from ROS, unless the node is given a `scenario` and which `robot` of it to serve.
    """

    shows_truth = True  # false where other nodes are being marked, and must not hear it
    own_namespace = ""  # of a node that joins a running process, whose arguments aren't for it
    own_remaps: tuple[str, ...] = ()  # likewise, each as from:=to

    def __init__(
        self, name: str, scenario: Scenario | None = None, context: Any = None, robot: str = ""
    ) -> None:
        super().__init__(
            name,
            context=context,
            namespace=self.own_namespace or (scenario.namespace_of(robot) if scenario else ""),
            cli_args=["--ros-args", *(word for rule in self.own_remaps for word in ("-r", rule))],
            use_global_arguments=not self.own_namespace,
            automatically_declare_parameters_from_overrides=True,  # the way to see misspelt ones
        )
        self.exit_status: int | None = None
        self._rules = {key: rule for key, rule in RULES.items() if name in rule.nodes}
        self._last_warned: dict[str, float] = {}
        self._housekeepings = 0
        self.scenario = scenario or self._given_scenario()
        self.settings = self.scenario.robots[robot] if robot else self._own_settings(name)
        self._declare_table()
        self.scope = Scope(self, self.settings)
        self.sim_time = self.settings.use_sim_time or self.settings.lockstep
        self.set_parameters([_parameter("use_sim_time", self.sim_time)])
        if self.settings.lockstep:
            self.ignore_clock_topic()
        self.lockstep_inputs: list[Delivery] = []
        self.add_on_set_parameters_callback(self._on_set_parameters)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", RELIABLE)

    def start(self) -> None:
        """Begin to work; all of the process's nodes exist by now."""
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(1.0 / HOUSEKEEPING_RATE, self.do_chores, clock=steady)

    def housekeep(self) -> None:
        """Slow chores, a few times a second, also while simulated time stands."""

    def after_delivery(self) -> None:
        """In lock-step: after each look for messages, which is at least 50 times a second."""

    def report(self) -> Report:
        """What goes to /diagnostics."""
        raise NotImplementedError

    def retune(self, values: Mapping[str, Any]) -> None:
        """These parameters have changed while running, and `settings` with them."""

    def finish(self) -> None:
        """Last words and last messages, while ROS is still up."""

    def subscribe(
        self, message_type: Any, topic: str, callback: Callable[[Any], None], depth: int = 10
    ) -> None:
        """Subscribe to a stream of the control cycle: in lock-step, reliably and directly."""
        if self.settings.lockstep:
            mailbox = Mailbox(self, message_type, topic, incoming(reliable=True, depth=depth))
            self.lockstep_inputs.append((mailbox, callback))
        else:
            self.create_subscription(message_type, topic, callback, incoming(depth=depth))

    def now(self) -> int:
        """The node's time in nanoseconds."""
        return self.get_clock().now().nanoseconds

    def warn(self, message: str) -> None:
        """Log a warning, unless one of its kind was logged a moment ago."""
        kind, now = re.sub(r"[-\d.]+|nan|inf", "", message)[:40], time.monotonic()
        if now - self._last_warned.get(kind, -_WARNING_PAUSE) >= _WARNING_PAUSE:
            self._last_warned[kind] = now
            self.get_logger().warning(message)

    def ignore_clock_topic(self) -> None:
        """Stop listening to /clock: a node that has the time from elsewhere saves wake-ups."""
        for subscription in list(self.subscriptions):
            if subscription.topic == "/clock":
                self.destroy_subscription(subscription)

    def _given_scenario(self) -> Scenario:
        given = {key: item.value for key, item in self.get_parameters_by_prefix("").items()}
        for key in given:
            if not _DECLARED_BY_ROS.fullmatch(key):
                self.undeclare_parameter(key)
        below, above = layers_in(given, self.warn)
        for key in {key for layer in below + above for key in layer}:
            if key not in (*RULES, "robot") and not _DECLARED_BY_ROS.fullmatch(key):
                self.get_logger().warning(unknown_name(key))
        return resolve(*map(self._own_rows, (below, above)))

    def _own_rows(self, layers: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
        names = {*self._rules, "robot"}
        return [{key: layer[key] for key in layer if key in names} for layer in layers]

    def _own_settings(self, name: str) -> Parameters:
        """Of several robots, an odometry or a controller serves the one of its namespace."""
        robots, robot = self.scenario.robots, self.get_namespace().rpartition("/")[2]
        if len(robots) == 1 or name in SIM:
            return self.scenario.parameters
        if robot not in robots:
            raise InputError(
                f"the scenario has several robots, so this node needs one's name as its "
                f"namespace, as in -r __ns:=/{next(iter(robots))}"
            )
        return robots[robot]

    def _declare_table(self) -> None:
        for key, rule in self._rules.items():
            if not _DECLARED_BY_ROS.fullmatch(key):
                descriptor = ParameterDescriptor(
                    description=rule.description,
                    additional_constraints=rule.allowed,
                    read_only=not rule.live,
                    dynamic_typing=True,  # or a double would refuse 1
                )
                value = _parameter(key, getattr(self.settings, key)).value
                self.declare_parameter(key, value, descriptor, ignore_override=True)

    def _on_set_parameters(self, parameters: Sequence[Any]) -> SetParametersResult:
        values = {item.name: item.value for item in parameters if item.name in self._rules}
        try:
            if values.pop("use_sim_time", self.sim_time) != self.sim_time:
                raise InputError("use_sim_time can be set only at start-up")
            self.settings = changed(self.settings, values)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.retune(values)
        return SetParametersResult(successful=True)

    def do_chores(self) -> None:
        """At HOUSEKEEPING_RATE: `housekeep`, and once a second the diagnostics."""
        self.housekeep()
        self._housekeepings += 1
        if self._housekeepings % HOUSEKEEPING_RATE == 0 and self.shows_truth:
            well, summary, figures = self.report()
            status = DiagnosticStatus(
                level=DiagnosticStatus.OK if well else DiagnosticStatus.WARN,
                name=self.get_fully_qualified_name().lstrip("/"),
                message=summary,
                hardware_id=self.scope.base_frame,
                values=[KeyValue(key=key, value=str(value)) for key, value in figures.items()],
            )
            message = DiagnosticArray(status=[status])
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(self.now(), 10**9)
            self._diagnostics.publish(message)


def _parameter(name: str, value: Any) -> "Parameter[Any]":
    # ROS has no empty list of numbers; the table reads empty text as one.
    return Parameter(name, value=(list(value) or "") if isinstance(value, tuple) else value)
