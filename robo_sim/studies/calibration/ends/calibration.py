"""Wheel geometry from whole runs, and how far to trust it.

Errors along a path are a random walk, so a fit's own standard errors come out many times too
small. Instead each run is left out in turn (a jackknife), which gives both honest
intervals and errors on data that the fit has not seen.
"""

import contextlib
import math
from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.studies.calibration.ends.estimators import (
    SCALE,
    TRACK,
    Estimate,
    fit_paths,
    fit_umbmark,
)
from robo_sim.studies.calibration.ends.stretches import Stretch
from robo_sim.studies.calibration.outcome import Calibration, Factors, Tracks
from robo_sim.studies.calibration.wheel_mixups import refuse_mixups, window_starts

MAX_FOLDS = 12
SUSPECT, GROSS = 5.0, 25.0  # times the other runs' usual error: name the run; leave it out
LITTLE_HELP = 0.7  # of the error left after the fit
UNLIKELY = 3.0  # deviations of the scatter that the other runs show

Estimator = Callable[[list[Stretch]], Estimate]
Fold = tuple[range, Estimate]  # the stretches left out, and the estimate without them


def calibrate_by_ends(
    runs: list[Stretch], parameters: Parameters, side: float | None = None
) -> Calibration:
    """By least squares; or, given the side of the squares, by UMBmark."""
    for run in runs:
        if np.isfinite(run.time).all():
            totals = np.cumsum(np.pad([run.left, run.right], ((0, 0), (1, 0))), axis=1)
            refuse_mixups(run.name, run.time, totals[:, run.rows], run.truth, parameters)
    stretches = runs

    def estimate(chosen: list[Stretch]) -> Estimate:
        return fit_umbmark(chosen, side) if side else fit_paths(chosen)

    whole, folds = estimate(stretches), _folds(stretches, estimate)
    suspects = _suspects(stretches, folds)
    gross = {index for index, (ratio, _) in suspects.items() if ratio > GROSS}
    gross = gross if 3 * len(gross) <= len(stretches) else set()
    warnings = [
        f"{stretches[index].name}: its truth disagrees with the rest, by up to {miss * 100:.1f} cm "
        f"({ratio:.0f} times their error); "
        + ("it was left out" if index in gross else "it was kept, so try again without it")
        for index, (ratio, miss) in suspects.items()
    ]
    if gross:
        stretches = [stretch for index, stretch in enumerate(stretches) if index not in gross]
        whole, folds = estimate(stretches), _folds(stretches, estimate)

    margins = _margins(whole, folds, min(len(stretches), MAX_FOLDS))
    held_out = {
        index: stretches[index].end_error(fit.factors)
        for indices, fit in folds
        for index in indices
    }
    variance = _wheel_variance(stretches, whole, held_out)
    warnings += _caveats(whole, margins, by_umbmark=side is not None)
    warnings += _doubts_about_ends(stretches, held_out)
    errors = [(stretches[index].end_error(Factors()), after) for index, after in held_out.items()]
    before, after = np.sum([(0.0, 0.0), *errors], axis=0)
    tracks = [
        Tracks(run.truth[:, :2], run.path(Factors())[:, :2], run.path(whole.factors)[:, :2])
        for run in stretches
    ]
    return Calibration(
        verdict="use" if after < before or not errors else "keep",
        reference="pose",
        factors=whole.factors,
        margins=margins,
        wheel_variance=variance,
        held_out=errors,
        pieces="runs",
        warnings=warnings,
        tracks=tracks,
    )


def _folds(stretches: list[Stretch], estimate: Estimator) -> list[Fold]:
    count = min(len(stretches), MAX_FOLDS)
    folds = []
    for first in range(count if count > 1 else 0):
        left_out = range(first, len(stretches), count)
        rest = [stretch for index, stretch in enumerate(stretches) if index not in left_out]
        with contextlib.suppress(InputError):  # UMBmark without its only square in one direction
            folds.append((left_out, estimate(rest)))
    return folds


def _margins(whole: Estimate, folds: list[Fold], expected: int) -> list[float | None]:
    """None for a value that was left alone, or that rests on too few runs to judge."""
    count = len(folds)
    if count < max(expected, 3):
        return [None] * 3
    values = np.array([fit.factors for _, fit in folds])
    margins = (stdtrit(count - 1, 0.975) * math.sqrt(count - 1) * values.std(axis=0)).tolist()
    shaky = frozenset().union(*(fit.open for _, fit in folds)) - whole.open
    radii = [None, None] if SCALE in shaky else margins[:2]
    return [*radii, None if shaky or TRACK in whole.open else margins[2]]


def _suspects(stretches: list[Stretch], folds: list[Fold]) -> dict[int, tuple[float, float]]:
    """Stretches that a fit to the others can't explain: by what ratio, and by how many metres."""
    if len(stretches) < 3:
        return {}
    lengths = np.array([stretch.rolled()[-1] for stretch in stretches])
    suspects = {}
    for left_out, fit in folds:
        errors = [np.hypot(*item.errors(fit.factors)[:, :2].T) for item in stretches]
        misses = np.array([error.max() for error in errors])
        relative = misses / np.maximum(lengths, 1e-3) ** 1.5  # as a random walk in heading grows
        ratios = relative / max(float(np.median(np.delete(relative, left_out))), 1e-9)
        for index in left_out:
            if ratios[index] > SUSPECT and misses[index] > 0.01 * max(lengths[index], 1.0):
                # The others may just have been lucky, so it must also be more than slip explains.
                others = [item for i, item in enumerate(stretches) if i not in left_out]
                sensitivity = stretches[index].sensitivity(fit.factors, int(errors[index].argmax()))
                deviation = math.sqrt(_wheel_variance(others, fit, {}) * sensitivity)
                if misses[index] > UNLIKELY * deviation:
                    suspects[index] = (float(ratios[index]), float(misses[index]))
    return suspects


def _wheel_variance(stretches: list[Stretch], fit: Estimate, held_out: dict[int, float]) -> float:
    """From the heading's error over many windows; with sparse truth, from the end points."""
    track = fit.factors.track * stretches[0].track
    total = sum(stretch.rolled()[-1] for stretch in stretches)
    window = min(max(total / 40.0, 0.1), 1.0)
    turns: list[Floats] = []
    rolled = 0.0
    for stretch in stretches:
        distances, errors = stretch.rolled(), stretch.errors(fit.factors)[:, 2]
        if np.isfinite(errors).all() and len(distances) > 2:
            marks = window_starts(distances, window)
            turns.append(np.diff(errors[np.append(marks, -1)]))
            rolled += 2.0 * distances[-1]
    if rolled:
        return float(np.sum(np.concatenate(turns) ** 2) * track**2 / rolled)

    squared = sum(
        held_out.get(index, stretch.end_error(fit.factors)) ** 2
        for index, stretch in enumerate(stretches)
    )
    return squared / sum(stretch.sensitivity(fit.factors) for stretch in stretches)


def _doubts_about_ends(stretches: list[Stretch], held_out: dict[int, float]) -> list[str]:
    """End points can't be checked for wiring, but a mix-up leaves errors that no geometry mends."""
    ends = [index for index in held_out if np.isnan(stretches[index].time).all()]
    before = sum(stretches[index].end_error(Factors()) for index in ends)
    if sum(held_out[index] for index in ends) <= max(LITTLE_HELP * before, 0.01 * len(ends)):
        return []
    return [
        "the fit hardly reduces the end points' errors: either they are random, or cw and ccw are "
        "mixed up, or x is not ahead and y to the left"
    ]


def _caveats(whole: Estimate, margins: list[float | None], *, by_umbmark: bool) -> list[str]:
    caveats = []
    if SCALE in whole.open:
        remedy = "the default method sees it" if by_umbmark else "add a straight run"
        caveats.append(
            "the scale can't be determined from the end points of closed loops or from turns on "
            f"the spot, so the mean radius is left alone ({remedy})"
        )
    if TRACK in whole.open:
        caveats.append(
            "wheel_separation can't be determined from these runs (only straight, or always "
            "turning alike), so it is left alone; add runs that turn both ways"
        )
    if margins[0] is None or (margins[2] is None and TRACK not in whole.open):
        caveats.append("too few runs of each kind to say how uncertain the values are; add more")
    if max(abs(math.log(factor)) for factor in whole.factors) > math.log(1.25):
        caveats.append(
            "a correction is over 25%: check wheel_radius, wheel_separation and the logs"
        )
    return caveats
