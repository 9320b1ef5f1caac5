"""The ways in which a world or a model is refused, and the limits on its size."""

import contextlib
import enum
from collections.abc import Iterator
from typing import NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.files.access import MEGABYTE
from robo_sim.files.robots.robot_values import one_line

MAX_BYTES = 20 * MEGABYTE  # of XML, in a world and all that it includes
MAX_DEPTH = 20  # models inside models
MAX_PARTS = 50_000  # models, includes, links, joints, frames and collisions, counted at each use
MAX_ELEMENTS = 5_000_000  # of XML, counted at each use
MAX_URIS = 5000  # different ones, each of which is a search on the disk
MAX_TRIANGLES = 4_000_000  # counted at each use; a furnished office has under 3 million


class NotFoundError(InputError):
    """There is no such file or model."""


class NotSdfError(InputError):
    """The file holds something other than what was asked for."""


class ParseError(InputError):
    """The XML is broken, a value in it can't be used, or it is past a limit."""


class LimitError(InputError):
    """The world as a whole is too large, so leaving out one model is no remedy."""


def check_limit(count: float, limit: int, things: str) -> None:
    """Call it before the work that so many would cause."""
    if count > limit:
        raise LimitError(f"has more than the limit of {limit:,} {things}")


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
