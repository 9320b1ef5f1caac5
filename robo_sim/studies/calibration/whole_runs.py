"""The methods that trust each run's first pose, and hold the odometry's whole path against it.

They know of no mount or lag. Whole runs are left out in turn for their intervals.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.studies.calibration.intervals import FEWEST_PARTS, PARTS, Estimate
from robo_sim.studies.calibration.model import (
    AS_GIVEN,
    IMBALANCE,
    SMALLEST_FACTOR,
    TRACK,
    Drive,
    Factors,
    steps_between,
)
from robo_sim.studies.calibration.motions import UnreliableError
from robo_sim.studies.calibration.solver import Fit

# A square may be so many sides too long or short, and may lack its last turn.
_SIDES_OFF, _TURNS = 0.6, (1.25 * math.pi, 2.5 * math.pi)
_MOST_POSES = 20_000  # in all; more add time and nothing else


class Run:
    """A log's motions from its first true pose to each later one."""

    def __init__(self, drive: Drive, number: int) -> None:
        log, self.drive = drive.logs[number], drive
        count = min(len(log.poses), _MOST_POSES // len(drive.logs))
        poses = log.poses[np.linspace(0, len(log.poses) - 1, count, dtype=int)]
        stamps = np.clip(poses[:, 0], 0.0, log.time.max()) + drive.offsets[number]
        if math.isnan(poses[0, 3]) or not drive.is_whole(stamps).all():
            raise InputError(f"{log.name}: this method needs a true heading and unbroken counts")
        places, self.name, self._stamps = poses[:, 1] + 1j * poses[:, 2], log.name, stamps
        self._shifts = steps_between(places[:1], poses[:1, 3], places, poses[:, 3])[:, :2]
        ((left,), (right,)) = np.diff(drive.wheels_at(stamps[[0, -1]]))
        self.length, self.turn = abs(0.5 * (left + right)), (right - left) / drive.track

    def errors(self, unknowns: Floats) -> Floats:
        """Truth minus odometry, as rows of x and y in the frame of the start."""
        return self._shifts - self.drive.steps(unknowns, self._stamps[:1], self._stamps)[:, :2]


def by_paths(fit: Fit) -> Estimate:
    """Plain least squares on the positions. It takes up some flaws that the model lacks."""
    free = [index for index in fit.free if index <= TRACK]
    if len(fit.drive.logs) < FEWEST_PARTS:
        raise InputError(f"--method paths needs at least {FEWEST_PARTS} runs")

    def with_values(values: Floats) -> Floats:
        unknowns = np.array(AS_GIVEN)
        unknowns[free] = values
        return unknowns

    def solve(runs: list[Run]) -> Floats:
        def residuals(values: Floats) -> Floats:
            return np.concatenate([run.errors(with_values(values)) for run in runs]).ravel()

        return with_values(least_squares(residuals, fit.unknowns[free]).x)

    return _estimate(fit, free, solve)


def check_squares(drive: Drive, side: float) -> None:
    """Raises InputError unless the logs are what UMBmark needs."""
    runs = [Run(drive, number) for number in range(len(drive.logs))]
    for run in runs:
        if abs(run.length / side - 4.0) > _SIDES_OFF or not _TURNS[0] < abs(run.turn) < _TURNS[1]:
            raise InputError(
                f"{run.name}: drives {run.length:.2f} m and turns {math.degrees(run.turn):.0f} "
                f"degrees, but UMBmark needs one square with --side {side:g}"
            )
    if len({run.turn > 0.0 for run in runs}) < 2:
        raise InputError("UMBmark needs both clockwise and counter-clockwise squares")


def by_umbmark(fit: Fit, side: float) -> Estimate:
    """Borenstein and Feng, 1996. It takes the end errors along the first side, and keeps the scale.

    A wrong track spoils each corner, with the same error both ways round. Unequal wheels bend each
    side, with opposite ones.
    """

    def solve(runs: list[Run]) -> Floats:
        errors = np.array([run.errors(np.array(AS_GIVEN))[-1, 0] for run in runs])
        is_clockwise = np.array([run.turn < 0.0 for run in runs])
        if is_clockwise.all() or not is_clockwise.any():
            return np.full(len(AS_GIVEN), math.nan)
        clockwise, counter = errors[is_clockwise].mean(), errors[~is_clockwise].mean()
        corner_error, bend = np.array((clockwise + counter, clockwise - counter)) / (-4.0 * side)
        unknowns = np.array(AS_GIVEN)
        unknowns[TRACK] = (0.5 * math.pi) / (0.5 * math.pi - corner_error)
        # Half the track over the radius of the bent side.
        unknowns[IMBALANCE] = fit.drive.track * unknowns[TRACK] * math.sin(0.5 * bend) / side
        return unknowns

    return _estimate(fit, [IMBALANCE, TRACK], solve)


def _estimate(fit: Fit, free: list[int], solve: Callable[[list[Run]], Floats]) -> Estimate:
    runs = [Run(fit.drive, number) for number in range(len(fit.drive.logs))]
    folds = np.array(
        [
            solve([run for number, run in enumerate(runs) if number % PARTS != part])
            for part in range(min(len(runs), PARTS) if len(runs) > 1 else 0)
        ]
    )
    folds = folds[:0] if np.isnan(folds).any() or len(folds) < FEWEST_PARTS else folds
    if min(Factors.of(solve(runs))) < SMALLEST_FACTOR:
        raise UnreliableError("no wheel geometry explains the whole runs; try --method fit")
    parts = fit.drive.run_at(fit.stamps[1:]) % PARTS
    return Estimate(solve(runs), free, folds, parts, np.zeros_like(fit.covariance))
