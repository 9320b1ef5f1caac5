"""Lets a user's own function steer a mission."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robo_sim.core.control.progress import Progress, standstill
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import (
    Floats,
    Pose,
    Twist,
    Waypoint,
    closest_approach,
    distance_between,
    wrap,
    wrapped_pose,
)
from robo_sim.core.parameter_rules import in_order, shown
from robo_sim.core.parameters import Parameters
from robo_sim.physics.lidar import has_lidar

Controller = Callable[..., tuple[float, float]]  # pose, goal, dt, and maybe scan


class CustomFollower:
    """Keeps the books on the route, and asks `controller(pose, goal, dt)` for each command."""

    def __init__(
        self, waypoints: Sequence[Waypoint], parameters: Parameters, controller: Controller
    ) -> None:
        self.progress = Progress(waypoints)
        self.heading_error = 0.0
        self._parameters = parameters
        self._controller = controller
        # The latest, for a controller that asks for it; until one comes, no beam is valid.
        self.scan: Floats = np.full(parameters.scan_beams, math.nan)
        self._arguments = _arguments_of(controller, parameters)
        self.wants_scans = "scan" in self._arguments
        self._waiting = standstill(parameters)
        self._previous = Pose(*parameters.initial_pose)

    def update(self, pose: Pose, dt: float) -> Twist:
        """One control pass. The controller is never called with a dt of zero."""
        previous, self._previous = self._previous, pose
        if self._waiting > 0.0 or dt <= 0.0:
            self._waiting -= dt
            return Twist()
        progress = self.progress
        while progress.driving:
            goal = progress.waypoints[progress.reached]
            near = closest_approach(previous, pose, goal) <= self._parameters.goal_tolerance
            if not (near or progress.waited):
                bearing = math.atan2(goal.y - pose.y, goal.x - pose.x)
                self.heading_error = wrap(bearing - pose.yaw)
                progress.watch(
                    distance_between(pose, goal),
                    self.heading_error,
                    dt,
                    self._parameters.stuck_timeout,
                )
                return self._ask(pose, goal, dt)
            self.heading_error = 0.0 if goal.yaw is None else wrap(goal.yaw - pose.yaw)
            if not progress.waited and abs(self.heading_error) > self._parameters.yaw_tolerance:
                # The turn that is left stands in for the distance, below any seen on the way.
                left = abs(self.heading_error) - math.pi
                progress.watch(left, math.inf, dt, self._parameters.stuck_timeout)
                return self._ask(pose, goal, dt)
            if progress.waits(dt):
                return Twist()
            progress.arrive()
        progress.settle(pose, dt)
        return Twist()

    def _ask(self, pose: Pose, goal: Waypoint, dt: float) -> Twist:
        given: list[Any] = [wrapped_pose(pose), goal, dt]
        named = {}
        if self.wants_scans:
            scan = self.scan.copy()  # it may come again
            if self._arguments.index("scan") < len(given):
                given.insert(self._arguments.index("scan"), scan)
            else:
                named["scan"] = scan
        answer = self._controller(*given, **named)
        try:
            speed, turn_rate = map(_number, in_order(answer))
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"the controller returned {shown(answer)}, but must return two finite numbers: "
                "speed and turn rate"
            ) from None
        return Twist(speed, turn_rate)


def _arguments_of(controller: Controller, parameters: Parameters) -> list[str]:
    """Their names; none if there is no scan to give it."""
    try:
        arguments = inspect.signature(controller).parameters
    except (TypeError, ValueError):  # compiled functions may not tell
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


def _number(value: Any) -> float:
    if not math.isfinite(value):  # which raises TypeError for text, unlike float
        raise ValueError
    return float(value)
