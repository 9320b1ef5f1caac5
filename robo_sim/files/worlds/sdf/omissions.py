"""What a world holds that isn't simulated, gathered into one warning for each cause."""

import contextlib
import enum
from collections.abc import Iterator
from typing import NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.files.robots.robot_values import one_line
from robo_sim.files.worlds.sdf.errors import LimitError

_MOST_NAMES = 60  # in one warning; a furnished building lacks about so many without its models
_LONGEST_NAME = 150  # characters; the end of a path says the most


class Lack(enum.Enum):
    """The kinds that simulation_interfaces tells apart, by its names for them."""

    MISSING_ASSETS = enum.auto()
    UNSUPPORTED_ASSETS = enum.auto()
    UNSUPPORTED_ELEMENTS = enum.auto()


class Cause(NamedTuple):
    """A sentence with {} where its names go. Without a `lack` it is a mere remark."""

    sentence: str
    lack: Lack | None = None


class Omissions:
    """Those of one reading of one file. `errors` are what made models unreadable."""

    def __init__(self) -> None:
        self._names: dict[Cause, dict[str, None]] = {}
        self.errors: list[InputError] = []

    @contextlib.contextmanager
    def skipping_unreadable(self, model: str) -> Iterator[None]:
        """An error in one model leaves out that model, and not the world."""
        try:
            yield
        except LimitError:
            raise
        except InputError as error:
            self.errors.append(error)
            cause = str(error).replace("{}", "{ }")
            self.add(Cause(f"left out, as unreadable: {{}} ({cause})", Lack.MISSING_ASSETS), model)

    def add(self, cause: Cause, name: str) -> None:
        """Each name counts once."""
        short = name if len(name) <= _LONGEST_NAME else "..." + name[-_LONGEST_NAME:]
        self._names.setdefault(cause, {})[short] = None

    def warnings(self, source: str) -> tuple[str, ...]:
        """One line each, whatever the names hold."""
        return tuple(
            one_line(f"{source}: {cause.sentence.replace('{}', _listed(list(names)))}")
            for cause, names in self._names.items()
        )

    def lacks(self, source: str) -> dict[Lack, str]:
        """A warning for each kind that there is."""
        warnings = zip(self._names, self.warnings(source), strict=True)
        return {cause.lack: warning for cause, warning in warnings if cause.lack}


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
