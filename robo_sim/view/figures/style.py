"""What all figures share: colours that colour-blind readers can tell apart, axes, and saving."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from robo_sim.core.geometry import Floats, Waypoint, ellipse_95
from robo_sim.files.access import replacing

# From Okabe and Ito's palette. Belief and truth have the same colours in RViz.
BELIEF, TRUTH, ACCENT, PALE, GREY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#666666"
ALARM, STANDING = "#CC79A7", "#999999"
MAX_POINTS = 20_000
MAX_NAMED = 30  # with more, their labels would hide the things


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a figure by itself only once pyplot is in use."""
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def new_figure(width: float, height: float, title: str) -> Figure:
    """An empty figure, sized in inches."""
    figure = _Figure(figsize=(width, height), dpi=110, constrained_layout=True)
    figure.suptitle(literal(title), wrap=True)
    return figure


def literal(text: str) -> str:
    """Users' text, which Matplotlib would otherwise read as a formula."""
    return text.encode(errors="replace").decode().replace("$", r"\$")


def label(axes: Any, x: str, y: str, title: str = "") -> None:
    """Name the axes and add a faint grid."""
    axes.set(xlabel=x, ylabel=y)
    axes.set_title(literal(title), fontsize="medium")
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)


def plan_view(axes: Any, title: str = "") -> None:
    """Axes for a view from above, with a metre equally long on both."""
    label(axes, "x (m)", "y (m)", title)
    axes.set_aspect("equal", adjustable="datalim")


def legend_below(axes: Any, ncol: int = 3) -> None:
    """A legend where it can't cover a path."""
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncol=ncol, frameon=False)


def thinned(rows: Floats, most: int = MAX_POINTS) -> Floats:
    """At most about `most` rows, with the last among them."""
    return np.concatenate((rows[: -1 : len(rows) // most + 1], rows[-1:]))


def draw_path(axes: Any, path: Floats, colour: str, name: str | None, **style: Any) -> Any:
    """A path, with a dot at its end."""
    x, y = thinned(path[np.isfinite(path[:, 0])])[:, :2].T
    return axes.plot(x, y, color=colour, label=name, marker="o", markevery=[-1], **style)[0]


def ellipse(centre: Floats, covariance: Floats) -> Floats:
    """The x and the y of the outline that holds 95% of positions with this covariance."""
    long, short, direction = ellipse_95(covariance)
    angles = np.linspace(0, math.tau, 200)
    points = (long * np.cos(angles) + 1j * short * np.sin(angles)) * np.exp(1j * direction)
    outline: Floats = centre[:2, None] + (points.real, points.imag)
    return outline


def draw_route(axes: Any, start: Floats, waypoints: Sequence[Waypoint]) -> None:
    """The route as a broken line, its waypoints numbered if there are few."""
    points = thinned(np.array([start[:2], *(waypoint[:2] for waypoint in waypoints)]))
    axes.plot(*points.T, "--", color=GREY, linewidth=1, label="route", zorder=3)
    numbers: dict[tuple[float, float], int] = {}
    for number, (x, y, _) in enumerate(waypoints, 1):
        numbers.setdefault((x, y), number)
    if len(numbers) <= MAX_NAMED:
        for point, number in numbers.items():
            axes.plot(*point, ".", color=GREY, zorder=3)
            axes.annotate(number, point, xytext=(5, 5), textcoords="offset points", color=GREY)


def name_at(axes: Any, name: str, point: Sequence[float] | Floats) -> None:
    """A small label beside a point."""
    place = {"xytext": (0, -11), "textcoords": "offset points", "ha": "center"}
    axes.annotate(literal(name[:30]), (point[0], point[1]), fontsize="x-small", zorder=5, **place)


def save(figure: Figure, path: Path) -> None:
    """Write the figure in the format that the name's ending asks for."""
    with replacing(path) as draft:
        figure.savefig(draft)
