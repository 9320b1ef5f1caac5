"""sim_node: commands in; encoder ticks, a gyro and the truth out."""

import dataclasses
import math
import threading
import time
from collections.abc import Mapping
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from std_srvs.srv import Trigger

from robo_sim.core.geometry import Pose, distance_between, wrap
from robo_sim.core.parameters import Parameters
from robo_sim.core.sim.simulator import Simulator
from robo_sim.nodes.sim.outputs import SimOutputs
from robo_sim.nodes.sim.pacing import ClockPacing, LockstepPacing, Pacing, WallPacing
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import Report, RoboNode
from robo_sim.nodes.support.topics import Mailbox, incoming


class SimNode(RoboNode):
    """`lock` guards the simulator, which on the wall clock steps in a thread of its own."""

    def __init__(self, overrides: Mapping[str, Any] | None = None) -> None:
        super().__init__("sim_node", overrides)
        settings = self.settings
        self.simulator = Simulator(settings)
        self.lock = threading.Lock()
        self.paused = False
        self.odometry_stamp: int | None = None
        self._error: tuple[float, float] | None = None
        self._born = time.monotonic()

        self._pacing: Pacing
        if settings.lockstep:
            self._pacing = LockstepPacing(self)
        elif self.sim_time and not settings.publish_clock:
            self._pacing = ClockPacing(self)
        else:
            self._pacing = WallPacing(self)
        rate = settings.control_rate if settings.lockstep else settings.publish_rate
        self.outputs = SimOutputs(self, self.simulator, rate)
        depth = 10 if settings.map_to_odom == "truth" else 1
        self._odometry = Mailbox(self, Odometry, "odom", incoming(depth=depth))
        self.create_subscription(
            PoseWithCovarianceStamped, "initialpose", self._on_pose, incoming()
        )
        self.create_service(Trigger, "pause", lambda _, reply: self._set_paused(True, reply))
        self.create_service(Trigger, "resume", lambda _, reply: self._set_paused(False, reply))
        self.create_service(Trigger, "reset", self._on_reset)
        self._restart_route: Any = self.create_client(Trigger, "restart_route")

    def start(self) -> None:
        self._pacing.start()
        super().start()  # second, so that the chores fall just after a step and not just before

    def uptime(self) -> float:
        """Real seconds since the node was made."""
        return time.monotonic() - self._born

    def now(self) -> int:
        return self._pacing.stamp if self.sim_time else super().now()

    def obey(self, command: Any) -> None:
        """Pass a cmd_vel message on to the motors."""
        twist = messages.twist_in(command)
        speed, turn_rate = twist.linear.x, twist.angular.z
        if math.isfinite(speed) and math.isfinite(turn_rate):
            self.simulator.command(speed, turn_rate)
        else:
            self.warn(f"dropped a command that is not finite (speed {speed}, turn {turn_rate})")

    def publish(self) -> None:
        """Send one reading."""
        self.outputs.publish(self._pacing.stamp)
        if self.settings.map_to_odom == "truth":
            self._compare_odometry()

    def housekeep(self) -> None:
        with self.lock:
            self._compare_odometry()
        self._pacing.housekeep()
        self.outputs.trail.publish()

    def report(self) -> Report:
        self._check_command_type()
        figures: dict[str, object] = {"simulated_time": self.simulator.stamp * 1e-9}
        if self._error:
            figures["position_error"], figures["heading_error"] = self._error
        if self._pacing.statistics:
            timing = dataclasses.asdict(self._pacing.statistics.summary())
            figures |= {f"step_{key}": value for key, value in timing.items()}
        return True, "paused" if self.paused else self._describe_error(), figures

    def retune(self, settings: Parameters) -> None:
        with self.lock:
            self.simulator.retune(settings)

    def finish(self) -> None:
        self._pacing.stop()
        self._compare_odometry()
        travelled = self.simulator.drivetrain.travelled
        self.get_logger().info(f"after {travelled:.2f} m: {self._describe_error()}")

    def _compare_odometry(self) -> None:
        for message in self._odometry:
            belief = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
            self.odometry_stamp = messages.stamp_of(message)
            # A filter stamps its output itself; then the present truth is the nearest there is.
            sent = self.outputs.sent.get(self.odometry_stamp)
            truth = sent[1] if sent else self.simulator.drivetrain.pose
            if belief:
                self._error = (distance_between(truth, belief), wrap(truth.yaw - belief.yaw))
                if self.settings.map_to_odom == "truth":
                    self.outputs.localise(message.header.stamp, truth, belief)

    def _describe_error(self) -> str:
        if self._error is None:
            return "no odometry heard"
        return (
            f"odometry error {self._error[0] * 100:.1f} cm, {math.degrees(self._error[1]):.1f} deg"
        )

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
        fixed = self.settings.map_to_odom == "fixed"
        frames = [messages.MAP, *[self.frame("odom")] * fixed]
        pose = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
        if message.header.frame_id not in frames:
            self.get_logger().warning(
                f"refused initialpose in frame '{message.header.frame_id}': it must be in "
                + " or ".join(frames)
            )
        elif pose is None:
            self.warn("dropped an initialpose that is not finite")
        else:
            with self.lock:
                self.simulator.place(pose)
                self._announce_move(pose if fixed else None)

    def _on_reset(self, _request: Any, reply: Any) -> Any:
        with self.lock:
            self.simulator.reset()
            self._announce_move(Pose(*self.settings.initial_pose))
        if self._restart_route.service_is_ready():
            self._restart_route.call_async(Trigger.Request())
        reply.success, reply.message = True, "back at initial_pose"
        return reply

    def _announce_move(self, odometry_pose: Pose | None) -> None:
        self._pacing.drop_commands()
        self.outputs.trail.clear()
        # The last ticks go out first, or the odometry would add them to its new pose.
        self.publish()
        if odometry_pose:
            self.outputs.set_odometry_pose(self._pacing.stamp, odometry_pose)

    def _set_paused(self, paused: bool, reply: Any) -> Any:
        with self.lock:
            self.paused = paused
        reply.success, reply.message = True, "paused" if paused else "running"
        return reply
