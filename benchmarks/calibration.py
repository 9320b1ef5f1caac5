"""Calibration from scans: its time and memory and, given a folder, its results on real robots.

scripts/env python benchmarks/calibration.py [FOLDER]

FOLDER holds the recordings that docs/calibration.md names: turtlebot3_joints/, turtlebot3_odom/ and
khepera_sideways_laser.csv.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from robo_sim.cli.report import print_table

ROBO_SIM = [sys.executable, "-m", "robo_sim"]
DRIVE = "run --map room --set scan_noise_std=0.01 --set slip_probability=0 --route figure_eight"
BURGER = "--robot turtlebot3_burger"
REAL = {
    f"turtlebot3_joints {BURGER}": "radii 32.5 to 33.6, track 170 to 180",
    f"turtlebot3_joints {BURGER} --reference gyro": "track 170 to 180",
    f"turtlebot3_odom {BURGER}": "radii 31.0 to 33.0, x -32",
    "khepera_sideways_laser.csv --set wheel_radius=0.021 --set wheel_separation=0.09": (
        "20.59 20.72 88.01 -2.62 5.85 -89.25"
    ),
}


def measured(line: str, folder: Path) -> tuple[dict, float, float]:
    """A command's figures, seconds and peak megabytes."""
    began, words = time.perf_counter(), [*ROBO_SIM, *line.split(), "--json"]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE) as process:
        output, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
    return json.loads(output), time.perf_counter() - began, usage.ru_maxrss / 1e3


def speed(folder: Path) -> None:
    rows, shortest = (
        [("bag (s)", "calibrate (s)", "MB", "against the first", "against replay")],
        0.0,
    )
    for laps in (3, 30):  # about one minute, and ten
        duration = measured(f"{DRIVE} --set laps={laps} --bag bag{laps}", folder)[0]["duration"]
        replay = measured(f"replay bag{laps}", folder)[1]
        _, seconds, megabytes = measured(f"calibrate bag{laps}", folder)
        shortest = shortest or seconds
        figures = (duration, seconds, megabytes, seconds / shortest, seconds / replay)
        rows.append(tuple(f"{figure:.1f}" for figure in figures))
    print_table(rows, numbers_right=True)


def real_robots(folder: Path) -> None:
    rows = [("", "", "left", "right", "track", "x", "y (mm)", "yaw (deg)", "expected")]
    for line, expected in REAL.items():
        found = measured(f"calibrate {line}", folder)[0]
        sizes = [found[name] * 1e3 for name in found["intervals"]]
        x, y, yaw = found["reference_pose"] or [math.nan] * 3
        cells = (f"{value:.2f}" for value in (*sizes, x * 1e3, y * 1e3, math.degrees(yaw)))
        rows.append((line.split()[0], found["reference"], *cells, expected))
    print_table(rows, numbers_right=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        speed(Path(scratch))
    if sys.argv[1:]:
        real_robots(Path(sys.argv[1]))
