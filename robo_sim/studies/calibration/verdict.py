"""Whether to use an estimate, and what it would gain."""

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.studies.calibration.intervals import Estimate
from robo_sim.studies.calibration.model import AS_GIVEN, IMBALANCE, SCALE, TRACK
from robo_sim.studies.calibration.references.kinds import Kind
from robo_sim.studies.calibration.result import TAPE_ERROR, Stretch, mean_errors
from robo_sim.studies.calibration.solver import Fit

_CONFIDENCE = 0.99  # three values are tested, so each must clear more than its 95% interval
_NOTICEABLE = np.array((1e-3, 3e-4, 1e-3))  # smaller changes are not worth making
_FELT_DISTANCE = 3.0  # m, over which errors are given


def is_better(estimate: Estimate, fit: Fit, kind: Kind) -> bool:
    """It differs by more than the reference can be off, and does better on data left out."""
    if not len(estimate.folds):  # then only a tape measure's own error is there to compare with
        error, new_error = mean_errors(stretches(estimate, fit))
        return error > new_error + TAPE_ERROR
    changes = np.abs(_gains(estimate.unknowns) - _gains(np.array(AS_GIVEN)))
    bars = np.maximum(estimate.margins(_gains, _CONFIDENCE), _NOTICEABLE)
    tolerances = np.array((kind.distance_tolerance, kind.turn_tolerance)) + fit.drive.resolution
    bars[[SCALE, TRACK]] += tolerances * _gains(estimate.unknowns)[[SCALE, TRACK]]
    differs = (changes > bars) & np.isin((SCALE, IMBALANCE, TRACK), estimate.free)

    def whitened(unknowns: Floats) -> Floats:
        return fit.noise.whiten(fit.residuals(unknowns)).reshape(-1, 3)

    before = estimate.held_out(lambda fold: whitened(with_wheels(fold, AS_GIVEN)))
    after = estimate.held_out(whitened)
    return bool(differs.any() and np.sum(after**2) < np.sum(before**2))


def _gains(unknowns: Floats) -> Floats:
    """Of distances, between the wheels, and of turns. A sensor's scale spoils only one of them."""
    return np.array((unknowns[SCALE], unknowns[IMBALANCE], unknowns[SCALE] / unknowns[TRACK]))


def with_wheels(unknowns: Floats, other: Floats | tuple[float, ...]) -> Floats:
    """With the same mount and lag, but the other's wheels."""
    return np.append(other[: TRACK + 1], unknowns[TRACK + 1 :])


def stretches(estimate: Estimate, fit: Fit) -> list[Stretch]:
    """The steps that count, joined end to end into stretches. None spans two logs."""
    before = fit.predicted(with_wheels(estimate.unknowns, AS_GIVEN))
    after = estimate.held_out(lambda fold: fit.predicted(with_wheels(estimate.unknowns, fold)))
    runs, found = fit.drive.run_at(fit.stamps[1:]), []
    for run in np.unique(runs[fit.is_used]):
        rows = np.flatnonzero(fit.is_used & (runs == run))
        rolled = np.cumsum(fit.rolled[rows])
        cuts = np.linspace(0.0, rolled[-1], int(rolled[-1] / _FELT_DISTANCE), endpoint=False)[1:]
        for part in filter(len, np.split(rows, np.searchsorted(rolled, cuts))):
            paths = (_joined(steps[part]) for steps in (fit.measured(), before, after))
            found.append(Stretch(np.append(0.0, np.cumsum(fit.rolled[part])), *paths))
    return found


def _joined(steps: Floats) -> Floats:
    """Rows of x, y and yaw, from the origin."""
    yaws = np.append(0.0, np.cumsum(steps[:, 2]))
    places = np.append(0.0, np.cumsum((steps[:, 0] + 1j * steps[:, 1]) * np.exp(1j * yaws[:-1])))
    return np.column_stack((places.real, places.imag, yaws))
