"""The first part of a physics step: two motors turn their wheels."""

import math

from robo_sim.core.geometry import clamp
from robo_sim.core.kinematics import body_motion, wheel_motion
from robo_sim.core.parameters import Parameters

# Friction holds an unpowered wheel below this speed (m/s), so a run has an exact end pose.
STALL_SPEED = 2e-4


def duty_for(speed: float, turn_rate: float, parameters: Parameters) -> tuple[float, float]:
    """Left and right duty for a twist. Both saturate together, so the curvature holds."""
    most_speed, most_turn_rate = parameters.cmd_vel_max_velocity
    if most_speed or most_turn_rate:
        speed, turn_rate = _limited(speed, most_speed), _limited(turn_rate, most_turn_rate)
    # Shrink first, so that an absurd but finite command can't overflow.
    size = 1.0
    if not (-1.0 <= speed <= 1.0 and -1.0 <= turn_rate <= 1.0):
        size = max(abs(speed), abs(turn_rate))
    track = parameters.wheel_separation * parameters.motor_turn_gain
    left, right = wheel_motion(speed / size, turn_rate / size, track)
    full = parameters.max_wheel_speed / size
    if not (-full <= left <= full and -full <= right <= full):
        full = max(abs(left), abs(right))
    return left / full, right / full


def _limited(value: float, limit: float) -> float:
    return clamp(value, -limit, limit) if limit else value


def top_speed(parameters: Parameters) -> float:
    """The rim speed that the faster wheel, if of nominal radius, reaches at duty 1."""
    gain = parameters.motor_gain * max(parameters.left_motor_gain, parameters.right_motor_gain)
    return gain * parameters.max_wheel_speed


class Motors:
    """Speeds and distances are those of a wheel of nominal radius: what an encoder sees."""

    def __init__(self, parameters: Parameters) -> None:
        self.left_rolled = self.right_rolled = 0.0
        self._stalled: tuple[bool, bool] | None = None
        self.retune(parameters)
        self.stop()

    def retune(self, parameters: Parameters) -> None:
        """Take new values while running."""
        self._dt = 1.0 / parameters.physics_rate
        lag = parameters.motor_time_constant
        self._response = 1.0 - math.exp(-self._dt / lag) if lag else 1.0
        full_speed = parameters.motor_gain * parameters.max_wheel_speed
        self._left_full = full_speed * parameters.left_motor_gain
        self._right_full = full_speed * parameters.right_motor_gain
        self._parameters, self._is_ramped = parameters, any(parameters.cmd_vel_max_acceleration)
        self._most_change = parameters.max_wheel_acceleration * self._dt
        self._deadband = parameters.motor_deadband

    def stall(self, left: bool, right: bool) -> None:
        """Say which wheels stand whatever their duty."""
        self._stalled = (left, right) if left or right else None

    def stop(self) -> None:
        """Stand still at once."""
        self.left_duty = self.right_duty = self.left_speed = self.right_speed = 0.0

    def power(self, left: float, right: float) -> None:
        """Set the duties. One inside the dead band is as good as none."""
        self.left_duty = left if abs(left) >= self._deadband else 0.0
        self.right_duty = right if abs(right) >= self._deadband else 0.0

    def roll(self) -> tuple[float, float]:
        """Run for one step. Returns the distance that each wheel rolled."""
        left, right = self.left_speed, self.right_speed
        if self.left_duty or abs(left) >= STALL_SPEED:
            left += (self.left_duty * self._left_full - left) * self._response
        else:
            left = 0.0
        if self.right_duty or abs(right) >= STALL_SPEED:
            right += (self.right_duty * self._right_full - right) * self._response
        else:
            right = 0.0
        if self._is_ramped:
            left, right = self._ramped(left, right)
        if most := self._most_change:
            left = clamp(left, self.left_speed - most, self.left_speed + most)
            right = clamp(right, self.right_speed - most, self.right_speed + most)
        if stalled := self._stalled:
            left, right = 0.0 if stalled[0] else left, 0.0 if stalled[1] else right
        self.left_speed, self.right_speed = left, right
        left, right = left * self._dt, right * self._dt
        self.left_rolled += left
        self.right_rolled += right
        return left, right

    def _ramped(self, left: float, right: float) -> tuple[float, float]:
        """These new speeds, within cmd_vel_max_acceleration of the last step's."""
        own = self._parameters
        gains, track = (own.left_motor_gain, own.right_motor_gain), own.wheel_separation
        track *= own.motor_turn_gain
        changes = (left - self.left_speed) / gains[0], (right - self.right_speed) / gains[1]
        limits = (limit * own.motor_gain * self._dt for limit in own.cmd_vel_max_acceleration)
        speed, turn_rate = map(_limited, body_motion(*changes, track), limits)
        left, right = wheel_motion(speed, turn_rate, track)
        return self.left_speed + gains[0] * left, self.right_speed + gains[1] * right
