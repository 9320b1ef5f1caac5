"""What can be read off a finished fit: its errors, the slip's variance and the mount."""

import math

import numpy as np
from scipy.optimize import nnls

from robo_sim.core.geometry import Floats, wrap
from robo_sim.studies.calibration.drive import (
    AS_GIVEN,
    MOUNT_X,
    MOUNT_YAW,
    TRACK,
)
from robo_sim.studies.calibration.fit import Fit
from robo_sim.studies.calibration.motions import Motions
from robo_sim.studies.calibration.references.scans import ScanReference


def end_errors(
    fit: Fit, span: tuple[float, float], before: Floats, after: Floats
) -> tuple[float, float] | None:
    """The mean end error of one part's longest motions: in metres, or a gyro's radians."""
    index = max(
        range(len(fit.sets)), key=lambda i: (fit.sets[i].turns is not None, fit.sets[i].span)
    )
    middles = fit.sets[index].times.mean(axis=1)
    motions = fit.sets[index].chosen(
        (span[0] <= middles) & (middles < span[1]) & (fit.weights[index] > 0.5)
    )
    if not len(motions.times):
        return None

    def mean_error(unknowns: Floats) -> float:
        residuals = motions.residuals(fit.drive, unknowns)
        if motions.shifts is None:
            return float(np.abs(residuals).mean()) * 2.0 / fit.drive.track
        if motions.turns is None:
            return float(np.linalg.norm(residuals, axis=1).mean())
        # As seen from the start's heading, and not from the mean one.
        swing = (
            1j
            * motions.shifts
            * np.exp(1j * unknowns[MOUNT_YAW])
            * residuals[:, 2]
            / fit.drive.track
        )
        return float(np.abs(residuals[:, 0] + 1j * residuals[:, 1] + swing).mean())

    return mean_error(before), mean_error(after)


def wheel_variance_of(fit: Fit) -> tuple[float, float]:
    """The heading's scatter that grows with a motion's length, and how much more could hide.

    The rest of the scatter is the reference's.
    """
    track = fit.drive.track * fit.unknowns[TRACK]
    rows = []
    for motions, scatter in zip(fit.sets, fit.scatters, strict=True):
        rolled = np.diff(fit.drive.rolled_at(motions.times[:, [0, -1]])).mean()
        if motions.turns is not None:
            row = (2.0 * rolled / track**2, 1.0, 0.0, (2.0 * scatter[-1] / fit.drive.track) ** 2)
        else:  # a random walk in heading bends the path
            assert motions.shifts is not None
            levers = np.abs(motions.shifts).prod(axis=1).mean()
            row = (rolled * levers / (6.0 * track**2), 0.0, 1.0, float(np.mean(scatter[2:] ** 2)))
        rows.append(math.sqrt(motions.share * len(motions.times)) * np.array(row) / row[-1])
    table = np.array(rows)
    # With motions of only one length, all of it must be put down to the wheels.
    spans = [motions.span for motions in fit.sets]
    causes = table[:, : 3 if max(spans) > 1.4 * min(spans) else 1]
    hidden = math.sqrt(2.0) * np.linalg.norm(np.linalg.pinv(causes)[0])
    return float(nnls(causes, table[:, -1])[0][0]), float(hidden)


def mount_of(fit: Fit, steps: Motions) -> tuple[float, float, float | None] | None:
    if MOUNT_X not in fit.free and MOUNT_YAW not in fit.free:
        return None
    x, y, yaw = fit.unknowns[MOUNT_X : MOUNT_YAW + 1].tolist()
    return x, y, None if steps.turns is None else wrap(yaw)


def overlays_of(scans: ScanReference, steps: Motions, after: Floats) -> tuple[Floats, Floats]:
    """Before, the lidar is on the axle's middle, and faces the nearest of the four usual ways."""
    before = np.array(AS_GIVEN)
    before[MOUNT_YAW] = 0.5 * math.pi * round(after[MOUNT_YAW] / (0.5 * math.pi))
    breaks = np.flatnonzero(steps.times[1:, 0] > steps.times[:-1, 1]) + 1
    first = float(max(np.split(steps.times[:, 0], breaks), key=len)[0])
    return scans.overlay(before, first), scans.overlay(after, first)
