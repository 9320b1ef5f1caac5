"""What to tell the odometry and other programs, given a calibration."""

from dataclasses import replace

import numpy as np

from robo_sim.core.kinematics import MULTIPLIERS, WheelGeometry
from robo_sim.core.odometry.covariance import TwistEstimator
from robo_sim.core.parameters import Parameters, changed
from robo_sim.studies.calibration.model import Factors, is_far_off
from robo_sim.studies.calibration.result import Calibration

VALUES = ("left_wheel_radius", "right_wheel_radius", "wheel_separation")  # in Factors' order

_AMCL_DISTANCE, _AMCL_TURN = 0.25, 0.2  # m and rad after which it updates
_AMCL_MARGIN = 3.0  # deviations; a particle filter needs particles out in the tails
_AMCL_FLOOR = 0.01  # for bumps, a changing floor and the map's errors, which no short drive shows


def sizes_of(result: Calibration, given: Parameters) -> list[float]:
    """Both radii and the track, as found."""
    before = WheelGeometry.of(given)
    return [abs(size) * factor for size, factor in zip(before, result.factors, strict=True)]


def advised(result: Calibration, given: Parameters, *, has_sizes: bool) -> Parameters:
    """The parameters to drive with. Sizes that nothing told, and that are far off, are replaced.

    Slip that couldn't be seen is not absent, so wheel_variance is lowered only on evidence.
    """
    factors = result.factors if result.verdict == "use" else Factors()
    radius, track = given.wheel_radius, given.wheel_separation
    if any(map(is_far_off, factors)) and result.shows_sizes and not has_sizes:
        left, right, track = sizes_of(result, given)
        radius, track = float(f"{0.5 * (left + right):.3g}"), float(f"{track:.3g}")
    multipliers = np.multiply(WheelGeometry.of(given), factors) / (radius, radius, track)
    variance = max(result.wheel_variance, min(result.hidden_variance, given.wheel_variance))
    values = dict(zip(MULTIPLIERS, multipliers.round(8).tolist(), strict=True))
    values |= {"wheel_radius": radius, "wheel_separation": track}
    return changed(given, values | {"wheel_variance": min(float(f"{variance:.3g}"), 1.0)})


def amcl_alphas(result: Calibration, given: Parameters) -> dict[str, float]:
    """AMCL's motion noise for an odometry that has the new values.

    It takes a move as a turn r1, a distance t and a turn r2, with var(r) = a1 r^2 + a2 t^2 and
    var(t) = a3 t^2 + a4 (r1^2 + r2^2). Ours grows with the way rolled: they agree at one update.
    """
    variance, track = result.wheel_variance, sizes_of(result, given)[2]
    scale, _, turn = _deviations(result)
    rolled_in_turn = 0.5 * _AMCL_TURN * track
    alphas = (
        2.0 * variance * rolled_in_turn / (track * _AMCL_TURN) ** 2 + turn**2,
        variance / (track**2 * _AMCL_DISTANCE),  # half of the heading's, for each of the two turns
        0.5 * variance / _AMCL_DISTANCE + scale**2,
        0.5 * variance * rolled_in_turn / _AMCL_TURN**2,
    )
    return {
        f"alpha{number}": float(f"{_AMCL_MARGIN**2 * alpha + _AMCL_FLOOR:.2g}")
        for number, alpha in enumerate(alphas, 1)
    }


def twist_variances(result: Calibration, parameters: Parameters) -> list[float]:
    """The diagonal of the twist's covariance, as odometry_node would publish it for a filter."""
    scale = min(_deviations(result)[0] or parameters.wheel_scale_std, 1.0)
    estimator = TwistEstimator(
        replace(parameters, wheel_variance=min(result.wheel_variance, 1.0), wheel_scale_std=scale)
    )
    estimator.intervals.append((result.reading_interval, 0.0, 0.0, 0.0))
    forward, sideways, turning = (float(f"{value:.2g}") for value in estimator.variances())
    return [forward, sideways, 0.0, 0.0, 0.0, turning]


def _deviations(result: Calibration) -> list[float]:
    """Of the three sizes, relative to each; 0 for one that was left alone."""
    pairs = zip(result.margins, result.factors, strict=True)
    return [0.5 * (margin or 0.0) / factor for margin, factor in pairs]
