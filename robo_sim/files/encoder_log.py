"""Encoder logs, with their ground truth aligned to the readings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Bools, Floats, wrap_angles
from robo_sim.core.kinematics import counts_are_radians
from robo_sim.core.parameters import Parameters, wheel_joints
from robo_sim.files.table_layout import (
    ANGLE_UNITS,
    ANGULAR_VELOCITY_UNITS,
    LENGTH_UNITS,
    TIME_ALIASES,
    TIME_UNITS,
    Schema,
)
from robo_sim.files.tables import Table, unwrap_midnight

GAP_FACTOR = 5.0  # this many usual intervals without a sample are a gap
_MAX_VALUE = 1e15  # beyond this a value is as unusable as NaN
_MAX_STAMP = 1e19  # leaves room for nanoseconds since 1970
_MIN_JUMP = 0.05  # m
_JUMP_SPEED_FACTOR = 10.0  # times the robot's top speed
_MAX_YAW_RATE = 12.0  # rad/s; a ground truth that often turns faster is probably in degrees

_TICK_UNITS = dict.fromkeys(("ticks", "tick", "counts", "count", "pulses"), 1.0)
_REVOLUTION_UNITS = dict.fromkeys(("rev", "revs", "turns"), math.tau)
_WHEEL_UNITS = {**_TICK_UNITS, **ANGLE_UNITS, **_REVOLUTION_UNITS, **LENGTH_UNITS}
_SCHEMA = Schema(
    units={
        "time": TIME_UNITS,
        "left": _WHEEL_UNITS,
        "right": _WHEEL_UNITS,
        "x": LENGTH_UNITS,
        "y": LENGTH_UNITS,
        "yaw": ANGLE_UNITS,
        "gyro": ANGULAR_VELOCITY_UNITS,
    },
    aliases={
        "time": TIME_ALIASES,
        "left": "l",
        "right": "r",
        "yaw": "theta θ th heading",
        "gyro": "gyrorate gyroz",
    },
    ignored_words="true truth ground gt mocap ref pose pos position wheel encoder enc ticks tick "
    "count counts joint distance dist".split(),
    example="time,x,y,yaw,right,left",
)


class RecordedScan(NamedTuple):
    """A recorded laser scan, stamped at its first beam. A beam without a return is NaN."""

    time: float
    angle_min: float
    angle_increment: float
    time_increment: float
    ranges: NDArray[np.float32]
    frame: str
    has_time_increment: bool  # if false, time_increment is an estimate for a spinning lidar
    upside_down: bool = False

    def mirrored(self) -> "RecordedScan":
        """Return this scan with negated angles, as an upside-down lidar's look from above."""
        start, step = self.angle_min, self.angle_increment
        return self._replace(angle_min=-start, angle_increment=-step, upside_down=True)


@dataclass(frozen=True)
class EncoderLog:
    """One recorded run: cumulative encoder counts, and the references recorded with them."""

    name: str
    # These have a row for each encoder reading.
    time: Floats
    left: Floats
    right: Floats
    truth: Floats  # x, y and unwrapped yaw; NaN where unknown, which yaw may be throughout
    gyro: Floats | None = None
    in_radians: bool = False  # left and right are wheel angles rather than counts
    warnings: list[str] = field(default_factory=list)
    # For calibration, at their own `monotonic_time` times. Rows are time, x, y and unwrapped yaw.
    poses: Floats = field(default_factory=lambda: np.empty((0, 4)))
    localized_poses: Floats = field(default_factory=lambda: np.empty((0, 4)))  # by TF's map -> odom
    odometry: Floats = field(default_factory=lambda: np.empty((0, 4)))  # the bag's own odom
    scans: Sequence[RecordedScan] = ()
    poses_are_odometry: bool = False  # judging by their topic's name or their frame
    from_odometry: bool = False  # the wheel angles are derived from odometry poses


def read_table_log(
    path: Path,
    parameters: Parameters,
    columns: str = "",
    ticks: str | None = None,
    rate: float | None = None,
) -> EncoderLog:
    """Read an encoder log from a text table.

    `ticks` is "cumulative" or "incremental"; without it, the counts must look cumulative.
    `rate`, in rows per second, replaces the file's times.
    """
    joints = [names[0] for names in wheel_joints(parameters)]
    table = Table(path, _SCHEMA, columns, joints=joints)
    table.require("left", "right")
    if {"x", "y", "yaw"} & table.columns.keys():
        table.require("x", "y")
    values = table.read_values(_SCHEMA.units, is_log=True)
    time = np.arange(len(values["left"])) / rate if rate else _read_times(table, values)
    units = {wheel: table.columns[wheel].unit for wheel in ("left", "right")}
    counts = np.column_stack([values[wheel] for wheel in units])
    counts /= [parameters.wheel_radius if unit in LENGTH_UNITS else 1.0 for unit in units.values()]
    usable = np.all(np.abs(counts) < _MAX_VALUE, axis=1)
    counts = counts[usable]
    if ticks == "incremental":
        counts = np.cumsum(counts, axis=0)
    elif ticks is None and all(map(_looks_incremental, counts.T)):
        raise InputError(
            f"{path}: the counts look like ticks per row rather than running totals; say "
            "--ticks incremental or --ticks cumulative"
        )
    in_radians, right_in_radians = (unit not in ("", *_TICK_UNITS) for unit in units.values())
    if in_radians != right_in_radians:
        raise InputError(f"{path}: only one wheel is in counts; name both units")
    warnings = table.warnings
    if not any(units.values()):
        warnings += unit_warnings(str(path), counts, parameters)
    if not usable.all():
        first = table.line_numbers[int(usable.argmin())]
        warnings.append(f"{path}: {np.sum(~usable)} row(s) without both counts, from line {first}")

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
        str(path), time[usable], counts, truth, gyro, warnings=warnings, in_radians=in_radians
    )


def assemble_log(
    name: str,
    time: Floats,
    counts: Floats,
    truth: Floats | None,
    gyro: Floats | None,
    *,
    warnings: list[str],
    in_radians: bool = False,
) -> EncoderLog:
    """Build a log that starts at time zero, and warn of gaps and flaws in its data.

    `truth` has rows of time, x, y and yaw at its own rate, and is resampled at `time`.
    """
    if len(time) < 2:
        raise InputError(f"{name}: has {len(time)} encoder reading(s), but needs at least 2")
    intervals = np.diff(time)
    median = np.median(intervals)
    gaps = intervals[intervals > GAP_FACTOR * max(median, np.percentile(intervals, 95) / 2.0)]
    if len(gaps) and median > 0.0:
        warnings.append(
            f"{name}: {len(gaps)} gap(s) in the readings, the longest {gaps.max():.3g} s"
        )
    if not np.ptp(counts, axis=0).any():
        warnings.append(
            f"{name}: the counts never change (if they are per row, --ticks incremental)"
        )

    aligned, poses = np.full((len(time), 3), np.nan), np.empty((0, 4))
    if truth is not None:
        aligned, poses, flaws = _align_truth(truth, time, counts)
        poses = poses[np.argsort(poses[:, 0], kind="stable")] - (time[0], 0.0, 0.0, 0.0)
        warnings += [f"{name}: {flaw}" for flaw in flaws]
    return EncoderLog(
        name, time - time[0], counts[:, 0], counts[:, 1], aligned, gyro, in_radians, warnings, poses
    )


def monotonic_time(time: Floats) -> Floats:
    """Make times non-decreasing. Where the clock was reset, they go on after a one-second gap."""
    steps = np.diff(time, prepend=time[:1])
    return np.maximum.accumulate(time + np.cumsum(np.where(steps < -0.3, 1.0 - steps, 0.0)))


def unit_warnings(name: str, counts: Floats, parameters: Parameters) -> list[str]:
    """Return a warning if wheel values without a unit are read as counts, but aren't integers."""
    if counts_are_radians(parameters) or np.array_equal(counts, np.round(counts)):
        return []
    return [
        f"{name}: the wheels' values are read as counts, but are not whole numbers; if they are "
        f"radians, set ticks_per_revolution to {math.tau:.9f}; if metres, call them left_m and "
        "right_m"
    ]


def _read_times(table: Table, values: dict[str, Floats]) -> Floats:
    """Return each row's time in seconds, from the time column or else from the line's prefix.

    A key-value line that lost its time also loses its left count in `values`, so it is skipped.
    """
    if "time" not in values:
        if not table.arrival_times:
            raise InputError(
                f"{table.path}: has no column of times; name it with --columns (such as "
                "time,left,right), or give the rows in a second with --rate"
            )
        arrivals = [table.arrival_times.get(line, np.nan) for line in table.line_numbers]
        return unwrap_midnight(np.array(arrivals))
    time = values["time"]
    if table.has_key_value_lines:
        values["left"][np.isnan(time)] = np.nan
    elif not (valid := np.abs(time) < _MAX_STAMP).all():
        raise table.error_at(int(valid.argmin()), "time is missing")
    step = np.nanmedian(np.diff(time)) if len(time) > 2 else 0.0
    if step < 0.0:
        raise InputError(f"{table.path}: time runs backwards; sort the rows with the oldest first")
    if table.columns["time"].unit:
        return time
    if table.has_key_value_lines and 2.0 <= step < 2000.0:
        warning = "time is taken for milliseconds; else name its unit with --columns"
        table.warnings.append(f"{table.path}: {warning}")
        return time / 1000.0
    if len(time) > 10 and step >= 2.0:
        raise InputError(
            f"{table.path}: rows are {step:g} apart in time, which can hardly be seconds; give "
            "the unit in the header or --columns: time_ms, time_ns or time_s"
        )
    return time


def _looks_incremental(counts: Floats) -> bool:
    """Whether a wheel's counts jitter up and down, as ticks per row do and running totals don't."""
    changes = np.diff(counts)
    signs = np.sign(changes[changes != 0.0])
    return len(signs) >= 10 and bool(np.mean(signs[1:] != signs[:-1]) > 0.25)


def _looks_like_degrees(truth: Floats) -> bool:
    """Whether the yaw, read as radians, exceeds a full turn and often changes implausibly fast."""
    truth = truth[np.isfinite(truth).all(axis=1)]
    if len(truth) < 3 or np.abs(truth[:, 3]).max() <= 1.1 * math.tau:
        return False
    turns, intervals = np.diff(truth[:, 3]), np.abs(np.diff(truth[:, 0]))
    too_fast = (np.abs(turns) > _MAX_YAW_RATE * intervals) & (np.abs(wrap_angles(turns)) > 0.01)
    return bool(np.mean(too_fast) > 0.02)


def _align_truth(truth: Floats, time: Floats, counts: Floats) -> tuple[Floats, Floats, list[str]]:
    """Drop the bad rows of a ground truth (time, x, y, yaw), and resample it at `time`.

    Returns a pose or NaN for each encoder reading, the good rows, and warnings.
    """
    flaws = []
    if lacks_heading := _lacks_heading(truth):
        flaws.append("the truth has no heading, so only its positions are compared")
        truth[:, 3] = 0.0
    valid = np.all(np.abs(truth[:, 1:]) < _MAX_VALUE, axis=1)
    if not valid.all():
        flaws.append(f"the truth is NaN or empty in {np.sum(~valid)} row(s), skipped")
    same_times = np.array_equal(truth[:, 0], time)
    if same_times and (stale := _find_stale_rows(truth, counts)).any():
        flaws.append(f"the truth repeats in {stale.sum()} row(s) while the wheels turn, skipped")
        valid &= ~stale
    if (dropouts := _find_dropouts(truth, valid)).any():
        flaws.append(f"the truth drops to zero in {dropouts.sum()} row(s), skipped")
        valid &= ~dropouts
    truth = truth[valid]
    truth[:, 3] = np.unwrap(truth[:, 3])
    if len(jumps := _find_jumps(truth)):
        first = truth[jumps[0] + 1, 0] - time[0]
        flaws.append(f"the truth jumps {len(jumps)} time(s), first at {first:.2f} s; check it")

    aligned = np.full((len(time), 3), np.nan)
    if same_times:
        aligned[valid], truth[:, 0] = truth[:, 1:], monotonic_time(time)[valid]
    elif valid.any():
        aligned = _interpolate_poses(truth, time)
        if missing := int(np.isnan(aligned[:, 0]).sum()):
            flaws.append(f"{missing} reading(s) fall in a gap in the truth, or outside it")
    if lacks_heading:
        aligned[:, 2] = truth[:, 3] = np.nan
    return aligned, truth, flaws


def _lacks_heading(truth: Floats) -> bool:
    """Whether the yaw is missing, or is constant along a path that is far from straight."""
    yaws = truth[np.isfinite(truth[:, 3]), 3]
    points = truth[np.all(np.abs(truth[:, 1:3]) < _MAX_VALUE, axis=1), 1:3]
    if len(points) < 3 or (len(yaws) and np.ptp(yaws)):
        return False
    across, along = np.linalg.eigvalsh(np.cov(points.T))
    return not len(yaws) or bool(across > 0.01 * along + 1e-3)


def _find_stale_rows(truth: Floats, counts: Floats) -> Bools:
    """Mark the rows that repeat a pose while the wheels turn, if over a quarter of them do.

    A logger that is faster than its source of poses writes the latest one again.
    """
    moving = np.append(False, np.diff(counts, axis=0).any(axis=1))
    stale = moving & np.append(False, ~np.diff(truth[:, 1:], axis=0).any(axis=1))
    return np.asarray(stale & (stale.sum() > 0.25 * moving.sum()))


def _find_dropouts(truth: Floats, valid: Bools) -> Bools:
    """Mark the runs of (0, 0) that begin or end with a jump: motion capture lost the robot."""
    rows = np.flatnonzero(valid)
    zero = (truth[rows, 1] == 0.0) & (truth[rows, 2] == 0.0)
    run_ids = np.cumsum(np.append(0, zero[1:] != zero[:-1]))[: len(rows)]
    jumps = _find_jumps(truth[rows])
    edges = jumps[zero[jumps] != zero[jumps + 1]]
    dropouts = np.zeros(len(truth), dtype=bool)
    dropouts[rows] = zero & np.isin(run_ids, [run_ids[edges], run_ids[edges + 1]])
    return dropouts


def _find_jumps(truth: Floats) -> NDArray[np.intp]:
    """Return the rows after which the position changes far faster than it otherwise does."""
    intervals, steps = np.abs(np.diff(truth[:, 0])), np.hypot(*np.diff(truth[:, 1:3], axis=0).T)
    if not (steps.any() and intervals.any()):
        return np.zeros(0, dtype=int)
    speeds = steps / np.maximum(intervals, np.median(intervals[intervals > 0.0]))
    top_speed = np.percentile(speeds[steps > 0.0], 90)
    return np.flatnonzero((steps > _MIN_JUMP) & (speeds > _JUMP_SPEED_FACTOR * top_speed))


def _interpolate_poses(truth: Floats, time: Floats) -> Floats:
    """Interpolate x, y and yaw linearly at `time`; NaN in the truth's gaps and outside it."""
    truth = truth[np.argsort(truth[:, 0], kind="stable")]
    stamps = truth[:, 0]
    poses = np.column_stack([np.interp(time, stamps, truth[:, axis]) for axis in (1, 2, 3)])
    before = stamps[np.clip(np.searchsorted(stamps, time, "right") - 1, 0, None)]
    after = stamps[np.clip(np.searchsorted(stamps, time, "left"), None, len(stamps) - 1)]
    max_interval = min(GAP_FACTOR * np.median(np.diff(stamps)), 2.0) if len(stamps) > 1 else 0.0
    poses[(after - before > max_interval) | (time < stamps[0]) | (time > stamps[-1])] = np.nan
    return poses
