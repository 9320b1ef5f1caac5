"""A drift study's statistics, each with its standard error."""

import math
from typing import Any

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.studies.drift.study import DriftStudy
from robo_sim.studies.drift.theory import SMALL_ANGLE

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

    warnings = []
    if theory and theory.heading_std > SMALL_ANGLE:
        warnings.append(
            f"the heading scatters by {math.degrees(theory.heading_std):.0f} degrees, and the "
            "small-angle theory holds only below 10: trust the runs, not the theory"
        )
    if not study.finished:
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
        "worst": {"seed": first_seed + worst, "end_error": float(misses[worst])},
        "warnings": warnings,
    }


def _std(values: Floats) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None
