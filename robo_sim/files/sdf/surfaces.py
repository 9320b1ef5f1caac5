"""Shapes as triangles, N x 3 corners x 3. Seen from outside, the corners go counter-clockwise."""

import functools
import math

import numpy as np

from robo_sim.core.geometry import Floats

LEVEL = math.cos(math.radians(1.0))  # a face is level within this, as 1.57 is a quarter turn


def transformed(triangles: Floats, frame: Floats) -> Floats:
    """By a 4 x 4 matrix, which may scale them or mirror them."""
    order = -1 if np.linalg.det(frame[:3, :3]) < 0.0 else 1
    corners = triangles[:, ::order].reshape(-1, 3) @ frame[:3, :3].T + frame[:3, 3]
    return np.asarray(corners, float).reshape(-1, 3, 3)


def bounds_of(points: Floats) -> Floats:
    """The least x, y and z of points or triangles, and the greatest."""
    columns = points.reshape(-1, 3).T
    return np.array([(column.min(), column.max()) for column in columns]).T


def cube() -> Floats:
    """With sides of 1, about its middle."""
    return prism(4) * (math.sqrt(0.5), math.sqrt(0.5), 1.0)


def prism(sides: int) -> Floats:
    """A cylinder whose radius and length are 1."""
    return _revolved(((0.0, -0.5), (1.0, -0.5), (1.0, 0.5), (0.0, 0.5)), sides)


def cone(sides: int) -> Floats:
    """Its radius and length are 1, and its tip is at the top."""
    return _revolved(((0.0, -0.5), (1.0, -0.5), (0.0, 0.5)), sides)


def ball(sides: int) -> Floats:
    """Its radius is 1."""
    latitudes = np.linspace(-0.5 * math.pi, 0.5 * math.pi, sides // 2 + 1)
    return _revolved(tuple((round(math.cos(a), 12), math.sin(a)) for a in latitudes), sides)


def walls_along(outlines: list[Floats], height: float) -> Floats:
    """The sides of closed outlines, from z = 0 up. One that lies inside another is a hole in it."""
    triangles = []
    for outline in outlines:
        around = sum(_encloses(other, outline[0]) for other in outlines if other is not outline)
        x, y = outline.T
        goes_left = x @ np.roll(y, -1) > y @ np.roll(x, -1)
        corners = outline if goes_left == (around % 2 == 0) else outline[::-1]
        low, high = (np.column_stack((corners, np.full(len(x), z))) for z in (0.0, height))
        triangles.append(_band(low, high))
    return np.concatenate(triangles)


@functools.cache
def _revolved(profile: tuple[tuple[float, float], ...], sides: int) -> Floats:
    """The profile is pairs of radius and z, from the bottom up."""
    angles = (np.arange(sides) + 0.5) * math.tau / sides
    rings = [
        np.column_stack((radius * np.cos(angles), radius * np.sin(angles), np.full(sides, z)))
        for radius, z in profile
    ]
    triangles = np.concatenate(list(map(_band, rings, rings[1:])))
    has_area = (triangles != np.roll(triangles, 1, axis=1)).any(axis=2).all(axis=1)
    return np.asarray(triangles[has_area])


def _band(low: Floats, high: Floats) -> Floats:
    """Between two rings of points."""
    next_low, next_high = np.roll(low, -1, axis=0), np.roll(high, -1, axis=0)
    return np.concatenate(
        (np.stack((low, next_low, next_high), axis=1), np.stack((low, next_high, high), axis=1))
    )


def _encloses(outline: Floats, point: Floats) -> bool:
    """Seen from a point inside it, an outline goes once round."""
    corners = (outline - point) @ (1.0, 1j)
    return bool(abs(np.angle(np.roll(corners, -1) * corners.conj()).sum()) > math.pi)
