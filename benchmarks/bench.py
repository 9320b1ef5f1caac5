"""The fixture and `check` beside release 3's, a class's nodes, and a sweep on two cores.

scripts/env python benchmarks/bench.py
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from lab import as_command, best_times

from robo_sim.view.terminal import print_table

ROOT, RELEASE = Path(__file__).resolve().parents[1], "bfaf5e1"
MANUAL = "".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/*.md")))
STUDENTS = 30
TEST = """
from square import Square
from robo_sim.testing import sim

def test_square(sim):
    sim.run(Square)
    for _ in sim.seeds(20):
        sim.wait(27)
        assert sim.timeouts == 0 and sim.true_path[:, 1].max() > 0.8
"""
LAW = "def steer(pose, goal, dt, scan): return 0.2 * (scan[-90:].min() > 0.5), -pose.yaw"
BESIDE_RELEASE = {
    "fixture, 20 squares": "pytest -qq --disable-warnings test_it.py",
    "check, a maze": "robo_sim check lab.yaml good.py colliding.py --seeds 3 --output",
    "check, an estimator": "robo_sim check reckoning.yaml reckoner.py --seeds 6 --output",
    "check, a function": "robo_sim check crossing law.py:steer --seeds 10 --output",
}


def example(name: str) -> str:
    return re.search(rf"# {name}\n.*?(?=```)", MANUAL, re.DOTALL)[0]


def run_module(line: str, package: Path) -> Callable[[], object]:
    words = [sys.executable, "-m", *line.split()]
    words += [f"marks-{package.name}"] * line.endswith("--output")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(package), *sys.path[1:]])}

    def run() -> None:
        done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=600)
        assert done.returncode == ("colliding.py" in line), done

    return run


def beside_release() -> Iterator[tuple[str, ...]]:
    for (
        name
    ) in "square.py maze.txt lab.yaml good.py colliding.py reckoning.yaml reckoner.py".split():
        Path(name).write_text(example(name))
    Path("test_it.py").write_text(TEST), Path("law.py").write_text(LAW)
    (earlier := Path("earlier").resolve()).mkdir()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
    subprocess.run(["tar", "-xC", earlier], input=archive, check=True)
    for title, line in BESIDE_RELEASE.items():
        now, then = best_times(run_module(line, ROOT), run_module(line, earlier))
        yield title, f"{now:.1f} s", f"{RELEASE} {then:.1f} s", f"{now / then:.2f}"


def whole_class() -> tuple[str, ...]:
    """The manual's nodes in turn: on odom and a timer, on scans, and on scans and a timer."""
    Path("lab.yaml").write_text("robot: turtlebot3_burger\nmap: room\nexpect: {within: 60}")
    sources = [example(name) for name in ("square.py", "good.py", "safety_stop.py")]
    nodes = [Path(f"student{number}.py") for number in range(STUDENTS)]
    for number, node in enumerate(nodes):
        node.write_text(sources[number % len(sources)])

    def check() -> None:
        done = as_command(
            f"check lab.yaml {' '.join(map(str, nodes))} --jobs 2 --json --output out"
        )()
        assert all(result["repeatable"] for result in json.loads(done.stdout)["results"])

    (seconds,), real = best_times(check, rounds=1), 60 * STUDENTS
    return "check, 30 nodes", f"{seconds:.0f} s", f"real time {real} s", f"{seconds / real:.3f}"


def sweep() -> tuple[str, ...]:
    line = "sweep kp 1 2 4 8 --by kd 0 0.1 0.3 --seeds 20 --jobs"
    one, two = best_times(as_command(f"{line} 1"), as_command(f"{line} 2"))
    return "sweep, two cores", f"{two:.1f} s", f"one core {one:.1f} s", f"{one / two:.2f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rows = [("", "robo_sim", "baseline", "ratio"), *beside_release(), whole_class(), sweep()]
    print_table(rows, numbers_right=True)
