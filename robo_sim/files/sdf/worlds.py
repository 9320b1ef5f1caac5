"""A Gazebo world, or a model to spawn, as named models with warnings for all that is left out."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from robo_sim.core.errors import InputError
from robo_sim.core.frames import ONLY_ROBOT
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import shown
from robo_sim.files.access import record_inputs
from robo_sim.files.meshes import Meshes
from robo_sim.files.robots.robot_values import one_line
from robo_sim.files.sdf.assembly import Assembler
from robo_sim.files.sdf.bodies import SETTLING, Body, Builder, State, is_robot, let_fall, name_of
from robo_sim.files.sdf.documents import Documents
from robo_sim.files.sdf.errors import (
    Cause,
    Lack,
    NotFoundError,
    NotSdfError,
    Omissions,
    ParseError,
    check_limit,
)
from robo_sim.files.sdf.floors import floor_height
from robo_sim.files.sdf.lookup import Lookup, Version, search_settings, version_of
from robo_sim.files.sdf.poses import Nested
from robo_sim.physics.models.model import Plan
from robo_sim.physics.models.volumes import FLOOR
from robo_sim.physics.obstacles import MAX_OBSTACLES

# Templates are among these so that they get a message of their own.
_ENDINGS = (".world", ".sdf", ".model", ".xacro", ".erb", ".jinja")
_TEXT = "the SDF text"
_MOST_REMEMBERED = 4
_GAZEBOS_OWN = re.compile(r"gz-sim|ignition-gazebo|gazebo_ros")  # physics, sensors, ROS's API
_OTHER_WORLDS = Cause(
    "left out, as only a file's first world is read: {}", Lack.UNSUPPORTED_ELEMENTS
)
_WORLD_PLUGINS = Cause("the world's plugins are not run: {}", Lack.UNSUPPORTED_ELEMENTS)
_RENAMED = Cause("their names are taken, so these models are renamed: {}")
_FLOOR = Cause("the floor is at z = {} m, so heights count from there")
_IN_FLOOR = Cause("these are the floor or lie under it, so they are no obstacles: {}")
_HANGING = Cause("these are not static and would fall in Gazebo, but stay where they are put: {}")
_OUTSIDE = Cause("left out, as they lie outside the <world>: {}", Lack.UNSUPPORTED_ELEMENTS)


class WorldFile(NamedTuple):
    """The models' heights count from the floor, whose own z in the file is `floor`."""

    models: Mapping[str, Plan]
    warnings: tuple[str, ...]
    floor: float
    lacks: Mapping[Lack, str]


class SpawnedModel(NamedTuple):
    """A robot's plan has its pose, but no volumes."""

    name: str
    plan: Plan
    warnings: tuple[str, ...]
    is_robot: bool
    lacks: Mapping[Lack, str]


_remembered: dict[tuple[Path, tuple[str, ...]], tuple[WorldFile, dict[Path, Version]]] = {}


def is_world(name: str) -> bool:
    """By its ending, in any letter case."""
    return name.lower().endswith(_ENDINGS)


def read_world(path: Path) -> WorldFile:
    """A file that holds only a model is a world with that model. It is read again if it changes."""
    key = (path, search_settings())
    world, versions = _remembered.pop(key, (None, {}))
    if world is None or any(version_of(file) != version for file, version in versions.items()):
        reader = _Reader(path, str(path))
        if not reader.lookup.is_file(path):
            raise NotFoundError(one_line(f"{path}: no such file"))
        with reader.errors_named():
            world, versions = reader.world(reader.documents.read(path)), reader.lookup.versions
    record_inputs(*(file for file, version in versions.items() if version))
    _remembered[key] = world, versions
    if len(_remembered) > _MOST_REMEMBERED:
        del _remembered[next(iter(_remembered))]
    return world


def world_from_text(text: str) -> WorldFile:
    """What it includes is looked for as from a file in the current folder."""
    reader = _Reader(Path(_TEXT), _TEXT)
    with reader.errors_named():
        return reader.world(reader.documents.parse(text, _TEXT))


def read_model(uri: str | Path, frame: Floats, replaces_pose: bool = False) -> SpawnedModel:
    """An SDF or URDF file, or a model's folder, by its URI or path.

    The model's own pose counts from `frame`, as in Gazebo Classic, unless that replaces it.
    """
    finder = _Reader(Path(_TEXT), str(uri))
    with finder.errors_named():
        path = finder.documents.model_file(os.fspath(uri).strip(), Path(_TEXT))
    if path is None:
        raise NotFoundError(
            one_line(f"{uri}: no such file, nor a model on GZ_SIM_RESOURCE_PATH or in Fuel's cache")
        )
    reader = _Reader(path, str(path))
    with reader.errors_named():
        return reader.model(reader.documents.read(path), frame, replaces_pose)


def model_from_text(text: str, frame: Floats, replaces_pose: bool = False) -> SpawnedModel:
    """As `read_model`, from the text of an SDF or a URDF."""
    reader = _Reader(Path(_TEXT), _TEXT)
    with reader.errors_named():
        return reader.model(reader.documents.parse(text, _TEXT), frame, replaces_pose)


class _Reader:
    """One reading of one file. `source` heads each warning and error."""

    def __init__(self, file: Path, source: str) -> None:
        self._file, self._source, self._omissions = file, source, Omissions()
        self.lookup = Lookup(file)
        self.documents = Documents(self.lookup)
        self._meshes = Meshes(self.lookup, self._omissions)
        self._assembler = Assembler(self.documents, self._omissions)
        self._builder = Builder(self._meshes, self._omissions)

    @contextlib.contextmanager
    def errors_named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            kind = type(error) if isinstance(error, NotFoundError | NotSdfError) else ParseError
            head = "" if str(error).startswith(self._source) else f"{self._source}: "
            raise kind(one_line(f"{head}{error}")) from None

    def world(self, sdf: Element) -> WorldFile:
        world, *others = sdf.findall("world") or [sdf]
        if world is sdf and sdf.find("model") is None:
            raise NotSdfError("holds neither a <world> nor a <model>")
        for other in others:
            self._omissions.add(_OTHER_WORLDS, other.get("name", ""))
        for stray in [] if world is sdf else sdf.findall("model") + sdf.findall("include"):
            self._omissions.add(_OUTSIDE, stray.get("name") or stray.findtext("uri", ""))
        for plugin in map(name_of, world.findall("plugin")):
            if not _GAZEBOS_OWN.search(plugin):
                self._omissions.add(_WORLD_PLUGINS, plugin)
        world.extend(world.findall("state/insertions/model"))
        state = State(world.find("state"))
        deleted = state.deleted
        models = [model for model in self._models_in(world) if model.name not in deleted]
        # Of two models with one name, the saved state is the first one's.
        states = {model.name: state.model(model.name) for model in models}
        bodies: list[Body] = []
        for model in models:
            with self._omissions.skipping_unreadable(model.name):
                bodies += filter(None, [self._builder.body(model, states.pop(model.name, State()))])
        if self._omissions.errors and not any(body.solids for body in bodies):
            raise self._omissions.errors[0]
        floor = floor_height(
            [solid.placed_surface for body in bodies for solid in body.solids],
            [height for body in bodies for height in body.planes],
        )
        if floor:
            self._omissions.add(_FLOOR, f"{floor:.3f}")
            for body in bodies:
                if body.solids and body.bounds[1, 2] <= floor + FLOOR:
                    self._omissions.add(_IN_FLOOR, body.name)
        let_fall(bodies, floor, self._omissions)
        plans = self._by_name([body for body in bodies if body.solids or not body.planes], floor)
        warnings = self._omissions.warnings(self._source)
        return WorldFile(plans, warnings, floor, self._omissions.lacks(self._source))

    def model(self, sdf: Element, frame: Floats, replaces_pose: bool) -> SpawnedModel:
        """Gazebo Classic takes a world's first model too."""
        models = self._models_in(next(iter(sdf.findall("world")), sdf))
        if self._omissions.errors:
            raise self._omissions.errors[0]
        if not models:
            if missing := self._omissions.warnings(self._source):
                raise NotFoundError(missing[0])
            raise NotSdfError("holds no <model>")
        if len(models) > 1:
            raise NotSdfError(f"holds {len(models)} models, but only one can be spawned at a time")
        model = models[0]._replace(frame=frame if replaces_pose else frame @ models[0].frame)
        robot = is_robot(model.assembly)
        body = None if robot else self._builder.body(model, State())
        body = body or Body(model.name, model.frame, can_fall=False)
        if body.can_fall and body.solids and body.bounds[0, 2] > SETTLING:
            self._omissions.add(_HANGING, body.name)
        warnings, lacks = (
            self._omissions.warnings(self._source),
            self._omissions.lacks(self._source),
        )
        return SpawnedModel(model.name, body.plan(0.0), warnings, robot, lacks)

    def _models_in(self, world: Element) -> list[Nested]:
        check_limit(len(world.findall("model") + world.findall("include")), MAX_OBSTACLES, "models")
        assembly = self._assembler.assemble(world, self._file)
        if assembly.links:
            raise InputError(f"the link {shown(assembly.links[0].name)} lies outside any <model>")
        check_limit(len(assembly.models), MAX_OBSTACLES, "models")
        return [model for model in assembly.models if not model.assembly.is_absent]

    def _by_name(self, bodies: list[Body], floor: float) -> dict[str, Plan]:
        plans: dict[str, Plan] = {}
        taken = {body.name for body in bodies}
        for body in bodies:
            name = body.name or "model"
            if name in plans or name == ONLY_ROBOT:
                numbered = (f"{name}_{number}" for number in itertools.count())
                taken.add(name := next(free for free in numbered if free not in taken))
                self._omissions.add(_RENAMED, name)
            plans[name] = body.plan(floor)
        return plans
