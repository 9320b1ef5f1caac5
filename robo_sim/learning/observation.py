# No divisor here can be zero, and checking that would keep the loops from being vectorized.
# cython: cdivision=True
"""A policy's observation. All of it is known on board, so a real robot can make it too."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import norm
from robo_sim.physics.lidar import beam_spacing

Observation = NDArray[np.float32]
Numbers: TypeAlias = "Sequence[float] | Floats | Observation"

# A distance is given as its nearness, which is 1 at no distance, a half at this one, and 0 at
# infinity. Unlike a share of the lidar's range, it is finest where a collision threatens.
_HALF_NEAR = 0.5  # m
_EXTRA_VALUES = 5


def observe(
    parameters: Parameters, ranges: ArrayLike | None, pose: Numbers, goal: Numbers, action: Numbers
) -> Observation:
    """Return each beam's nearness, the goal's nearness, cosine and sine, and the last action.

    `ranges` are the latest scan's, or None before the first. `pose` is the odometry's x, y and yaw,
    and `goal` an x and a y in the same frame.
    """
    observer = Observer(parameters)
    observer.set_ranges(None if ranges is None else np.array(ranges, float))
    x, y, yaw, goal_x, goal_y, forward, turning = map(float, (*pose[:3], *goal[:2], *action[:2]))
    return observer.observe(goal_x - x, goal_y - y, yaw, forward, turning)


def observation_lower_bound(parameters: Parameters) -> Observation:
    return np.array([0.0] * (parameters.scan_beams + 1) + [-1.0] * (_EXTRA_VALUES - 1), np.float32)


class Observer:
    """Makes observations for one lidar's layout."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters, self._count = parameters, parameters.scan_beams
        self._range_max = float(np.float32(parameters.scan_range_max))
        self._array = np.zeros(self._count + _EXTRA_VALUES, np.float32)
        self._beams = self._array[: self._count]
        self._values: Any = self._array.data

    def __reduce__(self) -> tuple[Any, ...]:
        return Observer, (self._parameters,)

    def set_ranges(self, ranges: Floats | None) -> None:
        """Take the latest scan, or None if there is none yet."""
        if ranges is None or not len(ranges):
            self._array.fill(0.0)
            return
        if len(ranges) != self._count:  # take the beams that are nearest in angle
            view = self._parameters.scan_field_of_view
            stride = beam_spacing(view, self._count) / beam_spacing(view, len(ranges))
            ranges = ranges[np.rint(stride * np.arange(self._count)).astype(np.intp) % len(ranges)]
        self._beams[:] = ranges  # as coarse as in a LaserScan, so a node gets the very same numbers
        self._convert_to_nearness()

    def _convert_to_nearness(self) -> None:
        values, range_max, half = self._values[: self._count], self._range_max, _HALF_NEAR
        for beam in range(len(values)):
            found = values[beam]
            values[beam] = max(found, 0.0) + half  # storing rounds it, compiled or not
            nearness = half / values[beam]
            # A beam with no return reads inf, NaN or 0, depending on the lidar. Too near is -inf.
            values[beam] = nearness if (found != 0.0) & (found <= range_max) else 0.0

    def observe(
        self, x: float, y: float, yaw: float, forward: float, turning: float
    ) -> Observation:
        """Return the observation for a goal that lies at (x, y) from a robot with this yaw."""
        bearing, first = math.atan2(y, x) - yaw, self._count
        self._values[first] = _HALF_NEAR / (_HALF_NEAR + norm(x, y))
        self._values[first + 1], self._values[first + 2] = math.cos(bearing), math.sin(bearing)
        self._values[first + 3], self._values[first + 4] = forward, turning
        return self._array.copy()
