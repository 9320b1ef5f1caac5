"""Cuts the drives into parts, and deals them out: some are fitted, the others are held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robo_sim.studies.twin.drive import WINDOW, Drive, Windows

PART = 4.0  # s; long enough to hold a motor's whole answer to a command
SETTLING = 3.0  # s after which motors have forgotten how they were turning
_STANDING = 0.002  # m/s; a slower wheel only trembles
_MOST_PARTS = 12  # for the fit, and as many to judge its values; more would only take longer


class Sample(NamedTuple):
    """Some of a drive's windows."""

    drive: Drive
    windows: Windows


class Split(NamedTuple):
    """Each has a sample for each drive with commands. No window straddles two parts."""

    fitted: list[Sample]
    judging: list[Sample]  # the most eventful of those that are held out
    held_out: list[Sample]


def split(drives: Sequence[Drive]) -> Split | None:
    """None unless the robot moves under commands in two parts.

    The parts are dealt in the order of how much the speeds change in them, so that both sides get
    starts, stops and turns, whatever the drive's rhythm.
    """
    samples = [Sample(drive, _commanded(drive)) for drive in drives if len(drive.commands)]
    numbers = [windows.starts // PART for _, windows in samples]
    parts = []
    for index, (drive, windows) in enumerate(samples):
        speeds = drive.speeds(windows)
        for number in np.unique(numbers[index]):
            inside = speeds[:, numbers[index] == number]
            parts.append(
                (np.abs(inside).max() > _STANDING, np.ptp(inside, axis=1).sum(), index, number)
            )
    if sum(moves for moves, *_ in parts) < 2:
        return None
    ranked = [(index, number) for _, _, index, number in sorted(parts, reverse=True)]

    def samples_of(chosen: Sequence[tuple[int, float]]) -> list[Sample]:
        masks = (
            np.isin(own, [number for index, number in chosen if index == wanted])
            for wanted, own in enumerate(numbers)
        )
        return [Sample(d, w.chosen(mask)) for (d, w), mask in zip(samples, masks, strict=True)]

    fitted, judging = ranked[: 2 * _MOST_PARTS : 2], ranked[1 : 2 * _MOST_PARTS : 2]
    return Split(*map(samples_of, (fitted, judging, judging + ranked[2 * _MOST_PARTS :])))


def _commanded(drive: Drive) -> Windows:
    """The windows for which all commands are known: a bag may begin in the midst of a drive."""
    windows, first = drive.windows(), max(drive.commands[0, 0], drive.time[0])
    opening = Windows(np.array([first - WINDOW]), np.array([first + 0.1 * WINDOW]))
    is_from_rest = np.abs(drive.speeds(opening)).max() < _STANDING
    known = windows.starts >= first + (0.0 if is_from_rest else SETTLING)
    return windows.chosen(known & (windows.starts // PART == windows.ends // PART))
