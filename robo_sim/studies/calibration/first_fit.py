"""A first look at the shortest motions: whether the drive can tell anything, and what."""

import contextlib
import math

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import body_motion
from robo_sim.studies.calibration.drive import (
    GYRO_BIAS,
    IMBALANCE,
    LAG,
    MOUNT_X,
    MOUNT_Y,
    MOUNT_YAW,
    SCALE,
    TRACK,
    Drive,
    factors_of,
)
from robo_sim.studies.calibration.fit import Fit, first_guess
from robo_sim.studies.calibration.motions import Motions
from robo_sim.studies.calibration.references.scan_matching import APART_DISTANCE
from robo_sim.studies.calibration.references.scans import ScanReference

FEWEST_STEPS = 8
_SOME_TURNING, _SOME_DRIVING = 0.06, 0.15  # shares of the wheels' way
_WORST_SCATTER = 0.25  # of a step's length
_A_CIRCLE = 0.03  # likewise a share
_CLEARLY_BETTER = 0.7  # of the product of the scatters
_UPSIDE_DOWN = "whether the lidar is upside down (then record /tf_static too)"
HOW_TO_DRIVE = "drive for a minute on open floor, with straights and with turns both ways"


class UnreliableError(Exception):
    """The drive can't tell. The message says why, and what to do."""


def steps_by_scans(scans: ScanReference, drive: Drive, doubts: Floats) -> Motions:
    """Matched twice, the second time with the mount, the wheels and the beams' order known.

    A lidar may list its beams backwards in time, or sweep though its messages don't say so.
    Undoing such a sweep the wrong way puts the track several per cent off.
    """
    unknowns = fit_steps(drive, scans.motions(scans.likeliest_mount()), doubts).unknowns
    if scans.is_swept:
        stated, fits = scans.beam_order, {}
        for order in (1, -1, 0):
            scans.beam_order = order
            with contextlib.suppress(UnreliableError):
                fits[order] = fit_steps(drive, scans.some_motions(unknowns), doubts)
        misfits = {
            order: fit.scatters[0].prod() * (_CLEARLY_BETTER if order == stated else 1.0)
            for order, fit in fits.items()
        }
        scans.beam_order = min(misfits, key=misfits.__getitem__, default=stated)
        unknowns = fits[scans.beam_order].unknowns if fits else unknowns
    return scans.motions(unknowns)


def fit_steps(drive: Drive, steps: Motions, doubts: Floats) -> Fit:
    """A first fit, to the shortest motions. It tells which of them can be trusted."""
    moving = steps.chosen(~steps.are_blocked(drive)) if len(steps.times) else steps
    if len(moving.times) < FEWEST_STEPS:
        cause = "the drive is too short"
        if len(steps.times) > 2 * len(moving.times):
            cause = (
                "the wheels turn but the robot hardly moves: it is blocked or lifted, or "
                "wheel_radius or ticks_per_revolution is far off"
            )
        elif steps.blind is not None and drive.rolled[-1] > 20.0 * APART_DISTANCE:
            cause = (
                f"hardly any scans match; check the walls' range, the wheels' sides and "
                f"{_UPSIDE_DOWN}"
            )
        raise UnreliableError(f"{cause}; {HOW_TO_DRIVE}")
    free = fixable(drive, moving)
    fit = Fit(drive, [moving], first_guess(drive, moving, free), free, doubts)
    ratios = np.array(factors_of(fit.unknowns))
    if (
        fit.scatters[0].max() > _WORST_SCATTER * moving.span
        or fit.weights[0].mean() < 0.5
        or np.abs(ratios - 1.25).max() > 0.75
    ):
        upright = "gyro_scale" if steps.blind is None else _UPSIDE_DOWN
        raise UnreliableError(
            "no wheel geometry explains the reference; check the wheels' sides and signs, "
            f"ticks_per_revolution, the clocks and {upright}, and drive where the wheels grip"
        )
    return fit


def fixable(drive: Drive, steps: Motions) -> list[int]:
    """The unknowns that such motions can fix at all."""
    left, right = np.diff(drive.wheels_at(steps.times[:, [0, -1]]))[:, :, 0]
    distance, swing = body_motion(left, right, 2.0)
    way = math.hypot(np.linalg.norm(distance), np.linalg.norm(swing)) or 1.0
    drives = np.linalg.norm(distance) > _SOME_DRIVING * way
    # Turning that always goes with the same distance could as well be unequal wheels.
    alike = distance * (swing @ distance) / (distance @ distance) if drives else 0.0
    turns = np.linalg.norm(swing - alike) > _SOME_TURNING * way
    if not turns and np.linalg.norm(alike) > _A_CIRCLE * way:
        raise UnreliableError(
            "the robot always turns alike, and on one circle the radii, the track and the mount "
            f"can't be told apart; {HOW_TO_DRIVE}"
        )
    has_shifts, has_turns = steps.shifts is not None, steps.turns is not None
    wanted = {
        SCALE: drives and has_shifts,
        IMBALANCE: drives,
        TRACK: turns and (drives or has_turns),
        MOUNT_X: turns and has_shifts,
        MOUNT_Y: turns and has_shifts,
        MOUNT_YAW: drives and has_shifts and has_turns,
        LAG: drive.shows_lag,
        GYRO_BIAS: not has_shifts,
    }
    return [index for index, is_wanted in wanted.items() if is_wanted]
