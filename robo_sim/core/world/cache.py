"""Remembers the arrays last worked out for the squares of a map, within a budget of memory."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from robo_sim.core.geometry import Floats

MAX_BYTES = 48_000_000  # a count of squares would not do: a speckled one has a million edges
_BYTES_PER_ENTRY = 500  # so that empty squares count too


class SquareCache:
    """`work_out(i, j)` gives a square's array. The least recently used goes first."""

    def __init__(self, work_out: Callable[[int, int], Floats]) -> None:
        self._work_out = work_out
        self._arrays: OrderedDict[tuple[int, ...], Floats] = OrderedDict()
        self._bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle starts empty."""
        return SquareCache, (self._work_out,)

    def __call__(self, *square: int) -> Floats:
        arrays = self._arrays
        if square in arrays:
            arrays.move_to_end(square)
            return arrays[square]
        array = arrays[square] = self._work_out(*square)
        self._bytes += array.nbytes + _BYTES_PER_ENTRY
        while self._bytes > MAX_BYTES and len(arrays) > 1:
            self._bytes -= arrays.popitem(last=False)[1].nbytes + _BYTES_PER_ENTRY
        return array
