"""Progress along a route and the error in tracking it, for any controller."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, Pose, Waypoint, distance_between, wait_time
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import wrap_angle

GYRO_CALIBRATION_TIME = 2.0  # s at the start, for the odometry to estimate the gyro's bias
MAX_WAYPOINTS = 100_000  # in one lap
MAX_VISITS = 1_000_000  # waypoints times laps

_PROGRESS_DISTANCE, _PROGRESS_ANGLE = 1e-3, 0.02  # m and rad that count as progress
_STILL_DISTANCE, _STILL_TURN = 1e-5, 1e-3  # m and rad that count as standing still
_STILL_TIME, _MAX_SETTLING_TIME = 1.0, 10.0  # s
_MAX_LEGS_BACK = 200


class GoalOutcome(enum.Enum):
    REACHED = "reached"
    MISSED = "missed"
    CANCELLED = "cancelled"
    REPLACED = "replaced"


class Goal:
    """A request to drive a route. Its outcome is None while it is active, and is set only once."""

    def __init__(self) -> None:
        self.outcome: GoalOutcome | None = None

    def end(self, ending: GoalOutcome) -> None:
        """Set the outcome, unless there is one already."""
        self.outcome = self.outcome or ending


class ActiveRoute(NamedTuple):
    """A route, and the waypoint on it that the robot is driving to."""

    waypoints: Sequence[Waypoint] = ()
    current: Waypoint | None = None


class RouteProgress:
    """Counts reached waypoints, detects a stuck robot, and waits for it to stop at the end."""

    def __init__(self, waypoints: Sequence[Waypoint]) -> None:
        self.waypoints = list(waypoints)
        self.reached = 0
        self.dwell_time = 0.0  # s at the current waypoint
        self.goal = Goal()
        self.finished = False
        self._rest_pose: Pose | None = None
        self._still_time = self._settling_time = 0.0
        self.reset_stall_timer()
        if not waypoints:
            self.goal.end(GoalOutcome.REACHED)

    @property
    def missed(self) -> bool:
        return self.goal.outcome is GoalOutcome.MISSED

    @property
    def first_missed(self) -> int:
        """The number, from 1, of the first waypoint not yet reached; 0 if all are."""
        return self.reached + 1 if self.reached < len(self.waypoints) else 0

    @property
    def driving(self) -> bool:
        """Whether there is a waypoint to go to. A missed one ends the route."""
        return self.goal.outcome is None

    @property
    def active_route(self) -> ActiveRoute:
        return ActiveRoute(self.waypoints, self.waypoints[self.reached] if self.driving else None)

    def append(self, waypoint: Waypoint) -> None:
        """Add a waypoint at the end. After the last one was reached, that is a new goal."""
        if self.goal.outcome is GoalOutcome.REACHED:
            self.goal = Goal()
        self.waypoints.append(waypoint)
        self.finished, self._rest_pose, self._settling_time = False, None, 0.0
        self.reset_stall_timer()

    def dwell(self, dt: float) -> bool:
        """Count `dt` of waiting at the current waypoint. Return False once its wait is over."""
        if self.dwell_time >= wait_time(self.waypoints[self.reached]):
            return False
        self.dwell_time += dt
        return True

    def arrive(self) -> None:
        """Count the current waypoint as reached. The last one ends the goal."""
        self.reached, self.dwell_time = self.reached + 1, 0.0
        self.reset_stall_timer()
        if self.reached == len(self.waypoints):
            self.goal.end(GoalOutcome.REACHED)

    def reset_stall_timer(self) -> None:
        """Forget the best distance and heading error so far, and the time since then."""
        self._best_distance = self._best_heading_error = math.inf
        self.stall_time = 0.0

    def check_stall(self, distance: float, heading_error: float, dt: float, timeout: float) -> None:
        """End the goal as missed if neither distance nor heading error falls for `timeout` s."""
        self.stall_time += dt
        if distance < self._best_distance - _PROGRESS_DISTANCE:
            self._best_distance, self.stall_time = distance, 0.0
        if abs(heading_error) < self._best_heading_error - _PROGRESS_ANGLE:
            self._best_heading_error, self.stall_time = abs(heading_error), 0.0
        if self.stall_time > timeout:
            self.goal.end(GoalOutcome.MISSED)

    def settle(self, pose: Pose, dt: float) -> None:
        """Set `finished` once the robot has come to rest after the route, or after a timeout."""
        rest = self._rest_pose
        self._settling_time += dt
        self._still_time += dt
        has_turned = rest and abs(wrap_angle(pose.yaw - rest.yaw)) > _STILL_TURN
        if not rest or has_turned or distance_between(rest, pose) > _STILL_DISTANCE:
            self._rest_pose, self._still_time = pose, 0.0
        if self._still_time >= _STILL_TIME or self._settling_time >= _MAX_SETTLING_TIME:
            self.finished = True


def startup_delay(parameters: Parameters) -> float:
    """Return the seconds for which a mission waits at the start, to calibrate a gyro if any."""
    return GYRO_CALIBRATION_TIME if parameters.use_gyro else 0.0


class RouteScore:
    """Accumulates a path's cross-track error and waypoint errors, in memory of the route's size."""

    def __init__(self, start: Pose, waypoints: Sequence[Waypoint], tolerance: float) -> None:
        self.waypoint_errors: list[float] = []  # m from each waypoint when it was declared reached
        self.cross_track_max = 0.0
        self._tolerance = tolerance
        self._points = np.array([complex(start.x, start.y)])
        self.extend(waypoints)

    @property
    def waypoints(self) -> int:
        """The number of waypoints in the route."""
        return len(self._points) - 1

    def extend(self, waypoints: Sequence[Waypoint]) -> None:
        self._points = np.append(self._points, [complex(x, y) for x, y, _ in waypoints])
        self._along = np.concatenate(([0.0], np.cumsum(np.abs(np.diff(self._points)))))

    def add(self, path: Floats, reached: Floats) -> Floats:
        """Score the next part of the path, and return each row's cross-track error.

        `path` has rows of x and y, and `reached` the number of waypoints reached at each row.
        """
        position, points = path[:, 0] + 1j * path[:, 1], self._points
        if len(points) < 2 or not len(position):
            return np.zeros(len(position))
        numbers = np.arange(len(self.waypoint_errors), int(reached[-1])) + 1
        arrivals = position[np.searchsorted(reached, numbers)]
        self.waypoint_errors += np.abs(arrivals - points[numbers]).tolist()

        current = np.minimum(reached.astype(int), len(points) - 2)
        # A waypoint counts as reached a tolerance early, when the robot is still on an earlier leg.
        oldest = np.searchsorted(self._along, self._along[current] - 2.0 * self._tolerance) - 1
        distances: Floats = np.full(len(position), np.inf)
        for back in range(min(int((current - oldest).max()), _MAX_LEGS_BACK) + 1):
            leg = np.maximum(current - back, np.maximum(oldest, 0))
            line, offset = points[leg + 1] - points[leg], position - points[leg]
            fraction = (offset * line.conj()).real / np.maximum(np.abs(line) ** 2, 1e-30)
            distances = np.minimum(distances, np.abs(offset - np.clip(fraction, 0.0, 1.0) * line))
        self.cross_track_max = max(self.cross_track_max, float(distances.max()))
        return distances
