"""What the simulator publishes about the world: its picture, the bumper and the scans."""

from array import array
from collections import deque
from typing import Any

import numpy as np
from geometry_msgs.msg import Point
from nav_msgs.msg import OccupancyGrid
from numpy.typing import NDArray
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool, ColorRGBA
from visualization_msgs.msg import Marker

from robo_sim.core.frames import TRUTH_LINK
from robo_sim.core.geometry import Pose
from robo_sim.core.sim.simulator import Simulator
from robo_sim.core.world.collisions import outline_of
from robo_sim.core.world.grid import Grid
from robo_sim.core.world.lidar import beam_spacing
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.messages import MAP
from robo_sim.nodes.support.topics import LATCHED, RELIABLE

MAX_PUBLISHED_CELLS = 25_000_000  # a larger message takes DDS seconds, and RViz can't draw it


class WorldOutputs:
    """Only `note` needs the simulator to stand still; rays are cast later, in `send_scans`."""

    def __init__(self, node: RoboNode, simulator: Simulator) -> None:
        settings, (walls, floor) = node.settings, simulator.scene
        self._node, self._simulator = node, simulator
        self._due: deque[tuple[int, Pose]] = deque(maxlen=10)
        self._scanned: tuple[int, Pose] | None = None
        self.restart()
        if floor:
            self._show(
                "floor", floor, (floor.cells * (98 / 255)).round()
            )  # RViz colours 99 and 100 apart
        if walls is None:
            return
        if settings.publish_map:
            self._show("map", walls.grid, walls.grid.cells)
        node.create_publisher(Marker, "outline", LATCHED).publish(_outline(node))
        self._bumper = node.create_publisher(Bool, "bumper", RELIABLE)
        if settings.scan_rate:
            self._scans = node.create_publisher(LaserScan, "scan", RELIABLE)
            self._scan = _empty_scan(node)

    def restart(self) -> None:
        """Count scans and collisions from now."""
        self._first_step, self._scans_taken, self._collisions = self._simulator.steps, 0, 0

    def note(self, stamp: int) -> None:
        """With each reading. A scan has a reading's stamp, so that TF is sure to have it too."""
        simulator, settings = self._simulator, self._node.settings
        if (bumper := simulator.body.bumper) is None:
            return
        # A knock that is over by the next reading counts too.
        before, self._collisions = self._collisions, len(bumper.collisions)
        if self._bumper.get_subscription_count():
            self._bumper.publish(Bool(data=bumper.touching or self._collisions > before))
        seconds = (simulator.steps - self._first_step) / settings.physics_rate
        due = int(seconds * settings.scan_rate + 1e-6) + 1
        is_repeat = self._scanned is not None and self._scanned[0] == stamp
        if settings.scan_rate and (due > self._scans_taken or is_repeat):
            self._scans_taken = due
            self._due.append((stamp, simulator.body.pose))

    def send_scans(self) -> None:
        """Cast and publish those that are due. A repeat, as in lock-step, has the same noise."""
        while self._due and self._simulator.lidar:
            stamp, pose = moment = self._due.popleft()
            if moment != self._scanned:
                self._scanned = moment
                self._scan.header.stamp = messages.time_message(stamp)
                ranges = self._simulator.lidar.scan(pose)
                self._scan.ranges = array("f", ranges.astype(np.float32).tobytes())
            self._scans.publish(self._scan)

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


def _empty_scan(node: RoboNode) -> LaserScan:
    settings = node.settings
    spacing = beam_spacing(settings)
    scan = LaserScan(
        angle_min=settings.scan_angle_min,
        angle_max=settings.scan_angle_min + (settings.scan_beams - 1) * spacing,
        angle_increment=spacing,
        scan_time=1.0 / settings.scan_rate,  # time_increment stays 0: all beams are of one moment
        range_min=settings.scan_range_min,
        range_max=settings.scan_range_max,
    )
    scan.header.frame_id = node.frame(settings.scan_frame_id)
    return scan


def _outline(node: RoboNode) -> Marker:
    corners = [Point(x=x, y=y, z=0.01) for x, y in outline_of(node.settings).tolist()]
    marker = Marker(type=Marker.LINE_STRIP, points=[*corners, corners[0]], frame_locked=True)
    marker.header.frame_id, marker.scale.x = node.frame(TRUTH_LINK), 0.012
    marker.color = ColorRGBA(r=0.84, g=0.37, b=0.0, a=1.0)
    return marker
