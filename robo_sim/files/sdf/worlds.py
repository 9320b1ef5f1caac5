"""Loads a Gazebo world, or a model to spawn, as obstacles with warnings for what is left out."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from robo_sim.core.errors import InputError, one_line
from robo_sim.core.frames import DEFAULT_ROBOT_NAME
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.files.access import record_inputs
from robo_sim.files.meshes import MeshLoader
from robo_sim.files.model_errors import (
    NotFoundError,
    NotSdfError,
    OmissionCode,
    ParseError,
    WarningLog,
    check_limit,
)
from robo_sim.files.packages import FileStamp, UriResolver, file_stamp, search_environment
from robo_sim.files.sdf.bodies import (
    SETTLING_GAP,
    BodyBuilder,
    RigidBody,
    SavedState,
    drop_floating_bodies,
    is_robot,
    plugin_name,
)
from robo_sim.files.sdf.floor import find_floor_height
from robo_sim.files.sdf.model import ModelInstance
from robo_sim.files.sdf.parser import SdfParser
from robo_sim.physics.models import ObstacleSpec
from robo_sim.physics.surroundings import MAX_OBSTACLES
from robo_sim.physics.volumes import MAX_STEP_HEIGHT

_TEXT_SOURCE = "the SDF text"
_CACHE_SIZE = 4
_SYSTEM_PLUGIN = re.compile(r"gz-sim|ignition-gazebo|gazebo_ros")  # physics, sensors, ROS's API


class WorldFile(NamedTuple):
    """A loaded world. Heights are measured from the floor, whose z in the file is `floor`."""

    models: Mapping[str, ObstacleSpec]
    floor: float
    warnings: tuple[str, ...]
    omissions: Mapping[OmissionCode, str]  # one of the warnings for each result code that applies


class SpawnedModel(NamedTuple):
    """A model that is ready to spawn. A robot has a pose, but no volumes."""

    name: str
    spec: ObstacleSpec
    is_robot: bool
    warnings: tuple[str, ...]
    omissions: Mapping[OmissionCode, str]


_cache: dict[tuple[Path, tuple[str, ...]], tuple[WorldFile, dict[Path, FileStamp]]] = {}


def load_world(path: Path) -> WorldFile:
    """Load a world, or a lone model as a world. It is cached until one of its files changes."""
    key = (path, search_environment())
    world, stamps = _cache.pop(key, (None, {}))
    if world is None or any(file_stamp(file) != stamp for file, stamp in stamps.items()):
        with _loading(path) as loader:
            if not loader.resolver.is_file(path):
                raise NotFoundError(f"{path}: no such file")
            world = loader.build_world(loader.parser.load_file(path))
            stamps = loader.resolver.stamps
    record_inputs(*(file for file, stamp in stamps.items() if stamp))
    _cache[key] = world, stamps
    if len(_cache) > _CACHE_SIZE:
        del _cache[next(iter(_cache))]
    return world


def parse_world(text: str) -> WorldFile:
    """Load a world from SDF text. Its includes are resolved from the current folder."""
    with _loading(Path(_TEXT_SOURCE)) as loader:
        return loader.build_world(loader.parser.load_text(text, _TEXT_SOURCE))


def load_model(uri: str | Path, frame: Floats, replaces_pose: bool = False) -> SpawnedModel:
    """Load a model to spawn from an SDF or URDF file or a model's folder, by its URI or path.

    The model's own pose is relative to `frame`, as in Gazebo Classic, unless that replaces it.
    """
    with _loading(Path(_TEXT_SOURCE), str(uri)) as loader:
        path = loader.parser.find_model_file(os.fspath(uri).strip(), Path(_TEXT_SOURCE))
    if path is None:
        cause = "no such file, nor a model on GZ_SIM_RESOURCE_PATH or in Fuel's cache"
        raise NotFoundError(one_line(f"{uri}: {cause}"))
    with _loading(path) as loader:
        return loader.build_model(loader.parser.load_file(path), frame, replaces_pose)


def parse_model(text: str, frame: Floats, replaces_pose: bool = False) -> SpawnedModel:
    """Load a model to spawn from SDF or URDF text, and place it as `load_model` does."""
    with _loading(Path(_TEXT_SOURCE)) as loader:
        return loader.build_model(loader.parser.load_text(text, _TEXT_SOURCE), frame, replaces_pose)


@contextlib.contextmanager
def _loading(file: Path, source: str = "") -> Iterator["_Loader"]:
    """Provide a loader, and turn its errors into one line that starts with the source's name."""
    source = source or str(file)
    try:
        yield _Loader(file)
    except InputError as error:
        kind = type(error) if isinstance(error, NotFoundError | NotSdfError) else ParseError
        prefix = "" if str(error).startswith(source) else f"{source}: "
        raise kind(one_line(f"{prefix}{error}")) from None


class _Loader:
    def __init__(self, file: Path) -> None:
        self._file, self._log, self.resolver = file, WarningLog(), UriResolver(file)
        self.parser = SdfParser(self.resolver, self._log)
        self._builder = BodyBuilder(MeshLoader(self.resolver, self._log), self._log)

    def build_world(self, sdf: Element) -> WorldFile:
        """Turn the models into obstacles, find the floor, and lower those in mid-air."""
        bodies = self._build_bodies(self._select_world(sdf))
        if self._log.errors and not any(body.geometries for body in bodies):
            raise self._log.errors[0]
        floor = find_floor_height(
            [item.surface for body in bodies for item in body.geometries],
            [height for body in bodies for height in body.plane_heights],
        )
        if floor:
            self._log.add("the floor is at z = {} m, so heights count from there", f"{floor:.3f}")
            for body in bodies:
                if body.geometries and body.bounds[1, 2] <= floor + MAX_STEP_HEIGHT:
                    text = "these are the floor or lie under it, so they are no obstacles: {}"
                    self._log.add(text, body.name)
        drop_floating_bodies(bodies, floor, self._log)
        named = self._name_uniquely([b for b in bodies if b.geometries or not b.plane_heights])
        obstacles = {name: body.to_obstacle(floor) for name, body in named.items()}
        return WorldFile(obstacles, floor, *self._warnings())

    def build_model(self, sdf: Element, frame: Floats, replaces_pose: bool) -> SpawnedModel:
        """Build a document's only model, which may be inside a <world> as in Gazebo Classic."""
        models = self._top_level_models(next(iter(sdf.findall("world")), sdf))
        if self._log.errors:
            raise self._log.errors[0]
        if not models:
            warnings, _ = self._warnings()
            raise NotFoundError(warnings[0]) if warnings else NotSdfError("holds no <model>")
        if len(models) > 1:
            raise NotSdfError(f"holds {len(models)} models, but only one can be spawned at a time")
        name, own_pose, model = models[0]
        transform, robot = frame if replaces_pose else frame @ own_pose, is_robot(model)
        instance = ModelInstance(name, transform, model)
        body = None if robot else self._builder.build(instance, SavedState())
        body = body or RigidBody(name, transform, can_fall=False)
        if body.can_fall and body.geometries and body.bounds[0, 2] > SETTLING_GAP:
            text = "these are not static and would fall in Gazebo, but stay where they are put: {}"
            self._log.add(text, name)
        return SpawnedModel(name, body.to_obstacle(0.0), robot, *self._warnings())

    def _select_world(self, sdf: Element) -> Element:
        """The first <world>, or the document if it has none. Warns of what that leaves out."""
        world, *others = sdf.findall("world") or [sdf]
        if world is sdf and sdf.find("model") is None:
            raise NotSdfError("holds neither a <world> nor a <model>")
        for other in others:
            text = "left out, as only a file's first world is read: {}"
            self._log.unsupported(text, other.get("name", ""))
        for outside in [] if world is sdf else sdf.findall("model") + sdf.findall("include"):
            text = "left out, as they lie outside the <world>: {}"
            self._log.unsupported(text, outside.get("name") or outside.findtext("uri", ""))
        for plugin in map(plugin_name, world.findall("plugin")):
            if not _SYSTEM_PLUGIN.search(plugin):
                self._log.unsupported("the world's plugins are not run: {}", plugin)
        return world

    def _build_bodies(self, world: Element) -> list[RigidBody]:
        """Build a body for each model but robots, applying the world's saved <state>."""
        world.extend(world.findall("state/insertions/model"))
        deleted = {(name.text or "").strip() for name in world.findall("state[1]/deletions/name")}
        states = SavedState(world.find("state")).models
        bodies: list[RigidBody] = []
        for instance in self._top_level_models(world):
            if instance.name not in deleted:
                # Of two models with one name, the saved state is the first one's.
                state = SavedState(states.pop(instance.name, None))
                with self._log.skip_on_error(instance.name):
                    bodies += filter(None, [self._builder.build(instance, state)])
        return bodies

    def _top_level_models(self, world: Element) -> list[ModelInstance]:
        """Parse the models directly inside an element, without those that were not found."""
        check_limit(len(world.findall("model") + world.findall("include")), MAX_OBSTACLES, "models")
        parsed = self.parser.parse_model(world, self._file)
        if parsed.links:
            raise InputError(
                f"the link {abbreviate(parsed.links[0].name)} lies outside any <model>"
            )
        check_limit(len(parsed.children), MAX_OBSTACLES, "models")
        return [child for child in parsed.children if not child.model.is_missing]

    def _name_uniquely(self, bodies: list[RigidBody]) -> dict[str, RigidBody]:
        """Key bodies by name, numbering any whose name is a duplicate or the robot's."""
        named: dict[str, RigidBody] = {}
        taken = {body.name for body in bodies}
        for body in bodies:
            name = body.name or "model"
            if name in named or name == DEFAULT_ROBOT_NAME:
                numbered = (f"{name}_{number}" for number in itertools.count())
                taken.add(name := next(free for free in numbered if free not in taken))
                self._log.add("their names are taken, so these models are renamed: {}", name)
            named[name] = body
        return named

    def _warnings(self) -> tuple[tuple[str, ...], dict[OmissionCode, str]]:
        """All warnings as lines, and the last one for each result code."""
        lines = [(one_line(f"{self._file}: {text}"), code) for text, code in self._log.messages()]
        return tuple(line for line, _ in lines), {code: line for line, code in lines if code}
