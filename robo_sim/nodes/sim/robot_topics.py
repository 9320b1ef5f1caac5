"""The topics on which sim_node publishes one robot's sensors and its ground truth."""

from array import array
from collections.abc import Callable
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu, JointState, LaserScan
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from robo_sim.core.frames import MAP_FRAME, TRUTH_FRAME
from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.kinematics import inverse_kinematics
from robo_sim.core.parameters import has_lidar
from robo_sim.files.urdf import wheel_links
from robo_sim.nodes.sim.monitors import Now, OdometryMonitor
from robo_sim.nodes.sim.visualization import RobotStatePublisher
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import BaseNode
from robo_sim.nodes.support.topics import Scope
from robo_sim.physics.lidar import LidarScan, ScanLayout
from robo_sim.physics.sensors import NOISELESS_VARIANCE, imu_covariances
from robo_sim.simulation.simulation import Simulation


class RobotTopics:
    """One robot's publishers. Messages are reused, and those without a subscriber are not built."""

    def __init__(
        self, node: BaseNode, scope: Scope, simulation: Simulation, name: str, now: Now
    ) -> None:
        params = scope.params
        self.scope, self.onboard = scope, simulation.onboard[name]
        self.label = f"{name}: " if [*simulation.scenario.robots] != [name] else ""  # for the log
        self.before_ticks: Callable[[int], None] | None = None  # for lock-step
        self._node, self._has_warned_of_speed = node, False

        self._ticks_publisher = scope.create_publisher(JointState, "encoder_ticks")
        self._imu_publisher = scope.create_publisher(Imu, "imu")
        self._joints_publisher = scope.create_publisher(JointState, "joint_states")
        self._truth_publisher = self._scan_publisher = self._bumper_publisher = None
        if node.publishes_truth:
            self._truth_publisher = scope.create_publisher(Odometry, "ground_truth")
        self.restart_route: Any = node.create_client(Trigger, scope.topic("restart_route"))
        body = self.onboard.robot.body
        self.state_publisher = RobotStatePublisher(scope, body, node.publishes_truth)
        self.odometry_monitor = OdometryMonitor(node, scope, self.onboard, simulation.clock, now)
        self.onboard.external_odometry = self.odometry_monitor

        wheels = wheel_links(params)
        self._is_right = [link.pose.y < 0.0 for link in wheels]
        self._ticks, self._joints = (JointState(name=[link.joint for link in wheels]) for _ in "ab")
        self._truth = messages.odometry_message(MAP_FRAME, scope.frame(TRUTH_FRAME))
        variances = (NOISELESS_VARIANCE,) * 3
        messages.fill_covariances(self._truth, np.diag(variances), variances)
        rate = params.control_rate if params.lockstep else params.publish_rate
        imu_frame = scope.frame(params.imu_frame_id or params.base_frame_id)
        self._imu = messages.imu_message(imu_frame, imu_covariances(params, rate))
        self._scan_layout: ScanLayout | None = None
        self._collisions, self._scan_stamp = 0, -1
        if has_lidar(params):
            self.enable_lidar()

    def enable_lidar(self) -> None:
        """Add scan and bumper. On an empty plane there are none, until something is spawned."""
        if not self._bumper_publisher:
            self.onboard.robot.is_scanning = True
            self.state_publisher.add_lidar()
            self._bumper_publisher = self.scope.create_publisher(Bool, "bumper")
            if self.scope.params.scan_rate:
                self._scan_publisher = self.scope.create_publisher(LaserScan, "scan")

    def publish(self, stamp: int) -> None:
        """Read the sensors, and publish them and the truth."""
        self.onboard.read_sensors(stamp)
        sensor_data, robot = self.onboard.sensor_data, self.onboard.robot
        motors, body = robot.motors, robot.body
        time, pose, radius = messages.time_message(stamp), body.pose, self.scope.params.wheel_radius
        angles = self._for_each_wheel(motors.left_rolled / radius, motors.right_rolled / radius)
        if sensor_data.gyro_rate is not None and self._imu_publisher.get_subscription_count():
            messages.fill_imu(self._imu, time, sensor_data.gyro_rate, sensor_data.inertial)
            self._imu_publisher.publish(self._imu)
        if reading := sensor_data.reading:
            if self.before_ticks:
                self.before_ticks(stamp)
            self._ticks.header.stamp = time
            self._ticks.position = self._for_each_wheel(reading.left, reading.right)
            self._ticks_publisher.publish(self._ticks)
        if reading and self._joints_publisher.get_subscription_count():
            self._joints.header.stamp, self._joints.position = time, angles
            speeds = motors.left_speed / radius, motors.right_speed / radius
            self._joints.velocity = self._for_each_wheel(*speeds)
            self._joints_publisher.publish(self._joints)
        if self._truth_publisher and self._truth_publisher.get_subscription_count():
            messages.fill_odometry(self._truth, time, pose, body.twist)
            self._truth_publisher.publish(self._truth)
        self.state_publisher.publish(stamp, time, pose, angles)
        if self._bumper_publisher:
            # A touch that is over by the next reading counts too.
            before, self._collisions = self._collisions, len(body.collisions)
            if self._bumper_publisher.get_subscription_count():
                is_touching = body.bumper.touching or self._collisions > before
                self._bumper_publisher.publish(Bool(data=is_touching))
            self._publish_scan(stamp, sensor_data.scan)
        self.odometry_monitor.on_reading(stamp, pose)

    def announce_teleport(self, stamp: int, odometry_pose: Pose | None) -> None:
        """Publish a reading from the new place, and then move the odometry to `odometry_pose`."""
        if self.state_publisher.true_path:
            self.state_publisher.true_path.clear()
        self.publish(stamp)  # the last ticks go first, or the odometry would add them to its pose
        self.odometry_monitor.on_teleport(stamp, odometry_pose)

    def on_reset(self) -> None:
        self._collisions, self._scan_stamp = 0, -1

    def warn_if_too_fast(self, command: Twist) -> None:
        params = self.scope.params
        fastest = max(map(abs, inverse_kinematics(*command, params.wheel_separation)))
        if fastest > 1.001 * params.max_wheel_speed and not self._has_warned_of_speed:
            self._has_warned_of_speed = True
            self._node.warn(
                f"{self.label}cmd_vel asks a wheel for {fastest:.3g} m/s, but max_wheel_speed is "
                f"{params.max_wheel_speed:g}: such commands are scaled down, keeping their curve"
            )

    def check_cmd_vel_type(self) -> None:
        """Warn of a publisher whose commands have the wrong type, and so never arrive."""
        expected = messages.cmd_vel_type(self.scope.params).__name__
        setting = str(self.scope.params.enable_stamped_cmd_vel).lower()
        for publisher in self._node.get_publishers_info_by_topic(self.scope.full_name("cmd_vel")):
            if (sent := publisher.topic_type.rpartition("/")[2]) != expected:
                self._node.warn(
                    f"{self.label}cmd_vel is published as {sent}, but {expected} is expected "
                    f"because enable_stamped_cmd_vel is {setting}"
                )

    def _publish_scan(self, stamp: int, scan: LidarScan | None) -> None:
        """Publish a new scan; or the same again, if lock-step repeats its reading."""
        if scan:
            if scan.layout is not self._scan_layout:
                self._scan, self._scan_layout = LaserScan(**scan.layout._asdict()), scan.layout
                self._scan.header.frame_id = self.scope.frame(self.scope.params.scan_frame_id)
            self._scan.header.stamp = messages.time_message(scan.stamp(stamp))
            self._scan_stamp = stamp
            self._scan.ranges = array("f", scan.ranges.astype(np.float32).tobytes())
        if stamp == self._scan_stamp:
            # An event may have turned on a lidar that began with a scan_rate of 0.
            if not self._scan_publisher:
                self._scan_publisher = self.scope.create_publisher(LaserScan, "scan")
            self._scan_publisher.publish(self._scan)

    def _for_each_wheel(self, left: float, right: float) -> list[float]:
        return [right if is_right else left for is_right in self._is_right]
