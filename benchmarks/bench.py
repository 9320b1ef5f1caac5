"""The test bench: the fixture over many seeds, and a sweep on one core and on two.

scripts/env python benchmarks/bench.py
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import as_command, best_times

from robo_sim.cli.report import print_table

TEST = """
from square import Square
from robo_sim.testing import sim

def test_square(sim):
    sim.run(Square)
    for _ in sim.seeds(20):
        sim.wait(27)
        assert sim.timeouts == 0 and sim.true_path[:, 1].max() > 0.8
"""


def main() -> None:
    how_to = (Path(__file__).resolve().parents[1] / "docs/how-to.md").read_text()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "square.py").write_text(
            re.search(r"# square.py\n.*?(?=```)", how_to, re.DOTALL)[0]
        )
        Path(folder, "test_it.py").write_text(TEST)
        words = [sys.executable, "-m", "pytest", "-qq", "--disable-warnings", folder]
        (seconds,) = best_times(lambda: subprocess.run(words, check=True, timeout=600), rounds=1)
    sweep = "sweep kp 1 2 4 8 --by kd 0 0.1 0.3 --seeds 20 --jobs"
    one, two = best_times(as_command(f"{sweep} 1"), as_command(f"{sweep} 2"))
    rows = [
        ("", "robo_sim", "baseline", "ratio"),
        ("fixture, 20 squares", f"{seconds:.1f} s", "real time 540 s", f"{540 / seconds:.1f}"),
        (
            "sweep, 240 missions, two cores",
            f"{two:.1f} s",
            f"one core {one:.1f} s",
            f"{one / two:.2f}",
        ),
    ]
    print_table(rows, numbers_right=True)


if __name__ == "__main__":
    main()
