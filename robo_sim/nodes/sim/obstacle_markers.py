"""RViz's markers for an obstacle or a model, about its own origin."""

import functools
from collections.abc import Mapping

from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Pose
from robo_sim.physics.models.drawing import (
    decimate_edges,
    drawing_layers,
    outline_edges,
    select_models,
)
from robo_sim.physics.shapes import PlacedShape, Shape, Slice, polygon_edges

MAX_NAMED = 20  # models with markers of their own; RViz builds each anew for every message
MAX_SIDES = 5000  # that they share, since Python sends points slowly
OTHER_MODELS = "other models"
_FEWEST_SIDES = 32  # that a layer may keep in any case
_HEIGHT, _LINE_WIDTH = 0.3, 0.025  # m
_OUTLINE_HEIGHTS = {"seen": 0.04, "low": 0.02}  # m; above the map, and under the scan
_COLOURS = {"low": (0.85, 0.78, 0.64), "seen": (0.45, 0.45, 0.45), "moving": (0.9, 0.62, 0.0)}


def grouped(standing: Mapping[str, PlacedShape]) -> Mapping[str, PlacedShape]:
    """All models but the latest few become one."""
    others = dict(list(select_models(standing).items())[:-MAX_NAMED])
    if not others:
        return standing
    named = {name: item for name, item in standing.items() if name not in others}
    return {OTHER_MODELS: _joined(tuple(others.values())), **named}


def share_of_sides(standing: Mapping[str, PlacedShape]) -> float:
    """How much of each model's detail fits into a message, from 0 to 1."""
    sides = sum(_sides_in(item.shape) for item in select_models(standing).values())
    return min(MAX_SIDES / max(sides, 1), 1.0)


def markers_of(name: str, shape: Shape | Slice, is_moving: bool, share: float) -> list[Marker]:
    """A model is an outline of what the lidar sees, and one of its parts below that."""
    if isinstance(shape, Shape):
        return [_upright(_marker(name, 1, "moving" if is_moving else "seen"), shape)]
    markers, layers = [], drawing_layers(shape)
    for number, (layer, z) in enumerate(_OUTLINE_HEIGHTS.items(), 1):
        sides = outline_edges(layers[layer])
        if len(sides := decimate_edges(sides, max(share * len(sides), _FEWEST_SIDES))):
            markers.append(marker := _marker(name, number, layer))
            marker.points = [_point(end, z) for end in sides.ravel().tolist()]
    return markers


@functools.lru_cache(maxsize=1)
def _joined(models: tuple[PlacedShape, ...]) -> PlacedShape:
    cuts = [(cut, pose) for cut, pose in models if isinstance(cut, Slice)]
    seen = tuple(part.at(pose) for cut, pose in cuts for part in cut.seen)
    solid = tuple(part.at(pose) for cut, pose in cuts for part in cut.solid)
    return PlacedShape(Slice(seen, solid), Pose())


@functools.lru_cache(maxsize=2 * MAX_NAMED)
def _sides_in(cut: Slice) -> int:
    return sum(len(outline_edges(parts)) for parts in drawing_layers(cut).values())


def _marker(name: str, number: int, colour: str) -> Marker:
    red, green, blue = _COLOURS[colour]
    marker = Marker(ns=name, id=number, color=ColorRGBA(r=red, g=green, b=blue, a=1.0))
    marker.header.frame_id, marker.type, marker.scale.x = MAP_FRAME, Marker.LINE_LIST, _LINE_WIDTH
    return marker


def _upright(marker: Marker, shape: Shape) -> Marker:
    if shape.radius:
        marker.type, marker.pose.position.z, scale = Marker.CYLINDER, 0.5 * _HEIGHT, marker.scale
        scale.x, scale.y, scale.z = 2.0 * shape.radius, 2.0 * shape.radius, _HEIGHT
        return marker
    # A cage of its edges suits any polygon, also a hollow one.
    for start, end in polygon_edges(shape.corners):
        a, b, c, d = (_point(at, z) for z in (0.0, _HEIGHT) for at in (start, end))
        marker.points.extend((a, b, c, d, b, d))
    return marker


def _point(at: complex, z: float) -> Point:
    return Point(x=at.real, y=at.imag, z=z)
