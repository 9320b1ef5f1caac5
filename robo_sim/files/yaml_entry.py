"""Checked access to the mappings of a scenario file. An error names the file and the line."""

import contextlib
import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Waypoint
from robo_sim.core.parameter_rules import Rule, shown
from robo_sim.core.parameters import MAX_COORDINATE

_MOST_NAMED = 12


class Entry:
    """One mapping, whose keys may be in any letter case. From Python it has no `file`."""

    def __init__(self, tree: Any, what: str, file: str = "", line: int = 0) -> None:
        self.what, self.file, self._line = what, file, line or line_of(tree)
        self.values: dict[str, Any] = {}
        self._lines: dict[str, int] = {}
        if tree != "" and not isinstance(tree, Mapping):
            raise self.error(f"{what} is {shown(tree, str)}, but must hold 'key: value'")
        for key, value in (tree or {}).items():
            is_repeated = key.lower() in self.values
            self.values[key.lower()], self._lines[key.lower()] = (
                value if file else _plain(value),
                line_of(key),
            )
            if is_repeated:
                raise self.error(f"{key} is given twice", key.lower())

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def place(self, key: str = "") -> str:
        """The file and the line of this key, or of the entry."""
        line = self._lines.get(key, self._line)
        return f"{self.file}, line {line}" if line else self.file

    def error(self, cause: str, key: str = "") -> InputError:
        """To be raised."""
        return InputError(f"{self.place(key)}: {cause}" if self.file else cause)

    @contextlib.contextmanager
    def blaming(self, key: str = "") -> Iterator[None]:
        """Adds the place to an InputError."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error), key) from None

    def allow(self, *keys: str) -> None:
        """Refuse any other."""
        for key in self.values:
            if key not in keys:
                raise self.error(
                    f"{self.what} has no key {shown(key, str)}; {hint(key, keys)}", key
                )

    def one_of(self, *keys: str) -> str:
        """The one of these that it has."""
        found = [key for key in keys if key in self]
        if len(found) != 1:
            has = f"has {' and '.join(found)}, but " if found else ""
            raise self.error(f"{self.what} {has}needs exactly one of {', '.join(keys)}")
        return found[0]

    def only_with(self, key: str, *partners: str) -> None:
        """Refuse `key` where it would do nothing."""
        if key in self and not any(partner in self for partner in partners):
            raise self.error(f"in {self.what}, {key} needs {' or '.join(partners)}", key)

    def get(self, key: str, rule: Rule, default: Any = None) -> Any:
        """The checked value."""
        with self.blaming(key):
            return rule.check(key, self.values[key]) if key in self else default

    def point(self, key: str, *, with_yaw: bool = False) -> Waypoint | None:
        """[x, y], or if allowed [x, y, yaw]."""
        if key not in self:
            return None
        for count in (2, 3) if with_yaw else (2,):
            rule = Rule((0.0,) * count, (), "", "", -MAX_COORDINATE, MAX_COORDINATE)
            with contextlib.suppress(InputError):
                return Waypoint(*self.get(key, rule))
        wanted = "[x, y] or [x, y, yaw]" if with_yaw else "[x, y]"
        raise self.error(f"{key} is {shown(self.values[key], str)}, but must be {wanted}", key)

    def name(self, key: str, known: Collection[str], kind: str) -> str:
        """One of the `known` names."""
        name: str = self.get(key, Rule("", (), ""))
        if name not in known:
            raise self.error(f"there is no {kind} {shown(name, str)}; {hint(name, known)}", key)
        return name

    def under(self, key: str) -> "Entry":
        """The mapping that is this key's value."""
        return Entry(self.values[key], key, self.file, self._lines[key])

    def named(self, key: str, most: int) -> dict[str, "Entry"]:
        """The mappings under `key`, each by its name."""
        tree = self.values.get(key) or {}
        if not isinstance(tree, Mapping):
            raise self.error(f"{key} must hold lines of 'name: {{key: value, ...}}'", key)
        self._limit(key, len(tree), most)
        return {
            str(name): Entry(item, shown(name, str), self.file, line_of(name))
            for name, item in tree.items()
        }

    def listed(self, key: str, what: str, most: int) -> list["Entry"]:
        """The mappings in the list under `key`. One alone needs no list."""
        tree = self.values.get(key) or []
        items = tree if isinstance(tree, list) else [tree]
        self._limit(key, len(items), most)
        return [Entry(item, what, self.file) for item in items if item]

    def _limit(self, key: str, count: int, most: int) -> None:
        if count > most:
            raise self.error(f"{key} has {count:,} entries, past the limit of {most:,}", key)


def line_of(tree: Any) -> int:
    """Where a part of a YAML file begins; 0 if it isn't known."""
    while isinstance(tree, dict | list) and tree:
        tree = next(iter(tree))
    return int(getattr(tree, "line", 0))


def hint(name: str, known: Collection[str]) -> str:
    """The likeliest right name, or else some of them."""
    by_lower_case = {item.lower(): item for item in known}
    if guesses := difflib.get_close_matches(name.lower()[:100], by_lower_case, n=1):
        return f"did you mean {by_lower_case[guesses[0]]}?"
    more = ", ..." if len(known) > _MOST_NAMED else ""
    return f"there are {', '.join(list(known)[:_MOST_NAMED]) or 'none'}{more}"


def _plain(value: Any) -> Any:
    """A program's arrays and waypoints, as the lists that a file would have."""
    if isinstance(value, Waypoint) and value.yaw is None:
        return [value.x, value.y]
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value
