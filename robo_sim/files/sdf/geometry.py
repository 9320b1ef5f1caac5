"""The element inside a <geometry> as solids, with SDF's defaults for the sizes that it omits."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import shown
from robo_sim.files.meshes import Meshes
from robo_sim.files.robots.frame_tree import from_rpy
from robo_sim.files.sdf import surfaces
from robo_sim.files.sdf.errors import check_limit
from robo_sim.files.sdf.poses import IDENTITY, is_true, lengths
from robo_sim.physics.models import volumes

MAX_POLYLINES = 100  # in one geometry; each is compared with every other
_ROUGH_SIDES = 8  # enough to tell where a round shape is
_FINE_SIDES = 64  # these are within 0.25% of a cone's or an ellipsoid's radius


class Solid(NamedTuple):
    """`volume` makes it in any frame. `surface` is its triangles, rough for a round shape."""

    volume: Callable[[Floats], volumes.Volume]
    surface: Floats
    frame: Floats = IDENTITY

    @property
    def placed_surface(self) -> Floats:
        """In the frame that `frame` is given in."""
        return surfaces.transformed(self.surface, self.frame)


def sizes_in(element: Element, path: str, default: str, owner: str) -> list[float]:
    """As many numbers as the default has, none of them negative."""
    text, meaning = (element.findtext(path) or "").strip() or default, f"the {path} of {owner}"
    values = lengths(text, len(default.split()), meaning)
    if min(values) < 0.0:
        raise InputError(f"{meaning} is {shown(text)}, but must not be negative")
    return values


def is_level(plane: Element, frame: Floats, owner: str) -> bool:
    """Whether a <plane> in this frame faces up."""
    normal = lengths(plane.findtext("normal") or "0 0 1", 3, f"the normal of {owner}")
    return bool(frame[2, :3] @ normal > surfaces.LEVEL * math.hypot(*normal))


def solids_of(
    geometry: Element, scale: Sequence[float], file: Path, meshes: Meshes, owner: str
) -> list[Solid] | None:
    """None for a kind of shape that isn't read. `scale` is that of a resized model."""
    shape = geometry[0]

    def sizes(tag: str, default: str) -> Floats:
        return np.array(sizes_in(shape, tag, default, f"a {shape.tag} of {owner}"))

    if shape.tag == "box":
        size = sizes("size", "1 1 1") * scale
        return [Solid(functools.partial(volumes.box, size.tolist()), surfaces.cube() * size)]
    if shape.tag == "sphere":
        return [_sphere(sizes("radius", "1").item() * max(scale), 0.0)]
    if shape.tag in ("cylinder", "capsule", "cone"):
        radius = sizes("radius", "0.5" if shape.tag == "capsule" else "1").item() * max(scale[:2])
        length = sizes("length", "1").item() * scale[2]
        if shape.tag == "cone":
            return _mesh(surfaces.cone(_FINE_SIDES) * (radius, radius, length))
        rough = surfaces.prism(_ROUGH_SIDES) * (radius, radius, length)
        ends = (-0.5 * length, 0.5 * length) if shape.tag == "capsule" else ()
        cylinder = Solid(functools.partial(volumes.cylinder, radius, length), rough)
        return [cylinder, *(_sphere(radius, z) for z in ends)]
    if shape.tag == "ellipsoid":
        return _mesh(surfaces.ball(_FINE_SIDES) * sizes("radii", "1 1 1") * scale)
    if shape.tag == "polyline":
        outlines = _outlines(geometry.findall("polyline"), owner)
        return _mesh(surfaces.walls_along(outlines, sizes("height", "1").item()) * scale)
    if shape.tag == "mesh":
        return _mesh_file(shape, scale, file, meshes, owner)
    return [] if shape.tag == "empty" else None


def _sphere(radius: float, z: float) -> Solid:
    frame = from_rpy((0.0, 0.0, z), (0.0, 0.0, 0.0))
    return Solid(
        functools.partial(volumes.sphere, radius), surfaces.ball(_ROUGH_SIDES) * radius, frame
    )


def _mesh(triangles: Floats) -> list[Solid]:
    return [Solid(functools.partial(volumes.mesh, triangles), triangles)]


def _outlines(polylines: list[Element], owner: str) -> list[Floats]:
    check_limit(len(polylines), MAX_POLYLINES, "polylines in one shape")
    outlines = [
        np.array([lengths(point.text, 2, f"a point of {owner}") for point in line.findall("point")])
        for line in polylines
    ]
    if min(map(len, outlines)) < 3:
        raise InputError(f"a polyline of {owner} has fewer than 3 points")
    return outlines


def _mesh_file(
    shape: Element, scale: Sequence[float], file: Path, meshes: Meshes, owner: str
) -> list[Solid]:
    """A negative scale mirrors the mesh."""
    own_scale = (shape.findtext("scale") or "").strip() or "1 1 1"
    factors = np.multiply(lengths(own_scale, 3, f"the scale of a mesh of {owner}"), scale)
    uri, submesh = ((shape.findtext(tag) or "").strip() for tag in ("uri", "submesh/name"))
    triangles = meshes.triangles(uri, file, "" if submesh == "__default__" else submesh)
    if triangles is None:
        return []
    if submesh and is_true(shape.findtext("submesh/center")):
        triangles = triangles - surfaces.bounds_of(triangles).mean(axis=0)
    return _mesh(surfaces.transformed(triangles, np.diag([*factors, 1.0])))
