"""How far along its route a mission is, whoever steers."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

from robo_sim.core.geometry import Pose, Waypoint, distance_between, wait_at, wrap
from robo_sim.core.parameters import Parameters


class Ending(enum.Enum):
    """The ways for a goal to end."""

    REACHED = "reached"
    MISSED = "missed"
    CANCELLED = "cancelled"
    REPLACED = "replaced"


class Goal:
    """It ends once: a reached goal stays reached when the next one takes its place."""

    def __init__(self) -> None:
        self.ending: Ending | None = None

    def end(self, ending: Ending) -> None:
        """End it, unless it has ended already."""
        self.ending = self.ending or ending


GYRO_STANDSTILL = 2.0  # s at the start, for the odometry to learn the gyro's bias
MAX_WAYPOINTS = 100_000  # in one lap
MAX_VISITS = 1_000_000  # waypoints times laps

_NEARER, _STRAIGHTER = 1e-3, 0.02  # m and rad that count as progress
_STILL_DISTANCE, _STILL_TURN = 1e-5, 1e-3  # m and rad that count as standing
_STILL_TIME, _MAX_SETTLING_TIME = 1.0, 10.0  # s


class Course(NamedTuple):
    """A route, and the waypoint on it that the robot is making for."""

    waypoints: Sequence[Waypoint] = ()
    current: Waypoint | None = None


class Progress:
    """Counts waypoints, notices a stuck robot, and waits for it to come to rest at the end."""

    def __init__(self, waypoints: Sequence[Waypoint]) -> None:
        self.waypoints = list(waypoints)
        self.reached = 0
        self.waited = 0.0  # s at the current waypoint
        self.goal = Goal()
        self.finished = False
        self._rest_pose: Pose | None = None
        self._still = self._settling = 0.0
        self.start_afresh()
        if not waypoints:
            self.goal.end(Ending.REACHED)

    @property
    def missed(self) -> bool:
        """Whether the robot got stuck on the way to a waypoint."""
        return self.goal.ending is Ending.MISSED

    @property
    def first_missed(self) -> int:
        """The number of the first waypoint that has not been reached; 0 if all have."""
        return self.reached + 1 if self.reached < len(self.waypoints) else 0

    @property
    def driving(self) -> bool:
        """Whether there is a waypoint to go to. A missed one ends the route."""
        return self.goal.ending is None

    @property
    def course(self) -> Course:
        """As of now."""
        return Course(self.waypoints, self.waypoints[self.reached] if self.driving else None)

    def append(self, waypoint: Waypoint) -> None:
        """Add a waypoint at the end. After the last one was reached, that is a new goal."""
        if self.goal.ending is Ending.REACHED:
            self.goal = Goal()
        self.waypoints.append(waypoint)
        self.finished, self._rest_pose, self._settling = False, None, 0.0
        self.start_afresh()

    def waits(self, dt: float) -> bool:
        """At the current waypoint: whether it asks the robot to stand for longer yet."""
        if self.waited >= wait_at(self.waypoints[self.reached]):
            return False
        self.waited += dt
        return True

    def arrive(self) -> None:
        """The current waypoint is reached."""
        self.reached, self.waited = self.reached + 1, 0.0
        self.start_afresh()
        if self.reached == len(self.waypoints):
            self.goal.end(Ending.REACHED)

    def start_afresh(self) -> None:
        """Judge progress from here on."""
        self._nearest = self._straightest = math.inf
        self.stalled = 0.0

    def watch(self, distance: float, heading_error: float, dt: float, timeout: float) -> None:
        """Miss the waypoint if the robot neither nears nor faces it better for `timeout`."""
        self.stalled += dt
        if distance < self._nearest - _NEARER:
            self._nearest, self.stalled = distance, 0.0
        if abs(heading_error) < self._straightest - _STRAIGHTER:
            self._straightest, self.stalled = abs(heading_error), 0.0
        if self.stalled > timeout:
            self.goal.end(Ending.MISSED)

    def settle(self, pose: Pose, dt: float) -> None:
        """After the route, with the command at zero: finish once the robot stands."""
        rest = self._rest_pose
        self._settling += dt
        self._still += dt
        if (
            rest is None
            or distance_between(rest, pose) > _STILL_DISTANCE
            or abs(wrap(pose.yaw - rest.yaw)) > _STILL_TURN
        ):
            self._rest_pose, self._still = pose, 0.0
        if self._still >= _STILL_TIME or self._settling >= _MAX_SETTLING_TIME:
            self.finished = True


def standstill(parameters: Parameters) -> float:
    """How long a mission waits before it moves."""
    return GYRO_STANDSTILL if parameters.use_gyro else 0.0
