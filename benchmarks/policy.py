"""The manual's how-to, from training to ROS, on goals that training never drew. About 15 minutes.

scripts/env pip install stable-baselines3
scripts/env python benchmarks/policy.py
"""

import concurrent.futures
import contextlib
import io
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import gymnasium
import yaml
from stable_baselines3 import PPO

from robo_sim.learning.environment import Navigate
from robo_sim.view.terminal import print_table

HOW_TO = (Path(__file__).resolve().parents[1] / "docs/policy.md").read_text()
SEEDS = range(1000, 1100)  # training's environments have the seeds 0 to 15


def train() -> tuple[float, float]:
    """The seconds in all, and those in the environment."""
    inside = 0.0

    def timed(method: Callable) -> Callable:
        def call(*words: object, **options: object) -> object:
            nonlocal inside
            began = time.perf_counter()
            result = method(*words, **options)
            inside += time.perf_counter() - began
            return result

        return call

    Navigate.step, Navigate.reset = timed(Navigate.step), timed(Navigate.reset)
    began = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path("train.py")
    return time.perf_counter() - began, inside


def in_environment() -> list[tuple[str, dict]]:
    """How each episode ends, and what was drawn for it."""
    env, model = gymnasium.make("RoboSim/Navigate-v0", scenario="task.yaml"), PPO.load("policy")
    found = []
    for seed in SEEDS:
        (observation, first), is_over = env.reset(seed=seed), False
        while not is_over:
            action, _ = model.predict(observation, deterministic=True)
            observation, _, terminated, truncated, info = env.step(action)
            is_over = terminated or truncated
        found.append((ending(info["is_success"], info["collided"]), first))
    return found


def under_ros(drawn: dict) -> str:
    """The same start, goal and seed."""
    task, (x, y) = yaml.safe_load(Path("task.yaml").read_text()), drawn["goal"].tolist()
    task |= drawn["parameters"]
    task["expect"]["reach"] = [x, y]
    (path := Path(f"task{task['seed']}.yaml")).write_text(json.dumps(task))
    words = [sys.executable, "-m", "robo_sim", "check", path, f"policy_node.py {x} {y}", "--json"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=600)
    (result,) = json.loads(done.stdout)["results"]
    assert result["repeatable"], result
    assert result["passed"] or result["unmet"], result
    return ending(result["passed"], result["collisions"])


def ending(passed: bool, collided: bool) -> str:
    return "reached" if passed else "collided" if collided else "out of time"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in ("task.yaml", "train.py", "policy_node.py"):
            Path(name).write_text(re.search(rf"# {name}\n.*?(?=```)", HOW_TO, re.DOTALL)[0])
        whole, share = train()
        print(f"training: {whole:.0f} s, {share / whole:.0%} of it in the environment", flush=True)
        endings, episodes = zip(*in_environment(), strict=True)
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            counts = {"the environment": endings, "ROS": list(pool.map(under_ros, episodes))}
    kinds = ("reached", "collided", "out of time")
    rows = [(name, *(str(Counter(ends)[kind]) for kind in kinds)) for name, ends in counts.items()]
    print_table([("", *kinds), *rows], numbers_right=True)
