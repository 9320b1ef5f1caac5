"""Figures of a replayed log and of a calibration."""

from pathlib import Path

import numpy as np

from robo_sim.plots import style
from robo_sim.plots.mission import compare_paths
from robo_sim.plots.style import BELIEF, GREY, TRUTH
from robo_sim.studies.calibration.calibration import Calibration
from robo_sim.studies.calibration.replay import Replay
from robo_sim.studies.calibration.stretches import LONGEST_RUN, Factors, Stretch

_MAX_DRAWN = 24


def plot_replay(replay: Replay, title: str, path: Path) -> None:
    """The odometry's path; with truth, also that and the errors."""
    if np.isfinite(replay.log.truth).any():
        figure = compare_paths(replay.log.time, replay.log.truth, replay.path, title)
    else:
        figure = style.new_figure(6, 6, title)
        axes = figure.add_subplot()
        style.draw_path(axes, replay.path, BELIEF, "odometry")
        style.plan_view(axes)
        style.legend_below(axes)
    style.save(figure, path)


def plot_calibration(calibration: Calibration, runs: list[Stretch], path: Path) -> None:
    """The paths before and after, and each run's end error."""
    figure = style.new_figure(13, 5.2, f"Calibration from {len(runs)} run(s)")
    stretches = calibration.stretches
    # Whole runs show the drift best, unless they are so long that slip drowns the geometry.
    drawn = runs if max(run.rolled()[-1] for run in runs) <= LONGEST_RUN else stretches
    for column, (name, factors) in enumerate(
        (("Before", Factors()), ("After", calibration.factors)), 1
    ):
        axes = figure.add_subplot(1, 3, column)
        for index, stretch in enumerate(drawn[:_MAX_DRAWN]):
            truth, belief = (None, None) if index else ("truth", "odometry")
            line = "-" if len(stretch.truth) > 2 else ""
            style.draw_path(axes, stretch.truth, TRUTH, truth, markersize=4, linestyle=line)
            style.draw_path(
                axes, stretch.path(factors), BELIEF, belief, linewidth=0.8, markersize=3
            )
        style.plan_view(axes, name)
        style.legend_below(axes)

    axes = figure.add_subplot(1, 3, 3)
    numbers = np.arange(1, len(stretches) + 1)
    before = [stretch.end_error(Factors()) for stretch in stretches]
    after = [
        calibration.held_out.get(index, stretch.end_error(calibration.factors))
        for index, stretch in enumerate(stretches)
    ]
    unseen = len(calibration.held_out) == len(stretches)
    axes.bar(numbers - 0.2, 1e3 * np.array(before), 0.4, color=GREY, alpha=0.6, label="before")
    name = "after, left out of the fit" if unseen else "after"
    axes.bar(numbers + 0.2, 1e3 * np.array(after), 0.4, color=BELIEF, label=name)
    axes.set_xticks(numbers[:: len(numbers) // 13 + 1])
    style.label(axes, "segment" if calibration.segmented else "run", "end error (mm)", "End errors")
    style.legend_below(axes)
    style.save(figure, path)
