"""Wheel odometry: encoder readings in; pose, twist and their covariances out.

WheelCounter turns counts into distances, and DeadReckoning, or GyroFusion if there is a gyro,
integrates them. Time comes from the readings' stamps, never from a clock.
"""

import math

from robo_sim.core.errors import Warn, ignore
from robo_sim.core.geometry import Floats, OdometryEstimate, Pose, Twist
from robo_sim.core.kinematics import EncoderReading
from robo_sim.core.odometry.covariance import MIN_VARIANCE, PoseCovariance, TwistEstimator
from robo_sim.core.odometry.dead_reckoning import DeadReckoning
from robo_sim.core.odometry.gyro_fusion import GyroFusion
from robo_sim.core.odometry.wheel_counter import WheelCounter
from robo_sim.core.parameters import Parameters


class Odometry:
    """Estimates a robot's motion from its readings. It is faster without `with_covariance`."""

    def __init__(
        self, parameters: Parameters, warn: Warn = ignore, *, with_covariance: bool = True
    ) -> None:
        self.fusion = GyroFusion(parameters) if parameters.use_gyro else None
        self.estimator = self.fusion or DeadReckoning(parameters, with_covariance=with_covariance)
        self.travelled = self.rolled = 0.0  # m; by the body, and by both wheels together
        self._gyro_scale, self._gyro_noise = parameters.gyro_scale, parameters.gyro_noise_density
        self._counter = WheelCounter(parameters, warn)
        self._covariance = PoseCovariance(self.estimator, parameters, sampled=with_covariance)
        self._twist = TwistEstimator(parameters, warn)
        self._gyro_was_used = False

    def update(self, reading: EncoderReading) -> None:
        """Advance the estimate to this reading. The first, or a reset one, is only a baseline."""
        stamp, left, right, gyro_rate = reading
        self.update_counts(stamp, left, right, math.nan if gyro_rate is None else gyro_rate)

    def update_counts(self, stamp: int, left: float, right: float, gyro_rate: float) -> None:
        """As `update`, with a gyro rate of NaN for none."""
        counter = self._counter
        if counter.update(stamp, left, right):
            self.move(counter.dt, counter.left, counter.right, gyro_rate)

    def move(self, dt: float, left: float, right: float, gyro_rate: float) -> None:
        """Advance the estimate by `dt` seconds, in which the wheels rolled these distances."""
        if not (dt or left or right):
            return  # a repeated reading, as lock-step sends, is not a second measurement
        if self.fusion is None:
            turn = self.estimator.move(left, right)
        else:
            turn = self.fusion.fuse(left, right, dt, gyro_rate * self._gyro_scale)
            self._gyro_was_used = not (math.isnan(gyro_rate) or self.fusion.is_misconfigured)
        self.travelled += abs(0.5 * (left + right))
        self.rolled += abs(left) + abs(right)
        if self.rolled > self._covariance.next_sample:
            self._covariance.sample(self.rolled)
        self._twist.add(dt, left, right, turn)

    def set_pose(self, pose: Pose) -> None:
        """Continue from `pose`, taken as exact. The last reading stays the baseline."""
        self.estimator.restart(pose)
        self._covariance.restart()

    @property
    def pose(self) -> Pose:
        """The estimated pose. Its yaw is not wrapped."""
        return Pose(self.estimator.x, self.estimator.y, self.estimator.yaw)

    @property
    def twist(self) -> Twist:
        """The latest velocity, in the base frame."""
        return self._twist.twist()

    def pose_covariance(self) -> Floats:
        """Return the 3 x 3 covariance of x, y and yaw."""
        return self._covariance.matrix()

    def twist_variances(self) -> tuple[float, float, float]:
        """Return the variances of forward speed, sideways speed and turn rate."""
        forward, sideways, turning = self._twist.variances()
        if self.fusion and self._gyro_was_used:
            turning = self._gyro_noise**2 / self._twist.timing()[0] + self.fusion.bias_variance
        return forward + MIN_VARIANCE, sideways + MIN_VARIANCE, turning + MIN_VARIANCE

    def estimate(self) -> OdometryEstimate:
        """Return the twist and both covariances, as of the latest reading."""
        return OdometryEstimate(self.pose_covariance(), self.twist, self.twist_variances())

    def diagnostics(self) -> list[str]:
        """Return a message for each suspected sensor fault, with its likely cause."""
        messages = [self._counter.diagnosis(), self.fusion.monitor.diagnosis if self.fusion else ""]
        return [message for message in messages if message]
