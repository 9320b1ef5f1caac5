"""Checked access to the mappings of a scenario file. An error names the file and the line."""

import contextlib
import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Waypoint
from robo_sim.core.parameter_rules import Rule, abbreviate
from robo_sim.core.parameters import MAX_COORDINATE

_MAX_LISTED = 12


class YamlEntry:
    """A mapping in a scenario, with case-insensitive keys. One from Python has no `file`."""

    def __init__(self, tree: Any, what: str, file: str = "", line: int = 0) -> None:
        self.what, self.file, self._line = what, file, line or _first_line(tree)
        self.values: dict[str, Any] = {}
        self._lines: dict[str, int] = {}
        if tree != "" and not isinstance(tree, Mapping):
            raise self.error(f"{what} is {abbreviate(tree, str)}, but must hold 'key: value'")
        for key, value in (tree or {}).items():
            is_repeated = key.lower() in self.values
            self.values[key.lower()], self._lines[key.lower()] = (
                value if file else _to_lists(value),
                _first_line(key),
            )
            if is_repeated:
                raise self.error(f"{key} is given twice", key.lower())

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def location(self, key: str = "") -> str:
        """Return the file and the line of this key, or of the entry."""
        line = self._lines.get(key, self._line)
        return f"{self.file}, line {line}" if line else self.file

    def error(self, cause: str, key: str = "") -> InputError:
        """Make an InputError that starts with this key's file and line."""
        return InputError(f"{self.location(key)}: {cause}" if self.file else cause)

    @contextlib.contextmanager
    def locating_errors(self, key: str = "") -> Iterator[None]:
        """Prefix any InputError in the block with this key's file and line."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error), key) from None

    def check_keys(self, *keys: str) -> None:
        """Refuse every key but these."""
        for key in self.values:
            if key not in keys:
                raise self.error(
                    f"{self.what} has no key {abbreviate(key, str)}; {suggest_name(key, keys)}", key
                )

    def one_of(self, *keys: str) -> str:
        """Return which of these keys it has, and refuse none or several."""
        found = [key for key in keys if key in self]
        if len(found) != 1:
            has = f"has {' and '.join(found)}, but " if found else ""
            raise self.error(f"{self.what} {has}needs exactly one of {', '.join(keys)}")
        return found[0]

    def require_with(self, key: str, *partners: str) -> None:
        """Refuse `key` unless one of `partners` is there too."""
        if key in self and not any(partner in self for partner in partners):
            raise self.error(f"in {self.what}, {key} needs {' or '.join(partners)}", key)

    def get(self, key: str, rule: Rule, default: Any = None) -> Any:
        """Return the key's value, checked by the rule, or else the default."""
        with self.locating_errors(key):
            return rule.check(key, self.values[key]) if key in self else default

    def point(self, key: str, *, with_yaw: bool = False) -> Waypoint | None:
        """Read [x, y] or, `with_yaw`, also [x, y, yaw]; None without the key."""
        if key not in self:
            return None
        for count in (2, 3) if with_yaw else (2,):
            rule = Rule((0.0,) * count, (), "", "", -MAX_COORDINATE, MAX_COORDINATE)
            with contextlib.suppress(InputError):
                return Waypoint(*self.get(key, rule))
        wanted = "[x, y] or [x, y, yaw]" if with_yaw else "[x, y]"
        raise self.error(f"{key} is {abbreviate(self.values[key], str)}, but must be {wanted}", key)

    def name(self, key: str, known: Collection[str], kind: str) -> str:
        """Read a name that must be one of `known`, which are each a `kind`."""
        name: str = self.get(key, Rule("", (), ""))
        if name not in known:
            raise self.error(
                f"there is no {kind} {abbreviate(name, str)}; {suggest_name(name, known)}", key
            )
        return name

    def child(self, key: str) -> "YamlEntry":
        """Return the mapping that is this key's value."""
        return YamlEntry(self.values[key], key, self.file, self._lines[key])

    def children(self, key: str, limit: int) -> dict[str, "YamlEntry"]:
        """Return the mappings under `key`, by their names."""
        tree = self.values.get(key) or {}
        if not isinstance(tree, Mapping):
            raise self.error(f"{key} must hold lines of 'name: {{key: value, ...}}'", key)
        self._check_count(key, len(tree), limit)
        return {
            str(name): YamlEntry(item, abbreviate(name, str), self.file, _first_line(name))
            for name, item in tree.items()
        }

    def child_list(self, key: str, what: str, limit: int) -> list["YamlEntry"]:
        """Return the mappings in the list under `key`. One alone needs no list."""
        tree = self.values.get(key) or []
        items = tree if isinstance(tree, list) else [tree]
        self._check_count(key, len(items), limit)
        return [YamlEntry(item, what, self.file) for item in items if item]

    def _check_count(self, key: str, count: int, limit: int) -> None:
        if count > limit:
            raise self.error(f"{key} has {count:,} entries, past the limit of {limit:,}", key)


def _first_line(tree: Any) -> int:
    """Return the line on which a part of a YAML file begins; 0 if it isn't known."""
    while isinstance(tree, dict | list) and tree:
        tree = next(iter(tree))
    return int(getattr(tree, "line", 0))


def suggest_name(name: str, known: Collection[str]) -> str:
    """Suggest the known name that is most like this one, or else list some."""
    by_lower_case = {item.lower(): item for item in known}
    if guesses := difflib.get_close_matches(name.lower()[:100], by_lower_case, n=1):
        return f"did you mean {by_lower_case[guesses[0]]}?"
    more = ", ..." if len(known) > _MAX_LISTED else ""
    return f"there are {', '.join(list(known)[:_MAX_LISTED]) or 'none'}{more}"


def _to_lists(value: Any) -> Any:
    """Convert a program's arrays and waypoints to the lists that a file would have."""
    if isinstance(value, Waypoint) and value.yaw is None:
        return [value.x, value.y]
    if isinstance(value, list | tuple):
        return list(map(_to_lists, value))
    return value.tolist() if isinstance(value, np.ndarray) else value
