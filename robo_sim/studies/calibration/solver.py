"""The solver: generalised least squares on a chain of motions, in a few rounds.

Each round leaves out the outliers, sizes the noise, solves, and corrects the samples' headings and
stamps. Without those corrections their noise would enter the Jacobian, and bias the wheels.
"""

import math

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.optimize import least_squares

from robo_sim.core.geometry import Flags, Floats
from robo_sim.studies.calibration.model import LAG, SCALE, SMALLEST_FACTOR, TRACK, Drive, Factors
from robo_sim.studies.calibration.motions import Motions
from robo_sim.studies.calibration.noise import KINDS, SLIP, Noise

FEWEST_STEPS = 8  # to size each kind of noise; with fewer, all is put down to slip
# Each unknown's deviation about its start. This only decides what no data does.
WEAK_PRIOR = np.array((1.0, 0.2, 1.0, 0.5, 0.5, 2.0, 0.5, 0.03))

_OUTLIER = 7.5  # times the median residual, which is 5 deviations
_EXPLAINED, _UNKNOWN_NOISE = 4.0, 1e-9  # deviations; and each one before the noise is sized
_BLOCKED = 0.6  # of the way; to miss that much is never noise, even if most steps do
# The first rounds start far off. For each, by how much any step may miss: a share of its length,
# and metres for each radian that it turns, while the mount is unknown.
_SLACKS = ((0.5, 1.0), (0.25, 0.2), (0.1, 0.0), (0.03, 0.0), (0.03, 0.0))


class NoFitError(Exception):
    """No step fits, or only a robot of no size."""


class Fit:
    """The unknowns that are not `free` stay as they start. `covariance` is of all of them."""

    def __init__(
        self, drive: Drive, motions: Motions, start: Floats, free: list[int], prior: Floats
    ) -> None:
        self.drive, self.motions, self.free = drive, motions, free
        self.unknowns, self.stamps = start.copy(), motions.stamps
        self._heading_errors = np.zeros(len(motions.stamps))
        deviations = np.full_like(motions.steps, _UNKNOWN_NOISE)

        def whitened(values: Floats) -> Floats:
            of_steps = self.noise.whiten(self.residuals(self.with_values(values)))
            return np.append(of_steps, (values - start[free]) / prior[free])

        for slack in _SLACKS:
            self.rolled = drive.rolled(self.unknowns, self.stamps)
            self.is_used = self._inliers(deviations, *slack)
            self._counts = np.isfinite(motions.steps) & self.is_used[:, None]
            self.noise = Noise(drive, motions, self.unknowns, self.stamps, self._counts)
            kinds = list(KINDS) if self.is_used.sum() >= FEWEST_STEPS else [SLIP]
            self.noise.estimate(residuals := self.residuals(self.unknowns), kinds)
            self.slip, self.hidden_slip = self.noise.allow_for_slip(residuals)
            self.solution = least_squares(whitened, self.unknowns[free], method="lm")
            solved = self.with_values(self.solution.x)
            if not min(Factors.of(solved)) > SMALLEST_FACTOR:
                raise NoFitError
            self._heading_errors, lateness = self.noise.sample_errors(self.residuals(solved))
            self.unknowns, self.stamps = solved, motions.stamps - lateness
            deviations = self.noise.deviations()
        self.covariance = np.zeros((len(start), len(start)))
        self.covariance[np.ix_(free, free)] = np.linalg.inv(self.solution.jac.T @ self.solution.jac)

    def with_values(self, values: Floats) -> Floats:
        """The unknowns, with other values for the free ones."""
        unknowns = self.unknowns.copy()
        unknowns[self.free] = values
        return unknowns

    def measured(self) -> Floats:
        """The reference's steps, with its headings corrected."""
        ahead, left, turn = self.motions.steps.T
        shifts = (ahead + 1j * left) * np.exp(1j * self._heading_errors[:-1])
        return np.column_stack((shifts.real, shifts.imag, turn - np.diff(self._heading_errors)))

    def predicted(self, unknowns: Floats) -> Floats:
        """The wheels' steps, between the corrected stamps."""
        return self.drive.steps(unknowns, self.stamps[:-1], self.stamps[1:])

    def residuals(self, unknowns: Floats) -> Floats:
        """Reference minus wheels. A change of lag is linearised, since the ticks make it jagged."""
        at_same_lag = unknowns.copy()
        at_same_lag[LAG] = self.unknowns[LAG]
        lateness = self.motions.stamps - self.stamps - (unknowns[LAG] - at_same_lag[LAG])
        misses = np.where(self._counts, self.measured() - self.predicted(at_same_lag), 0.0)
        return misses + self.noise.effect_of(self._heading_errors, lateness)

    def _inliers(self, deviations: Floats, share: float, lever: float) -> Flags:
        """One step shows a jump. That a robot is blocked shows only over more way than noise."""
        inliers = self.motions.are_of_usual_length(self.drive)
        track = self.unknowns[TRACK] * self.drive.track
        in_metres = np.array((1.0, 1.0, 0.5 * track))  # a turn, as the wheels' way for it
        predicted = self.drive.steps(
            self.unknowns, self.motions.stamps[:-1], self.motions.stamps[1:]
        )
        misses = np.nan_to_num(self.measured() - predicted) * in_metres
        misses[:, 2] *= self.motions.has_headings
        way = max(track, 2.0 * _OUTLIER * np.median(np.abs(misses[inliers]), axis=0).max())
        window = min(math.ceil(way / self.rolled[inliers].mean()), inliers.sum() // 4) or 1
        for count in (1, window):
            miss, length, turn, deviation = (
                count
                * np.abs(uniform_filter1d(values * inliers[:, None], count, 0, mode="constant"))
                for values in (misses, self.rolled[:, None], predicted[:, 2:], deviations)
            )
            usual = np.median(miss[inliers] / deviation[inliers], axis=0)
            # To drop a step that the noise explains would leave its neighbour's opposite miss in.
            unusual = np.maximum(_OUTLIER * usual, _EXPLAINED / math.sqrt(count)) * deviation
            if count == window:
                unusual = np.minimum(unusual, _BLOCKED * length)
            allowed = share * np.maximum(length, track) + lever * turn * (1.0, 1.0, 0.0)
            allowed += self.unknowns[SCALE] * self.drive.tick
            inliers &= ~maximum_filter1d((miss > np.maximum(unusual, allowed)).any(axis=1), count)
            if not inliers.any():
                raise NoFitError
        return inliers
