"""From logs to a verdict: a reference's motions, the fit, its intervals, and what to make of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Flags, Floats, wrap
from robo_sim.core.parameters import Parameters
from robo_sim.files.bags.encoder_log import ClockError
from robo_sim.files.logs.encoder_log import Log
from robo_sim.studies.calibration import procedure, verdict, warnings, whole_runs
from robo_sim.studies.calibration.intervals import Estimate
from robo_sim.studies.calibration.kinds import REFERENCES
from robo_sim.studies.calibration.model import (
    AS_GIVEN,
    FAR_OFF,
    IMBALANCE,
    LAG,
    MOUNT,
    SCALE,
    TRACK,
    Drive,
    Factors,
)
from robo_sim.studies.calibration.motions import HOW_TO_DRIVE, UnreliableError
from robo_sim.studies.calibration.result import Calibration, mean_errors
from robo_sim.studies.calibration.scans import OnProgress, Scans
from robo_sim.studies.calibration.solver import Fit
from robo_sim.studies.calibration.start import WiringError

METHODS: dict[str, Callable[[Fit, float], Estimate]] = {
    "fit": lambda fit, _: whole_runs.best_estimate(fit),
    "paths": lambda fit, _: whole_runs.by_paths(fit),
    "umbmark": whole_runs.by_umbmark,
}
_WIDEST = 0.1  # of a size; with a wider margin the parts of a drive contradict each other
_MATCHING_BIAS = (0.001, 0.001, math.radians(0.15))  # in a mount; it is alike all along a drive
_LEANING = 0.1  # of a correction; a localiser leans on the odometry, and understates its errors


def calibrate(
    read: Callable[[list[str]], Sequence[Log]],
    parameters: Parameters,
    references: Sequence[str] = tuple(REFERENCES),
    *,
    method: str = "fit",
    side: float = 0.0,
    on_progress: OnProgress = lambda *_: None,
) -> Calibration:
    """By the first reference that serves.

    `read` is given the references that are still to be tried. It need only read the first that a
    log has. Scans that come with a true pose give the lidar's mount.
    """
    failures: dict[str, ClockError | UnreliableError] = {}
    untried, warned = list(references), list[str]()
    while untried:
        try:
            logs = read(untried)
        except ClockError as error:
            failures[error.reference] = error
            untried.remove(error.reference)
            continue
        name = next((name for name in untried if any(map(REFERENCES[name].is_in, logs))), None)
        if name is None:
            break
        untried.remove(name)
        if all(map(REFERENCES[name].is_in, logs)):
            drive = Drive(logs, parameters)
            try:
                result = _calibrate(name, drive, parameters, method, side, on_progress)
            except UnreliableError as error:
                failures[name], warned = error, drive.warnings
            else:
                if name == "pose" and all(map(REFERENCES["scan"].is_in, logs)):
                    try:
                        by_scans = _calibrate("scan", drive, parameters, "fit", side, on_progress)
                        result = replace(result, by_scans=by_scans)
                    except UnreliableError as error:
                        failures["scan"] = error
                passed = [f"{other} is no use here: {why}" for other, why in failures.items()]
                return replace(result, warnings=[*passed, *drive.warnings, *result.warnings])
    if failures:
        name, failure = next(iter(failures.items()))
        if isinstance(failure, ClockError):
            raise failure
        return Calibration(
            "unreliable", name, str(failure), warned, isinstance(failure, WiringError)
        )
    wanted = "ground truth or other reference" if len(references) > 1 else references[0]
    raise InputError(
        f"{logs[0].name}: has no {wanted}{' in common with the other logs' * (len(logs) > 1)} to "
        "calibrate against: a table needs the columns x and y, or gyro; a bag ground_truth (or "
        "--truth-topic), scans, TF's map -> odom, or an IMU"
    )


def _calibrate(
    reference: str,
    drive: Drive,
    parameters: Parameters,
    method: str,
    side: float,
    on_progress: OnProgress,
) -> Calibration:
    kind = REFERENCES[reference]
    if method == "umbmark":
        whole_runs.check_squares(drive, side)
    scans = Scans(drive, on_progress) if reference == "scan" else None
    try:
        if scans:
            fit = procedure.fit_scans(scans, drive, parameters.scan_pose)
        else:
            fit = procedure.fit_samples(reference, drive, parameters.gyro_scale)
        procedure.check_unit(fit)
    except WiringError as error:
        if reference == "pose":  # a true pose proves the mistake
            raise InputError(f"{drive.logs[0].name}: {error}") from None
        raise
    estimate = METHODS[method](fit, side) if reference == "pose" else Estimate.of(fit)
    doubts = estimate.margins(np.copy)[[SCALE, TRACK]] / estimate.unknowns[[SCALE, TRACK]]
    if not drive.is_taped and doubts.max() > _WIDEST:
        raise UnreliableError(
            f"parts of the drive give sizes that differ by {doubts.max():.0%}: are the logs of "
            f"one robot, and did its wheels grip? Else {HOW_TO_DRIVE}"
        )
    tolerance = kind.distance_tolerance * (SCALE in estimate.free)
    tolerance += kind.turn_tolerance * (TRACK in estimate.free)
    is_better, length = verdict.judge(estimate, fit, kind)
    stretches = verdict.stretches(estimate, fit, length)
    result = Calibration(
        verdict="use" if is_better else "keep",
        reference=reference,
        warnings=[
            *warnings.about_left_out(fit),
            *warnings.about_values(estimate, reference, is_several=len(drive.logs) > 1),
            *warnings.about_reference(fit, reference, method),
            *(warnings.about_end_points(stretches) if drive.is_taped else ()),
        ],
        factors=Factors.of(estimate.unknowns),
        margins=_factor_margins(estimate, drive, reference, tolerance),
        scale_tolerance=tolerance,
        wheel_variance=fit.slip,
        hidden_variance=fit.hidden_slip,
        lag=float(estimate.unknowns[LAG]),
        stretches=stretches,
        is_tested=bool(len(estimate.folds)),
        from_odometry=any(log.from_odometry for log in drive.logs),
        reading_interval=drive.interval,
    )
    if drive.has_odometry:
        by_wheels = verdict.stretches(estimate, fit, length, by_wheels=True)
        result = replace(result, wheels_only_error=mean_errors(by_wheels)[0])
    if (is_free := np.isin(MOUNT, estimate.free)).any():
        x, y, yaw = estimate.unknowns[MOUNT].tolist()
        margins = estimate.margins(np.copy)[MOUNT] + tolerance * np.abs((x, y, 0.0))
        margins += np.multiply(_MATCHING_BIAS, bool(scans))
        mount = (x, y, wrap(yaw) if fit.motions.has_headings else None)
        result = replace(result, mount=mount, mount_margins=_known(margins, is_free))
    if scans:
        overlays = scans.overlays(
            verdict.with_wheels(estimate.unknowns, AS_GIVEN), estimate.unknowns
        )
        result = replace(result, sweep=scans.sweep, scan=scans.scans[0], overlays=overlays)
    return result


def _factor_margins(
    estimate: Estimate, drive: Drive, reference: str, tolerance: float
) -> list[float | None]:
    """The estimate's own, and what no drive can show."""
    factors = np.array(Factors.of(estimate.unknowns))
    margins = estimate.margins(lambda unknowns: np.array(Factors.of(unknowns)))
    margins += drive.resolution
    margins += tolerance * factors * (SCALE in estimate.free, SCALE in estimate.free, True)
    if reference == "tf":
        margins += _LEANING * min(np.abs(factors - 1.0).max(), FAR_OFF) * factors
    return _known(margins, np.isin((IMBALANCE, IMBALANCE, TRACK), estimate.free))


def _known(margins: Floats, is_free: Flags) -> list[float | None]:
    return [None if math.isnan(each) else each for each in np.where(is_free, margins, math.nan)]
