"""The waypoint controller: pose in, twist out.

It aims at a point a little ahead on the route, which pulls the robot back to the line, and a PID
works off the heading error to that point. Speed comes from the plan.
"""

import math
from collections.abc import Sequence

from robo_sim.core.control.pid import HeadingPid, heading_error
from robo_sim.core.control.progress import Ending, Progress, standstill
from robo_sim.core.control.speed_profile import Plan, braking_speed
from robo_sim.core.geometry import Pose, Twist, Waypoint, clamp, closest_approach, distance_between
from robo_sim.core.parameters import Parameters

MIN_LOOKAHEAD = 0.06  # m
ALIGNED = 0.1  # rad; a turn on the spot ends below this heading error
ASTRAY = 1.0  # rad; and one begins above this
STEADY = 0.3  # rad/s; a yaw swept past faster than this is not yet reached
JUMP = 0.1  # m beyond what driving explains: the pose was set, so plan again
MAX_DT = 1.0  # s; a longer pause says nothing about the robot
STALLED = 1.0  # s without progress; real wheels don't turn at a creep
MAX_RETRIES = 3


class RouteFollower:
    """Drives through waypoints. The caller passes the measured time since its last call."""

    def __init__(self, waypoints: Sequence[Waypoint], parameters: Parameters) -> None:
        self._parameters = parameters
        self._start(waypoints)

    def restart(self, waypoints: Sequence[Waypoint]) -> None:
        """Forget everything but the parameters, as for a robot that was put back at its start."""
        self.progress.goal.end(Ending.REPLACED)
        self._start(waypoints)

    def _start(self, waypoints: Sequence[Waypoint]) -> None:
        parameters = self._parameters
        self.command = Twist()
        self.heading_error = 0.0
        self._pid = HeadingPid(parameters.kp, parameters.ki, parameters.kd)
        self._waiting = standstill(parameters)
        self._previous: Pose | None = None
        self._turning = False  # on the spot
        self.progress = Progress(waypoints)
        self._plan: Plan | None = None

    def replace(self, waypoints: Sequence[Waypoint]) -> None:
        """Drop the route and drive these waypoints from wherever the robot is."""
        self.progress.goal.end(Ending.REPLACED if waypoints else Ending.CANCELLED)
        self.progress, self._plan = Progress(waypoints), None

    def append(self, waypoint: Waypoint) -> None:
        """Add a waypoint at the end of the route."""
        if not self.progress.driving:
            self._plan = None
        self.progress.append(waypoint)
        self._revise_plan()

    def retune(self, parameters: Parameters) -> None:
        """Take new gains and limits while driving."""
        self._parameters = parameters
        self._pid.kp, self._pid.ki, self._pid.kd = parameters.kp, parameters.ki, parameters.kd
        self._revise_plan()

    def halt(self, seconds: float = 0.0) -> None:
        """The robot was stopped from outside: start from rest, after standing for this long."""
        self._waiting = max(self._waiting, seconds)
        self.command = Twist()
        self._pid.reset()
        self.progress.start_afresh()

    def update(self, pose: Pose, dt: float) -> Twist:
        """One control pass."""
        dt = clamp(dt, 0.0, MAX_DT)
        previous, self._previous = self._previous or pose, pose
        if self._waiting > 0.0:
            self._waiting -= dt
            return self.command

        parameters, progress = self._parameters, self.progress
        speed = turn_rate = 0.0
        if progress.driving:
            explained = JUMP + 2.0 * parameters.max_linear_speed * dt
            if self._plan is None or distance_between(previous, pose) > explained:
                self._plan, previous = self._plan_from(pose), pose
                self._begin_leg(self._plan, from_rest=True)
                self._pid.reset()
                progress.start_afresh()
            while progress.driving and self._has_arrived(self._plan, previous, pose):
                if progress.waits(dt):
                    break
                progress.arrive()
                if progress.driving:
                    self._begin_leg(self._plan, from_rest=self._must_stop)
            if progress.driving and not progress.waited:
                speed, turn_rate = self._steer(self._plan, pose, dt)
        elif self.command == (0.0, 0.0):
            self.heading_error = 0.0
            progress.settle(pose, dt)

        last_speed, last_turn_rate = self.command.speed, self.command.turn_rate
        faster = parameters.max_linear_acceleration * dt
        sharper = parameters.max_angular_acceleration * dt
        self.command = Twist(
            clamp(speed, last_speed - faster, last_speed + faster),
            clamp(turn_rate, last_turn_rate - sharper, last_turn_rate + sharper),
        )
        return self.command

    def _plan_from(self, start: Pose | Waypoint) -> Plan:
        self._plan_offset = self.progress.reached - 1
        return Plan(start, self.progress.waypoints[self.progress.reached :], self._parameters)

    def _revise_plan(self) -> None:
        """Plan again, keeping to the line that the robot is on."""
        if self._plan and self.progress.driving:
            start = Waypoint(self._plan.x[self._point - 1], self._plan.y[self._point - 1])
            self._plan = self._plan_from(start)
            self._begin_leg(self._plan, from_rest=self._turning)

    def _begin_leg(self, plan: Plan, *, from_rest: bool) -> None:
        self._point = self.progress.reached - self._plan_offset
        self._target = self.progress.waypoints[self.progress.reached]
        self._set_line(plan.arriving[self._point])
        self._must_stop = plan.stops[self._point]
        self._turning = from_rest or self._turning
        self._in_position = False
        self._retries = 0

    def _set_line(self, direction: float) -> None:
        self._cos, self._sin = math.cos(direction), math.sin(direction)

    def _remaining(self, pose: Pose) -> float:
        """The way left to the goal along the line; negative once past it."""
        return (self._target.x - pose.x) * self._cos + (self._target.y - pose.y) * self._sin

    def _has_arrived(self, plan: Plan, previous: Pose, pose: Pose) -> bool:
        goal, tolerance = self._target, self._parameters.goal_tolerance
        if self.progress.waited:
            return True
        # The whole move counts, so a fast robot can't jump over a small goal between passes.
        if not self._in_position and closest_approach(previous, pose, goal) <= tolerance:
            # Creep well into a corner, or the next leg would start a tolerance off its line.
            self._in_position = (
                not self._must_stop
                or plan.run_up[self._point] <= tolerance
                or self._remaining(pose) <= 0.25 * tolerance
                or self.progress.stalled > min(STALLED, 0.5 * self._parameters.stuck_timeout)
            )
        if self._in_position and self._must_stop and goal.yaw is not None:
            facing = abs(heading_error(goal.yaw, pose.yaw)) <= self._parameters.yaw_tolerance
            return facing and abs(self._pid.heading_rate) < STEADY
        return self._in_position

    def _steer(self, plan: Plan, pose: Pose, dt: float) -> tuple[float, float]:
        parameters = self._parameters
        distance = distance_between(pose, self._target)
        if self._in_position and self._target.yaw is not None:
            error = heading_error(self._target.yaw, pose.yaw)
            if not self._turning:
                self.progress.start_afresh()
            self._turning = True
        else:
            error = heading_error(self._bearing(plan, pose, distance), pose.yaw)
            if self._turning and abs(error) < ALIGNED:
                self._turning = False
                self._pid.integral = 0.0  # what the turn wound up is no use on the line
            elif abs(error) > ASTRAY:
                self._turning = True
        self.heading_error = error
        self.progress.watch(distance, error, dt, parameters.stuck_timeout)

        limit = parameters.max_angular_speed
        if self._turning:
            stoppable = math.sqrt(1.5 * parameters.max_angular_acceleration * abs(error))
            return 0.0, self._pid.update(error, pose.yaw, dt, min(limit, stoppable))
        final_speed = 0.0 if self._must_stop else plan.speeds[self._point]
        speed = braking_speed(final_speed, distance, parameters) * (1.0 - (error / ASTRAY) ** 2)
        return speed, self._pid.update(error, pose.yaw, dt, limit)

    def _bearing(self, plan: Plan, pose: Pose, distance: float) -> float:
        """The direction of the point to aim at."""
        parameters, goal = self._parameters, self._target
        to_x, to_y = goal.x - pose.x, goal.y - pose.y
        remaining = self._remaining(pose)
        if remaining < 0.0:
            self._turn_back(math.atan2(to_y, to_x))
            remaining = distance

        lookahead = max(MIN_LOOKAHEAD, parameters.lookahead_time * self.command.speed)
        if distance >= lookahead:
            past_goal = min(lookahead - remaining, 0.0)
        else:
            # Look past the goal only as far as still passes it within the tolerance.
            off_line = (to_y * self._cos - to_x * self._sin) / parameters.goal_tolerance
            past_goal = (lookahead - distance) * max(1.0 - off_line * off_line, 0.0)
        if past_goal > 0.0 and not self._must_stop:
            aim_x, aim_y = plan.beyond(self._point, past_goal)
            return math.atan2(aim_y - pose.y, aim_x - pose.x)
        return math.atan2(to_y + past_goal * self._sin, to_x + past_goal * self._cos)

    def _turn_back(self, direction: float) -> None:
        """The goal was passed too wide: go straight to it, which can't end in an orbit."""
        self._set_line(direction)
        self._must_stop = self._turning = True
        self._retries += 1
        if self._retries <= MAX_RETRIES:
            self.progress.start_afresh()
