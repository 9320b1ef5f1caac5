"""What the observers of a run saw. The judge, the results and all exporters read only this."""

import copy
import enum
import itertools
import math
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from robo_sim.core.control.progress import ActiveRoute, RouteProgress
from robo_sim.core.geometry import Floats, OdometryEstimate, Pose, Twist
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import norm
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.readings import Clearance, Collision
from robo_sim.physics.sensor_data import LidarScan, SensorData
from robo_sim.physics.shapes import PosedShape
from robo_sim.simulation.events import LoggedEvent
from robo_sim.simulation.onboard import Follower, Onboard
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.tracking import TrackingError

# One sample for each control pass. Yaws are not wrapped, and a failed sensor reads NaN.
SAMPLE_FIELDS = (
    "time_s", "left_ticks", "right_ticks", "gyro_radps",
    "true_x_m", "true_y_m", "true_yaw_rad", "odom_x_m", "odom_y_m", "odom_yaw_rad",
    "cmd_speed_mps", "cmd_turn_rate_radps", "heading_error_rad", "waypoints_reached",
)  # fmt: skip
FRAME_PERIOD = 0.1  # s
MAX_FRAME_BYTES = 200_000_000  # for all frames together; a longer run keeps fewer of them

_SAMPLE = struct.Struct("d" * len(SAMPLE_FIELDS))
_SIZE_STRIDE = 8  # one frame in so many is measured


class RobotState:
    """One robot at one moment. Yaws are not wrapped. Poses are made on demand, which is faster."""

    def __init__(self, parameters: Parameters, sensor_data: SensorData) -> None:
        self.parameters = parameters  # with the changes that events have made
        self.sensor_data = sensor_data  # at the latest reading
        self.scan: LidarScan | None = None  # the latest, which may be older than that reading
        self.estimate: OdometryEstimate | None = None
        self.active_route: ActiveRoute | None = None
        self.faults: tuple[str, ...] = ()
        self.collisions = self.teleports = 0
        self.twist: Twist | None = None  # the true one, which only a bag needs
        self.gap = math.inf  # to the nearest thing, which only the exporters measure
        self._speed = self._turn_rate = math.nan

    def set_motion(self, truth: Pose, belief: Pose, command: Twist | None = None) -> "RobotState":
        """Set the poses and any command, and return the state."""
        self._truth = (truth.x, truth.y, truth.yaw)
        self._belief = (belief.x, belief.y, belief.yaw)
        self._speed, self._turn_rate = command or (math.nan, math.nan)
        return self

    @property
    def truth(self) -> Pose:
        return Pose(self._truth[0], self._truth[1], self._truth[2])

    @property
    def belief(self) -> Pose:
        return Pose(self._belief[0], self._belief[1], self._belief[2])

    @property
    def command(self) -> Twist | None:
        """The latest, which a log doesn't have."""
        return None if math.isnan(self._speed) else Twist(self._speed, self._turn_rate)

    def replace(self, **changes: Any) -> "RobotState":
        """Return a copy with these attributes changed."""
        state = copy.copy(self)
        for name, value in changes.items():
            setattr(state, name, value)
        return state


def state_of(onboard: Onboard, is_detailed: bool = True) -> RobotState:
    """Copy a robot's present state. The estimate and the route are details."""
    robot, odom, external = onboard.robot, onboard.odometry.estimator, onboard.external_odometry
    state, body = RobotState(robot.parameters, onboard.sensor_data()), robot.body
    state._truth, state._belief = (body.x, body.y, body.yaw), (odom.x, odom.y, odom.yaw)
    if external is not None:
        state.set_motion(body.pose, external.pose)
    state._speed, state._turn_rate, state.scan = onboard.speed, onboard.turn_rate, onboard.scan
    state.collisions, state.teleports = len(body.bumper.collisions), robot.teleports
    state.faults = tuple(robot.failed) if robot.failed else ()
    if is_detailed:
        follower = onboard.follower
        state.active_route = follower.progress.active_route if follower else onboard.active_route
        if external is not None or onboard.has_covariance:
            state.estimate = (external or onboard.odometry).estimate()
    return state


class Snapshot:
    """One moment of a simulation. `static` and `specs` are shared until an obstacle changes."""

    def __init__(
        self,
        time: float,
        robots: Mapping[str, RobotState],
        static: Mapping[str, PosedShape],
        moving: Mapping[str, PosedShape],
        specs: Mapping[str, ObstacleSpec],
        event_log: tuple[LoggedEvent, ...] = (),
    ) -> None:
        self.time, self.robots, self.event_log = time, robots, event_log
        self.static, self.moving, self.specs = static, moving, specs

    def with_robots(self, robots: Mapping[str, RobotState]) -> "Snapshot":
        """Return a copy in which these robots have other states."""
        robots = {**self.robots, **robots}
        return Snapshot(self.time, robots, self.static, self.moving, self.specs, self.event_log)


class Record(enum.Flag):
    """What a simulation records. Any of these includes the event log and each robot's summary."""

    NOTHING = 0
    CLEARANCE = enum.auto()  # each robot's least, which takes time to measure
    SAMPLES = enum.auto()  # a row of numbers for each robot and control pass
    FRAMES = enum.auto()  # a snapshot each FRAME_PERIOD, and at each event and collision
    NUMBERS = CLEARANCE | SAMPLES  # all that a mission's table, log and JSON need
    MISSION = NUMBERS | FRAMES


class RobotRecord:
    """One robot's summary so far, and its samples."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.x, self.y, self.yaw = parameters.initial_pose  # the true pose
        self.collisions: list[Collision] = []
        self.min_gap = self._clearance = math.inf  # to anything; and as `expect` counts it
        self._clearance_time, self._clearance_other = 0.0, ""
        self._max_odometry_error = parameters.max_odometry_error
        self.odometry_error, self.lost_at = 0.0, math.inf  # the largest; when it passed its limit
        self.trackings: defaultdict[str, TrackingError] = defaultdict(TrackingError)  # by topic
        self.progress = RouteProgress([])
        self.first_missed: int | None = None  # once the route has ended: that waypoint, or 0
        self._rows = bytearray()

    @property
    def true_pose(self) -> Pose:
        return Pose(self.x, self.y, self.yaw)

    @property
    def clearance(self) -> Clearance:
        return Clearance(self._clearance, self._clearance_time, self._clearance_other)

    @property
    def samples(self) -> Floats:
        """A row of SAMPLE_FIELDS for each control pass, with the simulation's time."""
        return np.frombuffer(self._rows).reshape(-1, len(SAMPLE_FIELDS))

    @property
    def true_path(self) -> Floats:
        """The true x, y and yaw at each control pass."""
        return self.samples[:, 4:7]

    @property
    def odom_path(self) -> Floats:
        """The believed x, y and yaw at each control pass."""
        return self.samples[:, 7:10]

    def update_summary(self, time: float, onboard: Onboard) -> None:
        """Note the present pose, and any new collision, clearance or odometry error."""
        body, bumper = onboard.robot.body, onboard.robot.body.bumper
        self.x, self.y, self.yaw, self.min_gap = body.x, body.y, body.yaw, bumper.min_gap
        self._clearance, self._clearance_time = bumper.min_clearance, bumper.min_clearance_time
        self._clearance_other = bumper.min_clearance_other
        if len(self.collisions) < len(bumper.collisions):
            self.collisions += bumper.collisions[len(self.collisions) :]
        if onboard.external_odometry is None:  # which lags, so its listener measures the error
            odom = onboard.odometry.estimator
            self.set_odometry_error(time, norm(odom.x - body.x, odom.y - body.y))

    def set_odometry_error(self, time: float, error: float) -> None:
        """Keep the largest error, and note the first time that it is past max_odometry_error."""
        self.odometry_error = max(self.odometry_error, error)
        if 0.0 < self._max_odometry_error < error:
            self.lost_at = min(self.lost_at, time)

    def add_sample(self, time: float, state: RobotState, follower: Follower | None) -> None:
        """Append the row of one control pass."""
        data, truth, belief, heading_error = state.sensor_data, state._truth, state._belief, 0.0
        if follower:
            self.progress, heading_error = follower.progress, follower.heading_error
        row = _SAMPLE.pack(
            time, data.left, data.right, data.rate,
            truth[0], truth[1], truth[2], belief[0], belief[1], belief[2],
            state._speed, state._turn_rate, heading_error, self.progress.reached,
        )  # fmt: skip
        try:
            self._rows += row
        except BufferError:  # someone still holds `samples`
            self._rows = self._rows + row

    def estimates(self, times: Iterable[float]) -> Iterator[OdometryEstimate]:
        """Compute the odometry's covariance at these rising times, from the recorded readings.

        That would slow a run down, and only figures and replays need it.
        """
        odometry, rows = Odometry(self.parameters), self.samples[::-1, :4].tolist()
        latest, had_all_sensors = -math.inf, True
        for time in times:
            while latest < time and rows:
                latest, left, right, gyro_rate = rows.pop()
                # A rate counts only if the gyro covered the whole time since the last reading.
                rate = gyro_rate if had_all_sensors else math.nan
                if not math.isnan(left):
                    odometry.update_counts(round(latest * 1e9), left, right, rate)
                had_all_sensors = not math.isnan(left + gyro_rate)
            yield odometry.estimate()


class Recording:
    """A run since its start or its last reset."""

    def __init__(self, scenario: Scenario, record: Record = Record.FRAMES) -> None:
        self.scenario, self.time = scenario, 0.0
        self.robots = {name: RobotRecord(robot) for name, robot in scenario.robots.items()}
        self.event_log: list[LoggedEvent] = []
        # The time and the text of each change that a client or the page made to what is judged.
        self.interventions = [(0.0, text) for text in scenario.interventions]
        self.frames: list[Snapshot] = []
        self.frame_period = FRAME_PERIOD
        self._keeps_samples, self._keeps_frames = Record.SAMPLES in record, Record.FRAMES in record
        self._next_frame_time, self._incidents, self._frame_bytes = 0.0, 0, 0

    @property
    def first(self) -> RobotRecord:
        """The record of the first robot."""
        return next(iter(self.robots.values()))

    def add(self, time: float, onboards: dict[str, Onboard]) -> bool:
        """Record a reading in the summaries and any samples. Return whether a frame is due."""
        self.time, incidents = time, len(self.event_log)
        for name, record in self.robots.items():
            onboard = onboards[name]
            record.update_summary(time, onboard)
            incidents += len(record.collisions)
            if self._keeps_samples:
                record.add_sample(time, state_of(onboard, False), onboard.follower)
        is_due = time >= self._next_frame_time or incidents > self._incidents
        self._incidents = incidents
        return self._keeps_frames and is_due

    def add_frame(self, frame: Snapshot) -> None:
        """Append a frame. Past MAX_FRAME_BYTES, only the first of each longer period stays."""
        self.frames.append(frame)
        if len(self.frames) % _SIZE_STRIDE == 0:
            self._frame_bytes += _SIZE_STRIDE * _estimate_frame_bytes(self.frames[-2], frame)
        if self._frame_bytes > MAX_FRAME_BYTES:
            self._thin_frames()
            while self._frame_bytes > 0.75 * MAX_FRAME_BYTES and len(self.frames) > 2:
                self.frame_period *= 2.0
                self._thin_frames()
        index = math.floor(frame.time / self.frame_period + 1e-6)
        self._next_frame_time = (index + 1 - 1e-6) * self.frame_period

    def estimates(self, robot: str) -> Iterator[OdometryEstimate]:
        """Compute the odometry's covariance at each frame, from the samples or else the frames."""
        record = self.robots[robot]
        if len(record.samples):
            yield from record.estimates(frame.time for frame in self.frames)
            return
        odometry = Odometry(record.parameters)
        for frame in self.frames:
            reading = frame.robots[robot].sensor_data.reading
            if reading:
                odometry.update(reading)
            yield odometry.estimate()

    def _thin_frames(self) -> None:
        """Keep the first frame of each frame period, and the latest."""
        first = {frame_index(f.time, self.frame_period): f for f in reversed(self.frames[:-1])}
        self.frames = [*reversed(first.values()), self.frames[-1]]
        self._frame_bytes = sum(
            [_estimate_frame_bytes(a, b) for a, b in itertools.pairwise(self.frames)]
        )


def frame_index(time: float, period: float = FRAME_PERIOD) -> int:
    """Return the number of the frame in which this time falls."""
    return int(time / period + 1e-6)


def _estimate_frame_bytes(previous: Snapshot, frame: Snapshot) -> int:
    size = 250 * (len(frame.moving) + (frame.specs is not previous.specs) * len(frame.specs))
    for state in frame.robots.values():
        size += 1000 + (0 if state.scan is None else state.scan.ranges.nbytes)
    return size
