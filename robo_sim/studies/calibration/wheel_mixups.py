"""Mistakes that no multiplier can mend, found by comparing wheels and truth over short windows.

End points hide them: a square driven with swapped wheels closes as well as any.
"""

import statistics
from collections import Counter
from typing import NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, in_frame_of
from robo_sim.core.kinematics import body_motion
from robo_sim.core.parameters import Parameters
from robo_sim.studies.calibration.stretches import Factors, Stretch, window_starts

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
    ((0, -1), (-1, 0)): "the wheels are swapped and reversed (or the truth faces backwards)",
    ((0, -1), (1, 0)): "the wheels are swapped, and the one logged as right is reversed",
    ((0, 1), (-1, 0)): "the wheels are swapped, and the one logged as left is reversed",
}


class Windows(NamedTuple):
    """What the wheels and the truth did in each short window."""

    wheels: Floats  # two rows: left and right
    ahead: Floats
    sideways: Floats
    turn: Floats


def windows_of(stretch: Stretch) -> Windows | None:
    """None if the truth is too sparse to have short windows."""
    if not np.isfinite(stretch.time).all():
        return None
    marks = window_starts(stretch.time, WINDOW)
    short = np.diff(stretch.time[marks]) < 4.0 * WINDOW
    if short.sum() < _FEWEST_WINDOWS:
        return None
    totals = np.cumsum(np.pad([stretch.left, stretch.right], ((0, 0), (1, 0))), axis=1)
    truth = stretch.truth[marks]
    dx, dy, turn = np.diff(truth, axis=0).T
    ahead, sideways = in_frame_of(truth[:-1, 2] + 0.5 * turn, dx, dy)
    wheels = np.diff(totals[:, stretch.rows[marks]], axis=1)
    return Windows(wheels[:, short], ahead[short], sideways[short], turn[short])


def refuse_mixups(runs: list[Stretch], parameters: Parameters) -> None:
    """Raise InputError for a mistake that most runs show."""
    judged = [(run, windows) for run in runs if (windows := windows_of(run))]
    if not judged:
        return
    verdicts = [_verdict(windows, run.track) for run, windows in judged]
    verdict, votes = Counter(filter(None, verdicts)).most_common(1)[0] if any(verdicts) else ("", 0)
    if 2 * votes >= len(verdicts):
        raise InputError(f"{judged[verdicts.index(verdict)][0].name}: {verdict}")

    scales = [scale for _, windows in judged if (scale := _scale(windows))]
    scale = statistics.median(scales) if scales else 1.0
    if not PLAUSIBLE_SCALE[0] < scale < PLAUSIBLE_SCALE[1]:
        ticks = parameters.ticks_per_revolution
        raise InputError(
            f"{judged[0][0].name}: the truth moves {scale:.4g} times as far as the ticks say, so "
            f"the tick units are wrong: ticks_per_revolution {ticks / scale:.5g} would fit, not "
            f"{ticks:g} (or check wheel_radius, --ticks and the truth's unit)"
        )


def rough_factors(runs: list[Stretch]) -> Factors:
    """A linear estimate from the windows, which brings the fit near enough to converge."""
    found = [windows for run in runs if (windows := windows_of(run))]
    if not found:
        return Factors()
    pooled = Windows(*(np.hstack(parts) for parts in zip(*found, strict=True)))
    scale = _scale(pooled) or 1.0
    left, right = scale * pooled.wheels
    # turn * track = (1 + steering) (right - left) + bending (right + left)
    design = np.column_stack((right - left, right + left))
    surplus = pooled.turn * runs[0].track - (right - left)
    ridge = (0.1 * runs[0].track) ** 2 * np.eye(2)
    steering, bending = np.linalg.solve(design.T @ design + ridge, design.T @ surplus)
    track = 1.0 / min(max(1.0 + steering, 0.3), 3.0)
    imbalance = min(max(bending * track, -0.3), 0.3)
    scale = min(max(scale, 0.5), 2.0)
    return Factors(scale * (1.0 - imbalance), scale * (1.0 + imbalance), track)


def _scale(windows: Windows) -> float | None:
    """True distance over the wheels'; None if the robot goes nowhere."""
    distance = windows.wheels.mean(axis=0)
    if (
        np.abs(distance).sum() < 0.2 * np.abs(windows.wheels).mean(axis=0).sum()
        or not distance.any()
    ):
        return None
    return float(windows.ahead @ distance / (distance @ distance))


def _verdict(windows: Windows, track: float) -> str:
    moves = np.hypot(windows.ahead, windows.sideways).sum() > 2.0 * track
    turns = np.abs(windows.turn).sum() > _SOME_TURNING
    if moves and np.abs(windows.sideways).sum() > 0.5 * np.abs(windows.ahead).sum() + 2.0 * track:
        return "the truth's yaw doesn't point along its motion: check its unit, axes and columns"

    def agreement(wiring: tuple[tuple[int, int], ...]) -> float:
        left, right = np.array(wiring) @ windows.wheels
        distance, turn = body_motion(left, right, track)
        pairs = [(windows.ahead, distance)] if moves else []
        if turns:
            pairs.append((windows.turn, turn))
        cosines = [a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1.0) for a, b in pairs]
        return float(np.mean(cosines)) if cosines else 0.0

    scores = {verdict: agreement(wiring) for wiring, verdict in _WIRINGS.items()}
    best = max(scores.values())
    if best < 0.85 or best - scores[""] < 0.25:
        return ""
    return next(verdict for verdict, score in scores.items() if score > best - 0.02)
