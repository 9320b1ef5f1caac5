"""Reads a URDF as SDF to spawn or as a kinematic model, and writes the simulated robot's URDF."""

import contextlib
import math
import os
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME, TRUTH_FRAME, mount_joint, wheel_frames
from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.parameters import Parameters, has_lidar, wheel_joints
from robo_sim.files.meshes import MeshLoader
from robo_sim.files.model_errors import LimitError, WarningLog
from robo_sim.files.packages import UriResolver, resolve_ros_uri
from robo_sim.files.robots.frames import FrameTree, find_base_frame, transform_from_rpy
from robo_sim.files.xml_text import parse_floats
from robo_sim.physics import volumes

MAX_JOINTS = 1000
_SIDES = 32  # of a round shape; within 0.5% of its radius

WHEEL_WIDTH = 0.13  # of the track; only for drawing
_GHOST_SCALE = 0.95  # two faces in one plane would flicker where robot and ghost overlap
_COLORS = {"belief": "0.0 0.45 0.70 1", "truth": "0.84 0.37 0.0 1", "tyre": "0.15 0.15 0.15 1"}

_Vector = tuple[float, ...]


class Joint(NamedTuple):
    name: str
    type: str
    parent: str
    child: str
    element: Element


class Urdf:
    """A URDF's links and joints. `file` is where it was read from, unless it came as text."""

    def __init__(self, robot: Element, file: Path | None) -> None:
        self.robot, self.file = robot, file
        # TF drops a leading slash.
        self.links = {link.get("name", "").lstrip("/"): link for link in robot.findall("link")}
        if not self.links:
            raise InputError("has no links; if it holds only macros, give the file that uses them")
        self.joints = list(map(_parse_joint, robot.findall("joint")))

    def mesh_uri(self, mesh: Element) -> str:
        """The URI to load a <mesh> by: its file in the nearest copy of its package, if any."""
        uri = mesh.get("filename", "").strip()
        path = resolve_ros_uri(uri, self.file) if self.file else None
        return str(path.absolute()) if path and os.path.isfile(path) else uri

    def to_sdf(self) -> Element:
        """Convert it to an <sdf>, as Gazebo does: poses, shapes, joints, plugins and sensors."""
        sdf = Element("sdf")
        model = SubElement(sdf, "model", name=self.robot.get("name", ""))
        for tag in ("plugin", "static"):
            model.extend(self.robot.findall(f"gazebo/{tag}"))
        joints = {joint.child: joint for joint in self.joints}
        for name, element in self.links.items():
            link = SubElement(model, "link", name=name)
            if joint := joints.get(name):
                link.append(_sdf_pose(joint.element, f"the joint {joint.name}", joint.parent))
            link.extend(element.findall("visual"))
            for collision in element.findall("collision"):
                converted = SubElement(link, "collision")
                converted.append(_sdf_pose(collision, f"a collision of {name}"))
                for shape in collision.findall("geometry/*"):
                    sizes = SubElement(SubElement(converted, "geometry"), shape.tag)
                    for key, value in shape.attrib.items():  # which are elements in SDF
                        SubElement(sizes, key).text = value
                    if "filename" in shape.attrib:
                        SubElement(sizes, "uri").text = self.mesh_uri(shape)
        model.findall("link")[0].extend(self.robot.findall("gazebo/sensor"))
        for joint in joints.values():
            converted = SubElement(model, "joint", joint.element.attrib)
            SubElement(converted, "parent").text = joint.parent
            SubElement(converted, "child").text = joint.child
        return sdf


class KinematicModel:
    """A URDF's links and shapes in the robot's base frame, with every joint at zero."""

    def __init__(self, urdf: Urdf) -> None:
        if max(len(urdf.joints), len(urdf.links) - 1) > MAX_JOINTS:
            raise InputError(f"has more than the limit of {MAX_JOINTS:,} joints")
        self.urdf, self.tree = urdf, FrameTree()
        self.meshes = MeshLoader(UriResolver(urdf.file), WarningLog()) if urdf.file else None
        self.joints: dict[str, Joint] = {}  # by child link
        self._axes: dict[str, Floats] = {}  # by child link, in its frame
        for joint in urdf.joints:
            self._add_joint(joint)
        roots = {link: self.tree.path_to_root(link)[-1] for link in urdf.links}
        if cycle := self.joints.keys() & roots.values():
            raise InputError(f"its joints form a cycle through {min(cycle)}")
        attached = [link for link in urdf.links if link in self.joints] or list(urdf.links)
        self.base = find_base_frame(self.tree, urdf.links) or roots[attached[0]]
        to_base = np.linalg.inv(self.tree.transform_in_root(self.base))
        self.transforms: dict[str, Floats] = {
            link: to_base @ self.tree.transform_in_root(link)
            for link in urdf.links
            if roots[link] == roots[self.base]
        }

    def rotate(self, yaw: float) -> None:
        """Rotate all links about the base frame's z axis."""
        rotation = transform_from_rpy((0.0, 0.0, 0.0), (0.0, 0.0, yaw))
        self.transforms = {link: rotation @ old for link, old in self.transforms.items()}

    def joints_to_base(self, link: str) -> list[Joint]:
        """The joints between a link and the base, the link's own first."""
        shared = set(self.tree.path_to_root(self.base))
        return [self.joints[child] for child in self.tree.path_to_root(link) if child not in shared]

    def joint_axis(self, joint: Joint) -> Floats:
        """A joint's axis, as a unit vector in the base frame."""
        return self.transforms[joint.child][:3, :3] @ self._axes[joint.child]

    def link_shapes(self, link: str, tag: str) -> list[Floats | None]:
        """The vertices of each collision or visual of a link, or None for an unreadable mesh."""
        shapes = []
        for element in self.urdf.links[link].findall(tag):
            origin = transform_from_rpy(*_parse_origin(element, f"a {tag} of {link}"))
            pose = self.transforms[link] @ origin
            for shape in element.findall("geometry/*"):
                points = self._shape_vertices(shape, f"the {shape.tag} of {link}")
                shapes.append(None if points is None else volumes.transform_points(points, pose))
        return shapes

    def _add_joint(self, joint: Joint) -> None:
        owner = f"the joint {joint.name}"
        for link in (joint.parent, joint.child):
            if link not in self.urdf.links:
                raise InputError(f"{owner} joins the link '{link}', which is not defined")
        if joint.child in self.joints:
            raise InputError(f"the link {joint.child} is the child of two joints")
        origin = transform_from_rpy(*_parse_origin(joint.element, owner))
        self.tree.add(joint.parent, joint.child, origin)
        text = child_attribute(joint.element, "axis", "xyz", "1 0 0")
        axis = np.array(parse_floats(text, 3, f"the axis of {owner}"))
        axis /= np.linalg.norm(axis) or 1.0  # exporters give a fixed joint three zeros
        self.joints[joint.child], self._axes[joint.child] = joint, axis

    def _shape_vertices(self, shape: Element, owner: str) -> Floats | None:
        """A shape's vertices in its own frame, or None for a mesh that can't be read."""

        def sizes(key: str, count: int = 1, default: str = "") -> Floats:
            return np.array(parse_floats(shape.get(key, default), count, f"the {key} of {owner}"))

        if shape.tag == "box":  # exact corners, so that a symmetric footprint rounds symmetrically
            return _rim_vertices(volumes.unit_cube()).round(12) * sizes("size", 3)
        if shape.tag == "sphere":
            sphere = volumes.unit_sphere(_SIDES)
            great_circles = sphere[np.isclose(sphere, 0.0).any(axis=2)]
            return np.asarray(great_circles * sizes("radius"))
        if shape.tag in ("cylinder", "capsule"):
            (radius,), (length,) = sizes("radius"), sizes("length")
            rims = _rim_vertices(volumes.unit_cylinder(_SIDES))
            return np.asarray(rims * (radius, radius, length))
        mesh = None
        if self.meshes and self.urdf.file:
            with contextlib.suppress(LimitError):  # the robot's other values are still of use
                mesh = self.meshes.load(self.urdf.mesh_uri(shape), self.urdf.file)
        return None if mesh is None else mesh.reshape(-1, 3) * sizes("scale", 3, "1 1 1")


def _parse_joint(joint: Element) -> Joint:
    parent, child = (child_attribute(joint, tag, "link").lstrip("/") for tag in ("parent", "child"))
    return Joint(joint.get("name", ""), joint.get("type", ""), parent, child, joint)


def _rim_vertices(prism: Floats) -> Floats:
    """A prism's vertices, without the centers of its ends, which are no corners of an outline."""
    return np.asarray(prism[prism[:, :, :2].any(axis=2)])


def _parse_origin(element: Element, owner: str) -> list[list[float]]:
    texts = {key: child_attribute(element, "origin", key, "0 0 0") for key in ("xyz", "rpy")}
    return [parse_floats(text, 3, f"the {key} of {owner}") for key, text in texts.items()]


def _sdf_pose(element: Element, owner: str, relative_to: str = "") -> Element:
    """Convert an element's URDF <origin> to an SDF <pose>."""
    xyz, rpy = _parse_origin(element, owner)
    pose = Element("pose", relative_to=relative_to)
    pose.text = " ".join(map(repr, xyz + rpy))
    return pose


def child_attribute(parent: Element, tag: str, key: str, default: str = "") -> str:
    """An attribute of the first child element with this tag, or the default."""
    return next((child.get(key, default) for child in parent.findall(tag)), default)


class TfLink(NamedTuple):
    """A frame of the robot and its pose in its parent, without frame_prefix."""

    parent: str
    name: str
    pose: Pose = Pose()
    height: float = 0.0
    joint: str = ""  # only a wheel has one


def wheel_links(parameters: Parameters) -> list[TfLink]:
    """The wheels' frames: the left and then the right ones, each side from front to back."""
    links, radius = [], parameters.wheel_radius
    left, right = wheel_joints(parameters)
    for side, y_factor, joints in (("left", 0.5, left), ("right", -0.5, right)):
        for index, name in enumerate(wheel_frames(side, len(joints))):
            x = 2.2 * radius * (0.5 * (len(joints) - 1) - index)
            pose = Pose(x, y_factor * parameters.wheel_separation)
            links.append(TfLink("base_link", name, pose, radius, joints[index]))
    return links


def fixed_links(parameters: Parameters) -> list[TfLink]:
    """The sensors' frames, and base_link and base_footprint, which Nav2's defaults both need."""
    base = parameters.base_frame_id
    links = [TfLink(base, "base_link"), TfLink("base_link", parameters.imu_frame_id or base)]
    if has_lidar(parameters):
        pose = Pose(*parameters.scan_pose)
        links.insert(0, TfLink("base_link", parameters.scan_frame_id, pose, parameters.scan_height))
        if parameters.odom_frame_id != "base_footprint":
            links.append(TfLink(base, "base_footprint"))
    # A name that is used twice is one frame. base_link can't be its own parent.
    unique = {link.name: link for link in reversed(links) if link.parent != link.name != base}
    return list(unique.values())[::-1]


def simulator_links(parameters: Parameters) -> tuple[list[TfLink], list[TfLink]]:
    """The simulator's moving TF links (ground truth, then any wheels), and its static ones."""
    moving, fixed = [TfLink(MAP_FRAME, TRUTH_FRAME)], []
    if parameters.publish_description:
        moving, fixed = moving + wheel_links(parameters), fixed_links(parameters)
    if parameters.map_to_odom == "fixed":
        fixed.append(TfLink(MAP_FRAME, parameters.odom_frame_id))
    return moving, fixed


def robot_urdf(parameters: Parameters) -> str:
    """The robot's URDF, whose base frame is on the ground between the wheels."""
    robot, prefix = Element("robot", name="robo_sim"), parameters.frame_prefix
    base = SubElement(robot, "link", name=prefix + parameters.base_frame_id)
    _add_body_visuals(base, parameters, "belief", 1.0)
    for link in wheel_links(parameters) + fixed_links(parameters):
        element = SubElement(robot, "link", name=prefix + link.name)
        kind = "continuous" if link.joint else "fixed"
        joint = SubElement(robot, "joint", name=link.joint or mount_joint(link.name), type=kind)
        SubElement(joint, "parent", link=prefix + link.parent)
        SubElement(joint, "child", link=prefix + link.name)
        _add_origin(joint, (*link.pose[:2], link.height), (0, 0, link.pose.yaw))
        if link.joint:
            SubElement(joint, "axis", xyz="0 1 0")
            _add_wheel_visual(element, parameters, (0.0, 0.0, 0.0), "tyre", 1.0)
        elif link.name == parameters.scan_frame_id:
            radius = 0.15 * parameters.wheel_separation
            _add_visual(element, (0, 0, 0), "tyre", "cylinder", radius=radius, length=radius)
    return tostring(robot, encoding="unicode")


def ghost_urdf(parameters: Parameters) -> str:
    """The URDF that shows the true pose: a slightly smaller robot as one link, base_link_truth."""
    robot = Element("robot", name="robo_sim_truth")
    element = SubElement(robot, "link", name=parameters.frame_prefix + TRUTH_FRAME)
    _add_body_visuals(element, parameters, "truth", _GHOST_SCALE)
    for link in wheel_links(parameters):
        _add_wheel_visual(element, parameters, (*link.pose[:2], link.height), "truth", _GHOST_SCALE)
    return tostring(robot, encoding="unicode")


def _add_body_visuals(link: Element, parameters: Parameters, color: str, scale: float) -> None:
    track, radius = parameters.wheel_separation, parameters.wheel_radius
    if parameters.footprint:
        corners = np.reshape(parameters.footprint, (-1, 2))
        center = 0.5 * (corners.min(axis=0) + corners.max(axis=0))
        box_size = _format_floats(*scale * np.ptp(corners, axis=0), scale * radius)
        _add_visual(link, (*center, radius), color, "box", size=box_size)
    else:
        size = scale * (parameters.robot_radius or 0.43 * track)
        _add_visual(link, (0, 0, radius), color, "cylinder", radius=size, length=scale * radius)
    caster = (-0.33 * track, 0, 0.3 * radius)
    _add_visual(link, caster, color, "sphere", radius=0.3 * scale * radius)


def _add_wheel_visual(
    link: Element, parameters: Parameters, center: _Vector, color: str, scale: float
) -> None:
    radius = scale * parameters.wheel_radius
    width = WHEEL_WIDTH * scale * parameters.wheel_separation
    _add_visual(link, center, color, "cylinder", math.pi / 2, radius=radius, length=width)


def _add_visual(
    link: Element, center: _Vector, color: str, shape: str, roll: float = 0.0, **size: float | str
) -> None:
    visual = SubElement(link, "visual")
    _add_origin(visual, center, (roll, 0, 0))
    SubElement(SubElement(visual, "geometry"), shape, {key: str(size[key]) for key in size})
    SubElement(SubElement(visual, "material", name=color), "color", rgba=_COLORS[color])


def _add_origin(parent: Element, xyz: _Vector, rpy: _Vector) -> None:
    SubElement(parent, "origin", xyz=_format_floats(*xyz), rpy=_format_floats(*rpy))


def _format_floats(*values: float) -> str:
    return " ".join(f"{value:.6g}" for value in values)
