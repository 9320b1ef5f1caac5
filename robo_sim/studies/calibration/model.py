"""The model: where the wheels' readings put a sensor that rides on the robot."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Complexes, Flags, Floats, Pose, follow_arcs
from robo_sim.core.kinematics import WheelGeometry, body_motion
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.encoder_log import GAP, Log, rising
from robo_sim.studies.calibration.tape import is_taped
from robo_sim.studies.wheel_changes import are_on_time, wheel_changes

# The unknowns. The radii are SCALE * (1 -+ IMBALANCE), which are easier to tell apart.
SCALE, IMBALANCE, TRACK, MOUNT_X, MOUNT_Y, MOUNT_YAW, LAG, GYRO_BIAS = range(8)
MOUNT = [MOUNT_X, MOUNT_Y, MOUNT_YAW]
AS_GIVEN = (1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0)

FAR_OFF = 0.25  # of a size
SMALLEST_FACTOR = 0.1  # as the multipliers allow; the largest is its inverse
SPARSE = 0.6  # s; readings further apart than this don't show how the speed changed between them
_FINE = 0.04  # s; over less, a robot's path is an arc
_BLUR = 0.01  # of a size, per s^2 between readings: a path that is guessed there cuts corners
_SMALLEST_RESET = 0.05  # m or rad
_BETWEEN_LOGS = 10.0  # s, more than any lag


class Factors(NamedTuple):
    """Corrections to the geometry that the parameters describe."""

    left: float = 1.0
    right: float = 1.0
    track: float = 1.0

    @classmethod
    def of(cls, unknowns: Floats) -> "Factors":
        """The corrections among the unknowns."""
        scale, imbalance, track = unknowns[:3].tolist()
        return cls(scale * (1.0 - imbalance), scale * (1.0 + imbalance), track)


def is_far_off(factor: float) -> bool:
    """Whether a size is wrong by more than wear, load and slip can explain."""
    return max(factor, 1.0 / factor) > 1.0 + FAR_OFF


class Drive:
    """The wheels of all logs on one axis of time, to which `offsets` take each log's own.

    Metres are by the geometry in the parameters.
    """

    def __init__(self, logs: Sequence[Log], parameters: Parameters) -> None:
        self.logs, self.track = logs, WheelGeometry.of(parameters).track
        self.ticks = parameters.ticks_per_revolution
        self.warnings: list[str] = []
        self.offsets: list[float] = []
        times, steps, is_lost, is_on_time, end = [], [], [], [], 0.0
        for log in logs:
            if not rising(log.time)[-1]:
                raise InputError(f"{log.name}: all rows have one time; mend that, or give --rate")
            dt, left, right, warnings = wheel_changes(log, parameters)
            is_gap = dt > max(SPARSE, GAP * np.median(np.diff(log.time)))
            self.warnings += warnings
            self.offsets.append(end)
            times.append(end + rising(log.time))
            is_on_time.append(are_on_time(times[-1]))
            steps.append(np.pad([left, right], ((0, 0), (1, 0))))
            is_lost.append(np.append(True, np.isinf(dt) | (is_gap & (left + 1j * right != 0.0))))
            end = times[-1][-1] + _BETWEEN_LOGS
        kept = np.concatenate(is_on_time)
        self.readings = self.time = np.concatenate(times)[kept]
        self._losses = np.cumsum(np.concatenate(is_lost))[kept]
        self._wheels = np.cumsum(np.hstack(steps), axis=1)[:, kept]
        self.interval = float(np.median(np.diff(self.readings)))
        sizes = np.unique(np.abs(np.hstack(steps)).round(9))
        self.is_taped = any(map(is_taped, logs))
        self.tick = 0.0 if self.is_taped else float(np.diff(sizes).min(initial=1.0))
        if _FINE * 1.5 < self.interval < SPARSE:
            count = round(self.interval / _FINE)
            rows = np.arange((len(self.time) - 1) * count + 1) / count
            self.time = np.interp(rows, np.arange(len(self.time)), self.time)
            self._wheels = PchipInterpolator(self.readings, self._wheels, axis=1)(self.time)
        self._rolled = np.append(0.0, np.cumsum(np.abs(np.diff(self._wheels)).mean(axis=0)))
        self.way = float(self._rolled[-1])
        # No size can be known more closely than this share of it.
        blur = 0.0 if self.is_taped else _BLUR * min(self.interval, 1.0) ** 2
        self.resolution = self.tick / (self.way or 1.0) + blur
        self.odometry = np.vstack(
            [
                np.add(log.odometry, (at, 0, 0, 0))
                for log, at in zip(logs, self.offsets, strict=True)
            ]
        )
        self.has_odometry = all(len(log.odometry) > 1 for log in logs)
        self._path = functools.lru_cache(maxsize=2)(self._follow)

    def rolled_at(self, times: Floats) -> Floats:
        """The wheels' mean way so far, forwards or backwards."""
        return np.asarray(np.interp(times, self.time, self._rolled))

    def rolled(self, unknowns: Floats, stamps: Floats) -> Floats:
        """Their true way from each of a sensor's stamps to the next."""
        return np.asarray(unknowns[SCALE] * np.abs(np.diff(self.rolled_at(stamps - unknowns[LAG]))))

    def wheels_at(self, times: Floats) -> Floats:
        """Each wheel's metres so far, as two rows."""
        return np.array([np.interp(times, self.time, wheel) for wheel in self._wheels])

    def run_at(self, times: Floats) -> NDArray[np.intp]:
        """The number of the log."""
        return np.searchsorted(self.offsets, times + 0.5 * _BETWEEN_LOGS) - 1

    def is_whole(self, times: Floats) -> Flags:
        """Whether the wheels are known all the way from each time to the next."""
        losses = np.interp(times, self.readings, self._losses, left=np.nan, right=np.nan)
        return np.asarray(np.diff(losses) == 0.0)

    def sensor(self, unknowns: Floats, stamps: Floats) -> tuple[Complexes, Floats]:
        """The positions and headings that the sensor would report with these stamps."""
        times = stamps - unknowns[LAG]
        x, y, yaw = (np.interp(times, self.time, row) for row in self._path(Factors.of(unknowns)))
        places, yaws = _mounted(unknowns, x, y, yaw)
        return places, yaws + unknowns[GYRO_BIAS] * stamps

    def steps(self, unknowns: Floats, starts: Floats, ends: Floats) -> Floats:
        """The sensor's motions between these stamps."""
        return steps_between(*self.sensor(unknowns, starts), *self.sensor(unknowns, ends))

    def is_odometry_whole(self, times: Floats) -> Flags:
        """Whether the logs' own odometry goes from each time to the next with no gap or reset."""
        time, x, y, yaw = self.odometry.T
        intervals, changes = np.diff(time), np.abs([np.diff(x + 1j * y), np.diff(yaw)])
        usual = np.median(intervals)
        speeds = changes / np.maximum(intervals, usual or 1.0)
        is_leap = (changes > _SMALLEST_RESET) & (10.0 * np.percentile(speeds, 98, 1) < speeds.T).T
        breaks = np.append(
            0, np.cumsum(is_leap.any(axis=0) | (intervals > max(SPARSE, GAP * usual)))
        )
        return np.asarray(np.diff(np.interp(times, time, breaks, left=np.nan, right=np.nan)) == 0.0)

    def recorded_steps(self, unknowns: Floats, stamps: Floats) -> Floats:
        """The sensor's motions from each stamp to the next, by the logs' own odometry; or NaN."""
        time, *path = self.odometry.T
        places, yaws = _mounted(
            unknowns, *(np.interp(stamps - unknowns[LAG], time, p) for p in path)
        )
        yaws += unknowns[GYRO_BIAS] * stamps
        steps = steps_between(places[:-1], yaws[:-1], places[1:], yaws[1:])
        return np.where(self.is_odometry_whole(stamps - unknowns[LAG])[:, None], steps, np.nan)

    def _follow(self, factors: Factors) -> Floats:
        left, right = np.diff(self._wheels) * ((factors.left,), (factors.right,))
        path = follow_arcs(Pose(), *body_motion(left, right, factors.track * self.track))
        return np.ascontiguousarray(path.T)


def _mounted(unknowns: Floats, x: Floats, y: Floats, yaw: Floats) -> tuple[Complexes, Floats]:
    offset = complex(unknowns[MOUNT_X], unknowns[MOUNT_Y])
    return x + 1j * y + offset * np.exp(1j * yaw), yaw + unknowns[MOUNT_YAW]


def steps_between(starts: Complexes, yaws: Floats, ends: Complexes, end_yaws: Floats) -> Floats:
    """Rows of ahead, to the left and turn, as seen from each start."""
    shifts = (ends - starts) * np.exp(-1j * yaws)
    return np.column_stack((shifts.real, shifts.imag, end_yaws - yaws))
