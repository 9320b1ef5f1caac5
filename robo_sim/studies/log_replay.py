"""Replaying a log: its encoder counts, run through the same odometry as in odometry_node.

Without a gyro all arcs are integrated at once, for speed. A test checks that against Odometry.
"""

import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.geometry import Floats, Pose, compose, follow_arcs, inverse, wrap
from robo_sim.core.kinematics import WheelGeometry, body_motion
from robo_sim.core.odometry.gyro_pairing import FASTEST_RATE
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.encoder_log import Log
from robo_sim.studies.wheel_changes import WheelIncrements, wheel_changes

TURNING_WALLS = (
    "walls that turn or slide show the odometry's drift; calibrate or use_gyro reduces it"
)


@dataclass(frozen=True)
class Replay:
    """A log and the odometry's path over it, with a pose for each of its rows."""

    log: Log
    path: Floats
    warnings: list[str]
    changes: WheelIncrements

    def figures(self) -> dict[str, Any]:
        """Return the end, rms and largest errors against the truth; empty if there is no truth."""
        errors = np.hypot(*(self.log.truth[:, :2] - self.path[:, :2]).T)
        truth_rows = np.flatnonzero(np.isfinite(errors))
        if not len(truth_rows):
            return {}
        heading = self.log.truth[truth_rows[-1], 2] - self.path[truth_rows[-1], 2]
        return {
            "end_error": float(errors[truth_rows[-1]]),
            "end_heading_error": None if math.isnan(heading) else wrap(heading),
            "rms_error": math.sqrt(np.mean(errors[truth_rows] ** 2)),
            "max_error": float(errors[truth_rows].max()),
        }


def replay(log: Log, parameters: Parameters) -> Replay:
    """Run the odometry over a log, from the first true pose if any, and else from initial_pose."""
    changes = wheel_changes(log, parameters)
    _, left, right, warnings = changes
    if parameters.use_gyro and log.gyro is not None:
        path, gyro_warnings = _integrate_with_gyro(log, changes, parameters)
        warnings += gyro_warnings
    else:
        if parameters.use_gyro:
            warnings.append(f"{log.name}: use_gyro is true, but it has no gyro; using the wheels")
        motion = body_motion(left, right, WheelGeometry.of(parameters).track)
        path = follow_arcs(Pose(*parameters.initial_pose), *motion)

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
    return Replay(log, path, warnings, changes)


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


def odometry_at_each_row(
    log: Log, changes: WheelIncrements, parameters: Parameters
) -> Iterator[Odometry]:
    """Yield the odometry at each row of a log. It is one object, updated in place."""
    has_gyro = parameters.use_gyro and log.gyro is not None
    odometry = Odometry(replace(parameters, use_gyro=has_gyro))
    rates = np.full(len(changes.dt), math.nan) if log.gyro is None else log.gyro[1:]
    yield odometry
    for row in np.column_stack((*changes[:3], rates)):
        dt, left, right, rate = row.tolist()
        if math.isfinite(dt):
            odometry.move(dt, left, right, rate if abs(rate) <= FASTEST_RATE else None)
        yield odometry


def _integrate_with_gyro(
    log: Log, changes: WheelIncrements, parameters: Parameters
) -> tuple[Floats, list[str]]:
    """Return the gyro-fused path, and a warning for the first occurrence of each gyro fault."""
    faults: dict[str, tuple[int, str]] = {}
    poses = array("d")
    for row, odometry in enumerate(odometry_at_each_row(log, changes, parameters)):
        assert odometry.fusion
        check = odometry.fusion.check
        if check.complaint:  # its first words identify the fault; numbers follow
            faults.setdefault(check.complaint[:15], (row, check.complaint))
        poses.extend(odometry.pose)
    shown = list(faults.values())
    if check.gyro_is_wrong:  # a misconfigured gyro explains the earlier faults too
        shown = [(shown[-1][0], check.complaint)]
    warnings = [f"{log.name}, at {log.time[row]:.2f} s: {text}" for row, text in shown]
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
        style.plan_view(axes)
        style.legend_below(axes)
    style.save(figure, path)
