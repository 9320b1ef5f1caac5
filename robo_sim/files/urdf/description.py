"""Extracts a robot's parameters from its URDF: frames, footprint, lidar and gyro, and the drive."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.files.access import pip_command
from robo_sim.files.meshes import MISSING_LIBRARY
from robo_sim.files.robots.robot_values import Gathered, one_line
from robo_sim.files.urdf.drive import add_drive
from robo_sim.files.urdf.model import KinematicModel, Urdf
from robo_sim.files.urdf.sensors import _add_gyro, _add_lidar
from robo_sim.physics.models.triangles import translation

_MIN_ROUNDNESS = 0.95  # a footprint is a circle if no edge is nearer than this part of its radius
_MAX_FOOTPRINT_CORNERS = 32
_FOOTPRINT_TOLERANCE = 5e-4  # m


def add_description(collector: Gathered, robot: Element, file: Path | None) -> dict[str, Floats]:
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


def _add_footprint(collector: Gathered, model: KinematicModel, to_axle: Floats) -> None:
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
