"""A robot's computer, between its motors and sensors and whatever controls it."""

import math
from typing import Protocol

from robo_sim.core.control.custom_follower import CustomFollower
from robo_sim.core.control.follower import RouteFollower
from robo_sim.core.control.progress import ActiveRoute
from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.kinematics import EncoderReading
from robo_sim.core.odometry.odometry import Odometry, OdometryEstimate
from robo_sim.core.parameters import Parameters
from robo_sim.physics.lidar import LidarScan
from robo_sim.physics.robot import SimulatedRobot
from robo_sim.physics.sensors import SensorData

Follower = RouteFollower | CustomFollower


class ExternalOdometry(Protocol):
    """An odometry that runs outside the simulation, as odometry_node's does."""

    @property
    def pose(self) -> Pose:
        """The believed pose at the latest reading."""

    def estimate(self) -> OdometryEstimate | None:
        """Return the twist and the covariances, if they are known."""


class Onboard:
    """A robot's computer: the latest readings, the odometry, and the latest command."""

    def __init__(self, robot: SimulatedRobot, *, with_covariance: bool) -> None:
        self.robot, self.has_covariance = robot, with_covariance
        self.external_odometry: ExternalOdometry | None = None  # replaces `odometry`
        self.follower: Follower | None = None
        self.active_route: ActiveRoute | None = None  # to show, where there is no follower
        self.reading = EncoderReading(0, 0.0, 0.0)  # the last that the encoders sent
        self.restart(robot.parameters)

    def restart(self, believed: Parameters) -> None:
        """Start a new odometry with these parameters, and forget the scan and the command."""
        self.odometry = Odometry(believed, _raise_input_error, with_covariance=self.has_covariance)
        self.sensor_data, self.command = SensorData(None, None, None), Twist()
        self.scan: LidarScan | None = None
        self.dt = 0.0  # between the latest two encoder readings
        self._read_at: int | None = None
        tick = math.tau * believed.wheel_radius / believed.ticks_per_revolution
        self._wrap_distance = believed.encoder_modulus * tick
        self._rolled = (self.robot.motors.left_rolled, self.robot.motors.right_rolled)

    @property
    def belief(self) -> Pose:
        """The pose according to the odometry."""
        return (self.external_odometry or self.odometry).pose

    def read_sensors(self, stamp: int) -> None:
        """Read the sensors, and update the odometry unless the encoders have failed."""
        if self._wrap_distance and not self.external_odometry:
            self._raise_if_encoders_alias()
        sensor_data = self.sensor_data = self.robot.read_sensors(stamp)
        if sensor_data.scan:
            self.scan = sensor_data.scan
        if (reading := sensor_data.reading) and stamp != self._read_at:
            if not self.external_odometry:
                self.odometry.update(reading)
            self.dt = 0.0 if self._read_at is None else (stamp - self._read_at) * 1e-9
            self._read_at, self.reading = stamp, reading

    def send_command(self, command: Twist) -> None:
        """Command the motors, as a message on cmd_vel does."""
        self.command = command
        self.robot.command(command.speed, command.turn_rate)

    def run_controller(self) -> None:
        """Let the follower answer the latest reading. Without a reading it stays silent."""
        if (follower := self.follower) and self.sensor_data.reading:
            if self.scan and isinstance(follower, CustomFollower):
                follower.scan = self.scan.ranges
            self.send_command(follower.update(self.odometry.pose, self.dt))

    def _raise_if_encoders_alias(self) -> None:
        motors = self.robot.motors
        (left, right), self._rolled = self._rolled, (motors.left_rolled, motors.right_rolled)
        rolled = max(abs(motors.left_rolled - left), abs(motors.right_rolled - right))
        if rolled > self._wrap_distance / 2:
            _raise_input_error(
                "the counts change by over half of encoder_modulus in one reading, so they wrap "
                "too fast to tell; raise it or control_rate"
            )


def _raise_input_error(warning: str) -> None:
    raise InputError(f"the odometry can't follow this robot: {warning}")
