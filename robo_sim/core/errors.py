"""The exceptions that robo_sim raises on purpose, and helpers for their messages and warnings."""

from collections.abc import Callable

Warn = Callable[[str], None]


class InputError(ValueError):
    """A parameter, file or argument can't be used. The message is one line and says why."""


class JobError(RuntimeError):
    """The input was good, but the work could not be finished. The message is one line."""


class ControllerError(JobError):
    """A user's controller raised an exception. The message is its own traceback."""


def ignore(_message: str) -> None:
    """Discard a warning."""


def allow_interrupt() -> None:
    """Let Python act on Ctrl-C, which it can't while only compiled code runs."""


def one_line(text: str) -> str:
    """Replace each line break or control character with a space."""
    return "".join(character if character.isprintable() else " " for character in text)
