"""What the simulator publishes for RViz: the robots' models and frames, the map and obstacles."""

import functools
import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point
from nav_msgs.msg import OccupancyGrid
from numpy.typing import NDArray
from std_msgs.msg import ColorRGBA, String
from visualization_msgs.msg import Marker, MarkerArray

from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME, TRUTH_FRAME
from robo_sim.core.geometry import Pose
from robo_sim.files.urdf.writer import TfLink, ghost_urdf, robot_urdf, simulator_links
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.topics import LATCHED, Scope, Trail, TransformSender
from robo_sim.physics.body import Body
from robo_sim.physics.grid import UNKNOWN, Grid
from robo_sim.physics.models.drawing import (
    decimate_edges,
    drawing_layers,
    initial_static_obstacles,
    outline_edges,
    select_models,
)
from robo_sim.physics.occupancy import resolution_warnings
from robo_sim.physics.shapes import PlacedShape, Shape, Slice, polygon_edges
from robo_sim.simulation.scenario import occupancy_grid
from robo_sim.simulation.simulation import Simulation

MAX_NAMED = 20  # models with markers of their own; RViz builds each anew for every message
MAX_SIDES = 5000  # that they share, since Python sends points slowly
OTHER_MODELS = "other models"
_FEWEST_SIDES = 32  # that a layer may keep in any case
_HEIGHT, _LINE_WIDTH = 0.3, 0.025  # m
_OUTLINE_HEIGHTS = {"seen": 0.04, "low": 0.02}  # m; above the map, and under the scan
_COLOURS = {"low": (0.85, 0.78, 0.64), "seen": (0.45, 0.45, 0.45), "moving": (0.9, 0.62, 0.0)}

MAX_PUBLISHED_CELLS = 25_000_000  # a larger message takes DDS seconds, and RViz can't draw it
_MARKER_PERIOD = 0.05  # s of the world's time
_MARKERS_PER_PERIOD = 40  # more of them are sent less often
_POINTS_PER_MARKER = 50  # so many take as long to send as one more marker
_NOTHING_KNOWN = Grid(np.full((1, 1), UNKNOWN), 1.0, Pose())


class RobotStatePublisher:
    """Does robot_state_publisher's job for one robot and, `with_truth`, for its ghost."""

    def __init__(self, scope: Scope, body: Body, with_truth: bool) -> None:
        params, self._scope, self._body = scope.params, scope, body
        scope.publisher(String, "truth_description", LATCHED).publish(
            String(data=ghost_urdf(params))
        )
        if params.publish_description:
            scope.publisher(String, "robot_description", LATCHED).publish(
                String(data=robot_urdf(params))
            )
        moving, self._fixed = simulator_links(params)
        self._tf = self._create_sender(moving if with_truth else moving[1:], static=False)
        self._wheels = self._tf.transforms[1:] if with_truth else self._tf.transforms
        self._trail = Trail(scope.node, scope.topic("true_path"), MAP_FRAME) if with_truth else None
        self._outline_publisher = None
        if self._fixed:
            self._create_sender(self._fixed, static=True).send(Time(), None)

    def add_lidar(self) -> None:
        """Publish the body's outline from now on, and the lidar's frame if it isn't there yet."""
        self._outline_publisher = self._scope.publisher(Marker, "outline", LATCHED)
        self._publish_outline()
        _, fixed = simulator_links(replace(self._scope.params, map="any"))
        if fixed != self._fixed:
            self._create_sender(fixed, static=True).send(Time(), None)

    def publish(self, stamp: int, time: Time, pose: Pose, wheel_angles: Sequence[float]) -> None:
        """Publish the moving frames of one reading, and the outline if an event has changed it."""
        for wheel, angle in zip(self._wheels, wheel_angles, strict=False):
            wheel.rotation.y, wheel.rotation.w = math.sin(0.5 * angle), math.cos(0.5 * angle)
        self._tf.send(time, pose if self._trail else None)
        if self._trail:
            self._trail.add(stamp, pose)
        if self._outline_publisher and self._body.shape is not self._outlined:
            self._publish_outline()

    def publish_trail(self) -> None:
        """Publish the true path so far."""
        if self._trail:
            self._trail.publish()

    def clear_trail(self) -> None:
        """Begin a new true path."""
        if self._trail:
            self._trail.clear()

    def _publish_outline(self) -> None:
        assert self._outline_publisher
        self._outlined = self._body.shape
        corners = [Point(x=point.real, y=point.imag, z=0.01) for point in self._outlined.outline()]
        marker = Marker(type=Marker.LINE_STRIP, points=[*corners, corners[0]], frame_locked=True)
        marker.header.frame_id, marker.scale.x = self._scope.frame(TRUTH_FRAME), 0.012
        marker.color = ColorRGBA(r=0.84, g=0.37, b=0.0, a=1.0)
        self._outline_publisher.publish(marker)

    def _create_sender(self, links: Sequence[TfLink], *, static: bool) -> TransformSender:
        frames = [(self._scope.frame(link.parent), self._scope.frame(link.name)) for link in links]
        sender = TransformSender(self._scope, frames, static=static)
        for transform, link in zip(sender.transforms, links, strict=True):
            messages.fill_pose(transform.translation, transform.rotation, link.pose)
            transform.translation.z = link.height
        return sender


class WorldTopics:
    """Each topic is latched, and always holds the whole picture."""

    def __init__(self, node: BaseNode, simulation: Simulation) -> None:
        self._node, self._simulation, self._clock = node, simulation, simulation.clock
        self._grid_publishers: dict[str, Any] = {}
        if (
            floor := simulation.scenario.scene.floor
        ) and node.publishes_truth:  # RViz colours 99 and 100 apart
            self._show("floor", floor, (floor.cells * (98 / 255)).round())
        if node.params.map or initial_static_obstacles(simulation.scenario.obstacles, 0.0):
            for warning in self.publish_map():
                node.warn(warning)
        self._publisher: Any = None
        self._markers: dict[tuple[str, Shape | Slice, bool], list[Marker]] = {}
        self._period = _MARKER_PERIOD
        self._shown: tuple[Mapping[str, PlacedShape], ...] = ({}, {})
        self._next_step = 0

    def publish_map(self) -> list[str]:
        """Publish the grid of the world's scene and scenario. Returns warnings."""
        if not self._node.params.publish_map:
            return []
        try:
            grid = occupancy_grid(self._simulation.scenario.scene, self._simulation.scenario)
        except InputError as error:
            if "map" in self._grid_publishers:  # or the world before would stay
                self._show("map", _NOTHING_KNOWN, _NOTHING_KNOWN.cells)
            return [f"map is not published: {error}"]
        self._show("map", grid, grid.cells)
        return list(resolution_warnings(grid, self._simulation.scenario.scene))

    def animate_movers(self) -> None:
        """Publish the obstacles often enough for a mover to glide, if someone is watching."""
        if self._publisher and self._clock.steps >= self._next_step:
            self._next_step = self._clock.steps + self._clock.steps_in(self._period)
            if self._publisher.get_subscription_count():
                self.publish_obstacles(only_if_rearranged=False)

    def publish_obstacles(self, *, only_if_rearranged: bool = True) -> None:
        """Publish the obstacles' markers, unless nothing has changed."""
        if not self._node.publishes_truth:
            return
        groups = (self._simulation.obstacles.standing, self._simulation.movers())
        is_same_cast = groups[0] == self._shown[0] and groups[1].keys() == self._shown[1].keys()
        if groups == self._shown or (only_if_rearranged and is_same_cast):
            return
        standing = grouped(groups[0])
        markers, share = {}, share_of_sides(standing)
        for is_moving, group in ((False, standing), (True, groups[1])):
            for name, (shape, pose) in group.items():
                key = (name, shape, is_moving)
                markers[key] = self._markers.get(key) or markers_of(*key, share)
                for marker in markers[key]:
                    messages.fill_pose(marker.pose.position, marker.pose.orientation, pose)
        self._markers, self._shown = markers, groups
        listed = [marker for own in markers.values() for marker in own]
        weight = len(listed) + sum(len(marker.points) for marker in listed) / _POINTS_PER_MARKER
        self._period = _MARKER_PERIOD * max(weight / _MARKERS_PER_PERIOD, 1.0)
        self._publisher = self._publisher or self._node.create_publisher(
            MarkerArray, "obstacles", LATCHED
        )
        wipe = Marker(action=Marker.DELETEALL)
        self._publisher.publish(MarkerArray(markers=[wipe, *listed]))

    def _show(self, topic: str, grid: Grid, cells: NDArray[Any]) -> None:
        if cells.size > MAX_PUBLISHED_CELLS:
            self._node.warn(f"{topic} is not published: it has over {MAX_PUBLISHED_CELLS:,} cells")
            return
        message = OccupancyGrid(data=array("b", cells.astype(np.int8).tobytes()))
        message.header.frame_id, message.info.resolution = MAP_FRAME, grid.resolution
        message.info.height, message.info.width = cells.shape
        messages.fill_pose(
            message.info.origin.position, message.info.origin.orientation, grid.origin
        )
        if topic not in self._grid_publishers:
            self._grid_publishers[topic] = self._node.create_publisher(
                OccupancyGrid, topic, LATCHED
            )
        self._grid_publishers[topic].publish(message)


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
