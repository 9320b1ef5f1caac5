"""What all figures share: a colorblind-safe palette, axes, paths, labels and saving."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from robo_sim.core.geometry import Floats, Waypoint, confidence_ellipse
from robo_sim.files.access import atomic_write

# From Okabe and Ito's palette. Odometry and ground truth have the same colors in RViz.
BELIEF, TRUTH, ACCENT, AMBER, GRAY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#666666"
ALARM, OBSTACLE, FAILURE = "#CC79A7", "#999999", "#B3261E"
MAX_POINTS = 20_000
MAX_LABELS = 30  # more labels would hide what they name


class _NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def new_figure(width: float, height: float, title: str) -> Figure:
    """Create an empty figure, sized in inches."""
    figure = _NotebookFigure(figsize=(width, height), dpi=110, constrained_layout=True)
    figure.suptitle(escape_text(title), wrap=True)
    return figure


def escape_text(text: str) -> str:
    """Escape a user's text, so that Matplotlib doesn't read it as a formula or fail on it."""
    return text.encode(errors="replace").decode().replace("$", r"\$")


def label(axes: Any, x: str, y: str, title: str = "") -> None:
    """Label the axes and add a faint grid."""
    axes.set(xlabel=x, ylabel=y)
    axes.set_title(escape_text(title), fontsize="medium")
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)


def set_top_view(axes: Any, title: str = "") -> None:
    """Set up axes for a top view: x and y in meters, at equal scale."""
    label(axes, "x (m)", "y (m)", title)
    axes.set_aspect("equal", adjustable="datalim")


def set_text_ticks(axis: Any, texts: Sequence[str]) -> None:
    """Label the positions 0, 1, 2 and so on, but at most 12 of them."""
    every = len(texts) // 12 + 1
    axis.set_ticks(range(0, len(texts), every), [escape_text(text) for text in texts[::every]])


def legend_below(axes: Any, ncol: int = 3) -> None:
    """Put the legend below the axes, where it can't cover a path."""
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncol=ncol, frameon=False)


def decimate(rows: Floats, max_rows: int = MAX_POINTS) -> Floats:
    """Take evenly spaced rows, at most about `max_rows`, always with the last."""
    return np.concatenate((rows[: -1 : len(rows) // max_rows + 1], rows[-1:]))


def draw_path(axes: Any, path: Floats, color: str, name: str | None, **style: Any) -> Any:
    """Draw a path with a dot at its end, and return its line."""
    x, y = decimate(path[np.isfinite(path[:, 0])])[:, :2].T
    return axes.plot(x, y, color=color, label=name, marker="o", markevery=[-1], **style)[0]


def covariance_ellipse(center: Floats, covariance: Floats) -> Floats:
    """Return the outline of the 95% confidence ellipse, as a row of x and a row of y."""
    major, minor, direction = confidence_ellipse(covariance)
    angles = np.linspace(0, math.tau, 200)
    points = (major * np.cos(angles) + 1j * minor * np.sin(angles)) * np.exp(1j * direction)
    outline: Floats = center[:2, None] + (points.real, points.imag)
    return outline


def draw_route(axes: Any, start: Floats, waypoints: Sequence[Waypoint]) -> None:
    """Draw a route as a dashed line, and number its waypoints if there are few."""
    points = decimate(np.array([start[:2], *(waypoint[:2] for waypoint in waypoints)]))
    axes.plot(*points.T, "--", color=GRAY, linewidth=1, label="route", zorder=3)
    numbers: dict[tuple[float, float], int] = {}
    for number, (x, y, _) in enumerate(waypoints, 1):
        numbers.setdefault((x, y), number)
    if len(numbers) <= MAX_LABELS:
        for point, number in numbers.items():
            axes.plot(*point, ".", color=GRAY, zorder=3)
            axes.annotate(number, point, xytext=(5, 5), textcoords="offset points", color=GRAY)


def label_point(axes: Any, name: str, point: Sequence[float] | Floats) -> None:
    """Write a name, cut to 30 characters, just below a point."""
    placement = {"xytext": (0, -11), "textcoords": "offset points", "ha": "center"}
    axes.annotate(
        escape_text(name[:30]), (point[0], point[1]), fontsize="x-small", zorder=5, **placement
    )


def save(figure: Figure, path: Path) -> None:
    """Write the figure in the format that the path's suffix names."""
    with atomic_write(path) as draft:
        figure.savefig(draft)
