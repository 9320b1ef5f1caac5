"""Replay and calibration on a real robot's logs, beside the published results.

scripts/env python benchmarks/optiodom.py FOLDER

FOLDER holds differential-drive runs of the OptiOdom data set (github.com/sousarbarb/optiodom, MIT):
Sousa, Petry, Costa and Moreira, J Intell Robot Syst 105, 39 (2022).
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from robo_sim.view.terminal import print_table

ROBOT = {"wheel_radius": 0.042, "wheel_separation": 0.2, "ticks_per_revolution": 2796.8}
LOG_FORMAT = ["--columns", "time,x,y,yaw,right,left", "--ticks", "incremental"]
SQUARES, OTHER_SQUARES, CIRCLES = "231220200029", "231220200040", "231220200121"
FREE_PATHS = ("020120212354", "030120210001")

# In mm: end errors with the nominal geometry; and track, right and left diameter.
PUBLISHED_ERRORS = {
    SQUARES: (24.8, 19.3, 26.6, 107.5, 103.7, 103.6),
    CIRCLES: (75.4, 67.0, 64.8, 155.3, 143.5, 139.4),
}
PUBLISHED_UMBMARK = {SQUARES: (201.556, 83.962, 84.038), OTHER_SQUARES: (201.698, 83.977, 84.023)}


def run_robo_sim(*args: object, multipliers: dict[str, float] | None = None) -> dict:
    settings = [f"--set={name}={value}" for name, value in (ROBOT | (multipliers or {})).items()]
    command = [sys.executable, "-m", "robo_sim", *map(str, args), *LOG_FORMAT, *settings, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def find_runs(folder: Path, *sets: str) -> list[Path]:
    groups = [sorted(folder.rglob(f"{name}_run-*.csv")) for name in sets]
    if not all(groups):
        sys.exit(f"{folder} lacks the runs of {' or '.join(sets)}")
    return [run for runs in groups for run in runs]


def end_errors(runs: list[Path], multipliers: dict[str, float] | None = None) -> list[float]:
    return [run_robo_sim("replay", run, multipliers=multipliers)["end_error"] * 1e3 for run in runs]


def sizes(result: dict) -> tuple[float, ...]:
    """Return the track and the right and left diameter in mm, as the paper lists them."""
    radii = (result["right_wheel_radius"], result["left_wheel_radius"])
    return (result["wheel_separation"] * 1e3, *(radius * 2e3 for radius in radii))


def print_section(title: str, rows: dict[str, Sequence[float]], decimals: int) -> None:
    print(f"\n{title}")
    cells = [(name, *(f"{value:.{decimals}f}" for value in row)) for name, row in rows.items()]
    print_table(cells, numbers_right=True)


def main(folder: Path) -> None:
    rows = {}
    for name, published in PUBLISHED_ERRORS.items():
        rows |= {name: end_errors(find_runs(folder, name)), f"{name}, published": published}
    print_section("End errors with the nominal geometry (mm)", rows, 2)

    rows, results = {}, {}
    for name, published in PUBLISHED_UMBMARK.items():
        runs = find_runs(folder, name)
        results[name] = run_robo_sim("calibrate", *runs, "--method", "umbmark", "--side", 1.7)
        rows |= {f"UMBmark, {name}": sizes(results[name]), f"published, {name}": published}
    methods = {"nominal": {}} | {f"UMBmark, {name}": result for name, result in results.items()}
    for name in (SQUARES, OTHER_SQUARES, CIRCLES):
        for method in ("fit", "paths"):
            result = run_robo_sim("calibrate", *find_runs(folder, name), "--method", method)
            methods[f"{method}, {name}"], rows[f"{method}, {name}"] = result, sizes(result)
    print_section("Track, right and left diameter (mm)", rows, 3)

    rows = {}
    for name, result in methods.items():
        errors = end_errors(find_runs(folder, *FREE_PATHS), result.get("multipliers"))
        rows[name] = [*errors, statistics.fmean(errors)]
    print_section("End errors on the free paths, and their mean (mm)", rows, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
