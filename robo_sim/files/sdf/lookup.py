"""Where the file behind a URI is on this machine. Nothing is fetched."""

import os
import re
import stat
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from urllib.parse import quote, unquote

from robo_sim.files.access import user_path
from robo_sim.files.packages import Checkout, file_at
from robo_sim.files.sdf.errors import MAX_URIS, check_limit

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

Version = tuple[int, ...] | None


def version_of(path: Path) -> Version:
    """What changes when a file is edited or replaced. None if there is no such file or folder."""
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(found.st_mode):
        return ()
    return (found.st_ino, found.st_mtime_ns, found.st_size) if stat.S_ISREG(found.st_mode) else None


def search_settings() -> tuple[str, ...]:
    """All but the files themselves that decides what is found."""
    names = (*_PATH_VARIABLES, *_FUEL_VARIABLES, "AMENT_PREFIX_PATH", "HOME")
    return (os.getcwd(), *(os.environ.get(name, "") for name in names))


class Lookup:
    """`versions` has every path that was tried, so that a file that appears later is noticed."""

    def __init__(self, world: Path) -> None:
        self.versions: dict[Path, Version] = {}
        self._world, self._checkout = world, Checkout(world, _listed_in(_PATH_VARIABLES))
        self._searched: dict[Path, list[Path]] = {}  # by the file that names a URI
        self._found: dict[tuple[str, Path, bool], Path | None] = {}

    def is_file(self, path: Path) -> bool:
        """A pipe or a device is none."""
        return bool(self._version(path))

    def file(self, uri: str, named_in: Path) -> Path | None:
        """A mesh's."""
        return self._first(uri, named_in, may_be_folder=False)

    def model(self, uri: str, named_in: Path) -> Path | None:
        """An SDF file, or the model.config or model.sdf of a model's folder."""
        return self._first(uri, named_in, may_be_folder=True)

    def _version(self, path: Path) -> Version:
        if path not in self.versions:
            self.versions[path] = version_of(path)
        return self.versions[path]

    def _exists(self, path: Path) -> bool:
        return self._version(path) is not None

    def _first(self, uri: str, named_in: Path, may_be_folder: bool) -> Path | None:
        key = (uri, named_in.parent, may_be_folder)
        if key not in self._found:
            check_limit(len(self._found) + 1, MAX_URIS, "different URIs")
            inside = ("", "model.config", "model.sdf") if may_be_folder else ("",)
            places = chain(self._places(uri, named_in), self._in_checkout(uri, named_in))
            paths = (place / name for place in filter(self._exists, places) for name in inside)
            self._found[key] = next(filter(self.is_file, paths), None)
        return self._found[key]

    def _in_checkout(self, uri: str, named_in: Path) -> Iterator[Path]:
        """A generator, so that the checkout is searched only if all else has failed."""
        if fuel := _FUEL_URI.fullmatch(uri := unquote(uri)):
            uri = f"model://{fuel['model']}/{fuel['file'] or ''}"
        yield from filter(None, [self._checkout.find(uri, named_in)])

    def _places(self, uri: str, named_in: Path) -> Iterator[Path]:
        scheme, _, name = uri.rpartition("://")
        if fuel := _FUEL_URI.fullmatch(unquote(uri)):
            yield from _in_fuel_cache(fuel)
            name = f"{fuel['model']}/{fuel['file'] or ''}"
        elif scheme in ("", "file"):
            yield from (named_in.parent / user_path(text) for text in (name, unquote(name)))
            if os.path.isabs(name):
                return
        elif scheme not in ("model", "package"):
            return
        name = name.lstrip("/")
        if named_in not in self._searched:
            self._searched[named_in] = list(filter(self._exists, self._folders(named_in)))
        yield from (folder / name for folder in self._searched[named_in])
        if scheme == "package" and (in_package := file_at(uri, named_in)):
            yield in_package

    def _folders(self, named_in: Path) -> Iterator[Path]:
        """The user's own paths come first, as in Gazebo."""
        yield from _listed_in(_PATH_VARIABLES)
        above = dict.fromkeys([*named_in.absolute().parents, *self._world.absolute().parents])
        yield from (folder / "models" for folder in above)
        yield user_path("~/.gazebo/models")
        # Launch files often put a package's folder on the path, or the folder that holds it.
        yield from above
        yield from (prefix / "share" for prefix in _listed_in(("AMENT_PREFIX_PATH",)))


def _listed_in(variables: tuple[str, ...]) -> list[Path]:
    values = (os.environ.get(variable, "") for variable in variables)
    return [user_path(name) for value in values for name in value.split(os.pathsep) if name]


def _in_fuel_cache(uri: re.Match[str]) -> Iterator[Path]:
    """What Gazebo has downloaded lies in CACHE/server/owner/models/model/version."""
    owner, model = uri["owner"].lower(), uri["model"].lower()
    for cache in (
        *_listed_in(_FUEL_VARIABLES),
        *map(user_path, ("~/.gz/fuel", "~/.ignition/fuel")),
    ):
        for server in dict.fromkeys((uri["server"], *_FUEL_SERVERS)):
            for spelling in dict.fromkeys((model, quote(model))):
                folder = cache / server / owner / "models" / spelling
                versions = filter(str.isdecimal, next(os.walk(folder), ("", [], []))[1])
                for version in sorted(versions, key=int, reverse=True):
                    if uri["version"] in (None, "tip", version):
                        yield folder / version / (uri["file"] or "")
