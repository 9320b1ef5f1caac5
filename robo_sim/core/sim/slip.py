"""Which wheel slips in which step.

Think of one long row of trials: left wheel in step 0, right wheel in step 0, left wheel in step
1, and so on. Each trial slips with probability p, so the gap from one slip to the next is
geometric. A gap is a hash of (seed, slip number), not the output of a generator with state, so
one run drawn step by step and a million runs drawn side by side get the very same slips.
"""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Slips = Iterator[tuple[bool, bool]]

NO_SLIP = (False, False)
_NEVER = 1e-12  # rarer slips than this would overflow the gaps
_BATCH = 256
_LATER_BITS = np.uint64(50)

# The constants of the SplitMix64 generator (Steele, Lea and Flood, 2014).
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = (
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
)


def _scramble(words: Words) -> Words:
    for shift, factor in _ROUNDS:
        words ^= words >> shift
        words *= factor
    return words


def slip_keys(first_seed: int, count: int) -> Words:
    """One key for each of `count` consecutive seeds."""
    return _scramble((np.arange(count, dtype=np.uint64) + np.uint64(first_seed + 1)) * _INCREMENT)


def slips_happen(probability: float) -> bool:
    """Whether slips are likely enough to draw at all."""
    return probability > _NEVER


def clean_trials(keys: Words, slip_numbers: Words, probability: float) -> NDArray[np.int64]:
    """How many trials pass without a slip before each of these slips. The arrays broadcast."""
    bits = _scramble(keys + slip_numbers * _INCREMENT)
    # A logarithm is slow, and the first bits nearly always settle the answer.
    gaps = _gaps_by_first_bits(probability).take((bits >> _LATER_BITS).view(np.int64))
    unsettled = np.flatnonzero(gaps < 0)
    gaps.put(unsettled, _geometric(bits.take(unsettled), probability))
    return gaps


def _geometric(bits: Words, probability: float) -> NDArray[np.int64]:
    uniform = 1.0 - (bits >> np.uint64(11)) * 2.0**-53
    per_trial = math.log1p(-probability) if probability < 1.0 else -math.inf
    return (np.log(uniform) / per_trial).astype(np.int64)


@functools.lru_cache(maxsize=4)
def _gaps_by_first_bits(probability: float) -> NDArray[np.int64]:
    """The gap for each value of the first bits, or -1 where the later ones matter."""
    lowest = np.arange(2 ** (64 - int(_LATER_BITS)), dtype=np.uint64) << _LATER_BITS
    gaps = _geometric(lowest, probability)
    return np.where(gaps == np.append(gaps[1:], -1), gaps, -1)


def slips_by_step(seed: int, probability: float, first_slip: int = 0) -> Slips:
    """Endless (left slips, right slips), one pair for each physics step."""
    if not slips_happen(probability):
        return itertools.repeat(NO_SLIP)
    trials = itertools.chain.from_iterable(_stretches(seed, probability, first_slip))
    return zip(trials, trials, strict=False)


def _stretches(seed: int, probability: float, first_slip: int) -> Iterator[Iterator[bool]]:
    key = slip_keys(seed, 1)
    for first in itertools.count(first_slip, _BATCH):
        numbers = np.arange(first, first + _BATCH, dtype=np.uint64)
        for clean in clean_trials(key, numbers, probability).tolist():
            yield itertools.repeat(False, clean)
            yield itertools.repeat(True, 1)


def chances(keys: Words, stream: int, numbers: Words) -> NDArray[np.float64]:
    """Numbers from 0 to 1, hashed like the gaps but unrelated to them. The arrays broadcast."""
    stream_keys = _scramble(keys ^ np.uint64(stream + 1))
    bits = _scramble(stream_keys + numbers * _INCREMENT)
    found: NDArray[np.float64] = (bits >> np.uint64(11)) * 2.0**-53
    return found


def chances_in_turn(seed: int, stream: int) -> Iterator[float]:
    """One run's `chances`, without end."""
    key = slip_keys(seed, 1)
    for first in itertools.count(0, _BATCH):
        yield from chances(key, stream, np.arange(first, first + _BATCH, dtype=np.uint64)).tolist()
