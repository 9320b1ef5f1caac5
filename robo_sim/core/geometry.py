"""Poses in the plane and motion along arcs. Metres and radians; yaw is counter-clockwise."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Complexes = NDArray[np.complex128]  # points or shifts in the plane, as x + iy
Flags = NDArray[np.bool_]


CHI2_95 = 5.991465  # 95% of normal points in a plane lie within this squared Mahalanobis distance


class Pose(NamedTuple):
    """Where the robot is, and which way it faces."""

    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0


class Waypoint(NamedTuple):
    """A point to reach, with the heading to have there if one is wanted."""

    x: float
    y: float
    yaw: float | None = None


class Stop(Waypoint):
    """A waypoint at which to stand for `wait` seconds. It still unpacks into three values."""

    wait = 0.0

    def _replace(self, **changes: Any) -> "Stop":
        """A named tuple's own would copy the three fields alone."""
        wait = changes.pop("wait", self.wait)
        stop = super()._replace(**changes)
        stop.wait = wait
        return stop

    __replace__ = _replace  # for copy.replace


def wait_at(waypoint: Waypoint) -> float:
    """How long the robot stands at this waypoint."""
    return waypoint.wait if isinstance(waypoint, Stop) else 0.0


class Twist(NamedTuple):
    """Forward speed and turn rate, in the robot's own frame."""

    speed: float = 0.0
    turn_rate: float = 0.0


def wrap(angle: float) -> float:
    """The same direction, between -pi and pi."""
    return math.remainder(angle, math.tau)


def wrap_all(angles: Floats) -> Floats:
    """`wrap` for an array."""
    wrapped: Floats = angles - math.tau * np.round(angles / math.tau)
    return wrapped


def wrapped_pose(pose: Pose) -> Pose:
    """The same pose with its yaw between -pi and pi."""
    return Pose(pose.x, pose.y, wrap(pose.yaw))


def clamp(value: float, lowest: float, highest: float) -> float:
    """The nearest value within these limits. Several times as fast as min and max."""
    return lowest if value < lowest else highest if value > highest else value


def arc(yaw: float, distance: float, turn: float) -> tuple[float, float]:
    """The change in x and y from driving `distance` along a circle that turns by `turn`."""
    half = 0.5 * turn
    chord = distance * math.sin(half) / half if half else distance
    return chord * math.cos(yaw + half), chord * math.sin(yaw + half)


def follow_arcs(start: Pose, distances: Floats, turns: Floats) -> Floats:
    """Chain many arcs at once. Returns rows of x, y, yaw, with `start` as the first."""
    path = np.zeros((len(turns) + 1, 3))
    path[1:, 2] = np.cumsum(turns)
    chords = distances * np.sinc(turns / math.tau)
    directions = start.yaw + path[:-1, 2] + 0.5 * turns
    path[1:, 0] = np.cumsum(chords * np.cos(directions))
    path[1:, 1] = np.cumsum(chords * np.sin(directions))
    path += start
    return path


def compose(frame: Pose, local: Pose) -> Pose:
    """The pose `local`, given in `frame`, as the frame's parent sees it."""
    cos, sin = math.cos(frame.yaw), math.sin(frame.yaw)
    return Pose(
        frame.x + cos * local.x - sin * local.y,
        frame.y + sin * local.x + cos * local.y,
        frame.yaw + local.yaw,
    )


def inverse(pose: Pose) -> Pose:
    """The parent frame as seen from `pose`."""
    return compose(Pose(yaw=-pose.yaw), Pose(-pose.x, -pose.y))


def distance_between(a: Pose | Waypoint, b: Pose | Waypoint) -> float:
    """The straight-line distance from one position to another."""
    return math.hypot(b.x - a.x, b.y - a.y)


def closest_approach(start: Pose, end: Pose, goal: Waypoint) -> float:
    """How near a straight move from `start` to `end` comes to `goal`."""
    move_x, move_y = end.x - start.x, end.y - start.y
    goal_x, goal_y = goal.x - start.x, goal.y - start.y
    squared_length = move_x * move_x + move_y * move_y
    share = (goal_x * move_x + goal_y * move_y) / squared_length if squared_length else 0.0
    share = clamp(share, 0.0, 1.0)
    return math.hypot(goal_x - share * move_x, goal_y - share * move_y)


def ellipse_95(covariance: Floats) -> tuple[float, float, float]:
    """The long and the short half axis that hold 95% of positions, and the long one's direction."""
    (xx, xy), (_, yy) = covariance[:2, :2].tolist()
    mean, spread = 0.5 * (xx + yy), math.hypot(0.5 * (xx - yy), xy)
    long, short = (math.sqrt(CHI2_95 * max(mean + sign * spread, 0.0)) for sign in (1, -1))
    return long, short, 0.5 * math.atan2(2.0 * xy, xx - yy)


def yaw_of_quaternion(x: float, y: float, z: float, w: float) -> float:
    """The heading of an orientation, which need not be normalised."""
    return math.atan2(2.0 * (w * z + x * y), w * w + x * x - y * y - z * z)


def in_frame_of(yaw: Floats | float, dx: Floats, dy: Floats) -> tuple[Floats, Floats]:
    """Position errors as ahead and to the left of a heading."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    return cos * dx + sin * dy, cos * dy - sin * dx
