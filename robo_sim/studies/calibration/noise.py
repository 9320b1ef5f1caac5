"""The covariance of a chain's residuals, with each kind of noise sized by maximum likelihood.

Slip adds up along the chain. An error in one sample's pose or stamp does not: it enters the step
before the sample and leaves with the step after. So the covariance is block tridiagonal. Weighing
by it relies on short motions where the wheels slip, and on long ones where the reference is noisy.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.linalg.lapack import dtbtrs
from scipy.optimize import minimize

from robo_sim.core.geometry import Flags, Floats
from robo_sim.studies.calibration.model import MOUNT_YAW, TRACK, Drive
from robo_sim.studies.calibration.motions import Motions

# The kinds of noise: three of a step, and four of a sample.
KINDS = SLIP, SKID, OWN_DRIFT, OWN_NOISE, POSITION, HEADING, STAMP = range(7)

_FLOOR = 1e-10  # m^2 or rad^2; with it, exact data still has a covariance that can be factored
_NO_HEADING = 0.1  # rad^2; the variance of a heading that is only guessed
# The search's range: the logarithm of a variance over what it would be as the only noise.
_SEARCHED = (-18.0, 4.0)
_SPEED_WINDOW = 0.05  # s to either side; over less, a speed is mostly the ticks' rounding
_HIDDEN_SLIPS = (1e-9 * 2.0 ** np.arange(24)).tolist()  # m^2/m
_UNLIKELY = 3.84  # in deviance; chi-squared of one degree of freedom at 95%
_PLANE, _TURN = np.diag((1.0, 1.0, 0.0)), np.diag((0.0, 0.0, 1.0))


class Noise:
    """Linearised at these unknowns and stamps. Only the `used` residuals count."""

    def __init__(
        self, drive: Drive, motions: Motions, unknowns: Floats, stamps: Floats, used: Flags
    ) -> None:
        ahead, left, turn = drive.steps(unknowns, stamps[:-1], stamps[1:]).T
        around = (stamps - _SPEED_WINDOW, stamps + _SPEED_WINDOW)
        self.twists = drive.steps(unknowns, *around) / (2.0 * _SPEED_WINDOW)
        # The Jacobians of a step by the poses at its start and at its end, each in its own frame.
        zero, one, cos, sin = 0.0 * turn, 0.0 * turn + 1.0, np.cos(turn), np.sin(turn)
        by_start = -np.array([(one, zero, -left), (zero, one, ahead), (zero, zero, one)])
        by_end = np.array([(cos, -sin, zero), (sin, cos, zero), (zero, zero, one)])
        self._by_start, self._by_end = by_start.transpose(2, 0, 1), by_end.transpose(2, 0, 1)

        # Slip in mid-step moves its end ahead, or swings it about the middle.
        rolled = drive.rolled(unknowns, stamps)
        forward = 0.5 * turn - unknowns[MOUNT_YAW]
        push = 0.5 * np.column_stack((np.cos(forward), np.sin(forward), zero))
        swing = np.column_stack((-0.5 * left, 0.5 * ahead, one)) / (unknowns[TRACK] * drive.track)
        bend = np.multiply.outer((rolled * swing[:, 2]) ** 2 / 24.0, _PLANE)
        of_steps = (
            2.0 * rolled[:, None, None] * (_outer(push) + _outer(swing) + bend),
            np.multiply.outer(rolled, _PLANE) * motions.has_headings,
            motions.step_covariances + 0.0 * bend,
        )
        of_samples = (motions.sample_covariances, _PLANE, _TURN, _outer(self.twists))
        self._all_bands = np.array(
            [_banded(blocks, 0.0 * bend[1:]) for blocks in of_steps]
            + [self._of_samples(blocks) for blocks in of_samples]
            + [_banded(motions.unmeasured + _FLOOR * np.eye(3) + 0.0 * bend, 0.0 * bend[1:])]
        )
        # A residual that isn't used is 0, of variance 1, and tied to no other.
        self._used = used
        both_used = sliding_window_view(np.append(used, [False] * 5), used.size) & used.ravel()
        self._bands, self._fixed = self._all_bands[:-1] * both_used, self._all_bands[-1] * both_used
        self._fixed[0] += ~used.ravel()
        self._has_headings, self.variances = motions.has_headings, np.zeros(len(self._bands))

    def estimate(self, residuals: Floats, kinds: list[int]) -> None:
        """Find the `variances` of these kinds."""
        powers = np.mean(residuals**2, axis=0) + _FLOOR
        unit_powers = self._bands[:, 0].reshape(len(self._bands), -1, 3).mean(axis=1)
        if not self._has_headings:
            self.variances[HEADING] = _NO_HEADING
        kinds = [kind for kind in kinds if unit_powers[kind].any() and not self.variances[kind]]
        alone = 1.0 / (unit_powers[kinds] / powers).max(axis=1)

        def cost(logarithms: Floats) -> float:
            self.variances[kinds] = alone * np.exp(logarithms)
            return self.deviance(residuals) / len(residuals)

        start, bounds = np.full(len(kinds), -1.0), [_SEARCHED] * len(kinds)
        cost(minimize(cost, start, bounds=bounds, options={"ftol": 1e-6, "eps": 1e-4}).x)

    def deviance(self, residuals: Floats) -> float:
        """Twice the negative log-likelihood under the `variances`."""
        self._factor = cholesky_banded(
            self._fixed + np.tensordot(self.variances, self._bands, 1),
            lower=True,
            check_finite=False,
        )
        return float(np.sum(self.whiten(residuals) ** 2) + 2.0 * np.log(self._factor[0]).sum())

    def allow_for_slip(self, residuals: Floats) -> tuple[float, float]:
        """Returns slip's variance, and how much more is nearly as likely, to within a factor of 2.

        Slip that the other noise hides still spoils an estimate, so half of that counts from now.
        """
        slip, likeliest = float(self.variances[SLIP]), self.deviance(residuals)
        for hidden in _HIDDEN_SLIPS:
            self.variances[SLIP] = slip + hidden
            if self.deviance(residuals) > likeliest + _UNLIKELY:
                break
        self.variances[SLIP] = max(slip, 0.5 * hidden)
        self.deviance(residuals)
        return slip, hidden

    def deviations(self) -> Floats:
        """Of each step's residuals, used or not, once the headings are corrected."""
        variances = np.append(self.variances * (np.array(KINDS) != HEADING), 1.0)
        return np.asarray(np.sqrt(variances @ self._all_bands[:, 0]).reshape(-1, 3))

    def whiten(self, residuals: Floats) -> Floats:
        """In the same order, but independent and of variance 1."""
        return np.asarray(dtbtrs(self._factor, residuals.reshape(-1, 1), uplo="L")[0][:, 0])

    def sample_errors(self, residuals: Floats) -> tuple[Floats, Floats]:
        """The likeliest error of each sample's heading, and of its stamp."""
        weighted = cho_solve_banded((self._factor, True), residuals.ravel()).reshape(-1, 1, 3)
        pulls = np.pad((weighted @ self._by_start)[:, 0], ((0, 1), (0, 0)))
        pulls[1:] += (weighted @ self._by_end)[:, 0]
        lateness = -self.variances[STAMP] * np.sum(pulls * self.twists, axis=1)
        return self.variances[HEADING] * pulls[:, 2], lateness

    def effect_of(self, heading_errors: Floats | float, lateness: Floats) -> Floats:
        """What such errors of the samples add to the residuals."""
        errors = -lateness[:, None] * self.twists
        errors[:, 2] += heading_errors
        effects = self._by_start @ errors[:-1, :, None] + self._by_end @ errors[1:, :, None]
        return np.asarray(effects[:, :, 0] * self._used)

    def _of_samples(self, covariances: Floats | float) -> Floats:
        each = np.broadcast_to(covariances, (len(self.twists), 3, 3))
        start, end = self._by_start @ each[:-1], self._by_end @ each[1:]
        start_t, end_t = self._by_start.swapaxes(1, 2), self._by_end.swapaxes(1, 2)
        return _banded(start @ start_t + end @ end_t, start[1:] @ end_t[:-1])


def _outer(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None, :]


def _banded(diagonal: Floats, below: Floats) -> Floats:
    """A block tridiagonal matrix as LAPACK takes it: a row for each of the six lower diagonals."""
    columns = np.concatenate((diagonal, np.pad(below, ((0, 1), (0, 2), (0, 0)))), axis=1)
    return np.array([columns.diagonal(-offset, 1, 2).ravel() for offset in range(6)])
