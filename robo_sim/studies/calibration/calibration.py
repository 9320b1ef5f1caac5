"""Calibrates the odometry from logs: chooses a reference, fits it, and cross-validates the fit.

The result also gives the parameters for the odometry, AMCL and an EKF.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Bools, Floats
from robo_sim.core.kinematics import MULTIPLIERS, WheelGeometry
from robo_sim.core.odometry.covariance import TwistEstimator
from robo_sim.core.parameters import Parameters, override_parameters
from robo_sim.core.planar import wrap_angle
from robo_sim.files.bags.encoder_log import ClockError
from robo_sim.files.encoder_log import EncoderLog, RecordedScan
from robo_sim.studies.calibration import estimators, model
from robo_sim.studies.calibration.estimators import Jackknife
from robo_sim.studies.calibration.model import (
    IMBALANCE,
    LAG,
    MOUNT,
    NOMINAL,
    SCALE,
    TRACK,
    DriveData,
    Factors,
    UnreliableError,
    round_significant,
)
from robo_sim.studies.calibration.references import REFERENCES, WiringError, fit_reference
from robo_sim.studies.calibration.scan_matching import OnProgress, ScanOdometry
from robo_sim.studies.calibration.solver import STAMP, MotionFit

METHODS = ("fit", "paths", "umbmark")

_AMCL_DISTANCE, _AMCL_TURN = 0.25, 0.2  # m and rad after which it updates
_AMCL_STDS = 3.0  # a particle filter needs particles out in the tails
_AMCL_FLOOR = 0.01  # for bumps, a changing floor and the map's errors, which no short drive shows

_MAX_HALF_WIDTH = 0.1  # relative; with a wider one the parts of a drive contradict each other
_ICP_BIAS = (0.001, 0.001, math.radians(0.15))  # in a mount; constant, so no jackknife shows it
_LOCALIZER_BIAS = 0.1  # of a correction; a localizer relies on the odometry, and hides its errors

_TAPE_ERROR = 0.01  # m
_CONFIDENCE = 0.99  # three values are tested, so each must clear more than its 95% interval
_MIN_CHANGES = np.array((1e-3, 3e-4, 1e-3))  # of the three gains; smaller ones are not worth making
# In metres, in the order in which they are tried. A wrong geometry shows slowly beside the
# reference's noise, but over a winding path its errors cancel, while those of slip add up.
_SEGMENT_LENGTHS = (3.0, 10.0, 1.0, 0.3)
_MAX_ERROR_RATIO = 0.75  # of the end errors after and before, for the verdict `use`
_MIN_IMPROVEMENT = 1e-3  # m or rad

_WARN_OUTLIER_FRACTION, _WARN_JITTER = 0.05, 0.03  # of a log's travel; s
_WARN_CI_STDS, _WARN_CI = 8.0, 0.015  # half-widths: in the noise model's deviations; relative


class PathSegment(NamedTuple):
    """A few metres of the drive, as rows of x, y and yaw from one start. A gyro has no x or y."""

    travel: Floats
    reference: Floats
    before: Floats  # by the recorded odometry if the logs have one, else by the nominal geometry
    after: Floats  # each step is by a fit that left it out

    def end_errors(self) -> list[float]:
        """Return the end errors before and after calibration, in metres or a gyro's radians."""
        errors = (self.reference[-1] - path[-1] for path in (self.before, self.after))
        return [abs(yaw) if math.isnan(x) else math.hypot(x, y) for x, y, yaw in errors]


def mean_end_errors(segments: Sequence[PathSegment]) -> tuple[float, float]:
    """Return the segments' mean end error before and after calibration."""
    before, after = np.mean([segment.end_errors() for segment in segments], axis=0).tolist()
    return before, after


@dataclass(frozen=True)
class Calibration:
    """Corrections to the nominal geometry. Half-widths are of 95% intervals; None if unknown."""

    verdict: str  # use, keep or unreliable
    reference: str
    reason: str = ""  # why it is unreliable, and how to drive
    warnings: list[str] = field(default_factory=list)
    is_miswired: bool = False  # the `reason` shows that the encoder readings are wrong
    factors: Factors = field(default_factory=Factors)
    half_widths: Sequence[float | None] = (None,) * 3
    scale_tolerance: float = 0.0  # what the intervals allow for the reference's own scale
    wheel_variance: float = 0.0
    hidden_variance: float = 0.0  # how much more the reference's noise could hide
    mount: tuple[float, float, float | None] | None = None  # of the reference, in the base frame
    mount_half_widths: Sequence[float | None] | None = None
    lag: float | None = None
    beam_order: int = 0  # of a lidar's beams in time: 1 as listed, -1 backwards, 0 at once
    segments: Sequence[PathSegment] = ()
    is_cross_validated: bool = False  # one or two runs are too few for that
    # If `before` is a recorded odometry: the error of the wheels alone, with the old values.
    wheels_only_error: float | None = None
    scan_calibration: "Calibration | None" = None  # beside a true pose, for the lidar's mount
    overlays: Sequence[Floats] = ()  # scans' points, by the odometry before and after
    first_scan: RecordedScan | None = None  # if scans were the reference
    from_odometry: bool = False
    reading_interval: float = 0.02

    @property
    def lidar(self) -> "Calibration | None":
        """The calibration against scans, which has the lidar's mount, beam order and overlays."""
        return self if self.first_scan else self.scan_calibration

    @property
    def has_absolute_geometry(self) -> bool:
        """Whether it gives radii and track in metres. Odom or a gyro gives only ratios."""
        return not self.from_odometry and self.reference != "gyro"

    def sizes(self, nominal: Parameters) -> list[float]:
        """Return the calibrated left radius, right radius and track, in metres."""
        pairs = zip(WheelGeometry.from_parameters(nominal), self.factors, strict=True)
        return [abs(length) * factor for length, factor in pairs]

    def relative_stds(self) -> list[float]:
        """Return the relative standard deviations of both radii and the track; 0 if not fitted."""
        pairs = zip(self.half_widths, self.factors, strict=True)
        return [0.5 * (half_width or 0.0) / factor for half_width, factor in pairs]

    def recommended_parameters(self, nominal: Parameters, *, has_radius: bool) -> Parameters:
        """Return the nominal Parameters, with the fitted multipliers if the verdict is `use`.

        A default radius and track that are far off are replaced.

        Slip that couldn't be seen is not absent, so wheel_variance is lowered only on evidence.
        """
        factors = self.factors if self.verdict == "use" else Factors()
        radius, track = nominal.wheel_radius, nominal.wheel_separation
        is_far_off = any(map(model.is_gross_error, factors))
        if is_far_off and self.has_absolute_geometry and not has_radius:
            left, right, track = self.sizes(nominal)
            radius, track = round_significant(0.5 * (left + right)), round_significant(track)
        geometry = np.multiply(WheelGeometry.from_parameters(nominal), factors)
        variance = max(self.wheel_variance, min(self.hidden_variance, nominal.wheel_variance))
        multipliers = (geometry / (radius, radius, track)).round(8).tolist()
        values = dict(zip(MULTIPLIERS, multipliers, strict=True))
        values |= {"wheel_radius": radius, "wheel_separation": track}
        return override_parameters(
            nominal, values | {"wheel_variance": min(round_significant(variance), 1.0)}
        )

    def amcl_alphas(self, nominal: Parameters) -> dict[str, float]:
        """Return AMCL's motion noise parameters for the calibrated odometry.

        AMCL takes a move as a turn r1, a distance t and a turn r2, with var(r) = a1 r^2 + a2 t^2
        and var(t) = a3 t^2 + a4 (r1^2 + r2^2). Our variance is linear in the wheels' travel, so the
        two are matched at one update.
        """
        variance, track = self.wheel_variance, self.sizes(nominal)[2]
        scale_std, _, track_std = self.relative_stds()
        turn_travel = 0.5 * _AMCL_TURN * track
        alphas = (
            2.0 * variance * turn_travel / (track * _AMCL_TURN) ** 2 + track_std**2,
            variance / (track**2 * _AMCL_DISTANCE),  # half of the heading's, for each of two turns
            0.5 * variance / _AMCL_DISTANCE + scale_std**2,
            0.5 * variance * turn_travel / _AMCL_TURN**2,
        )
        return {
            f"alpha{number}": round_significant(_AMCL_STDS**2 * alpha + _AMCL_FLOOR, 2)
            for number, alpha in enumerate(alphas, 1)
        }

    def twist_covariance_diagonal(self, parameters: Parameters) -> list[float]:
        """Return the twist's six variances, as odometry_node would publish them for a filter."""
        std = min(self.relative_stds()[0] or parameters.wheel_scale_std, 1.0)
        variance = min(self.wheel_variance, 1.0)
        twist = TwistEstimator(replace(parameters, wheel_variance=variance, wheel_scale_std=std))
        twist.add(self.reading_interval, 0.0, 0.0, 0.0)
        forward, sideways, turning = (round_significant(value, 2) for value in twist.variances())
        return [forward, sideways, 0.0, 0.0, 0.0, turning]


def calibrate(
    read: Callable[[list[str]], Sequence[EncoderLog]],
    parameters: Parameters,
    references: Sequence[str] = tuple(REFERENCES),
    *,
    method: str = "fit",
    side: float = 0.0,
    on_progress: OnProgress = lambda *_: None,
) -> Calibration:
    """Calibrate the odometry against the first usable reference.

    `read` is given the references that are still to be tried. It need only read the first that a
    log has. Scans that come with a true pose give the lidar's mount.
    """
    failures: dict[str, ClockError | UnreliableError] = {}
    untried, log_warnings = list(references), list[str]()
    while untried:
        try:
            logs = read(untried)
        except ClockError as error:
            failures[error.reference] = error
            untried.remove(error.reference)
            continue
        available = (name for name in untried if any(map(REFERENCES[name].is_available, logs)))
        name = next(available, None)
        if name is None:
            break
        untried.remove(name)
        if not all(map(REFERENCES[name].is_available, logs)):
            continue
        drive = DriveData(logs, parameters)
        try:
            result = _calibrate_against(name, drive, method, side, on_progress)
        except UnreliableError as error:
            failures[name], log_warnings = error, drive.warnings
            continue
        if name == "pose" and all(map(REFERENCES["scan"].is_available, logs)):
            try:
                by_scans = _calibrate_against("scan", drive, "fit", side, on_progress)
                result = replace(result, scan_calibration=by_scans)
            except UnreliableError as error:
                failures["scan"] = error
        skipped = [f"{other} is not usable here: {why}" for other, why in failures.items()]
        return replace(result, warnings=[*skipped, *drive.warnings, *result.warnings])
    if failures:
        name, failure = next(iter(failures.items()))
        if isinstance(failure, ClockError):
            raise failure
        is_miswired = isinstance(failure, WiringError)
        return Calibration("unreliable", name, str(failure), log_warnings, is_miswired)
    wanted = "ground truth or other reference" if len(references) > 1 else references[0]
    raise InputError(
        f"{logs[0].name}: has no {wanted}{' in common with the other logs' * (len(logs) > 1)} to "
        "calibrate against: a table needs the columns x and y, or gyro; a bag ground_truth (or "
        "--truth-topic), scans, TF's map -> odom, or an IMU"
    )


def _calibrate_against(
    name: str, drive: DriveData, method: str, side: float, on_progress: OnProgress
) -> Calibration:
    """Fit to one reference, cross-validate and judge the fit, or raise UnreliableError."""
    if method == "umbmark":
        estimators.check_squares(drive, side)
    scans = ScanOdometry(drive, on_progress) if name == "scan" else None
    fit = fit_reference(name, drive, scans)
    if name == "pose":
        estimate = estimators.estimate_from_poses(fit, method, side)
    else:
        estimate = estimators.jackknife_fit(fit)
    unknowns, reference = estimate.unknowns, REFERENCES[name]
    widest = np.max(estimate.half_widths()[[SCALE, TRACK]] / unknowns[[SCALE, TRACK]])
    if not drive.is_taped and widest > _MAX_HALF_WIDTH:
        raise UnreliableError(
            f"parts of the drive give sizes that differ by {widest:.0%}: are the logs of "
            f"one robot, and did its wheels grip? Else {model.HOW_TO_DRIVE}"
        )
    tolerance = reference.distance_tolerance * (SCALE in estimate.free)
    tolerance += reference.turn_tolerance * (TRACK in estimate.free)
    verdict, length = _decide_verdict(estimate, fit, name)
    segments = _held_out_segments(estimate, fit, length)
    result = Calibration(
        verdict=verdict,
        reference=name,
        warnings=[
            *_outlier_warnings(fit),
            *_observability_warnings(estimate, name),
            *_uncertainty_warnings(estimate, drive),
            *_reference_warnings(fit, name, method),
        ],
        factors=Factors.from_unknowns(unknowns),
        half_widths=_factor_half_widths(estimate, drive, name, tolerance),
        scale_tolerance=tolerance,
        wheel_variance=fit.slip,
        hidden_variance=fit.hidden_slip,
        lag=float(unknowns[LAG]),
        segments=segments,
        is_cross_validated=bool(len(estimate.folds)),
        from_odometry=any(log.from_odometry for log in drive.logs),
        reading_interval=drive.interval,
    )
    before, after = mean_end_errors(segments)
    if drive.is_taped and after > max(0.7 * before, _TAPE_ERROR):  # the only sign of a mix-up
        result.warnings.append(
            "the fit hardly reduces the end points' errors: either they are random, or cw and ccw "
            "are mixed up, or x is not ahead and y to the left"
        )
    if drive.has_odometry:
        wheels_only = _held_out_segments(estimate, fit, length, wheels_only=True)
        result = replace(result, wheels_only_error=mean_end_errors(wheels_only)[0])
    if (is_free := np.isin(MOUNT, estimate.free)).any():
        x, y, yaw = unknowns[MOUNT].tolist()
        half_widths = estimate.half_widths()[MOUNT] + tolerance * np.abs((x, y, 0.0))
        half_widths += np.multiply(_ICP_BIAS, bool(scans))
        mount = (x, y, wrap_angle(yaw) if fit.motions.has_headings else None)
        masked = _mask_half_widths(half_widths, is_free)
        result = replace(result, mount=mount, mount_half_widths=masked)
    if scans:
        clouds = scans.overlays(_with_geometry(unknowns, NOMINAL), unknowns)
        order, first = scans.beam_order, scans.scans[0]
        result = replace(result, beam_order=order, first_scan=first, overlays=clouds)
    return result


def _factor_half_widths(
    estimate: Jackknife, drive: DriveData, reference: str, tolerance: float
) -> list[float | None]:
    """Return the factors' 95% half-widths, widened for systematic errors that no drive can show."""
    factors = np.array(Factors.from_unknowns(estimate.unknowns))
    half_widths = estimate.half_widths(lambda unknowns: np.array(Factors.from_unknowns(unknowns)))
    half_widths += drive.resolution
    half_widths += tolerance * factors * (SCALE in estimate.free, SCALE in estimate.free, True)
    if reference == "tf":
        correction = min(np.abs(factors - 1.0).max(), model.GROSS_ERROR)
        half_widths += _LOCALIZER_BIAS * correction * factors
    return _mask_half_widths(half_widths, np.isin((IMBALANCE, IMBALANCE, TRACK), estimate.free))


def _mask_half_widths(half_widths: Floats, is_free: Bools) -> list[float | None]:
    """Return half-widths as a list, with None for those that are NaN or of an unfitted value."""
    masked = np.where(is_free, half_widths, math.nan)
    return [None if math.isnan(value) else value for value in masked]


def _decide_verdict(estimate: Jackknife, fit: MotionFit, reference: str) -> tuple[str, float]:
    """Return `use` or `keep`, and the length of the segments whose end errors decide that."""
    default = _SEGMENT_LENGTHS[0]
    if not len(estimate.folds):  # then only a tape measure's own error is there to compare with
        before, after = mean_end_errors(_held_out_segments(estimate, fit, default))
        return "use" if before > after + _TAPE_ERROR else "keep", default
    # Some fitted gain must differ from nominal by more than the reference can be off.
    gains, sensor = _gains(estimate.unknowns), REFERENCES[reference]
    limits = np.maximum(estimate.half_widths(_gains, _CONFIDENCE), _MIN_CHANGES)
    tolerances = np.add((sensor.distance_tolerance, sensor.turn_tolerance), fit.drive.resolution)
    limits[[SCALE, TRACK]] += tolerances * gains[[SCALE, TRACK]]
    differs = np.abs(gains - _gains(np.array(NOMINAL))) > limits
    if np.any(differs & np.isin((SCALE, IMBALANCE, TRACK), estimate.free)):
        for length in _SEGMENT_LENGTHS:
            before, after = mean_end_errors(_held_out_segments(estimate, fit, length))
            if after < min(_MAX_ERROR_RATIO * before, before - _MIN_IMPROVEMENT):
                return "use", length
    return "keep", default


def _gains(unknowns: Floats) -> Floats:
    """Return the distance gain, imbalance and turn gain. A sensor's scale error spoils only one."""
    return np.array((unknowns[SCALE], unknowns[IMBALANCE], unknowns[SCALE] / unknowns[TRACK]))


def _with_geometry(unknowns: Floats, source: Floats | tuple[float, ...]) -> Floats:
    """Return the unknowns with their mount and lag, but with the radii and track of `source`."""
    return np.append(source[: TRACK + 1], unknowns[TRACK + 1 :])


def _held_out_segments(
    estimate: Jackknife, fit: MotionFit, length: float, *, wheels_only: bool = False
) -> list[PathSegment]:
    """Chain the inlier steps into segments of about `length` metres. None spans two logs.

    `before` is by the logs' recorded odometry if they have one, unless `wheels_only`.
    """

    def predict(geometry: Floats) -> Floats:
        return fit.predicted_steps(_with_geometry(estimate.unknowns, geometry))

    before, after, is_used = predict(np.array(NOMINAL)), estimate.held_out(predict), fit.is_inlier
    if fit.drive.has_odometry and not wheels_only:
        recorded = fit.drive.recorded_steps(estimate.unknowns, fit.stamps)
        if (is_recorded := is_used & np.isfinite(recorded[:, 0])).any():
            before, is_used = recorded, is_recorded
    measured, logs, segments = fit.measured_steps(), fit.drive.log_index(fit.stamps[1:]), []
    for log in np.unique(logs[is_used]):
        rows = np.flatnonzero(is_used & (logs == log))
        travel = np.cumsum(fit.travel[rows])
        cuts = np.linspace(0.0, travel[-1], int(travel[-1] / length), endpoint=False)[1:]
        for part in filter(len, np.split(rows, np.searchsorted(travel, cuts))):
            paths = (_integrate_steps(steps[part]) for steps in (measured, before, after))
            segments.append(PathSegment(np.append(0.0, np.cumsum(fit.travel[part])), *paths))
    return segments


def _integrate_steps(steps: Floats) -> Floats:
    """Compose steps into a path from the origin, as rows of x, y and yaw."""
    yaws = np.append(0.0, np.cumsum(steps[:, 2]))
    points = np.append(0.0, np.cumsum((steps[:, 0] + 1j * steps[:, 1]) * np.exp(1j * yaws[:-1])))
    return np.column_stack((points.real, points.imag, yaws))


def _outlier_warnings(fit: MotionFit) -> Iterator[str]:
    """Warn about up to three logs of which the fit left out over 5% of the distance."""
    drive, is_outlier = fit.drive, fit.motions.is_measured & ~fit.is_inlier
    logs = drive.log_index(fit.stamps[1:])
    fractions = np.bincount(logs, fit.travel * is_outlier) / (np.bincount(logs, fit.travel) + 1e-9)
    for log in np.flatnonzero(fractions > _WARN_OUTLIER_FRACTION)[:3]:
        first = fit.stamps[np.argmax(is_outlier & (logs == log))] - drive.offsets[log]
        yield (
            f"{drive.logs[log].name}: {fractions[log]:.0%} of the distance was left out, first at "
            f"{first:.1f} s: the robot was blocked or lifted, or the reference jumps or is wrong"
        )


def _observability_warnings(estimate: Jackknife, reference: str) -> Iterator[str]:
    """Warn about values that the drive can't determine, and say how to drive instead."""
    if SCALE not in estimate.free:
        cause = "from turns on the spot, a bare corridor or the ends of closed loops"
        yield (
            f"the scale can't be determined {'by a gyro' if reference == 'gyro' else cause}, so "
            "the mean radius is left alone and the track is relative to it; add straights, with "
            "scans of a room, a true pose or a tape measure"
        )
    if IMBALANCE not in estimate.free:
        stops = "stop now and then, which shows the gyro's bias, and " * (reference == "gyro")
        yield f"the radii's ratio can't be determined, so it is left alone; {stops}add straights"
    if TRACK not in estimate.free:
        yield (
            "wheel_separation can't be determined from these runs, which turn too little, so it "
            "is left alone; add runs that turn both ways"
        )
    if model.MOUNT_X not in estimate.free and model.MOUNT_YAW in estimate.free:
        yield "without turns the reference's position is left alone, and swapped wheels don't show"


def _uncertainty_warnings(estimate: Jackknife, drive: DriveData) -> Iterator[str]:
    """Warn if there are too few runs for intervals, or if the logs contradict each other."""
    limits = np.maximum(_WARN_CI_STDS * np.sqrt(estimate.covariance.diagonal()), _WARN_CI)
    if not len(estimate.folds):
        yield "too few runs of each kind to say how uncertain the values are; add more"
    elif len(drive.logs) > 1 and (estimate.half_widths() > limits)[[SCALE, TRACK]].any():
        yield "the logs disagree by more than their noise: are they of one robot and floor?"


def _reference_warnings(fit: MotionFit, reference: str, method: str) -> Iterator[str]:
    """Warn about a reference that is late, or a true pose that is off the axle or an odometry."""
    outcome = "the fit allows for that" if method == "fit" else f"{method} ignores that, unlike fit"
    x, y, yaw, lag = fit.unknowns[[*MOUNT, LAG]]
    *is_off_axle, is_late = estimators.significant_offsets(fit)
    jitter = math.sqrt(fit.noise.variances[STAMP])
    if LAG in fit.free and (is_late or jitter > _WARN_JITTER):
        yield (
            f"the {reference} stamps are {abs(lag):.2f} s {'early' if lag < 0.0 else 'late'} "
            f"against the wheels', a lag that varies by {jitter:.2f} s; {outcome}"
        )
    if reference == "pose" and any(is_off_axle):
        ahead, left = (round(100 * offset, 1) + 0.0 for offset in (x, y))
        yield (
            f"the truth is {ahead} cm ahead of the axle, {left} cm to the left "
            f"and turned by {math.degrees(wrap_angle(yaw)):.1f} deg; {outcome}"
        )
    if reference == "pose" and any(log.poses_are_odometry for log in fit.drive.logs):
        yield "the truth looks like an odometry; one made from these wheels repeats their errors"
