"""The tracking error of a path against its route."""

from collections.abc import Sequence

import numpy as np

from robo_sim.core.geometry import Floats, Pose, Waypoint

_MAX_LEGS_BACK = 200


class RouteScore:
    """Accumulates a path's cross-track error and waypoint errors, in memory of the route's size."""

    def __init__(self, start: Pose, waypoints: Sequence[Waypoint], tolerance: float) -> None:
        self.misses: list[float] = []  # m from each waypoint when it was declared reached
        self.cross_track_max = 0.0
        self._tolerance = tolerance
        self._points = np.array([complex(start.x, start.y)])
        self.extend(waypoints)

    @property
    def waypoints(self) -> int:
        """The number of waypoints in the route."""
        return len(self._points) - 1

    def extend(self, waypoints: Sequence[Waypoint]) -> None:
        """Add waypoints at the route's end."""
        self._points = np.append(self._points, [complex(x, y) for x, y, _ in waypoints])
        self._along = np.concatenate(([0.0], np.cumsum(np.abs(np.diff(self._points)))))

    def add(self, path: Floats, reached: Floats) -> Floats:
        """Score the next part of the path, and return each row's cross-track error.

        `path` has rows of x and y, and `reached` the number of waypoints reached at each row.
        """
        position, points = path[:, 0] + 1j * path[:, 1], self._points
        if len(points) < 2 or not len(position):
            return np.zeros(len(position))
        numbers = np.arange(len(self.misses), int(reached[-1])) + 1
        self.misses += np.abs(
            position[np.searchsorted(reached, numbers)] - points[numbers]
        ).tolist()

        current = np.minimum(reached.astype(int), len(points) - 2)
        # A waypoint counts as reached a tolerance early, when the robot is still on an earlier leg.
        oldest = np.searchsorted(self._along, self._along[current] - 2.0 * self._tolerance) - 1
        distances: Floats = np.full(len(position), np.inf)
        for back in range(min(int((current - oldest).max()), _MAX_LEGS_BACK) + 1):
            leg = np.maximum(current - back, np.maximum(oldest, 0))
            line, offset = points[leg + 1] - points[leg], position - points[leg]
            fraction = (offset * line.conj()).real / np.maximum(np.abs(line) ** 2, 1e-30)
            distances = np.minimum(distances, np.abs(offset - np.clip(fraction, 0.0, 1.0) * line))
        self.cross_track_max = max(self.cross_track_max, float(distances.max()))
        return distances
