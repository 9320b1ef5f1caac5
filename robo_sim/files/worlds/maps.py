"""Maps and floors. Nav2's format is read as its map_server reads it from Jazzy on."""

import functools
import math
import os
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, Waypoint
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.core.world.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.core.world.walls import Scene, Walls
from robo_sim.files.access import user_path
from robo_sim.files.shipped import file_or_shipped
from robo_sim.files.worlds.mazes import is_maze, read_maze
from robo_sim.files.yaml_tree import read_yaml

_MODES = ("trinary", "scale", "raw")
_FINE, _LONGEST = 0.05, 4000  # m and cells, for a map that is written


class MapFile(NamedTuple):
    """What a map's YAML says."""

    path: Path
    image: Path
    resolution: float
    origin: Pose
    negate: bool
    occupied_thresh: float
    free_thresh: float
    mode: str  # or "floor"
    warnings: tuple[str, ...]


def scene_of(parameters: Parameters) -> Scene:
    """The walls and the floor that the parameters name. Each file is decoded once."""
    return Scene(
        walls_named(parameters.map, parameters.maze_cell) if parameters.map else None,
        walls_of(read_map(parameters.floor, "floor")).grid if parameters.floor else None,
    )


def walls_named(name: str, maze_cell: float) -> Walls:
    """Those of a map or of a text maze."""
    if is_maze(name):
        return Walls(read_maze(file_or_shipped("map", name), maze_cell).grid)
    return walls_of(read_map(name))


def goal_of(parameters: Parameters) -> Waypoint | None:
    """The G of a text maze."""
    if not is_maze(parameters.map):
        return None
    return read_maze(file_or_shipped("map", parameters.map), parameters.maze_cell).goal


def scene_files(parameters: Parameters) -> list[Path]:
    """The files behind the walls and the floor."""
    mazes = [user_path(parameters.map)] if is_maze(parameters.map) else []
    return mazes + [path for found in _map_files(parameters) for path in (found.path, found.image)]


def scene_warnings(parameters: Parameters) -> list[str]:
    """What is doubtful in those files."""
    return [warning for found in _map_files(parameters) for warning in found.warnings]


def _map_files(parameters: Parameters) -> list[MapFile]:
    names = {"map": "" if is_maze(parameters.map) else parameters.map, "floor": parameters.floor}
    return [read_map(name, kind) for kind, name in names.items() if name]


def read_map(name: str, kind: str = "map") -> MapFile:
    """The YAML of a map or floor, by its path or its shipped name."""
    path = file_or_shipped(kind, name)
    if path.suffix.lower() in (".pgm", ".png", ".bmp", ".jpg"):
        raise InputError(f"{path}: is the image; name the YAML file that gives its resolution")
    tree = read_yaml(path, 1000)
    if not isinstance(tree, dict):
        raise InputError(f"{path}: not a map file: expected image, resolution and origin")
    if kind == "floor":  # which has no use for thresholds
        tree = {"negate": "0", "occupied_thresh": "1", "free_thresh": "0", **tree, "mode": "raw"}

    def value(key: str, rule: Rule, text: object = None) -> Any:
        if key not in tree:
            raise InputError(
                f"{path}: has no {key}; a map needs image, resolution, origin, negate, "
                f"occupied_thresh and free_thresh"
            )
        try:
            return rule.check(key, tree[key] if text is None else text)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    image, warnings = _find_image(path, value("image", Rule("", (), "")))
    origin = tree.get("origin")
    if isinstance(origin, list) and len(origin) == 3 and "nan" in str(origin[2]).lower():
        origin = [*origin[:2], "0"]  # as map_saver writes for an unset orientation
    pose = Pose(
        *value("origin", Rule((0.0,) * 3, (), "", "", -MAX_COORDINATE, MAX_COORDINATE), origin)
    )
    if pose.yaw:
        warnings.append(
            f"{path}: the origin's yaw of {pose.yaw:g} is honoured here and by RViz, but not by "
            f"AMCL"
        )
    share = Rule(0.0, (), "", "", 0, 1)
    occupied, free = value("occupied_thresh", share), value("free_thresh", share)
    if free > occupied:
        raise InputError(f"{path}: free_thresh is {free:g}, but must not be above occupied_thresh")
    mode = value("mode", Rule("", (), "", choices=_MODES)) if "mode" in tree else "trinary"
    return MapFile(
        path,
        image,
        value("resolution", Rule(0.0, (), "", "m", 1e-4, 100)),
        pose,
        value("negate", Rule(False, (), ""), {"0": False, "1": True}.get(str(tree.get("negate")))),
        occupied,
        free,
        "floor" if kind == "floor" else mode,
        tuple(warnings),
    )


def _find_image(path: Path, name: str) -> tuple[Path, list[str]]:
    image, beside = path.parent / user_path(name), path.parent / PureWindowsPath(name).name
    if os.path.isfile(image):
        return image, []
    if os.path.isfile(beside):
        return beside, [f"{path}: there is no {name}, so {beside.name} beside it is used"]
    raise InputError(f"{path}: its image {name} doesn't exist")


def walls_of(found: MapFile) -> Walls:
    """The decoded image, as an OccupancyGrid has it; for a floor, its darkness from 0 to 255."""
    state = found.image.stat()
    return _decoded(found, (state.st_ino, state.st_mtime_ns, state.st_size))


@functools.lru_cache(maxsize=4)
def _decoded(found: MapFile, _version: tuple[int, ...]) -> Walls:
    from robo_sim.files.worlds.images import grey_strips, open_image  # Pillow is slow to load

    values, hidden = _values_by_grey(found), 0 if found.mode == "floor" else UNKNOWN
    try:
        with open_image(found.image) as image:
            cells = np.empty(image.size[::-1], values.dtype)
            for rows, grey, opaque in grey_strips(image):
                cells[::-1][rows] = np.where(opaque, values[grey], hidden)
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(
            f"{found.image}: not a whole, readable image ({error}); save it again as PNG or PGM"
        ) from None
    return Walls(Grid(cells, found.resolution, found.origin))


def write_image(path: Path, grid: Grid) -> MapFile:
    """Walls as a PGM for Nav2, whose cost maps need cells much smaller than a maze's."""
    parts = max(min(math.ceil(grid.resolution / _FINE), _LONGEST // max(grid.cells.shape)), 1)
    grey = np.where(grid.cells[::-1] == OCCUPIED, 0, 255).astype(np.uint8)
    grey = grey.repeat(parts, axis=0).repeat(parts, axis=1)
    path.write_bytes(b"P5\n%d %d\n255\n" % grey.shape[::-1] + grey.tobytes())
    return MapFile(
        path, path, grid.resolution / parts, grid.origin, False, 0.65, 0.25, "trinary", ()
    )


def _values_by_grey(found: MapFile) -> NDArray[Any]:
    grey = np.arange(256)
    darkness = grey if found.negate else 255 - grey
    if found.mode == "floor":
        return darkness.astype(np.uint8)
    if found.mode == "raw":
        return np.where(grey <= OCCUPIED, grey, UNKNOWN).astype(np.int8)
    chance, low, high = darkness / 255.0, found.free_thresh, found.occupied_thresh
    between = (
        np.rint(100 * (chance - low) / (high - low or 1.0)) if found.mode == "scale" else UNKNOWN
    )
    return np.select((chance >= high, chance <= low), (OCCUPIED, 0), between).astype(np.int8)
