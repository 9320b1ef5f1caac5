"""A link's shapes as points on their surfaces, and the outline that they have from above."""

import itertools
import math
import os
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.files.access import record_inputs
from robo_sim.files.meshes import MAX_MESH_BYTES, READERS
from robo_sim.files.packages import file_at
from robo_sim.files.urdf.model import Model, origin_of
from robo_sim.files.xml_text import numbers

_CORNERS = 32  # of a circle; so many keep within 0.5% of it
_MOST_CORNERS, _OUTLINE_TOLERANCE = 32, 5e-4  # of an outline; m
_ANGLES = np.arange(_CORNERS) * math.tau / _CORNERS
_CIRCLE = np.column_stack((np.cos(_ANGLES), np.sin(_ANGLES), np.zeros(_CORNERS)))
_CUBE: Floats = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


def shapes_of(model: Model, link: str, tag: str) -> list[Floats | None]:
    """Rows of x, y, z in the base frame, for each collision or visual. None for an unread mesh."""
    shapes: list[Floats | None] = []
    for element in model.links[link].findall(tag):
        place = model.places[link] @ origin_of(element, f"a {tag} of {link}")
        for shape in element.findall("geometry/*"):
            points = _points(shape, model, f"the {shape.tag} of {link}")
            shapes.append(None if points is None else points @ place[:3, :3].T + place[:3, 3])
    return shapes


def outline(points: Floats) -> Floats:
    """The corners of their convex hull in the plane, anticlockwise, to half a millimetre."""
    from scipy.spatial import ConvexHull  # slow to load

    flat = np.unique(points[:, :2].round(4) + 0.0, axis=0)
    hull = flat[ConvexHull(flat, qhull_options="QJ").vertices]
    places = hull @ (1.0, 1j)
    # Keep the corner that sticks out furthest from those kept so far, until none does.
    kept = sorted({int(np.argmin(places.real)), int(np.argmax(places.real))})
    while len(kept) < _MOST_CORNERS:
        sides = np.searchsorted(kept, np.arange(len(hull)), "right") - 1
        starts, ends = places[kept][sides], np.roll(places[kept], -1)[sides]
        beyond = -((places - starts) * np.exp(-1j * np.angle(ends - starts))).imag
        if beyond.max() < _OUTLINE_TOLERANCE:
            break
        kept = sorted([*kept, int(beyond.argmax())])
    return np.asarray(hull[kept])


def _points(shape: Element, model: Model, owner: str) -> Floats | None:
    def sizes(key: str, count: int = 1, default: str = "") -> Floats:
        return np.array(numbers(shape.get(key, default), count, f"the {key} of {owner}"))

    if shape.tag == "box":
        return _CUBE * sizes("size", 3)
    if shape.tag == "sphere":
        return np.vstack([np.roll(_CIRCLE, axis, axis=1) for axis in range(3)]) * sizes("radius")
    if shape.tag in ("cylinder", "capsule"):
        rim, half = _CIRCLE * sizes("radius"), sizes("length") * (0.0, 0.0, 0.5)
        return np.vstack((rim - half, rim + half))
    points = _mesh_points(model, shape.get("filename", ""))
    return None if points is None else points * sizes("scale", 3, "1 1 1")


def _mesh_points(model: Model, address: str) -> Floats | None:
    if not (model.file and model.checkout):
        return None
    path = file_at(address, model.file)
    if not (path and os.path.isfile(path)):
        path = model.checkout.find(address, model.file)
    if path and path not in model.meshes:  # all wheels share one
        record_inputs(path)
        model.meshes[path] = None
        try:
            if path.stat().st_size <= MAX_MESH_BYTES:
                parts = [part.triangles for part in READERS[path.suffix.lower()](path)]
                points = np.concatenate(parts).reshape(-1, 3)
                model.meshes[path] = points if len(points) and np.isfinite(points).all() else None
        except Exception as error:  # the libraries raise anything for a broken file
            model.lacks_library |= isinstance(error, ImportError)
    return model.meshes[path] if path else None
