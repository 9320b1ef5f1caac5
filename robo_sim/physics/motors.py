"""The first part of a physics step: two motors turn their wheels."""

import math

from robo_sim.core.parameters import Parameters
from robo_sim.core.planar import body_motion, clamp, wheel_motion

# Friction holds an unpowered wheel below this speed (m/s), so a run has an exact end pose.
STALL_SPEED = 2e-4


def top_speed(parameters: Parameters) -> float:
    """Return the rim speed that the faster wheel, if of nominal radius, reaches at duty 1."""
    gain = parameters.motor_gain * max(parameters.left_motor_gain, parameters.right_motor_gain)
    return gain * parameters.max_wheel_speed


class Motors:
    """Two motors with a first-order lag. Speeds and distances are as the encoders see them."""

    def __init__(self, parameters: Parameters) -> None:
        self.left_rolled = self.right_rolled = 0.0
        self.left_stalled = self.right_stalled = False  # blocked, whatever the duty
        self.stop()
        self.reconfigure(parameters)

    def reconfigure(self, parameters: Parameters) -> None:
        """Apply new parameters while running. A limit of 0 means none."""
        self._dt = dt = 1.0 / parameters.physics_rate
        lag, gain = parameters.motor_time_constant, parameters.motor_gain
        self._response = 1.0 - math.exp(-dt / lag) if lag else 1.0
        self._left_gain, self._right_gain = parameters.left_motor_gain, parameters.right_motor_gain
        self._max_wheel_speed = parameters.max_wheel_speed
        self._full_speed = gain * parameters.max_wheel_speed
        self._track = parameters.wheel_separation * parameters.motor_turn_gain
        self._deadband, self._stall_speed = parameters.motor_deadband, STALL_SPEED
        self._max_speed, self._max_turn_rate = parameters.cmd_vel_max_velocity
        linear, angular = parameters.cmd_vel_max_acceleration
        self._max_speed_change, self._max_turn_change = linear * gain * dt, angular * gain * dt
        self._max_wheel_change = parameters.max_wheel_acceleration * dt

    def twist_to_duty(self, speed: float, turn_rate: float) -> tuple[float, float]:
        """Convert a twist to left and right duty. They saturate together, so the curve holds."""
        speed, turn_rate = _limit(speed, self._max_speed), _limit(turn_rate, self._max_turn_rate)
        scale = max(abs(speed), abs(turn_rate), 1.0)  # so that an absurd command can't overflow
        left, right = wheel_motion(speed / scale, turn_rate / scale, self._track)
        full = max(self._max_wheel_speed / scale, abs(left), abs(right))
        return left / full, right / full

    def set_duty(self, left: float, right: float) -> None:
        """Set the duties, from -1 to 1. A duty inside the dead band counts as 0."""
        self.left_duty = left if abs(left) >= self._deadband else 0.0
        self.right_duty = right if abs(right) >= self._deadband else 0.0

    def stop(self) -> None:
        """Zero the duties and the speeds at once."""
        self.left_duty = self.right_duty = self.left_speed = self.right_speed = 0.0

    def step(self) -> tuple[float, float]:
        """Advance one physics step, and return the distance that each wheel rolled."""
        left = self._lagged_speed(self.left_speed, self.left_duty, self._left_gain)
        right = self._lagged_speed(self.right_speed, self.right_duty, self._right_gain)
        if self._max_speed_change or self._max_turn_change:
            left, right = self._limit_body_acceleration(left, right)
        if self._max_wheel_change:
            most = self._max_wheel_change
            left = clamp(left, self.left_speed - most, self.left_speed + most)
            right = clamp(right, self.right_speed - most, self.right_speed + most)
        self.left_speed = 0.0 if self.left_stalled else left
        self.right_speed = 0.0 if self.right_stalled else right
        left, right = self.left_speed * self._dt, self.right_speed * self._dt
        self.left_rolled += left
        self.right_rolled += right
        return left, right

    def _lagged_speed(self, speed: float, duty: float, gain: float) -> float:
        """Return a wheel's speed after one more step towards the speed that its duty asks for."""
        if not duty and abs(speed) < self._stall_speed:
            return 0.0
        return speed + (duty * (self._full_speed * gain) - speed) * self._response

    def _limit_body_acceleration(self, left: float, right: float) -> tuple[float, float]:
        """Return these new wheel speeds, limited by cmd_vel_max_acceleration."""
        left = (left - self.left_speed) / self._left_gain
        right = (right - self.right_speed) / self._right_gain
        speed, turn_rate = body_motion(left, right, self._track)
        speed = _limit(speed, self._max_speed_change)
        left, right = wheel_motion(speed, _limit(turn_rate, self._max_turn_change), self._track)
        return self.left_speed + self._left_gain * left, self.right_speed + self._right_gain * right


def _limit(value: float, limit: float) -> float:
    """Clamp a value to plus or minus `limit`. A limit of 0 means none."""
    return clamp(value, -limit, limit) if limit else value
