"""Conversions between the core's values and ROS messages."""

import math
from collections.abc import Iterable
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseWithCovarianceStamped, TwistStamped
from geometry_msgs.msg import Twist as TwistMessage
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu
from std_srvs.srv import Trigger

from robo_sim.core.frames import PLANAR_DIAGONAL, PLANAR_INDICES
from robo_sim.core.geometry import Floats, Pose, Twist, yaw_from_quaternion
from robo_sim.core.odometry.odometry import OdometryEstimate
from robo_sim.core.parameters import MAX_COORDINATE, Parameters


def time_message(stamp: int) -> Time:
    """A stamp in nanoseconds as a message."""
    seconds, nanoseconds = divmod(stamp, 10**9)
    return Time(sec=seconds, nanosec=nanoseconds)


def stamp_of(message: Any) -> int:
    """The stamp in a message's header, in nanoseconds."""
    stamp = message.header.stamp
    return int(stamp.sec * 10**9 + stamp.nanosec)


def fill_pose(position: Any, orientation: Any, pose: Pose) -> None:
    """Write a pose into the two halves of a Pose or Transform message."""
    position.x, position.y = pose.x, pose.y
    _fill_yaw(orientation, pose.yaw)


def _fill_yaw(orientation: Any, yaw: float) -> None:
    orientation.z, orientation.w = math.sin(0.5 * yaw), math.cos(0.5 * yaw)


def read_pose(position: Any, orientation: Any) -> Pose | None:
    """The planar pose, or None if it is not finite or out of all range."""
    yaw = yaw_from_quaternion(orientation.x, orientation.y, orientation.z, orientation.w)
    x, y = position.x, position.y
    finite = math.isfinite(yaw + orientation.x + orientation.y + orientation.z + orientation.w)
    return Pose(x, y, yaw) if finite and abs(x) + abs(y) <= 4.0 * MAX_COORDINATE else None


def pose_message(frame: str, stamp: int, pose: Pose) -> PoseWithCovarianceStamped:
    """A pose with no doubt about it."""
    message = PoseWithCovarianceStamped()
    message.header.frame_id, message.header.stamp = frame, time_message(stamp)
    fill_pose(message.pose.pose.position, message.pose.pose.orientation, pose)
    return message


def odometry_message(frame: str, child_frame: str) -> Odometry:
    """A message to fill again and again: building one costs more than sending it."""
    message = Odometry(child_frame_id=child_frame)
    message.header.frame_id = frame
    return message


def fill_odometry(message: Odometry, stamp: Time, pose: Pose, twist: Twist) -> None:
    """Write the state. The twist is in the child frame."""
    message.header.stamp = stamp
    fill_pose(message.pose.pose.position, message.pose.pose.orientation, pose)
    message.twist.twist.linear.x, message.twist.twist.angular.z = twist


def read_estimate(message: Odometry) -> OdometryEstimate:
    """All in an Odometry beside its pose."""
    twist = message.twist.twist
    return OdometryEstimate(
        message.pose.covariance[PLANAR_INDICES].reshape(3, 3),
        Twist(twist.linear.x, twist.angular.z),
        tuple(message.twist.covariance[PLANAR_DIAGONAL]),
    )


def fill_covariances(message: Odometry, pose: Floats, twist: tuple[float, float, float]) -> None:
    """Write x, y and yaw. The other axes stay 0: the customary 1e6 would flood RViz's view."""
    message.pose.covariance[PLANAR_INDICES] = pose.ravel()
    message.twist.covariance[PLANAR_DIAGONAL] = twist


def imu_message(frame: str, covariances: tuple[Floats, Floats, Floats]) -> Imu:
    """To fill again and again. The covariances are in the order of the message's fields."""
    message = Imu()
    message.header.frame_id = frame
    message.orientation_covariance[:] = covariances[0]
    message.angular_velocity_covariance[:] = covariances[1]
    message.linear_acceleration_covariance[:] = covariances[2]
    return message


def fill_imu(message: Imu, stamp: Time, turn_rate: float, inertial: Any) -> None:
    """Write one reading: the gyro's rate and, with imu_orientation, a yaw and accelerations."""
    message.header.stamp, message.angular_velocity.z = stamp, turn_rate
    if inertial:
        _fill_yaw(message.orientation, inertial.yaw)
        felt = message.linear_acceleration
        felt.x, felt.y, felt.z = inertial.acceleration


def command_type(parameters: Parameters) -> Any:
    """The message type of cmd_vel."""
    return TwistStamped if parameters.enable_stamped_cmd_vel else TwistMessage


def fill_command(command: Any, twist: Twist, stamp: int, frame: str) -> None:
    """Write a cmd_vel message of either kind."""
    twist_in(command).linear.x, twist_in(command).angular.z = twist
    if isinstance(command, TwistStamped):
        command.header.frame_id, command.header.stamp = frame, time_message(stamp)


def read_twist(command: Any) -> Twist:
    """The speed and the turn rate in a cmd_vel message."""
    twist = twist_in(command)
    return Twist(twist.linear.x, twist.angular.z)


def twist_in(command: Any) -> TwistMessage:
    """The Twist in either kind of command."""
    return getattr(command, "twist", command)


def call_triggers(clients: Iterable[Any]) -> list[Any]:
    """Call each std_srvs/Trigger service that exists, and return the futures of their replies."""
    return [client.call_async(Trigger.Request()) for client in clients if client.service_is_ready()]
