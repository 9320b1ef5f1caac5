"""The robot's speeds, and variances for them that a filter can take at their word.

A variance that followed each reading's own motion would make a filter trust the slow readings
most, so that every turn came out short. These are the variances at the top speed so far.
"""

import itertools
import statistics
from collections import deque

from robo_sim.core.geometry import Twist
from robo_sim.core.kinematics import WheelGeometry, body_motion, rounding_variance
from robo_sim.core.parameters import Parameters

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
