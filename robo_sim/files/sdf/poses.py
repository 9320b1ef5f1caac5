"""SDF's <pose>, and the named frames that one may be relative to."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import shown
from robo_sim.core.parameters import MAX_COORDINATE
from robo_sim.files.robots.frame_tree import from_quaternion, from_rpy
from robo_sim.files.xml_text import numbers

IDENTITY = np.eye(4)


class Offset(NamedTuple):
    """A 4 x 4 transform from the frame of this name, or from the default one if that is empty."""

    transform: Floats = IDENTITY
    relative_to: str = ""
    old_frame: str = ""  # `frame` of SDF 1.5 and 1.6, which may name anything


def is_true(text: str | None) -> bool:
    """SDF's bool."""
    return (text or "").strip().lower() in ("true", "1")


def lengths(text: str | None, count: int, meaning: str) -> list[float]:
    """Exactly so many numbers, none beyond the largest coordinate."""
    values = numbers(text, count, meaning)
    if max(map(abs, values)) > MAX_COORDINATE:
        raise InputError(f"{meaning} is {shown(text)}, beyond the limit of {MAX_COORDINATE:g}")
    return values


def offset_of(element: Element, owner: str) -> Offset:
    """An element's own <pose>. One that is empty or absent is no offset."""
    pose = element.find("pose")
    if pose is None:
        return Offset()
    meaning, rotation_format = f"the pose of {owner}", pose.get("rotation_format", "euler_rpy")
    if not (pose.text or "").strip():
        transform = IDENTITY
    elif rotation_format == "euler_rpy":
        values = lengths(pose.text, 6, meaning)
        unit = math.radians(1.0) if is_true(pose.get("degrees")) else 1.0
        transform = from_rpy(values[:3], [unit * angle for angle in values[3:]])
    elif rotation_format == "quat_xyzw":
        values = lengths(pose.text, 7, meaning)
        transform = from_quaternion(values[:3], values[3:] if any(values[3:]) else (0, 0, 0, 1))
    else:
        raise InputError(
            f"{meaning} has the rotation_format {shown(rotation_format)}, but must have "
            "euler_rpy or quat_xyzw"
        )
    return Offset(transform, pose.get("relative_to", "").strip(), pose.get("frame", "").strip())


class Frames:
    """The frames of one model or of the world. They may be added in any order."""

    def __init__(self, owner: str, origin: str) -> None:
        self._owner, self._origin = owner, origin
        self._offsets: dict[str, tuple[Offset, str]] = {}
        self._nested: dict[str, Frames] = {}
        self._merged: dict[str, str] = {}  # by a frame's name: the model that it came with
        self._places: dict[str, Floats] = {"": IDENTITY, origin: IDENTITY}

    def add(self, name: str, offset: Offset, default: str = "") -> None:
        """Old files give a link's name to a joint too, so the first use of a name wins."""
        self._offsets.setdefault(name, (offset, default))

    def add_model(self, name: str, offset: Offset, inner: "Frames", is_merged: bool) -> None:
        """Its frames become NAME::FRAME, or keep their own names if it is merged."""
        if is_merged:
            name = f"merged model {len(self._nested)}"
            self._merged |= dict.fromkeys((*inner._offsets, *inner._merged), name)
        self.add(name, offset)
        self._nested.setdefault(name, inner)

    def resolve(self, offset: Offset, default: Floats = IDENTITY) -> Floats:
        """Where an offset leads. `default` is the place of the element that holds it."""
        base = self._base_of(offset)
        return (self.place(base) if base else default) @ offset.transform

    def place(self, name: str) -> Floats:
        """Where the frame of this name is in the model."""
        chain: dict[str, Floats] = {}
        while name not in self._places:
            if name in chain:
                raise InputError(
                    f"the frames of {self._owner} go round in a circle, through {shown(name)}"
                )
            chain[name], name = self._step_from(name)
        place = self._places[name]
        for child, transform in reversed(chain.items()):
            place = self._places[child] = place @ transform
        return place

    def _step_from(self, name: str) -> tuple[Floats, str]:
        """A frame's place in another, and the name of that other."""
        if name in self._offsets:
            offset, default = self._offsets[name]
            return offset.transform, self._base_of(offset) or default
        model, _, inner = name.partition("::")
        if merged := self._merged.get(name) or self._merged.get(model):
            model, inner = merged, name
        if model not in self._nested:
            raise InputError(f"a pose is relative to {shown(name)}, no frame of {self._owner}")
        return self._nested[model].place(inner), model

    def _base_of(self, offset: Offset) -> str:
        is_known = offset.old_frame in self._offsets or offset.old_frame == self._origin
        return offset.relative_to or (offset.old_frame if is_known else "")


class Collision(NamedTuple):
    """A mesh is looked for from `file`."""

    geometry: Element
    frame: Floats
    file: Path
    makes_contact: bool  # one that doesn't is a zone, which only tells who is in it


class Link(NamedTuple):
    """A rigid body."""

    name: str
    frame: Floats
    collisions: list[Collision]
    element: Element


class Nested(NamedTuple):
    """A model in the world, or in another model."""

    name: str
    frame: Floats
    assembly: "Assembly"


@dataclasses.dataclass
class Assembly:
    """What a model or a world holds. All includes of one file share its parts."""

    frames: Frames
    is_static: bool = False
    plugins: list[Element] = dataclasses.field(default_factory=list)
    joints: list[Element] = dataclasses.field(default_factory=list)
    links: list[Link] = dataclasses.field(default_factory=list)
    models: list[Nested] = dataclasses.field(default_factory=list)
    is_absent: bool = False  # its file wasn't found
    parts: int = 1  # itself and all inside it
    elements: int = 0  # of XML, likewise
    levels: int = 0  # of models inside it

    @property
    def is_fixed(self) -> bool:
        """Whether a part of it is static, or has a joint to the world."""
        parts = list(self.with_nested())
        parents = (joint.findtext("parent", "").strip() for part in parts for joint in part.joints)
        return any(part.is_static for part in parts) or "world" in parents

    def merge(self, other: "Assembly", frame: Floats) -> None:
        """Takes the parts of a model at this place as its own."""
        self.plugins += other.plugins
        self.joints += other.joints
        self.links += [link._replace(frame=frame @ link.frame) for link in other.links]
        self.models += [model._replace(frame=frame @ model.frame) for model in other.models]

    def with_nested(self) -> Iterator["Assembly"]:
        """This one, and those at any level inside it."""
        yield self
        for model in self.models:
            yield from model.assembly.with_nested()
