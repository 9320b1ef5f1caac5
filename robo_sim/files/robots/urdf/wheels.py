"""A URDF's driven wheels, by where they are and how they turn, whatever their names."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.files.descriptions.xml_text import numbers
from robo_sim.files.robots.urdf.model import Joint, Model
from robo_sim.files.robots.urdf.shapes import shapes_of
from robo_sim.files.robots.wheel_names import WheelNames, is_passive, wheels_among, words_of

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
