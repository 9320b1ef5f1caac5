"""What a robot publishes once there is something to meet: its outline, its bumper, its scans."""

from array import array

import numpy as np
from geometry_msgs.msg import Point
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool, ColorRGBA
from visualization_msgs.msg import Marker

from robo_sim.core.frames import TRUTH_LINK
from robo_sim.nodes.support.messages import time_message
from robo_sim.nodes.support.scope import Scope
from robo_sim.nodes.support.topics import LATCHED
from robo_sim.physics.lidar import Layout, Scan
from robo_sim.physics.robot import TrueRobot


class ContactAndScan:
    """A scan's sweep ends at a reading, so that TF is sure to cover all of it."""

    def __init__(self, scope: Scope, robot: TrueRobot) -> None:
        self._scope, self._body = scope, robot.body
        self._layout: Layout | None = None
        self._outline = scope.publisher(Marker, "outline", LATCHED)
        self._bumper = scope.publisher(Bool, "bumper")
        self._scans = scope.publisher(LaserScan, "scan") if scope.settings.scan_rate else None
        self._show_outline()
        self.restart()

    def restart(self) -> None:
        """Count collisions from now."""
        self._collisions = 0
        self._scan: LaserScan | None = None
        self._scanned_at = 0  # the stamp of the reading that it came with

    def publish(self, stamp: int, scan: Scan | None) -> None:
        """With each reading. When that is repeated, as in lock-step, so is its scan."""
        bumper = self._body.bumper
        # A knock that is over by the next reading counts too.
        before, self._collisions = self._collisions, len(bumper.collisions)
        if self._bumper.get_subscription_count():
            self._bumper.publish(Bool(data=bumper.touching or self._collisions > before))
        if self._body.shape is not self._shown:
            self._show_outline()
        if scan:
            self._scans = self._scans or self._scope.publisher(LaserScan, "scan")
            self._scan, self._scanned_at = self._message(stamp, scan), stamp
        if self._scans and self._scan and self._scanned_at == stamp:
            self._scans.publish(self._scan)

    def _message(self, stamp: int, scan: Scan) -> LaserScan:
        message = self._scan
        if message is None or scan.layout is not self._layout:
            message, self._layout = LaserScan(**scan.layout._asdict()), scan.layout
            message.header.frame_id = self._scope.frame(self._scope.settings.scan_frame_id)
        message.header.stamp = time_message(scan.stamp(stamp))
        message.ranges = array("f", scan.ranges.astype(np.float32).tobytes())
        return message

    def _show_outline(self) -> None:
        self._shown = self._body.shape
        corners = [Point(x=point.real, y=point.imag, z=0.01) for point in self._shown.outline()]
        marker = Marker(type=Marker.LINE_STRIP, points=[*corners, corners[0]], frame_locked=True)
        marker.header.frame_id, marker.scale.x = self._scope.frame(TRUTH_LINK), 0.012
        marker.color = ColorRGBA(r=0.84, g=0.37, b=0.0, a=1.0)
        self._outline.publish(marker)
