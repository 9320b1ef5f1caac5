"""A PID controller for a heading."""

import math

from robo_sim.core.geometry import clamp, wrap

DERIVATIVE_FILTER = 0.04  # s; smooths the steps that whole encoder ticks put in the heading


def heading_error(target: float, heading: float) -> float:
    """The shortest turn to `target`. Straight behind is always a left turn, not a coin toss."""
    error = wrap(target - heading)
    return error + math.tau if error < 1e-6 - math.pi else error


class HeadingPid:
    """The caller passes the measured dt. With no time passed, nothing is integrated."""

    def __init__(self, kp: float, ki: float, kd: float) -> None:
        self.kp, self.ki, self.kd = kp, ki, kd
        self.reset()

    def reset(self) -> None:
        """Forget the past."""
        self.integral = 0.0  # stored after its gain, so that a new ki causes no bump
        self.heading_rate = 0.0
        self._last_heading: float | None = None

    def update(self, error: float, heading: float, dt: float, limit: float) -> float:
        """The turn rate, at most `limit` either way, that works off this wrapped error."""
        if dt > 0.0 and self._last_heading is not None:
            # D acts on the heading, not on the error, so a new target gives no kick.
            rate = wrap(heading - self._last_heading) / dt
            self.heading_rate += (rate - self.heading_rate) * dt / (DERIVATIVE_FILTER + dt)
        self._last_heading = heading
        without_integral = self.kp * error - self.kd * self.heading_rate

        if dt > 0.0:
            # Anti-windup: the integral grows only into the room that the other terms leave.
            integral = clamp(self.integral, -limit, limit)
            highest = clamp(limit - without_integral, integral, limit)
            lowest = clamp(-limit - without_integral, -limit, integral)
            self.integral = clamp(self.integral + self.ki * error * dt, lowest, highest)
        return clamp(without_integral + self.integral, -limit, limit)
