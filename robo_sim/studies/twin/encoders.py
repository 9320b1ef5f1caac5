"""What the wheels' readings tell by themselves: their rate and their steps."""

import math

import numpy as np

from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import counts_radians
from robo_sim.core.parameters import Parameters
from robo_sim.files.bags.commands import Traffic
from robo_sim.studies.twin.drive import Drive
from robo_sim.studies.twin.sources import Finding, rounded

_FINEST_STEP = 1e-4  # rad; angles that were sent as 32-bit floats are about this coarse
_FEWEST_STEPS = 50  # changes of an angle; fewer could share a divisor by chance
_OFF_STEP = 0.1  # of a step, for nearly all changes


def encoder_findings(traffic: Traffic, drive: Drive, parameters: Parameters) -> dict[str, Finding]:
    """The rate, and the resolution where wheel angles show it."""
    rate = min(max(rounded(drive.reading_rate), 1.0), parameters.physics_rate)
    found = {"publish_rate": Finding(rate, "the rate of the wheels' readings")}
    has_angles = traffic.source and traffic.source.in_radians and not traffic.from_odometry
    # These two settings describe the user's own counts, which a new resolution would change.
    is_free = not (counts_radians(parameters) or parameters.encoder_modulus)
    if has_angles and is_free and (ticks := _ticks_per_revolution(traffic.wheels[:, 2:])):
        found["ticks_per_revolution"] = Finding(ticks, "the steps of the wheels' angles")
    return found


def _ticks_per_revolution(angles: Floats) -> float | None:
    """Every change of an angle is a whole number of steps, and some differ by only one."""
    changes = np.abs(np.diff(angles, axis=0)).ravel()
    changes = changes[(changes > _FINEST_STEP) & (changes < math.pi)]
    gaps = np.diff(np.sort(np.append(changes, 0.0)))
    if len(changes) < _FEWEST_STEPS:
        return None
    gaps = gaps[gaps > _FINEST_STEP]
    step = float(np.median(gaps[gaps < 1.5 * np.quantile(gaps, 0.2)]))
    counts = np.rint(changes / step)
    step = float(changes.sum() / counts.sum())
    if np.quantile(np.abs(changes / step - counts), 0.95) > _OFF_STEP or len(gaps) < 3:
        return None
    return float(round(math.tau / step))
