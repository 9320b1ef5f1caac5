"""Encoder readings in; pose, twist and an honest covariance out. It knows no simulator."""

from robo_sim.core.errors import Warn, ignore
from robo_sim.core.geometry import Floats, Pose, Twist
from robo_sim.core.kinematics import Reading, WheelGeometry, body_motion, rounding_variance
from robo_sim.core.odometry.dead_reckoning import DeadReckoning
from robo_sim.core.odometry.gyro_fusion import GyroFusion
from robo_sim.core.odometry.wheel_counter import WheelCounter
from robo_sim.core.parameters import Parameters

_MIN_VARIANCE = 1e-9  # a filter takes a variance of zero as absolute truth
_MANY_READINGS = 20
_USUAL_INTERVAL = 0.02  # s; stands in until two readings have come


class Odometry:
    """Time comes from the readings' stamps, never from a clock."""

    def __init__(self, parameters: Parameters, warn: Warn = ignore) -> None:
        self.fusion = GyroFusion(parameters) if parameters.use_gyro else None
        self.travelled = 0.0
        self._estimator = self.fusion or DeadReckoning(parameters)
        self._counter = WheelCounter(parameters, warn)
        self._parameters = parameters
        self._track = WheelGeometry.of(parameters).track
        self._rounding = rounding_variance(parameters)
        # The last interval with a length: seconds, distance, turn, both wheels' rolling.
        self._interval = (_USUAL_INTERVAL, 0.0, 0.0, 0.0)
        self._untimed = (0.0, 0.0, 0.0)
        self._untimed_readings = 0
        self._gyro_was_used = False
        self._warn = warn

    @property
    def pose(self) -> Pose:
        """The estimated pose. Its yaw is not wrapped."""
        return self._estimator.pose

    @property
    def twist(self) -> Twist:
        """The mean motion between the last two stamps, in the robot's frame."""
        dt, distance, turn, _ = self._interval
        return Twist(distance / dt, turn / dt)

    def update(self, reading: Reading) -> None:
        """Move on to this reading."""
        stamp, left_count, right_count, gyro_rate = reading
        change = self._counter.update(stamp, left_count, right_count)
        if change is not None:
            self.move(*change, gyro_rate)

    def move(self, dt: float, left: float, right: float, gyro_rate: float | None) -> None:
        """Move on by what the wheel counter made of a reading: seconds, and each wheel's metres."""
        if not (dt or left or right):
            return  # a repeat, as lock-step sends, must not count as a second measurement
        if self.fusion:
            turn = self.fusion.move(left, right, dt, gyro_rate)
            self._gyro_was_used = gyro_rate is not None
        else:
            turn = self._estimator.move(left, right)
        distance, _ = body_motion(left, right, self._track)
        self.travelled += abs(distance)

        # Motion under a repeated stamp counts towards the next interval's twist.
        earlier = self._untimed
        motion = (earlier[0] + distance, earlier[1] + turn, earlier[2] + abs(left) + abs(right))
        if dt > 0.0:
            self._interval, self._untimed = (dt, *motion), (0.0, 0.0, 0.0)
            self._untimed_readings = 0
        else:
            self._untimed = motion
            self._untimed_readings += 1
            if self._untimed_readings == _MANY_READINGS:
                self._warn("the counts change but their stamp doesn't, so the twist is unknown")

    def set_pose(self, pose: Pose) -> None:
        """Carry on from `pose`, taken as exact. The last reading stays the baseline."""
        self._estimator.restart(pose)

    def pose_covariance(self) -> Floats:
        """The 3 x 3 covariance of x, y and yaw."""
        covariance = self._estimator.covariance()
        # Errors in heading bend the cloud of possible positions into a banana, whose tips a
        # first-order ellipse misses. On a straight their mean square lag is 7/12 of
        # cov(sideways, yaw) squared, and that covariance, turned by 90 degrees, points the way.
        lag_x, lag_y = float(covariance[1, 2]), -float(covariance[0, 2])
        floor = max(0.5 * self._rounding, _MIN_VARIANCE)
        covariance[0, 0] += 7 / 12 * lag_x * lag_x + floor
        covariance[1, 1] += 7 / 12 * lag_y * lag_y + floor
        covariance[0, 1] = covariance[1, 0] = covariance[0, 1] + 7 / 12 * lag_x * lag_y
        covariance[2, 2] += _MIN_VARIANCE if self.fusion else 4.0 * floor / self._track**2
        return covariance

    def twist_variances(self) -> tuple[float, float, float]:
        """The variances of forward speed, sideways speed and turn rate."""
        parameters = self._parameters
        dt, distance, turn, rolled = self._interval
        # Two wheels, each rounded at both ends of the interval.
        wheels = parameters.wheel_variance * rolled + 4.0 * self._rounding
        scale = parameters.wheel_scale_std**2
        forward = (0.25 * wheels + scale * distance**2) / dt**2
        if self.fusion and self._gyro_was_used:
            turning = parameters.gyro_noise_density**2 / dt + self.fusion.bias_variance
        else:
            turning = (wheels / self._track**2 + scale * turn**2) / dt**2
        sideways = self._rounding / dt**2
        return forward + _MIN_VARIANCE, sideways + _MIN_VARIANCE, turning + _MIN_VARIANCE
