"""Loads what a request names by a URI or gives as text: a world, a model, or a robot's preset."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.files.access import find_file_or_shipped, is_file_or_shipped, list_shipped
from robo_sim.files.maps import is_maze, is_world_file, load_scene, read_world, scene_warnings
from robo_sim.files.model_errors import NotFoundError, NotSdfError, OmissionCode
from robo_sim.files.parameter_stack import load_parameters
from robo_sim.nodes.services.operations import ServiceError
from robo_sim.physics.surroundings import Scene

if TYPE_CHECKING:  # the SDF reader is loaded only for a request that needs it
    from robo_sim.files.sdf.worlds import SpawnedModel

FROM_TEXT = "resource_string"  # the name of a world that has no file
_MAX_URI_LENGTH = 4096  # characters, as Linux's longest path
_YAML = (".yaml", ".yml")
_OTHER_SPAWNABLE = (*_YAML, ".urdf", ".xml", ".config")


class LoadedWorld(NamedTuple):
    """A world from a request. `name` is its value for the parameter `map`."""

    name: str
    scene: Scene
    warnings: Sequence[str]
    omissions: Mapping[OmissionCode, str]


def load_world_resource(resource: Any, parameters: Parameters) -> LoadedWorld:
    """Load anything that `map` takes, or SDF text. The parameters give floor and maze_cell."""
    name = _resource_path(resource)
    if not name:
        from robo_sim.files.sdf.worlds import parse_world

        with _as_service_errors():
            world = parse_world(resource.resource_string)
        scene = load_scene(replace(parameters, map=""))
        scene = scene._replace(models=world.models, floor_z=world.floor)
        return LoadedWorld(FROM_TEXT, scene, world.warnings, world.omissions)
    try:
        path = find_file_or_shipped("map", name)
    except InputError as error:
        raise ServiceError("NOT_FOUND", str(error)) from None
    if not (is_world_file(name) or is_maze(name) or path.suffix.lower() in _YAML):
        problem = f"{name} is neither an SDF world, a Nav2 map nor a text maze"
        raise ServiceError("UNSUPPORTED_FORMAT", problem)
    with _as_service_errors():
        parameters = replace(parameters, map=name)
        omissions = found.omissions if (found := read_world(name)) else {}
        return LoadedWorld(name, load_scene(parameters), scene_warnings(parameters), omissions)


def load_spawnable(resource: Any, frame: Floats) -> "tuple[str, Parameters | SpawnedModel]":
    """Return the resource's name, and a robot's parameters or a model placed at `frame`."""
    from robo_sim.files.sdf.worlds import load_model, parse_model

    name = _resource_path(resource)
    is_known_format = is_world_file(name) or name.lower().endswith(_OTHER_SPAWNABLE)
    if os.path.isfile(name) and not is_known_format:
        raise ServiceError("UNSUPPORTED_FORMAT", f"{name} is no SDF, URDF or parameter file")
    with _as_service_errors():
        is_found = name and is_file_or_shipped("robot", name)
        if is_found and find_file_or_shipped("robot", name).suffix.lower() in _YAML:
            return PurePath(name).stem, load_parameters(robot=name)
        if name:
            model = load_model(name, frame, replaces_pose=True)
        else:
            model = parse_model(resource.resource_string, frame, replaces_pose=True)
    if model.is_robot:
        raise ServiceError(
            "UNSUPPORTED_FORMAT",
            f"{model.name} is a robot, and those are spawned from a parameter file or a preset: "
            + ", ".join(list_shipped("robots")),
        )
    check_omissions(model.omissions)
    return model.name, model


def check_omissions(
    omissions: Mapping[OmissionCode, str], *, assets: bool = True, elements: bool = False
) -> None:
    """Raise ServiceError for a missing asset, or with `elements` for an unsupported element."""
    for code, warning in omissions.items():
        if elements if code is OmissionCode.UNSUPPORTED_ELEMENTS else assets:
            raise ServiceError(code.name, warning)


def _resource_path(resource: Any) -> str:
    """Return the file or shipped name in the uri; empty if resource_string is meant."""
    uri: str = resource.uri
    if not (uri or resource.resource_string):
        raise ServiceError("NO_RESOURCE", "both uri and resource_string are empty")
    if len(uri) > _MAX_URI_LENGTH:
        raise ServiceError(
            "NOT_FOUND", f"the uri is past the limit of {_MAX_URI_LENGTH} characters"
        )
    if not uri.startswith("file://"):
        return uri
    if "\0" in (name := unquote(uri.removeprefix("file://"))) or not name:
        raise ServiceError("NOT_FOUND", f"{uri} names no file")
    return name


@contextlib.contextmanager
def _as_service_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        codes = {NotFoundError: "NOT_FOUND", NotSdfError: "UNSUPPORTED_FORMAT"}
        raise ServiceError(codes.get(type(error), "RESOURCE_PARSE_ERROR"), str(error)) from None
