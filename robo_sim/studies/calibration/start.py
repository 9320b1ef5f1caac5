"""A first look, which assumes no size: the wheels' wiring, rough values, and what can be fitted."""

import functools
import itertools
import math

import numpy as np

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.core.kinematics import body_motion
from robo_sim.studies.calibration import model
from robo_sim.studies.calibration.model import AS_GIVEN, LAG, MOUNT_YAW, SCALE, TRACK, Drive
from robo_sim.studies.calibration.motions import HOW_TO_DRIVE, UNUSUAL, Motions, UnreliableError

_LAGS = np.linspace(-5.0, 5.0, 201)  # s
_DOUBT = 0.05  # of correlation, against each second of lag and against a mistake in the wiring
_CONVINCING = 0.8  # the correlation at which a mistake is named
_UNSEEN = 0.02  # what a motion that the reference is blind to counts against a guess
_SOME_TURNING = 0.3  # rad between the two furthest headings
_SOME_DRIVING = 0.15  # of the wheels' way

# By the signs that make the wheels fit: the mistake if the sensor faces ahead, and if backwards.
_MISTAKES = {
    (-1, 1): (
        "the left wheel is reversed (negate left_wheel_radius_multiplier)",
        "the wheels are swapped, and the one logged as right is reversed",
    ),
    (1, -1): (
        "the right wheel is reversed (negate right_wheel_radius_multiplier)",
        "the wheels are swapped, and the one logged as left is reversed",
    ),
    (-1, -1): (
        "both wheels are reversed (negate both radius multipliers)",
        "the left and right wheels are swapped",
    ),
}


class WiringError(UnreliableError):
    """A mistake that no correction of a size can mend."""


def rough_start(drive: Drive, motions: Motions, mirrored: str) -> Floats:
    """By the lag and the signs with which the wheels correlate best with the reference.

    `mirrored` says how the reference could turn the wrong way itself.
    """
    known, (ahead, left, turns) = motions.is_known, np.nan_to_num(motions.steps).T
    shifts = (ahead + 1j * left) * np.exp(-0.5j * turns)  # as seen at the mean heading
    intervals = np.diff(motions.stamps)[known]
    bias = 0.0 if shifts.any() else np.median(turns[known] / intervals)  # a gyro's is no turning
    turning = np.ptp(np.cumsum(turns[known] - bias * intervals))
    turns *= motions.has_headings and turning > _SOME_TURNING
    sizes = np.abs(shifts) + 0.5 * drive.track * np.abs(turns)
    # Most steps may be blocked ones, or for a gyro straight ones, so each counts by its size.
    ranked = np.sort(sizes)
    usual = ranked[np.searchsorted(ranked.cumsum(), (0.5 if shifts.any() else 0.9) * ranked.sum())]
    moves = (
        motions.are_of_usual_length(drive) & (usual / UNUSUAL < sizes) & (sizes < usual * UNUSUAL)
    )
    shifts, turns = shifts[moves], turns[moves]
    seen = np.maximum([[shifts.any()], [motions.has_headings]], _UNSEEN)

    @functools.lru_cache(maxsize=1)
    def rolled_by(lag: float) -> Floats:
        return np.diff(drive.wheels_at(motions.stamps - lag))[:, moves]

    def wheels(lag: float, signs: tuple[int, int]) -> tuple[Floats, Floats]:
        left, right = rolled_by(lag)
        return body_motion(signs[0] * left, signs[1] * right, 2.0)

    def correlation(guess: tuple[float, tuple[int, int]]) -> float:
        distances, swings = wheels(*guess)
        agreement = abs(distances @ shifts) / _norm(shifts) + swings @ turns / _norm(turns)
        doubt = _DOUBT * (abs(guess[0]) + (guess[1] in _MISTAKES))
        return float(agreement / _norm(seen * (distances, swings)) - doubt)

    lags = _LAGS.tolist() if drive.interval < model.SPARSE else [0.0]
    wirings = [(1, 1), *(_MISTAKES if motions.has_headings else ())]
    lag, signs = max(itertools.product(lags, wirings), key=correlation)
    distances, swings = wheels(lag, signs)
    travel = _ratio(shifts, distances, swings)
    if signs in _MISTAKES and correlation((lag, signs)) < _CONVINCING:
        raise UnreliableError(unexplained(mirrored))
    if signs in _MISTAKES:
        likely = [_MISTAKES[signs][travel.real < 0.0]] if travel else list(_MISTAKES[signs])
        raise WiringError("; or ".join(likely + [mirrored] * (signs == (-1, -1))))
    start = np.array(AS_GIVEN)
    start[SCALE] = abs(travel) or 1.0
    turn_gain = abs(_ratio(0.5 * drive.track * turns, swings, distances))
    start[TRACK] = start[SCALE] / turn_gain if turn_gain else 1.0
    start[[MOUNT_YAW, LAG]] = -np.angle(travel) * motions.has_headings, lag
    return start


def unexplained(mirrored: str) -> str:
    """What to check when nothing fits."""
    return (
        "no wheel geometry explains the reference: the robot was mostly blocked or lifted, or the "
        f"wheels' sides, signs, clock or encoder_modulus are wrong, or {mirrored}"
    )


def _norm(values: Floats | Complexes) -> float:
    return float(np.linalg.norm(values)) or 1.0


def _ratio(measured: Floats | Complexes, by_wheels: Floats, other: Floats) -> complex:
    """Of the sums over the steps in which both show most of this motion; 0 if none shows any."""
    products = np.abs(measured * by_wheels) * (np.abs(by_wheels) > _SOME_DRIVING * np.abs(other))
    if not products.any():
        return 0j
    chosen = products >= np.median(products[products > 0.0])
    return complex(measured[chosen] @ np.sign(by_wheels[chosen]) / np.abs(by_wheels[chosen]).sum())


def observable(drive: Drive, motions: Motions, start: Floats) -> list[int]:
    """The unknowns that such motions can fix at all."""
    wheels = np.diff(drive.wheels_at(motions.stamps - start[LAG]))[:, motions.is_known]
    distances, turns = body_motion(wheels[0], wheels[1], start[TRACK] / start[SCALE] * drive.track)
    some_way = _SOME_DRIVING * np.abs(wheels).mean(axis=0).sum()
    drives = np.abs(distances).sum() > some_way
    # Turning that always goes with the same distance could as well be unequal wheels.
    alike = distances * (turns @ distances) / (distances @ distances) if drives else 0.0
    turning_varies = np.ptp(np.append(0.0, np.cumsum(turns - alike))) > _SOME_TURNING
    if not turning_varies and abs(np.sum(alike)) > 0.5 * math.pi:
        raise UnreliableError(
            "the robot always turns alike, and on one circle the radii and the track can't be told "
            f"apart; {'add squares the other way round' if drive.is_taped else HOW_TO_DRIVE}"
        )
    has_shifts = np.isfinite(motions.steps[:, 0]).any()
    has_turns = np.isfinite(motions.steps[:, 2]).any() and motions.has_headings
    # A closed loop closes at any scale.
    way = np.nansum(np.hypot(*motions.steps[:, :2].T)) / start[SCALE]
    gets_away = drives and way > 0.5 * some_way
    wanted = {
        SCALE: gets_away,
        model.IMBALANCE: drives,
        TRACK: turning_varies and (drives or has_turns),
        model.MOUNT_X: turning_varies and has_shifts,
        model.MOUNT_Y: turning_varies and has_shifts,
        MOUNT_YAW: gets_away and has_turns,
        LAG: drive.interval < model.SPARSE,
        model.GYRO_BIAS: not has_shifts,
    }
    return [index for index, is_wanted in wanted.items() if is_wanted]
