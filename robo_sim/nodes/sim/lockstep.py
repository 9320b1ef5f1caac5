"""Lock-step: the simulator advances one control period for each command.

A node on a timer waits for /clock while the simulator waits for its command. lockstep_timeout
breaks that deadlock, and two rules keep such a run repeatable: until the first command only the
clock moves, and /clock goes out only after the odometry of that moment.
"""

import math
import time
from collections.abc import Iterator
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from std_msgs.msg import Int64MultiArray
from std_srvs.srv import Trigger

from robo_sim.core.timing.schedule import control_periods
from robo_sim.nodes.sim.bridge import SimBridge
from robo_sim.nodes.sim.pacing import COMPLAIN_AFTER, Pacing
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.marks import mark_for, mark_in
from robo_sim.nodes.support.messages import command_type, stamp_of, twist_in
from robo_sim.nodes.support.topics import ODOMETRY_SENT, Mailbox, incoming

RESEND_AFTER = 0.2  # s without an answer
SETTLING = 0.25  # s for a new node's other topics to connect, and for late answers to arrive
DISCOVERY = 7.0  # s; DDS may find a node two announcements later for the odometry than for us
RESTART_PATIENCE = 10.0  # s


class LockstepPacing(Pacing):
    """The reading is repeated until its answer comes."""

    def __init__(self, node: RoboNode, bridge: SimBridge) -> None:
        self._periods = control_periods(node.settings, whole=True)
        super().__init__(node, bridge)
        self._answered = self._last_was_marked = False
        self._sent_at = time.monotonic()
        self._restarting: Iterator[None] | None = None
        self._restart_odometry: Any = node.create_client(Trigger, "restart_odometry")
        node.subscribe(command_type(node.settings), "cmd_vel", self._on_answer)
        self._timeout, self._waiting_since = node.settings.lockstep_timeout, time.monotonic()
        self._clock_stamp: int | None = None
        self._under_way = not self._timeout
        self._first_command: Any = None
        self._peers: tuple[int, ...] = ()
        self._joined_at = self._settled_at = 0.0
        self._was_settling = False
        self._odometry_reaches: int | None = None  # subscribers; only our own odometry tells
        if self._timeout:
            self.timeouts = 0
            node.subscribe(Int64MultiArray, ODOMETRY_SENT, self._on_odometry_sent)
            others = Mailbox(node, Odometry, "odom", incoming(), raw=True)
            node.lockstep_inputs.append((others, self._on_odometry))

    @property
    def is_restarting(self) -> bool:
        """Whether a reset is still under way."""
        return self._restarting is not None

    @property
    def _commanders(self) -> int:
        return self._node.count_publishers(self._node.resolve_topic_name("cmd_vel"))

    def housekeep(self) -> None:
        waited = time.monotonic() - self._sent_at
        if self._restarting:
            self._repeat()
            self._go_on_restarting()
        elif self._bridge.paused or self._first_command is not None:
            self._sent_at = time.monotonic()
        elif waited > RESEND_AFTER:
            self._repeat()
            if waited > COMPLAIN_AFTER:
                self._say_why_it_waits()
        if self._simulator.steps and self._commanders > 1:
            self._say_inexact("cmd_vel has a second publisher, whose commands are taken as answers")

    def after_delivery(self) -> None:
        waited = time.monotonic() - self._waiting_since
        settling = self._is_settling()
        if self._restarting or self._bridge.paused:
            self._waiting_since = time.monotonic()
        elif settling or self._was_settling:
            if settling != self._was_settling and self._first_command is None:
                self._send()  # to hear whom the odometry reaches; and then for the first tick
            self._was_settling, self._waiting_since = settling, time.monotonic()
        elif self._answered:
            self.advance()
        elif self._first_command is not None:
            if waited > min(self._timeout, SETTLING):
                self._get_under_way(self._first_command)
        elif self._timeout and waited > self._timeout:
            self._time_out()

    def advance(self) -> None:
        """Run one control period, and offer its reading."""
        if self._clock_stamp != self._bridge.stamp:
            self._send_clock()
        self._simulator.advance_to(self._simulator.steps + next(self._periods))
        self._offer()

    def restart(self) -> None:
        self._restarting = self._restart_in_order()
        self._go_on_restarting()

    def _restart_in_order(self) -> Iterator[None]:
        """Nothing may be on its way when the others start anew, or it would join the new run."""
        node, began = self._node, time.monotonic()
        patience = RESTART_PATIENCE if self._last_was_marked else self._timeout or COMPLAIN_AFTER
        while (
            self._under_way
            and not self._answered
            and self._commanders
            and time.monotonic() < began + patience
        ):
            yield
        clients = (self._restart_odometry, self._restart_route)
        replies = [
            item.call_async(Trigger.Request()) for item in clients if item.service_is_ready()
        ]
        for reply in replies:
            reply.add_done_callback(lambda _: self._go_on_restarting())
        while (
            not all(reply.done() for reply in replies)
            and time.monotonic() < began + 2 * RESTART_PATIENCE
        ):
            yield
        if not all(reply.done() for reply in replies) or (
            self._last_was_marked and not self._answered
        ):
            self._say_inexact("not all nodes took part in the reset; call it again")
        self._bridge.world.send_scans()  # or one that is due would take the new run's first noise
        self._bridge.reset()
        if self._timeout:  # late answers to the last run may still come, so settle as at the start
            self._under_way = False
        self._periods, self._first_command = control_periods(node.settings, whole=True), None
        self._bridge.offset += round(
            1e9 / node.settings.control_rate
        )  # a new stamp, to be answered
        self._restarting = None
        self._offer()

    def _go_on_restarting(self) -> None:
        if self._restarting:
            next(self._restarting, None)

    def _on_answer(self, message: Any) -> None:
        mark = mark_in(twist_in(message))
        if mark not in (None, mark_for(self._bridge.stamp, self._node.settings.control_rate)):
            return  # an earlier answer, sent again
        if mark is None and self._last_was_marked:
            self._say_inexact("a command on cmd_vel came from another node than the controller")
        self._answered, self._last_was_marked = True, mark is not None
        if self._restarting:
            self._go_on_restarting()
        elif self._under_way or mark is not None:
            self._under_way = True
            self._bridge.obey(message)
            if not self._bridge.paused:
                self.advance()
        else:
            self._answered, self._first_command = False, message
            self._waiting_since = time.monotonic()

    def _get_under_way(self, command: Any) -> None:
        self._under_way, self._first_command = True, None
        self._bridge.restart_noise()
        self._bridge.obey(command)
        self.advance()

    def _time_out(self) -> None:
        if self._under_way and self._clock_stamp == self._bridge.stamp:
            self.timeouts = (self.timeouts or 0) + 1
            self._node.warn(
                f"lock-step got no command within lockstep_timeout, {self.timeouts} time(s) so "
                f"far, so this run may not repeat; control_rate should be the rate of the "
                f"controller's timer"
            )
            self.advance()
        elif self._clock_stamp != self._bridge.stamp:  # the odometry may be waiting for it too
            self._send_clock()
        else:
            self._bridge.offset += round(1e9 / self._node.settings.control_rate)
            self._bridge.restart_scans()  # so that the first scan is the same, and is never missed
            self._offer()

    def _on_odometry_sent(self, message: Int64MultiArray) -> None:
        stamp, self._odometry_reaches = message.data
        if stamp == self._bridge.stamp:
            self._send_clock()

    def _on_odometry(self, raw: bytes) -> None:
        """Ours says when it has sent odom to all, since we may be the first to hear."""
        if (
            self._odometry_reaches is None
            and stamp_of(deserialize_message(raw, Odometry)) == self._bridge.stamp
        ):
            self._send_clock()

    def _offer(self) -> None:
        self._answered = False
        self._send()
        self._sent_at = self._waiting_since = time.monotonic()

    def _repeat(self) -> None:
        if self._timeout and self._under_way and self._clock_stamp == self._bridge.stamp:
            # Copies of odom would queue up in a slow node, whose timer would then see a stale one.
            self._publish_clock()
        else:
            self._send()

    def _send(self) -> None:
        self._bridge.publish()
        self._bridge.world.send_scans()
        if not self._timeout:
            self._clock_stamp = self._bridge.stamp
            self._publish_clock()

    def _send_clock(self) -> None:
        if self._clock_stamp != self._bridge.stamp:
            self._clock_stamp, self._waiting_since = self._bridge.stamp, time.monotonic()
        if not self._is_settling():
            self._publish_clock()

    def _is_settling(self) -> bool:
        """Whether a node is still setting up, and might get a tick without the data before it."""
        if self._under_way or not self._clock_out:
            return False
        node, now = self._node, time.monotonic()
        listeners, commanders = self._clock_out.get_subscription_count(), self._commanders
        wanted, scanning = (
            node.count_subscribers(node.resolve_topic_name(topic)) for topic in ("odom", "scan")
        )
        if (peers := (listeners, commanders, wanted, scanning)) != self._peers:
            self._peers, self._joined_at, self._settled_at = peers, now, now + SETTLING
        reached = self._odometry_reaches or math.inf
        is_incomplete = reached < wanted or (listeners and not commanders)
        if is_incomplete and now < self._joined_at + DISCOVERY:
            self._settled_at = now + SETTLING
        return now < self._settled_at

    def _say_inexact(self, cause: str) -> None:
        self._node.warn(f"lock-step is no longer exact: {cause}")

    def _say_why_it_waits(self) -> None:
        node, bridge = self._node, self._bridge
        cause = "which the odometry has not passed on"
        if bridge.odometry_stamp == bridge.stamp:
            cause = (
                "which the odometry has passed on. If the controller, or a filter before it, runs "
                "on a timer, it waits for a clock that waits for it: set lockstep_timeout"
            )
        node.warn(
            f"lock-step is waiting for a command on {node.resolve_topic_name('cmd_vel')} "
            f"({self._commanders} publisher(s); it must be reliable) in answer to "
            f"the reading at {bridge.stamp * 1e-9:.3f} s, {cause}"
        )
