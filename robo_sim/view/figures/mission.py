"""Figures of missions: a still of the paths and errors, or an animated GIF."""

import bisect
import copy
import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from PIL import Image

from robo_sim.core.geometry import Z_95, Floats, Pose, Twist, wrap_angles
from robo_sim.files.access import atomic_write
from robo_sim.physics.models import select_models, select_shapes
from robo_sim.physics.shapes import PosedShape, robot_shape
from robo_sim.simulation.recording import Recording, RobotRecord
from robo_sim.simulation.restaging import restaged_frames
from robo_sim.simulation.result import MissionResult
from robo_sim.simulation.verdict import Verdict
from robo_sim.view.figures import maps, style
from robo_sim.view.figures.style import ACCENT, BELIEF, FAILURE, TRUTH

_FRAMES, _FRAME_MILLISECONDS = 90, 80
_MAX_COLLISIONS, _MAX_TRACK_POINTS, _MAX_REASONS = 200, 400, 4


def plot_mission(result: MissionResult, title: str, path: Path) -> None:
    """Save the mission's figure. A .gif plays the run."""
    if path.suffix.lower() == ".gif":
        _save_gif(result.recording, title, path)
    else:
        style.save(mission_figure(result, title), path)


def mission_figure(result: MissionResult, title: str) -> Figure:
    """Draw the route, both paths and the errors over time; and for a failure, what decided it."""
    recording, decisive = copy.copy(result.recording), result.verdict.decisive
    names = sorted(result.robots, key=lambda name: not decisive or name != decisive.robot)
    recording.robots = {name: recording.robots[name] for name in names}  # the one to follow first
    record = recording.first
    time = record.samples[:, 0] - record.samples[0, 0]
    if not decisive:
        return compare_paths(time, record.true_path, record.odom_path, title, recording)
    reasons = (textwrap.shorten(reason, 170) for reason in result.verdict.reasons[:_MAX_REASONS])
    # The obstacles are drawn where they were at the decisive moment.
    count = bisect.bisect_left(recording.frames, decisive.time, key=lambda frame: frame.time) + 1
    recording.frames, title = recording.frames[:count], "\n".join([title, *reasons])
    figure = compare_paths(time, record.true_path, record.odom_path, title, recording, columns=3)
    top_view, pose = figure.axes[0], recording.frames[-1].robots[names[0]].truth
    body = PosedShape(robot_shape(record.parameters), pose)
    maps.fill_shape(top_view, body, color=FAILURE, alpha=0.6, linewidth=0, zorder=4)
    top_view.set_title(f"Robot and obstacles at {decisive.time:g} s", fontsize="medium")
    _draw_failure_charts(figure, result.recording, names[0], result.verdict.for_robot(names[0]))
    return figure


def _draw_failure_charts(figure: Any, recording: Recording, robot: str, verdict: Verdict) -> None:
    """Chart the commanded and the true speed and the gap, and mark the time of each failure."""
    grid, record = figure.axes[0].get_gridspec(), recording.robots[robot]
    speed = figure.add_subplot(grid[0, 1])
    gap = figure.add_subplot(grid[1, 1], sharex=speed)
    states = [(frame.time, frame.robots[robot]) for frame in restaged_frames(recording)]
    times, x, y, yaw, teleports, commanded, gaps = np.array(
        [(time, *s.truth, s.teleports, (s.command or Twist()).speed, s.gap) for time, s in states]
    ).T
    ahead = np.diff(x) * np.cos(yaw[1:]) + np.diff(y) * np.sin(yaw[1:])
    is_driven = (np.diff(times) > 0.0) & (np.diff(teleports) == 0)
    true_speeds = ahead[is_driven] / np.diff(times)[is_driven]
    speed.plot(times, commanded, "--", color="black", drawstyle="steps-post", label="commanded")
    speed.plot(times[1:][is_driven], true_speeds, color=TRUTH, linewidth=1, label="true")
    speed.legend(loc="lower center", bbox_to_anchor=(0.5, 0.97), ncol=2, frameon=False)
    gap.plot(times, gaps, color=ACCENT)
    for item in verdict.expectations:
        if item.key == "clearance":
            gap.axhline(item.limit, color=style.GRAY, linestyle=":")
    gap.set_ylim(bottom=0.0)
    style.label(speed, "time (s)", "speed (m/s)")
    style.label(gap, "time (s)", "gap to the nearest thing (m)")
    for number, item in enumerate(verdict.failures[:_MAX_REASONS]):
        for axes in (speed, gap):
            axes.axvline(min(item.time, record.samples[-1, 0]), color=FAILURE, linewidth=1)
        label, at = f"{item.key or 'failed'} ", (item.time, 0.92 - 0.1 * number)
        gap.text(*at, label, transform=gap.get_xaxis_transform(), color=FAILURE, ha="right")


def compare_paths(
    time: Floats,
    truth: Floats,
    belief: Floats,
    title: str,
    recording: Recording | None = None,
    columns: int = 2,
) -> Figure:
    """Draw truth and odometry from above and, in the last column, the odometry's errors."""
    figure = style.new_figure(2 + 4 * columns, 3.6 + 0.8 * columns, title)
    grid = figure.add_gridspec(2, columns, width_ratios=(1.15, *[1] * (columns - 1)))
    top_view = figure.add_subplot(grid[:, 0])
    if recording:
        draw_mission_context(top_view, recording)
    style.draw_path(top_view, belief, BELIEF, "odometry")
    style.draw_path(top_view, truth, TRUTH, "truth")
    style.set_top_view(top_view)

    errors = truth - belief
    rows = style.decimate(np.column_stack((time, errors)))
    dots = "." if np.isfinite(rows[:, 1]).mean() < 0.9 else None
    position, heading = figure.add_subplot(grid[0, -1]), figure.add_subplot(grid[1, -1])
    position.plot(rows[:, 0], 100 * np.hypot(rows[:, 1], rows[:, 2]), color=ACCENT, marker=dots)
    heading.plot(rows[:, 0], np.degrees(wrap_angles(rows[:, 3])), color=ACCENT, marker=dots)
    style.label(position, "time (s)", "position error (cm)", "Truth minus odometry")
    style.label(heading, "time (s)", "heading error (°)")
    if recording:
        _draw_covariance(top_view, heading, recording.first)
    collided = recording and any(record.collisions for record in recording.robots.values())
    is_crowded = collided or (recording and recording.scenario.files)
    style.legend_below(top_view, ncol=3 if is_crowded else 4)
    return figure


def draw_mission_context(axes: Any, recording: Recording, *, with_final_poses: bool = True) -> None:
    """Draw the world, the other robots, the route, and each body's outline where it collided."""
    robots, first = recording.robots, recording.first
    paths = [path for record in robots.values() for path in (record.true_path, record.odom_path)]
    maps.draw_scene(axes, recording.scenario.scene, np.vstack(paths))
    frames = recording.frames[: -1 : len(recording.frames) // _MAX_TRACK_POINTS + 1]
    maps.draw_obstacles(axes, [*frames, recording.frames[-1]], with_final_poses=with_final_poses)
    style.draw_route(axes, first.odom_path[0], first.progress.waypoints)
    for number, (name, record) in enumerate(robots.items()):
        body = robot_shape(record.parameters)
        if number:
            label = "other robots" if number == 1 else None
            style.draw_path(axes, record.true_path, ACCENT, label, linewidth=1)
        if len(robots) > 1 and with_final_poses:
            end = PosedShape(body, recording.frames[-1].robots[name].truth)
            maps.fill_shape(axes, end, color=ACCENT if number else TRUTH, alpha=0.35, linewidth=0)
        if 1 < len(robots) <= style.MAX_LABELS:
            style.label_point(axes, name, recording.frames[-with_final_poses].robots[name].truth)
    contacts = [
        PosedShape(robot_shape(record.parameters), collision.pose)
        for record in robots.values()
        for collision in record.collisions[:_MAX_COLLISIONS]
    ]
    for number, placed in enumerate(contacts[:_MAX_COLLISIONS]):
        label = None if number else "collision"
        outline = {"fill": False, "color": style.ALARM, "linewidth": 1.5, "zorder": 4}
        maps.fill_shape(axes, placed, label=label, **outline)


def _draw_covariance(top_view: Any, heading: Any, record: RobotRecord) -> None:
    """Draw the odometry's 95% bounds: ellipses at four times, and a band of headings."""
    rows = np.unique(np.linspace(0, len(record.samples) - 1, 201).astype(int))
    times = record.samples[rows, 0]
    matrices = np.array([estimate.covariance for estimate in record.estimates(times.tolist())])
    for index in range(len(rows) - 1, 0, -50):
        outline = style.covariance_ellipse(record.odom_path[rows[index]], matrices[index])
        name = "95% bound" if index == len(rows) - 1 else None
        top_view.fill(*outline, color=BELIEF, alpha=0.13, linewidth=0, label=name)
    bound = np.degrees(Z_95 * np.sqrt(matrices[:, 2, 2]))
    heading.fill_between(times - times[0], -bound, bound, color=BELIEF, alpha=0.13, linewidth=0)


def _save_gif(recording: Recording, title: str, path: Path) -> None:
    record = recording.first
    time = record.samples[:, 0] - record.samples[0, 0]
    figure = style.new_figure(5.5, 5.8, title)
    axes = figure.add_subplot()
    draw_mission_context(axes, recording, with_final_poses=False)
    others: Any = PolyCollection([], zorder=2, linewidth=0)
    axes.add_collection(others)
    tracks = []
    for poses, color, name in (
        (record.odom_path, BELIEF, "odometry"),
        (record.true_path, TRUTH, "truth"),
    ):
        line = style.draw_path(axes, poses, color, name)
        tracks.append((poses, line, axes.fill([], [], color=color, zorder=4)[0]))
    axes.margins(0.1)
    style.set_top_view(axes, " ")
    style.legend_below(axes)
    canvas: Any = FigureCanvasAgg(figure)
    moving = [axes.title, others, *(artist for track in tracks for artist in track[1:])]
    for artist in moving:
        artist.set_animated(True)
    canvas.draw()
    empty = background = canvas.copy_from_bbox(figure.bbox)
    drawn: dict[str, PosedShape] = {}

    arrow = 0.035 * np.ptp(axes.get_xlim()) * np.array([1.0, -0.7 + 0.6j, -0.3, -0.7 - 0.6j])
    frames = []
    for last in np.unique(np.linspace(0, len(time) - 1, _FRAMES).astype(int)):
        for poses, line, robot in tracks:
            line.set_data(*style.decimate(poses[: last + 1, :2]).T)
            corners = complex(*poses[last, :2]) + arrow * np.exp(1j * poses[last, 2])
            robot.set_xy(np.column_stack((corners.real, corners.imag)))
        after = bisect.bisect_right(recording.frames, record.samples[last, 0], key=lambda f: f.time)
        snapshot = recording.frames[max(after - 1, 0)]
        shapes = [(item, style.OBSTACLE) for item in select_shapes(snapshot.static).values()]
        shapes += [(item, style.AMBER) for item in snapshot.moving.values()]
        for other in list(recording.robots.values())[1:]:
            body = PosedShape(robot_shape(other.parameters), Pose(*other.true_path[last]))
            shapes.append((body, ACCENT))
        others.set_verts([maps.outline_xy(placed) for placed, _ in shapes])
        others.set_facecolor([color for _, color in shapes])
        # Models may have thousands of parts, so they are background until one of them moves.
        if (models := select_models(snapshot.static)) != drawn:
            canvas.restore_region(empty)
            for artist in maps.draw_models(axes, models.values()):
                axes.draw_artist(artist)
            background, drawn = canvas.copy_from_bbox(figure.bbox), models
        error = math.dist(record.true_path[last, :2], record.odom_path[last, :2])
        axes.title.set_text(f"{time[last]:.1f} s, error {error * 100:.1f} cm")
        canvas.restore_region(background)
        for artist in moving:
            axes.draw_artist(artist)
        frames.append(Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB"))
    durations = [_FRAME_MILLISECONDS] * (len(frames) - 1) + [2000]
    with atomic_write(path) as draft:
        frames[0].save(draft, save_all=True, append_images=frames[1:], duration=durations, loop=0)
