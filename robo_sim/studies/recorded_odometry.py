"""The nominal geometry of a logged robot, recovered from how its odom follows its encoders."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.files.bags.encoder_log import Topics, read_wheels_and_odom
from robo_sim.studies.calibration.model import DriveData, consecutive_steps

FROM_OPTIONS, FROM_BAG, FROM_ODOM = "the options", "the bag", "the bag's odom"  # a value's source

_SMOOTHING = 1.5  # s; the two topics needn't be stamped alike, and their jitter evens out over this
_MIN_DISTANCE, _MIN_TURN = 0.2, 0.3  # m and rad, to estimate a size from
_MAX_LEAD = 0.05  # s; an odom that is further ahead of its wheels is computed from their commands
_MAX_HEADING_RMS = 0.003  # rad, between the encoders and a heading that comes from them alone
_SNAP_TOLERANCE = 1e-3  # relative
_MIN_IMBALANCE = 1.5e-4  # relative; radii that differ less from their mean are equal


class LoggedRobot(NamedTuple):
    """The parameters of the robot that recorded some logs: from the options, else from its bags."""

    parameters: Parameters
    from_options: Parameters
    sources: dict[str, str]  # of the values that are not defaults
    warnings: list[str]
    has_aided_odom: bool  # a bag's odom doesn't come from the wheels alone

    @property
    def has_sizes(self) -> bool:
        """Whether the wheel radius is known. Many bags' TF gives only the track."""
        return "wheel_radius" in self.sources


class RecordedOdometry(NamedTuple):
    """The parameters with which a bag's odom was computed."""

    values: dict[str, float]
    is_aided: bool  # it has a source besides the encoders, such as a gyro


def fit_recorded_odometry(
    path: Path, stated: Parameters, topics: Topics
) -> RecordedOdometry | None:
    """Fit the sizes that a bag's odom used. None unless it has an odom that follows its wheels."""
    from scipy.ndimage import uniform_filter1d  # slow to load, and not needed to replay a table

    try:
        log = read_wheels_and_odom(path, stated, topics)
        drive = DriveData([log], stated) if len(log.odometry) > 10 else None
    except InputError:  # the command reports it when it reads the wheels itself
        return None
    # Counts give sizes only together with ticks_per_revolution, which may be just the default.
    has_ticks = stated.ticks_per_revolution != RULES["ticks_per_revolution"].default
    if not drive or not (log.in_radians or has_ticks):
        return None
    time, x, y, yaw = log.odometry.T
    ahead, aside, turns = consecutive_steps(x + 1j * y, yaw).T
    arcs = np.copysign(np.hypot(ahead, aside), ahead) / np.sinc(turns / 2 / np.pi)
    is_valid = drive.is_odometry_continuous(time) & drive.is_continuous(time)
    increments = np.array([*drive.wheel_increments(time), arcs, turns]) * is_valid
    interval = np.median(np.diff(time))
    width = max(round(_SMOOTHING / (interval or np.inf)), 1)
    left, right, distance, heading = uniform_filter1d(np.cumsum(increments, axis=1), width)
    if np.ptp(distance) < _MIN_DISTANCE:
        return None
    mean = 0.5 * (left + right)
    (scale, lead), _ = _regress(distance, mean)
    (by_distance, by_turn, *_), rms = _regress(heading, mean, right - left)
    has_turned = np.ptp(heading - by_distance * mean) > _MIN_TURN and by_turn > 0
    is_aided = bool(rms > _MAX_HEADING_RMS or lead * interval > _MAX_LEAD * abs(scale))
    # The radii are scale * (1 -+ imbalance), so the heading gains 2 * imbalance * by_turn a metre.
    imbalance = 0.5 * by_distance / by_turn if has_turned and not is_aided else 0.0
    (scale, _), _ = _regress(distance, 0.5 * ((1.0 - imbalance) * left + (1.0 + imbalance) * right))
    radii = (
        scale
        * np.array((1.0 - imbalance, 1.0 + imbalance))
        * WheelGeometry.from_parameters(stated)[:2]
    )
    values = {"wheel_radius": _snap(float(np.abs(radii).mean()), stated.wheel_radius)}
    if has_turned:
        values["wheel_separation"] = _snap(scale / by_turn, stated.wheel_separation)
    if abs(imbalance) > _MIN_IMBALANCE:
        for side, radius in zip(("left", "right"), radii.tolist(), strict=True):
            values[f"{side}_wheel_radius_multiplier"] = round(radius / values["wheel_radius"], 5)
    in_range = all(RULES[name].low <= abs(values[name]) <= RULES[name].high for name in values)
    return RecordedOdometry(values, is_aided) if scale > 0 and in_range else None


def _regress(target: Floats, *inputs: Floats) -> tuple[list[float], float]:
    """Regress a series on inputs and on their slopes, which absorb a lag.

    Returns the inputs' coefficients followed by the slopes', and the rms residual.
    """
    design = np.column_stack((*inputs, *map(np.gradient, inputs), np.ones(len(target))))
    coefficients = np.linalg.lstsq(design, target, rcond=None)[0]
    return coefficients[:-1].tolist(), float(np.std(target - design @ coefficients))


def _snap(size: float, stated: float) -> float:
    """Round a fitted size to what was most likely configured: the stated one, or few digits."""
    choices = (stated, *(float(f"{size:.{digits}g}") for digits in (2, 3, 4)))
    return next(choice for choice in choices if abs(choice - size) <= _SNAP_TOLERANCE * abs(size))
