"""A PID controller for a heading."""

import math

from robo_sim.core.planar import clamp, wrap_angle

DERIVATIVE_FILTER = 0.04  # s; smooths the steps that whole encoder ticks put in the heading


def heading_error(target: float, heading: float) -> float:
    """Return the shortest turn to `target`. Straight behind is always a left turn."""
    error = wrap_angle(target - heading)
    return error + math.tau if error < 1e-6 - math.pi else error


class HeadingPid:
    """Turns a heading error into a turn rate. With a dt of zero, nothing is integrated."""

    def __init__(self, kp: float, ki: float, kd: float) -> None:
        self.kp, self.ki, self.kd = kp, ki, kd
        self.reset()

    def reset(self) -> None:
        """Clear the integral and the derivative filter."""
        self.integral = 0.0  # stored after its gain, so that a new ki causes no bump
        self.heading_rate = 0.0
        self._last_heading: float | None = None

    def update(self, error: float, heading: float, dt: float, limit: float) -> float:
        """Advance the PID by `dt`, and return the turn rate, within plus or minus `limit`."""
        if dt > 0.0 and self._last_heading is not None:
            # D acts on the heading, not on the error, so a new target gives no kick.
            rate = wrap_angle(heading - self._last_heading) / dt
            self.heading_rate += (rate - self.heading_rate) * dt / (DERIVATIVE_FILTER + dt)
        self._last_heading = heading
        pd_term = self.kp * error - self.kd * self.heading_rate

        if dt > 0.0:
            # Anti-windup: the integral grows only into the headroom that the other terms leave.
            integral = clamp(self.integral, -limit, limit)
            highest = clamp(limit - pd_term, integral, limit)
            lowest = clamp(-limit - pd_term, -limit, integral)
            self.integral = clamp(self.integral + self.ki * error * dt, lowest, highest)
        return clamp(pd_term + self.integral, -limit, limit)
