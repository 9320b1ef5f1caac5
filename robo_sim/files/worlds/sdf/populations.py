"""Where Gazebo Classic puts the copies of a <population>'s model."""

import math
from xml.etree.ElementTree import Element

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import shown
from robo_sim.core.scenario.scenario import MAX_OBSTACLES
from robo_sim.files.robots.frame_tree import from_rpy
from robo_sim.files.worlds.sdf.errors import check_limit
from robo_sim.files.worlds.sdf.omissions import Cause, Omissions
from robo_sim.files.worlds.sdf.poses import offset_of
from robo_sim.files.worlds.sdf.shapes.geometry import sizes_in

_ROWS = ("linear-x", "linear-y", "linear-z")
_DRAWN = Cause("these populations are drawn at random with a fixed seed, so not as in Gazebo: {}")


def positions_of(population: Element, omissions: Omissions) -> list[Floats]:
    """The copies' frames. The population's pose turns its region, but not the copies."""
    name = population.get("name", "")
    kind = (population.findtext("distribution/type") or "random").strip()

    def sizes(path: str, default: str) -> list[float]:
        return sizes_in(population, path, default, f"the population {name}")

    columns, rows = (int(sizes(f"distribution/{tag}", "1")[0]) for tag in ("cols", "rows"))
    count = columns * rows if kind == "grid" else int(sizes("model_count", "1")[0])
    check_limit(count, MAX_OBSTACLES, "models")
    size = np.array(sizes("box/size", "1 1 1"))
    if kind == "grid":
        step = np.array(sizes("distribution/step", "0.5 0.5 0"))
        points = step * [(i % columns, i // columns, 0) for i in range(count)] if count else []
        corner = -0.5 * step * (columns - 1, rows - 1, 0)
    elif kind in _ROWS:
        shares = np.full((count, 3), 0.5)
        shares[:, _ROWS.index(kind)] = np.arange(count) / count
        points, corner = size * shares, -0.5 * size
    elif kind in ("random", "uniform"):
        omissions.add(_DRAWN, name)
        shares = np.random.default_rng(list(name.encode())).random((count, 3))
        points, corner = size * shares, -0.5 * size
        if population.find("cylinder") is not None:
            radius, length = (sizes(f"cylinder/{tag}", "1")[0] for tag in ("radius", "length"))
            flat = radius * np.sqrt(shares[:, 0]) * np.exp(1j * math.tau * shares[:, 1])
            points = np.column_stack((flat.real, flat.imag, length * shares[:, 2]))
            corner = np.zeros(3)
    else:
        raise InputError(f"the population {name} has the unknown distribution {shown(kind)}")
    pose = offset_of(population, name).transform
    # Gazebo finds the region's corner before it turns the region.
    return [from_rpy(pose[:3, 3] + corner + pose[:3, :3] @ point, (0, 0, 0)) for point in points]
