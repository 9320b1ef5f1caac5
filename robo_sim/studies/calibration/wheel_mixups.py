"""Mistakes that no multiplier can mend, found by comparing wheels and truth over short windows.

End points hide them: a square driven with swapped wheels closes as well as any.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry, body_motion
from robo_sim.core.parameters import Parameters

WINDOW = 0.5  # s
PLAUSIBLE_SCALE = (0.8, 1.25)
_FEWEST_WINDOWS = 4
_SOME_TURNING = 1.0  # rad

# How the real left and right wheel follow from the logged ones, and what that means.
_WIRINGS = {
    ((1, 0), (0, 1)): "",
    ((0, 1), (1, 0)): "the left and right wheels are swapped (or the truth's frame is mirrored)",
    ((-1, 0), (0, 1)): "the left wheel is reversed: negate left_wheel_radius_multiplier",
    ((1, 0), (0, -1)): "the right wheel is reversed: negate right_wheel_radius_multiplier",
    ((-1, 0), (0, -1)): "both wheels are reversed: negate both radius multipliers",
    ((0, -1), (-1, 0)): "",  # the same as a truth that faces backwards, which the fit reports
    ((0, -1), (1, 0)): "the wheels are swapped, and the one logged as right is reversed",
    ((0, 1), (-1, 0)): "the wheels are swapped, and the one logged as left is reversed",
}


class Windows(NamedTuple):
    """What the wheels and the truth did in each short window."""

    wheels: Floats  # two rows: left and right
    ahead: Floats
    sideways: Floats
    turn: Floats


def window_starts(rising: Floats | NDArray[np.intp], size: float) -> NDArray[np.intp]:
    """The index of the first value in each window of this size."""
    return np.unique(np.floor(rising / size), return_index=True)[1]


def refuse_mixups(
    name: str, time: Floats, wheels: Floats, truth: Floats, parameters: Parameters
) -> None:
    """`wheels` has each one's metres so far as its two rows, and `truth` a pose for each time."""
    marks = window_starts(time, WINDOW)
    dx, dy, turn = np.diff(truth[marks], axis=0).T
    rolled, track = np.diff(wheels[:, marks], axis=1), WheelGeometry.of(parameters).track
    moved = np.hypot(dx, dy) + 0.5 * track * np.abs(np.nan_to_num(turn))
    # Wheels that spin under a standing robot say nothing of their wiring.
    usable = (np.diff(time[marks]) < 4.0 * WINDOW) & (
        moved > 0.1 * np.percentile([0.0, *moved], 95)
    )
    if usable.sum() < _FEWEST_WINDOWS:
        return
    if np.isfinite(turn).all():
        shift = (dx + 1j * dy) * np.exp(-1j * (truth[marks[:-1], 2] + 0.5 * turn))
        # A marker may be mounted askew, so ahead is the line that it mostly moves along.
        askew = 0.5 * np.angle(np.sum(shift[usable] ** 2))
        shift *= np.exp(-1j * askew)
        if abs(askew) > 0.25 * math.pi and shift.real @ rolled.sum(axis=0) < 0.0:
            shift = -shift
        windows = Windows(rolled[:, usable], shift.real[usable], shift.imag[usable], turn[usable])
        if verdict := _verdict(windows, track):
            raise InputError(f"{name}: {verdict}")
    distance = np.abs(rolled.mean(axis=0))
    straight = usable & (distance > 0.7 * np.abs(rolled).mean(axis=0))
    ratios = np.hypot(dx, dy)[straight] / distance[straight]
    low, scale, high = (
        np.percentile(ratios, (30, 50, 70)) if len(ratios) >= _FEWEST_WINDOWS else (1, 1, 1)
    )
    if not PLAUSIBLE_SCALE[0] < scale < PLAUSIBLE_SCALE[1] and high < 1.2 * low:
        ticks = parameters.ticks_per_revolution
        raise InputError(
            f"{name}: the truth moves {scale:.4g} times as far as the ticks say, so "
            f"the tick units are wrong: ticks_per_revolution {ticks / scale:.5g} would fit, not "
            f"{ticks:g} (or check wheel_radius, --ticks and the truth's unit)"
        )


def _verdict(windows: Windows, track: float) -> str:
    moves = np.hypot(windows.ahead, windows.sideways).sum() > 2.0 * track
    turns = np.abs(windows.turn).sum() > _SOME_TURNING
    swing = track * np.abs(windows.turn).sum()  # of a marker that is off the axle
    if (
        moves
        and np.abs(windows.sideways).sum() > 0.5 * np.abs(windows.ahead).sum() + 2.0 * track + swing
    ):
        return "the truth's yaw doesn't point along its motion: check its unit, axes and columns"

    def agreement(wiring: tuple[tuple[int, int], ...]) -> float:
        left, right = np.array(wiring) @ windows.wheels
        distance, turn = body_motion(left, right, track)
        pairs = [(windows.ahead, distance)] if moves else []
        if turns:
            pairs.append((windows.turn, turn))
        cosines = [a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1.0) for a, b in pairs]
        return float(np.mean(cosines)) if cosines else 0.0

    scores = {wiring: agreement(wiring) for wiring in _WIRINGS}
    best, as_logged = max(scores.values()), next(iter(scores.values()))
    if best < 0.85 or best - as_logged < 0.25:
        return ""
    return next(_WIRINGS[wiring] for wiring, score in scores.items() if score > best - 0.02)
