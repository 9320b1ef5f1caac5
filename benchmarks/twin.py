"""Benchmarks the twin: errors on simulated and real robots, and run time against calibrate's.

scripts/env python benchmarks/twin.py [FOLDER]

FOLDER holds the recordings that docs/benchmarks.md names: turtlebot3_joints/ and neato_odom/.
"""

import itertools
import json
import math
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from robo_sim.core.parameters import Parameters
from robo_sim.view.terminal import print_table

ROBO_SIM = [sys.executable, "-m", "robo_sim"]
DRIVE = "run --map room --route figure_eight"
# The range of each true value, and whether its error is counted relative to it.
TRUE_VALUES = {
    "command_latency": (0.0, 0.15, False),
    "motor_time_constant": (0.03, 0.25, False),
    "motor_gain": (0.85, 1.15, True),
    "scan_dropout": (0.0, 0.15, False),
    "scan_noise_std": (0.005, 0.03, True),
    "gyro_noise_density": (1e-4, 1e-3, True),
}
REAL = ("turtlebot3_joints --robot turtlebot3_burger", "neato_odom")


def run_timed(line: str, folder: Path) -> tuple[str, float]:
    """Run a robo_sim command, and return its output and its duration in seconds."""
    start, command = time.perf_counter(), [*ROBO_SIM, *line.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - start


def print_simulated_errors(folder: Path) -> None:
    errors: dict[str, list[float]] = {name: [] for name in TRUE_VALUES}
    for seed in range(10):
        rng = random.Random(seed)
        true = {name: rng.uniform(low, high) for name, (low, high, _) in TRUE_VALUES.items()}
        settings = " ".join(f"--set {name}={value}" for name, value in true.items())
        run_timed(f"{DRIVE} {settings} --set seed={seed} --bag robot{seed}", folder)
        twin = Parameters(
            **json.loads(run_timed(f"twin robot{seed} --json", folder)[0])["parameters"]
        )
        for name, (_, _, is_relative) in TRUE_VALUES.items():
            error = abs(getattr(twin, name) - true[name])
            errors[name].append(error / true[name] if is_relative else error)
    rows = [("10 robots, one lap", "mean error", "worst")]
    for name, values in errors.items():
        form = ".2%" if TRUE_VALUES[name][2] else ".4f"
        rows.append(
            (name, format(math.fsum(values) / len(values), form), format(max(values), form))
        )
    print_table(rows, numbers_right=True)


def run_time_row(line: str, folder: Path) -> tuple[str, ...]:
    twin, calibrate = (
        min(run_timed(f"{command} {line}", folder)[1] for _ in range(2))
        for command in ("twin", "calibrate")
    )
    return line.split()[0], f"{twin:.1f}", f"{calibrate:.1f}", f"{twin / calibrate:.2f}"


def print_run_times(folder: Path, real: Path | None) -> None:
    rows = [("", "twin (s)", "calibrate (s)", "ratio")]
    for laps, scan_rate in itertools.product((3, 30), (10, 0)):  # about one minute, and ten
        name = f"{laps}_laps" if scan_rate else f"{laps}_laps_no_scans"
        settings = f"--set laps={laps} --set scan_rate={scan_rate} --set scan_noise_std=0.01"
        # Slip would lead it into a wall.
        run_timed(f"{DRIVE} {settings} --set slip_probability=0 --bag {name}", folder)
        rows.append(run_time_row(name, folder))
    print_table(rows + [run_time_row(line, real) for line in REAL if real], numbers_right=True)


def print_real_errors(folder: Path) -> None:
    for line in REAL:
        print(f"\n{line}", *run_timed(f"twin {line}", folder)[0].splitlines()[-3:], sep="\n")


if __name__ == "__main__":
    recordings = Path(sys.argv[1]) if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as scratch:
        print_simulated_errors(Path(scratch))
        print_run_times(Path(scratch), recordings)
    if recordings:
        print_real_errors(recordings)
