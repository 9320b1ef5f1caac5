"""Route planning for the follower: where to stop, how fast to pass each waypoint, where to aim."""

import bisect
import math
from collections.abc import Sequence

import numpy as np

from robo_sim.core.geometry import Bools, Floats, Pose, Stop, Waypoint, wrap_angles
from robo_sim.core.parameters import Parameters

MIN_LOOKAHEAD = 0.06  # m
SHARP_CORNER = math.radians(40)  # beyond this, stop and turn on the spot
DIRECTION_WINDOW = 0.05  # m; directions are taken over this much route, so jitter makes no corners
APPROACH_TIME = 0.4  # s; the time constant of the final approach, which the motors can follow
DENSE_SPACING = 0.12  # m; points this close describe a path rather than places to visit
DENSE_YAW_TOLERANCE = math.radians(20)  # a recorded path's yaws only roughly follow its points


def braking_speed(final_speed: float, distance: float, parameters: Parameters) -> float:
    """Return the speed from which the robot can slow to `final_speed` within `distance`.

    It uses half the deceleration, and is capped by max_linear_speed and an exponential approach.
    """
    # The other half of the allowed deceleration is a reserve for the motors' lag.
    braking = math.sqrt(final_speed**2 + parameters.max_linear_acceleration * distance)
    approach = final_speed + distance / max(APPROACH_TIME, 2.0 / parameters.control_rate)
    return min(braking, approach, parameters.max_linear_speed)


class SpeedProfile:
    """The polyline from a start through waypoints, with a stop flag and a speed for each point.

    Point 0 is the start. `along` is a point's arc length, `arriving` the direction into it, and
    `run_up` its distance from the previous stop.
    """

    def __init__(
        self, start: Pose | Waypoint, waypoints: Sequence[Waypoint], parameters: Parameters
    ) -> None:
        x = np.array([start.x, *(waypoint.x for waypoint in waypoints)])
        y = np.array([start.y, *(waypoint.y for waypoint in waypoints)])
        yaws = np.array([None, *(waypoint.yaw for waypoint in waypoints)], dtype=float)
        along = np.concatenate(([0.0], np.cumsum(np.hypot(np.diff(x), np.diff(y)))))

        def direction(begin: Floats, end: Floats) -> Floats:
            """Return the directions of the chords between these arc lengths."""
            dx = np.interp(end, along, x) - np.interp(begin, along, x)
            dy = np.interp(end, along, y) - np.interp(begin, along, y)
            return np.asarray(np.arctan2(dy, dx))

        arriving = direction(along - DIRECTION_WINDOW, along)
        leaving = direction(along, along + DIRECTION_WINDOW)
        stops = _find_stops(along, arriving, leaving, yaws, parameters)
        stops[1:] |= np.array([isinstance(waypoint, Stop) for waypoint in waypoints])

        # The robot turns on the spot at a stop, so from here on no window reaches past one.
        last_stop = np.maximum.accumulate(np.where(stops, along, 0.0))
        last_stop = np.concatenate(([0.0], last_stop[:-1]))
        next_stop = np.minimum.accumulate(np.where(stops, along, np.inf)[::-1])[::-1]
        arriving = direction(np.maximum(along - DIRECTION_WINDOW, last_stop), along)
        leaving = direction(along, np.minimum(along + DIRECTION_WINDOW, next_stop))
        corners = np.where(along > last_stop, np.abs(wrap_angles(leaving - arriving)), 0.0)
        max_turn_rate = 0.75 * parameters.max_angular_speed
        cornering = max_turn_rate * DIRECTION_WINDOW / np.maximum(corners, 1e-9)

        self.waypoints = waypoints
        # Plain lists: the control loop reads single values, which is slow on arrays.
        self.x: list[float] = x.tolist()
        self.y: list[float] = y.tolist()
        self.along: list[float] = along.tolist()
        self.arriving: list[float] = arriving.tolist()
        self.stops: list[bool] = stops.tolist()
        self.run_up: list[float] = (along - last_stop).tolist()
        self.speeds: list[float] = np.where(stops, 0.0, cornering).tolist()
        self._stop_points: list[int] = np.flatnonzero(stops).tolist()
        for point in range(len(waypoints) - 1, 0, -1):
            leg = self.along[point + 1] - self.along[point]
            reachable = braking_speed(self.speeds[point + 1], leg, parameters)
            self.speeds[point] = min(self.speeds[point], reachable)

    def position_beyond(self, point: int, distance: float) -> tuple[float, float]:
        """Return the position `distance` past a point. After the next stop it runs straight on."""
        along = self.along[point] + distance
        stop = self._stop_points[bisect.bisect_left(self._stop_points, point)]
        end = min(bisect.bisect_right(self.along, along, point), stop)
        excess = along - self.along[end]
        if excess >= 0.0:
            direction = self.arriving[end]
            dx, dy = excess * math.cos(direction), excess * math.sin(direction)
        else:
            fraction = excess / (self.along[end] - self.along[end - 1])
            dx = fraction * (self.x[end] - self.x[end - 1])
            dy = fraction * (self.y[end] - self.y[end - 1])
        return self.x[end] + dx, self.y[end] + dy


def _find_stops(
    along: Floats, arriving: Floats, leaving: Floats, yaws: Floats, parameters: Parameters
) -> Bools:
    """Flag the points to stop at: sharp corners, yaws that differ from the route's, and the end."""
    corners = np.abs(wrap_angles(leaving - arriving))
    corners[(along == 0.0) | (along == along[-1])] = 0.0
    legs = np.diff(along)

    # Close points all see the same corner; only the one at its tip stops.
    at_tip = np.ones(len(along), dtype=bool)
    at_tip[1:] &= (legs >= DIRECTION_WINDOW) | (corners[1:] >= corners[:-1])
    at_tip[:-1] &= (legs >= DIRECTION_WINDOW) | (corners[:-1] >= corners[1:])

    dense = np.zeros(len(along), dtype=bool)
    dense[1:-1] = (legs[:-1] < DENSE_SPACING) & (legs[1:] < DENSE_SPACING)
    tolerance = np.where(dense, DENSE_YAW_TOLERANCE, parameters.yaw_tolerance)
    yaw_error = np.abs(wrap_angles(yaws - np.array((arriving, leaving)))).max(axis=0)

    stops: Bools = (at_tip & (corners > SHARP_CORNER)) | (yaw_error > tolerance)
    stops[-1] = True
    return stops


class Leg:
    """The line being followed, which ends at the point `index` of a speed profile."""

    def __init__(self, profile: SpeedProfile, index: int) -> None:
        self.profile, self.index = profile, index
        self.start = Waypoint(profile.x[index - 1], profile.y[index - 1])
        self.goal = profile.waypoints[index - 1]
        self.must_stop = profile.stops[index]
        self.in_position = False  # at the goal, though perhaps not yet at its yaw
        self.retries = 0
        self._cos, self._sin = math.cos(profile.arriving[index]), math.sin(profile.arriving[index])

    def remaining(self, pose: Pose) -> float:
        """Return the distance to the goal along the line, which is negative once past it."""
        return (self.goal.x - pose.x) * self._cos + (self.goal.y - pose.y) * self._sin

    def retry_from(self, pose: Pose) -> None:
        """Replace the line by one from `pose` straight to the goal, and stop there."""
        direction = math.atan2(self.goal.y - pose.y, self.goal.x - pose.x)
        self._cos, self._sin = math.cos(direction), math.sin(direction)
        self.must_stop = True
        self.retries += 1

    def lookahead_bearing(
        self, pose: Pose, remaining: float, speed: float, parameters: Parameters
    ) -> float:
        """Return the direction from `pose` to the point on the route that the robot aims at."""
        to_x, to_y = self.goal.x - pose.x, self.goal.y - pose.y
        distance = math.hypot(to_x, to_y)
        lookahead = max(MIN_LOOKAHEAD, parameters.lookahead_time * speed)
        if distance >= lookahead:
            past_goal = min(lookahead - remaining, 0.0)
        else:
            # Look past the goal only so far that the robot still passes within the tolerance.
            off_line = (to_y * self._cos - to_x * self._sin) / parameters.goal_tolerance
            past_goal = (lookahead - distance) * max(1.0 - off_line * off_line, 0.0)
        if past_goal > 0.0 and not self.must_stop:
            aim_x, aim_y = self.profile.position_beyond(self.index, past_goal)
            return math.atan2(aim_y - pose.y, aim_x - pose.x)
        return math.atan2(to_y + past_goal * self._sin, to_x + past_goal * self._cos)
