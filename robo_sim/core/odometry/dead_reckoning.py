"""The pose from the wheels alone, and how its covariance grows.

The error has two parts. Each wheel adds a random error whose variance is wheel_variance times the
distance it rolled; that covariance P moves on as F P F' + Q, written out below for speed. Both
wheels also share one unknown scale error. It is constant, so it is enough to carry how the pose
depends on it.
"""

import numpy as np

from robo_sim.core.geometry import Floats, Pose, arc
from robo_sim.core.kinematics import WheelGeometry, body_motion
from robo_sim.core.parameters import Parameters


def next_pose(pose: Pose, left: float, right: float, track: float) -> Pose:
    """Each wheel rolled this many metres at a steady ratio, so the robot drove along a circle."""
    x, y, yaw = pose
    distance, turn = body_motion(left, right, track)
    dx, dy = arc(yaw, distance, turn)
    return Pose(x + dx, y + dy, yaw + turn)


class DeadReckoning:
    """Adds up arcs, and the doubt about them."""

    def __init__(self, parameters: Parameters, *, with_covariance: bool = True) -> None:
        self._with_covariance = with_covariance
        self._track = WheelGeometry.of(parameters).track
        self._wheel_variance = parameters.wheel_variance
        self._scale_std = parameters.wheel_scale_std
        self.restart(Pose(*parameters.initial_pose))

    def restart(self, pose: Pose) -> None:
        """Take `pose` as exactly known."""
        self.pose = pose
        self._random = (0.0,) * 6  # P's upper triangle; t stands for the heading, theta
        self._per_scale = (0.0, 0.0, 0.0)

    def move(self, left: float, right: float) -> float:
        """Roll the wheels by these distances. Returns the turn."""
        before = self.pose
        after = self.pose = next_pose(before, left, right, self._track)
        turn = after.yaw - before.yaw
        if self._with_covariance:
            self._add_doubt(left, right, before.yaw, after.x - before.x, after.y - before.y, turn)
        return turn

    def _add_doubt(
        self, left: float, right: float, yaw: float, dx: float, dy: float, turn: float
    ) -> None:
        track = self._track
        # F: an error in heading swings this move sideways, by (-dy, dx) for each radian.
        xx, xy, yy, xt, yt, tt = self._random
        xx += dy * (dy * tt - 2.0 * xt)
        yy += dx * (dx * tt + 2.0 * yt)
        xy += dx * xt - dy * yt - dx * dy * tt
        xt -= dy * tt
        yt += dx * tt

        # Q: an error in one wheel moves the robot half as far ahead, and turns it.
        ahead_x, ahead_y = arc(yaw, 0.5, turn)
        for rolled, by_t in ((left, -1.0 / track), (right, 1.0 / track)):
            variance = self._wheel_variance * abs(rolled)
            by_x, by_y = ahead_x - 0.5 * dy * by_t, ahead_y + 0.5 * dx * by_t
            xx += variance * by_x * by_x
            xy += variance * by_x * by_y
            yy += variance * by_y * by_y
            xt += variance * by_x * by_t
            yt += variance * by_y * by_t
            tt += variance * by_t * by_t
        self._random = (xx, xy, yy, xt, yt, tt)

        scale_x, scale_y, scale_t = self._per_scale
        swing = scale_t + 0.5 * turn
        self._per_scale = (scale_x + dx - dy * swing, scale_y + dy + dx * swing, scale_t + turn)

    def heading_error(self) -> tuple[float, float]:
        """Its random part's variance, and its derivative by the scale error."""
        return self._random[5], self._per_scale[2]

    def covariance(self) -> Floats:
        """The first-order 3 x 3 covariance of x, y and yaw."""
        xx, xy, yy, xt, yt, tt = self._random
        per_scale = self._scale_std * np.array(self._per_scale)
        covariance: Floats = np.array(((xx, xy, xt), (xy, yy, yt), (xt, yt, tt)))
        covariance += per_scale[:, None] * per_scale
        return covariance
