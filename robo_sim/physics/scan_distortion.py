"""Motion distortion of a scan: the pose at each beam's time, and rays from all those poses."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.core.parameters import Parameters
from robo_sim.physics.raycast import MAX_PAIRS, beams_in_spans
from robo_sim.physics.solids import Solid
from robo_sim.physics.surroundings import Surroundings

_OVERLAP = 1e-9  # of a side's length at each end, so that no ray slips through a corner


class PoseHistory:
    """A body's poses during the last sweep. Before the oldest, it is assumed to have stood."""

    def __init__(self, body: Solid, parameters: Parameters) -> None:
        self._body, self.steps = body, 0.0
        self._poses = deque([body.pose])
        self.retune(parameters)

    def retune(self, parameters: Parameters) -> None:
        """Apply a new scan_sweep_time while running."""
        if not self.steps:
            self.reset()
        self.steps = parameters.scan_sweep_time * parameters.physics_rate
        self._poses = deque(self._poses, maxlen=math.ceil(self.steps) + 1)

    def record(self) -> None:
        """Store the present pose. Call this after each physics step, unless `steps` is 0."""
        self._poses.append(self._body.pose)

    def reset(self) -> None:
        """Keep only the present pose, as after a teleport."""
        self._poses.clear()
        self.record()

    def interpolate(self, beams: int) -> list[Floats]:
        """Return x, y and yaw at each beam of the sweep that ends now, and at its end."""
        poses = np.array(self._poses if self.steps else [self._body.pose])
        known, wanted = np.arange(1 - len(poses), 1), np.linspace(-self.steps, 0.0, beams + 1)
        return [np.interp(wanted, known, values) for values in poses.T]


class MovingCaster:
    """Casts rays that each have their own origin and angle, in the map frame.

    The casters in raycast.py are faster, but need one origin and a fixed fan of beams.
    """

    def __init__(self, origins: Complexes, angles: Floats) -> None:
        self._origins, self._onto_x = origins, np.exp(-1j * angles)
        self._center = complex(origins[len(origins) // 2])
        self._scatter = float(np.abs(origins - self._center).max())
        angles = (angles + math.pi) % math.tau - math.pi
        order = np.argsort(angles)
        # Three turns of rays, so that no span has to wrap.
        self._angles = np.concatenate([angles[order] + turn * math.tau for turn in (-1, 0, 1)])
        self._slots = np.tile(order, 3)

    def cast(
        self, surroundings: Surroundings, exclude: Solid, height: float, reach: float
    ) -> Floats:
        """Return the exact ranges to the walls and to the solids as they are now. A miss is inf."""
        ranges, reach = np.full(len(self._origins), math.inf), reach + self._scatter
        if walls := surroundings.walls:
            edges = walls.near(*walls.grid.local(self._center.real, self._center.imag), reach)
            self._cast_sides(ranges, *walls.ends_in_map(edges))
        for solids in surroundings.seen(height):
            in_reach = solids.distances(self._center, exclude) < reach
            self._cast_sides(ranges, *solids.sides(in_reach)[1])
            self._cast_circles(ranges, *solids.circles(in_reach))
        return ranges

    def _cast_sides(self, ranges: Floats, starts: Complexes, ends: Complexes) -> None:
        """Shorten `ranges` where rays hit these line segments."""
        for shapes, rays in self._candidate_pairs(
            0.5 * (starts + ends), 0.5 * np.abs(ends - starts)
        ):
            start = self._to_ray_frame(starts[shapes], rays)
            end = self._to_ray_frame(ends[shapes], rays)
            with np.errstate(divide="ignore", invalid="ignore"):  # a side along the ray
                fraction = start.imag / (start.imag - end.imag)
                distances = start.real + fraction * (end.real - start.real)
                hits = (np.abs(fraction - 0.5) <= 0.5 + _OVERLAP) & (distances > 0.0)
            np.minimum.at(ranges, rays[hits], distances[hits])

    def _cast_circles(self, ranges: Floats, centers: Complexes, radii: Floats) -> None:
        """Shorten `ranges` where rays hit these circles."""
        for shapes, rays in self._candidate_pairs(centers, radii):
            seen = self._to_ray_frame(centers[shapes], rays)
            depths_squared = radii[shapes] ** 2 - seen.imag**2
            distances = seen.real - np.sqrt(np.maximum(depths_squared, 0.0))
            hits = (depths_squared >= 0.0) & (distances > 0.0)
            np.minimum.at(ranges, rays[hits], distances[hits])

    def _to_ray_frame(self, points: Complexes, rays: NDArray[np.intp]) -> Complexes:
        """Transform each point into the frame of its ray, which runs along x."""
        seen: Complexes = (points - self._origins[rays]) * self._onto_x[rays]
        return seen

    def _candidate_pairs(
        self, centers: Complexes, radii: Floats
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Yield batches of disc and ray indices, for each ray that may hit each of these discs."""
        # A ray that meets a disc would, from the middle origin, meet one wider by the scatter.
        radii, offsets = (radii + self._scatter) * (1.0 + 4.0 * _OVERLAP), centers - self._center
        sines = radii / np.maximum(np.abs(offsets), 1e-300)
        halves = np.where(sines < 1.0, np.arcsin(np.minimum(sines, 1.0)), math.pi)
        low, high = np.angle(offsets) - halves, np.angle(offsets) + halves + _OVERLAP
        size = max(MAX_PAIRS // len(self._origins), 1)
        for first in range(0, len(radii), size):
            batch = slice(first, first + size)
            shapes, rays = beams_in_spans(self._angles, low[batch], high[batch])
            yield shapes + first, self._slots[rays]
