"""The base class of the three nodes: parameters from the table, warnings and diagnostics."""

import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType  # type: ignore[attr-defined]
from rclpy.node import Node
from rclpy.parameter import Parameter

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import RULES, Parameters, Values, override_parameters
from robo_sim.nodes.support.messages import time_message
from robo_sim.nodes.support.topics import RELIABLE, Scope

STATUS_RATE = 4  # Hz, on the wall clock; a power of two, so that `uptime` is exact
_WARNING_THROTTLE = 30.0  # s between two warnings of one kind


class Diagnostics(NamedTuple):
    """A node's status on /diagnostics."""

    is_ok: bool
    message: str
    values: dict[str, object]


class BaseNode(Node):
    """A node that declares its rows of the parameter table, and keeps their values in `params`."""

    publishes_truth = True  # false while `check` grades other nodes, which must not receive it

    def __init__(self, name: str, params: Parameters, **options: Any) -> None:
        super().__init__(name, **options)
        self.params, self.scope = params, Scope(self, params)
        self.uses_sim_time = params.use_sim_time or params.lockstep
        self.exit_status: int | None = None  # set to end the process
        self._rules = {key: rule for key, rule in RULES.items() if name in rule.nodes}
        self._last_warned: dict[str, float] = {}
        self.uptime = 0.0  # s on the wall clock, counted by the status timer
        self._declare_parameters()
        self.add_on_set_parameters_callback(self._on_set_parameters)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", RELIABLE)

    def start(self) -> None:
        """Start the node's loop and its status timer, once all of the process's nodes exist."""
        self.start_loop()
        # Second, so that it fires just after a pass of the loop, and delays none.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(1.0 / STATUS_RATE, self.on_status_timer, clock=steady)

    def start_loop(self) -> None:
        """Do nothing. A subclass starts its own timer or thread here."""

    def update_status(self) -> None:
        """Do nothing. Subclasses do slow work here, at STATUS_RATE on the wall clock."""

    def diagnostics(self) -> Diagnostics:
        """Return the node's status, once a second. Each subclass must implement this."""
        raise NotImplementedError

    def on_parameters_changed(self, values: Values) -> None:
        """Do nothing. Subclasses react here to parameters just set, which `params` already has."""

    def on_shutdown(self) -> None:
        """Do nothing. Subclasses send their last messages here, while ROS is still up."""

    def now(self) -> int:
        """Return the node's time in nanoseconds."""
        return self.get_clock().now().nanoseconds

    def warn(self, message: str) -> None:
        """Log a warning, unless one that begins alike, numbers aside, came in the last 30 s."""
        kind, now = re.sub(r"[-\d.]+|nan|inf", "", message)[:40], time.monotonic()
        if now - self._last_warned.get(kind, -_WARNING_THROTTLE) >= _WARNING_THROTTLE:
            self._last_warned[kind] = now
            self.get_logger().warning(message)

    def ignore_clock_topic(self) -> None:
        """Stop listening to /clock: a node that has the time from elsewhere saves wake-ups."""
        for subscription in list(self.subscriptions):
            if subscription.topic == "/clock":
                self.destroy_subscription(subscription)

    def on_status_timer(self) -> None:
        """Call `update_status`, and once a second publish the diagnostics."""
        self.update_status()
        self.uptime += 1.0 / STATUS_RATE
        if self.uptime.is_integer() and self.publishes_truth:
            is_ok, summary, values = self.diagnostics()
            status = DiagnosticStatus(
                level=DiagnosticStatus.OK if is_ok else DiagnosticStatus.WARN,
                name=self.get_fully_qualified_name().lstrip("/"),
                message=summary,
                hardware_id=self.scope.base_frame,
                values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
            )
            message = DiagnosticArray(status=[status])
            message.header.stamp = time_message(self.now())
            self._diagnostics.publish(message)

    def _declare_parameters(self) -> None:
        self.set_parameters([Parameter("use_sim_time", value=self.uses_sim_time)])
        for key, rule in self._rules.items():
            if key != "use_sim_time":  # which ROS declares
                descriptor = ParameterDescriptor(
                    description=rule.description,
                    additional_constraints=rule.allowed,
                    read_only=not rule.live,
                    dynamic_typing=True,  # or a double would refuse 1
                )
                # ROS has no empty list of numbers; the table reads empty text as one.
                value = getattr(self.params, key)
                value = (list(value) or "") if isinstance(value, tuple) else value
                self.declare_parameter(key, value, descriptor, ignore_override=True)

    def _on_set_parameters(self, parameters: Sequence[Any]) -> SetParametersResult:
        """Apply new parameter values and call `on_parameters_changed`, or reject them."""
        values = {item.name: item.value for item in parameters if item.name in self._rules}
        try:
            if values.pop("use_sim_time", self.uses_sim_time) != self.uses_sim_time:
                raise InputError("use_sim_time can be set only at start-up")
            self.params = override_parameters(self.params, values)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.on_parameters_changed(values)
        return SetParametersResult(successful=True)
