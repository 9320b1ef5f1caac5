"""Show how a map, a Gazebo world, a maze or a scenario is read, and write it as a Nav2 map."""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.cli import options
from robo_sim.files import maps
from robo_sim.files.access import check_derived_outputs, expand_user, find_file_or_shipped
from robo_sim.physics.grid import OCCUPIED, UNKNOWN, Grid
from robo_sim.physics.models import drawing_layers, initial_static_obstacles, select_models
from robo_sim.physics.occupancy import resolution_warnings
from robo_sim.physics.shapes import PosedShape
from robo_sim.simulation.scenario import Scenario, occupancy_grid
from robo_sim.view.terminal import format_pose, print_json, print_table, print_warnings

_SHOWN_MODELS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    kinds = "a Nav2 map, a Gazebo world, a text maze, a scenario or a shipped name"
    add("file", metavar="FILE", help=kinds)
    add("--output", type=_yaml_path, metavar="FILE", help="write FILE.yaml and FILE.pgm for Nav2")
    options.add_parameters(parser)
    options.add_output(parser)


def execute(args: argparse.Namespace) -> int:
    key = "scenario_file" if maps.is_scenario(args.file) else "map"
    scenario = options.load_scenario(args, {key: args.file})
    parameters, scene = scenario.parameters, scenario.scene
    outputs = [args.output, maps.map_image_path(args.output)] if args.output else []
    options.check_files(args, outputs)
    check_derived_outputs(outputs[1:])
    if scene.walls and not (args.output or scenario.obstacles):
        grid = scene.walls.grid  # of a maze, a cell for each character
    else:
        grid = occupancy_grid(scene, scenario)
    models = initial_static_obstacles(scene.models, parameters.scan_height)
    counts = _count_cells(grid)
    warnings = [*scenario.warnings, *resolution_warnings(grid, scene), *_map_warnings(scenario)]

    if args.output:
        maps.write_map(args.output, grid)
    if args.plot:
        from robo_sim.view.figures.maps import plot_map

        plot_map(grid, select_models(models), _file_name(scenario), args.plot)
    height, width = grid.cells.shape
    if args.json:
        size = {"width": width, "height": height, "resolution": grid.resolution}
        listed = {"models": _describe_models(models)} if maps.is_world_file(parameters.map) else {}
        print_json({**size, "origin": list(grid.origin), **counts, **listed, "warnings": warnings})
    else:
        meters = f"{width * grid.resolution:g} x {height * grid.resolution:g} m"
        rows = [
            *_source_rows(scenario),
            *_model_rows(models),
            ("size", f"{width} x {height} cells of {grid.resolution:g} m: {meters}"),
            ("origin", format_pose(grid.origin)),
            *((name, f"{count:,}") for name, count in counts.items()),
        ]
        print_table(rows + ([("written", " and ".join(map(str, outputs)))] if outputs else []))
    print_warnings(warnings)
    return 0


def _yaml_path(name: str) -> Path:
    """Convert an argument to a path, and refuse it unless it ends in .yaml or .yml."""
    if Path(name).suffix.lower() not in (".yaml", ".yml"):
        raise argparse.ArgumentTypeError(f"{name} must end in .yaml")
    return Path(name)


def _count_cells(grid: Grid) -> dict[str, int]:
    occupied, unknown = (int(np.count_nonzero(grid.cells == kind)) for kind in (OCCUPIED, UNKNOWN))
    return {"occupied": occupied, "free": grid.cells.size - occupied - unknown, "unknown": unknown}


def _map_warnings(scenario: Scenario) -> Iterator[str]:
    """Warn of signs that the file is not read as it was meant."""
    parameters, scene = scenario.parameters, scenario.scene
    if not scene.walls:
        specs = {**scene.models, **scenario.obstacles}
        obstacles = initial_static_obstacles(specs, parameters.scan_height)
        if not any(item.parts() for item in obstacles.values()):
            yield f"{_file_name(scenario)}: nothing stands in a robot's way, so the map is all free"
    elif not maps.is_maze(parameters.map):
        path, grid = maps.read_map(parameters.map).path, scene.walls.grid
        if not (occupied := _count_cells(grid)["occupied"]):
            yield f"{path}: has no walls; check occupied_thresh, negate and mode"
        elif 2 * occupied > grid.cells.size:
            yield f"{path}: is mostly wall; check negate"


def _file_name(scenario: Scenario) -> str:
    """Return the name of the scenario's file, or else of its map's."""
    if scenario.files:
        return scenario.files[0].name
    return find_file_or_shipped("map", scenario.parameters.map).name


def _source_rows(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """Yield the table rows that name the scenario, and the maze, world or image that was read."""
    parameters = scenario.parameters
    if scenario.files:
        static = len(initial_static_obstacles(scenario.obstacles, parameters.scan_height))
        moving = len(scenario.obstacles) - static
        counts = f"{static:,} standing, {moving:,} moving and left out"
        yield "scenario", f"{_file_name(scenario)}: {counts}"
    if maps.is_maze(parameters.map):
        yield "maze", expand_user(parameters.map).name
    elif maps.is_world_file(parameters.map):
        height = parameters.scan_height
        yield "world", f"{expand_user(parameters.map).name}, for a lidar at {height:g} m"
    elif parameters.map:
        map_file = maps.read_map(parameters.map)
        negated = ", negated" if map_file.negate else ""
        yield "image", f"{map_file.image.name}, {map_file.mode}{negated}"


def _describe_models(models: Mapping[str, PosedShape]) -> dict[str, dict[str, Any]]:
    """Return each model's pose, and its counts of shapes `seen` by the lidar and below it."""
    return {
        name: {"pose": list(pose)} | {k: len(parts) for k, parts in drawing_layers(shape).items()}
        for name, (shape, pose) in models.items()
    }


def _model_rows(models: Mapping[str, PosedShape]) -> Iterator[tuple[str, str]]:
    for number, (name, model) in enumerate(list(_describe_models(models).items())[:_SHOWN_MODELS]):
        words = {"seen": "seen", "low": "below the lidar"}
        shapes = ", ".join(f"{model[key]:,} {word}" for key, word in words.items() if model[key])
        text = shapes or "nothing in a robot's way"
        yield "" if number else "models", f"{name} at {format_pose(model['pose'])}; {text}"
    if len(models) > _SHOWN_MODELS:
        yield "", f"and {len(models) - _SHOWN_MODELS:,} more, which --json lists"
