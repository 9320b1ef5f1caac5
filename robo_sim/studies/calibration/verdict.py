"""Whether to use an estimate, and what it would gain."""

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.studies.calibration.intervals import Estimate
from robo_sim.studies.calibration.kinds import Kind
from robo_sim.studies.calibration.model import AS_GIVEN, IMBALANCE, SCALE, TRACK
from robo_sim.studies.calibration.result import TAPE_ERROR, Stretch, mean_errors
from robo_sim.studies.calibration.solver import Fit

_CONFIDENCE = 0.99  # three values are tested, so each must clear more than its 95% interval
_NOTICEABLE = np.array((1e-3, 3e-4, 1e-3))  # smaller changes are not worth making
# Metres of a stretch, in the order in which they are tried. A wrong size shows slowly beside the
# reference's noise, but over a winding way its errors cancel, and slip's add up.
_LENGTHS = (3.0, 10.0, 1.0, 0.3)
_WORTHWHILE = 0.75  # of the old error, which is the most that the new values may leave
_LEAST_GAIN = 1e-3  # m or rad


def judge(estimate: Estimate, fit: Fit, kind: Kind) -> tuple[bool, float]:
    """Whether to use the estimate, and the length of the stretches whose end errors decide that."""
    if not len(estimate.folds):  # then only a tape measure's own error is there to compare with
        error, new_error = mean_errors(stretches(estimate, fit, _LENGTHS[0]))
        return error > new_error + TAPE_ERROR, _LENGTHS[0]
    if _differs(estimate, fit, kind):
        for length in _LENGTHS:
            before, after = mean_errors(stretches(estimate, fit, length))
            if after < min(_WORTHWHILE * before, before - _LEAST_GAIN):
                return True, length
    return False, _LENGTHS[0]


def _differs(estimate: Estimate, fit: Fit, kind: Kind) -> bool:
    """Whether a value has changed by more than the reference can be off."""
    changes = np.abs(_gains(estimate.unknowns) - _gains(np.array(AS_GIVEN)))
    bars = np.maximum(estimate.margins(_gains, _CONFIDENCE), _NOTICEABLE)
    tolerances = np.array((kind.distance_tolerance, kind.turn_tolerance)) + fit.drive.resolution
    bars[[SCALE, TRACK]] += tolerances * _gains(estimate.unknowns)[[SCALE, TRACK]]
    return bool(np.any((changes > bars) & np.isin((SCALE, IMBALANCE, TRACK), estimate.free)))


def _gains(unknowns: Floats) -> Floats:
    """Of distances, between the wheels, and of turns. A sensor's scale spoils only one of them."""
    return np.array((unknowns[SCALE], unknowns[IMBALANCE], unknowns[SCALE] / unknowns[TRACK]))


def with_wheels(unknowns: Floats, other: Floats | tuple[float, ...]) -> Floats:
    """With the same mount and lag, but the other's wheels."""
    return np.append(other[: TRACK + 1], unknowns[TRACK + 1 :])


def stretches(
    estimate: Estimate, fit: Fit, length: float, *, by_wheels: bool = False
) -> list[Stretch]:
    """The steps that count, joined end to end into stretches. None spans two logs.

    `before` is by the logs' recorded odometry if they have one, unless `by_wheels`.
    """
    before, counts = fit.predicted(with_wheels(estimate.unknowns, AS_GIVEN)), fit.is_used
    if fit.drive.has_odometry and not by_wheels:
        recorded = fit.drive.recorded_steps(estimate.unknowns, fit.stamps)
        if (is_recorded := counts & np.isfinite(recorded[:, 0])).any():
            before, counts = recorded, is_recorded
    after = estimate.held_out(lambda fold: fit.predicted(with_wheels(estimate.unknowns, fold)))
    runs, found = fit.drive.run_at(fit.stamps[1:]), []
    for run in np.unique(runs[counts]):
        rows = np.flatnonzero(counts & (runs == run))
        rolled = np.cumsum(fit.rolled[rows])
        cuts = np.linspace(0.0, rolled[-1], int(rolled[-1] / length), endpoint=False)[1:]
        for part in filter(len, np.split(rows, np.searchsorted(rolled, cuts))):
            paths = (_joined(steps[part]) for steps in (fit.measured(), before, after))
            found.append(Stretch(np.append(0.0, np.cumsum(fit.rolled[part])), *paths))
    return found


def _joined(steps: Floats) -> Floats:
    """Rows of x, y and yaw, from the origin."""
    yaws = np.append(0.0, np.cumsum(steps[:, 2]))
    places = np.append(0.0, np.cumsum((steps[:, 0] + 1j * steps[:, 1]) * np.exp(1j * yaws[:-1])))
    return np.column_stack((places.real, places.imag, yaws))
