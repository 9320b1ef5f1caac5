"""A whole mission without ROS: physics steps, reading, odometry, controller, command."""

import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from robo_sim.core.control.custom_follower import Controller, CustomFollower
from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, Waypoint, distance_between
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.core.sim.sensors import Reading
from robo_sim.core.sim.simulator import Simulator, steps_per_reading
from robo_sim.files.routes.route import check_size, read_route, route_of
from robo_sim.studies.mission.result import MissionResult, Recording

MAX_STEPS = 20_000_000  # 27 hours at 200 Hz


class Rig:
    """A simulated robot with its odometry, read once in each control period."""

    def __init__(self, parameters: Parameters, believed: Parameters | None = None) -> None:
        self.simulator = Simulator(parameters)
        self.odometry = Odometry(believed or parameters, self._refuse)
        self.reading = self.simulator.read()
        self.odometry.update(self.reading)
        self._steps_per_period = steps_per_reading(parameters, "control_rate")
        self._periods = 0
        self.trace: list[tuple[Pose, Pose]] | None = None  # truth and belief, if it is a list

    def next_period(self) -> float:
        """Run to the next reading and give it to the odometry. Returns the time that passed."""
        self._periods += 1
        self.simulator.advance_to(int(self._periods * self._steps_per_period + 1e-6))
        before: Reading = self.reading
        self.reading = self.simulator.read()
        self.odometry.update(self.reading)
        if self.trace is not None:
            self.trace.append((self.simulator.drivetrain.pose, self.odometry.pose))
        return (self.reading.stamp - before.stamp) * 1e-9

    @staticmethod
    def _refuse(warning: str) -> None:
        raise InputError(f"the odometry can't follow this robot: {warning}")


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
    if route is None:
        lap = route_of(parameters).waypoints
    elif isinstance(route, str | Path):
        lap = read_route(str(route), parameters.route_columns).waypoints
    else:
        lap = [_waypoint(item) for item in route]
    check_size(lap, parameters.laps)
    waypoints = lap * parameters.laps
    check_length(waypoints, parameters)

    follower = (
        RouteFollower(waypoints, parameters)
        if controller is None
        else CustomFollower(waypoints, parameters, controller)
    )
    recording = Recording(follower, parameters)
    follow(Rig(parameters), follower, recording)
    return recording.result()


def follow(
    rig: Rig,
    follower: RouteFollower | CustomFollower,
    recording: Recording | None = None,
    max_steps: int = MAX_STEPS,
) -> None:
    """The control cycle, until the route has ended and the robot stands."""
    simulator, odometry = rig.simulator, rig.odometry
    dt = 0.0
    while simulator.steps <= max_steps:
        belief = odometry.pose
        command = follower.update(belief, dt)
        if recording:
            recording.add(rig.reading, simulator.drivetrain.pose, belief, command)
        if follower.progress.finished:
            return
        simulator.command(*command)
        dt = rig.next_period()
    raise InputError(f"the mission runs past the limit of {max_steps:,} physics steps")


def check_length(
    waypoints: Sequence[Waypoint], parameters: Parameters, max_steps: int = MAX_STEPS
) -> None:
    """Refuse at once a route that can't be driven within the limit."""
    points = [Waypoint(*parameters.initial_pose), *waypoints]
    length = sum(itertools.starmap(distance_between, itertools.pairwise(points)))
    speed = parameters.max_linear_speed
    if length / speed * parameters.physics_rate > max_steps:
        raise InputError(
            f"the route is {length:,.0f} m long from initial_pose, which at {speed:g} m/s is past "
            f"the limit of {max_steps:,} physics steps"
        )


def _waypoint(item: Sequence[float | None]) -> Waypoint:
    try:
        x, y, yaw = item if len(item) == 3 else (*item, None)
        point = Waypoint(float(x), float(y), None if yaw is None else float(yaw))  # type: ignore[arg-type]
        if math.hypot(point.x, point.y, point.yaw or 0.0) <= 2.0 * MAX_COORDINATE:
            return point
    except (TypeError, ValueError):
        pass
    raise InputError(f"a waypoint is {item!r}, but must be (x, y) or (x, y, yaw), all finite")
