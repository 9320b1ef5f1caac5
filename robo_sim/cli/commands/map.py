"""Show how a map, a Gazebo world, a maze or a scenario is read, and write it as a Nav2 map."""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.cli import options as shared
from robo_sim.files import maps
from robo_sim.files.access import check_derived_outputs, expand_user, find_file_or_shipped
from robo_sim.files.maps import is_maze
from robo_sim.files.sdf.worlds import is_world_file
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.models.drawing import drawing_layers, initial_static_obstacles, select_models
from robo_sim.physics.occupancy import resolution_warnings
from robo_sim.physics.shapes import PlacedShape
from robo_sim.physics.surroundings import Scene
from robo_sim.simulation.scenario import Scenario, occupancy_grid
from robo_sim.view.terminal import format_pose, print_json, print_table, print_warnings

_SHOWN_MODELS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The file, and where its map is to go."""
    add = parser.add_argument
    kinds = "a Nav2 map, a Gazebo world, a text maze, a scenario or a shipped name"
    add("file", metavar="FILE", help=kinds)
    add("--output", type=_yaml_path, metavar="FILE", help="write FILE.yaml and FILE.pgm for Nav2")
    shared.add_parameters(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    """Read it, and report."""
    key = "scenario_file" if maps.is_scenario(options.file) else "map"
    scenario = shared.scenario_from(options, {key: options.file})
    robot = scenario.parameters
    outputs = [options.output, maps.map_image_path(options.output)] if options.output else []
    scene = scenario.scene
    shared.check_files(options, outputs)
    check_derived_outputs(outputs[1:])
    if scene.walls and not (options.output or scenario.obstacles):
        grid = scene.walls.grid  # of a maze, a cell for each character
    else:
        grid = occupancy_grid(scene, scenario)
    models = initial_static_obstacles(scene.models, robot.scan_height)
    counts = _counts(grid)
    warnings = [*scenario.warnings, *resolution_warnings(grid, scene), *_doubts(scenario, scene)]

    if options.output:
        maps.write_map(options.output, grid)
    if options.plot:
        from robo_sim.view.figures.maps import plot_map

        plot_map(grid, select_models(models), _name(scenario), options.plot)
    height, width = grid.cells.shape
    if options.json:
        size = {"width": width, "height": height, "resolution": grid.resolution}
        listed = {"models": _described(models)} if is_world_file(robot.map) else {}
        print_json({**size, "origin": list(grid.origin), **counts, **listed, "warnings": warnings})
    else:
        metres = f"{width * grid.resolution:g} x {height * grid.resolution:g} m"
        rows = [
            *_source_rows(scenario),
            *_model_rows(models),
            ("size", f"{width} x {height} cells of {grid.resolution:g} m: {metres}"),
            ("origin", format_pose(grid.origin)),
            *((name, f"{count:,}") for name, count in counts.items()),
        ]
        print_table(rows + ([("written", " and ".join(map(str, outputs)))] if outputs else []))
    print_warnings(warnings)
    return 0


def _yaml_path(name: str) -> Path:
    if Path(name).suffix.lower() not in (".yaml", ".yml"):
        raise argparse.ArgumentTypeError(f"{name} must end in .yaml")
    return Path(name)


def _counts(grid: Grid) -> dict[str, int]:
    occupied, unknown = (int(np.count_nonzero(grid.cells == kind)) for kind in (OCCUPIED, UNKNOWN))
    return {"occupied": occupied, "free": grid.cells.size - occupied - unknown, "unknown": unknown}


def _doubts(scenario: Scenario, scene: Scene) -> Iterator[str]:
    """Signs that the file is not read as it was meant."""
    robot = scenario.parameters
    if not scene.walls:
        things = initial_static_obstacles({**scene.models, **scenario.obstacles}, robot.scan_height)
        if not any(item.parts() for item in things.values()):
            yield f"{_name(scenario)}: nothing stands in a robot's way, so the map is all free"
    elif not is_maze(robot.map):
        path, grid = maps.read_map(robot.map).path, scene.walls.grid
        if not (occupied := _counts(grid)["occupied"]):
            yield f"{path}: has no walls; check occupied_thresh, negate and mode"
        elif 2 * occupied > grid.cells.size:
            yield f"{path}: is mostly wall; check negate"


def _name(scenario: Scenario) -> str:
    if scenario.files:
        return scenario.files[0].name
    return find_file_or_shipped("map", scenario.parameters.map).name


def _source_rows(scenario: Scenario) -> Iterator[tuple[str, str]]:
    robot = scenario.parameters
    if scenario.files:
        standing = len(initial_static_obstacles(scenario.obstacles, robot.scan_height))
        moving = len(scenario.obstacles) - standing
        yield (
            "scenario",
            f"{_name(scenario)}: {standing:,} standing, {moving:,} moving and left out",
        )
    if is_maze(robot.map):
        yield "maze", expand_user(robot.map).name
    elif is_world_file(robot.map):
        yield "world", f"{expand_user(robot.map).name}, for a lidar at {robot.scan_height:g} m"
    elif robot.map:
        found = maps.read_map(robot.map)
        yield "image", f"{found.image.name}, {found.mode}{', negated' if found.negate else ''}"


def _described(models: Mapping[str, PlacedShape]) -> dict[str, dict[str, Any]]:
    """Each one's pose, and how many shapes of it are `seen` and `low`."""
    return {
        name: {
            "pose": list(pose),
            **{key: len(parts) for key, parts in drawing_layers(cut).items()},
        }
        for name, (cut, pose) in models.items()
    }


def _model_rows(models: Mapping[str, PlacedShape]) -> Iterator[tuple[str, str]]:
    for number, (name, model) in enumerate(list(_described(models).items())[:_SHOWN_MODELS]):
        words = {"seen": "seen", "low": "below the lidar"}
        shapes = ", ".join(f"{model[key]:,} {word}" for key, word in words.items() if model[key])
        text = f"{shapes}" if shapes else "nothing in a robot's way"
        yield "" if number else "models", f"{name} at {format_pose(model['pose'])}; {text}"
    if len(models) > _SHOWN_MODELS:
        yield "", f"and {len(models) - _SHOWN_MODELS:,} more, which --json lists"
