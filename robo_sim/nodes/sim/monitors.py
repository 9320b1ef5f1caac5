"""What sim_node watches: each odometry's error, any localiser, and the scenario's verdict.

The simulator's side of set_pose, initialpose and map -> odom is here too.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from std_msgs.msg import Int64MultiArray

from robo_sim.core.clock import SimClock
from robo_sim.core.errors import Warn
from robo_sim.core.frames import MAP_FRAME, PLANAR_DIAGONAL
from robo_sim.core.geometry import OdometryEstimate, Pose, compose, distance_between, inverse
from robo_sim.core.planar import arc_displacement, wrap_angle
from robo_sim.nodes.sim.estimates import EstimateListener
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.topics import (
    LATCHED,
    ROUTE_ENDED,
    PolledSubscription,
    Scope,
    TfBroadcaster,
    TfListener,
    best_effort,
)
from robo_sim.physics.sensor_data import SensorData
from robo_sim.simulation.onboard import Onboard
from robo_sim.simulation.simulation import Simulation

RESET_GRACE_NS = 500_000_000  # after a teleport, in which the odometry's error doesn't count
_HISTORY = 256  # readings, to find the truth that belongs to an odom message
_CONNECT_NS = 200_000_000  # a subscriber that we have found may not yet have found us
_MAX_LAG = 0.25  # s; an odometry that is further behind has stopped
_TELEPORT_TOLERANCE = 0.05  # m; an odometry that is this near the truth knows of a teleport

_INITIAL_POSE_STD = 0.02  # m and rad; a particle filter needs some spread
_SCANS_TO_SETTLE, _MIN_SETTLING_TIME = 2, 0.5  # scans, s
_MAX_DISTANCE, _MAX_TURN = 0.5, 0.5  # m and rad from the truth
_LOST_AFTER = 2.0  # s of being that far off

Now = Callable[[], int]  # the simulator's present stamp


class PastReading(NamedTuple):
    """A reading that was published, with the simulation's time and the true pose then."""

    time: float
    sensor_data: SensorData
    truth: Pose


class OdometryMonitor:
    """Compares a robot's odom with the truth. For the simulation it is that robot's odometry."""

    def __init__(
        self, node: BaseNode, scope: Scope, onboard: Onboard, clock: SimClock, now: Now
    ) -> None:
        params = scope.params
        self.scope, self._onboard, self._clock, self._now = scope, onboard, clock, now
        self.history: OrderedDict[int, PastReading] = OrderedDict()  # by stamp
        self.odom_stamp: int | None = None
        self.error: tuple[float, float] | None = None  # the latest, in position and in heading
        self.max_error = 0.0  # in position, since the start or the last reset
        self._belief = Pose(*params.initial_pose)
        self._estimate: OdometryEstimate | None = None
        self._grace_ends_at = 0  # the stamp from which errors count
        self._no_subscriber_at: int | None = None  # the last stamp with none on set_pose
        depth = 10 if params.max_odometry_error else 1
        self._odom = PolledSubscription(node, Odometry, scope.topic("odom"), best_effort(depth))
        self._set_pose_publisher = scope.create_publisher(PoseWithCovarianceStamped, "set_pose")
        # A localiser corrects whatever is in TF, which may be a filter's and not odom's.
        self._odom_tf = self.localization = None
        if params.map_to_odom == "truth":
            self._odom_tf = TfListener(scope)
            self._map_to_odom = TfBroadcaster(scope, [(MAP_FRAME, scope.odom_frame)])
        if params.map_to_odom == "none":
            self.localization = LocalizationMonitor(scope, self._truth_at, now, node.warn)

    @property
    def pose(self) -> Pose:
        """The believed pose, extrapolated by its twist to the latest reading, which it lags."""
        self.poll()
        lag = (next(reversed(self.history), 0) - (self.odom_stamp or 0)) * 1e-9
        if not (self._estimate and self._onboard.has_reading and 0.0 < lag < _MAX_LAG):
            return self._belief
        distance, turn = (lag * rate for rate in self._estimate.twist)
        return compose(self._belief, Pose(*arc_displacement(0.0, distance, turn), turn))

    def estimate(self) -> OdometryEstimate | None:
        """Return the twist and the covariances of the latest odom message."""
        return self._estimate

    def on_reading(self, stamp: int, truth: Pose) -> None:
        """Remember the truth at a reading, and send any pending set_pose and map -> odom."""
        self.history[stamp] = PastReading(self._clock.time, self._onboard.sensor_data(), truth)
        if len(self.history) > _HISTORY:
            self.history.popitem(last=False)
        if self._no_subscriber_at is not None:
            if not self._set_pose_publisher.get_subscription_count():
                self._no_subscriber_at = stamp
            elif stamp - self._no_subscriber_at >= _CONNECT_NS:
                self._send_set_pose(stamp, truth)
        self._publish_map_to_odom()

    def on_teleport(self, stamp: int, odometry_pose: Pose | None) -> None:
        """Ignore the odometry's error for a moment, and move it to any `odometry_pose`."""
        self._grace_ends_at = stamp + RESET_GRACE_NS
        if odometry_pose:
            self._send_set_pose(stamp, odometry_pose)
            self._belief, self._estimate = odometry_pose, None

    def on_reset(self) -> None:
        """Tell any localiser that the robot is back at its start."""
        if self.localization:
            self.localization.restart()

    def on_rewind(self) -> None:
        """Forget the past readings, and ignore the odometry's error for a grace period."""
        self._grace_ends_at = self._now() + RESET_GRACE_NS
        self.history.clear()

    def poll(self) -> None:
        """Take new odom messages, update the belief and its error, and publish any map -> odom."""
        self._publish_map_to_odom()
        for message in self._odom:
            stamp = self.odom_stamp = messages.read_stamp(message)
            if belief := messages.read_pose(message):
                truth = self._truth_at(stamp)
                self.error = (distance_between(truth, belief), wrap_angle(truth.yaw - belief.yaw))
                if counts := min(stamp, self._now()) >= self._grace_ends_at:
                    self.max_error = max(self.max_error, self.error[0])
                is_after_teleport = stamp >= self._grace_ends_at - RESET_GRACE_NS
                if counts or (is_after_teleport and self.error[0] < _TELEPORT_TOLERANCE):
                    self._belief = belief._replace(yaw=truth.yaw - self.error[1])
                    self._estimate = messages.read_estimate(message)

    def update(self) -> None:
        """Process new odom messages, and check any localiser against the truth."""
        self.poll()
        if self.localization:
            self.localization.update()

    def describe_error(self) -> str:
        if self.error is None:
            return "no odometry heard"
        return f"odometry error {self.error[0] * 100:.1f} cm, {math.degrees(self.error[1]):.1f} deg"

    def _send_set_pose(self, stamp: int, pose: Pose) -> None:
        """Publish set_pose. If nobody subscribes yet, `on_reading` sends it again later."""
        message = messages.pose_with_covariance(self.scope.odom_frame, stamp, pose)
        self._set_pose_publisher.publish(message)
        is_at_start = pose == self.scope.params.initial_pose  # where an odometry begins anyway
        has_subscriber = self._set_pose_publisher.get_subscription_count()
        self._no_subscriber_at = None if is_at_start or has_subscriber else stamp

    def _publish_map_to_odom(self) -> None:
        """With map_to_odom: truth, answer each odom -> base_link as a perfect localiser would."""
        if not self._odom_tf:
            return
        for transform, belief in self._odom_tf.take(self.scope.odom_frame, self.scope.base_frame):
            truth = self._truth_at(messages.read_stamp(transform))
            self._map_to_odom.send(transform.header.stamp, compose(truth, inverse(belief)))

    def _truth_at(self, stamp: int) -> Pose:
        """Interpolate the true pose, since a filter's own stamp may lie between two readings."""
        later, after = self._now(), self._onboard.robot.body.pose
        for earlier, (_, _, before) in reversed(self.history.items()):
            if earlier <= stamp:
                fraction = min((stamp - earlier) / max(later - earlier, 1), 1.0)
                return Pose(*(a + fraction * (b - a) for a, b in zip(before, after, strict=True)))
            later, after = earlier, before
        return after


class LocalizationMonitor:
    """Tells someone else's localiser, such as AMCL, of a reset, and warns when it is lost."""

    def __init__(self, scope: Scope, truth_at: Callable[[int], Pose], now: Now, warn: Warn) -> None:
        self._scope, self._truth_at, self._now, self._warn = scope, truth_at, now, warn
        self._map_tf, self._odom_tf = TfListener(scope), TfListener(scope)
        self._publisher = scope.create_publisher(PoseWithCovarianceStamped, "initialpose")
        self._correction: Pose | None = None
        self.sent: deque[Any] = deque(maxlen=20)  # our own messages on initialpose
        self._resend_at = self._far_since = math.inf

    def restart(self) -> None:
        """Publish the true pose on initialpose, after a reset.

        The localiser may yet get a scan from before, and then take the odometry's jump for a drive.
        So it is told once more when those have passed.
        """
        self._send_initial_pose(stamp := self._now())
        scan_period = 1.0 / (self._scope.params.scan_rate or math.inf)
        self._resend_at = stamp + 1e9 * max(_SCANS_TO_SETTLE * scan_period, _MIN_SETTLING_TIME)

    def update(self) -> None:
        """Resend initialpose if that is due, and warn if the localiser stays far from the truth."""
        if (stamp := self._now()) >= self._resend_at:
            self._resend_at = math.inf
            self._send_initial_pose(stamp)
        scope = self._scope
        for _, correction in self._map_tf.take(MAP_FRAME, scope.odom_frame):
            self._correction = correction
        beliefs = list(self._odom_tf.take(scope.odom_frame, scope.base_frame))
        if not (self._correction and beliefs):
            return
        transform, belief = beliefs[-1]
        truth = self._truth_at(messages.read_stamp(transform))
        estimate = compose(self._correction, belief)
        distance = distance_between(estimate, truth)
        turn = abs(wrap_angle(estimate.yaw - truth.yaw))
        is_far = distance > _MAX_DISTANCE or turn > _MAX_TURN
        self._far_since = min(self._far_since, stamp) if is_far else math.inf
        if stamp - self._far_since >= _LOST_AFTER * 1e9:
            self._warn(
                f"the localiser is far from the truth: {distance:.2f} m and "
                f"{math.degrees(turn):.0f} deg. The robot is at x {truth.x:.2f}, y {truth.y:.2f}, "
                f"yaw {wrap_angle(truth.yaw):.2f}; send that on {scope.topic('initialpose')}, "
                f"or call {scope.node.get_fully_qualified_name()}/reset"
            )

    def _send_initial_pose(self, stamp: int) -> None:
        message = messages.pose_with_covariance(MAP_FRAME, stamp, self._truth_at(stamp))
        message.pose.covariance[PLANAR_DIAGONAL] = _INITIAL_POSE_STD**2
        self.sent.append(message)
        self._publisher.publish(message)


class ScenarioReporter:
    """Passes other nodes' results to the judge, logs events and the verdict, and ends the node."""

    def __init__(
        self, node: BaseNode, simulation: Simulation, monitors: Mapping[str, OdometryMonitor]
    ) -> None:
        self._node, self._simulation, self._monitors = node, simulation, monitors
        self._route_ends: dict[str, PolledSubscription] = {}
        scenario = simulation.scenario
        self._must_exit_on_collision = scenario.parameters.exit_when_done and not scenario.is_judged
        self.estimates = EstimateListener(node, simulation)
        self.on_reset(-1)

    def subscribe_to_route_ends(self) -> None:
        """Let the controllers say when their routes have ended, if the run is judged."""
        for name, monitor in self._monitors.items() if self._simulation.scenario.is_judged else ():
            topic = monitor.scope.topic(ROUTE_ENDED)
            self._route_ends[name] = PolledSubscription(self._node, Int64MultiArray, topic, LATCHED)

    def on_reset(self, stamp: int) -> None:
        """Ignore route ends up to this stamp, and clear the odometries' largest errors."""
        self.reset_at, self._events_logged, self._is_exit_due = stamp, 0, False
        for monitor in self._monitors.values():
            monitor.max_error = 0.0

    def before_rewind(self) -> None:
        """Update the verdict under the old stamps, and then accept route ends of any stamp."""
        self.update_verdict()
        self.reset_at = -1

    def on_reading(self) -> None:
        """Check the odometries' errors, log new events, and give the verdict if the run is over."""
        for name, record in self._simulation.recording.robots.items():
            if record.parameters.max_odometry_error:
                self._check_odometry(name)
            # Without a scenario the controller ends the run, and it knows of no collision.
            if record.collisions and self._must_exit_on_collision and not self._node.exit_status:
                self._node.get_logger().error("; ".join(self._simulation.judge.verdict().reasons))
                self._node.exit_status = 1
        if self._simulation.scenario.is_judged:
            for time, text, _, was_refused in self._simulation.event_log[self._events_logged :]:
                if was_refused:
                    self._node.get_logger().error(text)
                else:
                    self._node.get_logger().info(f"at {time:g} s: {text}")
            self._events_logged = len(self._simulation.event_log)
            self.update_verdict()

    def update_verdict(self) -> None:
        """Note the routes that have ended, and log the verdict if the run is over with that."""
        simulation, logger = self._simulation, self._node.get_logger()
        if simulation.verdict is not None or not simulation.scenario.is_judged:
            return
        for name, subscription in self._route_ends.items():
            for stamp, first_missed in (message.data for message in subscription):
                if stamp > self.reset_at:
                    simulation.recording.robots[name].first_missed = first_missed
        if (verdict := simulation.update_verdict()) is not None:
            for warning in verdict.warnings[len(simulation.scenario.warnings) :]:  # those are out
                logger.warning(warning)
            for line in verdict.met_lines:
                logger.info(line)
            if verdict.passed:
                logger.info(str(verdict))
            else:
                logger.error(str(verdict))

    def update(self) -> None:
        """Check the odometries' errors, look for tracked topics, and exit if the run is over."""
        self.estimates.connect()
        for name in self._monitors:
            self._check_odometry(name)
        if self._is_exit_due and self._node.exit_status is None:
            self._node.exit_status = int(not self._simulation.judge.verdict().passed)
        # One call later, so that the last reading reaches the other nodes.
        self._is_exit_due = self._simulation.has_stopped

    def _check_odometry(self, name: str) -> None:
        """Record the odometry's largest error, and fail the node if it is past the limit."""
        record, monitor = self._simulation.recording.robots[name], self._monitors[name]
        if self._simulation.onboard[name].external_odometry:
            monitor.poll()
            record.set_odometry_error(self._simulation.clock.time, monitor.max_error)
        if record.lost_at < math.inf and not self._node.exit_status:
            label = f"{name}: " if len(self._monitors) > 1 else ""
            problem = f"the odometry is {record.odometry_error:.3g} m off, past max_odometry_error"
            self._node.get_logger().error(label + problem)
            self._node.exit_status = 1
