"""How far the body can go before a wall stops it.

No point of the body can reach a wall by moving less than the gap between the two. So a move is
taken in parts no longer than the gap, and at no speed can it jump a wall.
"""

import math
from typing import Any

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats, Pose, arc
from robo_sim.core.parameters import Parameters
from robo_sim.core.world.cache import SquareCache
from robo_sim.core.world.walls import HIGH_X, HIGH_Y, LOW_X, LOW_Y, Walls, distances_to

SKIN = 2e-4  # m; the gap at which the body counts as against the wall
_CLEAR = 2e-3  # m; further off than this, the next contact is a new collision
_TILE = 0.5  # m; also the largest gap that is measured


def outline_of(parameters: Parameters) -> Floats:
    """Rows of x and y round the body, in the base frame."""
    if parameters.footprint:
        return np.reshape(parameters.footprint, (-1, 2))
    angles = np.linspace(0.0, math.tau, 48, endpoint=False)
    radius = parameters.robot_radius or 0.6 * parameters.wheel_separation
    outline: Floats = radius * np.column_stack((np.cos(angles), np.sin(angles)))
    return outline


class Bumper:
    """`collisions` holds the robot's pose at the start of each contact."""

    def __init__(self, walls: Walls, parameters: Parameters) -> None:
        self.touching = False
        self.collisions: list[Pose] = []
        self._walls = walls
        corners = np.array(list(dict.fromkeys(outline_of(parameters) @ (1.0, 1j))))
        self._corners = corners if parameters.footprint else None
        self._reach = float(np.abs(corners).max())
        self._swing = self._reach if parameters.footprint else 0.0  # metres for a radian of turning
        self._free = 0.0  # what may be driven without another look
        self._tile = SquareCache(self._edges_of_tile)

    def place(self, pose: Pose) -> None:
        """Raise InputError if the body would be in a wall there."""
        if self._gap(pose) < 0.6 * SKIN or self._is_inside(pose):
            raise InputError(f"at x {pose.x:g}, y {pose.y:g} the robot would be inside a wall")
        self.touching, self._free = False, 0.0

    def share_of(self, pose: Pose, distance: float, turn: float) -> float:
        """How much of this arc, from 0 to 1, the body can drive."""
        sweep = abs(distance) + self._swing * abs(turn)
        if sweep <= self._free:
            self._free -= sweep
            return 1.0
        share, gap, reached = 0.0, self._gap(pose), pose
        while share < 1.0:
            further = min(share + max(gap - SKIN, 0.5 * SKIN) / sweep, 1.0)
            dx, dy = arc(pose.yaw, further * distance, further * turn)
            tried = Pose(pose.x + dx, pose.y + dy, pose.yaw + further * turn)
            next_gap = self._gap(tried)
            if next_gap < min(0.9 * SKIN, gap - 1e-12):
                if not self.touching:
                    self.collisions.append(reached)
                self.touching = True
                break
            share, gap, reached = further, next_gap, tried
        self.touching &= gap < _CLEAR
        self._free = max(gap - SKIN, 0.0)
        return share

    def _edges_of_tile(self, column: int, row: int) -> Floats:
        return self._walls.near(
            (column + 0.5) * _TILE, (row + 0.5) * _TILE, self._reach + 2.0 * _TILE
        )

    def _around(self, pose: Pose) -> tuple[Floats, float, float, Any]:
        """The near edges, and the body's middle and corners, all on the grid's axes."""
        grid = self._walls.grid
        x, y = grid.local(pose.x, pose.y)
        corners = self._corners
        if corners is not None:
            corners = complex(x, y) + corners * np.exp(1j * (pose.yaw - grid.origin.yaw))
        return self._tile(math.floor(x / _TILE), math.floor(y / _TILE)), x, y, corners

    def _gap(self, pose: Pose) -> float:
        edges, x, y, corners = self._around(pose)
        if corners is None:
            return min(float(distances_to(edges, x, y).min(initial=math.inf)) - self._reach, _TILE)
        # Two outlines are nearest at a corner of one of them.
        corners = corners[:, None]
        sides, offsets = np.roll(corners, -1) - corners, _ends(edges) - corners
        along = np.clip((offsets / sides).real, 0.0, 1.0)
        from_ours = distances_to(edges, corners.real, corners.imag).min(initial=_TILE)
        return float(np.abs(offsets - along * sides).min(initial=from_ours))

    def _is_inside(self, pose: Pose) -> bool:
        """For what the gap can't show: outlines that cross, or one inside the other."""
        edges, x, y, corners = self._around(pose)
        if corners is None:
            return self._walls.contains(x, y)
        following = np.roll(corners, -1)
        count = int(4.0 * self._reach / self._walls.grid.resolution) + 2
        if any(
            self._walls.contains(point.real, point.imag)
            for point in np.linspace(corners, following, count).flat
        ):
            return True
        ends = _ends(edges)[:, None]
        windings = np.angle((following - ends) / (corners - ends)).sum(axis=1)
        return bool((np.abs(windings) > math.pi).any())


def _ends(edges: Floats) -> Any:
    return edges[[LOW_X, HIGH_X]].ravel() + 1j * edges[[LOW_Y, HIGH_Y]].ravel()
