"""What a calibration finds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.files.logs.encoder_log import Scan
from robo_sim.studies.calibration.model import Factors

TAPE_ERROR = 0.01  # m


class Stretch(NamedTuple):
    """Some metres of the drive, as rows of x, y and yaw from one start. A gyro has no x or y."""

    rolled: Floats
    reference: Floats
    before: Floats  # by the recorded odometry, if the logs have one
    after: Floats  # each step is by a fit that left it out

    def end_errors(self) -> list[float]:
        """Before and after: in metres, or a gyro's radians."""
        misses = (self.reference[-1] - path[-1] for path in (self.before, self.after))
        return [abs(yaw) if math.isnan(x) else math.hypot(x, y) for x, y, yaw in misses]


def mean_errors(stretches: Sequence[Stretch]) -> tuple[float, float]:
    """At their ends, before and after."""
    before, after = np.mean([stretch.end_errors() for stretch in stretches], axis=0).tolist()
    return before, after


@dataclass(frozen=True)
class Calibration:
    """Corrections to the geometry in the parameters. A margin is half a 95% interval, or None."""

    verdict: str  # use, keep or unreliable
    reference: str
    reason: str = ""  # why it is unreliable, and how to drive
    warnings: list[str] = field(default_factory=list)
    is_miswired: bool = False  # the wheels' readings are known to be wrong, by the `reason`
    factors: Factors = field(default_factory=Factors)
    margins: Sequence[float | None] = (None,) * 3
    scale_tolerance: float = 0.0  # what the margins allow for the reference's own scale
    wheel_variance: float = 0.0
    hidden_variance: float = 0.0  # how much more the reference's noise could hide
    mount: tuple[float, float, float | None] | None = None  # of the reference, in the base frame
    mount_margins: Sequence[float | None] | None = None
    lag: float | None = None
    sweep: int = 0  # the order of a lidar's beams in time: 1 as listed, -1 backwards, 0 at once
    stretches: Sequence[Stretch] = ()
    is_tested: bool = False  # on data that was left out; one or two runs are too few for that
    # If `before` is a recorded odometry: the error of the wheels alone, with the old values.
    wheels_only_error: float | None = None
    by_scans: "Calibration | None" = None  # beside a true pose, for the lidar's mount
    overlays: Sequence[Floats] = ()  # scans' points, placed before and after
    scan: Scan | None = None  # one, if scans were the reference
    from_odometry: bool = False
    reading_interval: float = 0.02

    @property
    def lidar(self) -> "Calibration | None":
        """The calibration whose `mount`, `sweep` and `overlays` are the lidar's."""
        return self if self.scan else self.by_scans

    @property
    def shows_sizes(self) -> bool:
        """An odometry's wheels and a gyro give only ratios."""
        return not self.from_odometry and self.reference != "gyro"
