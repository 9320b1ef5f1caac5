"""The first part of a physics step: two motors turn their wheels."""

import math

from robo_sim.core.geometry import clamp
from robo_sim.core.kinematics import forward_kinematics, inverse_kinematics
from robo_sim.core.parameters import Parameters

# Friction holds an unpowered wheel below this speed (m/s), so a run has an exact end pose.
STALL_SPEED = 2e-4


def twist_to_duty(speed: float, turn_rate: float, parameters: Parameters) -> tuple[float, float]:
    """Convert a twist to left and right duty. Both saturate together, so the curvature holds."""
    max_speed, max_turn_rate = parameters.cmd_vel_max_velocity
    if max_speed or max_turn_rate:
        speed, turn_rate = _limit(speed, max_speed), _limit(turn_rate, max_turn_rate)
    # Scale down first, so that an absurd but finite command can't overflow.
    scale = 1.0
    if not (-1.0 <= speed <= 1.0 and -1.0 <= turn_rate <= 1.0):
        scale = max(abs(speed), abs(turn_rate))
    track = parameters.wheel_separation * parameters.motor_turn_gain
    left, right = inverse_kinematics(speed / scale, turn_rate / scale, track)
    full = parameters.max_wheel_speed / scale
    if not (-full <= left <= full and -full <= right <= full):
        full = max(abs(left), abs(right))
    return left / full, right / full


def _limit(value: float, limit: float) -> float:
    """Clamp a value to plus or minus `limit`. A limit of 0 means none."""
    return clamp(value, -limit, limit) if limit else value


def top_speed(parameters: Parameters) -> float:
    """Return the rim speed that the faster wheel, if of nominal radius, reaches at duty 1."""
    gain = parameters.motor_gain * max(parameters.left_motor_gain, parameters.right_motor_gain)
    return gain * parameters.max_wheel_speed


class Motors:
    """Two motors with a first-order lag. Speeds and distances are as the encoders see them."""

    def __init__(self, parameters: Parameters) -> None:
        self.left_duty = self.right_duty = self.left_speed = self.right_speed = 0.0
        self.left_rolled = self.right_rolled = 0.0
        self._stalled: tuple[bool, bool] | None = None
        self.reconfigure(parameters)

    def set_duty(self, left: float, right: float) -> None:
        """Set the duties, from -1 to 1. A duty inside the dead band counts as 0."""
        self.left_duty = left if abs(left) >= self._deadband else 0.0
        self.right_duty = right if abs(right) >= self._deadband else 0.0

    def step(self) -> tuple[float, float]:
        """Advance one physics step, and return the distance that each wheel rolled."""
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
            left, right = self._limit_acceleration(left, right)
        if max_change := self._max_change:
            left = clamp(left, self.left_speed - max_change, self.left_speed + max_change)
            right = clamp(right, self.right_speed - max_change, self.right_speed + max_change)
        if stalled := self._stalled:
            left, right = 0.0 if stalled[0] else left, 0.0 if stalled[1] else right
        self.left_speed, self.right_speed = left, right
        left, right = left * self._dt, right * self._dt
        self.left_rolled += left
        self.right_rolled += right
        return left, right

    def _limit_acceleration(self, left: float, right: float) -> tuple[float, float]:
        """Return these new wheel speeds, limited by cmd_vel_max_acceleration."""
        params, dt = self._parameters, self._dt
        gains = params.left_motor_gain, params.right_motor_gain
        track = params.wheel_separation * params.motor_turn_gain
        changes = (left - self.left_speed) / gains[0], (right - self.right_speed) / gains[1]
        limits = (limit * params.motor_gain * dt for limit in params.cmd_vel_max_acceleration)
        speed, turn_rate = map(_limit, forward_kinematics(*changes, track), limits)
        left, right = inverse_kinematics(speed, turn_rate, track)
        return self.left_speed + gains[0] * left, self.right_speed + gains[1] * right

    def stall(self, left: bool, right: bool) -> None:
        """Set which wheels are blocked, whatever their duty."""
        self._stalled = (left, right) if left or right else None

    def stop(self) -> None:
        """Zero the duties and the speeds at once."""
        self.left_duty = self.right_duty = self.left_speed = self.right_speed = 0.0

    def reconfigure(self, parameters: Parameters) -> None:
        """Apply new parameters while running."""
        self._dt = 1.0 / parameters.physics_rate
        time_constant = parameters.motor_time_constant
        self._response = 1.0 - math.exp(-self._dt / time_constant) if time_constant else 1.0
        full_speed = parameters.motor_gain * parameters.max_wheel_speed
        self._left_full = full_speed * parameters.left_motor_gain
        self._right_full = full_speed * parameters.right_motor_gain
        self._parameters, self._is_ramped = parameters, any(parameters.cmd_vel_max_acceleration)
        self._max_change = parameters.max_wheel_acceleration * self._dt
        self._deadband = parameters.motor_deadband
