"""Simulated time in physics steps, and the periods of control and sensing."""

import math
import random
from collections.abc import Iterator

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import Parameters


class Clock:
    """Simulated time. `steps` never decreases; a reset moves `first_step` up to it."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.steps = self.first_step = 0

    @property
    def time(self) -> float:
        """Seconds since the start or the last reset."""
        return (self.steps - self.first_step) / self.rate

    @property
    def stamp(self) -> int:
        """Nanoseconds since the start."""
        return round(self.steps * 1e9 / self.rate)

    def steps_in(self, seconds: float) -> int:
        """Return the fewest physics steps that last at least this long."""
        return math.ceil(seconds * self.rate - 1e-6)


class ControlPeriods:
    """Generates successive control periods. control_jitter has a random stream of its own."""

    def __init__(self, parameters: Parameters) -> None:
        self._random = random.Random(f"jitter {parameters.seed}")
        self._period, self._jitter = 1.0 / parameters.control_rate, parameters.control_jitter
        self._rate = parameters.physics_rate
        self._steps = parameters.physics_rate / parameters.control_rate
        self._count, self._time, self._end = 0, 0.0, 0

    def next_seconds(self) -> float:
        """Return the next period in seconds, for a timer."""
        return max(self._random.gauss(self._period, self._jitter), 0.1 * self._period)

    def next_steps(self) -> int:
        """Return the next period in physics steps, for headless runs and lock-step."""
        start = self._end
        if self._jitter:
            self._time += self.next_seconds()
            self._end = round(self._time * self._rate)
            return max(self._end - start, 1)
        self._count += 1
        self._end = int(self._count * self._steps + 1e-6)
        return self._end - start


def steps_per_reading(parameters: Parameters, rate_name: str, *, whole: bool = False) -> float:
    """Return the physics steps in one period of the rate parameter `rate_name`.

    Raises InputError if they are fewer than one or, with `whole`, not an integer.
    """
    rate: float = getattr(parameters, rate_name)
    steps = parameters.physics_rate / rate
    if steps < 1.0 or (whole and not math.isclose(steps, round(steps))):
        requirement = "in lock-step it must divide" if whole else "must be at most"
        raise InputError(
            f"{rate_name} is {rate:g}, but {requirement} physics_rate ({parameters.physics_rate:g})"
        )
    return steps


def rounded_to_steps(parameters: Parameters) -> Iterator[str]:
    """Yield a warning for each latency that is not a whole number of physics steps."""
    for name in ("command_latency", "encoder_latency"):
        steps = getattr(parameters, name) * parameters.physics_rate
        if abs(steps - round(steps)) > 1e-6:
            yield (
                f"{name} {getattr(parameters, name):g} is rounded to whole physics steps, "
                f"{round(steps) / parameters.physics_rate:g} s; raise physics_rate for finer ones"
            )
