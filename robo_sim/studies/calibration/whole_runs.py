"""The methods that trust each run's first pose, and hold the odometry's whole path against it.

Whole runs are left out in turn for their intervals.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares
from scipy.special import chdtri

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Flags, Floats, wrap
from robo_sim.studies.calibration.intervals import FEWEST_PARTS, PARTS, Estimate
from robo_sim.studies.calibration.model import (
    AS_GIVEN,
    IMBALANCE,
    LAG,
    MOUNT,
    SMALLEST_FACTOR,
    TRACK,
    Drive,
    Factors,
    steps_between,
)
from robo_sim.studies.calibration.motions import UnreliableError
from robo_sim.studies.calibration.noise import HEADING, POSITION
from robo_sim.studies.calibration.solver import Fit

# A square may be so many sides too long or short, and may lack its last turn.
_SIDES_OFF, _TURNS = 0.6, (1.25 * math.pi, 2.5 * math.pi)
_MOST_POSES = 20_000  # in all; more add time and nothing else
_NOTICEABLE_OFFSET, _NOTICEABLE_ANGLE = 0.05, math.radians(1.0)  # of the track; rad
_NOTICEABLE_LAG = 0.1  # s
_SHARP = 0.01  # rad, and of the track: the most noise in a first pose that a whole path can rest on
_MISHAP = 0.15  # of the track; a run that misses by more where the fit left it out is broken
_LAGS, _CHANCE = 10, 1e-3  # of the Ljung-Box test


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


def best_estimate(fit: Fit) -> Estimate:
    """The fit's own, unless the residuals refute its noise model and whole paths can stand in.

    The fit takes a step's miss for slip, which stays, or for one sample's error. Real runs also
    have misses that last a while and then go: a drifting clock, a caster that swings round. The
    fit then hangs on the few steps at the runs' ends. Whole paths need no noise model.
    """
    by_parts = Estimate.of(fit)
    if not _has_whole_runs(fit) or _are_independent(fit):
        return by_parts
    try:
        by_runs = _by_paths(fit, noticeable_offsets(fit))
    except (InputError, UnreliableError):  # a run's counts break off
        return by_parts
    gap = by_runs.unknowns - fit.unknowns
    gap[TRACK + 1 :] = 0.0
    # A few runs are too few to leave out in turn. The intervals are to hold both estimates.
    return by_parts._replace(
        unknowns=fit.unknowns + gap,
        folds=by_parts.folds + gap,
        covariance=fit.covariance + 0.25 * np.outer(gap, gap),
    )


def noticeable_offsets(fit: Fit) -> Flags:
    """Whether the reference is clearly off the axle in x, y and yaw, and off the wheels' clock."""
    x, y, yaw, lag = fit.unknowns[[*MOUNT, LAG]]
    at_least = np.abs((x, y, wrap(yaw), lag)) - Estimate.of(fit).margins(np.copy)[[*MOUNT, LAG]]
    offset = _NOTICEABLE_OFFSET * fit.unknowns[TRACK] * fit.drive.track
    return np.asarray(at_least > (offset, offset, _NOTICEABLE_ANGLE, _NOTICEABLE_LAG))


def _has_whole_runs(fit: Fit) -> bool:
    """Three or more, each unbroken, and under a sharp pose with a heading."""
    drive, track = fit.drive, fit.unknowns[TRACK] * fit.drive.track
    if len(drive.logs) < FEWEST_PARTS or drive.is_taped:
        return False
    runs, noise = drive.run_at(fit.stamps), np.sqrt(fit.noise.variances[[HEADING, POSITION]])
    is_inside = runs[1:] == runs[:-1]
    misses = (fit.motions.steps - fit.predicted(fit.unknowns)) * (1.0, 1.0, 0.5 * track)
    left_out = np.where((is_inside & ~fit.is_used)[:, None], misses, 0.0)  # NaN at a break
    sums = [np.cumsum(left_out[runs[1:] == run], axis=0) for run in np.unique(runs)]
    is_unbroken = np.all(np.abs(np.concatenate(sums)) < _MISHAP * track)
    return bool(is_unbroken and np.all(noise < _SHARP * np.array((1.0, track))))


def _are_independent(fit: Fit) -> bool:
    """The Ljung-Box test of the whitened residuals, ahead, aside and in turning together."""
    white = fit.noise.whiten(fit.residuals(fit.unknowns)).reshape(-1, 3)[fit.is_used]
    products = [np.sum(white[lag:] * white[:-lag], axis=0) for lag in range(1, _LAGS + 1)]
    correlations = np.array(products) / (np.sum(white**2, axis=0) + 1e-30)
    return bool(len(white) * np.sum(correlations**2) < chdtri(correlations.size, _CHANCE))


def by_paths(fit: Fit) -> Estimate:
    """Least squares on the positions, of a reference that is on the axle and on time."""
    if len(fit.drive.logs) < FEWEST_PARTS:
        raise InputError(f"--method paths needs at least {FEWEST_PARTS} runs")
    return _by_paths(fit, np.zeros(4, dtype=bool))


def _by_paths(fit: Fit, has_offsets: Flags) -> Estimate:
    free, start = [index for index in fit.free if index <= TRACK], fit.unknowns.copy()
    start[[*MOUNT, LAG]] *= has_offsets
    runs = [Run(fit.drive, number) for number in range(len(fit.drive.logs))]

    def with_values(values: Floats) -> Floats:
        unknowns = start.copy()
        unknowns[free] = values
        return unknowns

    def residuals(values: Floats) -> Floats:
        return np.concatenate([run.errors(with_values(values)) for run in runs]).ravel()

    solution = least_squares(residuals, start[free], method="lm")
    owners = np.repeat(np.arange(len(runs)), [run.errors(start).size for run in runs])

    def solve(chosen: list[Run]) -> Floats:
        """One Gauss-Newton step from the solution for all runs."""
        rows = np.isin(owners, [runs.index(run) for run in chosen])
        step = np.linalg.lstsq(solution.jac[rows], solution.fun[rows], rcond=None)[0]
        return with_values(solution.x - step)

    return _estimate(fit, runs, free, solve)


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

    return _estimate(
        fit, [Run(fit.drive, n) for n in range(len(fit.drive.logs))], [IMBALANCE, TRACK], solve
    )


def _estimate(
    fit: Fit, runs: list[Run], free: list[int], solve: Callable[[list[Run]], Floats]
) -> Estimate:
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
