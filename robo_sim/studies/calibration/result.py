"""The result of a calibration, and the parameters for the odometry, AMCL and an EKF that follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import MULTIPLIERS, WheelGeometry
from robo_sim.core.odometry.covariance import TwistEstimator
from robo_sim.core.parameters import Parameters, changed
from robo_sim.files.encoder_log import RecordedScan
from robo_sim.studies.calibration.model import Factors, is_gross_error

_AMCL_DISTANCE, _AMCL_TURN = 0.25, 0.2  # m and rad after which it updates
_AMCL_STDS = 3.0  # a particle filter needs particles out in the tails
_AMCL_FLOOR = 0.01  # for bumps, a changing floor and the map's errors, which no short drive shows


class PathSegment(NamedTuple):
    """A few metres of the drive, as rows of x, y and yaw from one start. A gyro has no x or y."""

    travel: Floats
    reference: Floats
    before: Floats  # by the recorded odometry if the logs have one, else by the nominal geometry
    after: Floats  # each step is by a fit that left it out

    def end_errors(self) -> list[float]:
        """Return the end errors before and after calibration, in metres or a gyro's radians."""
        errors = (self.reference[-1] - path[-1] for path in (self.before, self.after))
        return [abs(yaw) if math.isnan(x) else math.hypot(x, y) for x, y, yaw in errors]


def mean_end_errors(segments: Sequence[PathSegment]) -> tuple[float, float]:
    """Return the segments' mean end error before and after calibration."""
    before, after = np.mean([segment.end_errors() for segment in segments], axis=0).tolist()
    return before, after


@dataclass(frozen=True)
class Calibration:
    """Corrections to the nominal geometry. A margin is half a 95% interval, or None if unknown."""

    verdict: str  # use, keep or unreliable
    reference: str
    reason: str = ""  # why it is unreliable, and how to drive
    warnings: list[str] = field(default_factory=list)
    is_miswired: bool = False  # the `reason` shows that the encoder readings are wrong
    factors: Factors = field(default_factory=Factors)
    margins: Sequence[float | None] = (None,) * 3
    scale_tolerance: float = 0.0  # what the margins allow for the reference's own scale
    wheel_variance: float = 0.0
    hidden_variance: float = 0.0  # how much more the reference's noise could hide
    mount: tuple[float, float, float | None] | None = None  # of the reference, in the base frame
    mount_margins: Sequence[float | None] | None = None
    lag: float | None = None
    beam_order: int = (
        0  # the order of a lidar's beams in time: 1 as listed, -1 backwards, 0 at once
    )
    segments: Sequence[PathSegment] = ()
    is_cross_validated: bool = False  # one or two runs are too few for that
    # If `before` is a recorded odometry: the error of the wheels alone, with the old values.
    wheels_only_error: float | None = None
    scan_calibration: "Calibration | None" = None  # beside a true pose, for the lidar's mount
    overlays: Sequence[Floats] = ()  # scans' points, placed before and after
    first_scan: RecordedScan | None = None  # if scans were the reference
    from_odometry: bool = False
    reading_interval: float = 0.02

    @property
    def lidar(self) -> "Calibration | None":
        """The calibration against scans, which has the lidar's mount, beam order and overlays."""
        return self if self.first_scan else self.scan_calibration

    @property
    def has_absolute_sizes(self) -> bool:
        """Whether it gives sizes in metres. Readings from odom, or a gyro, give only ratios."""
        return not self.from_odometry and self.reference != "gyro"

    def sizes(self, nominal: Parameters) -> list[float]:
        """Return the calibrated left radius, right radius and track, in metres."""
        pairs = zip(WheelGeometry.from_parameters(nominal), self.factors, strict=True)
        return [abs(size) * factor for size, factor in pairs]

    def relative_stds(self) -> list[float]:
        """Return the three sizes' relative standard deviations; 0 for one that wasn't fitted."""
        pairs = zip(self.margins, self.factors, strict=True)
        return [0.5 * (margin or 0.0) / factor for margin, factor in pairs]

    def recommended_parameters(self, nominal: Parameters, *, has_sizes: bool) -> Parameters:
        """Return the parameters to drive with. Default sizes that are far off are replaced.

        Slip that couldn't be seen is not absent, so wheel_variance is lowered only on evidence.
        """
        factors = self.factors if self.verdict == "use" else Factors()
        radius, track = nominal.wheel_radius, nominal.wheel_separation
        if any(map(is_gross_error, factors)) and self.has_absolute_sizes and not has_sizes:
            left, right, track = self.sizes(nominal)
            radius, track = float(f"{0.5 * (left + right):.3g}"), float(f"{track:.3g}")
        multipliers = np.multiply(WheelGeometry.from_parameters(nominal), factors) / (
            radius,
            radius,
            track,
        )
        variance = max(self.wheel_variance, min(self.hidden_variance, nominal.wheel_variance))
        values = dict(zip(MULTIPLIERS, multipliers.round(8).tolist(), strict=True))
        values |= {"wheel_radius": radius, "wheel_separation": track}
        return changed(nominal, values | {"wheel_variance": min(float(f"{variance:.3g}"), 1.0)})

    def amcl_alphas(self, nominal: Parameters) -> dict[str, float]:
        """Return AMCL's motion noise parameters for the calibrated odometry.

        AMCL takes a move as a turn r1, a distance t and a turn r2, with var(r) = a1 r^2 + a2 t^2
        and var(t) = a3 t^2 + a4 (r1^2 + r2^2). Our variance is linear in the wheels' travel, so the
        two are matched at one update.
        """
        variance, track = self.wheel_variance, self.sizes(nominal)[2]
        scale_std, _, track_std = self.relative_stds()
        turn_travel = 0.5 * _AMCL_TURN * track
        alphas = (
            2.0 * variance * turn_travel / (track * _AMCL_TURN) ** 2 + track_std**2,
            variance / (track**2 * _AMCL_DISTANCE),  # half of the heading's, for each of two turns
            0.5 * variance / _AMCL_DISTANCE + scale_std**2,
            0.5 * variance * turn_travel / _AMCL_TURN**2,
        )
        return {
            f"alpha{number}": float(f"{_AMCL_STDS**2 * alpha + _AMCL_FLOOR:.2g}")
            for number, alpha in enumerate(alphas, 1)
        }

    def twist_covariance_diagonal(self, parameters: Parameters) -> list[float]:
        """Return the twist's six variances, as odometry_node would publish them for a filter."""
        std = min(self.relative_stds()[0] or parameters.wheel_scale_std, 1.0)
        estimator = TwistEstimator(
            replace(parameters, wheel_variance=min(self.wheel_variance, 1.0), wheel_scale_std=std)
        )
        estimator.intervals.append((self.reading_interval, 0.0, 0.0, 0.0))
        forward, sideways, turning = (float(f"{value:.2g}") for value in estimator.variances())
        return [forward, sideways, 0.0, 0.0, 0.0, turning]
