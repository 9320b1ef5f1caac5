"""YAML as lists, dicts and text that knows its line.

Scalars stay text, because YAML 1.1 would read `off` as false, `1e-3` as text and `010` as eight.
"""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from robo_sim.core.errors import InputError
from robo_sim.files.access import MEGABYTE, read_text

MAX_BYTES = 50 * MEGABYTE
MAX_DEPTH = 20
MAX_REPEATED = 1_000_000  # values that aliases may stand for, in all
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")  # half of an emoji, as JSON writes it
_FALSE_SPACES = {"\t": "a tab", "\N{NO-BREAK SPACE}": "a no-break space"}
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Scalar(str):
    """A YAML scalar's text, and the line that it stands on."""

    line = 0
    is_quoted = False


def read_yaml(path: Path, max_entries: int) -> Any:
    """The one document in a file. A list may hold `max_entries` entries of up to three values."""
    return parse_yaml(read_text(path, MAX_BYTES), path, max_entries)


def parse_yaml(text: str, path: Path, max_entries: int, *, may_repeat: bool = False) -> Any:
    """The same for a file that has been read already.

    With `may_repeat`, repeated keys and further documents are `merged`, and not refused.
    """
    text = _SURROGATE.sub("?", text)
    events = yaml.parse(text, Loader=_LOADER)
    builder = _Builder(path, events, max_entries, may_repeat)
    try:
        documents = [
            builder.value(next(events), 0)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        hint = _false_space(text, mark.line + 1) if mark else ""
        raise InputError(f"{place}: not valid YAML: {cause}{hint}") from None
    documents = [document for document in documents if document != ""]
    if len(documents) > 1 and not may_repeat:
        raise InputError(f"{path}: holds {len(documents)} YAML documents, but may hold only one")
    return functools.reduce(merged, documents, {})


def _false_space(text: str, line: int) -> str:
    """Name a character that only looks like a space. The parser may stop one line after it."""
    lines = text.split("\n", line)
    for number in range(min(line, len(lines)), max(line - 2, 0), -1):
        for character, name in _FALSE_SPACES.items():
            if character in lines[number - 1]:
                return f"; line {number} has {name}, so type plain spaces there"
    return ""


def merged(earlier: Any, later: Any) -> Any:
    """Two mappings merge key by key. Of any other two values, the later one wins."""
    if not isinstance(earlier, dict):
        return later
    if not isinstance(later, dict):
        return earlier if later == "" else later  # a heading with nothing under it
    return earlier | {key: merged(earlier.get(key), value) for key, value in later.items()}


def write_yaml(path: Path, tree: Any) -> None:
    """Write what `read_yaml` gave, so that each scalar has the type that it had there."""
    path.write_text(yaml.dump(tree, Dumper=_Dumper, sort_keys=False))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True  # ROS reads none

    def represent_text(self, text: Scalar) -> yaml.ScalarNode:
        if text.is_quoted:
            return self.represent_scalar(self.DEFAULT_SCALAR_TAG, str(text), '"')
        tag = self.resolve(yaml.ScalarNode, text, (True, False))
        return self.represent_scalar(tag, str(text))


_Dumper.add_representer(Scalar, _Dumper.represent_text)


class _Builder:
    def __init__(
        self, path: Path, events: Iterator[Any], max_entries: int, may_repeat: bool
    ) -> None:
        self._path, self._events, self._max_entries = path, events, max_entries
        self._may_repeat = may_repeat
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # with its size and its depth
        self._values = self._repeated = self._deepest = 0

    def value(self, event: Any, depth: int) -> Any:
        value: Any
        values_before, deepest_before = self._values, self._deepest
        self._values, self._deepest = values_before + 1, depth
        if isinstance(event, yaml.ScalarEvent):
            value = Scalar(event.value)
            value.line = event.start_mark.line + 1 if event.start_mark else 0
            if event.style:
                value.is_quoted = True
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} is not defined above")
            value, size, height = self._anchors[event.anchor]
            self._values, self._deepest = values_before + size, depth + height
            self._repeated += size
            if self._repeated > MAX_REPEATED or self._deepest > MAX_DEPTH + 1:
                limits = f"{MAX_REPEATED:,} values, nested {MAX_DEPTH} deep"
                raise self._error(event, f"its aliases stand for more than the limit of {limits}")
        elif depth > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} deep")
        else:
            value = self._collection(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = (
                value,
                self._values - values_before,
                self._deepest - depth,
            )
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _collection(self, start: Any, depth: int) -> Any:
        items: list[Any] = []
        weight = 0
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(self.value(event, depth + 1))
            is_key = isinstance(start, yaml.MappingStartEvent) and len(items) % 2
            if is_key and not isinstance(items[-1], Scalar):
                raise self._error(event, "a key must be plain text")
            weight += 0 if is_key else 1 if isinstance(items[-1], Scalar) else 3
            if weight > 3 * self._max_entries:
                raise self._error(event, f"more than the limit of {self._max_entries:,} entries")
        if isinstance(start, yaml.SequenceStartEvent):
            return items
        mapping: dict[Any, Any] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if key in mapping and not self._may_repeat:
                raise InputError(f"{self._path}, line {key.line}: {key} is given twice")
            mapping[key] = merged(mapping.get(key), value)
        bases = mapping.pop("<<", [])
        for source in bases if isinstance(bases, list) else [bases]:  # the earlier ones win
            if not isinstance(source, dict):
                raise self._error(start, "<< must be given a mapping, or a list of mappings")
            mapping = {**source, **mapping}
        return mapping

    def _error(self, event: Any, cause: str) -> InputError:
        return InputError(f"{self._path}, line {event.start_mark.line + 1}: {cause}")
