"""From logs to a verdict: fit what the drive can fix, and judge that on data left out.

Neighbouring motions share their errors, so a fit's own standard errors are too small. Instead each
part of the drive is left out in turn (a jackknife), which gives both honest intervals and errors
on data that the fit has not seen.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.log import Log
from robo_sim.studies.calibration.drive import (
    AS_GIVEN,
    IMBALANCE,
    LAG,
    MOUNT_YAW,
    SCALE,
    TRACK,
    Drive,
    factors_of,
)
from robo_sim.studies.calibration.ends.whole_runs import refined_over_whole_runs
from robo_sim.studies.calibration.findings import (
    about_left_out,
    about_mount,
    about_odometry,
    about_open_values,
    about_runs,
    is_made_of_the_wheels,
    tracks_of,
)
from robo_sim.studies.calibration.first_fit import (
    FEWEST_STEPS,
    HOW_TO_DRIVE,
    UnreliableError,
    fit_steps,
    fixable,
    steps_by_scans,
)
from robo_sim.studies.calibration.fit import Fit
from robo_sim.studies.calibration.measures import (
    end_errors,
    mount_of,
    overlays_of,
    wheel_variance_of,
)
from robo_sim.studies.calibration.motions import Motions
from robo_sim.studies.calibration.outcome import Calibration
from robo_sim.studies.calibration.references.samples import samples_of
from robo_sim.studies.calibration.references.scans import OnProgress, ScanReference
from robo_sim.studies.calibration.wheel_mixups import refuse_mixups

PARTS, ENOUGH_RUNS = 12, 5  # with fewer runs than that, the drive is cut into parts of equal length
_ENOUGH_PAIRS, _MOST_CHAINS = 300, 6
_RAW_BIAS = 0.03  # rad/s; what a cheap gyro may have, whatever the parameters say
_LEANING = 0.1  # of a correction; a localiser leans on the odometry, and understates its errors
_WIDEST = {SCALE: 0.05, IMBALANCE: 0.02, TRACK: 0.08}  # margins beyond which a value is left alone
_NOTICEABLE = {SCALE: 1e-3, IMBALANCE: 2e-4, TRACK: 1e-3}  # changes below this are not worth making


def calibrate(
    logs: Sequence[Log], parameters: Parameters, reference: str, on_progress: OnProgress
) -> Calibration:
    """Raises InputError for mistakes that no multiplier mends."""
    drive = Drive(logs, parameters)
    try:
        result = _calibrate(logs, drive, parameters, reference, on_progress)
    except UnreliableError as error:
        result = Calibration("unreliable", reference, reason=str(error))
    if reference == "pose" and result.verdict == "use" and len(logs) >= ENOUGH_RUNS:
        result = refined_over_whole_runs(result, logs, parameters)
    return replace(
        result,
        warnings=drive.warnings + result.warnings,
        reading_interval=float(np.median(np.diff(drive.time))) or 0.02,
    )


def _calibrate(
    logs: Sequence[Log],
    drive: Drive,
    parameters: Parameters,
    reference: str,
    on_progress: OnProgress,
) -> Calibration:
    doubts = np.array((0.5, 0.2, 0.5, 0.5, 0.5, 2.0, 0.5, max(parameters.gyro_bias_std, _RAW_BIAS)))
    scans = samples = None
    if reference == "scan":
        scans = ScanReference(logs, drive, on_progress)
        all_steps = steps_by_scans(scans, drive, doubts)
    else:
        for log, offset in zip(logs, drive.offsets, strict=True):
            if reference == "pose":
                time = offset + log.poses[:, 0]
                refuse_mixups(log.name, time, drive.wheels_at(time), log.poses[:, 1:], parameters)
        samples = samples_of(reference, logs, drive, parameters)
        if len(samples.time) < FEWEST_STEPS:
            raise UnreliableError(
                f"the reference has only {len(samples.time)} samples; {HOW_TO_DRIVE}"
            )
        all_steps = samples.steps()
    rough = fit_steps(drive, all_steps, doubts)
    good = rough.sets[0].chosen(rough.weights[0] > 0.5)
    if reference in ("pose", "tf") and is_made_of_the_wheels(logs, rough):
        raise UnreliableError(
            "the reference follows the wheels too exactly, so it is no independent reference, "
            "but made from the same ticks; record scans, a gyro or a real true pose"
        )

    cuts = _cuts(drive, good)
    avoided = _left_out(all_steps, good, drive)
    sets = [good]
    if scans:  # a short drive has few pairs, so use the scans in between them too
        chains = min(_ENOUGH_PAIRS // scans.pairs + 1, _MOST_CHAINS)
        for chain in range(1, chains):
            between = ScanReference(logs, drive, lambda *_: None, chain / chains)
            between.beam_order = scans.beam_order
            more = between.motions(rough.unknowns)
            sets.append(more.chosen(~more.are_blocked(drive)))
        sets = [replace(motions, share=1.0 / chains) for motions in sets if len(motions.times) > 3]
    if samples:
        shortest_part = float(
            np.median(np.diff(drive.rolled_at(np.clip(cuts, 0.0, drive.time[-1]))))
        )
        sets = list(samples.longer(shortest_part, avoided)) or sets
    fit, folds, margins, left_open = _fit_what_is_fixed(
        drive, sets, rough.unknowns, fixable(drive, good), doubts, cuts
    )
    warnings = [
        *about_left_out(drive, avoided, logs),
        *about_open_values(fit, reference),
        *(about_mount(fit, margins) if reference == "pose" else ()),
        *(about_odometry(logs) if reference == "pose" else ()),
        *(about_runs(fit, logs) if samples else ()),
    ]

    before = fit.unknowns.copy()
    before[:3] = AS_GIVEN[:3]
    spans = list(itertools.pairwise(cuts))
    misfits = np.sum(
        [
            (fit.misfit(before, *span), fit.misfit(fold, *span))
            for span, fold in zip(spans, folds, strict=True)
        ],
        axis=0,
    )
    # Three values are tested, so each must clear a wider bar than its own 95% interval.
    bar = stdtrit(len(folds) - 1, 0.995) / stdtrit(len(folds) - 1, 0.975)
    changes = np.abs(fit.unknowns - before)
    differs = any(
        changes[index] > max(bar * margins[index], least) for index, least in _NOTICEABLE.items()
    )
    factors = np.array([factors_of(fold) for fold in folds])
    rounding = drive.tick / drive.rolled[-1]  # no value is known to better than one tick in all
    # A motion that straddles two parts ties them together, which hides some of their scatter.
    straddling = max(motions.span for motions in sets) * len(spans) / drive.rolled[-1]
    seen = 1.0 if len(logs) >= ENOUGH_RUNS else 1.0 - min(straddling, 1.0) / 3.0
    found = np.array(factors_of(fit.unknowns))
    moves = np.array([factors_of(fit.unknowns + move) for move in fit.unsettled()]) - found
    widths = np.hypot(_jackknife(factors) / math.sqrt(seen), 2.0 * np.linalg.norm(moves, axis=0))
    widths += rounding + (_LEANING * np.abs(found - 1.0).max() if reference == "tf" else 0.0)
    widths[:2] += left_open.get(IMBALANCE, 0.0)
    factor_margins: list[float | None] = widths.tolist()
    if IMBALANCE not in fit.free and SCALE not in fit.free:
        factor_margins[:2] = None, None
    if TRACK not in fit.free:
        factor_margins[2] = None
    wheel_variance, hidden_variance = wheel_variance_of(fit)
    return Calibration(
        verdict="use" if differs and misfits[1] < misfits[0] else "keep",
        reference=reference,
        factors=factors_of(fit.unknowns),
        margins=factor_margins,
        wheel_variance=wheel_variance,
        hidden_variance=hidden_variance,
        held_out=[
            errors
            for span, fold in zip(spans, folds, strict=True)
            if (errors := end_errors(fit, span, before, fold))
        ],
        pieces="runs" if len(logs) >= ENOUGH_RUNS else "parts",
        mount=mount_of(fit, good),
        lag=float(fit.unknowns[LAG]),
        warnings=warnings,
        tracks=tracks_of(drive, good, samples, before, fit.unknowns),
        overlays=overlays_of(scans, good, fit.unknowns) if scans else None,
    )


def _cuts(drive: Drive, steps: Motions) -> Floats:
    """The times between the parts that are left out in turn."""
    middles, runs = steps.times.mean(axis=1), len(drive.offsets)
    if runs >= ENOUGH_RUNS:
        inner = np.array(drive.offsets[:: math.ceil(runs / PARTS)][1:]) - 1.0
    else:
        parts = min(PARTS, len(middles) // 2)
        inner = np.quantile(middles, np.arange(1, parts) / parts)
    return np.concatenate(([-math.inf], inner, [math.inf]))


def _left_out(steps: Motions, good: Motions, drive: Drive) -> Floats:
    """The starts and ends of the steps that can't be trusted, or that border a blockage."""
    beside = np.convolve(steps.are_blocked(drive), (1, 1, 1), "same") > 0
    return steps.times[beside | ~np.isin(steps.times[:, 0], good.times[:, 0])][:, [0, -1]]


def _fit_what_is_fixed(
    drive: Drive, sets: list[Motions], start: Floats, free: list[int], doubts: Floats, cuts: Floats
) -> tuple[Fit, Floats, Floats, dict[int, float]]:
    """The fit, its unknowns without each part, their margins, and those of what was left alone."""
    start = start.copy()
    left_open: dict[int, float] = {}
    while wheels := [index for index in _WIDEST if index in free]:
        fixed = [index for index in range(MOUNT_YAW) if index not in free]
        start[fixed] = np.array(AS_GIVEN)[fixed]
        fit = Fit(drive, sets, start, free, doubts)
        folds = np.array([fit.without(*span) for span in itertools.pairwise(cuts)])
        margins = np.hypot(_jackknife(folds), 2.0 * np.linalg.norm(fit.unsettled(), axis=0))
        at_least = dict(zip(free, fit.deviations(), strict=True))
        vagueness = {
            index: max(margins[index], 2.0 * at_least[index]) / _WIDEST[index] for index in wheels
        }
        vaguest = max(wheels, key=vagueness.__getitem__)
        if vagueness[vaguest] <= 1.0:
            return fit, folds, margins, left_open
        left_open[vaguest] = vagueness[vaguest] * _WIDEST[vaguest]
        free = [index for index in free if index != vaguest]
    raise UnreliableError(
        f"the drive is too short or the reference too noisy to fix any value; {HOW_TO_DRIVE}"
    )


def _jackknife(folds: Floats) -> Floats:
    """Half the 95% interval of each column."""
    margins: Floats = stdtrit(len(folds) - 1, 0.975) * math.sqrt(len(folds) - 1) * folds.std(axis=0)
    return margins
