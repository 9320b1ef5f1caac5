"""What an IMU gives beside the turn rate: the heading, and the accelerations that it feels."""

import cmath
from typing import NamedTuple

from robo_sim.core.geometry import Pose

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
