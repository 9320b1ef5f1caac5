"""What the observers of a run saw. The judge, the results and all exporters read only this."""

import enum
import itertools
import math
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from robo_sim.core.control.progress import ActiveRoute, RouteProgress
from robo_sim.core.geometry import Floats, OdometryEstimate, Pose, Twist
from robo_sim.core.kinematics import EncoderReading
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.parameters import Parameters
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.readings import Clearance, Collision, LidarScan, SensorData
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
_NO_READING = EncoderReading(0, math.nan, math.nan)


@dataclass(slots=True)
class RobotState:
    """One robot at one moment. Yaws are not wrapped."""

    truth: Pose
    belief: Pose
    parameters: Parameters  # with the changes that events have made
    sensor_data: SensorData  # at the latest reading
    scan: LidarScan | None = None  # the latest, which may be older than that reading
    command: Twist | None = None  # the latest, which a log doesn't have
    estimate: OdometryEstimate | None = None
    active_route: ActiveRoute | None = None
    faults: tuple[str, ...] = ()
    collisions: int = 0
    teleports: int = 0
    twist: Twist | None = None  # the true one, which only a bag needs
    gap: float = math.inf  # to the nearest thing, which only the exporters measure

    @classmethod
    def of(cls, onboard: Onboard) -> "RobotState":
        """Copy a robot's present state."""
        robot, odometry = onboard.robot, onboard.external_odometry or onboard.odometry
        return cls(
            robot.body.pose,
            odometry.pose,
            robot.parameters,
            onboard.sensor_data,
            onboard.scan,
            onboard.command,
            odometry.estimate() if onboard.external_odometry or onboard.has_covariance else None,
            onboard.follower.progress.active_route if onboard.follower else onboard.active_route,
            tuple(robot.failed) if robot.failed else (),
            len(robot.body.collisions),
            robot.teleports,
        )


@dataclass(slots=True)
class Snapshot:
    """One moment of a simulation. `static` and `specs` are shared until an obstacle changes."""

    time: float  # since the start or the last reset
    robots: Mapping[str, RobotState]
    static: Mapping[str, PosedShape]
    moving: Mapping[str, PosedShape]
    specs: Mapping[str, ObstacleSpec]
    event_log: tuple[LoggedEvent, ...] = ()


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
        self.true_pose = Pose(*parameters.initial_pose)
        self.collisions: list[Collision] = []
        self.min_gap, self.clearance = math.inf, Clearance()  # to anything; as `expect` counts it
        self.odometry_error, self.lost_at = 0.0, math.inf  # the largest; when it passed its limit
        self.trackings: defaultdict[str, TrackingError] = defaultdict(TrackingError)  # by topic
        self.progress = RouteProgress([])
        self.first_missed: int | None = None  # once the route has ended: that waypoint, or 0
        self._rows = bytearray()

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
        body = onboard.robot.body
        self.true_pose, bumper = body.pose, body.bumper
        self.min_gap, self.clearance = bumper.min_gap, bumper.min_clearance
        if len(self.collisions) < len(body.collisions):
            self.collisions += body.collisions[len(self.collisions) :]
        if not onboard.external_odometry:  # which lags, so its listener measures the error
            x, y, _ = onboard.odometry.pose
            if (error := math.hypot(x - body.x, y - body.y)) > self.odometry_error:
                self.set_odometry_error(time, error)

    def set_odometry_error(self, time: float, error: float) -> None:
        """Take a new largest error, and note the first time that it is past max_odometry_error."""
        self.odometry_error = error
        if 0.0 < self.parameters.max_odometry_error < error:
            self.lost_at = min(self.lost_at, time)

    def add_sample(
        self,
        time: float,
        sensor_data: SensorData,
        truth: Pose,
        belief: Pose,
        command: Twist,
        follower: Follower | None,
    ) -> None:
        """Append the row of one control pass."""
        reading = sensor_data.reading or _NO_READING
        gyro_rate = math.nan if sensor_data.gyro_rate is None else sensor_data.gyro_rate
        heading_error = 0.0
        if follower:
            self.progress, heading_error = follower.progress, follower.heading_error
        row = _SAMPLE.pack(
            time, reading.left, reading.right, gyro_rate,
            truth.x, truth.y, truth.yaw, belief.x, belief.y, belief.yaw,
            command.speed, command.turn_rate, heading_error, self.progress.reached,
        )  # fmt: skip
        try:
            self._rows += row
        except BufferError:  # someone still holds `samples`
            self._rows = self._rows + row

    def estimates(self, times: Iterable[float]) -> Iterator[OdometryEstimate]:
        """Compute the odometry's covariance at these rising times, from the recorded readings.

        That would slow a run down, and only figures and replays need it.
        """
        odometry, rows = Odometry(self.parameters), iter(self.samples[:, :4])
        latest, had_all_sensors = -math.inf, True
        for time in times:
            while latest < time and (row := next(rows, None)) is not None:
                latest, left, right, gyro_rate = row.tolist()
                has_all_sensors = not math.isnan(left + gyro_rate)
                # A rate counts only if the gyro covered the whole time since the last reading.
                rate = gyro_rate if has_all_sensors and had_all_sensors else None
                if not math.isnan(left):
                    odometry.update(EncoderReading(round(latest * 1e9), left, right, rate))
                had_all_sensors = has_all_sensors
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

    def add(
        self, time: float, onboards: Mapping[str, Onboard], take_snapshot: Callable[[], Snapshot]
    ) -> None:
        """Record a reading: update the summaries, and add any samples and snapshots now due."""
        self.time, incidents = time, len(self.event_log)
        for name, record in self.robots.items():
            record.update_summary(time, onboard := onboards[name])
            incidents += len(record.collisions)
            if self._keeps_samples:
                truth, belief, command = record.true_pose, onboard.belief, onboard.command
                record.add_sample(
                    time, onboard.sensor_data, truth, belief, command, onboard.follower
                )
        if self._keeps_frames and (time >= self._next_frame_time or incidents > self._incidents):
            self._incidents = incidents
            self.add_frame(take_snapshot())

    def add_frame(self, frame: Snapshot) -> None:
        """Append a frame. Past MAX_FRAME_BYTES, only the first of each longer period stays."""
        self.frames.append(frame)
        if len(self.frames) % _SIZE_STRIDE == 0:
            self._frame_bytes += _SIZE_STRIDE * _estimate_frame_bytes(*self.frames[-2:])
        if self._frame_bytes > MAX_FRAME_BYTES:
            self._thin_frames()
            while self._frame_bytes > 0.75 * MAX_FRAME_BYTES and len(self.frames) > 2:
                self.frame_period *= 2.0
                self._thin_frames()
        index = frame_index(frame.time, self.frame_period)
        self._next_frame_time = (index + 1 - 1e-6) * self.frame_period

    def estimates(self, robot: str) -> Iterator[OdometryEstimate]:
        """Compute the odometry's covariance at each frame, from the samples or else the frames."""
        record = self.robots[robot]
        if len(record.samples):
            yield from record.estimates(frame.time for frame in self.frames)
            return
        odometry = Odometry(record.parameters)
        for frame in self.frames:
            if reading := frame.robots[robot].sensor_data.reading:
                odometry.update(reading)
            yield odometry.estimate()

    def _thin_frames(self) -> None:
        """Keep the first frame of each frame period, and the latest."""
        first = {frame_index(f.time, self.frame_period): f for f in reversed(self.frames[:-1])}
        self.frames = [*reversed(first.values()), self.frames[-1]]
        self._frame_bytes = sum(
            itertools.starmap(_estimate_frame_bytes, itertools.pairwise(self.frames))
        )


def frame_index(time: float, period: float = FRAME_PERIOD) -> int:
    """Return the number of the frame in which this time falls."""
    return math.floor(time / period + 1e-6)


def _estimate_frame_bytes(previous: Snapshot, frame: Snapshot) -> int:
    size = 250 * (len(frame.moving) + (frame.specs is not previous.specs) * len(frame.specs))
    for state in frame.robots.values():
        size += 1000 + (state.scan.ranges.nbytes if state.scan else 0)
    return size
