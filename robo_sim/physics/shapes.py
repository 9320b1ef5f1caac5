"""Circles and polygons, and the gap between two of them. A point is a complex number, x + iy."""

import cmath
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from robo_sim.core.geometry import Pose
from robo_sim.core.parameters import Parameters

Points = Sequence[complex]

_CIRCLE_CORNERS = 48


class Shape(NamedTuple):
    """One corner with a radius is a circle, two corners are a wall's edge, and more a polygon."""

    corners: tuple[complex, ...]
    radius: float = 0.0

    @property
    def swing(self) -> float:
        """The metres that its outline moves, at most, for a radian of turning."""
        return max(map(abs, self.corners))

    @property
    def reach(self) -> float:
        """How far it reaches from its origin."""
        return self.swing + self.radius

    @property
    def placed(self) -> "Shape":
        """A wall's edge is where it is."""
        return self

    def at(self, pose: tuple[float, float, float]) -> "Shape":
        """The same shape with its origin at `pose`."""
        x, y, yaw = pose
        origin = complex(x, y)
        if self.radius and not self.corners[0]:
            return Shape((origin,), self.radius)
        heading = cmath.rect(1.0, yaw)
        return Shape(tuple([origin + corner * heading for corner in self.corners]), self.radius)

    def pieces(self) -> list["Shape"]:
        """Each side by itself; a circle is one piece."""
        return [self] if self.radius else [Shape(side[::-1]) for side in sides_of(self.corners)]

    def outline(self) -> list[complex]:
        """Corners to draw it by."""
        if not self.radius:
            return list(self.corners)
        angles = (math.tau * index / _CIRCLE_CORNERS for index in range(_CIRCLE_CORNERS))
        return [self.corners[0] + cmath.rect(self.radius, angle) for angle in angles]


@dataclass(frozen=True, eq=False)
class Cut:
    """Of a thing with height: what a lidar sees, and what a body as high as the lidar hits."""

    seen: tuple[Shape, ...] = ()
    solid: tuple[Shape, ...] = ()


class Placed(NamedTuple):
    """A shape or a model's cut, and where its origin is."""

    shape: Shape | Cut
    pose: Pose

    def parts(self) -> tuple[Shape, ...]:
        """All that is solid of it, about its origin."""
        return self.shape.solid if isinstance(self.shape, Cut) else (self.shape,)


def circle(radius: float) -> Shape:
    """About its middle."""
    return Shape((0j,), radius)


def box(length: float, width: float) -> Shape:
    """About its middle, with its length along x."""
    x, y = 0.5 * length, 0.5 * width
    return polygon((x, y, -x, y, -x, -y, x, -y))


def polygon(numbers: Sequence[float]) -> Shape:
    """From x, y, x, y, ... A corner that is given twice counts once."""
    return Shape(tuple(dict.fromkeys(points_of(numbers))))


def points_of(numbers: Sequence[float]) -> tuple[complex, ...]:
    """From x, y, x, y, ..."""
    return tuple(map(complex, numbers[::2], numbers[1::2]))


def body_of(parameters: Parameters) -> Shape:
    """The robot's body, in the base frame."""
    if parameters.footprint:
        return polygon(parameters.footprint)
    return circle(parameters.robot_radius or 0.6 * parameters.wheel_separation)


def gap_between(one: Shape, other: Shape) -> float:
    """For two that don't overlap. Two outlines are nearest at a corner of one of them."""
    ours, theirs = one.corners, other.corners
    if len(ours) == 1:
        nearest = _distance(ours, theirs) if len(theirs) > 1 else abs(ours[0] - theirs[0])
    elif len(theirs) == 1:
        nearest = _distance(theirs, ours)
    elif len(theirs) == 2 and (beside := _distance_beside(ours, *theirs)):
        nearest = beside
    else:
        nearest = min(_distance(ours, theirs), _distance(theirs, ours))
    return nearest - one.radius - other.radius


def overlap(one: Shape, other: Shape) -> bool:
    """What a gap can't show: outlines that cross, or one inside the other."""
    return (
        encloses(one.corners, other.corners[0])
        or encloses(other.corners, one.corners[0])
        or any(_cross(*a, *b) for a in sides_of(one.corners) for b in sides_of(other.corners))
    )


def within(one: Shape, other: Shape, gap: float) -> bool:
    """Whether they overlap, or are nearer than this."""
    return gap_between(one, other) < gap or overlap(one, other)


def crosses_itself(shape: Shape) -> bool:
    """As a polygon does whose corners are out of order."""
    sides = sides_of(shape.corners)
    return any(_cross(*a, *b) for index, a in enumerate(sides) for b in sides[:index])


def sides_of(corners: Points) -> list[tuple[complex, complex]]:
    """The start and the end of each."""
    return list(zip(corners, (*corners[1:], corners[0]), strict=True))


def area_of(corners: Points) -> float:
    """Negative if they go clockwise."""
    return 0.5 * sum(_leftness(corners[0], *side) for side in itertools.pairwise(corners[1:]))


def _distance(points: Points, corners: Points) -> float:
    nearest, start = math.inf, corners[-1]
    for end in corners if len(corners) > 2 else corners[:1]:
        side = end - start
        for point in points:
            offset = point - start
            along = (offset / side).real if side else 0.0
            if along > 0.0:
                offset -= side if along > 1.0 else along * side
            if (distance := abs(offset)) < nearest:
                nearest = distance
        start = end
    return nearest


def _distance_beside(points: Points, start: complex, end: complex) -> float | None:
    """A short cut for a body along a wall; None if it reaches past one of the ends."""
    side, nearest = end - start, math.inf
    for point in points:
        offset = (point - start) / side
        if not 0.0 <= offset.real <= 1.0:
            return None
        if -nearest < offset.imag < nearest:
            nearest = abs(offset.imag)
    return nearest * abs(side)


def encloses(corners: Points, point: complex) -> bool:
    """Seen from inside, an outline goes all the way round."""
    if len(corners) < 3:
        return False
    turns = ((end - point) * (start - point).conjugate() for start, end in sides_of(corners))
    return abs(sum(map(cmath.phase, turns))) > math.pi


def _cross(a: complex, b: complex, c: complex, d: complex) -> bool:
    return _leftness(a, b, c) * _leftness(a, b, d) < 0.0 > _leftness(c, d, a) * _leftness(c, d, b)


def _leftness(start: complex, end: complex, point: complex) -> float:
    return ((point - start) * (end - start).conjugate()).imag
