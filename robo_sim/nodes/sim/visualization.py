"""What the simulator publishes for RViz: the robots' models and frames, the map and obstacles."""

import functools
import math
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
from robo_sim.files.urdf import TfLink, ghost_urdf, robot_urdf, simulator_links
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.topics import LATCHED, PathPublisher, Scope, TfBroadcaster
from robo_sim.physics.body import Body
from robo_sim.physics.grid import UNKNOWN, Grid
from robo_sim.physics.models import (
    decimate_edges,
    drawing_layers,
    initial_static_obstacles,
    outline_edges,
    select_models,
)
from robo_sim.physics.occupancy import resolution_warnings
from robo_sim.physics.shapes import PosedShape, Shape, Slice, polygon_edges
from robo_sim.simulation.scenario import occupancy_grid
from robo_sim.simulation.simulation import Simulation

MAX_NAMED_MODELS = 20  # models with markers of their own; RViz builds each anew for every message
MAX_EDGES = 5000  # for all models together, since Python sends points slowly
OTHER_MODELS = "other models"
_MIN_EDGES = 32  # that a layer may keep in any case
_HEIGHT, _LINE_WIDTH = 0.3, 0.025  # m
_OUTLINE_HEIGHTS = {"seen": 0.04, "low": 0.02}  # m; above the map, and under the scan
_COLORS = {"low": (0.85, 0.78, 0.64), "seen": (0.45, 0.45, 0.45), "moving": (0.9, 0.62, 0.0)}

MAX_PUBLISHED_CELLS = 25_000_000  # a larger message takes DDS seconds, and RViz can't draw it
_MARKER_PERIOD = 0.05  # s of the world's time
_MARKERS_PER_PERIOD = 40  # more of them are sent less often
_POINTS_PER_MARKER = 50  # so many take as long to send as one more marker
_UNKNOWN_GRID = Grid(np.full((1, 1), UNKNOWN), 1.0, Pose())


class RobotStatePublisher:
    """Does robot_state_publisher's job for one robot and, `with_truth`, for its ghost."""

    def __init__(self, scope: Scope, body: Body, with_truth: bool) -> None:
        params, self._scope, self._body = scope.params, scope, body
        descriptions = {"truth_description": ghost_urdf(params)}
        if params.publish_description:
            descriptions["robot_description"] = robot_urdf(params)
        for topic, urdf in descriptions.items():
            scope.create_publisher(String, topic, LATCHED).publish(String(data=urdf))
        moving, self._fixed = simulator_links(params)
        self._tf = self._create_broadcaster(moving if with_truth else moving[1:], static=False)
        self._wheels = self._tf.transforms[1:] if with_truth else self._tf.transforms
        self.true_path = PathPublisher(scope, "true_path", MAP_FRAME) if with_truth else None
        self._outline_publisher = None
        if self._fixed:
            self._create_broadcaster(self._fixed, static=True).send(Time(), None)

    def add_lidar(self) -> None:
        """Publish the body's outline from now on, and the lidar's frame if it isn't there yet."""
        self._outline_publisher = self._scope.create_publisher(Marker, "outline", LATCHED)
        self._publish_outline()
        _, fixed = simulator_links(replace(self._scope.params, map="any"))
        if fixed != self._fixed:
            self._create_broadcaster(fixed, static=True).send(Time(), None)

    def publish(self, stamp: int, time: Time, pose: Pose, wheel_angles: Sequence[float]) -> None:
        """Publish a reading's moving frames and any changed outline, and extend the true path."""
        for wheel, angle in zip(self._wheels, wheel_angles, strict=False):
            wheel.rotation.y, wheel.rotation.w = math.sin(0.5 * angle), math.cos(0.5 * angle)
        self._tf.send(time, pose if self.true_path else None)
        if self.true_path:
            self.true_path.add(stamp, pose)
        if self._outline_publisher and self._body.shape is not self._outline_shape:
            self._publish_outline()

    def _publish_outline(self) -> None:
        assert self._outline_publisher
        self._outline_shape = self._body.shape
        corners = [_point_message(corner, 0.01) for corner in self._outline_shape.outline()]
        marker = Marker(type=Marker.LINE_STRIP, points=[*corners, corners[0]], frame_locked=True)
        marker.header.frame_id, marker.scale.x = self._scope.frame(TRUTH_FRAME), 0.012
        marker.color = ColorRGBA(r=0.84, g=0.37, b=0.0, a=1.0)
        self._outline_publisher.publish(marker)

    def _create_broadcaster(self, links: Sequence[TfLink], *, static: bool) -> TfBroadcaster:
        frames = [(self._scope.frame(link.parent), self._scope.frame(link.name)) for link in links]
        broadcaster = TfBroadcaster(self._scope, frames, static=static)
        for transform, link in zip(broadcaster.transforms, links, strict=True):
            messages.fill_transform(transform, link.pose)
            transform.translation.z = link.height
        return broadcaster


class WorldPublisher:
    """Publishes map, floor and obstacles. Each is latched, and made when it is first needed."""

    def __init__(self, node: BaseNode, simulation: Simulation) -> None:
        self._node, self._simulation, self._clock = node, simulation, simulation.clock
        self._publishers: dict[str, Any] = {}
        self._map: Grid | None = None  # as last published
        self._found_map_readers, self._served_map_readers = set[bytes](), set[bytes]()
        if (floor := simulation.scenario.scene.floor) and node.publishes_truth:
            # RViz gives 99 and 100 colors of their own.
            self._publish_grid("floor", floor, (floor.cells * (98 / 255)).round())
        if node.params.map or initial_static_obstacles(simulation.scenario.obstacles, 0.0):
            for warning in self.publish_map():
                node.warn(warning)
        self._markers: dict[tuple[str, Shape | Slice, bool], list[Marker]] = {}
        self._static: Mapping[str, PosedShape] = {}  # as last published
        self._moving: Mapping[str, PosedShape] = {}
        self._period, self._next_step = _MARKER_PERIOD, 0

    def publish_map(self) -> list[str]:
        """Publish the world as an occupancy grid, unless publish_map is off. Return warnings."""
        if not self._node.params.publish_map:
            return []
        try:
            grid = occupancy_grid(self._simulation.scenario.scene, self._simulation.scenario)
        except InputError as error:
            if "map" in self._publishers:  # or the world before would stay
                self._publish_grid("map", _UNKNOWN_GRID, _UNKNOWN_GRID.cells)
            return [f"map is not published: {error}"]
        self._publish_grid("map", grid, grid.cells)
        return list(resolution_warnings(grid, self._simulation.scenario.scene))

    def update(self) -> None:
        """Publish rearranged obstacles, and the map again for a new volatile subscriber."""
        self.publish_obstacles()
        readers = self._volatile_map_readers()
        # One that is new since the last call may not have found us yet.
        if (readers & self._found_map_readers) - self._served_map_readers:
            self._publish_map_again(readers & self._found_map_readers)
        self._found_map_readers = readers

    def resend_map(self) -> None:
        """Publish the map again at once, if it has a volatile subscriber."""
        if readers := self._volatile_map_readers():
            self._publish_map_again(readers)

    def _publish_map_again(self, readers: set[bytes]) -> None:
        assert self._map
        self._served_map_readers = readers
        self._publish_grid("map", self._map, self._map.cells)

    def _volatile_map_readers(self) -> set[bytes]:
        """Return the ids of the subscribers to which latching delivers nothing."""
        if not (self._map and self._publishers["map"].get_subscription_count()):
            return set()
        readers = self._node.get_subscriptions_info_by_topic(self._publishers["map"].topic_name)
        volatile = (item for item in readers if item.qos_profile.durability != LATCHED.durability)
        return {bytes(item.endpoint_gid) for item in volatile}

    def animate_movers(self) -> None:
        """Republish the obstacles at a limited rate while they move, if there is a subscriber."""
        if "obstacles" in self._publishers and self._clock.steps >= self._next_step:
            self._next_step = self._clock.steps + self._clock.steps_in(self._period)
            if self._publishers["obstacles"].get_subscription_count():
                self.publish_obstacles(only_if_rearranged=False)

    def publish_obstacles(self, *, only_if_rearranged: bool = True) -> None:
        """Publish the obstacles' markers if they have changed; by default, ignore mere motion."""
        if not self._node.publishes_truth:
            return
        static, moving = self._simulation.obstacles.static, self._simulation.movers()
        is_rearranged = static != self._static or moving.keys() != self._moving.keys()
        if not is_rearranged and (only_if_rearranged or moving == self._moving):
            return
        self._static, self._moving, drawn = static, moving, merge_older_models(static)
        cache, self._markers, fraction = self._markers, {}, edge_fraction(drawn)
        for is_moving, group in ((False, drawn), (True, moving)):
            for name, (shape, pose) in group.items():
                key = (name, shape, is_moving)
                self._markers[key] = cache.get(key) or obstacle_markers(*key, fraction)
                for marker in self._markers[key]:
                    messages.fill_pose(marker.pose, pose)
        markers = [marker for group in self._markers.values() for marker in group]
        weight = sum(1.0 + len(marker.points) / _POINTS_PER_MARKER for marker in markers)
        self._period = _MARKER_PERIOD * max(weight / _MARKERS_PER_PERIOD, 1.0)
        self._publish("obstacles", MarkerArray(markers=[Marker(action=Marker.DELETEALL), *markers]))

    def _publish_grid(self, topic: str, grid: Grid, cells: NDArray[Any]) -> None:
        """Publish these cells as an OccupancyGrid, or warn if there are too many."""
        if cells.size > MAX_PUBLISHED_CELLS:
            self._node.warn(f"{topic} is not published: it has over {MAX_PUBLISHED_CELLS:,} cells")
            return
        message = OccupancyGrid()
        message.data.frombytes(np.ascontiguousarray(cells, np.int8).view(np.uint8).data)
        message.header.frame_id, message.info.resolution = MAP_FRAME, grid.resolution
        message.info.height, message.info.width = cells.shape
        messages.fill_pose(message.info.origin, grid.origin)
        self._publish(topic, message)
        self._map = grid if topic == "map" else self._map

    def _publish(self, topic: str, message: Any) -> None:
        if topic not in self._publishers:
            self._publishers[topic] = self._node.create_publisher(type(message), topic, LATCHED)
        self._publishers[topic].publish(message)


def merge_older_models(static: Mapping[str, PosedShape]) -> Mapping[str, PosedShape]:
    """Merge all models but the latest few into one."""
    others = dict(list(select_models(static).items())[:-MAX_NAMED_MODELS])
    if not others:
        return static
    named = {name: item for name, item in static.items() if name not in others}
    return {OTHER_MODELS: _merge_models(tuple(others.values())), **named}


def edge_fraction(static: Mapping[str, PosedShape]) -> float:
    """Return the fraction of each model's edges that fits into a message."""
    edges = sum(_edge_count(item.shape) for item in select_models(static).values())
    return min(MAX_EDGES / max(edges, 1), 1.0)


def obstacle_markers(
    name: str, shape: Shape | Slice, is_moving: bool, fraction: float
) -> list[Marker]:
    """Draw a shape, or a model's outlines at the lidar's height and below, about its origin."""
    if isinstance(shape, Shape):
        return [_extrude(_line_marker(name, 1, "moving" if is_moving else "seen"), shape)]
    markers, layers = [], drawing_layers(shape)
    for number, (layer, z) in enumerate(_OUTLINE_HEIGHTS.items(), 1):
        edges = outline_edges(layers[layer])
        if len(edges := decimate_edges(edges, max(fraction * len(edges), _MIN_EDGES))):
            markers.append(marker := _line_marker(name, number, layer))
            marker.points = [_point_message(end, z) for end in edges.ravel().tolist()]
    return markers


@functools.lru_cache(maxsize=1)
def _merge_models(models: tuple[PosedShape, ...]) -> PosedShape:
    slices = [(model, pose) for model, pose in models if isinstance(model, Slice)]
    seen = tuple(part.at(pose) for model, pose in slices for part in model.visible)
    solid = tuple(part.at(pose) for model, pose in slices for part in model.collidable)
    return PosedShape(Slice(seen, solid), Pose())


@functools.lru_cache(maxsize=2 * MAX_NAMED_MODELS)
def _edge_count(model: Slice) -> int:
    return sum(len(outline_edges(parts)) for parts in drawing_layers(model).values())


def _line_marker(name: str, number: int, color: str) -> Marker:
    """Return an empty LINE_LIST marker in the map frame, in one of _COLORS."""
    red, green, blue = _COLORS[color]
    marker = Marker(ns=name, id=number, color=ColorRGBA(r=red, g=green, b=blue, a=1.0))
    marker.header.frame_id, marker.type, marker.scale.x = MAP_FRAME, Marker.LINE_LIST, _LINE_WIDTH
    return marker


def _extrude(marker: Marker, shape: Shape) -> Marker:
    """Turn the marker into a cylinder for a circle, or a wireframe prism for a polygon."""
    if shape.radius:
        marker.type, marker.pose.position.z, scale = Marker.CYLINDER, 0.5 * _HEIGHT, marker.scale
        scale.x, scale.y, scale.z = 2.0 * shape.radius, 2.0 * shape.radius, _HEIGHT
        return marker
    # A cage of its edges suits any polygon, also a hollow one.
    for start, end in polygon_edges(shape.corners):
        a, b, c, d = (_point_message(at, z) for z in (0.0, _HEIGHT) for at in (start, end))
        marker.points.extend((a, b, c, d, b, d))
    return marker


def _point_message(at: complex, z: float) -> Point:
    return Point(x=at.real, y=at.imag, z=z)
