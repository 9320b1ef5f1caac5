"""The references to calibrate against, and fitting the model to each of them.

A fit starts from a guess that assumes no geometry, frees only what the drive makes observable, and
is checked for plausibility.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Bools, Complexes, Floats
from robo_sim.core.kinematics import WheelGeometry, forward_kinematics, inverse_kinematics
from robo_sim.files.encoder_log import EncoderLog, monotonic_time
from robo_sim.files.end_points import EndPoint
from robo_sim.studies.calibration import model, solver
from robo_sim.studies.calibration.model import (
    HOW_TO_DRIVE,
    LAG,
    MOUNT,
    MOUNT_Y,
    MOUNT_YAW,
    NOMINAL,
    SCALE,
    TRACK,
    DriveData,
    Motions,
    UnreliableError,
)
from robo_sim.studies.calibration.scan_matching import ScanOdometry
from robo_sim.studies.calibration.solver import MIN_STEPS, WEAK_PRIOR, MotionFit

_TARGET_STEPS = 600
_MIN_POSE_STEPS, _MAX_POSE_STEPS = 30, 2500  # however noisy the positions; however long the drive
# A step is at least this many standard deviations of position noise, or noise passes for travel.
_MIN_STEP_STDS, _MIN_INITIAL_STEP_STDS = 1.5, 10.0
_THIRD_DIFFERENCE_PER_STD = math.sqrt(20.0 * math.log(4.0))  # the median, of white noise in a plane
_MIN_TF_STEP = 0.3  # m; over less, a localizer mostly repeats the odometry
_STANDSTILL_PROGRESS = 0.05  # m/s; standing still shows a gyro's bias, so it counts as progress
_MISSING_TURN = 1000.0  # rad; marks where a gyro's rate is missing
_HEADING_WINDOW = 2.0  # tracks to either side, over which the odometry is aligned with positions
_MAX_END_ERROR = 0.75  # of a side; an end point that lies further off is in another unit
_LIDAR_TOLERANCES = (0.02, 0.002)  # its turns are only as good as its deskewing

_MIN_TRAVEL = 3.0  # tracks
_MAX_STDS = np.array((0.025, 0.01, 0.04))  # of scale, imbalance and track, to be of any use
_MIN_INLIER_FRACTION = 0.2  # of the distance driven, and of the angle turned
_MAX_SLIP_STD = 0.25  # of the track, after travelling as far
_ALTERNATIVE_PENALTY = 10.0  # in deviance, for a lidar that is not as stated
_OUTLIER_PENALTY = 25.0  # in deviance, as for 5 sigma; or a trial would win by dropping its turns
_REFUTING_STDS = 3.0  # by which the fitted lateral offset must differ from the stated one
_STATED_OFFSET_STD = 0.002  # m; of a lidar's lateral offset, unless the drive refutes it
# A reference is derived from the encoders if its scale, or its turn in ticks, is this near theirs.
_SAME_SCALE, _SAME_TURN = 5e-4, 0.02
_MIN_STEP_TURN = 1e-3  # rad

_CANDIDATE_LAGS = np.linspace(-5.0, 5.0, 201)  # s
_CORRELATION_PENALTY = 0.05  # for each second of lag, and for a wiring fault
_MIN_FAULT_CORRELATION = 0.8  # to name a wiring fault
_UNMEASURED_WEIGHT = 0.02  # with which motion that the reference can't see counts against a guess
_MIN_HEADING_RANGE = 0.3  # rad
_MIN_DRIVING_FRACTION = 0.15  # of the wheels' travel

# By the signs that make the wheels fit: the fault if the sensor faces ahead, and if backwards.
_WIRING_FAULTS = {
    (-1, 1): (
        "the left wheel is reversed (negate left_wheel_radius_multiplier)",
        "the wheels are swapped, and the one logged as right is reversed",
    ),
    (1, -1): (
        "the right wheel is reversed (negate right_wheel_radius_multiplier)",
        "the wheels are swapped, and the one logged as left is reversed",
    ),
    (-1, -1): (
        "both wheels are reversed (negate both radius multipliers)",
        "the left and right wheels are swapped",
    ),
}
_NO_FIT = (
    "no wheel geometry explains the reference: the robot was mostly blocked or lifted, or the "
    "wheels' sides, signs, clock or encoder_modulus are wrong, or {}"
)


class Reference(NamedTuple):
    """A source of the robot's motion that is independent of its encoders."""

    rationale: str  # why it is chosen
    is_available: Callable[[EncoderLog], bool]
    mirror_cause: str  # how it could turn the other way than the robot
    # No drive can check a sensor's own scale, so these relative errors are as in data sheets.
    distance_tolerance: float = 0.0
    turn_tolerance: float = 0.0


REFERENCES = {  # best first
    "pose": Reference(
        "a true pose is the most direct",
        lambda log: len(log.poses) > 1,
        "the truth's frame is mirrored",
    ),
    "scan": Reference(
        "scans are independent of the odometry, and show the lidar's mount",
        lambda log: len(log.scans) > 1,
        "the lidar is upside down and /tf_static doesn't say so, or its beams are mirrored",
        *_LIDAR_TOLERANCES,
    ),
    "tf": Reference(
        "no pose or scans are usable, and map -> odom gives distances and turns",
        lambda log: len(log.localized_poses) > 1,
        "the map is mirrored",
        *_LIDAR_TOLERANCES,
    ),
    "gyro": Reference(
        "nothing better is usable; it gives the track and the wheels' ratio, but no scale",
        lambda log: log.gyro is not None and bool(np.nan_to_num(log.gyro).any()),
        "the gyro is upside down: then set gyro_scale to -1",
        turn_tolerance=0.03,
    ),
}


class WiringError(UnreliableError):
    """Swapped or reversed wheels, or a wrong unit: a fault that no radius or track can fix."""


class ProvenWiringError(InputError):
    """A wiring fault that a true pose shows, so that no other reference is worth trying."""


def fit_reference(reference: str, drive: DriveData, scans: ScanOdometry | None) -> MotionFit:
    """Fit the geometry to a reference, or raise UnreliableError."""
    try:
        fit = _fit_scans(scans, drive) if scans else _fit_poses(reference, drive)
        is_radius_off, is_track_off = map(model.is_gross_error, fit.unknowns[[SCALE, TRACK]])
        if is_radius_off and not is_track_off and not drive.logs[0].in_radians:
            raise _tick_unit_error(drive, fit.unknowns[SCALE])
    except WiringError as error:
        if reference == "pose":
            raise ProvenWiringError(f"{drive.logs[0].name}: {error}") from None
        raise
    return fit


def _fit_poses(reference: str, drive: DriveData) -> MotionFit:
    """Fit the geometry to a pose, tf or gyro reference. Raise if it just repeats the encoders."""
    initial = np.array(NOMINAL)
    if drive.is_taped:
        fixed = [*MOUNT, LAG]
    else:
        motions = _pose_motions(reference, drive, initial, _MIN_INITIAL_STEP_STDS)
        initial = _initial_guess(reference, drive, motions)
        fixed = MOUNT if reference == "tf" else []  # a localizer locates the odometry's own frame
    if fixed and abs(initial[MOUNT_YAW]) > 0.5 * math.pi:
        raise UnreliableError("the robot drives the other way: its wheels are swapped and reversed")
    initial[fixed] = 0.0
    motions = _pose_motions(reference, drive, initial, _MIN_STEP_STDS)
    fit = _fit_observable(reference, drive, motions, initial, fixed)
    if reference != "gyro" and not drive.is_taped and _is_derived_from_encoders(fit):
        raise UnreliableError(
            "the reference follows the wheels too exactly, so it is no independent reference, "
            "but made from the same ticks; record scans, a gyro or a real true pose"
        )
    return fit


def _fit_scans(scans: ScanOdometry, drive: DriveData) -> MotionFit:
    """Fit the geometry and the lidar's mount, from `scan_pose` on, and set `scans.beam_order`.

    In curves to one side, a lateral offset of the lidar looks like wheels of another size, so a
    real lidar's scale error would move it by centimetres. Hence the stated offset is also a prior.
    """
    stated, motions = drive.parameters.scan_pose, scans.initial_motions()
    initial = np.append(NOMINAL[:3], (*stated, 0.0, 0.0))
    if motions.is_measured.sum() >= MIN_STEPS:
        initial = _initial_guess("scan", drive, motions)
        has_yaw = MOUNT_YAW in _observable_unknowns(drive, motions, initial)
        initial[MOUNT] = *stated[:2], initial[MOUNT_YAW] if has_yaw else stated[2]
    else:  # in a corridor or a round room no pair matches alone, so try which way the lidar faces
        quarter_turn = 0.5 * math.pi * np.eye(len(initial))[MOUNT_YAW]
        trials = [(scans.stated_order, initial + n * quarter_turn) for n in range(4)]
        _, initial = _best_trial(scans, drive, trials)
    # Deskewing in the wrong beam order spoils the track by per cents, and drivers misstate it.
    orders = (scans.stated_order, 1, -1, 0) if scans.scans[0].time_increment else (0,)
    trials = [(order, initial) for order in dict.fromkeys(orders)]
    scans.beam_order, initial = _best_trial(scans, drive, trials)
    fit = _fit_observable("scan", drive, scans.motions(initial), initial)
    per_scale = abs(fit.covariance[MOUNT_Y, SCALE]) / (fit.covariance[SCALE, SCALE] or 1.0)
    margin = _REFUTING_STDS * math.sqrt(fit.covariance[MOUNT_Y, MOUNT_Y])
    margin += per_scale * REFERENCES["scan"].distance_tolerance
    if abs(fit.unknowns[MOUNT_Y] - stated[1]) > margin:
        return fit
    initial, prior = fit.unknowns.copy(), WEAK_PRIOR.copy()
    initial[MOUNT_Y], prior[MOUNT_Y] = stated[1], _STATED_OFFSET_STD
    return _fit_checked("scan", drive, fit.motions, initial, fit.free, prior)


def end_point_to_log(end: EndPoint, side: float, geometry: WheelGeometry) -> EncoderLog:
    """Build the log of a square or straight run whose end point was measured with a tape.

    It has the encoder readings of an ideal run, with a standstill before and after, and two poses.
    """
    error = math.hypot(end.x - (0.0 if end.turn else side), end.y)
    if error > _MAX_END_ERROR * side:
        raise InputError(
            f"{end.name}: ends {error:g} m from where it should, with --side {side:g}; if x and y "
            "are not metres, name the unit (x_mm)"
        )
    moves = [(side, 0.0), (0.0, end.turn * 0.5 * math.pi)] * 4 if end.turn else [(side, 0.0)]
    distances, turns = np.cumsum(np.pad(moves, ((2, 1), (0, 0))), axis=0).T
    left, right = inverse_kinematics(distances, turns, geometry.track)
    time = np.linspace(0.0, (len(left) - 1) * max(side, 1.0), len(left))
    angles = left / geometry.left_radius, right / geometry.right_radius
    poses = np.array([(0.0, 0.0, 0.0, 0.0), (time[-1], end.x, end.y, math.nan)])
    no_truth = np.full((len(time), 3), math.nan)
    return EncoderLog(end.name, time, *angles, no_truth, in_radians=True, poses=poses)


def _pose_motions(
    reference: str, drive: DriveData, unknowns: Floats, min_step_stds: float
) -> Motions:
    """Return the steps of a pose, tf or gyro reference, each long against the positions' noise."""
    series, is_gyro = [], reference == "gyro"
    for log, offset in zip(drive.logs, drive.offsets, strict=True):
        time = monotonic_time(log.time)
        rows = log.localized_poses if reference == "tf" else log.poses
        if is_gyro and log.gyro is not None:
            turns = drive.parameters.gyro_scale * log.gyro[1:] * np.diff(time)
            yaws = np.append(0.0, np.cumsum(np.where(np.isfinite(turns), turns, _MISSING_TURN)))
            rows = np.column_stack((time, time * np.nan, time * np.nan, yaws))
        series.append(rows[(rows[:, 0] >= 0.0) & (rows[:, 0] <= time[-1])] + (offset, 0, 0, 0))
    stamps, x, y, yaws = np.vstack(series).T
    positions, times = x + 1j * y, stamps - unknowns[LAG]
    # Smooth driving has hardly any third differences, so they measure the positions' noise.
    jerks = np.abs(np.nan_to_num(np.diff(positions, 3)))
    noise_std = np.median(jerks) / _THIRD_DIFFERENCE_PER_STD if len(jerks) else 0.0
    progress = drive.travel_at(times)
    if len(np.unique(progress)) < 2:
        raise UnreliableError(f"the wheels don't move while there is a reference; {HOW_TO_DRIVE}")
    if is_gyro:  # a pause in the recording is not a standstill
        intervals = np.diff(times, prepend=0.0).clip(max=model.SPARSE_INTERVAL)
        progress += _STANDSTILL_PROGRESS * intervals.cumsum()
    total = np.ptp(progress)
    spacing = max(
        min(total / _TARGET_STEPS, 0.25 * drive.track),
        total / _MAX_POSE_STEPS,
        min(total / _MIN_POSE_STEPS, min_step_stds * noise_std / unknowns[SCALE]),
        _MIN_TF_STEP * (reference == "tf") / unknowns[SCALE],
    )
    chosen = drive.subsample(times, progress, spacing)
    stamps, positions, yaws = stamps[chosen], positions[chosen], yaws[chosen]
    is_continuous, has_headings = drive.is_continuous(times[chosen]), bool(np.isfinite(yaws).any())
    if not has_headings:
        predicted, yaws = drive.predict_poses(unknowns, stamps)
        alignments = is_continuous * np.diff(positions) * np.diff(predicted).conj()
        window = max(_HEADING_WINDOW * drive.track / spacing, 1.0)
        yaws += np.unwrap(np.angle(gaussian_filter1d(np.append(0.0, alignments), window)))
    steps = model.consecutive_steps(positions, yaws)
    steps[~is_continuous | (np.abs(steps[:, 2]) > 0.5 * _MISSING_TURN)] = math.nan
    random_walk = np.multiply.outer(np.diff(stamps), np.diag((0.0, 0.0, 1.0)))
    return Motions(stamps, steps, random_walk * is_gyro, has_headings=has_headings)


def _best_trial(
    scans: ScanOdometry, drive: DriveData, trials: list[tuple[int, Floats]]
) -> tuple[int, Floats]:
    """Fit some scans from each beam order and initial guess; return the likeliest order and fit.

    The first trial is the stated one, and the others must be clearly better.
    """
    results = [(math.inf, *trials[0])]
    for index, (order, initial) in enumerate(trials):
        scans.beam_order = order
        with contextlib.suppress(UnreliableError):
            fit = _fit_observable("scan", drive, scans.motions(initial, is_trial=True), initial)
            deviance = fit.noise.deviance(fit.residuals(fit.unknowns)) / fit.is_inlier.mean()
            deviance += _OUTLIER_PENALTY * np.sum(~fit.is_inlier)
            results.append((deviance + _ALTERNATIVE_PENALTY * bool(index), order, fit.unknowns))
    return min(results, key=lambda result: result[0])[1:]


def _fit_observable(
    reference: str, drive: DriveData, motions: Motions, initial: Floats, fixed: Sequence[int] = ()
) -> MotionFit:
    """Fit the observable unknowns; an uncertain scale, imbalance or track is held at nominal."""
    is_long = drive.total_travel * initial[SCALE] > _MIN_TRAVEL * initial[TRACK] * drive.track
    if not (drive.is_taped or (is_long and motions.is_measured.sum() >= MIN_STEPS)):
        raise _too_few_steps_error(drive, motions)
    free = [index for index in _observable_unknowns(drive, motions, initial) if index not in fixed]
    while min(free, default=LAG) <= TRACK:
        guess = np.where(np.isin(range(3), free), initial[:3], NOMINAL[:3])
        initial = np.append(guess, initial[3:])
        fit = _fit_checked(reference, drive, motions, initial, free, WEAK_PRIOR)
        stds = np.sqrt(fit.covariance.diagonal()[:3]) / _MAX_STDS / (guess[SCALE], 1, guess[TRACK])
        if stds.max() <= 1.0:
            return fit
        free.remove(int(stds.argmax()))
    raise UnreliableError(
        f"the drive is too short or the reference too noisy to fix any value; {HOW_TO_DRIVE}"
    )


def _fit_checked(
    reference: str,
    drive: DriveData,
    motions: Motions,
    initial: Floats,
    free: list[int],
    prior: Floats,
) -> MotionFit:
    """Fit, and reject a result that drops most driving or turning, or explains it as slip."""
    with contextlib.suppress(UnreliableError):
        fit = MotionFit(drive, motions, initial, free, prior)
        ahead, left, turns = np.abs(fit.predicted_steps(fit.unknowns)).T
        amounts = np.array((np.hypot(ahead, left) * (SCALE in free), turns * (TRACK in free)))
        needed = _MIN_INLIER_FRACTION * amounts @ motions.is_measured
        variance = fit.noise.variances[[solver.SLIP, solver.SKID]].max() / fit.track
        if np.all(amounts @ fit.is_inlier >= needed) and variance < _MAX_SLIP_STD**2:
            return fit
    raise _unreliable_error(drive, _NO_FIT.format(REFERENCES[reference].mirror_cause))


def _initial_guess(reference: str, drive: DriveData, motions: Motions) -> Floats:
    """Estimate scale, track, mount yaw and lag without a prior, or raise for a wiring fault.

    It takes the lag and the wheels' signs with which the encoders correlate best with the steps.
    """
    if motions.is_measured.sum() < MIN_STEPS:
        raise _too_few_steps_error(drive, motions)
    rows, shifts, turns = _informative_steps(drive, motions)
    weights = np.maximum([[bool(shifts.any())], [motions.has_headings]], _UNMEASURED_WEIGHT)

    @functools.lru_cache(maxsize=1)
    def increments(lag: float) -> Floats:
        return drive.wheel_increments(motions.stamps - lag)[:, rows]

    def wheel_modes(lag: float, signs: tuple[int, int]) -> tuple[Floats, Floats]:
        """Return the mean of the wheels' increments, and half their difference."""
        left, right = increments(lag)
        return forward_kinematics(signs[0] * left, signs[1] * right, 2.0)

    def correlation(guess: tuple[float, tuple[int, int]]) -> float:
        common, opposite = wheel_modes(*guess)
        agreement = abs(common @ shifts) / _norm(shifts) + opposite @ turns / _norm(turns)
        penalty = _CORRELATION_PENALTY * (abs(guess[0]) + (guess[1] in _WIRING_FAULTS))
        return float(agreement / _norm(weights * (common, opposite)) - penalty)

    lags = _CANDIDATE_LAGS.tolist() if drive.interval < model.SPARSE_INTERVAL else [0.0]
    wirings = [(1, 1), *(_WIRING_FAULTS if motions.has_headings else ())]
    lag, signs = max(itertools.product(lags, wirings), key=correlation)
    common, opposite = wheel_modes(lag, signs)
    gain = _robust_gain(shifts, common, opposite)
    if faults := _WIRING_FAULTS.get(signs):
        mirror_cause = REFERENCES[reference].mirror_cause
        if correlation((lag, signs)) < _MIN_FAULT_CORRELATION:
            raise UnreliableError(_NO_FIT.format(mirror_cause))
        causes = [faults[gain.real < 0.0]] if gain else list(faults)
        raise WiringError("; or ".join(causes + [mirror_cause] * (signs == (-1, -1))))

    scale = abs(gain) or 1.0
    turn_gain = abs(_robust_gain(0.5 * drive.track * turns, opposite, common))
    track = scale / turn_gain if turn_gain else 1.0
    if not model.MIN_FACTOR < scale < 1.0 / model.MIN_FACTOR:
        raise _tick_unit_error(drive, scale)
    if not model.MIN_FACTOR < track < 1.0 / model.MIN_FACTOR:
        raise WiringError(
            f"the reference turns {scale / track:.3g} times as far as the wheels say: check its "
            "clock, its unit (a gyro's deg/s need gyro_scale 0.0174533) and wheel_separation"
        )
    if not motions.has_headings and model.is_gross_error(scale):
        track = scale
    guess, yaw = np.array(NOMINAL), -np.angle(gain) * motions.has_headings
    guess[[SCALE, TRACK, MOUNT_YAW, LAG]] = scale, track, yaw, lag
    return guess


def _informative_steps(drive: DriveData, motions: Motions) -> tuple[Bools, Complexes, Floats]:
    """Select the steps of typical size. Returns their mask, translations and turns."""
    measured, (ahead, left, turns) = motions.is_measured, np.nan_to_num(motions.steps).T
    shifts = (ahead + 1j * left) * np.exp(-0.5j * turns)  # as seen at the mean heading
    intervals = np.diff(motions.stamps)[measured]
    gyro_bias = 0.0 if shifts.any() else np.median(turns[measured] / intervals)
    heading_range = np.ptp(np.cumsum(turns[measured] - gyro_bias * intervals))
    turns *= motions.has_headings and heading_range > _MIN_HEADING_RANGE
    sizes = np.abs(shifts) + 0.5 * drive.track * np.abs(turns)
    # Most steps may be blocked ones, or for a gyro straight ones, so each is weighted by its size.
    ranked, quantile = np.sort(sizes), 0.5 if shifts.any() else 0.9
    typical = ranked[np.searchsorted(ranked.cumsum(), quantile * ranked.sum())]
    rows = (typical / model.MAX_STEP_RATIO < sizes) & (sizes < typical * model.MAX_STEP_RATIO)
    rows &= motions.has_typical_length(drive)
    return rows, shifts[rows], turns[rows]


def _norm(values: Floats | Complexes) -> float:
    """Return the Euclidean norm, or 1 for a zero vector, so that it is safe to divide by."""
    return float(np.linalg.norm(values)) or 1.0


def _robust_gain(measured: Floats | Complexes, predicted: Floats, other_mode: Floats) -> complex:
    """Return measured over predicted motion, in the steps with most of it; 0 if none has any."""
    is_clear = np.abs(predicted) > _MIN_DRIVING_FRACTION * np.abs(other_mode)
    products = np.abs(measured * predicted) * is_clear
    if not products.any():
        return 0j
    rows = products >= np.median(products[products > 0.0])
    return complex(measured[rows] @ np.sign(predicted[rows]) / np.abs(predicted[rows]).sum())


def _observable_unknowns(drive: DriveData, motions: Motions, initial: Floats) -> list[int]:
    """Return the indices of the unknowns that these motions determine. Raise for a mere circle."""
    wheels = drive.wheel_increments(motions.stamps - initial[LAG])[:, motions.is_measured]
    track = initial[TRACK] / initial[SCALE] * drive.track
    distances, turns = forward_kinematics(wheels[0], wheels[1], track)
    min_distance = _MIN_DRIVING_FRACTION * np.abs(wheels).mean(axis=0).sum()
    drives = np.abs(distances).sum() > min_distance
    # Turning in proportion to the distance could as well be unequal wheels.
    steady_turns = distances * (turns @ distances) / (distances @ distances) if drives else 0.0
    curvature_varies = np.ptp(np.append(0.0, np.cumsum(turns - steady_turns))) > _MIN_HEADING_RANGE
    if not curvature_varies and abs(np.sum(steady_turns)) > 0.5 * math.pi:
        raise UnreliableError(
            "the robot always turns alike, and on one circle the radii and the track can't be told "
            f"apart; {'add squares the other way round' if drive.is_taped else HOW_TO_DRIVE}"
        )
    has_shifts = np.isfinite(motions.steps[:, 0]).any()
    has_turns = np.isfinite(motions.steps[:, 2]).any() and motions.has_headings
    # A closed loop closes at any scale.
    displacement = np.nansum(np.hypot(*motions.steps[:, :2].T)) / initial[SCALE]
    is_displaced = drives and displacement > 0.5 * min_distance
    is_observable = {
        SCALE: is_displaced,
        model.IMBALANCE: drives,
        TRACK: curvature_varies and (drives or has_turns),
        model.MOUNT_X: curvature_varies and has_shifts,
        MOUNT_Y: curvature_varies and has_shifts,
        MOUNT_YAW: is_displaced and has_turns,
        LAG: drive.interval < model.SPARSE_INTERVAL,
        model.GYRO_BIAS: not has_shifts,
    }
    return [index for index in is_observable if is_observable[index]]


def _is_derived_from_encoders(fit: MotionFit) -> bool:
    """Whether the reference repeats the encoders' quantization, as only an odometry can."""
    drive, is_turn = fit.drive, np.abs(fit.motions.steps[:, 2]) > _MIN_STEP_TURN
    is_odometry = any(log.poses_are_odometry for log in drive.logs)
    # An odometry with its own rate, or with a gyro's heading, still has the wheels' distances.
    if is_odometry and SCALE in fit.free and abs(fit.unknowns[SCALE] - 1.0) < _SAME_SCALE:
        return True
    errors = np.abs(fit.residuals(fit.unknowns)[fit.is_inlier & is_turn, 2])
    has_counts = all(np.array_equal(log.left, np.round(log.left)) for log in drive.logs)
    is_exact = len(errors) and np.median(errors) * drive.track < _SAME_TURN * drive.tick_length
    return bool(is_exact and fit.motions.has_headings and (has_counts or is_odometry))


def _tick_unit_error(drive: DriveData, scale: float) -> WiringError:
    """Build the error for a scale far from 1, with the ticks_per_revolution that would fit."""
    symptom = f"the reference moves {scale:.4g} times as far as the wheels say"
    if drive.logs[0].in_radians:
        return WiringError(f"{symptom}: the robot is blocked or lifted, or a unit is wrong")
    ticks = drive.parameters.ticks_per_revolution
    return WiringError(
        f"{symptom}, so the tick units are wrong: ticks_per_revolution {ticks / scale:.5g} "
        f"would fit, not {ticks:g} (or check wheel_radius, --ticks and the units)"
    )


def _too_few_steps_error(drive: DriveData, motions: Motions) -> UnreliableError:
    is_unmatched = len(motions.steps) and motions.is_measured.mean() < 0.5
    cause = "hardly any samples match: check the reference's range and stamps"
    return _unreliable_error(drive, cause if is_unmatched else "the drive is too short")


def _unreliable_error(drive: DriveData, cause: str) -> UnreliableError:
    """Build an error with advice on driving. Sparse readings replace `cause`, being likelier."""
    if (interval := drive.interval) > model.SPARSE_INTERVAL and not drive.is_taped:
        cause = f"the wheels' readings are too sparse, at one in {interval:.1f} s: record more"
    return UnreliableError(f"{cause}; {HOW_TO_DRIVE}")
