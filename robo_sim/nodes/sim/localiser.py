"""Tells someone else's localiser, such as AMCL, of a reset, and says when it is lost."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped

from robo_sim.core.errors import Warn
from robo_sim.core.frames import DIAGONAL, MAP
from robo_sim.core.geometry import Pose, compose, distance_between, wrap
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.scope import Scope
from robo_sim.nodes.support.transforms import LinkListener

_TOLD_DEVIATION = 0.02  # m and rad; a particle filter needs some spread
_SCANS_TO_SETTLE, _SHORTEST_SETTLING = 2, 0.5  # scans, s
_FAR, _ASKEW = 0.5, 0.5  # m and rad from the truth
_LOST_AFTER = 2.0  # s of being that far off


class Localiser:
    """Whoever owns map -> odom when `map_to_odom` is none. `truth_at` takes a stamp."""

    def __init__(self, scope: Scope, truth_at: Callable[[int], Pose], warn: Warn) -> None:
        self._scope, self._truth_at, self._warn = scope, truth_at, warn
        self._corrections = LinkListener(scope, MAP, scope.odom_frame)
        self._beliefs = LinkListener(scope, scope.odom_frame, scope.base_frame)
        self._publisher = scope.publisher(PoseWithCovarianceStamped, "initialpose")
        self._correction: Pose | None = None
        self._told: deque[Any] = deque(maxlen=20)
        self._tell_again_at = self._far_since = math.inf

    def restart(self, stamp: int) -> None:
        """The robot is back at its start.

        The localiser may yet get a scan from before, and then take the odometry's jump for a drive.
        So it is told once more when those have passed.
        """
        self._tell(stamp)
        scan_period = 1.0 / (self._scope.settings.scan_rate or math.inf)
        self._tell_again_at = stamp + 1e9 * max(_SCANS_TO_SETTLE * scan_period, _SHORTEST_SETTLING)

    def was_told(self, message: PoseWithCovarianceStamped) -> bool:
        """Whether this initialpose is our own."""
        return message in self._told

    def housekeep(self, stamp: int) -> None:
        """Hold its latest pose against the truth."""
        if stamp >= self._tell_again_at:
            self._tell_again_at = math.inf
            self._tell(stamp)
        for _, correction in self._corrections:
            self._correction = correction
        beliefs = list(self._beliefs)
        if self._correction and beliefs:
            link, belief = beliefs[-1]
            truth = self._truth_at(messages.stamp_of(link))
            self._judge(stamp, compose(self._correction, belief), truth)

    def _judge(self, stamp: int, estimate: Pose, truth: Pose) -> None:
        distance, turn = distance_between(estimate, truth), abs(wrap(estimate.yaw - truth.yaw))
        is_far = distance > _FAR or turn > _ASKEW
        self._far_since = min(self._far_since, stamp) if is_far else math.inf
        if stamp - self._far_since >= _LOST_AFTER * 1e9:
            self._warn(
                f"the localiser is far from the truth: {distance:.2f} m and "
                f"{math.degrees(turn):.0f} deg. The robot is at x {truth.x:.2f}, y {truth.y:.2f}, "
                f"yaw {wrap(truth.yaw):.2f}; send that on {self._scope.topic('initialpose')}, "
                f"or call {self._scope.node.get_fully_qualified_name()}/reset"
            )

    def _tell(self, stamp: int) -> None:
        message = messages.pose_message(MAP, stamp, self._truth_at(stamp))
        message.pose.covariance[DIAGONAL] = _TOLD_DEVIATION**2
        self._told.append(message)
        self._publisher.publish(message)
