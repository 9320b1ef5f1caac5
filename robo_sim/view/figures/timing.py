"""Figures of a loop's timing and of its budget."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.timing import MISSED_FACTOR
from robo_sim.view.figures import style
from robo_sim.view.figures.style import ACCENT, AMBER, BELIEF, GRAY, TRUTH

_MAX_BLOCKS = 4000


def plot_timing(periods: Floats, rate: float, title: str, path: Path) -> None:
    """Plot a loop's periods over time, and their histogram."""
    figure = style.new_figure(10, 4.4, title)
    series, histogram = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    periods_ms, time, nominal = 1e3 * periods, np.cumsum(periods), 1e3 / rate

    line_style: dict[str, Any] = {"color": BELIEF, "linewidth": 0.6, "label": "period"}
    if len(periods) <= _MAX_BLOCKS:
        series.plot(time, periods_ms, ".-", markersize=3, **line_style)
    else:  # draw each block's extremes, so that the worst cycle isn't lost to decimation
        starts = np.arange(0, len(periods), len(periods) // _MAX_BLOCKS + 1)
        low = np.minimum.reduceat(periods_ms, starts)
        high = np.maximum.reduceat(periods_ms, starts)
        series.fill_between(time[starts], low, high, **line_style)
    histogram.hist(periods_ms, bins=50, color=BELIEF, log=len(periods) > 100, label="periods")

    for axes, line in ((series, series.axhline), (histogram, histogram.axvline)):
        line(nominal, color="black", linewidth=1, label="nominal")
        if periods_ms.max() > 1.25 * nominal:
            line(MISSED_FACTOR * nominal, color=TRUTH, linestyle="--", label="deadline missed")
        style.legend_below(axes)
    style.label(series, "time (s)", "period (ms)")
    style.label(histogram, "period (ms)", "passes")
    style.save(figure, path)


def plot_budget(
    rate: float, work: Sequence[float], sensor: float, actuator: float, title: str, path: Path
) -> None:
    """Plot how one period is spent and what makes up the worst latency, as stacked bars."""
    figure = style.new_figure(9, 4.6, title)
    period, total = 1.0 / rate, sum(work)
    bars: dict[str, list[tuple[str | None, float, str]]] = {
        "One period": [
            *(("work" if i == 0 else None, part, BELIEF) for i, part in enumerate(work)),
            ("headroom", max(period - total, 0.0), "#CCCCCC"),
        ],
        "From an event to the reaction, at worst": [
            ("sensor", sensor, AMBER),
            ("wait for the next pass", period, GRAY),
            ("work", total, BELIEF),
            ("actuator", actuator, ACCENT),
        ],
    }
    for row, (name, parts) in enumerate(bars.items(), 1):
        axes, start = figure.add_subplot(2, 1, row), 0.0
        for part, seconds, color in parts:
            axes.barh(
                0, 1e3 * seconds, left=1e3 * start, color=color, edgecolor="white", label=part
            )
            start += seconds
        if row == 1:
            axes.axvline(1e3 * period, color=TRUTH, linestyle="--", label="deadline")
        style.label(axes, "time (ms)", "", name)
        axes.set(yticks=[], xlim=(0, 1.02e3 * start))
        axes.legend(loc="center left", bbox_to_anchor=(1.0, 0.5), frameon=False)
    style.save(figure, path)
