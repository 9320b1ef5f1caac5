"""Flaws in the ground truth that a fit would put down to the wheels."""

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.studies.calibration.stretches import Factors, Stretch, window_starts
from robo_sim.studies.calibration.wheel_mixups import windows_of

NOTICEABLE_OFFSET = 0.05  # of the track
NOTICEABLE_LAG = 0.05  # s
_INTERVAL = 0.2  # s
_SIGNIFICANT = 5.0  # standard errors


def truth_warnings(runs: list[Stretch], factors: Factors) -> list[str]:
    """Whether the truth is that of another point than the axle's middle, or of another time."""
    judged = [(run, windows) for run in runs if (windows := windows_of(run))]
    if not judged:
        return []
    warnings = []
    # A point ahead of the axle moves sideways in a turn.
    turns = np.concatenate([windows.turn for _, windows in judged])
    offset = _slope(turns, np.concatenate([windows.sideways for _, windows in judged]))
    if abs(offset) > NOTICEABLE_OFFSET * runs[0].track:
        warnings.append(
            f"the truth seems to be that of a point {abs(offset) * 100:.1f} cm "
            f"{'ahead of' if offset > 0.0 else 'behind'} the axle, which biases the values; give "
            "the pose of the axle's middle"
        )
    lag = _slope(*np.hstack([_rate_and_error_changes(run, factors) for run, _ in judged]))
    if abs(lag) > NOTICEABLE_LAG:
        warnings.append(
            f"the truth seems to be roughly {abs(lag):.2f} s {'late' if lag < 0.0 else 'early'}, "
            "which biases the values; stamp it with the wheels' clock"
        )
    return warnings


def _rate_and_error_changes(run: Stretch, factors: Factors) -> Floats:
    """A truth that is early by t has a heading error of t times the turn rate."""
    marks = window_starts(run.time, _INTERVAL)
    believed = run.path(factors)[run.rows[marks], 2]
    return np.diff([np.gradient(believed, run.time[marks]), run.truth[marks, 2] - believed])


def _slope(cause: Floats, effect: Floats) -> float:
    """By least squares through the origin; zero if chance explains it."""
    size = float(cause @ cause) or 1.0
    slope = float(cause @ effect) / size
    variance = float(np.mean((effect - slope * cause) ** 2)) / size
    return slope if slope**2 > _SIGNIFICANT**2 * variance else 0.0
