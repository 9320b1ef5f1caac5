"""What RViz needs to draw a robot: its descriptions, its frames, its outline and its true path."""

import math
from collections.abc import Sequence
from dataclasses import replace

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA, String
from visualization_msgs.msg import Marker

from robo_sim.core.frames import MAP_FRAME, TRUTH_FRAME
from robo_sim.core.geometry import Pose
from robo_sim.files.urdf.writer import TfLink, ghost_urdf, robot_urdf, simulator_links
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.topics import LATCHED, Scope
from robo_sim.nodes.support.trail import Trail
from robo_sim.nodes.support.transforms import TransformSender
from robo_sim.physics.body import Body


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
