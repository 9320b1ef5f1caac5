"""Brings a log's ground truth to the times of its encoder readings, without its bad samples."""

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Flags, Floats

GAP = 5.0  # this many usual intervals without a sample are a gap
LARGEST = 1e15  # beyond this a value is as unusable as NaN
_SMALLEST_JUMP, _JUMP_FACTOR = 0.05, 10.0  # m, and times the robot's top speed
_OFTEN = 0.25


def align_truth(truth: Floats, time: Floats, counts: Floats) -> tuple[Floats, Floats, list[str]]:
    """From rows of time, x, y and yaw: a pose or NaN for each reading, the good rows, the flaws."""
    notes = []
    headless = _has_no_heading(truth)
    if headless:
        notes.append("the truth has no heading, so only its positions are compared")
        truth[:, 3] = 0.0
    known = np.all(np.abs(truth[:, 1:]) < LARGEST, axis=1)
    if not known.all():
        notes.append(f"the truth is NaN or empty in {np.sum(~known)} row(s), skipped")
    row_by_row = np.array_equal(truth[:, 0], time)
    if row_by_row and (stale := _stale(truth, counts)).any():
        notes.append(f"the truth repeats in {stale.sum()} row(s) while the wheels turn, skipped")
        known &= ~stale
    if (dropouts := _dropouts(truth, known)).any():
        notes.append(f"the truth drops to zero in {dropouts.sum()} row(s), skipped")
        known &= ~dropouts
    truth = truth[known]
    truth[:, 3] = np.unwrap(truth[:, 3])
    if len(jumps := _jumps(truth)):
        first = truth[jumps[0] + 1, 0] - time[0]
        notes.append(f"the truth jumps {len(jumps)} time(s), first at {first:.2f} s; check it")

    aligned = np.full((len(time), 3), np.nan)
    if row_by_row:
        aligned[known] = truth[:, 1:]
    elif known.any():
        aligned = _interpolate(truth, time)
        if missing := int(np.isnan(aligned[:, 0]).sum()):
            notes.append(f"{missing} reading(s) fall in a gap in the truth, or outside it")
    if headless:
        aligned[:, 2] = truth[:, 3] = np.nan
    return aligned, truth, notes


def _has_no_heading(truth: Floats) -> bool:
    """None at all, or one that never changes along a path that is far from straight."""
    yaws, points = (
        truth[np.isfinite(truth[:, 3]), 3],
        truth[np.all(np.abs(truth[:, 1:3]) < LARGEST, axis=1), 1:3],
    )
    if len(points) < 3 or (len(yaws) and np.ptp(yaws)):
        return False
    across, along = np.linalg.eigvalsh(np.cov(points.T))
    return not len(yaws) or bool(across > 0.01 * along + 1e-3)


def _stale(truth: Floats, counts: Floats) -> Flags:
    """Rows in which a logger wrote the latest pose again, because no new one had come."""
    moving = np.append(False, np.diff(counts, axis=0).any(axis=1))
    stale = moving & np.append(False, ~np.diff(truth[:, 1:], axis=0).any(axis=1))
    return np.asarray(stale & (stale.sum() > _OFTEN * moving.sum()))


def _dropouts(truth: Floats, known: Flags) -> Flags:
    """Motion capture often writes zeros for a lost body. A true origin is not reached by a jump."""
    rows = np.flatnonzero(known)
    zero = (truth[rows, 1] == 0.0) & (truth[rows, 2] == 0.0)
    spell = np.cumsum(np.append(0, zero[1:] != zero[:-1]))[: len(rows)]
    jumps = _jumps(truth[rows])
    edges = jumps[zero[jumps] != zero[jumps + 1]]
    dropouts = np.zeros(len(truth), dtype=bool)
    dropouts[rows] = zero & np.isin(spell, [spell[edges], spell[edges + 1]])
    return dropouts


def _jumps(truth: Floats) -> NDArray[np.intp]:
    """The rows after which the truth moves far faster than it otherwise does."""
    intervals, steps = np.abs(np.diff(truth[:, 0])), np.hypot(*np.diff(truth[:, 1:3], axis=0).T)
    if not (steps.any() and intervals.any()):
        return np.zeros(0, dtype=int)
    intervals = np.maximum(intervals, np.median(intervals[intervals > 0.0]))
    speeds = steps / intervals
    top_speed = np.percentile(speeds[steps > 0.0], 90)
    return np.flatnonzero((steps > _SMALLEST_JUMP) & (speeds > _JUMP_FACTOR * top_speed))


def _interpolate(truth: Floats, time: Floats) -> Floats:
    truth = truth[np.argsort(truth[:, 0], kind="stable")]
    stamps = truth[:, 0]
    aligned = np.column_stack([np.interp(time, stamps, truth[:, axis]) for axis in (1, 2, 3)])
    before = stamps[np.clip(np.searchsorted(stamps, time, "right") - 1, 0, None)]
    after = stamps[np.clip(np.searchsorted(stamps, time, "left"), None, len(stamps) - 1)]
    longest = min(GAP * np.median(np.diff(stamps)), 2.0) if len(stamps) > 1 else 0.0
    aligned[(after - before > longest) | (time < stamps[0]) | (time > stamps[-1])] = np.nan
    return aligned
