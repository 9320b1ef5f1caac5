"""Exact ranges to circles and polygons. Each circle or side is tried only on the beams it spans."""

import cmath
import math

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.core.world.rays.wall_rays import NEVER, OVERLAP, Beams
from robo_sim.core.world.solids import Solid, Solids

MOST_PAIRS = 1_000_000  # of a shape and a beam, in memory at once
_EDGE_ON = 1e-12  # m^2; a side that makes no larger triangle with the lidar covers nothing


class ShapeRays:
    """Works in the lidar's frame, with the first beam along x."""

    def __init__(self, beams: Beams) -> None:
        self._beams = beams
        angles = np.arange(beams.count) * beams.spacing
        # Three turns of beams, so that no span has to wrap.
        self._angles = np.concatenate([angles + turn * math.tau for turn in (-1, 0, 1)])
        self._slots = np.tile(np.arange(beams.count), 3)
        self._onto_x: Complexes = np.exp(-1j * self._angles)  # turns a beam onto the x axis
        self._batch = max(MOST_PAIRS // beams.count, 1)

    def shorten(
        self, ranges: Floats, solids: Solids, own: Solid, origin: complex, first_beam: float
    ) -> None:
        """Take the nearer of each range and these solids. Inside one, all are -inf."""
        in_reach = solids.distances(origin, own) < self._beams.reach
        turn = cmath.rect(1.0, -first_beam)
        owners, ends = solids.sides(in_reach)
        if len(owners):
            self._sides(ranges, (ends - origin) * turn, owners)
        middles, radii = solids.circles(in_reach)
        if len(radii):
            self._circles(ranges, (middles - origin) * turn, radii)

    def _circles(self, ranges: Floats, middles: Complexes, radii: Floats) -> None:
        sines = radii / np.maximum(np.abs(middles), 1e-300)
        if sines.max() >= 1.0:
            ranges.fill(-math.inf)
            return
        bearings, half = np.arctan2(middles.imag, middles.real), np.arcsin(sines)
        for first in range(0, len(radii), self._batch):
            which, beams = self._pairs(bearings - half, bearings + half, first)
            seen = middles[which] * self._onto_x[beams]
            depth = np.sqrt(np.maximum(radii[which] ** 2 - seen.imag**2, 0.0))
            np.minimum.at(ranges, self._slots[beams], seen.real - depth)

    def _sides(self, ranges: Floats, ends: Complexes, owners: NDArray[np.intp]) -> None:
        start, end = ends
        products = end * start.conj()
        sweeps = np.arctan2(products.imag, products.real)
        # Seen from inside, an outline goes all the way round.
        if np.bincount(owners, sweeps).max() > math.pi:
            ranges.fill(-math.inf)
            return
        # A side that faces the lidar runs clockwise round it, and hides those that don't.
        facing = (products.imag < -_EDGE_ON).nonzero()[0]
        end = end[facing]
        low = np.arctan2(end.imag, end.real) - OVERLAP
        high = low + (2.0 * OVERLAP - sweeps[facing])
        # Turned by a beam's angle, the imaginary part of this is the inverse of the beam's range.
        slopes = (end - start[facing]) / products.imag[facing]
        nearness = np.full(len(ranges), NEVER)
        for first in range(0, len(low), self._batch):
            which, beams = self._pairs(low, high, first)
            np.maximum.at(nearness, self._slots[beams], (slopes[which] * self._onto_x[beams]).imag)
        np.minimum(ranges, 1.0 / nearness, out=ranges)

    def _pairs(
        self, low: Floats, high: Floats, first: int
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Those of one batch of spans."""
        batch = slice(first, first + self._batch)
        which, beams = beams_in_spans(self._angles, low[batch], high[batch])
        return which + first, beams


def beams_in_spans(
    angles: Floats, low: Floats, high: Floats
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """One entry for each of the rising `angles` in each span: which span, and which angle."""
    end = angles.searchsorted(high)
    counts = end - angles.searchsorted(low)
    which = np.arange(len(counts)).repeat(counts)
    return which, (end - counts.cumsum())[which] + np.arange(len(which))
