"""Poses in the plane and motion along arcs. Metres and radians; yaw is counter-clockwise."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.planar import clamp, wrap_angle

Floats = NDArray[np.float64]
Complexes = NDArray[np.complex128]  # points or vectors in the plane, as x + iy
Bools = NDArray[np.bool_]

CHI2_95 = 5.991465  # 95% of normal points in a plane lie within this squared Mahalanobis distance
Z_95 = 1.959964  # a normal value lies within this many deviations 95% of the time


class Pose(NamedTuple):
    """A position and a heading in the plane."""

    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0


class Waypoint(NamedTuple):
    """A point to reach, with an optional heading to have there."""

    x: float
    y: float
    yaw: float | None = None


class Stop(Waypoint):
    """A waypoint at which to stop for `wait` seconds. It still unpacks into three values."""

    wait = 0.0

    def _replace(self, **changes: Any) -> "Stop":
        """Return a modified copy that keeps `wait`, which a named tuple's copy would drop."""
        wait = changes.pop("wait", self.wait)
        stop = super()._replace(**changes)
        stop.wait = wait
        return stop

    __replace__ = _replace  # for copy.replace


def wait_time(waypoint: Waypoint) -> float:
    """Return the seconds to wait at a waypoint: 0 unless it is a Stop."""
    return waypoint.wait if isinstance(waypoint, Stop) else 0.0


class Twist(NamedTuple):
    """Forward speed (m/s) and turn rate (rad/s), in the base frame."""

    speed: float = 0.0
    turn_rate: float = 0.0


class OdometryEstimate(NamedTuple):
    """The fields of an odometry message other than the pose."""

    covariance: Floats
    twist: Twist
    twist_variances: tuple[float, float, float]


def wrap_angles(angles: Floats) -> Floats:
    wrapped: Floats = angles - math.tau * np.round(angles / math.tau)
    return wrapped


def wrapped_pose(pose: Pose) -> Pose:
    return Pose(pose.x, pose.y, wrap_angle(pose.yaw))


def integrate_arcs(start: Pose, distances: Floats, turns: Floats) -> Floats:
    """Chain many arcs at once. Return rows of x, y and yaw, with `start` as the first."""
    path = np.zeros((len(turns) + 1, 3))
    path[1:, 2] = np.cumsum(turns)
    chords = distances * np.sinc(turns / math.tau)
    directions = start.yaw + path[:-1, 2] + 0.5 * turns
    path[1:, 0] = np.cumsum(chords * np.cos(directions))
    path[1:, 1] = np.cumsum(chords * np.sin(directions))
    path += start
    return path


def compose(frame: Pose, local: Pose) -> Pose:
    """Transform the pose `local`, given in `frame`, into that frame's parent."""
    cos, sin = math.cos(frame.yaw), math.sin(frame.yaw)
    return Pose(
        frame.x + cos * local.x - sin * local.y,
        frame.y + sin * local.x + cos * local.y,
        frame.yaw + local.yaw,
    )


def inverse(pose: Pose) -> Pose:
    """Return the inverse transform: the parent frame as seen from `pose`."""
    return compose(Pose(yaw=-pose.yaw), Pose(-pose.x, -pose.y))


def distance_between(a: Pose | Waypoint, b: Pose | Waypoint) -> float:
    return math.hypot(b.x - a.x, b.y - a.y)


def closest_approach(start: Pose, end: Pose, goal: Waypoint) -> float:
    """Return the distance from `goal` to the line segment from `start` to `end`."""
    move_x, move_y = end.x - start.x, end.y - start.y
    goal_x, goal_y = goal.x - start.x, goal.y - start.y
    squared_length = move_x * move_x + move_y * move_y
    fraction = (goal_x * move_x + goal_y * move_y) / squared_length if squared_length else 0.0
    fraction = clamp(fraction, 0.0, 1.0)
    return math.hypot(goal_x - fraction * move_x, goal_y - fraction * move_y)


def confidence_ellipse(covariance: Floats) -> tuple[float, float, float]:
    """Return the semi-major axis, semi-minor axis and angle of a position's 95% ellipse."""
    (xx, xy), (_, yy) = covariance[:2, :2].tolist()
    mean, spread = 0.5 * (xx + yy), math.hypot(0.5 * (xx - yy), xy)
    major, minor = (math.sqrt(CHI2_95 * max(mean + sign * spread, 0.0)) for sign in (1, -1))
    return major, minor, 0.5 * math.atan2(2.0 * xy, xx - yy)


def yaw_from_quaternion(x: float, y: float, z: float, w: float) -> float:
    """Return the yaw of a quaternion, which need not be normalized."""
    return math.atan2(2.0 * (w * z + x * y), w * w + x * x - y * y - z * z)


def rotate_into_frame(yaw: Floats | float, dx: Floats, dy: Floats) -> tuple[Floats, Floats]:
    """Resolve vectors into their components ahead of a heading and to its left."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    return cos * dx + sin * dy, cos * dy - sin * dx
