"""Reads input files and replaces output files, with one clear line when that can't be done."""

import contextlib
import math
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

from robo_sim.core.errors import InputError

MEGABYTE = 1_000_000
SIGNATURE = "# written by robo_sim"  # a comment in each file whose name we derive from the user's

_inputs: ContextVar[set[Path]] = ContextVar("inputs")


@contextlib.contextmanager
def protecting_inputs() -> Iterator[None]:
    """Within this, a file that has been read is refused as an output."""
    token = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(token)


def record_inputs(*paths: Path) -> None:
    """Protect files that are read by other means than `read_text`."""
    _inputs.get(set()).update(paths)


def pip_command(*requirements: str) -> str:
    """The command that installs these for this very Python, which under ros2 run is colcon's."""
    words = [sys.executable, "-m", "pip", "install", *requirements]
    if sys.prefix == sys.base_prefix:
        words.append("--user")
        if Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists():  # PEP 668
            words.append("--break-system-packages")
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def user_path(name: str | Path) -> Path:
    """A name as typed. Unlike Path.expanduser, this leaves ~route.csv as it is."""
    return Path(os.path.expanduser(name))


def read_text(path: Path, max_bytes: int, max_lines: float = math.inf) -> str:
    """The text of a UTF-8 file. Other bytes can only spoil labels, never numbers."""
    record_inputs(path)
    parts, size, lines, looked_at = [], 0, 0, 0
    try:
        stated_size = path.stat().st_size  # a pipe states none
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            while part := file.read(MEGABYTE):
                parts.append(part)
                size += len(part)
                lines += part.count("\n")
                if lines > max_lines:  # empty ones don't count, but are slow to find
                    lines -= sum(text.count("\n\n") for text in parts[looked_at:])
                    looked_at = len(parts)
                if max(size, stated_size) > max_bytes:
                    raise InputError(f"{path}: larger than the limit of {max_bytes // MEGABYTE} MB")
                if "\0" in part:
                    raise InputError(
                        f"{path}: not UTF-8 text (UTF-16 or a workbook?); save it as UTF-8"
                    )
                if lines > max_lines:
                    raise TooManyLinesError
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return "".join(parts)


class TooManyLinesError(Exception):
    """Whoever set the limit says what it is a limit of."""


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path] = ()) -> None:
    """Before any long work: every output can be written, and overwrites no input."""
    sources = [file for path in {*inputs, *_inputs.get(())} for file in _files_of(path)]
    targets: set[Path] = set()
    for path in filter(None, outputs):
        target = Path(os.path.realpath(path))
        try:
            found = os.stat(path) if os.path.lexists(target) or os.path.exists(path) else None
            if found and stat.S_ISREG(found.st_mode) and any(map(path.samefile, sources)):
                raise InputError(f"{path}: is an input too; choose another name for the output")
            if is_stream(path):
                continue
            if found and not (target.is_file() and os.access(target, os.W_OK)):
                raise InputError(f"{path}: can't be written: not a writable file")
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".draft-") as folder:
                Path(folder, target.name).touch()
        except OSError as error:
            raise InputError(f"{path}: can't be written: {error.strerror}") from None
        if target in targets:
            raise InputError(f"{path}: is named for two outputs")
        targets.add(target)


def check_derived_outputs(paths: Iterable[Path]) -> None:
    """Refuse to replace a file that the user didn't name, unless it has our SIGNATURE."""
    for path in filter(os.path.isfile, paths):
        with path.open("rb") as file:
            if SIGNATURE.encode() not in file.read(100):
                raise InputError(
                    f"{path}: would be replaced, but isn't marked as robo_sim's; move it away, or "
                    "choose another name for the output"
                )


def _files_of(path: Path) -> list[Path]:
    """An input's files. A bag is all of its folder's, whichever of them was named."""
    if os.path.isdir(path):
        files = list(path.glob("*"))
    elif path.suffix in (".db3", ".mcap") or path.name == "metadata.yaml":
        patterns = ("*.db3*", "*.mcap*", "metadata.yaml")
        files = [file for pattern in patterns for file in path.parent.glob(pattern)]
    else:
        files = [path]
    return [file for file in files if os.path.exists(file)]


def is_stream(path: Path) -> bool:
    """Whether this is a pipe, a device or an open descriptor, which is written to, not replaced."""
    if not os.path.exists(path) or os.path.isdir(path):
        return False
    opened = os.path.abspath(path).startswith(("/dev/fd/", "/proc/"))
    return opened or not path.is_file() or _standard_descriptor(path) is not None


def _standard_descriptor(path: Path) -> int | None:
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
    return None


def open_stream(path: Path) -> BinaryIO:
    """To write after what is there. Standard output keeps its own place in its file."""
    descriptor = _standard_descriptor(path)
    return path.open("ab", 0) if descriptor is None else os.fdopen(os.dup(descriptor), "wb", 0)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft file, which takes the place of `path` only once it is whole."""
    check_outputs([path])
    target = None if is_stream(path) else Path(os.path.realpath(path))
    try:
        with tempfile.TemporaryDirectory(dir=target and target.parent, prefix=".draft-") as folder:
            draft = Path(folder, path.name)
            yield draft
            if target is None:
                # A reader that has seen enough, such as head, is no failure.
                with (
                    contextlib.suppress(BrokenPipeError),
                    draft.open("rb") as source,
                    open_stream(path) as stream,
                ):
                    shutil.copyfileobj(source, stream)
                return
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: can't be written: {error.strerror}") from None


def config_folder() -> Path:
    """The folder with params.yaml, the RViz views and the folders of routes, robots and maps."""
    parents = Path(__file__).resolve().parents
    checkout = parents[2] / "config"
    for folder in (checkout, *(parent / "share/robo_sim/config" for parent in parents)):
        if (folder / "robo_sim.rviz").is_file():
            return folder
    raise InputError("robo_sim's config folder is missing: install the package again")


def version() -> str:
    """The release, from package.xml."""
    return ElementTree.parse(config_folder().parent / "package.xml").findtext("version", "")


def shipped(folder: str) -> dict[str, Path]:
    """The shipped routes, robots, maps, floors or scenarios, by name."""
    return {path.stem: path for path in sorted((config_folder() / folder).glob("*.yaml"))}


def file_or_shipped(kind: str, name: str) -> Path:
    """The file of this name, or else the shipped route, robot, map, floor or scenario."""
    path = user_path(name)
    if os.path.exists(path) and not path.is_dir():
        return path
    return shipped_file(kind, name)


def shipped_file(kind: str, name: str) -> Path:
    """For a name that has turned out to be no file's."""
    known = shipped(f"{kind}s")
    key = re.sub(r"[- ]", "_", name.lower()).removesuffix(".yaml")
    if key not in known:
        raise InputError(
            f"{kind} is {name}, but must be an existing file or one of {', '.join(known)}"
        )
    return known[key]


def is_file_or_shipped(kind: str, name: str) -> bool:
    """Whether `file_or_shipped` finds it."""
    try:
        return bool(file_or_shipped(kind, name))
    except InputError:
        return False
