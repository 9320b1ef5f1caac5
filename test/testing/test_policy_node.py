"""The manual's node under `robo_sim check`, with a policy that needs no PyTorch."""

import json
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

import manual
from helpers import ROOT
from policies import episode, make, towards_the_goal

pytest.importorskip("gymnasium")

# It takes the place of Stable-Baselines3, and notes what it is shown.
LEARNER = f"""
import sys
sys.path.append({str(ROOT / "test")!r})
from policies import towards_the_goal

class PPO:
    load = staticmethod(lambda name: PPO())

    def predict(self, observation, deterministic):
        with open("seen.txt", "a") as file:
            print(*observation, file=file)
        return towards_the_goal(observation), None
"""


def test_the_node_sees_and_drives_as_in_the_environment(write, tmp_path):
    for name, content in manual.files(manual.text_of("policy.md")).items():
        write(name, content.replace("reach: [3, 1]", "reach: [1, -0.8]"))
    write("stable_baselines3.py", LEARNER)
    line = ["check", "task.yaml", "policy_node.py 1 -0.8", "--set", "slip_probability=0", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "robo_sim", *line],
        cwd=tmp_path, capture_output=True, text=True, timeout=300,
    )  # fmt: skip
    (result,) = json.loads(done.stdout)["results"]
    assert (result["passed"], result["repeatable"]) == (True, True), result

    env = make(scenario=tmp_path / "task.yaml", slip_probability=0)
    steps = episode(env, towards_the_goal, start=(0, 0, 0), goal=(1, -0.8))
    assert result["true_pose"] == approx(steps[-1][4]["true_pose"], abs=0.03)
    seen, expected = np.loadtxt(tmp_path / "seen.txt"), np.array([step[0] for step in steps])
    assert seen[1, :36] == approx(expected[0, :36], abs=1e-6)
    # A scan comes just before the odometry of its moment, so the node's pose is 20 ms older.
    assert seen[1:50, 36:] == approx(expected[:49, 36:], abs=0.05)
