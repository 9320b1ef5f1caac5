"""A lidar's parameters, from its own scans alone: no map, and no word on how the robot moved."""

import contextlib
import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import RULES
from robo_sim.files.bags.reader import stamp_in
from robo_sim.studies.twin.range_noise import Returns, range_noise

_MOST_SAMPLED = 400  # scans whose ranges are kept; 100 already fix drop-outs to 0.2 points
_BURST = 50  # scans in a row that are kept together, since noise shows between neighbours
_RATE_WINDOW = 20  # scans; over so many, jitter and bursts even out
_STEADY = 0.1  # a window whose period is further than this share from the usual has a pause in it
_RARE = 0.005  # counts and ranges as seldom as this are glitches
_FULL_TURN_SLACK = 0.05  # rad; a spinning lidar's first and last beams wander by this much
_PLACEHOLDER_RANGE = 100.0  # m; drivers that don't know their limits state 0 to this

_SAME_SURFACE = 0.1  # the share by which the ranges on both sides of a beam may differ
_LIMIT_MARGIN = 0.05  # the share of a range limit within which a surface may cross it
_NOISE_MARGIN = 2.5  # deviations, on top of both
_CHANCE = 1e-3  # that drop-outs alone leave a scan with a gap that passes for open space
_ROUNDS = 5  # after which the share has settled
_FEWEST_BEAMS = 200  # fewer say nothing of drop-outs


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


def lidar_values(scans: Iterable[tuple[float, Any]]) -> dict[str, Any]:
    """The `scan_*` parameters that these LaserScans show. Each comes with the recorder's time."""
    table, samples, no_return, frame = _read(scans)
    if not samples:
        return {}
    columns = dict(zip(_Header._fields, table.T, strict=True))
    usual = _Header(*np.median(table, axis=0).tolist())
    noise = range_noise(samples)
    # A repeat is one scan sent again, unless an exact lidar has stood still all the time.
    is_new = columns["is_repeat"] == 0.0
    is_new |= not noise and is_new.sum() < _RATE_WINDOW
    stamps = columns["stamp"][is_new]
    stamps = stamps[np.sort(np.unique(stamps, return_index=True)[1])]
    found = {
        "scan_rate": _rate(stamps) or _rate(columns["recorded"][is_new]),
        **_beams(columns["beams"]),
        **_angles(usual),
        **_range_limits(usual, samples),
        "scan_no_return": no_return,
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


def _read(scans: Iterable[tuple[float, Any]]) -> tuple[Floats, list[Returns], str | None, str]:
    """Of the scans that have beams: a row of _Header each, a sample, scan_no_return, the frame."""
    headers, samples, lost = array("d"), list[Returns](), Counter[str]()
    number, stride, frame, before = 0, 1, "", b""
    for recorded, scan in scans:
        sent = np.asarray(scan.ranges, dtype=float)
        if not len(sent):
            continue
        is_return = (sent > max(0.0, scan.range_min)) & (sent < _or_no_limit(scan.range_max))
        is_repeat = sent.tobytes() == before and bool(is_return.any())
        headers.extend(_header(recorded, scan, is_repeat=is_repeat))
        frame, before = scan.header.frame_id, sent.tobytes()
        if is_repeat:
            continue
        if number // _BURST % stride == 0:
            ranges = np.where(is_return, sent, math.nan)
            samples.append(Returns(number, ranges, abs(scan.angle_increment)))
            lost += _kinds_of(sent[~is_return])
        if len(samples) > _MOST_SAMPLED:
            stride *= 2
            samples = [sample for sample in samples if sample.number // _BURST % stride == 0]
        number += 1
    table = np.array(headers).reshape(-1, len(_Header._fields))
    return table, samples, max(lost, key=lost.__getitem__, default=None), frame


def _header(recorded: float, scan: Any, *, is_repeat: bool) -> _Header:
    view = scan.angle_increment * (len(scan.ranges) - 1)
    return _Header(
        recorded,
        stamp_in(scan.header) * 1e-9,
        is_repeat,
        len(scan.ranges),
        scan.angle_min + min(view, 0.0),  # ours is listed anticlockwise
        abs(view),
        abs(scan.time_increment) * len(scan.ranges),
        scan.range_min,
        scan.range_max,
    )


def _kinds_of(lost: Floats) -> Counter[str]:
    """Any other number outside the limits, such as range_max, is nearest in effect to inf."""
    nans, zeros = int(np.isnan(lost).sum()), int((lost == 0.0).sum())
    return Counter(inf=len(lost) - nans - zeros, nan=nans, zero=zeros)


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
    is_full_turn = abs(usual.view - math.tau) <= spacing + min(spacing, _FULL_TURN_SLACK)
    return {
        "scan_angle_min": round(usual.angle_min, 5),
        "scan_field_of_view": math.tau if is_full_turn else round(usual.view, 5),
    }


def _range_limits(usual: _Header, samples: Sequence[Returns]) -> dict[str, float]:
    """As stated. In place of a maximum that can't be meant: as far as the lidar was seen to see."""
    low, high = round(usual.range_min, 4), round(usual.range_max, 4)
    if low < high <= RULES["scan_range_max"].high and (low or high < _PLACEHOLDER_RANGE):
        return {"scan_range_min": low, "scan_range_max": high}
    returns = np.concatenate([sample.ranges for sample in samples])
    if np.isnan(returns).all():
        return {}
    reach = math.ceil(np.nanquantile(returns, 1.0 - _RARE))
    return {"scan_range_min": low, "scan_range_max": min(reach, RULES["scan_range_max"].high)}


def _dropout(samples: Sequence[Returns], usual: _Header, noise: float) -> float | None:
    """The share that is lost, of the beams that had something in range to hit.

    A beam between two returns from one surface had. So had all beams of a scan without a gap
    wider than drop-outs leave by chance; those count too, since real ones gather at edges.
    """
    near = (1.0 + _LIMIT_MARGIN) * usual.range_min + _NOISE_MARGIN * noise
    far = (1.0 - _LIMIT_MARGIN) * _or_no_limit(usual.range_max) - _NOISE_MARGIN * noise
    lost_on_surfaces = []
    for sample in samples:
        left, middle, right = sample.ranges[:-2], sample.ranges[1:-1], sample.ranges[2:]
        nearer, further = np.minimum(left, right), np.maximum(left, right)
        is_one_surface = further - nearer < _SAME_SURFACE * nearer + _NOISE_MARGIN * noise
        lost_on_surfaces.append(
            np.isnan(middle[is_one_surface & (nearer > near) & (further < far)])
        )
    if sum(map(len, lost_on_surfaces)) < _FEWEST_BEAMS:
        return None
    lost = [np.isnan(sample.ranges) for sample in samples]
    # A wall that runs out of range frays into short gaps, so such a scan is taken as open.
    gaps = [
        math.inf if (sample.ranges > far).any() else _widest_gap(flags)
        for sample, flags in zip(samples, lost, strict=True)
    ]
    # The share says which gaps chance explains, and those scans in turn add to the share.
    share = np.concatenate(lost_on_surfaces).mean()
    for _ in range(_ROUNDS):
        counted = [
            flags if len(flags) * share**gap > _CHANCE else on_surfaces
            for flags, gap, on_surfaces in zip(lost, gaps, lost_on_surfaces, strict=True)
        ]
        share = np.concatenate(counted).mean()
    return round(float(share), 3)


def _widest_gap(lost: NDArray[np.bool_]) -> int:
    """The most beams in a row without a return."""
    return int(np.diff(np.flatnonzero(~lost), prepend=-1, append=len(lost)).max()) - 1
