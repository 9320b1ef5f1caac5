"""Show how a map file is read: its size, its place, and which cells are walls."""

import argparse

import numpy as np

from robo_sim.cli import options as shared
from robo_sim.cli.report import pose_text, print_json, print_table, print_warnings
from robo_sim.core.world.grid import OCCUPIED, UNKNOWN
from robo_sim.files.shipped import file_or_shipped
from robo_sim.files.worlds.maps import MapFile, read_map, walls_named
from robo_sim.files.worlds.mazes import is_maze


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The file."""
    parser.add_argument("file", metavar="FILE", help="a Nav2 map, a text maze or a shipped name")
    shared.add_parameters(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    """Read it, and report."""
    path = file_or_shipped("map", options.file)
    found = None if is_maze(path) else read_map(options.file)
    shared.check_files(options, [], [path, found and found.image])
    grid = walls_named(options.file, shared.parameters_from(options).maze_cell).grid
    height, width = grid.cells.shape
    occupied, unknown = (int(np.count_nonzero(grid.cells == kind)) for kind in (OCCUPIED, UNKNOWN))
    counts = {"occupied": occupied, "free": width * height - occupied - unknown, "unknown": unknown}
    warnings = list(found.warnings if found else ())
    if found and not occupied:
        warnings.append(f"{found.path}: has no walls; check occupied_thresh, negate and mode")
    elif found and occupied > counts["free"] + unknown:
        warnings.append(f"{found.path}: is mostly wall; check negate")
    if options.plot:
        from robo_sim.plots.maps import plot_map

        plot_map(grid, path.name, options.plot)
    if options.json:
        size = {"width": width, "height": height, "resolution": grid.resolution}
        print_json({**size, "origin": list(grid.origin), **counts, "warnings": warnings})
    else:
        metres = f"{width * grid.resolution:g} x {height * grid.resolution:g} m"
        rows = [
            ("image", _image_text(found)) if found else ("maze", path.name),
            ("size", f"{width} x {height} cells of {grid.resolution:g} m: {metres}"),
            ("origin", pose_text(grid.origin)),
        ]
        print_table(rows + [(name, f"{count:,}") for name, count in counts.items()])
    print_warnings(warnings)
    return 0


def _image_text(found: MapFile) -> str:
    return f"{found.image.name}, {found.mode}{', negated' if found.negate else ''}"
