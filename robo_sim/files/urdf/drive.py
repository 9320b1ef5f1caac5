"""A URDF's drive: its wheels' sizes and joints, and what Gazebo's and ros2_control's tags add."""

import itertools
import math
import re
from statistics import fmean
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.files.robots.robot_values import Gathered, limit_of, rounded, true_scales
from robo_sim.files.robots.wheel_names import WheelNames, is_passive, wheels_among, words_of
from robo_sim.files.urdf.model import Joint, Model
from robo_sim.files.urdf.shapes import shapes_of
from robo_sim.files.xml_text import number_in, numbers, text_in

_ALIGNED = math.cos(math.radians(10))  # allows for camber, and for 1.57 as a quarter turn
_ALIKE = 0.03  # of the track: two places or sizes that differ by less are the same


class Wheel(NamedTuple):
    """Its centre is in the base frame. The radius is 0 where no shape tells it."""

    joint: Joint
    centre: Floats
    radius: float

    @property
    def bottom(self) -> float:
        """The height at which it would touch the ground."""
        return float(self.centre[2]) - self.radius


class Axle(NamedTuple):
    """Two wheels that face each other."""

    left: Wheel
    right: Wheel

    @property
    def track(self) -> float:
        """From centre to centre."""
        return float(self.left.centre[1] - self.right.centre[1])


def driven_axles(model: Model, driven: set[str]) -> list[Axle]:
    """From front to back. `driven` are the joints that a plugin or ros2_control commands."""
    joints = [joint for joint in model.joints.values() if joint.child in model.places]
    rolling = [joint for joint in joints if _rolls(model, joint) and not is_passive(joint.name)]
    if not rolling:  # a robot without joint states often has its wheels on fixed joints
        named = wheels_among(link for link in model.places if "wheel" in words_of(link))
        links = {link for wheels in named for link in wheels.left + wheels.right}
        rolling = [joint for joint in joints if joint.child in links and joint.kind == "fixed"]
    wheels = sorted((_wheel(model, joint) for joint in rolling), key=lambda w: -w.centre[1])
    axles = [Axle(*pair) for pair in itertools.combinations(wheels, 2) if _face(Axle(*pair))]
    if not axles:
        return []
    # An arm's joints are higher up, and wheels that only support the robot are smaller.
    axles = [a for a in axles if {a.left.joint.name, a.right.joint.name} <= driven] or axles
    alike = _ALIKE * max(axle.track for axle in axles)
    ground = min(axle.left.bottom for axle in axles)
    axles = [axle for axle in axles if axle.left.bottom <= ground + alike]
    largest = max(axle.left.radius for axle in axles)
    axles = [axle for axle in axles if axle.left.radius >= (1.0 - _ALIKE) * largest]
    # Of twin wheels, which make several pairs in one place, the outer ones count.
    by_place = {round(a.left.centre[0] / alike): a for a in sorted(axles, key=lambda a: a.track)}
    return [by_place[place] for place in sorted(by_place, reverse=True)]


def names_of(axles: list[Axle]) -> WheelNames:
    """Their joints."""
    return WheelNames(
        *(tuple(wheel.joint.name for wheel in side) for side in zip(*axles, strict=True))
    )


def _rolls(model: Model, joint: Joint) -> bool:
    """It turns without end about a sideways axis, and hangs from nothing that swivels."""
    if joint.kind not in ("continuous", "revolute") or abs(model.axis_of(joint)[1]) < _ALIGNED:
        return False
    if joint.kind == "revolute" and "wheel" not in words_of(joint.name):
        limit = joint.element.find("limit")
        upper = "0" if limit is None else limit.get("upper", "0")
        if numbers(upper, 1, f"the upper limit of {joint.name}")[0] <= 2.0 * math.tau:
            return False
    return not any(
        above.kind in ("continuous", "revolute") and abs(model.axis_of(above)[2]) > _ALIGNED
        for above in model.joints_above(joint.child)
    )


def _wheel(model: Model, joint: Joint) -> Wheel:
    """The tyre is the largest shape. It may sit further out than the joint, or on a fixed link."""
    centre = model.places[joint.child][:3, 3].copy()
    fixed = (other.child for other in model.joints.values() if other.kind == "fixed")
    links = [joint.child, *(link for link in fixed if model.tree.links[link][0] == joint.child)]
    for tag in ("collision", "visual"):
        shapes = [p for link in links for p in shapes_of(model, link, tag) if p is not None]
        reaches = [np.hypot(*(points - centre)[:, ::2].T).max() for points in shapes]
        if shapes:
            tyre = shapes[int(np.argmax(reaches))]
            centre[1] = 0.5 * (tyre[:, 1].min() + tyre[:, 1].max())
            # From the axis itself, since a rounded quarter turn tilts it a little.
            axis = (0.0, 1.0, 0.0) if joint.kind == "fixed" else model.axis_of(joint)
            offsets = tyre - model.places[joint.child][:3, 3]
            return Wheel(
                joint, centre, float(np.linalg.norm(np.cross(offsets, axis), axis=1).max())
            )
    return Wheel(joint, centre, 0.0)


def _face(axle: Axle) -> bool:
    ahead, _, above = np.abs(axle.left.centre - axle.right.centre)
    return bool(max(ahead, above) < _ALIKE * axle.track)


_DRIVE_PLUGIN = re.compile(r"diff_?-?drive|skid_?steer", re.IGNORECASE)
_COUNTS = re.compile(r"(counts|ticks|pulses)_per_(rev|rot)")
_DISAGREES = 0.01  # a plugin's size that differs from the links' by more is worth a note
# Limits beyond these are placeholders: velocity="1000", or the 1 of ros2_control's examples.
_FASTEST_WHEEL, _SLOWEST_RATE = 10.0, 1.0  # m/s, rad/s
_WORTH_A_NOTE = 0.005  # m between the base frame and the axle


def add_drive(found: Gathered, model: Model) -> Floats:
    """Returns the point on the ground under the axle's middle, in the base frame."""
    plugins = model.robot.findall("gazebo/plugin")
    plugin = next(
        (item for item in plugins if _DRIVE_PLUGIN.search(item.get("filename", ""))), Element("")
    )
    named = WheelNames(_plugins_joints(plugin, "left"), _plugins_joints(plugin, "right"))
    commands = {
        joint.get("name", ""): interface
        for joint in model.robot.findall("ros2_control/joint")
        for interface in joint.findall("command_interface[@name='velocity']")
    }
    # Plugins often name only one axle of a skid-steer, and then that is the one with encoders.
    driven = {*named.left, *named.right} or set(commands)
    axles = driven_axles(model, driven) or _sideways_axles(found, model, driven, named)
    middle = np.zeros(3)
    if axles:
        middle = _add_axles(found, model, axles, named)
    elif all(named):
        found.add(**named.as_parameters())
    _add_plugin(found, plugin)
    true = _true_geometry(axles, named)
    if axles:
        scales = true_scales(true, found.values)
        found.add(**{name: scale for name, scale in scales.items() if scale != 1.0})
    if radius := found.values.get("wheel_radius"):
        _add_top_speed(found, axles, commands, radius)
        middle[2] -= (true.left_radius or radius) if axles else 0.0
    elif axles:
        middle[2] = 0.0
        found.note("the wheels' shapes don't give their radius; a controller file would")
    else:
        found.note(f"has no two wheels that turn about the y axis of {model.base}")
    for parameter in model.robot.findall("ros2_control/hardware/param"):
        if _COUNTS.search(parameter.get("name", "")):
            found.add(ticks_per_revolution=parameter.text)
    return middle


def _plugins_joints(plugin: Element, side: str) -> tuple[str, ...]:
    tags = (item for item in plugin if re.fullmatch(rf"{side}\w*joint", item.tag, re.IGNORECASE))
    return tuple(dict.fromkeys((item.text or "").strip() for item in tags))


def _sideways_axles(
    found: Gathered, model: Model, driven: set[str], named: WheelNames
) -> list[Axle]:
    """For a robot that drives along its y axis, as CAD exports often do. Turns the model."""
    model.turn(0.5 * math.pi)
    axles = driven_axles(model, driven)
    if not axles:
        model.turn(-0.5 * math.pi)
        return []
    if _is_mirrored(axles, named):
        model.turn(math.pi)
    found.note(f"drives along the y axis of {model.base}; robo_sim's base frame has x forwards")
    return driven_axles(model, driven)


def _is_mirrored(axles: list[Axle], named: WheelNames) -> bool:
    """Whether the wheels that are named as the left ones lie on the right."""
    names = names_of(axles)
    stated = [named, *wheels_among(names.left + names.right)]
    return any(set(sides.left) & set(names.right) for sides in stated)


def _true_geometry(axles: list[Axle], named: WheelNames) -> WheelGeometry:
    """By the links. What no shape tells is 0."""
    if not axles:
        return WheelGeometry(0.0, 0.0, 0.0)
    has_shapes = all(wheel.radius for axle in axles for wheel in axle)
    radii = [
        has_shapes * fmean(wheel.radius for wheel in side) for side in zip(*axles, strict=True)
    ]
    left, right = radii[::-1] if _is_mirrored(axles, named) else radii
    return WheelGeometry(left, right, fmean(axle.track for axle in axles))


def _add_axles(found: Gathered, model: Model, axles: list[Axle], named: WheelNames) -> Floats:
    """Returns the middle of all the wheels, about which a skid-steer turns too."""
    wheels, names = [wheel for axle in axles for wheel in axle], names_of(axles)
    middle: Floats = np.mean([wheel.centre for wheel in wheels], axis=0)
    *radii, track = _true_geometry(axles, named)
    if not (radius := fmean(radii)) and (ground := _ground_frame(model)) is not None:
        radius = max(middle[2] - ground, 0.0)
    found.add(wheel_radius=rounded(radius) or None, wheel_separation=rounded(track))
    if wheels[0].joint.kind != "fixed":
        # Descriptions are often mirrored, but the real robot's joints are where their names say.
        if _is_mirrored(axles, named):
            names = WheelNames(names.right, names.left)
            found.note(f"{names.left[0]} lies on the right, but is named as the left wheel")
        found.add(**names.as_parameters())
        for wheel in wheels:
            if model.axis_of(wheel.joint)[1] < 0.0:
                found.note(f"{wheel.joint.name} counts down when the robot drives forwards")
    if math.hypot(*middle[:2]) > _WORTH_A_NOTE:
        found.note(
            f"the axle's middle is at x {rounded(middle[0]):.3f}, y {rounded(middle[1]):.3f} m in "
            f"{model.base}; robo_sim's base frame lies there, and the lidar and the footprint are "
            "measured from it"
        )
    return middle


def _ground_frame(model: Model) -> float | None:
    """The height of base_footprint, which by convention is on the ground."""
    places = (place for link, place in model.places.items() if link.endswith("base_footprint"))
    return next((float(place[2, 3]) for place in places), None)


def _add_plugin(found: Gathered, plugin: Element) -> None:
    """Gazebo Classic's for ROS 1 and 2, or gz's. Its sizes are the nominal ones."""
    diameter = number_in(plugin, "wheel_diameter", "wheelDiameter")
    sizes = {
        "wheel_radius": 0.5 * diameter if diameter else number_in(plugin, "wheel_radius"),
        "wheel_separation": number_in(plugin, "wheel_separation", "wheelSeparation"),
    }
    for name, size in sizes.items():
        shaped = found.values.get(name)
        if size and shaped and not math.isclose(size, shaped, rel_tol=_DISAGREES):
            found.note(
                f"the drive plugin's {name} is {size:g}, but the links give {shaped:g}; as in "
                "Gazebo, commands and odometry go by the plugin's, so they are off"
            )
        found.add(**{name: size and rounded(size)})
    found.add(
        base_frame_id=text_in(plugin, "robot_base_frame", "robotBaseFrame", "child_frame_id"),
        odom_frame_id=text_in(plugin, "odometry_frame", "odometryFrame", "frame_id"),
        publish_rate=limit_of(
            number_in(plugin, "update_rate", "updateRate", "odom_publish_frequency")
        ),
    )
    limits = {
        f"max_{motion}_{ours}": limit_of(number_in(plugin, f"max_{motion}_{its}", f"max_{its}"))
        for motion in ("linear", "angular")
        for ours, its in (("speed", "velocity"), ("acceleration", "acceleration"))
    }
    found.add_limits({} if "gazebo_ros" in plugin.get("filename", "") else limits)  # gz's alone
    # Classic's plugin applies this to the rim's speed, in m/s.
    ramp = number_in(plugin, "max_wheel_acceleration", "wheelAcceleration")
    found.add(max_wheel_acceleration=limit_of(ramp))


def _add_top_speed(
    found: Gathered, axles: list[Axle], commands: dict[str, Element], radius: float
) -> None:
    """The least of the limits on the wheels' joints, and the plugin's."""
    rates = []
    for joint in (wheel.joint for axle in axles for wheel in axle):
        for limit in joint.element.findall("limit[@velocity]"):
            rates += numbers(limit.get("velocity"), 1, f"the velocity limit of {joint.name}")
        if joint.name in commands:
            rates.append(number_in(commands[joint.name], "param[@name='max']") or 0.0)
    speeds = [rate * radius for rate in rates if _SLOWEST_RATE < rate <= _FASTEST_WHEEL / radius]
    if speeds:
        found.add(
            max_wheel_speed=rounded(min(*speeds, found.values.get("max_wheel_speed", math.inf)))
        )
