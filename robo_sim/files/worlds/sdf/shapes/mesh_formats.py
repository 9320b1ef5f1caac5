"""A reader for each format of mesh. As in Gazebo, z is up whatever a file says.

Materials and textures are never loaded. The libraries are optional, and slow to import.
"""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.files.descriptions.stl import vertices_in
from robo_sim.files.worlds.sdf.errors import MAX_PARTS, MAX_TRIANGLES, check_limit
from robo_sim.files.worlds.sdf.shapes.surfaces import transformed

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
