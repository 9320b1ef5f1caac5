"""Extracts a robot's parameters from its URDF: drive, frames, footprint, lidar and gyro."""

import itertools
import math
import re
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError, one_line
from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.files.meshes import INSTALL_COMMAND
from robo_sim.files.robots.frames import (
    WheelNames,
    is_passive_wheel,
    is_upside_down,
    match_wheel_names,
    split_words,
    transform_from_rpy,
)
from robo_sim.files.robots.robot_values import (
    ParameterCollector,
    positive_limit,
    round_measurement,
    scale_parameters,
)
from robo_sim.files.urdf import Joint, KinematicModel, Urdf, child_attribute
from robo_sim.files.xml_text import find_float, find_text, parse_floats
from robo_sim.physics.models import split_transform
from robo_sim.physics.volumes import translation

_ALIGNED_COSINE = math.cos(math.radians(10))  # allows for camber, and for 1.57 as a quarter turn
_RELATIVE_TOLERANCE = 0.03  # of the track: two positions or sizes that differ by less are the same
_ROTARY_JOINTS = ("continuous", "revolute")
_DRIVE_PLUGIN = re.compile(r"diff_?-?drive|skid_?steer", re.IGNORECASE)
_TICKS_PARAMETER = re.compile(r"(counts|ticks|pulses)_per_(rev|rot)")
_SIZE_TOLERANCE = 0.01  # a plugin's size that differs from the links' by more gets a warning
# Limits beyond these are placeholders: velocity="1000", or the 1 of ros2_control's examples.
_MAX_RIM_SPEED, _MIN_JOINT_SPEED = 10.0, 1.0  # m/s, rad/s
_AXLE_OFFSET_TOLERANCE = 0.005  # m between the base frame and the axle; more gets a warning

_MIN_ROUNDNESS = 0.95  # a footprint is a circle if no edge is nearer than this part of its radius
_MAX_FOOTPRINT_CORNERS = 32
_FOOTPRINT_TOLERANCE = 5e-4  # m
_LIDAR_NAME = re.compile(r"laser|lidar|scan|hokuyo|velodyne|\b(lds|urg|sick|lms)\b")
_IMU_NAME = re.compile(r"\b(imu|gyro)\b")
_MOUNT_WORDS = frozenset("mount bracket holder support plate stand standoff cover tower".split())
_FRAME_TAGS = ("plugin/frame_name", "plugin/frameName", "gz_frame_id", "ignition_frame_id")
_MIN_LIDAR_FOV = math.radians(45)  # cliff sensors and sonars are ray sensors too
_LEVEL_COSINE = math.cos(math.radians(5))  # a lidar that is tilted further soon sees the floor

_Sensor = tuple[str, Element]  # a link, and its <sensor>, which is empty if it was found by name


def collect_urdf_parameters(
    collector: ParameterCollector, robot: Element, file: Path | None
) -> dict[str, Floats]:
    """Collect the parameters that a <robot> gives. Without its file, no meshes are read.

    Returns each link's transform in robo_sim's base frame: on the ground under the axle's center.
    """
    try:
        model = KinematicModel(Urdf(robot, file))
        collector.add(base_frame_id=model.base)
        to_axle = translation(*-_add_drive(collector, model))
        _add_footprint(collector, model, to_axle)
        _add_lidar(collector, model, to_axle)
        _add_gyro(collector, model)
    except InputError as error:
        raise InputError(one_line(f"{collector.source}: {error}")) from None
    return {link: to_axle @ transform for link, transform in model.transforms.items()}


def _add_footprint(collector: ParameterCollector, model: KinematicModel, to_axle: Floats) -> None:
    """Collect the footprint or the radius around all that reaches below the body's top.

    An arm above that is left out, since its pose while driving is unknown.
    """
    values = collector.values
    wheels = {values.get("left_wheel_joint"), values.get("right_wheel_joint")}
    wheels |= {*values.get("left_wheel_names", ()), *values.get("right_wheel_names", ())}
    rigid: list[Floats] = []
    movable: list[Floats] = []
    unreadable = []
    for link in model.transforms:
        joints = model.joints_to_base(link)
        is_wheel = any(joint.name in wheels for joint in joints)
        is_rigid = is_wheel or all(joint.type in ("fixed", "prismatic") for joint in joints)
        for points in model.link_shapes(link, "collision"):
            if points is not None:
                (rigid if is_rigid else movable).append(points + to_axle[:3, 3])
            elif is_rigid:
                unreadable.append(link)
    # Without the body's own shape, the wheels and a lidar's housing would pass for the robot.
    half_track = 0.5 * values.get("wheel_separation", 0.0) * values.get("separation_scale", 1.0)
    has_body = any(np.ptp(points[:, :2], axis=0).min() > half_track for points in rigid)
    if unreadable and model.meshes:
        links = ", ".join(dict.fromkeys(unreadable))
        advice = f" without '{INSTALL_COMMAND}'" if model.meshes.is_library_missing else ""
        outcome = "the footprint leaves them out" if has_body else "it gives no footprint"
        collector.warn(f"the meshes of {links} are missing or unreadable{advice}, so {outcome}")
    if has_body:
        top = max(points[:, 2].max() for points in rigid)
        low_parts = [points for points in movable if points[:, 2].min() < top]
        corners = _convex_outline(np.vstack(rigid + low_parts))
        radius = np.hypot(*corners.T).max()
        midpoints = 0.5 * (corners + np.roll(corners, 1, axis=0))
        if np.hypot(*midpoints.T).min() >= _MIN_ROUNDNESS * radius:
            collector.add(robot_radius=round(float(radius), 3))
        else:
            collector.add(footprint=corners.ravel().tolist())


def _convex_outline(points: Floats) -> Floats:
    """The simplified convex hull of points as seen from above: x, y rows, counter-clockwise."""
    from scipy.spatial import ConvexHull  # slow to load

    xy = np.unique(points[:, :2].round(4) + 0.0, axis=0)
    hull = xy[ConvexHull(xy, qhull_options="QJ").vertices]
    corners = hull @ (1.0, 1j)
    # Keep the corner that sticks out furthest from those kept so far, until none does.
    kept = sorted({int(np.argmin(corners.real)), int(np.argmax(corners.real))})
    while len(kept) < _MAX_FOOTPRINT_CORNERS:
        edges = np.searchsorted(kept, np.arange(len(hull)), "right") - 1
        starts, ends = corners[kept][edges], np.roll(corners[kept], -1)[edges]
        outside = -((corners - starts) * np.exp(-1j * np.angle(ends - starts))).imag
        if outside.max() < _FOOTPRINT_TOLERANCE:
            break
        kept = sorted([*kept, int(outside.argmax())])
    return np.asarray(hull[kept])


def _add_lidar(collector: ParameterCollector, model: KinematicModel, to_axle: Floats) -> None:
    """Collect the lidar's parameters. Of several, it takes the widest planar one."""
    rays = _gazebo_sensors(model, ("ray", "gpu_ray", "lidar", "gpu_lidar"))
    lidars = [(link, ray) for link, ray in rays if _angle_min_and_fov(ray)[1] >= _MIN_LIDAR_FOV]
    lidars.sort(key=lambda lidar: (_is_3d_lidar(lidar[1]), -_angle_min_and_fov(lidar[1])[1]))
    sensors = lidars or _sensors_by_name(model, _LIDAR_NAME)
    if not sensors:
        return
    link, sensor = sensors[0]
    if others := [other for other, _ in sensors if other != link]:
        collector.warn(f"takes the lidar on {link}, and leaves out {', '.join(others)}")
    text = find_text(sensor, "pose") or "0 0 0 0 0 0"
    pose = parse_floats(text, 6, f"the <pose> of the sensor on {link}")
    transform = to_axle @ model.transforms[link] @ transform_from_rpy(pose[:3], pose[3:])
    add_lidar_mount(collector, find_text(sensor, *_FRAME_TAGS) or link, transform)

    angle_min, fov = _angle_min_and_fov(sensor)
    if fov:
        samples = find_float(sensor, "*/scan/horizontal/samples")
        resolution = find_float(sensor, "*/scan/horizontal/resolution") or 1.0
        first_angle = -angle_min - fov if is_upside_down(transform) else angle_min
        collector.add(
            scan_beams=samples and round(samples * resolution),
            scan_angle_min=round_measurement(first_angle),
            scan_field_of_view=min(round_measurement(fov), math.tau),
            scan_rate=positive_limit(find_float(sensor, "update_rate")),
            scan_range_max=find_float(sensor, "*/range/max"),
            scan_range_min=find_float(sensor, "*/range/min"),
            scan_noise_std=find_float(sensor, "*/noise/stddev"),
        )


def add_lidar_mount(collector: ParameterCollector, frame: str, transform: Floats) -> None:
    """Collect a lidar's frame, pose and height, from its transform in robo_sim's base frame."""
    collector.add(
        scan_frame_id=frame,
        scan_pose=tuple(map(round_measurement, split_transform(transform)[0])),
        scan_height=round_measurement(transform[2, 3]) if transform[2, 3] > 0.0 else None,
    )
    if abs(transform[2, 2]) < _LEVEL_COSINE:
        collector.warn(f"the lidar on {frame} is tilted, but robo_sim's is level")
    elif is_upside_down(transform):
        collector.warn(f"the lidar on {frame} is upside down, but the simulated one is upright")


def _add_gyro(collector: ParameterCollector, model: KinematicModel) -> None:
    """Collect the gyro's frame and noise. Gazebo's noise per sample becomes a density."""
    imus = _gazebo_sensors(model, ("imu",)) or _sensors_by_name(model, _IMU_NAME)
    for link, sensor in imus[:1]:
        collector.add(imu_frame_id=find_text(sensor, *_FRAME_TAGS) or link)
        # A noise of zero says nothing about the real gyro.
        paths = ("imu/angular_velocity/z/noise", "imu/noise/rate")
        deviation, bias_mean, bias_deviation = (
            find_float(sensor, *(f"{path}/{tag}" for path in paths)) or 0.0
            for tag in ("stddev", "bias_mean", "bias_stddev")
        )
        if deviation and (rate := positive_limit(find_float(sensor, "update_rate"))):
            collector.add(gyro_noise_density=float(f"{deviation / math.sqrt(rate):.4g}"))
        # Gazebo draws the bias about its mean, and then gives it either sign.
        collector.add(gyro_bias_std=float(f"{math.hypot(bias_mean, bias_deviation):.4g}") or None)


def _gazebo_sensors(model: KinematicModel, types: tuple[str, ...]) -> list[_Sensor]:
    return [
        (link, sensor)
        for gazebo in model.urdf.robot.findall("gazebo")
        if (link := gazebo.get("reference", "").lstrip("/")) in model.transforms
        for sensor in gazebo.findall("sensor")
        if sensor.get("type") in types
    ]


def _sensors_by_name(model: KinematicModel, pattern: re.Pattern[str]) -> list[_Sensor]:
    """The links whose names match, without mounts and without a housing above such a link."""
    words = {link: split_words(link.rpartition("/")[2]) for link in model.transforms}
    links = [
        link
        for link in model.transforms
        if pattern.search(" ".join(words[link])) and _MOUNT_WORDS.isdisjoint(words[link])
    ]
    housings = {ancestor for link in links for ancestor in model.tree.path_to_root(link)[1:]}
    return [(link, Element("sensor")) for link in links if link not in housings]


def _is_3d_lidar(sensor: Element) -> bool:
    return (find_float(sensor, "*/scan/vertical/samples") or 1) > 1


def _angle_min_and_fov(sensor: Element) -> tuple[float, float]:
    angle_min, angle_max = (
        find_float(sensor, f"*/scan/horizontal/{tag}") or 0.0 for tag in ("min_angle", "max_angle")
    )
    return min(angle_min, angle_max), abs(angle_max - angle_min)


class _Wheel(NamedTuple):
    """A wheel, with its center in the base frame. The radius is 0 if it has no shape."""

    joint: Joint
    center: Floats
    radius: float


class _Axle(NamedTuple):
    left: _Wheel
    right: _Wheel

    @property
    def track(self) -> float:
        return float(self.left.center[1] - self.right.center[1])

    @property
    def is_coaxial(self) -> bool:
        dx, _, dz = np.abs(self.left.center - self.right.center)
        return bool(max(dx, dz) < _RELATIVE_TOLERANCE * self.track)


def _add_drive(collector: ParameterCollector, model: KinematicModel) -> Floats:
    """Collect the drive's parameters. Returns the ground point under the axle's center."""
    plugins = model.urdf.robot.findall("gazebo/plugin")
    drives = (item for item in plugins if _DRIVE_PLUGIN.search(item.get("filename", "")))
    plugin = next(drives, Element(""))
    declared = WheelNames(_plugin_joints(plugin, "left"), _plugin_joints(plugin, "right"))
    commands = {
        joint.get("name", ""): interface
        for joint in model.urdf.robot.findall("ros2_control/joint")
        for interface in joint.findall("command_interface[@name='velocity']")
    }
    # Plugins often name only one axle of a skid-steer, and then that is the one with encoders.
    driven = {*declared.left, *declared.right} or set(commands)
    axles = _find_driven_axles(model, driven)
    axles = axles or _rotate_and_find_axles(collector, model, driven, declared)
    center = np.zeros(3)
    if axles:
        center = _add_axles(collector, model, axles, declared)
    elif all(declared):
        collector.add(**declared.as_parameters())
    _add_plugin(collector, plugin)
    if axles:
        measured = _measured_geometry(axles, declared)
        scales = scale_parameters(measured, collector.values)
        collector.add(**{name: scale for name, scale in scales.items() if scale != 1.0})
    if radius := collector.values.get("wheel_radius"):
        _add_max_wheel_speed(collector, axles, commands, radius)
        center[2] -= (measured.left_radius or radius) if axles else 0.0
    elif axles:
        center[2] = 0.0
        collector.warn("the wheels' shapes don't give their radius; a controller file would")
    else:
        collector.warn(f"has no two wheels that turn about the y axis of {model.base}")
    for parameter in model.urdf.robot.findall("ros2_control/hardware/param"):
        if _TICKS_PARAMETER.search(parameter.get("name", "")):
            collector.add(ticks_per_revolution=parameter.text)
    return center


def _add_axles(
    collector: ParameterCollector, model: KinematicModel, axles: list[_Axle], declared: WheelNames
) -> Floats:
    """Collect wheel radius, track and joints, warn of oddities, and return the wheels' center."""
    wheels, names = [wheel for axle in axles for wheel in axle], _wheel_joint_names(axles)
    center: Floats = np.mean([wheel.center for wheel in wheels], axis=0)
    *radii, track = _measured_geometry(axles, declared)
    # By convention base_footprint is on the ground.
    grounds = [t[2, 3] for link, t in model.transforms.items() if link.endswith("base_footprint")]
    radius = fmean(radii) or (max(center[2] - grounds[0], 0.0) if grounds else 0.0)
    collector.add(
        wheel_radius=round_measurement(radius) or None, wheel_separation=round_measurement(track)
    )
    if wheels[0].joint.type != "fixed":
        # Descriptions are often mirrored, but the real robot's joints are where their names say.
        if _is_mirrored(axles, declared):
            names = WheelNames(names.right, names.left)
            collector.warn(f"{names.left[0]} lies on the right, but is named as the left wheel")
        collector.add(**names.as_parameters())
        for wheel in wheels:
            if model.joint_axis(wheel.joint)[1] < 0.0:
                collector.warn(f"{wheel.joint.name} counts down when the robot drives forwards")
    if math.hypot(*center[:2]) > _AXLE_OFFSET_TOLERANCE:
        x, y, _ = map(round_measurement, center)
        collector.warn(
            f"the axle's middle is at x {x:.3f}, y {y:.3f} m in {model.base}; robo_sim's base "
            "frame lies there, and the lidar and the footprint are measured from it"
        )
    return center


def _add_plugin(collector: ParameterCollector, plugin: Element) -> None:
    """Collect the nominal radius, track, frames, rate and limits of a Gazebo drive plugin."""
    diameter = find_float(plugin, "wheel_diameter", "wheelDiameter")
    geometry = {
        "wheel_radius": 0.5 * diameter if diameter else find_float(plugin, "wheel_radius"),
        "wheel_separation": find_float(plugin, "wheel_separation", "wheelSeparation"),
    }
    for name, size in geometry.items():
        measured = collector.values.get(name)
        if size and measured and not math.isclose(size, measured, rel_tol=_SIZE_TOLERANCE):
            collector.warn(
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
    """Collect max_wheel_speed: the lowest joint or plugin limit, ignoring placeholder values."""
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
    axles = [a for a in itertools.starmap(_Axle, itertools.combinations(wheels, 2)) if a.is_coaxial]
    if not axles:
        return []
    # An arm's joints are higher up, and wheels that only support the robot are smaller.
    axles = [a for a in axles if {a.left.joint.name, a.right.joint.name} <= driven] or axles
    tolerance = _RELATIVE_TOLERANCE * max(axle.track for axle in axles)
    ground = min(axle.left.center[2] - axle.left.radius for axle in axles)
    axles = [axle for axle in axles if axle.left.center[2] - axle.left.radius <= ground + tolerance]
    largest = max(axle.left.radius for axle in axles)
    axles = [axle for axle in axles if axle.left.radius >= (1.0 - _RELATIVE_TOLERANCE) * largest]
    # Of twin wheels, which make several pairs at one x, the outer ones count.
    by_x = {round(a.left.center[0] / tolerance): a for a in sorted(axles, key=lambda a: a.track)}
    return [by_x[key] for key in sorted(by_x, reverse=True)]


def _rotate_and_find_axles(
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
    collector.warn(f"drives along the y axis of {model.base}; robo_sim's base frame has x forwards")
    return _find_driven_axles(model, driven)


def _is_wheel_joint(model: KinematicModel, joint: Joint) -> bool:
    """Whether a joint rotates without limit about a sideways axis, and is not a caster's."""
    if joint.type not in _ROTARY_JOINTS or abs(model.joint_axis(joint)[1]) < _ALIGNED_COSINE:
        return False
    if joint.type == "revolute" and "wheel" not in split_words(joint.name):
        upper = child_attribute(joint.element, "limit", "upper", "0")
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


def _is_mirrored(axles: list[_Axle], declared: WheelNames) -> bool:
    """Whether the wheels that are named as the left ones lie on the right."""
    names = _wheel_joint_names(axles)
    stated = [declared, *match_wheel_names(names.left + names.right)]
    return any(set(sides.left) & set(names.right) for sides in stated)


def _measured_geometry(axles: list[_Axle], declared: WheelNames) -> WheelGeometry:
    """The wheels' radii and track as the links give them, with 0 for what is unknown."""
    has_shapes = all(wheel.radius for axle in axles for wheel in axle)
    sides = zip(*axles, strict=True)
    radii = [has_shapes * fmean(wheel.radius for wheel in side) for side in sides]
    left, right = radii[::-1] if _is_mirrored(axles, declared) else radii
    return WheelGeometry(left, right, fmean(axle.track for axle in axles))


def _wheel_joint_names(axles: list[_Axle]) -> WheelNames:
    names = ((left.joint.name, right.joint.name) for left, right in axles)
    return WheelNames(*zip(*names, strict=True))


def _plugin_joints(plugin: Element, side: str) -> tuple[str, ...]:
    """The joint names that a Gazebo drive plugin gives for the left or the right side."""
    tags = (item for item in plugin if re.fullmatch(rf"{side}\w*joint", item.tag, re.IGNORECASE))
    return tuple(dict.fromkeys((item.text or "").strip() for item in tags))
