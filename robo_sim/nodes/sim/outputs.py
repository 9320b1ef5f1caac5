"""Everything that the simulator publishes."""

import math
from collections import OrderedDict

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import String

from robo_sim.core.geometry import Pose, compose, inverse
from robo_sim.core.kinematics import Reading
from robo_sim.core.sim.simulator import Simulator
from robo_sim.core.sim.urdf import TRUTH_LINK, WHEELS, axle_end, ghost_urdf, robot_urdf
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.base import RoboNode
from robo_sim.nodes.support.messages import MAP
from robo_sim.nodes.support.topics import LATCHED, RELIABLE
from robo_sim.nodes.support.trail import Trail
from robo_sim.nodes.support.transforms import TransformSender

_EXACT = 1e-9  # the truth's variance: filters take zero for a fault
_REMEMBERED = 256  # readings, to find the truth that belongs to an odometry message


class SimOutputs:
    """Publishers, and the messages that they reuse."""

    def __init__(self, node: RoboNode, simulator: Simulator, reading_rate: float) -> None:
        settings = node.settings
        self.trail = Trail(node, "true_path", MAP)
        self.sent: OrderedDict[int, tuple[Reading, Pose]] = OrderedDict()
        self._node, self._simulator = node, simulator

        joints = [settings.left_wheel_joint, settings.right_wheel_joint]
        self._ticks, self._joints = JointState(name=joints), JointState(name=joints)
        self._truth = messages.odometry_message(MAP, node.frame(TRUTH_LINK))
        messages.fill_covariances(self._truth, _EXACT * np.eye(3), (_EXACT,) * 3)
        self._imu = Imu()
        self._imu.header.frame_id = node.frame("base_link")
        self._imu.orientation_covariance[0] = self._imu.linear_acceleration_covariance[0] = -1.0
        noise = settings.gyro_noise_density**2 * reading_rate
        self._imu.angular_velocity_covariance[::4] = max(noise, _EXACT)

        self._ticks_out = node.create_publisher(JointState, "encoder_ticks", RELIABLE)
        self._imu_out = node.create_publisher(Imu, "imu", RELIABLE)
        self._joints_out = node.create_publisher(JointState, "joint_states", RELIABLE)
        self._truth_out = node.create_publisher(type(self._truth), "ground_truth", RELIABLE)
        self._set_pose_out = node.create_publisher(PoseWithCovarianceStamped, "set_pose", RELIABLE)
        for topic, urdf in (("robot_description", robot_urdf), ("truth_description", ghost_urdf)):
            node.create_publisher(String, topic, LATCHED).publish(String(data=urdf(settings)))

        wheels = [(node.frame("base_link"), node.frame(name)) for name, _ in WHEELS]
        self._tf = TransformSender(node, [(MAP, node.frame(TRUTH_LINK)), *wheels])
        for transform, (_, side) in zip(self._tf.transforms[1:], WHEELS, strict=True):
            _, transform.translation.y, transform.translation.z = axle_end(settings, side)
        if settings.map_to_odom != "none":
            fixed = settings.map_to_odom == "fixed"
            self._map_to_odom = TransformSender(node, [(MAP, node.frame("odom"))], static=fixed)
            if fixed:
                self._map_to_odom.send(Time(), Pose())

    def publish(self, stamp: int) -> None:
        """Send the sensors' readings and the truth. What has no listener is not built."""
        motors, body, settings = self._simulator.motors, self._simulator.body, self._node.settings
        reading, pose = self._simulator.read(stamp), body.pose
        time = messages.time_message(stamp)
        self.sent[stamp] = (reading, pose)
        if len(self.sent) > _REMEMBERED:
            self.sent.popitem(last=False)

        if self._imu_out.get_subscription_count():
            self._imu.header.stamp, self._imu.angular_velocity.z = time, reading.gyro_rate
            self._imu_out.publish(self._imu)
        self._ticks.header.stamp, self._ticks.position = time, [reading.left, reading.right]
        self._ticks_out.publish(self._ticks)

        radius = settings.wheel_radius
        angles = [motors.left_rolled / radius, motors.right_rolled / radius]
        if self._joints_out.get_subscription_count():
            self._joints.header.stamp, self._joints.position = time, angles
            self._joints.velocity = [
                motors.left_speed / radius,
                motors.right_speed / radius,
            ]
            self._joints_out.publish(self._joints)
        if self._truth_out.get_subscription_count():
            messages.fill_odometry(self._truth, time, pose, body.twist)
            self._truth_out.publish(self._truth)

        for wheel, angle in zip(self._tf.transforms[1:], angles, strict=True):
            wheel.rotation.y, wheel.rotation.w = math.sin(0.5 * angle), math.cos(0.5 * angle)
        self._tf.send(time, pose)
        self.trail.add(stamp, pose)

    def localise(self, stamp: Time, truth: Pose, belief: Pose) -> None:
        """Send the map -> odom that puts the belief on the truth."""
        self._map_to_odom.send(stamp, compose(truth, inverse(belief)))

    def set_odometry_pose(self, stamp: int, pose: Pose) -> None:
        """Tell the odometry where the robot has been put."""
        message = PoseWithCovarianceStamped()
        message.header.frame_id = self._node.frame("odom")
        message.header.stamp = messages.time_message(stamp)
        messages.fill_pose(message.pose.pose.position, message.pose.pose.orientation, pose)
        self._set_pose_out.publish(message)
