"""The odometry's output statistics: the pose covariance, and the twist with its variances."""

import math
from statistics import NormalDist

import numpy as np

from robo_sim.core.errors import Warn, ignore
from robo_sim.core.geometry import Floats, Twist
from robo_sim.core.kinematics import WheelGeometry, quantization_variance
from robo_sim.core.odometry.dead_reckoning import DeadReckoning
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import body_motion, norm

MIN_VARIANCE = 1e-9  # a filter treats a variance of zero as absolute truth

_SAMPLE_SPACING = 4.0  # track widths that both wheels together roll between two samples
_QUANTILES = np.array([NormalDist().inv_cdf((n + 0.5) / 32) for n in range(32)])
_SCALE_ERRORS = (_QUANTILES / _QUANTILES.std()).tolist()  # in standard deviations
_BLEND_START, _BLEND_END = 0.35, 0.7  # rad of heading std, from first-order to exact moments
_SAMPLING_MARGIN = 1.1  # times the first-order variance; a smaller excess is sampling error
_UNIFORM_HEADING_VARIANCE = math.pi**2 / 3.0

_INITIAL_TOP_SPEED = 0.25  # m/s; most robots drive this fast, so their variances never change
_DEFAULT_INTERVAL = 0.02  # s; used until two readings have arrived
_SMOOTHING, _MAX_SMOOTHING = 10.0, 0.3  # times the stamps' jitter; and s
_MAX_REPEATED_STAMPS = 20
_KEPT_INTERVALS = 64


class PoseCovariance:
    """An estimator's covariance, corrected for large heading errors and for quantization.

    A first-order covariance treats a heading error as a sideways shift that grows without bound. In
    truth it rotates each later move, and a robot on laps stays near its laps. So the exact moments
    of the position are carried along too, for each of some values of the wheels' scale error.
    """

    def __init__(self, estimator: DeadReckoning, parameters: Parameters, *, sampled: bool) -> None:
        self.next_sample = 0.0 if sampled else math.inf  # m rolled at which `sample` is due
        self._estimator, self._scale_std = estimator, parameters.wheel_scale_std
        self._track = WheelGeometry.from_parameters(parameters).track
        self._floor = max(0.5 * quantization_variance(parameters), MIN_VARIANCE)
        wheels_yaw_floor = 4.0 * self._floor / self._track**2
        self._yaw_floor = MIN_VARIANCE if parameters.use_gyro else wheels_yaw_floor
        self.restart()

    def restart(self) -> None:
        """Restart the exact moments from the estimator's pose, with no error."""
        self._moments = [_PositionMoments(self._scale_std * error) for error in _SCALE_ERRORS]
        self._origin = self._last_position = self._estimator.x + 1j * self._estimator.y
        self._last_variance = self._last_per_scale = 0.0  # of the heading, at the last sample
        # What the first-order covariance clearly lacks: second-order errors that add up while the
        # heading's errors cancel, as in figure eights.
        self._excess_xx = self._excess_xy = self._excess_yy = 0.0

    def sample(self, rolled: float) -> None:
        """Advance the exact moments to the present pose, with the wheels at `rolled` metres."""
        self.next_sample = rolled + _SAMPLE_SPACING * self._track
        exact_xx, exact_xy, exact_yy = self._mean_square_error(True)
        xx, xy, yy, _, _, _ = self._approximation()
        margin = _SAMPLING_MARGIN
        self._excess_xx, self._excess_xy, self._excess_yy = _positive_part(
            exact_xx - margin * xx, exact_xy - margin * xy, exact_yy - margin * yy
        )

    def matrix(self) -> Floats:
        """Return the 3 x 3 covariance of x, y and yaw."""
        xx, xy, yy, xt, yt, tt = self._approximation()
        xx, xy, yy = xx + self._excess_xx, xy + self._excess_xy, yy + self._excess_yy
        blend = (math.sqrt(tt) - _BLEND_START) / (_BLEND_END - _BLEND_START)
        if blend > 0.0:
            exact, rest = min(blend, 1.0), max(1.0 - blend, 0.0)
            exact_xx, exact_xy, exact_yy = self._mean_square_error(False)
            xx, yy = rest * xx + exact * exact_xx, rest * yy + exact * exact_yy
            xy, xt, yt = rest * xy + exact * exact_xy, rest * xt, rest * yt
            tt = rest * tt + exact * min(tt, _UNIFORM_HEADING_VARIANCE)
        xx, yy, tt = xx + self._floor, yy + self._floor, tt + self._yaw_floor
        return np.array((xx, xy, xt, xy, yy, yt, xt, yt, tt)).reshape(3, 3)

    def _approximation(self) -> tuple[float, float, float, float, float, float]:
        """Return the first-order covariance, widened along the path."""
        xx, xy, yy, xt, yt, tt = self._estimator.covariance()
        # Heading errors bend the distribution of positions into a banana, whose tips a first-order
        # ellipse misses. On a straight, their mean square lag is 7/12 of cov(sideways, yaw)
        # squared, and that covariance, turned by 90 degrees, gives the direction.
        lag = 7.0 / 12.0
        return xx + lag * yt * yt, xy - lag * yt * xt, yy + lag * xt * xt, xt, yt, tt

    def _mean_square_error(self, is_stored: bool) -> tuple[float, float, float]:
        """Return the present position's exact xx, xy and yy, averaged over the scale errors.

        The last sample must be so near that the heading's error is about the same.
        """
        position = self._estimator.x + 1j * self._estimator.y
        variance, per_scale = self._estimator.heading_error()
        phasor = math.exp(-0.5 * self._last_variance)
        decay = math.exp(-0.5 * max(variance - self._last_variance, 0.0))
        move = position - self._last_position
        mean_per_scale = 0.5 * (self._last_per_scale + per_scale)
        estimated, total, skew = position - self._origin, 0.0, 0j
        for moments in self._moments:
            moments.propagate(move, mean_per_scale, phasor, decay, is_stored)
            mean = moments.new_mean
            total += (moments.new_power + (estimated - 2.0 * mean) * estimated.conjugate()).real
            skew += moments.new_square + (estimated - 2.0 * mean) * estimated
        if is_stored:
            self._last_position, self._last_variance = position, variance
            self._last_per_scale = per_scale
        half = 0.5 / len(self._moments)
        return half * (total + skew.real), half * skew.imag, half * (total - skew.real)


class _PositionMoments:
    """The exact first and second moments of the true position t, for one scale error s.

    With positions as complex numbers, a true move is the estimated one times (1 + s) exp(i k s) u:
    k is the heading's derivative by s, and u the phasor of the heading's random error. For a normal
    error of variance v, E[u] = exp(-v / 2), so the moments follow exactly.
    """

    def __init__(self, scale_error: float) -> None:
        self._scale_error = scale_error
        # E[t], E[t u*], E[t u], E[t^2] and E[|t|^2]
        self._mean = self._conjugate_cross = self._cross = self._square = self._power = 0j

    def propagate(
        self, move: complex, per_scale: float, phasor: float, decay: float, is_stored: bool
    ) -> None:
        """Compute the `new_` moments after a move, in which E[u] falls from `phasor` by `decay`."""
        angle, fourth = per_scale * self._scale_error, phasor * phasor * phasor * phasor
        move = move * (1.0 + self._scale_error) * (math.cos(angle) + 1j * math.sin(angle))
        self.new_mean = self._mean + move * phasor
        self.new_square = self._square + move * (move * fourth + 2.0 * self._cross)
        self.new_power = self._power + move.conjugate() * (move + 2.0 * self._conjugate_cross)
        if is_stored:
            self._mean, self._square, self._power = self.new_mean, self.new_square, self.new_power
            self._conjugate_cross = (self._conjugate_cross + move) * decay
            self._cross = (self._cross + move * fourth) * decay


def _positive_part(xx: float, xy: float, yy: float) -> tuple[float, float, float]:
    """Return a symmetric 2 x 2 matrix with its negative eigenvalues replaced by zero."""
    mean, spread = 0.5 * (xx + yy), norm(0.5 * (xx - yy), xy)
    if mean >= spread:
        return xx, xy, yy
    if mean <= -spread:
        return 0.0, 0.0, 0.0
    scale, lower = 0.5 * (mean + spread) / spread, mean - spread
    return scale * (xx - lower), scale * xy, scale * (yy - lower)


class _Interval:
    """The seconds between two readings, each wheel's distance in them, and the turn."""

    def __init__(self) -> None:
        self.dt = self.left = self.right = self.turn = 0.0


class TwistEstimator:
    """Estimates the velocity over the last interval, or over several if the stamps jitter."""

    def __init__(self, parameters: Parameters, warn: Warn = ignore) -> None:
        self._intervals: list[_Interval] = []  # a ring buffer
        self._newest = -1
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
            self._newest = (self._newest + 1) % _KEPT_INTERVALS
            if self._newest == len(self._intervals):
                self._intervals.append(_Interval())
            interval = self._intervals[self._newest]
            interval.dt, interval.left, interval.right, interval.turn = dt, left, right, turn
            self._repeated_stamps = 0
        else:
            self._pending = (left, right, turn)
            self._repeated_stamps += 1
            if self._repeated_stamps == _MAX_REPEATED_STAMPS:
                self._warn("the counts change but their stamp doesn't, so the twist is unknown")

    def twist(self) -> Twist:
        left, right, turn_rate = self._rates()
        return Twist(body_motion(left, right, self._track)[0], turn_rate)

    def timing(self) -> tuple[float, float]:
        """Return the median interval and the jitter, by which the shortest one falls below it."""
        lengths = sorted([interval.dt for interval in self._intervals]) or [_DEFAULT_INTERVAL]
        median = lengths[(len(lengths) - 1) // 2]
        return median, median - lengths[0]

    def variances(self) -> tuple[float, float, float]:
        """Update the top speed so far; return the variances of forward, sideways and turning speed.

        They are those at that top speed. If they followed each reading's own speed, a filter
        would trust the slow readings most, and underestimate every turn.
        """
        left, right, _ = self._rates()
        dt, jitter = self.timing()
        latest = self._intervals[self._newest].dt if self._intervals else dt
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
        if not self._intervals:
            return 0.0, 0.0, 0.0
        window = _smoothing_window(self.timing()[1])
        dt = left = right = turn = 0.0
        for age in range(len(self._intervals)):
            interval = self._intervals[self._newest - age]
            dt, left, right = dt + interval.dt, left + interval.left, right + interval.right
            turn += interval.turn
            if dt >= window:
                break
        return left / dt, right / dt, turn / dt


def _smoothing_window(jitter: float) -> float:
    """Return the seconds over which to average, for stamps with this jitter."""
    return min(_SMOOTHING * jitter, _MAX_SMOOTHING)
