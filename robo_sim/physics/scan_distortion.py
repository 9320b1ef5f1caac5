"""A scan that takes time: where the robot was for each beam, and rays from all those places.

The casters in core/world/ are quicker, but need one origin and a fixed fan of beams.
"""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.core.parameters import Parameters
from robo_sim.physics.raycast import MOST_PAIRS, beams_in_spans
from robo_sim.physics.solids import Solid
from robo_sim.physics.surroundings import Surroundings

_OVERLAP = 1e-9  # of a side's length at each end, so that no ray slips through a corner


class RecentPoses:
    """A body's poses over the last sweep. Before the oldest, it is taken to have stood."""

    def __init__(self, body: Solid, parameters: Parameters) -> None:
        self._body, self.steps = body, 0.0
        self._poses = deque([body.pose])
        self.retune(parameters)

    def retune(self, parameters: Parameters) -> None:
        """Take new values while running."""
        if not self.steps:
            self.forget()
        self.steps = parameters.scan_sweep_time * parameters.physics_rate
        self._poses = deque(self._poses, maxlen=math.ceil(self.steps) + 1)

    def remember(self) -> None:
        """If a sweep takes any `steps`, call this after each."""
        self._poses.append(self._body.pose)

    def forget(self) -> None:
        """The body was put down elsewhere."""
        self._poses.clear()
        self.remember()

    def over_sweep(self, beams: int) -> list[Floats]:
        """The x, y and yaw at each beam of the sweep that ends now, and at its end."""
        poses = np.array(self._poses if self.steps else [self._body.pose])
        known, wanted = np.arange(1 - len(poses), 1), np.linspace(-self.steps, 0.0, beams + 1)
        return [np.interp(wanted, known, values) for values in poses.T]


class Rays:
    """Each has an origin and an angle of its own, in the map's frame."""

    def __init__(self, origins: Complexes, angles: Floats) -> None:
        self._origins, self._onto_x = origins, np.exp(-1j * angles)
        self._middle = complex(origins[len(origins) // 2])
        self._scatter = float(np.abs(origins - self._middle).max())
        angles = (angles + math.pi) % math.tau - math.pi
        order = np.argsort(angles)
        # Three turns of rays, so that no span has to wrap.
        self._angles = np.concatenate([angles[order] + turn * math.tau for turn in (-1, 0, 1)])
        self._slots = np.tile(order, 3)

    def cast(self, surroundings: Surroundings, own: Solid, height: float, reach: float) -> Floats:
        """The exact ranges to the walls, and to the solids as they are now. No hit is inf."""
        ranges, reach = np.full(len(self._origins), math.inf), reach + self._scatter
        if walls := surroundings.walls:
            edges = walls.near(*walls.grid.local(self._middle.real, self._middle.imag), reach)
            self._sides(ranges, *walls.ends_in_map(edges))
        for solids in surroundings.seen(height):
            in_reach = solids.distances(self._middle, own) < reach
            self._sides(ranges, *solids.sides(in_reach)[1])
            self._circles(ranges, *solids.circles(in_reach))
        return ranges

    def _sides(self, ranges: Floats, starts: Complexes, ends: Complexes) -> None:
        for which, rays in self._pairs(0.5 * (starts + ends), 0.5 * np.abs(ends - starts)):
            start, end = self._seen(starts[which], rays), self._seen(ends[which], rays)
            with np.errstate(divide="ignore", invalid="ignore"):  # a side along the ray
                share = start.imag / (start.imag - end.imag)
                distances = start.real + share * (end.real - start.real)
                hits = (np.abs(share - 0.5) <= 0.5 + _OVERLAP) & (distances > 0.0)
            np.minimum.at(ranges, rays[hits], distances[hits])

    def _circles(self, ranges: Floats, middles: Complexes, radii: Floats) -> None:
        for which, rays in self._pairs(middles, radii):
            seen = self._seen(middles[which], rays)
            depths_squared = radii[which] ** 2 - seen.imag**2
            distances = seen.real - np.sqrt(np.maximum(depths_squared, 0.0))
            hits = (depths_squared >= 0.0) & (distances > 0.0)
            np.minimum.at(ranges, rays[hits], distances[hits])

    def _seen(self, points: Complexes, rays: NDArray[np.intp]) -> Complexes:
        """Each point in the frame of its ray, which runs along x."""
        seen: Complexes = (points - self._origins[rays]) * self._onto_x[rays]
        return seen

    def _pairs(
        self, middles: Complexes, radii: Floats
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """In batches, each of these discs with each ray that may meet it: which disc, which ray."""
        # A ray that meets a disc would, from the middle origin, meet one wider by the scatter.
        radii, offsets = (radii + self._scatter) * (1.0 + 4.0 * _OVERLAP), middles - self._middle
        sines = radii / np.maximum(np.abs(offsets), 1e-300)
        halves = np.where(sines < 1.0, np.arcsin(np.minimum(sines, 1.0)), math.pi)
        low, high = np.angle(offsets) - halves, np.angle(offsets) + halves + _OVERLAP
        size = max(MOST_PAIRS // len(self._origins), 1)
        for first in range(0, len(radii), size):
            batch = slice(first, first + size)
            which, rays = beams_in_spans(self._angles, low[batch], high[batch])
            yield which + first, self._slots[rays]
