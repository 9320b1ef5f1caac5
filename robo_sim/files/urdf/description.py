"""Extracts a robot's parameters from its URDF: frames, footprint, lidar and gyro, and the drive."""

import math
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.files.access import pip_command
from robo_sim.files.meshes import MISSING_LIBRARY
from robo_sim.files.robots.frame_tree import is_upside_down, planar_pose, transform_from_rpy
from robo_sim.files.robots.robot_values import (
    ParameterCollector,
    one_line,
    positive_limit,
    round_measurement,
)
from robo_sim.files.robots.wheel_names import split_words
from robo_sim.files.urdf.drive import add_drive
from robo_sim.files.urdf.model import KinematicModel, Urdf
from robo_sim.files.xml_text import find_float, find_text, parse_floats
from robo_sim.physics.models.triangles import translation

_MIN_ROUNDNESS = 0.95  # a footprint is a circle if no edge is nearer than this part of its radius
_MAX_FOOTPRINT_CORNERS = 32
_FOOTPRINT_TOLERANCE = 5e-4  # m
_LIDAR_TYPES = ("ray", "gpu_ray", "lidar", "gpu_lidar")
_LIDAR_NAME = re.compile(r"laser|lidar|scan|hokuyo|velodyne|\b(lds|urg|sick|lms)\b")
_IMU_NAME = re.compile(r"\b(imu|gyro)\b")
_MOUNT_WORDS = frozenset("mount bracket holder support plate stand standoff cover tower".split())
_FRAME_TAGS = ("plugin/frame_name", "plugin/frameName", "gz_frame_id", "ignition_frame_id")
_MIN_LIDAR_FOV = math.radians(45)  # cliff sensors and sonars are ray sensors too
_LEVEL_COSINE = math.cos(math.radians(5))  # a lidar that is tilted further soon sees the floor


def collect_urdf_parameters(
    collector: ParameterCollector, robot: Element, file: Path | None
) -> dict[str, Floats]:
    """Collect the parameters that a <robot> gives. Without its file, no meshes are read.

    Returns each link's transform in robo_sim's base frame: on the ground under the axle's center.
    """
    try:
        model = KinematicModel(Urdf(robot, file))
        collector.add(base_frame_id=model.base)
        to_axle = translation(*-add_drive(collector, model))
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
    if unreadable and model.urdf.file:
        links = ", ".join(dict.fromkeys(unreadable))
        needs_library = MISSING_LIBRARY in model.mesh_warnings.names
        advice = f" without '{pip_command('trimesh', 'pycollada')}'" if needs_library else ""
        outcome = "the footprint leaves them out" if has_body else "it gives no footprint"
        collector.note(f"the meshes of {links} are missing or unreadable{advice}, so {outcome}")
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


class _Sensor(NamedTuple):
    """A sensor's link and its <sensor> element, which is empty if it was found by name."""

    link: str
    element: Element


def _add_lidar(collector: ParameterCollector, model: KinematicModel, to_axle: Floats) -> None:
    """Collect the lidar's parameters. Of several, it takes the widest planar one."""

    def preference(sensor: _Sensor) -> tuple[bool, float]:
        """Sort key: planar lidars first, and then the widest."""
        is_3d = (find_float(sensor.element, "*/scan/vertical/samples") or 1) > 1
        return is_3d, -_scan_angles(sensor.element)[1]

    rays = _gazebo_sensors(model, _LIDAR_TYPES)
    lidars = [ray for ray in rays if _scan_angles(ray.element)[1] >= _MIN_LIDAR_FOV]
    sensors = sorted(lidars, key=preference) or _sensors_by_name(model, _LIDAR_NAME)
    if not sensors:
        return
    link, sensor = sensors[0]
    if others := [other.link for other in sensors if other.link != link]:
        collector.note(f"takes the lidar on {link}, and leaves out {', '.join(others)}")
    text = find_text(sensor, "pose") or "0 0 0 0 0 0"
    pose = parse_floats(text, 6, f"the <pose> of the sensor on {link}")
    transform = to_axle @ model.transforms[link] @ transform_from_rpy(pose[:3], pose[3:])
    add_lidar_mount(collector, find_text(sensor, *_FRAME_TAGS) or link, transform)

    angle_min, fov = _scan_angles(sensor)
    if fov:
        samples = find_float(sensor, "*/scan/horizontal/samples")
        resolution = find_float(sensor, "*/scan/horizontal/resolution") or 1.0
        collector.add(
            scan_beams=samples and round(samples * resolution),
            scan_angle_min=round_measurement(
                -angle_min - fov if is_upside_down(transform) else angle_min
            ),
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
        scan_pose=tuple(map(round_measurement, planar_pose(transform))),
        scan_height=round_measurement(transform[2, 3]) if transform[2, 3] > 0.0 else None,
    )
    if abs(transform[2, 2]) < _LEVEL_COSINE:
        collector.note(f"the lidar on {frame} is tilted, but robo_sim's is level")
    elif is_upside_down(transform):
        collector.note(f"the lidar on {frame} is upside down, but the simulated one is upright")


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
    """The <sensor> elements of these types that Gazebo attaches to the robot's links."""
    return [
        _Sensor(link, sensor)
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
    return [_Sensor(link, Element("sensor")) for link in links if link not in housings]


def _scan_angles(sensor: Element) -> tuple[float, float]:
    """A lidar's least beam angle, and its field of view."""
    angle_min, angle_max = (
        find_float(sensor, f"*/scan/horizontal/{tag}") or 0.0 for tag in ("min_angle", "max_angle")
    )
    return min(angle_min, angle_max), abs(angle_max - angle_min)
