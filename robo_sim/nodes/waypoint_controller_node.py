"""waypoint_controller_node: odometry in, cmd_vel out, on a timer or in lock-step."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from std_msgs.msg import Int64MultiArray, String

from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import Progress
from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.schedule import ControlPeriods
from robo_sim.files.access import check_outputs, user_path
from robo_sim.files.routes.route import route_of
from robo_sim.nodes.controller.follow_waypoints import WaypointAction
from robo_sim.nodes.controller.loop_monitor import LoopMonitor
from robo_sim.nodes.controller.marking import Marking
from robo_sim.nodes.controller.route_inputs import RouteInputs
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import Report, RoboNode
from robo_sim.nodes.support.marks import mark_for, set_mark
from robo_sim.nodes.support.topics import LATCHED, RELIABLE, ROUTE_ENDED, Mailbox, incoming
from robo_sim.simulation.scenario import Scenario

_REPORTS_PER_LOG_LINE = 5
_REPEAT_SPACING = 0.1  # s; in lock-step, a reading that comes back means a lost answer


class WaypointControllerNode(RoboNode):
    """Steers by whichever Odometry it is given."""

    def __init__(self, scenario: Scenario | None = None, robot: str = "") -> None:
        super().__init__("waypoint_controller_node", scenario, robot=robot)
        settings = self.settings
        route = route_of(settings)
        if settings.timing_log:
            check_outputs([user_path(settings.timing_log)], filter(None, [route.path]))
        self.follower = RouteFollower(
            route.waypoints * settings.laps if settings.autostart else [], settings
        )
        self.follower.progress.finished = (
            not settings.autostart
        )  # idle, it leaves cmd_vel to others
        self.monitor = LoopMonitor(settings, self.sim_time, self.warn)
        self.on_pass: Callable[[int, Pose, Twist], None] | None = None
        self.get_logger().info(str(route) if settings.autostart else "idle until given a goal")
        for note in route.notes:
            self.get_logger().warning(note)

        self._pose: Pose | None = None
        self._stamp: int | None = None
        self._heard_at = 0
        self._blind = True
        self._answered_at = 0.0
        self._logged = (self.follower.progress, 0, False)
        self._reports = 0

        # The default square is for show: a controller that starts idle goes back to idle.
        has_route = settings.autostart or settings.route or settings.waypoints
        self._inputs = RouteInputs(
            self, self.follower, route.waypoints if has_route else [], self.monitor
        )
        self._action = WaypointAction(self, self.follower, self._inputs)
        self._marking = Marking(self)
        self._status, self._status_out = "", self.create_publisher(String, "route_status", LATCHED)
        self._ended: Progress | None = None  # the route whose end the simulator knows of
        if self.scenario.is_judged:
            self._ended_out = self.create_publisher(Int64MultiArray, ROUTE_ENDED, LATCHED)
        self._periods = ControlPeriods(settings)
        self._command = messages.command_type(settings)()
        self._publisher = self.create_publisher(type(self._command), "cmd_vel", RELIABLE)
        if settings.lockstep:
            self.subscribe(Odometry, "odom", self._on_lockstep_odometry)
        else:
            self._odometry = Mailbox(self, Odometry, "odom", incoming(depth=1))

    def start(self) -> None:
        if not self.settings.lockstep:
            self._timer = self.create_timer(1.0 / self.settings.control_rate, self._on_timer)
        super().start()  # second, so that the chores fall just after a pass and not just before

    def now(self) -> int:
        return (self._stamp or 0) if self.settings.lockstep else super().now()

    def retune(self, values: Mapping[str, Any]) -> None:
        self.follower.retune(self.settings)

    def housekeep(self) -> None:
        self._inputs.housekeep()
        self._marking.catch_up()
        self._action.update(remind=True)
        self._publish_status()
        self._log_progress()

    def report(self) -> Report:
        progress, timing = self.follower.progress, self.monitor.statistics.summary()
        self._reports += 1
        if self._reports % _REPORTS_PER_LOG_LINE == 0 and not progress.finished:
            if self.sim_time and not self.settings.lockstep and not self.now():
                self.warn("use_sim_time is true: waiting for /clock")
            elif self._pose is None:
                self.warn(f"waiting for odometry on {self.resolve_topic_name('odom')}")
            self.get_logger().info(self.monitor.describe())
        figures = {
            "reached": progress.reached,
            "total": len(progress.waypoints),
            **self._marking.figures(),
        }
        state = "driving" if progress.driving else "waypoint missed" if progress.missed else "done"
        return (
            not self._blind and not progress.missed,
            "no odometry" if self._blind else state,
            {**figures, "clock": self.monitor.clock, **dataclasses.asdict(timing)},
        )

    def finish(self) -> None:
        # In lock-step a finished route's last answer was zero; another would be one step too many.
        if not (self.settings.lockstep and self.follower.progress.finished):
            self._send(Twist(), self.now())
        self._publisher.wait_for_all_acked(Duration(seconds=1))
        self.monitor.close()
        self._log_progress()
        self._marking.catch_up()
        if self._marking.score:
            self.get_logger().info(self._marking.describe())
        self.get_logger().info(self.monitor.describe())

    def _on_timer(self) -> None:
        began, now = time.monotonic(), self.now()
        if self.settings.control_jitter:
            self._timer.timer_period_ns = round(1e9 * self._periods.next_seconds())
        for message in self._odometry:
            if self._take(message):
                self._heard_at = now
        silence = abs(now - self._heard_at) * 1e-9
        if self._pose is not None and silence <= self.settings.odom_timeout:
            self._control(self._pose, now)
        else:
            if not self._blind:
                self._blind = True
                self.follower.halt()
                self.get_logger().warning(
                    f"no odometry for {silence:.1f} s: stopping until it returns"
                )
            if not self.follower.progress.finished:
                self._send(Twist(), now)
        self.monitor.record(now, began)

    def _on_lockstep_odometry(self, message: Odometry) -> None:
        began, stamp = time.monotonic(), messages.stamp_of(message)
        if not self._publisher.get_subscription_count():
            return  # nobody would hear the answer yet; the simulator will ask again
        if stamp != self._stamp:
            self._answered_at = began
            if self._take(message) and self._pose:
                self._control(self._pose, stamp)
            else:
                self._stamp = stamp
                self._send(Twist(), stamp)
            self.monitor.record(stamp, began)
        elif began - self._answered_at > _REPEAT_SPACING:
            self._answered_at = began
            self._publisher.publish(self._command)

    def _take(self, message: Odometry) -> bool:
        pose = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
        if pose is None:
            self.warn("dropped odometry that is not finite")
            return False
        self._pose, self._stamp = pose, messages.stamp_of(message)
        self._inputs.frame = message.header.frame_id or self._inputs.frame
        return True

    def _control(self, pose: Pose, now: int) -> None:
        self._blind = False
        was_finished = self.follower.progress.finished
        command = self.follower.update(pose, self.monitor.interval(now))
        if self.scenario.is_judged:
            self._tell_of_the_end(now)  # before the answer, on which lock-step would go on
        # Once done it keeps quiet, so that teleop can take over. Lock-step always needs an answer.
        if not was_finished or self.settings.lockstep:
            self._send(command, now)
        if self.on_pass:
            self.on_pass(self._stamp or 0, pose, command)
        self._marking.note(self._stamp or 0, self.follower.progress, self._inputs.origin)
        self._action.update()
        self._publish_status()
        # A scenario is ended by the simulator, which knows the truth and all the robots.
        exits = self.settings.exit_when_done and not self.scenario.is_judged
        if exits and self.follower.progress.finished and not was_finished:
            self.exit_status = int(self.follower.progress.missed)

    def _tell_of_the_end(self, now: int) -> None:
        progress = self.follower.progress
        if progress.finished and progress is not self._ended:
            self._ended_out.publish(Int64MultiArray(data=[now, progress.first_missed]))
        self._ended = progress if progress.finished else None

    def _publish_status(self) -> None:
        progress = self.follower.progress
        if progress.waypoints:
            status = progress.goal.ending.value if progress.goal.ending else "driving"
        else:
            status = "cancelled" if self._inputs.cancelled else "idle"
        if status != self._status:
            self._status = status
            self._status_out.publish(String(data=status))

    def _send(self, command: Twist, now: int) -> None:
        messages.fill_command(self._command, command, now, self.scope.base_frame)
        if self.settings.lockstep:
            set_mark(messages.twist_in(self._command), mark_for(now, self.settings.control_rate))
        self._publisher.publish(self._command)

    def _log_progress(self) -> None:
        progress = self.follower.progress
        logged, reached, missed = self._logged
        self._logged = (progress, progress.reached, progress.missed)
        if logged is not progress:
            reached, missed = 0, False
        total = len(progress.waypoints)
        # A dense route gets a line for every twentieth of its length.
        every = total // 20 if total > 100 else 1
        if progress.reached // every > reached // every or reached < progress.reached == total:
            done = ": route finished" if progress.reached == total else ""
            self.get_logger().info(f"reached waypoint {progress.reached} of {total}{done}")
        if progress.missed and not missed:
            rate = self.monitor.statistics.summary().rate
            slow = ""
            if self.sim_time and rate < 0.5 * self.settings.control_rate:
                slow = f"; the loop kept up only {rate:.1f} Hz (is real_time_factor too high?)"
            self.get_logger().error(
                f"missed waypoint {progress.reached + 1} of {total}: no progress for "
                f"{self.settings.stuck_timeout:g} s, so the route ends here{slow}"
            )
