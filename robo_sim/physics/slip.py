"""The second part of a physics step: how much of each wheel's rolling reaches the ground."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import clamp
from robo_sim.core.kinematics import true_track
from robo_sim.core.parameters import Parameters
from robo_sim.physics.body import Body
from robo_sim.physics.grid import Grid

Uint64s = NDArray[np.uint64]

_MIN_PROBABILITY = 1e-12  # rarer slips than this would overflow the gaps
_BATCH = 256
_STEPS_PER_BATCH = 1024
_PAIRS = [(False, False), (True, False), (False, True), (True, True)]  # shared, for speed
_LOW_BITS = np.uint64(50)

# The constants of the SplitMix64 generator (Steele, Lea and Flood, 2014).
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = (
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
)


class Traction:
    """Models what the encoders can't see: the wheels' true size, limited traction, and slip."""

    def __init__(self, parameters: Parameters, body: Body, floor: Grid | None = None) -> None:
        self.slips = SlipSequence(parameters.seed, parameters.slip_probability)
        self._upcoming_slips: list[tuple[bool, bool]] = []
        self._parameters, self._body, self._floor = parameters, body, floor
        self._started = False  # slips are drawn from the first move on, so waiting changes nothing
        self._max_change = parameters.max_traction / parameters.physics_rate**2
        self._wheels = [_WheelSlip(parameters.seed, side) for side in (0, 1)]
        self.stop()

    def stop(self) -> None:
        """Bring the wheels to rest over the ground, as after a teleport."""
        self._last_ground = (0.0, 0.0)

    def reconfigure(self, parameters: Parameters, steps_done: int) -> None:
        """Apply new parameters, `steps_done` physics steps into the run."""
        if parameters.slip_probability != self._parameters.slip_probability:
            unused_slip = 2 * steps_done if self._started else 0
            self.slips = SlipSequence(parameters.seed, parameters.slip_probability, unused_slip)
            self._upcoming_slips = []
        if not self._max_change:
            self._last_ground = self._body.ground_distances
        self._max_change = parameters.max_traction / parameters.physics_rate**2
        self._parameters = parameters

    def ground_distances(self, left: float, right: float) -> tuple[float, float]:
        """Draw one step's slip, and return the wheels' distances over the ground."""
        if not self._started:
            if not (left or right):
                return 0.0, 0.0
            self._started = True
        parameters = self._parameters
        left *= parameters.left_wheel_scale
        right *= parameters.right_wheel_scale
        if max_change := self._max_change:  # a hard start spins the wheels, and a hard stop skids
            last_left, last_right = self._last_ground
            left = clamp(left, last_left - max_change, last_left + max_change)
            right = clamp(right, last_right - max_change, last_right + max_change)
            self._last_ground = (left, right)

        if segment := parameters.slip_length:
            left_probability = right_probability = parameters.slip_probability
            if self._floor:
                left_probability = self._slip_probability(1.0)
                right_probability = self._slip_probability(-1.0)
            left_slips = self._wheels[0].slip_fraction(left, left_probability, segment)
            right_slips = self._wheels[1].slip_fraction(right, right_probability, segment)
        else:
            if not self._upcoming_slips:
                self._upcoming_slips = self.slips.next_steps()
            left_slips, right_slips = self._upcoming_slips.pop()
            if self._floor:
                left_slips = left_slips or self._slips_on_floor(self._wheels[0], 1.0)
                right_slips = right_slips or self._slips_on_floor(self._wheels[1], -1.0)
        if left_slips:
            left *= 1.0 - left_slips * parameters.slip_loss
        if right_slips:
            right *= 1.0 - right_slips * parameters.slip_loss
        return left, right

    def _slip_probability(self, side: float) -> float:
        """Return the slip probability under the left (1) or the right (-1) wheel."""
        base, body = self._parameters.slip_probability, self._body
        assert self._floor
        offset = 0.5 * side * true_track(self._parameters)
        x, y = body.x - offset * math.sin(body.yaw), body.y + offset * math.cos(body.yaw)
        return max(base, self._floor.darkness_at(x, y))

    def _slips_on_floor(self, wheel: "_WheelSlip", side: float) -> bool:
        """Draw the floor's extra slip. It is a separate draw, so a white floor changes no run."""
        base = self._parameters.slip_probability
        return wheel.draw_uniform() * (1.0 - base) < self._slip_probability(side) - base


class _WheelSlip:
    """One wheel's slip by distance: its path is cut into equal segments that slip or don't."""

    def __init__(self, seed: int, side: int) -> None:
        self._seed, self._side, self._drawn, self._upcoming = seed, side, 0, list[float]()
        self._segment_left, self._slipping = 0.0, False

    def draw_uniform(self) -> float:
        if not self._upcoming:
            numbers = np.arange(self._drawn, self._drawn + _BATCH, dtype=np.uint64)
            samples = uniform_samples(slip_keys(self._seed, 1), self._side, numbers)
            self._upcoming, self._drawn = samples[::-1].tolist(), self._drawn + _BATCH
        return self._upcoming.pop()

    def slip_fraction(self, ground: float, probability: float, segment: float) -> float:
        """Advance by the distance `ground`, and return the fraction of it that slips."""
        remaining, slipped = abs(ground), 0.0
        while remaining > self._segment_left:
            remaining -= self._segment_left
            slipped += self._segment_left if self._slipping else 0.0
            self._segment_left, self._slipping = segment, self.draw_uniform() < probability
        self._segment_left -= remaining
        slipped += remaining if self._slipping else 0.0
        return slipped / abs(ground) if slipped else 0.0


def _hash(words: Uint64s) -> Uint64s:
    """Hash each word in place, with the mixing rounds of SplitMix64."""
    for shift, factor in _ROUNDS:
        words ^= words >> shift
        words *= factor
    return words


def slip_keys(first_seed: int, count: int) -> Uint64s:
    """Return a hash key for each of `count` consecutive seeds."""
    return _hash((np.arange(count, dtype=np.uint64) + np.uint64(first_seed + 1)) * _INCREMENT)


def can_slip(probability: float) -> bool:
    """Whether a slip probability is large enough to be simulated."""
    return probability > _MIN_PROBABILITY


def slip_gaps(keys: Uint64s, slip_numbers: Uint64s, probability: float) -> NDArray[np.int64]:
    """Return the number of trials without a slip before each of these slips. Arrays broadcast."""
    bits = _hash(keys + slip_numbers * _INCREMENT)
    # A logarithm is slow, and the high bits nearly always settle the answer.
    gaps = _gap_table(probability).take((bits >> _LOW_BITS).view(np.int64))
    unsettled = np.flatnonzero(gaps < 0)
    gaps.put(unsettled, _geometric(bits.take(unsettled), probability))
    return gaps


def _geometric(bits: Uint64s, probability: float) -> NDArray[np.int64]:
    """Convert random bits to samples of a geometric distribution."""
    uniform = 1.0 - (bits >> np.uint64(11)) * 2.0**-53
    per_trial = math.log1p(-probability) if probability < 1.0 else -math.inf
    return (np.log(uniform) / per_trial).astype(np.int64)


@functools.lru_cache(maxsize=4)
def _gap_table(probability: float) -> NDArray[np.int64]:
    """Return a table of the gap for each value of the high bits; -1 where the low ones matter."""
    lowest = np.arange(2 ** (64 - int(_LOW_BITS)), dtype=np.uint64) << _LOW_BITS
    gaps = _geometric(lowest, probability)
    return np.where(gaps == np.append(gaps[1:], -1), gaps, -1)


class SlipSequence:
    """One run's sequence of slips, starting from the slip numbered `first_slip`.

    The trials form one row: left wheel in step 0, right wheel in step 0, left wheel in step 1, and
    so on. Each slips with probability p, so the gap between two slips is geometric. A gap is a hash
    of (seed, slip number), not the output of a generator with state, so one run drawn step by step
    and a million runs drawn side by side get the very same slips.
    """

    def __init__(self, seed: int, probability: float, first_slip: int = 0) -> None:
        self._seed, self._probability, self._next_number = seed, probability, first_slip
        self._upcoming = np.zeros(0, dtype=np.int64)  # the trials that slip, counted from now
        self._last = -1  # the same for the last slip that was drawn

    def next_steps(self) -> list[tuple[bool, bool]]:
        """Draw (left slips, right slips) for the next batch of steps, in reverse order."""
        trials = np.zeros(2 * _STEPS_PER_BATCH, dtype=bool)
        while can_slip(self._probability) and self._last < len(trials):
            numbers = np.arange(self._next_number, self._next_number + _BATCH, dtype=np.uint64)
            gaps = slip_gaps(slip_keys(self._seed, 1), numbers, self._probability)
            self._upcoming = np.append(self._upcoming, self._last + np.cumsum(gaps + 1))
            self._next_number, self._last = self._next_number + _BATCH, int(self._upcoming[-1])
        due = self._upcoming.searchsorted(len(trials))
        trials[self._upcoming[:due]] = True
        self._upcoming, self._last = self._upcoming[due:] - len(trials), self._last - len(trials)
        return list(map(_PAIRS.__getitem__, (trials[-2::-2] + 2 * trials[::-2]).tolist()))


def uniform_samples(keys: Uint64s, stream: int, numbers: Uint64s) -> NDArray[np.float64]:
    """Return uniform samples from 0 to 1, independent of the gaps. The arrays broadcast."""
    stream_keys = _hash(keys ^ np.uint64(stream + 1))
    bits = _hash(stream_keys + numbers * _INCREMENT)
    return np.asarray((bits >> np.uint64(11)) * 2.0**-53)
