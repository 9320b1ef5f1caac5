"""The references that are a series of samples: a pose, a localiser's TF, or a gyro."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d

from robo_sim.core.geometry import Floats
from robo_sim.files.logs.encoder_log import Log, rising
from robo_sim.studies.calibration.model import LAG, SCALE, SPARSE, Drive, steps_between
from robo_sim.studies.calibration.motions import (
    HOW_TO_DRIVE,
    Motions,
    UnreliableError,
    spaced_samples,
)

_STEPS = 600  # in all, as a rule
_FEWEST_STEPS, _MOST_STEPS = 30, 2500  # however noisy the positions; however long the drive
# A step is at least so many deviations of a position's noise, or the noise passes for way.
_DEVIATIONS, _FIRST_DEVIATIONS = 1.5, 10.0
_WIGGLE_PER_DEVIATION = math.sqrt(20.0 * math.log(4.0))  # the median third difference in a plane
_SHORTEST_BY_TF = 0.3  # m; over less, a localiser mostly repeats the odometry
_STANDING_PROGRESS = 0.05  # m/s; standing still shows a gyro's bias, so it counts as progress
_LEAP = 1000.0  # rad; marks where a gyro's rate is missing
_ALIGNED = 2.0  # tracks to either side, over which the wheels' path is laid on bare positions


class Samples:
    """Rows of stamp, x, y and yaw on the drive's axis of time. What is not measured is NaN."""

    def __init__(self, kind: str, drive: Drive, gyro_scale: float = 1.0) -> None:
        self._drive, self._kind = drive, kind
        parts = []
        for log, offset in zip(drive.logs, drive.offsets, strict=True):
            rows = log.localised if kind == "tf" else log.poses
            if kind == "gyro":
                rows = _headings(log, gyro_scale)
            within = (rows[:, 0] >= 0.0) & (rows[:, 0] <= rising(log.time)[-1])
            parts.append(rows[within] + (offset, 0.0, 0.0, 0.0))
        self._stamps, x, y, self._yaws = np.vstack(parts).T
        self._places = x + 1j * y
        # Smooth driving hardly has third differences, so they show the positions' noise.
        wiggles = np.abs(np.nan_to_num(np.diff(self._places, 3)))
        self._noise = np.median(wiggles) / _WIGGLE_PER_DEVIATION if len(wiggles) else 0.0

    def motions(self, unknowns: Floats, *, is_first: bool = False) -> Motions:
        """Between samples that are far enough apart; further for a first look."""
        drive, times = self._drive, self._stamps - unknowns[LAG]
        progress = drive.rolled_at(times)
        if len(np.unique(progress)) < 2:
            raise UnreliableError(
                f"the wheels don't move while there is a reference; {HOW_TO_DRIVE}"
            )
        if self._kind == "gyro":  # a pause in the recording is no standing
            progress += _STANDING_PROGRESS * np.diff(times, prepend=0.0).clip(max=SPARSE).cumsum()
        way, deviations = np.ptp(progress), _FIRST_DEVIATIONS if is_first else _DEVIATIONS
        step = max(
            min(way / _STEPS, 0.25 * drive.track),
            way / _MOST_STEPS,
            min(way / _FEWEST_STEPS, deviations * self._noise / unknowns[SCALE]),
            _SHORTEST_BY_TF * (self._kind == "tf") / unknowns[SCALE],
        )
        keys = spaced_samples(drive, times, progress, step)
        stamps, places, yaws = self._stamps[keys], self._places[keys], self._yaws[keys]
        is_whole, has_headings = drive.is_whole(times[keys]), bool(np.isfinite(yaws).any())
        if not has_headings:
            believed, yaws = drive.sensor(unknowns, stamps)
            products = np.append(0.0, is_whole * np.diff(places) * np.diff(believed).conj())
            window = max(_ALIGNED * drive.track / step, 1.0)
            yaws += np.unwrap(np.angle(gaussian_filter1d(products, window)))
        steps = steps_between(places[:-1], yaws[:-1], places[1:], yaws[1:])
        steps[~is_whole | (np.abs(steps[:, 2]) > 0.5 * _LEAP)] = math.nan
        drift = np.multiply.outer(np.diff(stamps), np.diag((0.0, 0.0, 1.0)))
        return Motions(stamps, steps, drift * (self._kind == "gyro"), has_headings=has_headings)


def _headings(log: Log, gyro_scale: float) -> Floats:
    assert log.gyro is not None
    time = rising(log.time)
    turns = gyro_scale * log.gyro[1:] * np.diff(time)
    yaws = np.append(0.0, np.cumsum(np.where(np.isfinite(turns), turns, _LEAP)))
    return np.column_stack((time, time * np.nan, time * np.nan, yaws))
