"""A drift study's statistics, each with its standard error."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.timing import latency_warnings
from robo_sim.studies.drift.experiment import COASTING
from robo_sim.studies.drift.study import DriftStudy
from robo_sim.studies.drift.theory import SMALL_ANGLE

_HONEST = 0.9  # the coverage that a 95% bound must reach
_OVERCONFIDENT = 1.25  # a variance this many times too small falls to about 92%
_PREDICTED = ("method", "distance_ratio", "heading_mean", "heading_std", "lateral_rms")


def summarise(study: DriftStudy) -> dict[str, Any]:
    """The figures, for JSON. What one run can't show is None."""
    ahead, lateral, heading = study.errors()
    runs, theory, first_seed = len(heading), study.theory, study.experiment.parameters.seed
    true_distance, odom_distance = study.truth[:, 3], study.belief[:, 3]
    heading_std, lateral_rms = _std(heading), math.sqrt(np.mean(lateral**2))
    misses = np.hypot(ahead, lateral)
    worst = int(misses.argmax())

    def standard_error(values: Floats) -> float | None:
        deviation = _std(values)
        return None if deviation is None else deviation / math.sqrt(runs)

    warnings = [
        *_about_theory(study),
        *_about_covariance(study, heading_std, float(np.hypot(ahead.mean(), lateral.mean()))),
    ]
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
        "coverage": dict(
            zip(("heading", "lateral", "position"), study.coverage.tolist(), strict=True)
        ),
        "collided": study.collided,
        "worst": {"seed": first_seed + worst, "end_error": float(misses[worst])},
        "warnings": warnings,
    }


def _about_theory(study: DriftStudy) -> Iterator[str]:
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
            f"{braking} under {COASTING:g} s, or use --route"
        )


def _about_covariance(
    study: DriftStudy, heading_std: float | None, mean_error: float
) -> Iterator[str]:
    """Whether the odometry is too sure of itself, and the value that would mend that."""
    parameters, runs = study.experiment.parameters, len(study.truth)
    lowest = float(study.coverage.min())
    too_low = lowest < _HONEST - 2.0 * math.sqrt(_HONEST * (1.0 - _HONEST) / runs)
    if study.collided:
        thing = "something" if parameters.scenario_file else "a wall"
        yield (
            f"{study.collided:,} of {runs:,} runs hit {thing}, where the wheels turned on; no "
            "covariance or calibration allows for that"
        )
        return
    if too_low and study.experiment.scenario.events:
        yield f"the covariance is overconfident (coverage {lowest:.0%}): it can't foresee events"
        return
    if too_low and (parameters.floor or study.experiment.spins):
        cause = "the floor's patches" if parameters.floor else "spins and skids at max_traction"
        yield f"the covariance is overconfident (coverage {lowest:.0%}): it can't foresee {cause}"
        return
    if study.theory or too_low:
        deviation = study.theory.heading_std if study.theory else heading_std or 0.0
        needed = (deviation * WheelGeometry.from_parameters(parameters).track) ** 2 / study.rolled
        if not parameters.use_gyro and needed > _OVERCONFIDENT * parameters.wheel_variance:
            yield (
                f"the covariance is overconfident (coverage {lowest:.0%}), because this robot "
                f"slips more than its odometry expects: set wheel_variance={1.02 * needed:.3g}"
            )
            too_low = too_low and mean_error > 1.5 * parameters.wheel_scale_std * study.belief[0, 3]
    if too_low:
        loss = parameters.slip_probability * parameters.slip_loss
        scale = (
            f"set wheel_scale_std={loss:.3g} for slip's mean loss, or "
            if loss > 1.2 * parameters.wheel_scale_std
            else ""
        )
        yield (
            f"the covariance is overconfident (coverage {lowest:.0%}), with a mean error of "
            f"{mean_error * 100:.1f} cm that it doesn't allow for: {scale}calibrate the odometry"
        )


def _std(values: Floats) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None
