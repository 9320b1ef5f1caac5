"""Calibration from scans: its time and memory and, given a folder, its results on real robots.

scripts/env python benchmarks/calibration.py [FOLDER]

FOLDER holds the recordings that docs/benchmarks.md names: turtlebot3_joints/, turtlebot3_odom/ and
khepera_sideways_laser.csv.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from robo_sim import load_parameters
from robo_sim.files.bags.encoder_log import Topics, read_bag
from robo_sim.studies.calibration.calibration import calibrate
from robo_sim.view.terminal import print_table

ROBO_SIM = [sys.executable, "-m", "robo_sim"]
DRIVE = "run --map room --set scan_noise_std=0.01 --set slip_probability=0 --route figure_eight"
PRESET = "turtlebot3_burger"
EXPECTED = {
    "turtlebot3_joints": "radii 32.5 to 33.6, track 170 to 180",
    "neato_odom": "x -84, yaw 180",
    "turtlebot3_joints --reference gyro": "track 170 to 180",
    f"turtlebot3_odom --robot {PRESET}": "radii 31.0 to 33.0, x -32",
    "khepera_sideways_laser.csv --set wheel_radius=0.021 --set wheel_separation=0.09": (
        "20.59 20.72 88.01 -2.62 5.85 -89.25"
    ),
}


def run_timed(line: str, folder: Path) -> tuple[dict, float, float]:
    """Run a command, and return its JSON, its seconds and its peak megabytes."""
    start, command = time.perf_counter(), [*ROBO_SIM, *line.split(), "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        output, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
    return json.loads(output), time.perf_counter() - start, usage.ru_maxrss / 1e3


def benchmark_speed(folder: Path) -> None:
    """Print the time and memory that calibrating a short and a long bag takes."""
    rows = [("bag (s)", "calibrate (s)", "MB", "against the first", "against replay")]
    shortest = 0.0
    for laps in (3, 30):  # about one minute, and ten
        duration = run_timed(f"{DRIVE} --set laps={laps} --bag bag{laps}", folder)[0]["duration"]
        replay = run_timed(f"replay bag{laps}", folder)[1]
        _, seconds, megabytes = run_timed(f"calibrate bag{laps}", folder)
        shortest = shortest or seconds
        values = (duration, seconds, megabytes, seconds / shortest, seconds / replay)
        rows.append(tuple(f"{value:.1f}" for value in values))
    print_table(rows, numbers_right=True)


def benchmark_real_robots(folder: Path) -> None:
    """Print the calibrations of the real recordings, beside the expected values."""
    rows = [("", "", "left", "right", "track", "x", "y (mm)", "yaw (deg)", "expected")]
    for line, expected in EXPECTED.items():
        result = run_timed(f"calibrate {line}", folder)[0]
        sizes = [result[name] * 1e3 for name in result["intervals"]]
        x, y, yaw = result["reference_pose"] or [math.nan] * 3
        cells = (f"{value:.2f}" for value in (*sizes, x * 1e3, y * 1e3, math.degrees(yaw)))
        rows.append((line.split()[0], result["reference"], *cells, expected))
    print_table(rows, numbers_right=True)


def benchmark_halves(folder: Path) -> None:
    """Print separate calibrations of the two halves of a real drive, split by distance."""
    rows, parameters = [("half", "radius", "track", "x", "y (mm)")], load_parameters(robot=PRESET)
    log = read_bag(folder / "turtlebot3_joints", parameters, Topics(), ["scan"])
    travel = np.cumsum(np.abs(np.diff([log.left, log.right])).sum(axis=0))
    middle = log.time[np.searchsorted(travel, 0.5 * travel[-1])]
    for is_second in (False, True):
        half = replace(log, scans=[s for s in log.scans if (s.time > middle) == is_second])
        result = calibrate(lambda _, half=half: [half], parameters)
        left, right, track = result.sizes(parameters)
        sizes = (0.5 * (left + right), track, *result.mount[:2])
        rows.append((str(1 + is_second), *(f"{size * 1e3:.2f}" for size in sizes)))
    print_table(rows, numbers_right=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        benchmark_speed(Path(scratch))
    if sys.argv[1:]:
        benchmark_real_robots(Path(sys.argv[1]))
        benchmark_halves(Path(sys.argv[1]))
