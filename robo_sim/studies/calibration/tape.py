"""A tape-measured end point as a log: the drive that the odometry believed, and two true poses."""

import math

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import WheelGeometry, wheel_motion
from robo_sim.files.logs.encoder_log import Log
from robo_sim.files.logs.end_points import EndPoint

_WORST_MISS = 0.75  # of a side; an end that lies further off is in another unit


def taped_log(end: EndPoint, side: float, geometry: WheelGeometry) -> Log:
    """A square or one straight side, as sparse readings. It stands still before and after."""
    miss = math.hypot(end.x - (0.0 if end.turn else side), end.y)
    if miss > _WORST_MISS * side:
        raise InputError(
            f"{end.name}: ends {miss:g} m from where it should, with --side {side:g}; if x and y "
            "are not metres, name the unit (x_mm)"
        )
    moves = [(side, 0.0), (0.0, end.turn * 0.5 * math.pi)] * 4 if end.turn else [(side, 0.0)]
    distances, turns = np.cumsum(np.pad(moves, ((2, 1), (0, 0))), axis=0).T
    left, right = wheel_motion(distances, turns, geometry.track)
    time = np.linspace(0.0, (len(left) - 1) * max(side, 1.0), len(left))
    return Log(
        end.name,
        time,
        left / geometry.left_radius,
        right / geometry.right_radius,
        np.full((len(time), 3), math.nan),
        in_radians=True,
        poses=np.array([(0.0, 0.0, 0.0, 0.0), (time[-1], end.x, end.y, math.nan)]),
    )


def is_taped(log: Log) -> bool:
    """Whether it is such a log, whose truth is the axle's own and has no lag."""
    return len(log.poses) == 2 and bool(np.isnan(log.truth).all())
