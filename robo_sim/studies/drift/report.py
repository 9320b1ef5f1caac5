"""A drift study's statistics with their standard errors, its warnings, table and CSV file."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from robo_sim.core.geometry import Floats, wrap_angles
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.timing import latency_warnings
from robo_sim.files.tables import write_csv
from robo_sim.studies.drift.experiment import COAST_TIME
from robo_sim.studies.drift.study import SMALL_ANGLE, DriftStudy
from robo_sim.view.terminal import format_cm, print_table

_MIN_COVERAGE = 0.9  # the coverage that a 95% bound must reach
_OVERCONFIDENT = 1.25  # a variance this many times too small falls to about 92%
_ROWS = (  # key, name, factor to the shown unit, decimals
    ("odom_distance", "odometry distance (m)", 1.0, 4),
    ("true_distance", "true distance (m)", 1.0, 4),
    ("distance_ratio", "ratio", 1.0, 5),
    ("heading_mean", "heading error, mean (deg)", math.degrees(1.0), 3),
    ("heading_std", "heading error, std (deg)", math.degrees(1.0), 3),
    ("lateral_rms", "sideways error, rms (cm)", 100.0, 2),
)
_PREDICTED = ("method", "distance_ratio", "heading_mean", "heading_std", "lateral_rms")


def summarize_study(study: DriftStudy) -> dict[str, Any]:
    """Return the statistics for JSON. Those that need several runs are None for a single one."""
    ahead, lateral, heading = study.errors()
    runs, theory, first_seed = len(heading), study.theory, study.experiment.parameters.seed
    true_distance, odom_distance = study.truth[:, 3], study.belief[:, 3]
    heading_std, lateral_rms = _std(heading), math.sqrt(np.mean(lateral**2))
    misses = np.hypot(ahead, lateral)
    worst = int(misses.argmax())

    def standard_error(values: Floats) -> float | None:
        deviation = _std(values)
        return None if deviation is None else deviation / math.sqrt(runs)

    mean_error = float(np.hypot(ahead.mean(), lateral.mean()))
    warnings = [*_theory_warnings(study), *_covariance_warnings(study, heading_std, mean_error)]
    coverage = zip(("heading", "lateral", "position"), study.coverage.tolist(), strict=True)
    if study.experiment.parameters.max_odometry_error:
        warnings.append("max_odometry_error is for run and sweep; drift fails no run by it")
    if not (study.finished or study.experiment.scenario.files):
        warnings.append("the controller misses a waypoint, so the runs end there")
    return {
        "runs": runs,
        "first_seed": first_seed,
        "last_seed": first_seed + runs - 1,
        "odom_distance": float(odom_distance.mean()),
        "true_distance": float(true_distance.mean()),
        "distance_ratio": float(true_distance.mean() / odom_distance.mean()),
        "heading_mean": float(heading.mean()),
        "heading_std": heading_std,
        "lateral_rms": lateral_rms,
        "standard_errors": {
            "odom_distance": standard_error(odom_distance),
            "true_distance": standard_error(true_distance),
            "distance_ratio": standard_error(true_distance / odom_distance),
            "heading_mean": standard_error(heading),
            "heading_std": None if heading_std is None else heading_std / math.sqrt(2 * runs - 2),
            "lateral_rms": standard_error(lateral**2 / (2.0 * lateral_rms or 1.0)),
        },
        "theory": {key: getattr(theory, key, None) for key in _PREDICTED},
        "systematic": {"ahead": float(ahead.mean()), "lateral": float(lateral.mean())},
        "random": {"ahead": _std(ahead), "lateral": _std(lateral)},
        "coverage": dict(coverage),
        "collided": study.collided,
        "worst": {"seed": first_seed + worst, "end_error": float(misses[worst])},
        "warnings": warnings,
    }


def print_report(study: DriftStudy, summary: dict[str, Any], title: str) -> None:
    """Print a table of the measured and predicted drift, then the coverage and the worst run."""
    print(title)
    rows = [["", "measured", "std error", "theory"]]
    for key, name, factor, decimals in _ROWS:
        values = (summary[key], summary["standard_errors"][key], summary["theory"].get(key))
        shown = (None if v is None else round(v * factor, decimals) + 0.0 for v in values)
        rows.append([name, *("-" if v is None else f"{v:.{decimals}f}" for v in shown)])
    print_table(rows, numbers_right=True)

    notes = [("theory", summary["theory"]["method"] or "none for these parameters")]
    if summary["runs"] > 1:
        scenario = study.experiment.scenario
        is_uniform = not (study.collided or scenario.parameters.floor or scenario.events)
        for name, remedy in (
            ("systematic", "the mean; calibration removes it" if is_uniform else "the mean"),
            ("random", "the deviation; calibration can't remove it"),
        ):
            ahead, lateral = format_cm(summary[name]["ahead"]), format_cm(summary[name]["lateral"])
            notes.append((name, f"{ahead} ahead, {lateral} to the left ({remedy})"))
    shares = ", ".join(f"{name} {share:.1%}" for name, share in summary["coverage"].items())
    worst = summary["worst"]
    notes += [
        ("coverage", f"{shares} (inside the odometry's own 95% bounds)"),
        ("worst run", f"seed {worst['seed']}, {format_cm(worst['end_error'])} off"),
        ("replay it", worst["command"]),
    ]
    print()
    print_table(notes)


def write_end_poses(path: Path, study: DriftStudy) -> None:
    """Write each run's seed and its true and odometry end poses to a CSV file."""
    first_seed = study.experiment.parameters.seed
    columns: dict[str, Any] = {"seed": first_seed + np.arange(len(study.truth))}
    for name, ends in (("true", study.truth), ("odom", study.belief)):
        columns |= {f"{name}_x_m": ends[:, 0], f"{name}_y_m": ends[:, 1]}
        columns[f"{name}_yaw_rad"] = wrap_angles(ends[:, 2])
    write_csv(path, columns)


def _theory_warnings(study: DriftStudy) -> Iterator[str]:
    """Warn about rounded latencies, and where the theory's assumptions don't hold."""
    experiment = study.experiment
    yield from latency_warnings(experiment.parameters)
    if study.theory and study.theory.heading_std > SMALL_ANGLE:
        yield (
            f"the heading scatters by {math.degrees(study.theory.heading_std):.0f} degrees, and "
            f"the small-angle theory holds only below 10: trust the runs, not the theory"
        )
    if experiment.routes is None and not experiment.comes_to_rest:
        _, braking = experiment.braking
        yield (
            "the closed-form theory doesn't apply: a run ends before the robot or its odometry is "
            f"at rest, so the errors include that lag; keep encoder_latency + command_latency + "
            f"{braking} under {COAST_TIME:g} s, or use --route"
        )


def _covariance_warnings(
    study: DriftStudy, heading_std: float | None, mean_error: float
) -> Iterator[str]:
    """Warn of collisions or an overconfident odometry, and name any value that would fix it."""
    parameters, runs = study.experiment.parameters, len(study.truth)
    lowest = float(study.coverage.min())
    too_low = lowest < _MIN_COVERAGE - 2.0 * math.sqrt(_MIN_COVERAGE * (1.0 - _MIN_COVERAGE) / runs)
    overconfident = f"the covariance is overconfident (coverage {lowest:.0%})"
    if study.collided:
        obstacle = "something" if parameters.scenario_file else "a wall"
        yield (
            f"{study.collided:,} of {runs:,} runs hit {obstacle}, where the wheels turned on; no "
            "covariance or calibration allows for that"
        )
        return
    unmodeled = {
        "events": study.experiment.scenario.events,
        "the floor's patches": parameters.floor,
        "spins and skids at max_traction": study.experiment.spins,
    }
    if too_low and (causes := [cause for cause, applies in unmodeled.items() if applies]):
        yield f"{overconfident}: it can't foresee {causes[0]}"
        return
    if study.theory or too_low:
        deviation = study.theory.heading_std if study.theory else heading_std or 0.0
        needed = (deviation * WheelGeometry.from_parameters(parameters).track) ** 2 / study.rolled
        if not parameters.use_gyro and needed > _OVERCONFIDENT * parameters.wheel_variance:
            yield (
                f"{overconfident}, because this robot slips more than its odometry expects: "
                f"set wheel_variance={1.02 * needed:.3g}"
            )
            too_low = too_low and mean_error > 1.5 * parameters.wheel_scale_std * study.belief[0, 3]
    if too_low:
        loss = parameters.slip_probability * parameters.slip_loss
        advice = f"set wheel_scale_std={loss:.3g} for slip's mean loss, or "
        scale = advice if loss > 1.2 * parameters.wheel_scale_std else ""
        yield (
            f"{overconfident}, with a mean error of {format_cm(mean_error)} that it doesn't allow "
            f"for: {scale}calibrate the odometry"
        )


def _std(values: Floats) -> float | None:
    """Return the sample standard deviation, or None for a single value."""
    return float(values.std(ddof=1)) if len(values) > 1 else None
