"""Generalised least squares on a chain of steps, with a maximum-likelihood noise model.

Slip accumulates along the chain. An error in one sample's pose or stamp does not: it enters the
step before the sample and leaves with the step after. So the residuals' covariance is block
tridiagonal. Weighting by it relies on short motions where the wheels slip, and on long ones where
the reference is noisy.

Each iteration rejects outliers, estimates the noise, solves, and corrects the samples' headings and
stamps. Without those corrections their noise would enter the Jacobian, and bias the geometry.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.linalg.lapack import dtbtrs
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.optimize import least_squares, minimize

from robo_sim.core.geometry import Bools, Floats
from robo_sim.studies.calibration import model
from robo_sim.studies.calibration.model import LAG, SCALE, TRACK, DriveData, Factors, Motions

# The noise sources: three for each step, and four for each sample.
_SOURCES = SLIP, SKID, SENSOR_DRIFT, SENSOR_NOISE, POSITION, HEADING, STAMP = range(7)

MIN_STEPS = 8  # to estimate each noise source; with fewer, all noise counts as slip
# Each unknown's standard deviation about its initial value. It only decides what no data does.
WEAK_PRIOR = np.array((1.0, 0.2, 1.0, 0.5, 0.5, 2.0, 0.5, 0.03))

_OUTLIER_MEDIANS = 7.5  # times the median residual, which is 5 standard deviations
_INLIER_STDS, _INITIAL_STD = 4.0, 1e-9
_BLOCKED_FRACTION = 0.6  # of the travel; such a residual is never noise, even if most steps have it
# For each iteration, the residual that any step may have: a fraction of its length, and metres per
# radian of turn while the mount is unknown. The first iterations start far from the solution.
_TOLERANCES = ((0.5, 1.0), (0.25, 0.2), (0.1, 0.0), (0.03, 0.0), (0.03, 0.0))

_MIN_VARIANCE = 1e-10  # m^2 or rad^2; keeps the covariance of exact data positive definite
_GUESSED_HEADING_VARIANCE = 0.1  # rad^2
_LOG_VARIANCE_BOUNDS = (-18.0, 4.0)  # relative to what a variance would be as the only noise
_TWIST_WINDOW = 0.05  # s to either side; over less, a speed is mostly quantization noise
_HIDDEN_SLIP_CANDIDATES = (1e-9 * 2.0 ** np.arange(24)).tolist()  # m^2/m
_DEVIANCE_95 = 3.84  # chi-squared with one degree of freedom
_XY, _YAW = np.diag((1.0, 1.0, 0.0)), np.diag((0.0, 0.0, 1.0))


class MotionFit:
    """The fit of the `free` unknowns to a reference's motions. The others keep their initial value.

    `covariance` is that of all unknowns, and `track` the fitted one in metres.
    """

    def __init__(
        self, drive: DriveData, motions: Motions, initial: Floats, free: list[int], prior: Floats
    ) -> None:
        self.drive, self.motions, self.free = drive, motions, free
        self.unknowns, self.stamps = initial.copy(), motions.stamps
        self._heading_errors = np.zeros(len(motions.stamps))
        stds = np.full_like(motions.steps, _INITIAL_STD)

        def weighted_residuals(values: Floats) -> Floats:
            residuals = self.residuals(with_values(self.unknowns, free, values))
            return np.append(self.noise.whiten(residuals), (values - initial[free]) / prior[free])

        for tolerances in _TOLERANCES:
            self.travel = drive.step_travel(self.unknowns, self.stamps)
            self.is_inlier = self._find_inliers(stds, *tolerances)
            self._mask = np.isfinite(motions.steps) & self.is_inlier[:, None]
            self.noise = NoiseModel(drive, motions, self.unknowns, self.stamps, self._mask)
            sources = list(_SOURCES) if self.is_inlier.sum() >= MIN_STEPS else [SLIP]
            self.noise.fit_variances(residuals := self.residuals(self.unknowns), sources)
            self.slip, self.hidden_slip = self.noise.bound_slip(residuals)
            self.solution = least_squares(weighted_residuals, self.unknowns[free], method="lm")
            solved = with_values(self.unknowns, free, self.solution.x)
            if not min(Factors.from_unknowns(solved)) > model.MIN_FACTOR:
                raise model.UnreliableError("the solution has a size near zero")
            self._heading_errors, delays = self.noise.sample_errors(self.residuals(solved))
            self.unknowns, self.stamps = solved, motions.stamps - delays
            stds = self.noise.residual_stds()
        self.covariance = np.zeros((len(initial), len(initial)))
        self.covariance[np.ix_(free, free)] = np.linalg.inv(self.solution.jac.T @ self.solution.jac)

    @property
    def track(self) -> float:
        return float(self.unknowns[TRACK] * self.drive.track)

    def measured_steps(self) -> Floats:
        """Return the reference's steps, corrected for the errors of its headings."""
        ahead, left, turn = self.motions.steps.T
        shifts = (ahead + 1j * left) * np.exp(1j * self._heading_errors[:-1])
        return np.column_stack((shifts.real, shifts.imag, turn - np.diff(self._heading_errors)))

    def predicted_steps(self, unknowns: Floats) -> Floats:
        """Return the sensor's steps between the corrected stamps, by the encoders."""
        return self.drive.predict_steps(unknowns, self.stamps[:-1], self.stamps[1:])

    def residuals(self, unknowns: Floats) -> Floats:
        """Return measured minus predicted steps, with zeros for outliers.

        A change of lag is linearised, since the ticks' quantization makes its effect jagged.
        """
        predicted = self.predicted_steps(with_values(unknowns, [LAG], self.unknowns[[LAG]]))
        delays = self.motions.stamps - self.stamps - (unknowns[LAG] - self.unknowns[LAG])
        residuals = np.where(self._mask, self.measured_steps() - predicted, 0.0)
        return residuals + self.noise.propagate(self._heading_errors, delays)

    def _find_inliers(self, stds: Floats, fraction: float, lever_arm: float) -> Bools:
        """Flag the steps to fit, by testing single steps and then windows of steps.

        One step shows a jump. A blocked robot shows only over a distance that exceeds the noise.
        """
        inliers, stamps = self.motions.has_typical_length(self.drive), self.motions.stamps
        predicted = self.drive.predict_steps(self.unknowns, stamps[:-1], stamps[1:])
        # A turn counts as the wheels' travel for it.
        errors = np.nan_to_num(self.measured_steps() - predicted) * (1.0, 1.0, 0.5 * self.track)
        errors[:, 2] *= self.motions.has_headings
        median_error = np.median(np.abs(errors[inliers]), axis=0).max()
        distance = max(self.track, 2.0 * _OUTLIER_MEDIANS * median_error)
        window = min(math.ceil(distance / self.travel[inliers].mean()), inliers.sum() // 4) or 1
        for count in (1, window):
            error, length, turn, std = (
                count * np.abs(uniform_filter1d(rows * inliers[:, None], count, 0, mode="constant"))
                for rows in (errors, self.travel[:, None], predicted[:, 2:], stds)
            )
            typical = np.median(error[inliers] / std[inliers], axis=0)
            # Dropping a step that the noise explains would leave its neighbour's opposite error in.
            limit = np.maximum(_OUTLIER_MEDIANS * typical, _INLIER_STDS / math.sqrt(count)) * std
            if count == window:
                limit = np.minimum(limit, _BLOCKED_FRACTION * length)
            allowed = fraction * np.maximum(length, self.track) + lever_arm * turn * (1.0, 1.0, 0.0)
            allowed += self.unknowns[SCALE] * self.drive.tick_length
            inliers &= ~maximum_filter1d((error > np.maximum(limit, allowed)).any(axis=1), count)
            if not inliers.any():
                raise model.UnreliableError("every step is an outlier")
        return inliers


def with_values(unknowns: Floats, indices: list[int], values: Floats) -> Floats:
    """Return a copy of the unknowns with other values at some indices."""
    copy = unknowns.copy()
    copy[indices] = values
    return copy


class NoiseModel:
    """The covariance of the residuals in `mask`: a sum of banded matrices times `variances`."""

    def __init__(
        self, drive: DriveData, motions: Motions, unknowns: Floats, stamps: Floats, mask: Bools
    ) -> None:
        ahead, left, turn = drive.predict_steps(unknowns, stamps[:-1], stamps[1:]).T
        around = (stamps - _TWIST_WINDOW, stamps + _TWIST_WINDOW)
        self._twists = drive.predict_steps(unknowns, *around) / (2.0 * _TWIST_WINDOW)
        # The Jacobians of a step by the poses at its start and at its end, each in its own frame.
        zero, one, cos, sin = 0.0 * turn, 0.0 * turn + 1.0, np.cos(turn), np.sin(turn)
        by_start = -np.array([(one, zero, -left), (zero, one, ahead), (zero, zero, one)])
        by_end = np.array([(cos, -sin, zero), (sin, cos, zero), (zero, zero, one)])
        self._by_start, self._by_end = by_start.transpose(2, 0, 1), by_end.transpose(2, 0, 1)

        # Slip in mid-step moves the step's end ahead, or rotates it about the middle.
        travel = drive.step_travel(unknowns, stamps)
        forward = 0.5 * turn - unknowns[model.MOUNT_YAW]
        push = 0.5 * np.column_stack((np.cos(forward), np.sin(forward), zero))
        swing = np.column_stack((-0.5 * left, 0.5 * ahead, one)) / (unknowns[TRACK] * drive.track)
        bend = np.multiply.outer((travel * swing[:, 2]) ** 2 / 24.0, _XY)
        zeros = np.zeros_like(bend)
        per_step = (
            2.0 * travel[:, None, None] * (_outer(push) + _outer(swing) + bend),
            np.multiply.outer(travel, _XY) * motions.has_headings,
            motions.step_covariances + zeros,
        )
        per_sample = (motions.sample_covariances, _XY, _YAW, _outer(self._twists))
        constant = motions.degenerate_covariances + _MIN_VARIANCE * np.eye(3) + zeros
        self._all_bands = np.array(
            [_to_banded(blocks, zeros[1:]) for blocks in per_step]
            + [self._sample_bands(blocks) for blocks in per_sample]
            + [_to_banded(constant, zeros[1:])]
        )
        # A residual outside the mask is 0, with variance 1, and correlated with no other.
        pair_mask = sliding_window_view(np.append(mask, [False] * 5), mask.size) & mask.ravel()
        self._bands = self._all_bands[:-1] * pair_mask
        self._constant = self._all_bands[-1] * pair_mask
        self._constant[0] += ~mask.ravel()
        self._mask, self.variances = mask, np.zeros(len(_SOURCES))
        self.variances[HEADING] = 0.0 if motions.has_headings else _GUESSED_HEADING_VARIANCE

    def fit_variances(self, residuals: Floats, sources: list[int]) -> None:
        """Set the `variances` of these noise sources by maximum likelihood."""
        powers = np.mean(residuals**2, axis=0) + _MIN_VARIANCE
        unit_powers = self._bands[:, 0].reshape(len(self._bands), -1, 3).mean(axis=1)
        sources = [i for i in sources if unit_powers[i].any() and not self.variances[i]]
        scales = 1.0 / (unit_powers[sources] / powers).max(axis=1)

        def cost(logarithms: Floats) -> float:
            self.variances[sources] = scales * np.exp(logarithms)
            return self.deviance(residuals) / len(residuals)

        initial, bounds = np.full(len(sources), -1.0), [_LOG_VARIANCE_BOUNDS] * len(sources)
        cost(minimize(cost, initial, bounds=bounds, options={"ftol": 1e-6, "eps": 1e-4}).x)

    def deviance(self, residuals: Floats) -> float:
        """Return twice the negative log-likelihood, and update the factor that `whiten` uses."""
        covariance = self._constant + np.tensordot(self.variances, self._bands, 1)
        self._cholesky = cholesky_banded(covariance, lower=True, check_finite=False)
        return float(np.sum(self.whiten(residuals) ** 2) + 2.0 * np.log(self._cholesky[0]).sum())

    def bound_slip(self, residuals: Floats) -> tuple[float, float]:
        """Return slip's variance, and how much more the other noise could hide (to a factor of 2).

        Hidden slip still spoils an estimate, so the model's slip is raised to half of that.
        """
        slip, best_deviance = float(self.variances[SLIP]), self.deviance(residuals)
        for hidden in _HIDDEN_SLIP_CANDIDATES:
            self.variances[SLIP] = slip + hidden
            if self.deviance(residuals) > best_deviance + _DEVIANCE_95:
                break
        self.variances[SLIP] = max(slip, 0.5 * hidden)
        self.deviance(residuals)
        return slip, hidden

    def residual_stds(self) -> Floats:
        """Return the modelled standard deviations of all steps, without the heading noise term."""
        variances = np.append(self.variances * (np.array(_SOURCES) != HEADING), 1.0)
        return np.asarray(np.sqrt(variances @ self._all_bands[:, 0]).reshape(-1, 3))

    def whiten(self, residuals: Floats) -> Floats:
        """Return the residuals flattened, decorrelated and scaled to unit variance."""
        return np.asarray(dtbtrs(self._cholesky, residuals.reshape(-1, 1), uplo="L")[0][:, 0])

    def sample_errors(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Return the most likely error of each sample's heading, and the delay of its stamp."""
        weighted = cho_solve_banded((self._cholesky, True), residuals.ravel()).reshape(-1, 1, 3)
        gradients = np.pad((weighted @ self._by_start)[:, 0], ((0, 1), (0, 0)))
        gradients[1:] += (weighted @ self._by_end)[:, 0]
        delays = -self.variances[STAMP] * np.sum(gradients * self._twists, axis=1)
        return self.variances[HEADING] * gradients[:, 2], delays

    def propagate(self, heading_errors: Floats, delays: Floats) -> Floats:
        """Return what the samples' heading errors and stamp delays add to the residuals."""
        errors = -delays[:, None] * self._twists
        errors[:, 2] += heading_errors
        effects = self._by_start @ errors[:-1, :, None] + self._by_end @ errors[1:, :, None]
        return np.asarray(effects[:, :, 0] * self._mask)

    def _sample_bands(self, covariances: Floats | float) -> Floats:
        """Return the residuals' banded covariance that follows from each sample's covariance."""
        blocks = np.broadcast_to(covariances, (len(self._twists), 3, 3))
        start, end = self._by_start @ blocks[:-1], self._by_end @ blocks[1:]
        start_t, end_t = self._by_start.swapaxes(1, 2), self._by_end.swapaxes(1, 2)
        return _to_banded(start @ start_t + end @ end_t, start[1:] @ end_t[:-1])


def _outer(rows: Floats) -> Floats:
    """Return each row's outer product with itself."""
    return rows[:, :, None] * rows[:, None, :]


def _to_banded(diagonal: Floats, below: Floats) -> Floats:
    """Pack a block tridiagonal matrix for LAPACK: a row for each of the six lower diagonals."""
    columns = np.concatenate((diagonal, np.pad(below, ((0, 1), (0, 2), (0, 0)))), axis=1)
    return np.array([columns.diagonal(-offset, 1, 2).ravel() for offset in range(6)])
