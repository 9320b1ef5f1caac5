"""waypoint_controller_node: odom in, cmd_vel out, from a timer at control_rate.

Its parameters are the rows of core/parameters.py that name CONTROLLER.
"""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from std_msgs.msg import Int64MultiArray, String

from robo_sim.core.clock import ControlPeriods
from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import RouteProgress
from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.parameters import Parameters, Values
from robo_sim.files.access import check_outputs, expand_user
from robo_sim.files.routes import load_route
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import BaseNode, Diagnostics
from robo_sim.nodes.support.controller_monitors import GroundTruthScore, LoopMonitor, ProgressLog
from robo_sim.nodes.support.route_inputs import FollowWaypointsServer, RouteInputs
from robo_sim.nodes.support.topics import (
    LATCHED,
    RELIABLE,
    ROUTE_ENDED,
    PolledSubscription,
    best_effort,
)

_SECONDS_PER_LOG_LINE = 5
_RESTART_DELAY = 0.3  # s; until then odom may still show the pose from before the simulator's reset


class WaypointControllerNode(BaseNode):
    """Follows a route by the poses on odom. If `is_judged`, the simulator ends the run."""

    def __init__(self, params: Parameters, is_judged: bool = False, **options: Any) -> None:
        super().__init__("waypoint_controller_node", params, **options)
        route = load_route(params)
        if params.timing_log:
            check_outputs([expand_user(params.timing_log)], filter(None, [route.path]))
        self.get_logger().info(str(route) if params.autostart else "idle until given a goal")
        for note in route.warnings:
            self.get_logger().warning(note)
        waypoints = route.waypoints * params.laps if params.autostart else []
        self.follower = RouteFollower(waypoints, params)
        self.follower.progress.finished = not params.autostart  # idle, it leaves cmd_vel to others
        self.pose: Pose | None = None
        self.odom_stamp: int | None = None
        self.on_pass: Callable[[int, Pose, Twist], None] | None = None  # for `robo_sim live`
        self._odom_received_at, self._has_odometry = 0, False

        self.cmd_vel = messages.cmd_vel_type(params)()
        self.cmd_vel_publisher = self.create_publisher(type(self.cmd_vel), "cmd_vel", RELIABLE)
        self._status_publisher = self.create_publisher(String, "route_status", LATCHED)
        self._status, self._end_publisher = "", None
        if is_judged:
            self._end_publisher = self.create_publisher(Int64MultiArray, ROUTE_ENDED, LATCHED)
        self._ended: RouteProgress | None = None  # the route whose end the simulator has been told

        # The default square is for show: a controller that starts idle goes back to idle.
        has_route = params.autostart or params.route or params.waypoints
        first_lap = route.waypoints if has_route else []
        self._inputs = RouteInputs(self, self.follower, first_lap, self.on_route_restarted)
        self._action = FollowWaypointsServer(self, self._inputs)
        self.loop_monitor = LoopMonitor(self)
        self._score = GroundTruthScore(self)
        self._progress_log = ProgressLog(self, self.follower, self.loop_monitor)

    def start_loop(self) -> None:
        self._odom = PolledSubscription(self, Odometry, "odom", best_effort(depth=1))
        self._periods = ControlPeriods(self.params)
        self._timer = self.create_timer(1.0 / self.params.control_rate, self.on_control_timer)

    def on_control_timer(self) -> None:
        """Make one control pass with the latest odometry, or stop the robot if there is none."""
        began, now = time.monotonic(), self.now()
        if self.params.control_jitter:
            self._timer.timer_period_ns = round(1e9 * self._periods.next_seconds())
        for message in self._odom:
            if self.on_odom(message):
                self._odom_received_at = now
        silence = abs(now - self._odom_received_at) * 1e-9
        if self.pose is not None and silence <= self.params.odom_timeout:
            self.control(self.pose, now)
        else:
            if self._has_odometry:
                self._has_odometry = False
                self.follower.halt()
                warning = f"no odometry for {silence:.1f} s: stopping until it returns"
                self.get_logger().warning(warning)
            if not self.follower.progress.finished:
                self.publish_cmd_vel(Twist(), now)
        self.loop_monitor.record(now, began)

    def on_odom(self, message: Odometry) -> bool:
        """Keep the message's pose, and return whether it was usable."""
        pose = messages.read_pose(message)
        if pose is None:
            self.warn("dropped odometry that is not finite")
            return False
        self.pose, self.odom_stamp = pose, messages.read_stamp(message)
        self._inputs.frame = message.header.frame_id or self._inputs.frame
        return True

    def control(self, pose: Pose, now: int) -> None:
        """Compute and publish a command, and report on the route; its end may end the node."""
        self._has_odometry, was_finished = True, self.follower.progress.finished
        command = self.follower.update(pose, self.loop_monitor.interval(now))
        self._publish_route_end(now)  # before the command, on which lock-step would go on
        # Once done it keeps quiet, so that teleop can take over. Lock-step always needs an answer.
        if not was_finished or self.params.lockstep:
            self.publish_cmd_vel(command, now)
        if self.on_pass:
            self.on_pass(self.odom_stamp or 0, pose, command)
        self._score.add_pass(self.odom_stamp or 0, self.follower.progress, self._inputs.origin)
        self._action.update()
        self._publish_route_status()
        # A scenario is ended by the simulator, which knows the truth and all the robots.
        exits = self.params.exit_when_done and not self._end_publisher
        if exits and self.follower.progress.finished and not was_finished:
            self.exit_status = int(self.follower.progress.missed)

    def publish_cmd_vel(self, command: Twist, now: int) -> None:
        messages.fill_cmd_vel(self.cmd_vel, command, now, self.scope.base_frame)
        self.cmd_vel_publisher.publish(self.cmd_vel)

    def on_route_restarted(self) -> None:
        """Stand still for a moment after restart_route."""
        self.follower.halt(_RESTART_DELAY)

    def on_parameters_changed(self, values: Values) -> None:
        self.follower.reconfigure(self.params)

    def update_status(self) -> None:
        """Update the markers, the score, the action's feedback, route_status and the log."""
        self._inputs.update_markers()
        self._score.update()
        self._action.update(repeat_feedback=True)
        self._publish_route_status()
        self._progress_log.update()

    def diagnostics(self) -> Diagnostics:
        """Report progress, true error and loop timing; and every few seconds log the timing."""
        progress, monitor = self.follower.progress, self.loop_monitor
        if self.uptime % _SECONDS_PER_LOG_LINE == 0 and not progress.finished:
            if self.uses_sim_time and not self.params.lockstep and not self.now():
                self.warn("use_sim_time is true: waiting for /clock")
            elif self.pose is None:
                self.warn(f"waiting for odometry on {self.resolve_topic_name('odom')}")
            self.get_logger().info(monitor.describe())
        state = "driving" if progress.driving else "waypoint missed" if progress.missed else "done"
        values: dict[str, object] = {"reached": progress.reached, "total": len(progress.waypoints)}
        values |= self._score.diagnostics()
        timing = {"clock": monitor.clock, **dataclasses.asdict(monitor.statistics.summary())}
        is_ok = self._has_odometry and not progress.missed
        return Diagnostics(is_ok, state if self._has_odometry else "no odometry", values | timing)

    def on_shutdown(self) -> None:
        """Stop the robot, close the timing log, and log the final score and loop timing."""
        # In lock-step a finished route's last answer was zero; another would be one step too many.
        if not (self.params.lockstep and self.follower.progress.finished):
            self.publish_cmd_vel(Twist(), self.now())
        self.cmd_vel_publisher.wait_for_all_acked(Duration(seconds=1))
        self.loop_monitor.close()
        self._progress_log.update()
        self._score.update()
        if self._score.score:
            self.get_logger().info(self._score.describe())
        self.get_logger().info(self.loop_monitor.describe())

    def _publish_route_end(self, now: int) -> None:
        progress = self.follower.progress
        if self._end_publisher and progress.finished and progress is not self._ended:
            self._end_publisher.publish(Int64MultiArray(data=[now, progress.first_missed]))
        self._ended = progress if progress.finished else None

    def _publish_route_status(self) -> None:
        progress = self.follower.progress
        if progress.waypoints:
            status = progress.goal.outcome.value if progress.goal.outcome else "driving"
        else:
            status = "cancelled" if self._inputs.cancelled else "idle"
        if status != self._status:
            self._status = status
            self._status_publisher.publish(String(data=status))
