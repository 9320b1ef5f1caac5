"""An obstacle as it is described, before it stands in a world."""

from typing import NamedTuple

from robo_sim.core.geometry import Pose
from robo_sim.core.world.models.model import Model
from robo_sim.core.world.shapes import Shape


class Plan(NamedTuple):
    """One with a path starts at the path's first point. A model has none."""

    shape: Shape | Model
    pose: Pose
    path: tuple[complex, ...] = ()
    speed: float = 0.0
    repeat: str = ""  # once, loop, or empty for there and back
