"""Exact ray casting against walls, circles and polygons, without marching through the grid."""

import cmath
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats, wrap_angle
from robo_sim.physics.grid import HIGH_X, HIGH_Y, LOW_X, LOW_Y, SIDE, TileCache, Walls
from robo_sim.physics.surroundings import Solid, Solids, Surroundings

_TILE = 1.0  # m; the edges in range are selected once for each such tile
_NO_HIT = 1e-9  # 1/m; the inverse range of a beam that hits nothing
_SPAN_OVERLAP = 1e-11  # rad; spans reach this much further, so no beam slips through a corner
_END_OVERLAP = 1e-9  # of a side's length at each end, so that no ray slips through a corner
_EDGE_ON = 1e-9  # m; from nearer to its line than this, an edge covers nothing
_EDGE_ON_AREA = 1e-12  # m^2; a side that makes no larger triangle with the lidar covers nothing
MAX_PAIRS = 1_000_000  # of a shape and a beam, in memory at once


class Beams(NamedTuple):
    """A lidar's fan of beams: their number, the angle between them, and their maximum range."""

    count: int  # type: ignore[assignment]
    spacing: float
    reach: float


class WallCaster:
    """Casts a fan of beams against the walls of a map.

    Each edge that faces the lidar covers a span of beams. A beam at an angle to the edge's normal
    meets it at the perpendicular distance over that angle's cosine. There are only four normals, so
    for each the edges are painted over the beams from far to near, and the nearest wins.
    """

    def __init__(self, walls: Walls, beams: Beams) -> None:
        count, spacing, self._reach = beams
        # NumPy is twice as quick with a 0-d array as with a Python number.
        self._walls, self._count, self._spacing = walls, count, np.array(spacing)
        angles = np.arange(count) * spacing
        # Three turns of beams for each normal, so that no span has to wrap.
        self._angles = np.concatenate([angles + turn * math.tau for turn in range(12)])
        self._slots = np.tile(np.arange(4 * count).reshape(4, 1, count), (1, 3, 1)).ravel()
        self._is_full_circle = math.isclose(count * spacing, math.tau, rel_tol=1e-14)
        incidence = (angles - 0.5 * math.pi * np.arange(4)[:, None]).ravel()
        self._directions = np.array((np.cos(incidence), -np.sin(incidence)))
        self._tile = TileCache(self._tile_matrix)

    def __deepcopy__(self, _memo: Any) -> "WallCaster":
        return self  # it never changes

    def cast(self, x: float, y: float, first_beam: float) -> Floats:
        """Return the ranges from a point in the map frame: huge for a miss, -inf in a wall."""
        count, grid = self._count, self._walls.grid
        x, y = grid.to_local(x, y)
        if self._walls.contains(x, y):
            return np.full(count, -math.inf)
        first_beam = wrap_angle(first_beam - grid.origin.yaw)
        table = self._tile(math.floor(x / _TILE), math.floor(y / _TILE))
        # For each edge: its perpendicular distance; its two ends to the left of that; and for each
        # end the normal's angle from the first beam. NumPy's call overhead dominates here.
        relative = np.array((1.0, x, y, first_beam)).dot(table).reshape(5, -1)
        relative = relative.compress(relative[0] > _EDGE_ON, axis=1)
        inverse_range = np.reciprocal(relative[0])
        ends = np.arctan(relative[1:3] * inverse_range)
        ends += relative[3:]
        if self._is_full_circle:
            beams = np.ceil(ends / self._spacing).astype(np.intp)
        else:
            beams = self._angles.searchsorted(ends)

        # One entry for each pair of an edge and a beam in its span. A slot's last entry wins.
        end = beams[1]
        counts = end - beams[0]
        end -= np.add.accumulate(counts)
        hits = end.repeat(counts)
        hits += np.arange(len(hits))
        nearest = np.zeros(4 * count)
        nearest[self._slots.take(hits)] = inverse_range.repeat(counts)
        nearest *= np.array((math.cos(first_beam), math.sin(first_beam))).dot(self._directions)
        best: Floats = np.maximum.reduce(nearest.reshape(4, count), initial=_NO_HIT)
        return np.reciprocal(best)

    def _tile_matrix(self, column: int, row: int) -> Floats:
        """Return the matrix that maps (1, x, y, first beam's angle) to a tile's edge geometry."""
        x, y = (column + 0.5) * _TILE, (row + 0.5) * _TILE
        edges = self._walls.near(x, y, self._reach + _TILE * math.sqrt(0.5))
        side = edges[SIDE].astype(int)
        cos, sin = np.array((1, 0, -1, 0))[side], np.array((0, 1, 0, -1))[side]
        ahead = cos * edges[LOW_X] + sin * edges[LOW_Y]
        ends = np.sort(cos * edges[[LOW_Y, HIGH_Y]] - sin * edges[[LOW_X, HIGH_X]], axis=0)
        table = np.zeros((4, 5, len(side)))
        table[:3, 0] = ahead, -cos, -sin
        table[0, 1:3], table[1, 1:3], table[2, 1:3] = ends, sin, -cos
        normals = side * (0.5 * math.pi + 3.0 * math.tau) + math.tau
        table[0, 3:], table[3, 3:] = (normals - _SPAN_OVERLAP, normals + _SPAN_OVERLAP), -1.0
        distances = ahead - cos * x - sin * y
        far_to_near = np.argsort(-distances)[: np.count_nonzero(distances > -0.5 * _TILE)]
        return table.take(far_to_near, axis=2).reshape(4, -1)


class ShapeCaster:
    """Casts a fan of beams against solids, in a frame whose x axis is the first beam."""

    def __init__(self, beams: Beams) -> None:
        self._beams = beams
        angles = np.arange(beams.count) * beams.spacing
        # Three turns of beams, so that no span has to wrap.
        self._angles = np.concatenate([angles + turn * math.tau for turn in (-1, 0, 1)])
        self._slots = np.tile(np.arange(beams.count), 3)
        self._onto_x: Complexes = np.exp(-1j * self._angles)  # turns a beam onto the x axis
        self._batch = max(MAX_PAIRS // beams.count, 1)

    def cast_into(
        self, ranges: Floats, solids: Solids, exclude: Solid, origin: complex, first_beam: float
    ) -> None:
        """Shorten `ranges` where beams hit these solids. From inside one, all become -inf."""
        in_reach = solids.distances(origin, exclude) < self._beams.reach
        turn = cmath.rect(1.0, -first_beam)
        owners, ends = solids.sides(in_reach)
        if len(owners):
            self._shorten_to_sides(ranges, (ends - origin) * turn, owners)
        centers, radii = solids.circles(in_reach)
        if len(radii):
            self._shorten_to_circles(ranges, (centers - origin) * turn, radii)

    def _shorten_to_circles(self, ranges: Floats, centers: Complexes, radii: Floats) -> None:
        """Shorten `ranges` where beams hit circles. From inside one, all become -inf."""
        sines = radii / np.maximum(np.abs(centers), 1e-300)
        if sines.max() >= 1.0:
            ranges.fill(-math.inf)
            return
        bearings, half = np.arctan2(centers.imag, centers.real), np.arcsin(sines)
        for first in range(0, len(radii), self._batch):
            spans, beams = self._batch_pairs(bearings - half, bearings + half, first)
            relative = centers[spans] * self._onto_x[beams]
            depth = np.sqrt(np.maximum(radii[spans] ** 2 - relative.imag**2, 0.0))
            np.minimum.at(ranges, self._slots[beams], relative.real - depth)

    def _shorten_to_sides(self, ranges: Floats, ends: Complexes, owners: NDArray[np.intp]) -> None:
        """Shorten `ranges` where beams hit polygons' sides. From inside one, all become -inf."""
        start, end = ends
        products = end * start.conj()
        sweeps = np.arctan2(products.imag, products.real)
        # Seen from inside, an outline goes all the way round.
        if np.bincount(owners, sweeps).max() > math.pi:
            ranges.fill(-math.inf)
            return
        # A side that faces the lidar runs clockwise round it, and hides those that don't.
        facing = (products.imag < -_EDGE_ON_AREA).nonzero()[0]
        end = end[facing]
        low = np.arctan2(end.imag, end.real) - _SPAN_OVERLAP
        high = low + (2.0 * _SPAN_OVERLAP - sweeps[facing])
        # Turned by a beam's angle, the imaginary part of this is the inverse of the beam's range.
        slopes = (end - start[facing]) / products.imag[facing]
        inverse_range = np.full(len(ranges), _NO_HIT)
        for first in range(0, len(low), self._batch):
            spans, beams = self._batch_pairs(low, high, first)
            hits = (slopes[spans] * self._onto_x[beams]).imag
            np.maximum.at(inverse_range, self._slots[beams], hits)
        np.minimum(ranges, 1.0 / inverse_range, out=ranges)

    def _batch_pairs(
        self, low: Floats, high: Floats, first: int
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the span and beam indices for the batch of spans that starts at `first`."""
        batch = slice(first, first + self._batch)
        spans, beams = beams_in_spans(self._angles, low[batch], high[batch])
        return spans + first, beams


def beams_in_spans(
    angles: Floats, low: Floats, high: Floats
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return a span index and an angle index for each of the sorted `angles` in each span."""
    end = angles.searchsorted(high)
    counts = end - angles.searchsorted(low)
    spans = np.arange(len(counts)).repeat(counts)
    return spans, (end - counts.cumsum())[spans] + np.arange(len(spans))


class PerRayCaster:
    """Casts rays that each have their own origin and angle, in the map frame.

    The other casters are faster, but need one origin and a fixed fan of beams.
    """

    def __init__(self, origins: Complexes, angles: Floats) -> None:
        self._origins, self._onto_x = origins, np.exp(-1j * angles)
        self._center = complex(origins[len(origins) // 2])
        self._origin_radius = float(np.abs(origins - self._center).max())
        angles = (angles + math.pi) % math.tau - math.pi
        order = np.argsort(angles)
        # Three turns of rays, so that no span has to wrap.
        self._angles = np.concatenate([angles[order] + turn * math.tau for turn in (-1, 0, 1)])
        self._slots = np.tile(order, 3)

    def cast(
        self, surroundings: Surroundings, exclude: Solid, height: float, reach: float
    ) -> Floats:
        """Return the exact ranges to the walls and to the solids as they are now. A miss is inf."""
        ranges, reach = np.full(len(self._origins), math.inf), reach + self._origin_radius
        if walls := surroundings.walls:
            edges = walls.near(*walls.grid.to_local(self._center.real, self._center.imag), reach)
            self._shorten_to_sides(ranges, *walls.ends_in_map(edges))
        for solids in surroundings.visible_solids(height):
            in_reach = solids.distances(self._center, exclude) < reach
            self._shorten_to_sides(ranges, *solids.sides(in_reach)[1])
            self._shorten_to_circles(ranges, *solids.circles(in_reach))
        return ranges

    def _shorten_to_sides(self, ranges: Floats, starts: Complexes, ends: Complexes) -> None:
        middles, half_lengths = 0.5 * (starts + ends), 0.5 * np.abs(ends - starts)
        for shapes, rays in self._candidate_pairs(middles, half_lengths):
            start = self._to_ray_frame(starts[shapes], rays)
            end = self._to_ray_frame(ends[shapes], rays)
            with np.errstate(divide="ignore", invalid="ignore"):  # a side along the ray
                fraction = start.imag / (start.imag - end.imag)
                distances = start.real + fraction * (end.real - start.real)
                hits = (np.abs(fraction - 0.5) <= 0.5 + _END_OVERLAP) & (distances > 0.0)
            np.minimum.at(ranges, rays[hits], distances[hits])

    def _shorten_to_circles(self, ranges: Floats, centers: Complexes, radii: Floats) -> None:
        for shapes, rays in self._candidate_pairs(centers, radii):
            local = self._to_ray_frame(centers[shapes], rays)
            depths_squared = radii[shapes] ** 2 - local.imag**2
            distances = local.real - np.sqrt(np.maximum(depths_squared, 0.0))
            hits = (depths_squared >= 0.0) & (distances > 0.0)
            np.minimum.at(ranges, rays[hits], distances[hits])

    def _to_ray_frame(self, points: Complexes, rays: NDArray[np.intp]) -> Complexes:
        return np.asarray((points - self._origins[rays]) * self._onto_x[rays])

    def _candidate_pairs(
        self, centers: Complexes, radii: Floats
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Yield batches of disc and ray indices, for each ray that may hit each of these discs."""
        # A ray that meets a disc would, from the middle origin, meet one `_origin_radius` wider.
        radii = (radii + self._origin_radius) * (1.0 + 4.0 * _END_OVERLAP)
        offsets = centers - self._center
        sines = radii / np.maximum(np.abs(offsets), 1e-300)
        halves = np.where(sines < 1.0, np.arcsin(np.minimum(sines, 1.0)), math.pi)
        low, high = np.angle(offsets) - halves, np.angle(offsets) + halves + _END_OVERLAP
        size = max(MAX_PAIRS // len(self._origins), 1)
        for first in range(0, len(radii), size):
            batch = slice(first, first + size)
            shapes, rays = beams_in_spans(self._angles, low[batch], high[batch])
            yield shapes + first, self._slots[rays]
