"""What differs between a test and `robo_sim check`."""

from collections.abc import Collection
from dataclasses import dataclass, field

PATIENCE = 30.0


@dataclass
class Rules:
    """A test may change `patience` at any time."""

    patience: float = PATIENCE  # wall seconds for which a node may be busy with one message
    answer_timeout: float = 1.0  # wall seconds, where commands have to be counted
    is_real_time: bool = False
    lead_in: float = 0  # periods for which the world waits for a first command
    longest_nap: float = 0.25  # wall seconds of sleep after a command that are waited for
    clock_rate: float = 0.0  # Hz, if the clock is to tick between readings too
    asked: set[str] = field(default_factory=set)  # topics to listen to, even if they are ours
    is_sealed: bool = False  # others neither hear the truth nor change the world
    reserved: Collection[str] = ()  # the robots that obey our controller alone
    scored: Collection[str] = ()  # the topics beside cmd_vel that decide the result
