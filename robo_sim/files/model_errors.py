"""The errors, warnings and size limits of loading worlds, models and meshes."""

import contextlib
import enum
from collections.abc import Iterator

from robo_sim.core.errors import InputError

MAX_PARTS = 50_000  # models, includes, links, joints, frames and collisions, counted at each use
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
    if count > limit:
        raise LimitError(f"has more than the limit of {limit:,} {what}")


class OmissionCode(enum.Enum):
    """Why something was left out, named as the result codes of simulation_interfaces."""

    MISSING_ASSETS = enum.auto()
    UNSUPPORTED_ASSETS = enum.auto()
    UNSUPPORTED_ELEMENTS = enum.auto()


class WarningLog:
    """Collects the warnings of loading one file, and the errors that made it skip a model."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, OmissionCode | None], dict[str, None]] = {}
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
            self.add(f"left out, as unreadable: {{}} ({cause})", model, OmissionCode.MISSING_ASSETS)

    def add(self, text: str, name: str, code: OmissionCode | None = None) -> None:
        """Add a name to those that fill the {} of a warning. Without a code it only informs."""
        short = name if len(name) <= _MAX_NAME_LENGTH else "..." + name[-_MAX_NAME_LENGTH:]
        self._names.setdefault((text, code), {})[short] = None

    def unsupported(self, text: str, name: str) -> None:
        """Add a name to a warning, with the code UNSUPPORTED_ELEMENTS."""
        self.add(text, name, OmissionCode.UNSUPPORTED_ELEMENTS)

    def messages(self) -> Iterator[tuple[str, OmissionCode | None]]:
        """Yield each warning, with its names filled in, and its code."""
        for (text, code), names in self._names.items():
            more = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
            yield text.replace("{}", ", ".join(list(names)[:_MAX_NAMES]) + more), code
