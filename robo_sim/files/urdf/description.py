"""The values that a URDF gives: wheels, frames, footprint, limits and sensors."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.files.access import pip_command
from robo_sim.files.robots.frame_tree import from_rpy
from robo_sim.files.robots.robot_values import Gathered, one_line
from robo_sim.files.urdf.drive import add_drive
from robo_sim.files.urdf.model import Model
from robo_sim.files.urdf.sensors import add_gyro, add_lidar
from robo_sim.files.urdf.shapes import outline, shapes_of

_ROUND = 0.95  # an outline is a circle if no side comes nearer to the axle than this share


def add_description(found: Gathered, robot: Element, file: Path | None) -> dict[str, Floats]:
    """Returns each link's place, as seen from the ground under the axle's middle."""
    try:
        model = Model(robot, file)
        found.add(base_frame_id=model.base)
        to_axle = from_rpy((-add_drive(found, model)).tolist(), (0.0, 0.0, 0.0))
        _add_footprint(found, model, to_axle)
        add_lidar(found, model, to_axle)
        add_gyro(found, model)
    except InputError as error:
        raise InputError(one_line(f"{found.source}: {error}")) from None
    return {link: to_axle @ place for link, place in model.places.items()}


def _add_footprint(found: Gathered, model: Model, to_axle: Floats) -> None:
    """Around all that stands lower than the body's top, with every joint at zero.

    An arm above that is left out, since its pose while driving is unknown.
    """
    values = found.values
    wheels = {values.get("left_wheel_joint"), values.get("right_wheel_joint")}
    wheels |= {*values.get("left_wheel_names", ()), *values.get("right_wheel_names", ())}
    shapes: list[Floats] = []
    jointed: list[Floats] = []
    unread = []
    for link in model.places:
        joints = model.joints_above(link)
        is_wheel = any(joint.name in wheels for joint in joints)
        is_rigid = is_wheel or all(joint.kind in ("fixed", "prismatic") for joint in joints)
        for points in shapes_of(model, link, "collision"):
            if points is not None:
                (shapes if is_rigid else jointed).append(points + to_axle[:3, 3])
            elif is_rigid:
                unread.append(link)
    # Without the body's own shape, the wheels and a lidar's housing would pass for the robot.
    half_track = 0.5 * values.get("wheel_separation", 0.0) * values.get("separation_scale", 1.0)
    has_body = any(np.ptp(points[:, :2], axis=0).min() > half_track for points in shapes)
    if unread and model.file:
        links = ", ".join(dict.fromkeys(unread))
        advice = f" without '{pip_command('trimesh', 'pycollada')}'" * model.lacks_library
        found.note(
            f"the meshes of {links} are missing or unreadable{advice}, so "
            + ("the footprint leaves them out" if has_body else "it gives no footprint")
        )
    if has_body:
        top = max(points[:, 2].max() for points in shapes)
        corners = outline(np.vstack(shapes + [part for part in jointed if part[:, 2].min() < top]))
        radius = np.hypot(*corners.T).max()
        sides = 0.5 * (corners + np.roll(corners, 1, axis=0))
        if np.hypot(*sides.T).min() >= _ROUND * radius:
            found.add(robot_radius=round(float(radius), 3))
        else:
            found.add(footprint=corners.ravel().tolist())
