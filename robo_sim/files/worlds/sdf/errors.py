"""The ways in which a world or a model is refused, and the limits on its size."""

from robo_sim.core.errors import InputError
from robo_sim.files.access import MEGABYTE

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
