"""One bag's commands, wheels and gyro on one clock, and the windows in which speeds are taken."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.parameters import Parameters
from robo_sim.files.bags.commands import Traffic
from robo_sim.files.logs.encoder_log import GAP, Log
from robo_sim.physics.motors import STALL_SPEED
from robo_sim.studies.twin.clock import RobotClock
from robo_sim.studies.wheel_changes import are_on_time, wheel_changes

WINDOW = 0.3  # s; over less, a speed mostly shows the stamps' jitter
_WINDOW_SPACING = 0.05  # s; windows that lie closer add only work

Mask = NDArray[np.bool_]


class Windows(NamedTuple):
    """Short, overlapping spans of time, each from one reading to a later one."""

    starts: Floats
    ends: Floats

    @property
    def middles(self) -> Floats:
        """The time to which each window's speed belongs."""
        return 0.5 * (self.starts + self.ends)

    def chosen(self, mask: Mask) -> "Windows":
        """Some of them."""
        return Windows(self.starts[mask], self.ends[mask])

    def rates(self, time: Floats, totals: Floats) -> Floats:
        """How fast each row of `totals` grows in each window."""
        gains = [np.interp(self.ends, time, r) - np.interp(self.starts, time, r) for r in totals]
        rates: Floats = np.array(gains) / (self.ends - self.starts)
        return rates


@dataclass(frozen=True)
class Drive:
    """Times are seconds since the bag began, by the robot's clock."""

    name: str
    time: Floats
    wheels: Floats  # a row for each: the metres that a wheel of nominal radius has rolled
    breaks: Floats  # how often the counts have broken off so far
    reading_rate: float
    commands: Floats  # rows of time, speed and turn rate
    gyro: Floats  # rows of time and turn rate
    notes: list[str]

    def windows(self, length: float = WINDOW) -> Windows:
        """All that are at least this long and have no break in them."""
        first = np.unique(self.time // _WINDOW_SPACING, return_index=True)[1]
        last = np.searchsorted(self.time, self.time[first] + length)
        first, last = first[last < len(self.time)], last[last < len(self.time)]
        is_whole = self.breaks[first] == self.breaks[last]
        return Windows(self.time[first], self.time[last]).chosen(is_whole)

    def speeds(self, windows: Windows) -> Floats:
        """A row for each wheel."""
        return windows.rates(self.time, self.wheels)

    def stands(self, times: Floats, margin: float) -> Mask:
        """Whether both wheels stand from `margin` before each time until as long after it."""
        sides = (Windows(times - margin, times), Windows(times, times + margin))
        totals = np.vstack((self.wheels, self.breaks))
        fastest = np.abs([side.rates(self.time, totals) for side in sides]).max(axis=(0, 1))
        standing: Mask = (
            (fastest < STALL_SPEED) & (times >= self.time[0]) & (times <= self.time[-1])
        )
        return standing


def drive_of(traffic: Traffic, parameters: Parameters) -> Drive | None:
    """None if the bag has no wheels to speak of."""
    if not traffic.source or len(traffic.wheels) < 2:
        return None
    clock = RobotClock(*traffic.wheels[:, :2].T)
    origin = clock.stamps[0] - traffic.wheels[0, 0]
    time = clock.stamps - origin
    if time[-1] == time[0]:
        return None
    no_truth = np.full((len(time), 3), math.nan)
    left, right = traffic.wheels[:, 2:].T
    log = Log(traffic.name, time, left, right, no_truth, in_radians=traffic.source.in_radians)
    dt, left, right, notes = wheel_changes(log, parameters)
    dt, *rolled = np.pad([dt, left, right], ((0, 0), (1, 0)))
    radii = np.abs(WheelGeometry.of(parameters)[:2])
    wheels = np.cumsum(rolled, axis=1) * (parameters.wheel_radius / radii)[:, None]
    is_fresh = are_on_time(time)

    commands, gyro = traffic.commands[:, 1:].copy(), traffic.gyro[:, 1:].copy()
    commands[:, 0] = clock.at(traffic.commands[:, 0]) - origin
    if len(gyro):
        gyro[:, 0] = clock.of_other(*traffic.gyro[:, :2].T) - origin
        gyro[:, 1] *= parameters.gyro_scale
    return Drive(
        traffic.name,
        time[is_fresh],
        wheels[:, is_fresh],
        np.cumsum(np.isinf(dt), dtype=float)[is_fresh],
        rate_of(time),
        commands[commands[:, 0] <= time[-1]],
        gyro,
        notes,
    )


def rate_of(time: Floats) -> float:
    """Messages a second, without the outages. Bursts would mislead a median."""
    intervals = np.diff(time)
    usual = intervals[intervals <= max(1.0, GAP * np.median(intervals))]
    return float(len(usual) / (usual.sum() or intervals.sum()))
