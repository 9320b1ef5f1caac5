"""The triangles in mesh files. Each file is read once, and one that can't be is named."""

from pathlib import Path

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import MAX_COORDINATE
from robo_sim.files.access import MEGABYTE, pip_command
from robo_sim.files.descriptions.stl import MAX_MESH_BYTES
from robo_sim.files.worlds.sdf.errors import LimitError
from robo_sim.files.worlds.sdf.omissions import Cause, Lack, Omissions
from robo_sim.files.worlds.sdf.shapes.mesh_formats import READERS, Submesh
from robo_sim.files.worlds.sdf.sources.lookup import Lookup

_NOT_FOUND = Cause(
    "left out, as these meshes were not found: {}; put the folder that holds their models on "
    "GZ_SIM_RESOURCE_PATH",
    Lack.MISSING_ASSETS,
)
_NO_LIBRARY = Cause(
    "left out, as these meshes need trimesh and pycollada: {}; install them with: "
    + pip_command("trimesh", "pycollada"),
    Lack.UNSUPPORTED_ASSETS,
)
_OTHER_FORMAT = Cause(
    "left out, as these meshes are not DAE, STL, OBJ or glTF: {}", Lack.UNSUPPORTED_ASSETS
)
_BROKEN = Cause("left out, as these meshes are broken or empty: {}", Lack.UNSUPPORTED_ASSETS)
_NO_SUBMESH = Cause("left out, as their files have no such submesh: {}", Lack.UNSUPPORTED_ASSETS)


class Meshes:
    """Those of one world."""

    def __init__(self, lookup: Lookup, omissions: Omissions) -> None:
        self._files: dict[Path, list[Submesh]] = {}
        self._lookup, self._omissions = lookup, omissions

    def triangles(self, uri: str, named_in: Path, submesh: str) -> Floats | None:
        """Of the whole mesh if `submesh` is empty. None if it is left out."""
        path = self._lookup.file(uri, named_in)
        if path is None:
            self._omissions.add(_NOT_FOUND, uri or "one without a <uri>")
            return None
        if path not in self._files:
            self._files[path] = self._read(path, uri)
        chosen = [part.triangles for part in self._files[path] if submesh in ("", part.name)]
        if self._files[path] and not chosen:
            self._omissions.add(_NO_SUBMESH, f"{submesh} of {uri}")
        return np.concatenate(chosen) if chosen else None

    def _read(self, path: Path, uri: str) -> list[Submesh]:
        if path.suffix.lower() not in READERS:
            self._omissions.add(_OTHER_FORMAT, uri)
            return []
        if path.stat().st_size > MAX_MESH_BYTES:
            raise LimitError(f"{path}: larger than the limit of {MAX_MESH_BYTES // MEGABYTE} MB")
        try:
            parts = [part for part in READERS[path.suffix.lower()](path) if len(part.triangles)]
        except InputError:
            raise
        except ImportError:
            self._omissions.add(_NO_LIBRARY, path.name)
            return []
        except Exception:  # the libraries raise anything for a broken file
            parts = []
        if parts and all((np.abs(part.triangles) <= MAX_COORDINATE).all() for part in parts):
            return parts
        self._omissions.add(_BROKEN, uri)
        return []
