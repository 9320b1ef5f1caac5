"""Loads the triangles of STL, OBJ, COLLADA and glTF files, for worlds and for URDF robots.

Materials and textures are never loaded. pycollada and trimesh are optional, and slow to import.
"""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import MAX_COORDINATE
from robo_sim.files.access import MEGABYTE, pip_command, record_inputs
from robo_sim.files.model_errors import (
    MAX_PARTS,
    MAX_TRIANGLES,
    LimitError,
    OmissionCode,
    WarningLog,
    check_limit,
)
from robo_sim.files.packages import UriResolver
from robo_sim.physics.volumes import transform_mesh

MAX_MESH_BYTES = 50 * MEGABYTE
INSTALL_COMMAND = pip_command("trimesh", "pycollada")
_STL_HEADER = 84  # bytes, of which the last four count the triangles
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("extra", "<u2")])
# pycollada refuses a whole file for a fault in any of these, and none of them holds a shape.
_COLLADA_APPEARANCE = re.compile(
    rb"<(library_(?:images|effects|materials|animations|lights|cameras)|bind_material"
    rb"|instance_(?:light|camera))\b(?:[^<>]*/>|.*?(?:</\1\s*>|\Z))",
    re.DOTALL,
)


_Submesh = tuple[str, Floats]  # a name, and N triangles x 3 vertices x 3 coordinates in meters


class MeshLoader:
    """Finds and loads mesh files, each once, and logs a warning for any that it can't."""

    def __init__(self, resolver: UriResolver, log: WarningLog) -> None:
        self.is_library_missing = False
        self._cache: dict[Path, list[_Submesh]] = {}
        self._resolver, self._log = resolver, log

    def load(self, uri: str, referrer: Path, submesh: str = "") -> Floats | None:
        """The triangles of a mesh or of one submesh, or None. `referrer` is the file naming it."""
        path = self._resolver.find(uri, referrer)
        if path is None:
            text = (
                "left out, as these meshes were not found: {}; put the folder that holds their "
                "models on GZ_SIM_RESOURCE_PATH"
            )
            self._log.add(text, uri or "one without a <uri>", OmissionCode.MISSING_ASSETS)
            return None
        if path not in self._cache:
            self._cache[path] = self._read_file(path, uri)
        chosen = [triangles for name, triangles in self._cache[path] if submesh in ("", name)]
        if self._cache[path] and not chosen:
            self._reject("left out, as their files have no such submesh: {}", f"{submesh} of {uri}")
        return np.concatenate(chosen) if chosen else None

    def _read_file(self, path: Path, uri: str) -> list[_Submesh]:
        record_inputs(path)
        readers = {".dae": _read_collada, ".stl": _read_stl, ".obj": _read_obj}
        read = (readers | {".gltf": _read_gltf, ".glb": _read_gltf}).get(path.suffix.lower())
        if not read:
            return self._reject("left out, as these meshes are not DAE, STL, OBJ or glTF: {}", uri)
        if path.stat().st_size > MAX_MESH_BYTES:
            raise LimitError(f"{path}: larger than the limit of {MAX_MESH_BYTES // MEGABYTE} MB")
        try:
            parts = [(name, triangles) for name, triangles in read(path) if len(triangles)]
        except InputError:
            raise
        except ImportError:
            self.is_library_missing = True
            text = "left out, as these meshes need trimesh and pycollada: {}; install them with: "
            return self._reject(text + INSTALL_COMMAND, path.name)
        except Exception:  # the libraries raise anything for a broken file
            parts = []
        if parts and all((np.abs(triangles) <= MAX_COORDINATE).all() for _, triangles in parts):
            return parts
        return self._reject("left out, as these meshes are broken or empty: {}", uri)

    def _reject(self, text: str, name: str) -> list[_Submesh]:
        """Warn of an unusable mesh, and return no submeshes."""
        self._log.add(text, name, OmissionCode.UNSUPPORTED_ASSETS)
        return []


def _parse_vertices(data: bytes) -> Floats:
    """The vertices of an STL file, three for each triangle; or those that an OBJ file lists."""
    triangles = int.from_bytes(data[_STL_HEADER - 4 : _STL_HEADER], "little")
    if len(data) == _STL_HEADER + triangles * _STL_TRIANGLE.itemsize:
        rows = np.frombuffer(data, _STL_TRIANGLE, offset=_STL_HEADER)["corners"]
    else:
        rows = np.array(re.findall(rb"(?m)^[ \t]*v(?:ertex)? +(\S+) +(\S+) +(\S+)", data))
    return rows.astype(float).reshape(-1, 3)


def _read_stl(path: Path) -> Iterator[_Submesh]:
    yield "", _parse_vertices(path.read_bytes()).reshape(-1, 3, 3)


def _read_collada(path: Path) -> Iterator[_Submesh]:
    import collada

    document = collada.Collada(io.BytesIO(_COLLADA_APPEARANCE.sub(b"", path.read_bytes()).lstrip()))
    unit = np.diag([document.assetInfo.unitmeter or 1.0] * 3 + [1.0])
    stack = [(node, unit, "") for node in document.scene.nodes]
    nodes = triangles = 0
    while stack:
        node, transform, name = stack.pop()
        check_limit(nodes := nodes + 1, MAX_PARTS, "nodes in a mesh")
        if isinstance(node, collada.scene.Node):
            name = node.xmlnode.get("name", name)
            stack += [(child, transform @ node.matrix, name) for child in node.children]
        elif isinstance(node, collada.scene.GeometryNode):
            for faces in node.geometry.primitives:
                if len(faces) and not isinstance(faces, collada.lineset.LineSet):
                    mesh = faces.triangleset() if hasattr(faces, "triangleset") else faces
                    check_limit(triangles := triangles + len(mesh), MAX_TRIANGLES, "triangles")
                    yield name, transform_mesh(mesh.vertex[mesh.vertex_index], transform)


def _read_obj(path: Path) -> Iterator[_Submesh]:
    """Read an OBJ file's objects and groups as submeshes, whose names trimesh would lose."""
    data = path.read_bytes()
    name, vertices = b"", 0
    faces: dict[bytes, list[tuple[int, int, int]]] = {}
    for kind, rest in re.findall(rb"(?m)^[ \t]*([vfog])[ \t]+([^#\n]*)", data):
        if kind == b"v":
            vertices += 1
        elif kind == b"f":
            # An index counts from 1, or back from the latest vertex. A face is a fan of triangles.
            indices = (int(item.partition(b"/")[0]) for item in rest.split())
            first, *others = (n - 1 if n > 0 else vertices + n for n in indices)
            faces.setdefault(name, []).extend((first, *pair) for pair in itertools.pairwise(others))
        else:
            name = rest.strip()
    points = _parse_vertices(data)
    for name, corners in faces.items():
        yield name.decode(errors="replace"), points[np.array(corners, int)]


def _read_gltf(path: Path) -> Iterator[_Submesh]:
    import trimesh

    scene: Any = trimesh.load(str(path), force="scene", process=False, skip_materials=True)
    triangles = 0
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        if isinstance(mesh := scene.geometry[name], trimesh.Trimesh):
            check_limit(triangles := triangles + len(mesh.faces), MAX_TRIANGLES, "triangles")
            yield str(node), transform_mesh(mesh.triangles, transform)
