"""The kinds of reference, from best to worst, and what each is good for."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robo_sim.files.logs.encoder_log import Log


class Kind(NamedTuple):
    """No drive can check a sensor's own scale, so its tolerance is what data sheets promise."""

    merit: str
    is_in: Callable[[Log], bool]
    mirrored: str  # how it could turn the other way than the robot
    distance_tolerance: float = 0.0
    turn_tolerance: float = 0.0


_LIDAR_TOLERANCES = (0.02, 0.002)  # its turns are only as good as its sweep is undone
_GYRO_TOLERANCES = (0.0, 0.03)

REFERENCES = {
    "pose": Kind(
        "a true pose is the most direct",
        lambda log: len(log.poses) > 1,
        "the truth's frame is mirrored",
    ),
    "scan": Kind(
        "scans are independent of the odometry, and show the lidar's mount",
        lambda log: len(log.scans) > 1,
        "the lidar is upside down and /tf_static doesn't say so, or its beams are mirrored",
        *_LIDAR_TOLERANCES,
    ),
    "tf": Kind(
        "no pose or scans serve, and map -> odom gives distances and turns",
        lambda log: len(log.localised) > 1,
        "the map is mirrored",
        *_LIDAR_TOLERANCES,
    ),
    "gyro": Kind(
        "nothing better serves; it gives the track and the wheels' ratio, but no scale",
        lambda log: log.gyro is not None and bool(np.nan_to_num(log.gyro).any()),
        "the gyro is upside down: then set gyro_scale to -1",
        *_GYRO_TOLERANCES,
    ),
}
