"""Opens a bag, ROS 1 or 2, whole or not, through the optional rosbags library."""

import contextlib
import heapq
import itertools
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from robo_sim.core.errors import InputError
from robo_sim.files.access import pip_command, read_text
from robo_sim.files.tables.table import MAX_ROWS
from robo_sim.files.yaml_tree import MAX_BYTES

OLDEST_ROSBAGS = (0, 11)
_STORAGE = (".db3", ".mcap")
_LISTED_FILE = re.compile(r"""(?m)^\s*- ['"]?(?:.*/)?([^/:\n]+\.(?:db3|mcap))['"]?\s*$""")
_LONGEST_CAUSE = 200  # characters; some errors quote a whole message definition


def is_bag(path: Path) -> bool:
    """Whether `path` names a bag's folder, or a file in one."""
    suffixes = (*_STORAGE, ".bag", ".active")
    return os.path.isdir(path) or path.suffix in suffixes or path.name == "metadata.yaml"


def require_rosbags(path: Path) -> None:
    """Raise InputError unless a recent enough rosbags is installed."""
    try:
        version = metadata.version("rosbags")
    except metadata.PackageNotFoundError:
        version = "none"
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_ROSBAGS:
        raise InputError(
            f"{path}: bags need rosbags 0.11 or later, but the Python that runs robo_sim has "
            f"{version}; install it with: {pip_command('rosbags>=0.11')}"
        )


class SqlitePath(type(Path())):  # type: ignore[misc]
    """rosbags formats a path into an SQLite URI as it is, but there #, ? and % have meanings."""

    def __format__(self, _spec: str) -> str:
        return quote(os.fsencode(self))


class BagReader:
    """The open files of one bag. Only the types of the topics that are read are ever parsed."""

    def __init__(self, readers: Sequence[Any], is_ros_1: bool) -> None:
        self.connections = [item for reader in readers for item in reader.connections]
        self._readers, self._is_ros_1 = readers, is_ros_1
        self._decoders: dict[str, Any] = {}

    def messages(self, topics: Sequence[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, the recorder's time and the message, in the order of recording."""
        streams = [
            reader.messages(wanted)
            for reader in self._readers
            if (wanted := [item for item in reader.connections if item.topic in topics])
        ]
        for connection, recorded, data in heapq.merge(*streams, key=lambda row: row[1]):
            kind = connection.msgtype
            if kind not in self._decoders:
                self._decoders[kind] = self._decoder(connection)
            yield connection.topic, recorded, self._decoders[kind](data, kind)

    def _decoder(self, connection: Any) -> Any:
        from rosbags.interfaces import MessageDefinitionFormat
        from rosbags.typesys import Stores, get_types_from_msg, get_typestore

        if connection.msgdef.format == MessageDefinitionFormat.MSG and connection.msgdef.data:
            store = get_typestore(Stores.EMPTY)
            store.register(get_types_from_msg(connection.msgdef.data, connection.msgtype))
        else:  # Humble records no definitions, and the types that we read have not changed since
            store = get_typestore(Stores.ROS2_HUMBLE)
        return store.deserialize_ros1 if self._is_ros_1 else store.deserialize_cdr


@contextlib.contextmanager
def reading_bag(path: Path) -> Iterator[tuple[BagReader, list[str]]]:
    """Also yields what is amiss with the bag. Any failure while it is open is one InputError."""
    require_rosbags(path)
    from rosbags import rosbag1, rosbag2

    parts, notes = _parts(path)
    is_ros_1 = not (parts[0].is_dir() or parts[0].suffix in _STORAGE)
    try:
        with contextlib.ExitStack() as stack:
            readers = [
                stack.enter_context(
                    rosbag1.Reader(part) if is_ros_1 else rosbag2.Reader(SqlitePath(part))
                )
                for part in parts
            ]
            yield BagReader(readers, is_ros_1), notes
    except InputError:
        raise
    except Exception as error:  # each storage format fails in its own way on a damaged file
        raise InputError(f"{path}: {_explained(error)}") from None


def _explained(error: Exception) -> str:
    if isinstance(error, KeyError) and error.args == ("unknown",):
        cause = "a topic was recorded without its type's definition, as an action's may be"
    elif "Serialization format" in str(error):
        cause = "a topic is not serialised as CDR"
    else:
        cause = textwrap.shorten(str(error), _LONGEST_CAUSE) or type(error).__name__
        return (
            f"not a readable bag ({cause}); if the recording was cut off, mend a copy with "
            "'ros2 bag reindex', 'mcap recover' or 'rosbag reindex'"
        )
    return (
        f"{cause}, and rosbags can't open such a bag; filter that topic out of a copy, or record "
        "only the wheels and the sensors"
    )


def _parts(path: Path) -> tuple[list[Path], list[str]]:
    if not path.exists():
        raise InputError(f"{path}: No such file or directory")
    folder = path if path.is_dir() else path.parent
    parts = sorted(file for file in folder.iterdir() if file.suffix in _STORAGE and file.is_file())
    recordings = [_recording_of(file) for file in parts]
    if path.is_file() and path.name != "metadata.yaml":
        count = recordings.count(_recording_of(path)) if path.suffix in _STORAGE else 1
        note = f"{path}: is one of {count} files of a split bag; name its folder to read them all"
        return [path], [note] if count > 1 else []
    if os.path.exists(folder / "metadata.yaml") and (folder / "metadata.yaml").stat().st_size:
        listed = set(_LISTED_FILE.findall(read_text(folder / "metadata.yaml", MAX_BYTES)))
        # Files that were renamed along with their folder hold all that the metadata says.
        is_renamed = len(parts) == len(listed) and listed != {part.name for part in parts}
        return (parts if is_renamed else [folder]), []
    if len(set(recordings)) != 1:
        raise InputError(
            f"{path}: is not one bag's folder: it has no metadata.yaml, and {len(parts)} .db3 or "
            f".mcap files"
        )
    return parts, [f"{path}: has no metadata.yaml, so its recording may have been cut off"]


def _recording_of(file: Path) -> str:
    """The files of a split bag are numbered."""
    return re.sub(r"_\d+$", "", file.stem)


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
