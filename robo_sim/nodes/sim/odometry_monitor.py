"""The simulator's side of odometry and localization: their error, set_pose and map -> odom."""

import math
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry

from robo_sim.core.errors import Warn
from robo_sim.core.frames import MAP_FRAME, PLANAR_DIAGONAL
from robo_sim.core.geometry import (
    Pose,
    arc_displacement,
    compose,
    distance_between,
    inverse,
    wrap_angle,
)
from robo_sim.core.odometry.odometry import OdometryEstimate
from robo_sim.core.timing import SimClock
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.topics import (
    LinkListener,
    PolledSubscription,
    Scope,
    TransformSender,
    best_effort,
)
from robo_sim.physics.sensors import SensorData
from robo_sim.simulation.snapshot import Onboard

RESET_GRACE_NS = 500_000_000  # after a teleport, in which the odometry's error doesn't count
_HISTORY = 256  # readings, to find the truth that belongs to an odom message
_CONNECT_NS = 200_000_000  # a subscriber that we have found may not yet have found us
_MAX_LAG = 0.25  # s; an odometry that is further behind has stopped
_CAUGHT_UP = 0.05  # m; an odometry that is this near the truth has heard of a teleport

_INITIAL_POSE_STD = 0.02  # m and rad; a particle filter needs some spread
_SCANS_TO_SETTLE, _SHORTEST_SETTLING = 2, 0.5  # scans, s
_MAX_DISTANCE, _MAX_TURN = 0.5, 0.5  # m and rad from the truth
_LOST_AFTER = 2.0  # s of being that far off


class PastReading(NamedTuple):
    """A reading that was published, with the simulation's time and the true pose then."""

    time: float
    sensed: SensorData
    truth: Pose


class OdometryMonitor:
    """Compares a robot's odom with the truth. For the simulation it is that robot's odometry."""

    def __init__(
        self,
        node: BaseNode,
        scope: Scope,
        onboard: Onboard,
        clock: SimClock,
        now: Callable[[], int],
    ) -> None:
        params = scope.params
        self._scope, self._onboard, self._clock, self._now = scope, onboard, clock, now
        self.history: OrderedDict[int, PastReading] = OrderedDict()  # by stamp
        self.odom_stamp: int | None = None
        self.error: tuple[float, float] | None = None  # the latest, in position and in heading
        self.max_error = 0.0  # in position, since the start or the last reset
        self._belief = Pose(*params.initial_pose)
        self._estimate: OdometryEstimate | None = None
        self._counts_from = 0  # the stamp from which errors count
        self._pose_unheard_at: int | None = None  # the last stamp at which no odometry listened
        depth = 10 if params.max_odometry_error else 1
        self._odom = PolledSubscription(node, Odometry, scope.topic("odom"), best_effort(depth))
        self._set_pose_publisher = scope.publisher(PoseWithCovarianceStamped, "set_pose")
        # A localiser corrects whatever is in TF, which may be a filter's and not odom's.
        self._odom_tf = self.localization = None
        if params.map_to_odom == "truth":
            self._odom_tf = LinkListener(scope, scope.odom_frame, scope.base_frame)
            self._map_to_odom = TransformSender(scope, [(MAP_FRAME, scope.odom_frame)])
        if params.map_to_odom == "none":
            self.localization = LocalizationMonitor(scope, self._truth_at, now, node.warn)

    @property
    def pose(self) -> Pose:
        """The believed pose, extrapolated by its twist to the latest reading, which it lags."""
        self.poll()
        lag = (next(reversed(self.history), 0) - (self.odom_stamp or 0)) * 1e-9
        if not (self._estimate and self._onboard.sensed.reading and 0.0 < lag < _MAX_LAG):
            return self._belief
        distance, turn = (lag * rate for rate in self._estimate.twist)
        return compose(self._belief, Pose(*arc_displacement(0.0, distance, turn), turn))

    def estimate(self) -> OdometryEstimate | None:
        """Return the twist and the covariances of the latest odom message."""
        return self._estimate

    def on_reading(self, stamp: int, truth: Pose) -> None:
        """Remember a reading that has been published, and send what has waited for it."""
        self.history[stamp] = PastReading(self._clock.time, self._onboard.sensed, truth)
        if len(self.history) > _HISTORY:
            self.history.popitem(last=False)
        if self._pose_unheard_at is not None:
            if not self._set_pose_publisher.get_subscription_count():
                self._pose_unheard_at = stamp
            elif stamp - self._pose_unheard_at >= _CONNECT_NS:
                self._send_set_pose(stamp, truth)
        self._publish_map_to_odom()

    def on_teleport(self, stamp: int, odometry_pose: Pose | None) -> None:
        """Excuse the odometry until it has heard, and move it to any `odometry_pose`."""
        self._counts_from = stamp + RESET_GRACE_NS
        if odometry_pose:
            self._send_set_pose(stamp, odometry_pose)
            self._belief, self._estimate = odometry_pose, None

    def on_reset(self) -> None:
        """Tell any localiser that the robot is back at its start."""
        if self.localization:
            self.localization.restart()

    def on_rewind(self) -> None:
        """Forget the readings from before the stamps went back."""
        self._counts_from = self._now() + RESET_GRACE_NS
        self.history.clear()

    def poll(self) -> None:
        """Compare each odom message that has come with the truth at its stamp."""
        self._publish_map_to_odom()
        for message in self._odom:
            stamp = self.odom_stamp = messages.stamp_of(message)
            if belief := messages.read_pose(
                message.pose.pose.position, message.pose.pose.orientation
            ):
                truth = self._truth_at(stamp)
                self.error = (distance_between(truth, belief), wrap_angle(truth.yaw - belief.yaw))
                if counts := min(stamp, self._now()) >= self._counts_from:
                    self.max_error = max(self.max_error, self.error[0])
                is_after_teleport = stamp >= self._counts_from - RESET_GRACE_NS
                if counts or (is_after_teleport and self.error[0] < _CAUGHT_UP):
                    self._belief = belief._replace(yaw=truth.yaw - self.error[1])
                    self._estimate = messages.read_estimate(message)

    def describe_error(self) -> str:
        """Put the latest error into words."""
        if self.error is None:
            return "no odometry heard"
        return f"odometry error {self.error[0] * 100:.1f} cm, {math.degrees(self.error[1]):.1f} deg"

    def _send_set_pose(self, stamp: int, pose: Pose) -> None:
        """Tell the odometry where the robot has been put. One that starts later is told then."""
        self._set_pose_publisher.publish(messages.pose_message(self._scope.odom_frame, stamp, pose))
        is_at_start = pose == self._scope.params.initial_pose  # where an odometry begins anyway
        is_heard = self._set_pose_publisher.get_subscription_count()
        self._pose_unheard_at = None if is_at_start or is_heard else stamp

    def _publish_map_to_odom(self) -> None:
        """With map_to_odom: truth, answer each odom -> base_link as a perfect localiser would."""
        for transform, belief in self._odom_tf or ():
            truth = self._truth_at(messages.stamp_of(transform))
            self._map_to_odom.send(transform.header.stamp, compose(truth, inverse(belief)))

    def _truth_at(self, stamp: int) -> Pose:
        """Interpolate the true pose, since a filter's own stamp may lie between two readings."""
        later, after = self._now(), self._onboard.robot.body.pose
        for earlier, (_, _, before) in reversed(self.history.items()):
            if earlier <= stamp:
                share = min((stamp - earlier) / max(later - earlier, 1), 1.0)
                return Pose(*(a + share * (b - a) for a, b in zip(before, after, strict=True)))
            later, after = earlier, before
        return after


class LocalizationMonitor:
    """Tells someone else's localiser, such as AMCL, of a reset, and warns when it is lost."""

    def __init__(
        self, scope: Scope, truth_at: Callable[[int], Pose], now: Callable[[], int], warn: Warn
    ) -> None:
        self._scope, self._truth_at, self._now, self._warn = scope, truth_at, now, warn
        self._corrections = LinkListener(scope, MAP_FRAME, scope.odom_frame)
        self._beliefs = LinkListener(scope, scope.odom_frame, scope.base_frame)
        self._publisher = scope.publisher(PoseWithCovarianceStamped, "initialpose")
        self._correction: Pose | None = None
        self._sent: deque[Any] = deque(maxlen=20)
        self._resend_at = self._far_since = math.inf

    def restart(self) -> None:
        """Publish the true pose on initialpose, after a reset.

        The localiser may yet get a scan from before, and then take the odometry's jump for a drive.
        So it is told once more when those have passed.
        """
        self._send_initial_pose(stamp := self._now())
        scan_period = 1.0 / (self._scope.params.scan_rate or math.inf)
        self._resend_at = stamp + 1e9 * max(_SCANS_TO_SETTLE * scan_period, _SHORTEST_SETTLING)

    def has_sent(self, message: PoseWithCovarianceStamped) -> bool:
        """Whether this initialpose is our own."""
        return message in self._sent

    def update(self) -> None:
        """Compare the localiser's latest pose with the truth."""
        if (stamp := self._now()) >= self._resend_at:
            self._resend_at = math.inf
            self._send_initial_pose(stamp)
        for _, correction in self._corrections:
            self._correction = correction
        beliefs = list(self._beliefs)
        if self._correction and beliefs:
            link, belief = beliefs[-1]
            truth = self._truth_at(messages.stamp_of(link))
            self._compare(stamp, compose(self._correction, belief), truth)

    def _compare(self, stamp: int, estimate: Pose, truth: Pose) -> None:
        distance, turn = (
            distance_between(estimate, truth),
            abs(wrap_angle(estimate.yaw - truth.yaw)),
        )
        is_far = distance > _MAX_DISTANCE or turn > _MAX_TURN
        self._far_since = min(self._far_since, stamp) if is_far else math.inf
        if stamp - self._far_since >= _LOST_AFTER * 1e9:
            self._warn(
                f"the localiser is far from the truth: {distance:.2f} m and "
                f"{math.degrees(turn):.0f} deg. The robot is at x {truth.x:.2f}, y {truth.y:.2f}, "
                f"yaw {wrap_angle(truth.yaw):.2f}; send that on "
                f"{self._scope.topic('initialpose')}, or call "
                f"{self._scope.node.get_fully_qualified_name()}/reset"
            )

    def _send_initial_pose(self, stamp: int) -> None:
        message = messages.pose_message(MAP_FRAME, stamp, self._truth_at(stamp))
        message.pose.covariance[PLANAR_DIAGONAL] = _INITIAL_POSE_STD**2
        self._sent.append(message)
        self._publisher.publish(message)
