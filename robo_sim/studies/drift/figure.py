"""The figure of a drift study."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.geometry import Z_95, Floats
from robo_sim.studies.drift.experiment import Experiment
from robo_sim.studies.drift.slip_ensemble import only_slip_varies
from robo_sim.studies.drift.study import DriftStudy, Theory, study_drift
from robo_sim.view.figures import style
from robo_sim.view.figures.maps import draw_obstacles, draw_scene
from robo_sim.view.figures.style import BELIEF, GRAY, TRUTH

_MAX_PATHS, _MAX_PATH_POINTS, _MAX_DOTS = 15, 100_000, 3000


def plot_drift(study: DriftStudy, title: str, path: Path) -> None:
    """Plot sample paths, the end points with the predicted ellipse, and the heading errors."""
    if study.experiment.routes is None:
        figure = style.new_figure(10, 7.6, title)
        grid = figure.add_gridspec(2, 2, height_ratios=(1, 1.7))
        cells = [grid[0, :], grid[1, 0], grid[1, 1]]
    else:
        figure = style.new_figure(13.5, 5.2, title)
        grid = figure.add_gridspec(1, 3)
        cells = [grid[0, 0], grid[0, 1], grid[0, 2]]
    paths, ends, headings = (figure.add_subplot(cell) for cell in cells)
    _draw_paths(paths, study)
    _draw_end_points(ends, study)
    _draw_heading_histogram(headings, study)
    if study.experiment.parameters.use_gyro:
        _draw_bounds_without_gyro(ends, headings, study.experiment)
    for axes in (ends, headings):
        style.legend_below(axes, ncol=2 if study.experiment.parameters.use_gyro else 3)
    style.save(figure, path)


def _draw_paths(axes: Any, study: DriftStudy) -> None:
    """Simulate the first few runs again, and draw their true and odometry paths in the scene."""
    experiment, points, count = study.experiment, 0, 0
    while count < min(len(study.truth), _MAX_PATHS) and points < _MAX_PATH_POINTS:
        truth, belief = experiment.paths(experiment.parameters.seed + count)
        if not only_slip_varies(experiment.parameters):  # then each run has a belief of its own
            name = None if count else "odometry"
            style.draw_path(axes, belief, BELIEF, name, linewidth=0.8, alpha=0.6, markersize=3)
        elif count == 0:
            style.draw_path(axes, belief, BELIEF, "odometry", zorder=3)
        name = None if count else "truth"
        style.draw_path(axes, truth, TRUTH, name, linewidth=0.8, alpha=0.6, markersize=3)
        points, count = points + len(truth), count + 1
    draw_scene(axes, experiment.scenario.scene, np.vstack((truth, belief)))
    start = experiment.simulation(experiment.parameters.seed).snapshot()
    draw_obstacles(axes, [start], with_final_poses=True)
    style.set_top_view(axes, f"The first {count} runs" if count > 1 else "The first run")
    if experiment.routes is None:
        axes.legend(loc="upper left")
    else:
        style.legend_below(axes)


def _draw_end_points(axes: Any, study: DriftStudy) -> None:
    """Draw the runs' end errors against the odometry, with the theory's 95% ellipse."""
    errors = 100 * (study.truth[:_MAX_DOTS, :2] - study.belief[:_MAX_DOTS, :2])
    alpha = 0.7 if len(errors) <= 500 else 0.3
    axes.plot(*errors.T, ".", color=TRUTH, markersize=4, alpha=alpha, label="truth")
    axes.plot(0, 0, "P", color=BELIEF, markersize=9, label="odometry")

    if study.theory:
        axes.plot(
            *_error_ellipse_cm(study.theory), color="black", linewidth=1.2, label="theory, 95%"
        )
    style.set_top_view(axes, f"End points of {len(errors):,} runs")
    axes.set(xlabel="x error (cm)", ylabel="y error (cm)")


def _draw_heading_histogram(axes: Any, study: DriftStudy) -> None:
    errors = np.degrees(study.errors()[2])
    theory = study.theory
    mean, deviation = errors.mean(), 0.0
    if theory:
        mean, deviation = np.degrees((theory.heading_mean, theory.heading_std))
    reach = max(4.0 * deviation, float(np.abs(errors - mean).max()) * 1.05, 0.01)
    bins = min(max(round(1.5 * math.sqrt(len(errors))), 11), 61)
    density, edges = np.histogram(errors, bins, (mean - reach, mean + reach), density=True)
    widths = np.diff(edges)
    axes.bar(edges[:-1], density, widths, align="edge", color=TRUTH, alpha=0.6, label="runs")
    if deviation > 1e-6:
        angles = np.linspace(mean - reach, mean + reach, 300)
        curve = np.exp(-0.5 * ((angles - mean) / deviation) ** 2) / (deviation * math.tau**0.5)
        axes.plot(angles, curve, color="black", linewidth=1.2, label="theory")
    elif theory:
        axes.axvline(mean, color="black", linewidth=1.2, label="theory")
    style.label(axes, "heading error (°)", "density (1/°)", "Heading at the end")


def _draw_bounds_without_gyro(ends: Any, headings: Any, experiment: Experiment) -> None:
    """Repeat the study without the gyro, and draw its theory's 95% bounds for comparison."""
    scenario = experiment.scenario.with_values({"use_gyro": False})
    if theory := study_drift(replace(experiment, scenario=scenario), 1, 1).theory:
        properties = {"color": GRAY, "linestyle": "--", "label": "95% without the gyro"}
        ends.plot(*_error_ellipse_cm(theory), **properties)
        bounds = theory.heading_mean + Z_95 * theory.heading_std * np.array((-1, 1))
        headings.vlines(np.degrees(bounds), *headings.get_ylim(), **properties)


def _error_ellipse_cm(theory: Theory) -> Floats:
    """Return the outline of the predicted 95% ellipse of truth minus odometry, in cm."""
    center = np.subtract(theory.distribution.mean[:2], theory.belief[:2])
    return 100 * style.covariance_ellipse(center, theory.distribution.covariance)
