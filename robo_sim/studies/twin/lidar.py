"""Estimates a lidar's parameters from its scans alone, without a map or the robot's motion."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import RULES
from robo_sim.files.bags.reader import stamp_ns
from robo_sim.studies.calibration.model import round_significant

_MAX_SAMPLES = 400  # scans whose ranges are kept; 100 already give the dropout to 0.2 points
_BURST = 50  # consecutive scans that are kept together, since noise shows between neighbors
_RATE_WINDOW = 20  # scans; over so many, jitter and bursts even out
_PERIOD_TOLERANCE = 0.1  # relative; a window whose period is further off includes a pause
_GLITCH_FRACTION = 0.005  # beam counts and ranges as rare as this are glitches
_FULL_TURN_TOLERANCE = 0.05  # rad; a spinning lidar's first and last beams wander by this much
_PLACEHOLDER_RANGE = 100.0  # m; drivers that don't know their limits state 0 to this

_SURFACE_TOLERANCE = 0.1  # relative; ranges that differ less are from one surface
_LIMIT_MARGIN = 0.05  # relative; a surface this close to a range limit may cross it
_NOISE_MARGIN = 2.5  # standard deviations, on top of both
_GAP_PROBABILITY = 1e-3  # a gap that dropouts leave more rarely than this is open space
_MIN_DROPOUT_BEAMS = 200

_MAX_BEAM_SPAN = 0.5  # rad; three beams that span more are seldom on one wall
_NEIGHBORS = 4  # residuals on each side that decide whether a beam is in a smooth region
# The fractions of the beams that count as smooth. Straight walls are commoner than steady motion.
_SMOOTH_ALONG_WALLS, _SMOOTH_OVER_TIME = 0.1, 0.03
_MIN_RESIDUALS = 400  # they give a standard deviation to about 5%
_CLIP_SIGMAS = 2.5  # a larger residual is taken for a corner
_CLIPPED_RMS = 0.9546  # of a unit normal distribution, within _CLIP_SIGMAS


class _ScanInfo(NamedTuple):
    """What is kept of every scan: all but its ranges."""

    received: float
    stamp: float
    is_repeat: float  # 1 if its ranges equal those of the previous scan
    beams: float
    angle_min: float
    field_of_view: float  # from the first beam to the last
    sweep_time: float
    range_min: float
    range_max: float


class _SampledScan(NamedTuple):
    """One scan's ranges, with NaN for every beam without a return."""

    number: int  # its position in the recording
    ranges: Floats
    angle_increment: float


def estimate_lidar(scans: Iterable[tuple[float, Any]]) -> dict[str, Any]:
    """Return the `scan_*` parameters that pairs of receive time and LaserScan reveal."""
    table, samples, no_return = _summarize_scans(scans)
    if not samples:
        return {}
    columns = dict(zip(_ScanInfo._fields, table.T, strict=True))
    median = _ScanInfo(*np.median(table, axis=0).tolist())
    noise = _range_noise(samples)
    # A repeat is one scan sent again, unless a noiseless lidar was at rest all the time.
    is_new = columns["is_repeat"] == 0.0
    is_new |= not noise and is_new.sum() < _RATE_WINDOW
    stamps = columns["stamp"][is_new]
    stamps = stamps[np.sort(np.unique(stamps, return_index=True)[1])]
    spacing = median.field_of_view / max(median.beams - 1.0, 1.0)
    is_circle = abs(median.field_of_view - math.tau) <= spacing + min(spacing, _FULL_TURN_TOLERANCE)
    counts, glitches = columns["beams"], math.floor(_GLITCH_FRACTION * len(table))
    fewest, most = np.sort(counts)[[glitches, -1 - glitches]].tolist()
    middle = 0.5 * (fewest + most)
    candidates = {
        "scan_rate": _scan_rate(stamps) or _scan_rate(columns["received"][is_new]),
        "scan_beams": math.ceil(middle) if counts.mean() > middle else math.floor(middle),
        "scan_beams_spread": math.floor(0.5 * (most - fewest)),
        "scan_angle_min": round(median.angle_min, 5),
        "scan_field_of_view": math.tau if is_circle else round(median.field_of_view, 5),
        **_range_limits(median, samples),
        "scan_no_return": no_return,
        "scan_dropout": _dropout_rate(samples, median, noise or 0.0),
        "scan_sweep_time": round(median.sweep_time, 4),
        "scan_noise_std": noise,
    }
    values = {}
    for name, value in candidates.items():
        with contextlib.suppress(InputError):  # it is None, or a driver's nonsense
            values[name] = RULES[name].check(name, value)
    return values


def _summarize_scans(
    scans: Iterable[tuple[float, Any]],
) -> tuple[Floats, list[_SampledScan], str | None]:
    """Return a _ScanInfo row for each scan, a sample of the scans, and scan_no_return."""
    rows, samples, no_returns = list[_ScanInfo](), list[_SampledScan](), Counter[str]()
    number, stride, previous = 0, 1, b""
    for received, scan in scans:
        ranges = np.asarray(scan.ranges, dtype=float)
        if not len(ranges):
            continue
        is_return = (ranges > max(0.0, scan.range_min)) & (ranges < _upper_limit(scan.range_max))
        is_repeat = ranges.tobytes() == previous and bool(is_return.any())
        previous, span = ranges.tobytes(), scan.angle_increment * (len(ranges) - 1)
        info = _ScanInfo(
            received=received,
            stamp=stamp_ns(scan.header) * 1e-9,
            is_repeat=is_repeat,
            beams=len(ranges),
            angle_min=scan.angle_min + min(span, 0.0),  # the simulator's beams run anticlockwise
            field_of_view=abs(span),
            sweep_time=abs(scan.time_increment) * len(ranges),
            range_min=scan.range_min,
            range_max=scan.range_max,
        )
        rows.append(info)
        if is_repeat:
            continue
        if number // _BURST % stride == 0:
            returns, lost = np.where(is_return, ranges, math.nan), ranges[~is_return]
            samples.append(_SampledScan(number, returns, abs(scan.angle_increment)))
            nans, zeros = int(np.isnan(lost).sum()), int((lost == 0.0).sum())
            # Any other number outside the limits, such as range_max, acts most like inf.
            no_returns += Counter(inf=len(lost) - nans - zeros, nan=nans, zero=zeros)
        if len(samples) > _MAX_SAMPLES:
            stride *= 2
            samples = [sample for sample in samples if sample.number // _BURST % stride == 0]
        number += 1
    return np.array(rows, float), samples, max(no_returns, key=no_returns.__getitem__, default=None)


def _upper_limit(range_max: float) -> float:
    """Return range_max, or infinity if the driver left it unset."""
    return range_max if range_max > 0.0 else math.inf


def _scan_rate(times: Floats) -> float | None:
    """Return the rate in Hz, leaving out pauses. None if the times don't advance."""
    if not (window := min(_RATE_WINDOW, len(times) // 2)):
        return None
    periods = (times[window:] - times[:-window]) / window
    median = np.sort(periods)[len(periods) // 2]
    if not median > 0.0:
        return None
    is_regular = np.abs(periods - median) <= _PERIOD_TOLERANCE * median
    return round_significant(1.0 / periods[is_regular].mean())


def _range_limits(median: _ScanInfo, samples: Sequence[_SampledScan]) -> dict[str, float]:
    """Return the scans' range limits. The longest range seen replaces an implausible maximum."""
    low, high = round(median.range_min, 4), round(median.range_max, 4)
    if not (low < high <= RULES["scan_range_max"].high and (low or high < _PLACEHOLDER_RANGE)):
        ranges = np.concatenate([sample.ranges for sample in samples])
        if np.isnan(ranges).all():
            return {}
        longest = math.ceil(np.nanquantile(ranges, 1.0 - _GLITCH_FRACTION))
        high = min(longest, RULES["scan_range_max"].high)
    return {"scan_range_min": low, "scan_range_max": high}


def _dropout_rate(samples: Sequence[_SampledScan], median: _ScanInfo, noise: float) -> float | None:
    """Estimate the fraction without a return, of the beams that had something in range to hit.

    A beam between two returns from one surface had. So had all beams of a scan without a gap
    wider than dropouts leave by chance; those count too, since real dropouts gather at edges.
    """
    near = (1.0 + _LIMIT_MARGIN) * median.range_min + _NOISE_MARGIN * noise
    far = (1.0 - _LIMIT_MARGIN) * _upper_limit(median.range_max) - _NOISE_MARGIN * noise
    lost, lost_on_surfaces, gaps = [], [], []
    for _, ranges, _ in samples:
        nearer, further = np.minimum(ranges[:-2], ranges[2:]), np.maximum(ranges[:-2], ranges[2:])
        on_surface = further - nearer < _SURFACE_TOLERANCE * nearer + _NOISE_MARGIN * noise
        lost.append(np.isnan(ranges))
        lost_on_surfaces.append(lost[-1][1:-1][on_surface & (nearer > near) & (further < far)])
        widest_gap = np.diff(np.flatnonzero(~lost[-1]), prepend=-1, append=len(ranges)).max() - 1
        # A wall that runs out of range frays into short gaps, so such a scan counts as open.
        gaps.append(math.inf if (ranges > far).any() else int(widest_gap))
    if sum(map(len, lost_on_surfaces)) < _MIN_DROPOUT_BEAMS:
        return None
    # The rate decides which gaps chance explains, and those scans in turn change the rate.
    rate = np.concatenate(lost_on_surfaces).mean()
    for _ in range(5):  # it has converged by then
        counted = [
            all_beams if len(all_beams) * rate**gap > _GAP_PROBABILITY else on_surfaces
            for all_beams, gap, on_surfaces in zip(lost, gaps, lost_on_surfaces, strict=True)
        ]
        rate = np.concatenate(counted).mean()
    return round(float(rate), 3)


def _range_noise(scans: Sequence[_SampledScan]) -> float | None:
    """Estimate the standard deviation of one range. None if too few beams returned.

    A range is predicted from its two neighbors, as if the wall were straight, and from the same
    beam in the scans before and after, as if the motion were steady. Corners, a map's pixel steps
    and jerks only add to the residuals, so the smoothest regions count, and the lower estimate.
    Where the noise grows with the range, this is the noise of the nearer walls.
    """
    sigmas = (
        _sigma_where_smooth(map(_residuals_along_walls, scans), _SMOOTH_ALONG_WALLS, overlap=2),
        _sigma_where_smooth(_residuals_over_time(scans), _SMOOTH_OVER_TIME, overlap=0),
    )
    return min((round(sigma, 4) for sigma in sigmas if sigma is not None), default=None)


def _residuals_along_walls(scan: _SampledScan) -> Floats:
    """Return how far each range is from the line through its neighbors, scaled as one range."""
    beams = np.flatnonzero(~np.isnan(scan.ranges))
    ranges, gaps = scan.ranges[beams], np.diff(beams) * scan.angle_increment
    spans = gaps[:-1] + gaps[1:]
    usable = (spans > 0.0) & (spans < _MAX_BEAM_SPAN)
    left, middle, right = ranges[:-2][usable], ranges[1:-1][usable], ranges[2:][usable]
    # Along a line, the inverse range is a weighted sum of its neighbors'.
    opposite_gaps = (gaps[1:][usable], gaps[:-1][usable])
    left_weight, right_weight = np.sin(opposite_gaps) / np.sin(spans[usable])
    on_line = 1.0 / (left_weight / left + right_weight / right)
    d_left, d_right = left_weight * (on_line / left) ** 2, right_weight * (on_line / right) ** 2
    return np.asarray(np.abs(middle - on_line) / np.sqrt(1.0 + d_left**2 + d_right**2))


def _residuals_over_time(scans: Sequence[_SampledScan]) -> Iterator[Floats]:
    """Yield each scan's distance from the interpolation of its neighbors, scaled as one range."""
    for count in sorted({len(scan.ranges) for scan in scans}):
        alike = [scan for scan in scans if len(scan.ranges) == count]  # only these share beams
        for before, scan, after in zip(alike, alike[1:], alike[2:], strict=False):
            weight = (scan.number - before.number) / (after.number - before.number)
            errors = scan.ranges - (1.0 - weight) * before.ranges - weight * after.ranges
            yield np.abs(errors[~np.isnan(errors)]) / math.hypot(1.0, weight, 1.0 - weight)


def _sigma_where_smooth(rows: Iterable[Floats], fraction: float, overlap: int) -> float | None:
    """Return the clipped standard deviation of the smoothest `fraction` of the residuals.

    A residual shares ranges with `overlap` others on each side. It is selected by those beyond
    them, or the selection itself would favor small noise.
    """
    kernel = np.r_[np.ones(_NEIGHBORS), np.zeros(2 * overlap + 1), np.ones(_NEIGHBORS)]
    rows, margin = [row for row in rows if len(row) >= len(kernel)], _NEIGHBORS + overlap
    residuals = np.concatenate([[], *(row[margin:-margin] for row in rows)])
    if len(residuals) < _MIN_RESIDUALS:
        return None
    roughness = np.concatenate([np.convolve(row, kernel, "valid") for row in rows])
    count = max(round(fraction * len(residuals)), _MIN_RESIDUALS)
    residuals = residuals[np.argsort(roughness)[:count]]
    sigma = float(np.quantile(residuals, math.erf(math.sqrt(0.5))))
    for _ in range(30):  # it converges well before
        sigma = math.sqrt(np.mean(residuals[residuals <= _CLIP_SIGMAS * sigma] ** 2)) / _CLIPPED_RMS
    return sigma
