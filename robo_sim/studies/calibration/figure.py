"""Figures of a replayed log and of a calibration."""

import math
from pathlib import Path

import numpy as np

from robo_sim.studies.calibration.result import Calibration
from robo_sim.studies.log_replay import Replay
from robo_sim.view.figures import style
from robo_sim.view.figures.mission import compare_paths
from robo_sim.view.figures.style import BELIEF, GREY, TRUTH

_MOST_DRAWN = 12  # stretches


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


def plot_calibration(calibration: Calibration, path: Path) -> None:
    """Each stretch before and after, its error at the end, and any scans laid over each other."""
    overlays = calibration.lidar.overlays if calibration.lidar else ()
    rows = 2 if overlays else 1
    figure = style.new_figure(
        13, 5.2 * rows, f"Calibration by {calibration.reference}: {calibration.verdict}"
    )
    by_gyro, grid = calibration.reference == "gyro", figure.add_gridspec(rows, 6)
    drawn = calibration.stretches[:: len(calibration.stretches) // _MOST_DRAWN + 1]
    for column, name in enumerate(("Before", "After")):
        axes = figure.add_subplot(grid[0, 2 * column : 2 * column + 2])
        for index, (rolled, reference, *odometries) in enumerate(drawn):
            paths = [reference, odometries[column]]
            if by_gyro:
                paths = [np.column_stack((rolled, np.degrees(rows[:, 2]))) for rows in paths]
            truth, belief = (None, None) if index else ("reference", "odometry")
            line = "-" if len(reference) > 2 else ""
            style.draw_path(axes, paths[0], TRUTH, truth, markersize=4, linestyle=line)
            style.draw_path(
                axes, paths[1], BELIEF, belief, linewidth=0.8, markersize=3, linestyle=line
            )
        if by_gyro:
            style.label(axes, "way (m)", "heading (°)", f"{name}: stretches from one start")
        else:
            style.plan_view(axes, f"{name}: stretches from one start")
        style.legend_below(axes)
        if overlays:
            axes = figure.add_subplot(grid[1, 3 * column : 3 * column + 3])
            axes.plot(*overlays[column].T, ".", color="black", markersize=1, alpha=0.4)
            style.plan_view(axes, f"{name}: scans, each placed by the odometry")
            low, high = np.percentile(overlays[1], (2, 98), axis=0)
            axes.set_adjustable("box")
            axes.set(xlim=(low[0] - 0.5, high[0] + 0.5), ylim=(low[1] - 0.5, high[1] + 0.5))

    axes = figure.add_subplot(grid[0, 4:])
    errors = np.array([stretch.end_errors() for stretch in drawn])
    before, after = (math.degrees(1.0) if by_gyro else 100.0) * errors.T
    numbers = np.arange(1, len(before) + 1)
    axes.bar(numbers - 0.2, before, 0.4, color=GREY, alpha=0.6, label="before")
    axes.bar(numbers + 0.2, after, 0.4, color=BELIEF, label="after, left out of the fit")
    axes.set_xticks(numbers[:: len(numbers) // 13 + 1])
    style.label(axes, "stretch", f"end error ({'°' if by_gyro else 'cm'})", "End errors")
    style.legend_below(axes)
    style.save(figure, path)
