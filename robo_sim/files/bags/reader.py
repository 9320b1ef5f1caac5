"""Opens ROS 1 and ROS 2 bags, also split or truncated ones, with the optional rosbags library."""

import contextlib
import heapq
import itertools
import os
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from robo_sim.core.errors import InputError
from robo_sim.files.access import pip_command, read_text
from robo_sim.files.tables import MAX_ROWS
from robo_sim.files.yaml_tree import MAX_BYTES

TF_TYPES = ("TFMessage", "tfMessage")
# The integer types that may hold an encoder count, with the modulus at which each wraps.
COUNTER_TYPES = {f"{sign}Int{bits}": 2**bits for sign in ("", "U") for bits in (8, 16, 32, 64)}
HEAD_MESSAGES = 200  # enough to include each publisher on a topic, even a slow beside a fast one
_MAX_MESSAGES = 3 * MAX_ROWS
_STORAGE_SUFFIXES = (".db3", ".mcap")
_LISTED_FILE = re.compile(r"""(?m)^\s*- ['"]?(?:.*/)?([^/:\n]+\.(?:db3|mcap))['"]?\s*$""")


class AmbiguousSourceError(InputError):
    """Several topics or joints fit, and the user must choose."""


class Bag:
    """An open bag. `types` maps each topic with messages to its type, such as "Imu".

    Only the definitions of the topics that are read are parsed, so others can't cause errors.
    """

    def __init__(self, name: str, readers: list[Any], is_ros_1: bool, warnings: list[str]) -> None:
        self.name, self.warnings = name, warnings
        self.message_faults: dict[str, str] = {}  # the first warning of each kind
        self.types: dict[str, str] = {}
        self._readers, self._is_ros_1 = readers, is_ros_1
        self._counts = Counter[str]()
        self._decoders: dict[str, Any] = {}
        for reader in readers:
            for connection in reader.connections:
                if connection.msgcount:
                    self.types[connection.topic] = connection.msgtype.rpartition("/")[2]
                    self._counts[connection.topic] += connection.msgcount

    def warn(self, text: str) -> None:
        self.warnings.append(f"{self.name}: {text}")

    def warn_once(self, text: str) -> None:
        """Add a warning about a message, unless an earlier one began with the same words."""
        self.message_faults.setdefault(text[:30], f"{self.name}: {text}")

    def all_warnings(self) -> list[str]:
        return [*dict.fromkeys(self.warnings), *self.message_faults.values()]

    def topics_of_type(self, *types: str) -> list[str]:
        return [topic for topic, msgtype in self.types.items() if msgtype in types]

    def topics_named(self, name: str, *types: str) -> list[str]:
        """Return the topics with this base name and one of these types, in any namespace."""
        return [topic for topic in self.topics_of_type(*types) if topic.rpartition("/")[2] == name]

    def find_topic(
        self,
        types: Sequence[str],
        requested: str,
        default_names: Sequence[str],
        option: str,
        *,
        any_name: bool = False,
    ) -> str:
        """Return the requested topic, else the one with the first default name, else "".

        With `any_name`, the last resort is any topic of these types. Errors name `option`.
        """
        topics = self.topics_of_type(*types)
        exact = [t for t in topics if requested and t.strip("/") == requested.strip("/")]
        for name in (requested,) if requested else default_names:
            if matches := exact or [topic for topic in topics if f"/{topic}".endswith(f"/{name}")]:
                return self.single_topic(matches, option)
        if requested:
            raise InputError(
                f"{self.name}: {option} is {requested}, but those that fit are {topics or 'none'}"
            )
        return self.single_topic(topics, option) if any_name else ""

    def single_topic(self, topics: Iterable[str], option: str) -> str:
        """Return the only distinct topic, or "" if none. Several are an AmbiguousSourceError."""
        topics = dict.fromkeys(topics)
        if len(topics) > 1:
            raise AmbiguousSourceError(
                f"{self.name}: has several topics: {', '.join(topics)}; choose one with {option}"
            )
        return next(iter(topics), "")

    def messages(self, topics: Sequence[str]) -> Iterator[tuple[str, int, Any]]:
        """Yield topic, receive time in ns and message. Warns if the bag turns out truncated."""
        expected, count = sum(self._counts[topic] for topic in set(topics)), 0
        if expected > _MAX_MESSAGES:
            raise InputError(f"{self.name}: more than the limit of {_MAX_MESSAGES:,} messages")
        for row in self._decode(topics):
            count += 1
            yield row
        if count < expected:
            self.warn(f"is cut off: it has {count:,} of the {expected:,} messages that it lists")

    def stamped_messages(
        self, wheel_topics: Sequence[str], *other_topics: str
    ) -> Iterator[tuple[str, int, Any]]:
        """Yield topic, header stamp in ns and message. The receive time replaces a missing stamp.

        If the wheels have no stamps, all topics use receive times, so that they share one clock.
        """
        topics = (*wheel_topics, *other_topics)
        unstamped = {topic for topic in topics if topic in self.types and self._is_unstamped(topic)}
        use_stamps = not any(t in unstamped or self.types[t] in COUNTER_TYPES for t in wheel_topics)
        for topic, received, message in self.messages(topics):
            is_stamped = use_stamps and hasattr(message, "header") and topic not in unstamped
            yield topic, stamp_ns(message.header) if is_stamped else received, message
        for topic in sorted(unstamped):
            self.warn(f"the messages on {topic} have no stamps; using the recorder's times")

    def head(self, topics: Sequence[str], limit: int = HEAD_MESSAGES) -> Iterator[Any]:
        """Yield the first messages of each topic in turn."""
        for topic in topics:
            # Asking for one more than the topic has would search the bag to its end.
            count = min(self._counts[topic], limit)
            for *_, message in itertools.islice(self._decode([topic]), count):
                yield message

    def _is_unstamped(self, topic: str) -> bool:
        """Whether the topic's stamps stay at zero. Simulated time only starts there."""
        return all(hasattr(m, "header") and not stamp_ns(m.header) for m in self.head([topic]))

    def _decode(self, topics: Sequence[str]) -> Iterator[tuple[str, int, Any]]:
        """Yield topic, receive time and deserialized message, merging the bag's files by time."""
        streams = [
            reader.messages(connections)
            for reader in self._readers
            if (connections := [item for item in reader.connections if item.topic in topics])
        ]
        for connection, received, data in heapq.merge(*streams, key=lambda row: row[1]):
            msgtype = connection.msgtype
            if msgtype not in self._decoders:
                self._decoders[msgtype] = self._make_decoder(connection)
            yield connection.topic, received, self._decoders[msgtype](data, msgtype)

    def _make_decoder(self, connection: Any) -> Any:
        from rosbags.interfaces import MessageDefinitionFormat
        from rosbags.typesys import Stores, get_types_from_msg, get_typestore

        if connection.msgdef.format == MessageDefinitionFormat.MSG and connection.msgdef.data:
            store = get_typestore(Stores.EMPTY)
            store.register(get_types_from_msg(connection.msgdef.data, connection.msgtype))
        else:  # Humble records no definitions, and the types that we read have not changed since
            store = get_typestore(Stores.ROS2_HUMBLE)
        return store.deserialize_ros1 if self._is_ros_1 else store.deserialize_cdr


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a bag's folder or file. Any failure while it is open becomes an InputError."""
    require_rosbags(path)
    from rosbags import rosbag1, rosbag2

    parts, warnings = _find_storage(path)
    is_ros_1 = not (parts[0].is_dir() or parts[0].suffix in _STORAGE_SUFFIXES)
    try:
        with contextlib.ExitStack() as stack:
            readers = (
                rosbag1.Reader(part) if is_ros_1 else rosbag2.Reader(SqlitePath(part))
                for part in parts
            )
            yield Bag(str(path), list(map(stack.enter_context, readers)), is_ros_1, warnings)
    except InputError:
        raise
    except Exception as error:  # each storage format fails in its own way on a damaged file
        raise InputError(f"{path}: {_explain_failure(error)}") from None


def is_bag(path: Path) -> bool:
    """Whether a path looks like a bag: any folder, metadata.yaml, or a bag's file suffix."""
    suffixes = (*_STORAGE_SUFFIXES, ".bag", ".active")
    return os.path.isdir(path) or path.suffix in suffixes or path.name == "metadata.yaml"


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


def require_rosbags(path: Path) -> None:
    try:
        version = metadata.version("rosbags")
    except metadata.PackageNotFoundError:
        version = "none"
    if tuple(map(int, re.findall(r"\d+", version))) < (0, 11):
        raise InputError(
            f"{path}: bags need rosbags 0.11 or later, but the Python that runs robo_sim has "
            f"{version}; install it with: {pip_command('rosbags>=0.11')}"
        )


class SqlitePath(type(Path())):  # type: ignore[misc]
    """A path that percent-encodes itself, as rosbags puts #, ? and % in an SQLite URI unescaped."""

    def __format__(self, _spec: str) -> str:
        return quote(os.fsencode(self))


def _explain_failure(error: Exception) -> str:
    """Word an exception from rosbags as a cause and a remedy for the user."""
    if isinstance(error, KeyError) and error.args == ("unknown",):
        cause = "a topic was recorded without its type's definition, as an action's may be"
    elif "Serialization format" in str(error):
        cause = "a topic is not serialised as CDR"
    else:
        # Some errors quote a whole message definition.
        cause = textwrap.shorten(str(error), 200) or type(error).__name__
        return (
            f"not a readable bag ({cause}); if the recording was cut off, repair a copy with "
            "'ros2 bag reindex', 'mcap recover' or 'rosbag reindex'"
        )
    return (
        f"{cause}, and rosbags can't open such a bag; filter that topic out of a copy, or record "
        "only the wheels and the sensors"
    )


def _find_storage(path: Path) -> tuple[list[Path], list[str]]:
    """Return the folder or the files that rosbags should open for `path`, and any warnings."""
    if not path.exists():
        raise InputError(f"{path}: No such file or directory")
    folder = path if path.is_dir() else path.parent
    files = sorted(f for f in folder.iterdir() if f.suffix in _STORAGE_SUFFIXES and f.is_file())
    # The files of a split bag differ only in a trailing number.
    bag_names = {file.name: re.sub(r"_\d+$", "", file.stem) for file in files}
    if path.is_file() and path.name != "metadata.yaml":
        count = sum(name == bag_names.get(path.name) for name in bag_names.values())
        text = f"{path}: is one of {count} files of a split bag; name its folder to read them all"
        return [path], [text] if count > 1 else []
    if os.path.exists(listing := folder / "metadata.yaml") and listing.stat().st_size:
        listed = set(_LISTED_FILE.findall(read_text(listing, MAX_BYTES)))
        # Files that were renamed along with their folder are readable without the metadata.
        is_renamed = len(files) == len(listed) and listed != bag_names.keys()
        return (files if is_renamed else [folder]), []
    if len(set(bag_names.values())) != 1:
        raise InputError(
            f"{path}: is not one bag's folder: it has no metadata.yaml, and {len(files)} .db3 or "
            f".mcap files"
        )
    return files, [f"{path}: has no metadata.yaml, so its recording may have been cut off"]
