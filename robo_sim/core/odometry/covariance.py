"""The odometry's output statistics: the pose covariance, and the twist with its variances."""

import itertools
import math
import statistics
from collections import deque
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from robo_sim.core.errors import Warn, ignore
from robo_sim.core.geometry import Complexes, Floats, Pose, Twist
from robo_sim.core.kinematics import WheelGeometry, forward_kinematics, quantization_variance
from robo_sim.core.odometry.dead_reckoning import DeadReckoning
from robo_sim.core.odometry.gyro_fusion import GyroFusion
from robo_sim.core.parameters import Parameters

MIN_VARIANCE = 1e-9  # a filter treats a variance of zero as absolute truth

_SAMPLE_SPACING = 4.0  # track widths that both wheels together roll between two samples
_QUANTILES = np.array([NormalDist().inv_cdf((n + 0.5) / 32) for n in range(32)])
_SCALE_ERRORS = _QUANTILES / _QUANTILES.std()  # in standard deviations
_BLEND_START, _BLEND_END = 0.35, 0.7  # rad of heading std, from first-order to exact moments
_SAMPLING_MARGIN = 1.1  # times the first-order variance; a smaller excess is sampling error
_UNIFORM_HEADING_VARIANCE = math.pi**2 / 3.0

_INITIAL_TOP_SPEED = 0.25  # m/s; most robots drive this fast, so their variances never change
_DEFAULT_INTERVAL = 0.02  # s; used until two readings have arrived
_SMOOTHING, _MAX_SMOOTHING = 10.0, 0.3  # times the stamps' jitter; and s
_MAX_REPEATED_STAMPS = 20


class PoseCovariance:
    """An estimator's covariance, corrected for large heading errors and for quantization."""

    def __init__(
        self, estimator: DeadReckoning | GyroFusion, parameters: Parameters, *, sampled: bool
    ) -> None:
        self.next_sample = 0.0 if sampled else math.inf  # m rolled at which `sample` is due
        self._estimator, self._parameters = estimator, parameters
        self._track = WheelGeometry.from_parameters(parameters).track
        self._floor = max(0.5 * quantization_variance(parameters), MIN_VARIANCE)
        wheels_yaw_floor = 4.0 * self._floor / self._track**2
        self._yaw_floor = MIN_VARIANCE if parameters.use_gyro else wheels_yaw_floor
        self.restart(estimator.pose)

    def restart(self, pose: Pose) -> None:
        """Restart the exact moments from `pose`, with no error."""
        self._moments = PositionMoments(pose, self._parameters.wheel_scale_std)

    def sample(self, rolled: float) -> None:
        """Advance the exact moments to the present pose, with the wheels at `rolled` metres."""
        self.next_sample = rolled + _SAMPLE_SPACING * self._track
        now = PoseSample(self._estimator.pose, *self._estimator.heading_error())
        self._moments.add(now, self._approximation())

    def matrix(self) -> Floats:
        """Return the 3 x 3 covariance of x, y and yaw."""
        approximate = self._approximation()
        covariance: Floats = approximate + self._moments.excess
        blend = (math.sqrt(approximate[2, 2]) - _BLEND_START) / (_BLEND_END - _BLEND_START)
        if (weight := min(blend, 1.0)) > 0.0:
            exact = np.diag((0.0, 0.0, min(approximate[2, 2], _UNIFORM_HEADING_VARIANCE)))
            now = PoseSample(self._estimator.pose, *self._estimator.heading_error())
            exact[:2, :2] = self._moments.mean_square_error(now)
            covariance = (1.0 - weight) * covariance + weight * exact
        covariance[0, 0] += self._floor
        covariance[1, 1] += self._floor
        covariance[2, 2] += self._yaw_floor
        return covariance

    def _approximation(self) -> Floats:
        """Return the first-order covariance, widened along the path."""
        covariance = self._estimator.covariance()
        # Heading errors bend the distribution of positions into a banana, whose tips a first-order
        # ellipse misses. On a straight, their mean square lag is 7/12 of cov(sideways, yaw)
        # squared, and that covariance, turned by 90 degrees, gives the direction.
        lag_x, lag_y = float(covariance[1, 2]), -float(covariance[0, 2])
        covariance[0, 0] += 7 / 12 * lag_x * lag_x
        covariance[1, 1] += 7 / 12 * lag_y * lag_y
        covariance[0, 1] = covariance[1, 0] = covariance[0, 1] + 7 / 12 * lag_x * lag_y
        return covariance


class PoseSample(NamedTuple):
    """An estimated pose, its heading's random variance, and its derivative by the scale error."""

    pose: Pose
    heading_variance: float = 0.0
    heading_per_scale: float = 0.0


class PositionMoments:
    """The exact first and second moments of the true position t, for any heading error.

    A first-order covariance treats a heading error as a sideways shift that grows without bound. In
    truth it rotates each later move, and a robot on laps stays near its laps. With positions as
    complex numbers, a true move is the estimated one times (1 + s) exp(i k s) u: s is the wheels'
    scale error, k the heading's derivative by it, and u the phasor of the heading's random error.
    For a normal error of variance v, E[u] = exp(-v / 2), so the moments follow exactly for each s.
    """

    def __init__(self, start: Pose, scale_std: float) -> None:
        self._origin, self._scale_errors = complex(start.x, start.y), scale_std * _SCALE_ERRORS
        self._last = PoseSample(start)
        # What the first-order covariance clearly lacks: second-order errors that add up while the
        # heading's errors cancel, as in figure eights.
        self.excess = np.zeros((3, 3))
        # Rows: E[t], E[t u*], E[t u], E[t^2] and E[|t|^2]. Columns: the scale errors.
        self._moments: Complexes = np.zeros((5, len(_SCALE_ERRORS)), complex)

    def add(self, sample: PoseSample, first_order: Floats) -> None:
        """Advance to `sample`, which must be so near that the heading's error is about the same."""
        self._moments, self._last = self._propagate(sample), sample
        exact = self._error_matrix(self._moments, sample.pose)
        eigenvalues, axes = np.linalg.eigh(exact - _SAMPLING_MARGIN * first_order[:2, :2])
        self.excess[:2, :2] = (axes * eigenvalues.clip(min=0.0)) @ axes.T

    def mean_square_error(self, sample: PoseSample) -> Floats:
        """Return the 2 x 2 mean square error of the position at `sample`, without storing it."""
        return self._error_matrix(self._propagate(sample), sample.pose)

    def _error_matrix(self, moments: Complexes, pose: Pose) -> Floats:
        """Return the 2 x 2 mean square error of `pose`, averaged over the scale errors."""
        mean, _, _, square, power = moments.mean(axis=1).tolist()
        estimated = complex(pose.x, pose.y) - self._origin
        total = (power - 2.0 * mean * estimated.conjugate()).real + abs(estimated) ** 2
        skew = square - 2.0 * mean * estimated + estimated**2
        xx, xy, yy = 0.5 * (total + skew.real), 0.5 * skew.imag, 0.5 * (total - skew.real)
        return np.array(((xx, xy), (xy, yy)))

    def _propagate(self, sample: PoseSample) -> Complexes:
        """Return the moments after the move from the last sample to this one."""
        last, (mean, conjugate_cross, cross, square, power) = self._last, self._moments
        per_scale = 0.5 * (last.heading_per_scale + sample.heading_per_scale)
        move = complex(sample.pose.x - last.pose.x, sample.pose.y - last.pose.y)
        moves = move * (1.0 + self._scale_errors) * np.exp(1j * per_scale * self._scale_errors)
        phasor = math.exp(-0.5 * last.heading_variance)
        decay = math.exp(-0.5 * max(sample.heading_variance - last.heading_variance, 0.0))
        return np.array(
            (
                mean + moves * phasor,
                (conjugate_cross + moves) * decay,
                (cross + moves * phasor**4) * decay,
                square + moves * (moves * phasor**4 + 2.0 * cross),
                power + moves.conj() * (moves + 2.0 * conjugate_cross),
            )
        )


class TwistEstimator:
    """Estimates the velocity over the last interval, or over several if the stamps jitter."""

    def __init__(self, parameters: Parameters, warn: Warn = ignore) -> None:
        # Newest first: dt, the left and the right wheel's distance, and the turn.
        self.intervals: deque[tuple[float, float, float, float]] = deque(maxlen=64)
        self._parameters = parameters
        self._track = WheelGeometry.from_parameters(parameters).track
        self._quantization = quantization_variance(parameters)
        self._top_speed = _INITIAL_TOP_SPEED
        self._warn = warn
        self._pending = (0.0, 0.0, 0.0)  # the motion under a repeated stamp
        self._repeated_stamps = 0

    def add(self, dt: float, left: float, right: float, turn: float) -> None:
        """Record one interval's motion. With a dt of zero, it counts towards the next interval."""
        if self._repeated_stamps:
            pending = self._pending
            left, right, turn = left + pending[0], right + pending[1], turn + pending[2]
        if dt > 0.0:
            self.intervals.appendleft((dt, left, right, turn))
            self._repeated_stamps = 0
        else:
            self._pending = (left, right, turn)
            self._repeated_stamps += 1
            if self._repeated_stamps == _MAX_REPEATED_STAMPS:
                self._warn("the counts change but their stamp doesn't, so the twist is unknown")

    def twist(self) -> Twist:
        left, right, turn_rate = self._rates()
        return Twist(forward_kinematics(left, right, self._track)[0], turn_rate)

    def timing(self) -> tuple[float, float]:
        """Return the median interval and the jitter, by which the shortest one falls below it."""
        lengths = [interval[0] for interval in self.intervals] or [_DEFAULT_INTERVAL]
        median = statistics.median_low(lengths)
        return median, median - min(lengths)

    def variances(self) -> tuple[float, float, float]:
        """Update the top speed so far; return the variances of forward, sideways and turning speed.

        They are those at that top speed. If they followed each reading's own speed, a filter
        would trust the slow readings most, and underestimate every turn.
        """
        left, right, _ = self._rates()
        dt, jitter = self.timing()
        latest = self.intervals[0][0] if self.intervals else dt
        speed = self._top_speed = max(self._top_speed, 0.5 * (abs(left) + abs(right)))
        # A long interval may be a lost reading, or the first late stamp.
        timing_error = max(jitter, min(latest - dt, dt)) / max(latest, _smoothing_window(jitter))
        relative_variance = self._parameters.wheel_scale_std**2 + timing_error**2
        slip = self._parameters.wheel_variance * 2.0 * speed * dt
        wheels = (slip + 4.0 * self._quantization) / dt**2  # each is rounded at both ends of dt
        turning = (wheels + relative_variance * speed**2) / self._track**2
        return 0.25 * wheels + relative_variance * speed**2, self._quantization / dt**2, turning

    def _rates(self) -> tuple[float, float, float]:
        """Return the left speed, right speed and turn rate, averaged over the smoothing window."""
        if not self.intervals:
            return 0.0, 0.0, 0.0
        window = _smoothing_window(self.timing()[1])
        ends = itertools.accumulate(interval[0] for interval in self.intervals)
        used = itertools.islice(self.intervals, 1 + sum(end < window for end in ends))
        dt, left, right, turn = map(sum, zip(*used, strict=True))
        return left / dt, right / dt, turn / dt


def _smoothing_window(jitter: float) -> float:
    """Return the seconds over which to average, for stamps with this jitter."""
    return min(_SMOOTHING * jitter, _MAX_SMOOTHING)
