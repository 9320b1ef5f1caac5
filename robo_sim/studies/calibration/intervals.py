"""How far to trust an estimate: each part of the drive is left out in turn (a jackknife).

That shows errors which the noise model lacks, and gives predictions of data that a fit hasn't seen.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from robo_sim.core.geometry import Floats
from robo_sim.studies.calibration.solver import Fit

PARTS, FEWEST_PARTS = 12, 3  # with fewer, there are no folds
_NUDGE = 1e-6


class Estimate(NamedTuple):
    """The unknowns, and what they are without each part."""

    unknowns: Floats
    free: list[int]
    folds: Floats
    parts: NDArray[np.intp]  # for each step
    covariance: Floats  # if the noise is as modelled

    @classmethod
    def of(cls, fit: Fit) -> "Estimate":
        """A part's absence moves the fit so little that one Gauss-Newton step will do."""
        used, values = int(fit.is_used.sum()), fit.unknowns[fit.free]
        count = min(PARTS, used)
        parts = (np.cumsum(fit.is_used) - 1).clip(min=0) * count // used
        rows = np.append(parts.repeat(3), [-1] * len(values))  # the prior's rows always stay
        jacobian, residuals = fit.solution.jac, fit.solution.fun
        changes = [
            np.linalg.lstsq(jacobian[rows != part], residuals[rows != part], rcond=None)[0]
            for part in range(count if count >= FEWEST_PARTS else 0)
        ]
        folds = np.array([fit.with_values(values - change) for change in changes])
        return cls(fit.unknowns, fit.free, folds, parts, fit.covariance)

    def margins(self, of: Callable[[Floats], Floats], confidence: float = 0.95) -> Floats:
        """Half the intervals of a function of the unknowns: NaN if there are too few parts.

        It takes the wider of the jackknife's and the noise model's.
        """
        count = len(self.folds)
        if not count:
            return math.nan * of(self.unknowns)
        by_folds = math.sqrt(count - 1) * np.std([of(fold) for fold in self.folds], axis=0)
        nudges = _NUDGE * np.eye(len(self.unknowns))
        jacobian = (
            np.array([of(self.unknowns + nudge) - of(self.unknowns) for nudge in nudges]) / _NUDGE
        )
        deviations = np.maximum(by_folds, np.sqrt(np.diag(jacobian.T @ self.covariance @ jacobian)))
        return np.asarray(stdtrit(count - 1, 0.5 + 0.5 * confidence) * deviations)

    def held_out(self, predict: Callable[[Floats], Floats]) -> Floats:
        """A row for each step, from the unknowns that didn't see it."""
        rows = predict(self.unknowns)
        for part, fold in enumerate(self.folds):
            rows[self.parts == part] = predict(fold)[self.parts == part]
        return rows
