"""The estimate of each calibration method, with jackknife confidence intervals.

The jackknife leaves out each block of the drive in turn. That shows errors which the noise model
lacks, and gives held-out predictions. The methods `paths` and `umbmark` trust each run's first
pose, compare the odometry's whole path with the reference, and leave out whole runs.
"""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult, least_squares
from scipy.special import chdtri, stdtrit

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Bools, Floats
from robo_sim.core.planar import wrap_angle
from robo_sim.studies.calibration import model
from robo_sim.studies.calibration.model import IMBALANCE, LAG, MOUNT, NOMINAL, TRACK, DriveData
from robo_sim.studies.calibration.solver import HEADING, POSITION, MotionFit, with_values

_MIN_FOLDS, _MAX_FOLDS = 3, 12
_DIFFERENCE_STEP = 1e-6
_SIDES_TOLERANCE = 0.6  # sides by which a square may be too long or short
_MAX_POSES = 20_000  # in all; more add time and nothing else
_MIN_OFFSET, _MIN_ANGLE, _MIN_LAG = 0.05, math.radians(1.0), 0.1  # of the track; rad; s
_MAX_POSE_STD = 0.01  # rad, and of the track: the most noise in a first pose that a path rests on
_MAX_OUTLIER_ERROR = 0.15  # of the track; a run whose outliers add up to more is broken
_LJUNG_BOX_LAGS, _LJUNG_BOX_ALPHA = 10, 1e-3


class Jackknife(NamedTuple):
    """An estimate of the unknowns, with its leave-one-block-out replicates."""

    unknowns: Floats
    free: list[int]
    folds: Floats  # a row of unknowns for each block left out; none if there are too few blocks
    blocks: NDArray[np.intp]  # for each step
    covariance: Floats  # by the noise model

    def half_widths(
        self, function: Callable[[Floats], Floats] = np.copy, confidence: float = 0.95
    ) -> Floats:
        """Return the half-widths of the confidence intervals of a function of the unknowns.

        Each is the jackknife's or the noise model's, whichever is wider; NaN without folds.
        """
        count, value = len(self.folds), function(self.unknowns)
        if not count:
            return math.nan * value
        by_folds = math.sqrt(count - 1) * np.std([function(fold) for fold in self.folds], axis=0)
        perturbed = self.unknowns + _DIFFERENCE_STEP * np.eye(len(self.unknowns))
        jacobian = np.array([function(row) - value for row in perturbed]) / _DIFFERENCE_STEP
        stds = np.maximum(by_folds, np.sqrt(np.diag(jacobian.T @ self.covariance @ jacobian)))
        return np.asarray(stdtrit(count - 1, 0.5 + 0.5 * confidence) * stds)

    def held_out(self, predict: Callable[[Floats], Floats]) -> Floats:
        """Predict each step with the fold that left it out."""
        rows = predict(self.unknowns)
        for block, fold in enumerate(self.folds):
            rows[self.blocks == block] = predict(fold)[self.blocks == block]
        return rows


def jackknife_fit(fit: MotionFit) -> Jackknife:
    """Refit without each block of steps. One Gauss-Newton step suffices for so small a change."""
    inliers = int(fit.is_inlier.sum())
    count = min(_MAX_FOLDS, inliers)
    blocks = (np.cumsum(fit.is_inlier) - 1).clip(min=0) * count // inliers
    rows = np.append(blocks.repeat(3), [-1] * len(fit.free))  # the prior's rows always stay
    folds = [
        with_values(fit.unknowns, fit.free, _gauss_newton_step(fit.solution, rows != block))
        for block in range(count if count >= _MIN_FOLDS else 0)
    ]
    return Jackknife(fit.unknowns, fit.free, np.array(folds), blocks, fit.covariance)


def significant_offsets(fit: MotionFit) -> Bools:
    """Whether the reference is clearly off the axle in x, y and yaw, and off the wheels' clock."""
    x, y, yaw, lag = fit.unknowns[[*MOUNT, LAG]]
    at_least = (
        np.abs((x, y, wrap_angle(yaw), lag)) - jackknife_fit(fit).half_widths()[[*MOUNT, LAG]]
    )
    offset = _MIN_OFFSET * fit.track
    return np.asarray(at_least > (offset, offset, _MIN_ANGLE, _MIN_LAG))


def estimate_from_poses(fit: MotionFit, method: str, side: float) -> Jackknife:
    """Estimate the geometry from a true pose, by the method `fit`, `paths` or `umbmark`.

    `fit` takes a residual for slip, which stays, or for one sample's error. Real runs also have
    errors that last a while and then go: a drifting clock, a caster that swings round. The result
    then depends on the few steps at the runs' ends. So if the residuals are autocorrelated, `fit`
    falls back on whole paths, which need no noise model.
    """
    if method == "umbmark":
        return _umbmark(fit, side)
    if method == "paths":
        if len(fit.drive.logs) < _MIN_FOLDS:
            raise InputError(f"--method paths needs at least {_MIN_FOLDS} runs")
        return _fit_paths(fit, np.zeros(4, dtype=bool))
    estimate = jackknife_fit(fit)
    if _has_clean_runs(fit) and not _passes_ljung_box(fit):
        with contextlib.suppress(InputError, model.UnreliableError):  # a run's counts break off
            shift = _fit_paths(fit, significant_offsets(fit)).unknowns - fit.unknowns
            shift[TRACK + 1 :] = 0.0
            # A few runs are too few to leave out in turn. The intervals must hold both estimates.
            return estimate._replace(
                unknowns=fit.unknowns + shift,
                folds=estimate.folds + shift,
                covariance=fit.covariance + 0.25 * np.outer(shift, shift),
            )
    return estimate


def check_squares(drive: DriveData, side: float) -> None:
    """Raise InputError unless the logs are single squares, in both directions, as UMBmark needs."""
    runs = [_RunPath(drive, index) for index in range(len(drive.logs))]
    for run in runs:
        is_one_lap = 1.25 * math.pi < abs(run.turn) < 2.5 * math.pi  # it may lack its last turn
        if not (is_one_lap and abs(run.length / side - 4.0) <= _SIDES_TOLERANCE):
            raise InputError(
                f"{run.name}: drives {run.length:.2f} m and turns {math.degrees(run.turn):.0f} "
                f"degrees, but UMBmark needs one square with --side {side:g}"
            )
    if len({run.turn > 0.0 for run in runs}) < 2:
        raise InputError("UMBmark needs both clockwise and counter-clockwise squares")


class _RunPath:
    """One log's true positions, relative to its first true pose."""

    def __init__(self, drive: DriveData, index: int) -> None:
        log, self._drive = drive.logs[index], drive
        count = min(len(log.poses), _MAX_POSES // len(drive.logs))
        time, x, y, yaw = log.poses[np.linspace(0, len(log.poses) - 1, count, dtype=int)].T
        self._stamps = np.clip(time, 0.0, log.time.max()) + drive.offsets[index]
        if math.isnan(yaw[0]) or not drive.is_continuous(self._stamps).all():
            raise InputError(f"{log.name}: this method needs a true heading and unbroken counts")
        self.name, positions = log.name, x + 1j * y
        self._truth = model.steps_between(positions[:1], yaw[:1], positions, yaw)[:, :2]
        ((left,), (right,)) = drive.wheel_increments(self._stamps[[0, -1]])
        self.length, self.turn = abs(0.5 * (left + right)), (right - left) / drive.track

    def position_errors(self, unknowns: Floats) -> Floats:
        """Return truth minus odometry, as rows of x and y in the frame of the start."""
        predicted = self._drive.predict_steps(unknowns, self._stamps[:1], self._stamps)
        return self._truth - predicted[:, :2]


def _has_clean_runs(fit: MotionFit) -> bool:
    """Whether there are three or more runs, each unbroken and with a precise pose and heading."""
    if len(fit.drive.logs) < _MIN_FOLDS or fit.drive.is_taped:
        return False
    runs, stds = fit.drive.log_index(fit.stamps), np.sqrt(fit.noise.variances[[HEADING, POSITION]])
    errors = (fit.motions.steps - fit.predicted_steps(fit.unknowns)) * (1.0, 1.0, 0.5 * fit.track)
    is_outlier = (runs[1:] == runs[:-1]) & ~fit.is_inlier
    errors = np.where(is_outlier[:, None], errors, 0.0)  # NaN at a break
    sums = [np.cumsum(errors[runs[1:] == run], axis=0) for run in np.unique(runs)]
    is_unbroken = np.all(np.abs(np.concatenate(sums)) < _MAX_OUTLIER_ERROR * fit.track)
    return bool(is_unbroken and np.all(stds < _MAX_POSE_STD * np.array((1.0, fit.track))))


def _passes_ljung_box(fit: MotionFit) -> bool:
    """Whether the whitened residuals show no autocorrelation, in all three components together."""
    white = fit.noise.whiten(fit.residuals(fit.unknowns)).reshape(-1, 3)[fit.is_inlier]
    products = [np.sum(white[lag:] * white[:-lag], axis=0) for lag in range(1, _LJUNG_BOX_LAGS + 1)]
    correlations = np.array(products) / (np.sum(white**2, axis=0) + 1e-30)
    return bool(len(white) * np.sum(correlations**2) < chdtri(correlations.size, _LJUNG_BOX_ALPHA))


def _fit_paths(fit: MotionFit, keep_offsets: Bools) -> Jackknife:
    """Fit the geometry to the positions along whole runs, by ordinary least squares.

    `keep_offsets` says which of the fit's mount x, y, yaw and lag apply; the others are zero.
    """
    free, initial = [index for index in fit.free if index <= TRACK], fit.unknowns.copy()
    initial[[*MOUNT, LAG]] *= keep_offsets
    runs = [_RunPath(fit.drive, index) for index in range(len(fit.drive.logs))]

    def residuals(values: Floats) -> Floats:
        unknowns = with_values(initial, free, values)
        return np.concatenate([run.position_errors(unknowns) for run in runs]).ravel()

    solution = least_squares(residuals, initial[free], method="lm")
    sizes = [run.position_errors(initial).size for run in runs]

    def solve(is_used: Bools) -> Floats:
        return with_values(initial, free, _gauss_newton_step(solution, is_used.repeat(sizes)))

    return _jackknife_runs(fit, free, solve)


def _umbmark(fit: MotionFit, side: float) -> Jackknife:
    """Estimate the radii's ratio and the track by UMBmark (Borenstein and Feng, 1996).

    It takes the squares' end errors along the first side. A wrong track spoils each corner, with
    the same error both ways round. Unequal wheels bend each side, with opposite errors.
    """
    runs = [_RunPath(fit.drive, index) for index in range(len(fit.drive.logs))]
    errors = np.array([run.position_errors(np.array(NOMINAL))[-1, 0] for run in runs])
    is_clockwise = np.array([run.turn < 0.0 for run in runs])

    def solve(is_used: Bools) -> Floats:
        groups = errors[is_used & is_clockwise], errors[is_used & ~is_clockwise]
        if not all(map(len, groups)):
            return np.full(len(NOMINAL), math.nan)
        clockwise, counter = (group.mean() for group in groups)
        corner_error, bend = np.array((clockwise + counter, clockwise - counter)) / (-4.0 * side)
        unknowns = np.array(NOMINAL)
        unknowns[TRACK] = (0.5 * math.pi) / (0.5 * math.pi - corner_error)
        # Half the track over the radius of the bent side.
        unknowns[IMBALANCE] = fit.drive.track * unknowns[TRACK] * math.sin(0.5 * bend) / side
        return unknowns

    return _jackknife_runs(fit, [IMBALANCE, TRACK], solve)


def _jackknife_runs(fit: MotionFit, free: list[int], solve: Callable[[Bools], Floats]) -> Jackknife:
    """Solve with all runs, and without each block of runs. `solve` takes a mask of the runs."""
    run_blocks = np.arange(len(fit.drive.logs)) % _MAX_FOLDS
    unknowns = solve(np.full(len(run_blocks), True))
    if min(model.Factors.from_unknowns(unknowns)) < model.MIN_FACTOR:
        raise model.UnreliableError("no wheel geometry explains the whole runs; try --method fit")
    folds = np.array([solve(run_blocks != block) for block in np.unique(run_blocks)])
    if np.isnan(folds).any() or len(folds) < _MIN_FOLDS:
        folds = folds[:0]
    blocks = fit.drive.log_index(fit.stamps[1:]) % _MAX_FOLDS
    return Jackknife(unknowns, free, folds, blocks, np.zeros_like(fit.covariance))


def _gauss_newton_step(solution: OptimizeResult, rows: Bools) -> Floats:
    """Return a least-squares solution after one Gauss-Newton step on only some of its residuals."""
    step = np.linalg.lstsq(solution.jac[rows], solution.fun[rows], rcond=None)[0]
    return np.asarray(solution.x - step)
