"""A replayed log as snapshots, for the page."""

import math
from collections.abc import Iterator

import numpy as np

from robo_sim.core.frames import ONLY_ROBOT
from robo_sim.core.geometry import Floats, Pose, Twist, compose
from robo_sim.core.odometry.odometry import Estimate
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.encoder_log import rising
from robo_sim.files.maps import scene_of
from robo_sim.physics.lidar import Layout, Scan
from robo_sim.physics.models.drawing import standing_at_start
from robo_sim.physics.robot import Condition, Sensed
from robo_sim.physics.shapes import Placed
from robo_sim.simulation.snapshot import RobotState, Snapshot
from robo_sim.studies.log_replay import Replay, odometry_at_each_row
from robo_sim.view.timeline import FRAME_RATE

_JUMP = 0.3  # m in one row that the wheels don't explain: the robot was carried


def snapshots_of(replay: Replay, parameters: Parameters) -> Iterator[Snapshot]:
    """About one for each frame of a film."""
    log, nothing = replay.log, dict[str, Placed]()
    models = standing_at_start(scene_of(parameters).models, parameters.scan_height)
    time = rising(log.time) - log.time[0]
    is_shown = np.diff(np.floor(time * FRAME_RATE + 1e-6), prepend=-1.0) > 0.0
    is_shown[-1] = True
    true_steps, believed_steps = (
        np.hypot(*np.diff(path[:, :2], axis=0, prepend=path[:1, :2]).T)
        for path in (log.truth, replay.path)
    )
    carried = np.cumsum(true_steps > _JUMP + 2.0 * believed_steps)
    scans = _scans_by_row(replay, parameters)
    scan = None
    for row, odometry in enumerate(odometry_at_each_row(log, replay.changes, parameters)):
        scan = scans.get(row, scan)
        if is_shown[row]:
            truth, belief = Pose(*log.truth[row].tolist()), Pose(*replay.path[row].tolist())
            condition = Condition(parameters, carried=int(carried[row]))
            estimate = _turned(odometry.estimate(), belief.yaw - odometry.pose.yaw)
            state = RobotState(
                truth, belief, Sensed(None, None, scan), Twist(), condition, estimate
            )
            yield Snapshot(float(time[row]), {ONLY_ROBOT: state}, models, nothing, ())


def _turned(estimate: Estimate, angle: float) -> Estimate:
    """The path was turned to start on the truth."""
    cos, sin = math.cos(angle), math.sin(angle)
    turn: Floats = np.array(((cos, -sin, 0.0), (sin, cos, 0.0), (0.0, 0.0, 1.0)))
    return estimate._replace(covariance=turn @ estimate.covariance @ turn.T)


def _scans_by_row(replay: Replay, parameters: Parameters) -> dict[int, Scan]:
    """Each from where the robot was during its sweep: by the truth if there is one."""
    log, found = replay.log, {}
    times = [scan.time for scan in log.scans]
    period = float(np.median(np.diff(times))) if len(times) > 1 else 1.0
    poses = np.where(np.isfinite(log.truth).all(axis=1, keepdims=True), log.truth, replay.path)
    time, mount = rising(log.time), Pose(*parameters.scan_pose)
    for scan in log.scans:
        sweep = scan.says_it_sweeps * scan.time_increment * len(scan.ranges)
        rows = np.searchsorted(time, scan.time + np.array((0.0, sweep)) - 1e-6).tolist()
        if rows[1] < len(time):
            layout = Layout(scan.angle_min, 0.0, scan.angle_increment, 0.0, period, 0.0, math.inf)
            start, end = (compose(Pose(*poses[row].tolist()), mount) for row in rows)
            moved = Pose(*np.subtract(end, start).tolist())
            found[rows[1]] = Scan(layout, scan.ranges, end, moved)  # type: ignore[arg-type]
    return found
