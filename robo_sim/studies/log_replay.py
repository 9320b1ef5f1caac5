"""Replaying a log: its encoder counts, run through the same odometry as in odometry_node.

Without a gyro all arcs are integrated at once, for speed. A test checks that against Odometry.
"""

import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Bools, Floats, Pose, compose, integrate_arcs, inverse, wrap_angle
from robo_sim.core.kinematics import WheelGeometry, forward_kinematics
from robo_sim.core.odometry.gyro_fusion import GyroFault
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.odometry.readings import MAX_GYRO_RATE
from robo_sim.core.odometry.wheel_counter import WheelCounter
from robo_sim.core.parameters import Parameters
from robo_sim.files.encoder_log import EncoderLog

SCAN_DRIFT_HINT = (
    "walls that turn or slide show the odometry's drift; calibrate or use_gyro reduces it"
)
_MAX_SHOWN_FAULTS = 3
_CHUNK_SIZE = 10_000  # rows that are converted to Python floats at a time
_BURST_FRACTION = 0.25  # of the mean interval; a reading that the next follows sooner was queued
_MAX_INTERVAL = 0.6  # s; a longer interval counts only this much in that mean


class WheelIncrements(NamedTuple):
    """The seconds and metres from each row to the next. At a break in the counts, dt is inf."""

    dt: Floats
    left: Floats
    right: Floats
    warnings: list[str]


@dataclass(frozen=True)
class Replay:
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
            odometry.move(dt, left, right, rate if abs(rate) <= MAX_GYRO_RATE else None)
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


def read_increments(log: EncoderLog, parameters: Parameters) -> WheelIncrements:
    """Convert a log's counts to metres, handling wraps, resets and gaps as the odometry does.

    Raises InputError if so many readings are bad that the units must be wrong.
    """
    if log.in_radians:
        modulus = parameters.encoder_modulus
        if modulus.is_integer():  # then it is that of the counts behind the angles
            modulus = modulus * math.tau / parameters.ticks_per_revolution
        parameters = replace(parameters, ticks_per_revolution=math.tau, encoder_modulus=modulus)
    increments, faults, fault_count = array("d"), [], 0

    def on_fault(warning: str) -> None:
        nonlocal fault_count
        fault_count += 1
        if fault_count <= _MAX_SHOWN_FAULTS:
            faults.append(f"{log.name}, at {log.time[len(increments) // 3]:.2f} s: {warning}")

    counter = WheelCounter(parameters, on_fault)
    for start in range(0, len(log.time), _CHUNK_SIZE):
        rows = slice(start, start + _CHUNK_SIZE)
        stamps = np.rint(log.time[rows] * 1e9).tolist()
        left_counts, right_counts = log.left[rows].tolist(), log.right[rows].tolist()
        for increment in map(counter.update, stamps, left_counts, right_counts):
            increments.fromlist([*increment] if increment else [math.inf, 0.0, 0.0])

    if fault_count > max(0.05 * len(log.time), _MAX_SHOWN_FAULTS):
        raise InputError(
            f"{faults[0]}; with {fault_count} such readings the tick units are probably wrong: "
            "check ticks_per_revolution, --ticks and the unit of time"
        )
    if fault_count > _MAX_SHOWN_FAULTS:
        faults.append(f"{log.name}: {fault_count - _MAX_SHOWN_FAULTS} more such readings")
    if warning := counter.diagnosis():
        faults.append(f"{log.name}: {warning}")
    dt, left, right = np.frombuffer(increments).reshape(-1, 3)[1:].T
    return WheelIncrements(dt, left, right, log.notes + faults)


def has_reliable_stamp(stamps: Floats) -> Bools:
    """Flag the readings with trustworthy stamps: of a burst, only the last has its true time."""
    intervals = np.diff(stamps)
    mean_interval = np.minimum(intervals, _MAX_INTERVAL).mean()
    return np.append(intervals > _BURST_FRACTION * mean_interval, True)
