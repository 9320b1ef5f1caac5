"""waypoint_controller_node in lock-step."""

import time
from array import array
from typing import Any

from nav_msgs.msg import Odometry
from std_msgs.msg import Float64MultiArray

from robo_sim.core.geometry import Twist
from robo_sim.nodes.lockstep.protocol import ANSWER_TOPIC, LockstepNode
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.topics import RELIABLE
from robo_sim.nodes.waypoint_controller_node import WaypointControllerNode

_RESEND_SPACING = 0.1  # s; a reading that comes back later than this means a lost answer


class LockstepControllerNode(LockstepNode, WaypointControllerNode):
    """Has no timer: it answers each new stamp on odom with one command."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._answer, self._answered_at = Float64MultiArray(), 0.0
        self.ignore_clock_topic()

    def create_publisher(  # type: ignore[override]
        self, message_type: Any, topic: str, *arguments: Any, **options: Any
    ) -> Any:
        """Create a publisher; for cmd_vel, create that of the answer topic first."""
        # DDS announces them in this order. A simulator that knew only cmd_vel would take a resent
        # command for the next period's.
        if topic == "cmd_vel":
            self._answer_publisher = self.create_publisher(
                Float64MultiArray, ANSWER_TOPIC, RELIABLE
            )
        return super().create_publisher(message_type, topic, *arguments, **options)

    def start_loop(self) -> None:
        self.add_input(Odometry, "odom", self._answer_odom)

    def now(self) -> int:
        """Return the stamp of the latest odom message, or 0."""
        return self.odom_stamp or 0

    def publish_cmd_vel(self, command: Twist, now: int) -> None:
        """Publish the command on the internal answer topic, with its stamp, and then on cmd_vel."""
        self._answer.data = array("d", (now, *command))
        self._answer_publisher.publish(self._answer)
        super().publish_cmd_vel(command, now)

    def on_route_restarted(self) -> None:
        """Begin at once, since the next reading is the first after the reset."""
        self.follower.restart(self.follower.progress.waypoints)
        self.loop_monitor.restart()

    def _answer_odom(self, message: Odometry) -> None:
        """Run a control pass for a new stamp; for a repeated one, resend the last command."""
        began, stamp = time.monotonic(), messages.read_stamp(message)
        if not self.cmd_vel_publisher.get_subscription_count():
            return  # nobody would receive the answer yet; the simulator will ask again
        if stamp != self.odom_stamp:
            self._answered_at = began
            if self.on_odom(message) and self.pose:
                self.control(self.pose, stamp)
            else:
                self.odom_stamp = stamp
                self.publish_cmd_vel(Twist(), stamp)
            self.loop_monitor.record(stamp, began)
        elif began - self._answered_at > _RESEND_SPACING:
            self._answered_at = began
            self.publish_cmd_vel(messages.read_twist(self.cmd_vel), stamp)
