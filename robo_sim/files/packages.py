"""Where the files are that a description names: in the checkout around it, or installed."""

import functools
import itertools
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

_LEVELS = 4  # from src/repository/package/urdf/robots up to src, and as far down again
_MOST_FOLDERS = 5000  # a file in a large folder of other things must not start a long search
_BUILT = ("build", "install", "log", "node_modules")
# Folders that any project may have, so their names don't tell whose file one is.
_USUAL = set("world worlds model models mesh meshes urdf xacro sdf media collision visual".split())


class Checkout:
    """The project around a file, and any `further` folders, searched by the ends of paths.

    A description that worked for its author may name a file by that machine's absolute path, by a
    search path that a launch file sets, with backslashes, or in another letter case.
    """

    def __init__(self, file: Path, further: Sequence[Path] = ()) -> None:
        self._file, self._further = Path(os.path.abspath(file)), further

    def find(self, address: str, named_in: Path) -> Path | None:
        """The file or folder that matches the most of the address; of several, the nearest.

        The match must include a model or a folder of its own name, or start above `named_in`.
        """
        scheme, _, name = address.rpartition("://")
        above = Path(os.path.abspath(named_in)).parents
        # model://table/meshes/leg.stl is no other model's leg, but its folder may be renamed.
        starts = {*above} if scheme != "model" else {above[0]}
        if scheme == "package":  # nor is a file of a package that has another name
            starts = {folder for folder in starts if not _package_in(folder)}
            name = str(file_at(address, named_in) or name)
        wanted = [part for part in re.split(r"[/\\]+", name.casefold()) if part.strip(".")][::-1]
        found = []
        for path in self._by_name.get(wanted[0], []) if wanted else []:
            pairs = zip(wanted, map(str.casefold, reversed(path.parts)), strict=False)
            count = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
            is_own = not _USUAL.issuperset(wanted[1:count])
            if (
                (count == len(wanted) and scheme == "model")
                or is_own
                or path.parents[count - 1] in starts
            ):
                found.append((-count, -len({*path.parents} & {*above}), len(path.parts), path))
        return min(found)[-1] if found else None

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for top in (self._root(), *self._further):
            for folder, folders, files in itertools.islice(os.walk(top), _MOST_FOLDERS):
                folders[:] = sorted(n for n in folders if not (n.startswith(".") or n in _BUILT))
                for name in folders + files:
                    paths[name.casefold()].append(Path(folder, name))
        return paths

    def _root(self) -> Path:
        """The repository, else the folder of the packages, else the first of a name of its own."""
        shared = {Path.home(), Path(tempfile.gettempdir()), Path(self._file.anchor)}
        above = [each for each in list(self._file.parents)[: _LEVELS + 2] if each not in shared]
        roots = [folder for folder in above if os.path.exists(folder / ".git")]
        roots += [folder.parent for folder in above[:-1] if _package_in(folder)]
        roots += [folder for folder in above if folder.name.casefold() not in _USUAL]
        return next(iter(roots), self._file)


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
