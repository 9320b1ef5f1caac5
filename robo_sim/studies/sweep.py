"""Parameter sweeps: runs a mission for each setting and seed, ranks them, prints and plots."""

import functools
import math
import statistics
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.simulation.controller_file import load_controller
from robo_sim.simulation.mission import Mission
from robo_sim.simulation.recording import Record
from robo_sim.simulation.result import MissionResult, cross_track_errors, summarize
from robo_sim.studies.workers import available_cores, parallel_map
from robo_sim.view.terminal import WIDTH, print_table

Metrics = dict[str, Any]  # the summary of one mission, or the average of several
Outcome = tuple[Metrics, MissionResult | None]
Grid = Mapping[str, Sequence[str]]  # one or two parameters' values, as typed

MIN_RANKED_SEEDS = 5  # fewer can all fall one way by chance
_SIGNIFICANCE = 0.05  # the chance that any two equal settings of a sweep get different ranks
_AVERAGED = """reached duration end_error cross_track_max true_miss_max true_cross_track_max
    collisions overshoot weaving""".split()
_COLUMNS = (  # key, heading, factor to the shown unit, decimals
    ("duration", "time (s)", 1.0, 1),
    ("cross_track_max", "cross- track (cm)", 100.0, 2),
    ("overshoot", "over- shoot (deg)", math.degrees(1.0), 1),
    ("weaving", "weaving", 1.0, 0),
    ("end_error", "end error (cm)", 100.0, 1),
    ("true_miss_max", "true miss (cm)", 100.0, 1),
    ("true_cross_track_max", "true cross-track (cm)", 100.0, 1),
)


def run_sweep(
    missions: Sequence[Mission], seeds: int, controller: str | None, jobs: int | None, *, keep: bool
) -> Generator[Outcome, None, None]:
    """Yield the metrics of each mission with each seed; with `keep`, its whole result too."""
    batches = [(index, seed) for index in range(len(missions)) for seed in range(seeds)]
    job = functools.partial(_run_one, missions, controller, keep)
    return parallel_map(job, batches, jobs or available_cores())


def _run_one(
    missions: Sequence[Mission], controller: str | None, keep: bool, index: int, seed_offset: int
) -> Outcome:
    """Run one mission with one seed. Return its metrics, and with `keep` its result."""
    scenario = missions[index].scenario
    scenario = scenario.with_seed(scenario.parameters.seed + seed_offset)
    mission = replace(missions[index], scenario=scenario)
    record = Record.MISSION if keep else Record.NUMBERS
    result = mission.run(lambda: load_controller(controller), record)
    return summarize(result), result if keep else None


def average(runs: Sequence[Metrics]) -> Metrics:
    """Return the means under the usual keys, their deviations under `std`, and the failures."""
    columns = {key: [run[key] for run in runs] for key in _AVERAGED}
    # A run that reached no waypoint has no true miss.
    columns["true_miss_max"] = [run["true_miss_max"] for run in runs if run["reached"]] or [0.0]
    clearances = [run["clearance"] for run in runs if run["clearance"] is not None]
    return {
        "seeds": len(runs),
        "total": runs[0]["total"],
        **{key: statistics.fmean(values) for key, values in columns.items()},
        "failed": sum(run["failed"] for run in runs),
        "clearance": min(clearances, default=None),
        "unmet": list(dict.fromkeys(key for run in runs for key in run["unmet"])),
        "expectations": max(runs, key=lambda run: run["failed"])["expectations"],
        "warnings": list(dict.fromkeys(text for run in runs for text in run["warnings"])),
        "std": {k: statistics.stdev(v) if len(v) > 1 else None for k, v in columns.items()},
    }


def costs(metrics: Metrics) -> tuple[float, float, float]:
    """Return what settings are sorted by: failures, then collisions, then the worst true error."""
    error = max(metrics["true_miss_max"], metrics["true_cross_track_max"])
    return metrics["failed"], metrics["collisions"], error


def significant_ranks(all_costs: Floats, order: Sequence[int]) -> list[int] | None:
    """Return for each setting 1 plus how many are significantly better; None with too few seeds.

    `all_costs` is indexed by setting, seed and kind of cost, and `order` sorts the settings by
    their means. The test is a paired t-test, with a Bonferroni correction for all pairs.
    """
    settings, seeds, _ = all_costs.shape
    if seeds < MIN_RANKED_SEEDS:
        return None
    from scipy.special import stdtrit  # slow to load

    pairs = max(math.comb(settings, 2), 1)
    threshold = stdtrit(seeds - 1, 1.0 - 0.5 * _SIGNIFICANCE / pairs) / math.sqrt(seeds)
    ranks = [1] * settings
    for place, index in enumerate(order):
        excess = all_costs[index] - all_costs[list(order[:place])]
        means = excess.mean(axis=1)
        signs = np.sign(means) * (np.abs(means) > threshold * excess.std(axis=1, ddof=1) + 1e-9)
        first_significant = signs[np.arange(place), np.abs(signs).argmax(axis=1)]
        ranks[index] += int((first_significant > 0).sum())
    return ranks


def print_sweep(
    settings: Sequence[Mapping[str, str]],
    results: Sequence[Metrics],
    ranks: Sequence[int] | None,
    *,
    is_judged: bool,
) -> None:
    """Print a row for each setting, best first. Columns that don't fit go in a further table."""
    order = sorted(range(len(settings)), key=lambda index: ranks[index] if ranks else 0)
    labels = [["", "", name, *(_shorten(settings[i][name]) for i in order)] for name in settings[0]]
    columns = [("rank", [str(ranks[index]) for index in order])] if ranks else []
    columns += _format_columns([results[index] for index in order], is_judged)

    tables = [list(labels)]
    for heading, cells in columns:
        column = ["", "", *heading.split()][-3:] + cells  # a heading has three lines
        if sum(max(map(len, item)) + 2 for item in (*tables[-1], column)) > WIDTH + 2:
            tables.append(list(labels))
        tables[-1].append(column)
    for number, table in enumerate(tables):
        if number:
            print()
        print_table([row for row in zip(*table, strict=True) if any(row)], numbers_right=True)

    if len(settings) > 1 and not ranks:
        print(f"Luck may decide small differences; --seeds {MIN_RANKED_SEEDS} or more ranks them.")
    elif ranks and len(set(ranks)) < len(ranks):
        print("Settings share a rank where these seeds can't tell them apart.")


def _format_columns(rows: Sequence[Metrics], is_judged: bool) -> Iterator[tuple[str, list[str]]]:
    """Yield the heading and the cells of each metric's column in the sweep's table."""
    if is_judged:  # a scenario may end, and pass, before the route does
        yield "verdict", list(map(_format_verdict, rows))
    else:
        yield "reached", list(map(_format_reached, rows))
    columns = list(_COLUMNS)
    if any(row["collisions"] for row in rows):
        columns.append(("collisions", "collisions", 1.0, 1 if "std" in rows[0] else 0))
    for key, heading, factor, decimals in columns:
        cells = []
        for row in rows:
            std = row.get("std", {}).get(key) if key.startswith("true") else None
            cells.append(f"{row[key] * factor:.{decimals}f}")
            cells[-1] += "" if std is None else f" +/- {std * factor:.{decimals}f}"
            cells[-1] = "-" if key == "true_miss_max" and not row["reached"] else cells[-1]
        yield heading, cells


def _format_reached(row: Metrics) -> str:
    return f"{round(row['reached'], 2):.10g} of {row['total']}{', failed' if row['failed'] else ''}"


def _format_verdict(row: Metrics) -> str:
    if not row["failed"]:
        return "passed"
    count = f"{row['failed']} of {row['seeds']} " if "seeds" in row else ""
    return f"{count}failed" + (f": {', '.join(row['unmet'])}" if row["unmet"] else "")


def _shorten(value: str) -> str:
    """Cut out the middle of a long value, since file names and lists differ at either end."""
    return value if len(value) <= 30 else f"{value[:13]}...{value[-13:]}"


def plot_side_by_side(results: Mapping[str, MissionResult], title: str, path: Path) -> None:
    """Plot each value's paths, cross-track error and steering error."""
    from robo_sim.view.figures import mission, style  # Matplotlib is slow to load

    columns = min(len(results), 4)
    bands = math.ceil(len(results) / columns)
    figure = style.new_figure(max(3.4 * columns, 5.0), 6.6 * bands + 0.5, title)
    grid = figure.add_gridspec(3 * bands, columns, height_ratios=(2.2, 1, 1) * bands)
    points = np.vstack([p[:, :2] for r in results.values() for p in (r.true_path, r.odom_path)])
    is_straight = np.ptp(points[:, 1]) < 0.1 * np.ptp(points[:, 0])
    first_axes: dict[int, Any] = {}
    for index, (name, result) in enumerate(results.items()):
        band, column = divmod(index, columns)
        top_view = figure.add_subplot(grid[3 * band, column])
        mission.draw_mission_context(top_view, result.recording)
        style.draw_path(top_view, result.true_path, style.TRUTH, "truth", linewidth=1, alpha=0.6)
        style.draw_path(top_view, result.odom_path, style.BELIEF, "odometry")
        top_view.update_datalim([points.min(axis=0), points.max(axis=0)])
        style.set_top_view(top_view, name)
        if is_straight and not result.recording.scenario.files:
            top_view.set_aspect("auto")  # or a straight route would be one flat line
        if index == 0:
            top_view.legend(fontsize="x-small", loc="best")

        for row, errors, label in (
            (1, 100 * cross_track_errors(result.recording.first).round(9), "cross-track (cm)"),
            (2, np.degrees(result.columns()["heading_error_rad"]), "steering error (°)"),
        ):
            axes = figure.add_subplot(grid[3 * band + row, column], sharey=first_axes.get(row))
            first_axes.setdefault(row, axes)
            series = style.decimate(np.column_stack((result.time, errors)))
            axes.plot(*series.T, color=style.ACCENT, linewidth=1)
            style.label(axes, "time (s)" if row == 2 else "", label)
    style.save(figure, path)


def plot_means(results: Sequence[Metrics], grid: Grid, title: str, path: Path) -> None:
    """Plot three metrics' means over the seeds, with error bars of one standard deviation."""
    from robo_sim.view.figures import style

    figure, ((name, values),) = style.new_figure(12, 4.2, title), grid.items()
    panels = (
        ("true_miss_max", "true miss (cm)", 100.0, style.TRUTH),
        ("cross_track_max", "cross-track by odometry (cm)", 100.0, style.BELIEF),
        ("duration", "time (s)", 1.0, style.ACCENT),
    )
    for number, (key, label, factor, color) in enumerate(panels, 1):
        axes = figure.add_subplot(1, 3, number)
        means, stds = (
            factor * np.array([(item[key], item["std"][key] or 0.0) for item in results]).T
        )
        shown = np.where([key != "true_miss_max" or r["reached"] for r in results], means, np.nan)
        axes.errorbar(np.arange(len(values)), shown, stds, color=color, marker="o", capsize=4)
        style.set_text_ticks(axes.xaxis, values)
        axes.set_ylim(0, 1.08 * float(np.max(means + stds)) or 1.0)
        style.label(axes, style.escape_text(name), label)
    style.save(figure, path)


def plot_heat_maps(
    results: Sequence[Metrics], ranks: Sequence[int] | None, grid: Grid, title: str, path: Path
) -> None:
    """Plot each combination's true error and time. Those of rank 1 are framed, unless all are."""
    from robo_sim.view.figures import style

    (y_name, y_values), (x_name, x_values) = grid.items()
    figure, shape = style.new_figure(11.5, 5, title), (len(y_values), len(x_values))
    best = np.flatnonzero(np.equal(ranks, 1)) if ranks and max(ranks) > 1 else ()
    failed = np.reshape([bool(item["failed"]) for item in results], shape)
    panels = {
        "true miss or cross-track, the larger (cm)": [100 * costs(item)[2] for item in results],
        "time (s)": [item["duration"] for item in results],
    }
    for number, (label, values) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, 2, number)
        cells = np.where(failed, np.nan, np.reshape(values, shape))
        image = axes.imshow(cells, cmap="YlOrBr", origin="lower", aspect="auto")
        if not failed.all():
            figure.colorbar(image, ax=axes, label=label)
        for (row, column), value in np.ndenumerate(cells) if cells.size <= 150 else ():
            text = "failed" if failed[row, column] else f"{value:.1f}"
            is_dark = not failed[row, column] and float(np.asarray(image.norm(value))) > 0.65
            color = "white" if is_dark else "black"
            axes.text(column, row, text, ha="center", va="center", color=color)
        for row, column in (divmod(index, shape[1]) for index in best):
            x, y = np.array([(-1, 1, 1, -1), (-1, -1, 1, 1)]) * 0.48 + [[column], [row]]
            axes.fill(x, y, fill=False, color=style.BELIEF, linewidth=2.5, visible=not failed.all())
        style.set_text_ticks(axes.xaxis, x_values)
        style.set_text_ticks(axes.yaxis, y_values)
        axes.set(xlabel=style.escape_text(x_name), ylabel=style.escape_text(y_name))
    style.save(figure, path)
