"""RViz's markers for an obstacle or a model, about its own origin."""

import functools
from collections.abc import Mapping, Sequence

from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from robo_sim.core.frames import MAP
from robo_sim.core.geometry import Complexes
from robo_sim.core.scenario.scenario import MAX_OBSTACLES
from robo_sim.core.world.models.drawing import layers_of, models_among, outline_sides, thinned
from robo_sim.core.world.shapes import Cut, Placed, Shape, sides_of

MAX_SIDES = 3000  # of all models together; each takes six points, which Python sends slowly
_FEWEST_SIDES = 32  # that a model may keep in any case
_HEIGHTS = {"low": 0.08, "seen": 0.3}  # m
_COLOURS = {"low": (0.85, 0.78, 0.64), "seen": (0.45, 0.45, 0.45), "moving": (0.9, 0.62, 0.0)}


def share_of_sides(standing: Mapping[str, Placed]) -> float:
    """How much of each model's detail fits into a message, from 0 to 1."""
    sides = sum(_count(item.shape) for item in models_among(standing).values())
    return min(MAX_SIDES / max(sides, 1), 1.0)


def markers_of(name: str, shape: Shape | Cut, is_moving: bool, share: float) -> list[Marker]:
    """One for what the lidar sees, and one for a model's parts below it, however many they are."""
    markers = []
    for number, (layer, parts) in enumerate(reversed(layers_of(shape).items()), 1):
        if not parts:
            continue
        red, green, blue = _COLOURS["moving" if is_moving else layer]
        marker = Marker(ns=name, id=number, color=ColorRGBA(r=red, g=green, b=blue, a=1.0))
        marker.header.frame_id, height = MAP, _HEIGHTS[layer]
        if _is_post(parts):
            _make_cylinder(marker, parts[0].radius, height)
        elif isinstance(shape, Shape):
            _make_cage(marker, shape, height)
        else:
            sides = outline_sides(parts)
            _make_fence(marker, thinned(sides, max(share * len(sides), _FEWEST_SIDES)), height)
        markers.append(marker)
    return markers


@functools.lru_cache(maxsize=MAX_OBSTACLES)
def _count(cut: Cut) -> int:
    layers = layers_of(cut).values()
    return sum(len(outline_sides(parts)) for parts in layers if not _is_post(parts))


def _is_post(parts: Sequence[Shape]) -> bool:
    """One circle, round the origin."""
    return len(parts) == 1 and abs(parts[0].corners[0]) < 0.01 * parts[0].radius


def _make_cylinder(marker: Marker, radius: float, height: float) -> None:
    marker.type, marker.pose.position.z = Marker.CYLINDER, 0.5 * height
    marker.scale.x, marker.scale.y, marker.scale.z = 2.0 * radius, 2.0 * radius, height


def _make_cage(marker: Marker, polygon: Shape, height: float) -> None:
    """Its edges suit any polygon, also a hollow one."""
    marker.type, marker.scale.x = Marker.LINE_LIST, 0.025
    for start, end in sides_of(polygon.corners):
        a, b, c, d = (_point(at, z) for z in (0.0, height) for at in (start, end))
        marker.points.extend((a, b, c, d, b, d))


def _make_fence(marker: Marker, sides: Complexes, height: float) -> None:
    """Two triangles stand on each side. A cage of a round or ragged model would be a thicket."""
    marker.type = Marker.TRIANGLE_LIST
    marker.scale.x = marker.scale.y = marker.scale.z = 1.0
    for start, end in sides.tolist():
        a, b, c, d = (_point(at, z) for z in (0.0, height) for at in (start, end))
        marker.points.extend((a, b, d, a, d, c))


def _point(at: complex, z: float) -> Point:
    return Point(x=at.real, y=at.imag, z=z)
