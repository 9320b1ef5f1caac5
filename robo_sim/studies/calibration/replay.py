"""The odometry node's own odometry, run over a log.

Without a gyro all arcs are chained at once, for speed. A test holds that to the odometry itself.
"""

import math
from array import array
from dataclasses import dataclass

import numpy as np

from robo_sim.core.geometry import Floats, Pose, compose, follow_arcs, inverse, wrap
from robo_sim.core.kinematics import WheelGeometry, body_motion
from robo_sim.core.odometry.gyro_pairing import FASTEST_RATE
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.log import Log
from robo_sim.studies.calibration.wheel_changes import WheelChanges, wheel_changes


@dataclass(frozen=True)
class Replay:
    """The odometry's path, a row for each of the log's."""

    log: Log
    path: Floats
    warnings: list[str]

    def errors(self) -> Floats:
        """The distance from the truth at each row; NaN where there is no truth."""
        distances: Floats = np.hypot(*(self.log.truth[:, :2] - self.path[:, :2]).T)
        return distances

    def figures(self) -> dict[str, float]:
        """The errors against the truth; nothing if there is none."""
        errors = self.errors()
        known = np.flatnonzero(np.isfinite(errors))
        if not len(known):
            return {}
        return {
            "end_error": float(errors[known[-1]]),
            "end_heading_error": wrap(self.log.truth[known[-1], 2] - self.path[known[-1], 2]),
            "rms_error": math.sqrt(np.mean(errors[known] ** 2)),
            "max_error": float(errors[known].max()),
        }


def replay(log: Log, parameters: Parameters) -> Replay:
    """Start on the first true pose if there is one, and else at initial_pose."""
    changes = wheel_changes(log, parameters)
    _, left, right, warnings = changes
    if parameters.use_gyro and log.gyro is not None:
        path, complaint = _fused(changes, log.gyro[1:], parameters)
        if complaint:
            warnings.append(f"{log.name}: {complaint}")
    else:
        if parameters.use_gyro:
            warnings.append(f"{log.name}: use_gyro is true, but it has no gyro; using the wheels")
        motion = body_motion(left, right, WheelGeometry.of(parameters).track)
        path = follow_arcs(Pose(*parameters.initial_pose), *motion)

    known = np.flatnonzero(np.isfinite(log.truth[:, 0]))
    if len(known):
        frame = compose(Pose(*log.truth[known[0]]), inverse(Pose(*path[known[0]])))
        points = complex(*frame[:2]) + np.exp(1j * frame.yaw) * (path[:, 0] + 1j * path[:, 1])
        path = np.column_stack((points.real, points.imag, path[:, 2] + frame.yaw))
        if early := log.time[-1] - log.time[known[-1]]:
            warnings.append(
                f"{log.name}: the truth ends {early:.3g} s early; the end error is from there"
            )
    return Replay(log, path, warnings)


def _fused(changes: WheelChanges, rates: Floats, parameters: Parameters) -> tuple[Floats, str]:
    """The path, and the first complaint about the gyro."""
    odometry, complaint = Odometry(parameters), ""
    assert odometry.fusion
    poses = array("d", odometry.pose)
    for row in np.column_stack((*changes[:3], rates)):
        dt, left, right, rate = row.tolist()
        if math.isfinite(dt):
            odometry.move(dt, left, right, rate if abs(rate) <= FASTEST_RATE else None)
            complaint = complaint or odometry.fusion.check.complaint
        poses.extend(odometry.pose)
    return np.array(poses).reshape(-1, 3), complaint
