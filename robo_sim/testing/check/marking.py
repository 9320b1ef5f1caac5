"""Runs each node with each seed, on all cores."""

import functools
import pickle
import re
import tempfile
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from robo_sim.core.errors import InputError
from robo_sim.core.timing import steps_per_period
from robo_sim.files.access import MEGABYTE, atomic_write
from robo_sim.nodes.main import require_ros
from robo_sim.simulation.mission import Mission, read_routes
from robo_sim.simulation.scenario import Scenario
from robo_sim.studies.workers import available_cores, in_order
from robo_sim.testing.check.of_function import check_function
from robo_sim.testing.check.result import Result
from robo_sim.testing.check.run import Run
from robo_sim.testing.processes import Process

_FUNCTION = re.compile(r".+\.py:\w+", re.IGNORECASE | re.DOTALL)
_LONGEST_STEM = 60


def is_function(node: str) -> bool:
    """Whether it is a FILE:FUNCTION."""
    return bool(_FUNCTION.fullmatch(node))


def refuse_what_cannot_be_checked(scenario: Scenario, nodes: Sequence[str]) -> None:
    """Before the first run: all that would fail each node alike."""
    first, tracked = next(iter(scenario.robots)), [e for e in scenario.expectations if e.track]
    if not scenario.expectations:
        raise InputError(f"{scenario.files[0]}: has no expect, so there is nothing to check")
    if any(item.robot != first for item in tracked):
        raise InputError(f"nodes are checked on the first robot: give track with 'robot: {first}'")
    if tracked and scenario.parameters.map_to_odom == "truth":
        raise InputError("map_to_odom is truth, which tells the nodes the pose that track scores")
    if tracked and any(map(is_function, nodes)):
        raise InputError("track scores a published pose, which a FILE:FUNCTION has not")
    Mission(scenario, read_routes(scenario))
    if not all(map(is_function, nodes)):
        require_ros()
        steps_per_period(scenario.parameters, "control_rate", whole=True)


def file_stem(number: int, node: str, seed: int) -> str:
    """For the replay and the log of the `number`th node. It is safe in any path and address."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", node).strip("_")[-_LONGEST_STEM:]
    return f"{number + 1:03}-{name}-seed{seed}"


def check_all(
    model: Run, nodes: Sequence[str], seeds: Sequence[int], output: Path | None, jobs: int | None
) -> Generator[Result, None, None]:
    """Node by node, each seed's result. Each run is as `model`, in a folder inside its folder."""
    batches = [(number, node, seed) for number, node in enumerate(nodes) for seed in seeds]
    return in_order(functools.partial(_check, model, output), batches, jobs or available_cores())


def _check(model: Run, output: Path | None, number: int, node: str, seed: int) -> Result:
    stem, started = file_stem(number, node, seed), list[Process]()
    with tempfile.TemporaryDirectory(dir=model.folder, ignore_cleanup_errors=True) as folder:
        run = replace(
            model, node=node, scenario=model.scenario.with_seed(seed), folder=Path(folder)
        )
        if output:
            run = replace(run, replay=output / f"{stem}.html")
        if is_function(node):
            result = check_function(run, started)
        else:
            from robo_sim.testing.check.node_run import check_node  # which imports ROS

            result = check_node(run, started)
        if not result.passed:
            with atomic_write(run.folder / "probe") as draft:  # a full disk crashes any node
                draft.write_bytes(bytes(MEGABYTE))
        result.last_lines = "\n".join(process.output() for process in started)
        if output:
            logs = [f"$ {process.title}\n{process.tail(MEGABYTE)}" for process in started]
            with atomic_write(output / f"{stem}.txt") as draft:
                # With the mark by which a browser knows the encoding.
                draft.write_text("\n".join(logs), encoding="utf-8-sig", errors="replace")
    with atomic_write(model.folder / stem) as draft:
        draft.write_bytes(pickle.dumps(result))
    return result


def results_so_far(model: Run, nodes: Sequence[str], seeds: Sequence[int]) -> list[list[Result]]:
    """For each node, each seed's result, in whatever order they finished; or a stand-in."""

    def result(number: int, node: str, seed: int) -> Result:
        if (saved := model.folder / file_stem(number, node, seed)).exists():
            return cast(Result, pickle.loads(saved.read_bytes()))
        return Result(node, seed, "incomplete: the check ended before this run", has_run=False)

    return [[result(number, node, seed) for seed in seeds] for number, node in enumerate(nodes)]
