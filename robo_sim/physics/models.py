"""Obstacle specifications and 3D models, and their outlines for maps, figures and viewers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robo_sim.core.geometry import Complexes, Floats, Pose
from robo_sim.physics.shapes import PosedShape, Shape, Slice, polygon_edges
from robo_sim.physics.volumes import Volume, bounding_box, box_corners, translation

_DUPLICATE_DECIMALS = 4  # shapes whose corners are equal to so many decimals count once

MAX_VIEW_SIZE = 20.0  # m; in a larger world a view stays near the robot, which would be a speck
_RESOLUTION = 0.01  # m; outlines that are this close look the same
_MAX_SAMPLES = 20_000  # along outlines that are compared


class Model:
    """An immutable group of volumes, given relative to the model's 2D pose on the floor.

    `lift` is the model's own frame relative to that pose: its height, roll and pitch.
    """

    def __init__(
        self, volumes: Iterable[Volume], lift: Floats, *, rests_on_floor: bool = False
    ) -> None:
        self.volumes, self.lift, self.rests_on_floor = tuple(volumes), lift, rests_on_floor
        self._slices: dict[float, Slice] = {}

    def __deepcopy__(self, _memo: Any) -> "Model":
        return self

    @property
    def bounds(self) -> Floats | None:
        """The bounding box in the model's own frame, or None if it has no volumes."""
        if not self.volumes:
            return None
        corners = np.concatenate([box_corners(volume.bounds) for volume in self.volumes])
        return bounding_box((corners - self.lift[:3, 3]) @ self.lift[:3, :3])

    def slice_at(self, height: float) -> Slice:
        if height not in self._slices:
            slices = [volume.slice_at(height) for volume in self._resting_volumes()]
            self._slices[height] = Slice(
                _deduplicate(shape for item in slices for shape in item.visible),
                _deduplicate(shape for item in slices for shape in item.collidable),
            )
        return self._slices[height]

    def with_lift(self, lift: Floats) -> "Model":
        """The same model at another height, roll or pitch."""
        if np.allclose(lift, self.lift, rtol=0.0, atol=1e-9):
            return self  # which has its slices cached
        change = lift @ np.linalg.inv(self.lift)
        moved = [volume.transformed(change) for volume in self.volumes]
        return Model(moved, lift, rests_on_floor=self.rests_on_floor)

    def _resting_volumes(self) -> Iterable[Volume]:
        """The volumes, pushed out of the floor if a non-static model is partly sunk into it."""
        volumes = self.volumes if self.rests_on_floor else ()
        heights = [float(z) for volume in volumes for z in volume.bounds[:, 2]]
        if not (heights and min(heights) < 0.0 < max(heights)):
            return self.volumes
        return [volume.transformed(translation(0.0, 0.0, -min(heights))) for volume in volumes]


class ObstacleSpec(NamedTuple):
    """An obstacle's shape, pose and motion. With a path, it starts at the path's first point.

    A Model never has a path.
    """

    shape: Shape | Model
    pose: Pose
    path: tuple[complex, ...] = ()
    speed: float = 0.0
    repeat: str = ""  # once, loop, or empty for back and forth


def pose_to_transform(pose: Pose) -> Floats:
    cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
    return np.array(((cos, -sin, 0, pose.x), (sin, cos, 0, pose.y), (0, 0, 1, 0), (0, 0, 0, 1.0)))


def split_transform(transform: Floats) -> tuple[Pose, Floats]:
    """Split a transform into a 2D pose on the floor, and the lift relative to that pose."""
    x, y = transform[:2, 3].tolist()
    pose = Pose(x, y, math.atan2(transform[1, 0], transform[0, 0]))
    return pose, np.linalg.inv(pose_to_transform(pose)) @ transform


def _deduplicate(shapes: Iterable[Shape]) -> tuple[Shape, ...]:
    """The first of each set of shapes that have the same corners and radius."""
    unique: dict[tuple[frozenset[tuple[float, float]], float], Shape] = {}
    for shape in shapes:
        corners = frozenset(
            (round(corner.real, _DUPLICATE_DECIMALS), round(corner.imag, _DUPLICATE_DECIMALS))
            for corner in shape.corners
        )
        unique.setdefault((corners, shape.radius), shape)
    return tuple(unique.values())


def initial_static_obstacles(
    specs: Mapping[str, ObstacleSpec], scan_height: float
) -> dict[str, PosedShape]:
    """The obstacles that follow no path, as the first snapshot would have them."""
    return {
        name: PosedShape(shape.slice_at(scan_height) if isinstance(shape, Model) else shape, pose)
        for name, (shape, pose, path, *_) in specs.items()
        if len(set(path)) < 2
    }


def select_models(obstacles: Mapping[str, PosedShape]) -> dict[str, PosedShape]:
    """The obstacles that are 3D models with collidable parts, which a goal marker has not."""
    models = {name: item for name, item in obstacles.items() if isinstance(item.shape, Slice)}
    return {name: item for name, item in models.items() if item.parts()}


def select_shapes(obstacles: Mapping[str, PosedShape]) -> dict[str, PosedShape]:
    """The obstacles that are a single 2D shape, as a scenario's are."""
    return {name: item for name, item in obstacles.items() if isinstance(item.shape, Shape)}


def drawing_layers(shape: Slice | Shape) -> dict[str, tuple[Shape, ...]]:
    """The parts in drawing order: `low` ones, below the lidar's plane, and then `seen` ones."""
    if isinstance(shape, Shape):
        return {"low": (), "seen": (shape,)}
    visible = set(shape.visible)
    low = [part for part in shape.collidable if part not in visible]
    if low and visible:  # an upright mesh has the same outline lower down
        low = _parts_off_edges(low, outline_edges(shape.visible))
    return {"low": tuple(low), "seen": shape.visible}


def obstacle_bounds(obstacles: Iterable[PosedShape]) -> Floats:
    """The minimum and the maximum x and y of obstacles as two rows, or no rows if they are none."""
    parts = [part.at(item.pose) for item in obstacles for part in item.parts()]
    if not parts:
        return np.empty((0, 2))
    corners = np.array([(p.real, p.imag, part.radius) for part in parts for p in part.corners])
    points, radii = corners[:, :2], corners[:, 2:]
    return np.array(((points - radii).min(axis=0), (points + radii).max(axis=0)))


def outline_edges(parts: Iterable[Shape]) -> Complexes:
    """The edges of shapes, as rows of a start and an end. A circle becomes a coarse polygon."""
    return np.array([edge for part in parts for edge in _edges(part)], complex).reshape(-1, 2)


def decimate_edges(edges: Complexes, max_count: float) -> Complexes:
    """Reduce the number of edges by snapping their ends to an ever coarser grid."""
    kept, spacing = edges, _RESOLUTION
    while len(kept) > max_count:
        ends = np.sort(np.round(edges / spacing), axis=1)
        rows = np.unique(ends[ends[:, 0] != ends[:, 1]].view(float), axis=0)
        kept, spacing = spacing * rows.view(complex), 1.5 * spacing
    return kept


def _parts_off_edges(parts: Sequence[Shape], edges: Complexes) -> list[Shape]:
    """The parts whose outlines do not lie along these edges."""
    lengths = np.abs(edges[:, 1] - edges[:, 0])
    spacing = max(_RESOLUTION, lengths.sum() / _MAX_SAMPLES)
    # One polyline through all the ends, sampled so that no sample falls between two edges.
    steps = np.column_stack((np.ones(len(edges)), np.ceil(lengths / spacing) + 1)).cumsum()
    samples = np.interp(np.arange(steps[-1] + 1), steps, edges.ravel())
    cells = set(np.round(samples / spacing).tolist())
    near = {cell + x + y for cell in cells for x in (-1, 0, 1) for y in (-1j, 0, 1j)}

    def is_off_edges(part: Shape) -> bool:
        points = [p / spacing for a, b in _edges(part) for p in (a, 0.5 * (a + b), b)]
        return any(complex(round(p.real), round(p.imag)) not in near for p in points)

    return list(filter(is_off_edges, parts))


def _edges(part: Shape) -> list[tuple[complex, complex]]:
    """The start and the end of each edge that a shape is drawn with."""
    corners = part.outline()[:: 3 if part.radius else 1]  # a circle needs few
    return polygon_edges(corners)[: 1 if len(corners) == 2 else None]
