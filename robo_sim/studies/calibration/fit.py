"""One robust least-squares fit of wheels, mount and lag to sets of motions."""

from collections.abc import Sequence

import numpy as np

from robo_sim.core.geometry import Flags, Floats
from robo_sim.studies.calibration.drive import (
    AS_GIVEN,
    GYRO_BIAS,
    LAG,
    MOUNT_X,
    MOUNT_Y,
    MOUNT_YAW,
    SCALE,
    TRACK,
    Drive,
)
from robo_sim.studies.calibration.motions import Motions

_ROUNDS = 14
_GATE = 5.0  # deviations; a motion counts less from here, and not at all from twice as far
_FIRST_SLACK, _LAST_SLACK = 0.3, 0.03  # of its length, within which no motion is an outlier
_NUDGE = 1e-5
_LONGEST_LAG = 1.5  # s
_STEP_LIMITS = np.array((0.2, 0.1, 0.2, 0.3, 0.3, 0.5, 0.1, 0.05))


class Fit:
    """Unknowns that are not `free` stay as they start. `doubts` are weak priors."""

    def __init__(
        self,
        drive: Drive,
        sets: Sequence[Motions],
        start: Floats,
        free: Sequence[int],
        doubts: Floats,
    ) -> None:
        self.drive, self.sets, self.free = drive, sets, list(free)
        self.unknowns, self._start, self._prior = (
            start.copy(),
            start.copy(),
            doubts[self.free] ** -2.0,
        )
        self._start[[LAG, GYRO_BIAS]] = 0.0
        for round_ in range(_ROUNDS):
            self._weigh(max(_FIRST_SLACK * 0.6**round_, _LAST_SLACK))
            step = self._step(*self._normal_equations(np.ones(len(self._rows), dtype=bool)))
            self.unknowns[self.free] += step / max(1.0, *np.abs(step) / _STEP_LIMITS[self.free])
            self.unknowns[[SCALE, TRACK]] = np.clip(self.unknowns[[SCALE, TRACK]], 0.2, 5.0)
            self.unknowns[LAG] = np.clip(self.unknowns[LAG], -2 * _LONGEST_LAG, 2 * _LONGEST_LAG)
            if round_ > 4 and np.abs(step).max(initial=0.0) < 1e-6:
                break
        self._weigh(_LAST_SLACK)

    def deviations(self) -> Floats:
        """Of the free unknowns, if all errors were independent. They are not: see `without`."""
        information, _ = self._normal_equations(np.ones(len(self._rows), dtype=bool))
        found: Floats = np.sqrt(np.diag(np.linalg.inv(information)))
        return found

    def unsettled(self) -> Floats:
        """Each row is how far the unknowns move if one of them lies one doubt from its start.

        That is the part of an error which no data decided, so leaving data out can't show it.
        """
        information, _ = self._normal_equations(np.ones(len(self._rows), dtype=bool))
        moves = np.zeros((len(self.free), len(self.unknowns)))
        moves[:, self.free] = np.linalg.solve(information, np.diag(np.sqrt(self._prior))).T
        return moves

    def without(self, first: float, last: float) -> Floats:
        """The unknowns as they would come out without the motions between these times."""
        unknowns = self.unknowns.copy()
        unknowns[self.free] += self._step(
            *self._normal_equations((self._rows < first) | (self._rows >= last))
        )
        return unknowns

    def misfit(self, unknowns: Floats, first: float, last: float) -> float:
        """The weighted squares of the motions between these times."""
        total = 0.0
        for motions, weights, scatter in zip(self.sets, self.weights, self.scatters, strict=True):
            rows = (first <= motions.times.mean(axis=1)) & (motions.times.mean(axis=1) < last)
            squares = (motions.chosen(rows).residuals(self.drive, unknowns) / scatter) ** 2
            total += motions.share * float(weights[rows] @ squares.sum(axis=1))
        return total

    def _weigh(self, slack: float) -> None:
        """Find each set's scatter and outliers, and how its residuals change with the unknowns."""
        self.residuals = [motions.residuals(self.drive, self.unknowns) for motions in self.sets]
        self.weights, self.scatters, scales = [], [], []
        for motions, residuals in zip(self.sets, self.residuals, strict=True):
            sizes = np.abs(residuals)
            gates = np.maximum(
                _GATE * 1.48 * np.median(sizes, axis=0), slack * motions.span + self.drive.tick
            )
            weights = np.clip(2.0 - (sizes / gates).max(axis=1), 0.0, 1.0)
            scatter = np.sqrt(weights @ sizes**2 / (weights.sum() or 1.0))
            scatter = np.maximum(scatter, max(0.1 * scatter.max(), 1e-7))
            self.weights.append(weights)
            self.scatters.append(scatter)
            scales.append((np.sqrt(motions.share * weights)[:, None] / scatter).ravel())
        scale = np.concatenate(scales)
        self._errors = scale * np.concatenate([residuals.ravel() for residuals in self.residuals])
        self._slopes = np.empty((len(scale), len(self.free)))
        for column, index in enumerate(self.free):
            # The wheels are known only at their readings, so a lag is felt over a longer time.
            nudge = np.eye(len(self.unknowns))[index] * (0.02 if index == LAG else _NUDGE)
            above = scale * self._all_residuals(self.unknowns + nudge)
            below = (
                scale * self._all_residuals(self.unknowns - nudge) if index == LAG else self._errors
            )
            self._slopes[:, column] = (above - below) / (
                nudge[index] * (2.0 if index == LAG else 1.0)
            )
        self._rows = np.concatenate(
            [
                motions.times.mean(axis=1).repeat(len(scatter))
                for motions, scatter in zip(self.sets, self.scatters, strict=True)
            ]
        )

    def _all_residuals(self, unknowns: Floats) -> Floats:
        return np.concatenate(
            [motions.residuals(self.drive, unknowns).ravel() for motions in self.sets]
        )

    def _normal_equations(self, rows: Flags) -> tuple[Floats, Floats]:
        slopes = self._slopes[rows]
        pull = self._prior * (self.unknowns - self._start)[self.free]
        return slopes.T @ slopes + np.diag(self._prior), slopes.T @ self._errors[rows] + pull

    @staticmethod
    def _step(information: Floats, gradient: Floats) -> Floats:
        return np.asarray(-np.linalg.solve(information, gradient))


def first_guess(drive: Drive, steps: Motions, free: Sequence[int]) -> Floats:
    """The mount and the lag, which may be too far off for the fit to find."""
    unknowns = np.array(AS_GIVEN)
    if steps.shifts is not None and steps.turns is not None:
        ahead = np.diff(drive.wheels_at(steps.times).mean(axis=0))[:, 0]
        unknowns[MOUNT_YAW] = -np.angle(
            np.sum(ahead * steps.shifts / (np.abs(steps.shifts) + steps.span))
        )

    def misfit(guess: Floats) -> float:
        sizes = np.minimum(np.abs(steps.residuals(drive, guess)), 0.5 * steps.span)
        # Where the speed never changes every lag fits alike, so the smallest should win.
        return float(sizes.mean() * (1.0 + 0.2 * abs(guess[LAG])))

    axes = np.eye(len(unknowns))
    if drive.shows_lag:
        lags = np.linspace(-_LONGEST_LAG, _LONGEST_LAG, 61)
        unknowns = min(unknowns + lags[:, None] * axes[LAG], key=misfit)
    if steps.turns is None and MOUNT_X in free:
        # In a turn on the spot, positions show how far out the marker is, but not which way.
        mounts = drive.track * np.outer((0.1, 0.3, 0.8), np.exp(0.25j * np.pi * np.arange(8)))
        offsets = np.outer(mounts.real, axes[MOUNT_X]) + np.outer(mounts.imag, axes[MOUNT_Y])
        unknowns = min(unknowns + offsets, key=misfit)
    return unknowns
