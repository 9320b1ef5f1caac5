"""A stretch of driving that starts from a known pose."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, follow_arcs
from robo_sim.core.kinematics import WheelGeometry, body_motion, wheel_motion
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.end_points import EndPoint
from robo_sim.files.logs.log import Log
from robo_sim.studies.calibration.outcome import Factors
from robo_sim.studies.wheel_changes import wheel_changes

_LONGEST_GAP = 0.5  # s between readings; the wheels' order of moves within a longer one is lost


@dataclass(frozen=True)
class Stretch:
    """What each wheel rolled in each interval, by the uncorrected geometry, and the truth."""

    name: str
    track: float
    left: Floats
    right: Floats
    rows: NDArray[np.intp]  # the rows of the path that have a truth: the first, the last, ...
    truth: Floats  # x, y and yaw for each of those; a tape measure gives no yaw
    time: Floats  # likewise

    def rolled(self) -> Floats:
        """The wheels' mean rolling from the start to each row with a truth."""
        total = np.concatenate(([0.0], np.cumsum(0.5 * (np.abs(self.left) + np.abs(self.right)))))
        return total[self.rows]

    def path(self, factors: Floats | Factors) -> Floats:
        """The odometry's whole path with these corrections."""
        left, right = factors[0] * self.left, factors[1] * self.right
        start = Pose(*self.truth[0].tolist())
        return follow_arcs(start, *body_motion(left, right, factors[2] * self.track))

    def errors(self, factors: Floats | Factors) -> Floats:
        """Truth minus odometry at each row with a truth."""
        return self.truth - self.path(factors)[self.rows]

    def end_error(self, factors: Floats | Factors) -> float:
        """The distance between the two ends."""
        return math.hypot(*self.errors(factors)[-1, :2])

    def sensitivity(self, factors: Factors, entry: int = -1) -> float:
        """The mean squared position error at an entry of the truth, for a wheel_variance of 1."""
        row = self.rows[entry]
        path = self.path(factors)[: row + 1]
        lever = (path[:, 0] - path[-1, 0]) + 1j * (path[:, 1] - path[-1, 1])
        # The mean squared distance from there along each interval, taken as a straight line.
        mean_square = (np.abs(lever[1:] + lever[:-1]) ** 2 + np.abs(np.diff(lever)) ** 2 / 3) / 4
        wheels = np.abs(self.left[:row]) + np.abs(self.right[:row])
        return float(wheels @ (mean_square / (factors.track * self.track) ** 2 + 0.25))

    def part(self, first: int, last: int, name: str) -> "Stretch":
        """From one entry of the truth to a later one."""
        known, steps = slice(first, last + 1), slice(self.rows[first], self.rows[last])
        rows = self.rows[known] - self.rows[first]
        wheels = (self.left[steps], self.right[steps])
        return Stretch(name, self.track, *wheels, rows, self.truth[known], self.time[known])


def stretches_of(log: Log, parameters: Parameters) -> tuple[list[Stretch], list[str]]:
    """A log as one stretch, or as several where its counts break off; and the warnings."""
    dt, left, right, warnings = wheel_changes(log, parameters)
    late = dt > max(_LONGEST_GAP, 5.0 * np.median(np.diff(log.time)))
    lost = np.isinf(dt) | (late & ((left != 0.0) | (right != 0.0)))
    rows = np.flatnonzero(np.isfinite(log.truth).all(axis=1))
    if len(rows) < 2:
        raise InputError(
            f"{log.name}: has no ground truth with a heading to calibrate against: the columns x, "
            f"y and yaw, or in a bag the topic ground_truth or --truth-topic"
        )
    track = WheelGeometry.of(parameters).track
    whole = Stretch(log.name, track, left, right, rows, log.truth[rows], log.time[rows])
    losses = np.cumsum(np.append(False, lost))[rows]
    breaks = [0, *(np.flatnonzero(np.diff(losses)) + 1).tolist(), len(rows)]
    spans = [(first, end - 1) for first, end in itertools.pairwise(breaks) if end - first > 1]
    parts = [
        whole.part(*span, log.name if len(spans) == 1 else _name(whole, *span)) for span in spans
    ]
    moving = [part for part in parts if part.left.any() or part.right.any()]
    if not moving:
        raise InputError(f"{log.name}: the wheels don't move while there is ground truth")
    return moving, warnings


def stretch_to(end: EndPoint, side: float, parameters: Parameters) -> Stretch:
    """The square or straight that the odometry believed it drove, and where it really ended."""
    track = WheelGeometry.of(parameters).track
    moves = [(side, 0.0), (0.0, end.turn * 0.5 * math.pi)] * 4 if end.turn else [(side, 0.0)]
    distances, turns = np.array(moves).T
    left, right = wheel_motion(distances, turns, track)
    miss = math.hypot(end.x - (0.0 if end.turn else side), end.y)
    if miss > 0.75 * side:
        raise InputError(
            f"{end.name}: ends {miss:g} m from where it should, with --side {side:g}; if x and y "
            "are not metres, name the unit (x_mm)"
        )
    truth = np.array([(0.0, 0.0, 0.0), (end.x, end.y, math.nan)])
    rows, time = np.array([0, len(left)]), np.full(2, math.nan)
    return Stretch(end.name, track, left, right, rows, truth, time)


def _name(stretch: Stretch, first: int, last: int) -> str:
    return f"{stretch.name}, {stretch.time[first]:.1f} to {stretch.time[last]:.1f} s"
