"""The readings and scans along a finished mission."""

from collections.abc import Iterator

import numpy as np

from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.world.lidar import Lidar
from robo_sim.files.maps import scene_of
from robo_sim.studies.mission.result import MissionResult


def sensed_along(result: MissionResult) -> Iterator[tuple[float, Floats, Floats | None]]:
    """For each control pass: its time, both counts, and the lidar's ranges if a scan is due."""
    parameters, columns = result._parameters, result.columns()
    walls = scene_of(parameters).walls
    lidar = Lidar(walls, parameters) if walls and parameters.scan_rate else None
    counts = np.column_stack((columns["left_ticks"], columns["right_ticks"]))
    due = np.diff(np.floor(result.time * parameters.scan_rate + 1e-6), prepend=-1.0) > 0.0
    for time, ticks, pose, is_due in zip(result.time, counts, result.true_path, due, strict=True):
        yield float(time), ticks, lidar.scan(Pose(*pose.tolist())) if lidar and is_due else None
