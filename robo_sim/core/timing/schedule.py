"""When the robot is read and commanded, in physics steps."""

import itertools
import math
import random
from collections.abc import Iterator

from robo_sim.core.errors import InputError
from robo_sim.core.parameters import Parameters


def control_periods(parameters: Parameters, *, whole: bool = False) -> Iterator[int]:
    """The physics steps in each control period, without end. Headless and lock-step share it."""
    steps = steps_per_reading(parameters, "control_rate", whole=whole)
    if parameters.control_jitter:
        times = itertools.accumulate(control_intervals(parameters), initial=0.0)
        ends = (round(time * parameters.physics_rate) for time in times)
        return (max(end - start, 1) for start, end in itertools.pairwise(ends))
    ends = (int(period * steps + 1e-6) for period in itertools.count())
    return (end - start for start, end in itertools.pairwise(ends))


def control_intervals(parameters: Parameters) -> Iterator[float]:
    """The seconds in each control period, with control_jitter from a random stream of its own."""
    gauss, period = random.Random(f"jitter {parameters.seed}").gauss, 1.0 / parameters.control_rate
    while True:
        yield max(gauss(period, parameters.control_jitter), 0.1 * period)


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


def rounded_to_steps(parameters: Parameters) -> Iterator[str]:
    """A warning for each delay that the physics can't keep to."""
    for name in ("command_latency", "encoder_latency"):
        steps = getattr(parameters, name) * parameters.physics_rate
        if abs(steps - round(steps)) > 1e-6:
            yield (
                f"{name} {getattr(parameters, name):g} is rounded to whole physics steps, "
                f"{round(steps) / parameters.physics_rate:g} s; raise physics_rate for finer ones"
            )
