"""Figures of a sweep: missions side by side, means over seeds, and a grid as a heat map."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.simulation.result import MissionResult, cross_track_errors
from robo_sim.studies.sweep.sweep import Figures, true_score
from robo_sim.view.figures import style
from robo_sim.view.figures.mission import draw_setting
from robo_sim.view.figures.style import ACCENT, BELIEF, TRUTH

Axis = tuple[str, Sequence[str]]  # a parameter's name, and its values as typed
_MAX_LABELLED = 150


def plot_side_by_side(results: Mapping[str, MissionResult], title: str, path: Path) -> None:
    """For each value: the paths, the odometry's distance from the route, the steering error."""
    columns = min(len(results), 4)
    bands = math.ceil(len(results) / columns)
    figure = style.new_figure(max(3.4 * columns, 5.0), 6.6 * bands + 0.5, title)
    grid = figure.add_gridspec(3 * bands, columns, height_ratios=(2.2, 1, 1) * bands)
    everything = np.vstack(
        [poses[:, :2] for r in results.values() for poses in (r.true_path, r.odom_path)]
    )
    shared: dict[int, Any] = {}
    for index, (name, result) in enumerate(results.items()):
        band, column = divmod(index, columns)
        plan = figure.add_subplot(grid[3 * band, column])
        draw_setting(plan, result.recording)
        style.draw_path(plan, result.true_path, TRUTH, "truth", linewidth=1, alpha=0.6)
        style.draw_path(plan, result.odom_path, BELIEF, "odometry")
        plan.update_datalim([everything.min(axis=0), everything.max(axis=0)])
        style.set_top_view(plan, name)
        is_straight = np.ptp(everything[:, 1]) < 0.1 * np.ptp(everything[:, 0])
        if is_straight and not result.recording.scenario.files:
            plan.set_aspect("auto")  # or a straight route would be one flat line
        if index == 0:
            plan.legend(fontsize="x-small", loc="best")

        for row, errors, meaning in (
            (1, 100 * cross_track_errors(result.recording.first).round(9), "cross-track (cm)"),
            (2, np.degrees(result.columns()["heading_error_rad"]), "steering error (°)"),
        ):
            axes = figure.add_subplot(grid[3 * band + row, column], sharey=shared.get(row))
            shared.setdefault(row, axes)
            axes.plot(
                *style.decimate(np.column_stack((result.time, errors))).T, color=ACCENT, linewidth=1
            )
            style.label(axes, "time (s)" if row == 2 else "", meaning)
    style.save(figure, path)


def plot_means(
    results: Sequence[Figures], name: str, values: Sequence[str], title: str, path: Path
) -> None:
    """The mean of each figure over the seeds, with one deviation either way."""
    figure, places = style.new_figure(12, 4.2, title), np.arange(len(values))
    for number, (key, meaning, factor, colour) in enumerate(
        (
            ("true_miss_max", "true miss (cm)", 100.0, TRUTH),
            ("cross_track_max", "cross-track by odometry (cm)", 100.0, BELIEF),
            ("duration", "time (s)", 1.0, ACCENT),
        ),
        1,
    ):
        axes = figure.add_subplot(1, 3, number)
        means, spreads = (
            factor * np.array([(item[key], item["std"][key] or 0.0) for item in results]).T
        )
        axes.errorbar(places, means, spreads, color=colour, marker="o", capsize=4)
        _ticks(axes.xaxis, values)
        axes.set_ylim(0, 1.08 * float(np.max(means + spreads)) or 1.0)
        style.label(axes, style.escape_text(name), meaning)
    style.save(figure, path)


def plot_grid(
    results: Sequence[Figures],
    ranks: Sequence[int] | None,
    rows: Axis,
    columns: Axis,
    title: str,
    path: Path,
) -> None:
    """The true score and the time of each combination. Those of rank 1 are framed, if not all."""
    figure, shape = style.new_figure(11.5, 5, title), (len(rows[1]), len(columns[1]))
    best = np.flatnonzero(np.equal(ranks, 1)) if ranks and max(ranks) > 1 else ()
    failed = np.reshape([bool(item["failed"]) for item in results], shape)
    for number, (meaning, values) in enumerate(
        (
            (
                "true miss or cross-track, the larger (cm)",
                [100 * true_score(item) for item in results],
            ),
            ("time (s)", [item["duration"] for item in results]),
        ),
        1,
    ):
        axes, grid = figure.add_subplot(1, 2, number), np.reshape(values, shape)
        image = axes.imshow(
            np.where(failed, np.nan, grid), cmap="YlOrBr", origin="lower", aspect="auto"
        )
        if not failed.all():
            figure.colorbar(image, ax=axes, label=meaning)
        for row, column in np.ndindex(shape) if grid.size <= _MAX_LABELLED else ():
            text = "failed" if failed[row, column] else f"{grid[row, column]:.1f}"
            dark = (
                not failed[row, column] and float(np.asarray(image.norm(grid[row, column]))) > 0.65
            )
            axes.text(
                column, row, text, ha="center", va="center", color="white" if dark else "black"
            )
        for row, column in (divmod(index, shape[1]) for index in best):
            x, y = np.array([(-1, 1, 1, -1), (-1, -1, 1, 1)]) * 0.48 + [[column], [row]]
            axes.fill(x, y, fill=False, color=BELIEF, linewidth=2.5, visible=not failed.all())
        _ticks(axes.xaxis, columns[1])
        _ticks(axes.yaxis, rows[1])
        axes.set(xlabel=style.escape_text(columns[0]), ylabel=style.escape_text(rows[0]))
    style.save(figure, path)


def _ticks(axis: Any, values: Sequence[str]) -> None:
    every = len(values) // 12 + 1
    axis.set_ticks(
        range(0, len(values), every), [style.escape_text(text) for text in values[::every]]
    )
