"""From a reference to a fit of what it can fix. A fit that can't be believed is refused."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.studies.calibration import model
from robo_sim.studies.calibration.model import AS_GIVEN, LAG, MOUNT, MOUNT_Y, SCALE, TRACK, Drive
from robo_sim.studies.calibration.motions import HOW_TO_DRIVE, Motions, UnreliableError
from robo_sim.studies.calibration.noise import SKID, SLIP
from robo_sim.studies.calibration.references.kinds import REFERENCES
from robo_sim.studies.calibration.references.samples import Samples
from robo_sim.studies.calibration.references.scans import Scans
from robo_sim.studies.calibration.solver import FEWEST_STEPS, WEAK_PRIOR, Fit
from robo_sim.studies.calibration.start import WiringError, observable, rough_start

_SHORTEST = 3.0  # tracks that the wheels must roll
_VAGUEST = np.array((0.025, 0.01, 0.04))  # deviations of the wheels' unknowns, to be of any use
_LEAST_EXPLAINED = 0.2  # of the wheels' driving, and of their turning
_WORST_SCATTER = 0.25  # of the track, after rolling as far
_CLEARLY_LIKELIER = 10.0  # in deviance, for another order of the beams than the stated one
_AS_STATED = 0.002  # m; how well a lidar's sideways place is known, if the drive doesn't refute it
_SAME_SCALE, _SAME_TURN = 5e-4, 0.02  # as the wheels': relative, and in ticks


def fit_samples(reference: str, drive: Drive, parameters: Parameters) -> Fit:
    """Raises InputError where a true pose proves a mistake, and else UnreliableError."""
    samples, start = Samples(reference, drive, parameters.gyro_scale), np.array(AS_GIVEN)
    if drive.is_taped:
        return _fit(reference, drive, samples.motions(start), start, [*MOUNT, LAG])
    try:
        start = _start(reference, drive, samples.motions(start, is_first=True), parameters)
    except WiringError as error:
        if reference == "pose":
            raise InputError(f"{drive.logs[0].name}: {error}") from None
        raise
    fixed = MOUNT if reference == "tf" else []  # a localiser places the odometry's own frame
    if fixed and abs(start[model.MOUNT_YAW]) > 0.5 * math.pi:
        raise UnreliableError("the robot drives the other way: its wheels are swapped and reversed")
    start[fixed] = 0.0
    fit = _fit(reference, drive, samples.motions(start), start, fixed)
    if reference != "gyro" and _is_made_of_the_wheels(fit):
        raise UnreliableError(
            "the reference follows the wheels too exactly, so it is no independent reference, "
            "but made from the same ticks; record scans, a gyro or a real true pose"
        )
    return fit


def fit_scans(scans: Scans, drive: Drive, parameters: Parameters) -> Fit:
    """The lidar's stated place is the start, and its sideways place a prior too.

    In curves to one side, a lidar that sits off the middle looks like wheels of another size. So
    an error of scale, which a real lidar has, would move it by centimetres.
    """
    first, start = scans.first_motions(), np.append(AS_GIVEN[:3], (*parameters.scan_pose, 0.0, 0.0))
    if first.is_known.sum() >= FEWEST_STEPS:  # in a corridor or a round room no pair matches alone
        start = _start("scan", drive, first, parameters)
        start[MOUNT[:2]] = parameters.scan_pose[:2]
    stated = start[MOUNT_Y]
    start = _find_sweep(scans, drive, start)
    fit = _fit("scan", drive, scans.motions(start), start)
    per_scale = abs(fit.covariance[MOUNT_Y, SCALE]) / (fit.covariance[SCALE, SCALE] or 1.0)
    doubt = 3.0 * math.sqrt(fit.covariance[MOUNT_Y, MOUNT_Y])
    if (
        abs(fit.unknowns[MOUNT_Y] - stated)
        > doubt + per_scale * REFERENCES["scan"].distance_tolerance
    ):
        return fit
    start, prior = fit.unknowns.copy(), WEAK_PRIOR.copy()
    start[MOUNT_Y], prior[MOUNT_Y] = stated, _AS_STATED
    return Fit(drive, fit.motions, start, fit.free, prior)


def _find_sweep(scans: Scans, drive: Drive, start: Floats) -> Floats:
    """Try each order of the beams: undoing a sweep the wrong way spoils the track by per cents.

    Returns the unknowns of the likeliest.
    """
    stated, trials = scans.sweep, {}
    for sweep in (1, -1, 0) if scans.scans[0].time_increment else (0,):
        scans.sweep = sweep
        with contextlib.suppress(UnreliableError):
            trials[sweep] = _fit("scan", drive, scans.motions(start, is_trial=True), start)

    def deviance(sweep: int) -> float:
        fit = trials[sweep]
        each = fit.noise.deviance(fit.residuals(fit.unknowns)) / fit.is_used.sum()
        return float(each * len(fit.is_used) - _CLEARLY_LIKELIER * (sweep == stated))

    scans.sweep = min(trials, key=deviance, default=stated)
    return trials[scans.sweep].unknowns if trials else start


def _start(reference: str, drive: Drive, motions: Motions, parameters: Parameters) -> Floats:
    _require(motions.is_known.sum() >= FEWEST_STEPS, drive, motions)
    start = rough_start(drive, motions, REFERENCES[reference].mirrored)
    scale, track, rule = start[SCALE], start[TRACK], RULES["wheel_separation_multiplier"]
    # Wheels of another size on a robot of the same size are counts in another unit.
    is_unit = model.is_far_off(scale) and not model.is_far_off(track)
    if (is_unit and not drive.logs[0].in_radians) or not rule.low < scale < rule.high:
        ticks = parameters.ticks_per_revolution
        raise WiringError(
            f"the reference moves {scale:.4g} times as far as the wheels say, so the tick units "
            f"are wrong: ticks_per_revolution {ticks / scale:.5g} would fit, not {ticks:g} (or "
            "check wheel_radius, --ticks, the wheels' signs and the reference's unit)"
        )
    if not rule.low < track < rule.high:
        raise WiringError(
            f"the reference turns {scale / track:.3g} times as far as the wheels say: check its "
            "unit (for a gyro in deg/s, gyro_scale is 0.0174533), and wheel_separation"
        )
    if not motions.has_headings and model.is_far_off(scale):
        start[TRACK] = scale
    return start


def _fit(
    reference: str, drive: Drive, motions: Motions, start: Floats, fixed: Sequence[int] = ()
) -> Fit:
    """A value that comes out too vague is left alone, and the others are fitted again."""
    is_long = start[SCALE] * drive.way > _SHORTEST * start[TRACK] * drive.track
    _require(drive.is_taped or (is_long and motions.is_known.sum() >= FEWEST_STEPS), drive, motions)
    free = [index for index in observable(drive, motions, start) if index not in fixed]
    while min(free, default=LAG) <= TRACK:
        start = np.append(np.where(np.isin(range(3), free), start[:3], AS_GIVEN[:3]), start[3:])
        fit = Fit(drive, motions, start, free, WEAK_PRIOR)
        _check_explained(fit, reference)
        vagueness = (
            np.sqrt(fit.covariance.diagonal()[:3]) / _VAGUEST / (start[SCALE], 1, start[TRACK])
        )
        if vagueness.max() <= 1.0:
            return fit
        free.remove(int(vagueness.argmax()))
    raise UnreliableError(
        f"the drive is too short or the reference too noisy to fix any value; {HOW_TO_DRIVE}"
    )


def _require(is_enough: bool, drive: Drive, motions: Motions) -> None:
    if not is_enough:
        is_unmatched = motions.is_known.mean() < 0.5 if len(motions.steps) else False
        cause = "hardly any samples match: check the reference's range and stamps"
        raise _refusal(drive, cause if is_unmatched else "the drive is too short")


def _check_explained(fit: Fit, reference: str) -> None:
    """A fit that leaves out every turn, or calls it slip, would look good and be wrong."""
    ahead, left, turns = np.abs(fit.predicted(fit.unknowns)).T
    amounts = np.array((np.hypot(ahead, left) * (SCALE in fit.free), turns * (TRACK in fit.free)))
    track = abs(fit.unknowns[TRACK]) * fit.drive.track
    if (
        (amounts @ fit.is_used < _LEAST_EXPLAINED * amounts @ fit.motions.is_known).any()
        or math.sqrt(fit.noise.variances[[SLIP, SKID]].max() / track) > _WORST_SCATTER
        or min(model.Factors.of(fit.unknowns)) < RULES["wheel_separation_multiplier"].low
    ):
        raise _refusal(
            fit.drive,
            "no wheel geometry explains the reference: the robot was mostly blocked or lifted, or "
            f"the wheels' sides, signs or clock are wrong, or {REFERENCES[reference].mirrored}",
        )


def _refusal(drive: Drive, cause: str) -> UnreliableError:
    """Where the readings are sparse, that is the likelier cause."""
    if drive.interval > model.SPARSE and not drive.is_taped:
        cause = (
            f"the wheels' readings are too sparse, at one in {drive.interval:.1f} s: record more"
        )
    return UnreliableError(f"{cause}; {HOW_TO_DRIVE}")


def _is_made_of_the_wheels(fit: Fit) -> bool:
    """A real reference can't know how the ticks were rounded. An odometry does."""
    logs, is_turn = fit.drive.logs, np.abs(fit.motions.steps[:, 2]) > 1e-3
    is_odometry = any(log.poses_are_odometry for log in logs)
    # One that has its own rate, or a gyro's heading, still has just the wheels' distances.
    if is_odometry and SCALE in fit.free and abs(fit.unknowns[SCALE] - 1.0) < _SAME_SCALE:
        return True
    misses = np.abs(fit.residuals(fit.unknowns)[fit.is_used & is_turn, 2])
    counted = all(np.array_equal(log.left, np.round(log.left)) for log in logs)
    is_exact = len(misses) and np.median(misses) * fit.drive.track < _SAME_TURN * fit.drive.tick
    return bool(is_exact and fit.motions.has_headings and (counted or is_odometry))
