"""The measurement model: the motion that the encoders predict for a sensor on the robot.

A step is a relative pose (ahead, left, turn), in the frame of its start. Travel is the mean of the
distances that the two wheels roll, forwards or backwards. Positions are complex numbers.
"""

import functools
import math
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Bools, Complexes, Floats, Pose, integrate_arcs
from robo_sim.core.kinematics import WheelGeometry, forward_kinematics
from robo_sim.core.odometry.wheel_counter import WheelCounter
from robo_sim.core.parameters import Parameters
from robo_sim.files.encoder_log import GAP_FACTOR, EncoderLog, monotonic_time

# Indices into the vector of unknowns. The radii's factors are SCALE * (1 -+ IMBALANCE), because
# those two are less correlated than the radii themselves.
SCALE, IMBALANCE, TRACK, MOUNT_X, MOUNT_Y, MOUNT_YAW, LAG, GYRO_BIAS = range(8)
MOUNT = [MOUNT_X, MOUNT_Y, MOUNT_YAW]
NOMINAL = (1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0)

GROSS_ERROR = 0.25  # relative
MIN_FACTOR = 0.1  # as the multipliers allow; the largest is its inverse
SPARSE_INTERVAL = 0.6  # s; readings further apart don't show how the speed changed between them
MAX_STEP_RATIO = 10.0  # to a typical step, longer or shorter
HOW_TO_DRIVE = "drive for a minute on open floor, with straights and with turns both ways"
_ARC_INTERVAL = 0.04  # s; over less, a robot's path is an arc
_INTERPOLATION_ERROR = 0.01  # relative, per s^2 between readings: interpolated paths cut corners
_MIN_RESET_JUMP = 0.05  # m or rad
_LOG_SPACING = 10.0  # s, more than any lag
_MIN_STEP_TICKS = 5.0  # with fewer, quantization would bias the fit
_MAX_LISTED_FAULTS = 3
_CHUNK_SIZE = 10_000  # rows that are converted to Python floats at a time
_BURST_FRACTION = 0.25  # of the mean interval; a reading that the next follows sooner was queued


class UnreliableError(Exception):
    """A drive can't support an estimate. The message says why, and what to do."""


class Factors(NamedTuple):
    """Multiplicative corrections to the nominal wheel radii and track."""

    left: float = 1.0
    right: float = 1.0
    track: float = 1.0

    @classmethod
    def from_unknowns(cls, unknowns: Floats) -> "Factors":
        scale, imbalance, track = unknowns[:3].tolist()
        return cls(scale * (1.0 - imbalance), scale * (1.0 + imbalance), track)


def is_gross_error(factor: float) -> bool:
    """Whether a correction factor is further from 1 than wear, load and slip can explain."""
    return max(factor, 1.0 / factor) > 1.0 + GROSS_ERROR


class DriveData:
    """The encoder readings of all logs on one time axis, to which `offsets` shift each log's times.

    Distances are in metres by the nominal geometry. Methods that take `times` expect the encoders'
    clock; those that take `stamps` expect the reference's, and subtract its lag.
    """

    def __init__(self, logs: Sequence[EncoderLog], parameters: Parameters) -> None:
        self.logs, self.parameters = logs, parameters
        self.track = WheelGeometry.from_parameters(parameters).track
        self.warnings: list[str] = []
        self.offsets: list[float] = []
        times, increments, is_break, odometry, offset = [], [], [], [], 0.0
        for log in logs:
            time = monotonic_time(log.time)
            if not time[-1]:
                raise InputError(f"{log.name}: all rows have one time; fix that, or give --rate")
            dt, left, right, warnings = read_increments(log, parameters)
            is_gap = dt > max(SPARSE_INTERVAL, GAP_FACTOR * np.median(np.diff(log.time)))
            self.warnings += warnings
            self.offsets.append(offset)
            times.append(offset + time)
            increments.append(np.pad([left, right], ((0, 0), (1, 0))))
            is_break.append(np.append(True, np.isinf(dt) | (is_gap & ((left != 0) | (right != 0)))))
            odometry.append(np.add(log.odometry, (offset, 0, 0, 0)))
            offset = times[-1][-1] + _LOG_SPACING
        self._odometry = np.vstack(odometry)
        self.has_odometry = all(len(rows) > 1 for rows in odometry)
        # A tape-measured end point is a log with just two poses, of the axle and without lag.
        self.is_taped = any(len(log.poses) == 2 and np.isnan(log.truth).all() for log in logs)

        kept = np.concatenate([has_reliable_stamp(time) for time in times])
        self._reading_times = self._time = np.concatenate(times)[kept]
        self._break_counts = np.cumsum(np.concatenate(is_break))[kept]
        self._wheels = np.cumsum(np.hstack(increments), axis=1)[:, kept]
        self.interval = float(np.median(np.diff(self._reading_times)))
        if _ARC_INTERVAL * 1.5 < self.interval < SPARSE_INTERVAL:
            from scipy.interpolate import PchipInterpolator  # slow to load, and `replay` gets here

            count = round(self.interval / _ARC_INTERVAL)
            rows = np.arange((len(self._time) - 1) * count + 1) / count
            self._time = np.interp(rows, np.arange(len(self._time)), self._time)
            self._wheels = PchipInterpolator(self._reading_times, self._wheels, axis=1)(self._time)
        self._travel = np.append(0.0, np.cumsum(np.abs(np.diff(self._wheels)).mean(axis=0)))
        self.total_travel = float(self._travel[-1])

        # No radius or track can be known to a smaller relative error than `resolution`.
        self.tick_length = self.resolution = 0.0
        if not self.is_taped:
            distinct = np.unique(np.abs(np.hstack(increments)).round(9))
            self.tick_length = float(np.diff(distinct).min(initial=1.0))
            self.resolution = self.tick_length / (self.total_travel or 1.0)
            self.resolution += _INTERPOLATION_ERROR * min(self.interval, 1.0) ** 2
        self._path = functools.lru_cache(maxsize=2)(self._integrate_path)

    def travel_at(self, times: Floats) -> Floats:
        """Return the wheels' cumulative travel at these times, in metres."""
        return np.asarray(np.interp(times, self._time, self._travel))

    def step_travel(self, unknowns: Floats, stamps: Floats) -> Floats:
        """Return the wheels' travel from each stamp to the next, corrected for their scale."""
        return np.asarray(unknowns[SCALE] * np.abs(np.diff(self.travel_at(stamps - unknowns[LAG]))))

    def wheel_increments(self, times: Floats) -> Floats:
        """Return each wheel's signed distance from each time to the next, as two rows."""
        return np.diff([np.interp(times, self._time, wheel) for wheel in self._wheels])

    def log_index(self, times: Floats) -> NDArray[np.intp]:
        """Return the index of the log that each time falls in."""
        return np.searchsorted(self.offsets, times + 0.5 * _LOG_SPACING) - 1

    def is_continuous(self, times: Floats) -> Bools:
        """Whether the encoder readings have no gap or reset from each time to the next."""
        return _has_no_break(times, self._reading_times, self._break_counts)

    def is_odometry_continuous(self, times: Floats) -> Bools:
        """Whether the recorded odometry has no gap or reset from each time to the next."""
        time, x, y, yaw = self._odometry.T
        intervals, changes = np.diff(time), np.abs([np.diff(x + 1j * y), np.diff(yaw)])
        typical = np.median(intervals)
        speeds = changes / np.maximum(intervals, typical or 1.0)
        is_jump = (changes > _MIN_RESET_JUMP) & (10.0 * np.percentile(speeds, 98, 1) < speeds.T).T
        is_break = is_jump.any(axis=0) | (intervals > max(SPARSE_INTERVAL, GAP_FACTOR * typical))
        return _has_no_break(times, time, np.append(0, np.cumsum(is_break)))

    def predict_poses(self, unknowns: Floats, stamps: Floats) -> tuple[Complexes, Floats]:
        """Return the positions and headings that the sensor would report, by the encoders."""
        path = self._path(Factors.from_unknowns(unknowns))
        return _sensor_poses(unknowns, stamps, self._time, path)

    def predict_steps(self, unknowns: Floats, starts: Floats, ends: Floats) -> Floats:
        """Return the sensor's steps between pairs of stamps, by the encoders."""
        start_poses, end_poses = (self.predict_poses(unknowns, stamps) for stamps in (starts, ends))
        return steps_between(*start_poses, *end_poses)

    def recorded_steps(self, unknowns: Floats, stamps: Floats) -> Floats:
        """Return the sensor's steps from stamp to stamp by the recorded odometry; NaN at breaks."""
        columns = self._odometry.T
        steps = consecutive_steps(*_sensor_poses(unknowns, stamps, columns[0], columns[1:]))
        return np.where(self.is_odometry_continuous(stamps - unknowns[LAG])[:, None], steps, np.nan)

    def subsample(self, times: Floats, progress: Floats, spacing: float) -> NDArray[np.intp]:
        """Return the indices of reference samples that are at least `spacing` of progress apart.

        It picks those nearest to an encoder reading, where the wheels need least interpolation.
        """
        nearest = np.unique(np.searchsorted(0.5 * (times[1:] + times[:-1]), self._reading_times))
        progress = progress + 2.0 * spacing * self.log_index(times)  # keeps each log's first sample
        chosen, last_progress, last_travel = [], -math.inf, -math.inf
        for index, travel in zip(nearest.tolist(), self.travel_at(times[nearest]), strict=True):
            is_coarse = 0.0 < travel - last_travel < _MIN_STEP_TICKS * self.tick_length
            if progress[index] > last_progress + spacing and not is_coarse:
                chosen.append(index)
                last_progress, last_travel = progress[index], travel
        return np.array(chosen)

    def _integrate_path(self, factors: Factors) -> Floats:
        """Dead-reckon the base with a corrected geometry. Returns three rows: x, y and yaw."""
        left, right = np.diff(self._wheels) * ((factors.left,), (factors.right,))
        path = integrate_arcs(Pose(), *forward_kinematics(left, right, factors.track * self.track))
        return np.ascontiguousarray(path.T)


class Motions(NamedTuple):
    """The chain of steps that a reference measured.

    What it didn't measure is NaN: a gyro's translations, a tape measure's turns, all of a break.
    """

    stamps: Floats  # one more than the steps
    steps: Floats
    # The reference's own errors, each up to a common factor: a 3 by 3 matrix per step or sample.
    step_covariances: Floats | float = 0.0
    sample_covariances: Floats | float = 0.0
    degenerate_covariances: Floats | float = 0.0  # huge along what is unobservable, as a corridor
    has_headings: bool = True  # if not, the turns are only an initial guess

    @property
    def is_measured(self) -> Bools:
        """Which steps have at least one measured component."""
        return np.asarray(np.isfinite(self.steps).any(axis=1))

    def has_typical_length(self, drive: DriveData) -> Bools:
        """Which measured steps are not far longer than most, as those across a gap or jump are."""
        travel = np.diff(drive.travel_at(self.stamps)) * self.is_measured
        typical = np.percentile(travel[travel > 0.0], 90) if travel.any() else 0.0
        return np.asarray(self.is_measured & (travel <= MAX_STEP_RATIO * typical))


def steps_between(starts: Complexes, yaws: Floats, ends: Complexes, end_yaws: Floats) -> Floats:
    """Return each end pose relative to its start pose, as rows of ahead, left and turn."""
    shifts = (ends - starts) * np.exp(-1j * yaws)
    return np.column_stack((shifts.real, shifts.imag, end_yaws - yaws))


def consecutive_steps(positions: Complexes, yaws: Floats) -> Floats:
    """Return each pose relative to the one before, as rows of ahead, left and turn."""
    return steps_between(positions[:-1], yaws[:-1], positions[1:], yaws[1:])


def _sensor_poses(
    unknowns: Floats, stamps: Floats, time: Floats, base_path: Floats
) -> tuple[Complexes, Floats]:
    """Interpolate the base's x, y and yaw at a sensor's stamps, and apply its mount and bias."""
    x, y, yaw = (np.interp(stamps - unknowns[LAG], time, row) for row in base_path)
    positions = x + 1j * y + complex(unknowns[MOUNT_X], unknowns[MOUNT_Y]) * np.exp(1j * yaw)
    return positions, yaw + unknowns[MOUNT_YAW] + unknowns[GYRO_BIAS] * stamps


def _has_no_break(times: Floats, sample_times: Floats, break_counts: Floats) -> Bools:
    """Whether a series covers each time to the next with no rise in its running count of breaks."""
    counts = np.interp(times, sample_times, break_counts, left=np.nan, right=np.nan)
    return np.asarray(np.diff(counts) == 0.0)


def round_significant(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


class WheelIncrements(NamedTuple):
    """The seconds and metres from each row to the next. At a break in the counts, dt is inf."""

    dt: Floats
    left: Floats
    right: Floats
    warnings: list[str]


def read_increments(log: EncoderLog, parameters: Parameters) -> WheelIncrements:
    """Convert a log's counts to metres, handling wraps, resets and gaps as the odometry does.

    Raises InputError if so many readings are bad that the units must be wrong.
    """
    if log.in_radians:
        modulus = parameters.encoder_modulus
        if modulus.is_integer():  # then it is that of the counts behind the angles
            modulus = modulus * math.tau / parameters.ticks_per_revolution
        parameters = replace(parameters, ticks_per_revolution=math.tau, encoder_modulus=modulus)
    increments, faults, fault_count = array("d"), [], 0

    def on_fault(warning: str) -> None:
        nonlocal fault_count
        fault_count += 1
        if fault_count <= _MAX_LISTED_FAULTS:
            faults.append(f"{log.name}, at {log.time[len(increments) // 3]:.2f} s: {warning}")

    counter = WheelCounter(parameters, on_fault)
    # A gap of years is an outage like any other, and the stamps must fit into 64 bits.
    gaps = np.diff(np.rint(log.time * 1e9), prepend=0.0).clip(-1e17, 1e17)
    if not abs(gaps).sum() < 4e18:
        raise InputError(f"{log.name}: its time jumps by centuries; check the unit of time")
    all_stamps = gaps.astype(np.int64).cumsum()
    for start in range(0, len(log.time), _CHUNK_SIZE):
        rows = slice(start, start + _CHUNK_SIZE)
        stamps = all_stamps[rows].tolist()
        left_counts, right_counts = log.left[rows].tolist(), log.right[rows].tolist()
        for is_valid in map(counter.update, stamps, left_counts, right_counts):
            increment = [counter.dt, counter.left, counter.right]
            increments.fromlist(increment if is_valid else [math.inf, 0.0, 0.0])

    if fault_count > max(0.05 * len(log.time), _MAX_LISTED_FAULTS):
        raise InputError(
            f"{faults[0]}; with {fault_count} such readings the tick units are probably wrong: "
            "check ticks_per_revolution, --ticks and the unit of time"
        )
    if fault_count > _MAX_LISTED_FAULTS:
        faults.append(f"{log.name}: {fault_count - _MAX_LISTED_FAULTS} more such readings")
    if warning := counter.diagnosis():
        faults.append(f"{log.name}: {warning}")
    dt, left, right = np.frombuffer(increments).reshape(-1, 3)[1:].T
    return WheelIncrements(dt, left, right, log.warnings + faults)


def has_reliable_stamp(stamps: Floats) -> Bools:
    """Flag the readings with trustworthy stamps: of a burst, only the last has its true time."""
    intervals = np.diff(stamps)
    mean_interval = np.minimum(intervals, SPARSE_INTERVAL).mean()
    return np.append(intervals > _BURST_FRACTION * mean_interval, True)
