"""A model or a world with its includes put in, and each part placed in the model that holds it."""

import dataclasses
import math
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import shown
from robo_sim.files.robots.frame_tree import from_rpy
from robo_sim.files.sdf.documents import Documents
from robo_sim.files.sdf.errors import (
    MAX_DEPTH,
    MAX_ELEMENTS,
    MAX_PARTS,
    Cause,
    Lack,
    LimitError,
    Omissions,
    check_limit,
)
from robo_sim.files.sdf.geometry import sizes_in
from robo_sim.files.sdf.poses import (
    Assembly,
    Collision,
    Frames,
    Link,
    Nested,
    Offset,
    is_true,
    offset_of,
)
from robo_sim.physics.obstacles import MAX_OBSTACLES

_ROWS = ("linear-x", "linear-y", "linear-z")
_DRAWN = Cause("these populations are drawn at random with a fixed seed, so not as in Gazebo: {}")


def positions_of(population: Element, omissions: Omissions) -> list[Floats]:
    """The copies' frames. The population's pose turns its region, but not the copies."""
    name = population.get("name", "")
    kind = (population.findtext("distribution/type") or "random").strip()

    def sizes(path: str, default: str) -> list[float]:
        return sizes_in(population, path, default, f"the population {name}")

    columns, rows = (int(sizes(f"distribution/{tag}", "1")[0]) for tag in ("cols", "rows"))
    count = columns * rows if kind == "grid" else int(sizes("model_count", "1")[0])
    check_limit(count, MAX_OBSTACLES, "models")
    size = np.array(sizes("box/size", "1 1 1"))
    if kind == "grid":
        step = np.array(sizes("distribution/step", "0.5 0.5 0"))
        points = step * [(i % columns, i // columns, 0) for i in range(count)] if count else []
        corner = -0.5 * step * (columns - 1, rows - 1, 0)
    elif kind in _ROWS:
        shares = np.full((count, 3), 0.5)
        shares[:, _ROWS.index(kind)] = np.arange(count) / count
        points, corner = size * shares, -0.5 * size
    elif kind in ("random", "uniform"):
        omissions.add(_DRAWN, name)
        shares = np.random.default_rng(list(name.encode())).random((count, 3))
        points, corner = size * shares, -0.5 * size
        if population.find("cylinder") is not None:
            radius, length = (sizes(f"cylinder/{tag}", "1")[0] for tag in ("radius", "length"))
            flat = radius * np.sqrt(shares[:, 0]) * np.exp(1j * math.tau * shares[:, 1])
            points = np.column_stack((flat.real, flat.imag, length * shares[:, 2]))
            corner = np.zeros(3)
    else:
        raise InputError(f"the population {name} has the unknown distribution {shown(kind)}")
    pose = offset_of(population, name).transform
    # Gazebo finds the region's corner before it turns the region.
    return [from_rpy(pose[:3, 3] + corner + pose[:3, :3] @ point, (0, 0, 0)) for point in points]


_NOT_FOUND = Cause(
    "left out, as these models were not found: {}; put the folder that holds them on "
    "GZ_SIM_RESOURCE_PATH",
    Lack.MISSING_ASSETS,
)
_NOT_DOWNLOADED = Cause(
    "left out, as nothing is fetched and these are not in Fuel's cache: {}; get each with "
    "'gz fuel download -u URI'",
    Lack.MISSING_ASSETS,
)
_ACTORS = Cause("left out, as actors are not simulated: {}", Lack.UNSUPPORTED_ELEMENTS)
_NO_MODEL = Cause("left out, as these files hold no model: {}", Lack.UNSUPPORTED_ASSETS)
_PARAMS = Cause(
    "the changes in <experimental:params> are not made to: {}", Lack.UNSUPPORTED_ELEMENTS
)
_FURTHER_MODELS = Cause(
    "left out, as an include takes only a file's first model: {}", Lack.UNSUPPORTED_ELEMENTS
)
_NO_LINK = Cause("left out, as they are in no <link>: collisions of {}", Lack.UNSUPPORTED_ELEMENTS)
_LEVELS = "levels of models inside models"
# What stands in for Gazebo's own ground where that isn't on this machine.
_GROUND = (
    "<sdf><model name='ground_plane'><static>1</static><link name='link'><collision>"
    "<geometry><plane/></geometry></collision></link></model></sdf>"
)


@dataclasses.dataclass(frozen=True)
class Member:
    """A model as its parent names and places it."""

    name: str
    offset: Offset
    assembly: Assembly
    is_merged: bool = False


class Assembler:
    """Each included file is read and assembled once."""

    def __init__(self, documents: Documents, omissions: Omissions) -> None:
        self._documents, self._omissions = documents, omissions
        self._included: dict[str, tuple[Element, Assembly] | None] = {}
        self._open_files: list[str] = []

    def assemble(self, element: Element, file: Path, depth: int = 0) -> Assembly:
        """A <model> or a <world>."""
        check_limit(depth, MAX_DEPTH, _LEVELS)
        name = element.get("name", "")
        is_world = element.tag != "model"
        frames = Frames("the world", "world") if is_world else Frames(name, "__model__")
        made = Assembly(frames, is_true(element.findtext("static")), element.findall("plugin"))
        made.joints += element.findall("joint")
        made.parts += sum(
            len(element.findall(tag)) for tag in ("link", "joint", "frame", "include")
        )
        made.parts += len(element.findall("link/collision"))
        made.elements = sum(len(list(child.iter())) for child in element if child.tag != "model")
        _check_size(made)
        if element.find("collision") is not None:
            self._omissions.add(_NO_LINK, name)
        links = [(link, _offset(link, name)) for link in element.findall("link")]
        for link, offset in links:
            frames.add(link.get("name", ""), offset)
        members = []
        for member in self._members(element, file, depth):
            frames.add_model(member.name, member.offset, member.assembly.frames, member.is_merged)
            members.append(member)
            made.parts += member.assembly.parts
            made.levels = max(made.levels, member.assembly.levels + 1)
            made.elements += member.assembly.elements
            _check_size(made)
        for frame in element.findall("frame"):
            frames.add(frame.get("name", ""), _offset(frame, name), frame.get("attached_to", ""))
        for joint in made.joints:
            child = (joint.findtext("child") or "").strip()
            frames.add(joint.get("name", ""), _offset(joint, name), child)
        made.links += [_link(link, offset, frames, file, name) for link, offset in links]
        for member in members:
            with self._omissions.skipping_unreadable(member.name):
                place = frames.resolve(member.offset)
                if member.is_merged:
                    made.merge(member.assembly, place)
                else:
                    made.models.append(Nested(member.name, place, member.assembly))
        return made

    def _members(self, parent: Element, file: Path, depth: int) -> Iterator[Member]:
        for element in parent:
            name = element.get("name") or element.findtext("uri", element.tag).strip()
            with self._omissions.skipping_unreadable(name):
                if element.tag == "model":
                    yield _member(element, self.assemble(element, file, depth + 1))
                elif element.tag == "include":
                    yield from self._include(element, file, depth)
                elif element.tag == "population":
                    yield from self._population(element, file, depth)
                elif element.tag == "actor":
                    self._omissions.add(_ACTORS, name)

    def _population(self, population: Element, file: Path, depth: int) -> Iterator[Member]:
        for model in population.findall("model")[:1]:
            assembly = self.assemble(model, file, depth + 1)
            for index, frame in enumerate(positions_of(population, self._omissions)):
                yield Member(f"{model.get('name', '')}_clone_{index}", Offset(frame), assembly)

    def _include(self, include: Element, file: Path, depth: int) -> Iterator[Member]:
        """Its name, pose and static replace the model's own, and its plugins add to them."""
        uri = (include.findtext("uri") or "").strip()
        name = (include.findtext("name") or "").strip()
        if not uri:
            raise InputError(f"an <include> in {file.name} has no <uri>")
        if not (found := self._model_at(uri, file, depth)):
            if name:  # others may be placed relative to it
                absent = Assembly(Frames(name, "__model__"), is_absent=True)
                yield Member(name, offset_of(include, name), absent)
            return
        model, assembly = found
        if any(child.tag == "experimental:params" for child in include):
            self._omissions.add(_PARAMS, name or uri)
        assembly = dataclasses.replace(
            assembly,
            is_static=is_true(include.findtext("static") or str(assembly.is_static)),
            plugins=assembly.plugins + include.findall("plugin"),
        )
        member = _member(model, assembly, include)
        yield dataclasses.replace(
            member, name=name or member.name, is_merged=is_true(include.get("merge"))
        )

    def _model_at(self, uri: str, file: Path, depth: int) -> tuple[Element, Assembly] | None:
        path = self._documents.model_file(uri, file)
        if path is None:
            return self._stand_in(uri, file)
        key = os.path.realpath(path)
        if key in self._open_files:
            raise LimitError(f"its includes go round in a circle, through {path}")
        if key not in self._included:
            self._open_files.append(key)
            self._included[key] = None  # if it is unreadable, one report will do
            try:
                self._included[key] = self._model_in(self._documents.read(path), path, depth)
            finally:
                self._open_files.pop()
        return self._included[key]

    def _model_in(self, sdf: Element, path: Path, depth: int) -> tuple[Element, Assembly] | None:
        if models := sdf.findall("model"):
            for other in models[1:]:
                self._omissions.add(_FURTHER_MODELS, other.get("name", ""))
            return models[0], self.assemble(models[0], path, depth + 1)
        if (actor := sdf.find("actor")) is not None:
            self._omissions.add(_ACTORS, actor.get("name", ""))
        elif sdf.find("light") is None:
            self._omissions.add(_NO_MODEL, str(path))
        return None

    def _stand_in(self, uri: str, file: Path) -> tuple[Element, Assembly] | None:
        """For a model that wasn't found. Only the sun and the ground are not missed."""
        names = unquote(uri).lower().replace(" ", "_").split("/")
        name = next((name for name in reversed(names) if name and not name.isdecimal()), "")
        if name == "ground_plane":
            return self._model_in(self._documents.parse(_GROUND, uri), file, 0)
        if name != "sun":
            self._omissions.add(_NOT_DOWNLOADED if uri.startswith("http") else _NOT_FOUND, uri)
        return None


def _check_size(assembly: Assembly) -> None:
    """A few small files that each include the next many times would make billions of parts."""
    check_limit(assembly.parts, MAX_PARTS, "models, links and other parts")
    check_limit(assembly.elements, MAX_ELEMENTS, "XML elements")
    check_limit(assembly.levels, MAX_DEPTH, _LEVELS)


def _member(model: Element, assembly: Assembly, include: Element | None = None) -> Member:
    """With a placement frame, the pose says where that frame is, not where the model is."""
    name, placement = model.get("name", ""), model.get("placement_frame", "")
    posed = model
    if include is not None and include.find("pose") is not None:
        posed, placement = include, (include.findtext("placement_frame") or placement).strip()
    offset = offset_of(posed, name)
    if placement:
        to_model = np.linalg.inv(assembly.frames.place(placement))
        offset = offset._replace(transform=offset.transform @ to_model)
    return Member(name, offset, assembly)


def _offset(element: Element, model: str) -> Offset:
    return offset_of(element, f"{model}::{element.get('name', '')}")


def _link(link: Element, offset: Offset, frames: Frames, file: Path, model: str) -> Link:
    name, place = link.get("name", ""), frames.resolve(offset)
    to_link = np.linalg.inv(place)
    collisions = [
        Collision(
            geometry,
            to_link @ frames.resolve(_offset(element, f"{model}::{name}"), place),
            file,
            not is_true(element.findtext("surface/contact/collide_without_contact")),
        )
        for element in link.findall("collision")
        for geometry in element.findall("geometry")[:1] or [Element("geometry")]
    ]
    return Link(name, place, collisions, link)
