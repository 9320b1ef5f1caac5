"""Speed and memory of the commands that need no ROS, beside baselines measured in the same run.

scripts/env pip install -r benchmarks/requirements.txt
scripts/env python benchmarks/lab.py
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from robo_sim import Parameters, run_mission
from robo_sim.cli.main import main as robo_sim
from robo_sim.files.tables import write_csv
from robo_sim.simulation.scenario import Scenario
from robo_sim.studies.drift.experiment import Experiment
from robo_sim.view.terminal import print_table

IR_SIM_WORLD = """
world: {height: 100, width: 100, step_time: 0.005, sample_time: 1000}
robot:
  kinematics: {name: diff, noise: true}
  shape: {name: circle, radius: 0.075}
  state: [50, 50, 0]
  goal: [99, 99, 0]
"""


def best_times(*jobs: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each job's shortest time. They take turns, so that a busy moment hits them alike."""
    times = np.empty((rounds, len(jobs)))
    for turn, index in np.ndindex(times.shape):
        began = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            jobs[index]()
        times[turn, index] = time.perf_counter() - began
    return times.min(axis=0).tolist()


def in_process(line: str) -> Callable[[], None]:
    """A command without Python's start-up."""

    def job() -> None:
        assert robo_sim(line.split()) == 0, line

    return job


def as_command(line: str) -> Callable[[], object]:
    """A command as a user runs it."""
    words = [sys.executable, "-m", "robo_sim", *line.split()]
    return lambda: subprocess.run(words, check=True, capture_output=True)


def numpy_baseline(runs: int, steps: int) -> None:
    """The bare slip loop, vectorised across runs."""
    random = np.random.default_rng(0).random
    x, y, yaw = np.zeros((3, runs))
    for _ in range(steps):
        left = np.where(random(runs) < 0.05, 0.0005, 0.001)
        right = np.where(random(runs) < 0.05, 0.0005, 0.001)
        distance, turn = 0.5 * (left + right), (right - left) / 0.15
        direction = yaw + 0.5 * turn
        x += distance * np.cos(direction)
        y += distance * np.sin(direction)
        yaw += turn


def drift_speed() -> tuple[str, ...]:
    steps = len(Experiment(Scenario.of(Parameters())).run_without_slip()[1].left)
    ours, theirs = best_times(
        in_process("drift --runs 100000"), lambda: numpy_baseline(10_000, steps)
    )
    rate, baseline = 100_000 * steps / ours / 1e6, 10_000 * steps / theirs / 1e6
    figures = (f"{rate:.0f} M steps/s", f"NumPy {baseline:.1f} M", f"{rate / baseline:.1f}")
    return "drift, 100,000 runs", *figures


def run_speed() -> tuple[str, ...]:
    with contextlib.redirect_stdout(io.StringIO()):
        import irsim

    Path("world.yaml").write_text(IR_SIM_WORLD)
    world, action = irsim.make("world.yaml", headless=True), np.array([[0.2], [0.1]])

    def step_ir_sim() -> None:
        for _ in range(5000):
            world.step(action)

    ours, theirs = best_times(in_process("run --set laps=20"), step_ir_sim, rounds=7)
    rate, baseline = run_mission(None, Parameters(laps=20)).duration * 200 / ours, 5000 / theirs
    return "run", f"{rate:,.0f} steps/s", f"ir-sim {baseline:,.0f}", f"{rate / baseline:.1f}"


def drift_memory() -> tuple[str, ...]:
    """Sampled, because the workers' memory counts too."""
    words = [sys.executable, "-m", "robo_sim", "drift", "--runs", "1000000"]
    peak = 0
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as study:
        while study.poll() is None:
            with contextlib.suppress(OSError):
                workers = Path(f"/proc/{study.pid}/task/{study.pid}/children").read_text().split()
                pages = [Path(f"/proc/{pid}/statm").read_text() for pid in (study.pid, *workers)]
                peak = max(peak, sum(int(text.split()[1]) for text in pages))
            time.sleep(0.01)
    return "drift, a million runs", f"{peak * os.sysconf('SC_PAGESIZE') / 1e6:.0f} MB", "", ""


def write_logs() -> None:
    """An hour at 100 Hz, and its first tenth."""
    columns = run_mission("figure_eight", Parameters(control_rate=100, laps=170)).columns()
    for name, rows in (("hour.csv", 360_000), ("tenth.csv", 36_000)):
        assert len(columns["time_s"]) >= rows
        write_csv(Path(name), {key: column[:rows] for key, column in columns.items()})


def main() -> None:
    rows = [("", "robo_sim", "baseline", "ratio"), drift_speed(), run_speed(), drift_memory()]
    write_logs()
    for name, small, large in (
        ("runs", "drift --runs 100000", "drift --runs 1000000"),
        ("route length", "run --set laps=10", "run --set laps=100"),
        ("rows, replay", "replay tenth.csv", "replay hour.csv"),
        ("rows, calibrate", "calibrate tenth.csv", "calibrate hour.csv"),
        ("rows, timing", "timing tenth.csv --rate 100", "timing hour.csv --rate 100"),
    ):
        once, tenfold = best_times(in_process(small), in_process(large))
        figures = (f"{tenfold:.2f} s", f"a tenth {once:.2f} s", f"{tenfold / once:.1f}")
        rows.append((f"10 times the {name}", *figures))
    for line in ("--help", "replay hour.csv", "calibrate hour.csv"):
        ours, bare = best_times(
            as_command(line), lambda: subprocess.run([sys.executable, "-c", "import numpy"])
        )
        rows.append((line, f"{ours:.2f} s", f"import numpy {bare:.2f} s", f"{ours / bare:.1f}"))
    print_table(rows, numbers_right=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
