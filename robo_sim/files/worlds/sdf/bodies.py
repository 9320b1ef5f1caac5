"""Each of a world's models as one body: its solids, placed in the world as the saved state says."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.world.models.model import Model, split_frame
from robo_sim.core.world.plan import Plan
from robo_sim.files.robots.frame_tree import from_rpy, seen_from_above
from robo_sim.files.worlds.sdf.errors import MAX_TRIANGLES, check_limit
from robo_sim.files.worlds.sdf.floors import SMALLEST_SLAB
from robo_sim.files.worlds.sdf.omissions import Cause, Lack, Omissions
from robo_sim.files.worlds.sdf.parts import Assembly, Link, Nested
from robo_sim.files.worlds.sdf.poses import is_true
from robo_sim.files.worlds.sdf.robots import is_robot, name_of
from robo_sim.files.worlds.sdf.shapes.geometry import Solid, is_level, solids_of
from robo_sim.files.worlds.sdf.shapes.meshes import Meshes
from robo_sim.files.worlds.sdf.shapes.surfaces import bounds_of
from robo_sim.files.worlds.sdf.states import State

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
