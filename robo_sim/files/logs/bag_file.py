"""Opens a bag, ROS 1 or 2, whole or not, through the optional rosbags library."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.files.tables.table import MAX_ROWS

OLDEST_ROSBAGS = (0, 11)
COUNTERS = {
    f"{sign}Int{bits}": 2**bits for sign in ("", "U") for bits in (8, 16, 32, 64)
}  # and their moduli
_STORAGE = (".db3", ".mcap")


def is_bag(path: Path) -> bool:
    """Whether `path` names a bag's folder, or a file in one."""
    suffixes = (*_STORAGE, ".bag", ".active")
    return os.path.isdir(path) or path.suffix in suffixes or path.name == "metadata.yaml"


class Bag:
    """An open bag's topics and messages. `notes` say what is amiss with it."""

    def __init__(self, name: str, reader: Any, notes: list[str]) -> None:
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
        connections = [item for item in self._reader.connections if item.topic in topics]
        expected, count = sum(item.msgcount for item in connections), 0
        if expected > 3 * MAX_ROWS:
            raise InputError(f"{self.name}: more than the limit of {3 * MAX_ROWS:,} messages")
        unstamped = {item.topic for item in connections if self._is_unstamped(item)}
        on_stamps = not any(topic in unstamped or self.types[topic] in COUNTERS for topic in wheels)
        for connection, recorded, data in self._reader.messages(connections) if connections else ():
            message, topic = self._reader.deserialize(data, connection.msgtype), connection.topic
            stamped = hasattr(message, "header") and topic not in unstamped and on_stamps
            count += 1
            yield topic, stamp_in(message.header) if stamped else recorded, message
        self.notes += [
            f"{self.name}: the messages on {topic} have no stamps; using the recorder's times"
            for topic in sorted(unstamped)
        ]
        if count < expected:
            self.notes.append(
                f"{self.name}: is cut off: it has {count:,} of the {expected:,} messages that it "
                f"lists"
            )

    def _is_unstamped(self, connection: Any) -> bool:
        """Simulated time starts at zero too, but doesn't stay there."""
        first = itertools.islice(self._reader.messages([connection]), 200)
        messages = (self._reader.deserialize(data, connection.msgtype) for *_, data in first)
        return all(hasattr(item, "header") and not stamp_in(item.header) for item in messages)


def stamp_in(header: Any) -> int:
    """In nanoseconds."""
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Whatever goes wrong with the bag while it is open becomes one InputError."""
    require_rosbags(path)
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    files, notes = _parts(path)
    try:
        with AnyReader(files, default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            yield Bag(str(path), reader, notes)
    except InputError:
        raise
    except Exception as error:  # each storage format fails in its own way on a damaged file
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"{path}: not a readable bag ({cause}); if the recording was cut off, mend a copy with "
            "'ros2 bag reindex', 'mcap recover' or 'rosbag reindex'"
        ) from None


def require_rosbags(path: Path) -> None:
    try:
        version = metadata.version("rosbags")
    except metadata.PackageNotFoundError:
        version = "none"
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_ROSBAGS:
        raise InputError(
            f"{path}: reading a bag needs rosbags 0.11 or later, but found {version}: pip install "
            "'rosbags>=0.11'; on Ubuntu 24.04 add --user --break-system-packages, or use a virtual "
            "environment (the rosdep key is python3-rosbags-pip)"
        )


def _parts(path: Path) -> tuple[list[Path], list[str]]:
    folder = path if path.is_dir() else path.parent
    if not path.exists():
        raise InputError(f"{path}: No such file or directory")
    parts = sorted(file for file in folder.iterdir() if file.suffix in _STORAGE)
    if path.suffix in _STORAGE:
        recordings = [re.sub(r"_\d+$", "", file.stem) for file in (path, *parts)]
        count = recordings[1:].count(recordings[0])
        note = f"{path}: is one of {count} files of a split bag; name its folder to read them all"
        return [path], [note] if count > 1 else []
    if not path.is_dir() and path.name != "metadata.yaml":
        return [path], []
    if os.path.exists(folder / "metadata.yaml") and (folder / "metadata.yaml").stat().st_size:
        return [folder], []
    if len({re.sub(r"_\d+$", "", file.stem) for file in parts}) != 1:
        raise InputError(
            f"{path}: is not one bag's folder: it has no metadata.yaml, and {len(parts)} .db3 or "
            f".mcap files"
        )
    return parts, [f"{path}: has no metadata.yaml, so its recording may have been cut off"]
