"""Reports a twin as JSON, as text, and as a figure of its proof."""

import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.studies.twin.motors import SEGMENT
from robo_sim.studies.twin.proof import MotionErrors, Proof
from robo_sim.studies.twin.sources import format_value
from robo_sim.studies.twin.twin import Twin
from robo_sim.view.terminal import WIDTH, print_table

_MAX_LIST_WIDTH = 24  # characters in the table; the file has a footprint in full
_DEGREES = math.degrees(1.0)


def twin_to_json(twin: Twin, warnings: list[str]) -> dict[str, Any]:
    """Return the object that --json prints."""

    def rms(errors: MotionErrors) -> dict[str, float]:
        return {"speed_rms": errors.speed_rms, "turn_rate_rms": errors.turn_rate_rms}

    proof = twin.proof
    return {
        "verdict": "unreliable" if twin.failure else "use",
        "reason": twin.failure or None,
        "parameters": twin.values,
        "sources": twin.sources,
        "match": {"before": rms(proof.before), "after": rms(proof.after)} if proof else None,
        "warnings": warnings,
    }


def print_twin(twin: Twin, defaults: str) -> None:
    """Print the verdict, the values with their sources, the line on defaults, and the proof."""
    proof = twin.proof
    basis = "the proof is below" if proof else "no drive under commands has checked these values"
    print(f"unreliable: {twin.failure}. No file is written." if twin.failure else f"use: {basis}.")
    rows = [["", "value", "source"]]
    for name, value in twin.values.items():
        text = format_value(value)
        if isinstance(value, tuple):
            text = textwrap.shorten(text, _MAX_LIST_WIDTH, placeholder=" ...")
        rows.append([name, text, twin.sources[name]])
    print_table(rows)
    if defaults:
        print(f"\n{textwrap.fill(defaults.capitalize(), WIDTH)}.")
    if proof:
        print("\nThe simulator against the real robot, on commands that were left out of the fit:")
        rows = [["", "speed (mm/s rms)", "turn rate (deg/s rms)", "worst heading (deg)"]]
        rows += [
            ["before", *_format_errors(proof.before)],
            ["the twin", *_format_errors(proof.after)],
        ]
        print_table(rows, numbers_right=True)


def _format_errors(errors: MotionErrors) -> list[str]:
    """Format the errors in mm/s, deg/s and degrees."""
    return [f"{value:.1f}" for value in np.multiply(errors, (1e3, _DEGREES, _DEGREES))]


def plot_proof(proof: Proof, path: Path) -> None:
    """Plot speed, turn rate and heading error over time, with several bags one after another."""
    from robo_sim.view.figures import style  # Matplotlib is slow to load

    lines = {
        "real": {"color": style.TRUTH, "linewidth": 2.2, "alpha": 0.7},
        "before": {"color": style.GRAY, "linewidth": 1.0, "linestyle": "--"},
        "the twin": {"color": style.BELIEF, "linewidth": 1.2},
    }
    shade = {"color": style.GRAY, "alpha": 0.12, "linewidth": 0, "label": "held out of the fit"}
    names = ", then ".join(item.drive.name for item in proof.comparisons)
    figure = style.new_figure(12, 8.5, f"The commands of {names}, replayed")
    rows, offset = figure.subplots(3, sharex=True), 0.0
    for item in proof.comparisons:
        time, windows = item.drive.time, item.drive.windows()
        centers = offset + 0.5 * (windows.starts + windows.ends)
        for name, motion in zip(lines, (item.real, item.before, item.after), strict=True):
            speed, turn_rate = windows.rates(time, motion)
            rows[0].plot(centers, speed, label=name, **lines[name])
            rows[1].plot(centers, _DEGREES * turn_rate, **lines[name])
            rows[2].plot(offset + time, _DEGREES * item.heading_errors(motion), **lines[name])
        spans = [
            (offset + SEGMENT * n, SEGMENT) for n in np.unique(item.held_out.starts // SEGMENT)
        ]
        for axes in rows:
            axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), **shade)
        offset += time[-1]

    before, after = _format_errors(proof.before), _format_errors(proof.after)

    def title(row: int, what: str, unit: str) -> str:
        return f"{what}, where held out: {before[row]} {unit} before, {after[row]} with the twin"

    style.label(rows[0], "", "speed (m/s)", title(0, "Rms error", "mm/s"))
    style.label(rows[1], "", "turn rate (°/s)", title(1, "Rms error", "°/s"))
    style.label(rows[2], "time (s)", "heading error (°)", title(2, "Worst sum", "°"))
    handles, labels = rows[0].get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.22)}
    rows[2].legend(unique.values(), unique, ncol=4, frameon=False, **below)
    style.save(figure, path)
