"""Each of a world's models as one body: its solids, placed in the world as the saved state says."""

import dataclasses
import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.files.meshes import Meshes
from robo_sim.files.robots.frame_tree import from_rpy, seen_from_above
from robo_sim.files.sdf.errors import MAX_TRIANGLES, Cause, Lack, Omissions, check_limit
from robo_sim.files.sdf.floors import SMALLEST_SLAB
from robo_sim.files.sdf.geometry import Solid, is_level, sizes_in, solids_of
from robo_sim.files.sdf.poses import Assembly, Link, Nested, is_true, offset_of
from robo_sim.files.sdf.surfaces import bounds_of
from robo_sim.physics.models.model import Model, Plan, split_frame

_DRIVE = re.compile(
    r"diff(erential)?[-_]?drive|skid[-_]?steer|ackermann|tricycle|mecanum|tracked[-_]?vehicle"
    r"|planar[-_]?move",
    re.IGNORECASE,
)
_CONTROL = re.compile(r"ros2?_control")
_WHEEL = re.compile(r"wheel|whl|t[iy]re(?![a-z])")
_TURNING = ("revolute", "continuous", "revolute2", "universal")


def is_robot(model: Assembly) -> bool:
    """It has a drive plugin, or wheels. A cart has over two, and no sensor or plugin."""
    if any(_DRIVE.search(name_of(plugin) + plugin.get("name", "")) for plugin in model.plugins):
        return True
    if model.is_fixed:
        return False
    parts = list(model.with_nested())
    if any(_CONTROL.search(name_of(plugin)) for plugin in model.plugins):
        return True
    wheels = sum(_is_wheel(joint) for part in parts for joint in part.joints)
    links = (link.element for part in parts for link in part.links)
    is_active = any(part.plugins for part in parts) or any(link.findall("sensor") for link in links)
    return (
        wheels == 2
        or (wheels > 2 and is_active)
        or any(is_robot(nested.assembly) for nested in model.models)
    )


def name_of(plugin: Element) -> str:
    """Its library, which says more than the name that a user gave it."""
    return plugin.get("filename") or plugin.get("name", "")


def _is_wheel(joint: Element) -> bool:
    names = f"{joint.get('name')} {joint.findtext('child')}".lower()
    return joint.get("type") in _TURNING and bool(_WHEEL.search(names)) and "caster" not in names


class State:
    """That of the world, a model or a link. One that wasn't saved changes nothing."""

    def __init__(self, element: Element | None = None) -> None:
        self._element = Element("") if element is None else element
        self._owner = f"the saved state of {self._element.get('name', '')}"
        # SDF 1.12 renamed <model> to <model_state>, and <link> likewise.
        self._models, self._links = (
            {child.get("name", ""): child for child in self._element if child.tag in tags}
            for tags in (("model", "model_state"), ("link", "link_state"))
        )
        # Before SDF 1.7 an include had no state of its own, and its links were NAME::LINK here.
        for name, link in self._links.items():
            model, _, inner = name.partition("::")
            if inner:
                renamed = SubElement(
                    self._models.setdefault(model, Element("")), "link", name=inner
                )
                renamed.extend(link.findall("pose"))

    def model(self, name: str) -> "State":
        """Of a model directly inside this."""
        return State(self._models.get(name))

    def link(self, name: str) -> "State":
        """Of a link of this model."""
        return State(self._links.get(name))

    def frame(self, unsaved: Floats) -> Floats:
        """Where it was when the world was saved."""
        has_pose = self._element.find("pose") is not None
        return offset_of(self._element, self._owner).transform if has_pose else unsaved

    @property
    def scale(self) -> list[float]:
        """Gazebo's Save World writes a resized model with its first sizes, and this factor."""
        return sizes_in(self._element, "scale", "1 1 1", self._owner)

    @property
    def deleted(self) -> set[str]:
        """The names of the world's models that are gone."""
        return {(name.text or "").strip() for name in self._element.findall("deletions/name")}


_ROBOTS = Cause("left out, as a robot is no obstacle: {}", Lack.UNSUPPORTED_ELEMENTS)
_OTHER_SHAPES = Cause("left out, as such shapes are not read: {}", Lack.UNSUPPORTED_ELEMENTS)
_NO_SHAPE = Cause(
    "left out, as they have no shape in a <geometry>: collisions of {}", Lack.UNSUPPORTED_ELEMENTS
)
_ONLY_VISUALS = Cause("neither seen nor hit, as they have visuals but no collision: {}")
_NO_CONTACT = Cause("neither seen nor hit, as they collide without contact: {}")
_PLUGINS = Cause("plugins are not run, so these stand still: {}", Lack.UNSUPPORTED_ELEMENTS)
_FALLEN = Cause("these are not static, and fall from mid-air as in Gazebo: {}")
_MOVES_NOTHING = re.compile(
    r"publisher|sensor|camera|contact|touch|label|thermal|detector|p3d|bumper|battery|__default__",
    re.IGNORECASE,
)
SETTLING = 0.05  # m; a model is often put a little above what it stands on, to settle there


@dataclasses.dataclass
class Body:
    """Its solids' frames are in the world. `planes` are the heights of its level planes."""

    name: str
    frame: Floats
    can_fall: bool
    solids: list[Solid] = dataclasses.field(default_factory=list)
    planes: list[float] = dataclasses.field(default_factory=list)

    @property
    def bounds(self) -> Floats:
        """The least x, y and z of its solids, and the greatest."""
        return bounds_of(np.concatenate([bounds_of(solid.placed_surface) for solid in self.solids]))

    def plan(self, floor: float) -> Plan:
        """With heights that count from a floor at this height."""
        pose, lift = split_frame(from_rpy((0.0, 0.0, -floor), (0.0, 0.0, 0.0)) @ self.frame)
        from_world = lift @ np.linalg.inv(self.frame)
        volumes = [solid.volume(from_world @ solid.frame) for solid in self.solids]
        # A large model may have a floor of its own, which must not become an obstacle.
        is_loose = self.can_fall and bool(volumes) and _area_under(self.bounds) < SMALLEST_SLAB
        return Plan(Model(volumes, lift, is_loose=is_loose), pose)


class Builder:
    """Makes the bodies of one world, which share the limit on triangles."""

    def __init__(self, meshes: Meshes, omissions: Omissions) -> None:
        self._meshes, self._omissions, self._triangles = meshes, omissions, 0

    def body(self, model: Nested, state: State) -> Body | None:
        """None for a robot."""
        frame = state.frame(model.frame)
        if self._names_robot(model.assembly, model.name, frame):
            return None
        body = Body(model.name, frame, _can_fall(model.assembly))
        self._add_model(body, model.assembly, model.name, frame, state)
        return body

    def _names_robot(self, model: Assembly, name: str, frame: Floats) -> bool:
        if found := is_robot(model):
            pose = ", ".join(str(round(value, 3) + 0.0) for value in seen_from_above(frame))
            self._omissions.add(_ROBOTS, f"{name} (ours starts there with initial_pose [{pose}])")
        return found

    def _add_model(
        self, body: Body, model: Assembly, name: str, frame: Floats, state: State
    ) -> None:
        if not all(_MOVES_NOTHING.search(name_of(plugin)) for plugin in model.plugins):
            self._omissions.add(_PLUGINS, name)
        is_partly_solid = any(link.collisions for link in model.links)
        for link in filter(_has_only_visuals, model.links):
            self._omissions.add(_ONLY_VISUALS, f"{name}::{link.name}" if is_partly_solid else name)
        scale = state.scale
        for link in model.links:
            self._add_link(body, link, name, state.link(link.name).frame(frame @ link.frame), scale)
        for nested in model.models:
            inner, scoped = state.model(nested.name), f"{name}::{nested.name}"
            place = inner.frame(frame @ nested.frame)
            if not self._names_robot(nested.assembly, scoped, place):
                self._add_model(body, nested.assembly, scoped, place, inner)

    def _add_link(
        self, body: Body, link: Link, model: str, frame: Floats, scale: Sequence[float]
    ) -> None:
        owner = f"{model}::{link.name}"
        for geometry, offset, file, makes_contact in link.collisions:
            if not makes_contact:
                self._omissions.add(_NO_CONTACT, owner)
                continue
            if len(geometry) == 0:
                self._omissions.add(_NO_SHAPE, owner)
                continue
            shape, place = geometry[0], frame @ offset
            if shape.tag == "plane" and is_level(shape, place, owner):
                body.planes.append(float(place[2, 3]))
            elif (solids := solids_of(geometry, scale, file, self._meshes, owner)) is None:
                kind = "plane that isn't level" if shape.tag == "plane" else shape.tag
                self._omissions.add(_OTHER_SHAPES, f"the {kind} of {model}")
            else:
                body.solids += [solid._replace(frame=place @ solid.frame) for solid in solids]
                self._triangles += sum(len(solid.surface) for solid in solids)
                check_limit(self._triangles, MAX_TRIANGLES, "triangles")


def let_fall(bodies: Sequence[Body], floor: float, omissions: Omissions) -> None:
    """Lower each loose body in mid-air onto the floor, or onto the bounds of a solid under it."""
    solid = sorted((body for body in bodies if body.solids), key=lambda body: body.bounds[0, 2])
    if not any(body.can_fall for body in solid):
        return
    owners = np.repeat(np.arange(len(solid)), [len(body.solids) for body in solid])
    bounds = np.array([bounds_of(each.placed_surface) for body in solid for each in body.solids])
    for number, body in enumerate(solid):
        low, high = body.bounds
        is_under = (bounds[:, 0] < (*high[:2], low[2])) & (bounds[:, 1] > (*low[:2], floor))
        drop = low[2] - bounds[is_under.all(axis=1) & (owners != number), 1, 2].max(initial=floor)
        if body.can_fall and drop > SETTLING:
            omissions.add(_FALLEN, body.name)
            down = from_rpy((0.0, 0.0, -drop), (0.0, 0.0, 0.0))
            body.frame = down @ body.frame
            body.solids = [each._replace(frame=down @ each.frame) for each in body.solids]
            bounds[owners == number, :, 2] -= drop


def _has_only_visuals(link: Link) -> bool:
    """A plane is a picture on the ground, which nobody misses."""
    shapes = link.element.findall("visual/geometry/*")
    return not link.collisions and any(shape.tag != "plane" for shape in shapes)


def _area_under(bounds: Floats) -> float:
    return float(np.ptp(bounds[:, :2], axis=0).prod())


def _can_fall(model: Assembly) -> bool:
    links = (link.element for part in model.with_nested() for link in part.links)
    return not model.is_fixed and any(
        is_true(link.findtext("gravity") or "1") and not is_true(link.findtext("kinematic"))
        for link in links
    )
