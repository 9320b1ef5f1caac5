"""What the simulator publishes about one robot."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import String

from robo_sim.core.frames import MAP, TRUTH_LINK
from robo_sim.core.geometry import Pose, compose, inverse
from robo_sim.files.urdf.writer import (
    Link,
    ghost_urdf,
    robot_urdf,
    simulators_links,
    wheel_links,
)
from robo_sim.nodes.sim.contact_and_scan import ContactAndScan
from robo_sim.nodes.support import messages
from robo_sim.nodes.support.marks import WITHOUT_GYRO
from robo_sim.nodes.support.scope import Scope
from robo_sim.nodes.support.topics import LATCHED
from robo_sim.nodes.support.trail import Trail
from robo_sim.nodes.support.transforms import TransformSender
from robo_sim.physics.lidar import Scan, has_lidar
from robo_sim.physics.robot import Sensed, TrueRobot
from robo_sim.physics.sensors import EXACT, imu_covariances

_REMEMBERED = 256  # readings, to find the truth that belongs to an odometry message
_TIME_TO_CONNECT = 200_000_000  # ns; a subscriber that we have found may not yet have found us


class RobotOutputs:
    """Publishers, and the messages that they reuse."""

    def __init__(self, scope: Scope, robot: TrueRobot, *, shows_truth: bool) -> None:
        settings = scope.settings
        reading_rate = settings.control_rate if settings.lockstep else settings.publish_rate
        self._trail = Trail(scope.node, scope.topic("true_path"), MAP) if shows_truth else None
        self._among_things = ContactAndScan(scope, robot) if has_lidar(settings) else None
        self.sent: OrderedDict[int, tuple[Sensed, Pose]] = OrderedDict()
        self._scan: Scan | None = None  # the latest, which `sent` has with each reading
        self.condition = robot.condition  # at the latest reading
        self.ticks = (0.0, 0.0)  # the latest that were sent
        self._scope, self._robot = scope, robot

        wheels = wheel_links(settings)
        joints = [link.joint for link in wheels]
        self._sides = [int(link.pose.y < 0.0) for link in wheels]
        self._ticks, self._joints = JointState(name=joints), JointState(name=joints)
        self._truth = messages.odometry_message(MAP, scope.frame(TRUTH_LINK))
        messages.fill_covariances(self._truth, EXACT * np.eye(3), (EXACT,) * 3)
        self._imu = messages.imu_message(
            scope.frame(settings.imu_frame_id or settings.base_frame_id),
            imu_covariances(settings, reading_rate),
        )

        self._ticks_out = scope.publisher(JointState, "encoder_ticks")
        self._imu_out = scope.publisher(Imu, "imu")
        self._joints_out = scope.publisher(JointState, "joint_states")
        self._truth_out = scope.publisher(Odometry, "ground_truth") if shows_truth else None
        self._set_pose_out = scope.publisher(PoseWithCovarianceStamped, "set_pose")
        self._pose_owed_since: int | None = None  # the last stamp at which no odometry listened
        scope.publisher(String, "truth_description", LATCHED).publish(
            String(data=ghost_urdf(settings))
        )
        moving, fixed = simulators_links(settings)
        if settings.publish_description:
            scope.publisher(String, "robot_description", LATCHED).publish(
                String(data=robot_urdf(settings))
            )
        if settings.map_to_odom == "truth":
            self._map_to_odom = TransformSender(scope, [(MAP, scope.odom_frame)])
        self._tf = _sender(scope, moving if shows_truth else moving[1:], static=False)
        self._wheels = self._tf.transforms[1:] if shows_truth else self._tf.transforms
        self._shows_truth = shows_truth
        if fixed:
            self._fixed = _sender(scope, fixed, static=True)
            self._fixed.send(Time(), fixed[0].pose)

    def publish(self, stamp: int) -> None:
        """Send the sensors' readings and the truth. What has no listener is not built."""
        motors, body, settings = self._robot.motors, self._robot.body, self._scope.settings
        sensed, pose = self._robot.sense(stamp), body.pose
        time, reading, gyro_rate = messages.time_message(stamp), sensed.reading, sensed.gyro_rate
        self._scan, self.condition = sensed.scan or self._scan, self._robot.condition
        self.sent[stamp] = (Sensed(reading, gyro_rate, self._scan, sensed.inertial), pose)
        if len(self.sent) > _REMEMBERED:
            self.sent.popitem(last=False)

        if gyro_rate is not None and self._imu_out.get_subscription_count():
            messages.fill_imu(self._imu, time, gyro_rate, sensed.inertial)
            self._imu_out.publish(self._imu)
        if reading:
            self._ticks.header.stamp = time
            self.ticks = reading[1:3]
            self._ticks.position = self._each_wheel(reading.left, reading.right)
            if settings.lockstep:
                self._ticks.header.frame_id = WITHOUT_GYRO if reading.gyro_rate is None else ""
            self._ticks_out.publish(self._ticks)

        radius = settings.wheel_radius
        angles = self._each_wheel(motors.left_rolled / radius, motors.right_rolled / radius)
        if reading and self._joints_out.get_subscription_count():
            self._joints.header.stamp, self._joints.position = time, angles
            self._joints.velocity = self._each_wheel(
                motors.left_speed / radius, motors.right_speed / radius
            )
            self._joints_out.publish(self._joints)
        if self._truth_out and self._truth_out.get_subscription_count():
            messages.fill_odometry(self._truth, time, pose, body.twist)
            self._truth_out.publish(self._truth)

        for wheel, angle in zip(self._wheels, angles, strict=False):
            wheel.rotation.y, wheel.rotation.w = math.sin(0.5 * angle), math.cos(0.5 * angle)
        self._tf.send(time, pose if self._shows_truth else None)
        if self._trail:
            self._trail.add(stamp, pose)
        if self._among_things:
            self._among_things.publish(stamp, sensed.scan)
        if self._pose_owed_since is not None:
            if not self._set_pose_out.get_subscription_count():
                self._pose_owed_since = stamp
            elif stamp - self._pose_owed_since >= _TIME_TO_CONNECT:
                self.set_odometry_pose(stamp, pose)

    def switch_on_lidar(self) -> None:
        """On an empty plane a robot has none, until something comes that it could see."""
        if self._among_things:
            return
        scope = self._scope
        self._robot.is_scanning, self._among_things = True, ContactAndScan(scope, self._robot)
        _, fixed = simulators_links(replace(scope.settings, map="any"))
        if fixed != simulators_links(scope.settings)[1]:
            _sender(scope, fixed, static=True).send(Time(), None)

    def show_trail(self) -> None:
        """Publish the true path so far."""
        if self._trail:
            self._trail.publish()

    def clear_trail(self) -> None:
        """The robot has been put down elsewhere."""
        if self._trail:
            self._trail.clear()

    def restart(self) -> None:
        """The run begins anew."""
        self._scan = None
        if self._among_things:
            self._among_things.restart()

    def _each_wheel(self, left: float, right: float) -> list[float]:
        return [right if side else left for side in self._sides]

    def localise(self, stamp: Time, truth: Pose, belief: Pose) -> None:
        """Send the map -> odom that puts the belief on the truth."""
        self._map_to_odom.send(stamp, compose(truth, inverse(belief)))

    def set_odometry_pose(self, stamp: int, pose: Pose) -> None:
        """Tell the odometry where the robot has been put. One that starts later is told then."""
        self._set_pose_out.publish(messages.pose_message(self._scope.odom_frame, stamp, pose))
        is_at_start = pose == self._scope.settings.initial_pose  # where an odometry begins anyway
        is_heard = self._set_pose_out.get_subscription_count()
        self._pose_owed_since = None if is_at_start or is_heard else stamp


def _sender(scope: Scope, links: Sequence[Link], *, static: bool) -> TransformSender:
    names = [(scope.frame(link.parent), scope.frame(link.name)) for link in links]
    sender = TransformSender(scope, names, static=static)
    for transform, link in zip(sender.transforms, links, strict=True):
        messages.fill_pose(transform.translation, transform.rotation, link.pose)
        transform.translation.z = link.height
    return sender
