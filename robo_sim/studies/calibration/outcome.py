"""What a calibration finds, by whichever method, and what to tell other programs of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from robo_sim.core.geometry import Floats
from robo_sim.core.odometry.twist import TwistEstimator
from robo_sim.core.parameters import Parameters

AMCL_DISTANCE, AMCL_TURN = 0.25, 0.2  # m and rad after which it updates
_AMCL_MARGIN = 3.0  # deviations; a particle filter needs particles out in the tails
_AMCL_FLOOR = (
    0.01  # for bumps, a changing floor and the map's own errors, which no short drive shows
)


class Factors(NamedTuple):
    """Corrections to the geometry that the parameters describe."""

    left: float = 1.0
    right: float = 1.0
    track: float = 1.0


class Tracks(NamedTuple):
    """For the figure, as rows of x and y. A gyro gives time and heading instead."""

    reference: Floats
    before: Floats
    after: Floats


@dataclass(frozen=True)
class Calibration:
    """Corrections to the geometry in the parameters, with what is known about them."""

    verdict: str  # use, keep or unreliable
    reference: str
    factors: Factors = field(default_factory=Factors)
    margins: Sequence[float | None] = (None,) * 3  # half-widths of the factors' 95% intervals
    wheel_variance: float = 0.0
    hidden_variance: float = 0.0  # a wheel_variance that the reference's noise would drown
    held_out: Sequence[
        tuple[float, float]
    ] = ()  # each piece's error before, and after a fit without it
    pieces: str = "parts"
    mount: tuple[float, float, float | None] | None = None  # of the reference, in the base frame
    lag: float | None = None
    reason: str = ""  # why it is unreliable, and how to drive
    warnings: list[str] = field(default_factory=list)
    tracks: Sequence[Tracks] = ()
    overlays: tuple[Floats, Floats] | None = None  # scans' points, placed before and after
    reading_interval: float = 0.02


def amcl_alphas(calibration: Calibration, track: float) -> dict[str, float]:
    """AMCL's motion noise for an odometry that has the new values.

    It takes a move as a turn r1, a distance t and a turn r2, with var(r) = a1 r^2 + a2 t^2 and
    var(t) = a3 t^2 + a4 (r1^2 + r2^2). Ours grows with the way rolled: they agree at one update.
    """
    variance = calibration.wheel_variance
    scale, _, turn = ((margin or 0.0) / 2.0 for margin in calibration.margins)
    rolled_in_turn = 0.5 * AMCL_TURN * track
    alphas = (
        2.0 * variance * rolled_in_turn / (track * AMCL_TURN) ** 2 + turn**2,
        variance / (track**2 * AMCL_DISTANCE),  # half of the heading's, for each of the two turns
        0.5 * variance / AMCL_DISTANCE + scale**2,
        0.5 * variance * rolled_in_turn / AMCL_TURN**2,
    )
    return {
        f"alpha{number}": float(f"{_AMCL_MARGIN**2 * alpha + _AMCL_FLOOR:.2g}")
        for number, alpha in enumerate(alphas, 1)
    }


def twist_variances(calibration: Calibration, parameters: Parameters) -> list[float]:
    """The diagonal of the twist's covariance, as odometry_node would publish it for a filter."""
    doubt = min((calibration.margins[0] or 2.0 * parameters.wheel_scale_std) / 2.0, 1.0)
    estimator = TwistEstimator(
        replace(
            parameters, wheel_variance=min(calibration.wheel_variance, 1.0), wheel_scale_std=doubt
        )
    )
    estimator.intervals.append((calibration.reading_interval, 0.0, 0.0, 0.0))
    forward, sideways, turning = (float(f"{value:.2g}") for value in estimator.variances())
    return [forward, sideways, 0.0, 0.0, 0.0, turning]
