"""Conversions between the core's values and ROS messages. Stamps are in nanoseconds.

The `fill_` functions write into an existing message, since building one costs more than sending it.
"""

import math
from collections.abc import Iterable
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TwistStamped
from geometry_msgs.msg import Twist as TwistMessage
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu
from std_srvs.srv import Trigger

from robo_sim.core.frames import PLANAR_DIAGONAL, PLANAR_INDICES
from robo_sim.core.geometry import Floats, OdometryEstimate, Pose, Twist, yaw_from_quaternion
from robo_sim.core.parameters import MAX_COORDINATE, Parameters


def time_message(stamp: int) -> Time:
    seconds, nanoseconds = divmod(stamp, 10**9)
    return Time(sec=seconds, nanosec=nanoseconds)


def read_stamp(message: Any) -> int:
    stamp = message.header.stamp
    return int(stamp.sec * 10**9 + stamp.nanosec)


def planar_pose(position: Any, orientation: Any) -> Pose | None:
    """Project a point and a quaternion onto the floor; None if not finite or out of range."""
    yaw = yaw_from_quaternion(orientation.x, orientation.y, orientation.z, orientation.w)
    x, y = position.x, position.y
    finite = math.isfinite(yaw + orientation.x + orientation.y + orientation.z + orientation.w)
    return Pose(x, y, yaw) if finite and abs(x) + abs(y) <= 4.0 * MAX_COORDINATE else None


def read_pose(message: Odometry | PoseWithCovarianceStamped) -> Pose | None:
    return planar_pose(message.pose.pose.position, message.pose.pose.orientation)


def fill_pose(message: Any, pose: Pose) -> None:
    message.position.x, message.position.y = pose.x, pose.y
    _fill_yaw(message.orientation, pose.yaw)


def fill_transform(message: Any, pose: Pose) -> None:
    message.translation.x, message.translation.y = pose.x, pose.y
    _fill_yaw(message.rotation, pose.yaw)


def _fill_yaw(quaternion: Any, yaw: float) -> None:
    quaternion.z, quaternion.w = math.sin(0.5 * yaw), math.cos(0.5 * yaw)


def pose_stamped(frame: str, stamp: int, pose: Pose) -> PoseStamped:
    message = PoseStamped()
    message.header.frame_id, message.header.stamp = frame, time_message(stamp)
    fill_pose(message.pose, pose)
    return message


def pose_with_covariance(frame: str, stamp: int, pose: Pose) -> PoseWithCovarianceStamped:
    """Build the message with a covariance of zero."""
    message = PoseWithCovarianceStamped()
    message.header.frame_id, message.header.stamp = frame, time_message(stamp)
    fill_pose(message.pose.pose, pose)
    return message


def odometry_message(frame: str, child_frame: str) -> Odometry:
    message = Odometry(child_frame_id=child_frame)
    message.header.frame_id = frame
    return message


def fill_odometry(message: Odometry, stamp: Time, pose: Pose, twist: Twist) -> None:
    message.header.stamp = stamp
    fill_pose(message.pose.pose, pose)
    message.twist.twist.linear.x, message.twist.twist.angular.z = twist


def fill_covariances(message: Odometry, pose: Floats, twist: tuple[float, float, float]) -> None:
    """Set the covariances of x, y and yaw. The rest stay 0: the usual 1e6 would flood RViz."""
    message.pose.covariance[PLANAR_INDICES] = pose.ravel()
    message.twist.covariance[PLANAR_DIAGONAL] = twist


def read_estimate(message: Odometry) -> OdometryEstimate:
    """Return the message's twist and covariances."""
    return OdometryEstimate(
        message.pose.covariance[PLANAR_INDICES].reshape(3, 3),
        read_twist(message.twist),
        tuple(message.twist.covariance[PLANAR_DIAGONAL]),
    )


def imu_message(frame: str, covariances: tuple[Floats, Floats, Floats]) -> Imu:
    message = Imu()
    message.header.frame_id = frame
    message.orientation_covariance[:] = covariances[0]
    message.angular_velocity_covariance[:] = covariances[1]
    message.linear_acceleration_covariance[:] = covariances[2]
    return message


def fill_imu(message: Imu, stamp: Time, turn_rate: float, inertial: Any) -> None:
    """Write the gyro's rate and, with imu_orientation, the yaw and accelerations of `inertial`."""
    message.header.stamp, message.angular_velocity.z = stamp, turn_rate
    if inertial:
        _fill_yaw(message.orientation, inertial.yaw)
        linear = message.linear_acceleration
        linear.x, linear.y, linear.z = inertial.acceleration


def cmd_vel_type(params: Parameters) -> Any:
    return TwistStamped if params.enable_stamped_cmd_vel else TwistMessage


def fill_cmd_vel(message: Any, command: Twist, stamp: int, frame: str) -> None:
    """Write a command into a Twist or a TwistStamped."""
    if isinstance(message, TwistStamped):
        message.header.frame_id, message.header.stamp = frame, time_message(stamp)
        message = message.twist
    message.linear.x, message.angular.z = command


def read_twist(message: Any) -> Twist:
    """Return the speed and the turn rate of a Twist, or of a message that wraps one."""
    twist = getattr(message, "twist", message)
    return Twist(twist.linear.x, twist.angular.z)


def call_triggers(clients: Iterable[Any]) -> list[Any]:
    """Call each std_srvs/Trigger service that exists, and return the futures of their replies."""
    return [client.call_async(Trigger.Request()) for client in clients if client.service_is_ready()]
