"""odometry_node in lock-step."""

from collections.abc import Iterable
from typing import Any

from std_msgs.msg import Int64MultiArray

from robo_sim.core.kinematics import EncoderReading
from robo_sim.core.parameters import Parameters
from robo_sim.nodes.lockstep.protocol import GYRO_NOTICE_TOPIC, ODOM_SENT_TOPIC, LockstepNode
from robo_sim.nodes.odometry_node import OdometryNode
from robo_sim.nodes.support.topics import RELIABLE, PolledSubscription


class LockstepOdometryNode(LockstepNode, OdometryNode):
    """Learns from the simulator which readings have a gyro sample, and says when odom is out."""

    def __init__(self, params: Parameters, **options: Any) -> None:
        super().__init__(params, **options)
        self._held: EncoderReading | None = None  # until its gyro notice has come
        self._gyro_notice = (-1, True)  # the latest one's stamp, and whether the gyro covers it
        self._notice_topic, self._sent_publisher = self.resolve_topic_name(GYRO_NOTICE_TOPIC), None
        # Polled: a notice comes just before its reading, and a wake-up for it would be wasted.
        self._notices: Iterable[Int64MultiArray] = ()
        if params.use_gyro:
            self._notices = PolledSubscription(self, Int64MultiArray, GYRO_NOTICE_TOPIC, RELIABLE)
        if params.lockstep_timeout:
            self._sent_publisher = self.create_publisher(Int64MultiArray, ODOM_SENT_TOPIC, RELIABLE)

    def create_subscription(  # type: ignore[override]
        self, message_type: Any, topic: str, callback: Any, qos: Any, **options: Any
    ) -> Any:
        """Subscribe reliably, past the executor, to the topics of the control cycle."""
        if options or topic not in ("imu", "encoder_ticks", "set_pose"):
            return super().create_subscription(message_type, topic, callback, qos, **options)
        return self.add_input(message_type, topic, callback, qos.depth)

    def on_reading(self, reading: EncoderReading) -> None:
        """Use a reading; with a gyro, hold it until the simulator says whether a sample comes."""
        for notice in self._notices:
            self._gyro_notice = (notice.data[0], bool(notice.data[1]))
        (stamp, has_gyro), self._held = self._gyro_notice, None
        if self.gyro_sync and stamp < reading.stamp and self.count_publishers(self._notice_topic):
            self._held = reading
        elif self.gyro_sync and stamp == reading.stamp and not has_gyro:
            self.integrate(self.gyro_sync.add_ticks_without_gyro(reading))
        else:
            super().on_reading(reading)

    def publish_odometry(self) -> None:
        """Publish odom and, with lockstep_timeout, tell the simulator that it is out."""
        super().publish_odometry()
        if self._sent_publisher:
            subscribers = self.odom_publisher.get_subscription_count()
            self._sent_publisher.publish(Int64MultiArray(data=[self.stamp, subscribers]))

    def restart(self) -> None:
        super().restart()
        self._held = None

    def after_inputs(self) -> None:
        """Retry a reading that has overtaken its gyro notice."""
        if self._held:
            self.on_reading(self._held)
