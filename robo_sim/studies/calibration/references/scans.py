"""Raw scans as a reference: which pairs to match, and the motions that they give."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats, wrap
from robo_sim.files.logs.log import Log
from robo_sim.studies.calibration.drive import AS_GIVEN, MOUNT_YAW, Drive
from robo_sim.studies.calibration.motions import Motions
from robo_sim.studies.calibration.references.scan_matching import (
    APART_DISTANCE,
    Match,
    key_scans,
    keys_between,
    match,
    points_of,
)

_GOOD_MATCH = 0.25
_TRIED_PAIRS, _PAIRS_FOR_ORDER = 12, 60
_DRAWN_SCANS, _DRAWN_WAY = 60, 5.0  # how many, and over how many metres

OnProgress = Callable[[int, int], object]  # done, and of how many


class ScanReference:
    """Matches pairs of scans. It can do so again once the fit knows the mount and the wheels."""

    def __init__(
        self, logs: Sequence[Log], drive: Drive, on_progress: OnProgress, offset_share: float = 0.0
    ) -> None:
        timed = [
            (offset + scan.time, scan)
            for log, offset in zip(logs, drive.offsets, strict=True)
            for scan in log.scans
        ]
        timed.sort(key=lambda item: item[0])
        times = np.array([time for time, _ in timed])
        keys = key_scans(drive, times)
        if offset_share:
            keys = keys_between(drive, times, keys, offset_share)
        self._times, self._scans = (
            np.array([timed[key][0] for key in keys]),
            [timed[key][1] for key in keys],
        )
        self._pairs = np.flatnonzero(drive.is_whole(self._times[:-1], self._times[1:]))
        self._drive, self._on_progress, self._done = drive, on_progress, 0
        self.beam_order = int(any(scan.says_it_sweeps for scan in self._scans))

    @property
    def pairs(self) -> int:
        """How many pairs it has."""
        return len(self._pairs)

    def likeliest_mount(self) -> Floats:
        """A lidar may face any way: try eight, on pairs that are mostly straight."""
        places, _ = self._drive.sensor(np.array(AS_GIVEN), self._times)
        straight = self._pairs[np.abs(np.diff(places))[self._pairs] > 0.5 * APART_DISTANCE]
        tried = straight[:: len(straight) // _TRIED_PAIRS + 1].tolist()
        guesses = [
            np.array(AS_GIVEN) + np.eye(len(AS_GIVEN))[MOUNT_YAW] * wrap(0.25 * math.pi * eighth)
            for eighth in range(8)
        ]

        def agreement(unknowns: Floats) -> float:
            found = [
                (self._match(pair, unknowns), self._guess(pair, unknowns)[0]) for pair in tried
            ]
            return sum(
                item.quality * max(1.0 - abs(item.shift / shift - 1.0), 0.0)
                for item, shift in found
            )

        best: Floats = max(guesses, key=agreement)
        return best

    @property
    def is_swept(self) -> bool:
        """Whether a scan's beams may have been measured one after another."""
        return any(scan.time_increment for scan in self._scans)

    def some_motions(self, unknowns: Floats) -> Motions:
        """Enough of them to try out a `beam_order`."""
        tried = self._pairs[:: len(self._pairs) // _PAIRS_FOR_ORDER + 1]
        return self._as_motions(tried, [self._match(pair, unknowns) for pair in tried.tolist()])

    def motions(self, unknowns: Floats) -> Motions:
        """Those of the pairs that match."""
        matches = []
        for pair in self._pairs.tolist():
            matches.append(self._match(pair, unknowns))
            self._done += 1
            self._on_progress(self._done, 2 * len(self._pairs))
        return self._as_motions(self._pairs, matches)

    def _as_motions(self, pairs: NDArray[np.intp], matches: list[Match]) -> Motions:
        shifts, turns, blind, quality = np.array(matches, dtype=complex).reshape(-1, 4).T
        to_mean_heading = np.exp(-0.5j * turns.real)
        times = np.column_stack((self._times[pairs], self._times[pairs + 1]))
        motions = Motions(
            times,
            shifts * to_mean_heading,
            turns.real,
            APART_DISTANCE,
            1.0,
            blind * to_mean_heading,
        )
        return motions.chosen(quality.real > _GOOD_MATCH)

    def overlay(self, unknowns: Floats, first: float) -> Floats:
        """The x and y of some scans' points from this time on, each placed by the odometry."""
        way = self._drive.rolled_at(self._times) - self._drive.rolled_at(np.array([first]))
        drawn = np.flatnonzero(
            (self._times >= first)
            & (way <= _DRAWN_WAY)
            & self._drive.is_whole(0 * self._times + first, self._times)
        )[:_DRAWN_SCANS]
        places, yaws = self._drive.sensor(unknowns, self._times[drawn])
        turned = np.exp(1j * (unknowns[MOUNT_YAW] - yaws[0]))
        points = np.concatenate(
            [
                (place - places[0] + self._points(key, unknowns) * np.exp(1j * yaw)) * turned
                for key, place, yaw in zip(drawn, places, yaws, strict=True)
            ]
        )
        return np.column_stack((points.real, points.imag))

    def _points(self, key: int, unknowns: Floats) -> Complexes:
        return points_of(self._scans[key], self._times[key], self.beam_order, self._drive, unknowns)

    def _guess(self, pair: int, unknowns: Floats) -> tuple[complex, float]:
        places, yaws = self._drive.sensor(unknowns, self._times[pair : pair + 2])
        return complex((places[1] - places[0]) * np.exp(-1j * yaws[0])), float(yaws[1] - yaws[0])

    def _match(self, pair: int, unknowns: Floats) -> Match:
        """From the wheels' guess; and from no motion too, in case the robot was blocked."""
        points = (self._points(pair, unknowns), self._points(pair + 1, unknowns))
        shift, turn = self._guess(pair, unknowns)
        found = match(*points, shift, turn)
        if found.quality < 0.6 or abs(found.shift - shift) + abs(found.turn - turn) > 0.05:
            standing = match(*points, 0j, 0.0)
            return standing if standing.quality > found.quality + 0.05 else found
        return found
