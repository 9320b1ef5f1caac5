"""A last step for clean motion-capture runs: the values that best predict whole paths.

Real wheels also err in ways that three values can't express, and those add up along a path. A fit
of whole paths takes up some of that. But it trusts each run's first pose, and knows of no mount or
lag, so it is used only where the fit of motions vouches for the data and agrees with it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robo_sim.core.parameters import Parameters
from robo_sim.files.logs.log import Log
from robo_sim.studies.calibration.ends.calibration import calibrate_by_ends
from robo_sim.studies.calibration.ends.stretches import stretches_of
from robo_sim.studies.calibration.outcome import Calibration

_LONGEST_RUN = 12.0  # m; beyond it slip drowns what a whole path could tell


def refined_over_whole_runs(
    result: Calibration, logs: Sequence[Log], parameters: Parameters
) -> Calibration:
    """`result` itself, unless the runs are clean and short and both fits' intervals overlap."""
    usable = all(np.isfinite(log.truth).all(axis=1).mean() > 0.5 for log in logs)
    if (
        result.warnings
        or not usable
        or not all(np.ptp([log.left, log.right], axis=1).any() for log in logs)
    ):
        return result
    runs = [run for log in logs for run in stretches_of(log, parameters)[0]]
    if max(run.rolled()[-1] for run in runs) > _LONGEST_RUN:
        return result
    whole = calibrate_by_ends(runs, parameters)
    margins = np.array((result.margins, whole.margins), dtype=float)  # None becomes NaN
    apart = np.abs(np.subtract(whole.factors, result.factors))
    if whole.verdict != "use" or not (apart <= margins.sum(axis=0)).all():
        return result
    return replace(whole, mount=result.mount, lag=result.lag, wheel_variance=result.wheel_variance)
