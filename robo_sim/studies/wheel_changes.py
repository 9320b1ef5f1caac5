"""A log's encoder counts as wheel increments, with the odometry's handling of wraps and resets."""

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

_MAX_SHOWN_FAULTS = 3
_CHUNK_SIZE = 10_000  # rows that are converted to Python floats at a time
_BURST_FRACTION = 0.25  # of the mean interval; a reading that the next follows sooner was queued
_MAX_INTERVAL = 0.6  # s; a longer interval counts only this much in that mean


class WheelIncrements(NamedTuple):
    """The seconds and metres from each row to the next. At a break in the counts, dt is inf."""

    dt: Floats
    left: Floats
    right: Floats
    warnings: list[str]


def wheel_changes(log: Log, parameters: Parameters) -> WheelIncrements:
    """Convert a log's counts to metres, handling wraps, resets and gaps as the odometry does.

    Raises InputError if so many readings are bad that the units must be wrong.
    """
    if log.in_radians:
        modulus = parameters.encoder_modulus
        if modulus.is_integer():  # then it is that of the counts behind the angles
            modulus = modulus * math.tau / parameters.ticks_per_revolution
        parameters = replace(parameters, ticks_per_revolution=math.tau, encoder_modulus=modulus)
    increments, faults, fault_count = array("d"), [], 0

    def on_fault(warning: str) -> None:
        nonlocal fault_count
        fault_count += 1
        if fault_count <= _MAX_SHOWN_FAULTS:
            faults.append(f"{log.name}, at {log.time[len(increments) // 3]:.2f} s: {warning}")

    counter = WheelCounter(parameters, on_fault)
    for start in range(0, len(log.time), _CHUNK_SIZE):
        rows = slice(start, start + _CHUNK_SIZE)
        stamps = np.rint(log.time[rows] * 1e9).tolist()
        left_counts, right_counts = log.left[rows].tolist(), log.right[rows].tolist()
        for increment in map(counter.update, stamps, left_counts, right_counts):
            increments.fromlist([*increment] if increment else [math.inf, 0.0, 0.0])

    if fault_count > max(0.05 * len(log.time), _MAX_SHOWN_FAULTS):
        raise InputError(
            f"{faults[0]}; with {fault_count} such readings the tick units are probably wrong: "
            "check ticks_per_revolution, --ticks and the unit of time"
        )
    if fault_count > _MAX_SHOWN_FAULTS:
        faults.append(f"{log.name}: {fault_count - _MAX_SHOWN_FAULTS} more such readings")
    if warning := counter.doubt():
        faults.append(f"{log.name}: {warning}")
    dt, left, right = np.frombuffer(increments).reshape(-1, 3)[1:].T
    return WheelIncrements(dt, left, right, log.notes + faults)


def are_on_time(stamps: Floats) -> Flags:
    """Flag the readings with trustworthy stamps: of a burst, only the last has its true time."""
    intervals = np.diff(stamps)
    mean_interval = np.minimum(intervals, _MAX_INTERVAL).mean()
    return np.append(intervals > _BURST_FRACTION * mean_interval, True)
