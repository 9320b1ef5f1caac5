"""The waypoint controller: pose in, twist out.

It aims at a lookahead point on the route, which pulls the robot back to the line, and a PID
corrects the heading error to that point. The forward speed comes from a speed profile.
"""

import math
from collections.abc import Sequence

from robo_sim.core.control.pid import HeadingPid, heading_error
from robo_sim.core.control.progress import GoalOutcome, RouteProgress, startup_delay
from robo_sim.core.control.speed_profile import Leg, SpeedProfile, braking_speed
from robo_sim.core.geometry import Pose, Twist, Waypoint, closest_approach, distance_between
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import clamp

START_ROTATING, STOP_ROTATING = 1.0, 0.1  # rad of heading error, for turning on the spot
SETTLED_TURN_RATE = 0.3  # rad/s; a goal yaw that is swept past faster is not yet reached
POSE_JUMP = 0.1  # m beyond what driving explains: the pose was reset, so plan again
MAX_DT = 1.0  # s; a longer pause says nothing about the robot
STALL_TIME = 1.0  # s without progress; real wheels don't turn at a creep
MAX_RETRIES = 3  # of a waypoint that was overshot


class RouteFollower:
    """Drives a robot through waypoints. Call `update` once in each control period."""

    def __init__(self, waypoints: Sequence[Waypoint], parameters: Parameters) -> None:
        self._parameters = parameters
        self._start(waypoints)

    def _start(self, waypoints: Sequence[Waypoint]) -> None:
        """Begin a route from rest, with no state left from an earlier one."""
        self.progress, self.command, self.heading_error = RouteProgress(waypoints), Twist(), 0.0
        self._pid = HeadingPid(self._parameters.kp, self._parameters.ki, self._parameters.kd)
        self._hold_time = startup_delay(self._parameters)  # s for which to stand still
        self._previous_pose: Pose | None = None
        self._leg: Leg | None = None
        self._rotating = False  # on the spot

    def update(self, pose: Pose, dt: float) -> Twist:
        """Advance along the route by `dt` seconds, and return the acceleration-limited command."""
        dt = clamp(dt, 0.0, MAX_DT)
        previous, self._previous_pose = self._previous_pose or pose, pose
        if self._hold_time > 0.0:
            self._hold_time -= dt
            return self.command

        speed = turn_rate = 0.0
        if self.progress.driving:
            if leg := self._advance(previous, pose, dt):
                speed, turn_rate = self._steer(leg, pose, dt)
        elif self.command == (0.0, 0.0):
            self.heading_error = 0.0
            self.progress.settle(pose, dt)

        last_speed, last_turn_rate = self.command
        linear_step = self._parameters.max_linear_acceleration * dt
        angular_step = self._parameters.max_angular_acceleration * dt
        self.command = Twist(
            clamp(speed, last_speed - linear_step, last_speed + linear_step),
            clamp(turn_rate, last_turn_rate - angular_step, last_turn_rate + angular_step),
        )
        return self.command

    def _advance(self, previous: Pose, pose: Pose, dt: float) -> Leg | None:
        """Pass the reached waypoints, and return the leg to drive, or None to stop.

        At the start and after a pose jump, it first replans and resets the PID and the stall timer.
        """
        progress, leg = self.progress, self._leg
        max_move = POSE_JUMP + 2.0 * self._parameters.max_linear_speed * dt
        if leg is None or distance_between(previous, pose) > max_move:
            leg, previous, self._rotating = self._plan(pose), pose, True
            self._pid.reset()
            progress.reset_stall_timer()
        while self._has_arrived(leg, previous, pose) and not progress.dwell(dt):
            progress.arrive()
            if not progress.driving:
                return None
            self._rotating = self._rotating or leg.must_stop
            leg = self._leg = Leg(leg.profile, leg.index + 1)
        return None if progress.dwell_time else leg

    def _has_arrived(self, leg: Leg, previous: Pose, pose: Pose) -> bool:
        """Latch `leg.in_position`; return whether the waypoint, and a stop's yaw, is reached."""
        goal, tolerance = leg.goal, self._parameters.goal_tolerance
        if self.progress.dwell_time:
            return True
        # The whole move counts, so a fast robot can't jump over a small goal between updates.
        if not leg.in_position and closest_approach(previous, pose, goal) <= tolerance:
            # Creep well into a corner, or the next leg would start a tolerance off its line.
            leg.in_position = (
                not leg.must_stop
                or leg.profile.run_up[leg.index] <= tolerance
                or leg.remaining(pose) <= 0.25 * tolerance
                or self.progress.stall_time > min(STALL_TIME, 0.5 * self._parameters.stuck_timeout)
            )
        if leg.in_position and leg.must_stop and goal.yaw is not None:
            facing = abs(heading_error(goal.yaw, pose.yaw)) <= self._parameters.yaw_tolerance
            return facing and abs(self._pid.heading_rate) < SETTLED_TURN_RATE
        return leg.in_position

    def _steer(self, leg: Leg, pose: Pose, dt: float) -> tuple[float, float]:
        """Run the PID and the stall check, and return speed and turn rate. Retry an overshoot."""
        parameters, distance = self._parameters, distance_between(pose, leg.goal)
        if leg.in_position and leg.goal.yaw is not None:
            error = heading_error(leg.goal.yaw, pose.yaw)
            if not self._rotating:
                self.progress.reset_stall_timer()
            self._rotating = True
        else:
            remaining = leg.remaining(pose)
            if remaining < 0.0:  # overshot: driving straight back can't end in an orbit
                leg.retry_from(pose)
                self._rotating, remaining = True, distance
                if leg.retries <= MAX_RETRIES:
                    self.progress.reset_stall_timer()
            bearing = leg.lookahead_bearing(pose, remaining, self.command.speed, parameters)
            error = heading_error(bearing, pose.yaw)
            if self._rotating and abs(error) < STOP_ROTATING:
                self._rotating = False
                self._pid.integral = 0.0  # what the turn wound up is of no use on the line
            elif abs(error) > START_ROTATING:
                self._rotating = True
        self.heading_error = error
        self.progress.check_stall(distance, error, dt, parameters.stuck_timeout)

        limit = parameters.max_angular_speed
        if self._rotating:
            stoppable = math.sqrt(1.5 * parameters.max_angular_acceleration * abs(error))
            return 0.0, self._pid.update(error, pose.yaw, dt, min(limit, stoppable))
        final_speed = 0.0 if leg.must_stop else leg.profile.speeds[leg.index]
        slowdown = 1.0 - (error / START_ROTATING) ** 2
        speed = braking_speed(final_speed, distance, parameters) * slowdown
        return speed, self._pid.update(error, pose.yaw, dt, limit)

    def replace(self, waypoints: Sequence[Waypoint]) -> None:
        """Drop the route, and drive these waypoints from wherever the robot is."""
        self.progress.goal.end(GoalOutcome.REPLACED if waypoints else GoalOutcome.CANCELLED)
        self.progress, self._leg = RouteProgress(waypoints), None

    def append(self, waypoint: Waypoint) -> None:
        """Add a waypoint at the end of the route."""
        if not self.progress.driving:
            self._leg = None
        self.progress.append(waypoint)
        self._replan()

    def reconfigure(self, parameters: Parameters) -> None:
        """Apply new gains and limits while driving."""
        self._parameters = parameters
        self._pid.kp, self._pid.ki, self._pid.kd = parameters.kp, parameters.ki, parameters.kd
        self._replan()

    def halt(self, seconds: float = 0.0) -> None:
        """Zero the command, reset the PID and the stall timer, and stay stopped for `seconds`."""
        self._hold_time, self.command = max(self._hold_time, seconds), Twist()
        self._pid.reset()
        self.progress.reset_stall_timer()

    def restart(self, waypoints: Sequence[Waypoint]) -> None:
        """Start a new mission, keeping only the parameters."""
        self.progress.goal.end(GoalOutcome.REPLACED)
        self._start(waypoints)

    def _plan(self, start: Pose | Waypoint) -> Leg:
        """Compute the speed profile of the remaining waypoints, and begin its first leg."""
        waypoints = self.progress.waypoints[self.progress.reached :]
        self._leg = Leg(SpeedProfile(start, waypoints, self._parameters), 1)
        return self._leg

    def _replan(self) -> None:
        """Update the speed profile, keeping to the line that the robot is on."""
        if self._leg and self.progress.driving:
            self._plan(self._leg.start)
