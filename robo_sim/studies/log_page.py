"""The replay page of a log: the odometry's path over it, in the map that the parameters name."""

import math
from collections.abc import Iterator

import numpy as np

from robo_sim.core.frames import DEFAULT_ROBOT_NAME
from robo_sim.core.geometry import Pose, compose
from robo_sim.core.parameters import Parameters
from robo_sim.files.encoder_log import monotonic_time
from robo_sim.files.maps import load_scene
from robo_sim.physics.models import initial_static_obstacles
from robo_sim.physics.readings import ScanLayout
from robo_sim.physics.sensor_data import LidarScan, SensorData
from robo_sim.simulation.recording import FRAME_PERIOD, Recording, RobotState, Snapshot
from robo_sim.simulation.scenario import Scenario
from robo_sim.studies.log_replay import SCAN_DRIFT_HINT, Replay, iterate_odometry
from robo_sim.view.replay import ReplayPage, describe_end_error

_TELEPORT_DISTANCE = 0.3  # m in one row that the wheels don't explain: the robot was picked up


def replay_page(replay: Replay, parameters: Parameters, title: str) -> ReplayPage:
    """Build the replay page of a log's odometry, with the end error beside the title."""
    error = replay.error_statistics().get("end_error")
    note = "the log has no ground truth" if error is None else describe_end_error(error)
    if error is None and replay.log.scans:
        note += f"; {SCAN_DRIFT_HINT}"
    recording = Recording(Scenario({DEFAULT_ROBOT_NAME: parameters}, scene=load_scene(parameters)))
    for frame in _frames(replay, recording.scenario):
        recording.add_frame(frame)
    return ReplayPage(recording, title, note, is_log=True)


def _frames(replay: Replay, scenario: Scenario) -> Iterator[Snapshot]:
    """Yield a snapshot for the first row of each frame period, and for the last row."""
    log, parameters, specs = replay.log, scenario.parameters, scenario.scene.models
    models = initial_static_obstacles(specs, parameters.scan_height)
    time = monotonic_time(log.time) - log.time[0]
    is_shown = np.diff(np.floor(time / FRAME_PERIOD + 1e-6), prepend=-1.0) > 0.0
    is_shown[-1] = True
    true_steps, believed_steps = (
        np.hypot(*np.diff(path[:, :2], axis=0, prepend=path[:1, :2]).T)
        for path in (log.truth, replay.path)
    )
    teleports = np.cumsum(true_steps > _TELEPORT_DISTANCE + 2.0 * believed_steps)
    scans = _scans_by_row(replay, parameters)
    scan = None
    for row, odometry in enumerate(iterate_odometry(log, replay.increments, parameters)):
        scan = scans.get(row, scan)
        if is_shown[row]:
            truth, belief = Pose(*log.truth[row].tolist()), Pose(*replay.path[row].tolist())
            # The path was rotated to start on the truth, so its covariance must be too.
            estimate, angle = odometry.estimate(), belief.yaw - odometry.pose.yaw
            cos, sin = math.cos(angle), math.sin(angle)
            rotation = np.array(((cos, -sin, 0.0), (sin, cos, 0.0), (0.0, 0.0, 1.0)))
            estimate = estimate._replace(covariance=rotation @ estimate.covariance @ rotation.T)
            state = RobotState(parameters, SensorData()).set_motion(truth, belief)
            state.scan, state.estimate, state.teleports = scan, estimate, int(teleports[row])
            yield Snapshot(float(time[row]), {DEFAULT_ROBOT_NAME: state}, models, {}, specs)


def _scans_by_row(replay: Replay, parameters: Parameters) -> dict[int, LidarScan]:
    """Place each scan at the poses of its sweep (true, if known), under the row where it ends."""
    log, scans = replay.log, {}
    times = [scan.time for scan in log.scans]
    period = float(np.median(np.diff(times))) if len(times) > 1 else 1.0
    poses = np.where(np.isfinite(log.truth).all(axis=1, keepdims=True), log.truth, replay.path)
    time, mount = monotonic_time(log.time), Pose(*parameters.scan_pose)
    for scan in log.scans:
        sweep = scan.has_time_increment * scan.time_increment * len(scan.ranges)
        rows = np.searchsorted(time, scan.time + np.array((0.0, sweep)) - 1e-6).tolist()
        if rows[1] < len(time):
            step = scan.angle_increment
            layout = ScanLayout(scan.angle_min, 0.0, step, 0.0, period, 0.0, math.inf)
            start, end = (compose(Pose(*poses[row].tolist()), mount) for row in rows)
            placed = scans[rows[1]] = LidarScan(layout, scan.ranges, *end)  # type: ignore[arg-type]
            placed.moved = Pose(*np.subtract(end, start).tolist())
    return scans
