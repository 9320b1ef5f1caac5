"""Turns SDF models into rigid bodies of collision geometry."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.files.meshes import MeshLoader
from robo_sim.files.model_errors import MAX_TRIANGLES, WarningLog, check_limit
from robo_sim.files.sdf.floor import HORIZONTAL_COSINE, MIN_SLAB_AREA, top_view_area
from robo_sim.files.sdf.model import (
    IDENTITY,
    ModelInstance,
    SdfLink,
    SdfModel,
    child_text,
    parse_bool,
    parse_coordinates,
    parse_pose,
    parse_sizes,
)
from robo_sim.physics import volumes
from robo_sim.physics.models import Model, ObstacleSpec, split_transform
from robo_sim.physics.volumes import bounding_box, transform_mesh, translation

MAX_POLYLINES = 100  # in one geometry; each is compared with every other
SETTLING_GAP = 0.05  # m; a model is often put a little above its support, to settle there
_COARSE_SIDES = 8  # enough to tell where a round shape is
_FINE_SIDES = 64  # within 0.25% of a cone's or an ellipsoid's radius
_PHASE = 0.5  # a round shape's faces, and not its edges, lie on the x and y axes

_DRIVE_PLUGIN = re.compile(
    r"diff(erential)?[-_]?drive|skid[-_]?steer|ackermann|tricycle|mecanum|tracked[-_]?vehicle"
    r"|planar[-_]?move",
    re.IGNORECASE,
)
_WHEEL_NAME = re.compile(r"wheel|whl|t[iy]re(?![a-z])")
_PASSIVE_PLUGIN = re.compile(
    r"publisher|sensor|camera|contact|touch|label|thermal|detector|p3d|bumper|battery|__default__",
    re.IGNORECASE,
)


class Geometry(NamedTuple):
    """One collision shape. `make_volume` builds it at any transform."""

    make_volume: Callable[[Floats], volumes.Volume]
    triangles: Floats  # in its own frame; coarse for a round shape
    transform: Floats = IDENTITY

    @property
    def surface(self) -> Floats:
        """The geometry's triangles, with its transform applied."""
        return transform_mesh(self.triangles, self.transform)

    def transformed(self, transform: Floats) -> "Geometry":
        return self._replace(transform=transform @ self.transform)


@dataclasses.dataclass
class RigidBody:
    """A top-level model's geometry in the world frame, and the heights of its horizontal planes."""

    name: str
    transform: Floats
    can_fall: bool
    geometries: list[Geometry] = dataclasses.field(default_factory=list)
    plane_heights: list[float] = dataclasses.field(default_factory=list)

    @property
    def bounds(self) -> Floats:
        """The lowest and the highest corner of its axis-aligned bounding box in the world."""
        return bounding_box(np.array([bounding_box(item.surface) for item in self.geometries]))

    def to_obstacle(self, floor: float) -> ObstacleSpec:
        """Convert it to an obstacle whose heights are measured from a floor at z = `floor`."""
        pose, lift = split_transform(translation(0.0, 0.0, -floor) @ self.transform)
        from_world = lift @ np.linalg.inv(self.transform)
        parts = [item.make_volume(from_world @ item.transform) for item in self.geometries]
        # A large model may have a floor of its own, which must not be lifted into an obstacle.
        rests = self.can_fall and bool(parts) and top_view_area(self.bounds) < MIN_SLAB_AREA
        return ObstacleSpec(Model(parts, lift, rests_on_floor=rests), pose)


class SavedState:
    """The <state> that Gazebo saved for a world, a model or a link. An absent one has no effect."""

    def __init__(self, element: Element | None = None) -> None:
        self._element = Element("") if element is None else element
        self._owner = f"the saved state of {self._element.get('name', '')}"
        # SDF 1.12 renamed <model> to <model_state>, and <link> likewise.
        self.models, self.links = (
            {child.get("name", ""): child for child in self._element if child.tag in tags}
            for tags in (("model", "model_state"), ("link", "link_state"))
        )
        # Before SDF 1.7 an include had no state of its own, and its links were NAME::LINK here.
        for name, link in self.links.items():
            model, _, inner = name.partition("::")
            if inner:
                renamed = SubElement(self.models.setdefault(model, Element("")), "link", name=inner)
                renamed.extend(link.findall("pose"))

    def transform(self, default: Floats) -> Floats:
        """The saved transform in the world frame, or `default` if none was saved."""
        has_pose = self._element.find("pose") is not None
        return parse_pose(self._element, self._owner).transform if has_pose else default

    @property
    def scale(self) -> list[float]:
        """The x, y and z factors of a model that was resized in Gazebo."""
        return parse_sizes(self._element, "scale", "1 1 1", self._owner)


class BodyBuilder:
    """Builds the bodies of one world, which share the limit on triangles."""

    def __init__(self, meshes: MeshLoader, log: WarningLog) -> None:
        self._meshes, self._log, self._triangle_count = meshes, log, 0

    def build(self, instance: ModelInstance, state: SavedState) -> RigidBody | None:
        """The body of a top-level model, or None for a robot."""
        name, transform, model = instance
        links = (link.element for part in model.walk() for link in part.links)
        can_fall = not model.is_fixed and any(map(_has_gravity, links))
        body = RigidBody(name, state.transform(transform), can_fall)
        return body if self._add_model(body, model, name, body.transform, state) else None

    def _add_model(
        self, body: RigidBody, model: SdfModel, name: str, transform: Floats, state: SavedState
    ) -> bool:
        """Add the links of a model and of its nested models to a body. False for a robot."""
        if is_robot(model):
            pose = ", ".join(str(round(value, 3) + 0.0) for value in split_transform(transform)[0])
            advice = f"(to start robo_sim's robot there, use initial_pose [{pose}])"
            self._log.unsupported("left out, as a robot is no obstacle: {}", f"{name} {advice}")
            return False
        if not all(_PASSIVE_PLUGIN.search(plugin_name(plugin)) for plugin in model.plugins):
            self._log.unsupported("plugins are not run, so these stand still: {}", name)
        has_collisions = any(link.collisions for link in model.links)
        for link in model.links:
            visuals = link.element.findall("visual/geometry/*")  # a plane is a ground texture
            if not link.collisions and any(shape.tag != "plane" for shape in visuals):
                text = "neither seen nor hit, as they have visuals but no collision: {}"
                self._log.add(text, f"{name}::{link.name}" if has_collisions else name)
        scale = state.scale
        for link in model.links:
            in_world = SavedState(state.links.get(link.name)).transform(transform @ link.transform)
            self._add_link(body, link, name, in_world, scale)
        for child in model.children:
            child_state, scoped = SavedState(state.models.get(child.name)), f"{name}::{child.name}"
            in_world = child_state.transform(transform @ child.transform)
            self._add_model(body, child.model, scoped, in_world, child_state)
        return True

    def _add_link(
        self, body: RigidBody, link: SdfLink, model: str, transform: Floats, scale: Sequence[float]
    ) -> None:
        """Add a link's collision shapes and level planes to a body, and warn of those left out."""
        owner = f"{model}::{link.name}"
        for geometry, offset, file, makes_contact in link.collisions:
            in_world = transform @ offset
            if not makes_contact:
                self._log.add("neither seen nor hit, as they collide without contact: {}", owner)
            elif len(geometry) == 0:
                text = "left out, as they have no shape in a <geometry>: collisions of {}"
                self._log.unsupported(text, owner)
            elif geometry[0].tag == "plane" and _is_horizontal(geometry[0], in_world, owner):
                body.plane_heights.append(float(in_world[2, 3]))
            elif (parts := self._parse_geometry(geometry, scale, file, owner)) is None:
                kind = "plane that isn't level" if geometry[0].tag == "plane" else geometry[0].tag
                text = "left out, as such shapes are not read: {}"
                self._log.unsupported(text, f"the {kind} of {model}")
            else:
                body.geometries += [part.transformed(in_world) for part in parts]
                self._triangle_count += sum(len(part.triangles) for part in parts)
                check_limit(self._triangle_count, MAX_TRIANGLES, "triangles")

    def _parse_geometry(
        self, geometry: Element, scale: Sequence[float], file: Path, owner: str
    ) -> list[Geometry] | None:
        """Parse a <geometry>, with SDF's default sizes. None means an unsupported shape."""
        shape = geometry[0]

        def sizes(tag: str, default: str) -> Floats:
            return np.array(parse_sizes(shape, tag, default, f"a {shape.tag} of {owner}"))

        if shape.tag == "box":
            size = (sizes("size", "1 1 1") * scale).tolist()
            return [Geometry(functools.partial(volumes.box, size), volumes.unit_cube() * size)]
        if shape.tag == "sphere":
            return [_sphere_geometry(sizes("radius", "1").item() * max(scale))]
        if shape.tag in ("cylinder", "capsule", "cone"):
            default_radius = "0.5" if shape.tag == "capsule" else "1"
            radius = sizes("radius", default_radius).item() * max(scale[:2])
            length = sizes("length", "1").item() * scale[2]
            if shape.tag == "cone":
                return _mesh_geometry(
                    volumes.unit_cone(_FINE_SIDES, _PHASE) * (radius, radius, length)
                )
            coarse = volumes.unit_cylinder(_COARSE_SIDES, _PHASE) * (radius, radius, length)
            cylinder = Geometry(functools.partial(volumes.cylinder, radius, length), coarse)
            ends = (-0.5 * length, 0.5 * length) if shape.tag == "capsule" else ()
            return [cylinder, *(_sphere_geometry(radius, z) for z in ends)]
        if shape.tag == "ellipsoid":
            radii = sizes("radii", "1 1 1")
            return _mesh_geometry(volumes.unit_sphere(_FINE_SIDES, _PHASE) * radii * scale)
        if shape.tag == "polyline":
            outlines = _parse_polylines(geometry.findall("polyline"), owner)
            return _mesh_geometry(
                volumes.extrude_walls(outlines, sizes("height", "1").item()) * scale
            )
        if shape.tag == "mesh":
            return self._load_mesh(shape, scale, file, owner)
        return [] if shape.tag == "empty" else None

    def _load_mesh(
        self, shape: Element, scale: Sequence[float], file: Path, owner: str
    ) -> list[Geometry]:
        """Load the file of a <mesh>, if it can be read. A negative scale mirrors it."""
        text = child_text(shape, "scale") or "1 1 1"
        factors = np.multiply(parse_coordinates(text, 3, f"the scale of a mesh of {owner}"), scale)
        uri, submesh = child_text(shape, "uri"), child_text(shape, "submesh/name")
        surface = self._meshes.load(uri, file, "" if submesh == "__default__" else submesh)
        if surface is None:
            return []
        if submesh and parse_bool(shape.findtext("submesh/center")):
            surface = surface - bounding_box(surface).mean(axis=0)
        return _mesh_geometry(transform_mesh(surface, np.diag([*factors, 1.0])))


def drop_floating_bodies(bodies: Sequence[RigidBody], floor: float, log: WarningLog) -> None:
    """Lower each non-static body in mid-air onto the floor, or onto a bounding box under it."""
    bodies = sorted((body for body in bodies if body.geometries), key=lambda b: b.bounds[0, 2])
    if not any(body.can_fall for body in bodies):
        return
    owners = np.repeat(np.arange(len(bodies)), [len(body.geometries) for body in bodies])
    bounds = np.array([bounding_box(item.surface) for body in bodies for item in body.geometries])
    for index, body in enumerate(bodies):
        low, high = body.bounds
        is_under = (bounds[:, 0] < (*high[:2], low[2])) & (bounds[:, 1] > (*low[:2], floor))
        drop = low[2] - bounds[is_under.all(axis=1) & (owners != index), 1, 2].max(initial=floor)
        if body.can_fall and drop > SETTLING_GAP:
            log.add("these are not static, and fall from mid-air as in Gazebo: {}", body.name)
            down = translation(0.0, 0.0, -drop)
            body.transform = down @ body.transform
            body.geometries = [item.transformed(down) for item in body.geometries]
            bounds[owners == index, :, 2] -= drop


def is_robot(model: SdfModel) -> bool:
    """Whether a model has a drive plugin, or is movable and has ros2_control or wheels.

    With over two wheels and no sensor or plugin it is a cart, and not a robot.
    """
    if any(_DRIVE_PLUGIN.search(plugin_name(p) + p.get("name", "")) for p in model.plugins):
        return True
    if model.is_fixed:
        return False
    if any(re.search("ros2?_control", plugin_name(plugin)) for plugin in model.plugins):
        return True
    parts = list(model.walk())
    wheels = sum(_is_wheel_joint(joint) for part in parts for joint in part.joints)
    links = (link.element for part in parts for link in part.links)
    is_active = any(part.plugins for part in parts) or any(link.findall("sensor") for link in links)
    is_wheeled = wheels == 2 or (wheels > 2 and is_active)
    return is_wheeled or any(is_robot(child.model) for child in model.children)


def plugin_name(plugin: Element) -> str:
    """A plugin's library, which says more than the name that a user gave it; or else that name."""
    return plugin.get("filename") or plugin.get("name", "")


def _is_wheel_joint(joint: Element) -> bool:
    names = f"{joint.get('name')} {joint.findtext('child')}".lower()
    is_rotary = joint.get("type") in ("revolute", "continuous", "revolute2", "universal")
    return is_rotary and "caster" not in names and bool(_WHEEL_NAME.search(names))


def _has_gravity(link: Element) -> bool:
    is_kinematic = parse_bool(link.findtext("kinematic"))
    return parse_bool(link.findtext("gravity") or "1") and not is_kinematic


def _is_horizontal(plane: Element, transform: Floats, owner: str) -> bool:
    """Whether a <plane>'s normal points up in the world, to within a degree."""
    normal = parse_coordinates(plane.findtext("normal") or "0 0 1", 3, f"the normal of {owner}")
    return bool(transform[2, :3] @ normal > HORIZONTAL_COSINE * math.hypot(*normal))


def _sphere_geometry(radius: float, z: float = 0.0) -> Geometry:
    coarse = volumes.unit_sphere(_COARSE_SIDES, _PHASE) * radius
    return Geometry(functools.partial(volumes.sphere, radius), coarse, translation(0.0, 0.0, z))


def _mesh_geometry(surface: Floats) -> list[Geometry]:
    return [Geometry(functools.partial(volumes.mesh, surface), surface)]


def _parse_polylines(polylines: list[Element], owner: str) -> list[list[complex]]:
    check_limit(len(polylines), MAX_POLYLINES, "polylines in one shape")
    label = f"a point of {owner}"
    outlines = [
        [complex(*parse_coordinates(point.text, 2, label)) for point in line.findall("point")]
        for line in polylines
    ]
    if min(map(len, outlines)) < 3:
        raise InputError(f"a polyline of {owner} has fewer than 3 points")
    return outlines
