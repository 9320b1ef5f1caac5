"""A log's odometry: replayed from its encoder counts, or identified from the bag's own odom.

A replay runs the same odometry as odometry_node. Without a gyro all arcs are integrated at once,
for speed; a test checks that against Odometry.
"""

import math
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, compose, integrate_arcs, inverse
from robo_sim.core.kinematics import WheelGeometry, forward_kinematics
from robo_sim.core.odometry.gyro_fusion import GyroFault
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.odometry.readings import MAX_GYRO_RATE
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.core.planar import wrap_angle
from robo_sim.files.bags.encoder_log import Topics, read_wheels_and_odom
from robo_sim.files.encoder_log import EncoderLog
from robo_sim.studies.calibration.model import (
    DriveData,
    WheelIncrements,
    consecutive_steps,
    read_increments,
)

SCAN_DRIFT_HINT = (
    "walls that turn or slide show the odometry's drift; calibrate or use_gyro reduces it"
)

FROM_OPTIONS, FROM_BAG, FROM_ODOM = "the options", "the bag", "the bag's odom"  # a value's source

_SMOOTHING = 1.5  # s; the two topics needn't be stamped alike, and their jitter evens out over this
_MIN_DISTANCE, _MIN_TURN = 0.2, 0.3  # m and rad, to estimate a radius or a track from
_MAX_LEAD = 0.05  # s; an odom that is further ahead of its wheels is computed from their commands
_MAX_HEADING_RMS = 0.003  # rad, between the encoders and a heading that comes from them alone
_SNAP_TOLERANCE = 1e-3  # relative
_MIN_IMBALANCE = 1.5e-4  # relative; radii that differ less from their mean are equal


class Replay(NamedTuple):
    """A log and the odometry's path over it, with a pose for each of its rows."""

    log: EncoderLog
    path: Floats
    warnings: list[str]
    increments: WheelIncrements

    def error_statistics(self) -> dict[str, Any]:
        """Return the end, rms and largest errors against the truth; empty if there is no truth."""
        errors = np.hypot(*(self.log.truth[:, :2] - self.path[:, :2]).T)
        truth_rows = np.flatnonzero(np.isfinite(errors))
        if not len(truth_rows):
            return {}
        heading = self.log.truth[truth_rows[-1], 2] - self.path[truth_rows[-1], 2]
        return {
            "end_error": float(errors[truth_rows[-1]]),
            "end_heading_error": None if math.isnan(heading) else wrap_angle(heading),
            "rms_error": math.sqrt(np.mean(errors[truth_rows] ** 2)),
            "max_error": float(errors[truth_rows].max()),
        }


def replay(log: EncoderLog, parameters: Parameters) -> Replay:
    """Run the odometry over a log, from the first true pose if any, and else from initial_pose."""
    increments = read_increments(log, parameters)
    _, left, right, warnings = increments
    if parameters.use_gyro and log.gyro is not None:
        path, gyro_warnings = _integrate_with_gyro(log, increments, parameters)
        warnings += gyro_warnings
    else:
        if parameters.use_gyro:
            warnings.append(f"{log.name}: use_gyro is true, but it has no gyro; using the wheels")
        motion = forward_kinematics(left, right, WheelGeometry.from_parameters(parameters).track)
        path = integrate_arcs(Pose(*parameters.initial_pose), *motion)

    truth_rows = np.flatnonzero(np.isfinite(log.truth[:, 0]))
    if len(truth_rows):
        start = _initial_pose(log.truth[truth_rows], path[truth_rows])
        frame = compose(start, inverse(Pose(*path[truth_rows[0]])))
        points = complex(*frame[:2]) + np.exp(1j * frame.yaw) * (path[:, 0] + 1j * path[:, 1])
        path = np.column_stack((points.real, points.imag, path[:, 2] + frame.yaw))
        if early := log.time[-1] - log.time[truth_rows[-1]]:
            warnings.append(
                f"{log.name}: the truth ends {early:.3g} s early; the end error is from there"
            )
    return Replay(log, path, warnings, increments)


def _initial_pose(truth: Floats, path: Floats) -> Pose:
    """Return the first true pose. If it has no heading, align the path's first metre with it."""
    x, y, yaw = truth[0].tolist()
    if math.isnan(yaw):
        true, estimated = (
            rows[:, 0] - rows[0, 0] + 1j * (rows[:, 1] - rows[0, 1]) for rows in (truth, path)
        )
        early = np.maximum.accumulate(np.abs(estimated)) <= max(1.0, abs(estimated[:2][-1]))
        yaw = path[0, 2] + float(np.angle(np.sum(true[early] * estimated[early].conj())))
    return Pose(x, y, yaw)


def iterate_odometry(
    log: EncoderLog, increments: WheelIncrements, parameters: Parameters
) -> Iterator[Odometry]:
    """Yield the odometry at each row of a log. It is one object, updated in place."""
    has_gyro = parameters.use_gyro and log.gyro is not None
    odometry = Odometry(replace(parameters, use_gyro=has_gyro))
    rates = np.full(len(increments.dt), math.nan) if log.gyro is None else log.gyro[1:]
    yield odometry
    for row in np.column_stack((*increments[:3], rates)):
        dt, left, right, rate = row.tolist()
        if math.isfinite(dt):
            odometry.move(dt, left, right, rate if abs(rate) <= MAX_GYRO_RATE else math.nan)
        yield odometry


def _integrate_with_gyro(
    log: EncoderLog, increments: WheelIncrements, parameters: Parameters
) -> tuple[Floats, list[str]]:
    """Return the gyro-fused path, and a warning for the first occurrence of each gyro fault."""
    faults: dict[GyroFault, tuple[int, str]] = {}
    poses = array("d")
    for row, odometry in enumerate(iterate_odometry(log, increments, parameters)):
        assert odometry.fusion
        monitor = odometry.fusion.monitor
        if monitor.fault:
            faults.setdefault(monitor.fault, (row, monitor.diagnosis))
        poses.extend(odometry.pose)
    if monitor.fault is GyroFault.MISCONFIGURED:  # that explains the earlier faults too
        faults = {monitor.fault: (faults[monitor.fault][0], monitor.diagnosis)}
    warnings = [f"{log.name}, at {log.time[row]:.2f} s: {text}" for row, text in faults.values()]
    return np.array(poses).reshape(-1, 3), warnings


def plot_replay(result: Replay, title: str, path: Path) -> None:
    """Save a figure of the odometry's path, with the truth and the errors if the log has any."""
    from robo_sim.view.figures import style  # Matplotlib is slow to load
    from robo_sim.view.figures.mission import compare_paths

    if np.isfinite(result.log.truth).any():
        figure = compare_paths(result.log.time, result.log.truth, result.path, title)
    else:
        figure = style.new_figure(6, 6, title)
        axes = figure.add_subplot()
        style.draw_path(axes, result.path, style.BELIEF, "odometry")
        style.set_top_view(axes)
        style.legend_below(axes)
    style.save(figure, path)


class LoggedRobot(NamedTuple):
    """The parameters of the robot that recorded some logs: from the options, else from its bags."""

    parameters: Parameters
    from_options: Parameters
    sources: dict[str, str]  # of the values that are not defaults
    warnings: list[str]
    has_aided_odom: bool  # a bag's odom doesn't come from the wheels alone

    @property
    def has_radius(self) -> bool:
        """Whether the wheel radius is known. Many bags' TF gives only the track."""
        return "wheel_radius" in self.sources


class RecordedOdometry(NamedTuple):
    """The parameters with which a bag's odom was computed."""

    values: dict[str, float]
    is_aided: bool  # it has a source besides the encoders, such as a gyro


def fit_recorded_odometry(
    path: Path, stated: Parameters, topics: Topics
) -> RecordedOdometry | None:
    """Fit the wheel radii and track that a bag's odom used; None if its wheels can't tell."""
    from scipy.ndimage import uniform_filter1d  # slow to load, and not needed to replay a table

    try:
        log = read_wheels_and_odom(path, stated, topics)
        drive = DriveData([log], stated) if len(log.odometry) > 10 else None
    except InputError:  # the command reports it when it reads the wheels itself
        return None
    # Counts give a radius only with ticks_per_revolution, which may be just the default.
    has_ticks = stated.ticks_per_revolution != RULES["ticks_per_revolution"].default
    if not drive or not (log.in_radians or has_ticks):
        return None
    time, x, y, yaw = log.odometry.T
    ahead, aside, turns = consecutive_steps(x + 1j * y, yaw).T
    arcs = np.copysign(np.hypot(ahead, aside), ahead) / np.sinc(turns / 2 / np.pi)
    is_valid = drive.is_odometry_continuous(time) & drive.is_continuous(time)
    increments = np.array([*drive.wheel_increments(time), arcs, turns]) * is_valid
    interval = np.median(np.diff(time))
    width = max(round(_SMOOTHING / (interval or np.inf)), 1)
    left, right, distance, heading = uniform_filter1d(np.cumsum(increments, axis=1), width)
    if np.ptp(distance) < _MIN_DISTANCE:
        return None
    mean = 0.5 * (left + right)
    (scale, lead), _ = _regress(distance, mean)
    (by_distance, by_turn, *_), rms = _regress(heading, mean, right - left)
    has_turned = np.ptp(heading - by_distance * mean) > _MIN_TURN and by_turn > 0
    is_aided = bool(rms > _MAX_HEADING_RMS or lead * interval > _MAX_LEAD * abs(scale))
    # The radii are scale * (1 -+ imbalance), so the heading gains 2 * imbalance * by_turn a metre.
    imbalance = 0.5 * by_distance / by_turn if has_turned and not is_aided else 0.0
    (scale, _), _ = _regress(distance, 0.5 * ((1.0 - imbalance) * left + (1.0 + imbalance) * right))
    radii = scale * np.array((1.0 - imbalance, 1.0 + imbalance))
    radii *= WheelGeometry.from_parameters(stated)[:2]
    values = {"wheel_radius": _snap(float(np.abs(radii).mean()), stated.wheel_radius)}
    if has_turned:
        values["wheel_separation"] = _snap(scale / by_turn, stated.wheel_separation)
    if abs(imbalance) > _MIN_IMBALANCE:
        for side, radius in zip(("left", "right"), radii.tolist(), strict=True):
            values[f"{side}_wheel_radius_multiplier"] = round(radius / values["wheel_radius"], 5)
    in_range = all(RULES[name].low <= abs(values[name]) <= RULES[name].high for name in values)
    return RecordedOdometry(values, is_aided) if scale > 0 and in_range else None


def _regress(target: Floats, *inputs: Floats) -> tuple[list[float], float]:
    """Regress a series on inputs and on their slopes, which absorb a lag.

    Returns the inputs' coefficients followed by the slopes', and the rms residual.
    """
    design = np.column_stack((*inputs, *map(np.gradient, inputs), np.ones(len(target))))
    coefficients = np.linalg.lstsq(design, target, rcond=None)[0]
    return coefficients[:-1].tolist(), float(np.std(target - design @ coefficients))


def _snap(length: float, stated: float) -> float:
    """Round a fitted length to what was most likely configured: the stated one, or few digits."""
    choices = (stated, *(float(f"{length:.{digits}g}") for digits in (2, 3, 4)))
    return next(near for near in choices if abs(near - length) <= _SNAP_TOLERANCE * abs(length))
