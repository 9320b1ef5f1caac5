"""Many missions side by side: each setting with each seed, averaged and ranked by the truth."""

import functools
import math
import statistics
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.simulation.controller_file import load_controller
from robo_sim.simulation.mission import Mission
from robo_sim.simulation.result import MissionResult, summarize
from robo_sim.studies.workers import available_cores, in_order

Figures = dict[str, Any]

FEWEST_RANKED_SEEDS = 5  # fewer can all fall one way by chance
_CHANCE_OF_LUCK = 0.05  # that any two equal settings of a sweep get different ranks

AVERAGED = (
    "reached", "duration", "end_error", "cross_track_max", "true_miss_max", "true_cross_track_max",
    "collisions", "overshoot", "weaving",
)  # fmt: skip


def drive_all(
    settings: Sequence[Mission],
    seeds: int,
    controller: str | None,
    workers: int | None,
    *,
    keep_results: bool,
) -> Generator[tuple[Figures, MissionResult | None], None, None]:
    """Setting by setting, each mission's figures; if asked for, the first seed's result too."""

    missions = [(index, seed) for index in range(len(settings)) for seed in range(seeds)]
    job = functools.partial(_drive, settings, controller, keep_results)
    return in_order(job, missions, workers or available_cores())


def _drive(
    settings: Sequence[Mission],
    controller: str | None,
    keep_results: bool,
    index: int,
    seed: int,
) -> tuple[Figures, MissionResult | None]:
    scenario = settings[index].scenario
    mission = replace(settings[index], scenario=scenario.with_seed(scenario.parameters.seed + seed))
    result = mission.run(lambda: load_controller(controller))
    return summarize(result), result if keep_results and not seed else None


def averaged(runs: Sequence[Figures]) -> Figures:
    """The means under the usual keys, their deviations under `std`, and how many runs failed."""
    columns = {key: [run[key] for run in runs] for key in AVERAGED}
    deviations = {
        key: statistics.stdev(values) if len(runs) > 1 else None for key, values in columns.items()
    }
    means = {key: statistics.fmean(values) for key, values in columns.items()}
    failed = sum(run["failed"] for run in runs)
    return {
        "seeds": len(runs),
        "total": runs[0]["total"],
        **means,
        "failed": failed,
        "clearance": min(
            (r["clearance"] for r in runs if r["clearance"] is not None), default=None
        ),
        "unmet": list(dict.fromkeys(key for run in runs for key in run["unmet"])),
        "std": deviations,
    }


def true_score(figures: Figures) -> float:
    """How far the robot really strayed, from a waypoint or from the route. Lower is better."""
    return float(max(figures["true_miss_max"], figures["true_cross_track_max"]))


def faults_of(figures: Figures) -> tuple[float, float, float]:
    """What a setting is judged by, the gravest first: failures, collisions, the true score."""
    return figures["failed"], figures["collisions"], true_score(figures)


def ranking(results: Sequence[Figures]) -> list[int]:
    """Their indices, in the order of their faults. Luck may decide it; see `ranks`."""
    return sorted(range(len(results)), key=lambda index: faults_of(results[index]))


def ranks(faults: Floats, order: Sequence[int]) -> list[int] | None:
    """For each setting, 1 plus how many others are clearly better; None with too few seeds.

    `faults` is by setting, seed and kind of fault, and `order` is the `ranking`. Two settings
    differ clearly if a paired t-test says so, with the chance of luck shared among all pairs.
    """
    settings, seeds, _ = faults.shape
    if seeds < FEWEST_RANKED_SEEDS:
        return None
    from scipy.special import stdtrit  # slow to load

    pairs = max(math.comb(settings, 2), 1)
    bar = stdtrit(seeds - 1, 1.0 - 0.5 * _CHANCE_OF_LUCK / pairs) / math.sqrt(seeds)
    found = [1] * settings
    for place, index in enumerate(order):
        excess = faults[index] - faults[list(order[:place])]
        means = excess.mean(axis=1)
        clear = np.sign(means) * (np.abs(means) > bar * excess.std(axis=1, ddof=1) + 1e-9)
        gravest = clear[np.arange(place), np.abs(clear).argmax(axis=1)]
        found[index] += int((gravest > 0).sum())
    return found
