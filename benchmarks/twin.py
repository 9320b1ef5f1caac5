"""The twin: what it finds of simulated robots, its time against calibrate's, and real robots.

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


def timed(line: str, folder: Path) -> tuple[str, float]:
    """A command's output and seconds."""
    began, words = time.perf_counter(), [*ROBO_SIM, *line.split()]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - began


def simulated_robots(folder: Path) -> None:
    errors: dict[str, list[float]] = {name: [] for name in TRUE_VALUES}
    for seed in range(10):
        draw = random.Random(seed)
        true = {name: draw.uniform(low, high) for name, (low, high, _) in TRUE_VALUES.items()}
        settings = " ".join(f"--set {name}={value}" for name, value in true.items())
        timed(f"{DRIVE} {settings} --set seed={seed} --bag robot{seed}", folder)
        found = Parameters(**json.loads(timed(f"twin robot{seed} --json", folder)[0])["parameters"])
        for name, (_, _, is_relative) in TRUE_VALUES.items():
            error = abs(getattr(found, name) - true[name])
            errors[name].append(error / true[name] if is_relative else error)
    rows = [("10 robots, one lap", "mean error", "worst")]
    for name, own in errors.items():
        form = ".2%" if TRUE_VALUES[name][2] else ".4f"
        rows.append((name, format(math.fsum(own) / len(own), form), format(max(own), form)))
    print_table(rows, numbers_right=True)


def time_row(line: str, folder: Path) -> tuple[str, ...]:
    twin, calibrate = (
        min(timed(f"{command} {line}", folder)[1] for _ in range(2))
        for command in ("twin", "calibrate")
    )
    return line.split()[0], f"{twin:.1f}", f"{calibrate:.1f}", f"{twin / calibrate:.2f}"


def speed(folder: Path, real: Path | None) -> None:
    rows = [("", "twin (s)", "calibrate (s)", "ratio")]
    for laps, scan_rate in itertools.product((3, 30), (10, 0)):  # about one minute, and ten
        name = f"{laps}_laps" if scan_rate else f"{laps}_laps_no_scans"
        settings = f"--set laps={laps} --set scan_rate={scan_rate} --set scan_noise_std=0.01"
        # Slip would lead it into a wall.
        timed(f"{DRIVE} {settings} --set slip_probability=0 --bag {name}", folder)
        rows.append(time_row(name, folder))
    print_table(rows + [time_row(line, real) for line in REAL if real], numbers_right=True)


def real_robots(folder: Path) -> None:
    for line in REAL:
        print(f"\n{line}", *timed(f"twin {line}", folder)[0].splitlines()[-3:], sep="\n")


if __name__ == "__main__":
    recordings = Path(sys.argv[1]) if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as scratch:
        simulated_robots(Path(scratch))
        speed(Path(scratch), recordings)
    if recordings:
        real_robots(recordings)
