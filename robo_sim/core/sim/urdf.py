"""URDF models made from the parameters: the robot, and a ghost for its true pose."""

import math
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, tostring

from robo_sim.core.parameters import RULES, Parameters

WHEELS = (("left_wheel", 1.0), ("right_wheel", -1.0))  # link, and its side along y
TRUTH_LINK = "base_link_truth"

_COLOURS = {
    "belief": "0.0 0.45 0.70 1",
    "truth": "0.84 0.37 0.0 1",
    "tyre": "0.15 0.15 0.15 1",
}


def robot_urdf(parameters: Parameters) -> str:
    """base_link, on the ground between the wheels, and the two wheels."""
    robot = Element("robot", name="robo_sim")
    base = parameters.frame_prefix + "base_link"
    _body(SubElement(robot, "link", name=base), parameters, "belief")
    joints = (parameters.left_wheel_joint, parameters.right_wheel_joint)
    for (name, side), joint_name in zip(WHEELS, joints, strict=True):
        link = SubElement(robot, "link", name=parameters.frame_prefix + name)
        _wheel(link, parameters, (0.0, 0.0, 0.0), "tyre")
        joint = SubElement(robot, "joint", name=joint_name, type="continuous")
        SubElement(joint, "parent", link=base)
        SubElement(joint, "child", link=parameters.frame_prefix + name)
        SubElement(joint, "origin", xyz=_numbers(*axle_end(parameters, side)))
        SubElement(joint, "axis", xyz="0 1 0")
    return tostring(robot, encoding="unicode")


def ghost_urdf(parameters: Parameters) -> str:
    """The same shape in one piece, on base_link_truth."""
    # A little smaller: two faces in one plane flicker where robot and ghost overlap.
    parameters = replace(
        parameters,
        wheel_radius=max(0.93 * parameters.wheel_radius, RULES["wheel_radius"].low),
        wheel_separation=max(0.96 * parameters.wheel_separation, RULES["wheel_separation"].low),
    )
    robot = Element("robot", name="robo_sim_truth")
    link = SubElement(robot, "link", name=parameters.frame_prefix + TRUTH_LINK)
    _body(link, parameters, "truth")
    for _, side in WHEELS:
        _wheel(link, parameters, axle_end(parameters, side), "truth")
    return tostring(robot, encoding="unicode")


def axle_end(parameters: Parameters, side: float) -> tuple[float, float, float]:
    """A wheel's centre in base_link."""
    return 0.0, 0.5 * side * parameters.wheel_separation, parameters.wheel_radius


def _body(link: Element, parameters: Parameters, colour: str) -> None:
    track, radius = parameters.wheel_separation, parameters.wheel_radius
    _visual(link, (0, 0, radius), colour, "cylinder", radius=f"{0.43 * track}", length=f"{radius}")
    _visual(link, (-0.33 * track, 0, 0.3 * radius), colour, "sphere", radius=f"{0.3 * radius}")


def _wheel(link: Element, parameters: Parameters, centre: tuple[float, ...], colour: str) -> None:
    size = {
        "radius": f"{parameters.wheel_radius}",
        "length": f"{0.13 * parameters.wheel_separation}",
    }
    _visual(link, centre, colour, "cylinder", math.pi / 2, **size)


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
