"""Dead reckoning: the pose from the wheels alone, and its first-order covariance.

Each wheel adds a random error, with a variance of wheel_variance times the distance rolled. Its
covariance P propagates as F P F' + Q, written out below for speed. Both wheels also share one
constant, unknown scale error, for which it is enough to carry the pose's derivative.
"""

import numpy as np

from robo_sim.core.geometry import Floats, Pose, arc_displacement
from robo_sim.core.kinematics import WheelGeometry, forward_kinematics
from robo_sim.core.parameters import Parameters


def next_pose(pose: Pose, left: float, right: float, track: float) -> Pose:
    """Return the pose after the wheels have rolled these distances along one arc."""
    x, y, yaw = pose
    distance, turn = forward_kinematics(left, right, track)
    dx, dy = arc_displacement(yaw, distance, turn)
    return Pose(x + dx, y + dy, yaw + turn)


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
        self.pose = pose
        self._p = (0.0,) * 6  # P's upper triangle; t stands for the heading, theta
        self._scale_jacobian = (0.0, 0.0, 0.0)

    def move(self, left: float, right: float) -> float:
        """Advance by these wheel distances, and return the turn."""
        before = self.pose
        after = self.pose = next_pose(before, left, right, self._track)
        turn = after.yaw - before.yaw
        if self._with_covariance:
            dx, dy = after.x - before.x, after.y - before.y
            self._propagate_covariance(left, right, before.yaw, dx, dy, turn)
        return turn

    def _propagate_covariance(
        self, left: float, right: float, yaw: float, dx: float, dy: float, turn: float
    ) -> None:
        """Update P and the Jacobian for wheel scale, for a move of (dx, dy, turn) from `yaw`."""
        track = self._track
        # F: an error in heading swings this move sideways, by (-dy, dx) for each radian.
        xx, xy, yy, xt, yt, tt = self._p
        xx += dy * (dy * tt - 2.0 * xt)
        yy += dx * (dx * tt + 2.0 * yt)
        xy += dx * xt - dy * yt - dx * dy * tt
        xt -= dy * tt
        yt += dx * tt

        # Q: an error in one wheel moves the robot half as far ahead, and turns it.
        ahead_x, ahead_y = arc_displacement(yaw, 0.5, turn)
        for rolled, jacobian_t in ((left, -1.0 / track), (right, 1.0 / track)):
            variance = self._wheel_variance * abs(rolled)
            jacobian_x = ahead_x - 0.5 * dy * jacobian_t
            jacobian_y = ahead_y + 0.5 * dx * jacobian_t
            xx += variance * jacobian_x * jacobian_x
            xy += variance * jacobian_x * jacobian_y
            yy += variance * jacobian_y * jacobian_y
            xt += variance * jacobian_x * jacobian_t
            yt += variance * jacobian_y * jacobian_t
            tt += variance * jacobian_t * jacobian_t
        self._p = (xx, xy, yy, xt, yt, tt)

        # A scale error stretches this move, and has already turned it by the mean heading's error.
        scale_x, scale_y, scale_t = self._scale_jacobian
        mean_t = scale_t + 0.5 * turn
        scale_x, scale_y = scale_x + dx - dy * mean_t, scale_y + dy + dx * mean_t
        self._scale_jacobian = (scale_x, scale_y, scale_t + turn)

    def heading_error(self) -> tuple[float, float]:
        """Return the heading's random variance, and its derivative by the scale error."""
        return self._p[5], self._scale_jacobian[2]

    def covariance(self) -> Floats:
        """Return the first-order 3 x 3 covariance of x, y and yaw."""
        xx, xy, yy, xt, yt, tt = self._p
        scale_error = self._scale_std * np.array(self._scale_jacobian)
        covariance: Floats = np.array(((xx, xy, xt), (xy, yy, yt), (xt, yt, tt)))
        covariance += scale_error[:, None] * scale_error
        return covariance
