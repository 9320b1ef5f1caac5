"""What every reference comes down to: how the robot moved between two times, by another's account.

Short motions suit wheels that slip, and long ones a reference that is noisy. So a reference gives
motions of several lengths, and the fit weighs each set by how well it turns out to agree.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Flags, Floats
from robo_sim.core.kinematics import body_motion
from robo_sim.studies.calibration.drive import MOUNT_YAW, Drive
from robo_sim.studies.calibration.wheel_mixups import window_starts

_MOST = 3000  # motions in a set
_FEWEST = 6  # that don't overlap; fewer can't show their own scatter
_LONGEST = 4.0  # m
_NOISE_FREE = 12.0  # a motion is at least this many deviations of the positions' noise long


@dataclass(frozen=True)
class Motions:
    """`times` has a row for each motion: its start and end, or with only positions its middle too.

    `shifts` are in the sensor's own frame, at the mean of its two headings. Without headings they
    are the two ends as seen from the middle, in any frame. A gyro gives none.
    """

    times: Floats
    shifts: Complexes | None
    turns: Floats | None
    span: float  # m that the wheels roll in one
    share: float = 1.0  # what one counts for, where they overlap
    blind: Complexes | None = None  # where a shift says less; at length 1 nothing, as in a corridor
    shrinking: float = 1.0  # noisy headings shorten a shift on average

    def chosen(self, rows: Flags) -> "Motions":
        """Some of them."""
        parts = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **parts)  # type: ignore[arg-type]

    def residuals(self, drive: Drive, unknowns: Floats) -> Floats:
        """Reference minus wheels, in metres. A turn comes last, as the wheels' way for it."""
        places, yaws = drive.sensor(unknowns, self.times)
        columns = []
        if self.shifts is not None and self.turns is None:
            # The wheels' path is turned to lie on the positions; misses are along and across those.
            expected = places[:, ::2] - places[:, 1:2]
            turned = np.exp(1j * np.angle(np.sum(self.shifts * expected.conj(), axis=1)))
            along = np.exp(-1j * np.angle(np.diff(self.shifts)))
            misses = (self.shifts - expected * turned[:, None]) * along
            columns += [*misses.real.T, *misses.imag.T]
        elif self.shifts is not None:
            expected = (places[:, 1] - places[:, 0]) * np.exp(-1j * yaws.mean(axis=1))
            miss = self.shifts - self.shrinking * expected
            if self.blind is not None:
                miss -= self.blind * (miss * self.blind.conj()).real
            miss *= np.exp(1j * unknowns[MOUNT_YAW])  # as ahead and to the left of the robot
            columns += [miss.real, miss.imag]
        if self.turns is not None:
            columns.append(0.5 * drive.track * (self.turns - (yaws[:, -1] - yaws[:, 0])))
        return np.column_stack(columns)

    def are_blocked(self, drive: Drive) -> Flags:
        """Where the wheels roll but the robot hardly moves."""
        left, right = np.diff(drive.wheels_at(self.times[:, [0, -1]]))[:, :, 0]
        distance, turn = body_motion(left, right, drive.track)
        believed, real = np.zeros((2, len(turn)))
        if self.shifts is not None:
            believed += np.abs(distance)
            real += np.abs(self.shifts.reshape(len(turn), -1)).sum(axis=1)
            if self.blind is not None:
                real += np.abs(distance) * (np.abs(self.blind) > 0.999)
        if self.turns is not None:
            believed += 0.5 * drive.track * np.abs(turn)
            real += 0.5 * drive.track * np.abs(self.turns)
        blocked: Flags = (real < 0.3 * believed) & (believed > 0.3 * self.span)
        return blocked


class Samples:
    """A reference as rows of time, x, y and yaw, of which x and y or the yaw may be all NaN."""

    def __init__(self, rows: Floats, drive: Drive, shortest: float = 0.0) -> None:
        self._drive, self.time = drive, rows[:, 0]
        self.places = rows[:, 1] + 1j * rows[:, 2] if np.isfinite(rows[:, 1]).all() else None
        self.yaws = rows[:, 3] if np.isfinite(rows[:, 3]).all() else None
        self._progress = drive.rolled_at(self.time)
        noise = 0.0
        if self.places is None:  # standing still tells a gyro's bias, so it counts as progress
            self._progress = self._progress + 0.05 * self.time
        else:
            noise = _white_noise(self.places.real, self.places.imag)
        self._shrinking, self._headings_serve_until = 1.0, 0.0
        if self.yaws is not None:  # sparse samples of real turns look like noise; the wheels tell
            left, right = drive.wheels_at(self.time)
            unexplained = self.yaws - (right - left) / drive.track
            yaw_noise = min(_white_noise(self.yaws), _white_noise(unexplained))
            self._shrinking = math.exp(-0.25 * yaw_noise**2)
            # Over a longer motion, the headings' noise swings its end further than the positions'.
            self._headings_serve_until = noise / max(yaw_noise, 1e-12)
        self._shortest = max(drive.track / 3.0, _NOISE_FREE * noise, shortest)

    def steps(self) -> Motions:
        """The shortest motions, end to end."""
        marks = window_starts(self._progress, self._shortest)
        if self.yaws is None:
            return self._between(marks[:-2], marks[2:], marks[1:-1])
        return self._between(marks[:-1], marks[1:])

    def longer(self, longest: float, avoided: Floats) -> Iterator[Motions]:
        """Sets of overlapping motions, up to thrice the last. None touches an avoided time span."""
        progress, longest = self._progress, max(min(longest, _LONGEST), self._shortest)
        spans = self._shortest * 3.0 ** np.arange(math.log(longest / self._shortest, 3.0) + 1e-9)
        evenly = np.unique(np.searchsorted(progress, np.linspace(progress[0], progress[-1], _MOST)))
        last_span = 0.0
        # Without headings, only a long motion bends enough to show unequal wheels.
        for span in [*spans, longest] if self.yaws is None else spans:
            middles, ends = (
                np.searchsorted(progress, progress[evenly] + part * span) for part in (0.5, 1.0)
            )
            first, last = self.time[evenly], self.time[np.minimum(ends, len(progress) - 1)]
            clear = np.searchsorted(avoided[:, 0], last) == np.searchsorted(
                avoided[:, 1], first, "right"
            )
            clear &= ends < len(progress)
            starts, middles, ends = evenly[clear], middles[clear], ends[clear]
            sets = [self._between(starts, ends)] if self.yaws is not None else []
            # Positions alone come second: in a turn on the spot, their noise passes for a mount.
            inner = middles < ends
            if self.places is not None and span > self._headings_serve_until and inner.any():
                sets.append(self._between(starts[inner], ends[inner], middles[inner]))
            sets = [motions for motions in sets if motions.share * len(motions.times) >= _FEWEST]
            if sets and sets[0].span > 1.5 * last_span:  # sparse samples make short sets alike
                last_span = sets[0].span
                yield from sets

    def _between(
        self,
        starts: NDArray[np.intp],
        ends: NDArray[np.intp],
        middles: NDArray[np.intp] | None = None,
    ) -> Motions:
        rows = np.column_stack((starts, ends) if middles is None else (starts, middles, ends))
        rows = rows[self._drive.is_whole(self.time[starts], self.time[ends])]
        places, yaws, shifts, turns = self.places, self.yaws, None, None
        if middles is not None and places is not None:
            shifts = places[rows[:, ::2]] - places[rows[:, 1:2]]
        elif yaws is not None:
            turns = yaws[rows[:, 1]] - yaws[rows[:, 0]]
            if places is not None:
                shifts = (places[rows[:, 1]] - places[rows[:, 0]]) * np.exp(
                    -1j * yaws[rows].mean(axis=1)
                )
        progress = self._progress[rows]
        lengths = progress[:, -1] - progress[:, 0]
        covered = np.minimum(np.diff(progress[:, 0], append=math.inf), lengths).sum()
        span = float(np.median(lengths)) if len(rows) else self._shortest
        return Motions(
            self.time[rows],
            shifts,
            turns,
            span,
            covered / (lengths.sum() or 1.0),
            None,
            self._shrinking,
        )


def _white_noise(*series: Floats) -> float:
    """From third differences, which smooth driving hardly has; the median passes over the rest."""
    differences = np.abs(np.diff(series, 3))
    return float(np.median(differences)) / (0.6745 * math.sqrt(20.0)) if differences.size else 0.0
