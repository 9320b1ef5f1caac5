"""This checkout beside an earlier commit, in CPU time. Linux.

scripts/env python benchmarks/release.py COMMIT [MAP_OR_WORLD...] [--no-ros]

A ratio is how many times as fast this checkout is. The commit runs as its sources do.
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
ROUNDS = 9

# Only what both have. A worker runs the job that it is sent, and answers with its CPU seconds.
WORKER = """
import contextlib, functools, io, pathlib, subprocess, sys, tempfile, time
import gymnasium, numpy as np, yaml
from robo_sim import InputError, Parameters, Robot, World, load_parameters, run_mission
from robo_sim.cli.main import main

def command(line):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert main(line.split()) == 0

def circle(world, steps):
    began = time.process_time()
    for _ in range(steps):
        for robot in world.robots.values():
            robot.command(0.15, 1.0)
        world.step(0.1)
        for robot in world.robots.values():
            robot.scan()
    return began

@functools.cache
def fleet():
    robots = {f"r{n}": {"initial_pose": [1.5 * (n % 10), 1.5 * (n // 10), 0]} for n in range(100)}
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "fleet.yaml").write_text(yaml.safe_dump({"robots": robots}))
        return World(pathlib.Path(folder, "fleet.yaml"))

@functools.cache
def particles(name, count, beams=360, reach=12.0):
    # Free poses, among walls: most of their beams return.
    robot = Robot(Parameters(map=name, initial_pose=(-900, -900, 0), scan_beams=beams,
                             scan_range_max=reach))
    draw, poses, size = np.random.default_rng(0), [], 25.0 if "warehouse" in name else 4.0
    while len(poses) < count:
        pose = draw.uniform(-1, 1, 3) * (size, size, 3.0)
        poses += [pose] * bool(np.isfinite(robot.scan(pose)).mean() > 0.6)
    return robot, np.array(poses)

def scan(*arguments, at_once=False):
    (robot, poses), began = particles(*arguments), time.process_time()
    with contextlib.suppress(InputError):  # a commit that takes one pose at a time
        if at_once:
            robot.scan(poses)
            return began
    for pose in poses.tolist():
        robot.scan(pose)
    return began

def drive(name, duty):
    robot = Robot(load_parameters(robot=name, map="room"))
    robot.drive(1, 1, 30 * (duty == 1))
    began = time.process_time()
    for _ in range(200):
        robot.drive(duty, 1, 0.1)
    assert robot.collisions == (duty == 1)
    return began

def learn(resets, steps, task=gymnasium.make("robo_sim.learning:RoboSim/Navigate-v0")):
    for seed in range(resets):
        task.reset(seed=seed)
    for action in np.random.default_rng(0).uniform((0.5, -1), 1, (steps, 2)).astype(np.float32):
        _, _, terminated, truncated, _ = task.step(action)
        if terminated or truncated:
            task.reset()

def mission(shown=False, **values):
    result = run_mission("square", values)
    if shown:
        result.show()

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
    "drift with a gyro, 50 runs": "command('drift --runs 50 --jobs 1 --set use_gyro=true')",
    "drift in a map, 200 runs": "command('drift --runs 200 --jobs 1 --map room')",
    "drift by slip_length": "command('drift --runs 1000 --jobs 1 --set slip_length=0.001')",
    "sweep": "command('sweep kp 1 2 4 8 --jobs 1')",
    "a mission with a gyro and a map": "mission(map='room', use_gyro=True)",
    "run in a scenario": "command('run --scenario corridor')",
    "a mission and its replay": "mission(True, map='room')",
    "1,000 steps of Robot": "circle(World(parameters={'map': 'room'}), 1000)",
    "5,000 Gymnasium steps, with resets": "learn(1, 5000)",
    "100 Gymnasium resets": "learn(100, 0)",
    "100 robots for 1 s": "circle(fleet(), 10)",
    "1,000 particles in room": "scan('room', 1000, at_once=True)",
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
    now, then = sorted(rounds, key=lambda pair: pair[1] / pair[0])[len(rounds) // 2]
    return name, shown(now), shown(then), f"{then / now:.2f}"


def without_ros(folders: list[Path], maps: list[str]) -> list[tuple[str, ...]]:
    # On one core, since two may differ by a tenth.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen(python_in(folder, WORKER), **pipes) for folder in folders]

    os.sched_setaffinity(0, cores)

    def seconds(worker: subprocess.Popen, job: str) -> float:
        print(job, file=worker.stdin, flush=True)
        return float(worker.stdout.readline())

    rows, jobs = [], dict(JOBS)
    for name in ("room", "office", *maps):
        jobs[f"300 scans in {Path(name).stem}"] = f"scan({name!r}, 300)"
        if "warehouse" in name:
            jobs["1,000 particles, 1,080 beams to 30 m"] = (
                f"scan({name!r}, 1000, 1080, 30, at_once=True)"
            )
    for name, job in jobs.items():
        rounds = [[seconds(worker, job) for worker in workers] for _ in range(ROUNDS)]
        rows.append(middle_round(name, rounds, lambda time: f"{time * 1e3:.1f} ms"))
    for worker in workers:
        worker.communicate()
    return rows


def start_up(folders: list[Path]) -> list[tuple[str, ...]]:
    """The CPU time and the peak memory of whole processes."""

    def usage(folder: Path, program: str) -> tuple[float, float]:
        process = subprocess.Popen(python_in(folder, program), stdout=subprocess.DEVNULL)
        used = os.wait4(process.pid, 0)[2]
        return used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3

    rows, command = [], "from robo_sim.cli.main import main; main({!r}.split())"
    programs = {line: command.format(line) for line in ("--help", "run", "run --map room")}
    programs["a first scan"] = "from robo_sim import *; Robot(Parameters(map='office')).scan()"
    for name, program in programs.items():
        rounds = [[usage(folder, program) for folder in folders] for _ in range(ROUNDS)]
        for index, shown in enumerate(("{:.3f} s".format, "{:.1f} MB".format)):
            rows.append(middle_round(name, [[it[index] for it in pair] for pair in rounds], shown))
    return rows


def sim_node(folders: list[Path]) -> list[tuple[str, ...]]:
    """Both run at once, each in a namespace with an odometry and a controller."""
    from nodes import ALL, SIM, cpu_shares, megabytes, running

    def graph(folder: Path, namespace: str, words: list[str]) -> dict[str, list[str]]:
        program = "from robo_sim.nodes.main import {0}; {0}()"
        words = ["--ros-args", "-r", f"__ns:=/{namespace}", "-p", "laps:=1000", *words]
        return {namespace + name: python_in(folder, program.format(name)) + words for name in ALL}

    rows = []
    for name, words in (("sim_node", []), ("sim_node in a map", ["-p", "map:=room"])):
        rounds, sizes = [], []
        for _ in range(ROUNDS):
            with running(graph(folders[0], "now", words) | graph(folders[1], "then", words)) as run:
                rounds.append(cpu_shares(run[f"now{SIM}"], run[f"then{SIM}"]))
                sizes.append([megabytes(run[f"{when}{SIM}"]) for when in ("now", "then")])
        rows.append(middle_round(name, rounds, "{:.1%}".format))
        rows.append(middle_round(name, sizes, "{:.1f} MB".format))
    return rows


def main(commit: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        maps = [os.path.abspath(word) for word in sys.argv[2:] if word != "--no-ros"]
        rows = without_ros([ROOT, Path(folder)], maps) + start_up([ROOT, Path(folder)])
        rows += [] if "--no-ros" in sys.argv else sim_node([ROOT, Path(folder)])
    print_table([("", "now", commit, "ratio"), *rows], numbers_right=True)


if __name__ == "__main__":
    main(sys.argv[1])
