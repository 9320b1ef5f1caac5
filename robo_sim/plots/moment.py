"""One moment of a drive to a goal, as a small picture for a video."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

from robo_sim.core.geometry import Pose
from robo_sim.core.scenario.scenario import Scenario
from robo_sim.core.sim.lidar import Scan
from robo_sim.core.world.shapes import Placed, body_of, circle
from robo_sim.core.world.snapshot import Snapshot
from robo_sim.plots import style
from robo_sim.plots.maps import draw_obstacles, draw_scene, fill_shape

_PIXELS, _DPI = 512, 128  # video encoders want a multiple of 16
_MARGIN = 2.0  # m in view beyond the start and the goal
_EDGE = 0.5  # m; the view widens to keep the robot this far inside


def picture_of(snapshot: Snapshot, scenario: Scenario, scan: Scan | None) -> NDArray[np.uint8]:
    """The first robot's true and believed pose, its latest scan and its goal, among all else."""
    (expected,), parameters = scenario.expectations, scenario.parameters
    assert expected.reach
    figure = Figure(figsize=(_PIXELS / _DPI,) * 2, dpi=_DPI)
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    goal, own = Pose(*expected.reach[:2]), snapshot.robots[expected.robot]
    ends = np.array([parameters.initial_pose[:2], goal[:2]])
    middle = ends.mean(axis=0)
    half = max(np.abs(ends - middle).max() + _MARGIN, np.abs(own.truth[:2] - middle).max() + _EDGE)
    view = np.array([middle - half, middle + half])

    draw_scene(axes, parameters, view)
    draw_obstacles(axes, [snapshot], with_movers=True)
    fill_shape(axes, Placed(circle(expected.tolerance), goal), color=style.ACCENT, alpha=0.4)
    if scan:
        _draw_scan(axes, scan)
    for name, state in snapshot.robots.items():
        colour = style.TRUTH if state is own else style.GREY
        _draw_robot(axes, Placed(body_of(scenario.robots[name]), state.truth), colour, fill=True)
    _draw_robot(axes, Placed(body_of(parameters), own.belief), style.BELIEF, fill=False)
    box = {"facecolor": "white", "edgecolor": "none"}
    axes.text(0.02, 0.98, f"{snapshot.time:.1f} s", transform=axes.transAxes, va="top", bbox=box)
    axes.set(xlim=view[:, 0], ylim=view[:, 1])

    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()


def _draw_scan(axes: Any, scan: Scan) -> None:
    beams = np.flatnonzero(np.isfinite(scan.ranges) & (scan.ranges > 0.0))
    angles = scan.origin.yaw + scan.layout.angle_min + beams * scan.layout.angle_increment
    points = complex(*scan.origin[:2]) + scan.ranges[beams] * np.exp(1j * angles)
    axes.plot(points.real, points.imag, ".", color=style.ALARM, markersize=3, zorder=3)


def _draw_robot(axes: Any, body: Placed, colour: str, *, fill: bool) -> None:
    """With a line that shows its heading."""
    fill_shape(axes, body, color=colour, fill=fill, linewidth=1, zorder=4)
    x, y, yaw = body.pose
    length = 2.0 * body.parts()[0].reach
    nose = (x + length * np.cos(yaw), y + length * np.sin(yaw))
    axes.plot((x, nose[0]), (y, nose[1]), color=colour, linewidth=1, zorder=4)
