"""Loads the map and the floor that the parameters name: Nav2 maps, text mazes and Gazebo worlds.

Nav2's format is read as map_server reads it from Jazzy on, and alike with every version of Pillow.
"""

import functools
import os
import re
import unicodedata
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose, Waypoint
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.access import (
    MEGABYTE,
    SIGNATURE,
    atomic_write,
    expand_user,
    find_file_or_shipped,
    is_file_or_shipped,
    read_text,
    record_inputs,
)
from robo_sim.files.model_errors import OmissionCode
from robo_sim.files.packages import FileStamp, file_stamp
from robo_sim.files.yaml_tree import read_yaml
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.surroundings import MAX_POINTS, Scene
from robo_sim.physics.walls import Walls

if TYPE_CHECKING:
    from robo_sim.files.sdf.worlds import WorldFile

MAX_CELLS = 200_000_000
MAX_MAZE_SIDE = 1000  # characters
_STRIP_CELLS = 100_000  # converted at once, so that memory stays near the image's own size
# A PGM or PPM begins with its kind, width, height and white level. Comments may lie between.
_NETPBM_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*[\r\n])+(\d+)" * 3 + rb"\s")
_IMAGE_SUFFIXES = (".pgm", ".png", ".bmp", ".jpg")
# Templates are among these so that they get an error message of their own.
_WORLD_SUFFIXES = (".world", ".sdf", ".model", ".xacro", ".erb", ".jinja")
_SCENARIO_KEYS = {"map", "params", "robots", "obstacles", "events", "expect", "driver"}
_BLACK, _GRAY, _WHITE = 0, 205, 254  # wall, unknown and free, as map_saver writes them
_NOT_MAZE_CHARACTER = re.compile(r"[^#SG. ]", re.IGNORECASE | re.ASCII)
_WORD = re.compile(r"([^\W\d])(?!\1)[^\W\d]{2}")


class MapMetadata(NamedTuple):
    path: Path
    image: Path
    resolution: float
    origin: Pose
    negate: bool
    occupied_thresh: float
    free_thresh: float
    mode: str  # trinary, scale or raw; or "floor"
    warnings: tuple[str, ...] = ()


def load_scene(parameters: Parameters) -> Scene:
    """Load the walls or models, and the floor, that the parameters name. Images are cached."""
    name, walls = parameters.map, None
    if is_maze(name):
        walls = Walls(read_maze(find_file_or_shipped("map", name), parameters.maze_cell).grid)
    elif _is_image_map(name):
        walls = load_walls(read_map(name))
    floor = load_walls(read_map(parameters.floor, "floor")).grid if parameters.floor else None
    world = read_world(name)
    return Scene(walls, floor, world.models, world.floor) if world else Scene(walls, floor)


def is_world_file(name: str) -> bool:
    return name.lower().endswith(_WORLD_SUFFIXES)


def read_world(name: str) -> "WorldFile | None":
    """Load the Gazebo world that `map` names, or return None if it names none."""
    if not is_world_file(name):
        return None
    from robo_sim.files.sdf.worlds import load_world  # which most runs can do without

    return load_world(find_file_or_shipped("map", name))


def is_scenario(name: str) -> bool:
    """Whether a name is a scenario's rather than a map's. Both are YAML, so the keys decide."""
    if not is_file_or_shipped("map", name):
        return is_file_or_shipped("scenario", name)
    path = find_file_or_shipped("map", name)
    if not _is_image_map(name) or path.suffix.lower() in _IMAGE_SUFFIXES:
        return False
    tree = read_yaml(path, 2 * MAX_POINTS)
    return isinstance(tree, dict) and "image" not in tree and bool(tree.keys() & _SCENARIO_KEYS)


def read_maze_goal(parameters: Parameters) -> Waypoint | None:
    if not is_maze(parameters.map):
        return None
    return read_maze(find_file_or_shipped("map", parameters.map), parameters.maze_cell).goal


def scene_warnings(parameters: Parameters) -> list[str]:
    """Read the map or world and the floor that the parameters name, and return their warnings."""
    name, warnings = parameters.map, list[str]()
    if world := read_world(name):
        warnings += world.warnings
    elif _is_image_map(name):
        warnings += read_map(name).warnings
    if parameters.floor:
        warnings += read_map(parameters.floor, "floor").warnings
    return warnings


def missing_models(parameters: Parameters) -> str:
    """Return the warning on a world's models or meshes that are missing or unreadable, or ""."""
    omissions = world.omissions if (world := read_world(parameters.map)) else {}
    codes = (OmissionCode.MISSING_ASSETS, OmissionCode.UNSUPPORTED_ASSETS)
    return next(filter(None, map(omissions.get, codes)), "")


def _is_image_map(name: str) -> bool:
    return bool(name) and not (is_maze(name) or is_world_file(name))


def read_map(name: str, kind: str = "map") -> MapMetadata:
    """Read and validate the YAML file of a map or floor, given its path or its shipped name."""
    path = find_file_or_shipped(kind, name)
    if path.suffix.lower() in _IMAGE_SUFFIXES:
        raise InputError(f"{path}: is the image; name the YAML file that gives its resolution")
    tree = read_yaml(path, 1000)
    if not isinstance(tree, dict):
        raise InputError(f"{path}: not a map file: expected image, resolution and origin")
    if kind == "floor":  # which has no use for thresholds
        tree = {"negate": "0", "occupied_thresh": "1", "free_thresh": "0", **tree, "mode": "raw"}

    def read_key(key: str, rule: Rule, text: object = None) -> Any:
        """Validate a required key's value, or `text` in its place."""
        if key not in tree:
            raise InputError(
                f"{path}: has no {key}; a map needs image, resolution, origin, negate, "
                f"occupied_thresh and free_thresh"
            )
        try:
            return rule.check(key, tree[key] if text is None else text)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    image, warnings = _find_image(path, read_key("image", Rule("", (), "")))
    record_inputs(image)
    origin = tree.get("origin")
    if isinstance(origin, list) and len(origin) == 3 and "nan" in str(origin[2]).lower():
        origin = [*origin[:2], "0"]  # as map_saver writes for an unset orientation
    origin_rule = Rule((0.0,) * 3, (), "", "", -MAX_COORDINATE, MAX_COORDINATE)
    pose = Pose(*read_key("origin", origin_rule, origin))
    if pose.yaw:
        text = f"the origin's yaw of {pose.yaw:g} is honoured here and by RViz, but not by AMCL"
        warnings.append(f"{path}: {text}")
    probability = Rule(0.0, (), "", "", 0, 1)
    occupied, free = read_key("occupied_thresh", probability), read_key("free_thresh", probability)
    if free > occupied:
        raise InputError(f"{path}: free_thresh is {free:g}, but must not be above occupied_thresh")
    mode_rule = Rule("", (), "", choices=("trinary", "scale", "raw"))
    mode = read_key("mode", mode_rule) if "mode" in tree else "trinary"
    mode = "floor" if kind == "floor" else mode
    resolution = read_key("resolution", Rule(0.0, (), "", "m", 1e-4, 100))
    negate_digit = {"0": False, "1": True}.get(str(tree.get("negate")))
    negate = read_key("negate", Rule(False, (), ""), negate_digit)
    return MapMetadata(path, image, resolution, pose, negate, occupied, free, mode, tuple(warnings))


def _find_image(path: Path, name: str) -> tuple[Path, list[str]]:
    """Find a map's image, or else, with a warning, a file of that name beside the YAML file."""
    if os.path.isfile(image := path.parent / expand_user(name)):
        return image, []
    for sibling in sorted(path.parent.iterdir()):
        if sibling.name.casefold() == PureWindowsPath(name).name.casefold() and sibling.is_file():
            return sibling, [f"{path}: there is no {name}, so {sibling.name} beside it is used"]
    raise InputError(f"{path}: its image {name} doesn't exist")


def load_walls(metadata: MapMetadata) -> Walls:
    """Load a map's image as OccupancyGrid values; a floor's as darkness from 0 to 255."""
    return _decode_map(metadata, file_stamp(metadata.image))


@functools.lru_cache(maxsize=4)
def _decode_map(metadata: MapMetadata, _stamp: FileStamp) -> Walls:
    """Convert a map's image to cells. `_stamp` keeps a changed file from hitting the cache."""
    values = _cell_value_table(metadata)
    transparent = 0 if metadata.mode == "floor" else UNKNOWN
    try:
        with _open_image(metadata.image) as image:
            width, height = image.size
            cells = np.empty((height, width), values.dtype)
            rows = _STRIP_CELLS // width + 1
            for top in range(0, height, rows):
                gray, opaque = _to_grayscale(image.crop((0, top, width, min(top + rows, height))))
                cells[::-1][top : top + rows] = np.where(opaque, values[gray], transparent)
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(
            f"{metadata.image}: not a whole, readable image ({error}); save it again as PNG or PGM"
        ) from None
    return Walls(Grid(cells, metadata.resolution, metadata.origin))


def map_image_path(path: Path) -> Path:
    return path.with_suffix(".pgm")


def write_map(path: Path, grid: Grid) -> None:
    """Write a YAML file and its image, from which map_server and `read_map` get the same cells."""
    cells, image = grid.cells[::-1], map_image_path(path)
    if np.any((cells > 0) & (cells < OCCUPIED)):  # only the raw mode keeps every such value
        mode, gray = "raw", cells.astype(np.uint8)
    else:
        mode, gray = "trinary", np.full(cells.shape, _WHITE, np.uint8)
        gray[cells == OCCUPIED], gray[cells == UNKNOWN] = _BLACK, _GRAY
    metadata = MapMetadata(
        path, Path(image.name), grid.resolution, grid.origin, False, 0.65, 0.196, mode
    )
    header = f"P5\n{SIGNATURE}\n{gray.shape[1]} {gray.shape[0]}\n255\n"
    with atomic_write(path) as draft, atomic_write(image) as image_draft:
        image_draft.write_bytes(header.encode() + gray.tobytes())
        write_map_yaml(draft, metadata)


def write_map_yaml(path: Path, metadata: MapMetadata) -> None:
    """Write a map's YAML file, with the keys and types that map_server requires."""
    values = {
        "image": str(metadata.image),
        "mode": metadata.mode,
        "resolution": metadata.resolution,
        "origin": list(metadata.origin),
        "negate": int(metadata.negate),
        "occupied_thresh": metadata.occupied_thresh,
        "free_thresh": metadata.free_thresh,
    }
    text = yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True)
    path.write_text(text, encoding="utf-8")


def _cell_value_table(metadata: MapMetadata) -> NDArray[Any]:
    """Build the table that maps each gray level, 0 to 255, to a cell value in the map's mode."""
    gray = np.arange(256)
    darkness = gray if metadata.negate else 255 - gray
    if metadata.mode == "floor":
        return darkness.astype(np.uint8)
    if metadata.mode == "raw":
        return np.where(gray <= OCCUPIED, gray, UNKNOWN).astype(np.int8)
    occupancy, low, high = darkness / 255.0, metadata.free_thresh, metadata.occupied_thresh
    scaled = np.rint(100 * (occupancy - low) / (high - low or 1.0))
    between = scaled if metadata.mode == "scale" else UNKNOWN
    return np.select((occupancy >= high, occupancy <= low), (OCCUPIED, 0), between).astype(np.int8)


def _open_image(path: Path) -> Any:
    """Open an image with Pillow. Raises InputError if it is too large, or Pillow's own errors."""
    from PIL import Image  # slow to load

    with path.open("rb") as file:
        if header := _NETPBM_HEADER.match(file.read(65536)):
            kind, width, height, white = map(int, header.groups())
            _check_image_size(path, width, height)
            # Ubuntu 22.04's Pillow can't read these as text, and takes any white for full scale.
            if kind < 5 or white not in (255, 65535):
                file.seek(header.end())
                return Image.fromarray(_decode_netpbm(file.read(), kind, (height, width), white))
    # Pillow's own limit is below ours, and would warn about a warehouse.
    pillow_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        image = Image.open(path)
    finally:
        Image.MAX_IMAGE_PIXELS = pillow_limit
    _check_image_size(path, *image.size)
    return image


def _check_image_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_CELLS:
        size = f"{width:,} x {height:,}"
        raise InputError(f"{path}: has {size} cells, past the limit of {MAX_CELLS:,}")


def _decode_netpbm(data: bytes, kind: int, shape: tuple[int, ...], white: int) -> Any:
    """Decode a PGM's or PPM's pixels, scaling `white` to 255, or to 65535 for 16-bit gray."""
    shape = (*shape, 3) if kind in (3, 6) else shape
    values: NDArray[Any]
    if kind < 5:
        values = np.fromstring(re.sub(rb"#[^\r\n]*", b"", data), np.int32, sep=" ")
    else:
        values = np.frombuffer(data, np.uint8 if white < 256 else ">u2")
    if not (0 < white < 65536 and 0 < np.prod(shape) <= len(values)):
        raise ValueError("its header doesn't fit its pixels")
    values = values[: np.prod(shape)].reshape(shape)
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"it has values outside 0 to {white}")
    levels = np.arange(white + 1) / white
    if white < 256 or len(shape) == 3:
        return np.rint(255 * levels).astype(np.uint8)[values]
    return np.rint(65535 * levels).astype(np.int32)[values]


def _to_grayscale(strip: Any) -> tuple[Any, Any]:
    """Return each pixel's gray level from 0 to 255, and whether it is opaque."""
    if strip.mode.startswith("I"):  # 16 bits
        return np.clip(np.asarray(strip) // 257, 0, 255), True
    if "A" in strip.getbands() or "transparency" in strip.info:
        strip = strip.convert("RGBA")
        return np.asarray(strip.convert("L")), np.asarray(strip.getchannel("A")) == 255
    return np.asarray(strip.convert("L")), True


class Maze(NamedTuple):
    """A text maze's grid and goal. The center of S is the origin; the first line has the top y."""

    grid: Grid
    goal: Waypoint | None


def is_maze(name: str | Path) -> bool:
    return Path(name).suffix.lower() == ".txt"


def read_maze(path: Path, cell: float) -> Maze:
    """Read a text maze whose characters are `cell` meters wide.

    # is wall, S the start and G the goal. Spaces, dots and what a short line lacks are floor.
    """
    rows = _read_maze_rows(path)
    width = max(map(len, rows.values()))
    if max(width, len(rows)) > MAX_MAZE_SIDE:
        limit = f"{MAX_MAZE_SIDE} by {MAX_MAZE_SIDE} characters"
        raise InputError(f"{path}: is past the limit of {limit}")
    characters = np.array([list(row.upper().ljust(width)) for row in reversed(rows.values())])
    starts, goals = (np.argwhere(characters == letter).tolist() for letter in "SG")
    if len(starts) != 1 or len(goals) > 1:
        raise InputError(
            f"{path}: has {len(starts)} S and {len(goals)} G, but a maze has one start, S, and at "
            "most one goal, G"
        )
    row, column = starts[0]
    origin = Pose(-(column + 0.5) * cell, -(row + 0.5) * cell)
    goal = Waypoint((goals[0][1] - column) * cell, (goals[0][0] - row) * cell) if goals else None
    cells = np.where(characters == "#", OCCUPIED, 0).astype(np.int8)
    return Maze(Grid(cells, cell, origin, is_maze=True), goal)


def _read_maze_rows(path: Path) -> dict[int, str]:
    """Read and check a maze's rows, by line number, less a title and empty lines round them."""
    rows: dict[int, str] = {}
    for number, line in enumerate(read_text(path, 5 * MEGABYTE).splitlines(), 1):
        line = line.rstrip()
        invalid = _NOT_MAZE_CHARACTER.search(line)
        is_wall = "###" in line or line.endswith("#")
        is_title = invalid and not rows and not is_wall and _WORD.search(line)
        if not line or is_title:
            continue
        if invalid:
            name = "tab" if invalid[0] == "\t" else unicodedata.name(invalid[0], "control").lower()
            raise InputError(
                f"{path}, line {number}: character {invalid.start() + 1} is {invalid[0]!r} "
                f"({name}), but a maze has only #, S, G, and spaces or dots"
            )
        if rows and number - 1 not in rows:
            advice = "delete it, or type a dot if it is floor"
            raise InputError(f"{path}, line {number - 1}: is empty; {advice}")
        rows[number] = line
    if not rows:
        raise InputError(f"{path}: holds no maze of #, S, G, and spaces or dots")
    return rows
