"""What a fit has to say beside its values: flaws in the data, and what was left alone."""

import math
from collections.abc import Iterator

import numpy as np

from robo_sim.core.geometry import wrap
from robo_sim.studies.calibration.intervals import Estimate
from robo_sim.studies.calibration.model import (
    IMBALANCE,
    LAG,
    MOUNT,
    MOUNT_X,
    MOUNT_YAW,
    SCALE,
    TRACK,
)
from robo_sim.studies.calibration.noise import STAMP
from robo_sim.studies.calibration.result import TAPE_ERROR, Stretch, mean_errors
from robo_sim.studies.calibration.solver import Fit
from robo_sim.studies.calibration.whole_runs import noticeable_offsets

_NOTICEABLE_SHARE = 0.05  # of a log's way
_NOTICEABLE_JITTER = 0.03  # s
_DISAGREEING, _NOTICEABLE_DOUBT = 8.0, 0.015  # a margin, in the noise's deviations and as a share
_NAMED_LOGS = 3
_LITTLE_HELP = 0.7  # of the error, left after the fit


def about_left_out(fit: Fit) -> Iterator[str]:
    """Where wheels and reference were too far apart to learn from."""
    drive, is_outlier = fit.drive, fit.motions.is_known & ~fit.is_used
    runs = drive.run_at(fit.stamps[1:])
    shares = np.bincount(runs, fit.rolled * is_outlier) / (np.bincount(runs, fit.rolled) + 1e-9)
    for run in np.flatnonzero(shares > _NOTICEABLE_SHARE)[:_NAMED_LOGS]:
        first = fit.stamps[np.argmax(is_outlier & (runs == run))] - drive.offsets[run]
        yield (
            f"{drive.logs[run].name}: {shares[run]:.0%} of the wheels' way was left out, first at "
            f"{first:.1f} s: the robot was blocked or lifted, or the reference jumps or is wrong"
        )


def about_values(estimate: Estimate, reference: str, *, is_several: bool) -> Iterator[str]:
    """What was left alone or is doubtful, and how to fix it next time."""
    if SCALE not in estimate.free:
        cause = "from turns on the spot, a bare corridor or the ends of closed loops"
        yield (
            f"the scale can't be determined {'by a gyro' if reference == 'gyro' else cause}, so "
            "the mean radius is left alone and the track is relative to it; add straights, with "
            "scans of a room, a true pose or a tape measure"
        )
    if IMBALANCE not in estimate.free:
        stops = "stop now and then, which shows the gyro's bias, and " * (reference == "gyro")
        yield f"the radii's ratio can't be determined, so it is left alone; {stops}add straights"
    if TRACK not in estimate.free:
        yield (
            "wheel_separation can't be determined from these runs, which turn too little, so it "
            "is left alone; add runs that turn both ways"
        )
    if MOUNT_X not in estimate.free and MOUNT_YAW in estimate.free:
        yield "without turns the reference's place is left alone, and swapped wheels don't show"
    if len(estimate.folds) and is_several:
        margins, deviations = estimate.margins(np.copy), np.sqrt(estimate.covariance.diagonal())
        if (margins > np.maximum(_DISAGREEING * deviations, _NOTICEABLE_DOUBT))[
            [SCALE, TRACK]
        ].any():
            yield "the logs disagree by more than their noise: are they of one robot and floor?"
    if not len(estimate.folds):
        yield "too few runs of each kind to say how uncertain the values are; add more"


def about_reference(fit: Fit, reference: str, method: str) -> Iterator[str]:
    """A reference is usually meant to be on time, and a true pose to be the axle's."""
    estimate = Estimate.of(fit)
    outcome = "the fit allows for that" if method == "fit" else f"{method} ignores that, unlike fit"
    x, y, yaw, lag = estimate.unknowns[[*MOUNT, LAG]]
    *is_off_axle, is_late = noticeable_offsets(fit)
    jitter = math.sqrt(fit.noise.variances[STAMP])
    if LAG in fit.free and (is_late or jitter > _NOTICEABLE_JITTER):
        yield (
            f"the {reference} stamps are {abs(lag):.2f} s {'early' if lag < 0.0 else 'late'} "
            f"against the wheels', a lag that varies by {jitter:.2f} s; {outcome}"
        )
    if reference == "pose" and any(is_off_axle):
        yield (
            f"the truth is {round(100 * x, 1) + 0.0} cm ahead of the axle, "
            f"{round(100 * y, 1) + 0.0} cm to the left "
            f"and turned by {math.degrees(wrap(yaw)):.1f} deg; {outcome}"
        )
    if reference == "pose" and any(log.poses_are_odometry for log in fit.drive.logs):
        yield "the truth looks like an odometry; one made from these wheels repeats their errors"


def about_end_points(stretches: list[Stretch]) -> Iterator[str]:
    """A mix-up of directions or axes shows only as errors that no geometry mends."""
    before, after = mean_errors(stretches)
    if after > max(_LITTLE_HELP * before, TAPE_ERROR):
        yield (
            "the fit hardly reduces the end points' errors: either they are random, or cw and ccw "
            "are mixed up, or x is not ahead and y to the left"
        )
