"""One moment of a world. Recordings, figures, bags, RViz's markers and the page come from these."""

from collections.abc import Mapping
from dataclasses import dataclass

from robo_sim.core.control.progress import Course
from robo_sim.core.geometry import Pose, Twist
from robo_sim.core.odometry.odometry import Estimate
from robo_sim.physics.robot import Condition, Sensed
from robo_sim.physics.shapes import Placed
from robo_sim.simulation.events import Happening


@dataclass(slots=True)
class RobotState:
    """Yaws are not wrapped. The last three take time, and only bags and the page need them."""

    truth: Pose
    belief: Pose
    sensed: Sensed
    command: Twist  # its controller's answer
    condition: Condition | None = None
    estimate: Estimate | None = None
    course: Course | None = None


@dataclass(slots=True)
class Snapshot:
    """`standing` stays the same object until an obstacle comes, goes or jumps."""

    time: float  # since the start or the last reset
    robots: Mapping[str, RobotState]
    standing: Mapping[str, Placed]
    moving: Mapping[str, Placed]
    happenings: tuple[Happening, ...]  # all so far
