"""The odometry node's own odometry, run over a log.

Without a gyro all arcs are chained at once, for speed. A test holds that to the odometry itself.
"""

import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robo_sim.core.geometry import Floats, Pose, compose, follow_arcs, inverse, wrap
from robo_sim.core.kinematics import WheelGeometry, body_motion
from robo_sim.core.odometry.gyro_fusion import GyroCheck
from robo_sim.core.odometry.gyro_pairing import FASTEST_RATE
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.encoder_log import Log
from robo_sim.studies.wheel_changes import WheelChanges, wheel_changes

TURNING_WALLS = (
    "walls that turn or slide show the odometry's drift; calibrate or use_gyro reduces it"
)


@dataclass(frozen=True)
class Replay:
    """The odometry's path, a row for each of the log's."""

    log: Log
    path: Floats
    warnings: list[str]
    changes: WheelChanges

    def errors(self) -> Floats:
        """The distance from the truth at each row; NaN where there is no truth."""
        distances: Floats = np.hypot(*(self.log.truth[:, :2] - self.path[:, :2]).T)
        return distances

    def figures(self) -> dict[str, Any]:
        """The errors against the truth; nothing if there is none."""
        errors = self.errors()
        known = np.flatnonzero(np.isfinite(errors))
        if not len(known):
            return {}
        heading = self.log.truth[known[-1], 2] - self.path[known[-1], 2]
        return {
            "end_error": float(errors[known[-1]]),
            "end_heading_error": None if math.isnan(heading) else wrap(heading),
            "rms_error": math.sqrt(np.mean(errors[known] ** 2)),
            "max_error": float(errors[known].max()),
        }


def replay(log: Log, parameters: Parameters) -> Replay:
    """Start on the first true pose if there is one, and else at initial_pose."""
    changes = wheel_changes(log, parameters)
    _, left, right, warnings = changes
    if parameters.use_gyro and log.gyro is not None:
        path, complaints = _fused(log, changes, parameters)
        warnings += [f"{log.name}, at {log.time[row]:.2f} s: {text}" for row, text in complaints]
    else:
        if parameters.use_gyro:
            warnings.append(f"{log.name}: use_gyro is true, but it has no gyro; using the wheels")
        motion = body_motion(left, right, WheelGeometry.of(parameters).track)
        path = follow_arcs(Pose(*parameters.initial_pose), *motion)

    known = np.flatnonzero(np.isfinite(log.truth[:, 0]))
    if len(known):
        frame = compose(_start(log.truth[known], path[known]), inverse(Pose(*path[known[0]])))
        points = complex(*frame[:2]) + np.exp(1j * frame.yaw) * (path[:, 0] + 1j * path[:, 1])
        path = np.column_stack((points.real, points.imag, path[:, 2] + frame.yaw))
        if early := log.time[-1] - log.time[known[-1]]:
            warnings.append(
                f"{log.name}: the truth ends {early:.3g} s early; the end error is from there"
            )
    return Replay(log, path, warnings, changes)


def _start(truth: Floats, path: Floats) -> Pose:
    """The first true pose. Without a heading, the one that lays the first metre on the truth."""
    x, y, yaw = truth[0].tolist()
    if math.isnan(yaw):
        true, believed = (
            rows[:, 0] - rows[0, 0] + 1j * (rows[:, 1] - rows[0, 1]) for rows in (truth, path)
        )
        early = np.maximum.accumulate(np.abs(believed)) <= max(1.0, abs(believed[:2][-1]))
        yaw = path[0, 2] + float(np.angle(np.sum(true[early] * believed[early].conj())))
    return Pose(x, y, yaw)


def odometry_at_each_row(
    log: Log, changes: WheelChanges, parameters: Parameters
) -> Iterator[Odometry]:
    """The same object each time, moved on by a row."""
    has_gyro = parameters.use_gyro and log.gyro is not None
    odometry = Odometry(replace(parameters, use_gyro=has_gyro))
    rates = np.full(len(changes.dt), math.nan) if log.gyro is None else log.gyro[1:]
    yield odometry
    for row in np.column_stack((*changes[:3], rates)):
        dt, left, right, rate = row.tolist()
        if math.isfinite(dt):
            odometry.move(dt, left, right, rate if abs(rate) <= FASTEST_RATE else None)
        yield odometry


def _fused(
    log: Log, changes: WheelChanges, parameters: Parameters
) -> tuple[Floats, list[tuple[int, str]]]:
    """The path; and each kind of complaint about the gyro, with the row of its first time."""
    complaints: dict[str, tuple[int, str]] = {}
    poses = array("d")
    for row, odometry in enumerate(odometry_at_each_row(log, changes, parameters)):
        assert odometry.fusion
        check = odometry.fusion.check
        if check.complaint:
            complaints.setdefault(check.complaint[:15], (row, check.complaint))
        poses.extend(odometry.pose)
    return np.array(poses).reshape(-1, 3), _telling(check, list(complaints.values()))


def _telling(check: GyroCheck, complaints: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """A gyro that turned out to be set up wrongly explains the earlier complaints too."""
    return [(complaints[-1][0], check.complaint)] if check.gyro_is_wrong else complaints
