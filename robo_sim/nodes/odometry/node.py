"""odometry_node: encoder ticks (and a gyro) in; odom and TF out. It knows no simulator."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import Imu, JointState

from robo_sim.core.geometry import wrap
from robo_sim.core.kinematics import Reading
from robo_sim.core.odometry.gyro_pairing import GyroPairing
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import Report, RoboNode
from robo_sim.nodes.support.topics import RELIABLE
from robo_sim.nodes.support.trail import Trail
from robo_sim.nodes.support.transforms import TransformSender

# In lock-step no later stamp can show that the gyro is silent; only repeated readings can.
_REPEATS_WITHOUT_GYRO = 20
_REPORTS_UNTIL_IMPATIENT = 5


class OdometryNode(RoboNode):
    """Answers each reading with one odom message."""

    def __init__(self, overrides: Mapping[str, Any] | None = None) -> None:
        super().__init__("odometry_node", overrides)
        settings = self.settings
        self.odometry = Odometry(settings, self.warn)
        self._pairing = GyroPairing(self.warn) if settings.use_gyro else None
        self._stamp = self._heard_stamp = self._repeats = self._readings = self._reported = 0
        self._reports = 0
        self.ignore_clock_topic()  # all time comes from the stamps

        link = (self.frame("odom"), self.frame("base_link"))
        self._message = messages.odometry_message(*link)
        self._publisher = self.create_publisher(type(self._message), "odom", RELIABLE)
        self._tf = TransformSender(self, [link]) if settings.enable_odom_tf else None
        self._trail = Trail(self, "odom_path", link[0])
        if self._pairing:
            self.subscribe(Imu, "imu", self._on_imu, depth=100)
        self.subscribe(JointState, "encoder_ticks", self._on_ticks)
        self.subscribe(PoseWithCovarianceStamped, "set_pose", self._on_pose)

    def now(self) -> int:
        return self._stamp if self.sim_time else super().now()

    def housekeep(self) -> None:
        self._trail.publish()

    def report(self) -> Report:
        fresh, self._reported = self._readings > self._reported, self._readings
        covariance, pose = self.odometry.pose_covariance(), self.odometry.pose
        figures: dict[str, object] = {
            "readings": self._readings,
            "x": pose.x,
            "y": pose.y,
            "yaw": wrap(pose.yaw),
            "position_std": math.sqrt(covariance[0, 0] + covariance[1, 1]),
            "yaw_std": math.sqrt(covariance[2, 2]),
        }
        if self.odometry.fusion:
            figures["gyro_bias"] = self.odometry.fusion.bias
        self._reports += 1
        if not self._readings and self._reports == _REPORTS_UNTIL_IMPATIENT:
            self.get_logger().info(f"waiting for {self.resolve_topic_name('encoder_ticks')}")
        if not fresh:
            return False, "no encoder readings", figures
        if self._pairing and self._pairing.silent:
            return False, "no gyro: using the wheels alone", figures
        if self.odometry.fusion and (complaint := self.odometry.fusion.check.complaint):
            self.warn(complaint)
            return False, "the gyro disagrees with the wheels", figures
        return True, "tracking", figures

    def _on_ticks(self, message: JointState) -> None:
        joints = (self.settings.left_wheel_joint, self.settings.right_wheel_joint)
        positions = dict(zip(message.name, message.position, strict=False))
        if missing := [joint for joint in joints if joint not in positions]:
            self.warn(
                f"encoder_ticks has no position for {' and '.join(missing)}, only for "
                f"{', '.join(positions) or 'nothing'}; the names come from the parameters "
                "left_wheel_joint and right_wheel_joint"
            )
            return
        reading = Reading(messages.stamp_of(message), positions[joints[0]], positions[joints[1]])
        if not math.isfinite(reading.left + reading.right):
            self.warn(f"dropped counts that are not finite ({reading.left}, {reading.right})")
        elif self._pairing is None:
            self._advance([reading])
        else:
            self._repeats = self._repeats + 1 if reading.stamp == self._heard_stamp else 0
            self._heard_stamp = reading.stamp
            ready = self._pairing.add_ticks(reading)
            if not ready and self._repeats >= _REPEATS_WITHOUT_GYRO:
                ready = self._pairing.give_up()
            self._advance(ready)

    def _on_imu(self, message: Imu) -> None:
        assert self._pairing
        self._advance(
            self._pairing.add_gyro(messages.stamp_of(message), message.angular_velocity.z)
        )

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        pose = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
        if pose is None:
            self.warn("dropped a set_pose that is not finite")
        elif message.header.frame_id not in ("", messages.MAP, self.frame("odom")):
            self.warn(
                f"refused set_pose in frame '{message.header.frame_id}': it must be in "
                f"{self.frame('odom')}"
            )
        else:
            self.odometry.set_pose(pose)
            self._trail.clear()
            if self._readings:
                self._publish()  # no reading may follow for a while, as during a pause

    def _advance(self, readings: Iterable[Reading]) -> None:
        for reading in readings:
            self.odometry.update(reading)
            self._stamp = reading.stamp
            self._readings += 1
            self._publish()

    def _publish(self) -> None:
        odometry, time = self.odometry, messages.time_message(self._stamp)
        messages.fill_odometry(self._message, time, odometry.pose, odometry.twist)
        messages.fill_covariances(
            self._message, odometry.pose_covariance(), odometry.twist_variances()
        )
        self._publisher.publish(self._message)
        if self._tf:
            transform = self._tf.transforms[0]
            messages.fill_pose(transform.translation, transform.rotation, odometry.pose)
            self._tf.send(time)
        self._trail.add(self._stamp, odometry.pose)
