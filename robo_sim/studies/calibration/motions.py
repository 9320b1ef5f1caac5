"""What every reference comes down to: how the robot moved from one time to the next."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Flags, Floats
from robo_sim.studies.calibration.model import Drive

HOW_TO_DRIVE = "drive for a minute on open floor, with straights and with turns both ways"
UNUSUAL = 10.0  # times a usual step, longer or shorter
_FEWEST_TICKS = 5.0  # in a step; with fewer, their rounding would bias the fit


class UnreliableError(Exception):
    """The drive can't tell by this reference. The message says why, and what to do."""


class Motions(NamedTuple):
    """A chain of steps: rows of ahead, to the left and turn, in the frame at each one's start.

    What the reference didn't measure is NaN: a gyro's shifts, a tape's turns, all of a break.
    """

    stamps: Floats  # one more than the steps
    steps: Floats
    # The reference's own errors, each kind up to a common factor: a 3 by 3 matrix for each.
    step_covariances: Floats | float = 0.0
    sample_covariances: Floats | float = 0.0
    unmeasured: Floats | float = 0.0  # a huge covariance where a step is blind, as in a corridor
    has_headings: bool = True  # if not, the turns are only a first guess

    @property
    def is_known(self) -> Flags:
        """Which steps are no breaks."""
        return np.asarray(np.isfinite(self.steps).any(axis=1))

    def are_of_usual_length(self, drive: Drive) -> Flags:
        """A far longer step spans a gap or a leap of the counts, and would outweigh all others."""
        rolled = np.diff(drive.rolled_at(self.stamps)) * self.is_known
        usual = np.percentile(rolled[rolled > 0.0], 90) if rolled.any() else 0.0
        return np.asarray(self.is_known & (rolled <= UNUSUAL * usual))


def spaced_samples(drive: Drive, times: Floats, progress: Floats, step: float) -> NDArray[np.intp]:
    """The indices of samples that are a step of progress apart.

    Between their readings the wheels are only guessed, so it takes those nearest to a reading.
    """
    nearest = np.unique(np.searchsorted(0.5 * (times[1:] + times[:-1]), drive.readings))
    progress = progress + 2.0 * step * drive.run_at(times)  # so that each log's first sample counts
    chosen, last, last_rolled = [], -math.inf, -math.inf
    for index, reached, rolled in zip(
        nearest.tolist(), progress[nearest].tolist(), drive.rolled_at(times[nearest]), strict=True
    ):
        is_coarse = 0.0 < rolled - last_rolled < _FEWEST_TICKS * drive.tick
        if reached > last + step and not is_coarse:
            chosen.append(index)
            last, last_rolled = reached, rolled
    return np.array(chosen)
