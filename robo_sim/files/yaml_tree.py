"""Reads and writes YAML as a tree of lists, dicts and strings that carry their line numbers.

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
MAX_ALIASED_VALUES = 1_000_000  # values that aliases may stand for, in all
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")  # half of an emoji, as JSON writes it
_INVALID_SPACES = {"\t": "a tab", "\N{NO-BREAK SPACE}": "a no-break space"}
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Scalar(str):
    """A YAML scalar's text, with its line number and whether it was quoted."""

    line = 0
    is_quoted = False


def read_yaml(path: Path, max_entries: int) -> Any:
    """Read a file's only YAML document. A list may hold `max_entries` entries of three values."""
    return parse_yaml(read_text(path, MAX_BYTES), path, max_entries)


def parse_yaml(text: str, path: Path, max_entries: int, *, may_repeat: bool = False) -> Any:
    """Parse YAML text as `read_yaml` does. `path` is for error messages.

    With `may_repeat`, repeated keys and further documents are merged instead of refused.
    """
    text = _SURROGATE.sub("?", text)
    events = yaml.parse(text, Loader=_LOADER)
    builder = _TreeBuilder(path, events, max_entries, may_repeat)
    try:
        documents = [
            builder.build(next(events), 0)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        hint = _whitespace_hint(text, mark.line + 1) if mark else ""
        raise InputError(f"{place}: not valid YAML: {cause}{hint}") from None
    documents = [document for document in documents if document != ""]
    if len(documents) > 1 and not may_repeat:
        raise InputError(f"{path}: holds {len(documents)} YAML documents, but may hold only one")
    return functools.reduce(deep_merge, documents, {})


def _whitespace_hint(text: str, line: int) -> str:
    """Return a hint if `line`, or the one before it, has a tab or a no-break space."""
    lines = text.split("\n", line)
    for number in range(min(line, len(lines)), max(line - 2, 0), -1):
        for character, name in _INVALID_SPACES.items():
            if character in lines[number - 1]:
                return f"; line {number} has {name}, so type plain spaces there"
    return ""


def deep_merge(earlier: Any, later: Any) -> Any:
    """Merge two YAML trees: mappings key by key, and otherwise the later value wins."""
    if not isinstance(earlier, dict):
        return later
    if not isinstance(later, dict):
        return earlier if later == "" else later  # a heading with nothing under it
    return earlier | {key: deep_merge(earlier.get(key), value) for key, value in later.items()}


def write_yaml(path: Path, tree: Any) -> None:
    """Write a tree from `read_yaml`, so that each scalar keeps the type that it had in its file."""
    path.write_text(yaml.dump(tree, Dumper=_Dumper, sort_keys=False))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True  # ROS's parameter parser rejects them

    def represent_text(self, text: Scalar) -> yaml.ScalarNode:
        """Represent quoted text as a string, and other text as the type that it resolves to."""
        if text.is_quoted:
            return self.represent_scalar(self.DEFAULT_SCALAR_TAG, str(text), '"')
        tag = self.resolve(yaml.ScalarNode, text, (True, False))
        return self.represent_scalar(tag, str(text))


_Dumper.add_representer(Scalar, _Dumper.represent_text)


class _TreeBuilder:
    """Builds a tree from parser events, within limits on size, depth and alias expansion."""

    def __init__(
        self, path: Path, events: Iterator[Any], max_entries: int, may_repeat: bool
    ) -> None:
        self._path, self._events, self._max_entries = path, events, max_entries
        self._may_repeat = may_repeat
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size and height
        self._value_count = self._aliased_values = self._deepest = 0

    def build(self, event: Any, depth: int) -> Any:
        """Build the value that a parser event starts, resolving aliases and recording anchors."""
        value: Any
        count_before, deepest_before = self._value_count, self._deepest
        self._value_count, self._deepest = count_before + 1, depth
        if isinstance(event, yaml.ScalarEvent):
            value = Scalar(event.value)
            value.line = event.start_mark.line + 1 if event.start_mark else 0
            if event.style:
                value.is_quoted = True
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error_at(event, f"*{event.anchor} is not defined above")
            value, size, height = self._anchors[event.anchor]
            self._value_count, self._deepest = count_before + size, depth + height
            self._aliased_values += size
            if self._aliased_values > MAX_ALIASED_VALUES or self._deepest > MAX_DEPTH + 1:
                limit = f"the limit of {MAX_ALIASED_VALUES:,} values, nested {MAX_DEPTH} deep"
                raise self._error_at(event, f"its aliases stand for more than {limit}")
        elif depth > MAX_DEPTH:
            raise self._error_at(event, f"nested more than {MAX_DEPTH} deep")
        else:
            value = self._build_collection(event, depth)
        if event.anchor:
            size, height = self._value_count - count_before, self._deepest - depth
            self._anchors[event.anchor] = value, size, height
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _build_collection(self, start: Any, depth: int) -> Any:
        """Build the list or dict that `start` opens, applying merge keys (<<)."""
        items: list[Any] = []
        weight = 0
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(self.build(event, depth + 1))
            is_key = isinstance(start, yaml.MappingStartEvent) and len(items) % 2
            if is_key and not isinstance(items[-1], Scalar):
                raise self._error_at(event, "a key must be plain text")
            weight += 0 if is_key else 1 if isinstance(items[-1], Scalar) else 3
            if weight > 3 * self._max_entries:
                raise self._error_at(event, f"more than the limit of {self._max_entries:,} entries")
        if isinstance(start, yaml.SequenceStartEvent):
            return items
        mapping: dict[Any, Any] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if key in mapping and not self._may_repeat:
                raise InputError(f"{self._path}, line {key.line}: {key} is given twice")
            mapping[key] = deep_merge(mapping.get(key), value)
        bases = mapping.pop("<<", [])
        for source in bases if isinstance(bases, list) else [bases]:  # the earlier ones win
            if not isinstance(source, dict):
                raise self._error_at(start, "<< must be given a mapping, or a list of mappings")
            mapping = {**source, **mapping}
        return mapping

    def _error_at(self, event: Any, cause: str) -> InputError:
        return InputError(f"{self._path}, line {event.start_mark.line + 1}: {cause}")
