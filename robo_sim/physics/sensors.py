"""The simulated wheel encoders and IMU, with quantization, noise, latency and faults."""

import cmath
import math
import random
from collections import deque
from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.kinematics import EncoderReading, encoder_resolution
from robo_sim.core.parameters import Parameters
from robo_sim.physics.body import Body
from robo_sim.physics.lidar import LidarScan
from robo_sim.physics.motors import Motors

GRAVITY = 9.80665  # m/s^2
NOISELESS_VARIANCE = 1e-9  # the variance of a noiseless value: filters treat zero as a fault
_RESIDUAL_BIAS = 0.02  # the share of the gyro's bias that an IMU's own calibration leaves


class ImuReading(NamedTuple):
    """An IMU's yaw, in the map frame, and its noiseless accelerations, in the base frame."""

    yaw: float
    forward: float = 0.0
    leftward: float = 0.0

    @property
    def acceleration(self) -> tuple[float, float, float]:
        """The acceleration in x, y and z. The floor pushes the robot up, so z reads +g."""
        return self.forward, self.leftward, GRAVITY


class Accelerometer:
    """Measures the change in mean velocity from one reading interval to the next.

    So a collision, which takes no time, gives a finite jolt that integrates to the speed lost.
    """

    def __init__(self, pose: Pose) -> None:
        self._pose, self._velocity, self._interval = pose, 0j, 0.0
        self.reading = ImuReading(pose.yaw)

    def update(self, pose: Pose, interval: float) -> None:
        """Update `reading` for a robot that has reached `pose` after `interval` seconds."""
        before = self._pose
        velocity = complex(pose.x - before.x, pose.y - before.y) / interval
        dt = 0.5 * (interval + (self._interval or interval))
        in_map = (velocity - self._velocity) / dt
        in_base = in_map * cmath.rect(1.0, -before.yaw)  # `before` is where the two intervals meet
        self._pose, self._velocity, self._interval = pose, velocity, interval
        self.reading = ImuReading(pose.yaw, in_base.real, in_base.imag)


def imu_covariances(parameters: Parameters, reading_rate: float) -> tuple[Floats, Floats, Floats]:
    """Return an Imu message's orientation, angular velocity and acceleration covariances."""
    unit, not_measured = np.eye(3).ravel(), np.array([-1.0, *[0.0] * 8])
    gyro = max(parameters.gyro_noise_density**2 * reading_rate, NOISELESS_VARIANCE) * unit
    others = NOISELESS_VARIANCE * unit if parameters.imu_orientation else not_measured
    return others, gyro, others


class Sensors:
    """The encoders and the IMU. The encoders count the wheels' rotation, so they never see slip."""

    hides_true_yaw = False  # the IMU then integrates its gyro, and drifts as a real one does

    def __init__(self, motors: Motors, body: Body, parameters: Parameters) -> None:
        self._motors, self._body, self._parameters = motors, body, parameters
        resolution = encoder_resolution(parameters)
        self._steps_per_meter = resolution / (math.tau * parameters.wheel_radius)
        self._counts_per_step = parameters.ticks_per_revolution / resolution
        self.delay_steps = round(parameters.encoder_latency * parameters.physics_rate)
        self._history = deque([(0.0, 0.0, 0.0, body.pose)], maxlen=self.delay_steps + 1)
        self._origins = (0.0, 0.0)  # the distances at which the counts were `_bases`
        self._bases = (0, 0)
        self._start_gyro(parameters.seed)
        self._last_stamp: int | None = 0
        self._last_turned = 0.0
        self._accelerometer = Accelerometer(body.pose)

    @property
    def inertial(self) -> ImuReading | None:
        """The yaw and acceleration of the latest reading, or None without imu_orientation."""
        reading = self._accelerometer.reading if self._parameters.imu_orientation else None
        return reading._replace(yaw=self._gyro_yaw) if reading and self.hides_true_yaw else reading

    def reconfigure(self, parameters: Parameters) -> None:
        """Apply new parameters while running. The gyro's bias scales with gyro_bias_std."""
        self._parameters, self._bias = parameters, self._unit_bias * parameters.gyro_bias_std
        delay_steps = round(parameters.encoder_latency * parameters.physics_rate)
        if delay_steps != self.delay_steps:
            if not self.delay_steps:
                self.record()
            self.delay_steps = delay_steps
            self._history = deque(self._history, maxlen=delay_steps + 1)

    def restart(self, seed: int) -> None:
        """Reseed the gyro and restart the quantization. The counts carry on."""
        self.flush()
        left, right, *_ = self._history[0]
        self._bases = self._quantize(left, right)
        self._origins, self._last_stamp = (left, right), None
        self._start_gyro(seed)

    def _start_gyro(self, seed: int) -> None:
        """Seed the gyro's random stream, and draw its bias."""
        # The gyro has a random stream of its own, so that using it leaves the slips unchanged.
        self._random = random.Random(seed)
        self._unit_bias = self._random.gauss(0.0, 1.0)
        self._gyro_rate = self._bias = self._unit_bias * self._parameters.gyro_bias_std
        self._gyro_yaw = self._parameters.initial_pose[2]

    def record(self) -> None:
        """Store the present state in the delay line. With latency, call this after every step."""
        motors, body = self._motors, self._body
        self._history.append((motors.left_rolled, motors.right_rolled, body.turned, body.pose))

    def flush(self) -> None:
        """Empty the delay line, and restart the IMU at rest so that it ignores a teleport."""
        self._last_turned = self._body.turned
        self._accelerometer = Accelerometer(self._body.pose)
        self._history.clear()
        self.record()

    def read(self, stamp: int) -> EncoderReading:
        """Sample the encoders and the IMU at `stamp`. A second call there gives the same values."""
        if self.delay_steps:
            left, right, turned, delayed_pose = self._history[0]
        else:
            motors, delayed_pose = self._motors, None
            left, right, turned = motors.left_rolled, motors.right_rolled, self._body.turned
        if self._last_stamp is not None and stamp > self._last_stamp:
            dt = (stamp - self._last_stamp) * 1e-9
            noise = self._random.gauss(0.0, self._parameters.gyro_noise_density / math.sqrt(dt))
            # The mean over the interval: a momentary sample would miss most slips.
            self._gyro_rate = (turned - self._last_turned) / dt + self._bias + noise
            if self._parameters.imu_orientation:
                self._accelerometer.update(delayed_pose or self._body.pose, dt)
                self._gyro_yaw += (self._gyro_rate - (1.0 - _RESIDUAL_BIAS) * self._bias) * dt
        if stamp != self._last_stamp:
            self._last_stamp, self._last_turned = stamp, turned
        left, right = self._quantize(left, right)
        left, right = left * self._counts_per_step, right * self._counts_per_step
        if modulus := self._parameters.encoder_modulus:
            left, right = left % modulus, right % modulus
        return EncoderReading(stamp, left, right, self._gyro_rate)

    def _quantize(self, left: float, right: float) -> tuple[int, int]:
        """Convert the distances that the wheels have rolled to whole encoder steps."""
        bases, origins, per_meter = self._bases, self._origins, self._steps_per_meter
        return (
            bases[0] + math.floor((left - origins[0]) * per_meter + 0.5),
            bases[1] + math.floor((right - origins[1]) * per_meter + 0.5),
        )


class SensorDropout:
    """Removes the data of failed encoders and of a failed IMU from the readings."""

    def __init__(self) -> None:
        self._working_since: int | None = -1  # the stamp since which both work; None in a fault

    def apply(
        self, reading: EncoderReading, failed: Container[str]
    ) -> tuple[EncoderReading | None, float | None]:
        """Return the encoder reading and the gyro rate that are still sent."""
        if not failed and self._working_since == -1:
            return reading, reading.gyro_rate
        has_ticks, has_gyro = "encoders" not in failed, "imu" not in failed
        rate = reading.gyro_rate if has_gyro else None
        if not (has_ticks and has_gyro):
            self._working_since = None
        elif self._working_since is None:
            self._working_since = reading.stamp
        if self._working_since is None or reading.stamp == self._working_since:
            reading = reading._replace(gyro_rate=None)  # it didn't cover the whole interval
        return reading if has_ticks else None, rate


@dataclass(slots=True)
class SensorData:
    """The output of all sensors at one moment. A failed sensor gives None."""

    reading: EncoderReading | None  # it has a gyro rate only if the gyro covered its whole interval
    gyro_rate: float | None
    scan: LidarScan | None  # if one is due
    inertial: ImuReading | None = None  # with imu_orientation; it is sent with the gyro's rate
