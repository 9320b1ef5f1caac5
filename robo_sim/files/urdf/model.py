"""A URDF's links and joints, placed in the base frame with every joint at zero."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.files.packages import Checkout
from robo_sim.files.robots.frame_tree import FrameTree, base_among, from_rpy
from robo_sim.files.xml_text import numbers

MAX_JOINTS = 1000


class Joint(NamedTuple):
    """Its axis is a unit vector in its child's frame."""

    name: str
    kind: str
    child: str
    axis: Floats
    element: Element


class Model:
    """`file` is where the meshes are looked for from; a bag's description has none."""

    def __init__(self, robot: Element, file: Path | None) -> None:
        self.robot, self.file, self.tree = robot, file, FrameTree()
        self.checkout = Checkout(file) if file else None
        self.meshes: dict[Path, Floats | None] = {}
        self.lacks_library = False  # for a mesh
        self.links = {_frame(link, "name"): link for link in robot.findall("link")}
        self.joints: dict[str, Joint] = {}  # by child
        elements = robot.findall("joint")
        if not self.links:
            raise InputError("has no links; if it holds only macros, give the file that uses them")
        if max(len(elements), len(self.links) - 1) > MAX_JOINTS:
            raise InputError(f"has more than the limit of {MAX_JOINTS:,} joints")
        for element in elements:
            self._add_joint(element)
        roots = {self.tree.chain(link)[-1] for link in self.links}
        if circle := roots & self.joints.keys():
            raise InputError(f"its joints go round in a circle, through {min(circle)}")
        attached = [link for link in self.links if link in self.joints]
        first = (attached or list(self.links))[0]
        self.base = base_among(self.tree, self.links) or self.tree.chain(first)[-1]
        root = self.tree.chain(self.base)[-1]
        to_base = np.linalg.inv(self.tree.in_root(self.base))
        self.places: dict[str, Floats] = {
            link: to_base @ self.tree.in_root(link)
            for link in self.links
            if self.tree.chain(link)[-1] == root
        }

    def turn(self, yaw: float) -> None:
        """Turn all places about the base frame's z axis."""
        turn = from_rpy((0.0, 0.0, 0.0), (0.0, 0.0, yaw))
        self.places = {link: turn @ place for link, place in self.places.items()}

    def joints_above(self, link: str) -> list[Joint]:
        """Those between this link and the base, the link's own first."""
        shared = set(self.tree.chain(self.base))
        return [self.joints[child] for child in self.tree.chain(link) if child not in shared]

    def axis_of(self, joint: Joint) -> Floats:
        """In the base frame."""
        return self.places[joint.child][:3, :3] @ joint.axis

    def _add_joint(self, element: Element) -> None:
        name = element.get("name", "")
        parent, child = (_frame(element.find(tag), "link") for tag in ("parent", "child"))
        for link in (parent, child):
            if link not in self.links:
                raise InputError(f"the joint {name} joins the link '{link}', which is not defined")
        if child in self.joints:
            raise InputError(f"the link {child} hangs from two joints")
        self.tree.add(parent, child, origin_of(element, f"the joint {name}"))
        given = element.find("axis")
        text = "1 0 0" if given is None else given.get("xyz", "1 0 0")
        axis = np.array(numbers(text, 3, f"the axis of the joint {name}"))
        axis /= np.linalg.norm(axis) or 1.0  # exporters give a fixed joint three zeros
        self.joints[child] = Joint(name, element.get("type", ""), child, axis, element)


def origin_of(element: Element, owner: str) -> Floats:
    """The transform in an element's <origin>."""
    origin = element.find("origin")
    given = {} if origin is None else origin.attrib
    return from_rpy(
        *(numbers(given.get(key, "0 0 0"), 3, f"the {key} of {owner}") for key in ("xyz", "rpy"))
    )


def _frame(element: Element | None, key: str) -> str:
    return "" if element is None else element.get(key, "").lstrip("/")
