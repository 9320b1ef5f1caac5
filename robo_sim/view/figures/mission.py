"""Figures of missions: as a picture, or as a film."""

import bisect
import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from PIL import Image

from robo_sim.core.geometry import Floats, Pose, wrap_all
from robo_sim.files.access import replacing
from robo_sim.physics.models.drawing import models_among, shapes_among
from robo_sim.physics.shapes import Placed, body_of
from robo_sim.simulation.result import MissionResult, covariances
from robo_sim.simulation.snapshot import Snapshot
from robo_sim.studies.drift.theory import Z_95
from robo_sim.view.figures import style
from robo_sim.view.figures.maps import (
    corners_of,
    draw_models,
    draw_obstacles,
    draw_scene,
    fill_shape,
)
from robo_sim.view.figures.style import ACCENT, BELIEF, TRUTH

_FRAMES, _FRAME_MILLISECONDS = 90, 80
_MAX_COLLISIONS = 200


def plot_mission(result: MissionResult, title: str, path: Path) -> None:
    """Save the mission's figure. A .gif plays the run."""
    if path.suffix.lower() == ".gif":
        _animate(result, title, path)
    else:
        style.save(mission_figure(result, title), path)


def mission_figure(result: MissionResult, title: str) -> Figure:
    """The route, both paths and the error over time."""
    return compare_paths(result.time, result.true_path, result.odom_path, title, result)


def compare_paths(
    time: Floats, truth: Floats, belief: Floats, title: str, result: MissionResult | None = None
) -> Figure:
    """Truth and odometry from above, beside the errors in position and heading."""
    figure = style.new_figure(10, 5.2, title)
    grid = figure.add_gridspec(2, 2, width_ratios=(1.15, 1))
    plan = figure.add_subplot(grid[:, 0])
    if result:
        draw_setting(plan, result)
    style.draw_path(plan, belief, BELIEF, "odometry")
    style.draw_path(plan, truth, TRUTH, "truth")
    style.plan_view(plan)

    errors = truth - belief
    rows = style.thinned(np.column_stack((time, errors)))
    dots = "." if np.isfinite(rows[:, 1]).mean() < 0.9 else None
    position, heading = figure.add_subplot(grid[0, 1]), figure.add_subplot(grid[1, 1])
    position.plot(rows[:, 0], 100 * np.hypot(rows[:, 1], rows[:, 2]), color=ACCENT, marker=dots)
    heading.plot(rows[:, 0], np.degrees(wrap_all(rows[:, 3])), color=ACCENT, marker=dots)
    style.label(position, "time (s)", "position error (cm)", "Truth minus odometry")
    style.label(heading, "time (s)", "heading error (°)")
    if result:
        _draw_covariance(plan, heading, result)
    style.legend_below(
        plan, ncol=3 if result and (result.collisions or result._scenario.files) else 4
    )
    return figure


def draw_setting(axes: Any, result: MissionResult, *, with_movers: bool = True) -> None:
    """The world, the other robots, the route, and each body's outline where it collided."""
    robots = result.robots
    paths = [path for own in robots.values() for path in (own.true_path, own.odom_path)]
    draw_scene(axes, result._parameters, np.vstack(paths))
    draw_obstacles(axes, result._moments, with_movers=with_movers)
    style.draw_route(axes, result.odom_path[0], result.waypoints)
    for number, (name, own) in enumerate(robots.items()):
        body = body_of(own._parameters)
        if number:
            label = "other robots" if number == 1 else None
            style.draw_path(axes, own.true_path, ACCENT, label, linewidth=1)
        if len(robots) > 1 and with_movers:
            end = Placed(body, own.true_pose)
            fill_shape(axes, end, color=ACCENT if number else TRUTH, alpha=0.35, linewidth=0)
        if 1 < len(robots) <= style.MAX_NAMED:
            style.name_at(axes, name, own.true_path[-1 if with_movers else 0])
    contacts = [
        Placed(body_of(own._parameters), pose)
        for own in robots.values()
        for pose in own._contacts[:_MAX_COLLISIONS]
    ]
    for number, placed in enumerate(contacts[:_MAX_COLLISIONS]):
        label = None if number else "collision"
        fill_shape(
            axes, placed, fill=False, color=style.ALARM, linewidth=1.5, label=label, zorder=4
        )


def _draw_covariance(plan: Any, heading: Any, result: MissionResult) -> None:
    """Where the odometry expects the truth to be: at some moments, and in heading throughout."""
    rows = np.unique(np.linspace(0, len(result.time) - 1, 201).astype(int))
    matrices = covariances(result, rows.tolist())
    for index in range(len(rows) - 1, 0, -50):
        outline = style.ellipse(result.odom_path[rows[index]], matrices[index])
        name = "95% bound" if index == len(rows) - 1 else None
        plan.fill(*outline, color=BELIEF, alpha=0.13, linewidth=0, label=name)
    bound = np.degrees(Z_95 * np.sqrt(matrices[:, 2, 2]))
    heading.fill_between(result.time[rows], -bound, bound, color=BELIEF, alpha=0.13, linewidth=0)


def _moment_at(result: MissionResult, row: int) -> Snapshot:
    times = [moment.time for moment in result._moments]
    return result._moments[max(bisect.bisect_right(times, result.time[row]) - 1, 0)]


def _show_others(collection: Any, result: MissionResult, row: int) -> None:
    """The obstacles and the other robots, as they were at this pass."""
    moment = _moment_at(result, row)
    things = [(item, style.STANDING) for item in shapes_among(moment.standing).values()]
    things += [(item, style.PALE) for item in moment.moving.values()]
    for own in list(result.robots.values())[1:]:
        things.append((Placed(body_of(own._parameters), Pose(*own.true_path[row])), ACCENT))
    collection.set_verts([corners_of(placed) for placed, _ in things])
    collection.set_facecolor([colour for _, colour in things])


def _animate(result: MissionResult, title: str, path: Path) -> None:
    figure = style.new_figure(5.5, 5.8, title)
    axes = figure.add_subplot()
    draw_setting(axes, result, with_movers=False)
    others = PolyCollection([], zorder=2, linewidth=0)
    axes.add_collection(others)
    tracks = [
        (
            poses,
            style.draw_path(axes, poses, colour, name),
            axes.fill([], [], color=colour, zorder=4)[0],
        )
        for poses, colour, name in (
            (result.odom_path, BELIEF, "odometry"),
            (result.true_path, TRUTH, "truth"),
        )
    ]
    axes.margins(0.1)
    style.plan_view(axes, " ")
    style.legend_below(axes)
    canvas: Any = FigureCanvasAgg(figure)
    moving = [axes.title, others, *(artist for track in tracks for artist in track[1:])]
    for artist in moving:
        artist.set_animated(True)
    canvas.draw()
    empty = background = canvas.copy_from_bbox(figure.bbox)
    drawn: dict[str, Placed] = {}

    arrow = 0.035 * np.ptp(axes.get_xlim()) * np.array([1.0, -0.7 + 0.6j, -0.3, -0.7 - 0.6j])
    frames = []
    for last in np.unique(np.linspace(0, len(result.time) - 1, _FRAMES).astype(int)):
        for poses, line, robot in tracks:
            line.set_data(*style.thinned(poses[: last + 1, :2]).T)
            corners = complex(*poses[last, :2]) + arrow * np.exp(1j * poses[last, 2])
            robot.set_xy(np.column_stack((corners.real, corners.imag)))
        _show_others(others, result, last)
        # Models may have thousands of parts, so they are background until one of them moves.
        if (models := models_among(_moment_at(result, last).standing)) != drawn:
            canvas.restore_region(empty)
            for artist in draw_models(axes, models.values()):
                axes.draw_artist(artist)
            background, drawn = canvas.copy_from_bbox(figure.bbox), models
        error = math.dist(result.true_path[last, :2], result.odom_path[last, :2])
        axes.title.set_text(f"{result.time[last]:.1f} s, error {error * 100:.1f} cm")
        canvas.restore_region(background)
        for artist in moving:
            axes.draw_artist(artist)
        frames.append(Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB"))
    durations = [_FRAME_MILLISECONDS] * (len(frames) - 1) + [2000]
    with replacing(path) as draft:
        frames[0].save(draft, save_all=True, append_images=frames[1:], duration=durations, loop=0)
