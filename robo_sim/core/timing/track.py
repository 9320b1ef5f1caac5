"""Values over time in a bounded space: a long run keeps fewer of them, evenly spread."""

import bisect
import math
from typing import NamedTuple

_FIRST_SPACING = 0.1  # s


class Entry(NamedTuple):
    """`number` counts all entries that a track ever had."""

    number: int
    time: float
    text: str


class Track:
    """Past `budget` characters, time is cut into slots of `spacing`, and each keeps its last entry.

    So the latest is always there. One thread may add while others read.
    """

    def __init__(self, budget: float) -> None:
        self.spacing = 0.0
        self._budget, self._size = budget, 0
        self._entries: list[Entry] = []

    @property
    def latest(self) -> str:
        """Empty before the first."""
        return self._entries[-1].text if self._entries else ""

    def add(self, time: float, text: str) -> None:
        """Times must not fall."""
        entries = self._entries
        if entries and entries[-1][1:] == (time, text):
            return
        entry = Entry(entries[-1].number + 1 if entries else 1, time, text)
        self._size += len(text)
        if self.spacing and self._slot(entries[-1]) == self._slot(entry):
            self._size -= len(entries[-1].text)
            entries[-1] = entry
        else:
            entries.append(entry)
        while self._size > self._budget and len(self._entries) > 2:
            self.spacing = 2.0 * self.spacing or _FIRST_SPACING
            self._entries = list({self._slot(entry): entry for entry in self._entries}.values())
            self._size = sum(len(entry.text) for entry in self._entries)

    def since(self, number: int) -> list[Entry]:
        """The entries after the one with this number; all of them after 0."""
        entries = self._entries
        return entries[bisect.bisect_right(entries, number, key=lambda entry: entry.number) :]

    def _slot(self, entry: Entry) -> int:
        # Rounding up gives time 0 a slot of its own, so the start is kept too.
        return math.ceil(entry.time / self.spacing - 1e-6)
