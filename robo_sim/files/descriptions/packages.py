"""Where a ROS package's files are: in the checkout around a description, or installed."""

import functools
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

_LEVELS = 4  # from src/repository/package/urdf/robots up to src, and as far down again
_MOST_FOLDERS = 5000  # a file in a large folder of other things must not start a long search
_BUILT = ("build", "install", "log", "node_modules")


@functools.lru_cache(maxsize=100)
def find_package(name: str, file: Path) -> Path | None:
    """The nearest copy wins, since the installed one may be older than the file that is read."""
    above = list(file.absolute().parents)
    around = (folder for top in above[: _LEVELS + 1] for folder in _folders(top, _LEVELS - 1))
    for folder in itertools.chain(above, itertools.islice(around, _MOST_FOLDERS)):
        if _package_in(folder) == name:
            return folder
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    installed = [Path(prefix, "share", name) for prefix in prefixes]
    # A copy of only a part of a package has no package.xml.
    copied = [folder / name for folder in above[: _LEVELS + 1]]
    return next(filter(os.path.isdir, installed + copied), None)


def file_at(address: str, file: Path) -> Path | None:
    """A mesh's file, by its package://, file:// or plain name in the description `file`."""
    if match := re.fullmatch(r"(?:package|model)://([^/]+)/(.*)", address):
        package = find_package(match[1], file)
        return in_package(package, match[2]) if package else None
    return file.parent / address.removeprefix("file://")


def in_package(package: Path, name: str) -> Path:
    """A build may install description/urdf as urdf, so a checkout has the file one level down."""
    if os.path.exists(package / name):
        return package / name
    deeper = [folder / name for folder in _folders(package, 1) if os.path.exists(folder / name)]
    return deeper[0] if len(deeper) == 1 else package / name


def _folders(top: Path, depth: int) -> Iterator[Path]:
    """Level by level. No package lies inside another."""
    level = [top]
    for _ in range(depth):
        parents, level = level, []
        for parent in parents:
            for name in sorted(next(os.walk(parent), ("", [], []))[1]):
                if not name.startswith(".") and name not in _BUILT:
                    yield parent / name
                    level += [] if _package_in(parent / name) else [parent / name]


def _package_in(folder: Path) -> str:
    manifest = folder / "package.xml"
    if not (os.path.isfile(manifest) and os.access(manifest, os.R_OK)):
        return ""
    match = re.search(r"<name>\s*([^<\s]+)", manifest.read_text("utf-8", "replace"))
    return match[1] if match else ""
