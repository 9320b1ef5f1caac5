"""sim_node: commands in; encoder ticks, a gyro, scans and the truth out, for each robot."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from robo_sim.nodes.lockstep.driver import LockstepPacing
from robo_sim.nodes.services.operations import Operations
from robo_sim.nodes.services.triggers import offer_triggers
from robo_sim.nodes.sim.bridge import SimBridge, State
from robo_sim.nodes.sim.pacing import ClockPacing, Pacing, WallPacing
from robo_sim.nodes.sim.robot_link import RobotLink
from robo_sim.nodes.sim.web_view import WebView
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import Report, RoboNode
from robo_sim.simulation.scenario import Scenario


class SimNode(RoboNode):
    """The world, a way of pacing it, and the services that move and pause it."""

    def __init__(
        self,
        scenario: Scenario | None = None,
        context: Any = None,
        announce: Callable[[str], None] | None = None,
    ) -> None:
        """`announce` is told the page's address, which is otherwise logged."""
        super().__init__("sim_node", scenario, context)
        settings = self.settings
        self.bridge = bridge = SimBridge(self)
        self.pacing = self.choose_pacing()
        self.operations = Operations(self, bridge, self.pacing)
        offer_triggers(self, self.operations)
        if settings.gazebo_services:
            from robo_sim.nodes.services.gazebo import ClassicServices

            ClassicServices(self, self.operations)
        self._standard = self.offer_standard_services()
        self._page = WebView(self, bridge, self.operations) if settings.web_view else None
        if self._page:
            bridge.view = self._page.view
            bridge.watchers.append(bridge.view)
            (announce or self._log_address)(bridge.view.address)

    def choose_pacing(self) -> Pacing:
        """By the parameters."""
        if self.settings.lockstep:
            return LockstepPacing(self, self.bridge)
        if self.sim_time and not self.settings.publish_clock:
            return ClockPacing(self, self.bridge)
        return WallPacing(self, self.bridge)

    def offer_standard_services(self) -> Any:
        """Those of simulation_interfaces, where that is installed."""
        try:
            from robo_sim.nodes.services.standard import StandardServices
        except ModuleNotFoundError:
            return None
        return StandardServices(self, self.operations)

    def start(self) -> None:
        self.pacing.start()
        super().start()  # second, so that the chores fall just after a step and not just before

    def now(self) -> int:
        return self.bridge.stamp if self.sim_time else super().now()

    def housekeep(self) -> None:
        with self.bridge.lock:
            self.bridge.housekeep()
            if self._page:
                self._page.housekeep()
        self.pacing.housekeep()
        for robot in self.bridge.robots.values():
            robot.outputs.show_trail()

    def after_delivery(self) -> None:
        self.pacing.after_delivery()
        self.operations.waiting.wake()

    def report(self) -> Report:
        robots = self.bridge.robots.values()
        figures: dict[str, object] = {"simulated_time": self.bridge.world.clock.stamp * 1e-9}
        figures["collisions"] = sum(len(robot.robot.body.collisions) for robot in robots)
        if self.pacing.timeouts is not None:
            figures["lockstep_timeouts"] = self.pacing.timeouts
        for robot in robots:
            self.check_command_type(robot)
        worst = max(robots, key=lambda robot: robot.error or ())
        if worst.error:
            figures["position_error"], figures["heading_error"] = worst.error
        if self.pacing.statistics:
            timing = dataclasses.asdict(self.pacing.statistics.summary())
            figures |= {f"step_{key}": value for key, value in timing.items()}
        if self.bridge.state is not State.PLAYING:
            return True, self.bridge.state.value, figures
        return True, worst.label + worst.describe_error(), figures

    def retune(self, values: Mapping[str, Any]) -> None:
        with self.bridge.lock:
            self.bridge.world.retune(self.bridge.world.scenario.with_values(values))

    def finish(self) -> None:
        self.pacing.stop()
        self.close_page()
        self.operations.wiring.close()
        if self._standard:
            self._standard.close()
        self.bridge.housekeep()
        for robot in self.bridge.robots.values():
            body = robot.robot.body
            line = f"{robot.label}after {body.travelled:.2f} m: {robot.describe_error()}"
            line += f", {len(body.collisions)} collision(s)" if robot.robot.is_scanning else ""
            if self.pacing.timeouts is not None:
                line += f", {self.pacing.timeouts} period(s) timed out"
            self.get_logger().info(line)

    def close_page(self) -> None:
        """Stop serving it, if there is one."""
        if self._page:
            self._page.view.close()

    def check_command_type(self, robot: RobotLink) -> None:
        """Warn of a publisher whose commands can't be heard."""
        settings = robot.scope.settings
        expected = messages.command_type(settings).__name__
        topic = self.resolve_topic_name(robot.scope.topic("cmd_vel"))
        for publisher in self.get_publishers_info_by_topic(topic):
            sent = publisher.topic_type.rpartition("/")[2]
            if sent != expected:
                self.warn(
                    f"{robot.label}cmd_vel is published as {sent}, but {expected} is expected "
                    f"because enable_stamped_cmd_vel is "
                    f"{str(settings.enable_stamped_cmd_vel).lower()}"
                )

    def _log_address(self, address: str) -> None:
        self.get_logger().info(f"watch at {address}")
