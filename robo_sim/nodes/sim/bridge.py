"""The simulator's link to ROS: commands in, readings out, and the odometry's error."""

import math
import threading
from typing import Any

from nav_msgs.msg import Odometry

from robo_sim.core.geometry import Pose, Twist, distance_between, wrap
from robo_sim.core.kinematics import wheel_motion
from robo_sim.core.sim.simulator import Simulator
from robo_sim.files.maps import scene_of, scene_warnings
from robo_sim.nodes.sim.localiser import Localiser
from robo_sim.nodes.sim.outputs import SimOutputs
from robo_sim.nodes.sim.world_outputs import WorldOutputs
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.topics import Mailbox, incoming
from robo_sim.nodes.support.transforms import LinkListener

_FORGIVEN = 500_000_000  # ns


class SimBridge:
    """`lock` guards the simulator, which on the wall clock steps in a thread of its own."""

    def __init__(self, node: RoboNode) -> None:
        settings = node.settings
        self.simulator = Simulator(settings, scene_of(settings))
        for warning in scene_warnings(settings):
            node.get_logger().warning(warning)
        self.lock = threading.Lock()
        self.paused = False
        self.command = Twist()
        self.offset = 0  # ns from the simulator's own time to the stamps
        self.odometry_stamp: int | None = None
        self.error: tuple[float, float] | None = None
        rate = settings.control_rate if settings.lockstep else settings.publish_rate
        self.outputs = SimOutputs(node, self.simulator, rate)
        self.world = WorldOutputs(node, self.simulator)
        self._node, self._has_warned_of_speed = node, False
        self._odometry = Mailbox(
            node, Odometry, "odom", incoming(depth=10 if settings.max_odometry_error else 1)
        )
        self._judged_from = 0
        # A localiser corrects whatever is in TF, which may be a filter's and not odom's.
        self._believed = None
        if settings.map_to_odom == "truth":
            self._believed = LinkListener(node, node.odom_frame, node.base_frame)
        self.localiser = Localiser(node, self._truth_at) if settings.map_to_odom == "none" else None

    @property
    def stamp(self) -> int:
        """The time that the robot's state belongs to, in nanoseconds."""
        return self.simulator.stamp + self.offset

    def reset(self) -> None:
        """Put the robot back at its start, with its seed's first slip and first scan."""
        self.simulator.reset()
        self.world.restart()

    def restart_noise(self) -> None:
        """The clock has run on without the physics, which must leave no trace."""
        self.simulator.restart_noise()
        self.simulator.read(self.stamp)

    def restart_scans(self) -> None:
        """The next reading comes with the seed's first scan."""
        self.simulator.restart_lidar()
        self.world.restart()

    def forgive(self) -> None:
        """The robot was moved: the odometry may be far off until it has heard of that."""
        self._judged_from = self.stamp + _FORGIVEN

    def obey(self, command: Any) -> None:
        """Pass a cmd_vel message on to the motors."""
        twist = messages.twist_in(command)
        speed, turn_rate = twist.linear.x, twist.angular.z
        if math.isfinite(speed) and math.isfinite(turn_rate):
            self.command = Twist(speed, turn_rate)
            self.simulator.command(speed, turn_rate)
            settings = self._node.settings
            fastest = max(map(abs, wheel_motion(speed, turn_rate, settings.wheel_separation)))
            if fastest > 1.001 * settings.max_wheel_speed and not self._has_warned_of_speed:
                self._has_warned_of_speed = True
                self._node.warn(
                    f"cmd_vel asks a wheel for {fastest:.3g} m/s, but max_wheel_speed is "
                    f"{settings.max_wheel_speed:g}: such commands are scaled down, keeping their "
                    f"curve"
                )
        else:
            self._node.warn(
                f"dropped a command that is not finite (speed {speed}, turn {turn_rate})"
            )

    def publish(self) -> None:
        """Send one reading."""
        self.outputs.publish(self.stamp)
        self.world.note(self.stamp)
        if self._node.settings.max_odometry_error:
            self.compare_odometry()
        else:
            self._localise()

    def compare_odometry(self) -> None:
        """Hold what came on odom against the truth at its stamp."""
        self._localise()
        for message in self._odometry:
            self.odometry_stamp = messages.stamp_of(message)
            if belief := messages.read_pose(
                message.pose.pose.position, message.pose.pose.orientation
            ):
                truth = self._truth_at(self.odometry_stamp)
                self.error = (distance_between(truth, belief), wrap(truth.yaw - belief.yaw))
                self._judge(self.odometry_stamp, self.error[0])

    def _judge(self, stamp: int, error: float) -> None:
        node = self._node
        if (
            0.0 < node.settings.max_odometry_error < error
            and stamp >= self._judged_from
            and not node.exit_status
        ):
            node.get_logger().error(f"the odometry is {error:.3g} m off, past max_odometry_error")
            node.exit_status = 1

    def _localise(self) -> None:
        for link, belief in self._believed or ():
            self.outputs.localise(
                link.header.stamp, self._truth_at(messages.stamp_of(link)), belief
            )

    def _truth_at(self, stamp: int) -> Pose:
        """A filter stamps its output itself, so it may lie between two readings or after all."""
        later, after = self.stamp, self.simulator.body.pose
        for sent, (_, before) in reversed(self.outputs.sent.items()):
            if sent <= stamp:
                share = min((stamp - sent) / max(later - sent, 1), 1.0)
                return Pose(*(a + share * (b - a) for a, b in zip(before, after, strict=True)))
            later, after = sent, before
        return after

    def describe_error(self) -> str:
        """The odometry's error, in words."""
        if self.error is None:
            return "no odometry heard"
        return f"odometry error {self.error[0] * 100:.1f} cm, {math.degrees(self.error[1]):.1f} deg"
