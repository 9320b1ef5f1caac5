"""Seeded random numbers for slip and for the gyro. A seed gives the same ones in every release."""

import math
import random

# The constants of the SplitMix64 generator (Steele, Lea and Flood, 2014).
SPLITMIX = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_INCREMENT, _FIRST_FACTOR, _SECOND_FACTOR = SPLITMIX
_64_BITS = 0xFFFFFFFFFFFFFFFF


class UniformStream:
    """Numbers from 0 to 1, starting with number `first`. The streams of one seed are unrelated.

    Each is a hash of the seed and its own number, so `drift` can draw a million runs side by side.
    """

    def __init__(self, seed: int, stream: int = 0, first: int = 0) -> None:
        key = _hash((seed + 1) * _INCREMENT & _64_BITS)
        self._state = (_hash(key ^ stream) if stream else key) + first * _INCREMENT & _64_BITS

    def draw(self) -> float:
        bits = _hash(self._state)
        self._state = self._state + _INCREMENT & _64_BITS
        return (bits >> 11) / 9007199254740992.0  # 53 bits


class NormalStream:
    """Standard normal numbers, two at a time by the Box-Muller transform."""

    def __init__(self, seed: int) -> None:
        self._generator, self._spare = random.Random(seed), math.nan

    def draw(self) -> float:
        sample, self._spare = self._spare, math.nan
        if math.isnan(sample):
            angle = self._uniform() * math.tau
            radius = math.sqrt(-2.0 * math.log(1.0 - self._uniform()))
            sample, self._spare = math.cos(angle) * radius, math.sin(angle) * radius
        return sample

    def _uniform(self) -> float:
        return self._generator.random()


def _hash(word: int) -> int:
    """Mix 64 bits, as SplitMix64 does."""
    word = (word ^ word >> 30) * _FIRST_FACTOR & _64_BITS
    return (word ^ word >> 27) * _SECOND_FACTOR & _64_BITS
