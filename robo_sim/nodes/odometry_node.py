"""odometry_node: encoder ticks (and a gyro) in; odom and TF out. It knows no simulator."""

import math
from collections.abc import Iterable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Int64MultiArray
from std_srvs.srv import Trigger

from robo_sim.core.frames import MAP
from robo_sim.core.geometry import Pose, compose, inverse, wrap, wrapped_pose
from robo_sim.core.kinematics import Reading
from robo_sim.core.odometry.gyro_pairing import GyroPairing
from robo_sim.core.odometry.joints import JointReader
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import Report, RoboNode
from robo_sim.nodes.support.marks import WITHOUT_GYRO
from robo_sim.nodes.support.topics import ODOMETRY_SENT, RELIABLE
from robo_sim.nodes.support.trail import Trail
from robo_sim.nodes.support.transforms import MapListener, TransformSender
from robo_sim.simulation.scenario import Scenario

# In lock-step no later stamp can show that the gyro is silent; only repeated readings can.
_REPEATS_WITHOUT_GYRO = 20
_REPORTS_UNTIL_IMPATIENT = 5


class OdometryNode(RoboNode):
    """Answers each reading with one odom message."""

    def __init__(
        self, scenario: Scenario | None = None, context: Any = None, robot: str = ""
    ) -> None:
        super().__init__("odometry_node", scenario, context, robot)
        settings = self.settings
        self._start_afresh()
        self._restarted_at: int | None = None
        self._last_stamps: dict[type, int] = {}
        self._map = MapListener(self.scope)
        self._stamp = self._heard_stamp = self._repeats = self._readings = self._reported = 0
        self._reports = 0
        self.ignore_clock_topic()  # all time comes from the stamps

        link = (self.scope.odom_frame, self.scope.base_frame)
        self._message = messages.odometry_message(*link)
        self._publisher = self.create_publisher(type(self._message), "odom", RELIABLE)
        self._tf = TransformSender(self.scope, [link]) if settings.enable_odom_tf else None
        self._sent = (
            self.create_publisher(Int64MultiArray, ODOMETRY_SENT, RELIABLE)
            if settings.lockstep and settings.lockstep_timeout
            else None
        )
        self._trail = Trail(self, "odom_path", link[0])
        if self._pairing:
            self.subscribe(Imu, "imu", self._on_imu, depth=100)
        self.subscribe(JointState, "encoder_ticks", self._on_ticks)
        self.subscribe(PoseWithCovarianceStamped, "set_pose", self._on_pose)
        self.create_service(Trigger, "restart_odometry", self._on_restart)

    def now(self) -> int:
        return self._stamp if self.sim_time else super().now()

    def has_read(self, stamp: int) -> bool:
        """Whether the latest reading is that of this stamp."""
        return self._readings > 0 and self._stamp == stamp

    def restart(self) -> None:
        """Forget everything. The next reading with a new stamp is at initial_pose."""
        self._start_afresh()
        self._restarted_at = self._stamp if self._readings else None
        self._trail.clear()

    def housekeep(self) -> None:
        self._trail.publish()
        self._map.poll(self.scope.odom_frame)
        for doubt in self.odometry.doubts():
            self.warn(doubt)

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
        if self.odometry.fusion and self.odometry.fusion.check.complaint:
            return False, "the gyro disagrees with the wheels", figures
        for doubt in self.odometry.doubts():
            return False, doubt, figures
        return True, "tracking", figures

    def _on_ticks(self, message: JointState) -> None:
        stamp = self._stamp_of(message)
        reading = self._joints.take(stamp, message.name, message.position, message.velocity)
        if reading is None or stamp == self._restarted_at:
            return
        if self._pairing is None:
            self._advance([reading])
        elif message.header.frame_id == WITHOUT_GYRO:
            self._advance(self._pairing.pass_by(reading))
        else:
            self._repeats = self._repeats + 1 if reading.stamp == self._heard_stamp else 0
            self._heard_stamp = reading.stamp
            ready = self._pairing.add_ticks(reading)
            if not ready and self._repeats >= _REPEATS_WITHOUT_GYRO:
                ready = self._pairing.give_up()
            self._advance(ready)

    def _on_imu(self, message: Imu) -> None:
        assert self._pairing
        if (stamp := self._stamp_of(message)) != self._restarted_at:
            self._advance(self._pairing.add_imu(stamp, message))

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        pose = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
        if pose is None:
            self.warn("dropped a set_pose that is not finite")
        elif message.header.frame_id not in ("", MAP, self.scope.odom_frame):
            self.warn(
                f"refused set_pose in frame '{message.header.frame_id}': it must be in "
                f"{self.scope.odom_frame} or {MAP}"
            )
        elif not self._is_part_of_restart(message, pose):
            if message.header.frame_id == MAP:
                pose = compose(inverse(self._map.origin_of(self.scope.odom_frame)), pose)
            self.odometry.set_pose(pose)
            self._trail.clear()
            if self._readings:
                self._publish()  # no reading may follow for a while, as during a pause

    def _on_restart(self, _request: Any, reply: Any) -> Any:
        self.restart()
        reply.success, reply.message = True, "the next reading is at initial_pose"
        return reply

    def _is_part_of_restart(self, message: PoseWithCovarianceStamped, pose: Pose) -> bool:
        """The simulator's reset also sends set_pose, which must not act once the robot drives."""
        start = wrapped_pose(Pose(*self.settings.initial_pose))
        return messages.stamp_of(message) == self._restarted_at and math.dist(pose, start) < 1e-9

    def _start_afresh(self) -> None:
        self.odometry = Odometry(self.settings, self.warn)
        self._joints = JointReader(self.settings, self.warn)
        self._pairing = GyroPairing(self.warn) if self.settings.use_gyro else None

    def _stamp_of(self, message: Any) -> int:
        stamp, before = messages.stamp_of(message), self._last_stamps.get(type(message))
        self._last_stamps[type(message)] = stamp
        if stamp or before != 0 or self.sim_time:  # a clock may start at zero, but not stay there
            return stamp
        self.warn(
            "messages come without a stamp, so their arrival times them; stamp them if you can"
        )
        return self.now()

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
            self._tf.send(time, odometry.pose)
        if self._sent:
            reached = self._publisher.get_subscription_count()
            self._sent.publish(Int64MultiArray(data=[self._stamp, reached]))
        self._trail.add(self._stamp, odometry.pose)
