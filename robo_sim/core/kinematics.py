"""Differential-drive kinematics, and the wheel encoders' geometry and resolution."""

import math
from typing import NamedTuple

from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters

NOMINAL_SIZES = ("wheel_radius", "wheel_separation")
MULTIPLIERS = (  # in WheelGeometry's order
    "left_wheel_radius_multiplier",
    "right_wheel_radius_multiplier",
    "wheel_separation_multiplier",
)
_ASSUMED_TICKS = 1440.0  # per revolution, for encoders that report radians


def forward_kinematics(left: Floats, right: Floats, track: float) -> tuple[Floats, Floats]:
    """Convert arrays of the wheels' distances or speeds to the body's, as `body_motion` does."""
    return 0.5 * (left + right), (right - left) / track


def inverse_kinematics(distance: Floats, turn: Floats, track: float) -> tuple[Floats, Floats]:
    """Convert arrays of the body's distances and turns to the wheels', as `wheel_motion` does."""
    offset = turn * 0.5 * track
    return distance - offset, distance + offset


def true_track(parameters: Parameters) -> float:
    """Return the simulated robot's wheel separation, which may differ from the odometry's."""
    return parameters.wheel_separation * parameters.separation_scale


class WheelGeometry(NamedTuple):
    """The wheel radii and separation that the odometry uses, in metres."""

    left_radius: float
    right_radius: float
    track: float

    @classmethod
    def from_parameters(cls, parameters: Parameters) -> "WheelGeometry":
        return cls(
            parameters.wheel_radius * parameters.left_wheel_radius_multiplier,
            parameters.wheel_radius * parameters.right_wheel_radius_multiplier,
            parameters.wheel_separation * parameters.wheel_separation_multiplier,
        )


class EncoderReading(NamedTuple):
    """Cumulative encoder counts, with the gyro's mean rate since the previous reading, if any."""

    stamp: int  # ns
    left: float
    right: float
    gyro_rate: float | None = None


def counts_are_radians(parameters: Parameters) -> bool:
    return math.isclose(parameters.ticks_per_revolution, math.tau, rel_tol=0.01)


def encoder_resolution(parameters: Parameters) -> float:
    """Return the encoder's physical steps per revolution; 1440 is assumed if it reports radians."""
    return _ASSUMED_TICKS if counts_are_radians(parameters) else parameters.ticks_per_revolution


def quantization_variance(parameters: Parameters) -> float:
    """Return the variance (m^2) of one wheel's distance that comes from counting whole ticks."""
    return (math.tau * parameters.wheel_radius / encoder_resolution(parameters)) ** 2 / 12.0
