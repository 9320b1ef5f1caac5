"""A policy's observation. All of it is known on board, so a real robot can make it too."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.physics.lidar import beam_spacing

Observation = NDArray[np.float32]
Numbers = Sequence[float] | Floats | Observation

# A distance is given as its nearness, which is 1 at no distance, a half at this one, and 0 at
# infinity. Unlike a share of the lidar's range, it is finest where a collision threatens.
HALF_NEAR = 0.5  # m
_EXTRA_VALUES = 5
# NumPy is twice as quick with these as with Python's own numbers.
_ZERO, _HALF_NEAR = np.array(0.0, np.float32), np.array(HALF_NEAR, np.float32)


def observe(
    parameters: Parameters, ranges: ArrayLike | None, pose: Numbers, goal: Numbers, action: Numbers
) -> Observation:
    """Return each beam's nearness, the goal's nearness, cosine and sine, and the last action.

    `ranges` are the latest scan's, or None before the first. `pose` is the odometry's x, y and yaw,
    and `goal` an x and a y in the same frame.
    """
    observation = np.zeros(parameters.scan_beams + _EXTRA_VALUES, np.float32)
    if ranges is not None:
        # As coarse as in a LaserScan, so that a node gets the very same numbers.
        beams = _resample_scan(np.asarray(ranges, np.float32), parameters)
        # A beam with no return reads inf, NaN or 0, depending on the lidar. Too near reads -inf.
        has_return = (beams != _ZERO) & (beams <= parameters.scan_range_max)
        denominator = np.maximum(beams, _ZERO)
        denominator += _HALF_NEAR
        np.divide(_HALF_NEAR, denominator, out=observation[:-_EXTRA_VALUES], where=has_return)
    x, y = goal[0] - pose[0], goal[1] - pose[1]
    bearing = math.atan2(y, x) - pose[2]
    goal_nearness = HALF_NEAR / (HALF_NEAR + math.hypot(x, y))
    cos, sin = math.cos(bearing), math.sin(bearing)
    observation[-_EXTRA_VALUES:] = goal_nearness, cos, sin, action[0], action[1]
    return observation


def observation_lower_bound(parameters: Parameters) -> Observation:
    return np.array([0.0] * (parameters.scan_beams + 1) + [-1.0] * (_EXTRA_VALUES - 1), np.float32)


def _resample_scan(ranges: Observation, parameters: Parameters) -> Observation:
    """Take the beams nearest in angle from a scan with another count over the same view."""
    count, view = parameters.scan_beams, parameters.scan_field_of_view
    if len(ranges) == count:
        return ranges
    if not len(ranges):
        return np.full(count, math.inf, np.float32)
    stride = beam_spacing(view, count) / beam_spacing(view, len(ranges))
    nearest: NDArray[np.intp] = np.rint(stride * np.arange(count)).astype(np.intp)
    return ranges[nearest % len(ranges)]
