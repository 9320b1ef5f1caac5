"""The triangles in mesh files. Each file is read once, and one that can't be is named."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import MAX_COORDINATE
from robo_sim.files.access import MEGABYTE, pip_command
from robo_sim.files.sdf.errors import (
    MAX_PARTS,
    MAX_TRIANGLES,
    Cause,
    Lack,
    LimitError,
    Omissions,
    check_limit,
)
from robo_sim.files.sdf.lookup import Lookup
from robo_sim.files.sdf.surfaces import transformed

MAX_MESH_BYTES = 50 * MEGABYTE
_HEADER = 84  # bytes, of which the last four count the triangles
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("extra", "<u2")])


def vertices_in(data: bytes) -> Floats:
    """Rows of x, y, z, three for each triangle. An OBJ file gives each vertex once."""
    triangles = int.from_bytes(data[_HEADER - 4 : _HEADER], "little")
    if len(data) == _HEADER + triangles * _TRIANGLE.itemsize:
        rows = np.frombuffer(data, _TRIANGLE, offset=_HEADER)["corners"]
    else:
        rows = np.array(re.findall(rb"(?m)^[ \t]*v(?:ertex)? +(\S+) +(\S+) +(\S+)", data))
    return rows.astype(float).reshape(-1, 3)


# Materials and textures are never loaded. The libraries are optional, and slow to import.

# pycollada refuses a whole file for a fault in any of these, and none of them holds a shape.
_COLLADA_LOOKS = re.compile(
    rb"<(library_(?:images|effects|materials|animations|lights|cameras)|bind_material"
    rb"|instance_(?:light|camera))\b(?:[^<>]*/>|.*?(?:</\1\s*>|\Z))",
    re.DOTALL,
)


class Submesh(NamedTuple):
    """N x 3 corners x 3, in metres."""

    name: str
    triangles: Floats


def read_stl(path: Path) -> Iterator[Submesh]:
    """Binary or text."""
    yield Submesh("", vertices_in(path.read_bytes()).reshape(-1, 3, 3))


def read_collada(path: Path) -> Iterator[Submesh]:
    """With the file's unit, and each node's transform. A submesh has its node's name."""
    import collada

    document = collada.Collada(io.BytesIO(_COLLADA_LOOKS.sub(b"", path.read_bytes()).lstrip()))
    unit = np.diag([document.assetInfo.unitmeter or 1.0] * 3 + [1.0])
    waiting = [(node, unit, "") for node in document.scene.nodes]
    nodes = triangles = 0
    while waiting:
        node, frame, name = waiting.pop()
        check_limit(nodes := nodes + 1, MAX_PARTS, "nodes in a mesh")
        if isinstance(node, collada.scene.Node):
            name = node.xmlnode.get("name", name)
            waiting += [(child, frame @ node.matrix, name) for child in node.children]
        elif isinstance(node, collada.scene.GeometryNode):
            for faces in node.geometry.primitives:
                if len(faces) and not isinstance(faces, collada.lineset.LineSet):
                    found = faces.triangleset() if hasattr(faces, "triangleset") else faces
                    check_limit(triangles := triangles + len(found), MAX_TRIANGLES, "triangles")
                    yield Submesh(name, transformed(found.vertex[found.vertex_index], frame))


def read_obj(path: Path) -> Iterator[Submesh]:
    """A submesh is an object or a group, whose names trimesh would lose."""
    data = path.read_bytes()
    name, vertices = b"", 0
    faces: dict[bytes, list[tuple[int, int, int]]] = {}
    for kind, rest in re.findall(rb"(?m)^[ \t]*([vfog])[ \t]+([^#\n]*)", data):
        if kind == b"v":
            vertices += 1
        elif kind == b"f":
            # A corner counts from 1, or back from the latest vertex. A face is a fan of triangles.
            numbers = (int(corner.partition(b"/")[0]) for corner in rest.split())
            first, *others = (n - 1 if n > 0 else vertices + n for n in numbers)
            faces.setdefault(name, []).extend((first, *two) for two in itertools.pairwise(others))
        else:
            name = rest.strip()
    points = vertices_in(data)
    for name, corners in faces.items():
        yield Submesh(name.decode(errors="replace"), points[np.array(corners, int)])


def read_gltf(path: Path) -> Iterator[Submesh]:
    """With each node's transform. A submesh has its node's name."""
    import trimesh

    scene: Any = trimesh.load(str(path), force="scene", process=False, skip_materials=True)
    triangles = 0
    for node in scene.graph.nodes_geometry:
        frame, name = scene.graph[node]
        if isinstance(found := scene.geometry[name], trimesh.Trimesh):
            check_limit(triangles := triangles + len(found.faces), MAX_TRIANGLES, "triangles")
            yield Submesh(str(node), transformed(found.triangles, frame))


READERS: dict[str, Callable[[Path], Iterator[Submesh]]] = {
    ".dae": read_collada,
    ".stl": read_stl,
    ".obj": read_obj,
    ".gltf": read_gltf,
    ".glb": read_gltf,
}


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
