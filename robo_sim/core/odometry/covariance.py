"""The position's mean square error for a heading error of any size.

A first-order covariance takes a heading error for a shift sideways that grows without bound. In
truth it turns each later move, and a robot on laps stays near its laps. With positions as complex
numbers, a true move is the believed one times (1 + s) exp(i k s) u: s is the wheels' scale error,
k the heading's derivative by it, and u the phasor of the heading's random error. For a normal
error of variance v, E[u] = exp(-v / 2), so the true position's first and second moments follow
exactly, for each of some values of s.
"""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Complexes, Floats, Pose, Twist
from robo_sim.core.kinematics import WheelGeometry, body_motion, rounding_variance
from robo_sim.core.parameters import Parameters

_QUANTILES = np.array([NormalDist().inv_cdf((n + 0.5) / 32) for n in range(32)])
_SCALE_ERRORS = _QUANTILES / _QUANTILES.std()  # in deviations
_SMALL, _LARGE = 0.35, 0.7  # rad; the heading's deviation up to which, and from which, each holds
_SLACK = 1.1  # times the first-order variance; a lack within this is the sampling's own error
_ANY_HEADING = math.pi**2 / 3.0  # the variance of a heading of which nothing is known


class Sample(NamedTuple):
    """An odometry's pose, and the two parts of its heading's error."""

    pose: Pose
    heading_variance: float = 0.0
    heading_per_scale: float = 0.0


class PositionMoments:
    """Each moment has a column for each scale error, and t is the true position."""

    def __init__(self, start: Pose, scale_std: float) -> None:
        self._origin, self._scale_errors = complex(start.x, start.y), scale_std * _SCALE_ERRORS
        self._last, self._excess = Sample(start), np.zeros((3, 3))
        # E[t], E[t u*], E[t u], E[t^2] and E[|t|^2]
        self._moments: Complexes = np.zeros((5, len(_SCALE_ERRORS)), complex)

    def add(self, sample: Sample, first_order: Floats) -> None:
        """Take in a move that is short enough for the heading's error to stay about the same."""
        self._moments, self._last = self._after(sample), sample
        excess = self._exact(self._moments, sample.pose) - _SLACK * first_order[:2, :2]
        sizes, axes = np.linalg.eigh(excess)
        self._excess[:2, :2] = (axes * sizes.clip(min=0.0)) @ axes.T

    def covariance(self, first_order: Floats, sample: Callable[[], Sample]) -> Floats:
        """`first_order` with what it clearly lacks, or for a large heading error the exact one.

        It lacks errors of second order that add up while the heading's cancel, as in figure eights.
        """
        share = min((math.sqrt(first_order[2, 2]) - _SMALL) / (_LARGE - _SMALL), 1.0)
        if share <= 0.0:
            return np.asarray(first_order + self._excess)
        exact, now = np.diag((0.0, 0.0, min(first_order[2, 2], _ANY_HEADING))), sample()
        exact[:2, :2] = self._exact(self._after(now), now.pose)
        return np.asarray((1.0 - share) * (first_order + self._excess) + share * exact)

    def _exact(self, moments: Complexes, pose: Pose) -> Floats:
        mean, _, _, square, power = moments.mean(axis=1).tolist()
        believed = complex(pose.x, pose.y) - self._origin
        total = (power - 2.0 * mean * believed.conjugate()).real + abs(believed) ** 2
        skew = square - 2.0 * mean * believed + believed**2
        xx, xy, yy = 0.5 * (total + skew.real), 0.5 * skew.imag, 0.5 * (total - skew.real)
        return np.array(((xx, xy), (xy, yy)))

    def _after(self, sample: Sample) -> Complexes:
        last, (mean, against, along, square, power) = self._last, self._moments
        per_scale = 0.5 * (last.heading_per_scale + sample.heading_per_scale)
        move = complex(sample.pose.x - last.pose.x, sample.pose.y - last.pose.y)
        moves = move * (1.0 + self._scale_errors) * np.exp(1j * per_scale * self._scale_errors)
        phasor = math.exp(-0.5 * last.heading_variance)
        fading = math.exp(-0.5 * max(sample.heading_variance - last.heading_variance, 0.0))
        return np.array(
            (
                mean + moves * phasor,
                (against + moves) * fading,
                (along + moves * phasor**4) * fading,
                square + moves * (moves * phasor**4 + 2.0 * along),
                power + moves.conj() * (moves + 2.0 * against),
            )
        )


# A variance that followed each reading's own motion would make a filter trust the slow readings
# most, so that every turn came out short. These are the variances at the top speed so far.

_FIRST_TOP_SPEED = 0.25  # m/s; most robots drive this fast, so their variances never change
_USUAL_INTERVAL = 0.02  # s; stands in until two readings have come
_SMOOTHING, _LONGEST_SMOOTHING = 10.0, 0.3  # times the stamps' jitter; and s
_REMEMBERED = 64


class TwistEstimator:
    """The mean motion over the last interval; over several, if the stamps are unsteady."""

    def __init__(self, parameters: Parameters) -> None:
        # Newest first: seconds, and each wheel's metres, and the turn.
        self.intervals: deque[tuple[float, float, float, float]] = deque(maxlen=_REMEMBERED)
        self._parameters = parameters
        self._track = WheelGeometry.of(parameters).track
        self._rounding = rounding_variance(parameters)
        self._top_speed = _FIRST_TOP_SPEED

    def twist(self) -> Twist:
        """In the robot's frame."""
        left, right, turn_rate = self._rates()
        return Twist(body_motion(left, right, self._track)[0], turn_rate)

    def timing(self) -> tuple[float, float]:
        """The usual interval, and how late a stamp can be: the next interval is short by that."""
        lengths = [interval[0] for interval in self.intervals] or [_USUAL_INTERVAL]
        usual = statistics.median_low(lengths)
        return usual, usual - min(lengths)

    def variances(self) -> tuple[float, float, float]:
        """Of forward speed, sideways speed and turn rate, by the wheels."""
        left, right, _ = self._rates()
        dt, jitter = self.timing()
        latest = self.intervals[0][0] if self.intervals else dt
        speed = self._top_speed = max(self._top_speed, 0.5 * (abs(left) + abs(right)))
        # A long interval may be a lost reading, or the first late stamp.
        mistimed = max(jitter, min(latest - dt, dt)) / max(latest, _window(jitter))
        share = self._parameters.wheel_scale_std**2 + mistimed**2
        # Two wheels, each rounded at both ends of the interval.
        wheels = (self._parameters.wheel_variance * 2.0 * speed * dt + 4.0 * self._rounding) / dt**2
        turning = (wheels + share * speed**2) / self._track**2
        return 0.25 * wheels + share * speed**2, self._rounding / dt**2, turning

    def _rates(self) -> tuple[float, float, float]:
        if not self.intervals:
            return 0.0, 0.0, 0.0
        window = _window(self.timing()[1])
        ends = itertools.accumulate(interval[0] for interval in self.intervals)
        used = itertools.islice(self.intervals, 1 + sum(end < window for end in ends))
        dt, left, right, turn = map(sum, zip(*used, strict=True))
        return left / dt, right / dt, turn / dt


def _window(jitter: float) -> float:
    return min(_SMOOTHING * jitter, _LONGEST_SMOOTHING)
