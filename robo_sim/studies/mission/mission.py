"""A whole mission without ROS: physics steps, reading, odometry, controller, command."""

import itertools
import logging
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from robo_sim.core.control.custom_follower import Controller, CustomFollower
from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Stop, Waypoint, distance_between, wait_at
from robo_sim.core.parameter_rules import in_order, shown
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.routes.route import check_size, read_route, route_of
from robo_sim.studies.mission.headless import MAX_STEPS, HeadlessRobot
from robo_sim.studies.mission.result import MissionResult, Recording


def run_mission(
    route: str | Path | Iterable[Sequence[float | None]] | None = None,
    parameters: Parameters | None = None,
    controller: Controller | None = None,
) -> MissionResult:
    """Drive a route as fast as the computer can.

    `route` is a file, a shipped name or (x, y) and (x, y, yaw) items; without it, the parameters'
    route is driven. `controller(pose, goal, dt)` returns speed and turn rate, and replaces the
    built-in one.
    """
    parameters = parameters or Parameters()
    if route is None or isinstance(route, str | Path):
        read = (
            route_of(parameters)
            if route is None
            else read_route(str(route), parameters.route_columns)
        )
        for note in read.notes:
            logging.getLogger("robo_sim").warning(note)
        lap = read.waypoints
    else:
        lap = [_waypoint(item) for item in route]
    check_size(lap, parameters.laps)
    waypoints = lap * parameters.laps
    check_length(waypoints, parameters)

    follower = follower_for(waypoints, parameters, controller)
    recording = Recording(follower, parameters)
    robot = HeadlessRobot(parameters)
    follow(robot, follower, recording)
    return recording.result(robot.simulator.body.collisions)


def follower_for(
    waypoints: Sequence[Waypoint], parameters: Parameters, controller: Controller | None
) -> RouteFollower | CustomFollower:
    """The built-in controller, or the user's."""
    if controller is None:
        return RouteFollower(waypoints, parameters)
    return CustomFollower(waypoints, parameters, controller)


def follow(
    robot: HeadlessRobot,
    follower: RouteFollower | CustomFollower,
    recording: Recording | None = None,
    max_steps: int = MAX_STEPS,
) -> None:
    """The control cycle, until the route has ended and the robot stands."""
    simulator, odometry = robot.simulator, robot.odometry
    dt = 0.0
    while simulator.steps <= max_steps:
        belief = odometry.pose
        command = follower.update(belief, dt)
        if recording:
            recording.add(robot.reading, simulator.body.pose, belief, command)
        if follower.progress.finished:
            return
        simulator.command(command.speed, command.turn_rate)
        dt = robot.next_period()
    raise InputError(f"the mission runs past the limit of {max_steps:,} physics steps")


def check_length(
    waypoints: Sequence[Waypoint], parameters: Parameters, max_steps: int = MAX_STEPS
) -> None:
    """Refuse at once a route that can't be driven within the limit."""
    points = [Waypoint(*parameters.initial_pose), *waypoints]
    length = sum(itertools.starmap(distance_between, itertools.pairwise(points)))
    speed = parameters.max_linear_speed
    waiting = sum(map(wait_at, waypoints))
    if (length / speed + waiting) * parameters.physics_rate > max_steps:
        raise InputError(
            f"the route is {length:,.0f} m long from initial_pose, which at {speed:g} m/s and "
            f"with {waiting:,.0f} s of waiting is past the limit of {max_steps:,} physics steps"
        )


def _waypoint(item: Sequence[float | None]) -> Waypoint:
    try:
        x, y, yaw = item if len(in_order(item)) == 3 else (*item, None)
        point = Waypoint(float(x), float(y), None if yaw is None else float(yaw))  # type: ignore[arg-type]
        if math.hypot(point.x, point.y, point.yaw or 0.0) <= 2.0 * MAX_COORDINATE:
            return item._replace(**point._asdict()) if isinstance(item, Stop) else point
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"a waypoint is {shown(item)}, but must be (x, y) or (x, y, yaw), all finite")
