"""Encoder readings in; pose, twist and an honest covariance out. It knows no simulator."""

import math
from typing import NamedTuple

from robo_sim.core.errors import Warn, ignore
from robo_sim.core.geometry import Floats, Pose, Twist
from robo_sim.core.kinematics import Reading, WheelGeometry, rounding_variance
from robo_sim.core.odometry.covariance import PositionMoments, Sample, TwistEstimator
from robo_sim.core.odometry.dead_reckoning import DeadReckoning
from robo_sim.core.odometry.gyro_fusion import GyroFusion
from robo_sim.core.odometry.wheel_counter import WheelCounter
from robo_sim.core.parameters import Parameters

_MIN_VARIANCE = 1e-9  # a filter takes a variance of zero as absolute truth
_MANY_READINGS = 20
_SAMPLE_TRACKS = 4.0  # that both wheels together roll between two samples for the large errors


class Estimate(NamedTuple):
    """All that an odometry says beside its pose."""

    covariance: Floats
    twist: Twist
    twist_variances: tuple[float, float, float]


class Odometry:
    """Time comes from the readings' stamps, never from a clock. A covariance takes time."""

    def __init__(
        self, parameters: Parameters, warn: Warn = ignore, *, with_covariance: bool = True
    ) -> None:
        self.fusion = GyroFusion(parameters) if parameters.use_gyro else None
        self.travelled = self.rolled = 0.0  # by the body, and by both wheels together
        self._estimator = self.fusion or DeadReckoning(parameters, with_covariance=with_covariance)
        self._counter = WheelCounter(parameters, warn)
        self._parameters = parameters
        self._track = WheelGeometry.of(parameters).track
        self._rounding = rounding_variance(parameters)
        self._twist = TwistEstimator(parameters)
        self._untimed = (0.0, 0.0, 0.0)
        self._untimed_readings = 0
        self._gyro_was_used = False
        self._warn = warn
        self._moments = PositionMoments(self.pose, parameters.wheel_scale_std)
        self._next_sample = 0.0 if with_covariance else math.inf

    @property
    def pose(self) -> Pose:
        """The estimated pose. Its yaw is not wrapped."""
        return self._estimator.pose

    @property
    def twist(self) -> Twist:
        """The latest motion, in the robot's frame."""
        return self._twist.twist()

    def estimate(self) -> Estimate:
        """As of the latest reading."""
        return Estimate(self.pose_covariance(), self.twist, self.twist_variances())

    def doubts(self) -> list[str]:
        """What seems wrong with the sensors, each with its likely cause."""
        found = [self._counter.doubt(), self.fusion.check.complaint if self.fusion else ""]
        return [doubt for doubt in found if doubt]

    def update(self, reading: Reading) -> None:
        """Move on to this reading."""
        change = self._counter.update(reading.stamp, reading.left, reading.right)
        if change is not None:
            dt, left, right = change
            self.move(dt, left, right, reading.gyro_rate)

    def move(self, dt: float, left: float, right: float, gyro_rate: float | None) -> None:
        """Move on by what the wheel counter made of a reading: seconds, and each wheel's metres."""
        if not (dt or left or right):
            return  # a repeat, as lock-step sends, must not count as a second measurement
        if self.fusion:
            rate = None if gyro_rate is None else gyro_rate * self._parameters.gyro_scale
            turn = self.fusion.move(left, right, dt, rate)
            self._gyro_was_used = rate is not None and not self.fusion.check.gyro_is_wrong
        else:
            turn = self._estimator.move(left, right)
        self.travelled += abs(0.5 * (left + right))
        self.rolled += abs(left) + abs(right)
        if self.rolled > self._next_sample:
            self._next_sample = self.rolled + _SAMPLE_TRACKS * self._track
            self._moments.add(self._sample(), self._first_order_covariance())

        # Motion under a repeated stamp counts towards the next interval's twist.
        if self._untimed_readings:
            earlier = self._untimed
            left, right, turn = left + earlier[0], right + earlier[1], turn + earlier[2]
        if dt > 0.0:
            self._twist.intervals.appendleft((dt, left, right, turn))
            self._untimed_readings = 0
        else:
            self._untimed = (left, right, turn)
            self._untimed_readings += 1
            if self._untimed_readings == _MANY_READINGS:
                self._warn("the counts change but their stamp doesn't, so the twist is unknown")

    def set_pose(self, pose: Pose) -> None:
        """Carry on from `pose`, taken as exact. The last reading stays the baseline."""
        self._estimator.restart(pose)
        self._moments = PositionMoments(pose, self._parameters.wheel_scale_std)

    def pose_covariance(self) -> Floats:
        """The 3 x 3 covariance of x, y and yaw."""
        covariance = self._moments.covariance(self._first_order_covariance(), self._sample)
        floor = max(0.5 * self._rounding, _MIN_VARIANCE)
        covariance[0, 0] += floor
        covariance[1, 1] += floor
        covariance[2, 2] += _MIN_VARIANCE if self.fusion else 4.0 * floor / self._track**2
        return covariance

    def _first_order_covariance(self) -> Floats:
        covariance = self._estimator.covariance()
        # Errors in heading bend the cloud of possible positions into a banana, whose tips a
        # first-order ellipse misses. On a straight their mean square lag is 7/12 of
        # cov(sideways, yaw) squared, and that covariance, turned by 90 degrees, points the way.
        lag_x, lag_y = float(covariance[1, 2]), -float(covariance[0, 2])
        covariance[0, 0] += 7 / 12 * lag_x * lag_x
        covariance[1, 1] += 7 / 12 * lag_y * lag_y
        covariance[0, 1] = covariance[1, 0] = covariance[0, 1] + 7 / 12 * lag_x * lag_y
        return covariance

    def _sample(self) -> Sample:
        return Sample(self.pose, *self._estimator.heading_error())

    def twist_variances(self) -> tuple[float, float, float]:
        """The variances of forward speed, sideways speed and turn rate."""
        forward, sideways, turning = self._twist.variances()
        if self.fusion and self._gyro_was_used:
            noise = self._parameters.gyro_noise_density**2 / self._twist.timing()[0]
            turning = noise + self.fusion.bias_variance
        return forward + _MIN_VARIANCE, sideways + _MIN_VARIANCE, turning + _MIN_VARIANCE
