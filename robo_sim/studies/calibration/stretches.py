"""The unit of calibration: a stretch of driving that starts from a known pose."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, follow_arcs
from robo_sim.core.kinematics import WheelGeometry, body_motion, wheel_motion
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.end_points import EndPoint
from robo_sim.files.logs.log import Log
from robo_sim.studies.calibration.wheel_changes import wheel_changes

LONGEST_RUN, LONGEST_PIECE = 12.0, 4.0  # m; a long path's random walk drowns its geometry
ENOUGH_RUNS = 5  # with fewer, runs are cut up so that there is something to resample
WANTED_PIECES = 12
_LONGEST_GAP = 0.5  # s between readings; the wheels' order of moves within a longer one is lost
_FINE_ENOUGH = 0.05  # s; a robot keeps to one arc for this long


class Factors(NamedTuple):
    """Corrections to the geometry that the parameters describe."""

    left: float = 1.0
    right: float = 1.0
    track: float = 1.0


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
    return [_coarsened(part) for part in moving], warnings


def window_starts(rising: Floats | NDArray[np.intp], size: float) -> NDArray[np.intp]:
    """The index of the first value in each window of this size."""
    return np.unique(np.floor(rising / size), return_index=True)[1]


def _coarsened(stretch: Stretch) -> Stretch:
    """With fast readings merged: the fit drives each path hundreds of times."""
    steps = len(stretch.left)
    interval = float(np.ptp(stretch.time)) / steps
    every = int(_FINE_ENOUGH / interval + 1e-6) if interval else 1
    if every < 2:
        return stretch
    firsts = window_starts(stretch.rows, every)
    known = np.union1d(firsts, [len(stretch.rows) - 1])
    kept = np.union1d(np.arange(0, steps, every), stretch.rows[known])
    left, right = (np.add.reduceat(wheel, kept[:-1]) for wheel in (stretch.left, stretch.right))
    rows = np.searchsorted(kept, stretch.rows[known])
    truth, time = stretch.truth[known], stretch.time[known]
    return Stretch(stretch.name, stretch.track, left, right, rows, truth, time)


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


def cut_up(runs: list[Stretch]) -> list[Stretch]:
    """Whole runs where there are enough and they are short; otherwise restarted segments."""
    rolled = [run.rolled() for run in runs]
    total = sum(distances[-1] for distances in rolled)
    longest = min(LONGEST_PIECE, total / WANTED_PIECES)
    pieces = []
    for run, distances in zip(runs, rolled, strict=True):
        whole = len(runs) >= ENOUGH_RUNS and distances[-1] <= LONGEST_RUN
        count = 1 if whole else math.ceil(distances[-1] / longest - 1e-9)
        inner = np.searchsorted(distances, distances[-1] * np.arange(1, count) / count)
        cuts = sorted({0, *inner.tolist(), len(distances) - 1})
        if len(cuts) == 2:
            pieces.append(run)
        else:
            pieces += [run.part(*span, _name(run, *span)) for span in itertools.pairwise(cuts)]
    return pieces


def _name(stretch: Stretch, first: int, last: int) -> str:
    return f"{stretch.name}, {stretch.time[first]:.1f} to {stretch.time[last]:.1f} s"
