"""What can be settled before driving: where to stop, and how fast to pass each waypoint."""

import bisect
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Floats, Pose, Stop, Waypoint, wrap_all
from robo_sim.core.parameters import Parameters

SHARP_CORNER = math.radians(40)  # beyond this, stop and turn on the spot
WINDOW = 0.05  # m; directions are taken over this much route, so jitter makes no corners
APPROACH_TIME = 0.4  # s; the last centimetres close at this pace, which the motors can follow
DENSE_SPACING = 0.12  # m; points this close describe a path rather than places to visit
DENSE_YAW_SLACK = math.radians(20)  # a recorded path's yaws only roughly follow its points


def braking_speed(final_speed: float, distance: float, parameters: Parameters) -> float:
    """The highest speed from which `final_speed` is comfortably reached within `distance`."""
    # Half the allowed deceleration: the other half is a reserve for the motors' lag.
    braking = math.sqrt(final_speed**2 + parameters.max_linear_acceleration * distance)
    approach = final_speed + distance / max(APPROACH_TIME, 2.0 / parameters.control_rate)
    return min(braking, approach, parameters.max_linear_speed)


class Plan:
    """A line from a start through waypoints. Point 0 is the start, point 1 the first waypoint."""

    def __init__(
        self, start: Pose | Waypoint, waypoints: Sequence[Waypoint], parameters: Parameters
    ) -> None:
        x = np.array([start.x, *(waypoint.x for waypoint in waypoints)])
        y = np.array([start.y, *(waypoint.y for waypoint in waypoints)])
        yaws = np.array([None, *(waypoint.yaw for waypoint in waypoints)], dtype=float)
        along = np.concatenate(([0.0], np.cumsum(np.hypot(np.diff(x), np.diff(y)))))

        def direction(begin: Floats, end: Floats) -> Floats:
            dx = np.interp(end, along, x) - np.interp(begin, along, x)
            dy = np.interp(end, along, y) - np.interp(begin, along, y)
            angles: Floats = np.arctan2(dy, dx)
            return angles

        arriving, leaving = direction(along - WINDOW, along), direction(along, along + WINDOW)
        stops = _stops(along, arriving, leaving, yaws, parameters)
        stops[1:] |= np.array([isinstance(waypoint, Stop) for waypoint in waypoints])

        # The robot turns on the spot at a stop, so from here on no window reaches past one.
        last_stop = np.maximum.accumulate(np.where(stops, along, 0.0))
        last_stop = np.concatenate(([0.0], last_stop[:-1]))
        next_stop = np.minimum.accumulate(np.where(stops, along, np.inf)[::-1])[::-1]
        arriving = direction(np.maximum(along - WINDOW, last_stop), along)
        leaving = direction(along, np.minimum(along + WINDOW, next_stop))
        corners = np.where(along > last_stop, np.abs(wrap_all(leaving - arriving)), 0.0)
        cornering = 0.75 * parameters.max_angular_speed * WINDOW / np.maximum(corners, 1e-9)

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

    def beyond(self, point: int, distance: float) -> tuple[float, float]:
        """The position `distance` past a point. Past the next stop the line runs straight on."""
        along = self.along[point] + distance
        stop = self._stop_points[bisect.bisect_left(self._stop_points, point)]
        end = min(bisect.bisect_right(self.along, along, point), stop)
        excess = along - self.along[end]
        if excess >= 0.0:
            direction = self.arriving[end]
            dx, dy = excess * math.cos(direction), excess * math.sin(direction)
        else:
            share = excess / (self.along[end] - self.along[end - 1])
            dx, dy = (
                share * (self.x[end] - self.x[end - 1]),
                share * (self.y[end] - self.y[end - 1]),
            )
        return self.x[end] + dx, self.y[end] + dy


def _stops(
    along: Floats, arriving: Floats, leaving: Floats, yaws: Floats, parameters: Parameters
) -> NDArray[np.bool_]:
    """Stop at sharp corners, at yaws that driving through wouldn't give, and at the end."""
    corners = np.abs(wrap_all(leaving - arriving))
    corners[(along == 0.0) | (along == along[-1])] = 0.0
    legs = np.diff(along)

    # Close points all see the same corner; only the one at its tip stops.
    at_tip = np.ones(len(along), dtype=bool)
    at_tip[1:] &= (legs >= WINDOW) | (corners[1:] >= corners[:-1])
    at_tip[:-1] &= (legs >= WINDOW) | (corners[:-1] >= corners[1:])

    dense = np.zeros(len(along), dtype=bool)
    dense[1:-1] = (legs[:-1] < DENSE_SPACING) & (legs[1:] < DENSE_SPACING)
    slack = np.where(dense, DENSE_YAW_SLACK, parameters.yaw_tolerance)
    off_course = np.maximum(np.abs(wrap_all(yaws - arriving)), np.abs(wrap_all(yaws - leaving)))

    stops: NDArray[np.bool_] = (at_tip & (corners > SHARP_CORNER)) | (off_course > slack)
    stops[-1] = True
    return stops
