"""Progress along a route, for any controller."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

from robo_sim.core.geometry import Pose, Waypoint, distance_between, wait_at, wrap
from robo_sim.core.parameters import Parameters

GYRO_CALIBRATION_TIME = 2.0  # s at the start, for the odometry to estimate the gyro's bias
MAX_WAYPOINTS = 100_000  # in one lap
MAX_VISITS = 1_000_000  # waypoints times laps

_PROGRESS_DISTANCE, _PROGRESS_ANGLE = 1e-3, 0.02  # m and rad that count as progress
_STILL_DISTANCE, _STILL_TURN = 1e-5, 1e-3  # m and rad that count as standing still
_STILL_TIME, _MAX_SETTLING_TIME = 1.0, 10.0  # s


class Ending(enum.Enum):
    """The ways in which a goal can end."""

    REACHED = "reached"
    MISSED = "missed"
    CANCELLED = "cancelled"
    REPLACED = "replaced"


class Goal:
    """A request to drive a route. Its outcome is None while it is active, and is set only once."""

    def __init__(self) -> None:
        self.ending: Ending | None = None

    def end(self, ending: Ending) -> None:
        """Set the outcome, unless the goal has ended already."""
        self.ending = self.ending or ending


class Course(NamedTuple):
    """A route, and the waypoint on it that the robot is driving to."""

    waypoints: Sequence[Waypoint] = ()
    current: Waypoint | None = None


class Progress:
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
            self.goal.end(Ending.REACHED)

    @property
    def missed(self) -> bool:
        """Whether the robot got stuck on the way to a waypoint."""
        return self.goal.ending is Ending.MISSED

    @property
    def first_missed(self) -> int:
        """The number, from 1, of the first waypoint not yet reached; 0 if all are."""
        return self.reached + 1 if self.reached < len(self.waypoints) else 0

    @property
    def driving(self) -> bool:
        """Whether there is a waypoint to go to. A missed one ends the route."""
        return self.goal.ending is None

    @property
    def course(self) -> Course:
        """The route and its current waypoint."""
        return Course(self.waypoints, self.waypoints[self.reached] if self.driving else None)

    def append(self, waypoint: Waypoint) -> None:
        """Add a waypoint at the end. After the last one was reached, that is a new goal."""
        if self.goal.ending is Ending.REACHED:
            self.goal = Goal()
        self.waypoints.append(waypoint)
        self.finished, self._rest_pose, self._settling_time = False, None, 0.0
        self.reset_stall_timer()

    def dwell(self, dt: float) -> bool:
        """Count `dt` of waiting at the current waypoint. Return False once its wait is over."""
        if self.dwell_time >= wait_at(self.waypoints[self.reached]):
            return False
        self.dwell_time += dt
        return True

    def arrive(self) -> None:
        """Mark the current waypoint as reached."""
        self.reached, self.dwell_time = self.reached + 1, 0.0
        self.reset_stall_timer()
        if self.reached == len(self.waypoints):
            self.goal.end(Ending.REACHED)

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
            self.goal.end(Ending.MISSED)

    def settle(self, pose: Pose, dt: float) -> None:
        """Set `finished` once the robot has come to rest after the route, or after a timeout."""
        rest = self._rest_pose
        self._settling_time += dt
        self._still_time += dt
        if (
            rest is None
            or distance_between(rest, pose) > _STILL_DISTANCE
            or abs(wrap(pose.yaw - rest.yaw)) > _STILL_TURN
        ):
            self._rest_pose, self._still_time = pose, 0.0
        if self._still_time >= _STILL_TIME or self._settling_time >= _MAX_SETTLING_TIME:
            self.finished = True


def standstill(parameters: Parameters) -> float:
    """Return the seconds for which a mission stands still before it moves."""
    return GYRO_CALIBRATION_TIME if parameters.use_gyro else 0.0
