"""A URDF's lidar and gyro: from Gazebo's <sensor> tags, or else by their links' names."""

import math
import re
from typing import NamedTuple
from xml.etree.ElementTree import Element

from robo_sim.core.geometry import Floats
from robo_sim.files.robots.frame_tree import from_rpy, is_upside_down, seen_from_above
from robo_sim.files.robots.robot_values import Gathered, positive_limit, rounded
from robo_sim.files.robots.wheel_names import words_of
from robo_sim.files.urdf.model import KinematicModel
from robo_sim.files.xml_text import find_float, find_text, parse_floats

_LIDAR_TYPES = ("ray", "gpu_ray", "lidar", "gpu_lidar")
_LIDAR_NAME = re.compile(r"laser|lidar|scan|hokuyo|velodyne|\b(lds|urg|sick|lms)\b")
_IMU_NAME = re.compile(r"\b(imu|gyro)\b")
_MOUNT_WORDS = frozenset("mount bracket holder support plate stand standoff cover tower".split())
_FRAME_TAGS = ("plugin/frame_name", "plugin/frameName", "gz_frame_id", "ignition_frame_id")
_MIN_LIDAR_FOV = math.radians(45)  # cliff sensors and sonars are ray sensors too
_LEVEL_COSINE = math.cos(math.radians(5))  # a lidar that is tilted further soon sees the floor


class _Sensor(NamedTuple):
    """A sensor's link and its <sensor> element, which is empty if it was found by name."""

    link: str
    element: Element


def _add_lidar(collector: Gathered, model: KinematicModel, to_axle: Floats) -> None:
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
    transform = to_axle @ model.transforms[link] @ from_rpy(pose[:3], pose[3:])
    add_lidar_place(collector, find_text(sensor, *_FRAME_TAGS) or link, transform)

    angle_min, fov = _scan_angles(sensor)
    if fov:
        samples = find_float(sensor, "*/scan/horizontal/samples")
        resolution = find_float(sensor, "*/scan/horizontal/resolution") or 1.0
        collector.add(
            scan_beams=samples and round(samples * resolution),
            scan_angle_min=rounded(-angle_min - fov if is_upside_down(transform) else angle_min),
            scan_field_of_view=min(rounded(fov), math.tau),
            scan_rate=positive_limit(find_float(sensor, "update_rate")),
            scan_range_max=find_float(sensor, "*/range/max"),
            scan_range_min=find_float(sensor, "*/range/min"),
            scan_noise_std=find_float(sensor, "*/noise/stddev"),
        )


def add_lidar_place(collector: Gathered, frame: str, transform: Floats) -> None:
    """Collect a lidar's frame, pose and height, from its transform in robo_sim's base frame."""
    collector.add(
        scan_frame_id=frame,
        scan_pose=tuple(map(rounded, seen_from_above(transform))),
        scan_height=rounded(transform[2, 3]) if transform[2, 3] > 0.0 else None,
    )
    if abs(transform[2, 2]) < _LEVEL_COSINE:
        collector.note(f"the lidar on {frame} is tilted, but robo_sim's is level")
    elif is_upside_down(transform):
        collector.note(f"the lidar on {frame} is upside down, but the simulated one is upright")


def _add_gyro(collector: Gathered, model: KinematicModel) -> None:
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
    words = {link: words_of(link.rpartition("/")[2]) for link in model.transforms}
    links = [
        link
        for link in model.transforms
        if pattern.search(" ".join(words[link])) and _MOUNT_WORDS.isdisjoint(words[link])
    ]
    housings = {ancestor for link in links for ancestor in model.tree.chain(link)[1:]}
    return [_Sensor(link, Element("sensor")) for link in links if link not in housings]


def _scan_angles(sensor: Element) -> tuple[float, float]:
    """A lidar's least beam angle, and its field of view."""
    angle_min, angle_max = (
        find_float(sensor, f"*/scan/horizontal/{tag}") or 0.0 for tag in ("min_angle", "max_angle")
    )
    return min(angle_min, angle_max), abs(angle_max - angle_min)
