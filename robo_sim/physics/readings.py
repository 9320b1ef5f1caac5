"""Plain values that the simulated sensors and the bumper report."""

import math
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.parameters import Parameters

GRAVITY = 9.80665  # m/s^2
NOISELESS_VARIANCE = 1e-9  # the variance of a noiseless value: filters treat zero as a fault


class ImuReading(NamedTuple):
    """An IMU's yaw, in the map frame, and its noiseless accelerations, in the base frame."""

    yaw: float
    forward: float = 0.0
    leftward: float = 0.0

    @property
    def acceleration(self) -> tuple[float, float, float]:
        """The acceleration in x, y and z. The floor pushes the robot up, so z reads +g."""
        return self.forward, self.leftward, GRAVITY


def imu_covariances(parameters: Parameters, reading_rate: float) -> tuple[Floats, Floats, Floats]:
    """Return an Imu message's orientation, angular velocity and acceleration covariances."""
    unit, not_measured = np.eye(3).ravel(), np.array([-1.0, *[0.0] * 8])
    gyro = max(parameters.gyro_noise_density**2 * reading_rate, NOISELESS_VARIANCE) * unit
    others = NOISELESS_VARIANCE * unit if parameters.imu_orientation else not_measured
    return others, gyro, others


class ScanLayout(NamedTuple):
    """The fields of a LaserScan that come before its ranges."""

    angle_min: float
    angle_max: float
    angle_increment: float
    time_increment: float  # 0 if all beams are of one moment
    scan_time: float
    range_min: float
    range_max: float


class Collision(NamedTuple):
    """The start of a contact; or, if not `is_touch`, a mover's forced stop just short of one."""

    time: float
    pose: Pose
    other: str  # the name of what was hit
    speed: float  # the body's, or its outline's if it turns faster than it drives
    is_touch: bool = True


class Clearance(NamedTuple):
    """The gap from a body to the nearest thing, `other`, at one time."""

    gap: float = math.inf
    time: float = 0.0
    other: str = ""
