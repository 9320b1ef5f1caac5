"""The outlines of obstacles and models, for drawing in maps, figures, the web page and RViz."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.physics.models.model import Model, ObstacleSpec
from robo_sim.physics.shapes import PlacedShape, Shape, Slice, polygon_edges

MAX_VIEW_SIZE = 20.0  # m; in a larger world a view stays near the robot, which would be a speck
_RESOLUTION = 0.01  # m; outlines that are this close look the same
_MAX_SAMPLES = 20_000  # along outlines that are compared


def initial_static_obstacles(
    specs: Mapping[str, ObstacleSpec], scan_height: float
) -> dict[str, PlacedShape]:
    """The obstacles that follow no path, as the first snapshot would have them."""
    return {
        name: PlacedShape(shape.slice_at(scan_height) if isinstance(shape, Model) else shape, pose)
        for name, (shape, pose, path, *_) in specs.items()
        if len(set(path)) < 2
    }


def select_models(obstacles: Mapping[str, PlacedShape]) -> dict[str, PlacedShape]:
    """The obstacles that are 3D models with something to draw, which a goal marker has not."""
    models = {name: item for name, item in obstacles.items() if isinstance(item.shape, Slice)}
    return {name: item for name, item in models.items() if item.parts()}


def select_shapes(obstacles: Mapping[str, PlacedShape]) -> dict[str, PlacedShape]:
    """The obstacles that are a single 2D shape, as a scenario's are."""
    return {name: item for name, item in obstacles.items() if isinstance(item.shape, Shape)}


def drawing_layers(shape: Slice | Shape) -> dict[str, tuple[Shape, ...]]:
    """The parts in drawing order: `low` ones, which the lidar misses, and then `seen` ones."""
    if isinstance(shape, Shape):
        return {"low": (), "seen": (shape,)}
    seen = set(shape.seen)
    low = [part for part in shape.solid if part not in seen]
    if low and seen:  # an upright mesh has the same outline lower down
        low = _parts_off_edges(low, outline_edges(shape.seen))
    return {"low": tuple(low), "seen": shape.seen}


def obstacle_bounds(obstacles: Iterable[PlacedShape]) -> Floats:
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
