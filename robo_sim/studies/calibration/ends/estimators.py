"""Two ways from stretches to wheel geometry: a fit of whole paths, and UMBmark."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, in_frame_of
from robo_sim.core.kinematics import body_motion
from robo_sim.studies.calibration.ends.stretches import Stretch
from robo_sim.studies.calibration.ends.umbmark import umbmark
from robo_sim.studies.calibration.outcome import Factors

SCALE, IMBALANCE, TRACK = range(3)  # the fit's unknowns, which are easier to tell apart
_BOUNDS = np.array([(0.25, -0.5, 0.2), (4.0, 0.5, 5.0)])
_MAX_RESIDUALS = 40_000
# The track is known only if changing it moves the paths, in a way that the radii can't copy, by
# this share of their length.
_TRACK_LEVERAGE = 0.004


class Estimate(NamedTuple):
    """Corrections, and which of SCALE and TRACK the data left open."""

    factors: Factors
    open: frozenset[int]


def fit_paths(stretches: list[Stretch]) -> Estimate:
    """Least squares on the position errors along all paths. What is left open stays at 1."""
    stride = sum(len(stretch.rows) for stretch in stretches) // _MAX_RESIDUALS + 1

    def residuals(unknowns: Floats) -> Floats:
        factors = _factors(unknowns)
        return np.concatenate([item.errors(factors)[::-stride, :2].ravel() for item in stretches])

    start = np.array([1.0, 0.0, 1.0])
    free = [SCALE, IMBALANCE] if _shows_scale(stretches) else [IMBALANCE]
    at_start = residuals(start)
    slopes = np.column_stack(
        [(residuals(start + step) - at_start) / 1e-6 for step in 1e-6 * np.eye(3)]
    )
    copied = slopes[:, free] @ np.linalg.lstsq(slopes[:, free], slopes[:, TRACK], rcond=None)[0]
    lengths = np.concatenate([stretch.rolled()[::-stride] for stretch in stretches])
    if np.linalg.norm(slopes[:, TRACK] - copied) > _TRACK_LEVERAGE * np.linalg.norm(lengths):
        free.append(TRACK)

    def completed(values: Floats) -> Floats:
        unknowns = start.copy()
        unknowns[free] = values
        return unknowns

    low, high = _BOUNDS[:, free]
    solution = least_squares(
        lambda values: residuals(completed(values)),
        start[free],
        bounds=(low, high),
        x_scale="jac",
        max_nfev=60,
    )
    return Estimate(_factors(completed(solution.x)), frozenset({SCALE, TRACK} - set(free)))


def _factors(unknowns: Floats) -> Factors:
    scale, imbalance, track = unknowns.tolist()
    return Factors(scale * (1.0 - imbalance), scale * (1.0 + imbalance), track)


def _shows_scale(stretches: list[Stretch]) -> bool:
    """Whether any truth lies away from its start. A closed loop closes at every scale."""
    return any(
        np.hypot(*(stretch.truth[:, :2] - stretch.truth[0, :2]).T).max()
        > 0.25 * (np.diff(stretch.rolled()).max() + stretch.track)
        for stretch in stretches
    )


def fit_umbmark(runs: list[Stretch], side: float) -> Estimate:
    """UMBmark on squares of this side. It keeps the mean radius."""
    errors: dict[bool, list[float]] = {True: [], False: []}
    for run in runs:
        path = run.path(Factors())
        ahead, turned = body_motion(float(run.left.sum()), float(run.right.sum()), run.track)
        length = abs(ahead)
        if not (1.25 * math.pi < abs(turned) < 2.5 * math.pi and 3.4 < length / side < 4.6):
            raise InputError(
                f"{run.name}: drives {length:.2f} m and turns {math.degrees(turned):.0f} degrees, "
                f"but UMBmark needs one square with --side {side:g}"
            )
        dx, dy, _ = run.errors(Factors())[-1]
        errors[turned < 0.0].append(float(in_frame_of(path[0, 2], dx, dy)[0]))
    if not all(errors.values()):
        raise InputError("UMBmark needs both clockwise and counter-clockwise squares")
    clockwise, counter = float(np.mean(errors[True])), float(np.mean(errors[False]))
    return Estimate(Factors(*umbmark(clockwise, counter, side, runs[0].track)), frozenset({SCALE}))
