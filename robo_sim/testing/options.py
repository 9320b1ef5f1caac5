"""The settings of the test bench."""

from collections.abc import Collection
from dataclasses import dataclass, field

from robo_sim.testing.processes import DEFAULT_PATIENCE


@dataclass
class BenchOptions:
    """What differs between a test and `robo_sim check`."""

    patience: float = DEFAULT_PATIENCE  # which a test may change at any time
    command_timeout: float = 1.0  # where commands are counted
    lockstep: bool | None = None  # as the user has set it: true vouches for compiled programs
    warmup_periods: float = 0  # for which the world waits for a first command
    max_sleep: float = 0.25  # after a command, before the run switches to real time
    clock_rate: float = 0.0  # Hz, if the clock is to tick between readings too
    requested_topics: set[str] = field(default_factory=set)  # buffered even if they are local
    is_restricted: bool = False  # nodes neither get the ground truth nor change the world
    builtin_robots: Collection[str] = ()  # which the simulation's own followers drive, or nobody
    sends_goals: bool = True
