"""An open bag's topics: which one holds what, and their messages on one clock."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.files.logs.bag_reader import BagReader, reading_bag
from robo_sim.files.tables.table import MAX_ROWS

# The integer types that may hold a wheel's count, and their moduli.
COUNTERS = {f"{sign}Int{bits}": 2**bits for sign in ("", "U") for bits in (8, 16, 32, 64)}


class Bag:
    """An open bag's topics and messages. `notes` say what is amiss with it."""

    def __init__(self, name: str, reader: BagReader, notes: list[str]) -> None:
        self.name, self.notes, self._reader = name, notes, reader
        self.types: dict[str, str] = {
            item.topic: item.msgtype.rpartition("/")[2]
            for item in reader.connections
            if item.msgcount
        }

    def topic(
        self,
        types: Sequence[str],
        given: str,
        usual: Sequence[str],
        flag: str,
        *,
        or_only: bool = False,
    ) -> str:
        """The topic asked for; or the one with a usual name, or of its type; or an empty string."""
        topics = [topic for topic, kind in self.types.items() if kind in types]
        exact = [topic for topic in topics if given and topic.strip("/") == given.strip("/")]
        choices = [
            exact or [topic for topic in topics if f"/{topic}".endswith(f"/{wanted}")]
            for wanted in ((given,) if given else usual)
        ]
        for matches in filter(None, [*choices, topics if or_only and not given else []]):
            if len(matches) > 1:
                raise InputError(
                    f"{self.name}: has several topics: {', '.join(matches)}; choose one with {flag}"
                )
            return matches[0]
        if given:
            raise InputError(
                f"{self.name}: {flag} is {given}, but those that fit are {topics or 'none'}"
            )
        return ""

    def named(self, types: Sequence[str], name: str) -> list[str]:
        """The topics of this name, in any namespace."""
        return [
            topic
            for topic, kind in self.types.items()
            if kind in types and topic.rpartition("/")[2] == name
        ]

    def messages(self, wheels: Sequence[str], *others: str) -> Iterator[tuple[str, int, Any]]:
        """Topic, stamp and message, as recorded. One without a stamp gets the recorder's time.

        If the wheels have no stamps, all do, so that they stay on one clock.
        """
        topics = (*wheels, *others)
        unstamped = {topic for topic in topics if topic in self.types and self._is_unstamped(topic)}
        on_stamps = not any(topic in unstamped or self.types[topic] in COUNTERS for topic in wheels)
        for topic, recorded, message in self.as_recorded(topics):
            stamped = hasattr(message, "header") and topic not in unstamped and on_stamps
            yield topic, stamp_in(message.header) if stamped else recorded, message
        self.notes += [
            f"{self.name}: the messages on {topic} have no stamps; using the recorder's times"
            for topic in sorted(unstamped)
        ]

    def as_recorded(self, topics: Sequence[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, the recorder's time and message."""
        connections = [item for item in self._reader.connections if item.topic in topics]
        expected, count = sum(item.msgcount for item in connections), 0
        if expected > 3 * MAX_ROWS:
            raise InputError(f"{self.name}: more than the limit of {3 * MAX_ROWS:,} messages")
        for row in self._reader.messages(topics):
            count += 1
            yield row
        if count < expected:
            self.notes.append(
                f"{self.name}: is cut off: it has {count:,} of the {expected:,} messages that it "
                f"lists"
            )

    def _is_unstamped(self, topic: str) -> bool:
        """Simulated time starts at zero too, but doesn't stay there."""
        first = (message for *_, message in itertools.islice(self._reader.messages([topic]), 200))
        return all(hasattr(item, "header") and not stamp_in(item.header) for item in first)


def stamp_in(header: Any) -> int:
    """In nanoseconds."""
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Whatever goes wrong with the bag while it is open becomes one InputError."""
    with reading_bag(path) as (reader, notes):
        yield Bag(str(path), reader, notes)
