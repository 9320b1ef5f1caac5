"""A Gazebo world's models as maps, figures, the page and RViz show them."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from robo_sim.core.geometry import Complexes, Floats
from robo_sim.physics.models.model import Model, Plan
from robo_sim.physics.shapes import Cut, Placed, Shape, sides_of

LARGEST_FRAMED = 20.0  # m; a view of a larger world stays by the robot, or that would be a speck
_ALIKE = 0.01  # m; outlines that are this near look the same
_MOST_SAMPLES = 20_000  # along outlines that are compared
_CIRCLE_STRIDE = 3  # every third corner of its outline
_FINEST_LATTICE = 0.01  # m


def standing_at_start(plans: Mapping[str, Plan], scan_height: float) -> dict[str, Placed]:
    """Those that follow no path, as a snapshot would have them."""
    return {
        name: Placed(shape.cut(scan_height) if isinstance(shape, Model) else shape, pose)
        for name, (shape, pose, path, *_) in plans.items()
        if len(set(path)) < 2
    }


def models_among(things: Mapping[str, Placed]) -> dict[str, Placed]:
    """Those that are models, and have anything to draw. A goal marker has not."""
    models = {name: item for name, item in things.items() if isinstance(item.shape, Cut)}
    return {name: item for name, item in models.items() if item.parts()}


def shapes_among(things: Mapping[str, Placed]) -> dict[str, Placed]:
    """Those that are one plain shape, as a scenario's obstacles are."""
    return {name: item for name, item in things.items() if isinstance(item.shape, Shape)}


def layers_of(cut: Cut | Shape) -> dict[str, tuple[Shape, ...]]:
    """From the floor up: `low` parts, which a body hits and its lidar misses; and `seen` ones."""
    if isinstance(cut, Shape):
        return {"low": (), "seen": (cut,)}
    seen = set(cut.seen)
    low = [part for part in cut.solid if part not in seen]
    if low and seen:
        low = list(itertools.compress(low, _strays_from(outline_sides(cut.seen), low)))
    return {"low": tuple(low), "seen": cut.seen}


def bounds_of(things: Iterable[Placed]) -> Floats:
    """A row of the least x and y and a row of the greatest; no rows for nothing."""
    parts = [part.at(item.pose) for item in things for part in item.parts()]
    if not parts:
        return np.empty((0, 2))
    corners = np.array([(at.real, at.imag, part.radius) for part in parts for at in part.corners])
    points, radii = corners[:, :2], corners[:, 2:]
    return np.array(((points - radii).min(axis=0), (points + radii).max(axis=0)))


def outline_sides(parts: Iterable[Shape]) -> Complexes:
    """Rows of a start and an end. A circle gets a few."""
    return np.array([side for part in parts for side in _sides(part)], complex).reshape(-1, 2)


def thinned(sides: Complexes, most: float) -> Complexes:
    """At most so many: their ends go to an ever coarser lattice, on which short ones merge."""
    kept, spacing = sides, _FINEST_LATTICE
    while len(kept) > most:
        ends = np.sort(np.round(sides / spacing), axis=1)
        rows = np.unique(ends[ends[:, 0] != ends[:, 1]].view(float), axis=0)
        kept, spacing = spacing * rows.view(complex), 1.5 * spacing
    return kept


def _strays_from(sides: Complexes, parts: Sequence[Shape]) -> list[bool]:
    """Whether each part lies off these sides. An upright mesh has the same outline lower down."""
    lengths = np.abs(sides[:, 1] - sides[:, 0])
    spacing = max(_ALIKE, lengths.sum() / _MOST_SAMPLES)
    # One line through all the ends, sampled so that no sample falls between two sides.
    steps = np.column_stack((np.ones(len(sides)), np.ceil(lengths / spacing) + 1)).cumsum()
    samples = np.interp(np.arange(steps[-1] + 1), steps, sides.ravel())
    squares = set(np.round(samples / spacing).tolist())
    near = {square + x + y for square in squares for x in (-1, 0, 1) for y in (-1j, 0, 1j)}

    def strays(part: Shape) -> bool:
        points = [at / spacing for a, b in _sides(part) for at in (a, 0.5 * (a + b), b)]
        return any(complex(round(at.real), round(at.imag)) not in near for at in points)

    return list(map(strays, parts))


def _sides(part: Shape) -> list[tuple[complex, complex]]:
    corners = part.outline()[:: _CIRCLE_STRIDE if part.radius else 1]
    return sides_of(corners)[: 1 if len(corners) == 2 else None]
