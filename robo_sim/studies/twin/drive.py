"""A recorded drive: one bag's commands, wheel travel and gyro rates, brought onto one clock.

Commands have only the recorder's receive times. The robot's stamps are more regular, but its clock
may be offset, drift, jump or be simulated. The least delayed messages tie the two clocks together.
"""

import math
import posixpath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Bools, Floats
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.odometry.readings import MAX_GYRO_RATE
from robo_sim.core.parameters import Parameters
from robo_sim.files.bags.encoder_log import Topics, find_sensor_topic
from robo_sim.files.bags.reader import AmbiguousSourceError, Bag, open_bag, stamp_ns
from robo_sim.files.bags.wheels import WheelReader, find_wheels
from robo_sim.files.encoder_log import GAP_FACTOR, EncoderLog
from robo_sim.physics.motors import STALL_SPEED
from robo_sim.studies.calibration.model import has_reliable_stamp, read_increments

WINDOW = 0.3  # s; a speed over a shorter time mostly shows the stamps' jitter
_WINDOW_SPACING = 0.05  # s; closer windows only add work
_MAX_DRIVING_TIME = 180  # seconds with a command to move; reading more only takes longer
# Others, such as cmd_vel_nav, go to a smoother or a multiplexer, and not to the base.
_BASE_COMMAND_NAMES = ("cmd_vel_unstamped", "cmd_vel")
_SYNC_INTERVAL = 2.0  # s in which some message arrives undelayed, and a clock hardly drifts
_CLOCK_JUMP = 1.0  # s; stamps that gain this much on the receive times come from a reset clock


class BagData(NamedTuple):
    """A bag's messages as recorded. Times are seconds since its first; absent data has no rows."""

    name: str
    start_ns: int
    duration: float
    commands: Floats  # rows of receive time, speed and turn rate
    wheels: Floats  # rows of receive time, stamp, left count and right count
    gyro: Floats  # rows of receive time, stamp and turn rate
    scans: list[tuple[float, Any]]  # receive time and LaserScan
    in_radians: bool
    from_odometry: bool
    has_stamped_commands: bool
    ambiguity: str  # the error if several wheel sources fit, as with two robots
    warnings: list[str]

    def is_same_recording(self, other: "BagData") -> bool:
        same_period = (self.start_ns, self.duration) == (other.start_ns, other.duration)
        return same_period and np.array_equal(self.wheels, other.wheels)


class Windows(NamedTuple):
    """Short, overlapping time intervals over which speeds are averaged."""

    starts: Floats
    ends: Floats

    def select(self, mask: Bools) -> "Windows":
        return Windows(self.starts[mask], self.ends[mask])

    def rates(self, time: Floats, totals: Floats) -> Floats:
        """Return the mean rate of change of each row of `totals` in each window."""
        gains = [np.interp(self.ends, time, r) - np.interp(self.starts, time, r) for r in totals]
        return np.asarray(np.array(gains) / (self.ends - self.starts))


class Drive(NamedTuple):
    """A bag's data on the robot's clock, in seconds since the bag began."""

    name: str
    time: Floats
    wheels: Floats  # a row for each wheel: the meters rolled, at the nominal radius
    breaks: Floats  # the number of discontinuities in the counts so far
    reading_rate: float
    commands: Floats  # rows of time, speed and turn rate
    gyro: Floats  # rows of time and turn rate
    warnings: list[str]

    def windows(self, length: float = WINDOW) -> Windows:
        """Return windows between readings, at least `length` long and without a discontinuity."""
        first = np.unique(self.time // _WINDOW_SPACING, return_index=True)[1]
        last = np.searchsorted(self.time, self.time[first] + length)
        first, last = first[last < len(self.time)], last[last < len(self.time)]
        is_continuous = self.breaks[first] == self.breaks[last]
        return Windows(self.time[first], self.time[last]).select(is_continuous)

    def wheel_speeds(self, windows: Windows) -> Floats:
        """Return the mean speed in each window, in m/s, with a row for each wheel."""
        return windows.rates(self.time, self.wheels)

    def is_at_rest(self, times: Floats, margin: float) -> Bools:
        """Whether both wheels are at rest from `margin` before each time until `margin` after."""
        sides = (Windows(times - margin, times), Windows(times, times + margin))
        totals = np.vstack((self.wheels, self.breaks))
        fastest = np.abs([side.rates(self.time, totals) for side in sides]).max(axis=(0, 1))
        is_recorded = (times >= self.time[0]) & (times <= self.time[-1])
        return np.asarray((fastest < STALL_SPEED) & is_recorded)


def read_bag_data(path: Path, parameters: Parameters, requested: Topics) -> BagData:
    """Read a bag's first minutes of driving. A missing topic is an error only if requested."""
    with open_bag(path) as bag:
        source, ambiguity = None, ""
        try:
            source = find_wheels(bag, parameters, requested.ticks, requested.truth)
        except InputError as error:
            if requested.ticks:
                raise
            if isinstance(error, AmbiguousSourceError):
                ambiguity = str(error)
            else:
                bag.warnings.append(str(error))
        wheel_topics = source.topics if source else []
        imu = _find_optional_topic(bag, "gyro", Topics(imu=requested.imu))
        lidar = _find_optional_topic(bag, "scan", Topics(scan=requested.scan))
        cmd_vel = _find_command_topic(bag, wheel_topics[0] if source else "")

        geometry = WheelGeometry.from_parameters(parameters)
        reader = source and WheelReader(bag, source, parameters, geometry)
        commands, wheels, gyro, scans = [], [], [], []
        start, time, driving_seconds = None, 0.0, set[int]()
        for topic, received, message in bag.messages([*wheel_topics, imu, lidar, cmd_vel]):
            start = received if start is None else start
            stamp = (stamp_ns(message.header) if hasattr(message, "header") else 0) or received
            time, stamp_time = (received - start) * 1e-9, (stamp - start) * 1e-9
            if topic == lidar:
                scans.append((time, message))
            elif topic == cmd_vel:
                twist = getattr(message, "twist", message)
                if math.isfinite(twist.linear.x + twist.angular.z):
                    commands.append((time, twist.linear.x, twist.angular.z))
                if twist.linear.x or twist.angular.z:
                    driving_seconds.add(int(time))
                if len(driving_seconds) > _MAX_DRIVING_TIME:
                    break
            elif topic == imu:
                rate = message.angular_velocity.z
                if abs(rate) <= MAX_GYRO_RATE and message.angular_velocity_covariance[0] != -1.0:
                    gyro.append((time, stamp_time, rate))
            elif reader and (reading := reader.update(topic, stamp, message)):
                wheels.append((time, stamp_time, reading.left, reading.right))
        return BagData(
            name=bag.name,
            start_ns=start or 0,
            duration=time,
            commands=np.reshape(commands, (-1, 3)),
            wheels=_drop_duplicates(np.reshape(wheels, (-1, 4))),
            gyro=_drop_duplicates(np.reshape(gyro, (-1, 3))),
            scans=scans,
            in_radians=bool(source and source.in_radians),
            from_odometry=bool(source and source.is_odometry),
            has_stamped_commands=bag.types.get(cmd_vel) == "TwistStamped",
            ambiguity=ambiguity,
            warnings=bag.all_warnings(),
        )


def _find_optional_topic(bag: Bag, role: str, requested: Topics) -> str:
    """Return a sensor's topic. If several fit and none was requested, warn and return ""."""
    try:
        return find_sensor_topic(bag, role, requested)
    except InputError as error:
        if any(requested):
            raise
        bag.warnings.append(str(error))
        return ""


def _find_command_topic(bag: Bag, wheel_topic: str) -> str:
    """Return the command topic that most likely reaches the base, or "". Warn if several fit."""

    def rank(topic: str) -> tuple[bool, int, int]:
        """Rank a topic by its name, then the namespace shared with the wheels, then its depth."""
        shared = posixpath.commonpath([f"/{topic}", f"/{wheel_topic}"]).rstrip("/").count("/")
        return topic.rpartition("/")[2] in _BASE_COMMAND_NAMES, shared, topic.count("/")

    twists = bag.topics_of_type("Twist", "TwistStamped")  # some may be measured velocities
    topics = sorted(topic for topic in twists if "cmd" in topic or "command" in topic)
    best = max(topics, key=rank, default="")
    if len(topics) > 1:
        bag.warn(f"of {', '.join(topics)}, it takes {best} for the commands")
    return best


def _drop_duplicates(rows: Floats) -> Floats:
    """Remove messages that were recorded twice: rows with the same stamp and values."""
    if len(np.unique(rows[:, 1])) < 2:  # a constant stamp identifies no message
        return rows
    return rows[np.sort(np.unique(rows[:, 1:], axis=0, return_index=True)[1])]


def synchronize(data: BagData, parameters: Parameters) -> Drive | None:
    """Bring a bag's data onto the clock of its wheels' stamps. None without wheel readings."""
    if len(data.wheels) < 2:
        return None
    received, stamps, left, right = data.wheels.T
    stamps, sent = _align_stamps(received, stamps)
    origin = stamps[0] - received[0]
    time = stamps - origin
    if time[-1] == time[0]:
        return None
    no_truth = np.full((len(time), 3), math.nan)
    log = EncoderLog(data.name, time, left, right, no_truth, in_radians=data.in_radians)
    dt, left, right, warnings = read_increments(log, parameters)
    dt, *rolled = np.pad([dt, left, right], ((0, 0), (1, 0)))
    radii = np.abs(WheelGeometry.from_parameters(parameters)[:2])
    wheels = np.cumsum(rolled, axis=1) * (parameters.wheel_radius / radii)[:, None]

    def to_robot_clock(recorder_times: Floats) -> Floats:
        return np.asarray(recorder_times + np.interp(recorder_times, sent, stamps - sent) - origin)

    commands, gyro = data.commands.copy(), data.gyro[:, 1:].copy()
    commands[:, 0] = to_robot_clock(commands[:, 0])
    if len(gyro):
        _, gyro_sent = _align_stamps(*data.gyro[:, :2].T)
        gyro[:, 0] = to_robot_clock(gyro_sent)
        gyro[:, 1] *= parameters.gyro_scale
    on_time = has_reliable_stamp(time)
    return Drive(
        name=data.name,
        time=time[on_time],
        wheels=wheels[:, on_time],
        breaks=np.cumsum(np.isinf(dt), dtype=float)[on_time],
        reading_rate=message_rate(time),
        commands=commands[commands[:, 0] <= time[-1]],
        gyro=gyro,
        warnings=warnings,
    )


def _align_stamps(received: Floats, stamps: Floats) -> tuple[Floats, Floats]:
    """Return a topic's stamps without clock jumps, and the recorder's time at each of them."""
    steps, arrivals = np.diff(stamps), np.diff(received)
    if (steps > 0.0).any():
        has_jumped = (steps < -_CLOCK_JUMP) | (steps > arrivals + _CLOCK_JUMP)
        shifts = np.cumsum(np.where(has_jumped, arrivals - steps, 0.0))
        stamps = np.maximum.accumulate(stamps + np.append(0.0, shifts))
    else:
        stamps = received
    delays = received - stamps
    starts = np.unique((stamps - stamps[0]) // _SYNC_INTERVAL, return_index=True)[1]
    intervals = np.split(np.arange(len(delays)), starts[1:])
    least_delayed = [rows[delays[rows].argmin()] for rows in intervals]
    sent = stamps + np.interp(stamps, stamps[least_delayed], delays[least_delayed])
    return stamps, np.maximum.accumulate(sent)


def message_rate(time: Floats) -> float:
    """Return the mean rate in Hz, leaving out outages. Bursts would mislead a median."""
    intervals = np.diff(time)
    regular = intervals[intervals <= max(1.0, GAP_FACTOR * np.median(intervals))]
    return float(len(regular) / (regular.sum() or intervals.sum()))
