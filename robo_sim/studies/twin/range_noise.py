"""A lidar's range noise, told apart from the shape of what it sees.

A range can be predicted from its two neighbours in the scan, if the wall is straight, or from the
same beam in the scans before and after, if the robot moves evenly. Corners, a map's pixel steps and
jerks only ever add to the residual, so the smoothest places count, and the lower of both answers.
Where the noise grows with the range, that is the noise of the nearer walls.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Floats

_WIDEST_STRETCH = 0.5  # rad; three beams further apart than this are seldom on one wall
_NEIGHBOURS = 4  # residuals on each side that say whether a beam is in a smooth place
# The shares of the beams that are taken as smooth. Straight walls are commoner than even motion.
_ALONG_WALLS, _OVER_TIME = 0.1, 0.03
_FEWEST_RESIDUALS = 400  # they give a deviation to about 5%
_CLIP = 2.5  # deviations, beyond which a residual is taken for a corner
_CLIPPED_RMS = 0.9546  # of a unit normal distribution, within _CLIP


class Returns(NamedTuple):
    """One scan, with NaN for every beam that has no return."""

    number: int  # its place in the recording
    ranges: Floats
    spacing: float


def range_noise(scans: Sequence[Returns]) -> float | None:
    """One range's deviation; None if too few beams returned."""
    answers = (
        _deviation(map(_residuals_along_walls, scans), _ALONG_WALLS, overlap=2),
        _deviation(_residuals_over_time(scans), _OVER_TIME, overlap=0),
    )
    return min((round(answer, 4) for answer in answers if answer is not None), default=None)


def _residuals_along_walls(scan: Returns) -> Floats:
    """The size of each, scaled so that noise alone gives it the deviation of one range."""
    beams = np.flatnonzero(~np.isnan(scan.ranges))
    ranges, gaps = scan.ranges[beams], np.diff(beams) * scan.spacing
    spans = gaps[:-1] + gaps[1:]
    usable = (spans > 0.0) & (spans < _WIDEST_STRETCH)
    left, middle, right = ranges[:-2][usable], ranges[1:-1][usable], ranges[2:][usable]
    # Along a line, the inverse range is a weighted sum of its neighbours'.
    of_left, of_right = np.sin((gaps[1:][usable], gaps[:-1][usable])) / np.sin(spans[usable])
    on_line = 1.0 / (of_left / left + of_right / right)
    by_left, by_right = of_left * (on_line / left) ** 2, of_right * (on_line / right) ** 2
    residuals: Floats = np.abs(middle - on_line) / np.sqrt(1.0 + by_left**2 + by_right**2)
    return residuals


def _residuals_over_time(scans: Sequence[Returns]) -> Iterator[Floats]:
    """Likewise, for each scan. Only scans with equal beam counts have beams in common."""
    for count in sorted({len(scan.ranges) for scan in scans}):
        alike = [scan for scan in scans if len(scan.ranges) == count]
        for before, scan, after in zip(alike, alike[1:], alike[2:], strict=False):
            share = (scan.number - before.number) / (after.number - before.number)
            errors = scan.ranges - (1.0 - share) * before.ranges - share * after.ranges
            yield np.abs(errors[~np.isnan(errors)]) / math.hypot(1.0, share, 1.0 - share)


def _deviation(rows: Iterable[Floats], smooth_share: float, overlap: int) -> float | None:
    """Of the residuals in the smoothest places.

    A residual shares ranges with `overlap` others on each side. It is picked by those beyond them,
    or the picking itself would favour small noise.
    """
    around = np.r_[np.ones(_NEIGHBOURS), np.zeros(2 * overlap + 1), np.ones(_NEIGHBOURS)]
    rows, margin = [row for row in rows if len(row) >= len(around)], _NEIGHBOURS + overlap
    residuals = np.concatenate([[], *(row[margin:-margin] for row in rows)])
    if len(residuals) < _FEWEST_RESIDUALS:
        return None
    roughness = np.concatenate([np.convolve(row, around, "valid") for row in rows])
    count = max(round(smooth_share * len(residuals)), _FEWEST_RESIDUALS)
    residuals = residuals[np.argsort(roughness)[:count]]
    deviation = float(np.quantile(residuals, math.erf(math.sqrt(0.5))))
    for _ in range(30):  # it has settled well before
        deviation = (
            math.sqrt(np.mean(residuals[residuals <= _CLIP * deviation] ** 2)) / _CLIPPED_RMS
        )
    return deviation
