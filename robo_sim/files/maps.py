"""Maps of any kind, and floors. Nav2's format is read as its map_server reads it from Jazzy on."""

import functools
import os
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, Waypoint
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.access import (
    SIGNATURE,
    file_or_shipped,
    is_file_or_shipped,
    record_inputs,
    replacing,
    user_path,
)
from robo_sim.files.mazes import is_maze, read_maze
from robo_sim.files.sdf.worlds import WorldFile, is_world, read_world
from robo_sim.files.yaml_tree import read_yaml
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.obstacles import MAX_POINTS
from robo_sim.physics.walls import Scene, Walls

_MODES = ("trinary", "scale", "raw")
_IMAGES = (".pgm", ".png", ".bmp", ".jpg")
_SCENARIO_KEYS = {"map", "params", "robots", "obstacles", "events", "expect"}
_BLACK, _GREY, _WHITE = 0, 205, 254  # wall, unknown and free, as map_saver writes them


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
    warnings: tuple[str, ...] = ()


def scene_of(parameters: Parameters) -> Scene:
    """The walls or models and the floor that the parameters name. Each file is decoded once."""
    name, walls = parameters.map, None
    if is_maze(name):
        walls = Walls(read_maze(file_or_shipped("map", name), parameters.maze_cell).grid)
    elif _is_image_map(name):
        walls = walls_of(read_map(name))
    floor = walls_of(read_map(parameters.floor, "floor")).grid if parameters.floor else None
    world = _world_file(name)
    return Scene(walls, floor, world.models, world.floor) if world else Scene(walls, floor)


def is_scenario(name: str) -> bool:
    """For a name that may as well be a map's. Both are YAML, so their keys tell them apart."""
    if not is_file_or_shipped("map", name):
        return is_file_or_shipped("scenario", name)
    path = file_or_shipped("map", name)
    if not _is_image_map(name) or path.suffix.lower() in _IMAGES:
        return False
    tree = read_yaml(path, 2 * MAX_POINTS)
    return isinstance(tree, dict) and "image" not in tree and bool(tree.keys() & _SCENARIO_KEYS)


def goal_of(parameters: Parameters) -> Waypoint | None:
    """The G of a text maze."""
    if not is_maze(parameters.map):
        return None
    return read_maze(file_or_shipped("map", parameters.map), parameters.maze_cell).goal


def scene_warnings(parameters: Parameters) -> list[str]:
    """What is doubtful in those files, or was left out."""
    files = [_world_file(parameters.map), *_map_files(parameters)]
    return [warning for found in files if found for warning in found.warnings]


def _is_image_map(name: str) -> bool:
    return bool(name) and not (is_maze(name) or is_world(name))


def _world_file(name: str) -> WorldFile | None:
    return read_world(file_or_shipped("map", name)) if is_world(name) else None


def _map_files(parameters: Parameters) -> list[MapFile]:
    walls = [read_map(parameters.map)] if _is_image_map(parameters.map) else []
    return walls + ([read_map(parameters.floor, "floor")] if parameters.floor else [])


def read_map(name: str, kind: str = "map") -> MapFile:
    """The YAML of a map or floor, by its path or its shipped name."""
    path = file_or_shipped(kind, name)
    if path.suffix.lower() in _IMAGES:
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
    record_inputs(image)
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
    if os.path.isfile(image := path.parent / user_path(name)):
        return image, []
    for beside in sorted(path.parent.iterdir()):
        if beside.name.casefold() == PureWindowsPath(name).name.casefold() and beside.is_file():
            return beside, [f"{path}: there is no {name}, so {beside.name} beside it is used"]
    raise InputError(f"{path}: its image {name} doesn't exist")


def walls_of(found: MapFile) -> Walls:
    """The decoded image, as an OccupancyGrid has it; for a floor, its darkness from 0 to 255."""
    state = found.image.stat()
    return _decoded(found, (state.st_ino, state.st_mtime_ns, state.st_size))


@functools.lru_cache(maxsize=4)
def _decoded(found: MapFile, _version: tuple[int, ...]) -> Walls:
    from robo_sim.files.images import grey_strips, open_image  # Pillow is slow to load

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


def image_beside(path: Path) -> Path:
    """Where `write_map` puts the image."""
    return path.with_suffix(".pgm")


def write_map(path: Path, grid: Grid) -> None:
    """A YAML file and its image, from which map_server and `read_map` get the same cells."""
    cells, image = grid.cells[::-1], image_beside(path)
    if np.any((cells > 0) & (cells < OCCUPIED)):  # only the raw mode keeps every such value
        mode, grey = "raw", cells.astype(np.uint8)
    else:
        mode, grey = "trinary", np.full(cells.shape, _WHITE, np.uint8)
        grey[cells == OCCUPIED], grey[cells == UNKNOWN] = _BLACK, _GREY
    found = MapFile(path, Path(image.name), grid.resolution, grid.origin, False, 0.65, 0.196, mode)
    header = f"P5\n{SIGNATURE}\n{grey.shape[1]} {grey.shape[0]}\n255\n"
    with replacing(path) as draft, replacing(image) as image_draft:
        image_draft.write_bytes(header.encode() + grey.tobytes())
        write_map_yaml(draft, found)


def write_map_yaml(path: Path, found: MapFile) -> None:
    """With the keys and types that map_server insists on."""
    values = {
        "image": str(found.image),
        "mode": found.mode,
        "resolution": found.resolution,
        "origin": list(found.origin),
        "negate": int(found.negate),
        "occupied_thresh": found.occupied_thresh,
        "free_thresh": found.free_thresh,
    }
    text = yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True)
    path.write_text(text, encoding="utf-8")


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
