"""Extracts a URDF's drive: wheel sizes and joints, and the limits of Gazebo and ros2_control."""

import itertools
import math
import re
from statistics import fmean
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.files.robots.robot_values import (
    ParameterCollector,
    positive_limit,
    round_measurement,
    scale_parameters,
)
from robo_sim.files.robots.wheel_names import (
    WheelNames,
    is_passive_wheel,
    match_wheel_names,
    split_words,
)
from robo_sim.files.urdf.model import Joint, KinematicModel
from robo_sim.files.xml_text import find_float, find_text, parse_floats

_ALIGNED_COSINE = math.cos(math.radians(10))  # allows for camber, and for 1.57 as a quarter turn
_RELATIVE_TOLERANCE = 0.03  # of the track: two positions or sizes that differ by less are the same
_ROTARY_JOINTS = ("continuous", "revolute")
_DRIVE_PLUGIN = re.compile(r"diff_?-?drive|skid_?steer", re.IGNORECASE)
_TICKS_PARAMETER = re.compile(r"(counts|ticks|pulses)_per_(rev|rot)")
_SIZE_TOLERANCE = 0.01  # a plugin's size that differs from the links' by more gets a warning
# Limits beyond these are placeholders: velocity="1000", or the 1 of ros2_control's examples.
_MAX_RIM_SPEED, _MIN_JOINT_SPEED = 10.0, 1.0  # m/s, rad/s
_AXLE_OFFSET_TOLERANCE = 0.005  # m between the base frame and the axle; more gets a warning


class _Wheel(NamedTuple):
    """A wheel, with its center in the base frame. The radius is 0 if it has no shape."""

    joint: Joint
    center: Floats
    radius: float

    @property
    def bottom(self) -> float:
        """The z at which it would touch the ground."""
        return float(self.center[2]) - self.radius


class _Axle(NamedTuple):
    """A left and a right wheel on one axis."""

    left: _Wheel
    right: _Wheel

    @property
    def track(self) -> float:
        """The distance between the wheels' centers."""
        return float(self.left.center[1] - self.right.center[1])


def add_drive(collector: ParameterCollector, model: KinematicModel) -> Floats:
    """Collect the drive's parameters. Returns the ground point under the axle's center."""
    plugins = model.urdf.robot.findall("gazebo/plugin")
    plugin = next(
        (item for item in plugins if _DRIVE_PLUGIN.search(item.get("filename", ""))), Element("")
    )
    declared = WheelNames(_plugin_joints(plugin, "left"), _plugin_joints(plugin, "right"))
    commands = {
        joint.get("name", ""): interface
        for joint in model.urdf.robot.findall("ros2_control/joint")
        for interface in joint.findall("command_interface[@name='velocity']")
    }
    # Plugins often name only one axle of a skid-steer, and then that is the one with encoders.
    driven = {*declared.left, *declared.right} or set(commands)
    axles = _find_driven_axles(model, driven)
    axles = axles or _find_sideways_axles(collector, model, driven, declared)
    center = np.zeros(3)
    if axles:
        center = _add_axles(collector, model, axles, declared)
    elif all(declared):
        collector.add(**declared.as_parameters())
    _add_plugin(collector, plugin)
    measured = _measured_geometry(axles, declared)
    if axles:
        scales = scale_parameters(measured, collector.values)
        collector.add(**{name: scale for name, scale in scales.items() if scale != 1.0})
    if radius := collector.values.get("wheel_radius"):
        _add_max_wheel_speed(collector, axles, commands, radius)
        center[2] -= (measured.left_radius or radius) if axles else 0.0
    elif axles:
        center[2] = 0.0
        collector.note("the wheels' shapes don't give their radius; a controller file would")
    else:
        collector.note(f"has no two wheels that turn about the y axis of {model.base}")
    for parameter in model.urdf.robot.findall("ros2_control/hardware/param"):
        if _TICKS_PARAMETER.search(parameter.get("name", "")):
            collector.add(ticks_per_revolution=parameter.text)
    return center


def _add_axles(
    collector: ParameterCollector, model: KinematicModel, axles: list[_Axle], declared: WheelNames
) -> Floats:
    """Collect the wheels' sizes and joints. Returns the center of all the wheels."""
    wheels, names = [wheel for axle in axles for wheel in axle], _joint_names(axles)
    center: Floats = np.mean([wheel.center for wheel in wheels], axis=0)
    *radii, track = _measured_geometry(axles, declared)
    if not (radius := fmean(radii)) and (ground := _ground_height(model)) is not None:
        radius = max(center[2] - ground, 0.0)
    collector.add(
        wheel_radius=round_measurement(radius) or None, wheel_separation=round_measurement(track)
    )
    if wheels[0].joint.type != "fixed":
        # Descriptions are often mirrored, but the real robot's joints are where their names say.
        if _is_mirrored(axles, declared):
            names = WheelNames(names.right, names.left)
            collector.note(f"{names.left[0]} lies on the right, but is named as the left wheel")
        collector.add(**names.as_parameters())
        for wheel in wheels:
            if model.joint_axis(wheel.joint)[1] < 0.0:
                collector.note(f"{wheel.joint.name} counts down when the robot drives forwards")
    if math.hypot(*center[:2]) > _AXLE_OFFSET_TOLERANCE:
        x, y, _ = map(round_measurement, center)
        collector.note(
            f"the axle's middle is at x {x:.3f}, y {y:.3f} m in {model.base}; robo_sim's base "
            "frame lies there, and the lidar and the footprint are measured from it"
        )
    return center


def _add_plugin(collector: ParameterCollector, plugin: Element) -> None:
    """Collect the nominal sizes, frames and limits of Gazebo Classic's or gz's drive plugin."""
    diameter = find_float(plugin, "wheel_diameter", "wheelDiameter")
    sizes = {
        "wheel_radius": 0.5 * diameter if diameter else find_float(plugin, "wheel_radius"),
        "wheel_separation": find_float(plugin, "wheel_separation", "wheelSeparation"),
    }
    for name, size in sizes.items():
        measured = collector.values.get(name)
        if size and measured and not math.isclose(size, measured, rel_tol=_SIZE_TOLERANCE):
            collector.note(
                f"the drive plugin's {name} is {size:g}, but the links give {measured:g}; as in "
                "Gazebo, commands and odometry go by the plugin's, so they are off"
            )
        collector.add(**{name: size and round_measurement(size)})
    rate = find_float(plugin, "update_rate", "updateRate", "odom_publish_frequency")
    collector.add(
        base_frame_id=find_text(plugin, "robot_base_frame", "robotBaseFrame", "child_frame_id"),
        odom_frame_id=find_text(plugin, "odometry_frame", "odometryFrame", "frame_id"),
        publish_rate=positive_limit(rate),
    )
    limits = {
        f"max_{motion}_{quantity}": positive_limit(
            find_float(plugin, f"max_{motion}_{suffix}", f"max_{suffix}")
        )
        for motion in ("linear", "angular")
        for quantity, suffix in (("speed", "velocity"), ("acceleration", "acceleration"))
    }
    collector.add_limits({} if "gazebo_ros" in plugin.get("filename", "") else limits)  # gz's alone
    # Classic's plugin applies this to the rim's speed, in m/s.
    acceleration = find_float(plugin, "max_wheel_acceleration", "wheelAcceleration")
    collector.add(max_wheel_acceleration=positive_limit(acceleration))


def _add_max_wheel_speed(
    collector: ParameterCollector, axles: list[_Axle], commands: dict[str, Element], radius: float
) -> None:
    """Collect the least of the wheel speed limits of the joints, ros2_control and the plugin."""
    rates = []
    for joint in (wheel.joint for axle in axles for wheel in axle):
        for limit in joint.element.findall("limit[@velocity]"):
            rates += parse_floats(limit.get("velocity"), 1, f"the velocity limit of {joint.name}")
        if joint.name in commands:
            rates.append(find_float(commands[joint.name], "param[@name='max']") or 0.0)
    speeds = [rate * radius for rate in rates if _MIN_JOINT_SPEED < rate <= _MAX_RIM_SPEED / radius]
    if speeds:
        plugin_limit = collector.values.get("max_wheel_speed", math.inf)
        collector.add(max_wheel_speed=round_measurement(min(*speeds, plugin_limit)))


def _find_driven_axles(model: KinematicModel, driven: set[str]) -> list[_Axle]:
    """The axles that drive the robot, from front to back.

    Those whose joints are in `driven`, which a plugin or ros2_control commands, are preferred.
    """
    joints = [joint for joint in model.joints.values() if joint.child in model.transforms]
    rolling = [joint for joint in joints if _is_wheel_joint(model, joint)]
    if not rolling:  # a robot without joint states often has its wheels on fixed joints
        pairs = match_wheel_names(link for link in model.transforms if "wheel" in split_words(link))
        links = {link for wheels in pairs for link in wheels.left + wheels.right}
        rolling = [joint for joint in joints if joint.child in links and joint.type == "fixed"]
    wheels = sorted((_measure_wheel(model, joint) for joint in rolling), key=lambda w: -w.center[1])
    axles = list(filter(_is_coaxial, itertools.starmap(_Axle, itertools.combinations(wheels, 2))))
    if not axles:
        return []
    # An arm's joints are higher up, and wheels that only support the robot are smaller.
    axles = [a for a in axles if {a.left.joint.name, a.right.joint.name} <= driven] or axles
    tolerance = _RELATIVE_TOLERANCE * max(axle.track for axle in axles)
    ground = min(axle.left.bottom for axle in axles)
    axles = [axle for axle in axles if axle.left.bottom <= ground + tolerance]
    largest = max(axle.left.radius for axle in axles)
    axles = [axle for axle in axles if axle.left.radius >= (1.0 - _RELATIVE_TOLERANCE) * largest]
    # Of twin wheels, which make several pairs at one x, the outer ones count.
    by_x = {round(a.left.center[0] / tolerance): a for a in sorted(axles, key=lambda a: a.track)}
    return [by_x[key] for key in sorted(by_x, reverse=True)]


def _find_sideways_axles(
    collector: ParameterCollector, model: KinematicModel, driven: set[str], declared: WheelNames
) -> list[_Axle]:
    """Find the axles of a robot that drives along y, as CAD exports do, and rotate it to x."""
    model.rotate(0.5 * math.pi)
    axles = _find_driven_axles(model, driven)
    if not axles:
        model.rotate(-0.5 * math.pi)
        return []
    if _is_mirrored(axles, declared):
        model.rotate(math.pi)
    collector.note(f"drives along the y axis of {model.base}; robo_sim's base frame has x forwards")
    return _find_driven_axles(model, driven)


def _is_wheel_joint(model: KinematicModel, joint: Joint) -> bool:
    """Whether a joint rotates without limit about a sideways axis, and is not a caster's."""
    if joint.type not in _ROTARY_JOINTS or abs(model.joint_axis(joint)[1]) < _ALIGNED_COSINE:
        return False
    if joint.type == "revolute" and "wheel" not in split_words(joint.name):
        limit = joint.element.find("limit")
        upper = "0" if limit is None else limit.get("upper", "0")
        if parse_floats(upper, 1, f"the upper limit of {joint.name}")[0] <= 2.0 * math.tau:
            return False
    rotary = (other for other in model.joints_to_base(joint.child) if other.type in _ROTARY_JOINTS)
    swivels = any(abs(model.joint_axis(other)[2]) > _ALIGNED_COSINE for other in rotary)
    return not swivels and not is_passive_wheel(joint.name)


def _measure_wheel(model: KinematicModel, joint: Joint) -> _Wheel:
    """Measure a wheel by its largest shape, which may be offset or on a link fixed to it."""
    center = model.transforms[joint.child][:3, 3].copy()
    fixed = (other for other in model.joints.values() if other.type == "fixed")
    links = [joint.child, *(other.child for other in fixed if other.parent == joint.child)]
    for tag in ("collision", "visual"):
        shapes = [p for link in links for p in model.link_shapes(link, tag) if p is not None]
        radii = [np.hypot(*(points - center)[:, ::2].T).max() for points in shapes]
        if shapes:
            tire = shapes[int(np.argmax(radii))]
            center[1] = 0.5 * (tire[:, 1].min() + tire[:, 1].max())
            # From the axis itself, since a rounded quarter turn tilts it a little.
            axis = (0.0, 1.0, 0.0) if joint.type == "fixed" else model.joint_axis(joint)
            offsets = tire - model.transforms[joint.child][:3, 3]
            radius = np.linalg.norm(np.cross(offsets, axis), axis=1).max()
            return _Wheel(joint, center, float(radius))
    return _Wheel(joint, center, 0.0)


def _is_coaxial(axle: _Axle) -> bool:
    """Whether two wheels have the same x and z."""
    dx, _, dz = np.abs(axle.left.center - axle.right.center)
    return bool(max(dx, dz) < _RELATIVE_TOLERANCE * axle.track)


def _is_mirrored(axles: list[_Axle], declared: WheelNames) -> bool:
    """Whether the wheels that are named as the left ones lie on the right."""
    names = _joint_names(axles)
    stated = [declared, *match_wheel_names(names.left + names.right)]
    return any(set(sides.left) & set(names.right) for sides in stated)


def _measured_geometry(axles: list[_Axle], declared: WheelNames) -> WheelGeometry:
    """The wheels' radii and track as the links give them, with 0 for what is unknown."""
    if not axles:
        return WheelGeometry(0.0, 0.0, 0.0)
    has_shapes = all(wheel.radius for axle in axles for wheel in axle)
    radii = [
        has_shapes * fmean(wheel.radius for wheel in side) for side in zip(*axles, strict=True)
    ]
    left, right = radii[::-1] if _is_mirrored(axles, declared) else radii
    return WheelGeometry(left, right, fmean(axle.track for axle in axles))


def _joint_names(axles: list[_Axle]) -> WheelNames:
    """The names of the axles' left and right joints."""
    return WheelNames(
        *(tuple(wheel.joint.name for wheel in side) for side in zip(*axles, strict=True))
    )


def _plugin_joints(plugin: Element, side: str) -> tuple[str, ...]:
    """The joints that a drive plugin names for the left or the right side."""
    tags = (item for item in plugin if re.fullmatch(rf"{side}\w*joint", item.tag, re.IGNORECASE))
    return tuple(dict.fromkeys((item.text or "").strip() for item in tags))


def _ground_height(model: KinematicModel) -> float | None:
    """The z of base_footprint, which by convention is on the ground; None without one."""
    links = (link for link in model.transforms if link.endswith("base_footprint"))
    return next((float(model.transforms[link][2, 3]) for link in links), None)
