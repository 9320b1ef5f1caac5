"""Dead reckoning: the pose from the wheels alone, and its first-order covariance.

Each wheel adds a random error, with a variance of wheel_variance times the distance rolled. Its
covariance P propagates as F P F' + Q, written out below for speed. Both wheels also share one
constant, unknown scale error, for which it is enough to carry the pose's derivative.
"""

from robo_sim.core.geometry import Pose
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import arc_displacement, body_motion


class DeadReckoning:
    """Integrates wheel distances into a pose and its covariance."""

    def __init__(self, parameters: Parameters, *, with_covariance: bool = True) -> None:
        self._with_covariance = with_covariance
        self._track = WheelGeometry.from_parameters(parameters).track
        self._wheel_variance = parameters.wheel_variance
        self._scale_std = parameters.wheel_scale_std
        self.restart(Pose(*parameters.initial_pose))

    def restart(self, pose: Pose) -> None:
        """Continue from `pose`, with zero covariance."""
        self.x, self.y, self.yaw = pose
        # P's upper triangle, and the pose's derivative by the scale; t stands for the heading.
        self._xx = self._xy = self._yy = self._xt = self._yt = self._tt = 0.0
        self._scale_x = self._scale_y = self._scale_t = 0.0

    def move(self, left: float, right: float) -> float:
        """Advance along the one arc that these wheel distances make, and return the turn."""
        distance, turn = body_motion(left, right, self._track)
        dx, dy = arc_displacement(self.yaw, distance, turn)
        if self._with_covariance:
            self._propagate_covariance(left, right, dx, dy, turn)
        self.x += dx
        self.y += dy
        self.yaw += turn
        return turn

    def _propagate_covariance(
        self, left: float, right: float, dx: float, dy: float, turn: float
    ) -> None:
        """Update P and the derivative by the wheels' scale, for a move of (dx, dy, turn)."""
        # F: an error in heading swings this move sideways, by (-dy, dx) for each radian.
        self._xx += dy * (dy * self._tt - 2.0 * self._xt)
        self._yy += dx * (dx * self._tt + 2.0 * self._yt)
        self._xy += dx * self._xt - dy * self._yt - dx * dy * self._tt
        self._xt -= dy * self._tt
        self._yt += dx * self._tt

        # Q: an error in one wheel moves the robot half as far ahead, and turns it.
        ahead_x, ahead_y = arc_displacement(self.yaw, 0.5, turn)
        t = 1.0 / self._track
        self._add_wheel_error(left, ahead_x + 0.5 * dy * t, ahead_y - 0.5 * dx * t, -t)
        self._add_wheel_error(right, ahead_x - 0.5 * dy * t, ahead_y + 0.5 * dx * t, t)

        # A scale error stretches this move, and has already turned it by the mean heading's error.
        mean_t = self._scale_t + 0.5 * turn
        self._scale_x += dx - dy * mean_t
        self._scale_y += dy + dx * mean_t
        self._scale_t += turn

    def _add_wheel_error(self, rolled: float, x: float, y: float, t: float) -> None:
        """Add the variance of a wheel whose error moves the pose by (x, y, t) for each metre."""
        variance = self._wheel_variance * abs(rolled)
        self._xx += variance * x * x
        self._xy += variance * x * y
        self._yy += variance * y * y
        self._xt += variance * x * t
        self._yt += variance * y * t
        self._tt += variance * t * t

    def heading_error(self) -> tuple[float, float]:
        """Return the heading's random variance, and its derivative by the scale error."""
        return self._tt, self._scale_t

    def covariance(self) -> tuple[float, float, float, float, float, float]:
        """Return the first-order covariance: xx, xy, yy, x with yaw, y with yaw, and yaw's own."""
        std = self._scale_std
        x, y, t = std * self._scale_x, std * self._scale_y, std * self._scale_t
        xx, xy, yy = self._xx + x * x, self._xy + x * y, self._yy + y * y
        return xx, xy, yy, self._xt + x * t, self._yt + y * t, self._tt + t * t
