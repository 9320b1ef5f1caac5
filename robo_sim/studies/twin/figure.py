"""The figure of a twin's proof: the real motion beside the twin's and the starting values'."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.studies.twin.parts import PART
from robo_sim.studies.twin.proof import Comparison, Proof
from robo_sim.view.figures import style
from robo_sim.view.figures.style import BELIEF, GREY, TRUTH

_LINES = {
    "real": {"color": TRUTH, "linewidth": 2.2, "alpha": 0.7},
    "before": {"color": GREY, "linewidth": 1.0, "linestyle": "--"},
    "the twin": {"color": BELIEF, "linewidth": 1.2},
}
_DEGREES = math.degrees(1.0)


def plot_twin(proof: Proof, path: Path) -> None:
    """Speed, turn rate and heading error in time. Several bags follow one another."""
    names = ", then ".join(item.drive.name for item in proof.comparisons)
    figure = style.new_figure(12, 8.5, f"The commands of {names}, replayed")
    rows = figure.subplots(3, sharex=True)
    offset = 0.0
    for comparison in proof.comparisons:
        _draw(rows, comparison, offset)
        offset += comparison.drive.time[-1]

    def title(what: str, index: int, factor: float, unit: str) -> str:
        before, after = (factor * match[index] for match in (proof.before, proof.after))
        return f"{what}, where held out: {before:.1f} {unit} before, {after:.1f} with the twin"

    style.label(rows[0], "", "speed (m/s)", title("Rms error", 0, 1e3, "mm/s"))
    style.label(rows[1], "", "turn rate (°/s)", title("Rms error", 1, _DEGREES, "°/s"))
    style.label(rows[2], "time (s)", "heading error (°)", title("Worst sum", 2, _DEGREES, "°"))
    handles, labels = rows[0].get_legend_handles_labels()
    named = dict(zip(labels, handles, strict=True))
    rows[2].legend(
        named.values(),
        named,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.22),
        ncol=4,
        frameon=False,
    )
    style.save(figure, path)


def _draw(rows: Any, comparison: Comparison, offset: float) -> None:
    time, windows = comparison.drive.time, comparison.drive.windows()
    motions = (comparison.real, comparison.before, comparison.after)
    for (name, line), motion in zip(_LINES.items(), motions, strict=True):
        speed, turn_rate = windows.rates(time, motion)
        rows[0].plot(offset + windows.middles, speed, label=name, **line)
        rows[1].plot(offset + windows.middles, _DEGREES * turn_rate, **line)
        rows[2].plot(offset + time, _DEGREES * comparison.heading_errors(motion), **line)
    parts = [(offset + PART * n, PART) for n in np.unique(comparison.held_out.starts // PART)]
    for axes in rows:
        shade = {"color": GREY, "alpha": 0.12, "linewidth": 0, "label": "held out of the fit"}
        axes.broken_barh(parts, (0, 1), transform=axes.get_xaxis_transform(), **shade)
