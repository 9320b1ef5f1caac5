"""A parsed SDF model: its links and collisions, its <pose> elements, and its frame graph."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.core.parameters import MAX_COORDINATE
from robo_sim.files.robots.frames import transform_from_quaternion, transform_from_rpy
from robo_sim.files.xml_text import parse_floats

IDENTITY = np.eye(4)


class Collision(NamedTuple):
    """A <collision>, with its transform in its link and the file that defines it."""

    geometry: Element
    transform: Floats
    file: Path
    makes_contact: bool  # one that doesn't is only a trigger zone


class SdfLink(NamedTuple):
    """A <link>, with its transform in its model."""

    name: str
    transform: Floats
    collisions: list[Collision]
    element: Element


class ModelInstance(NamedTuple):
    """One use of a model, with its name and transform in the world or in another model."""

    name: str
    transform: Floats
    model: "SdfModel"


@dataclasses.dataclass
class SdfModel:
    """The contents of a <model> or a <world>. All includes of one file share its lists."""

    frames: "FrameGraph"
    is_static: bool = False
    plugins: list[Element] = dataclasses.field(default_factory=list)
    joints: list[Element] = dataclasses.field(default_factory=list)
    links: list[SdfLink] = dataclasses.field(default_factory=list)
    children: list[ModelInstance] = dataclasses.field(default_factory=list)
    is_missing: bool = False  # its file wasn't found
    # For the size limits; each includes the nested models.
    part_count: int = 1
    element_count: int = 0
    depth: int = 0

    @property
    def is_fixed(self) -> bool:
        """Whether it or a nested model is static, or has a joint to the world."""
        models = list(self.walk())
        parents = (joint.findtext("parent", "").strip() for m in models for joint in m.joints)
        return any(model.is_static for model in models) or "world" in parents

    def merge(self, other: "SdfModel", transform: Floats) -> None:
        """Adopt the contents of another model, which lies at `transform` in this one."""
        self.plugins += other.plugins
        self.joints += other.joints
        self.links += [x._replace(transform=transform @ x.transform) for x in other.links]
        self.children += [x._replace(transform=transform @ x.transform) for x in other.children]

    def walk(self) -> Iterator["SdfModel"]:
        yield self
        for child in self.children:
            yield from child.model.walk()


class RelativePose(NamedTuple):
    """A <pose>: a 4 x 4 transform from a named frame, or from the default one if that is empty."""

    transform: Floats = IDENTITY
    relative_to: str = ""
    legacy_frame: str = ""  # `frame` of SDF 1.5 and 1.6, which may name anything


class FrameGraph:
    """The named frames of one model or of the world. They may be added in any order."""

    def __init__(self, owner: str, root: str = "__model__") -> None:
        self._owner, self._root = owner, root
        self._poses: dict[str, tuple[RelativePose, str]] = {}
        self._nested: dict[str, FrameGraph] = {}
        self._merged: dict[str, str] = {}  # by a frame's name: the model that it came with
        self._resolved: dict[str, Floats] = {"": IDENTITY, root: IDENTITY}

    def add(self, name: str, pose: RelativePose, default_parent: str = "") -> None:
        """Add a frame. The first of a name wins, as old files name a joint like a link."""
        self._poses.setdefault(name, (pose, default_parent))

    def add_model(
        self, name: str, pose: RelativePose, frames: "FrameGraph", is_merged: bool
    ) -> None:
        """Add a nested model's frames as NAME::FRAME, or under their own names if it is merged."""
        if is_merged:
            name = f"merged model {len(self._nested)}"
            self._merged |= dict.fromkeys((*frames._poses, *frames._merged), name)
        self.add(name, pose)
        self._nested.setdefault(name, frames)

    def resolve(self, pose: RelativePose, default: Floats = IDENTITY) -> Floats:
        """A pose's transform in the model. `default` is its parent if it names no frame."""
        parent = self._parent_name(pose)
        return (self.lookup(parent) if parent else default) @ pose.transform

    def lookup(self, name: str) -> Floats:
        """A named frame's transform in the model."""
        chain: dict[str, Floats] = {}
        while name not in self._resolved:
            if name in chain:
                raise InputError(
                    f"the frames of {self._owner} form a cycle through {abbreviate(name)}"
                )
            chain[name], name = self._edge_to_parent(name)
        result = self._resolved[name]
        for child, transform in reversed(chain.items()):
            result = self._resolved[child] = result @ transform
        return result

    def _edge_to_parent(self, name: str) -> tuple[Floats, str]:
        """A frame's transform in its parent, and that parent's name."""
        if name in self._poses:
            pose, default_parent = self._poses[name]
            return pose.transform, self._parent_name(pose) or default_parent
        model, _, inner = name.partition("::")
        if merged := self._merged.get(name) or self._merged.get(model):
            model, inner = merged, name
        if model not in self._nested:
            raise InputError(f"a pose is relative to {abbreviate(name)}, no frame of {self._owner}")
        return self._nested[model].lookup(inner), model

    def _parent_name(self, pose: RelativePose) -> str:
        """The frame that a pose is relative to, or empty. An unknown legacy frame is ignored."""
        is_known = pose.legacy_frame in self._poses or pose.legacy_frame == self._root
        return pose.relative_to or (pose.legacy_frame if is_known else "")


def parse_pose(element: Element, owner: str) -> RelativePose:
    pose = element.find("pose")
    if pose is None:
        return RelativePose()
    label, rotation_format = f"the pose of {owner}", pose.get("rotation_format", "euler_rpy")
    if not (pose.text or "").strip():
        transform = IDENTITY
    elif rotation_format == "euler_rpy":
        values = parse_coordinates(pose.text, 6, label)
        unit = math.radians(1.0) if parse_bool(pose.get("degrees")) else 1.0
        transform = transform_from_rpy(values[:3], [unit * angle for angle in values[3:]])
    elif rotation_format == "quat_xyzw":
        values = parse_coordinates(pose.text, 7, label)
        quaternion = values[3:] if any(values[3:]) else (0, 0, 0, 1)
        transform = transform_from_quaternion(values[:3], quaternion)
    else:
        raise InputError(
            f"{label} has the rotation_format {abbreviate(rotation_format)}, but must have "
            "euler_rpy or quat_xyzw"
        )
    return RelativePose(transform, *(pose.get(key, "").strip() for key in ("relative_to", "frame")))


def parse_sizes(element: Element, path: str, default: str, owner: str) -> list[float]:
    """Parse the non-negative numbers in a child element, as many as its default has."""
    text, label = child_text(element, path) or default, f"the {path} of {owner}"
    values = parse_coordinates(text, len(default.split()), label)
    if min(values) < 0.0:
        raise InputError(f"{label} is {abbreviate(text)}, but must not be negative")
    return values


def parse_coordinates(text: str | None, count: int, label: str) -> list[float]:
    """Parse exactly `count` numbers, each within ±MAX_COORDINATE."""
    values = parse_floats(text, count, label)
    if max(map(abs, values)) > MAX_COORDINATE:
        raise InputError(f"{label} is {abbreviate(text)}, beyond the limit of {MAX_COORDINATE:g}")
    return values


def parse_bool(text: str | None) -> bool:
    return (text or "").strip().lower() in ("true", "1")


def child_text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()
