"""Between the two wheels and the body, and what a robot's sensors say about them."""

import math
from typing import NamedTuple, TypeVar

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters

Amount = TypeVar("Amount", float, Floats)

MULTIPLIERS = (  # in WheelGeometry's order
    "left_wheel_radius_multiplier",
    "right_wheel_radius_multiplier",
    "wheel_separation_multiplier",
)
_ASSUMED_TICKS = 1440.0  # the resolution behind wheel angles that come as radians


def body_motion(left: Amount, right: Amount, track: float) -> tuple[Amount, Amount]:
    """The body's distance and turn from the wheels' distances; or its speeds from theirs."""
    return 0.5 * (left + right), (right - left) / track


def wheel_motion(distance: Amount, turn: Amount, track: float) -> tuple[Amount, Amount]:
    """The left and the right wheel's part in a motion of the body."""
    offset = turn * 0.5 * track
    return distance - offset, distance + offset


def true_track(parameters: Parameters) -> float:
    """The simulated robot's track, which the odometry may not know."""
    return parameters.wheel_separation * parameters.separation_scale


class WheelGeometry(NamedTuple):
    """The robot as the odometry believes it to be: nominal values times their multipliers."""

    left_radius: float
    right_radius: float
    track: float

    @classmethod
    def of(cls, parameters: Parameters) -> "WheelGeometry":
        """The effective geometry under these parameters."""
        return cls(
            parameters.wheel_radius * parameters.left_wheel_radius_multiplier,
            parameters.wheel_radius * parameters.right_wheel_radius_multiplier,
            parameters.wheel_separation * parameters.wheel_separation_multiplier,
        )


class Reading(NamedTuple):
    """Cumulative counts, and the mean turn rate since the reading before if there is a gyro."""

    stamp: int  # ns
    left: float
    right: float
    gyro_rate: float | None = None


def counts_radians(parameters: Parameters) -> bool:
    """Whether the "counts" are wheel angles."""
    return math.isclose(parameters.ticks_per_revolution, math.tau, rel_tol=0.01)


def resolution(parameters: Parameters) -> float:
    """The steps that the encoder really has in one turn."""
    return _ASSUMED_TICKS if counts_radians(parameters) else parameters.ticks_per_revolution


def rounding_variance(parameters: Parameters) -> float:
    """The variance (m^2) of one wheel's distance that comes from counting whole ticks."""
    return (math.tau * parameters.wheel_radius / resolution(parameters)) ** 2 / 12.0
