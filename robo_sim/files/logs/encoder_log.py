"""Encoder logs, with or without ground truth, from robo_sim's CSV or anyone's table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Flags, Floats, wrap_all
from robo_sim.core.kinematics import counts_radians
from robo_sim.core.parameters import Parameters, wheel_joints
from robo_sim.files.tables.columns import (
    METRES,
    RADIANS,
    SECONDS,
    TIME_NAMES,
    TURN_RATES,
    Vocabulary,
)
from robo_sim.files.tables.table import Table, past_midnight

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


_FASTEST_TURN = 12.0  # rad/s; a truth that often turns faster is probably in degrees
_ANGLES = {**RADIANS, **dict.fromkeys(("rev", "revs", "turns"), math.tau)}
_COUNTS = dict.fromkeys(("ticks", "tick", "counts", "count", "pulses"), 1.0)
_WHEEL_UNITS = {**_COUNTS, **_ANGLES, **METRES}
_VOCABULARY = Vocabulary(
    units={
        "time": SECONDS,
        "left": _WHEEL_UNITS,
        "right": _WHEEL_UNITS,
        "x": METRES,
        "y": METRES,
        "yaw": RADIANS,
        "gyro": TURN_RATES,
    },
    aliases={
        "time": TIME_NAMES,
        "left": "l",
        "right": "r",
        "yaw": "theta θ th heading",
        "gyro": "gyrorate gyroz",
    },
    fillers=frozenset(
        "true truth ground gt mocap ref pose pos position wheel encoder enc ticks tick count "
        "counts joint distance dist".split()
    ),
    example="time,x,y,yaw,right,left",
)


class Scan(NamedTuple):
    """One sweep of a lidar, stamped at its first beam. A beam without a return is NaN."""

    time: float
    angle_min: float
    angle_increment: float
    time_increment: float
    ranges: NDArray[np.float32]
    frame: str
    says_it_sweeps: bool  # if not, time_increment is what a spinning lidar's would be
    upside_down: bool = False

    def mirrored(self) -> "Scan":
        """That of a lidar which hangs upside down, with its angles as seen from above."""
        return self._replace(
            angle_min=-self.angle_min, angle_increment=-self.angle_increment, upside_down=True
        )


@dataclass(frozen=True)
class Log:
    """One run. All arrays have a row for each encoder reading; counts are cumulative."""

    name: str
    time: Floats
    left: Floats
    right: Floats
    truth: Floats  # x, y and unwrapped yaw; NaN where it is not known, which yaw may never be
    gyro: Floats | None = None
    in_radians: bool = False  # left and right are wheel angles rather than counts
    notes: list[str] = field(default_factory=list)
    # For calibration, at their own `rising` times. Rows are time, x, y and unwrapped yaw.
    poses: Floats = field(default_factory=lambda: np.empty((0, 4)))
    localised: Floats = field(default_factory=lambda: np.empty((0, 4)))  # by TF's map -> odom
    odometry: Floats = field(default_factory=lambda: np.empty((0, 4)))  # the bag's own odom
    scans: Sequence[Scan] = ()
    poses_are_odometry: bool = False  # by their topic's name or their frame
    from_odometry: bool = False  # the wheels' angles are worked out from an odometry's poses


def rising(time: Floats) -> Floats:
    """The times, with a second's gap wherever the clock went back."""
    steps = np.diff(time, prepend=time[:1])
    return np.maximum.accumulate(time + np.cumsum(np.where(steps < -0.3, 1.0 - steps, 0.0)))


def read_table_log(
    path: Path,
    parameters: Parameters,
    columns: str = "",
    ticks: str | None = None,
    rate: float | None = None,
) -> Log:
    """Read a log. `ticks` is cumulative or incremental; unsaid, it must look cumulative."""
    joints = [names[0] for names in wheel_joints(parameters)]
    table = Table(path, _VOCABULARY, columns, joints=joints)
    table.require("left", "right")
    if {"x", "y", "yaw"} & table.columns.keys():
        table.require("x", "y")
    values = table.numbers(list(_VOCABULARY.units), may_be_cut_off=True)
    time = _times(table, values, rate)
    units = [table.columns[wheel].unit for wheel in ("left", "right")]
    left, right = (
        values[wheel] / (parameters.wheel_radius if unit in METRES else 1.0)
        for wheel, unit in zip(("left", "right"), units, strict=True)
    )

    usable = (np.abs(left) < LARGEST) & (np.abs(right) < LARGEST)
    counts = np.column_stack((left[usable], right[usable]))
    if ticks == "incremental":
        counts = np.cumsum(counts, axis=0)
    elif ticks is None and _looks_incremental(counts):
        raise InputError(
            f"{path}: the counts look like ticks per row rather than running totals; say "
            "--ticks incremental or --ticks cumulative"
        )
    notes = table.notes
    in_radians, right_too = (unit in _ANGLES or unit in METRES for unit in units)
    if in_radians != right_too:
        raise InputError(f"{path}: only one wheel is in counts; name both units")
    if not any(units):
        notes += doubts_about_unit(str(path), counts, parameters)
    if not usable.all():
        first = table.line_numbers[int(usable.argmin())]
        notes.append(f"{path}: {np.sum(~usable)} row(s) without both counts, from line {first}")

    truth = None
    if "x" in values:
        truth = np.column_stack((time, values["x"], values["y"], values.get("yaw", time * np.nan)))
        if "yaw" in values and not table.columns["yaw"].unit and _looks_like_degrees(truth):
            raise InputError(
                f"{path}: yaw could be in degrees; call it yaw_deg or yaw_rad, in the header or "
                "in --columns"
            )
    gyro = values["gyro"][usable] if "gyro" in values else None
    return assemble_log(
        str(path), time[usable], counts, truth, gyro, notes=notes, in_radians=in_radians
    )


def _times(table: Table, values: dict[str, Floats], rate: float | None) -> Floats:
    if rate:
        return np.arange(len(values["left"]), dtype=float) / rate
    if "time" in values:
        time = values["time"]
    elif table.arrival_times:
        return past_midnight(
            np.array([table.arrival_times.get(n, np.nan) for n in table.line_numbers])
        )
    else:
        raise InputError(
            f"{table.path}: has no column of times; name it with --columns (such as "
            "time,left,right), or give the rows in a second with --rate"
        )
    if table.is_labelled:  # a line that lost its time is left out with those that lost a count
        values["left"][np.isnan(time)] = np.nan
    elif not np.all(np.abs(time) < LARGEST * 1e4):
        raise table.error_at(int(np.argmin(np.abs(time) < LARGEST * 1e4)), "time is missing")
    if len(time) > 2 and np.nanmedian(np.diff(time)) < 0.0:
        raise InputError(f"{table.path}: time runs backwards; sort the rows with the oldest first")
    step = np.nanmedian(np.diff(time)) if len(time) > 2 and not table.columns["time"].unit else 0.0
    if table.is_labelled and 2.0 <= step < 2000.0:
        table.notes.append(
            f"{table.path}: time is taken for milliseconds; else name its unit with --columns"
        )
        return time / 1000.0
    if len(time) > 10 and step >= 2.0:
        raise InputError(
            f"{table.path}: rows are {step:g} apart in time, which can hardly be seconds; give "
            "the unit in the header or --columns: time_ms, time_ns or time_s"
        )
    return time


def assemble_log(
    name: str,
    time: Floats,
    counts: Floats,
    truth: Floats | None,
    gyro: Floats | None,
    *,
    notes: list[str],
    in_radians: bool = False,
) -> Log:
    """Bring `truth` (rows of time, x, y, yaw, at its own rate) to the readings' times."""
    if len(time) < 2:
        raise InputError(f"{name}: has {len(time)} encoder reading(s), but needs at least 2")
    intervals = np.diff(time)
    gaps = intervals[
        intervals > GAP * max(np.median(intervals), np.percentile(intervals, 95) / 2.0)
    ]
    if len(gaps) and np.median(intervals) > 0.0:
        notes.append(f"{name}: {len(gaps)} gap(s) in the readings, the longest {gaps.max():.3g} s")
    if not np.ptp(counts, axis=0).any():
        notes.append(f"{name}: the counts never change (if they are per row, --ticks incremental)")

    aligned, poses = np.full((len(time), 3), np.nan), np.empty((0, 4))
    if truth is not None:
        aligned, poses, flaws = align_truth(truth, time, counts)
        if np.array_equal(truth[:, 0], time):
            poses[:, 0] = rising(time)[np.isfinite(aligned[:, 0])]
        poses = poses[np.argsort(poses[:, 0], kind="stable")] - (time[0], 0.0, 0.0, 0.0)
        notes += [f"{name}: {flaw}" for flaw in flaws]
    return Log(
        name, time - time[0], counts[:, 0], counts[:, 1], aligned, gyro, in_radians, notes, poses
    )


def doubts_about_unit(name: str, counts: Floats, parameters: Parameters) -> list[str]:
    """For values that no unit was given for, and that are taken as counts."""
    if counts_radians(parameters) or np.array_equal(counts, np.round(counts)):
        return []
    return [
        f"{name}: the wheels' values are read as counts, but are not whole numbers; if they are "
        f"radians, set ticks_per_revolution to {math.tau:.9f}; if metres, call them left_m and "
        "right_m"
    ]


def _looks_incremental(counts: Floats) -> bool:
    """Running totals drift one way for long stretches; counts per row jitter up and down."""
    verdicts = []
    for wheel in counts.T:
        changes = np.diff(wheel)
        signs = np.sign(changes[changes != 0.0])
        verdicts.append(len(signs) >= 10 and np.mean(signs[1:] != signs[:-1]) > 0.25)
    return all(verdicts)


def _looks_like_degrees(truth: Floats) -> bool:
    truth = truth[np.isfinite(truth).all(axis=1)]
    if len(truth) < 3 or np.abs(truth[:, 3]).max() <= 1.1 * math.tau:
        return False
    turns, intervals = np.diff(truth[:, 3]), np.abs(np.diff(truth[:, 0]))
    too_fast = (np.abs(turns) > _FASTEST_TURN * intervals) & (np.abs(wrap_all(turns)) > 0.01)
    return bool(np.mean(too_fast) > 0.02)
