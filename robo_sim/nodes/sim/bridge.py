"""The simulator's link to ROS: commands in, readings out, and the odometry's error."""

import math
import threading
from typing import Any

from nav_msgs.msg import Odometry

from robo_sim.core.geometry import distance_between, wrap
from robo_sim.core.sim.simulator import Simulator
from robo_sim.nodes.sim.outputs import SimOutputs
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.topics import Mailbox, incoming


class SimBridge:
    """`lock` guards the simulator, which on the wall clock steps in a thread of its own."""

    def __init__(self, node: RoboNode) -> None:
        settings = node.settings
        self.simulator = Simulator(settings)
        self.lock = threading.Lock()
        self.paused = False
        self.offset = 0  # ns from the simulator's own time to the stamps
        self.odometry_stamp: int | None = None
        self.error: tuple[float, float] | None = None
        rate = settings.control_rate if settings.lockstep else settings.publish_rate
        self.outputs = SimOutputs(node, self.simulator, rate)
        self._node, self._localising = node, settings.map_to_odom == "truth"
        self._odometry = Mailbox(
            node, Odometry, "odom", incoming(depth=10 if self._localising else 1)
        )

    @property
    def stamp(self) -> int:
        """The time that the robot's state belongs to, in nanoseconds."""
        return self.simulator.stamp + self.offset

    def obey(self, command: Any) -> None:
        """Pass a cmd_vel message on to the motors."""
        twist = messages.twist_in(command)
        speed, turn_rate = twist.linear.x, twist.angular.z
        if math.isfinite(speed) and math.isfinite(turn_rate):
            self.simulator.command(speed, turn_rate)
        else:
            self._node.warn(
                f"dropped a command that is not finite (speed {speed}, turn {turn_rate})"
            )

    def publish(self) -> None:
        """Send one reading."""
        self.outputs.publish(self.stamp)
        if self._localising:
            self.compare_odometry()

    def compare_odometry(self) -> None:
        """Hold what came on odom against the truth at its stamp."""
        for message in self._odometry:
            belief = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
            self.odometry_stamp = messages.stamp_of(message)
            # A filter stamps its output itself; then the present truth is the nearest there is.
            sent = self.outputs.sent.get(self.odometry_stamp)
            truth = sent[1] if sent else self.simulator.body.pose
            if belief:
                self.error = (distance_between(truth, belief), wrap(truth.yaw - belief.yaw))
                if self._localising:
                    self.outputs.localise(message.header.stamp, truth, belief)

    def describe_error(self) -> str:
        """The odometry's error, in words."""
        if self.error is None:
            return "no odometry heard"
        return f"odometry error {self.error[0] * 100:.1f} cm, {math.degrees(self.error[1]):.1f} deg"
