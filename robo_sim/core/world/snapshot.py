"""One moment of a world. Recordings, figures, bags and RViz's markers are all made from these."""

from collections.abc import Mapping
from dataclasses import dataclass

from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.scenario.events import Happening
from robo_sim.core.sim.robot import Sensed
from robo_sim.core.world.shapes import Placed


@dataclass(slots=True)
class RobotState:
    """Yaws are not wrapped."""

    truth: Pose
    belief: Pose
    sensed: Sensed
    command: Twist  # its controller's answer


@dataclass(slots=True)
class Snapshot:
    """`standing` stays the same object until an obstacle comes, goes or jumps."""

    time: float  # since the start or the last reset
    robots: Mapping[str, RobotState]
    standing: Mapping[str, Placed]
    moving: Mapping[str, Placed]
    happenings: tuple[Happening, ...]  # all so far
