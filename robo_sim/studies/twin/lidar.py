"""A lidar's parameters, from its own scans alone: no map, and no word on how the robot moved."""

import contextlib
import math
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import RULES
from robo_sim.files.logs.bag_file import stamp_in

_MOST_SAMPLED = 400  # scans whose ranges are kept; 100 already fix drop-outs to 0.2 points
_RATE_WINDOW = 20  # scans; over so many, jitter and bursts even out
_STEADY = 0.1  # a window whose period is further than this share from the usual has a pause in it
_RARE = 0.005  # counts and ranges as seldom as this are glitches
_FULL_TURN_SLACK = 0.05  # rad; a spinning lidar's first and last beams wander by this much
_PLACEHOLDER_RANGE = 100.0  # m; drivers that don't know their limits state 0 to this

_SAME_SURFACE = 0.1  # the share by which the ranges on both sides of a beam may differ
_LIMIT_MARGIN = 0.05  # the share of a range limit within which a surface may cross it
_CHANCE = 1e-3  # that drop-outs alone leave a scan with a gap that passes for open space
_FEWEST_BEAMS = 200  # fewer tell neither drop-outs nor noise

_WIDEST_STRETCH = 0.5  # rad; three beams further apart than this are seldom on one wall
_NEIGHBOURS = 6  # residuals on each side that say whether a beam is on a smooth wall
_SMOOTHEST = 0.1  # the share of the beams that the noise is taken from
_CLIP = 2.5  # deviations, beyond which a residual is taken for a corner
_CLIPPED_RMS = 0.9546  # of a unit normal distribution, within _CLIP


class _Header(NamedTuple):
    """What is kept of every scan."""

    recorded: float
    stamp: float
    is_repeat: float  # 1 if it has the very ranges of the scan before
    beams: float
    angle_min: float
    view: float  # from the first beam to the last
    sweep_time: float
    range_min: float
    range_max: float


class _Sample(NamedTuple):
    """One scan's ranges as they were sent, and with NaN for every beam that has no return."""

    sent: Floats
    returns: Floats
    spacing: float


def lidar_values(scans: Iterable[tuple[float, Any]]) -> dict[str, Any]:
    """The `scan_*` parameters that these LaserScans show. Each comes with the recorder's time."""
    table, samples, frame = _read(scans)
    if not samples:
        return {}
    columns = dict(zip(_Header._fields, table.T, strict=True))
    usual = _Header(*np.median(table, axis=0).tolist())
    noise = _noise(samples)
    # A noisy lidar never measures the same twice, so then a repeat is one scan sent again.
    is_new = columns["is_repeat"] == 0.0 if noise else slice(None)
    found = {
        "scan_rate": _rate(columns["stamp"][is_new]) or _rate(columns["recorded"][is_new]),
        **_beams(columns["beams"]),
        **_angles(usual),
        **_range_limits(usual, samples),
        "scan_no_return": _no_return(samples),
        "scan_dropout": _dropout(samples, usual, noise or 0.0),
        "scan_sweep_time": round(usual.sweep_time, 4),
        "scan_noise_std": noise,
        "scan_frame_id": frame.strip("/ ") or None,
    }
    values = {}
    for name, value in found.items():
        with contextlib.suppress(InputError):  # it is None, or a driver's nonsense
            values[name] = RULES[name].check(name, value)
    return values


def _read(scans: Iterable[tuple[float, Any]]) -> tuple[Floats, list[_Sample], str]:
    """A row of _Header for each scan that has beams, an even sample of them, and their frame."""
    headers, samples = array("d"), list[_Sample]()
    count, stride, frame, before = 0, 1, "", b""
    for recorded, scan in scans:
        ranges = np.asarray(scan.ranges, dtype=np.float32)
        if not len(ranges):
            continue
        content, view = ranges.tobytes(), scan.angle_increment * (len(ranges) - 1)
        header = _Header(
            recorded,
            stamp_in(scan.header) * 1e-9,
            content == before and bool((np.isfinite(ranges) & (ranges > 0.0)).any()),
            len(ranges),
            scan.angle_min + min(view, 0.0),  # ours is listed anticlockwise
            abs(view),
            abs(scan.time_increment) * len(ranges),
            scan.range_min,
            scan.range_max,
        )
        headers.extend(header)
        if count % stride == 0:
            samples.append(_sample(scan))
            if len(samples) > _MOST_SAMPLED:
                samples, stride = samples[::2], 2 * stride
        count, frame, before = count + 1, scan.header.frame_id, content
    return np.array(headers).reshape(-1, len(_Header._fields)), samples, frame


def _sample(scan: Any) -> _Sample:
    sent = np.array(scan.ranges, dtype=float)
    is_return = (sent > max(0.0, scan.range_min)) & (sent < _or_no_limit(scan.range_max))
    return _Sample(sent, np.where(is_return, sent, math.nan), abs(scan.angle_increment))


def _or_no_limit(range_max: float) -> float:
    return range_max if range_max > 0.0 else math.inf


def _rate(times: Floats) -> float | None:
    """None if these times don't advance, as when a driver leaves the stamps empty."""
    window = min(_RATE_WINDOW, len(times) // 2)
    if not window:
        return None
    periods = (times[window:] - times[:-window]) / window
    usual = np.sort(periods)[len(periods) // 2]
    if not usual > 0.0:
        return None
    return float(f"{1.0 / periods[np.abs(periods - usual) <= _STEADY * usual].mean():.3g}")


def _beams(counts: Floats) -> dict[str, int]:
    glitches = math.floor(_RARE * len(counts))
    fewest, most = np.sort(counts)[[glitches, -1 - glitches]].tolist()
    middle = 0.5 * (fewest + most)
    beams = math.ceil(middle) if counts.mean() > middle else math.floor(middle)
    return {"scan_beams": beams, "scan_beams_spread": math.floor(0.5 * (most - fewest))}


def _angles(usual: _Header) -> dict[str, float]:
    spacing = usual.view / max(usual.beams - 1.0, 1.0)
    is_full_turn = abs(usual.view - math.tau) <= spacing + min(0.5 * spacing, _FULL_TURN_SLACK)
    return {
        "scan_angle_min": round(usual.angle_min, 5),
        "scan_field_of_view": math.tau if is_full_turn else round(usual.view, 5),
    }


def _range_limits(usual: _Header, samples: Sequence[_Sample]) -> dict[str, float]:
    """As stated. In place of a maximum that can't be meant: as far as the lidar was seen to see."""
    low, high = round(usual.range_min, 4), round(usual.range_max, 4)
    if low < high <= RULES["scan_range_max"].high and (low or high < _PLACEHOLDER_RANGE):
        return {"scan_range_min": low, "scan_range_max": high}
    returns = np.concatenate([sample.returns for sample in samples])
    if np.isnan(returns).all():
        return {}
    reach = math.ceil(np.nanquantile(returns, 1.0 - _RARE))
    return {"scan_range_min": low, "scan_range_max": min(reach, RULES["scan_range_max"].high)}


def _no_return(samples: Sequence[_Sample]) -> str | None:
    """The commonest. A number at or past range_max is nearest in effect to inf."""
    lost = np.concatenate([sample.sent[np.isnan(sample.returns)] for sample in samples])
    counts = {"inf": np.abs(lost) > 0.0, "nan": np.isnan(lost), "zero": lost == 0.0}
    return max(counts, key=lambda kind: np.count_nonzero(counts[kind])) if len(lost) else None


def _dropout(samples: Sequence[_Sample], usual: _Header, noise: float) -> float | None:
    """The share that is lost, of the beams that had something in range to hit.

    A beam between two returns from one surface had. So had all beams of a scan without a gap
    wider than drop-outs leave by chance; those count too, since real ones gather at edges.
    """
    near = (1.0 + _LIMIT_MARGIN) * usual.range_min + _CLIP * noise
    far = (1.0 - _LIMIT_MARGIN) * _or_no_limit(usual.range_max) - _CLIP * noise
    lost_on_surfaces = []
    for sample in samples:
        left, middle, right = sample.returns[:-2], sample.returns[1:-1], sample.returns[2:]
        nearer, further = np.minimum(left, right), np.maximum(left, right)
        is_one_surface = further - nearer < _SAME_SURFACE * nearer + _CLIP * noise
        lost_on_surfaces.append(
            np.isnan(middle[is_one_surface & (nearer > near) & (further < far)])
        )
    if sum(map(len, lost_on_surfaces)) < _FEWEST_BEAMS:
        return None
    share = np.concatenate(lost_on_surfaces).mean()

    counted = []
    for sample, on_surfaces in zip(samples, lost_on_surfaces, strict=True):
        lost = np.isnan(sample.returns)
        widest_gap = np.diff(np.flatnonzero(~lost), prepend=-1, append=len(lost)).max() - 1
        is_enclosed = len(lost) * share**widest_gap > _CHANCE and not (sample.returns > far).any()
        counted.append(lost if is_enclosed else on_surfaces)
    return round(float(np.concatenate(counted).mean()), 3)


def _noise(samples: Sequence[_Sample]) -> float | None:
    """The deviation of a range from the straight line through its two neighbours.

    Corners, curves and a map's pixel steps add to that, so only the smoothest walls count. A beam
    is picked by the residuals around it that share none of its ranges, or the picking itself would
    favour small noise.
    """
    around = np.r_[np.ones(_NEIGHBOURS), np.zeros(5), np.ones(_NEIGHBOURS)]
    own, roughness = [np.empty(0)], [np.empty(0)]
    for residuals in map(_line_residuals, samples):
        if len(residuals) >= len(around):
            own.append(residuals[len(around) // 2 : -(len(around) // 2)])
            roughness.append(np.convolve(residuals, around, "valid"))
    residuals = np.concatenate(own)
    count = max(round(_SMOOTHEST * len(residuals)), _FEWEST_BEAMS)
    residuals = residuals[np.argsort(np.concatenate(roughness))[:count]]
    if len(residuals) < count:
        return None
    deviation = float(np.quantile(residuals, math.erf(math.sqrt(0.5))))
    for _ in range(10):  # it settles within a few
        kept = residuals[residuals <= _CLIP * deviation]
        deviation = math.sqrt(np.mean(kept**2)) / _CLIPPED_RMS
    return round(deviation, 4)


def _line_residuals(sample: _Sample) -> Floats:
    """The size of each, scaled so that noise alone gives it the deviation of one range."""
    beams = np.flatnonzero(~np.isnan(sample.returns))
    ranges, gaps = sample.returns[beams], np.diff(beams) * sample.spacing
    spans = gaps[:-1] + gaps[1:]
    usable = (spans > 0.0) & (spans < _WIDEST_STRETCH)
    left, middle, right = ranges[:-2][usable], ranges[1:-1][usable], ranges[2:][usable]
    # Along a line, the inverse range is a weighted sum of its neighbours'.
    of_left, of_right = np.sin((gaps[1:][usable], gaps[:-1][usable])) / np.sin(spans[usable])
    on_line = 1.0 / (of_left / left + of_right / right)
    by_left, by_right = of_left * (on_line / left) ** 2, of_right * (on_line / right) ** 2
    residuals: Floats = np.abs(middle - on_line) / np.sqrt(1.0 + by_left**2 + by_right**2)
    return residuals
