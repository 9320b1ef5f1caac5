"""The parts of a model. Each `frame` is a 4 x 4 place in the part that holds it."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from robo_sim.core.geometry import Floats
from robo_sim.files.worlds.sdf.poses import Frames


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
