"""When the robot is read and commanded, in physics steps."""

import itertools
import math
from collections.abc import Iterator

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import Parameters


def control_periods(parameters: Parameters, *, whole: bool = False) -> Iterator[int]:
    """The physics steps in each control period, without end. Headless and lock-step share it."""
    steps = steps_per_reading(parameters, "control_rate", whole=whole)
    ends = (int(period * steps + 1e-6) for period in itertools.count())
    return (end - start for start, end in itertools.pairwise(ends))


def steps_per_reading(parameters: Parameters, rate_name: str, *, whole: bool = False) -> float:
    """Physics steps in one period of the rate parameter `rate_name`."""
    rate: float = getattr(parameters, rate_name)
    steps = parameters.physics_rate / rate
    if steps < 1.0 or (whole and not math.isclose(steps, round(steps))):
        need = "in lock-step it must divide" if whole else "must be at most"
        raise InputError(
            f"{rate_name} is {rate:g}, but {need} physics_rate ({parameters.physics_rate:g})"
        )
    return steps
