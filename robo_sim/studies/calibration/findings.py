"""What a fit has to say beside its values: flaws in the data, and the paths for its figure."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from robo_sim.core.geometry import Floats, wrap
from robo_sim.files.logs.log import Log
from robo_sim.studies.calibration.drive import (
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
from robo_sim.studies.calibration.fit import Fit
from robo_sim.studies.calibration.motions import Motions, Samples
from robo_sim.studies.calibration.outcome import Tracks

NOTICEABLE_OFFSET = 0.05  # of the track
NOTICEABLE_ANGLE = math.radians(1.0)
NOTICEABLE_LAG = 0.05  # s
_SAME_SCALE = 5e-4
_SUSPECT = 5.0  # times the other runs' error
_DRAWN_WAY, _MOST_DRAWN = 12.0, 24  # m of one path, since slip drowns a longer one; and paths


def is_made_of_the_wheels(logs: Sequence[Log], fit: Fit) -> bool:
    """A real reference can't know how the ticks were rounded. An odometry does."""
    (steps,), (scatter,) = fit.sets, fit.scatters
    if steps.turns is None:
        return False
    is_odometry = any(log.poses_are_odometry for log in logs)
    # One that has its own rate, or a gyro's heading, still has just the wheels' distances.
    if is_odometry and SCALE in fit.free and abs(fit.unknowns[SCALE] - 1.0) < _SAME_SCALE:
        return True
    turning = np.abs(fit.residuals[0][np.abs(steps.turns) > 1e-3])
    counted = all(np.array_equal(log.left, np.round(log.left)) for log in logs)
    exact = float((np.median(turning, axis=0) if len(turning) else scatter).max()) < max(
        0.02 * fit.drive.tick, 1e-7
    )
    return exact and ((counted and len(turning) > 0) or is_odometry)


def about_odometry(logs: Sequence[Log]) -> Iterator[str]:
    """A truth that differs from the wheels, but is named like something made of them."""
    if any(log.poses_are_odometry for log in logs):
        yield "the truth looks like an odometry; one made from these wheels repeats their errors"


def about_left_out(drive: Drive, spans: Floats, logs: Sequence[Log]) -> Iterator[str]:
    """Where wheels and reference were too far apart to learn from."""
    share = np.diff(drive.rolled_at(spans)).sum() / drive.rolled[-1]
    if share > 0.03:
        run = int(np.searchsorted(drive.offsets, spans[0, 0], "right")) - 1
        yield (
            f"{share:.0%} of the wheels' way was left out, first in {logs[run].name} at "
            f"{spans[0, 0] - drive.offsets[run]:.1f} s: the robot was blocked or lifted, or the "
            f"reference jumps"
        )


def about_open_values(fit: Fit, reference: str) -> Iterator[str]:
    """What was left alone, and how to fix it next time."""
    if SCALE not in fit.free:
        cause = (
            "by a gyro"
            if reference == "gyro"
            else "from turns on the spot or along a bare corridor"
        )
        yield (
            f"the scale can't be determined {cause}, so the mean radius is left alone and "
            "the track is relative to it; add straights, with scans of a room or a true pose"
        )
    if IMBALANCE not in fit.free:
        advice = "add long straights"
        if reference == "gyro":
            advice = "stop now and then, which shows the gyro's bias, and " + advice
        yield f"the ratio of the radii can't be determined, so it is left alone; {advice}"
    if TRACK not in fit.free:
        yield (
            "wheel_separation can't be determined from these runs (only straight, or always "
            "turning alike), so it is left alone; add runs that turn both ways"
        )
    if MOUNT_X not in fit.free and MOUNT_YAW in fit.free:
        yield "without turns the reference's place on the robot is unknown, and taken as x 0, y 0"
        if reference == "scan":
            yield "if the lidar is upside down and /tf_static doesn't say so, the radii are swapped"
    if max(abs(math.log(factor)) for factor in factors_of(fit.unknowns)) > math.log(1.25):
        yield "a correction is over 25%: check wheel_radius, wheel_separation and the logs"


def about_mount(fit: Fit, margins: Floats) -> Iterator[str]:
    """A true pose is usually meant to be the axle's, now. The fit allows for one that is not."""
    found = fit.unknowns.copy()
    found[MOUNT_YAW] = wrap(found[MOUNT_YAW])
    clear = np.abs(found) - 1.5 * margins
    parts = [
        f"{abs(found[index]) * factor:.{decimals}f} {words[int(found[index] < 0.0)]}"
        for index, least, factor, decimals, words in (
            (
                MOUNT_X,
                NOTICEABLE_OFFSET * fit.drive.track,
                100,
                1,
                ("cm ahead of the axle", "cm behind the axle"),
            ),
            (
                MOUNT_Y,
                NOTICEABLE_OFFSET * fit.drive.track,
                100,
                1,
                ("cm to the left", "cm to the right"),
            ),
            (
                MOUNT_YAW,
                NOTICEABLE_ANGLE,
                180 / math.pi,
                1,
                ("deg turned to the left", "deg turned to the right"),
            ),
            (LAG, NOTICEABLE_LAG, 1, 2, ("s late", "s early")),
        )
        if clear[index] > least
    ]
    if parts:
        yield f"the truth is {', '.join(parts)}; the fit allows for that"
    if abs(found[MOUNT_YAW]) > 0.75 * math.pi:
        yield "if the truth doesn't face backwards, the wheels are swapped and reversed"


def about_runs(fit: Fit, logs: Sequence[Log]) -> Iterator[str]:
    """A run that the geometry of the others doesn't explain."""
    motions, misses = fit.sets[-1], np.linalg.norm(fit.residuals[-1], axis=1)
    runs = np.searchsorted(fit.drive.offsets, motions.times[:, 0], "right") - 1
    worst = {run: float(misses[runs == run].max()) for run in np.unique(runs).tolist()}
    for run, miss in worst.items() if len(worst) > 2 else ():
        usual = float(np.median([other for key, other in worst.items() if key != run]))
        if miss > max(_SUSPECT * usual, 0.01):
            yield (
                f"{logs[run].name}: its truth disagrees with the rest, by up to {miss * 100:.1f} "
                f"cm ({miss / max(usual, 1e-9):.0f} times their error); try again without it"
            )


def tracks_of(
    drive: Drive, steps: Motions, samples: Samples | None, before: Floats, after: Floats
) -> list[Tracks]:
    """Unbroken stretches of the reference, each with the odometry laid on its start."""
    starts = steps.times[:, 0]
    stretch = (
        np.floor(drive.rolled_at(starts) / _DRAWN_WAY) if len(drive.offsets) == 1 else 0.0 * starts
    )
    breaks = np.flatnonzero((starts[1:] > steps.times[:-1, 1]) | (np.diff(stretch) > 0.0)) + 1
    chains = sorted(np.split(np.arange(len(starts)), breaks), key=len, reverse=True)
    tracks = []
    for rows in (
        chain for chain in chains[:_MOST_DRAWN] if len(chain) > max(len(chains[0]) / 5, 1)
    ):
        times = np.append(starts[rows], steps.times[rows[-1], 1])
        paths = [drive.sensor(unknowns, times) for unknowns in (before, after)]
        if samples is None:  # scans give only the steps
            assert steps.shifts is not None
            assert steps.turns is not None
            assert steps.blind is not None
            middles = after[MOUNT_YAW] + np.cumsum(steps.turns[rows]) - 0.5 * steps.turns[rows]
            believed = np.diff(paths[1][0]) * np.exp(-0.5j * (paths[1][1][1:] + paths[1][1][:-1]))
            blind = steps.blind[rows]
            shifts = (
                steps.shifts[rows] + blind * ((believed - steps.shifts[rows]) * blind.conj()).real
            )
            places, yaw = np.append(0.0, np.cumsum(shifts * np.exp(1j * middles))), after[MOUNT_YAW]
        elif samples.places is None:
            assert samples.yaws is not None
            headings = (
                samples.yaws[np.searchsorted(samples.time, times)],
                paths[0][1],
                paths[1][1],
            )
            tracks.append(
                Tracks(*(np.column_stack((times, np.degrees(yaws - yaws[0]))) for yaws in headings))
            )
            continue
        else:
            places, yaw = samples.places[np.searchsorted(samples.time, times)], None
        laid = []
        for path, yaws in paths:
            early = slice(0, max(len(path) // 8, 2))
            aligned = np.angle(np.sum((places - places[0])[early] * (path - path[0])[early].conj()))
            laid.append(
                places[0]
                + (path - path[0]) * np.exp(1j * (aligned if yaw is None else yaw - yaws[0]))
            )
        tracks.append(
            Tracks(*(np.column_stack((path.real, path.imag)) for path in (places, *laid)))
        )
    return tracks
