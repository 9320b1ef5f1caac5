"""Hides most of a seed's start: the next one's Python processes load while this one runs."""

import fcntl
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from robo_sim.testing.bench.bench import Bench
from robo_sim.testing.commands import is_class
from robo_sim.testing.processes import NodeProcess

Commands = Sequence[tuple[list[str], str]]  # each one's words and title


class Standby:
    """Nodes that are given as classes wait at a `gate`, a locked file, before they touch ROS."""

    def __init__(self, gate: Path) -> None:
        self._gate, self._gates = gate, 0
        self._lock: TextIO | None = None
        self._waiting: dict[int, NodeProcess] = {}

    def prepare(self, bench: Bench, commands: Commands) -> None:
        """For the next `launch`."""
        self._gates += 1  # the last seed's nodes may not have passed theirs yet
        gate = self._gate.with_suffix(f".{self._gates}")
        self._lock = gate.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        for number, (words, title) in enumerate(commands):
            if is_class(words):
                self._waiting[number] = bench.prepare([*words, str(gate)], title, number)

    def launch(self, bench: Bench, commands: Commands) -> None:
        """Start these on this bench."""
        for number, (words, title) in enumerate(commands):
            if number in self._waiting:
                bench.peers.processes.append(self._waiting.pop(number))
            else:
                bench.launch(words, title)

    def open_gate(self) -> None:
        """Let them start."""
        if self._lock:
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # a fork of the test may have it open too
            self._lock.close()
            self._lock = None

    def close(self) -> None:
        """End those that still wait."""
        while self._waiting:
            self._waiting.popitem()[1].stop()
        self.open_gate()
