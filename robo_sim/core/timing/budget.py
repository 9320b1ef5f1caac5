"""What a loop can afford."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """What a loop can afford. The naive loop works, then sleeps a whole period."""

    utilization: float
    headroom: float
    max_rate: float
    rate_at_target: float
    naive_passes: int
    naive_time_lost: float
    latency: float
    reaction_distance: float


def loop_budget(
    rate: float, work: float, delays: float, speed: float, duration: float, target: float
) -> Budget:
    """The budget of a loop with `work` seconds a pass and `delays` in sensor and actuator."""
    period = 1.0 / rate
    naive_passes = math.floor(duration / (period + work) + 1e-9)
    # At worst, an event comes just after a reading and waits a whole period for the next.
    latency = delays + period + work
    return Budget(
        utilization=work * rate,
        headroom=period - work,
        max_rate=1.0 / work,
        rate_at_target=target / work,
        naive_passes=naive_passes,
        naive_time_lost=duration - naive_passes * period,
        latency=latency,
        reaction_distance=speed * latency,
    )
