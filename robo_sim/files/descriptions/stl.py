"""The corners of the triangles in an STL file."""

import re

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.files.access import MEGABYTE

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
