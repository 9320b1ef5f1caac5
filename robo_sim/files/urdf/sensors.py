"""A URDF's lidar and gyro: from Gazebo's <sensor> tags, or else by their links' names."""

import math
import re
from typing import NamedTuple
from xml.etree.ElementTree import Element

from robo_sim.core.geometry import Floats
from robo_sim.files.robots.frame_tree import from_rpy, is_upside_down, seen_from_above
from robo_sim.files.robots.robot_values import Gathered, limit_of, rounded
from robo_sim.files.robots.wheel_names import words_of
from robo_sim.files.urdf.model import Model
from robo_sim.files.xml_text import number_in, numbers, text_in

_LIDAR_TYPES = ("ray", "gpu_ray", "lidar", "gpu_lidar")
_LIDAR_NAME = re.compile(r"laser|lidar|scan|hokuyo|velodyne|\b(lds|urg|sick|lms)\b")
_IMU_NAME = re.compile(r"\b(imu|gyro)\b")
_HOLDERS = frozenset("mount bracket holder support plate stand standoff cover tower".split())
_FRAME_TAGS = ("plugin/frame_name", "plugin/frameName", "gz_frame_id", "ignition_frame_id")
_NARROWEST_LIDAR = math.radians(45)  # cliff sensors and sonars are ray sensors too
_LEVEL = math.cos(math.radians(5))  # a lidar that is tilted further soon sees the floor


class Sensor(NamedTuple):
    """Its element is empty if only the link's name tells of it."""

    link: str
    element: Element


def add_lidar(found: Gathered, model: Model, to_axle: Floats) -> None:
    """Of several, a planar one, and of those the one that sees the most."""
    sensors = [s for s in _tagged(model, _LIDAR_TYPES) if _view(s.element)[1] >= _NARROWEST_LIDAR]
    sensors.sort(
        key=lambda s: (
            (number_in(s.element, "*/scan/vertical/samples") or 1) > 1,
            -_view(s.element)[1],
        )
    )
    sensors = sensors or _named(model, _LIDAR_NAME)
    if not sensors:
        return
    link, sensor = sensors[0]
    if others := [other.link for other in sensors if other.link != link]:
        found.note(f"takes the lidar on {link}, and leaves out {', '.join(others)}")
    pose = numbers(text_in(sensor, "pose") or "0 " * 6, 6, f"the <pose> of the sensor on {link}")
    place = to_axle @ model.places[link] @ from_rpy(pose[:3], pose[3:])
    add_lidar_place(found, text_in(sensor, *_FRAME_TAGS) or link, place)

    first, view = _view(sensor)
    if view:
        samples = number_in(sensor, "*/scan/horizontal/samples")
        resolution = number_in(sensor, "*/scan/horizontal/resolution") or 1.0
        found.add(
            scan_beams=samples and round(samples * resolution),
            scan_angle_min=rounded(-first - view if is_upside_down(place) else first),
            scan_field_of_view=min(rounded(view), math.tau),
            scan_rate=limit_of(number_in(sensor, "update_rate")),
            scan_range_max=number_in(sensor, "*/range/max"),
            scan_range_min=number_in(sensor, "*/range/min"),
            scan_noise_std=number_in(sensor, "*/noise/stddev"),
        )


def add_lidar_place(found: Gathered, frame: str, place: Floats) -> None:
    """`place` is measured from the ground under the axle's middle."""
    found.add(
        scan_frame_id=frame,
        scan_pose=tuple(map(rounded, seen_from_above(place))),
        scan_height=rounded(place[2, 3]) if place[2, 3] > 0.0 else None,
    )
    if abs(place[2, 2]) < _LEVEL:
        found.note(f"the lidar on {frame} is tilted, but robo_sim's is level")
    elif is_upside_down(place):
        found.note(f"the lidar on {frame} hangs upside down, but the simulated one is upright")


def add_gyro(found: Gathered, model: Model) -> None:
    """Gazebo gives the noise of one sample. One of zero says nothing of the real gyro."""
    for link, sensor in (_tagged(model, ("imu",)) or _named(model, _IMU_NAME))[:1]:
        found.add(imu_frame_id=text_in(sensor, *_FRAME_TAGS) or link)
        deviation, bias_mean, bias_deviation = (
            number_in(sensor, f"imu/angular_velocity/z/noise/{tag}", f"imu/noise/rate/{tag}") or 0.0
            for tag in ("stddev", "bias_mean", "bias_stddev")
        )
        if deviation and (rate := limit_of(number_in(sensor, "update_rate"))):
            found.add(gyro_noise_density=float(f"{deviation / math.sqrt(rate):.4g}"))
        # Gazebo draws the bias about its mean, and then gives it either sign.
        found.add(gyro_bias_std=float(f"{math.hypot(bias_mean, bias_deviation):.4g}") or None)


def _tagged(model: Model, types: tuple[str, ...]) -> list[Sensor]:
    return [
        Sensor(link, sensor)
        for gazebo in model.robot.findall("gazebo")
        if (link := gazebo.get("reference", "").lstrip("/")) in model.places
        for sensor in gazebo.findall("sensor")
        if sensor.get("type") in types
    ]


def _named(model: Model, pattern: re.Pattern[str]) -> list[Sensor]:
    """A sensor's housing has such a name too, but the frame that measures hangs from it."""
    words = {link: words_of(link.rpartition("/")[2]) for link in model.places}
    links = [
        link
        for link in model.places
        if pattern.search(" ".join(words[link])) and _HOLDERS.isdisjoint(words[link])
    ]
    housings = {above for link in links for above in model.tree.chain(link)[1:]}
    return [Sensor(link, Element("sensor")) for link in links if link not in housings]


def _view(sensor: Element) -> tuple[float, float]:
    """The first beam's angle, and the angle from there to the last."""
    first, last = (
        number_in(sensor, f"*/scan/horizontal/{tag}") or 0.0 for tag in ("min_angle", "max_angle")
    )
    return min(first, last), abs(last - first)
