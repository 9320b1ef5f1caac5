"""What the robot can measure: quantised encoders and a cheap IMU, both possibly late."""

import cmath
import math
import random
from collections import deque
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats, Pose
from robo_sim.core.kinematics import Reading, resolution
from robo_sim.core.parameters import Parameters
from robo_sim.physics.body import Body
from robo_sim.physics.motors import Motors

GRAVITY = 9.80665  # m/s^2


class Inertial(NamedTuple):
    """The yaw is in the map, and the accelerations in the body's frame. Both are free of noise."""

    yaw: float
    forward: float = 0.0
    leftward: float = 0.0

    @property
    def acceleration(self) -> tuple[float, float, float]:
        """The floor pushes the robot up, so z reads +g."""
        return self.forward, self.leftward, GRAVITY


class Accelerometer:
    """It reads the change of the mean velocity from one interval between readings to the next.

    So a collision, which takes no time, gives a finite jolt that adds up to the speed lost.
    """

    def __init__(self, pose: Pose) -> None:
        """The robot has been put down at rest here."""
        self._pose, self._velocity, self._interval = pose, 0j, 0.0
        self.reading = Inertial(pose.yaw)

    def update(self, pose: Pose, interval: float) -> None:
        """The robot has come to this pose in so many seconds."""
        before = self._pose
        velocity = complex(pose.x - before.x, pose.y - before.y) / interval
        between_middles = 0.5 * (interval + (self._interval or interval))
        in_map = (velocity - self._velocity) / between_middles
        felt = in_map * cmath.rect(1.0, -before.yaw)  # `before` is where the two intervals meet
        self._pose, self._velocity, self._interval = pose, velocity, interval
        self.reading = Inertial(pose.yaw, felt.real, felt.imag)


EXACT = 1e-9  # the variance of what has no noise: filters take zero for a fault


def imu_covariances(parameters: Parameters, reading_rate: float) -> tuple[Floats, Floats, Floats]:
    """Of one reading's orientation, turn rates and accelerations, as an Imu message has them."""
    unit, not_measured = np.eye(3).ravel(), np.array([-1.0, *[0.0] * 8])
    of_gyro = max(parameters.gyro_noise_density**2 * reading_rate, EXACT) * unit
    of_others = EXACT * unit if parameters.imu_orientation else not_measured
    return of_others, of_gyro, of_others


class Sensors:
    """The encoders count the wheels' turning, so they never see slip."""

    def __init__(self, motors: Motors, body: Body, parameters: Parameters) -> None:
        self._motors, self._body = motors, body
        self._parameters = parameters
        self._steps_per_metre = resolution(parameters) / (math.tau * parameters.wheel_radius)
        self._step = parameters.ticks_per_revolution / resolution(parameters)
        self.delay_steps = round(parameters.encoder_latency * parameters.physics_rate)
        self._history = deque([(0.0, 0.0, 0.0, body.pose)], maxlen=self.delay_steps + 1)
        self._origins = (0.0, 0.0)  # the distances at which the counts were `_bases`
        self._bases = (0, 0)
        self._start_gyro(parameters.seed)
        self._last_stamp: int | None = 0
        self._last_turned = 0.0
        self._accelerometer = Accelerometer(body.pose)

    @property
    def inertial(self) -> Inertial | None:
        """What belongs to the latest reading, with imu_orientation."""
        return self._accelerometer.reading if self._parameters.imu_orientation else None

    def retune(self, parameters: Parameters) -> None:
        """Take new values while running. A gyro's bias grows or shrinks with gyro_bias_std."""
        self._parameters, self._bias = parameters, self._unit_bias * parameters.gyro_bias_std
        delay_steps = round(parameters.encoder_latency * parameters.physics_rate)
        if delay_steps != self.delay_steps:
            if not self.delay_steps:
                self.remember()
            self.delay_steps = delay_steps
            self._history = deque(self._history, maxlen=delay_steps + 1)

    def restart(self, seed: int) -> None:
        """Read from here on as a new robot would, except that the counts carry on."""
        self.catch_up()
        left, right, *_ = self._history[0]
        self._bases = self._whole_steps(left, right)
        self._origins, self._last_stamp = (left, right), None
        self._start_gyro(seed)

    def _start_gyro(self, seed: int) -> None:
        # The gyro has a random stream of its own, so that using it leaves the slips unchanged.
        self._random = random.Random(seed)
        self._unit_bias = self._random.gauss(0.0, 1.0)
        self._gyro_rate = self._bias = self._unit_bias * self._parameters.gyro_bias_std

    def remember(self) -> None:
        """Note the present state. With latency, call this after every step."""
        motors, body = self._motors, self._body
        self._history.append((motors.left_rolled, motors.right_rolled, body.turned, body.pose))

    def catch_up(self) -> None:
        """Deliver at once the ticks that latency still holds back, and let the IMU feel no move."""
        self._last_turned = self._body.turned
        self._accelerometer = Accelerometer(self._body.pose)
        self._history.clear()
        self.remember()

    def read(self, stamp: int) -> Reading:
        """The reading at `stamp`. Reading twice at one stamp gives the same values."""
        if self.delay_steps:
            left, right, turned, late_pose = self._history[0]
        else:
            motors, late_pose = self._motors, None
            left, right, turned = motors.left_rolled, motors.right_rolled, self._body.turned
        if self._last_stamp is not None and stamp > self._last_stamp:
            dt = (stamp - self._last_stamp) * 1e-9
            noise = self._random.gauss(0.0, self._parameters.gyro_noise_density / math.sqrt(dt))
            # The mean over the interval: a momentary sample would miss most slips.
            self._gyro_rate = (turned - self._last_turned) / dt + self._bias + noise
            if self._parameters.imu_orientation:
                self._accelerometer.update(late_pose or self._body.pose, dt)
        if stamp != self._last_stamp:
            self._last_stamp, self._last_turned = stamp, turned
        left, right = self._whole_steps(left, right)
        left, right = left * self._step, right * self._step
        if modulus := self._parameters.encoder_modulus:
            left, right = left % modulus, right % modulus
        return Reading(stamp, left, right, self._gyro_rate)

    def _whole_steps(self, left: float, right: float) -> tuple[int, int]:
        bases, origins, per_metre = self._bases, self._origins, self._steps_per_metre
        return (
            bases[0] + math.floor((left - origins[0]) * per_metre + 0.5),
            bases[1] + math.floor((right - origins[1]) * per_metre + 0.5),
        )
