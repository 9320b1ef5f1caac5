"""Figures of a replayed log and of a calibration."""

import math
from pathlib import Path

import numpy as np

from robo_sim.plots import style
from robo_sim.plots.mission import compare_paths
from robo_sim.plots.style import BELIEF, GREY, TRUTH
from robo_sim.studies.calibration.outcome import Calibration
from robo_sim.studies.replay import Replay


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
    """The paths before and after, each part's error, and any scans laid over each other."""
    rows = 2 if calibration.overlays else 1
    figure = style.new_figure(
        13, 5.2 * rows, f"Calibration by {calibration.reference}: {calibration.verdict}"
    )
    by_gyro, grid = calibration.reference == "gyro", figure.add_gridspec(rows, 6)
    for column, name in enumerate(("Before", "After")):
        axes = figure.add_subplot(grid[0, 2 * column : 2 * column + 2])
        for index, tracks in enumerate(calibration.tracks):
            truth, belief = (None, None) if index else ("reference", "odometry")
            line = "-" if len(tracks.reference) > 2 else ""
            style.draw_path(axes, tracks.reference, TRUTH, truth, markersize=4, linestyle=line)
            style.draw_path(axes, tracks[1 + column], BELIEF, belief, linewidth=0.8, markersize=3)
        if by_gyro:
            style.label(axes, "time (s)", "heading (°)", name)
        else:
            style.plan_view(axes, name)
        if calibration.tracks:
            style.legend_below(axes)
        if calibration.overlays:
            axes = figure.add_subplot(grid[1, 3 * column : 3 * column + 3])
            axes.plot(*calibration.overlays[column].T, ".", color="black", markersize=1, alpha=0.4)
            style.plan_view(axes, f"{name}: scans, each placed by the odometry")
            low, high = np.percentile(calibration.overlays[1], (2, 98), axis=0)
            axes.set_adjustable("box")
            axes.set(xlim=(low[0] - 0.5, high[0] + 0.5), ylim=(low[1] - 0.5, high[1] + 0.5))

    axes = figure.add_subplot(grid[0, 4:])
    before, after = (math.degrees(1.0) if by_gyro else 1e3) * np.reshape(
        calibration.held_out, (-1, 2)
    ).T
    numbers = np.arange(1, len(before) + 1)
    axes.bar(numbers - 0.2, before, 0.4, color=GREY, alpha=0.6, label="before")
    axes.bar(numbers + 0.2, after, 0.4, color=BELIEF, label="after, left out of the fit")
    axes.set_xticks(numbers[:: len(numbers) // 13 + 1])
    style.label(
        axes, calibration.pieces[:-1], f"end error ({'°' if by_gyro else 'mm'})", "End errors"
    )
    if len(numbers):
        style.legend_below(axes)
    style.save(figure, path)
