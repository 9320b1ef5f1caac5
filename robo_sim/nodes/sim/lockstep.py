"""Lock-step: the simulator advances one control period for each command."""

import time
from collections.abc import Iterator
from typing import Any

from std_srvs.srv import Trigger

from robo_sim.core.timing.schedule import control_periods
from robo_sim.nodes.sim.bridge import SimBridge
from robo_sim.nodes.sim.pacing import COMPLAIN_AFTER, Pacing
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.marks import mark_for, mark_in
from robo_sim.nodes.support.messages import command_type, twist_in

RESEND_AFTER = 0.2  # s without an answer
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

    def housekeep(self) -> None:
        waited = time.monotonic() - self._sent_at
        if self._restarting:
            self._send()
            self._go_on_restarting()
        elif self._bridge.paused:
            self._sent_at = time.monotonic()
        elif self._answered:
            self._advance()
        elif waited > RESEND_AFTER:
            self._send()
            if waited > COMPLAIN_AFTER:
                self._say_why_it_waits()
        if self._simulator.steps and self._node.count_publishers("cmd_vel") > 1:
            self._say_inexact("cmd_vel has a second publisher, whose commands are taken as answers")

    def restart(self) -> None:
        self._restarting = self._restart_in_order()
        self._go_on_restarting()

    def _restart_in_order(self) -> Iterator[None]:
        """Nothing may be on its way when the others start anew, or it would join the new run."""
        node, began = self._node, time.monotonic()
        patience = RESTART_PATIENCE if self._last_was_marked else COMPLAIN_AFTER
        while (
            not self._answered
            and node.count_publishers("cmd_vel")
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
        self._bridge.reset()
        self._periods = control_periods(node.settings, whole=True)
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
        else:
            self._bridge.obey(message)
            if not self._bridge.paused:
                self._advance()

    def _advance(self) -> None:
        self._simulator.advance_to(self._simulator.steps + next(self._periods))
        self._offer()

    def _offer(self) -> None:
        self._answered = False
        self._send()
        self._sent_at = time.monotonic()

    def _send(self) -> None:
        self._bridge.publish()
        self._bridge.world.send_scans()
        self._publish_clock()

    def _say_inexact(self, cause: str) -> None:
        self._node.warn(f"lock-step is no longer exact: {cause}")

    def _say_why_it_waits(self) -> None:
        node, bridge = self._node, self._bridge
        cause = "which the odometry has not passed on"
        if bridge.odometry_stamp == bridge.stamp:
            cause = (
                "which the odometry has passed on. If the controller, or a filter before it, runs "
                "on a timer, it waits for a clock that waits for it: answer each message instead"
            )
        node.warn(
            f"lock-step is waiting for a command on {node.resolve_topic_name('cmd_vel')} "
            f"({node.count_publishers('cmd_vel')} publisher(s); it must be reliable) in answer to "
            f"the reading at {bridge.stamp * 1e-9:.3f} s, {cause}"
        )
