"""From a reference to a fit of what it can fix. A fit that can't be believed is refused."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.studies.calibration import model
from robo_sim.studies.calibration.kinds import REFERENCES
from robo_sim.studies.calibration.model import AS_GIVEN, LAG, MOUNT, MOUNT_Y, SCALE, TRACK, Drive
from robo_sim.studies.calibration.motions import HOW_TO_DRIVE, Motions, UnreliableError
from robo_sim.studies.calibration.noise import SKID, SLIP
from robo_sim.studies.calibration.samples import Samples
from robo_sim.studies.calibration.scans import Scans
from robo_sim.studies.calibration.solver import FEWEST_STEPS, WEAK_PRIOR, Fit, NoFitError
from robo_sim.studies.calibration.start import WiringError, observable, rough_start, unexplained

_SHORTEST = 3.0  # tracks that the wheels must roll
_VAGUEST = np.array((0.025, 0.01, 0.04))  # deviations of the wheels' unknowns, to be of any use
_LEAST_EXPLAINED = 0.2  # of the wheels' driving, and of their turning
_WORST_SCATTER = 0.25  # of the track, after rolling as far
_CLEARLY_LIKELIER = 10.0  # in deviance, for a lidar that is not as stated
_LEFT_OUT = 25.0  # in deviance, as for 5 deviations; or a trial would win by dropping its turns
_REFUTING = 3.0  # deviations, by which a drive must differ from the stated place
_AS_STATED = 0.002  # m; how well a lidar's sideways place is known, if the drive doesn't refute it
# A reference is made of the wheels if its scale, or its turn in ticks, is this close to theirs.
_SAME_SCALE, _SAME_TURN = 5e-4, 0.02
_SOME_TURN = 1e-3  # rad in a step


def fit_samples(reference: str, drive: Drive, gyro_scale: float) -> Fit:
    """By a pose, a localiser or a gyro."""
    samples, start = Samples(reference, drive, gyro_scale), np.array(AS_GIVEN)
    if drive.is_taped:
        return _fit(reference, drive, samples.motions(start), start, [*MOUNT, LAG])
    start = _start(reference, drive, samples.motions(start, is_first=True))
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


def fit_scans(scans: Scans, drive: Drive, stated: Sequence[float]) -> Fit:
    """The lidar's stated place is the start, and its sideways place a prior too.

    In curves to one side, a lidar that sits off the middle looks like wheels of another size. So
    an error of scale, which a real lidar has, would move it by centimetres.
    """
    first, start = scans.first_motions(), np.append(AS_GIVEN[:3], (*stated, 0.0, 0.0))
    if first.is_known.sum() >= FEWEST_STEPS:
        start = _start("scan", drive, first)
        shows_yaw = model.MOUNT_YAW in observable(drive, first, start)
        start[MOUNT] = *stated[:2], start[model.MOUNT_YAW] if shows_yaw else stated[2]
    else:  # in a corridor or a round room no pair matches alone, so try which way the lidar faces
        quarter_turn = 0.5 * math.pi * np.eye(len(start))[model.MOUNT_YAW]
        start = _likeliest(
            scans, drive, [(scans.sweep, start + n * quarter_turn) for n in range(4)]
        )
    # Undoing a sweep in the wrong order spoils the track by per cents, and drivers misstate it.
    orders = dict.fromkeys((scans.sweep, 1, -1, 0) if scans.scans[0].time_increment else (0,))
    start = _likeliest(scans, drive, [(sweep, start) for sweep in orders])
    fit = _fit("scan", drive, scans.motions(start), start)
    per_scale = abs(fit.covariance[MOUNT_Y, SCALE]) / (fit.covariance[SCALE, SCALE] or 1.0)
    doubt = _REFUTING * math.sqrt(fit.covariance[MOUNT_Y, MOUNT_Y])
    if (
        abs(fit.unknowns[MOUNT_Y] - stated[1])
        > doubt + per_scale * REFERENCES["scan"].distance_tolerance
    ):
        return fit
    start, prior = fit.unknowns.copy(), WEAK_PRIOR.copy()
    start[MOUNT_Y], prior[MOUNT_Y] = stated[1], _AS_STATED
    return _believable("scan", drive, fit.motions, start, fit.free, prior)


def _likeliest(scans: Scans, drive: Drive, trials: list[tuple[int, Floats]]) -> Floats:
    """Tries each sweep and start on some scans. The first is as stated, and has a head start.

    Leaves the likeliest sweep set, and returns its unknowns.
    """
    found = [(math.inf, *trials[0])]
    for number, (sweep, start) in enumerate(trials):
        scans.sweep = sweep
        with contextlib.suppress(UnreliableError):
            fit = _fit("scan", drive, scans.motions(start, is_trial=True), start)
            deviance = fit.noise.deviance(fit.residuals(fit.unknowns)) / fit.is_used.mean()
            deviance += _LEFT_OUT * np.sum(~fit.is_used)
            found.append((deviance + _CLEARLY_LIKELIER * bool(number), sweep, fit.unknowns))
    _, scans.sweep, unknowns = min(found, key=lambda trial: trial[0])
    return unknowns


def _start(reference: str, drive: Drive, motions: Motions) -> Floats:
    _require(motions.is_known.sum() >= FEWEST_STEPS, drive, motions)
    start = rough_start(drive, motions, REFERENCES[reference].mirrored)
    scale, track, least = start[SCALE], start[TRACK], model.SMALLEST_FACTOR
    if not least < scale < 1.0 / least:
        raise _wrong_unit(drive, scale)
    if not least < track < 1.0 / least:
        raise WiringError(
            f"the reference turns {scale / track:.3g} times as far as the wheels say: check its "
            "clock, its unit (a gyro's deg/s need gyro_scale 0.0174533) and wheel_separation"
        )
    if not motions.has_headings and model.is_far_off(scale):
        start[TRACK] = scale
    return start


def check_unit(fit: Fit) -> None:
    """Wheels of another size on a robot of the same size are counts in another unit."""
    scale, track = fit.unknowns[[SCALE, TRACK]]
    if model.is_far_off(scale) and not (model.is_far_off(track) or fit.drive.logs[0].in_radians):
        raise _wrong_unit(fit.drive, scale)


def _wrong_unit(drive: Drive, scale: float) -> WiringError:
    said = f"the reference moves {scale:.4g} times as far as the wheels say"
    if drive.logs[0].in_radians:
        return WiringError(f"{said}: the robot is blocked or lifted, or a unit is wrong")
    return WiringError(
        f"{said}, so the tick units are wrong: ticks_per_revolution {drive.ticks / scale:.5g} "
        f"would fit, not {drive.ticks:g} (or check wheel_radius, --ticks and the units)"
    )


def _fit(
    reference: str, drive: Drive, motions: Motions, start: Floats, fixed: Sequence[int] = ()
) -> Fit:
    """A value that comes out too vague is left alone, and the others are fitted again."""
    is_long = start[SCALE] * drive.way > _SHORTEST * start[TRACK] * drive.track
    _require(drive.is_taped or (is_long and motions.is_known.sum() >= FEWEST_STEPS), drive, motions)
    free = [index for index in observable(drive, motions, start) if index not in fixed]
    while min(free, default=LAG) <= TRACK:
        start = np.append(np.where(np.isin(range(3), free), start[:3], AS_GIVEN[:3]), start[3:])
        fit = _believable(reference, drive, motions, start, free)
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


def _believable(
    reference: str,
    drive: Drive,
    motions: Motions,
    start: Floats,
    free: list[int],
    prior: Floats = WEAK_PRIOR,
) -> Fit:
    """A fit that leaves out every turn, or calls it slip, would look good and be wrong."""
    with contextlib.suppress(NoFitError):
        fit = Fit(drive, motions, start, free, prior)
        ahead, left, turns = np.abs(fit.predicted(fit.unknowns)).T
        amounts = np.array((np.hypot(ahead, left) * (SCALE in free), turns * (TRACK in free)))
        is_explained = amounts @ fit.is_used >= _LEAST_EXPLAINED * amounts @ motions.is_known
        variance = fit.noise.variances[[SLIP, SKID]].max() / (fit.unknowns[TRACK] * drive.track)
        if is_explained.all() and variance < _WORST_SCATTER**2:
            return fit
    raise _refusal(drive, unexplained(REFERENCES[reference].mirrored))


def _refusal(drive: Drive, cause: str) -> UnreliableError:
    """Where the readings are sparse, that is the likelier cause."""
    if drive.interval > model.SPARSE and not drive.is_taped:
        cause = (
            f"the wheels' readings are too sparse, at one in {drive.interval:.1f} s: record more"
        )
    return UnreliableError(f"{cause}; {HOW_TO_DRIVE}")


def _is_made_of_the_wheels(fit: Fit) -> bool:
    """A real reference can't know how the ticks were rounded. An odometry does."""
    logs, is_turn = fit.drive.logs, np.abs(fit.motions.steps[:, 2]) > _SOME_TURN
    is_odometry = any(log.poses_are_odometry for log in logs)
    # One that has its own rate, or a gyro's heading, still has just the wheels' distances.
    if is_odometry and SCALE in fit.free and abs(fit.unknowns[SCALE] - 1.0) < _SAME_SCALE:
        return True
    misses = np.abs(fit.residuals(fit.unknowns)[fit.is_used & is_turn, 2])
    counted = all(np.array_equal(log.left, np.round(log.left)) for log in logs)
    is_exact = len(misses) and np.median(misses) * fit.drive.track < _SAME_TURN * fit.drive.tick
    return bool(is_exact and fit.motions.has_headings and (counted or is_odometry))
