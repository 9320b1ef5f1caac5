"""Resolves the URIs and ROS packages that a URDF, xacro or SDF file names. Nothing is fetched."""

import functools
import itertools
import os
import re
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from robo_sim.files.access import expand_user
from robo_sim.files.model_errors import check_limit

MAX_URIS = 5000  # distinct ones, each of which is a search on the disk
_PATH_VARIABLES = (
    "GZ_SIM_RESOURCE_PATH",
    "IGN_GAZEBO_RESOURCE_PATH",
    "GAZEBO_MODEL_PATH",
    "GAZEBO_RESOURCE_PATH",
    "SDF_PATH",
)
_FUEL_VARIABLES = ("GZ_FUEL_CACHE_PATH", "IGN_FUEL_CACHE_PATH")
_FUEL_SERVERS = ("fuel.gazebosim.org", "fuel.ignitionrobotics.org")  # one server's two names
_FUEL_URI = re.compile(
    r"https?://(?P<server>[^/]+)/(?:[\d.]+/)?(?P<owner>[^/]+)/models/(?P<model>[^/]+)"
    r"(?:/(?P<version>\d+|tip))?(?:/files/(?P<file>.+))?/?",
    re.IGNORECASE,
)
_SEARCH_DEPTH = 4  # from src/repository/package/urdf/robots up to src, and as far down again
_MAX_FOLDERS = 5000  # a file among many unrelated folders must not start a long search
_BUILD_FOLDERS = ("build", "install", "log", "node_modules")
# Folders that any project may have, so their names don't tell which model a file belongs to.
_GENERIC = set(
    "world worlds model models mesh meshes urdf xacro sdf media collision visual".split()
)

FileStamp = tuple[int, ...] | None


class UriResolver:
    """Finds the models and meshes of one world or robot, on Gazebo's paths and in its checkout.

    `stamps` has every path that was tried, so that a file that appears later can be noticed.
    """

    def __init__(self, root_file: Path) -> None:
        self.stamps: dict[Path, FileStamp] = {}
        self._root_file = root_file
        self._checkout = CheckoutIndex(root_file, _env_paths(*_PATH_VARIABLES))
        self._search_paths: dict[Path, list[Path]] = {}  # by referrer
        self._resolved: dict[tuple[str, Path, bool], Path | None] = {}

    def find(self, uri: str, referrer: Path, is_model: bool = False) -> Path | None:
        """The file that a URI in `referrer` names. A model's folder gives its config or SDF."""
        key = (uri, referrer.parent, is_model)
        if key not in self._resolved:
            check_limit(len(self._resolved) + 1, MAX_URIS, "different URIs")
            names = ("", "model.config", "model.sdf") if is_model else ("",)
            existing = filter(self._exists, self._candidates(uri, referrer))
            paths = (path / name for path in existing for name in names)
            self._resolved[key] = next(filter(self.is_file, paths), None)
        return self._resolved[key]

    def is_file(self, path: Path) -> bool:
        """Whether a path is a regular file, and not a folder, a pipe or a device."""
        return self._exists(path) and bool(self.stamps[path])

    def _exists(self, path: Path) -> bool:
        """Whether a path is a file or a folder. The first look records its stamp in `stamps`."""
        if path not in self.stamps:
            self.stamps[path] = file_stamp(path)
        return self.stamps[path] is not None

    def _candidates(self, uri: str, referrer: Path) -> Iterator[Path]:
        """Yield the paths that a URI may mean, in order, with the slow searches last."""
        scheme, _, name = uri.rpartition("://")
        if fuel := _FUEL_URI.fullmatch(unquote(uri)):
            yield from _fuel_cache_paths(fuel)
            scheme, name = "model", f"{fuel['model']}/{fuel['file'] or ''}"
        elif scheme in ("", "file"):
            yield from (referrer.parent / expand_user(text) for text in (name, unquote(name)))
        if scheme in ("model", "package") or (scheme in ("", "file") and not os.path.isabs(name)):
            if referrer not in self._search_paths:
                self._search_paths[referrer] = list(filter(self._exists, self._folders(referrer)))
            yield from (folder / name.lstrip("/") for folder in self._search_paths[referrer])
        if scheme == "package" and (path := resolve_ros_uri(uri, referrer)):
            yield path
        if path := self._checkout.find(f"model://{name}" if fuel else unquote(uri), referrer):
            yield path

    def _folders(self, referrer: Path) -> Iterator[Path]:
        """Yield the folders that may hold models, with the user's paths first as in Gazebo."""
        yield from _env_paths(*_PATH_VARIABLES)
        parents = dict.fromkeys([*referrer.absolute().parents, *self._root_file.absolute().parents])
        yield from (folder / "models" for folder in parents)
        yield expand_user("~/.gazebo/models")
        # Launch files often put a package's folder on the path, or the folder that holds it.
        yield from parents
        yield from (prefix / "share" for prefix in _env_paths("AMENT_PREFIX_PATH"))


class CheckoutIndex:
    """Finds files by the ends of their paths, in the project around a file and in extra folders.

    A description that worked for its author may name a file by that machine's absolute path, by a
    search path that a launch file sets, with backslashes, or in another letter case.
    """

    def __init__(self, file: Path, extra_folders: Sequence[Path] = ()) -> None:
        self._file, self._extra_folders = Path(os.path.abspath(file)), extra_folders

    def find(self, uri: str, referrer: Path) -> Path | None:
        """The file or folder that matches the longest end of the URI; of several, the nearest.

        The match must include a folder with a distinctive name, or begin in one of the
        folders that contain `referrer`.
        """
        scheme, _, name = uri.rpartition("://")
        parents = Path(os.path.abspath(referrer)).parents
        # model://table/meshes/leg.stl is not another model's leg, but its folder may be renamed.
        starts = {*parents} if scheme != "model" else {parents[0]}
        if scheme == "package":  # nor is it a file of a package with another name
            starts = {folder for folder in starts if not _package_name(folder)}
            name = str(resolve_ros_uri(uri, referrer) or name)
        wanted = [part for part in re.split(r"[/\\]+", name.casefold()) if part.strip(".")][::-1]
        matches = []
        for path in self._paths_by_name.get(wanted[0], []) if wanted else []:
            pairs = zip(wanted, map(str.casefold, reversed(path.parts)), strict=False)
            count = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
            is_whole_uri = count == len(wanted) and scheme == "model"
            is_distinctive = not _GENERIC.issuperset(wanted[1:count])
            if is_whole_uri or is_distinctive or path.parents[count - 1] in starts:
                matches.append((-count, -len({*path.parents} & {*parents}), len(path.parts), path))
        return min(matches)[-1] if matches else None

    @functools.cached_property
    def _paths_by_name(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for top in (self._project_root(), *self._extra_folders):
            for folder, folders, files in itertools.islice(os.walk(top), _MAX_FOLDERS):
                folders[:] = _source_folders(folders)
                for name in folders + files:
                    paths[name.casefold()].append(Path(folder, name))
        return paths

    def _project_root(self) -> Path:
        """The repository, else the folder of the packages, else the nearest non-generic folder."""
        shared = {Path.home(), Path(tempfile.gettempdir()), Path(self._file.anchor)}
        parents = [p for p in list(self._file.parents)[: _SEARCH_DEPTH + 2] if p not in shared]
        roots = [folder for folder in parents if os.path.exists(folder / ".git")]
        roots += [folder.parent for folder in parents[:-1] if _package_name(folder)]
        roots += [folder for folder in parents if folder.name.casefold() not in _GENERIC]
        return next(iter(roots), self._file)


@functools.lru_cache(maxsize=100)
def find_package(name: str, file: Path) -> Path | None:
    """A ROS package's folder: the copy nearest to `file`, as an installed one may be older."""
    parents = list(file.absolute().parents)
    near = parents[: _SEARCH_DEPTH + 1]
    around = (folder for top in near for folder in _subfolders(top, _SEARCH_DEPTH - 1))
    for folder in itertools.chain(parents, itertools.islice(around, _MAX_FOLDERS)):
        if _package_name(folder) == name:
            return folder
    installed = [prefix / "share" / name for prefix in _env_paths("AMENT_PREFIX_PATH")]
    partial_copies = [folder / name for folder in near]  # which have no package.xml
    return next(filter(os.path.isdir, installed + partial_copies), None)


def resolve_ros_uri(uri: str, referrer: Path) -> Path | None:
    """The path of a package://, model://, file:// or relative name, which may not exist."""
    if match := re.fullmatch(r"(?:package|model)://([^/]+)/(.*)", uri):
        package = find_package(match[1], referrer)
        return package_file(package, match[2]) if package else None
    return referrer.parent / uri.removeprefix("file://")


def package_file(package: Path, name: str) -> Path:
    """A file in a package; or one level down, as a build may install description/urdf as urdf."""
    if os.path.exists(package / name):
        return package / name
    deeper = [folder / name for folder in _subfolders(package, 1) if os.path.exists(folder / name)]
    return deeper[0] if len(deeper) == 1 else package / name


def file_stamp(path: Path) -> FileStamp:
    """A value that changes when a file does: empty for a folder, and None if it is neither."""
    try:
        info = path.stat()
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(info.st_mode):
        return ()
    return (info.st_ino, info.st_mtime_ns, info.st_size) if stat.S_ISREG(info.st_mode) else None


def search_environment() -> tuple[str, ...]:
    """The current folder and the environment variables that decide how URIs resolve."""
    names = (*_PATH_VARIABLES, *_FUEL_VARIABLES, "AMENT_PREFIX_PATH", "HOME")
    return (os.getcwd(), *(os.environ.get(name, "") for name in names))


def _env_paths(*variables: str) -> list[Path]:
    values = (os.environ.get(variable, "") for variable in variables)
    return [expand_user(name) for value in values for name in value.split(os.pathsep) if name]


def _fuel_cache_paths(uri: re.Match[str]) -> Iterator[Path]:
    """Yield a Fuel URI's downloads, newest first: CACHE/server/owner/models/model/version."""
    owner, model = uri["owner"].lower(), uri["model"].lower()
    caches = (*_env_paths(*_FUEL_VARIABLES), *map(expand_user, ("~/.gz/fuel", "~/.ignition/fuel")))
    servers = dict.fromkeys((uri["server"], *_FUEL_SERVERS))
    for cache, server, name in itertools.product(caches, servers, (model, quote(model))):
        folder = cache / server / owner / "models" / name
        for version in sorted(
            filter(str.isdecimal, _list_folder_names(folder)), key=int, reverse=True
        ):
            if uri["version"] in (None, "tip", version):
                yield folder / version / (uri["file"] or "")


def _subfolders(top: Path, depth: int) -> Iterator[Path]:
    """Yield source folders breadth-first, without entering packages, which don't nest."""
    level = [top]
    for _ in range(depth):
        parents, level = level, []
        for parent in parents:
            for name in _source_folders(_list_folder_names(parent)):
                yield parent / name
                level += [] if _package_name(parent / name) else [parent / name]


def _list_folder_names(parent: Path) -> list[str]:
    return next(os.walk(parent), ("", [], []))[1]


def _source_folders(names: list[str]) -> list[str]:
    """Sort folder names, leaving out hidden ones and build output."""
    return sorted(name for name in names if not name.startswith(".") and name not in _BUILD_FOLDERS)


def _package_name(folder: Path) -> str:
    """The name in a folder's package.xml, or empty if it is no ROS package."""
    manifest = folder / "package.xml"
    if not (os.path.isfile(manifest) and os.access(manifest, os.R_OK)):
        return ""
    match = re.search(r"<name>\s*([^<\s]+)", manifest.read_text("utf-8", "replace"))
    return match[1] if match else ""
