"""sim_node: commands in; encoder ticks, a gyro and the truth out."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from std_srvs.srv import Trigger

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters
from robo_sim.nodes.sim.bridge import SimBridge
from robo_sim.nodes.sim.lockstep import LockstepPacing
from robo_sim.nodes.sim.pacing import ClockPacing, Pacing, WallPacing
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import Report, RoboNode
from robo_sim.nodes.support.topics import incoming


class SimNode(RoboNode):
    """The simulator, a way of pacing it, and the services that move and pause it."""

    def __init__(self, overrides: Mapping[str, Any] | None = None, context: Any = None) -> None:
        super().__init__("sim_node", overrides, context)
        settings = self.settings
        self.bridge = bridge = SimBridge(self)
        self.pacing: Pacing
        if settings.lockstep:
            self.pacing = LockstepPacing(self, bridge)
        elif self.sim_time and not settings.publish_clock:
            self.pacing = ClockPacing(self, bridge)
        else:
            self.pacing = WallPacing(self, bridge)
        if settings.teleport_on_initialpose:
            self.create_subscription(
                PoseWithCovarianceStamped, "initialpose", self._on_pose, incoming()
            )
        for scope in ("", "~/"):  # robot_localization has a /reset of another type
            self.create_service(
                Trigger, f"{scope}pause", lambda _, reply: self._set_paused(True, reply)
            )
            self.create_service(
                Trigger, f"{scope}resume", lambda _, reply: self._set_paused(False, reply)
            )
            self.create_service(Trigger, f"{scope}reset", self._on_reset)

    def start(self) -> None:
        self.pacing.start()
        super().start()  # second, so that the chores fall just after a step and not just before

    def now(self) -> int:
        return self.bridge.stamp if self.sim_time else super().now()

    def housekeep(self) -> None:
        with self.bridge.lock:
            self.bridge.compare_odometry()
            if self.bridge.localiser:
                self.bridge.localiser.housekeep(self.bridge.stamp)
        self.pacing.housekeep()
        self.bridge.outputs.trail.publish()

    def after_delivery(self) -> None:
        self.pacing.after_delivery()

    def report(self) -> Report:
        self._check_command_type()
        figures: dict[str, object] = {"simulated_time": self.bridge.simulator.stamp * 1e-9}
        figures["collisions"] = len(self.bridge.simulator.body.collisions)
        if self.pacing.timeouts is not None:
            figures["lockstep_timeouts"] = self.pacing.timeouts
        if self.bridge.error:
            figures["position_error"], figures["heading_error"] = self.bridge.error
        if self.pacing.statistics:
            timing = dataclasses.asdict(self.pacing.statistics.summary())
            figures |= {f"step_{key}": value for key, value in timing.items()}
        return True, "paused" if self.bridge.paused else self.bridge.describe_error(), figures

    def retune(self, settings: Parameters) -> None:
        with self.bridge.lock:
            self.bridge.simulator.retune(settings)

    def finish(self) -> None:
        self.pacing.stop()
        self.bridge.compare_odometry()
        body = self.bridge.simulator.body
        line = f"after {body.travelled:.2f} m: {self.bridge.describe_error()}"
        line += f", {len(body.collisions)} collision(s)" if body.bumper else ""
        if self.pacing.timeouts is not None:
            line += f", {self.pacing.timeouts} period(s) timed out"
        self.get_logger().info(line)

    def _check_command_type(self) -> None:
        expected = messages.command_type(self.settings).__name__
        for publisher in self.get_publishers_info_by_topic(self.resolve_topic_name("cmd_vel")):
            sent = publisher.topic_type.rpartition("/")[2]
            if sent != expected:
                self.warn(
                    f"cmd_vel is published as {sent}, but {expected} is expected because "
                    f"enable_stamped_cmd_vel is {str(self.settings.enable_stamped_cmd_vel).lower()}"
                )

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        if self.bridge.localiser and self.bridge.localiser.was_told(message):
            return
        fixed = self.settings.map_to_odom == "fixed"
        frames = [messages.MAP, self.odom_frame] if fixed else [messages.MAP]
        pose = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
        if message.header.frame_id not in frames:
            self.get_logger().warning(
                f"refused initialpose in frame '{message.header.frame_id}': it must be in "
                + " or ".join(frames)
            )
        elif pose is None:
            self.warn("dropped an initialpose that is not finite")
        else:
            with self.bridge.lock:
                try:
                    self.bridge.simulator.place(pose)
                except InputError as error:
                    self.get_logger().warning(f"refused initialpose: {error}")
                    return
                self._announce_move(pose if fixed else None)

    def reset(self) -> None:
        """Put robot, odometry and localiser back at initial_pose, and restart the route."""
        with self.bridge.lock:
            self.bridge.reset()
            self._announce_move(Pose(*self.settings.initial_pose))
            if self.bridge.localiser:
                self.bridge.localiser.restart(self.bridge.stamp)
        self.pacing.restart()

    def _on_reset(self, _request: Any, reply: Any) -> Any:
        self.reset()
        reply.success, reply.message = True, "back at initial_pose"
        return reply

    def _announce_move(self, odometry_pose: Pose | None) -> None:
        self.pacing.drop_commands()
        self.bridge.forgive()
        self.bridge.outputs.trail.clear()
        # The last ticks go out first, or the odometry would add them to its new pose.
        self.bridge.publish()
        if odometry_pose:
            self.bridge.outputs.set_odometry_pose(self.bridge.stamp, odometry_pose)

    def _set_paused(self, paused: bool, reply: Any) -> Any:
        with self.bridge.lock:
            self.bridge.paused = paused
        reply.success, reply.message = True, "paused" if paused else "running"
        return reply
