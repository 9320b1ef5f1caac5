"""Point-to-curve ICP: the lidar's motion from one scan to another. Points are complex numbers."""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from robo_sim.core.geometry import Complexes, Flags, Floats

_CELL = 0.04  # m; points are averaged in such cells, or a near wall's noise would hide its line
_FEWEST_POINTS = 20
_NEIGHBOURS, _NEIGHBOURHOOD = 12, 0.15  # how many at most, and m: those that make a point's line
_FURTHEST_NEIGHBOUR = 1.0  # m to the fourth; sparser points may lie on different things
_STRAIGHT = 0.7  # 1 for points on a line, 0 for a blob
_GATES = (0.3, 0.15, 0.08, 0.05, 0.04, 0.04)  # m from a line, round by round
_POINT_WEIGHT = 0.5  # of the distance from a point that lies on no line
_FAR = 3.0  # m; from about here a cheap lidar's noise grows with the range
_BLIND = 0.008  # the share of the lines that noise alone turns to face any direction
_CURVED = 0.5  # variances of noise, which a curvature must explain to count at all
_BEARINGS = 120  # round the circle, for a first guess of the turn


class Match(NamedTuple):
    """Ahead, to the left and turn, in the earlier scan's frame."""

    step: Floats
    covariance: Floats
    unmeasured: Floats  # a covariance of 1 m^2 for each motion that the walls don't fix
    quality: float  # the share of the points that lie on a line


class Outline:
    """A scan's points. Their lines are found only if another scan is matched to it."""

    def __init__(self, points: Complexes) -> None:
        cells = np.round(points / _CELL)
        _, cell, self._counts = np.unique(cells, return_inverse=True, return_counts=True)
        sums = np.bincount(cell, points.real) + 1j * np.bincount(cell, points.imag)
        self.points: Complexes = np.asarray(sums / self._counts)

    @functools.cached_property
    def tree(self) -> cKDTree:
        """Finds the nearest point."""
        return cKDTree(_rows(self.points))

    @functools.cached_property
    def lines(self) -> tuple[Complexes, Complexes, Floats, Floats]:
        """Through each point's neighbours: their middle, normal, curvature and spacing.

        A point on no line, as on a chair's leg, is its own middle and has a normal of 0.
        """
        distances, neighbours = self.tree.query(_rows(self.points), _NEIGHBOURS)
        near = distances <= np.maximum(distances[:, 4:5], _NEIGHBOURHOOD)
        # A cell that holds only a wall's noisiest beams must not count as much as a full one.
        middles = np.average(self.points[neighbours], 1, near * self._counts[neighbours])
        offsets = (self.points[neighbours] - middles[:, None]) * near
        # The sum of squares has twice the line's angle, and is as long as the line is straight.
        squares, spread = np.sum(offsets**2, axis=1), np.sum(np.abs(offsets) ** 2, axis=1)
        is_line = (np.abs(squares) > _STRAIGHT * spread) & (distances[:, 4] < _FURTHEST_NEIGHBOUR)
        normals = is_line * 1j * np.exp(0.5j * np.angle(squares))
        is_dense = distances[:, 4] < _NEIGHBOURHOOD  # a bend in sparser points may be two things
        curvatures, sags = is_dense * _curvatures(offsets * normals.conj()[:, None], near)
        middles = np.where(is_line, middles - sags * normals, self.points)
        return middles, normals, curvatures, distances[:, 2]


def _curvatures(offsets: Complexes, near: Flags) -> Floats:
    """Of a parabola through each row's points; and their mean's height over its vertex.

    A chord through a round pillar lies inside it, by more the further the lidar is. A curvature
    that the points' noise could explain shrinks to none, so that a wall stays straight.
    """
    heights, squares, counts = offsets.real, 0.5 * offsets.imag**2, near.sum(axis=1)
    means = squares.sum(axis=1) / counts
    centred = (squares - means[:, None]) * near
    spread = np.sum(centred**2, axis=1) + 1e-18
    curvatures = np.sum(centred * heights, axis=1) / spread
    explained = curvatures**2 * spread
    noise = (np.sum(heights**2, axis=1) - explained) / (counts - 3)
    curvatures *= np.clip(1.0 - _CURVED * noise / (explained + 1e-18), 0.0, 1.0)
    return np.array((curvatures, curvatures * means))


def match(earlier: Outline, later: Outline, guess: Floats) -> Match:
    """A motion that the walls don't fix, as along a corridor, stays as guessed."""
    step, points = guess.copy(), later.points
    if min(len(earlier.points), len(points)) < _FEWEST_POINTS:
        return Match(step, np.eye(3), np.eye(3), 0.0)
    middles, all_normals, curvatures, spacings = earlier.lines
    noisiness = np.hypot(1.0, np.abs(points) / _FAR)
    in_metres = np.array((1.0, 1.0, np.median(np.abs(points))))  # a turn, as it moves the points
    for gate in _GATES:
        turned = points * np.exp(1j * step[2])
        placed = turned + complex(step[0], step[1])
        distances, nearest = earlier.tree.query(_rows(placed))
        offsets = placed - middles[nearest]
        to_point = _POINT_WEIGHT * np.exp(1j * np.angle(offsets)) * (distances < 2.0 * gate)
        along = (offsets * all_normals[nearest].conj()).imag
        normals = np.where(all_normals[nearest], all_normals[nearest], to_point) / noisiness
        residuals = (offsets * normals.conj()).real
        residuals -= 0.5 * curvatures[nearest] * along**2 / noisiness
        is_paired = (distances < gate * noisiness + 0.5 * spacings[nearest]) & (normals != 0.0)
        weights = is_paired / (1.0 + (residuals / gate) ** 2) ** 2
        levers = (1j * turned * normals.conj()).real
        jacobian = np.column_stack((normals.real, normals.imag, levers)) / in_metres
        information, directions = np.linalg.eigh((jacobian.T * weights) @ jacobian)
        is_fixed = information > _BLIND * (weights @ noisiness**-2) + 1e-9
        variances = np.divide(1.0, information, out=np.zeros(3), where=is_fixed)
        gradient = (weights * residuals) @ jacobian @ directions
        step -= directions @ (variances * gradient) / in_metres

    directions /= in_metres[:, None]
    variances *= weights @ residuals**2 / (weights.sum() or 1.0)
    on_lines = int(np.count_nonzero(weights > 0.25))  # that is, within the last gate
    return Match(
        step,
        (directions * variances) @ directions.T,
        (directions * ~is_fixed) @ directions.T,
        on_lines / len(points) if on_lines >= _FEWEST_POINTS else 0.0,
    )


def match_unguided(earlier: Outline, later: Outline) -> Match:
    """For scans from nearly one place. It tries no turn, and the one that aligns their ranges."""
    bearings = np.arange(_BEARINGS) * math.tau / _BEARINGS
    first, second = (
        np.interp(bearings, np.angle(points), np.log(np.abs(points)), period=math.tau)
        for points in (earlier.points, later.points)
    )
    turns = np.arange(-_BEARINGS // 5, _BEARINGS // 5 + 1)  # a room may look alike at 90 degrees
    turned = second[(np.arange(_BEARINGS) - turns[:, None]) % _BEARINGS]
    best = turns[np.abs(first - turned).mean(axis=1).argmin()]
    guesses = (np.array((0.0, 0.0, turn * math.tau / _BEARINGS)) for turn in sorted({0, best}))
    return max((match(earlier, later, guess) for guess in guesses), key=lambda found: found.quality)


def _rows(points: Complexes) -> Floats:
    return np.column_stack((points.real, points.imag))
