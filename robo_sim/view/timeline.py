"""The web page and its data: the static scene, and tracks of JSON that page/timeline.js reads."""

import base64
import bisect
import gzip
import io
import json
import math
import string
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from robo_sim.core.geometry import Pose, Waypoint, compose, confidence_ellipse
from robo_sim.core.parameters import Parameters
from robo_sim.files.access import expand_user
from robo_sim.files.urdf import WHEEL_WIDTH, wheel_links
from robo_sim.physics import models as drawing
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.sensor_data import LidarScan
from robo_sim.physics.shapes import PosedShape, Shape, Slice, robot_shape
from robo_sim.simulation.recording import RobotState, Snapshot
from robo_sim.simulation.scenario import Scenario

MAX_BEAMS, MAX_WAYPOINTS = 720, 2000  # that are drawn, of a scan and of a route
MAX_CELLS = {"map": 2048, "floor": 1024}  # a side; more are shown only round the robot's start
_SCAN_LIFETIME = 1.5  # scan periods

# Each track's share of the size. An entry holds until the next, except in `events`.
_SIZE_SHARES = {
    "poses": 0.36,
    "scans": 0.48,
    "models": 0.0,  # one entry, which is always kept
    "entities": 0.08,
    "routes": 0.03,
    "events": 0.02,
    "jitter": 0.03,
}
# RGBA, as in the legend of page/style.css.
_PALETTES = {
    "map": [(0, 0, 0, 0), (52, 58, 66, 255), (120, 128, 138, 50)],  # free, wall, unknown
    "floor": [(230, 159, 0, 13 * shade) for shade in range(16)],
}

to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def render_page(replay_json: str = "") -> str:
    """Return the page as one HTML file: a replay, or without one the live page.

    Users' text is only inside the JSON, which is compressed, so none of it is ever read as HTML.
    """
    folder = Path(__file__).with_name("page")
    scripts = sorted(folder.glob("*.js"))
    modules = {path.name: _data_url("text/javascript", path.read_bytes()) for path in scripts}
    packed = gzip.compress(replay_json.encode(), compresslevel=6, mtime=0) if replay_json else b""
    return string.Template((folder / "index.html").read_text(encoding="utf-8")).substitute(
        style=(folder / "style.css").read_text(encoding="utf-8"),
        modules=json.dumps({"imports": modules}),
        recording=base64.b64encode(packed).decode(),
    )


def describe_scene(scenario: Scenario, title: str = "") -> dict[str, Any]:
    """Return what the page is sent once: its title, the robots, their goals, map and floor."""
    parameters, (walls, floor, models, _) = scenario.parameters, scenario.scene
    if walls:
        bounds = _wall_bounds(walls.grid)
    else:
        obstacles = drawing.initial_static_obstacles(models, parameters.scan_height)
        bounds = drawing.obstacle_bounds(obstacles.values()).ravel().tolist() or None
    grids = {"floor": floor, "map": walls.grid if walls else None}
    start, file = Pose(*parameters.initial_pose), parameters.scenario_file or parameters.map
    return {
        "title": title or expand_user(file).name or "robo_sim",
        "robots": list(scenario.robots),
        "targets": [
            {"robot": item.robot, "place": item.reach[:2], "tolerance": item.tolerance}
            for item in scenario.expectations
            if item.reach
        ],
        "pictures": [_encode_grid(layer, grid, start) for layer, grid in grids.items() if grid],
        "walls": bounds,
    }


class Entry(NamedTuple):
    """A track's JSON `text` at one time. `number` counts all entries that the track ever had."""

    number: int
    time: float
    text: str


class Track:
    """A time series of JSON, decimated to stay within `budget` characters.

    Past the budget, time is cut into slots of `spacing` and each keeps its last entry, so the
    latest is always there. One thread may add while others read.
    """

    def __init__(self, budget: float) -> None:
        self.spacing = 0.0
        self._budget, self._size = budget, 0
        self._entries: list[Entry] = []

    @property
    def latest(self) -> str:
        return self._entries[-1].text if self._entries else ""

    def add(self, time: float, text: str) -> None:
        """Append an entry unless it repeats the last, and decimate the track if over budget."""
        entries = self._entries
        if entries and entries[-1][1:] == (time, text):
            return
        entry = Entry(entries[-1].number + 1 if entries else 1, time, text)
        self._size += len(text)
        if self.spacing and self._slot(entries[-1]) == self._slot(entry):
            self._size -= len(entries[-1].text)
            entries[-1] = entry
        else:
            entries.append(entry)
        while self._size > self._budget and len(self._entries) > 2:
            self.spacing = 2.0 * self.spacing or 0.1
            self._entries = list({self._slot(entry): entry for entry in self._entries}.values())
            self._size = sum(len(entry.text) for entry in self._entries)

    def since(self, number: int) -> list[Entry]:
        """Return the entries after the one with this number; after 0, all of them."""
        entries = self._entries
        return entries[bisect.bisect_right(entries, number, key=lambda entry: entry.number) :]

    def _slot(self, entry: Entry) -> int:
        # Rounding up gives time 0 a slot of its own, so the start is kept too.
        return math.ceil(entry.time / self.spacing - 1e-6)


class Timeline:
    """Encodes frames as the page's tracks of JSON."""

    def __init__(self, scenario: Scenario, size: int) -> None:
        self.scenario = scenario
        self.tracks = {name: Track(share * size) for name, share in _SIZE_SHARES.items()}
        self._events_shown = 0
        self._static: object = None
        self._models: dict[Slice | Shape, int] = {}  # each one's index in the track
        self._collisions = dict.fromkeys(scenario.robots, 0)
        self._scans: dict[str, tuple[LidarScan, float]] = {}  # each robot's latest, and its time
        self._routes: dict[str, Sequence[Waypoint]] = {}

    def add_frame(self, snapshot: Snapshot) -> None:
        """Add a snapshot's poses, and any change in its events, obstacles, routes and scans."""
        time, robots = snapshot.time, snapshot.robots
        for name, state in robots.items():
            if state.scan and state.scan is not self._scans.get(name, (None,))[0]:
                self._scans[name] = (state.scan, time)
        if events := self._new_events(snapshot):
            self.add_entry("events", time, events)
        if snapshot.static is not self._static:  # also renewed when a robot's body changes
            if self._static is None:
                self._add_models(snapshot)
            self._static = snapshot.static
            self._add_if_changed("entities", time, self._encode_entities(snapshot))
        routes = {
            name: state.active_route.waypoints
            for name, state in robots.items()
            if state.active_route
        }
        if any(routes.get(name) is not self._routes.get(name) for name in robots):
            self._routes = routes
            drawn = {n: _encode_route(routes[n], self.scenario.robots[n].laps) for n in routes}
            self._add_if_changed("routes", time, drawn)
        scans = {
            name: _encode_scan(scan)
            for name, (scan, received) in self._scans.items()
            if time - received <= _SCAN_LIFETIME * scan.layout.scan_time
        }
        self._add_if_changed("scans", time, scans)
        movers = {name: _rounded(placed.pose[:2]) for name, placed in snapshot.moving.items()}
        poses = {name: _encode_robot_state(state) for name, state in robots.items()}
        self.add_entry("poses", time, {"robots": poses, "movers": movers})

    def add_entry(self, track: str, time: float, value: Any) -> None:
        self.tracks[track].add(time, to_json(value))

    def frames_since(self, cursor: dict[str, int]) -> str:
        """Return each track's new [time, value] pairs as JSON, and advance the `cursor`."""
        parts = []
        for name, track in self.tracks.items():
            if entries := track.since(cursor.get(name, 0)):
                cursor[name] = entries[-1].number
                pairs = ",".join([f"[{entry.time:.3f},{entry.text}]" for entry in entries])
                parts.append(f'"{name}":[{pairs}]')
        return "{" + ",".join(parts) + "}"

    def _add_if_changed(self, track: str, time: float, value: Any) -> None:
        if (text := to_json(value)) != self.tracks[track].latest:
            self.tracks[track].add(time, text)

    def _add_models(self, snapshot: Snapshot) -> None:
        """Add a Gazebo world's models just once, since they may have thousands of parts."""
        for shape, _ in drawing.select_models(snapshot.static).values():
            self._models.setdefault(shape, len(self._models))
        if self._models:
            self.add_entry("models", snapshot.time, list(map(_encode_model, self._models)))

    def _new_events(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        """Return the events and collisions since the previous call, and mark them as shown."""
        events = snapshot.event_log[self._events_shown :]
        items: list[dict[str, Any]] = [{"text": entry.text} for entry in events]
        self._events_shown = len(snapshot.event_log)
        for name, state in snapshot.robots.items():
            if state.collisions > self._collisions[name]:
                pose = _rounded(state.truth)
                items.append({"text": f"{name} collided", "robot": name, "pose": pose})
            self._collisions[name] = state.collisions
        return items

    def _encode_entities(self, snapshot: Snapshot) -> dict[str, Any]:
        """Encode the robots' bodies, and the static and the moving obstacles."""
        bodies = {name: _encode_body(item.parameters) for name, item in snapshot.robots.items()}
        static, moving = map(_encode_obstacles, (snapshot.static, snapshot.moving))
        for name, (shape, pose) in drawing.select_models(snapshot.static).items():
            model = self._models[shape] if shape in self._models else _encode_model(shape)
            static[name] = {"model": model, "pose": _rounded(pose)}
        return {"bodies": bodies, "static": static, "moving": moving}


def _rounded(numbers: Iterable[float]) -> list[float | None]:
    """Round to a tenth of a millimeter. What a log doesn't know becomes null."""
    return [round(number, 4) if math.isfinite(number) else None for number in numbers]


def _encode_robot_state(state: RobotState) -> dict[str, Any]:
    encoded: dict[str, Any] = {"truth": _rounded(state.truth), "belief": _rounded(state.belief)}
    if state.command:
        encoded["command"] = _rounded(state.command)
    if state.gap < math.inf:
        encoded["gap"] = round(state.gap, 4)
    if state.teleports:
        encoded["teleports"] = state.teleports
    if state.estimate:
        encoded["ellipse"] = _rounded(confidence_ellipse(state.estimate.covariance))
    if state.active_route and state.active_route.current:
        encoded["goal"] = _rounded(state.active_route.current[:2])
    return encoded


def _encode_scan(scan: LidarScan) -> dict[str, Any]:
    """Encode ranges as millimeter differences, which compress well, with 0 for no return."""
    stride = math.ceil(len(scan.ranges) / MAX_BEAMS) or 1
    ranges = scan.ranges[::stride]
    steps = np.where(np.isfinite(ranges), 1e3 * ranges + 0.5, 0.0).astype(int)
    steps[1:] -= steps[:-1].copy()
    x, y, yaw = scan.origin
    encoded = {
        "origin": _rounded((x, y, yaw + scan.layout.angle_min)),
        "spacing": round(stride * scan.layout.angle_increment, 8),
        "steps": steps.tolist(),
    }
    if any(scan.moved):
        encoded["moved"] = _rounded(scan.moved)
    return encoded


def _encode_route(waypoints: Sequence[Waypoint], laps: int) -> list[Any]:
    """Encode the waypoints to draw: of several laps the first, and the leg into the second."""
    lap = list(waypoints[: len(waypoints) // laps])
    if lap * laps == list(waypoints):
        waypoints = waypoints[: len(lap) + 1]
    drawn = [*waypoints[: -1 : len(waypoints) // MAX_WAYPOINTS + 1], *waypoints[-1:]]
    return [_rounded(waypoint[:2]) for waypoint in drawn]


def _encode_shape(shape: Shape) -> dict[str, Any]:
    corners = [_rounded((corner.real, corner.imag)) for corner in shape.corners]
    return {"radius": shape.radius} if shape.radius else {"corners": corners}


def _encode_obstacles(group: Mapping[str, PosedShape]) -> dict[str, Any]:
    return {
        name: {**_encode_shape(item.parts()[0]), "pose": _rounded(item.pose)}
        for name, item in drawing.select_shapes(group).items()
    }


def _encode_model(shape: Slice | Shape) -> dict[str, Any]:
    """Encode each part in millimeters: x, y and a radius, or else x, y, x, y and so on."""

    def encode(part: Shape) -> list[int]:
        numbers = [number for corner in part.corners for number in (corner.real, corner.imag)]
        return [round(1e3 * n) for n in ([*numbers, part.radius] if part.radius else numbers)]

    return {
        layer: list(map(encode, parts)) for layer, parts in drawing.drawing_layers(shape).items()
    }


def _encode_body(parameters: Parameters) -> dict[str, Any]:
    size = (2.0 * parameters.wheel_radius, WHEEL_WIDTH * parameters.wheel_separation)
    wheels = [_rounded((*link.pose[:2], *size)) for link in wheel_links(parameters)]
    return {**_encode_shape(robot_shape(parameters)), "wheels": wheels}


def _encode_grid(layer: str, grid: Grid, start: Pose) -> dict[str, Any]:
    """Encode a map or floor as a PNG; if that is downsampled, add full detail near the start."""
    max_cells = MAX_CELLS[layer]
    picture = {"layer": layer, "whole": _encode_png(layer, grid.downsampled(max_cells))}
    near = grid.cropped(start.x, start.y, 0.5 * max_cells * grid.resolution)
    if max(grid.cells.shape) > max_cells and near.cells.size:
        picture["detail"] = _encode_png(layer, near)
    return picture


def _encode_png(layer: str, grid: Grid) -> dict[str, Any]:
    """Encode a grid as an image whose first row is the lowest, since the page's y points up."""
    if layer == "map":
        shades = np.select((grid.cells == OCCUPIED, grid.cells == UNKNOWN), (1, 2))
    else:
        shades = np.ceil(grid.cells / 17.0)
    image, file = Image.fromarray(shades.astype(np.uint8)), io.BytesIO()
    image.putpalette([channel for *color, _ in _PALETTES[layer] for channel in color])
    image.save(file, "PNG", transparency=bytes(alpha for *_, alpha in _PALETTES[layer]))
    url = _data_url("image/png", file.getvalue())
    return {"url": url, "origin": grid.origin, "resolution": grid.resolution}


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _wall_bounds(grid: Grid) -> list[float] | None:
    """Return the occupied cells' left, bottom, right and top. Much of a SLAM map is empty."""
    columns, rows = (np.flatnonzero(grid.cells.max(axis=axis) == OCCUPIED) for axis in (0, 1))
    if not len(rows):
        return None
    corners = [
        compose(grid.origin, Pose(column * grid.resolution, row * grid.resolution))[:2]
        for column in (columns[0], columns[-1] + 1)
        for row in (rows[0], rows[-1] + 1)
    ]
    return [*np.min(corners, axis=0).tolist(), *np.max(corners, axis=0).tolist()]
