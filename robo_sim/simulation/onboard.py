"""A robot's computer, between its motors and sensors and whatever controls it."""

import math
from typing import Any

from robo_sim.core.control.custom_follower import CustomFollower
from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import ActiveRoute
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.odometry.odometry import Odometry
from robo_sim.core.parameters import Parameters
from robo_sim.physics.robot import SimulatedRobot
from robo_sim.physics.sensor_data import LidarScan, SensorData

Follower = RouteFollower | CustomFollower


class Onboard:
    """A robot's computer: the latest readings, the odometry, and the latest command."""

    def __init__(self, robot: SimulatedRobot, *, with_covariance: bool) -> None:
        self.robot, self.has_covariance = robot, with_covariance
        # An odometry that runs outside, as odometry_node's does, with a `pose` and an `estimate`.
        self.external_odometry: Any = None
        self.follower: Follower | None = None
        self.active_route: ActiveRoute | None = None  # to show, where there is no follower
        self.left_count = self.right_count = 0.0  # the last that the encoders sent
        self.restart(robot.parameters)

    def restart(self, believed: Parameters) -> None:
        """Start a new odometry with these parameters, and forget the scan and the command."""
        self.odometry = Odometry(believed, _raise_input_error, with_covariance=self.has_covariance)
        self.scan: LidarScan | None = None  # the latest, which may be older than the reading
        self.has_reading = self.has_gyro = self.is_synchronized = self._has_new_scan = False
        self.dt = self.speed = self.turn_rate = 0.0  # between two encoder readings; as commanded
        self._stamp = self._read_at = -1  # of the latest reading; and of the latest with counts
        self._was_failing, self._working_since = False, -1  # the encoders and the gyro together
        tick = math.tau * believed.wheel_radius / believed.ticks_per_revolution
        self._wrap_distance = believed.encoder_modulus * tick
        motors = self.robot.motors
        self._left_rolled, self._right_rolled = motors.left_rolled, motors.right_rolled

    @property
    def belief(self) -> Pose:
        """The pose according to the odometry."""
        return (self.external_odometry or self.odometry).pose

    @property
    def command(self) -> Twist:
        return Twist(self.speed, self.turn_rate)

    def sensor_data(self) -> SensorData:
        """Return what the working sensors sent at the latest reading."""
        data, sensors = SensorData(), self.robot.sensors
        data.stamp, data.is_synchronized = self._stamp, self.is_synchronized
        if self.has_reading:
            data.left, data.right = sensors.left_count, sensors.right_count
        if self.has_gyro:
            data.rate, data.inertial = sensors.gyro_rate, sensors.inertial()
        data.scan = self.scan if self._has_new_scan else None
        return data

    def read_sensors(self, stamp: int) -> None:
        """Read the sensors, with any scan that is due, and pass the counts to the odometry."""
        robot, sensors = self.robot, self.robot.sensors
        if self._wrap_distance and self.external_odometry is None:
            self._check_aliasing()
        sensors.read(stamp)
        self._stamp, self.has_reading, self.has_gyro = stamp, robot.has_encoders, robot.has_imu
        # A rate counts for the odometry only if it covers the whole time since the last counts.
        is_working = self.has_reading and self.has_gyro
        if is_working and self._was_failing:
            self._working_since = stamp
        self._was_failing = not is_working
        self.is_synchronized = is_working and stamp != self._working_since
        self._has_new_scan = robot.is_scanning and robot.lidar.is_due() and robot.has_scan
        if self._has_new_scan:
            self.scan = robot.lidar.sweep(True)
        if self.has_reading and stamp != self._read_at:
            self.left_count, self.right_count = sensors.left_count, sensors.right_count
            if self.external_odometry is None:
                rate = sensors.gyro_rate if self.is_synchronized else math.nan
                self.odometry.update_counts(stamp, self.left_count, self.right_count, rate)
            self.dt = 0.0 if self._read_at < 0 else (stamp - self._read_at) * 1e-9
            self._read_at = stamp

    def send_command(self, speed: float, turn_rate: float) -> None:
        """Command the motors, as a message on cmd_vel does."""
        self.speed, self.turn_rate = speed, turn_rate
        self.robot.command(speed, turn_rate)

    def run_controller(self) -> None:
        """Let the follower answer the latest reading. Without a reading it stays silent."""
        follower = self.follower
        if follower and self.has_reading:
            if self.scan is not None and isinstance(follower, CustomFollower):
                follower.scan = self.scan.ranges
            speed, turn_rate = follower.update(self.odometry.pose, self.dt)
            self.send_command(speed, turn_rate)

    def _check_aliasing(self) -> None:
        """Raise InputError if a wheel has rolled so far that its wrapping count is ambiguous."""
        left, right = self.robot.motors.left_rolled, self.robot.motors.right_rolled
        rolled = max(abs(left - self._left_rolled), abs(right - self._right_rolled))
        self._left_rolled, self._right_rolled = left, right
        if rolled > self._wrap_distance / 2:
            _raise_input_error(
                "the counts change by over half of encoder_modulus in one reading, so they wrap "
                "too fast to tell; raise it or control_rate"
            )


def _raise_input_error(warning: str) -> None:
    raise InputError(f"the odometry can't follow this robot: {warning}")
