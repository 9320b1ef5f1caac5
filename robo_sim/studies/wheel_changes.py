"""A log's counts as the odometry's own counter takes them: wraps, resets, lost readings and all."""

import math
from array import array
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Flags, Floats
from robo_sim.core.odometry.wheel_counter import WheelCounter
from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.encoder_log import Log

_SHOWN_FAULTS = 3
_BLOCK = 10_000
_BURST = 0.25  # of the mean interval; a reading that the next follows sooner has waited for it
_OUTAGE = 0.6  # s; a longer interval counts only this much in that mean


class WheelChanges(NamedTuple):
    """Seconds and metres from each row to the next. Where the counts break off, dt is infinite."""

    dt: Floats
    left: Floats
    right: Floats
    warnings: list[str]


def wheel_changes(log: Log, parameters: Parameters) -> WheelChanges:
    """Raises InputError if so many readings are bad that the log must be misread."""
    if log.in_radians:
        parameters = replace(
            parameters, ticks_per_revolution=math.tau, encoder_modulus=_in_radians(parameters)
        )
    changes, faults, fault_count = array("d"), [], 0

    def note(warning: str) -> None:
        nonlocal fault_count
        fault_count += 1
        if fault_count <= _SHOWN_FAULTS:
            faults.append(f"{log.name}, at {log.time[len(changes) // 3]:.2f} s: {warning}")

    counter = WheelCounter(parameters, note)
    for start in range(0, len(log.time), _BLOCK):
        rows = slice(start, start + _BLOCK)
        stamps = np.rint(log.time[rows] * 1e9).tolist()
        for change in map(
            counter.update, stamps, log.left[rows].tolist(), log.right[rows].tolist()
        ):
            changes.fromlist([*change] if change else [math.inf, 0.0, 0.0])

    if fault_count > max(0.05 * len(log.time), _SHOWN_FAULTS):
        raise InputError(
            f"{faults[0]}; with {fault_count} such readings the tick units are probably wrong: "
            "check ticks_per_revolution, --ticks and the unit of time"
        )
    if fault_count > _SHOWN_FAULTS:
        faults.append(f"{log.name}: {fault_count - _SHOWN_FAULTS} more such readings")
    if doubt := counter.doubt():
        faults.append(f"{log.name}: {doubt}")
    dt, left, right = np.frombuffer(changes).reshape(-1, 3)[1:].T
    return WheelChanges(dt, left, right, log.notes + faults)


def are_on_time(stamps: Floats) -> Flags:
    """Of readings that were stamped as they arrived together, only the last has its true time."""
    intervals = np.diff(stamps)
    return np.append(intervals > _BURST * np.minimum(intervals, _OUTAGE).mean(), True)


def _in_radians(parameters: Parameters) -> float:
    """The modulus of wheel angles. A whole number is that of the counts behind them."""
    modulus = parameters.encoder_modulus
    return modulus * math.tau / parameters.ticks_per_revolution if modulus.is_integer() else modulus
