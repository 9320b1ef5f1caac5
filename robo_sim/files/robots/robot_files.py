"""Reads a robot's parameters from URDF, xacro, or the YAML of a controller, Nav2 or robo_sim."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robo_sim.core.errors import InputError
from robo_sim.core.kinematics import MULTIPLIERS
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.core.parameters import RULES
from robo_sim.files.access import read_text
from robo_sim.files.nav2 import parse_stamped_cmd_vel
from robo_sim.files.parameter_files import (
    OtherFormatError,
    extract_parameters,
    is_xml,
    parse_ros_yaml,
)
from robo_sim.files.robots.frames import WheelNames
from robo_sim.files.robots.other_nodes import (
    FlatParameters,
    find_controllers,
    flatten_parameters,
    is_nav2_config,
)
from robo_sim.files.robots.robot_values import (
    SCALE_PARAMETERS,
    ImportedParameters,
    ParameterCollector,
    positive_limit,
    round_measurement,
)
from robo_sim.files.robots.urdf_parameters import collect_urdf_parameters
from robo_sim.files.xml_text import needs_xacro, parse_robot, run_xacro
from robo_sim.files.yaml_tree import MAX_BYTES

# Our parameters, with their names in ros2_control, in ROS 1 and in TurtleBot3's own node.
_CONTROLLER_KEYS = {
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
# Keys that diff_drive_controller has only in some distributions, whose defaults differ.
_SINCE_JAZZY = re.compile(r".*\.max_(deceleration|acceleration_reverse)(_reverse)?")
_DIRECTIONAL_LIMIT = re.compile(rf".*\.min_(velocity|acceleration)|{_SINCE_JAZZY.pattern}")
# Our limits, with their names in Nav2's controllers.
_NAV2_LIMITS = {
    "max_linear_speed": "max_vel_x|vx_max|(desired|max)_linear_vel|v_linear_max",
    "max_angular_speed": "max_vel_theta|wz_max|max_angular_vel|v_angular_max",
    "max_linear_acceleration": "acc_lim_x|ax_max",
    "max_angular_acceleration": "acc_lim_theta|az_max",
}


def read_robot_file(path: Path, xacro_arguments: Sequence[str] = ()) -> ImportedParameters:
    """Read the parameters that a file gives. Raises InputError if it is unreadable or has none."""
    collector = ParameterCollector(str(path))
    text = read_text(path, MAX_BYTES)  # once, as it may be a pipe
    if is_xml(text) or path.suffix.lower() in (".urdf", ".xacro", ".xml", ".sdf"):
        if needs_xacro(robot := parse_robot(text, str(path))):
            robot = parse_robot(run_xacro(path, xacro_arguments), str(path))
        collect_urdf_parameters(collector, robot, path)
        if not collector.values.keys() & {"wheel_separation", "scan_pose"}:
            raise InputError(f"{collector.warnings[0]}, and no lidar")
        return collector.result()

    tree = parse_ros_yaml(text, path)
    flat = flatten_parameters(tree)
    controllers = find_controllers(flat)
    if controllers:
        first, *others = controllers
        _add_controller(collector, controllers[first], flat)
        _add_controller_limits(collector, controllers[first])
        if others:
            collector.warn(f"takes the wheels of {first}, and leaves out {', '.join(others)}")
    if is_nav2_config(flat):
        _add_nav2(collector, flat)
        collector.add(enable_stamped_cmd_vel=parse_stamped_cmd_vel(path, tree))
    try:
        overrides = extract_parameters(path, tree)
    except OtherFormatError:
        overrides = {}
    values, warnings = collector.result()
    if not (values or overrides):
        raise InputError(
            warnings[0] if warnings else f"{path}: gives no size, frame or limit of a robot"
        )
    if overrides.get("footprint") or overrides.get("robot_radius"):  # which exclude each other
        values = {k: v for k, v in values.items() if k not in ("footprint", "robot_radius")}
    return ImportedParameters(values | overrides, warnings)


def _add_controller(
    collector: ParameterCollector, controller: FlatParameters, flat: FlatParameters
) -> None:
    """Collect a drive controller's geometry, frames, joints and rates. `flat` is its whole file.

    Its multipliers also set the simulated robot's true scales and motor gains.
    """
    for rate in _values_matching(flat, r"controller_manager\.update_rate")[:1]:
        collector.add(publish_rate=rate)
    values = {name: _first_value(controller, *keys) for name, keys in _CONTROLLER_KEYS.items()}
    collector.add(**values)
    # A multiplier says how the true robot differs from the nominal one. The
    # controller divides each wheel's command by its own, and commands turns by the corrected track.
    gains = ("left_motor_gain", "right_motor_gain", "motor_turn_gain")
    for name, scale, gain in zip(MULTIPLIERS, SCALE_PARAMETERS, gains, strict=True):
        if (size := abs(collector.values.get(name, 1.0))) != 1.0:
            factor = round_measurement(1.0 / size) if "radius" in name else size
            collector.add(**{scale: size, gain: factor})
    left = _first_value(controller, "left_wheel_names", "left_wheel")
    right = _first_value(controller, "right_wheel_names", "right_wheel")
    if left and right:
        names = WheelNames(*(RULES["left_wheel_names"].check("a wheel", n) for n in (left, right)))
        collector.add(**names.as_parameters())


def _add_controller_limits(collector: ParameterCollector, controller: FlatParameters) -> None:
    """Collect a drive controller's limits and command type, with its distribution's defaults."""
    distribution, reason = _detect_distribution(controller)
    limits, assumed, limits_by_default = {}, [], distribution == "Jazzy and later"
    for motion, axis in (("linear", "linear.x"), ("angular", "angular.z")):
        for quantity, suffix in (("speed", "velocity"), ("acceleration", "acceleration")):
            key, switch = f"{axis}.max_{suffix}", controller.get(f"{axis}.has_{suffix}_limits")
            limit = _parse_limit(collector, key, controller.get(key))
            if limit and switch is None:
                assumed.append(f"{key} is {'on' if limits_by_default else 'off'}")
            is_on = str(switch).lower() in ("true", "yes", "on")
            if is_on or (switch is None and limits_by_default):
                limits[f"max_{motion}_{quantity}"] = limit
    collector.add_limits(limits)
    magnitudes = {limit for limit in limits.values() if limit}
    directional = {
        key: _parse_limit(collector, key, str(value).lstrip("-"))
        for key, value in controller.items()
        if magnitudes and _DIRECTIONAL_LIMIT.fullmatch(key)
    }
    if others := [key for key, limit in directional.items() if limit not in magnitudes]:
        collector.warn(f"each limit holds both ways, so it leaves out {', '.join(others)}")
    # TurtleBot3's own node of that name takes no commands, and ROS 1 has no TwistStamped for them.
    takes_stamped = "wheels.separation" not in controller and distribution != "ROS 1"
    if takes_stamped and "enable_stamped_cmd_vel" not in collector.values:
        collector.add(enable_stamped_cmd_vel=True)
        assumed.append("cmd_vel is a TwistStamped")
    if assumed:
        defaults = f"diff_drive_controller's defaults of {distribution}"
        collector.warn(f"takes {defaults}, {reason}: {', '.join(assumed)}")


def _detect_distribution(controller: FlatParameters) -> tuple[str, str]:
    """The ROS distribution whose controller defaults apply, and how that is known."""
    if "left_wheel" in controller:
        return "ROS 1", "by its keys"
    if any(map(_SINCE_JAZZY.fullmatch, controller)):
        return "Jazzy and later", "by its keys"
    if controller.keys() & {"use_stamped_vel", "wheels_per_side"}:
        return "Humble", "by its keys"
    sourced = os.environ.get("ROS_DISTRO")
    reason = "by ROS_DISTRO" if sourced else "since ROS_DISTRO is not set"
    is_before_jazzy = sourced in ("foxy", "galactic", "humble", "iron")
    return "Humble" if is_before_jazzy else "Jazzy and later", reason


def _add_nav2(collector: ParameterCollector, flat: FlatParameters) -> None:
    """Collect Nav2's footprint or radius, frames, and lowest speed and acceleration limits."""
    bodies = []
    for costmap in ("local_costmap", "global_costmap"):
        # As in Nav2, a footprint with corners wins over a radius.
        polygons = _values_matching(flat, rf"{costmap}\.footprint")
        footprints = [{"footprint": item} for item in polygons if re.search(r"\d", str(item))]
        radii = _values_matching(flat, rf"{costmap}\.robot_radius")
        bodies += footprints or [{"robot_radius": radius} for radius in radii]
    if bodies:
        collector.add(**bodies[0])
        if bodies[-1] != bodies[0]:
            collector.warn("its costmaps differ in the robot's size; it takes the local one's")
    for frame in _values_matching(flat, r"local_costmap\.robot_base_frame"):
        if frame not in ("base_link", "base_footprint"):  # which the simulator always has
            collector.add(base_frame_id=frame)
    collector.add(odom_frame_id=next(iter(_values_matching(flat, r"amcl\.odom_frame_id")), None))

    for name, keys in _NAV2_LIMITS.items():
        texts = _values_matching(flat, rf"controller_server\..*\b({keys})")
        smoother_key = "max_velocity" if "speed" in name else "max_accel"
        for axes in _values_matching(flat, rf"velocity_smoother\.{smoother_key}"):
            if isinstance(axes, list) and axes:  # x, y and yaw; or since Kilted all six axes
                texts.append(axes[0 if "linear" in name else -1])
        limits = [_parse_limit(collector, name, text) for text in texts]
        limits.append(collector.values.get(name))
        collector.add(**{name: min(filter(None, limits), default=None)})


def _first_value(values: FlatParameters, *keys: str) -> Any:
    return next((values[key] for key in keys if values.get(key)), None)


def _values_matching(flat: FlatParameters, suffix: str) -> list[Any]:
    """The values whose dotted names end in a regular expression, in any namespace."""
    pattern = re.compile(rf"\b{suffix}$")
    return [value for key, value in flat.items() if pattern.search(key)]


def _parse_limit(collector: ParameterCollector, label: str, text: Any) -> float | None:
    """Parse a limit from YAML. None means no limit, or a bad value, which gets a warning."""
    try:
        return positive_limit(float(re.sub(r"(?i)\.(nan|inf)$", r"\1", text))) if text else None
    except (TypeError, ValueError):
        collector.warn(f"{label} is {abbreviate(text, str)}, but must be a number; it is left out")
        return None
