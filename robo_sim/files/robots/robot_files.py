"""Reads whichever file describes a robot: URDF, xacro, a controller's, Nav2's or robo_sim's."""

from collections.abc import Sequence
from pathlib import Path

from robo_sim.core.errors import InputError
from robo_sim.files.access import read_text
from robo_sim.files.descriptions.xml_text import expanded_robot
from robo_sim.files.nav2 import stamped_by
from robo_sim.files.robots.node_values import add_controller, add_nav2
from robo_sim.files.robots.other_nodes import controllers_in, flattened, is_nav2
from robo_sim.files.robots.parameter_files import (
    OtherFormatError,
    is_xml,
    own_values,
    parse_ros_yaml,
    sections_of,
)
from robo_sim.files.robots.robot_values import Gathered, RobotFile
from robo_sim.files.robots.urdf.description import add_description
from robo_sim.files.yaml_tree import MAX_BYTES

__all__ = ["RobotFile", "read_robot_file"]


def read_robot_file(path: Path, xacro_arguments: Sequence[str] = ()) -> RobotFile:
    """A file that can't be read, or that tells nothing of a robot, raises InputError."""
    found, text = Gathered(str(path)), read_text(path, MAX_BYTES)  # once, as it may be a pipe
    if is_xml(text) or path.suffix.lower() in (".urdf", ".xacro", ".xml", ".sdf"):
        add_description(found, expanded_robot(text, path, xacro_arguments), path)
        if not found.values.keys() & {"wheel_separation", "scan_pose"}:
            raise InputError(f"{found.notes[0]}, and no lidar")
        return found.result()

    tree = parse_ros_yaml(text, path)
    flat = flattened(tree)
    controllers = controllers_in(flat)
    if controllers:
        first, *others = controllers
        add_controller(found, controllers[first], flat)
        if others:
            found.note(f"takes the wheels of {first}, and leaves out {', '.join(others)}")
    if is_nav2(flat):
        add_nav2(found, flat)
        found.add(enable_stamped_cmd_vel=stamped_by(path, dict(sections_of(path, tree))))
    try:
        own = own_values(path, tree)
    except OtherFormatError:
        own = {}
    values, notes = found.result()
    if not (values or own):
        raise InputError(notes[0] if notes else f"{path}: gives no size, frame or limit of a robot")
    if own.get("footprint") or own.get("robot_radius"):  # which exclude each other
        values = {
            name: values[name] for name in values if name not in ("footprint", "robot_radius")
        }
    return RobotFile(values | own, notes)
