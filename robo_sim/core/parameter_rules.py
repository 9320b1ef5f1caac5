"""What a parameter may hold, and how a value as people type it becomes that."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

from robo_sim.core.errors import InputError

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SHOWN_CHARACTERS = 60
_NOT_SEQUENCES = (str, bytes, bytearray, Mapping, Set)


@dataclasses.dataclass(frozen=True)
class Rule:
    """One row of the parameter table. The default's type is the parameter's type."""

    default: Any
    nodes: tuple[str, ...]
    description: str
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()
    spellings: Mapping[str, str] | None = None  # other ways to write a choice
    live: bool = False
    names: bool = False  # a list of text, not of numbers
    signed: bool = False  # the range is that of the size

    @property
    def allowed(self) -> str:
        """The allowed values, in words."""
        if isinstance(self.default, bool):
            return "true or false"
        if isinstance(self.default, str):
            return "one of " + ", ".join(self.choices) if self.choices else "text"
        if self.names:
            return "a list of names"
        span = f"from {self.low:g} to {self.high:g} {self.unit}".rstrip()
        if self.signed:
            span += ", or its negative"
        if isinstance(self.default, tuple):
            return f"a list of {len(self.default) or 'pairs of'} numbers {span}"
        return f"a {'whole ' if isinstance(self.default, int) else ''}number {span}"

    def check(self, name: str, value: object) -> Any:
        """Return `value` in the parameter's type, or raise InputError."""
        try:
            return self._convert(value)
        except (TypeError, ValueError, KeyError, OverflowError):
            text = abbreviate(value, str) or "empty"
            raise InputError(f"{name} is {text}, but must be {self.allowed}") from None

    def _convert(self, value: Any) -> Any:
        """Convert to the default's type, or raise whatever error that gives."""
        if isinstance(self.default, bool):
            return _BOOLEANS[str(value).strip().lower()]
        if isinstance(self.default, str):
            return self._convert_text(value)
        if self.names:
            items = value.strip("[]() ").split(",") if isinstance(value, str) else value
            return tuple(filter(None, (self._convert_text(item).strip("'\" ") for item in items)))
        if isinstance(self.default, tuple):
            return self._convert_numbers(value)
        number = self._convert_number(value)
        if isinstance(self.default, float):
            return number
        if not number.is_integer():
            raise ValueError
        return int(number)

    def _convert_text(self, value: Any) -> str:
        """Convert a scalar to text, or to the choice that it spells. Raise if it is neither."""
        if isinstance(value, bool | list | tuple | dict) or value is None:
            raise TypeError
        if self.choices:
            text = str(value).lower()
            return self.choices[self.choices.index((self.spellings or {}).get(text, text))]
        return str(value)

    def _convert_number(self, value: Any) -> float:
        """Convert to a float. Raise ValueError for a boolean or a value out of range."""
        size = abs(float(value)) if self.signed else float(value)
        if isinstance(value, bool) or not self.low <= size <= self.high:
            raise ValueError
        return float(value)

    def _convert_numbers(self, value: str | Iterable[Any]) -> tuple[float, ...]:
        """Parse text or a nested list into a flat tuple of numbers, checking range and count."""
        if isinstance(value, str):
            items = re.sub(r"[\[\]()]", " ", value).strip()  # Nav2 nests a footprint's corners
            value = items.split("," if "," in items else None)
        value = [
            part
            for item in require_sequence(value)
            for part in (item if isinstance(item, list | tuple) else [item])
        ]
        numbers = tuple(self._convert_number(item) for item in value)
        if len(numbers) != len(self.default) if self.default else len(numbers) % 2:
            raise ValueError
        return numbers


def require_sequence(values: Any) -> Any:
    """Return the values, but raise TypeError for text, a mapping or a set."""
    if type(values) not in (tuple, list) and isinstance(values, _NOT_SEQUENCES):
        raise TypeError
    return values


def abbreviate(value: object, as_text: Callable[[object], str] = repr) -> str:
    """Format a user's value for a message: short, and on one line."""
    try:
        text = " ".join(as_text(value).split())
    except ValueError:  # Python refuses to print thousands of digits
        return "a huge number"
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."


def parameter(default: Any, *row: Any, **options: Any) -> Any:
    """Make a dataclass field that carries its Rule."""
    return dataclasses.field(default=default, metadata={"rule": Rule(default, *row, **options)})
