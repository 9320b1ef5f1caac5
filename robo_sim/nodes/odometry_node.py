"""odometry_node: encoder_ticks (and imu) in; odom and TF out. It runs on a real robot too.

Its parameters are the rows of core/parameters.py that name ODOMETRY.
"""

import math
from collections.abc import Iterable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import Imu, JointState
from std_srvs.srv import Trigger

from robo_sim.core.frames import MAP_FRAME
from robo_sim.core.geometry import Pose, compose, inverse, wrapped_pose
from robo_sim.core.kinematics import EncoderReading
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.odometry.readings import GyroSynchronizer, JointStateReader
from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import wrap_angle
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import BaseNode, Diagnostics
from robo_sim.nodes.support.topics import (
    RELIABLE,
    MapListener,
    PathPublisher,
    TfBroadcaster,
    best_effort,
)

_REPEATS_WITHOUT_GYRO = 20  # with time frozen, only repeated readings reveal a silent gyro


class OdometryNode(BaseNode):
    """Answers each encoder reading with one odom message."""

    def __init__(self, params: Parameters, **options: Any) -> None:
        super().__init__("odometry_node", params, **options)
        self.ignore_clock_topic()  # all time comes from the stamps
        self.stamp = self.reading_count = 0  # the latest reading's stamp, and how many came
        self._count_at_diagnostics = self._previous_stamp = self._repeats = 0
        self._last_stamps: dict[type, int] = {}

        frames = (self.scope.odom_frame, self.scope.base_frame)
        self._message = messages.odometry_message(*frames)
        self.odom_publisher = self.create_publisher(type(self._message), "odom", RELIABLE)
        self._tf = TfBroadcaster(self.scope, [frames]) if params.enable_odom_tf else None
        self._path = PathPublisher(self.scope, "odom_path", self.scope.odom_frame)
        self._map = MapListener(self.scope)
        self.restart()

        if params.use_gyro:
            self.create_subscription(Imu, "imu", self.on_imu, best_effort(100))
        self.create_subscription(JointState, "encoder_ticks", self.on_encoder_ticks, best_effort())
        self.create_subscription(
            PoseWithCovarianceStamped, "set_pose", self.on_set_pose, best_effort()
        )
        self.create_service(Trigger, "restart_odometry", self.on_restart_odometry)

    def on_encoder_ticks(self, message: JointState) -> None:
        """Pass the counts to `on_reading`, unless they are from before a restart."""
        stamp = self._stamp_or_arrival(message)
        reading = self._joints.add(stamp, message.name, message.position, message.velocity)
        if reading and stamp != self._restarted_at:
            self.on_reading(reading)

    def on_reading(self, reading: EncoderReading) -> None:
        """Use a reading at once or, with a gyro, as soon as that has covered its interval."""
        ready = [reading]
        if self.gyro_sync:
            self._repeats = self._repeats + 1 if reading.stamp == self._previous_stamp else 0
            self._previous_stamp, ready = reading.stamp, self.gyro_sync.add_ticks(reading)
            if not ready and self._repeats >= _REPEATS_WITHOUT_GYRO:
                ready = self.gyro_sync.time_out()
        self.integrate(ready)

    def on_imu(self, message: Imu) -> None:
        """Add a gyro sample, and integrate the encoder readings that waited for it."""
        if self.gyro_sync and (stamp := self._stamp_or_arrival(message)) != self._restarted_at:
            self.integrate(self.gyro_sync.add_imu(stamp, message))

    def integrate(self, readings: Iterable[EncoderReading]) -> None:
        """Update the pose by each reading, and publish it."""
        for reading in readings:
            self.odometry.update(reading)
            self.stamp, self.reading_count = reading.stamp, self.reading_count + 1
            self.publish_odometry()

    def publish_odometry(self) -> None:
        """Publish odom and odom -> base_link, with the stamp of the latest reading."""
        odometry, message, time = self.odometry, self._message, messages.time_message(self.stamp)
        messages.fill_odometry(message, time, odometry.pose, odometry.twist)
        messages.fill_covariances(message, odometry.pose_covariance(), odometry.twist_variances())
        self.odom_publisher.publish(message)
        if self._tf:
            self._tf.send(time, odometry.pose)
        self._path.add(self.stamp, odometry.pose)

    def on_set_pose(self, message: PoseWithCovarianceStamped) -> None:
        """Move the odometry to a pose in the odom frame or in the map."""
        pose = messages.read_pose(message)
        frame, odom_frame = message.header.frame_id, self.scope.odom_frame
        if pose is None:
            self.warn("dropped a set_pose that is not finite")
        elif frame not in ("", MAP_FRAME, odom_frame):
            allowed = f"{odom_frame} or {MAP_FRAME}"
            self.warn(f"refused set_pose in frame '{frame}': it must be in {allowed}")
        elif not self._is_part_of_restart(message, pose):
            if frame == MAP_FRAME:
                pose = compose(inverse(self._map.lookup(odom_frame)), pose)
            self.odometry.set_pose(pose)
            self._path.clear()
            if self.reading_count:
                self.publish_odometry()  # no reading may follow for a while, as during a pause

    def on_restart_odometry(self, _request: Any, response: Any) -> Any:
        self.restart()
        response.success, response.message = True, "the next reading is at initial_pose"
        return response

    def restart(self) -> None:
        """Forget everything. The next reading with a new stamp is at initial_pose."""
        self.odometry = Odometry(self.params, self.warn)
        self.gyro_sync = GyroSynchronizer(self.warn) if self.params.use_gyro else None
        self._joints = JointStateReader(self.params, self.warn)
        self._restarted_at = self.stamp if self.reading_count else None
        self._path.clear()

    def now(self) -> int:
        return self.stamp if self.uses_sim_time else super().now()

    def update_status(self) -> None:
        """Publish odom_path, keep up with TF, and log the odometry's warnings."""
        self._path.publish()
        self._map.lookup(self.scope.odom_frame)  # keeps up with TF
        for warning in self.odometry.diagnostics():
            self.warn(warning)

    def diagnostics(self) -> Diagnostics:
        odometry, covariance = self.odometry, self.odometry.pose_covariance()
        values: dict[str, object] = {
            "readings": self.reading_count,
            "x": odometry.pose.x,
            "y": odometry.pose.y,
            "yaw": wrap_angle(odometry.pose.yaw),
            "position_std": math.sqrt(covariance[0, 0] + covariance[1, 1]),
            "yaw_std": math.sqrt(covariance[2, 2]),
        }
        if odometry.fusion:
            values["gyro_bias"] = odometry.fusion.bias
        if not self.reading_count and self.uptime == 5.0:
            self.get_logger().info(f"waiting for {self.resolve_topic_name('encoder_ticks')}")
        count_before, self._count_at_diagnostics = self._count_at_diagnostics, self.reading_count
        if self.reading_count == count_before:
            problem = "no encoder readings"
        elif self.gyro_sync and self.gyro_sync.silent:
            problem = "no gyro: using the wheels alone"
        elif odometry.fusion and odometry.fusion.monitor.diagnosis:
            problem = "the gyro disagrees with the wheels"
        else:
            problem = next(iter(odometry.diagnostics()), "")
        return Diagnostics(not problem, problem or "tracking", values)

    def _is_part_of_restart(self, message: PoseWithCovarianceStamped, pose: Pose) -> bool:
        """Whether this set_pose came with a simulator's reset, and so must not act again."""
        start = wrapped_pose(Pose(*self.params.initial_pose))
        return messages.read_stamp(message) == self._restarted_at and math.dist(pose, start) < 1e-9

    def _stamp_or_arrival(self, message: Any) -> int:
        """Return the message's stamp, or the time of arrival if its driver sets none."""
        stamp, before = messages.read_stamp(message), self._last_stamps.get(type(message))
        self._last_stamps[type(message)] = stamp
        if stamp or before != 0 or self.uses_sim_time:  # a clock may start at zero, but not stay
            return stamp
        self.warn(
            "messages come without a stamp, so their arrival times them; stamp them if you can"
        )
        return self.now()
