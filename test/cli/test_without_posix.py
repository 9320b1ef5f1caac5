"""Every command that needs no ROS, in a Python that lacks what Windows lacks."""

import os
import subprocess
import sys

import pytest

from robo_sim.cli.main import COMMANDS

from descriptions import WHEELS, robot
from helpers import ROOT

# Python runs this at the start of each process. The standard library picks its own ways first.
SITECUSTOMIZE = """
import multiprocessing.connection, multiprocessing.popen_spawn_posix, os, select, signal, sys
import subprocess
multiprocessing.set_start_method("spawn")
sys.modules.update(dict.fromkeys("fcntl resource termios pty pwd grp rclpy".split()))
for module, names in {
    select: "poll epoll",
    signal: "SIGALRM SIGCHLD SIGHUP SIGPIPE SIGQUIT alarm setitimer pause",
    os: "fork killpg setsid getpgid getuid geteuid sched_getaffinity wait4 mkfifo",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
"""
COMMAND_LINES = [
    "run --map room --set waypoints=0.5,0,0.5,0.5 --log a.csv --tum a --plot a.html --plot a.png",
    "route square",
    "map room --output room.yaml",
    "parameters slip",
    "drift --runs 4 --distance 0.2 --set use_gyro=true --jobs 2",
    "sweep kp 2 4 --set waypoints=0.2,0 --jobs 2",
    "check lab.yaml law.py:steer --seeds 2 --jobs 2 --output marks",
    "timing a.csv --rate 50",
    "budget --rate 50 --work 0.001",
    "replay a.csv",
    "calibrate a.csv",
    "twin r.xacro size:=0.04 --output twin.yaml",
]


@pytest.fixture
def start(write, tmp_path):
    write("sitecustomize.py", SITECUSTOMIZE)
    paths = [str(tmp_path), str(ROOT), os.environ.get("PYTHONPATH", "")]
    return lambda line: subprocess.Popen(
        [sys.executable, "-m", "robo_sim", *line.split()],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_each_command_works(start, write):
    pytest.importorskip("xacro")
    assert {line.split()[0] for line in COMMAND_LINES} == COMMANDS.keys() - {"live", "sim"}
    write("lab.yaml", "expect: {within: 1}")
    write("law.py", "def steer(pose, goal, dt): return 0.1, 0")
    write("r.xacro", robot(WHEELS.replace("0.05", "$(arg size)")))
    for line in COMMAND_LINES:
        with start(line) as process:
            output = process.communicate(timeout=120)[0]
        assert process.returncode == 0, output


def test_the_simulator_runs_to_a_verdict(start, write):
    write("lab.yaml", "expect: {within: 0.2}")
    with start("sim --scenario lab.yaml --no-browser --set exit_when_done=true") as process:
        output = process.communicate(timeout=120)[0]
    assert (process.returncode, "passed" in output) == (0, True), output
