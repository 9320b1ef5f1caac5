"""What a request names by a URI or gives as text: a world, a model, or a robot's preset."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import unquote

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameters import Parameters
from robo_sim.files.access import find_file_or_shipped, is_file_or_shipped, list_shipped
from robo_sim.files.maps import is_maze, load_scene, scene_warnings
from robo_sim.files.model_errors import NotFoundError, NotSdfError, OmissionCode
from robo_sim.files.parameter_stack import load_parameters
from robo_sim.files.sdf.worlds import (
    SpawnedModel,
    is_world_file,
    load_model,
    load_world,
    parse_model,
    parse_world,
)
from robo_sim.nodes.services.operations import RefusalError
from robo_sim.physics.surroundings import Scene

FROM_TEXT = "resource_string"  # the name of a world that has no file
_LONGEST_URI = 4096  # characters, as Linux's longest path
_YAML = (".yaml", ".yml")
_OTHER_SPAWNABLE = (*_YAML, ".urdf", ".xml", ".config")


class LoadedWorld(NamedTuple):
    """`name` is as the parameter `map` would have it."""

    name: str
    scene: Scene
    warnings: Sequence[str]
    omissions: Mapping[OmissionCode, str]


def world_in(uri: str, text: str, parameters: Parameters) -> LoadedWorld:
    """Anything that `map` takes, or SDF text. The parameters give the floor and maze_cell."""
    name = _name_in(uri, text)
    if not name:
        with _coded():
            world = parse_world(text)
        scene = load_scene(replace(parameters, map=""))._replace(
            models=world.models, floor_z=world.floor
        )
        return LoadedWorld(FROM_TEXT, scene, world.warnings, world.omissions)
    try:
        path = find_file_or_shipped("map", name)
    except InputError as error:
        raise RefusalError("NOT_FOUND", str(error)) from None
    if not (is_world_file(name) or is_maze(name) or path.suffix.lower() in _YAML):
        raise RefusalError(
            "UNSUPPORTED_FORMAT", f"{name} is neither an SDF world, a Nav2 map nor a text maze"
        )
    with _coded():
        parameters = replace(parameters, map=name)
        omissions = load_world(path).omissions if is_world_file(name) else {}
        return LoadedWorld(name, load_scene(parameters), scene_warnings(parameters), omissions)


def spawnable_in(uri: str, text: str, frame: Floats) -> tuple[str, Parameters | SpawnedModel]:
    """Its own name; and a robot's parameters, or a model whose pose is `frame`."""
    name = _name_in(uri, text)
    if os.path.isfile(name) and not (
        is_world_file(name) or name.lower().endswith(_OTHER_SPAWNABLE)
    ):
        raise RefusalError("UNSUPPORTED_FORMAT", f"{name} is no SDF, URDF or parameter file")
    with _coded():
        if name and _is_preset(name):
            return PurePath(name).stem, load_parameters(robot=name)
        model = (
            load_model(name, frame, replaces_pose=True)
            if name
            else parse_model(text, frame, replaces_pose=True)
        )
    if model.is_robot:
        raise RefusalError(
            "UNSUPPORTED_FORMAT",
            f"{model.name} is a robot, and those are spawned from a parameter file or a preset: "
            + ", ".join(list_shipped("robots")),
        )
    check_omissions(model.omissions)
    return model.name, model


def check_omissions(
    omissions: Mapping[OmissionCode, str], *, assets: bool = True, elements: bool = False
) -> None:
    """Refuse what lacks an asset, or has an element that isn't simulated."""
    for code, warning in omissions.items():
        if elements if code is OmissionCode.UNSUPPORTED_ELEMENTS else assets:
            raise RefusalError(code.name, warning)


def _name_in(uri: str, text: str) -> str:
    """Empty if the text is meant."""
    if not (uri or text):
        raise RefusalError("NO_RESOURCE", "both uri and resource_string are empty")
    if len(uri) > _LONGEST_URI:
        raise RefusalError("NOT_FOUND", f"the uri is past the limit of {_LONGEST_URI} characters")
    if not uri.startswith("file://"):
        return uri
    if "\0" in (name := unquote(uri.removeprefix("file://"))) or not name:
        raise RefusalError("NOT_FOUND", f"{uri} names no file")
    return name


def _is_preset(name: str) -> bool:
    return (
        is_file_or_shipped("robot", name)
        and find_file_or_shipped("robot", name).suffix.lower() in _YAML
    )


@contextlib.contextmanager
def _coded() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        codes = {NotFoundError: "NOT_FOUND", NotSdfError: "UNSUPPORTED_FORMAT"}
        raise RefusalError(codes.get(type(error), "RESOURCE_PARSE_ERROR"), str(error)) from None
