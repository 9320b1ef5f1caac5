"""A run as the page gets it: tracks of JSON, made from snapshots. view/page/film.js reads them."""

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
from robo_sim.files.urdf.writer import WHEEL_WIDTH, wheel_links
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.lidar import LidarScan
from robo_sim.physics.models.drawing import (
    drawing_layers,
    initial_static_obstacles,
    obstacle_bounds,
    select_models,
    select_shapes,
)
from robo_sim.physics.shapes import PlacedShape, Shape, Slice, robot_shape
from robo_sim.simulation.scenario import Scenario
from robo_sim.simulation.snapshot import RobotState, Snapshot

_FIRST_SPACING = 0.1  # s


class Entry(NamedTuple):
    """`number` counts all entries that a track ever had."""

    number: int
    time: float
    text: str


class Track:
    """Past `budget` characters, time is cut into slots of `spacing`, and each keeps its last entry.

    So the latest is always there. One thread may add while others read.
    """

    def __init__(self, budget: float) -> None:
        self.spacing = 0.0
        self._budget, self._size = budget, 0
        self._entries: list[Entry] = []

    @property
    def latest(self) -> str:
        """Empty before the first."""
        return self._entries[-1].text if self._entries else ""

    def add(self, time: float, text: str) -> None:
        """Times must not fall."""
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
            self.spacing = 2.0 * self.spacing or _FIRST_SPACING
            self._entries = list({self._slot(entry): entry for entry in self._entries}.values())
            self._size = sum(len(entry.text) for entry in self._entries)

    def since(self, number: int) -> list[Entry]:
        """The entries after the one with this number; all of them after 0."""
        entries = self._entries
        return entries[bisect.bisect_right(entries, number, key=lambda entry: entry.number) :]

    def _slot(self, entry: Entry) -> int:
        # Rounding up gives time 0 a slot of its own, so the start is kept too.
        return math.ceil(entry.time / self.spacing - 1e-6)


MAX_BEAMS, MAX_WAYPOINTS = 720, 2000  # that are drawn, of a scan and of a route

# Each track's share of the size. An entry holds until the next, except in `marks`.
_SHARES = {
    "poses": 0.36,
    "scans": 0.48,
    "models": 0.0,  # one entry, which is always kept
    "cast": 0.08,
    "routes": 0.03,
    "marks": 0.02,
    "jitter": 0.03,
}
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_OVERDUE = 1.5  # scan periods, after which a scan is no longer shown


class Timeline:
    """Encodes frames as the page's tracks of JSON."""

    def __init__(self, scenario: Scenario, size: int) -> None:
        self.scenario = scenario
        self.tracks = {name: Track(share * size) for name, share in _SHARES.items()}
        self._events_shown = 0
        self._standing: object = None
        self._models: dict[Slice | Shape, int] = {}  # their places in the track
        self._collisions = dict.fromkeys(scenario.robots, 0)
        self._scans: dict[
            str, tuple[LidarScan, float]
        ] = {}  # each robot's latest, and when it came
        self._routes: dict[str, Sequence[Waypoint]] = {}

    def add(self, snapshot: Snapshot) -> None:
        """Append a frame to the tracks."""
        time, robots = snapshot.time, snapshot.robots
        for name, state in robots.items():
            if state.scan and state.scan is not self._scans.get(name, (None,))[0]:
                self._scans[name] = (state.scan, time)
        if marks := self._new_marks(snapshot):
            self.note("marks", time, marks)
        if snapshot.standing is not self._standing:  # which a changed body rearranges too
            if self._standing is None:
                self._note_models(snapshot)
            self._standing = snapshot.standing
            self._note_change("cast", time, self._cast(snapshot))
        routes = {name: state.course.waypoints for name, state in robots.items() if state.course}
        if any(routes.get(name) is not self._routes.get(name) for name in robots):
            self._routes = routes
            drawn = {name: _route(routes[name], self.scenario.robots[name].laps) for name in routes}
            self._note_change("routes", time, drawn)
        scans = {
            name: _scan(scan)
            for name, (scan, came) in self._scans.items()
            if time - came <= _OVERDUE * scan.layout.scan_time
        }
        self._note_change("scans", time, scans)
        movers = {name: _rounded(placed.pose[:2]) for name, placed in snapshot.moving.items()}
        poses = {name: _poses(state) for name, state in robots.items()}
        self.note("poses", time, {"robots": poses, "movers": movers})

    def note(self, track: str, time: float, value: Any) -> None:
        """Add an entry to one track."""
        self.tracks[track].add(time, as_json(value))

    def frames_since(self, seen: dict[str, int]) -> str:
        """A JSON object: by track, pairs of time and value. `seen` keeps a reader's place."""
        parts = []
        for name, track in self.tracks.items():
            if entries := track.since(seen.get(name, 0)):
                seen[name] = entries[-1].number
                pairs = ",".join([f"[{entry.time:.3f},{entry.text}]" for entry in entries])
                parts.append(f'"{name}":[{pairs}]')
        return "{" + ",".join(parts) + "}"

    def _note_change(self, track: str, time: float, value: Any) -> None:
        if (text := as_json(value)) != self.tracks[track].latest:
            self.tracks[track].add(time, text)

    def _note_models(self, snapshot: Snapshot) -> None:
        """A world's may have thousands of parts, so they come once, and not with each cast."""
        for cut, _ in select_models(snapshot.standing).values():
            self._models.setdefault(cut, len(self._models))
        if self._models:
            self.note("models", snapshot.time, list(map(_model, self._models)))

    def _new_marks(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        events = snapshot.event_log[self._events_shown :]
        marks: list[dict[str, Any]] = [{"text": entry.text} for entry in events]
        self._events_shown = len(snapshot.event_log)
        for name, state in snapshot.robots.items():
            if state.condition.collisions > self._collisions[name]:
                pose = _rounded(state.truth)
                marks.append({"text": f"{name} collided", "robot": name, "pose": pose})
            self._collisions[name] = state.condition.collisions
        return marks

    def _cast(self, snapshot: Snapshot) -> dict[str, Any]:
        bodies = {name: _body(parameters) for name, parameters in self.scenario.robots.items()}
        for name, state in snapshot.robots.items():
            if state.condition.parameters is not self.scenario.robots[name]:
                bodies[name] = _body(state.condition.parameters)
        standing, moving = map(_obstacles, (snapshot.standing, snapshot.moving))
        for name, (cut, pose) in select_models(snapshot.standing).items():
            model = self._models[cut] if cut in self._models else _model(cut)
            standing[name] = {"model": model, "pose": _rounded(pose)}
        return {"bodies": bodies, "standing": standing, "moving": moving}


def as_json(value: Any) -> str:
    """Compact, and in ASCII."""
    return _ENCODER.encode(value)


def _rounded(numbers: Iterable[float]) -> list[float | None]:
    """To a tenth of a millimetre. What a log doesn't know is null."""
    return [round(number, 4) if math.isfinite(number) else None for number in numbers]


def _poses(state: RobotState) -> dict[str, Any]:
    found: dict[str, Any] = {"truth": _rounded(state.truth), "belief": _rounded(state.belief)}
    if state.condition.teleports:
        found["carried"] = state.condition.teleports
    if state.estimate:
        found["ellipse"] = _rounded(confidence_ellipse(state.estimate.covariance))
    if state.course and state.course.current:
        found["goal"] = _rounded(state.course.current[:2])
    return found


def _scan(scan: LidarScan) -> dict[str, Any]:
    """Millimetres, 0 for no return, each as a step from the one before: that packs well."""
    stride = math.ceil(len(scan.ranges) / MAX_BEAMS) or 1
    ranges = scan.ranges[::stride]
    steps = np.where(np.isfinite(ranges), 1e3 * ranges + 0.5, 0.0).astype(int)
    steps[1:] -= steps[:-1].copy()
    x, y, yaw = scan.origin
    found = {
        "origin": _rounded((x, y, yaw + scan.layout.angle_min)),
        "spacing": round(stride * scan.layout.angle_increment, 8),
        "steps": steps.tolist(),
    }
    if any(scan.moved):
        found["moved"] = _rounded(scan.moved)
    return found


def _route(waypoints: Sequence[Waypoint], laps: int) -> list[Any]:
    """Of several laps the first, and the leg into the second."""
    lap = list(waypoints[: len(waypoints) // laps])
    if lap * laps == list(waypoints):
        waypoints = waypoints[: len(lap) + 1]
    drawn = [*waypoints[: -1 : len(waypoints) // MAX_WAYPOINTS + 1], *waypoints[-1:]]
    return [_rounded(waypoint[:2]) for waypoint in drawn]


def _shape(shape: Shape) -> dict[str, Any]:
    corners = [_rounded((corner.real, corner.imag)) for corner in shape.corners]
    return {"radius": shape.radius} if shape.radius else {"corners": corners}


def _obstacles(group: Mapping[str, PlacedShape]) -> dict[str, Any]:
    return {
        name: {**_shape(item.parts()[0]), "pose": _rounded(item.pose)}
        for name, item in select_shapes(group).items()
    }


def _model(cut: Slice | Shape) -> dict[str, Any]:
    """Each part in millimetres: x, y and a radius, or else x, y, x, y and so on."""
    return {layer: list(map(_millimetres, parts)) for layer, parts in drawing_layers(cut).items()}


def _millimetres(part: Shape) -> list[int]:
    numbers = [number for corner in part.corners for number in (corner.real, corner.imag)]
    return [round(1e3 * number) for number in ([*numbers, part.radius] if part.radius else numbers)]


def _body(parameters: Parameters) -> dict[str, Any]:
    size = (2.0 * parameters.wheel_radius, WHEEL_WIDTH * parameters.wheel_separation)
    wheels = [_rounded((*link.pose[:2], *size)) for link in wheel_links(parameters)]
    return {**_shape(robot_shape(parameters)), "wheels": wheels}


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
