"""This checkout beside an earlier commit, in CPU time. Linux.

scripts/env python benchmarks/release.py bfaf5e1            (about ten minutes)
scripts/env python benchmarks/release.py bfaf5e1 --no-ros
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from robo_sim.view.terminal import print_table

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 15

# Only what both have. A worker runs the job that it is sent, and answers with its CPU seconds.
WORKER = """
import contextlib, io, sys, time
import gymnasium
from robo_sim import Parameters, Robot, load_parameters, run_mission
from robo_sim.cli.main import main

def command(line):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert main(line.split()) == 0

def scan(robot=Robot(Parameters(map="office"))):
    for _ in range(2000):
        robot.scan()

def drive(name, duty):
    robot = Robot(load_parameters(robot=name, map="room"))
    robot.drive(1, 1, 30 * (duty == 1))
    began = time.process_time()
    for _ in range(200):
        robot.drive(duty, 1, 0.1)
    assert robot.collisions == (duty == 1)
    return began

def learn(resets, steps, task=gymnasium.make("robo_sim.learning:RoboSim/Navigate-v0").unwrapped):
    for seed in range(resets):
        task.reset(seed=seed)
        for _ in range(steps):
            task.step((0.05, 0.5))

def replay():
    run_mission("square", {"map": "room"}).show()

for line in sys.stdin:
    began = time.process_time()
    began = eval(line) or began
    print(time.process_time() - began, flush=True)
"""
JOBS = {
    "run, 3 laps": "command('run --set laps=3')",
    "run in a map": "command('run --set laps=3 --map room')",
    "run, a Burger in a map": "command('run --robot turtlebot3_burger --map room')",
    "drift, 10,000 runs": "command('drift --runs 10000 --jobs 1')",
    "drift with a gyro, 5 runs": "command('drift --runs 5 --jobs 1 --set use_gyro=true')",
    "run in a scenario": "command('run --scenario corridor')",
    "a mission and its replay": "replay()",
    "500 Gymnasium steps": "learn(1, 500)",
    "100 Gymnasium resets": "learn(100, 0)",
    "2,000 scans": "scan()",
    **{
        f"{name}, {what}": f"drive({name!r}, {duty})"
        for name in ("turtlebot3_burger", "turtlebot4")
        for what, duty in (("driving free", 0.5), ("pushing a wall", 1))
    },
}


def python_in(folder: Path, program: str) -> list[str]:
    """A command that imports robo_sim from this folder."""
    return [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(folder)!r})\n{program}"]


def middle_round(name: str, rounds: list[list[float]], shown: Callable) -> tuple[str, ...]:
    """The two of a round are close in time, so their ratio is steadier than either."""
    now, then = sorted(rounds, key=lambda pair: pair[0] / pair[1])[len(rounds) // 2]
    return name, shown(now), shown(then), f"{now / then:.2f}"


def without_ros(folders: list[Path]) -> list[tuple[str, ...]]:
    # On one core, since two may differ by a tenth.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen(python_in(folder, WORKER), **pipes) for folder in folders]

    os.sched_setaffinity(0, cores)

    def seconds(worker: subprocess.Popen, job: str) -> float:
        print(job, file=worker.stdin, flush=True)
        return float(worker.stdout.readline())

    rows = []
    for name, job in JOBS.items():
        rounds = [[seconds(worker, job) for worker in workers] for _ in range(3 * ROUNDS)]
        rows.append(middle_round(name, rounds, lambda time: f"{time * 1e3:.1f} ms"))
    for worker in workers:
        worker.communicate()
    return rows


def sim_node(folders: list[Path]) -> list[tuple[str, ...]]:
    """Both run at once, each in a namespace with an odometry and a controller."""
    from nodes import ALL, SIM, cpu_shares, running

    def graph(folder: Path, namespace: str, words: list[str]) -> dict[str, list[str]]:
        program = "from robo_sim.nodes.main import {0}; {0}()"
        words = ["--ros-args", "-r", f"__ns:=/{namespace}", "-p", "laps:=1000", *words]
        return {namespace + name: python_in(folder, program.format(name)) + words for name in ALL}

    rows = []
    for name, words in (("sim_node", []), ("sim_node in a map", ["-p", "map:=room"])):
        rounds = []
        for _ in range(ROUNDS):
            with running(graph(folders[0], "now", words) | graph(folders[1], "then", words)) as run:
                rounds.append(cpu_shares(run[f"now{SIM}"], run[f"then{SIM}"]))
        rows.append(middle_round(name, rounds, "{:.1%}".format))
    return rows


def main(commit: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        rows = without_ros([ROOT, Path(folder)])
        rows += [] if "--no-ros" in sys.argv else sim_node([ROOT, Path(folder)])
    print_table([("", "now", commit, "ratio"), *rows], numbers_right=True)


if __name__ == "__main__":
    main(sys.argv[1])
