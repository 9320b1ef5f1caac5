"""What the page is told once: its title, the robots and their targets, the map and the floor."""

import base64
import gzip
import io
import json
import string
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from robo_sim.core.geometry import Pose, compose
from robo_sim.files.access import expand_user
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.models.drawing import initial_static_obstacles, obstacle_bounds
from robo_sim.simulation.scenario import Scenario

_FOLDER = Path(__file__).with_name("page")


def document(replay: str = "") -> str:
    """With a replay's JSON in it; or without, for a simulator to serve.

    Users' text is only inside that JSON, which is packed, so none of it is ever read as HTML.
    """
    modules = {
        path.name: data_url("text/javascript", path.read_bytes())
        for path in sorted(_FOLDER.glob("*.js"))
    }
    packed = gzip.compress(replay.encode(), compresslevel=6, mtime=0) if replay else b""
    return string.Template((_FOLDER / "index.html").read_text(encoding="utf-8")).substitute(
        style=(_FOLDER / "style.css").read_text(encoding="utf-8"),
        modules=json.dumps({"imports": modules}),
        film=base64.b64encode(packed).decode(),
    )


def data_url(media_type: str, content: bytes) -> str:
    """An address that holds the content itself."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


MOST_CELLS = {"map": 2048, "floor": 1024}  # a side; more are shown only round the robot's start

# Red, green, blue and opacity, as in the legend of page/style.css.
_PALETTES = {
    "map": [(0, 0, 0, 0), (52, 58, 66, 255), (120, 128, 138, 50)],  # free, wall, unknown
    "floor": [(230, 159, 0, 13 * shade) for shade in range(16)],
}


def setting_of(scenario: Scenario, title: str = "") -> dict[str, Any]:
    """Without a title it has the name of the scenario or of the map."""
    parameters = scenario.parameters
    walls, floor, models, _ = scenario.scene
    extent = obstacle_bounds(
        initial_static_obstacles(models, parameters.scan_height).values()
    ).ravel()
    grids = {"floor": floor, "map": walls.grid if walls else None}
    start = Pose(*parameters.initial_pose)
    return {
        "title": title
        or expand_user(parameters.scenario_file or parameters.map).name
        or "robo_sim",
        "robots": list(scenario.robots),
        "targets": [
            {"robot": item.robot, "place": item.reach[:2], "tolerance": item.tolerance}
            for item in scenario.expectations
            if item.reach
        ],
        "pictures": [_picture(layer, grid, start) for layer, grid in grids.items() if grid],
        "walls": _bounds_of_walls(walls.grid) if walls else extent.tolist() or None,
    }


def _picture(layer: str, grid: Grid, start: Pose) -> dict[str, Any]:
    most = MOST_CELLS[layer]
    picture = {"layer": layer, "whole": _image(layer, grid.downsampled(most))}
    near = grid.cropped(start.x, start.y, 0.5 * most * grid.resolution)
    if max(grid.cells.shape) > most and near.cells.size:
        picture["detail"] = _image(layer, near)
    return picture


def _image(layer: str, grid: Grid) -> dict[str, Any]:
    """Its first row is the lowest, as the page's y points up."""
    cells = grid.cells
    if layer == "map":
        shades = np.select((cells == OCCUPIED, cells == UNKNOWN), (1, 2))
    else:
        shades = np.ceil(cells / 17.0)
    image, file = Image.fromarray(shades.astype(np.uint8)), io.BytesIO()
    image.putpalette([part for *colour, _ in _PALETTES[layer] for part in colour])
    image.save(file, "PNG", transparency=bytes(opacity for *_, opacity in _PALETTES[layer]))
    url = data_url("image/png", file.getvalue())
    return {"url": url, "origin": grid.origin, "resolution": grid.resolution}


def _bounds_of_walls(grid: Grid) -> list[float] | None:
    """Left, bottom, right and top. Much of a map from SLAM is empty."""
    columns, rows = (np.flatnonzero(grid.cells.max(axis=axis) == OCCUPIED) for axis in (0, 1))
    if not len(rows):
        return None
    corners = [
        compose(grid.origin, Pose(column * grid.resolution, row * grid.resolution))[:2]
        for column in (columns[0], columns[-1] + 1)
        for row in (rows[0], rows[-1] + 1)
    ]
    return [*np.min(corners, axis=0).tolist(), *np.max(corners, axis=0).tolist()]
