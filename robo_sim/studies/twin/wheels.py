"""Turns a calibration into the simulated robot's true wheels, its slip and its lidar's place."""

import math

import numpy as np

from robo_sim.core.geometry import wrap
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.studies.calibration.result import Calibration, mean_errors
from robo_sim.studies.twin.sources import Finding, rounded

_SLIP_LENGTH = 0.001  # m, as the presets have it; slip by length is the same at any speed
_CLEARLY_SMALLER = 0.5  # of the odometry's error, on data that was left out
_HIDES = 0.25  # of the starting variance; a reference that could hide more has not measured slip
_OTHER_ROBOT = 0.1  # relative; a size this far from the default was never meant to be it
_WORTH_SAYING = 0.01  # relative; a smaller error in a size is in the scales all the same
_CLEARLY_ELSEWHERE = (0.02, 0.02, math.radians(2.0))  # scans place a lidar no better than this


def true_geometry(calibration: Calibration, parameters: Parameters) -> WheelGeometry:
    """Over the ground, so with slip's mean loss in it. The odometry's, if that did as well."""
    factors = calibration.factors if _is_better(calibration) else (1.0, 1.0, 1.0)
    return WheelGeometry(*(np.abs(WheelGeometry.of(parameters)) * factors).tolist())


def _is_better(calibration: Calibration) -> bool:
    """A twin must match its robot's sensors, even where their own scale may be at fault."""
    before, after = mean_errors(calibration.stretches)
    return calibration.verdict == "use" or after < _CLEARLY_SMALLER * before


def rough_sizes(true: WheelGeometry, parameters: Parameters) -> dict[str, Finding]:
    """Nominal sizes for a robot that states none, and is unlike the default one."""
    sizes = {
        "wheel_radius": 0.5 * (true.left_radius + true.right_radius),
        "wheel_separation": true.track,
    }
    if all(abs(size / getattr(parameters, n) - 1.0) < _OTHER_ROBOT for n, size in sizes.items()):
        return {}
    return {name: Finding(rounded(size), "the calibration") for name, size in sizes.items()}


def wheel_findings(
    calibration: Calibration, true: WheelGeometry, parameters: Parameters, against: str
) -> dict[str, Finding]:
    """The multipliers are left alone, so the twin's odometry errs as the real one does."""
    variance = min(rounded(calibration.wheel_variance, 2), RULES["wheel_variance"].high)
    probability, loss, length = _slip(variance)
    scatter = f"the scatter of {against}"
    found = {
        "wheel_variance": Finding(variance, scatter),
        "slip_probability": Finding(probability, scatter),
        "slip_loss": Finding(loss, "chosen to go with slip_probability"),
        "slip_length": Finding(length, "chosen to go with slip_probability"),
    }
    # Slip that the reference's noise could hide is not absent, and a gyro in an odom hides it too.
    hidden = math.inf if calibration.from_odometry else calibration.hidden_variance
    if min(hidden, parameters.wheel_variance) > max(variance, _HIDES * parameters.wheel_variance):
        found, probability, loss = {}, parameters.slip_probability, parameters.slip_loss
    how = against if _is_better(calibration) else f"{against}, which shows no clear difference"
    # Slip takes its mean loss off each wheel, and the measured radii have that loss in them.
    rolling = parameters.wheel_radius * (1.0 - probability * loss)
    with_loss = f"{how}; plus slip's mean loss" if probability else how
    found["left_wheel_scale"] = Finding(round(true.left_radius / rolling, 5), with_loss)
    found["right_wheel_scale"] = Finding(round(true.right_radius / rolling, 5), with_loss)
    if calibration.margins[2] is not None:
        found["separation_scale"] = Finding(round(true.track / parameters.wheel_separation, 5), how)
    return found


def disagreements(true: WheelGeometry, parameters: Parameters, bags: str) -> list[str]:
    """Where the true sizes are not those that the odometry is given."""
    stated = np.abs(WheelGeometry.of(parameters))
    sizes = [
        f"{name.replace('_', ' ')} {size * 1e3:.1f} mm, not {believed * 1e3:.1f}"
        for name, size, believed in zip(true._fields, true, stated, strict=True)
        if abs(size / believed - 1.0) > _WORTH_SAYING
    ]
    effect = "the twin's odometry errs, as any with those sizes does; see 'robo_sim calibrate'"
    return [f"{bags} and the stated sizes disagree: {'; '.join(sizes)}. So {effect}"] * bool(sizes)


def _slip(variance: float) -> tuple[float, float, float]:
    """Probability, loss and length, such that length * loss^2 * p * (1 - p) is the variance.

    Only that product shows in a drive. Less slip than the default is rarer, and more is longer.
    """
    probability, loss = RULES["slip_probability"].default, RULES["slip_loss"].default
    length = variance / (loss**2 * probability * (1.0 - probability))
    if length >= _SLIP_LENGTH:
        return probability, loss, min(rounded(length), RULES["slip_length"].high)
    rarer = 0.5 - math.sqrt(0.25 - variance / (loss**2 * _SLIP_LENGTH))
    return round(rarer, 4), loss, _SLIP_LENGTH


def mount_findings(
    calibration: Calibration | None, stated: tuple[float, ...] | None
) -> dict[str, Finding]:
    """The lidar's x, y and yaw, each where it is clearly not as stated, or nothing is stated."""
    if not (calibration and calibration.mount):
        return {}
    pose = list(stated or RULES["scan_pose"].default)
    margins = calibration.mount_margins or (None,) * 3
    for index, (value, margin) in enumerate(zip(calibration.mount, margins, strict=True)):
        if value is None or margin is None:
            continue
        difference = wrap(value - pose[index]) if index == 2 else value - pose[index]
        if abs(difference) > (max(2.0 * margin, _CLEARLY_ELSEWHERE[index]) if stated else margin):
            pose[index] = round(value, 3)
    if tuple(pose) == stated:
        return {}
    return {"scan_pose": Finding(tuple(pose), "how the scans move as the robot turns")}
