"""Pose and covariance from the wheels and a gyro: a Kalman filter with six states.

The gyro drives the heading. It also predicts the heading that the wheels should report, and what
they do report is the measurement. A standing wheel can't slip, so any disagreement at rest is the
gyro's bias and is learnt fast; on the move, slip explains it and the gyro wins.
"""

import math

import numpy as np

from robo_sim.core.geometry import Floats, Pose, arc
from robo_sim.core.kinematics import WheelGeometry, body_motion, rounding_variance
from robo_sim.core.odometry.gyro_check import GyroCheck
from robo_sim.core.odometry.wheel_counter import is_outage
from robo_sim.core.parameters import Parameters

X, Y, SCALE, YAW, BIAS, WHEEL_YAW = range(6)
POSE = [X, Y, YAW]

BIAS_DRIFT = 1e-5  # rad/s per sqrt(s): real biases wander, so never stop learning

# The measurement corrects neither the position, which must not jump, nor the scale, which a turn
# can't tell from an error in the track. Their block of the covariance stays as it is (Schmidt).
_CORRECTED = np.ones((6, 6))
_CORRECTED[:YAW, :YAW] = 0.0


class GyroFusion:
    """Like DeadReckoning, which it equals while there is no gyro."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._track = WheelGeometry.of(parameters).track
        self._rounding = 2.0 * rounding_variance(parameters) / self._track**2
        self.bias = 0.0
        self._interval = math.inf
        self.check = GyroCheck()
        self._surplus = 0.0  # the wheels' heading as predicted, minus as counted
        self._covariance: Floats = np.zeros((6, 6))
        self._covariance[SCALE, SCALE] = parameters.wheel_scale_std**2
        self._covariance[BIAS, BIAS] = parameters.gyro_bias_std**2
        self._covariance[WHEEL_YAW, WHEEL_YAW] = self._rounding
        self._transition = np.eye(6)
        self.restart(Pose(*parameters.initial_pose))

    def restart(self, pose: Pose) -> None:
        """Take `pose` as exactly known, and keep what is known of the bias."""
        self.pose = pose
        self._covariance[POSE, :] = self._covariance[:, POSE] = 0.0

    def move(
        self, left: float, right: float, dt: float = 0.0, gyro_rate: float | None = None
    ) -> float:
        """Roll the wheels by these distances while the gyro read this rate. Returns the turn."""
        usual, self._interval = self._interval, dt or self._interval
        if is_outage(dt, usual):
            gyro_rate = None  # the counts add up what was missed, but the last rate doesn't
        x, y, yaw = self.pose
        distance, wheel_turn = body_motion(left, right, self._track)
        turn = wheel_turn if gyro_rate is None else (gyro_rate - self.bias) * dt
        dx, dy = arc(yaw, distance, turn)
        self._predict(left, right, dt, (dx, dy, turn, wheel_turn), with_gyro=gyro_rate is not None)
        if gyro_rate is not None:
            self.check.add(wheel_turn, turn)
            self._surplus += turn - wheel_turn
            turn += self._correct()
        self.pose = Pose(x + dx, y + dy, yaw + turn)
        return turn

    def covariance(self) -> Floats:
        """The first-order 3 x 3 covariance of x, y and yaw."""
        pose = self._covariance[np.ix_(POSE, POSE)]
        symmetric: Floats = 0.5 * (pose + pose.T)
        return symmetric

    def random_covariance(self) -> Floats:
        """The part of `covariance` that would remain if the scale were known."""
        with_scale = self._covariance[POSE, SCALE]
        variance = self._covariance[SCALE, SCALE] or 1.0
        remaining: Floats = self.covariance() - np.outer(with_scale, with_scale) / variance
        return remaining

    @property
    def bias_variance(self) -> float:
        """How unsure the bias still is, in (rad/s)^2."""
        return float(self._covariance[BIAS, BIAS])

    def _predict(
        self, left: float, right: float, dt: float, move: tuple[float, ...], *, with_gyro: bool
    ) -> None:
        dx, dy, turn, wheel_turn = move
        # The wheels' errors go into the heading only if the gyro is not there to keep them out.
        by_gyro, by_wheels = (1.0, 0.0) if with_gyro else (0.0, 1.0)
        yaw_by_scale, yaw_by_bias = by_wheels * wheel_turn, -by_gyro * dt

        f = self._transition
        f[X, YAW], f[Y, YAW] = -dy, dx
        f[X, SCALE], f[Y, SCALE] = dx - 0.5 * dy * yaw_by_scale, dy + 0.5 * dx * yaw_by_scale
        f[YAW, SCALE], f[WHEEL_YAW, SCALE] = yaw_by_scale, -by_gyro * wheel_turn
        f[YAW, BIAS] = f[WHEEL_YAW, BIAS] = yaw_by_bias

        # One row for each source of noise: what one standard deviation of it does to the states.
        gyro = by_gyro * self._parameters.gyro_noise_density * dt**0.5
        rows = [(0.0, 0.0, 0.0, gyro, 0.0, gyro), (0.0, 0.0, 0.0, 0.0, BIAS_DRIFT * dt**0.5, 0.0)]
        for rolled, side in ((left, -1.0), (right, 1.0)):
            error = (self._parameters.wheel_variance * abs(rolled)) ** 0.5
            ahead_x, ahead_y = arc(self.pose.yaw, 0.5 * error, turn)
            slip_turn = side * error / self._track
            yaw = by_wheels * slip_turn
            x, y = ahead_x - 0.5 * dy * yaw, ahead_y + 0.5 * dx * yaw
            rows.append((x, y, 0.0, yaw, 0.0, -by_gyro * slip_turn))
        noise = np.array(rows)
        self._covariance = f.dot(self._covariance).dot(f.T) + noise.T.dot(noise)

    def _correct(self) -> float:
        """Measure the wheels' heading. Returns the correction to the robot's."""
        row = self._covariance[WHEEL_YAW]
        gain = row / (row[WHEEL_YAW] + self._rounding)
        self._covariance = self._covariance - _CORRECTED * (gain[:, None] * row)
        gains: list[float] = gain.tolist()
        innovation = -self._surplus
        self.bias += gains[BIAS] * innovation
        self._surplus += gains[WHEEL_YAW] * innovation
        return gains[YAW] * innovation
