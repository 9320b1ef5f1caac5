"""A check's output folder, whose files are all of one check, and which may hold the user's too."""

import contextlib
import hashlib
import json
import os
import signal
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from robo_sim.core.errors import InputError
from robo_sim.files.access import atomic_write, check_outputs

MANIFEST = ".robo_sim-check.json"  # the name and SHA-256 of each file that the last check wrote


@contextlib.contextmanager
def draft_in(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    """Yields a hidden folder for files of these names, if they can be published."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: can't be a folder: {error.strerror}") from None
    _refuse_foreign(folder, names)
    with tempfile.TemporaryDirectory(
        dir=folder, prefix=".draft-", ignore_cleanup_errors=True
    ) as draft:
        yield Path(draft)


def publish(draft: Path, names: Iterable[str]) -> None:
    """Replace the last check's files by those of these names that the draft has."""
    folder = draft.parent
    digests = {name: _digest(draft / name) for name in names if (draft / name).exists()}
    with _uninterrupted():
        old = _refuse_foreign(folder, digests)
        with atomic_write(draft / MANIFEST) as manifest:
            manifest.write_text(json.dumps(digests, indent=0), encoding="utf-8")
        for name in old:
            (folder / name).unlink()
        for name in (MANIFEST, *digests):
            (draft / name).replace(folder / name)


def _refuse_foreign(folder: Path, names: Iterable[str]) -> set[str]:
    """Returns the files that are still as the last check wrote them."""
    check_outputs([folder / MANIFEST])
    try:
        listed = dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, TypeError, ValueError):
        listed = {}
    files = (path for path in folder.iterdir() if path.name in listed and path.is_file())
    ours = {path.name for path in files if _digest(path) == listed[path.name]}
    for name in names:
        if name not in ours and os.path.lexists(folder / name):
            cause = (
                "has been edited since a check wrote it"
                if name in listed
                else "is not listed as a check's"
            )
            raise InputError(
                f"{folder / name}: would be replaced, but {cause}; move it away, or choose another "
                "folder"
            )
    return ours


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = [signal.signal(number, signal.SIG_IGN) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, handlers, strict=True):
            signal.signal(number, handler)
