"""Reads whichever file describes a robot: URDF, xacro, a controller's, Nav2's or robo_sim's."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import MULTIPLIERS
from robo_sim.core.parameter_rules import shown
from robo_sim.core.parameters import RULES
from robo_sim.files.access import read_text
from robo_sim.files.nav2 import stamped_by
from robo_sim.files.parameter_files import (
    OtherFormatError,
    is_xml,
    own_values,
    parse_ros_yaml,
    sections_of,
)
from robo_sim.files.robots.other_nodes import Flat, controllers_in, flattened, is_nav2
from robo_sim.files.robots.robot_values import SCALES, Gathered, RobotFile, limit_of, rounded
from robo_sim.files.robots.wheel_names import WheelNames
from robo_sim.files.urdf.description import add_description
from robo_sim.files.xml_text import expanded_robot
from robo_sim.files.yaml_tree import MAX_BYTES

# Our parameters, with their names in ros2_control, in ROS 1 and in TurtleBot3's own node.
_CONTROLLER = {
    "wheel_radius": ("wheel_radius", "wheels.radius"),
    "wheel_separation": ("wheel_separation", "wheels.separation"),
    "left_wheel_radius_multiplier": ("left_wheel_radius_multiplier", "wheel_radius_multiplier"),
    "right_wheel_radius_multiplier": ("right_wheel_radius_multiplier", "wheel_radius_multiplier"),
    "wheel_separation_multiplier": ("wheel_separation_multiplier",),
    "base_frame_id": ("base_frame_id", "odometry.child_frame_id"),
    "odom_frame_id": ("odom_frame_id", "odometry.frame_id"),
    "publish_rate": ("publish_rate",),
    "cmd_vel_timeout": ("cmd_vel_timeout",),
    "enable_stamped_cmd_vel": ("use_stamped_vel", "enable_stamped_cmd_vel"),
}
_AXES = {"linear": "linear.x", "angular": "angular.z"}
# Keys that diff_drive_controller has only in some distributions, whose defaults differ.
_SINCE_JAZZY = re.compile(r".*\.max_(deceleration|acceleration_reverse)(_reverse)?")
_ONE_WAY = re.compile(rf".*\.min_(velocity|acceleration)|{_SINCE_JAZZY.pattern}")
_UNTIL_IRON = ("use_stamped_vel", "wheels_per_side")
_BEFORE_JAZZY = ("foxy", "galactic", "humble", "iron")
# Each limit's list and place in the velocity smoother, and its names in Nav2's controllers.
_NAV2_LIMITS = {
    "max_linear_speed": (
        "max_velocity",
        0,
        "max_vel_x|vx_max|(desired|max)_linear_vel|v_linear_max",
    ),
    "max_angular_speed": ("max_velocity", 2, "max_vel_theta|wz_max|max_angular_vel|v_angular_max"),
    "max_linear_acceleration": ("max_accel", 0, "acc_lim_x|ax_max"),
    "max_angular_acceleration": ("max_accel", 2, "acc_lim_theta|az_max"),
}
_PROVIDED_BASES = ("base_link", "base_footprint")  # the simulator has both, whichever is its base


def add_controller(found: Gathered, controller: Flat, flat: Flat) -> None:
    """`flat` is the whole file, which has the controller manager's rate too."""
    found.add(publish_rate=next(iter(_matching(flat, r"controller_manager\.update_rate")), None))
    found.add(**{name: _first(controller, *keys) for name, keys in _CONTROLLER.items()})
    # A multiplier is its owner's word on how the true robot differs from the nominal one. The
    # controller divides each wheel's command by its own, and commands turns by the corrected track.
    gains = ("left_motor_gain", "right_motor_gain", "motor_turn_gain")
    for name, scale, gain in zip(MULTIPLIERS, SCALES, gains, strict=True):
        if (size := abs(found.values.get(name, 1.0))) != 1.0:
            found.add(**{scale: size, gain: rounded(1.0 / size) if "radius" in name else size})
    left, right = (
        _first(controller, f"{side}_wheel_names", f"{side}_wheel") for side in ("left", "right")
    )
    if left and right:
        names = WheelNames(*(RULES["left_wheel_names"].check("a wheel", n) for n in (left, right)))
        found.add(**names.as_parameters())

    distribution, why = _distribution(controller)
    limits, assumed, limits_by_default = {}, [], distribution == "Jazzy and later"
    for motion, axis in _AXES.items():
        for ours, its in (("speed", "velocity"), ("acceleration", "acceleration")):
            key, switch = f"{axis}.max_{its}", controller.get(f"{axis}.has_{its}_limits")
            limit = _limit(found, key, controller.get(key))
            if limit and switch is None:
                assumed.append(f"{key} is {'on' if limits_by_default else 'off'}")
            if (
                limits_by_default
                if switch is None
                else str(switch).lower() in ("true", "yes", "on")
            ):
                limits[f"max_{motion}_{ours}"] = limit
    found.add_limits(limits)
    sizes = {limit for limit in limits.values() if limit}
    one_way = [key for key in controller if sizes and _ONE_WAY.fullmatch(key)]
    if others := [
        key for key in one_way if _limit(found, key, str(controller[key]).lstrip("-")) not in sizes
    ]:
        found.note(f"each limit holds both ways, so it leaves out {', '.join(others)}")
    # TurtleBot3's own node of that name takes no commands, and ROS 1 has no TwistStamped for them.
    takes_stamped = "wheels.separation" not in controller and distribution != "ROS 1"
    if takes_stamped and "enable_stamped_cmd_vel" not in found.values:
        found.add(enable_stamped_cmd_vel=True)
        assumed.append("cmd_vel is a TwistStamped")
    if assumed:
        found.note(
            f"takes diff_drive_controller's defaults of {distribution}, {why}: {', '.join(assumed)}"
        )


def _distribution(controller: Flat) -> tuple[str, str]:
    """Whose defaults hold, and how that is known."""
    if "left_wheel" in controller:
        return "ROS 1", "by its keys"
    if any(map(_SINCE_JAZZY.fullmatch, controller)):
        return "Jazzy and later", "by its keys"
    if any(key in controller for key in _UNTIL_IRON):
        return "Humble", "by its keys"
    sourced = os.environ.get("ROS_DISTRO")
    why = "by ROS_DISTRO" if sourced else "since ROS_DISTRO is not set"
    return "Humble" if sourced in _BEFORE_JAZZY else "Jazzy and later", why


def add_nav2(found: Gathered, flat: Flat) -> None:
    """The body of its costmaps, and the tightest of its limits."""
    bodies = []
    for costmap in ("local_costmap", "global_costmap"):
        # As in Nav2, a footprint with corners wins over a radius.
        footprints = [
            f for f in _matching(flat, rf"{costmap}\.footprint") if re.search(r"\d", str(f))
        ]
        bodies += [{"footprint": corners} for corners in footprints] or [
            {"robot_radius": radius} for radius in _matching(flat, rf"{costmap}\.robot_radius")
        ]
    if bodies:
        found.add(**bodies[0])
        if bodies[-1] != bodies[0]:
            found.note("its costmaps differ in the robot's size; it takes the local one's")
    for frame in _matching(flat, r"local_costmap\.robot_base_frame"):
        found.add(base_frame_id=None if frame in _PROVIDED_BASES else frame)
    found.add(odom_frame_id=next(iter(_matching(flat, r"amcl\.odom_frame_id")), None))

    for name, (smoothers, index, controllers) in _NAV2_LIMITS.items():
        texts = _matching(flat, rf"controller_server\..*\b({controllers})")
        for axes in _matching(flat, rf"velocity_smoother\.{smoothers}"):
            # x, y and yaw; or since Kilted all six axes, with yaw as the last.
            texts += [axes[index and -1]] if isinstance(axes, list) and axes else []
        limits = [_limit(found, name, text) for text in texts] + [found.values.get(name)]
        found.add(**{name: min(filter(None, limits), default=None)})


def _first(values: Flat, *keys: str) -> Any:
    return next((values[key] for key in keys if values.get(key)), None)


def _matching(flat: Flat, ending: str) -> list[Any]:
    """In any namespace."""
    pattern = re.compile(rf"\b{ending}$")
    return [value for key, value in flat.items() if pattern.search(key)]


def _limit(found: Gathered, meaning: str, text: Any) -> float | None:
    try:
        return limit_of(float(re.sub(r"(?i)\.(nan|inf)$", r"\1", text))) if text else None
    except (TypeError, ValueError):
        found.note(f"{meaning} is {shown(text, str)}, but must be a number; it is left out")
        return None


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
