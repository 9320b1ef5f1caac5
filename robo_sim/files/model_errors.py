"""The errors, warnings and size limits of loading worlds, models and meshes."""

import contextlib
import enum
from collections.abc import Iterator
from typing import NamedTuple

from robo_sim.core.errors import InputError
from robo_sim.files.access import MEGABYTE

MAX_BYTES = 20 * MEGABYTE  # of XML, in a world and all that it includes
MAX_DEPTH = 20  # models inside models
MAX_PARTS = 50_000  # models, includes, links, joints, frames and collisions, counted at each use
MAX_ELEMENTS = 5_000_000  # of XML, counted at each use
MAX_URIS = 5000  # distinct ones, each of which is a search on the disk
MAX_TRIANGLES = 4_000_000  # counted at each use; a furnished office has under 3 million
_MAX_NAMES = 60  # in one warning; a furnished building uses about so many models
_MAX_NAME_LENGTH = 150


class NotFoundError(InputError):
    """There is no such file or model."""


class NotSdfError(InputError):
    """The file holds something other than the world or model that was asked for."""


class ParseError(InputError):
    """The XML is malformed, a value in it is invalid, or it exceeds a limit."""


class LimitError(InputError):
    """The world as a whole is too large, so skipping one model would not help."""


def check_limit(count: float, limit: int, what: str) -> None:
    """Raise LimitError if the count exceeds the limit."""
    if count > limit:
        raise LimitError(f"has more than the limit of {limit:,} {what}")


class OmissionCode(enum.Enum):
    """Why something was left out, named as the result codes of simulation_interfaces."""

    MISSING_ASSETS = enum.auto()
    UNSUPPORTED_ASSETS = enum.auto()
    UNSUPPORTED_ELEMENTS = enum.auto()


class WarningTemplate(NamedTuple):
    """A warning's text, with {} for the affected names. Without a code it is informational."""

    text: str
    code: OmissionCode | None = None


def unsupported(text: str) -> WarningTemplate:
    """A warning about elements that robo_sim does not simulate."""
    return WarningTemplate(text, OmissionCode.UNSUPPORTED_ELEMENTS)


class WarningLog:
    """Collects the warnings of loading one file, and the errors that made it skip a model."""

    def __init__(self) -> None:
        self.names: dict[WarningTemplate, dict[str, None]] = {}
        self.errors: list[InputError] = []

    @contextlib.contextmanager
    def skip_on_error(self, model: str) -> Iterator[None]:
        """Turn an error in one model into a warning, so that the rest of the world still loads."""
        try:
            yield
        except LimitError:
            raise
        except InputError as error:
            self.errors.append(error)
            cause = str(error).replace("{}", "{ }")
            text = f"left out, as unreadable: {{}} ({cause})"
            self.add(WarningTemplate(text, OmissionCode.MISSING_ASSETS), model)

    def add(self, template: WarningTemplate, name: str) -> None:
        """Add a name to a warning, once. A long path keeps its end, which says the most."""
        short = name if len(name) <= _MAX_NAME_LENGTH else "..." + name[-_MAX_NAME_LENGTH:]
        self.names.setdefault(template, {})[short] = None

    def format(self, template: WarningTemplate) -> str:
        """The text of one warning, with its names filled in."""
        names = list(self.names[template])
        more = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
        return template.text.replace("{}", ", ".join(names[:_MAX_NAMES]) + more)
