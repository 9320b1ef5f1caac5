"""The simulated robot's TF links, and URDFs of the robot and of a ghost at its true pose."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from robo_sim.core.frames import MAP_FRAME, TRUTH_FRAME, mount_joint, wheel_frames
from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters, has_lidar, wheel_joints

WHEEL_WIDTH = 0.13  # of the track; only for drawing
_GHOST_SCALE = 0.95  # two faces in one plane would flicker where robot and ghost overlap
_COLORS = {"belief": "0.0 0.45 0.70 1", "truth": "0.84 0.37 0.0 1", "tyre": "0.15 0.15 0.15 1"}

_Vector = tuple[float, ...]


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
    _add_body(base, parameters, "belief", 1.0)
    for link in wheel_links(parameters) + fixed_links(parameters):
        element = SubElement(robot, "link", name=prefix + link.name)
        kind = "continuous" if link.joint else "fixed"
        joint = SubElement(robot, "joint", name=link.joint or mount_joint(link.name), type=kind)
        SubElement(joint, "parent", link=prefix + link.parent)
        SubElement(joint, "child", link=prefix + link.name)
        _add_origin(joint, (*link.pose[:2], link.height), (0, 0, link.pose.yaw))
        if link.joint:
            SubElement(joint, "axis", xyz="0 1 0")
            _add_wheel(element, parameters, (0.0, 0.0, 0.0), "tyre", 1.0)
        elif link.name == parameters.scan_frame_id:
            radius = 0.15 * parameters.wheel_separation
            _add_visual(element, (0, 0, 0), "tyre", "cylinder", radius=radius, length=radius)
    return tostring(robot, encoding="unicode")


def ghost_urdf(parameters: Parameters) -> str:
    """A URDF of the same shape as one link, base_link_truth."""
    robot = Element("robot", name="robo_sim_truth")
    element = SubElement(robot, "link", name=parameters.frame_prefix + TRUTH_FRAME)
    _add_body(element, parameters, "truth", _GHOST_SCALE)
    for link in wheel_links(parameters):
        _add_wheel(element, parameters, (*link.pose[:2], link.height), "truth", _GHOST_SCALE)
    return tostring(robot, encoding="unicode")


def _add_body(link: Element, parameters: Parameters, color: str, scale: float) -> None:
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


def _add_wheel(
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
