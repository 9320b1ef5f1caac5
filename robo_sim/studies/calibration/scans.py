"""Raw scans as a reference: which to match, and the motions that they give.

A real lidar's scans wobble by millimetres each, and such errors add up along a chain of pairs. So
every scan of a stride is matched to one keyframe, and together they make the next keyframe.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats, Pose, compose, inverse
from robo_sim.core.kinematics import body_motion
from robo_sim.studies.calibration import icp
from robo_sim.studies.calibration.model import LAG, MOUNT_YAW, SCALE, TRACK, Drive
from robo_sim.studies.calibration.motions import (
    HOW_TO_DRIVE,
    Motions,
    UnreliableError,
    spaced_samples,
)

_STRIDE_DISTANCE, _STRIDE_TURN = 0.3, 0.6  # m and rad, over which scans still see the same walls
_FEWEST_STRIDES = 3.0
_MATCHES, _TRIAL_MATCHES = 400, 80  # about so many in all; on a long drive, one for each stride
_FIRST_PAIRS, _FIRST_APART = 50, 0.25  # how many, and s: soon enough to match without a guess
_MOST_POINTS = 1000  # of a scan
_FAIR_MATCH, _GOOD_MATCH = 0.25, 0.6  # qualities: to be used; not to be tried from another start
_CLEARLY_BETTER = 1.1  # times the quality; only then is the wheels' guess given up
_DRAWN_SCANS, _DRAWN_WAY = 60, 5.0  # how many, and over how many metres

OnProgress = Callable[[int, int], object]  # done, and of how many


class Scans:
    """`sweep` is 1 if the beams were measured as they are listed, -1 if backwards, 0 if at once."""

    def __init__(self, drive: Drive, on_progress: OnProgress) -> None:
        self._drive, self._on_progress = drive, on_progress
        scans = [
            scan._replace(time=offset + scan.time)
            for log, offset in zip(drive.logs, drive.offsets, strict=True)
            for scan in log.scans
            if np.isfinite(scan.ranges).any()
        ]
        if len(scans) < 2:
            raise UnreliableError("the scans are empty: no beam hits anything; drive among walls")
        self.scans = sorted(scans, key=lambda scan: scan.time)
        self._stamps = np.array([scan.time for scan in self.scans])
        self.sweep = int(self.scans[0].says_it_sweeps)

    def first_motions(self) -> Motions:
        """Some pairs from all along the drive, matched without the wheels."""
        stamps, rolled = self._stamps, self._drive.rolled_at(self._stamps)
        marks = rolled[0] + np.ptp(rolled) * (np.arange(_FIRST_PAIRS) + 0.5) / _FIRST_PAIRS
        firsts = np.unique(np.searchsorted(rolled, marks, "right") - 1)
        seconds = np.searchsorted(stamps, stamps[firsts] + _FIRST_APART).clip(max=len(stamps) - 1)
        pairs = np.column_stack((firsts, seconds))
        steps = np.full((pairs.size - 1, 3), math.nan)
        for number, pair in enumerate(pairs):
            found = icp.match_unguided(*(icp.Outline(self._points(index)[1]) for index in pair))
            if found.quality > _FAIR_MATCH and not found.unmeasured.any():
                steps[2 * number] = found.step
        return Motions(stamps[pairs.ravel()], steps)

    def motions(self, unknowns: Floats, *, is_trial: bool = False) -> Motions:
        """From the wheels' guesses. A trial takes fewer scans, of the part that turns most."""
        drive, times = self._drive, self._stamps - unknowns[LAG]
        left, right = unknowns[SCALE] * np.diff(drive.wheels_at(np.append(times[0], times)))
        distances, turns = body_motion(left, right, unknowns[TRACK] * drive.track)
        strides = np.cumsum(np.hypot(distances / _STRIDE_DISTANCE, turns / _STRIDE_TURN))
        if strides[-1] < _FEWEST_STRIDES:
            raise UnreliableError(f"the drive is too short; {HOW_TO_DRIVE}")
        count = _TRIAL_MATCHES if is_trial else _MATCHES
        chosen = spaced_samples(drive, times, strides, min(strides[-1] / count, 1.0))
        if is_trial and len(chosen) > count:
            turned = np.cumsum(np.abs(turns))[chosen]
            chosen = chosen[np.argmax(turned[count:] - turned[:-count]) :][:count]
        steps, covariances, unmeasured = self._follow(chosen, strides[chosen], unknowns)
        steps[~drive.is_whole(times[chosen])] = math.nan
        drift = covariances[1:] * np.diff(strides[chosen])[:, None, None]
        return Motions(self._stamps[chosen], steps, drift, covariances, unmeasured[1:])

    def _follow(
        self, chosen: NDArray[np.intp], strides: Floats, unknowns: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The steps between these scans; and each match's covariance, and what it left open."""
        stamps, steps = self._stamps[chosen], np.full((len(chosen) - 1, 3), math.nan)
        covariances, unmeasured = np.zeros((2, len(chosen), 3, 3))
        outlines = (icp.Outline(self._deskewed(index, unknowns)) for index in chosen)
        key, keyframe, pose, gathered = 0, next(outlines), Pose(), list[Complexes]()
        for row, outline in enumerate(outlines, 1):
            guess = self._drive.steps(unknowns, stamps[[key]], stamps[[row]])[0]
            found = _match(keyframe, outline, guess)
            before, pose, is_fair = pose, Pose(*found.step), found.quality > _FAIR_MATCH
            if is_fair:
                steps[row - 1] = compose(inverse(before), pose)
                covariances[row] = _seen_at(pose.yaw, found.covariance)
                unmeasured[row] = _seen_at(before.yaw, found.unmeasured)
            origin, rotation = complex(pose.x, pose.y), np.exp(1j * pose.yaw)
            gathered = [*(gathered if is_fair else []), origin + outline.points * rotation]
            if not is_fair or strides[row] - strides[key] >= 1.0:
                keyframe = icp.Outline((np.concatenate(gathered) - origin) / rotation)
                key, pose, gathered = row, Pose(), []
            self._on_progress(row, len(steps))
        return steps, covariances, unmeasured

    def overlays(self, before: Floats, after: Floats) -> list[Floats]:
        """The x and y of the first scans' points, each placed by the odometry before and after."""
        rolled = after[SCALE] * self._drive.rolled_at(self._stamps)
        marks = rolled[0] + np.linspace(0.0, _DRAWN_WAY, _DRAWN_SCANS)[1:]
        chosen = np.unique(np.searchsorted(rolled, marks).clip(max=len(rolled) - 1))
        unbroken = np.logical_and.accumulate(self._drive.is_whole(self._stamps[chosen]))
        return [self._overlay(chosen[np.append(True, unbroken)], each) for each in (before, after)]

    def _overlay(self, chosen: NDArray[np.intp], unknowns: Floats) -> Floats:
        places, yaws = self._drive.sensor(unknowns, self._stamps[chosen])
        placed = [
            place - places[0] + self._deskewed(index, unknowns) * np.exp(1j * yaw)
            for index, place, yaw in zip(chosen, places, yaws, strict=True)
        ]
        points = np.concatenate(placed) * np.exp(1j * (unknowns[MOUNT_YAW] - yaws[0]))
        return np.column_stack((points.real, points.imag))

    def _points(self, index: int) -> tuple[Floats, Complexes]:
        """The numbers of the beams that returned, and their points."""
        scan = self.scans[index]
        beams = np.flatnonzero(np.isfinite(scan.ranges))
        beams = beams[:: len(beams) // _MOST_POINTS + 1]
        angles = scan.angle_min + scan.angle_increment * beams
        return beams.astype(float), np.exp(1j * angles) * scan.ranges[beams].astype(complex)

    def _deskewed(self, index: int, unknowns: Floats) -> Complexes:
        """The points in the lidar's frame at the stamp, though it moved on during the sweep."""
        scan, (beams, points) = self.scans[index], self._points(index)
        # The middle beam keeps its stated time, so that one lag suits every order.
        middle = 0.5 * (len(scan.ranges) - 1)
        delays = self.sweep * (beams - middle) + scan.says_it_sweeps * middle
        stamps = scan.time + scan.time_increment * np.append(0.0, delays)
        places, yaws = self._drive.sensor(unknowns, stamps)
        placed = places[1:] - places[0] + points * np.exp(1j * yaws[1:])
        return np.asarray(placed * np.exp(-1j * yaws[0]))


def _match(earlier: icp.Outline, later: icp.Outline, guess: Floats) -> icp.Match:
    """From the wheels' guess; and without it too, in case it is wrong or the robot was blocked."""
    found = icp.match(earlier, later, guess)
    if found.quality < _GOOD_MATCH:
        unguided = icp.match_unguided(earlier, later)
        return unguided if unguided.quality > _CLEARLY_BETTER * found.quality else found
    return found


def _seen_at(yaw: float, covariance: Floats) -> Floats:
    cos, sin = math.cos(yaw), math.sin(yaw)
    rotation = np.array(((cos, -sin, 0.0), (sin, cos, 0.0), (0.0, 0.0, 1.0)))
    return np.asarray(rotation.T @ covariance @ rotation)
