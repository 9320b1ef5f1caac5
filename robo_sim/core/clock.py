"""Simulated time, and the control periods into which it is cut."""

import math
import random

from robo_sim.core.parameters import Parameters

NEVER = 2**62  # a physics step that no run reaches


class SimClock:
    """Counts physics steps. A reset restarts `time`, in seconds, but not `stamp`, in ns."""

    def __init__(self, rate: float) -> None:
        self.rate, self.first_step = rate, 0
        self.next_event_step = NEVER  # no event can fire before this
        self.set_steps(0)

    def set_steps(self, steps: int) -> None:
        self.steps = steps
        self.time = (steps - self.first_step) / self.rate
        self.stamp = round(steps * 1e9 / self.rate)

    def restart(self) -> None:
        """Count `time` from now on."""
        self.first_step, self.time = self.steps, 0.0

    def steps_in(self, seconds: float) -> int:
        """Return the fewest physics steps that last at least this long."""
        return math.ceil(seconds * self.rate - 1e-6)


class ControlPeriods:
    """Generates successive control periods. control_jitter has a random stream of its own."""

    def __init__(self, parameters: Parameters) -> None:
        self._period, self._jitter = 1.0 / parameters.control_rate, parameters.control_jitter
        self._random = random.Random(f"jitter {parameters.seed}") if self._jitter else None
        self._rate = parameters.physics_rate
        self._steps = parameters.physics_rate / parameters.control_rate
        self._count, self._time, self._end = 0, 0.0, 0

    def next_seconds(self) -> float:
        """Draw the next period in seconds, with jitter; at least a tenth of the nominal one."""
        if not self._random:
            return self._period
        return max(self._random.gauss(self._period, self._jitter), 0.1 * self._period)

    def next_steps(self) -> int:
        """Advance by one period, and return its physics steps, for headless runs and lock-step."""
        start = self._end
        if self._jitter:
            self._time += self.next_seconds()
            self._end = round(self._time * self._rate)
            return max(self._end - start, 1)
        self._count += 1
        self._end = int(self._count * self._steps + 1e-6)
        return self._end - start
