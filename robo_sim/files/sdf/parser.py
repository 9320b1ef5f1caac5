"""Parses SDF documents into models, expanding xacro, URDF, includes and populations."""

import dataclasses
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.files.access import MEGABYTE, read_text
from robo_sim.files.model_errors import (
    MAX_PARTS,
    LimitError,
    NotSdfError,
    OmissionCode,
    WarningLog,
    check_limit,
)
from robo_sim.files.packages import UriResolver
from robo_sim.files.sdf.model import (
    Collision,
    FrameGraph,
    ModelInstance,
    RelativePose,
    SdfLink,
    SdfModel,
    child_text,
    parse_bool,
    parse_pose,
    parse_sizes,
)
from robo_sim.files.urdf import Urdf
from robo_sim.files.xml_text import needs_xacro, parse_xml, run_xacro
from robo_sim.physics.surroundings import MAX_OBSTACLES
from robo_sim.physics.volumes import translation

MAX_BYTES = 20 * MEGABYTE  # of XML, in a world and all that it includes
MAX_DEPTH = 20  # models inside models
MAX_ELEMENTS = 5_000_000  # of XML, counted at each use
# Other formats that use a world's file extensions, each with a pattern that gives it away.
_OTHER_FORMATS = {
    r"<%": "not SDF yet, but an ERB template; use the output of 'erb FILE'",
    r"\{%": "not SDF yet, but a Jinja template",
    r"\Aversion https://git-lfs": "is only a Git LFS pointer; fetch the file with 'git lfs pull'",
    r"\A#VRML_SIM": "is a world of the Webots simulator, not Gazebo's SDF; give a Nav2 map of it",
    r'(?m)^[ \t]*(include[ \t]+"|define[ \t]+\w+[ \t]+\w+|resolution[ \t]+[\d.]|\w+\s?\()': (
        "is in the format of the Stage simulator, not Gazebo's SDF; give its floor plan's bitmap "
        "as the image of a Nav2 map"
    ),
}
# For Gazebo's own ground_plane, where that isn't on this machine.
_GROUND_PLANE = (
    "<sdf><model name='ground_plane'><static>1</static><link name='link'><collision>"
    "<geometry><plane/></geometry></collision></link></model></sdf>"
)
_LINEAR_DISTRIBUTIONS = ("linear-x", "linear-y", "linear-z")
_NESTING = "levels of models inside models"
_ACTORS = "left out, as actors are not simulated: {}"
_NOT_FOUND = (
    "left out, as these models were not found: {}; put the folder that holds them on "
    "GZ_SIM_RESOURCE_PATH"
)
_NOT_DOWNLOADED = (
    "left out, as nothing is fetched and these are not in Fuel's cache: {}; get each with "
    "'gz fuel download -u URI'"
)


class _Child(NamedTuple):
    """A nested or included model whose pose is not resolved yet."""

    name: str
    pose: RelativePose
    model: SdfModel
    is_merged: bool = False


class SdfParser:
    """Parses one world and all that it includes, reading each file once."""

    def __init__(self, resolver: UriResolver, log: WarningLog) -> None:
        self._resolver, self._log, self._bytes_read = resolver, log, 0
        self._configs: dict[Path, Path] = {}  # by model.config: the SDF file that it names
        self._included: dict[str, tuple[Element, SdfModel] | None] = {}
        self._include_stack: list[str] = []

    def load_file(self, path: Path) -> Element:
        """Read an SDF, URDF or xacro file as an <sdf> element, expanding and converting it."""
        root = self._parse_xml(read_text(path, MAX_BYTES), str(path))
        if (path.suffix.lower() == ".xacro" or _has_xacro_tags(root)) and needs_xacro(root):
            root = self._parse_xml(run_xacro(path), str(path))
        return _to_sdf(root, str(path), path)

    def load_text(self, text: str, source: str) -> Element:
        """Parse SDF or URDF text as an <sdf> element. Xacro is refused."""
        root = self._parse_xml(text.removeprefix("\ufeff"), source)
        if _has_xacro_tags(root):
            raise InputError(f"{source}: has xacro's macros; give the output of 'xacro FILE'")
        return _to_sdf(root, source, None)

    def find_model_file(self, uri: str, referrer: Path) -> Path | None:
        """The file that a model's URI names; of those in a model.config, the newest version."""
        path = self._resolver.find(uri, referrer, is_model=True)
        if path and path.name == "model.config":
            if path not in self._configs:
                config = self._parse_xml(read_text(path, MAX_BYTES), str(path))
                newest = max(config.findall("sdf"), key=_version_numbers, default=Element(""))
                self._configs[path] = path.parent / (newest.text or "model.sdf").strip()
            path = self._configs[path]
        return path if path and self._resolver.is_file(path) else None

    def parse_model(self, element: Element, file: Path, depth: int = 0) -> SdfModel:
        """Parse a <model> or a <world> with all it nests or includes, and resolve the poses."""
        check_limit(depth, MAX_DEPTH, _NESTING)
        name = element.get("name", "")
        frames = FrameGraph(name) if element.tag == "model" else FrameGraph("the world", "world")
        is_static = parse_bool(element.findtext("static"))
        model = SdfModel(frames, is_static, element.findall("plugin"), element.findall("joint"))
        for path in ("link", "joint", "frame", "include", "link/collision"):
            model.part_count += len(element.findall(path))
        model.element_count = sum(len(list(item.iter())) for item in element if item.tag != "model")
        _check_size(model)
        if element.find("collision") is not None:
            self._log.unsupported("left out, as they are in no <link>: collisions of {}", name)

        links = [(link, _scoped_pose(link, name)) for link in element.findall("link")]
        for link, pose in links:
            frames.add(link.get("name", ""), pose)
        children = []
        for child in self._parse_children(element, file, depth):
            frames.add_model(child.name, child.pose, child.model.frames, child.is_merged)
            children.append(child)
            model.part_count += child.model.part_count
            model.element_count += child.model.element_count
            model.depth = max(model.depth, child.model.depth + 1)
            _check_size(model)
        for item in element.findall("frame"):
            frames.add(item.get("name", ""), _scoped_pose(item, name), item.get("attached_to", ""))
        for item in model.joints:
            frames.add(item.get("name", ""), _scoped_pose(item, name), child_text(item, "child"))

        # A pose may be relative to a later frame, so none is resolved until all are added.
        model.links += [_parse_link(link, pose, frames, file, name) for link, pose in links]
        for child in children:
            with self._log.skip_on_error(child.name):
                transform = frames.resolve(child.pose)
                if child.is_merged:
                    model.merge(child.model, transform)
                else:
                    model.children.append(ModelInstance(child.name, transform, child.model))
        return model

    def _parse_children(self, parent: Element, file: Path, depth: int) -> Iterator[_Child]:
        """Yield nested, included and population models. Actors and bad ones become warnings."""
        for element in parent:
            name = element.get("name") or element.findtext("uri", element.tag).strip()
            with self._log.skip_on_error(name):
                if element.tag == "model":
                    yield _place_child(element, self.parse_model(element, file, depth + 1))
                elif element.tag == "include":
                    yield from self._parse_include(element, file, depth)
                elif element.tag == "population" and (item := element.find("model")) is not None:
                    model, prefix = self.parse_model(item, file, depth + 1), item.get("name", "")
                    for index, position in enumerate(_population_positions(element, self._log)):
                        pose = RelativePose(translation(*position))
                        yield _Child(f"{prefix}_clone_{index}", pose, model)
                elif element.tag == "actor":
                    self._log.unsupported(_ACTORS, name)

    def _parse_include(self, include: Element, file: Path, depth: int) -> Iterator[_Child]:
        """Yield an include's model, with the include's name, pose, static flag and plugins."""
        uri, name = child_text(include, "uri"), child_text(include, "name")
        if not uri:
            raise InputError(f"an <include> in {file.name} has no <uri>")
        if not (loaded := self._load_included(uri, file, depth)):
            if name:  # other models may be placed relative to it
                placeholder = SdfModel(FrameGraph(name), is_missing=True)
                yield _Child(name, parse_pose(include, name), placeholder)
            return
        element, model = loaded
        if any(item.tag == "experimental:params" for item in include):
            text = "the changes in <experimental:params> are not made to: {}"
            self._log.unsupported(text, name or uri)
        is_static = parse_bool(include.findtext("static") or str(model.is_static))
        plugins = model.plugins + include.findall("plugin")
        model = dataclasses.replace(model, is_static=is_static, plugins=plugins)
        child = _place_child(element, model, include)
        yield child._replace(name=name or child.name, is_merged=parse_bool(include.get("merge")))

    def _load_included(self, uri: str, file: Path, depth: int) -> tuple[Element, SdfModel] | None:
        """Find and parse the model of a URI, once. Gazebo's ground plane and sun may be missing."""
        path = self.find_model_file(uri, file)
        if path is None:
            names = unquote(uri).lower().replace(" ", "_").split("/")
            name = next((name for name in reversed(names) if name and not name.isdecimal()), "")
            if name == "ground_plane":
                return self._first_model(self.load_text(_GROUND_PLANE, uri), file, 0)
            if name != "sun":
                text = _NOT_DOWNLOADED if uri.startswith("http") else _NOT_FOUND
                self._log.add(text, uri, OmissionCode.MISSING_ASSETS)
            return None
        key = os.path.realpath(path)
        if key in self._include_stack:
            raise LimitError(f"its includes form a cycle through {path}")
        if key not in self._included:
            self._include_stack.append(key)
            self._included[key] = None  # so that an unreadable file is reported once
            try:
                self._included[key] = self._first_model(self.load_file(path), path, depth)
            finally:
                self._include_stack.pop()
        return self._included[key]

    def _first_model(self, sdf: Element, path: Path, depth: int) -> tuple[Element, SdfModel] | None:
        """Parse the first model of an included file, and warn of what else it holds."""
        if models := sdf.findall("model"):
            for other in models[1:]:
                text = "left out, as an include takes only a file's first model: {}"
                self._log.unsupported(text, other.get("name", ""))
            return models[0], self.parse_model(models[0], path, depth + 1)
        if (actor := sdf.find("actor")) is not None:
            self._log.unsupported(_ACTORS, actor.get("name", ""))
        elif sdf.find("light") is None:
            text = "left out, as these files hold no model: {}"
            self._log.add(text, str(path), OmissionCode.UNSUPPORTED_ASSETS)
        return None

    def _parse_xml(self, text: str, source: str) -> Element:
        """Parse XML within the world's size limit. The error names a format that is not XML."""
        self._bytes_read += len(text)
        if self._bytes_read > MAX_BYTES:
            limit = MAX_BYTES // MEGABYTE
            raise LimitError(f"{source}: takes the XML past the limit of {limit} MB")
        try:
            return parse_xml(text, source)
        except InputError:
            for pattern, cause in _OTHER_FORMATS.items():
                if ("<sdf" not in text or "%" in pattern) and re.search(pattern, text):
                    raise NotSdfError(f"{source}: {cause}") from None
            raise


def _has_xacro_tags(root: Element) -> bool:
    return any(element.tag.startswith("xacro:") for element in root.iter())


def _to_sdf(root: Element, source: str, file: Path | None) -> Element:
    if root.tag == "robot":
        return Urdf(root, file).to_sdf()
    if root.tag != "sdf":
        raise NotSdfError(f"{source}: not SDF: it holds <{abbreviate(root.tag, str)}>, not <sdf>")
    return root


def _version_numbers(element: Element) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", element.get("version", ""))]


def _check_size(model: SdfModel) -> None:
    """Enforce the size limits, as files that each include the next many times grow to billions."""
    check_limit(model.part_count, MAX_PARTS, "models, links and other parts")
    check_limit(model.element_count, MAX_ELEMENTS, "XML elements")
    check_limit(model.depth, MAX_DEPTH, _NESTING)


def _place_child(element: Element, model: SdfModel, include: Element | None = None) -> _Child:
    """Give a model its own pose or its include's. With a placement frame, that is the frame's."""
    name, placement = element.get("name", ""), element.get("placement_frame", "")
    if include is not None and include.find("pose") is not None:
        element, placement = include, (include.findtext("placement_frame") or placement).strip()
    pose = parse_pose(element, name)
    if placement:
        to_model = np.linalg.inv(model.frames.lookup(placement))
        pose = pose._replace(transform=pose.transform @ to_model)
    return _Child(name, pose, model)


def _scoped_pose(element: Element, scope: str) -> RelativePose:
    """Parse an element's <pose>, which errors name as SCOPE::NAME."""
    return parse_pose(element, f"{scope}::{element.get('name', '')}")


def _parse_link(
    link: Element, pose: RelativePose, frames: FrameGraph, file: Path, model: str
) -> SdfLink:
    name, transform = link.get("name", ""), frames.resolve(pose)
    to_link = np.linalg.inv(transform)
    collisions = [
        Collision(
            geometry,
            to_link @ frames.resolve(_scoped_pose(element, f"{model}::{name}"), transform),
            file,
            not parse_bool(element.findtext("surface/contact/collide_without_contact")),
        )
        for element in link.findall("collision")
        for geometry in element.findall("geometry")[:1] or [Element("geometry")]
    ]
    return SdfLink(name, transform, collisions, link)


def _population_positions(population: Element, log: WarningLog) -> list[Floats]:
    """The positions of a <population>'s clones. Its pose rotates the region, but not the clones."""
    name = population.get("name", "")
    kind = (population.findtext("distribution/type") or "random").strip()

    def sizes(path: str, default: str) -> list[float]:
        return parse_sizes(population, path, default, f"the population {name}")

    columns, rows = (int(sizes(f"distribution/{tag}", "1")[0]) for tag in ("cols", "rows"))
    count = columns * rows if kind == "grid" else int(sizes("model_count", "1")[0])
    check_limit(count, MAX_OBSTACLES, "models")
    size = np.array(sizes("box/size", "1 1 1"))
    if kind == "grid":
        step = np.array(sizes("distribution/step", "0.5 0.5 0"))
        points = step * [(i % columns, i // columns, 0) for i in range(count)] if count else []
        corner = -0.5 * step * (columns - 1, rows - 1, 0)
    elif kind in _LINEAR_DISTRIBUTIONS:
        fractions = np.full((count, 3), 0.5)
        fractions[:, _LINEAR_DISTRIBUTIONS.index(kind)] = np.arange(count) / count
        points, corner = size * fractions, -0.5 * size
    elif kind in ("random", "uniform"):
        text = "these populations are drawn at random with a fixed seed, so not as in Gazebo: {}"
        log.add(text, name)
        fractions = np.random.default_rng(list(name.encode())).random((count, 3))
        points, corner = size * fractions, -0.5 * size
        if population.find("cylinder") is not None:
            radius, length = (sizes(f"cylinder/{tag}", "1")[0] for tag in ("radius", "length"))
            xy = radius * np.sqrt(fractions[:, 0]) * np.exp(1j * math.tau * fractions[:, 1])
            points = np.column_stack((xy.real, xy.imag, length * fractions[:, 2]))
            corner = np.zeros(3)
    else:
        raise InputError(f"the population {name} has the unknown distribution {abbreviate(kind)}")
    pose = parse_pose(population, name).transform
    # Gazebo finds the region's corner before it rotates the region.
    return [pose[:3, 3] + corner + pose[:3, :3] @ point for point in points]
