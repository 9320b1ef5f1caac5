"""What the simulator publishes about the world: its map, its floor and its obstacles."""

from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
from nav_msgs.msg import OccupancyGrid
from numpy.typing import NDArray
from visualization_msgs.msg import Marker, MarkerArray

from robo_sim.core.errors import InputError
from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Pose
from robo_sim.nodes.sim.obstacle_markers import grouped, markers_of, share_of_sides
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.topics import LATCHED
from robo_sim.physics.grid import UNKNOWN, Grid
from robo_sim.physics.models.drawing import initial_static_obstacles
from robo_sim.physics.occupancy import resolution_warnings
from robo_sim.physics.shapes import PlacedShape, Shape, Slice
from robo_sim.simulation.scenario import occupancy_grid
from robo_sim.simulation.simulation import Simulation

MAX_PUBLISHED_CELLS = 25_000_000  # a larger message takes DDS seconds, and RViz can't draw it
_MARKER_PERIOD = 0.05  # s of the world's time
_MARKERS_PER_PERIOD = 40  # more of them are sent less often
_POINTS_PER_MARKER = 50  # so many take as long to send as one more marker
_NOTHING_KNOWN = Grid(np.full((1, 1), UNKNOWN), 1.0, Pose())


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
