"""Which references a log has, and those that are a series of samples: a pose, TF, the gyro."""

from collections.abc import Sequence

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.log import Log, rising
from robo_sim.studies.calibration.drive import Drive
from robo_sim.studies.calibration.motions import Samples

REFERENCES = {  # from best to worst, and why
    "pose": "a true pose is the most direct",
    "scan": "scans are independent of the odometry, and show the lidar's mount",
    "tf": "map -> odom gives distances and turns",
    "gyro": "a gyro gives the track and the wheels' ratio, but no scale",
}
_SHORTEST_BY_TF = 0.5  # m; over less, a localiser mostly repeats the odometry


def offered(log: Log) -> list[str]:
    """The references that a log has."""
    has = {
        "pose": len(log.poses) > 1,
        "scan": len(log.scans) > 1,
        "tf": len(log.localised) > 1,
        "gyro": log.gyro is not None and bool(np.nan_to_num(log.gyro).any()),
    }
    return [name for name in REFERENCES if has[name]]


def samples_of(
    reference: str, logs: Sequence[Log], drive: Drive, parameters: Parameters
) -> Samples:
    """A pose, TF or the gyro, on the drive's axis of time."""
    parts = []
    for log, offset in zip(logs, drive.offsets, strict=True):
        rows = log.localised if reference == "tf" else log.poses
        if reference == "gyro":
            rows = _headings(log, parameters)
        rows = rows[(rows[:, 0] >= 0.0) & (rows[:, 0] <= rising(log.time)[-1])]
        parts.append(rows + np.array((offset, 0.0, 0.0, 0.0)))
    return Samples(np.vstack(parts), drive, _SHORTEST_BY_TF if reference == "tf" else 0.0)


def _headings(log: Log, parameters: Parameters) -> Floats:
    """Where a rate is missing the heading leaps, so that those motions are left out."""
    assert log.gyro is not None
    time = rising(log.time)
    turns = parameters.gyro_scale * log.gyro[1:] * np.diff(time)
    yaws = np.append(0.0, np.cumsum(np.where(np.isfinite(turns), turns, 100.0)))
    return np.column_stack((time, time * np.nan, time * np.nan, yaws))
