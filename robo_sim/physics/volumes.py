"""The 3D collision volumes of a model, and their 2D slices at a lidar's height.

Spheres and upright boxes and cylinders are exact, and any other shape is a triangle mesh: an array
of N triangles x 3 vertices x 3 coordinates, wound counter-clockwise as seen from outside. `bounds`
is an axis-aligned bounding box, a transform is a 4 x 4 matrix, and segments are N x 2 complex.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.core.planar import clamp
from robo_sim.physics.shapes import Shape, Slice, signed_area
from robo_sim.physics.solids import Solid

TOLERANCE = 5e-4  # m; the accuracy of a slice
_WELD_DISTANCE = 1e-5  # m; vertices that round to the same multiple of this are merged
_VERTICAL_WIDTH = 1e-4  # m; a triangle whose projection is narrower is vertical
_JOIN_DECIMALS = 6  # segment ends that are equal to so many decimals are joined
_MAX_POLYGON_CORNERS = 32  # a polygon's distance costs time per corner, edges only for the nearest
_MAX_POLYGON_AREA = 4.0  # m^2; a larger loop may be a room whose walls face outwards
MAX_STEP_HEIGHT = 0.02  # m; wheels roll over what is no higher, such as a rug or a painted line
_MIN_OBSTACLE_HEIGHT = MAX_STEP_HEIGHT + 1e-6
_TILTED_CYLINDER_SIDES = 128  # within 0.03% of the radius


class Prism(NamedTuple):
    """A 2D shape extruded from z = `low` to `high`: an upright box or cylinder."""

    base: Shape
    low: float
    high: float

    @property
    def bounds(self) -> Floats:
        corners, radius = np.array(self.base.corners), self.base.radius
        low = (corners.real.min() - radius, corners.imag.min() - radius, self.low)
        high = (corners.real.max() + radius, corners.imag.max() + radius, self.high)
        return np.array((low, high))

    def transformed(self, transform: Floats) -> "Volume":
        """A copy moved by a rigid transform. It is a mesh if that tilts it."""
        local = translation(*self.bounds.mean(axis=0))
        height, corners = self.high - self.low, self.base.corners
        if len(corners) == 1:
            return cylinder(self.base.radius, height, transform @ local)
        along, across = corners[0] - corners[1], corners[1] - corners[2]
        heading = along / abs(along) if along else 1 + 0j
        local[:2, :2] = ((heading.real, -heading.imag), (heading.imag, heading.real))
        return box((abs(along), abs(across), height), transform @ local)

    def slice_at(self, height: float) -> Slice:
        if self.high < _MIN_OBSTACLE_HEIGHT or self.low > height:
            return Slice()
        return Slice((self.base,) if height <= self.high else (), (self.base,))


class Sphere(NamedTuple):
    """A sphere whose center is at the height `z` above the point `xy`."""

    xy: complex
    z: float
    radius: float

    @property
    def bounds(self) -> Floats:
        center = np.array((self.xy.real, self.xy.imag, self.z))
        return np.array((center - self.radius, center + self.radius))

    def transformed(self, transform: Floats) -> "Volume":
        return sphere(self.radius, transform @ translation(self.xy.real, self.xy.imag, self.z))

    def slice_at(self, height: float) -> Slice:
        widest = clamp(self.z, _MIN_OBSTACLE_HEIGHT, max(height, _MIN_OBSTACLE_HEIGHT))
        collidable = self._cross_section(widest)
        return Slice(self._cross_section(height) if collidable else (), collidable)

    def _cross_section(self, height: float) -> tuple[Shape, ...]:
        squared = self.radius**2 - (height - self.z) ** 2
        return (Shape((self.xy,), math.sqrt(squared)),) if squared > 0.0 else ()


class Mesh(NamedTuple):
    """A volume given by its surface: N triangles x 3 vertices x 3 coordinates."""

    triangles: Floats

    @property
    def bounds(self) -> Floats:
        return bounding_box(self.triangles)

    def transformed(self, transform: Floats) -> "Volume":
        return mesh(self.triangles, transform)

    def slice_at(self, height: float) -> Slice:
        """The slice for a lidar at this height.

        Its solid part is bounded by the cross-sections at the floor and at the lidar, and by the
        silhouette of what lies between them.
        """
        low, high = _MIN_OBSTACLE_HEIGHT, max(height, _MIN_OBSTACLE_HEIGHT)
        heights = self.triangles[:, :, 2]
        triangles = self.triangles[(heights.max(axis=1) > low) & (heights.min(axis=1) <= high)]
        at_lidar = segments_to_shapes(cross_section(triangles, high))
        at_floor = segments_to_shapes(cross_section(triangles, low))
        between = segments_to_shapes(silhouette(triangles, low, high), may_fill=False)
        return Slice(at_lidar, at_lidar + at_floor + between)


Volume = Prism | Sphere | Mesh


def box(size: Sequence[float], transform: Floats) -> Volume:
    """A box whose center and axes are given by a 4 x 4 transform."""
    axes, center = transform[:3, :3].T * 0.5 * np.array(size)[:, None], transform[:3, 3]
    up = int(np.abs(transform[2, :3]).argmax())
    first, second = np.delete(axes, up, axis=0)
    if max(abs(first[2]), abs(second[2]), math.hypot(*axes[up, :2])) > TOLERANCE:
        return mesh(unit_cube() * size, transform)
    corners = (center + a * first + b * second for a, b in ((1, 1), (-1, 1), (-1, -1), (1, -1)))
    base = Shape(tuple(complex(x, y) for x, y, _ in corners))
    z, half_height = float(center[2]), abs(float(axes[up, 2]))
    return Prism(base, z - half_height, z + half_height)


def cylinder(radius: float, length: float, transform: Floats) -> Volume:
    """A cylinder centered on a 4 x 4 transform, along that transform's z axis."""
    x, y, z = transform[:3, 3].tolist()
    if math.hypot(*transform[:2, 2]) * max(radius, 0.5 * length) > TOLERANCE:
        return mesh(unit_cylinder(_TILTED_CYLINDER_SIDES) * (radius, radius, length), transform)
    return Prism(Shape((complex(x, y),), radius), z - 0.5 * float(length), z + 0.5 * float(length))


def sphere(radius: float, transform: Floats) -> Volume:
    x, y, z = transform[:3, 3].tolist()
    return Sphere(complex(x, y), z, radius)


def mesh(triangles: Floats, transform: Floats) -> Volume:
    """A mesh placed by a 4 x 4 transform, which may also scale or mirror it."""
    return Mesh(transform_mesh(triangles, transform))


def translation(x: float, y: float, z: float) -> Floats:
    transform = np.eye(4)
    transform[:3, 3] = x, y, z
    return transform


def transform_points(points: Floats, transform: Floats) -> Floats:
    return np.asarray(points @ transform[:3, :3].T + transform[:3, 3], float)


def transform_mesh(triangles: Floats, transform: Floats) -> Floats:
    """Apply a transform that may scale or mirror, keeping the faces pointing outwards."""
    order = -1 if np.linalg.det(transform[:3, :3]) < 0.0 else 1
    return transform_points(triangles[:, ::order].reshape(-1, 3), transform).reshape(-1, 3, 3)


def bounding_box(points: Floats) -> Floats:
    """The minimum and the maximum x, y and z of points or triangles, as two rows."""
    columns = points.reshape(-1, 3).T
    return np.array([(column.min(), column.max()) for column in columns]).T


def box_corners(bounds: Floats) -> Floats:
    return np.array(list(itertools.product(*bounds.T)))


def unit_cube() -> Floats:
    """A cube with sides of 1, centered on the origin."""
    return unit_cylinder(4, phase=0.5) * (math.sqrt(0.5), math.sqrt(0.5), 1.0)


def unit_cylinder(sides: int, phase: float = 0.0) -> Floats:
    """A cylinder along z of radius and length 1. `phase` turns it by that fraction of a side."""
    return _revolve(((0.0, -0.5), (1.0, -0.5), (1.0, 0.5), (0.0, 0.5)), sides, phase)


def unit_cone(sides: int, phase: float = 0.0) -> Floats:
    """A cone of radius and length 1, with its tip up."""
    return _revolve(((0.0, -0.5), (1.0, -0.5), (0.0, 0.5)), sides, phase)


def unit_sphere(sides: int, phase: float = 0.0) -> Floats:
    """A sphere of radius 1, with `sides` faces around its equator."""
    latitudes = np.linspace(-0.5 * math.pi, 0.5 * math.pi, sides // 2 + 1)
    return _revolve(tuple((round(math.cos(a), 12), math.sin(a)) for a in latitudes), sides, phase)


def extrude_walls(outlines: Sequence[list[complex]], height: float) -> Floats:
    """The side walls of closed outlines, from z = 0 up. An outline inside another is a hole."""
    walls, solids = [], [Solid("", Shape(tuple(outline))) for outline in outlines]
    for outline, own in zip(outlines, solids, strict=True):
        x, y = outline[0].real, outline[0].imag
        depth = sum(other.contains(x, y) for other in solids if other is not own)
        ring = outline if (signed_area(outline) > 0.0) == (depth % 2 == 0) else outline[::-1]
        low, high = (np.array([(p.real, p.imag, z) for p in ring]) for z in (0.0, height))
        walls.append(_join_rings(low, high))
    return np.concatenate(walls)


@functools.cache
def _revolve(profile: tuple[tuple[float, float], ...], sides: int, phase: float) -> Floats:
    """The surface of revolution about z of a profile of (radius, z) pairs, from the bottom up."""
    angles = (np.arange(sides) + phase) * math.tau / sides
    rings = [
        np.column_stack((radius * np.cos(angles), radius * np.sin(angles), np.full(sides, z)))
        for radius, z in profile
    ]
    triangles = np.concatenate(list(map(_join_rings, rings, rings[1:])))
    has_area = (triangles != np.roll(triangles, 1, axis=1)).any(axis=2).all(axis=1)
    return np.asarray(triangles[has_area])


def _join_rings(low: Floats, high: Floats) -> Floats:
    """The triangle strip between two closed rings of points."""
    next_low, next_high = np.roll(low, -1, axis=0), np.roll(high, -1, axis=0)
    lower, upper = np.stack((low, next_low, next_high), 1), np.stack((low, next_high, high), 1)
    return np.concatenate((lower, upper))


def cross_section(triangles: Floats, height: float) -> Complexes:
    """The segments in which a mesh crosses a horizontal plane, with its inside on their left."""
    is_above = triangles[:, :, 2] > height
    next_is_above, following = np.roll(is_above, -1, axis=1), np.roll(triangles, -1, axis=1)
    # A triangle that crosses has one edge that goes down through the plane, and one that goes up.
    down, up = is_above & ~next_is_above, ~is_above & next_is_above
    starts = _intersect_plane(following[down], triangles[down], height)
    return np.column_stack((starts, _intersect_plane(triangles[up], following[up], height)))


def silhouette(triangles: Floats, low: float, high: float) -> Complexes:
    """The edges that have the mesh on one side only as seen from above, between two heights."""
    vertices, faces = _weld_vertices(triangles)
    # Each face's indices are sorted, so an edge runs the same way in all faces that share it.
    columns = ([0, 0, 1], [1, 2, 2], [2, 1, 0])
    start, end, opposite = (faces[:, indices].ravel() for indices in columns)
    points = _project_to_floor(vertices)
    along = points[end] - points[start]
    cross = ((points[opposite] - points[start]) * along.conj()).imag
    edges, edge_indices, face_counts = np.unique(
        start * len(vertices) + end, return_inverse=True, return_counts=True
    )
    has_left, has_right = (
        np.bincount(edge_indices, sign * cross > _VERTICAL_WIDTH * np.abs(along), len(edges)) > 0
        for sign in (1.0, -1.0)
    )
    starts, ends = np.divmod(edges[(has_left != has_right) | (face_counts == 1)], len(vertices))
    return _clip_edges(vertices[starts], vertices[ends], low, high)


def _weld_vertices(triangles: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """The distinct vertices, and the distinct faces as rows of sorted vertex indices."""
    vertices = triangles.reshape(-1, 3)
    unique, inverse = _unique_rows(np.rint(vertices / _WELD_DISTANCE))
    faces = np.sort(inverse.reshape(-1, 3), axis=1)
    return vertices[unique], faces[_unique_rows(faces)[0]]


def _unique_rows(rows: Floats | NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The index and the inverse that np.unique gives for rows, in a fifth of its time."""
    order = np.lexsort(rows.T)
    is_new = np.ones(len(rows), dtype=bool)
    is_new[1:] = np.diff(rows[order], axis=0).any(axis=1)
    inverse = np.empty(len(rows), dtype=np.intp)
    inverse[order] = is_new.cumsum() - 1
    return order[is_new], inverse


def _clip_edges(starts: Floats, ends: Floats, low: float, high: float) -> Complexes:
    """Clip 3D edges to a range of heights, and project them onto the floor."""
    rises = (starts[:, 2] <= ends[:, 2])[:, None]
    lower, upper = np.where(rises, starts, ends), np.where(rises, ends, starts)
    inside = (upper[:, 2] > low) & (lower[:, 2] <= high)
    lower, upper = lower[inside], upper[inside]
    bottoms, tops = _project_to_floor(lower), _project_to_floor(upper)
    too_low, too_high = lower[:, 2] < low, upper[:, 2] > high
    bottoms[too_low] = _intersect_plane(lower[too_low], upper[too_low], low)
    tops[too_high] = _intersect_plane(lower[too_high], upper[too_high], high)
    return np.column_stack((bottoms, tops))


def _intersect_plane(lower: Floats, upper: Floats, height: float) -> Complexes:
    """The x + iy at which each edge, from `lower` to `upper`, is at this height."""
    fraction = (height - lower[:, 2]) / (upper[:, 2] - lower[:, 2])
    return _project_to_floor(lower + fraction[:, None] * (upper - lower))


def _project_to_floor(points: Floats) -> Complexes:
    return np.asarray(points[:, 0] + 1j * points[:, 1])


def segments_to_shapes(segments: Complexes, *, may_fill: bool = True) -> tuple[Shape, ...]:
    """Join segments into a polygon for each small, solid loop, and into edges otherwise."""
    chains = [(_simplify(points), is_forward) for points, is_forward in _chain_segments(segments)]
    first_points = np.array([points[0] for points, _ in chains])
    shapes = []
    for index, (points, is_forward) in enumerate(chains):
        is_filled = may_fill and is_forward and _is_small_loop(points)
        if is_filled and not _contains_any(points[1:], np.delete(first_points, index)):
            shapes.append(Shape(tuple(points[1:])))
        else:
            shapes += [Shape(ends) for ends in itertools.pairwise(points) if ends[0] != ends[1]]
    return tuple(shapes)


def _chain_segments(segments: Complexes) -> Iterator[tuple[list[complex], bool]]:
    """Join segments into polylines, each with whether it runs in its segments' direction.

    A loop ends with its first point.
    """
    neighbors: defaultdict[complex, dict[complex, bool]] = defaultdict(dict)
    for start, end in segments.round(_JOIN_DECIMALS).tolist():
        if start != end:
            neighbors[start][end], neighbors[end][start] = True, False
    # Open ends go first, so that no polyline is cut in two. A loop begins at its leftmost corner.
    for start in sorted(neighbors, key=lambda p: (len(neighbors[p]) % 2 == 0, p.real, p.imag)):
        while neighbors[start]:
            points, is_forward = [start], True
            while choices := neighbors[points[-1]]:
                point = max(choices, key=choices.__getitem__)
                is_forward &= choices.pop(point)
                del neighbors[point][points[-1]]
                points.append(point)
            yield points, is_forward


def _simplify(points: list[complex]) -> list[complex]:
    """Simplify a polyline to within TOLERANCE, by the Douglas-Peucker algorithm."""
    if len(points) == 2:
        return points
    array, kept, spans = np.array(points), [0], [(0, len(points) - 1)]
    while spans:
        first, last = spans.pop()
        if last > first + 1:
            offsets, chord = array[first:last] - points[first], points[last] - points[first]
            fractions = (offsets / chord).real.clip(0.0, 1.0) if chord else 0.0
            distances = np.abs(offsets - fractions * chord)
            if distances[furthest := int(distances.argmax())] > TOLERANCE:
                spans += [(first + furthest, last), (first, first + furthest)]
                continue
        kept.append(last)
    return [points[index] for index in kept]


def _is_small_loop(points: list[complex]) -> bool:
    """Whether a polyline is a small counter-clockwise loop that passes no corner twice."""
    corners = points[1:]
    is_loop = points[0] == points[-1] and len(set(corners)) == len(corners)
    is_short = 3 <= len(corners) <= _MAX_POLYGON_CORNERS
    return is_loop and is_short and 0.0 < signed_area(corners) <= _MAX_POLYGON_AREA


def _contains_any(corners: list[complex], points: Complexes) -> bool:
    radius = max(abs(corner - corners[0]) for corner in corners)
    near = points[np.abs(points - corners[0]) < radius]
    solid = Solid("", Shape(tuple(corners)))
    return any(solid.contains(point.real, point.imag) for point in near.tolist())
