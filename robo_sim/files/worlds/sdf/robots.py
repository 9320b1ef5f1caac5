"""Tells a robot's model from the furniture."""

import re
from xml.etree.ElementTree import Element

from robo_sim.files.worlds.sdf.parts import Assembly

_DRIVE = re.compile(
    r"diff(erential)?[-_]?drive|skid[-_]?steer|ackermann|tricycle|mecanum|tracked[-_]?vehicle"
    r"|planar[-_]?move",
    re.IGNORECASE,
)
_CONTROL = re.compile(r"ros2?_control")
_WHEEL = re.compile(r"wheel|whl|t[iy]re(?![a-z])")
_TURNING = ("revolute", "continuous", "revolute2", "universal")


def is_robot(model: Assembly) -> bool:
    """It has a drive plugin, or wheels. A cart has over two, and no sensor or plugin."""
    if any(_DRIVE.search(name_of(plugin) + plugin.get("name", "")) for plugin in model.plugins):
        return True
    if model.is_fixed:
        return False
    parts = list(model.with_nested())
    if any(_CONTROL.search(name_of(plugin)) for plugin in model.plugins):
        return True
    wheels = sum(_is_wheel(joint) for part in parts for joint in part.joints)
    links = (link.element for part in parts for link in part.links)
    is_active = any(part.plugins for part in parts) or any(link.findall("sensor") for link in links)
    return (
        wheels == 2
        or (wheels > 2 and is_active)
        or any(is_robot(nested.assembly) for nested in model.models)
    )


def name_of(plugin: Element) -> str:
    """Its library, which says more than the name that a user gave it."""
    return plugin.get("filename") or plugin.get("name", "")


def _is_wheel(joint: Element) -> bool:
    names = f"{joint.get('name')} {joint.findtext('child')}".lower()
    return joint.get("type") in _TURNING and bool(_WHEEL.search(names)) and "caster" not in names
