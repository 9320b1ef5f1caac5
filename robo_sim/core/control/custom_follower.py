"""Adapts a user's controller function to the follower's interface."""

import contextlib
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robo_sim.core.control.progress import RouteProgress, startup_delay
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import (
    Floats,
    Pose,
    Twist,
    Waypoint,
    closest_approach,
    distance_between,
    wrapped_pose,
)
from robo_sim.core.parameter_rules import abbreviate, require_sequence
from robo_sim.core.parameters import Parameters, has_lidar
from robo_sim.core.planar import wrap_angle

Controller = Callable[..., tuple[float, float]]  # pose, goal, dt, and maybe scan


class CustomFollower:
    """Tracks progress along a route, and calls `controller(pose, goal, dt)` for each command."""

    def __init__(
        self, waypoints: Sequence[Waypoint], parameters: Parameters, controller: Controller
    ) -> None:
        self.stuck_timeout = parameters.stuck_timeout
        # Whether to go on calling the controller after the odometry has reached the last waypoint.
        self.must_continue: Callable[[], bool] = lambda: False
        self.progress = RouteProgress(waypoints)
        self.heading_error = 0.0
        self._parameters, self._controller = parameters, controller
        # The latest scan. Until the first arrives, no beam is valid.
        self.scan: Floats = np.full(parameters.scan_beams, math.nan)
        self._arguments = _scan_arguments(controller, parameters)
        self.wants_scans = "scan" in self._arguments
        self._hold_time = startup_delay(parameters)
        self._previous_pose = Pose(*parameters.initial_pose)

    def update(self, pose: Pose, dt: float) -> Twist:
        """Advance along the route, and return the controller's command; zero when not driving."""
        previous, self._previous_pose = self._previous_pose, pose
        if self._hold_time > 0.0 or dt <= 0.0:
            self._hold_time -= dt
            return Twist()
        progress, parameters = self.progress, self._parameters
        while progress.driving:
            goal = progress.waypoints[progress.reached]
            near = closest_approach(previous, pose, goal) <= parameters.goal_tolerance
            if not (near or progress.dwell_time):
                bearing = math.atan2(goal.y - pose.y, goal.x - pose.x)
                self.heading_error = wrap_angle(bearing - pose.yaw)
                distance = distance_between(pose, goal)
                progress.check_stall(distance, self.heading_error, dt, self.stuck_timeout)
                return self._call_controller(pose, goal, dt)
            self.heading_error = 0.0 if goal.yaw is None else wrap_angle(goal.yaw - pose.yaw)
            if not progress.dwell_time and abs(self.heading_error) > parameters.yaw_tolerance:
                # The remaining turn stands in for the distance, offset to be below any real one.
                remaining = abs(self.heading_error) - math.pi
                progress.check_stall(remaining, math.inf, dt, self.stuck_timeout)
                return self._call_controller(pose, goal, dt)
            if progress.dwell(dt):
                return Twist()
            progress.arrive()
        if self.must_continue():
            return self._call_controller(pose, progress.waypoints[-1], dt)
        progress.settle(pose, dt)
        return Twist()

    def _call_controller(self, pose: Pose, goal: Waypoint, dt: float) -> Twist:
        """Call the controller, with a scan if it takes one. Raise InputError for a bad result."""
        args: list[Any] = [wrapped_pose(pose), goal, dt]
        kwargs = {}
        if self.wants_scans:
            scan = self.scan.copy()  # the controller may modify it, and it may be passed again
            if self._arguments.index("scan") < len(args):
                args.insert(self._arguments.index("scan"), scan)
            else:
                kwargs["scan"] = scan
        result = self._controller(*args, **kwargs)
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            speed, turn_rate = require_sequence(result)
            if math.isfinite(speed) and math.isfinite(turn_rate):  # unlike float, it refuses text
                return Twist(float(speed), float(turn_rate))
        raise InputError(
            f"the controller returned {abbreviate(result)}, but must return two finite numbers: "
            "speed and turn rate"
        )


def _scan_arguments(controller: Controller, parameters: Parameters) -> list[str]:
    """Return the controller's argument names if it is to get a scan, or else an empty list."""
    try:
        arguments = inspect.signature(controller).parameters
    except (TypeError, ValueError):  # compiled functions may have no signature
        return []
    if "scan" not in arguments or len(arguments) <= 3:  # one of three is pose, goal or dt
        return []
    if has_lidar(parameters) and parameters.scan_rate:
        return list(arguments)
    if arguments["scan"].default is inspect.Parameter.empty:
        raise InputError(
            "the controller takes a scan, but there is none: that needs a map or a scenario, and a "
            "scan_rate above 0"
        )
    return []
