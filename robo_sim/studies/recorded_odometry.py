"""How a bag's odom was made: the sizes with which it follows the wheels' readings."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.kinematics import WheelGeometry
from robo_sim.core.parameters import RULES, Parameters
from robo_sim.files.bags.encoder_log import Topics, read_wheels_and_odom
from robo_sim.studies.calibration.model import Drive, steps_between

_SMOOTHING = 1.5  # s; the two topics needn't be stamped alike, and their jitter evens out over this
_LEAST_DISTANCE, _LEAST_TURN = 0.2, 0.3  # m and rad, to tell a size by
_DEFAULT_TICKS = RULES["ticks_per_revolution"].default
_LEADING = 0.05  # s; an odom that is further ahead of its wheels is made of their commands
_WHEELS_ONLY = 0.003  # rad rms by which a heading from the wheels alone may leave their path
_SAME = 1e-3  # relative; a size that is this near to the stated one, or to a round one, is that
_UNEQUAL = 1.5e-4  # relative; radii that differ less from their mean are equal


class RecordedOdometry(NamedTuple):
    """Its sizes as parameters, and whether it has another source than the wheels."""

    values: dict[str, float]
    is_aided: bool


def recorded_odometry(path: Path, stated: Parameters, topics: Topics) -> RecordedOdometry | None:
    """None unless the bag has both wheel readings and an odom that drives along with them."""
    try:
        log = read_wheels_and_odom(path, stated, topics)
        drive = Drive([log], stated) if len(log.odometry) > 10 else None
    except InputError:  # whoever reads the wheels for their own sake says what is wrong
        return None
    # Counts give sizes only together with ticks_per_revolution, which may be just the default.
    if not drive or not (log.in_radians or stated.ticks_per_revolution != _DEFAULT_TICKS):
        return None
    time, x, y, yaw = log.odometry.T
    ahead, aside, turns = steps_between(
        x[:-1] + 1j * y[:-1], yaw[:-1], x[1:] + 1j * y[1:], yaw[1:]
    ).T
    moves = np.array(
        (np.copysign(np.hypot(ahead, aside), ahead) / np.sinc(turns / 2 / np.pi), turns)
    )
    is_known = drive.is_odometry_whole(time) & drive.is_whole(time)
    wheels = np.diff(drive.wheels_at(time)) * is_known
    width = max(round(_SMOOTHING / (np.median(np.diff(time)) or np.inf)), 1)
    left, right, distance, heading = uniform_filter1d(
        np.cumsum([*wheels, *(moves * is_known)], axis=1), width
    )
    if np.ptp(distance) < _LEAST_DISTANCE:
        return None
    (scale, lead), _ = _fitted(distance, 0.5 * (left + right))
    is_open_loop = lead * np.median(np.diff(time)) > _LEADING * abs(scale)
    (by_distance, by_turn, *_), miss = _fitted(heading, 0.5 * (left + right), right - left)
    has_turned = np.ptp(heading - by_distance * 0.5 * (left + right)) > _LEAST_TURN and by_turn > 0
    is_aided = bool(miss > _WHEELS_ONLY or is_open_loop)
    # The radii are scale * (1 -+ imbalance), so the heading gains 2 * imbalance * by_turn a metre.
    imbalance = 0.5 * by_distance / by_turn if has_turned and not is_aided else 0.0
    (scale, _), _ = _fitted(distance, 0.5 * ((1.0 - imbalance) * left + (1.0 + imbalance) * right))
    radii = scale * np.array((1.0 - imbalance, 1.0 + imbalance)) * WheelGeometry.of(stated)[:2]
    radius = float(np.abs(radii).mean())
    values = {"wheel_radius": _snapped(radius, stated.wheel_radius)}
    if has_turned:
        values["wheel_separation"] = _snapped(scale / by_turn, stated.wheel_separation)
    if abs(imbalance) > _UNEQUAL:
        for side, own in zip(("left", "right"), radii.tolist(), strict=True):
            values[f"{side}_wheel_radius_multiplier"] = round(own / values["wheel_radius"], 5)
    is_possible = scale > 0 and all(
        RULES[n].low <= abs(v) <= RULES[n].high for n, v in values.items()
    )
    return RecordedOdometry(values, is_aided) if is_possible else None


def _fitted(total: Floats, *parts: Floats) -> tuple[list[float], float]:
    """The factors of the parts, and then of their slopes, that give the total; and the miss."""
    lags = [np.gradient(part) for part in parts]
    design = np.column_stack((*parts, *lags, np.ones(len(total))))
    factors = np.linalg.lstsq(design, total, rcond=None)[0]
    return factors[:-1].tolist(), float(np.std(total - design @ factors))


def _snapped(size: float, stated: float) -> float:
    """To what its owner most likely typed."""
    choices = (stated, *(float(f"{size:.{digits}g}") for digits in (2, 3, 4)))
    return next(choice for choice in choices if abs(choice - size) <= _SAME * abs(size))
