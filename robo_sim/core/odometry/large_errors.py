"""The position's mean square error for a heading error of any size.

A first-order covariance takes a heading error for a shift sideways that grows without bound. In
truth it turns each later move, and a robot on laps stays near its laps. With positions as complex
numbers, a true move is the believed one times (1 + s) exp(i k s) u: s is the wheels' scale error,
k the heading's derivative by it, and u the phasor of the heading's random error. For a normal
error of variance v, E[u] = exp(-v / 2), so the true position's first and second moments follow
exactly, for each of some values of s.
"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from robo_sim.core.geometry import Complexes, Floats, Pose

_QUANTILES = np.array([NormalDist().inv_cdf((n + 0.5) / 32) for n in range(32)])
_SCALE_ERRORS = _QUANTILES / _QUANTILES.std()  # in deviations
_SMALL, _LARGE = 0.35, 0.7  # rad; the heading's deviation up to which, and from which, each holds
_SLACK = 1.1  # times the first-order variance; a lack within this is the sampling's own error
_ANY_HEADING = math.pi**2 / 3.0  # the variance of a heading of which nothing is known


class Sample(NamedTuple):
    """An odometry's pose, and the two parts of its heading's error."""

    pose: Pose
    heading_variance: float = 0.0
    heading_per_scale: float = 0.0


class PositionMoments:
    """Each moment has a column for each scale error, and t is the true position."""

    def __init__(self, start: Pose, scale_std: float) -> None:
        self._origin, self._scale_errors = complex(start.x, start.y), scale_std * _SCALE_ERRORS
        self._last, self._excess = Sample(start), np.zeros((3, 3))
        # E[t], E[t u*], E[t u], E[t^2] and E[|t|^2]
        self._moments: Complexes = np.zeros((5, len(_SCALE_ERRORS)), complex)

    def add(self, sample: Sample, first_order: Floats) -> None:
        """Take in a move that is short enough for the heading's error to stay about the same."""
        self._moments, self._last = self._after(sample), sample
        excess = self._exact(self._moments, sample.pose) - _SLACK * first_order[:2, :2]
        sizes, axes = np.linalg.eigh(excess)
        self._excess[:2, :2] = (axes * sizes.clip(min=0.0)) @ axes.T

    def covariance(self, first_order: Floats, sample: Callable[[], Sample]) -> Floats:
        """`first_order` with what it clearly lacks, or for a large heading error the exact one.

        It lacks errors of second order that add up while the heading's cancel, as in figure eights.
        """
        share = min((math.sqrt(first_order[2, 2]) - _SMALL) / (_LARGE - _SMALL), 1.0)
        if share <= 0.0:
            return np.asarray(first_order + self._excess)
        exact, now = np.diag((0.0, 0.0, min(first_order[2, 2], _ANY_HEADING))), sample()
        exact[:2, :2] = self._exact(self._after(now), now.pose)
        return np.asarray((1.0 - share) * (first_order + self._excess) + share * exact)

    def _exact(self, moments: Complexes, pose: Pose) -> Floats:
        mean, _, _, square, power = moments.mean(axis=1).tolist()
        believed = complex(pose.x, pose.y) - self._origin
        total = (power - 2.0 * mean * believed.conjugate()).real + abs(believed) ** 2
        skew = square - 2.0 * mean * believed + believed**2
        xx, xy, yy = 0.5 * (total + skew.real), 0.5 * skew.imag, 0.5 * (total - skew.real)
        return np.array(((xx, xy), (xy, yy)))

    def _after(self, sample: Sample) -> Complexes:
        last, (mean, against, along, square, power) = self._last, self._moments
        per_scale = 0.5 * (last.heading_per_scale + sample.heading_per_scale)
        move = complex(sample.pose.x - last.pose.x, sample.pose.y - last.pose.y)
        moves = move * (1.0 + self._scale_errors) * np.exp(1j * per_scale * self._scale_errors)
        phasor = math.exp(-0.5 * last.heading_variance)
        fading = math.exp(-0.5 * max(sample.heading_variance - last.heading_variance, 0.0))
        return np.array(
            (
                mean + moves * phasor,
                (against + moves) * fading,
                (along + moves * phasor**4) * fading,
                square + moves * (moves * phasor**4 + 2.0 * along),
                power + moves.conj() * (moves + 2.0 * against),
            )
        )
