"""Reads input files, writes output files atomically, and finds robo_sim's shipped files."""

import contextlib
import functools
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


class TooManyLinesError(Exception):
    """A file exceeds the `max_lines` of `read_text`. The caller words the message."""


@contextlib.contextmanager
def protect_inputs() -> Iterator[None]:
    """Within this context, track the files that are read, and refuse them as outputs."""
    token = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(token)


def record_inputs(*paths: Path) -> None:
    """Register files as inputs, so that no output may overwrite them."""
    _inputs.get(set()).update(paths)


def import_path(file: str | Path) -> tuple[list[str], str]:
    """Return the folders from which a Python file's imports may come, and its package's name."""
    folder = root = Path(file).resolve().parent
    while (root / "__init__.py").exists() and root != root.parent:
        root = root.parent
    if root == folder and (folder.parent / "package.xml").exists():  # it needs no __init__.py
        root = folder.parent
    # A script of a ROS package imports the package as if it were installed.
    packages = [path for path in folder.parents if (path / "package.xml").exists()][:1]
    package = ".".join(folder.relative_to(root).parts)
    # A module beside the file may have its package's name, and goes first unless that is meant.
    name, source = re.escape(package.partition(".")[0]), Path(file).read_text(errors="replace")
    is_meant = Path(file).stem == package or re.search(rf"(from|import) +({name})?\.", source)
    first = [root, folder] if is_meant else [folder, root]
    folders = dict.fromkeys([*first, *packages, *(path / "src" for path in packages)])
    return list(map(str, folders)), package


def expand_user(name: str | Path) -> Path:
    """Expand a leading ~ in a path. Unlike Path.expanduser, this leaves ~route.csv as it is."""
    return Path(os.path.expanduser(name))


def read_text(path: Path, max_bytes: int, max_lines: float = math.inf) -> str:
    """Read a UTF-8 file or pipe within limits, as a protected input. Bad bytes become U+FFFD."""
    record_inputs(path)
    chunks, size, lines, chunks_counted = [], 0, 0, 0
    try:
        file_size = path.stat().st_size  # 0 for a pipe
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            while chunk := file.read(MEGABYTE):
                chunks.append(chunk)
                size += len(chunk)
                lines += chunk.count("\n")
                if lines > max_lines:  # empty lines don't count, but are slow to find
                    lines -= sum(text.count("\n\n") for text in chunks[chunks_counted:])
                    chunks_counted = len(chunks)
                if max(size, file_size) > max_bytes:
                    raise InputError(f"{path}: larger than the limit of {max_bytes // MEGABYTE} MB")
                if "\0" in chunk:
                    cause = "not UTF-8 text (UTF-16 or a workbook?); save it as UTF-8"
                    raise InputError(f"{path}: {cause}")
                if lines > max_lines:
                    raise TooManyLinesError
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return "".join(chunks)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path] = ()) -> None:
    """Raise InputError unless the outputs are writable, distinct, and overwrite no input."""
    sources = [file for path in {*inputs, *_inputs.get(())} for file in _list_input_files(path)]
    targets: set[Path] = set()
    for path in filter(None, outputs):
        target = Path(os.path.realpath(path))
        try:
            status = os.stat(path) if os.path.lexists(target) or os.path.exists(path) else None
            if status and stat.S_ISREG(status.st_mode) and any(map(path.samefile, sources)):
                raise InputError(f"{path}: is an input too; choose another name for the output")
            if is_stream(path):
                continue
            if status and not (target.is_file() and os.access(target, os.W_OK)):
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


def _list_input_files(path: Path) -> list[Path]:
    """List the files that make up an input: for a bag all of them, whichever one was named."""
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
    is_descriptor = os.path.abspath(path).startswith(("/dev/fd/", "/proc/"))
    return is_descriptor or not path.is_file() or _standard_descriptor(path) is not None


def _standard_descriptor(path: Path) -> int | None:
    """Return 1 or 2 if a path is where standard output or standard error goes, else None."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
    return None


def open_stream(path: Path) -> BinaryIO:
    """Open a stream to append, unbuffered. Standard output and error keep their file offsets."""
    descriptor = _standard_descriptor(path)
    return path.open("ab", 0) if descriptor is None else os.fdopen(os.dup(descriptor), "wb", 0)


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` on success, or is copied to it if a stream."""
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


@functools.cache
def config_folder() -> Path:
    """Find robo_sim's own config folder, in the checkout or else in the installed share."""
    parents = Path(__file__).resolve().parents
    checkout = parents[2] / "config"
    for folder in (checkout, *(parent / "share/robo_sim/config" for parent in parents)):
        if (folder / "robo_sim.rviz").is_file():
            return folder
    raise InputError("robo_sim's config folder is missing: install the package again")


def version() -> str:
    """Read robo_sim's version from its package.xml."""
    return ElementTree.parse(config_folder().parent / "package.xml").findtext("version", "")


def list_shipped(folder: str) -> dict[str, Path]:
    """Return the YAML files in a subfolder of robo_sim's config folder, by stem."""
    return {path.stem: path for path in sorted((config_folder() / folder).glob("*.yaml"))}


def find_file_or_shipped(kind: str, name: str) -> Path:
    path = expand_user(name)
    return path if os.path.exists(path) and not path.is_dir() else find_shipped(kind, name)


def find_shipped(kind: str, name: str) -> Path:
    """Find a shipped file by name, ignoring case, or raise an InputError that lists them."""
    available = list_shipped(f"{kind}s")
    key = re.sub(r"[- ]", "_", name.lower()).removesuffix(".yaml")
    if key not in available:
        raise InputError(
            f"{kind} is {name}, but must be an existing file or one of {', '.join(available)}"
        )
    return available[key]


def is_file_or_shipped(kind: str, name: str) -> bool:
    try:
        return bool(find_file_or_shipped(kind, name))
    except InputError:
        return False


def pip_command(*requirements: str) -> str:
    """Return the `pip install` line for this interpreter, which under ros2 run is colcon's."""
    words = [sys.executable, "-m", "pip", "install", *requirements]
    if sys.prefix == sys.base_prefix:
        words.append("--user")
        if Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists():  # PEP 668
            words.append("--break-system-packages")
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
