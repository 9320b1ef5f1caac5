"""The true robot: two motors, two wheels that may slip, and the ground they really cover."""

import math

from robo_sim.core.geometry import Pose, Twist, arc
from robo_sim.core.parameters import Parameters

# Friction holds an unpowered wheel below this speed (m/s), so a run has an exact end pose.
STALL_SPEED = 2e-4


def duty_for(speed: float, turn_rate: float, parameters: Parameters) -> tuple[float, float]:
    """Left and right duty for a twist. Both saturate together, so the curvature holds."""
    # Shrink first, so that an absurd but finite command can't overflow.
    size = max(abs(speed), abs(turn_rate), 1.0)
    speed, offset = speed / size, turn_rate / size * 0.5 * parameters.wheel_separation
    full = max(parameters.max_wheel_speed / size, abs(speed) + abs(offset))
    return (speed - offset) / full, (speed + offset) / full


class Drivetrain:
    """Steps the robot on by 1 / physics_rate. The caller says which wheels slip.

    Speeds and rolled distances are those of a wheel of nominal radius: what a motor does and an
    encoder sees. Only the ground knows about slip and about the wheels' true size.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.dt = 1.0 / parameters.physics_rate
        self.slip_loss = parameters.slip_loss
        self.left_duty = self.right_duty = 0.0
        self.left_speed = self.right_speed = 0.0
        self.left_rolled = self.right_rolled = 0.0
        self.x, self.y, self.yaw = parameters.initial_pose
        self.travelled = self.turned = 0.0
        self._distance = self._turn = 0.0

        lag = parameters.motor_time_constant
        self._response = 1.0 - math.exp(-self.dt / lag) if lag else 1.0
        self._full_speed = parameters.max_wheel_speed
        self._left_scale = parameters.left_wheel_scale
        self._right_scale = parameters.right_wheel_scale
        self._track = parameters.wheel_separation * parameters.separation_scale

    @property
    def pose(self) -> Pose:
        """The true pose. Its yaw is not wrapped."""
        return Pose(self.x, self.y, self.yaw)

    @property
    def twist(self) -> Twist:
        """The true motion during the last step."""
        return Twist(self._distance / self.dt, self._turn / self.dt)

    def step(self, left_slips: bool, right_slips: bool) -> None:
        """One physics step: motors, then wheels, then the body along an exact arc."""
        self.left_speed = self._motor(self.left_speed, self.left_duty)
        self.right_speed = self._motor(self.right_speed, self.right_duty)
        left, right = self.left_speed * self.dt, self.right_speed * self.dt
        self.left_rolled += left
        self.right_rolled += right

        left *= self._left_scale * (1.0 - self.slip_loss) if left_slips else self._left_scale
        right *= self._right_scale * (1.0 - self.slip_loss) if right_slips else self._right_scale
        self._distance = distance = 0.5 * (left + right)
        self._turn = turn = (right - left) / self._track

        dx, dy = arc(self.yaw, distance, turn)
        self.x += dx
        self.y += dy
        self.yaw += turn
        self.travelled += abs(distance)
        self.turned += turn

    def place(self, pose: Pose) -> None:
        """Pick the robot up and put it down, at rest, at `pose`."""
        self.x, self.y, self.yaw = pose
        self.left_duty = self.right_duty = self.left_speed = self.right_speed = 0.0
        self._distance = self._turn = 0.0

    def _motor(self, speed: float, duty: float) -> float:
        if duty == 0.0 and -STALL_SPEED < speed < STALL_SPEED:
            return 0.0
        return speed + (duty * self._full_speed - speed) * self._response
