"""The robot's frames, and URDF models made from them: the robot, and a ghost for its true pose."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from robo_sim.core.frames import MAP, TRUTH_LINK, mount_joint, wheel_frames
from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters, wheel_joints
from robo_sim.physics.lidar import has_lidar

WHEEL_WIDTH = 0.13  # of the track; only for drawing
_GHOST_SIZE = 0.95  # two faces in one plane would flicker where robot and ghost overlap
_COLOURS = {
    "belief": "0.0 0.45 0.70 1",
    "truth": "0.84 0.37 0.0 1",
    "tyre": "0.15 0.15 0.15 1",
}


class Link(NamedTuple):
    """A frame of the robot, without frame_prefix. A wheel has its joint's name."""

    parent: str
    name: str
    pose: Pose = Pose()
    height: float = 0.0
    joint: str = ""


def wheel_links(parameters: Parameters) -> list[Link]:
    """The left wheels and then the right ones, each side from front to back."""
    links, radius = [], parameters.wheel_radius
    for side, out, joints in zip(
        ("left", "right"), (0.5, -0.5), wheel_joints(parameters), strict=True
    ):
        for index, name in enumerate(wheel_frames(side, len(joints))):
            ahead = 2.2 * radius * (0.5 * (len(joints) - 1) - index)
            pose = Pose(ahead, out * parameters.wheel_separation)
            links.append(Link("base_link", name, pose, radius, joints[index]))
    return links


def fixed_links(parameters: Parameters) -> list[Link]:
    """The sensors' frames, and the usual base frames: Nav2 as it comes looks for both."""
    base = parameters.base_frame_id
    links = [Link(base, "base_link"), Link("base_link", parameters.imu_frame_id or base)]
    if has_lidar(parameters):
        lidar = Link(
            "base_link",
            parameters.scan_frame_id,
            Pose(*parameters.scan_pose),
            parameters.scan_height,
        )
        links = [lidar, *links]
        if parameters.odom_frame_id != "base_footprint":
            links.append(Link(base, "base_footprint"))
    # A name that is used twice is one frame. base_link can't hang from itself.
    unique = {link.name: link for link in reversed(links) if link.parent != link.name != base}
    return list(unique.values())[::-1]


def simulators_links(parameters: Parameters) -> tuple[list[Link], list[Link]]:
    """What the simulator has in TF: the truth and then any wheels; and the links that are fixed."""
    moving, fixed = [Link(MAP, TRUTH_LINK)], []
    if parameters.publish_description:
        moving, fixed = moving + wheel_links(parameters), fixed_links(parameters)
    if parameters.map_to_odom == "fixed":
        fixed.append(Link(MAP, parameters.odom_frame_id))
    return moving, fixed


def frame_name(parameters: Parameters, name: str) -> str:
    """With frame_prefix, which every frame but the map has."""
    return name if name == MAP else parameters.frame_prefix + name


def robot_urdf(parameters: Parameters) -> str:
    """The base, on the ground between the wheels, and all that hangs from it."""
    robot, prefix = Element("robot", name="robo_sim"), parameters.frame_prefix
    base = SubElement(robot, "link", name=prefix + parameters.base_frame_id)
    _body(base, parameters, "belief", 1.0)
    for link in wheel_links(parameters) + fixed_links(parameters):
        element = SubElement(robot, "link", name=prefix + link.name)
        kind = "continuous" if link.joint else "fixed"
        joint = SubElement(robot, "joint", name=link.joint or mount_joint(link.name), type=kind)
        SubElement(joint, "parent", link=prefix + link.parent)
        SubElement(joint, "child", link=prefix + link.name)
        x, y, yaw = link.pose
        SubElement(joint, "origin", xyz=_numbers(x, y, link.height), rpy=_numbers(0, 0, yaw))
        if link.joint:
            SubElement(joint, "axis", xyz="0 1 0")
            _wheel(element, parameters, (0.0, 0.0, 0.0), "tyre", 1.0)
        elif link.name == parameters.scan_frame_id:
            radius = 0.15 * parameters.wheel_separation
            _visual(element, (0, 0, 0), "tyre", "cylinder", radius=f"{radius}", length=f"{radius}")
    return tostring(robot, encoding="unicode")


def ghost_urdf(parameters: Parameters) -> str:
    """The same shape in one piece, on base_link_truth."""
    robot = Element("robot", name="robo_sim_truth")
    element = SubElement(robot, "link", name=parameters.frame_prefix + TRUTH_LINK)
    _body(element, parameters, "truth", _GHOST_SIZE)
    for link in wheel_links(parameters):
        _wheel(element, parameters, (*link.pose[:2], link.height), "truth", _GHOST_SIZE)
    return tostring(robot, encoding="unicode")


def _body(link: Element, parameters: Parameters, colour: str, size: float) -> None:
    track, radius = parameters.wheel_separation, parameters.wheel_radius
    if parameters.footprint:
        corners = np.reshape(parameters.footprint, (-1, 2))
        middle = 0.5 * (corners.min(axis=0) + corners.max(axis=0))
        sides = _numbers(*size * np.ptp(corners, axis=0), size * radius)
        _visual(link, (*middle, radius), colour, "box", size=sides)
    else:
        across = size * (parameters.robot_radius or 0.43 * track)
        _visual(
            link, (0, 0, radius), colour, "cylinder", radius=f"{across}", length=f"{size * radius}"
        )
    _visual(
        link, (-0.33 * track, 0, 0.3 * radius), colour, "sphere", radius=f"{0.3 * size * radius}"
    )


def _wheel(
    link: Element, parameters: Parameters, centre: tuple[float, ...], colour: str, size: float
) -> None:
    radius, width = size * parameters.wheel_radius, WHEEL_WIDTH * size * parameters.wheel_separation
    _visual(link, centre, colour, "cylinder", math.pi / 2, radius=f"{radius}", length=f"{width}")


def _visual(
    link: Element,
    centre: tuple[float, ...],
    colour: str,
    shape: str,
    roll: float = 0.0,
    **size: str,
) -> None:
    visual = SubElement(link, "visual")
    SubElement(visual, "origin", xyz=_numbers(*centre), rpy=_numbers(roll, 0, 0))
    SubElement(SubElement(visual, "geometry"), shape, size)
    SubElement(SubElement(visual, "material", name=colour), "color", rgba=_COLOURS[colour])


def _numbers(*values: float) -> str:
    return " ".join(f"{value:.6g}" for value in values)
