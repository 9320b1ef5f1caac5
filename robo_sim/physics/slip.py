"""Reproducible random slip events."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]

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


def _hash(words: Words) -> Words:
    """Hash each word in place, with the mixing rounds of SplitMix64."""
    for shift, factor in _ROUNDS:
        words ^= words >> shift
        words *= factor
    return words


def slip_keys(first_seed: int, count: int) -> Words:
    """Return a hash key for each of `count` consecutive seeds."""
    return _hash((np.arange(count, dtype=np.uint64) + np.uint64(first_seed + 1)) * _INCREMENT)


def slips_happen(probability: float) -> bool:
    """Whether slips are likely enough to draw at all."""
    return probability > _MIN_PROBABILITY


def clean_trials(keys: Words, slip_numbers: Words, probability: float) -> NDArray[np.int64]:
    """Return the number of trials without a slip before each of these slips. Arrays broadcast."""
    bits = _hash(keys + slip_numbers * _INCREMENT)
    # A logarithm is slow, and the high bits nearly always settle the answer.
    gaps = _gap_table(probability).take((bits >> _LOW_BITS).view(np.int64))
    unsettled = np.flatnonzero(gaps < 0)
    gaps.put(unsettled, _geometric(bits.take(unsettled), probability))
    return gaps


def _geometric(bits: Words, probability: float) -> NDArray[np.int64]:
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
        """Return (left slips, right slips) for the next batch of steps, in reverse order."""
        trials = np.zeros(2 * _STEPS_PER_BATCH, dtype=bool)
        while slips_happen(self._probability) and self._last < len(trials):
            numbers = np.arange(self._next_number, self._next_number + _BATCH, dtype=np.uint64)
            gaps = clean_trials(slip_keys(self._seed, 1), numbers, self._probability)
            self._upcoming = np.append(self._upcoming, self._last + np.cumsum(gaps + 1))
            self._next_number, self._last = self._next_number + _BATCH, int(self._upcoming[-1])
        due = self._upcoming.searchsorted(len(trials))
        trials[self._upcoming[:due]] = True
        self._upcoming, self._last = self._upcoming[due:] - len(trials), self._last - len(trials)
        return list(map(_PAIRS.__getitem__, (trials[-2::-2] + 2 * trials[::-2]).tolist()))


def chances(keys: Words, stream: int, numbers: Words) -> NDArray[np.float64]:
    """Return uniform samples from 0 to 1, independent of the gaps. The arrays broadcast."""
    stream_keys = _hash(keys ^ np.uint64(stream + 1))
    bits = _hash(stream_keys + numbers * _INCREMENT)
    samples: NDArray[np.float64] = (bits >> np.uint64(11)) * 2.0**-53
    return samples


class UniformStream:
    """One run's stream of hashed uniform samples."""

    def __init__(self, seed: int, stream: int) -> None:
        self._seed, self._stream, self._drawn = seed, stream, 0
        self._upcoming: list[float] = []

    def draw(self) -> float:
        """Return the next sample, from 0 to 1."""
        if not self._upcoming:
            numbers = np.arange(self._drawn, self._drawn + _BATCH, dtype=np.uint64)
            self._upcoming = chances(slip_keys(self._seed, 1), self._stream, numbers)[::-1].tolist()
            self._drawn += _BATCH
        return self._upcoming.pop()
