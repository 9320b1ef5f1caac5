"""What the simulator publishes about the world: its map, its floor and its obstacles."""

from array import array
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from geometry_msgs.msg import Point
from nav_msgs.msg import OccupancyGrid
from numpy.typing import NDArray
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from robo_sim.core.frames import MAP
from robo_sim.core.world.grid import Grid
from robo_sim.core.world.shapes import Placed, Shape, sides_of
from robo_sim.core.world.snapshot import Snapshot
from robo_sim.core.world.world import TrueWorld
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.topics import LATCHED

MAX_PUBLISHED_CELLS = 25_000_000  # a larger message takes DDS seconds, and RViz can't draw it
_MARKER_PERIOD = 0.05  # s of the world's time
_MARKERS_PER_PERIOD = 40  # more of them are sent less often
_HEIGHT = 0.3  # m
_STANDING, _MOVING = (0.45, 0.45, 0.45), (0.9, 0.62, 0.0)


class WorldOutputs:
    """Each topic is latched, and always holds the whole picture."""

    def __init__(self, node: RoboNode, world: TrueWorld) -> None:
        self._node, self._clock = node, world.clock
        walls, floor = world.surroundings.walls, world.surroundings.floor
        if floor and node.shows_truth:  # RViz colours 99 and 100 apart
            self._show("floor", floor, (floor.cells * (98 / 255)).round())
        if walls and node.settings.publish_map:
            self._show("map", walls.grid, walls.grid.cells)
        self._publisher: Any = None
        self._markers: dict[tuple[str, Shape, bool], Marker] = {}
        self._shown: tuple[Mapping[str, Placed], ...] = ({}, {})
        self._next_step = 0

    def follow_obstacles(self, snapshot: Callable[[], Snapshot]) -> None:
        """With each reading: often enough for a mover to glide, if someone is watching."""
        if self._publisher and self._clock.steps >= self._next_step:
            period = _MARKER_PERIOD * max(len(self._markers) / _MARKERS_PER_PERIOD, 1.0)
            self._next_step = self._clock.steps + self._clock.steps_in(period)
            if self._publisher.get_subscription_count():
                self.show_obstacles(snapshot(), only_if_rearranged=False)

    def show_obstacles(self, snapshot: Snapshot, *, only_if_rearranged: bool = True) -> None:
        """Publish them, unless nothing has changed."""
        if not self._node.shows_truth:
            return
        groups = (snapshot.standing, snapshot.moving)
        is_same_cast = groups[0] == self._shown[0] and groups[1].keys() == self._shown[1].keys()
        if groups == self._shown or (only_if_rearranged and is_same_cast):
            return
        markers = {}
        for is_moving, group in zip((False, True), groups, strict=True):
            for name, (shape, pose) in group.items():
                key = (name, shape, is_moving)
                marker = markers[key] = self._markers.get(key) or _marker(*key)
                messages.fill_pose(marker.pose.position, marker.pose.orientation, pose)
        self._markers, self._shown = markers, groups
        self._publisher = self._publisher or self._node.create_publisher(
            MarkerArray, "obstacles", LATCHED
        )
        wipe = Marker(action=Marker.DELETEALL)
        self._publisher.publish(MarkerArray(markers=[wipe, *markers.values()]))

    def _show(self, topic: str, grid: Grid, cells: NDArray[Any]) -> None:
        if cells.size > MAX_PUBLISHED_CELLS:
            self._node.warn(f"{topic} is not published: it has over {MAX_PUBLISHED_CELLS:,} cells")
            return
        message = OccupancyGrid(data=array("b", cells.astype(np.int8).tobytes()))
        message.header.frame_id, message.info.resolution = MAP, grid.resolution
        message.info.height, message.info.width = cells.shape
        messages.fill_pose(
            message.info.origin.position, message.info.origin.orientation, grid.origin
        )
        self._node.create_publisher(OccupancyGrid, topic, LATCHED).publish(message)


def _marker(name: str, shape: Shape, is_moving: bool) -> Marker:
    red, green, blue = _MOVING if is_moving else _STANDING
    marker = Marker(ns=name, id=1, color=ColorRGBA(r=red, g=green, b=blue, a=1.0))
    marker.header.frame_id, scale = MAP, marker.scale
    if shape.radius:
        marker.type, marker.pose.position.z = Marker.CYLINDER, 0.5 * _HEIGHT
        scale.x, scale.y, scale.z = 2.0 * shape.radius, 2.0 * shape.radius, _HEIGHT
        return marker
    # A cage of its edges suits any polygon, also a hollow one.
    marker.type, scale.x = Marker.LINE_LIST, 0.025
    for start, end in sides_of(shape.corners):
        for ends in (
            (start, 0.0),
            (end, 0.0),
            (start, _HEIGHT),
            (end, _HEIGHT),
            (end, 0.0),
            (end, _HEIGHT),
        ):
            marker.points.append(Point(x=ends[0].real, y=ends[0].imag, z=ends[1]))
    return marker
